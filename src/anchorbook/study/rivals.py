"""What a practitioner would do with everyone's rows and no market: train one pooled model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from anchorware._model import Trees, boost, strictly
from anchorware._util import Array

from ..evaluation.loop import Trials
from ..evaluation.plain_rivals import adapted_pooled, without_dates
from ..evaluation.scenario import Row, Trial
from ..insides import read, schema_of
from .markets import Study

PLAIN_POOLED, FIXED_POOLED = "Pooled", "Pooled, fixed size"
_MOST_POOLED_ROWS = 100_000


@dataclass(frozen=True)
class PooledModels(Trials[Study]):
    """Two pooled models, one of them also adapted in several ways. No date column misleads them."""

    name, version = "pooled_rivals", 2

    def measure(self, trial: Trial[Study], *needed: pd.DataFrame) -> Iterator[Row]:
        generalist = self.scenario.generalist(pooled=True, withheld=trial.user.withheld)
        assert generalist is not None
        market = self.scenario.market()
        new = strictly(generalist.model, read(market, trial.X_test), trial.classes)
        outputs = {PLAIN_POOLED: new, FIXED_POOLED: pooled_outputs(trial)}
        if len(trial.y):
            known, test = (_undated(self.scenario, X) for X in (trial.X, trial.X_test))
            on_known = strictly(generalist.model, read(market, trial.X), trial.classes)
            outputs |= adapted_pooled(known, trial.as_targets(trial.y), on_known, test, new)
        return (trial.judged(*each) for each in outputs.items())


def pooled_outputs(trial: Trial[Study]) -> Array:
    """One LightGBM model on all developers' rows, which a real market never sees."""
    return _pooled(trial.scenario, trial.user.withheld)(_undated(trial.scenario, trial.X_test))


@lru_cache(maxsize=2)
def _pooled(study: Study, withheld: str | None) -> Trees:
    rows = study.market_rows(withheld)
    rows = rows.sample(min(len(rows), _MOST_POOLED_ROWS), random_state=0)
    return fixed_trees(study, _undated(study, rows), rows["y"].to_numpy(), leaves=63)


def fixed_trees(study: Study, X: Array, y: Array, leaves: int) -> Trees:
    classes = study.data.classes
    y, n_classes = (y, 0) if classes is None else (classes.columns(y), len(classes))
    return boost(X, y, n_classes, 100, num_leaves=leaves, lambda_l2=1.0, max_bin=127, seed=0)


def _undated(study: Study, rows: pd.DataFrame) -> Array:
    return without_dates(schema_of(study.market()), study.market().encode(rows))

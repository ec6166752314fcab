"""What a practitioner would do with everyone's rows and no market: train one pooled model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import lightgbm
import numpy as np
import pandas as pd

from anchorware._model import Trees, boost, strictly
from anchorware._util import Array

from ..evaluation.loop import Trials
from ..evaluation.plain_rivals import adapted_pooled, without_dates
from ..evaluation.scenario import Row, Trial
from ..evaluation.users import REPORTED
from ..insides import read, schema_of
from ..suite.pooled import WITH_SITE
from ..versions import SEARCH
from .markets import Study
from .stage import WithAllLabels

PLAIN_POOLED, FIXED_POOLED = "Pooled", "Pooled, fixed size"
_MOST_POOLED_ROWS = 100_000
# Among so many rows, trees seldom split on a site that has a hundred. On tuning users of three data
# sets, counting each of those rows ten times lowered the loss on two, and hardly moved the third's.
_USERS_WEIGHT = 10
_ROUNDS = 25, 50, 100, 200


@dataclass(frozen=True)
class PooledModels(Trials[Study]):
    """Two pooled models, one of them also adapted in several ways. No date column misleads them."""

    name, version = "pooled_rivals", SEARCH  # "Pooled" is the default search's own generalist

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


@dataclass(frozen=True)
class PooledWithSite(WithAllLabels):
    """LightGBM with the site as a column. Each of its numbers of rounds is a variant."""

    name, version = "pooled_with_site", 1

    def measure(self, trial: Trial[Study], *needed: pd.DataFrame) -> Iterator[Row]:
        trees, sites = _with_site(self.scenario, trial.user.withheld, trial.draw)
        X = _undated(self.scenario, trial.X_test)
        X = np.c_[X, np.full(len(X), sites.get_loc(trial.user.name))]
        for rounds in _ROUNDS:
            outputs = np.reshape(
                trees.predict(X, num_iteration=rounds, num_threads=1), (len(X), -1)
            )
            yield trial.judged(WITH_SITE, outputs, variant=f"{rounds} rounds")


@lru_cache(maxsize=1)
def _with_site(study: Study, withheld: str | None, draw: int) -> tuple[lightgbm.Booster, pd.Index]:
    """One model for all users of this market, each of whom is a site, and the sites by code."""
    known = _pooled_rows(study, withheld)
    users = [user for user in study.users(REPORTED) if user.withheld == withheld]
    own = [Trial(study, user, draw).labelled.assign(partition=user.name) for user in users]
    rows, classes = pd.concat([known, *own]), study.data.classes
    codes, sites = pd.factorize(rows["partition"])
    X, y = np.c_[_undated(study, rows), codes], rows["y"].to_numpy()
    settings = {"num_leaves": 40, "lambda_l2": 1.0, "max_bin": 127, "num_threads": 1, "verbose": -1}
    settings |= {"min_data_in_leaf": 5, "min_data_per_group": 5, "cat_smooth": 1}
    task = {} if classes is None else {"objective": "multiclass", "num_class": len(classes)}
    table = lightgbm.Dataset(
        X,
        y if classes is None else classes.columns(y),
        weight=np.where(np.arange(len(rows)) < len(known), 1, _USERS_WEIGHT),
        categorical_feature=[X.shape[1] - 1],
    )
    return lightgbm.train(settings | task, table, max(_ROUNDS)), sites


def pooled_outputs(trial: Trial[Study]) -> Array:
    """One LightGBM model on all developers' rows, which a real market never sees."""
    return _pooled(trial.scenario, trial.user.withheld)(_undated(trial.scenario, trial.X_test))


@lru_cache(maxsize=2)
def _pooled(study: Study, withheld: str | None) -> Trees:
    rows = _pooled_rows(study, withheld)
    return fixed_trees(study, _undated(study, rows), rows["y"].to_numpy(), leaves=63)


def _pooled_rows(study: Study, withheld: str | None) -> pd.DataFrame:
    rows = study.market_rows(withheld)
    return rows.sample(min(len(rows), _MOST_POOLED_ROWS), random_state=0)


def fixed_trees(study: Study, X: Array, y: Array, leaves: int) -> Trees:
    classes = study.data.classes
    y, n_classes = (y, 0) if classes is None else (classes.columns(y), len(classes))
    return boost(X, y, n_classes, 100, num_leaves=leaves, lambda_l2=1.0, max_bin=127, seed=0)


def _undated(study: Study, rows: pd.DataFrame) -> Array:
    return without_dates(schema_of(study.market()), study.market().encode(rows))

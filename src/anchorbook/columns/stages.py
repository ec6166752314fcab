"""The search and its rivals, for users who lack some of the market's columns or their names."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from anchorware._model import Trees
from anchorware._util import Array

from ..cache import cached
from ..evaluation.loop import Trials
from ..evaluation.methods import Searches
from ..evaluation.plain_rivals import adapted_pooled, as_feature
from ..evaluation.scenario import Row, Trial
from ..insides import read, schema_of
from ..study.rivals import PLAIN_POOLED, fixed_trees
from ..study.stage import market_in
from .scenarios import NO_NAMES, FewerColumns

MEAN_FILLED, ONE_MODEL = "Filled with the mean", "Ridge with one model's output"
BY_CORRELATION, AT_RANDOM = "Mapped by correlation", "Mapped at random"
_MOST_POOLED_ROWS = 50_000


@dataclass(frozen=True)
class ColumnSearches(Searches[FewerColumns]):
    """Also the search on rows that were filled with the mean, or whose columns it must map."""

    def measure(self, trial: Any, *needed: pd.DataFrame) -> Iterator[Row]:
        if trial.share == NO_NAMES:
            yield self._changed(trial, BY_CORRELATION, _renamed, map_columns="spearman")
            yield self._changed(trial, AT_RANDOM, _renamed, map_columns="random")
        else:
            yield from super().measure(trial)
            yield self._changed(trial, MEAN_FILLED, lambda X: _mean_filled(self.scenario, X))

    def _changed(self, trial: Trial[Any], method: str, change: Any, **options: Any) -> Row:
        """The distilled search, with `change` applied to all the rows that it sees."""
        options |= self.scenario.search_options(trial)
        if "X_unlabelled" in options:
            options["X_unlabelled"] = change(options["X_unlabelled"])
        market = self.scenario.market_for(trial.user, pooled=False)
        found = market.search(change(trial.X), trial.y, **options)
        return trial.judged(method, trial.outputs_of(found, change(trial.X_test)))


def _renamed(X: pd.DataFrame) -> pd.DataFrame:
    shuffled = X.sample(frac=1, axis=1, random_state=0)
    return shuffled.set_axis([f"column {n}" for n in range(X.shape[1])], axis=1)


def _mean_filled(study: FewerColumns, X: pd.DataFrame) -> pd.DataFrame:
    schema = schema_of(study.market())
    usual = schema.decode(schema.ordinary(np.zeros((1, schema.width)))).drop(columns=X.columns)
    return X.assign(**{name: values.iloc[0] for name, values in usual.items()})[study.data.features]


@dataclass(frozen=True)
class PooledWithGaps(Trials[FewerColumns]):
    """A pooled model, adapted or not, and the best single learnware as a feature."""

    name, version = "pooled_rivals", 2

    def measure(self, trial: Any, *needed: pd.DataFrame) -> Iterator[Row]:
        if trial.share == NO_NAMES:
            return
        study, targets = self.scenario, trial.as_targets(trial.y)
        filled = [_mean_filled(study, X) for X in (trial.X, trial.X_test)]
        is_kept = np.isin(study.data.features, trial.X.columns)
        known, test = (_with_gaps(study, X, is_kept) for X in filled)
        model = _pooled(study, trial.user.withheld)
        on_known, on_test, has = model(known), model(test), ~np.isnan(known[0])
        known, test = known[:, has], test[:, has]
        best = market_in(trial).search(filled[0], trial.y, "validate", k=1)
        best_known, best_test = (trial.outputs_of(best, X) for X in filled)
        outputs = {
            PLAIN_POOLED: on_test,
            **adapted_pooled(known, targets, on_known, test, on_test),
            ONE_MODEL: as_feature("ridge", known, targets, best_known, test, best_test),
        }
        yield from (trial.judged(*each) for each in outputs.items())


@lru_cache(maxsize=2)
def _pooled(study: FewerColumns, withheld: str | None) -> Trees:
    """LightGBM on the developers' rows. Each row loses a random share of its columns, up to 70%."""

    def compute() -> Trees:
        rows, features = study.market_rows(withheld), study.data.features
        rows = rows.sample(min(len(rows), _MOST_POOLED_ROWS), random_state=0)
        rng = np.random.default_rng(0)
        is_kept = rng.random((len(rows), len(features))) > rng.uniform(0, 0.7, (len(rows), 1))
        for name, at in rows.groupby("partition", observed=True).indices.items():
            is_kept[at] &= np.isin(features, study.columns_of(str(name)))
        leaves = int(np.clip(len(rows) // 500, 8, 63))
        return fixed_trees(study, _with_gaps(study, rows, is_kept), rows["y"].to_numpy(), leaves)

    return cached("pooled", (study.key, withheld), compute)


def _with_gaps(study: FewerColumns, rows: pd.DataFrame, is_kept: Array) -> Array:
    """Encoded, with NaN wherever a feature is not kept, in one row or in all."""
    schema = schema_of(study.market())
    X, is_kept = (
        read(study.market(), rows).X,
        np.broadcast_to(is_kept, (len(rows), is_kept.shape[-1])),
    )
    for column, place in schema.places:
        X[~is_kept[:, study.data.features.index(str(column.name))], place] = np.nan
    return X

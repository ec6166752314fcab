"""A market in service on series: alarms, and the quantiles that set stock levels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from anchorware import Predictor
from anchorware._util import Array

from ..boosting import TunedTrees
from ..evaluation.loop import Trials
from ..evaluation.methods import search
from ..evaluation.scenario import AUTO, Row, Trial
from ..evaluation.sites import KNOWN_SITE
from ..versions import SEARCH
from .series import Series

QUANTILE_RIVAL = "Quantile LightGBM"
_DAYS, _WINDOWS, _QUANTILE = 14, 12, 0.95


def _first_predictor(trial: Trial[Series], **options: Any) -> Predictor:
    market = trial.scenario.market_for(trial.user, pooled=True)
    if trial.user.kind == KNOWN_SITE:
        return market.site(trial.user.name)
    return search(trial, market, **options).predictor


@dataclass(frozen=True)
class Alarms(Trials[Series]):
    """Every two weeks a site's predictor is checked, and then updated.

    Each check is made twice: on the real targets, and on half of them.
    """

    name, version, unit = "alarms", SEARCH, ("user", "kind")

    def measure(self, trial: Trial[Series], *needed: pd.DataFrame) -> Iterator[Row]:
        predictor = _first_predictor(trial, X_unlabelled=None)
        for start in range(0, _WINDOWS * _DAYS, _DAYS):
            X, y = (rows[start : start + _DAYS] for rows in (trial.X_test, trial.tested["y"]))
            real, halved = predictor.check(X, y), predictor.check(X, y / 2)
            figures = {"loss": real.loss, "expected": real.expected, "covered": real.coverage}
            yield figures | {"alarm": 1 * bool(real.drifted), "noticed": 1 * bool(halved.drifted)}
            predictor = predictor.update(X, y)


@dataclass(frozen=True)
class Quantiles(Trials[Series]):
    """How often the predicted 95% quantile is enough, and its pinball loss."""

    name, version = "quantiles", SEARCH

    def measure(self, trial: Trial[Series], *needed: pd.DataFrame) -> Iterator[Row]:
        stock = _first_predictor(trial).predict_quantiles(trial.X_test, [_QUANTILE])[:, 0]
        yield _judged(trial, AUTO, stock)


@dataclass(frozen=True)
class QuantileRival(Trials[Series]):
    """LightGBM with the site as a column, trained again with each user's labels."""

    name, version = "pooled_rivals", 2

    def measure(self, trial: Trial[Series], *needed: pd.DataFrame) -> Iterator[Row]:
        series = self.scenario
        rows = pd.concat([series.data.known, trial.labelled])
        model = _tuned(series).fit(_inputs(series, rows), rows["y"])
        stock = np.asarray(model.predict(_inputs(series, trial.tested)))
        yield _judged(trial, QUANTILE_RIVAL, np.maximum(stock, 0.0))


def _judged(trial: Trial[Series], method: str, stock: Array) -> Row:
    y = trial.tested["y"].to_numpy()
    pinball = np.mean((_QUANTILE - (y < stock)) * (y - stock))
    return {"method": method, "held": np.mean(y <= stock), "loss": pinball}


@lru_cache(maxsize=1)
def _tuned(series: Series) -> TunedTrees:
    """The size that is best on the known sites' last weeks."""
    known, settings = series.data.known, {"objective": "quantile", "alpha": _QUANTILE}
    is_checked = known["week"] > known["week"].quantile(0.8)
    train, check = known[~is_checked], known[is_checked]
    return TunedTrees.best(
        settings | {"min_data_per_group": 10, "learning_rate": 0.05},
        leaves=(4, 8, 20, 50),
        trained_on=(_inputs(series, train), train["y"]),
        checked_on=(_inputs(series, check), check["y"]),
        most_rounds=600,
        patience=30,
    )


def _inputs(series: Series, rows: pd.DataFrame) -> pd.DataFrame:
    dtypes = series.data.table[["site", "product"]].astype("category").dtypes
    return rows.drop(columns=["y", "week", "role"]).astype(dtypes)

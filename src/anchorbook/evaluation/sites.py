"""Scenarios on one table with a column of sites, whose market comes from `Market.from_table`."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd

from anchorware import AnchorwareWarning, Market, SearchResult
from anchorware._util import Array

from ..cache import cached
from ..datasets import files
from ..datasets.recipe import Prepared
from .loop import Trials
from .methods import Searches
from .scenario import AUTO, Row, Scenario, Trial
from .users import DividedAfresh, User

WITH_ROWS, MODELS_ONLY = AUTO, "Default search, models only"
KNOWN_SITE, NEW_SITE = "known", "new"
MOST_LABELS, MOST_TESTED = 80, 500
MODELS_OF_A_SITE: dict[str, Any] = {"models_per_group": 2, "families": ["linear", "lightgbm"]}
# A rival may say that a class is impossible. Its log loss would then be infinite.
_LEAST_PROBABILITY = 1e-4

# From all users' labelled rows and tested rows, to each user's outputs by method and variant.
Pooled: TypeAlias = Callable[
    [Sequence[pd.DataFrame], Sequence[pd.DataFrame]], dict[tuple[str, str], list[Array]]
]


@dataclass(frozen=True)
class Sites(Scenario):
    """The table has the columns "site" and "role". A row's role is MARKET, or its user's part."""

    searches = {WITH_ROWS: True, MODELS_ONLY: False}
    is_one_task = True
    counts: ClassVar[tuple[int, ...]] = (0, 5, 20, MOST_LABELS)

    def users(self, part: str) -> list[User]:
        return [
            DividedAfresh(site, NEW_SITE, rows[:MOST_LABELS], rows[MOST_LABELS:])
            for site, rows in self.rows_by_site(part).items()
        ]

    def rows_by_site(self, role: str) -> dict[str, Array]:
        own = self.data.table[self.data.table["role"] == role]
        return {str(site): rows.index.to_numpy() for site, rows in own.groupby("site", sort=False)}

    def trials(self, user: User, draws: int) -> list[Trial[Any]]:
        return [Trial(self, user, draw, n) for draw in range(draws) for n in self.counts]

    def market_for(self, user: User | None, pooled: bool) -> Market:
        return _market(self, pooled)

    def market_options(self) -> dict[str, Any]:
        return {}

    def search_options(self, trial: Trial[Any]) -> dict[str, Any]:
        return super().search_options(trial) | {"X_unlabelled": trial.X_test}

    def pooled_rivals(self) -> Pooled:
        raise NotImplementedError(f"{self.file_name} has no pooled rivals.")

    def loss(self, outputs: Array, targets: Array) -> float:
        return fair_loss(self.data, outputs, targets)


def divided(task: str, features: list[str], parts: Sequence[tuple[str, pd.DataFrame]]) -> Prepared:
    """One table of these parts, each of which comes with its role."""
    table = pd.concat([rows.assign(role=role) for role, rows in parts], ignore_index=True)
    metric = "RMSE" if task == "regression" else "log loss"
    return Prepared(f"{len(table):,} rows", task, metric, table, features)


def fair_loss(data: Prepared, outputs: Array, targets: Array) -> float:
    """The RMSE or the log loss, after the limits that anyone would put on predictions."""
    if data.classes is None:
        floor = 0.0 if data.known["y"].min() >= 0 else -np.inf
        return float(np.sqrt(np.mean((np.maximum(outputs, floor) - targets) ** 2)))
    of_truth = (outputs * targets).sum(axis=1)
    return float(-np.log(of_truth.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)).mean())


def market_of(data: Prepared, **options: Any) -> Market:
    """Each known site gives a linear model and a LightGBM model."""
    with warnings.catch_warnings(action="ignore", category=AnchorwareWarning):  # of rare values
        return Market.from_table(
            data.known[[*data.features, "site", "y"]],
            target="y",
            split="site",
            task=data.task,
            n_jobs=1,
            progress=False,
            **MODELS_OF_A_SITE | options,
        )


@lru_cache(maxsize=2)
def _market(sites: Sites, pooled: bool) -> Market:
    key = sites.file_name, files.hashes(sites.paths()), pooled
    options = sites.market_options() | {"pooled": pooled}
    return cached("market", key, lambda: market_of(sites.data, **options))


@dataclass(frozen=True)
class SearchesWithIntervals(Searches[Sites]):
    """Also records how often the 90% intervals hold the target, and the market's link."""

    def details(self, trial: Trial[Any], market: Market, found: SearchResult, _: float) -> Row:
        return {"covered": trial.covered(found), "link": market.prior.link}


@dataclass(frozen=True)
class PooledRivals(Trials[Sites]):
    """Models of all known sites' rows. Those that learn from labels get all users' at once."""

    name, version = "pooled_rivals", 2

    def measure(self, trial: Trial[Sites], *needed: pd.DataFrame) -> Iterator[Row]:
        position = [user.name for user in self.users()].index(trial.user.name)
        for (method, variant), outputs in _pooled(self)(trial.draw, trial.n_labels).items():
            yield trial.judged(method, outputs[position], variant=variant)


@lru_cache(maxsize=1)
def _pooled(stage: PooledRivals) -> Callable[..., dict[tuple[str, str], list[Array]]]:
    """The rivals are tuned once, and are trained once for each draw and count of labels."""
    rivals = stage.scenario.pooled_rivals()

    @cache
    def outputs(draw: int, n_labels: int) -> dict[tuple[str, str], list[Array]]:
        trials = [Trial(stage.scenario, user, draw, n_labels) for user in stage.users()]
        return rivals([trial.labelled for trial in trials], [trial.tested for trial in trials])

    return outputs

"""The methods that every scenario has: the default search, and training on one's own rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from anchorware import Market, SearchResult

from ..timing import processor_timed
from ..versions import SEARCH
from .loop import Trials
from .plain_rivals import LOCAL_RIVALS as LOCAL_RIVALS
from .plain_rivals import PROCESS, local_process, plain_rivals
from .scenario import Row, S, Trial


def search(trial: Trial[Any], market: Market, **options: Any) -> SearchResult:
    return market.search(trial.X, trial.y, **trial.scenario.search_options(trial) | options)


@dataclass(frozen=True)
class Searches(Trials[S]):
    """The default search, in each of the scenario's markets."""

    name, version = "default_search", SEARCH

    def measure(self, trial: Trial[S], *needed: pd.DataFrame) -> Iterator[Row]:
        for method, pooled in self.scenario.searches.items():
            yield self.searched(trial, method, self.scenario.market_for(trial.user, pooled))

    def searched(self, trial: Trial[S], method: str, market: Market, **options: Any) -> Row:
        found, seconds = processor_timed(partial(search, trial, market, **options))
        details = self.details(trial, market, found, seconds)
        return trial.judged(method, trial.outputs_of(found), **details)

    def details(self, trial: Trial[S], market: Market, found: SearchResult, seconds: float) -> Row:
        """What to record besides the loss."""
        return {}


@dataclass(frozen=True)
class LocalProcess(Trials[S]):
    """The default search with no market, which is a Gaussian process on the labelled rows."""

    name, version = "local_process", SEARCH

    def measure(self, trial: Trial[S], *needed: pd.DataFrame) -> Iterator[Row]:
        if len(trial.y):
            yield trial.judged(PROCESS, local_process(*_own_rows(trial)))


@dataclass(frozen=True)
class LocalRivals(Trials[S]):
    """A constant, ridge regression, a forest and LightGBM, on the labelled rows alone."""

    name, version = "local_rivals", 1

    def measure(self, trial: Trial[S], *needed: pd.DataFrame) -> Iterator[Row]:
        if len(trial.y):
            yield from (trial.judged(*each) for each in plain_rivals(*_own_rows(trial)).items())


def _own_rows(trial: Trial[Any]) -> tuple[Any, ...]:
    weights, schema = None, trial.scenario.content_schema()
    return trial.X, trial.y, trial.X_test, trial.classes, weights, schema

"""Two small looks inside the paper's score: what it favours, and what its bound can skip."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from ..evaluation.scenario import Row, Trial
from ..evaluation.users import User
from .markets import Study
from .stage import WithAllLabels, market_in, view_in

_FAVOURED_USERS = 10
_U_FACTORS = (1, 16)


@dataclass(frozen=True)
class FavouredTarget(WithAllLabels):
    """For each user, the mean target under the best learnware's weights, over the plain mean."""

    name, version, unit = "favoured_target", 3, ("user",)

    def users(self) -> list[User]:
        return super().users()[:_FAVOURED_USERS]

    def measure(self, trial: Trial[Study], *needed: pd.DataFrame) -> Iterator[Row]:
        view = view_in(trial)
        weights, _ = view.reweight(*view.identify("traversal", k=1))
        yield {"share": weights @ trial.y / trial.y.mean()}


@dataclass(frozen=True)
class CertifiedSkips(WithAllLabels):
    """The share of models that the certified search skips for one user, as U grows."""

    name, version, unit = "certified_skips", 3, ("user",)

    def users(self) -> list[User]:
        return super().users()[:1]

    def measure(self, trial: Trial[Study], *needed: pd.DataFrame) -> Iterator[Row]:
        market, balanced = market_in(trial), view_in(trial).balanced_U()
        for factor in _U_FACTORS:
            found = market.search(trial.X, trial.y, "certified", U=factor * balanced)
            yield {"U_factor": factor, "skipped": 1 - found.models_run / len(market)}

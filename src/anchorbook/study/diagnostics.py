"""A look inside the paper's score: which of the user's rows it favours."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from ..evaluation.scenario import Row, Trial
from ..evaluation.users import User
from .markets import Study
from .stage import WithAllLabels, view_in

_FAVOURED_USERS = 10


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

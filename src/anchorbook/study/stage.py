"""What the stages of a study have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..stages.stage import Rows, Stage, one_of
from .markets import Study
from .trial import Trial
from .users import REPORTED

ALL_LABELS = "all labels"
_DRAWS_OF_FEW = 2


@dataclass(frozen=True)
class StudyStage(Stage):
    """One table for each data set. Unless it says otherwise, a task for each reported user."""

    study: Study

    unit: ClassVar[tuple[str, ...]] = ("user",)
    of_the_machine = ("seconds",)

    @property
    def file(self) -> str:
        return f"{self.name}/{self.study.dataset}"

    @property
    def labels(self) -> dict[str, str]:
        return {"data": self.study.title, "dataset": self.study.dataset}

    def paths(self) -> list[Path]:
        return self.study.paths()

    def prepare(self) -> None:
        self.study.market()

    def tasks(self, *needed: pd.DataFrame) -> Sequence[Any]:
        return range(len(self.study.users(REPORTED)))

    def trial(self, user: int, part: str = REPORTED) -> Trial:
        return Trial(self.study, self.study.users(part)[user])


@dataclass(frozen=True)
class LabelsStage(StudyStage):
    """Methods on each draw of a user's labels and, for the first draws, on a few of them."""

    draws: int

    unit = ("user", "draw")
    few_labels: ClassVar[tuple[int, ...]] = (0, 5, 20)

    @abstractmethod
    def measure(self, trial: Trial, draw: int, n_labels: int | None) -> list[dict[str, Any]]:
        """A row for each method. `n_labels` is None for all of the draw."""

    def rows(self, task: int, *needed: pd.DataFrame) -> Rows:
        trial = self.trial(task)
        return [row for draw in range(self.draws) for row in self._of_draw(trial, draw)]

    def sample(self, rng: np.random.Generator, *needed: pd.DataFrame) -> Rows:
        draw = one_of(range(min(self.draws, _DRAWS_OF_FEW)), rng)
        return self._of_draw(self.trial(one_of(self.tasks(), rng)), draw)

    def _of_draw(self, trial: Trial, draw: int) -> list[dict[str, Any]]:
        counts = (None, *self.few_labels) if draw < _DRAWS_OF_FEW else (None,)
        return [
            {"labels": ALL_LABELS if count is None else f"{count} labels", **row}
            for count in counts
            for row in self.measure(trial, draw, count)
        ]

"""What the stages of a study have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from ..stages.stage import Stage
from .markets import Study
from .trial import Trial
from .users import REPORTED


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

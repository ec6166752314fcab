"""The paper's two searches with settings that a reader chooses, in place of the tuned ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from anchorware._util import check_count, check_number

from ..evaluation.scenario import Row, Trial
from .markets import Study
from .protocol import by_score
from .stage import WithAllLabels
from .tuning import Tuned, Tuning

SETTINGS = ("U_factor", "gamma_factor", "n_anchors", "spec_size", "k")


@dataclass(frozen=True)
class ChosenSettings(WithAllLabels):
    """One row for each reported user, draw and search. A setting that is None stays as tuned.

    The study has the other two settings, `n_anchors` and `spec_size`, as they change its market.
    """

    U_factor: float | None = None
    gamma_factor: float | None = None
    k: int | None = None

    name, version = "chosen_settings", 2

    def __post_init__(self) -> None:
        for name, value in self.changes.items():
            if name.endswith("factor"):
                check_number(value, name, allow_zero=name == "U_factor")
            else:
                check_count(value, name)

    @property
    def changes(self) -> dict[str, float]:
        values = vars(self) | vars(self.scenario)
        return {name: values[name] for name in SETTINGS if values[name] is not None}

    @property
    def file(self) -> str:
        # A dot would be taken for the start of the file's ending.
        parts = (f"-{name}-{value:g}".replace(".", "_") for name, value in self.changes.items())
        return super().file + "".join(parts)

    def needs(self) -> tuple[Tuning]:
        return (Tuning(self.scenario.as_tuned),)

    def prepare(self) -> None:
        self.scenario.as_tuned.market()

    def tasks(self, *needed: pd.DataFrame) -> Sequence[range]:
        for tuning in needed:  # only it says which market the workers will need
            self.scenario.market(self._settings(tuning).gamma_factor)
        return super().tasks()

    def measure(self, trial: Trial[Study], *needed: pd.DataFrame) -> list[Row]:
        return by_score(trial, self._settings(*needed))

    def _settings(self, tuning: pd.DataFrame) -> Tuned:
        own = {name: value for name, value in self.changes.items() if name in vars(self)}
        return replace(Tuned.best_of(tuning), **own)  # type: ignore[arg-type]

"""Why n labelled rows may be worth fewer: heavy tails, and rows that share a group or a time."""

from dataclasses import dataclass

import numpy as np

from .._util import Array
from .folds import Fold, make_folds

# Until the residuals show otherwise, successive rows correlate so much; this counts as five rows.
_EXPECTED_CORRELATION, _PRIOR_ROWS, _MOST_CORRELATION = 0.8, 5, 0.95
# The textbook factor holds for noise that fades fast. Real series also drift.
_DRIFT = 1.2
# Noise shared in time fades over these shares of the labelled rows' span.
_FADES = (0.1, 1.0)
_GROUP_SCALE, _TIME_SCALE = 0.02, 0.5
_N_STRETCHES = 5


def tail_weight(residuals: Array) -> float:
    """var(e^2) / (2 mean(e^2)^2), at least 1: its value for normal errors."""
    squares = (residuals - residuals.mean()) ** 2 if len(residuals) else residuals
    if not squares.any():
        return 1.0
    return max(1.0, float((squares / squares.mean()).var() / 2))


@dataclass(frozen=True)
class Dependence:
    """Integer codes of groups, or times as numbers, for the labelled rows; or neither."""

    groups: Array | None = None
    time: Array | None = None

    @property
    def clusters(self) -> Array | None:
        return self.groups if self.time is None else self.time

    def of_rows(self, rows: Array) -> "Dependence":
        return Dependence(*(None if of is None else of[rows] for of in (self.groups, self.time)))

    def rows_per_label(self, residuals: Array) -> float:
        """How many successive rows tell as much as one independent row: (1 + r) / (1 - r)."""
        if self.time is None:
            return 1.0
        ordered = (residuals - residuals.mean(axis=0))[np.argsort(self.time, kind="stable")]
        if not ordered.any():
            return 1.0
        seen = (ordered[1:] * ordered[:-1]).sum() / (ordered**2).sum()
        correlation = np.average([seen, _EXPECTED_CORRELATION], weights=[len(ordered), _PRIOR_ROWS])
        correlation = np.clip(correlation, 0, _MOST_CORRELATION)
        return float(((1 + correlation) / (1 - correlation)) ** _DRIFT)

    def shared_noise(self) -> list[tuple[Array, float]]:
        """Covariances of noise that labelled rows share, and no new row does, with prior scales."""
        if self.time is not None:
            apart = np.abs(self.time[:, None] - self.time) / (np.ptp(self.time) or 1.0)
            return [(np.exp(-apart / fade), _TIME_SCALE) for fade in _FADES]
        if self.groups is not None:
            return [(1.0 * (self.groups[:, None] == self.groups), _GROUP_SCALE)]
        return []

    def folds(self, strata: Array, seed: int) -> list[Fold]:
        """Held-out rows differ from training rows as new ones will: by group, or by being later."""
        return make_folds(strata, self.groups, self.time, seed)

    def folds_of_every_row(self, strata: Array, seed: int) -> list[Fold]:
        """The same, but with stretches of time as groups, so that the first rows are tested too."""
        if self.time is None:
            return self.folds(strata, seed)
        moments = np.unique(self.time, return_inverse=True)[1]
        stretches = moments * _N_STRETCHES // (moments.max() + 1)
        return make_folds(strata, np.unique(stretches, return_inverse=True)[1], None, seed)

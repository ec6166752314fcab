"""The pair of models by which format 3 read dates."""

from dataclasses import dataclass
from typing import Any

from .._util import Array


@dataclass(frozen=True)
class Dated:
    """Two models: one for rows `within` the training dates, and one without dates for the rest."""

    within: Any
    beyond: Any
    dates: Array
    first: Array
    last: Array

    def __call__(self, X: Array) -> Array:
        is_within = ((self.first <= X[:, self.dates]) & (X[:, self.dates] <= self.last)).all(axis=1)
        outputs = self.beyond(X)
        if is_within.any():
            outputs[is_within] = self.within(X[is_within])
        return outputs

    @property
    def cores(self) -> list[Any]:
        return [self.within, self.beyond]

"""The settings that all of a market's learnwares share: its task, its columns and its kernel."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._data import (
    Classes,
    Dataset,
    Quantity,
    Roles,
    Schema,
    describe,
    shared_columns,
)
from .._util import MIN_ROWS, People
from ..core import RKME

SPEC_SIZE = 100


@dataclass(frozen=True)
class Space:
    """A market's task, loss, schema and kernel.

    `schema` covers those of all learnwares, and `first_columns` are the columns that the market
    began with. `mixed_units` means that its tables' targets differed too much in size to share a
    unit. `link` is the one that was asked for, if any. Nothing that the market
    publishes rests on fewer people than `min_rows`.
    """

    task: str
    loss: str
    schema: Schema
    gamma: float
    spec_size: int
    seed: int
    first_columns: tuple[Hashable, ...]
    roles: Roles = Roles()
    mixed_units: bool = False
    link: str | None = None
    min_rows: int = MIN_ROWS

    @property
    def classify(self) -> bool:
        return self.task == "classification"

    def classes(self, labels: Iterable[Any]) -> Classes | None:
        """These labels as classes, or None for regression."""
        return Classes(labels) if self.classify else None

    @property
    def first_schema(self) -> Schema:
        return self.schema.only(self.first_columns)

    def schema_of(self, X: Any) -> Schema:
        """The market's columns that these training rows have."""
        if not (self.schema.named and isinstance(X, pd.DataFrame)):
            return self.first_schema
        return self.schema.only(shared_columns(self.schema.names, X.columns, "X_train"))

    def covering(self, schema: Schema) -> "Space":
        """The space, grown to hold this schema's columns and categories."""
        wider = self.schema.covering(schema)
        return self if wider is self.schema else replace(self, schema=wider)

    def grown_by(self, sample: pd.DataFrame, people: People) -> "Space":
        """The space with the sample's columns added, and scaled if its other numbers are."""
        numbers = [c for c in self.schema.columns if isinstance(c, Quantity) and c.kind == "number"]
        scale = all(column.scaled for column in numbers)
        more = [describe(values, scale, people) for _, values in sample.items()]
        return replace(self, schema=self.schema.grown(more))

    def specify(self, data: Dataset) -> RKME:
        order = np.lexsort(data.X.T)  # so that the rows' given order changes nothing
        whose = None if self.min_rows == 1 else data.people(self.min_rows).codes[order]
        settings = self.spec_size, self.gamma, self.seed
        spec = RKME.fit(data.X[order], *settings, min_rows=self.min_rows, groups=whose)
        return replace(spec, fingerprint=data.schema.fingerprint)

    def carried(self, spec: RKME, points: Dataset) -> RKME:
        """A specification of another kernel space, given its `points` as they are read here."""
        weights = np.maximum(spec.weights, 0)
        fingerprint = points.schema.fingerprint
        return RKME(points.X, weights / weights.sum(), self.gamma, spec.n_rows, fingerprint)

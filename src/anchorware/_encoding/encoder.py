"""The one map, shared by a whole market, between users' rows and kernel space."""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from .._util import Array
from .columns import DECIMALS, Category, Column, Quantity, as_category, describe
from .names import find_columns


class Rows:
    """The same rows twice: in kernel space and, once a model asks, as users' models expect them."""

    def __init__(self, encoded: Array, make_given: Callable[[], Any]) -> None:
        self.encoded, self._make_given = encoded, make_given

    @cached_property
    def given(self) -> Any:
        return self._make_given()

    def __len__(self) -> int:
        return len(self.encoded)

    def take(self, positions: slice | Array) -> "Rows":
        return Rows(
            self.encoded[positions], lambda: getattr(self.given, "iloc", self.given)[positions]
        )


def as_frame(X: Any, what: str) -> pd.DataFrame:
    """A non-empty DataFrame with distinct column names."""
    if issparse(X):
        raise TypeError(f"{what} is sparse; pass {what}.toarray().")
    if not isinstance(X, pd.DataFrame):
        if np.ndim(X) != 2:
            raise ValueError(f"{what} must have rows and columns, but its shape is {np.shape(X)}.")
        X = pd.DataFrame(X)
    if X.empty:
        raise ValueError(f"{what} is empty: it has {len(X)} rows and {X.shape[1]} columns.")
    if X.columns.has_duplicates:
        raise ValueError(f"{what} repeats the columns {list(X.columns[X.columns.duplicated()])}.")
    return X


@dataclass(frozen=True, eq=False)
class Encoder:
    """`names` are in the user's order, and `columns` in the order of kernel space."""

    named: bool
    names: list[Hashable]
    columns: list[Column]
    fingerprint: str | None

    @classmethod
    def of(cls, X_reference: Any, scale: bool = True) -> "Encoder":
        """Fix the columns, their kinds and their scale from a sample of rows."""
        frame = as_frame(X_reference, "X_reference")
        columns = [describe(frame[name], scale) for name in frame.columns]
        if scale:
            columns.sort(key=lambda column: _rank(column, frame[column.name]))
        fingerprint = None
        # Unscaled numbers are their own kernel space, so they fit specifications made elsewhere.
        if not all(isinstance(c, Quantity) and not c.scaled and c.width == 1 for c in columns):
            description = repr([(str(column.name), column.signature) for column in columns])
            fingerprint = hashlib.sha256(description.encode()).hexdigest()[:16]
        return cls(isinstance(X_reference, pd.DataFrame), list(frame.columns), columns, fingerprint)

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def places(self) -> list[tuple[Column, slice]]:
        """Each column with its coordinates."""
        ends = np.cumsum([column.width for column in self.columns]).tolist()
        return [(c, slice(end - c.width, end)) for c, end in zip(self.columns, ends, strict=True)]

    @property
    def date_places(self) -> list[tuple[Quantity, slice]]:
        return [
            (c, at)
            for c, at in self.places
            if isinstance(c, Quantity) and c.kind in ("date", "day")
        ]

    @property
    def limits(self) -> tuple[Array, Array]:
        """Each coordinate's least and largest value in the reference rows."""
        low, high = np.zeros(self.width), np.ones(self.width)
        for column, place in self.places:
            if isinstance(column, Quantity):
                ends = (np.array(column.limits) - column.centre) / column.spread
                low[place.start], high[place.start] = ends.round(DECIMALS)
        return low, high

    def unseen_categories(self, rows: Rows) -> tuple[Category, ...]:
        """Codings for the values in these rows that have no coordinate here."""
        codings = []
        for column, place in self.places:
            unseen = ~rows.encoded[:, place].any(axis=1)
            if isinstance(column, Category) and unseen.any():
                codings.append(as_category(pd.DataFrame(rows.given)[column.name][unseen].dropna()))
        return tuple(codings)

    def rows(self, X: Any, what: str = "X") -> Rows:
        """Check and encode rows. Named columns may come in any order, beside others."""
        frame = as_frame(X, what)
        if self.named and isinstance(X, pd.DataFrame):
            frame = frame[find_columns(self.names, frame.columns, what)]
        elif frame.shape[1] != len(self.names):
            raise ValueError(
                f"{what} has {frame.shape[1]} columns, but the market has {len(self.names)}."
            )
        frame = frame.set_axis(self.names, axis=1)
        for column in self.columns:
            if isinstance(column, Category) and column.reads_as_text(frame[column.name]):
                frame[column.name] = column.as_text(frame[column.name])
        encoded = np.hstack([column.encode(frame[column.name]) for column in self.columns])
        return Rows(encoded, lambda: self._as_given(frame))

    def snap(self, points: Array) -> Array:
        """Move each point to its nearest valid categories and booleans."""
        return np.hstack([column.snap(block) for column, block in self._blocks(points)])

    def decode(self, points: Array) -> Rows:
        """The valid rows nearest to points of kernel space, with names and dtypes restored."""

        def given() -> Any:
            values = {column.name: column.decode(block) for column, block in self._blocks(points)}
            return self._as_given(pd.DataFrame(values)[self.names])

        return Rows(self.snap(points), given)

    def _blocks(self, points: Array) -> Iterator[tuple[Column, Array]]:
        return ((column, points[:, place]) for column, place in self.places)

    def _as_given(self, frame: pd.DataFrame) -> Any:
        return frame if self.named else frame.to_numpy()


def with_categories(rows: Rows, categories: Sequence[Category]) -> Array:
    """The rows' coordinates, followed by those of `Encoder.unseen_categories`."""
    more = (coding.encode(pd.DataFrame(rows.given)[coding.name]) for coding in categories)
    return np.hstack([rows.encoded, *more])


def _rank(column: Column, values: pd.Series) -> tuple[float, float, str]:
    """Order columns by the shape of their values, which no unit or given order changes."""
    first = column.encode(values)[:, 0]
    return round(float((first**3).mean()), 6), round(float((first**4).mean()), 6), str(column.name)

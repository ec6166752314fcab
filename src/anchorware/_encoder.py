"""The one map, shared by a whole market, between users' rows and kernel space."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from ._arrays import Array
from ._columns import Column, Quantity, describe


@dataclass(frozen=True)
class Rows:
    """The same rows twice: as users' models expect them, and in kernel space."""

    given: Any
    encoded: Array

    def __len__(self) -> int:
        return len(self.encoded)

    def take(self, positions: slice | Array) -> "Rows":
        return Rows(getattr(self.given, "iloc", self.given)[positions], self.encoded[positions])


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


class Encoder:
    """Fixes the columns, their kinds and their scale from a sample of rows."""

    def __init__(self, X_reference: Any, scale: bool = True) -> None:
        frame = as_frame(X_reference, "X_reference")
        self.named = isinstance(X_reference, pd.DataFrame)
        self.names = list(frame.columns)
        self.columns = [describe(frame[name], scale) for name in self.names]
        if scale:
            self.columns.sort(key=lambda column: _rank(column, frame[column.name]))
        ends = np.cumsum([column.width for column in self.columns])
        self._spans = [slice(end - c.width, end) for c, end in zip(self.columns, ends, strict=True)]
        self.width = int(ends[-1])
        plain = all(isinstance(c, Quantity) and not c.scaled for c in self.columns)
        description = repr([(str(column.name), column.signature) for column in self.columns])
        # Unscaled numbers are their own kernel space, so they fit specifications made elsewhere.
        self.fingerprint = (
            None
            if plain and self.width == len(self.names)
            else hashlib.sha256(description.encode()).hexdigest()[:16]
        )

    def rows(self, X: Any, what: str = "X") -> Rows:
        """Check and encode rows. Named columns may come in any order, beside others."""
        frame = as_frame(X, what)
        if self.named and isinstance(X, pd.DataFrame):
            if missing := [name for name in self.names if name not in frame.columns]:
                raise ValueError(
                    f"{what} lacks the columns {missing}; it has {list(frame.columns)}."
                )
            frame = frame[self.names]
        elif frame.shape[1] != len(self.names):
            raise ValueError(
                f"{what} has {frame.shape[1]} columns, but the market has {len(self.names)}."
            )
        else:
            frame = frame.set_axis(self.names, axis=1)
        encoded = np.hstack([column.encode(frame[column.name]) for column in self.columns])
        return Rows(self._as_given(frame), encoded)

    def snap(self, points: Array) -> Array:
        """Move each point to its nearest valid categories and booleans."""
        parts = zip(self.columns, self._spans, strict=True)
        return np.hstack([column.snap(points[:, span]) for column, span in parts])

    def decode(self, points: Array) -> Rows:
        """The valid rows nearest to points of kernel space, with names and dtypes restored."""
        parts = zip(self.columns, self._spans, strict=True)
        frame = pd.DataFrame(
            {column.name: column.decode(points[:, span]) for column, span in parts}
        )
        return Rows(self._as_given(frame[self.names]), self.snap(points))

    def _as_given(self, frame: pd.DataFrame) -> Any:
        return frame if self.named else frame.to_numpy()


def _rank(column: Column, values: pd.Series) -> tuple[float, float, str]:
    """Order columns by the shape of their values, which no unit or given order changes."""
    first = column.encode(values)[:, 0]
    return round(float((first**3).mean()), 6), round(float((first**4).mean()), 6), str(column.name)

"""How each kind of column maps to kernel coordinates, and back to a valid value."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._util import Array
from .spelling import respelled
from .wild import wild_values

MOST_CATEGORIES = 64
# Rounding scaled values removes the last-digit differences that a change of unit leaves.
DECIMALS = 6
# A cell that lies so many times the reference rows' range outside it is wild.
_WILD_OVERSHOOT = 10.0
_EPOCH = pd.Timestamp("1970-01-01", tz="UTC")
_SECOND = pd.Timedelta(seconds=1)


@dataclass(frozen=True)
class Quantity:
    """A number, boolean, date or duration: one coordinate, and a flag if it can be missing."""

    name: Hashable
    kind: str
    dtype: Any
    centre: float
    spread: float
    limits: tuple[float, float]
    flags_missing: bool
    scaled: bool
    blank_share: float | None = None  # of the reference rows; version 1 did not store it

    @property
    def width(self) -> int:
        return 1 + self.flags_missing

    @property
    def signature(self) -> str:
        return f"{self.kind} {self.centre:.9g} {self.spread:.9g} {self.flags_missing}"

    @property
    def usual_blank_share(self) -> float:
        return float(self.flags_missing) if self.blank_share is None else self.blank_share

    def overshoot(self, numbers: Array) -> Array:
        """How far each lies outside the limits, as a multiple of their range."""
        low, high = self.limits
        return np.maximum(low - numbers, numbers - high) / (high - low or abs(high) or 1.0)

    def is_far_beyond(self, numbers: Array) -> Array:
        """A constant says nothing of how far its column may go."""
        return (self.overshoot(numbers) > _WILD_OVERSHOOT) & (self.limits[0] < self.limits[1])

    def encode(self, values: pd.Series) -> Array:
        scaled = (as_numbers(values, self.kind) - self.centre) / self.spread
        missing = np.isnan(scaled)
        scaled = np.where(missing, 0.0, scaled.round(DECIMALS) + 0.0 if self.scaled else scaled)
        return np.column_stack([scaled, missing]) if self.flags_missing else scaled[:, None]

    def snap(self, block: Array) -> Array:
        block = block.copy()
        if self.kind == "boolean":
            block[:, 0] = block[:, 0] > 0.5
        if self.flags_missing:
            block[:, 1] = block[:, 1] > 0.5
            block[:, 0] *= 1 - block[:, 1]
        return block

    def decode(self, block: Array) -> pd.Series:
        block = self.snap(block)
        numbers = block[:, 0] * self.spread + self.centre
        for limit in self.limits:  # rounding must not turn a zero into a negative number
            numbers[np.abs(numbers - limit) <= 10.0**-DECIMALS * self.spread] = limit
        if self.flags_missing:
            numbers[block[:, 1] > 0] = np.nan
        values = pd.Series(numbers)
        if self.kind in ("date", "day"):
            dates = pd.to_datetime(values.round(), unit="s", utc=True)
            dates = dates.dt.tz_convert(getattr(self.dtype, "tz", None))
            if self.kind == "day":
                dates = (dates + pd.Timedelta(hours=12)).dt.normalize()
            values = dates.dt.date if self.dtype == np.dtype(object) else dates
        elif self.kind == "duration":
            values = pd.to_timedelta(values.round(), unit="s")
        elif pd.api.types.is_integer_dtype(self.dtype):
            valid = np.iinfo(getattr(self.dtype, "numpy_dtype", self.dtype))
            values = values.round().clip(valid.min, valid.max)
        elif self.kind == "boolean":
            values = values.astype("boolean")
        return values.astype(self.dtype)


@dataclass(frozen=True)
class Category:
    """One coordinate for each common value. Rare and unseen values lie at the origin."""

    name: Hashable
    dtype: Any
    values: tuple[Any, ...]
    flags_missing: bool
    blank_share: float | None = None  # of the reference rows: those missing, and those rare

    @property
    def width(self) -> int:
        return len(self.values) + self.flags_missing

    @property
    def signature(self) -> str:
        return f"category {[str(value) for value in self.values]} {self.flags_missing}"

    @property
    def usual_blank_share(self) -> float:
        if self.blank_share is None:
            return float(self.flags_missing or len(self.values) == MOST_CATEGORIES)
        return self.blank_share

    def encode(self, values: pd.Series) -> Array:
        codes = pd.Index(self.values, dtype=object).get_indexer(values.astype(object))
        codes[values.isna().to_numpy()] = len(self.values)
        return (codes[:, None] == np.arange(self.width)).astype(float)

    def snap(self, block: Array) -> Array:
        return np.eye(self.width)[block.argmax(axis=1)]

    def decode(self, block: Array) -> pd.Series:
        choices = pd.Series([*self.values, np.nan], dtype=object)
        return choices.take(block.argmax(axis=1)).reset_index(drop=True).astype(self.dtype)


Column = Quantity | Category

_KINDS = {
    "boolean": "boolean",
    "date": "date",
    "datetime": "date",
    "datetime64": "date",
    "timedelta": "duration",
    "timedelta64": "duration",
    **dict.fromkeys(["floating", "integer", "mixed-integer-float", "decimal"], "number"),
}


def as_category(values: pd.Series) -> Category:
    counts = dict(values.astype(object).value_counts().items())
    common = sorted(counts, key=lambda value: (-counts[value], str(value)))[:MOST_CATEGORIES]
    blank_share = 1 - sum(counts[value] for value in common) / max(len(values), 1)
    has_missing = bool(values.isna().any())
    return Category(values.name, values.dtype, tuple(common), has_missing, float(blank_share))


def describe(values: pd.Series, scale: bool) -> Column:
    """The coding of one column, learned from a sample of it."""
    kind = _KINDS.get(pd.api.types.infer_dtype(values, skipna=True))
    has_missing = bool(values.isna().any())
    if kind is None:
        return as_category(values)
    numbers = as_numbers(values, kind)
    numbers = numbers[~np.isnan(numbers)] if values.notna().any() else np.zeros(1)
    numbers = numbers[~wild_values(numbers)]  # one of those would flatten all the others
    if kind == "date":
        dates = pd.to_datetime(values.dropna(), utc=values.dtype == np.dtype(object))
        kind = "day" if (dates == dates.dt.normalize()).all() else kind
    centre, spread = 0.0, 1.0
    # Dates have no natural unit, so they are always standardised.
    scaled = kind != "boolean" and (scale or kind != "number")
    if scaled:
        centre = float(numbers.mean())
        spread = float(numbers.std()) if np.ptp(numbers) > 0 else abs(centre) or 1.0
    limits = (float(numbers.min()), float(numbers.max()))
    blank_share = float(values.isna().mean())
    return Quantity(
        values.name, kind, values.dtype, centre, spread, limits, has_missing, scaled, blank_share
    )


def as_numbers(values: pd.Series, kind: str) -> Array:
    try:
        if kind in ("date", "day"):
            if pd.api.types.is_numeric_dtype(values) and values.notna().any():
                raise TypeError("it holds plain numbers")
            values = (pd.to_datetime(values, utc=True, format="ISO8601") - _EPOCH) / _SECOND
        elif kind == "duration":
            values = pd.to_timedelta(values) / _SECOND
        elif values.dtype.kind in "mM":
            raise TypeError("it holds times")
        elif kind == "boolean" and values.dtype.kind == "O":
            values = respelled(values, (False, True))
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        wanted = "date" if kind == "day" else kind
        raise ValueError(f"Column {values.name!r} must hold {wanted}s: {error}") from error
    if np.isinf(numbers).any():
        row = values.index[np.isinf(numbers).argmax()]
        raise ValueError(f"Column {values.name!r} has an infinite value in row {row}.")
    return numbers

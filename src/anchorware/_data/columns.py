"""How each kind of column maps to kernel coordinates, and back to a valid value."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._util import PUBLIC, UNIFORM_REACH, Array, People
from .content import Content
from .embedding import Embedder
from .frames import respelled
from .rare_values import common_values, dtype_of_only, hashed
from .times import (
    as_durations,
    as_seconds,
    cycles_in,
    from_seconds,
    in_zone,
    local_times,
    on_cycles,
    zone_for,
    zone_of,
)

MOST_CATEGORIES = 64
_MISSING = ("missing",)
# Times are about evenly spread. Other numbers are taken to reach this many deviations each way.
_REACH = 2.5
_HALF_A_DAY = 12 * 3600
# Rounding scaled values removes the last-digit differences that a change of unit leaves.
DECIMALS = 6
# A cell is an outlier if it lies outside the reference range by over this many times that range.
_OUTLYING_OVERSHOOT = 10.0
# A unit is suspect if most values overshoot the market's range by this share of it, or are this
# many times smaller than its lower limit.
_FAR, _SHRUNK = 1 / 3, 10.0
# Text with this many distinct values counts as free text if they outnumber half of its cells.
_LEAST_TEXTS = 20

# Outliers are at most this share of all (or just one), and this many times further from the
# median than any other.
_MOST_SHARE, _TIMES_FURTHER = 0.05, 30.0
# With fewer other values off the median, such a gap may arise by chance, so it must be wider.
_ENOUGH_OTHERS = 20


@dataclass(frozen=True)
class Quantity:
    """The coding of a number, boolean, date, duration or clock time as one coordinate.

    A date has two more for each of its `cycles`. If the value can be missing, a flag comes last.
    `limits` is the range of the reference rows, as far as `People.likely_range` gives it away.
    """

    name: Hashable
    kind: str
    dtype: Any
    centre: float
    spread: float
    limits: tuple[float, float]
    flags_missing: bool
    scaled: bool
    blank_share: float | None = None  # of the reference rows, if known
    cycles: tuple[str, ...] = ()
    own_clock: bool = False  # see `in_zone`

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.cycles) + self.flags_missing

    @property
    def is_date(self) -> bool:
        return self.kind in ("date", "day")

    @property
    def was_never_filled(self) -> bool:
        """Whether the column was empty in all reference rows, so that even its kind is unknown."""
        return self.blank_share == 1

    @property
    def signature(self) -> str:
        scale = f"{self.centre:.9g} {self.spread:.9g}"
        return " ".join([self.kind, scale, str(self.flags_missing), *self.cycles])

    @property
    def usual_blank_share(self) -> float:
        return float(self.flags_missing) if self.blank_share is None else self.blank_share

    @property
    def meanings(self) -> list[Hashable]:
        """What each coordinate stands for, by which it is found in another coding of the column."""
        value = "never filled" if self.was_never_filled else (self.centre, self.spread)
        on_cycles = [(name, part) for name in self.cycles for part in ("cosine", "sine")]
        return [value, *on_cycles, *[_MISSING] * self.flags_missing]

    def overshoot(self, numbers: Array) -> Array:
        """How far each number lies outside the limits, as a multiple of their range."""
        low, high = self.limits
        return np.maximum(low - numbers, numbers - high) / (high - low or abs(high) or 1.0)

    def is_far_beyond(self, numbers: Array) -> Array:
        """Which numbers lie very far outside the limits. None does if the column was constant."""
        return (self.overshoot(numbers) > _OUTLYING_OVERSHOOT) & (self.limits[0] < self.limits[1])

    def is_shrunk(self, numbers: Array) -> Array:
        return np.abs(numbers) < self.limits[0] / _SHRUNK

    def suggests_other_unit(self, numbers: Array) -> Array:
        """Which numbers lie far outside the limits. Dates never do, as later ones are expected."""
        is_far = (self.overshoot(numbers) > _FAR) | self.is_shrunk(numbers)
        return is_far & (self.kind == "number")

    def encode(self, values: pd.Series) -> Array:
        try:
            numbers = as_numbers(values, self.kind, zone_of(self.dtype), self.own_clock)
        except ValueError:
            if not self.was_never_filled:
                raise
            numbers = np.full(len(values), np.nan)
        return self.of_numbers(numbers)

    def of_numbers(self, numbers: Array) -> Array:
        """The coordinates of these numbers, where times are given in seconds."""
        scaled = (numbers - self.centre) / self.spread
        missing = np.isnan(scaled)
        parts = [np.where(missing, 0.0, scaled.round(DECIMALS) + 0.0 if self.scaled else scaled)]
        if self.cycles:
            # A Friday afternoon is Friday, though the nearest midnight is Saturday's.
            parts.append(self._on_cycles(numbers, np.floor if self.own_clock else _nearest))
        return np.column_stack([*parts, missing] if self.flags_missing else parts)

    def snap(self, block: Array) -> Array:
        block = block.copy()
        if self.kind == "boolean":
            block[:, 0] = block[:, 0] > 0.5
        if self.cycles:
            on_circle = self._on_cycles(block[:, 0] * self.spread + self.centre, _nearest)
            block[:, 1 : 1 + on_circle.shape[1]] = on_circle
        if self.flags_missing:
            block[:, -1] = block[:, -1] > 0.5
            block[:, :-1] *= 1 - block[:, -1:]
        return block

    def decode(self, block: Array) -> pd.Series:
        block = self.snap(block)
        numbers = block[:, 0] * self.spread + self.centre
        for limit in self.limits:  # rounding must not turn a zero into a negative number
            numbers[np.abs(numbers - limit) <= 10.0**-DECIMALS * self.spread] = limit
        if self.flags_missing:
            numbers[block[:, -1] > 0] = np.nan
        values = pd.Series(numbers)
        if self.is_date:
            dates = self._dates(numbers)
            if isinstance(self.dtype, pd.PeriodDtype):
                return dates.dt.to_period(self.dtype.freq)
            values = dates.dt.date if self.dtype == np.dtype(object) else dates
        elif self.kind == "clock":
            values = pd.to_datetime(values.round(), unit="s").dt.time
        elif self.kind == "duration":
            values = pd.to_timedelta(values.round(), unit="s")
        elif pd.api.types.is_integer_dtype(self.dtype):
            valid = np.iinfo(getattr(self.dtype, "numpy_dtype", self.dtype))
            values = values.round().clip(valid.min, valid.max)
        elif self.kind == "boolean":
            values = values.astype("boolean")
        return values.astype(self.dtype)

    def _dates(self, seconds: Array) -> pd.Series:
        if self.kind == "day":
            return from_seconds(seconds + _HALF_A_DAY, zone_of(self.dtype)).dt.normalize()
        return from_seconds(seconds, zone_of(self.dtype))

    def _on_cycles(self, seconds: Array, to_day: Callable[[Array], Array]) -> Array:
        rounding = to_day if self.kind == "day" else None
        return on_cycles(seconds, zone_of(self.dtype), rounding, self.cycles).round(DECIMALS)


def _nearest(days: Array) -> Array:
    return np.floor(days + 0.5)


@dataclass(frozen=True)
class Category:
    """The one-hot coding of a categorical column. An unknown value lies at the origin.

    In a market of format 3, the last `n_hashed` values are the hashes of rare ones.
    """

    name: Hashable
    dtype: Any
    values: tuple[Any, ...]
    flags_missing: bool
    blank_share: float | None = None  # of the reference rows: those missing, and those left out
    n_hashed: int = 0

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

    @property
    def named(self) -> tuple[Any, ...]:
        return self.values[: len(self.values) - self.n_hashed]

    @property
    def meanings(self) -> list[Hashable]:
        """As for a `Quantity`. A value may be named in one coding, and hashed in another."""
        hashes = [*map(hashed, self.named), *self.values[len(self.named) :]]
        # Two spellings with one hash, such as "Tea" and "tea", are told apart by their names.
        meanings = [
            h if hashes.count(h) == 1 else (h, v) for h, v in zip(hashes, self.values, strict=True)
        ]
        return [*meanings, *[_MISSING] * self.flags_missing]

    def encode(self, values: pd.Series) -> Array:
        known = pd.Index(self.values, dtype=object)
        codes = known.get_indexer(values.astype(object))
        if self.n_hashed:
            codes[codes < 0] = known.get_indexer([hashed(cell) for cell in values[codes < 0]])
        codes[values.isna().to_numpy()] = len(self.values)
        return (codes[:, None] == np.arange(self.width)).astype(float)

    def snap(self, block: Array) -> Array:
        return np.eye(self.width)[block.argmax(axis=1)]

    def decode(self, block: Array) -> pd.Series:
        """The category nearest to each point. The commonest value stands in for a hashed one."""
        choices = pd.Series([*self.named, *self.named[:1] * self.n_hashed, np.nan], dtype=object)
        return choices.take(block.argmax(axis=1)).reset_index(drop=True).astype(self.dtype)

    def naming_only(self, kept: Collection[Any]) -> "Category":
        """The coding with only the `kept` values named. Coordinates stay, for specifications."""
        named = self.named
        if set(named) <= set(kept):
            return self
        left = [value if value in kept else f"retired {at}" for at, value in enumerate(named)]
        return replace(self, values=(*left, *self.values[len(named) :]), dtype=np.dtype(object))


Column = Quantity | Category | Content

_KINDS = {
    "boolean": "boolean",
    "date": "date",
    "datetime": "date",
    "datetime64": "date",
    "period": "date",
    "time": "clock",
    "timedelta": "duration",
    "timedelta64": "duration",
    **dict.fromkeys(["floating", "integer", "mixed-integer-float", "decimal"], "number"),
}


def as_category(values: pd.Series, people: People = PUBLIC) -> Category:
    """The coding of the values that enough people have. With none, it has only a flag for gaps."""
    counts = common_values(values, people)
    common = tuple(counts)[:MOST_CATEGORIES]
    blank_share = 1 - sum(counts[value] for value in common) / max(len(values), 1)
    flags_missing = values.hasnans or not (common or people.are_public)
    dtype = dtype_of_only(values.dtype, common)
    return Category(values.name, dtype, common, bool(flags_missing), float(blank_share))


def kind_of(values: pd.Series) -> str:
    """A column's kind: "category", "content", or a `Quantity`'s, such as "number" or "date"."""
    if kind := _KINDS.get(pd.api.types.infer_dtype(values, skipna=True)):
        return kind
    n_values = values.nunique()
    is_free_text = n_values >= _LEAST_TEXTS and 2 * n_values > values.count()
    return "content" if n_values > MOST_CATEGORIES or is_free_text else "category"


def describe(
    values: pd.Series,
    scale: bool,
    people: People = PUBLIC,
    embedder: Embedder | None = None,
    to_learn_from: Array | None = None,
) -> Column:
    """A column's coding. A `Content` learns its directions from any rows `to_learn_from`."""
    if embedder is not None or (kind := kind_of(values)) == "content":
        at = np.arange(len(values)) if to_learn_from is None else to_learn_from
        return Content.of(values, people, at, embedder)
    if kind == "category":
        return as_category(values, people)
    if values.hasnans and not people[values.notna().to_numpy()].are_enough:
        values, kind = pd.Series(np.nan, values.index, name=values.name), "number"
    return _as_quantity(values, kind, scale, people)


def _as_quantity(values: pd.Series, kind: str, scale: bool, people: People) -> Quantity:
    dtype, cycles = values.dtype, tuple[str, ...]()
    if kind == "date":
        dates, zone = local_times(values.dropna()), zone_for(values.dropna())
        kind, cycles = "day" if (dates == dates.dt.normalize()).all() else kind, cycles_in(dates)
        dtype = dtype if zone is None else pd.DatetimeTZDtype(dates.dt.unit, zone)
    numbers = as_numbers(values, kind, zone_of(dtype), own_clock=True)
    is_used = ~np.isnan(numbers) & ~outliers(numbers)  # an outlier would inflate the spread
    numbers, people = numbers[is_used], people[is_used]
    if not len(numbers) or not people.are_enough:
        numbers, people = np.zeros(1), PUBLIC
    numbers = people.tamed(numbers[:, None])[:, 0]
    centre, spread = 0.0, 1.0
    # Dates have no natural unit, so they are always standardised.
    scaled = kind != "boolean" and (scale or kind != "number")
    if scaled:
        centre = float(numbers.mean())
        spread = float(numbers.std()) if np.ptp(numbers) > 0 else abs(centre) or 1.0
    limits = people.likely_range(numbers, _REACH if kind == "number" else UNIFORM_REACH)
    has_missing, blank_share = bool(values.isna().any()), float(values.isna().mean())
    facts = centre, spread, limits, has_missing, scaled, blank_share, cycles
    return Quantity(values.name, kind, dtype, *facts, own_clock=True)


def as_numbers(values: pd.Series, kind: str, zone: Any = None, own_clock: bool = False) -> Array:
    """A column as floats, with times in seconds. Dates are first converted by `in_zone`."""
    try:
        if values.dtype.kind == "O" and pd.api.types.infer_dtype(values) == "string":
            values = values.where(values.str.strip() != "")
        if kind in ("date", "day"):
            values = pd.Series(as_seconds(in_zone(values, zone, own_clock)), values.index)
        elif kind in ("duration", "clock"):
            values = pd.Series(as_seconds(as_durations(values)), values.index)
        elif values.dtype.kind in "mM":
            raise TypeError("it holds times")
        elif kind == "boolean" and values.dtype.kind == "O":
            values = respelled(values, (False, True))
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        wanted = {"day": "date", "clock": "clock time"}.get(kind, kind)
        raise ValueError(f"Column {values.name!r} must hold {wanted}s: {error}") from error
    if np.isinf(numbers).any():
        row = values.index[np.isinf(numbers).argmax()]
        raise ValueError(f"Column {values.name!r} has an infinite value in row {row}.")
    return numbers


def outliers(numbers: Array) -> Array:
    """A mask of the outliers among these numbers. A NaN is never one."""
    present = numbers[~np.isnan(numbers)]
    if not len(present):
        return np.zeros(len(numbers), bool)
    distances = np.abs(numbers - np.median(present))
    furthest = np.sort(distances[distances > 0])[::-1]
    counts = np.arange(1, 1 + min(max(int(_MOST_SHARE * len(present)), 1), len(furthest) - 2))
    needed = _TIMES_FURTHER * np.maximum(_ENOUGH_OTHERS / (len(furthest) - counts), 1) ** 2
    at_gaps = counts[furthest[counts - 1] > needed * furthest[counts]]
    return distances >= (furthest[at_gaps[-1] - 1] if len(at_gaps) else np.inf)

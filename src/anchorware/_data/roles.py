"""The columns that are no features: the target, the site, and a row's time, groups and weights."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._util import Array
from .columns import as_numbers
from .frames import find_columns, plain_text, present_columns
from .targets import as_vector, check_target
from .times import as_dates, as_durations, in_utc

ROLES = ("time", "groups", "weight", "exposure")
# Each row's time, group, weight and exposure, as far as those are known. Times are in seconds
# where they are dates, and groups are codes. A row that lacks one has NaN.
Facts = Mapping[str, Array]
# A float holds 53 bits exactly, so the fact of this name has no more of a 64-bit hash.
GROUP_HASH, _BITS_DROPPED = "group hash", np.uint64(11)
# Fewer labelled rows may well all share one group or time.
_ROWS_TO_DIVIDE = 5


@dataclass(frozen=True)
class Roles:
    """The name of the column in each role, or None. `split` names the columns that name a site.

    `usual_weight` is the mean of weight times exposure in the market's own rows. `time_step` is the
    median gap between their successive times, in seconds if `time_is_date`.
    """

    time: Hashable = None
    groups: Hashable = None
    weight: Hashable = None
    exposure: Hashable = None
    target: Hashable = None
    split: tuple[Hashable, ...] = ()
    ignored: tuple[Hashable, ...] = ()
    usual_weight: float = 1.0
    time_step: float = 0.0
    time_is_date: bool = False

    @property
    def names(self) -> dict[str, Hashable]:
        """The column of each of ROLES that has one."""
        return {role: name for role in ROLES if (name := getattr(self, role)) is not None}

    @property
    def not_features(self) -> list[Hashable]:
        target = [] if self.target is None else [self.target]
        return [*target, *self.split, *self.ignored, *self.names.values()]

    def values_in(self, X: Any, what: str) -> dict[str, pd.Series]:
        """The checked values of each role that X has a column for. Only exposure is required."""
        return {role: self._checked(role, cells) for role, cells in self._columns(X, what).items()}

    def facts_of(self, X: Any, what: str) -> Facts:
        """The facts of rows to predict. Such a row needs its exposure, but may lack the others."""
        facts = {}
        for role, cells in self._columns(X, what).items():
            is_known = cells.notna().to_numpy() | (role == "exposure")
            if role != "groups" and is_known.any():  # new rows share no group with labelled ones
                facts[role] = np.full(len(cells), np.nan)
                facts[role][is_known] = as_facts({role: self._checked(role, cells[is_known])})[role]
        return facts

    def counts_time_of(self, values: Mapping[str, pd.Series]) -> bool:
        """Whether these times can be counted in the market's steps. A date is not a number."""
        in_dates = self.time_is_date or not self.time_step
        return "time" not in values or is_date(values["time"]) == in_dates

    def _columns(self, X: Any, what: str) -> dict[str, pd.Series]:
        if not self.names:
            return {}
        columns = getattr(X, "columns", ())
        if self.exposure is not None:
            find_columns([self.exposure], columns, f"For its exposure, {what}")
        found = present_columns(self.names.values(), columns, what)
        return {role: X[found[name]] for role, name in self.names.items() if name in found}

    def _checked(self, role: str, cells: pd.Series) -> pd.Series:
        values = checked(role, cells, len(cells), f"The {role} {getattr(self, role)!r}")
        if role == "time" and self.time_step and is_date(values) != self.time_is_date:
            kind = "dates" if self.time_is_date else "numbers"
            raise ValueError(f"The time {self.time!r} must hold {kind}, as it did in the market.")
        return values


def checked_labels(
    roles: Roles, task: str, X: Any, y: Any, passed: Mapping[str, Any], are_all: bool = True
) -> tuple[Roles, Any, Array, dict[str, pd.Series]]:
    """The updated roles, X, y per unit of exposure, and each role's values, for rows that count.

    `passed` has the arguments time, groups and sample_weight, each of which takes the place of its
    column. A passed time may have another origin than the column's, so the roles then forget that
    column. If these `are_all` the site's labels, a passed time or group must vary.
    """
    labels, given = check_target(y, len(X), task), {}
    for what, column in passed.items():
        if column is not None:
            role = what.removeprefix("sample_")
            given[role] = checked(role, column, len(X), what).reset_index(drop=True)
            must_vary = are_all and role != "weight" and len(X) >= _ROWS_TO_DIVIDE
            if must_vary and given[role].nunique() < 2:
                raise ValueError(f"{what} must have at least two distinct values.")
    unnamed: dict[str, Any] = dict.fromkeys(given)
    values = replace(roles, **unnamed).values_in(X, "X")
    if "time" in given and getattr(passed["time"], "name", None) != roles.time:
        roles = replace(roles, time=None)
    index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(X))
    values |= {role: column.set_axis(index) for role, column in given.items()}
    if not (counts := counted_rows(labels, values)).all():
        X = X[counts] if isinstance(X, pd.DataFrame) else np.asarray(X)[counts]
        labels, values = labels[counts], {role: of[counts] for role, of in values.items()}
    return roles, X, as_rates(labels, as_facts(values)), values


def checked(role: str, values: Any, n_rows: int, what: str) -> pd.Series:
    values = as_vector(values, n_rows, what)
    if role == "time":
        return _as_times(values, what)
    if role == "groups":
        return values
    if pd.api.types.infer_dtype(values) == "string" or values.dtype.kind in "mM":
        raise ValueError(f"{what} must hold numbers, not {values.iloc[0]!r}.")
    if (is_negative := (values := values.astype(float)) < 0).any():
        raise ValueError(f"{what} is negative in row {is_negative.idxmax()}.")
    return values


def _as_times(values: pd.Series, what: str) -> pd.Series:
    """A time column as numbers, durations or dates. Text must be unambiguous, like 2024-05-02."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        if values.dtype.ordered and values.dtype.categories.dtype.kind == "O":
            return values.cat.codes
        values = values.astype(values.dtype.categories.dtype)
    if values.dtype.kind in "iufbm":
        return values
    if values.dtype.kind != "M" and not isinstance(values.dtype, pd.PeriodDtype):
        for read in (pd.to_numeric, as_durations):
            with suppress(TypeError, ValueError):
                return read(values)
    try:
        return in_utc(as_dates(values))
    except (TypeError, ValueError):
        raise ValueError(
            f"{what} must hold dates or numbers, not {values.iloc[0]!r}. Convert such text to "
            "times first, with pandas.to_datetime."
        ) from None


def is_date(times: pd.Series) -> bool:
    return times.dtype.kind == "M"


def as_facts(values: Mapping[str, pd.Series]) -> dict[str, Array]:
    """Checked values as floats: times in seconds where they are dates, and groups as codes."""
    facts = {}
    for role, column in values.items():
        kind = {"M": "date", "m": "duration"}.get(column.dtype.kind, "number")
        facts[role] = (
            1.0 * pd.factorize(column)[0] if role == "groups" else as_numbers(column, kind)
        )
    return facts


def label_facts(values: Mapping[str, pd.Series]) -> dict[str, Array]:
    """`as_facts`, with a hash of each group's name, by which an update knows a returning group."""
    facts = as_facts(values)
    if "groups" in values:
        names = values["groups"].astype(object).map(plain_text).to_numpy(object)
        facts[GROUP_HASH] = (pd.util.hash_array(names) >> _BITS_DROPPED).astype(float)
    return facts


def as_rates(y: Array, facts: Facts) -> Array:
    """The target for each unit of exposure, which is what models learn and predict."""
    return y / facts["exposure"] if "exposure" in facts else y


def counted_rows(y: Array, values: Mapping[str, pd.Series]) -> Array:
    """A mask of the rows that count, which are those whose weight and exposure are not 0."""
    if "exposure" in values and (is_odd := (values["exposure"] == 0) & (y != 0)).any():
        raise ValueError(f"Row {is_odd.idxmax()} has an exposure of 0, but a target that is not 0.")
    factors = [values[role].to_numpy() for role in values.keys() & {"weight", "exposure"}]
    weights = np.prod(factors, axis=0) if factors else None
    if weights is not None and not weights.any():
        raise ValueError("No row counts, since each has a weight or an exposure of 0.")
    return np.ones(len(y), bool) if weights is None else weights > 0

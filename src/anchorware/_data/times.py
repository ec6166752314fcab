"""Dates, periods, clock times and time zones. Every part of the library reads times here."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._util import Array

ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?"
CLOCK_TIME = r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?"
# In nanoseconds, which older pandas would choose, the year 9999 would wrap round to 1816.
_EPOCH, _SECOND = pd.Timestamp(0).as_unit("s"), pd.Timedelta(seconds=1).as_unit("s")
_DAY = 86_400.0
_LEAST_RECENT_TIMES = 4
YEAR = 365.2425 * _DAY


class Cycle(NamedTuple):
    """A period of `length` seconds, which dates must span this many `times` for it to be coded.

    The dates' usual step must be at least `least_step`, and under `step_limit`.
    """

    length: float
    times: float
    least_step: float = 0.0
    step_limit: float = np.inf


# With less than a year and a half, a model could not tell the seasons from a trend.
CYCLES = {
    "hour": Cycle(_DAY, 3),
    "weekday": Cycle(7 * _DAY, 3),
    "season": Cycle(YEAR, 1.5, step_limit=28 * _DAY),
    # The first of July has the same phase only every fourth year, and trees would learn those years
    # by heart. So monthly dates are placed by their calendar month.
    "month": Cycle(YEAR, 1.5, least_step=28 * _DAY),
}


def as_dates(values: pd.Series) -> pd.Series:
    """Datetimes from dates, periods or ISO 8601 text. Mixed time zones are converted to UTC."""
    moments = as_moments(values)
    return moments if moments.dtype.kind == "M" else _instants(*_clocks_and_offsets(moments))


def as_moments(values: pd.Series) -> pd.Series:
    """As `as_dates`, but where zones or offsets are mixed, each cell keeps its own."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(values.dtype.categories.dtype)
    if pd.api.types.infer_dtype(values, skipna=True) == "period":
        return values.astype(pd.PeriodDtype(values.dropna().iloc[0].freq)).dt.start_time
    if pd.api.types.is_numeric_dtype(values) and values.notna().any():
        raise TypeError("it holds plain numbers")
    if isinstance(values.dtype, np.dtype | pd.DatetimeTZDtype) and values.dtype.kind == "M":
        return values
    # This fails on mixed offsets and, before pandas 3, on any year after 2261.
    with suppress(ValueError), warnings.catch_warnings(action="ignore", category=FutureWarning):
        if (dates := pd.to_datetime(values, format="ISO8601")).dtype.kind == "M":
            return dates
    clocks, offsets = _clocks_and_offsets(values)
    if np.isnan(offsets).all():
        return clocks
    return with_offsets(_instants(clocks, offsets), np.nan_to_num(offsets))


def _clocks_and_offsets(values: pd.Series) -> tuple[pd.Series, Array]:
    """Each cell's local time, and its offset from UTC in seconds, which is NaN if it has none."""
    clocks, offsets = np.full(len(values), "NaT", "datetime64[us]"), np.full(len(values), np.nan)
    for at, cell in zip(np.flatnonzero(values.notna()), values.dropna().tolist(), strict=True):
        cell = datetime.fromisoformat(cell) if isinstance(cell, str) else cell
        if not isinstance(cell, date | np.datetime64):
            raise ValueError(f"{cell!r} is not a date")
        if isinstance(cell, datetime) and (offset := cell.utcoffset()) is not None:
            cell, offsets[at] = cell.replace(tzinfo=None), offset.total_seconds()
        clocks[at] = cell
    return pd.Series(clocks, values.index, name=values.name), offsets


def _instants(clocks: pd.Series, offsets: Array) -> pd.Series:
    return (clocks - np.nan_to_num(offsets).astype("timedelta64[s]")).dt.tz_localize(UTC)


def from_seconds(seconds: Array, zone: Any) -> pd.Series:
    """The dates that `as_seconds` would turn into these numbers, to the nearest second."""
    whole = np.nan_to_num(seconds).round().astype(np.int64).astype("datetime64[s]")
    return pd.Series(whole).mask(np.isnan(seconds)).dt.tz_localize(UTC).dt.tz_convert(zone)


def with_offsets(instants: pd.Series, offsets: Array) -> pd.Series:
    """Each moment at its offset from UTC, in seconds. No one dtype can hold several offsets."""
    distinct = np.unique(offsets[instants.notna()])
    zones = {offset: timezone(timedelta(seconds=float(offset))) for offset in distinct}
    if len(zones) <= 1:
        return instants.dt.tz_convert(next(iter(zones.values()), UTC))
    cells = np.full(len(instants), pd.NaT, object)
    for offset, zone in zones.items():
        cells[offsets == offset] = instants[offsets == offset].dt.tz_convert(zone).astype(object)
    return pd.Series(cells, instants.index, object, instants.name)


def local_times(values: pd.Series) -> pd.Series:
    """What each row's own clock shows, with no zone."""
    if (moments := as_moments(values)).dtype.kind == "M":
        return moments.dt.tz_localize(None)
    return _clocks_and_offsets(moments)[0]


def zone_for(values: pd.Series) -> Any:
    """The dates' zone or None. For mixed zones, the offset that lies furthest from UTC."""
    if (moments := as_moments(values)).dtype.kind == "M":
        return moments.dt.tz
    return timezone(timedelta(seconds=max(np.nan_to_num(_clocks_and_offsets(moments)[1]), key=abs)))


def is_utc(zone: Any) -> bool:
    return zone is not None and zone.utcoffset(None) == timedelta(0)


def is_offset(zone: Any) -> bool:
    """Whether a zone is only an offset such as +02:00, as in a file, and names no place."""
    return zone is not None and bool(zone.utcoffset(None))


def as_durations(values: pd.Series) -> pd.Series:
    """Timedeltas from durations, or from clock times such as 08:30, counted from midnight."""
    if pd.api.types.infer_dtype(values, skipna=True) in ("time", "string"):
        texts = values.map(str, na_action="ignore").astype(object)
        values = texts.str.replace(r"^(\d{1,2}:\d\d)$", r"\1:00", regex=True)
    return pd.to_timedelta(values)


def zone_of(dtype: Any) -> Any:
    return getattr(dtype, "tz", None)


def in_zone(values: pd.Series, zone: Any, own_clock: bool = False) -> pd.Series:
    """Dates in `zone`: the same moments or, with `own_clock`, the same hours and days.

    If only one side has a zone, the hours and days are always kept. Between UTC and a named zone
    the moments are, since times are often stored in UTC wherever they come from.
    """
    theirs = zone_for(moments := as_moments(values))
    if theirs is not None and zone is not None:
        is_same = moments.dtype.kind == "M" and str(theirs) == str(zone)
        in_storage = (is_utc(theirs) or is_utc(zone)) and not (is_offset(theirs) or is_offset(zone))
        if is_same or in_storage or not own_clock:
            return as_dates(moments).dt.tz_convert(zone)
    dates = local_times(moments)
    is_summer = np.ones(len(dates), bool)  # for the hour that autumn repeats
    return dates.dt.tz_localize(zone, ambiguous=is_summer, nonexistent="shift_forward")


def in_utc(dates: pd.Series) -> pd.Series:
    """The dates in UTC, with the zone dropped. Dates that never had one stay as they are."""
    return dates if dates.dt.tz is None else dates.dt.tz_convert(None)


def as_seconds(times: pd.Series) -> Array:
    """Durations in seconds, or dates in seconds since 1970 in UTC. A missing one is NaN."""
    durations = times if times.dtype.kind == "m" else in_utc(times) - _EPOCH
    return (durations / _SECOND).to_numpy(float, na_value=np.nan)


def seconds_of(cell: str | date) -> float:
    """`as_seconds` for one date, or its ISO 8601 text. It is NaN for one that has a time zone."""
    if isinstance(cell, str) and not re.fullmatch(ISO_DATE, cell):
        return np.nan
    moment = pd.Timestamp(cell)
    return np.nan if moment.tz else (moment - _EPOCH) / _SECOND


def cycles_in(dates: pd.Series) -> tuple[str, ...]:
    """The cycles that these dates pass through often enough, and in small enough steps."""
    seconds = np.unique(as_seconds(local_times(dates.dropna())))
    if len(seconds) < 2:
        return ()
    span, gaps = np.ptp(seconds), np.diff(seconds)
    # One mistyped year must not make a few months look like many seasons.
    span, step = span - gaps.max() * (gaps.max() > span / 2), np.median(gaps)
    return tuple(
        name
        for name, (length, times, least, limit) in CYCLES.items()
        if span >= times * length and least <= step < limit and step <= length / 2
    )


def on_cycles(seconds: Array, zone: Any, to_day: Callable | None, cycles: tuple[str, ...]) -> Array:
    """The cosine and the sine of each cycle's phase on the local clock, or zeros if missing.

    On a circle, 23:00 lies next to midnight and December next to January. For a column of whole
    days, `to_day` rounds a count of days.
    """
    seconds = seconds.round()
    if zone is not None:
        seconds = as_seconds(local_times(from_seconds(seconds, zone)))
    if to_day is not None:
        seconds = to_day(seconds / _DAY) * _DAY
    lengths = np.array([CYCLES[name].length for name in cycles])
    # The offset gives every weekday and hour a cosine of its own, which helps trees.
    shares = seconds[:, None] % lengths / lengths
    if "month" in cycles:
        months = from_seconds(seconds, UTC).dt.month.to_numpy(float, na_value=np.nan)
        shares[:, cycles.index("month")] = (months - 1) / 12
    phases = 2 * np.pi * (shares + 0.01)
    return np.nan_to_num(np.dstack([np.cos(phases), np.sin(phases)]).reshape(len(seconds), -1))


def are_recent(times: Array, n_ahead: int) -> Array:
    """A mask of the rows whose mean is the naive forecast of the next `n_ahead` times."""
    return times >= np.unique(times)[-max(n_ahead, _LEAST_RECENT_TIMES) :][0]


def usual_step(times: list[Array]) -> float:
    """The median gap between a site's successive times, or 0 if no site has two."""
    gaps = np.concatenate([np.diff(np.unique(own)) for own in times])
    return float(np.median(gaps)) if len(gaps) else 0.0

"""Finding the same rows in two files, such as predictions and what then happened."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._data import as_dates, in_utc, local_times, present_columns, zone_for
from .._util import Array
from .names import as_names

# Each column's name in the first file, with its name in the second.
Shared = Mapping[Hashable, Hashable]


def time_in(rows: pd.DataFrame, time: Any) -> Hashable:
    """The column that orders the rows: the `time`, or else the first that has dates, or None."""
    named = present_columns([time] if time else [], rows.columns, "A file").values()
    return next(iter([*named, *(name for name in rows if holds_dates(rows[name]))]), None)


def holds_dates(values: pd.Series) -> bool:
    return pd.api.types.infer_dtype(values) in ("date", "datetime", "datetime64")


def identifying(
    first: pd.DataFrame, second: pd.DataFrame, shared: Shared, split: Sequence[str], time: Hashable
) -> Shared:
    """The shared columns to pair rows by. Few are best, since a feature may have been revised.

    They are the site and the time if those identify the rows, or else those with the columns of
    text, such as a product. Otherwise they are all the shared columns. Of those three, the first
    that pairs the most rows is taken.
    """
    if time not in shared:
        return shared
    least = [*present_columns(split, list(shared), "A file").values(), time]
    texts = [name for name in shared if first[name].dtype.kind == "O"]

    def n_paired(some: Shared) -> int:
        ours, theirs = keys_of(first, second, some)
        if len(set(ours)) < len(ours) and some is not shared:
            return -1
        return int((surely_in_turn(ours, theirs) >= 0).sum())

    options = [{name: shared[name] for name in names} for names in (least, least + texts)]
    return max([*options, shared], key=n_paired)


def keys_of(first: pd.DataFrame, second: pd.DataFrame, shared: Shared) -> list[Array]:
    """For each file, a code for each row, which the rows that agree in these columns share."""
    cells = pd.DataFrame(
        {
            at: np.hstack([as_key(own) for own in _on_one_clock(first[ours], second[theirs])])
            for at, (ours, theirs) in enumerate(shared.items())
        }
    )
    return np.split(cells.groupby(list(cells)).ngroup().to_numpy(), [len(first)])


def _on_one_clock(*columns: pd.Series) -> Sequence[pd.Series]:
    """If only one of two columns of dates has a zone, both are taken to show local time."""
    if not all(map(holds_dates, columns)) or len({zone_for(own) is None for own in columns}) == 1:
        return columns
    return list(map(local_times, columns))


def in_turn(ours: Array, theirs: Array) -> Array:
    """Each of our rows' position among theirs, or -1. Rows with one key are paired in order."""
    first, second = (
        pd.MultiIndex.from_arrays([keys, pd.Series(keys).groupby(keys).cumcount()])
        for keys in (ours, theirs)
    )
    return second.get_indexer(first)


def surely_in_turn(ours: Array, theirs: Array) -> Array:
    """As `in_turn`, but -1 for a key of which they have more rows than we have."""
    n_ours, n_theirs = (np.bincount(keys, minlength=ours.max() + 1) for keys in (ours, theirs))
    return np.where(n_theirs[ours] > n_ours[ours], -1, in_turn(ours, theirs))


def as_key(values: pd.Series) -> pd.Series:
    """Values as text for pairing rows, which is the same whatever type a file gave them."""
    if values.dtype.kind == "f":  # a spreadsheet keeps 15 digits
        values = values.map(lambda number: float(f"{number:.12g}") if number % 1 else number)
    elif holds_dates(values):
        values = in_utc(as_dates(values)).map(pd.Timestamp.isoformat, na_action="ignore")
    return as_names(values).str.casefold().str.removesuffix("t00:00:00")

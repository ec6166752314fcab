"""The fast path, which converts a whole column at once after a sample has shown its kind.

Each function gives what `Cells` would, many times faster, or None if it cannot be sure of that.
"""

import unicodedata
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._data import with_offsets
from .spellings import MOST_DIGITS, offsets_of

# Arrow would also read codes with leading zeros, numbers too long to hold, and "nan".
_CODE = rf"^[-+]?(0\d|\d{{{MOST_DIGITS + 1}}})"


def present_cells(cells: pd.Series, gaps: Collection[str]) -> Any:
    """The cells as an Arrow column, with nulls for the missing values in `gaps`."""
    column = pa.chunked_array(pa.array(cells))
    is_gap = pc.is_in(column, pa.array(list(gaps), column.type))
    return pc.if_else(is_gap, None, column) if _any(is_gap) else column


def plain_numbers(column: Any, decimal: str) -> pd.Series | None:
    if decimal == ",":
        if _any(pc.match_substring(column, ".")):
            return None
        column = pc.replace_substring(column, ",", ".")
    try:
        numbers = column.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    if np.isnan(numbers).sum() > column.null_count:
        return None
    is_whole = numbers == numbers.round()
    suspects = pc.unique(column.filter(is_whole | (np.abs(numbers) >= 10.0**MOST_DIGITS)))
    if _any(pc.match_substring_regex(suspects, _CODE)):
        return None
    is_integer = is_whole.all() and np.abs(numbers).max() < 2**53
    return pd.Series(numbers.astype(np.int64) if is_integer else numbers, copy=False)


def plain_dates(column: Any) -> pd.Series | None:
    """The column as datetimes, if it is ISO 8601 with an offset in every cell or in none."""
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.timestamp("us")).to_pandas()
    with suppress(pa.ArrowInvalid):
        instants = column.cast(pa.timestamp("us", "UTC")).to_pandas()
        endings = pc.utf8_slice_codeunits(column.fill_null(""), -len("+00:00"))
        codes, distinct = pd.factorize(endings.to_pandas())
        return with_offsets(instants, offsets_of(list(distinct))[codes])
    return None


def plain_words(column: Any) -> pd.Series | None:
    if _any(pc.invert(pc.string_is_ascii(column))):
        distinct = pc.unique(column.filter(pc.invert(pc.string_is_ascii(column)))).to_pylist()
        if not all(unicodedata.is_normalized("NFC", text) for text in distinct):
            return None
    texts = column.to_pandas()
    return texts.where(texts.notna(), np.nan) if column.null_count else texts


def _any(flags: Any) -> bool:
    return bool(pc.any(flags).as_py())

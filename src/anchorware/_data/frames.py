"""Users' tables as pandas frames, and their column names and values, however those are spelled."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from difflib import SequenceMatcher
from typing import Any

import narwhals.stable.v1 as narwhals
import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy.sparse import issparse

_LIKE_NAMES = 0.6  # difflib's own bar for a close match

_NUMERAL = re.compile(r"[-+]?\d+(\.\d+)?", re.ASCII)
_TRUTH = {"false": 0, "true": 1}


def as_pandas(data: Any) -> Any:
    """Convert dicts, lists of dicts, and data of Polars, Arrow and the like. The rest is kept."""
    if isinstance(data, Mapping):  # one row, or a column for each name
        return pd.DataFrame(data if any(map(is_list_like, data.values())) else [data])
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        return pd.DataFrame(data)
    if data is None or isinstance(data, pd.DataFrame | pd.Series | np.ndarray | list):
        return data
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "column_names"):
        import pyarrow

        data = pyarrow.table(data)  # narwhals takes no RecordBatch
    wrapped = narwhals.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        wrapped = wrapped.collect()
    return data if wrapped is data else wrapped.to_pandas()


def as_trained_on(X: Any) -> Any:
    """`as_pandas`, but missing text from Polars or Arrow stays None, as the model saw it."""
    frame = as_pandas(X)
    if isinstance(X, pd.DataFrame | Mapping | list) or not isinstance(frame, pd.DataFrame):
        return frame
    for name, cells in frame.items():
        if isinstance(cells.dtype, pd.StringDtype) and cells.hasnans:
            frame[name] = cells.astype(object).where(cells.notna(), None)
    return frame


def as_frame(X: Any, what: str) -> pd.DataFrame:
    """A non-empty DataFrame with distinct column names."""
    if issparse(X):
        raise TypeError(
            f"{what} is sparse; pass {what}.toarray(). The exception is `add`. If a model was "
            "trained on sparse rows, pass those as they are, because XGBoost takes an absent cell "
            "to be missing, and not 0."
        )
    X = as_pandas(X)
    if not isinstance(X, pd.DataFrame):
        if np.ndim(X) != 2:
            raise ValueError(f"{what} must have rows and columns, but its shape is {np.shape(X)}.")
        X = pd.DataFrame(X)
    if X.empty:
        raise ValueError(f"{what} is empty: it has {len(X)} rows and {X.shape[1]} columns.")
    if X.columns.has_duplicates:
        raise ValueError(f"{what} repeats the columns {list(X.columns[X.columns.duplicated()])}.")
    return X


def fold(name: Hashable) -> str:
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    spaced = " ".join(text.replace("_", " ").split())
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced)  # x_1_1 is not x_11


def present_columns(
    wanted: Iterable[Hashable], present: Iterable[Hashable], what: str
) -> dict[Hashable, Hashable]:
    """Map each wanted name to its spelling in `present`, if any. An exact match is preferred."""
    wanted, present = list(wanted), list(present)
    exact, spellings = set(wanted) & set(present), dict[str, list[Hashable]]()
    for name in present:
        if name not in exact:
            spellings.setdefault(fold(name), []).append(name)
    found = {name: [name] if name in exact else spellings.pop(fold(name), []) for name in wanted}
    for name, matches in found.items():
        if len(matches) > 1:
            raise ValueError(f"{what} has several columns that could be {name!r}: {matches}.")
    return {name: matches[0] for name, matches in found.items() if matches}


def find_columns(
    wanted: Iterable[Hashable], present: Iterable[Hashable], what: str
) -> list[Hashable]:
    """The spelling in `present` of each wanted name. Raises if any is absent."""
    wanted, present = list(wanted), list(present)
    found = present_columns(wanted, present, what)
    if absent := [name for name in wanted if name not in found]:
        raise ValueError(f"{what} lacks the columns {absent}; it has {present}.")
    return [found[name] for name in wanted]


def shared_columns(
    wanted: Sequence[Hashable], present: Iterable[Hashable], what: str
) -> dict[Hashable, Hashable]:
    """As `present_columns`, but it raises if all are absent."""
    if not (found := present_columns(wanted, present := list(present), what)):
        find_columns(wanted, present, what)
    return found


def likely_renamings(
    others: Sequence[Hashable], lacking: Sequence[Hashable]
) -> dict[Hashable, Hashable]:
    """Map names in `others` to the `lacking` columns that they resemble, one to one."""
    likeness = {(a, b): _likeness(fold(a), fold(b)) for a in others for b in lacking}
    pairs: dict[Hashable, Hashable] = {}
    for other, name in sorted(likeness, key=lambda pair: -likeness[pair]):
        is_free = other not in pairs and name not in pairs.values()
        if is_free and likeness[other, name] >= _LIKE_NAMES:
            pairs[other] = name
    return pairs


def _likeness(one: str, other: str) -> float:
    is_part = min(len(one), len(other)) >= 3 and (one in other or other in one)
    return max(SequenceMatcher(None, one, other).ratio(), _LIKE_NAMES * is_part)


def _text(value: Any) -> str:
    return unicodedata.normalize("NFKC", str(value)).strip().casefold()


def plain_text(value: Any) -> str:
    """A value's canonical text: 7.0 becomes "7", and " Wine" becomes "wine"."""
    return _numeral(value) if isinstance(value, float) else _text(value)


def _meaning(value: Any) -> Hashable:
    text = _text(value)
    return Decimal(text) if _NUMERAL.fullmatch(text) else _TRUTH.get(text, text)


def matches(values: Iterable[Any], known: Iterable[Any]) -> dict[Any, Any]:
    """Map each unknown value to the known value that means the same, if there is exactly one."""
    known = dict.fromkeys(known)
    strangers = [value for value in dict.fromkeys(values) if value not in known]
    by_meaning: dict[Hashable, list[Any]] = {}
    for option in known if strangers else ():
        by_meaning.setdefault(_meaning(option), []).append(option)
    found = {}
    for value in strangers:
        alike = by_meaning.get(_meaning(value), [])
        # As two texts, "1.10" and "1.1" are different codes. As a number, 1.1 may be either.
        options = [option for option in alike if _text(option) == _text(value)] or [
            option for option in alike if isinstance(option, str) != isinstance(value, str)
        ]
        if len(options) == 1:
            found[value] = options[0]
    return found


def respelled(values: pd.Series, known: Sequence[Any]) -> pd.Series:
    """The values as `known` spells them. If `known` is all text, other numbers become text too."""
    distinct = (found := values.unique())[~pd.isna(found)].tolist()
    changes = matches(distinct, known)
    if len(known) and all(isinstance(option, str) for option in known):
        numbers = [value for value in distinct if type(value) in (int, float)]
        changes = {number: _numeral(number) for number in numbers} | changes
    if not changes:
        return values
    return values.astype(object).map(lambda value: changes.get(value, value)).infer_objects()


def _numeral(number: float) -> str:
    return str(int(number)) if np.isfinite(number) and number == int(number) else str(number)


def in_type_of(value: Any, example: Any) -> Any:
    """The label converted to the example's type, if that loses nothing."""
    if isinstance(example, str):
        return str(value)
    meaning = _meaning(value)
    return int(meaning) if isinstance(meaning, Decimal) and meaning == int(meaning) else value

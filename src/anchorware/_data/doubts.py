"""What looks wrong in a user's rows or labels, such as an outlier or numbers typed as text."""

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from .._util import Array, counted, warn
from .columns import DECIMALS, Category, Column, Quantity, outliers
from .content import Content, is_prose
from .dataset import Dataset
from .frames import matches
from .schema import Schema
from .times import (
    CLOCK_TIME,
    ISO_DATE,
    as_durations,
    as_moments,
    is_offset,
    is_utc,
    zone_for,
    zone_of,
)

# Blank cells draw a warning only if so many had at most this probability in the market's rows.
_CHANCE = 1e-3
_MOST_NAMED, _MOST_CLASSES, _LONGEST_EXAMPLE = 10, 300, 60

# A column with this few values, such as age bands or three sizes, works as well as categories.
_MOST_PLAIN_VALUES = 12
_NEARLY_ALL, _LEAST_IDENTIFIERS, _SAMPLE = 0.9, 20, 2000
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_LOOKS = {
    "times": rf"\d{{1,4}}[-/]\d\d?([-/]\d{{1,4}})?([ T].*)?|\d\d?\.\d\d?\.\d{{2,4}}( .*)?"
    rf"|\d\d?:\d\d.*|(\d\d?\W+)?{_MONTH}\W+(\d\d?\W+)?\d{{2,4}}",
    # A leading zero, as in 00123, marks a code.
    "numbers": r"[-+(]?[$€£¥]? ?(?!0\d)\d[\d,. ']*(e[-+]?\d+)?( ?[%$€£¥)]| [a-z]{1,3})?",
}
_CONVERTERS = {"times": "pandas.to_datetime", "numbers": "pandas.to_numeric"}


def warn_of(doubts: Sequence[str]) -> None:
    if doubts:
        more = f"; and {len(doubts) - _MOST_NAMED} more" if len(doubts) > _MOST_NAMED else ""
        listed = "; ".join(doubts[:_MOST_NAMED])
        warn("suspect-data", f"Check the data: {listed}{more}.", doubts=list(doubts))


def column_doubts(
    schema: Schema, tables: Sequence[Dataset], learned: Iterable[Category] = ()
) -> list[str]:
    """A warning phrase for each column whose values are unlike those that `schema` was made from.

    The categories in `learned` count as known too.
    """
    more_values = {category.name: category.values for category in learned}
    doubts = []
    for column, place in schema.places:
        in_each = (_doubt(column, place, rows, more_values.get(column.name)) for rows in tables)
        if doubt := next(filter(None, in_each), None):
            doubts.append(f"column {column.name!r} {doubt}")
    return doubts


def outlying_cells(rows: Dataset) -> list[str]:
    """Warning phrases for outliers that training would replace, and for cells not embedded."""
    is_changed = rows.without_outliers().X != rows.X
    doubts = {column.name: _unreadable(column, rows) for column in rows.schema.content_columns}
    doubts |= {
        column.name: _outlying(rows.frame[column.name], is_changed[:, place.start])
        for column, place in rows.schema.places
        if is_changed[:, place.start].any()
    }
    return [f"column {name!r} {doubt}" for name, doubt in doubts.items() if doubt]


def other_units(rows: Dataset) -> list[str]:
    """Warning phrases for numeric columns so far from the market's that their unit may differ."""
    doubts = []
    for column, place in rows.schema.places:
        if isinstance(column, Quantity) and column.kind == "number":
            numbers = rows.X[:, place.start] * column.spread + column.centre
            if (column.is_far_beyond(numbers) | column.is_shrunk(numbers)).mean() > 0.5:
                doubts.append(f"column {column.name!r} {_far_outside(column, numbers)}")
    return doubts


def outlying_labels(data: Dataset, index: Any, what: str) -> list[str]:
    """A warning phrase for any outlying labels, which quotes the first as it was given."""
    if not (is_outlier := outliers(data.y)).any():
        return []
    exposure = data.labelled.fact("exposure", 1.0)
    phrase = f"{what} {_outlying(pd.Series(data.y * exposure, index), is_outlier)}"
    return [f"{phrase}, for its exposure" if "exposure" in data.facts else phrase]


def twin_labels(y: Array, what: str) -> list[str]:
    """Warning phrases for pairs of labels that are probably one class, typed in two ways."""
    labels = pd.unique(y).tolist()
    twins = (matches([label], labels[:place]) for place, label in enumerate(labels[:_MOST_CLASSES]))
    return [f"{what} has both {b!r} and {a!r}" for pair in twins for a, b in pair.items()]


def _doubt(column: Column, place: slice, rows: Dataset, more_values: Any) -> str | None:
    values = rows.frame[column.name]
    is_missing = values.isna().to_numpy()
    is_unknown = ~is_missing & ~rows.X[:, place].any(axis=1)
    if isinstance(column, Content):
        return _unreadable(column, rows) or _blank(column, values, is_missing, is_unknown)
    if isinstance(column, Category):
        if more_values is not None:
            is_unknown &= ~values.isin(more_values).to_numpy()
        return _blank(column, values, is_missing, is_unknown)
    if column.was_never_filled:
        if is_missing.all():
            return None
        return "was empty in all of the market's rows, so no model reads it"
    scaled = np.where(is_missing, np.nan, rows.X[:, place.start])
    doubt = _blank(column, values, is_missing, np.zeros_like(is_missing))
    doubt = doubt or _outside(column, values, scaled * column.spread + column.centre)
    return doubt or (_one_sided_zone(column, values) if column.is_date else None)


def _unreadable(column: Content, rows: Dataset) -> str | None:
    if column.embedder is None:
        return None
    values = rows.frame[column.name]
    is_unread = (values.notna() & (values != "")).to_numpy(bool, na_value=False)
    is_unread = is_unread & (rows.contents[column.name].getnnz(axis=1) == 0)
    if not is_unread.any():
        return None
    return (
        f"could not be read in {is_unread.sum():,} of {counted(len(values), 'row')}, such as "
        f"{values[is_unread].iloc[0]!r}, and counts as empty there"
    )


def _one_sided_zone(column: Quantity, values: pd.Series) -> str | None:
    if values.isna().all():
        return None
    theirs, ours = zone_for(values.dropna()), zone_of(column.dtype)
    is_half_utc = (is_utc(theirs) and is_offset(ours)) or (is_offset(theirs) and is_utc(ours))
    if is_half_utc and column.own_clock and "hour" in column.cycles:
        return (
            f"is in {theirs} and the market's was in {ours}, so both are taken to show the local "
            "time. If the UTC does not, convert your column to the market's zone"
        )
    if (theirs is None) == (ours is None):
        return None
    if ours is None:
        return f"has the time zone {theirs} and the market's had none, so it is read as local time"
    return f"has no time zone, so it is read in the market's, which is {ours}"


def _blank(column: Column, values: pd.Series, is_missing: Array, is_unknown: Array) -> str | None:
    usual, n_blank = column.usual_blank_share, int((is_missing | is_unknown).sum())
    if usual >= 0.5 or n_blank <= len(values) * (1 + usual) / 2 or usual**n_blank > _CHANCE:
        return None
    rows = counted(len(values), "row")
    if is_missing.sum() >= is_unknown.sum():
        return f"is empty in {is_missing.sum():,} of {rows}"
    example = values[is_unknown].tolist()[0]
    example = example[:_LONGEST_EXAMPLE] if isinstance(example, str) else example
    return (
        f"has values that the market does not know, such as {example!r}, "
        f"in {is_unknown.sum():,} of {rows}"
    )


def _outside(column: Quantity, values: pd.Series, numbers: Array) -> str | None:
    if (is_far := column.suggests_other_unit(numbers)).sum() > len(numbers) / 2:
        return _far_outside(column, numbers[is_far])
    is_outlier = column.is_far_beyond(numbers)
    if column.is_date:
        is_outlier &= outliers(numbers) | (numbers < column.limits[0])
    return _outlying(values, is_outlier) if is_outlier.any() else None


def _far_outside(column: Quantity, numbers: Array) -> str:
    (low, high), typical = column.limits, float(np.median(numbers))
    typical = typical if abs(typical) > 10.0**-DECIMALS * column.spread else 0  # as it was rounded
    return (
        f"is typically {typical:.4g}, far outside the {low:.4g} to {high:.4g} of the "
        "training rows, as after a change of unit"
    )


def _outlying(values: pd.Series, is_outlier: Array) -> str:
    first = is_outlier.argmax()
    others = f", and {is_outlier.sum() - 1:,} more" if is_outlier.sum() > 1 else ""
    value = values.iloc[first]
    shown = f"{value:,.10g}" if isinstance(value, float) else str(value)
    return f"has the wild value {shown} in row {values.index[first]}{others}"


def undisguised(X: pd.DataFrame, spared: Collection[Hashable]) -> pd.DataFrame:
    """X with text that is clearly dates, times or numbers converted, except in `spared` columns."""
    X = X.copy(deep=False)
    for name, values in X.items():
        if name not in spared and len(texts := _distinct_texts(values)):
            with suppress(ValueError):
                X[name] = _converted(values, texts)
    return X


def _converted(values: pd.Series, texts: pd.Series) -> pd.Series:
    def cells() -> pd.Series:
        return values.str.strip().where(lambda stripped: stripped != "")

    if texts.str.fullmatch(ISO_DATE).all():
        return as_moments(cells())
    if len(texts) <= _MOST_PLAIN_VALUES:
        return values
    if texts.str.fullmatch(CLOCK_TIME).all():
        return as_durations(cells())
    if _look_of(texts) == "numbers" and texts.str.contains(".", regex=False).any():
        numbers = pd.to_numeric(cells().astype(object))
        warn(
            "text-as-numbers",
            f"The column {values.name!r} is text, such as {texts.iloc[0]!r}, and was read as "
            "numbers. If it holds codes, give it the dtype 'category'.",
        )
        return numbers
    return values


def text_doubts(X: pd.DataFrame) -> list[str]:
    """A warning phrase for each text column that looks like numbers or times."""
    doubts = []
    for name, values in X.items():
        texts = _distinct_texts(values)
        if len(texts) > _MOST_PLAIN_VALUES and (look := _look_of(texts)):
            doubts.append(
                f"column {name!r} is text that looks like {look}, such as {texts.iloc[0]!r}, so "
                f"their order is lost: convert it with {_CONVERTERS[look]} or, if it holds codes, "
                "to the dtype 'category'"
            )
    return doubts


def is_identifier(values: pd.Series) -> bool:
    """Whether a column is text that hardly ever repeats and is not made of words."""
    present = values.dropna()
    if pd.api.types.infer_dtype(present.head(_SAMPLE).astype(object)) not in ("string", "mixed"):
        return False
    is_unique = present.nunique() > max(_NEARLY_ALL * len(present), _LEAST_IDENTIFIERS)
    return is_unique and not is_prose([str(cell) for cell in present.head(_SAMPLE)])


def _distinct_texts(values: pd.Series) -> pd.Series:
    """Some distinct non-blank texts of a column; none if its user made it categorical."""
    if pd.api.types.infer_dtype(values, skipna=True) != "string":
        return pd.Series([], dtype=object)
    texts = values.dropna().drop_duplicates().head(_SAMPLE).astype(object).str.strip()
    return texts[texts != ""]


def _look_of(texts: pd.Series) -> str | None:
    for look, pattern in _LOOKS.items():
        if texts.str.fullmatch(pattern, flags=re.IGNORECASE).mean() >= _NEARLY_ALL:
            return look
    return None

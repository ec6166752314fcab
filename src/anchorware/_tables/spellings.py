"""The ways in which people write numbers, dates and missing values ("gaps")."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import time

import numpy as np
import pandas as pd

from .._data import with_offsets
from .._util import Array

# These are missing in any column. The second set may be words, so it counts as missing only among
# numbers and dates.
GAPS = frozenset(
    ["", "-", "--", "?", "–", "—", "NA", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN"]
    + ["NaT", "NULL", "null", "Null", "None", r"\N", "#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!"]
    + ["#NUM!", "#NULL!", "#NAME?", "#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#CONNECT!"]
    + ["#BUSY!", "#UNKNOWN!", "#EXTERNAL!", "#PYTHON!", "#TIMEOUT!", "#GETTING_DATA"]
)
GAPS_AMONG_NUMBERS = frozenset([".", "na", "n/a", "nan", "none", "null", "nil", "missing"])
BOOLEANS = {"true": True, "false": False}

MOST_DIGITS = 15  # a float holds no more; longer numbers are identifiers
_UNITS = re.compile(r"^([-+(]?)[$€£¥] *| ?[$€£¥%](?=\)?$)")


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"0|[1-9]\d{{0,{MOST_DIGITS - 1}}}"
    whole += rf"|[1-9]\d{{0,2}}(?P<g>[{group} '’])\d{{3}}((?P=g)\d{{3}})*"
    whole += rf"|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}}"  # as in India
    body = rf"({whole})([{decimal}]\d*)?|\d*[{decimal}]\d+"
    return re.compile(rf"[-+]?(({body})(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("", "", ", '’"),
    ",": str.maketrans(",", ".", ". '’"),
}


def as_number(text: str, decimal: str) -> float | None:
    if not _NUMBERS[decimal].fullmatch(original := text):
        text = _UNITS.sub(r"\1", unicodedata.normalize("NFKC", text).replace("−", "-"))
        if text.strip() == "-" != original:  # an accountant's zero, as in "$ -"
            return 0.0
        if negative := re.fullmatch(r"\((.+)\)|(.+)-", text):  # as accountants write them
            text = f"-{negative[1] or negative[2]}"
        if not _NUMBERS[decimal].fullmatch(text):
            return None
    return float(text.translate(_TO_PLAIN[decimal]))


_ZONE = r"(?P<zone> ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?))?"
_CLOCK = rf"(?:(?:T|,? )\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?{_ZONE})?"
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_YEAR = r"(?:[12]\d{3}|9999)"  # databases write the last year for a period with no end
_DATE = re.compile(
    rf"(?:(?P<iso>{_YEAR}[-/.]\d\d?[-/.]\d\d?)"
    r"|(?!\d\.\d\d?\.\d\d\b|\d\d\.\d\.\d\d\b)"  # 1.2.10 is a version
    rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)(?:{_YEAR}|\d\d)"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d\d)?\d\d|{_MONTH} \d\d?,? \d{{4}}){_CLOCK}",
    re.IGNORECASE | re.ASCII,
)


def looks_like_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text))


def is_value(cell: object) -> bool:
    """Whether a cell is a number, a date or a duration. Clock times are read as text."""
    if not isinstance(cell, str):
        return not isinstance(cell, time)
    return looks_like_date(cell) or any(as_number(cell, mark) is not None for mark in ".,")


def day_orders(texts: Sequence[str]) -> tuple[set[bool], str | None]:
    """The values of `dayfirst` that these dates allow, and a date that depends on it."""
    allowed, doubtful = {True, False}, None
    for text in texts:
        if (parts := _DATE.fullmatch(text)) and parts["first"]:
            first, second = int(parts["first"]), int(parts["second"])
            if max(first, second) > 12:
                allowed.discard(second > 12)
            elif first != second:
                doubtful = doubtful or text
    return allowed, doubtful


def could_start_with_year(texts: Sequence[str]) -> bool:
    """Whether all these dates are like 24-02-17, and real dates with the year first too."""
    parts = [re.match(r"\d\d([-/.])(\d\d)\1(\d\d)(?!\d)", text) for text in texts]
    return bool(parts) and all(p and 1 <= int(p[2]) <= 12 and 1 <= int(p[3]) <= 31 for p in parts)


def parsed_dates(texts: Sequence[str], dayfirst: bool) -> pd.Series:
    """The texts as datetimes, with NaT for impossible dates. Each keeps any offset that it has."""
    parts = [match for text in texts if (match := _DATE.fullmatch(text))]
    spelled = pd.Series(texts, dtype=object)
    swapped = pd.Series([bool(p["first"] and dayfirst) for p in parts])
    dates = (
        pd.concat(
            pd.to_datetime(some, format="mixed", dayfirst=bool(order), utc=True, errors="coerce")
            for order, some in spelled.groupby(swapped)
        )
        .sort_index()
        .dt.as_unit("us")
        .copy()
    )
    for at in np.flatnonzero(dates.isna()):
        dates[at] = _far_date(parts[at], swapped[at])
    zones = [part["zone"] or "" for part in parts]
    return with_offsets(dates, offsets_of(zones)) if any(zones) else dates.dt.tz_localize(None)


def _far_date(parts: re.Match[str], dayfirst: bool) -> pd.Timestamp:
    """Before pandas 3, a column is parsed only for the years 1678 to 2261, but one date for any."""
    text = parts.string
    if dayfirst:
        text = parts["second"] + parts["mark"] + parts["first"] + text[parts.end("second") :]
    with suppress(ValueError):
        if not 1678 <= (moment := pd.Timestamp(text, tz="UTC")).year <= 2261:
            return moment
    return pd.NaT


def offsets_of(zones: Sequence[str]) -> Array:
    """Texts such as "+05:30" or "Z" as seconds from UTC."""
    found = (re.search(r"([-+])(\d\d):?(\d\d)?", zone) for zone in zones)
    return np.array(
        [int(f"{z[1]}60") * (60 * int(z[2]) + int(z[3] or 0)) if z else 0 for z in found]
    )

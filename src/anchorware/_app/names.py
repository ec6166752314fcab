"""Sites' names: as the cells of a file give them, and as a reader is told them."""

import re
from collections.abc import Sequence

import pandas as pd

from .._data import respelled

THE_SITE, BLANK = "the new site", "(blank)"
_WHOLE_NUMBER = re.compile(r"\A([-+]?\d+)\.0+\Z", re.ASCII)


def as_names(values: pd.Series) -> pd.Series:
    """The cells of a column that names sites, as text."""
    texts = respelled(values, [BLANK]).astype(object)
    return texts.where(values.notna(), BLANK).astype(str).map(plain)


def plain(name: str) -> str:
    """A name, trimmed and without a final ".0": a blank cell makes programs write 7 as 7.0."""
    return _WHOLE_NUMBER.sub(r"\1", name.strip())


def title_of(name: str, split: Sequence[str]) -> str:
    """A site's name in a sentence, where a bare number would be taken for a figure.

    >>> title_of("14", ["district"]), title_of("north/7", ["area", "shop"])
    ('district 14', 'area north, shop 7')
    """
    parts = name.split("/")
    if all(any(map(str.isalpha, part)) for part in parts):
        return name
    if len(parts) != len(split):
        return f"site {name}"
    return ", ".join(f"{column} {part}" for column, part in zip(split, parts, strict=True))

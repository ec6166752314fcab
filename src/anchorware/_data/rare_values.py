"""A published market names only the common values of a column, since a rare one may be a person."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._util import PUBLIC, People
from .frames import plain_text


def people_of(table: pd.DataFrame, least: int, groups: Any = None) -> People:
    """The people behind one site's rows: its `groups`, or else as its rows suggest."""
    if least == 1:
        return PUBLIC
    if groups is not None:
        return People(pd.factorize(groups)[0], least)
    return People.behind([pd.factorize(values)[0] for _, values in table.items()], least)


def common_values(values: pd.Series, people: People) -> dict[Any, int]:
    """The values that enough people have, with their numbers of rows, commonest first."""
    codes, distinct = pd.factorize(values.astype(object))
    is_filled = codes >= 0
    n_people = people[is_filled].in_each(codes[is_filled], max(len(distinct), 1))
    n_rows = np.bincount(codes[is_filled])
    pairs = [(distinct[at], int(n_rows[at])) for at in np.flatnonzero(n_people >= people.least)]
    return dict(sorted(pairs, key=lambda pair: (-pair[1], str(pair[0]))))


def hashed(value: Any) -> str:
    """What all spellings of a value share. Format 3 stored this in place of a rare value."""
    return f"rare {hashlib.sha256(plain_text(value).encode()).hexdigest()[:8]}"


def dtype_of_only(dtype: Any, values: Sequence[Any]) -> Any:
    """The dtype with only these categories, since a categorical dtype would reveal rare values."""
    if not isinstance(dtype, pd.CategoricalDtype):
        return dtype
    kept = dtype.categories[dtype.categories.isin(values)]
    return pd.CategoricalDtype(kept if len(kept) else list(values), dtype.ordered)

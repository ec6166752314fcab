"""A published market names only the common values of a column, since a rare one may be a person."""

import hashlib
from collections.abc import Sequence
from typing import Any

import pandas as pd

from .frames import plain_text

# A value is rare if it is below both this number of rows and this share of the rows.
_LEAST_ROWS, _LEAST_SHARE = 20, 0.01


def counts_of(values: pd.Series) -> dict[Any, int]:
    """The number of rows with each value, commonest first."""
    counts = dict(values.astype(object).value_counts().items())
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], str(pair[0]))))


def common_values(values: pd.Series) -> list[Any]:
    """The values that are not rare, commonest first. In a large table, a unique value is rare."""
    least = min(_LEAST_ROWS, _LEAST_SHARE * len(values))
    return [value for value, count in counts_of(values).items() if count >= least]


def hashed(value: Any) -> str:
    """The hash that replaces a rare value. Only someone who guesses the value can recognise it."""
    return f"rare {hashlib.sha256(plain_text(value).encode()).hexdigest()[:8]}"


def dtype_of_only(dtype: Any, values: Sequence[Any]) -> Any:
    """The dtype with only these categories, since a categorical dtype would reveal rare values."""
    if not isinstance(dtype, pd.CategoricalDtype):
        return dtype
    kept = dtype.categories[dtype.categories.isin(values)]
    return pd.CategoricalDtype(kept if len(kept) else values, dtype.ordered)

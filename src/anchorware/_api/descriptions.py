"""Between the library's schema and roles, and the plain forms in which users give and get them."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from .._data import Category, Column, Quantity, Roles, Schema


def roles_of(
    target: Hashable,
    split: Any,
    time: Hashable,
    groups: Hashable,
    weight: Hashable,
    exposure: Hashable,
    ignore: Sequence[Hashable],
) -> Roles:
    """The roles that these arguments of `Market.from_table` name."""
    keys = [] if split is None else split if isinstance(split, list) else [split]
    ignored = [ignore] if isinstance(ignore, str) else ignore
    return Roles(time, groups, weight, exposure, target, tuple(keys), tuple(ignored))


def columns_table(schema: Schema) -> pd.DataFrame:
    """See `Market.columns`."""
    rows = {
        column.name: {
            "kind": _kind(column),
            "cycles": list(getattr(column, "cycles", ())),
            "embedder": str(getattr(column, "embedder", None) or ""),
        }
        for column in schema.columns
    }
    index = pd.Index(schema.names, dtype=object, tupleize_cols=False)
    return pd.DataFrame([rows[name] for name in schema.names], index)


def _kind(column: Column) -> str:
    if isinstance(column, Quantity):
        return "empty" if column.was_never_filled else column.kind
    return "category" if isinstance(column, Category) else "content"

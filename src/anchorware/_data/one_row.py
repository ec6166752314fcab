"""A short cut for one row to predict. It spares pandas, which would take most of the time."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._util import Array
from .columns import Category, Column, Quantity
from .dataset import Dataset
from .roles import Roles
from .schema import Schema
from .times import seconds_of, zone_of


def single_row(schema: Schema, roles: Roles, X: Any) -> Dataset | None:
    """Encode a dict, a list of one dict or a one-row table. None if it needs `Dataset.read`.

    Only cells that need no interpretation and draw no warning are handled, and they get the same
    coordinates.
    """
    cells = X[0] if isinstance(X, list) and len(X) == 1 else X
    if isinstance(X, pd.DataFrame) and len(X) == 1 and X.columns.is_unique:
        cells = dict(zip(X.columns, X.to_numpy(object)[0], strict=True))
    if not (schema.named and isinstance(cells, Mapping)):
        return None
    with suppress(KeyError, TypeError, ValueError):
        encoded = np.hstack([_encoded(column, cells[column.name]) for column in schema.columns])
        names = {role: name for role, name in roles.names.items() if role != "groups"}
        facts = {role: _fact(role, cells[name], roles) for role, name in names.items()}
        return Dataset(schema, encoded, facts=facts, make_frame=lambda: schema.table(X, "X"))
    return None


def _encoded(column: Column, cell: Any) -> Array:
    if isinstance(column, Category) and isinstance(cell, str):
        return 1.0 * (np.arange(column.width) == column.values.index(cell))[None]
    if isinstance(column, Quantity) and zone_of(column.dtype) is None:
        numbers = _as_number(cell, column.kind)
        is_odd = column.is_far_beyond(numbers) | column.suggests_other_unit(numbers)
        if not (column.was_never_filled or is_odd.any()):
            return column.of_numbers(numbers)
    raise ValueError


def _fact(role: str, cell: Any, roles: Roles) -> Array:
    numbers = _as_number(cell, "date" if role == "time" and roles.time_is_date else "number")
    if role != "time" and numbers < 0:
        raise ValueError
    return numbers


def _as_number(cell: Any, kind: str) -> Array:
    number = np.nan
    if kind in ("date", "day") and isinstance(cell, str | date):
        number = seconds_of(cell)
    elif kind in ("number", "boolean") and isinstance(cell, Real | np.bool_):
        number = float(cell)
    if not np.isfinite(number):
        raise ValueError
    return np.array([number])

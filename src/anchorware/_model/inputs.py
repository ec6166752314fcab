"""Giving a user's model its rows as it saw them in training: the same columns, dtypes and codes."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._data import (
    Quantity,
    Schema,
    as_numbers,
    find_columns,
    in_zone,
    is_offset,
    matches,
    respelled,
    zone_of,
)


@dataclass(frozen=True)
class Input:
    """A column that a model reads, by the market's `name` and by its own.

    `values` are the market's categories that the model was trained on, in its spelling. With
    `is_closed`, a value outside the categorical `dtype` becomes missing. `gap` is the missing
    value, None or NaN, that a column of objects had in training.
    """

    name: Hashable
    own_name: Hashable
    dtype: Any
    values: tuple[Any, ...] = ()
    is_closed: bool = False
    gap: Any = np.nan

    def cast(self, values: pd.Series) -> pd.Series:
        dtype = self.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return self._as_categories(values)
        if self.values:
            values = respelled(values, self.values)
        if dtype == np.dtype(object):
            return values.astype(object).where(values.notna(), self.gap)
        if dtype is None or values.dtype == dtype:
            return values
        if dtype.kind in "iufb":
            return _as_numbers(values, dtype)
        if dtype.kind == "M":
            # A model that saw one offset, such as winter's, has learned the local hours.
            dates = in_zone(values, zone_of(dtype), is_offset(zone_of(dtype)))
            with suppress(pd.errors.OutOfBoundsDatetime):  # nanoseconds end in the year 2262
                return dates.astype(dtype)
            return dates
        if isinstance(dtype, pd.PeriodDtype):
            return in_zone(values, None).dt.to_period(dtype.freq)
        return values.convert_dtypes().astype(dtype)  # as text, 1.0 becomes "1"

    def _as_categories(self, values: pd.Series) -> pd.Series:
        """The values as a categorical. The model's categories keep their codes; new ones follow."""
        categories = self.dtype.categories
        cells = respelled(values, categories.tolist()).astype(object)
        codes = categories.astype(object).get_indexer(cells)
        if not self.is_closed and (is_new := (codes < 0) & cells.notna().to_numpy()).any():
            categories = categories.append(pd.Index(cells[is_new].unique().tolist()))
            codes = categories.astype(object).get_indexer(cells)
        coded = pd.Categorical.from_codes(codes, categories, self.dtype.ordered)
        return pd.Series(coded, values.index)


def _as_numbers(values: pd.Series, dtype: Any) -> pd.Series:
    """The values in a numeric dtype, or as floats if a fraction, gap or size would be lost."""
    kind = "boolean" if dtype.kind == "b" else "number"
    numbers = pd.Series(as_numbers(values, kind), values.index)
    if dtype.kind == "f":
        return numbers.astype(dtype)
    present = numbers if isinstance(dtype, np.dtype) else numbers.dropna()
    low, high = 0, 1
    if dtype.kind != "b":
        valid = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        low, high = valid.min, valid.max
    fits = (present % 1 == 0) & present.between(low, high)
    return numbers.astype(dtype) if fits.all() else numbers


def table_for(inputs: Sequence[Input], frame: pd.DataFrame) -> pd.DataFrame:
    """The table that a model with these inputs expects, as a copy that the model may edit."""
    dtypes = {*frame.dtypes, *(each.dtype for each in inputs)}
    if dtypes == {np.dtype(float)} and not any(each.values for each in inputs):
        # Nothing needs casting, and going column by column would take longer than most models do.
        numbers = frame.to_numpy()[:, [frame.columns.get_loc(each.name) for each in inputs]]
        return pd.DataFrame(numbers, frame.index, [each.own_name for each in inputs])
    columns = {each.own_name: each.cast(frame[each.name]).array for each in inputs}
    table = pd.DataFrame(columns, frame.index, copy=True)
    objects = [each.own_name for each in inputs if each.dtype == np.dtype(object)]
    for name in objects:  # pandas would turn them into its own text, with other gaps
        table[name] = pd.Series(columns[name], frame.index, dtype=object, copy=True)
    return table


def plain_inputs(schema: Schema) -> tuple[Input, ...]:
    """The inputs of a model that reads the market's columns as they are."""
    return tuple(Input(name, name, schema.by_name[name].dtype) for name in schema.names)


def inputs_like(schema: Schema, X_train: pd.DataFrame) -> tuple[Input, ...]:
    """The market's columns as these training rows have them, in their order."""
    own = find_columns(schema.names, X_train.columns, "X_train") if schema.named else X_train
    ours = dict(zip(own, schema.names, strict=True))
    known = {c.name: c.values for c in schema.columns if not isinstance(c, Quantity)}
    inputs = []
    for own_name, cells in X_train.items():
        if own_name in ours:
            values = _among(cells, known[ours[own_name]]) if ours[own_name] in known else ()
            has_none = cells.dtype == object and any(cell is None for cell in cells[cells.isna()])
            gap = None if has_none else np.nan
            inputs.append(Input(ours[own_name], own_name, cells.dtype, values, gap=gap))
    return tuple(inputs)


def _among(cells: pd.Series, known: Sequence[Any]) -> tuple[Any, ...]:
    """The column's values that the market already knows. Others, such as names, stay private."""
    distinct = cells.dropna().unique().tolist()
    wanted = {*known, *matches(distinct, known)}
    return tuple(sorted((value for value in distinct if value in wanted), key=str))

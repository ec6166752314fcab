"""From a table's cells to typed columns. Other columns may settle an ambiguous one's format."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._data import fold
from . import plain
from .cells import Cells, Conventions
from .grid import Grid

_SAMPLE = 200
_SUMMARY = r"(?i)\b(?:(?:sub|grand)?totals?|sum|summe|gesamt)\b"
# Such a word marks no total if more than this share of rows have it, or a cell with it is longer.
_MOST_SUMMARIES, _LONGEST_NAME = 0.4, 40


def read_columns(
    body: Grid, names: list[str], given: Conventions, text: Collection[Any], notes: list[str]
) -> tuple[pd.DataFrame, Conventions]:
    """The typed columns, and the conventions with any order of day and month that they show."""
    places = dict(zip(names, body.places, strict=True))

    def written(name: str) -> pd.Series:
        return body.column(places[name]).rename(name)

    columns = {name: _column(written(name), given, fold(name) in text) for name in names}
    seen = [cells for cells, _ in columns.values()]
    marks = {mark for cells in seen if len(cells.numbers) == 1 for mark in cells.numbers}
    orders = {order for c in seen if c.orders and len(c.orders) == 1 for order in c.orders}
    typed = {}
    for name, (cells, values) in columns.items():
        is_open = values is not None and len(cells.numbers) == 2 and not cells.takes_a_point(marks)
        if is_open and written(name).str.contains(".", regex=False).any():
            cells, values = Cells(written(name), given, is_text=False), None
        typed[name] = cells.read(marks, orders, notes) if values is None else values
    table = pd.DataFrame(typed, copy=False)
    _note_totals(table, body.rows, notes)
    is_shown = given.dayfirst is None and len(orders) == 1
    return table, replace(given, dayfirst=next(iter(orders))) if is_shown else given


def _column(cells: pd.Series, given: Conventions, is_text: bool) -> tuple[Cells, pd.Series | None]:
    """A sample of the cells and all the values, if the fast path reads them, or else all cells."""
    if cells.dtype != object and len(cells) > _SAMPLE:
        spread = np.linspace(0, len(cells) - 1, _SAMPLE).astype(int)
        sample = Cells(_taken(cells, spread), given, is_text)
        if (values := _plain_values(cells, sample)) is not None:
            return sample, values
    return Cells(cells, given, is_text), None


def _taken(cells: pd.Series, positions: np.ndarray) -> pd.Series:
    """The cells at these positions, one by one, since Arrow's `take` would copy the column."""
    texts = [cells.array[position] for position in positions.tolist()]
    return pd.Series(texts, cells.index[positions], cells.dtype, cells.name)


def _plain_values(cells: pd.Series, sample: Cells) -> pd.Series | None:
    if sample.is_text:
        return plain.plain_words(plain.present_cells(cells, [""]))
    if not sample.texts:
        return None
    column = plain.present_cells(cells, sample.gaps)
    if sample.numbers:
        is_foreign = "." not in sample.numbers
        # Between commas, a decimal comma may be a list's, which `Cells` looks into.
        if is_foreign and sample.given.separator == ",":
            return None
        return plain.plain_numbers(column, "," if is_foreign else ".")
    if sample.orders is not None:
        return plain.plain_dates(column)
    return plain.plain_words(column) if sample.are_words else None


def _note_totals(table: pd.DataFrame, rows: pd.Index, notes: list[str]) -> None:
    """Add a note if a row looks like a total. The row stays, since a firm may be called Total."""
    texts = (cells for _, cells in table.items() if pd.api.types.infer_dtype(cells) == "string")
    labels = next(texts, None)
    position = None
    if labels is not None and table.shape[1] > 1:
        is_summary = labels.str.contains(_SUMMARY, na=False).to_numpy(bool)
        is_name = labels[is_summary].str.len().le(_LONGEST_NAME).all()
        if is_summary.any() and is_name and is_summary.mean() <= _MOST_SUMMARIES:
            position = is_summary.argmax()
    if position is None and _ends_in_sums(table):
        position = len(table) - 1
    if position is not None:
        notes.append(
            f"row {rows[position]} looks like a total, but is kept. If it is one, remove it"
        )


def _ends_in_sums(table: pd.DataFrame) -> bool:
    numbers = [cells.to_numpy() for _, cells in table.items() if cells.dtype.kind in "if"]
    sums = [
        np.isclose(np.nansum(each[:-1]), each[-1], rtol=1e-4, atol=0)
        and (each[:-1] > 0).sum() > 2
        and each[-1] > np.nanmax(each[:-1])
        for each in numbers
        if not np.isnan(each[-1])
    ]
    return any(sums) and np.mean(sums) >= 0.5

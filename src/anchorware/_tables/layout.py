"""Finding the table in a grid: its header, and the rows that hold data."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

_SAMPLE_ROWS = 200
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_NUMBER_LIKE = re.compile(r"[-+]?[\d.,/: -]+")


def trimmed(grid: pd.DataFrame) -> pd.DataFrame:
    """Without spaces around text, and without empty rows and columns."""
    grid = pd.DataFrame({name: _stripped(cells) for name, cells in grid.items()}, grid.index)
    filled = grid != ""
    return grid.loc[filled.any(axis=1), filled.any(axis=0)]


def _stripped(cells: pd.Series) -> pd.Series:
    if cells.dtype != object:
        return cells.str.strip()
    values = [cell.strip() if isinstance(cell, str) else cell for cell in cells]
    return pd.Series(values, cells.index, dtype=object)


def header_text(cell: Any) -> str:
    return " ".join(str(cell).split())


def find_table(grid: pd.DataFrame, header_row: int | None, notes: list[str]) -> pd.DataFrame:
    """The data rows under their column names. `notes` gains whatever was left out."""
    if grid.empty:
        raise ValueError("it is empty")
    if header_row is None:
        header_row = _find_header(grid)
    elif header_row not in grid.index:
        raise ValueError(f"its row {header_row} is empty or absent, so it cannot be header_row")
    names, body = grid.loc[header_row].map(header_text), grid.loc[header_row + 1 :]
    body = _without_extras(body, names, notes)
    if body.empty:
        raise ValueError(f"it has a header in row {header_row}, and no rows under it")
    for column in names.index[names == ""]:
        filled = body[column] != ""
        is_first = column == names.index[0]
        if not filled.any() or (is_first and _counts_rows(body[column])):
            names = names.drop(column)
        elif is_first:
            names[column] = "unnamed"
        else:
            row = filled.idxmax()
            raise ValueError(
                f"row {row} has {body.at[row, column]!r} in column {column + 1}, which has no "
                f"name in row {header_row}. Name it, quote any separator inside a value, or pass "
                "header_row="
            )
    return body[names.index].set_axis(names.tolist(), axis=1)


def _find_header(grid: pd.DataFrame) -> int:
    """The first row that is as full as rows usually are. Titles above it are shorter."""
    sample = grid.head(_SAMPLE_ROWS)
    filled = sample != ""
    counts = filled.sum(axis=1)
    # A title can outnumber the rows of a tiny table, so single cells do not vote.
    votes = Counter(counts[counts > 1] if (counts > 1).sum() > 1 else counts)
    usual = max(votes, key=lambda count: (votes[count], count))
    # Row labels have no name above them.
    unnamed_first = ~filled.iloc[:, 0] & (usual > 2 or _counts_rows(sample.iloc[1:, 0]))
    row = int((counts + unnamed_first >= usual).idxmax())
    cells = [cell for cell in grid.loc[row] if cell != ""]
    numeric = [not isinstance(c, str) or bool(_NUMBER_LIKE.fullmatch(c)) for c in cells]
    if all(numeric) or any(re.fullmatch(r"-?\d+[.,]\d+", str(cell)) for cell in cells):
        raise ValueError(
            f"row {row} should name the columns, but it holds numbers: {cells[:5]}. Add a header, "
            "or pass header_row="
        )
    return row


def _counts_rows(cells: pd.Series) -> bool:
    """Whether these are the row numbers that pandas and R write."""
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    return bool(len(numbers) and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def _without_extras(body: pd.DataFrame, names: pd.Series, notes: list[str]) -> pd.DataFrame:
    """Leave out repeats of the header, and the totals and remarks that end a report."""
    repeats = (body == names).all(axis=1)
    if repeats.any():
        notes.append(
            f"left out {repeats.sum()} repeats of the header, first in row {repeats.idxmax()}"
        )
        body = body[~repeats]
    while len(body) > 1 and body.shape[1] > 1:
        row, cells = body.index[-1], [str(cell) for cell in body.iloc[-1] if cell != ""]
        is_total = _TOTAL.fullmatch(cells[0]) and (body.iloc[:-1] != cells[0]).all(axis=None)
        is_remark = len(cells) == 1 and body.iloc[-1, 0] != "" and re.match(r"[#*`]|.*: ", cells[0])
        if not (is_total or is_remark):
            break
        notes.append(f"left out row {row}, which starts {cells[0]!r} and is not data")
        body = body.iloc[:-1]
    return body

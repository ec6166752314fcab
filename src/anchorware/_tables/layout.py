"""Finding the table in a grid: its header, and the rows that hold data."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from .._util import counted
from .spellings import GAPS

UNNAMED = "unnamed"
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
    if (
        len(body)
        and names.iloc[-1] == ""
        and (body.iloc[:, -1] != "").all()
        and _has_row_names(names, body)
    ):
        names = names.shift(1, fill_value="")
    body = _without_extras(body, names, notes)
    if body.empty:
        raise ValueError(f"it has a header in row {header_row}, and no rows under it")
    for column in names.index[names == ""]:
        filled = body[column] != ""
        is_first = column == names.index[0]
        if not filled.any() or (is_first and _counts_rows(body[column])):
            names = names.drop(column)
        elif is_first:
            names[column] = UNNAMED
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
    full = counts.index[counts >= usual]
    row = int(full[0])
    if str(sample.at[row, sample.columns[0]]).startswith("# ") and len(full) > 1:  # a comment
        row = int(full[1]) if _heads_values(sample, int(full[1])) else row
    above = row - 1
    if above in sample.index and not _heads_values(sample, row):
        # A header can lack a name, and then the first full row is already data.
        names, body = sample.loc[above], sample.loc[row:]
        if names.iloc[-1] != "" or (counts[above] == usual - 1 and _has_row_names(names, body)):
            row = above
        elif counts[above] == usual - 1:
            raise ValueError(
                f"either row {above} or row {row} could be its header. Pass header_row=, or, if it "
                "has one column only, separator='\\t'"
            )
    cells = [cell for cell in grid.loc[row] if cell != ""]
    if all(map(_is_value, cells)) or any(re.fullmatch(r"-?\d+[.,]\d+", str(c)) for c in cells):
        raise ValueError(
            f"row {row} should name the columns, but it holds numbers: {cells[:5]}. Add a header, "
            "or pass header_row="
        )
    return row


def _is_value(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(_NUMBER_LIKE.fullmatch(cell))


def _heads_values(sample: pd.DataFrame, row: int) -> bool:
    """Whether the row has a word over some column of numbers or dates, as only a header does."""
    for _, cells in sample.loc[row:].items():
        name, below = cells.iloc[0], [cell for cell in cells.iloc[1:] if cell != ""]
        is_word = name not in GAPS and not _is_value(name)
        if is_word and below and np.mean([_is_value(cell) for cell in below]) > 0.5:
            return True
    return False


def _has_row_names(names: pd.Series, body: pd.DataFrame) -> bool:
    """R writes its row numbers with no cell above them, so its header is one short."""
    return bool((names.iloc[:-1] != "").all()) and _counts_rows(body.iloc[:, 0]) and len(body) > 1


def _counts_rows(cells: pd.Series) -> bool:
    """Whether these are the row numbers that pandas and R write."""
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
    return bool(len(numbers) and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def _without_extras(body: pd.DataFrame, names: pd.Series, notes: list[str]) -> pd.DataFrame:
    """Leave out repeats of the header, and the totals and remarks that end a report."""
    repeats = (body == names).all(axis=1)
    if repeats.any():
        how_many = counted(repeats.sum(), "repeat")
        notes.append(f"left out {how_many} of the header, first in row {repeats.idxmax()}")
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

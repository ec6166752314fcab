"""Workbooks and Parquet files, whose cells have types already."""

import io
import warnings

import pandas as pd

from .content import MOST_CELLS, MOST_SHEET_CELLS, XLS, check_shape
from .layout import UNNAMED


def parquet_table(data: bytes) -> pd.DataFrame:
    import pyarrow.parquet

    shape = pyarrow.parquet.read_metadata(io.BytesIO(data))
    check_shape(shape.num_rows, shape.num_columns, MOST_CELLS)
    table = pd.read_parquet(io.BytesIO(data))
    if table.index.names == [None]:  # as in a text file: row numbers go, and labels stay
        is_count = pd.api.types.is_integer_dtype(table.index)
        return table.rename_axis(UNNAMED).reset_index(drop=is_count)
    return table.reset_index()


def sheet_grids(data: bytes, sheet: str | int | None) -> dict[str, pd.DataFrame]:
    """The chosen sheet or else all visible ones, with typed cells, indexed by row number from 1."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which we do not read
        book = pd.ExcelFile(io.BytesIO(data), "xlrd" if data.startswith(XLS) else "openpyxl")
        names = [str(name) for name in book.sheet_names]
        if sheet is None:
            chosen = [name for name in names if _is_visible(book, name)]
        elif sheet in names or sheet in range(len(names)):
            chosen = [names[sheet] if isinstance(sheet, int) else sheet]
        else:
            raise ValueError(f"it has no sheet {sheet!r}; it has {names}")
        return {name: _sheet_grid(book, name) for name in chosen}


def _is_visible(book: pd.ExcelFile, name: str) -> bool:
    if book.engine == "xlrd":
        return book.book.sheet_by_name(name).visibility == 0
    return book.book[name].sheet_state == "visible"


def _sheet_grid(book: pd.ExcelFile, name: str) -> pd.DataFrame:
    if book.engine == "xlrd":  # the format itself is small
        grid = book.parse(name, header=None, dtype=object, na_filter=False)
    else:
        sheet, rows, width = book.book[name], [], 0
        sheet.reset_dimensions()  # the stated ones are often wrong
        for row in sheet.iter_rows(values_only=True):
            cells = list(row)
            while cells and cells[-1] is None:
                cells.pop()
            rows.append(cells)
            if cells:
                check_shape(len(rows), width := max(width, len(cells)), MOST_SHEET_CELLS)
        grid = pd.DataFrame(
            {n: cells for n, cells in enumerate(rows) if cells}.values(), dtype=object
        )
        grid.index = pd.Index([n for n, cells in enumerate(rows) if cells], dtype=int)
    return grid.where(grid.notna(), "").set_axis(grid.index + 1)

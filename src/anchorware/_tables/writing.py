"""Writing tables that a spreadsheet will open, so that text stays text."""

import io
import re
from collections.abc import Callable, Collection
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd

from .._data import as_moments
from .._util import write_whole
from .spellings import MOST_DIGITS

ENDINGS = (".csv", ".xlsx", ".parquet")
_WITH_OFFSET = r"\d{4}-\d\d-\d\d \d\d:[\d:.]+[-+]\d\d:\d\d"
_MOST_SHEET_ROWS = 1_048_576
_FORMULA = re.compile(r"(?![-+][\d.,]+\Z)(\s*[=+\-@]|[\t\r])")  # a signed number runs nothing
# A workbook writes a control character as _x000D_, and so must escape text that looks like that.
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f]|_(?=x[0-9A-Fa-f]{4}_)")


def write_table(table: pd.DataFrame, path: Path, harmless: Collection[Any] = ()) -> None:
    """Write the format that the suffix names. In CSV, formula-like text gets an apostrophe.

    The `harmless` columns are text that is known to spell only numbers, dates and missing values.
    """
    buffer = io.BytesIO()
    if path.suffix == ".parquet":
        # A Parquet column has one zone, so times with several offsets are written as text.
        mixed = [name for name, cells in table.items() if _has_several_offsets(cells)]
        table.astype(dict.fromkeys(mixed, "string")).to_parquet(buffer, index=False)
    elif path.suffix == ".xlsx":
        _write_workbook(table, buffer)
    else:
        texts = {
            name: _mapped(cells, _defused)
            for name, cells in table.items()
            if cells.dtype.kind not in "iufbmM" and name not in harmless
        }
        guarded = pd.DataFrame({name: texts.get(name, cells) for name, cells in table.items()})
        # With the byte-order mark, Excel reads accents properly.
        guarded.rename(columns=_defused).to_csv(buffer, index=False, encoding="utf-8-sig")
    write_whole(path, buffer.getvalue())


def check_fits(table: pd.DataFrame, name: str, source: str) -> None:
    """Raise if `name` is a workbook, and the table has more rows than a sheet can hold."""
    if name.endswith(".xlsx") and len(table) >= _MOST_SHEET_ROWS:
        raise ValueError(
            f"{source} has {len(table):,} rows, and a sheet of {name} holds "
            f"{_MOST_SHEET_ROWS:,} with its header. Choose csv or parquet."
        )


def undefused(table: pd.DataFrame) -> pd.DataFrame:
    """A table that `write_table` wrote, without the apostrophes that it put before formulas."""

    def plain(cell: Any) -> Any:
        is_defused = isinstance(cell, str) and cell[:1] == "'" and _FORMULA.match(cell[1:])
        return cell[1:] if is_defused else cell

    texts = {name: cells.map(plain) for name, cells in table.items() if cells.dtype.kind == "O"}
    return table.assign(**texts).rename(columns=plain)


def with_times(table: pd.DataFrame) -> pd.DataFrame:
    """A Parquet table that `write_table` wrote, with its times of several offsets typed again."""
    table = table.copy(deep=False)
    for name, cells in table.select_dtypes("string").items():
        if cells.count() and cells.dropna().str.fullmatch(_WITH_OFFSET).all():
            table[name] = as_moments(cells)
    return table


def _has_several_offsets(cells: pd.Series) -> bool:
    return cells.dtype == object and any(getattr(cell, "tzinfo", None) for cell in cells)


def _mapped(cells: pd.Series, change: Callable[[Any], Any]) -> pd.Series:
    """Apply `change` to each cell. `Series.map` would turn integers with gaps into floats."""
    return pd.Series([change(cell) for cell in cells.tolist()], cells.index, object)


def _defused(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _write_workbook(table: pd.DataFrame, buffer: io.BytesIO) -> None:
    def storable(cell: Any) -> Any:
        if isinstance(cell, str):
            return _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", cell)
        if isinstance(cell, int | Decimal) and abs(cell) >= 10**MOST_DIGITS:
            return str(cell)  # a spreadsheet would round a long identifier
        return cell.isoformat() if getattr(cell, "tzinfo", None) else cell

    with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
        stored = pd.DataFrame({name: _mapped(cells, storable) for name, cells in table.items()})
        stored.rename(columns=storable).to_excel(writer, index=False)
        for column, (_, values) in zip(writer.book.active.columns, stored.items(), strict=True):
            for cell, value in zip(column, [None, *values], strict=False):
                if cell.data_type in "fe":  # openpyxl took the text for a formula or an error
                    cell.data_type = "s"
                elif isinstance(value, timedelta):  # pandas would show it as a count of days
                    cell.number_format = "[h]:mm:ss"

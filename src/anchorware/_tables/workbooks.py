"""A workbook's sheets as typed cells."""

import io
import re
import warnings
import zipfile
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from .grid import Grid
from .layout import trimmed
from .spellings import MOST_DIGITS
from .unpacking import MOST_SHEET_CELLS, PROTECTED, XLSX, check_shape

_MOST_NOTES = 10
_SAVE_AGAIN = "Open it in a spreadsheet program, and save it as an Excel workbook (.xlsx)"


class Sheet(NamedTuple):
    """Cells by row number from 1 and place from 0, with the rows and places of each merged range.

    A merged value is repeated down its first column, but not yet across the others.
    """

    cells: pd.DataFrame
    merged: list[tuple[range, range]]

    def across(self, body: Grid) -> Grid:
        """The table's rows with merged values in all their columns. Titles never get this far.

        A cell that spans the whole table is a heading, and not a value of every column.
        """
        cells = self.cells.copy()
        for rows, places in self.merged:
            others = [place for place in body.places if place in places[1:]]
            if places[0] in body.places and 0 < len(others) < len(body.places) - 1:
                for place in others:
                    cells.loc[rows[0] : rows[-1], place] = cells.loc[rows[0] : rows[-1], places[0]]
        return replace(body, load=cells.__getitem__)


def chosen_sheet(data: bytes, sheet: str | int | None) -> Sheet:
    """That sheet, or else the only visible one with a table. Others may hold a few notes."""
    import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = book.sheet_names
        if sheet is None:
            wanted = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
            chosen = [
                each.name for each in book.sheets_metadata if (each.typ, each.visible) == wanted
            ]
        elif sheet in names or sheet in range(len(names)):
            chosen = [names[sheet] if isinstance(sheet, int) else sheet]
        else:
            raise ValueError(f"it has no sheet {sheet!r}; it has {names}")
        sheets = {n: _read(book.get_sheet_by_name(n, load_merged_cells=True)) for n in chosen}
    except calamine.CalamineError as error:
        if (
            isinstance(error, calamine.PasswordError)
            or "EncryptedPackage".encode("utf-16-le") in data
        ):
            raise ValueError(PROTECTED) from error
        if "Cell limit" in str(error):
            raise ValueError(
                f"a sheet spans over {MOST_SHEET_CELLS:,} cells, the limit. Delete any stray "
                "cell far from the table"
            ) from error
        raise EOFError("it is not a complete Excel workbook") from error
    if data.startswith(XLSX):
        _check_formulas(data, sheets)
    filled = [name for name, each in sheets.items() if not each.cells.empty]
    tables = [name for name in filled if not _is_notes(sheets[name].cells)] or filled
    if len(tables) > 1:
        raise ValueError(f"it has tables on the sheets {tables}. Choose one with sheet=")
    return sheets[tables[0]] if tables else Sheet(pd.DataFrame(), [])


def _read(sheet: Any) -> Sheet:
    check_shape(sheet.height, sheet.width, MOST_SHEET_CELLS)
    top, left = sheet.start or (0, 0)
    rows = [list(map(_typed, row)) for row in sheet.to_python()]
    merged = [
        (range(first + 1, last + 2), range(start, end + 1))
        for (first, start), (last, end) in sheet.merged_cell_ranges
        if 0 <= first - top < sheet.height and 0 <= start - left < sheet.width
    ]
    for numbers, places in merged:
        first, place = numbers[0] - 1 - top, places[0] - left
        for row in rows[first : first + len(numbers)]:
            row[place] = rows[first][place]
    cells = pd.DataFrame(rows, dtype=object)
    return Sheet(
        trimmed(cells.set_axis(cells.index + top + 1).rename(columns=left.__add__)), merged
    )


def _typed(cell: Any) -> Any:
    """A workbook holds every number as a float, but a code such as 7 must not become "7.0"."""
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 10 ** (MOST_DIGITS + 4)
    return int(cell) if is_whole else cell


def _is_notes(cells: pd.DataFrame) -> bool:
    is_text = all(isinstance(cell, str) for cell in cells.iloc[:, 0])
    return len(cells) == 1 or (cells.shape[1] == 1 and is_text and len(cells) <= _MOST_NOTES)


def _check_formulas(data: bytes, sheets: dict[str, Sheet]) -> None:
    """Raise if formulas were never computed: only spreadsheet programs store their true values."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        settings = b"".join(archive.read(n) for n in archive.namelist() if n.endswith("book.xml"))
        parts = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
        # Only Excel writes the binary and the strict formats, which openpyxl cannot read.
        is_excels = not settings or b"purl.oclc.org/ooxml/spreadsheetml" in settings
        if is_excels or not any(re.search(rb"[<:]f[ >]", part) for part in parts):
            return
    for name, cells in _formulas(data, list(sheets)).items():
        are_zeros = b'fullCalcOnLoad="1"' in settings and not any(c.value for _, c in cells)
        lacking = [at for at, c in cells if are_zeros or (c.value is None and c.data_type == "n")]
        # Formulas in the last of several rows are totals, which are left out in any case.
        rows, numbers = sheets[name].cells.index, {at.row for at in lacking}
        if len(numbers) > 1 or any(len(rows) <= 2 or number < rows[-1] for number in numbers):
            raise ValueError(
                f"its formulas have no stored values, from cell {lacking[0].coordinate} of the "
                f"sheet {name!r} on. {_SAVE_AGAIN}"
            )


def _formulas(data: bytes, names: list[str]) -> dict[str, list[tuple[Any, Any]]]:
    """Each sheet's cells that have a formula: once with it, and once with its stored value."""
    import openpyxl

    found = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which we do not read
        books = [
            openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=only_values)
            for only_values in (False, True)
        ]
        for name in names:
            for book in books:
                book[name].reset_dimensions()  # the stated ones are often wrong
            rows = zip(*(book[name].iter_rows() for book in books), strict=True)
            pairs = (pair for row in rows for pair in zip(*row, strict=True))
            found[name] = [(cell, stored) for cell, stored in pairs if cell.data_type == "f"]
    return found

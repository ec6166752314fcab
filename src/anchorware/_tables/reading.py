"""`read_table`, which detects a file's format and reads it into a DataFrame."""

import lzma
import zipfile
import zlib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from .._data import find_columns, fold
from .._util import check_choice, check_count, warn
from .cells import AmbiguousDates, Conventions
from .delimited import read_cells
from .formats import read_columns
from .grid import Grid, Spool
from .layout import find_table, header_text
from .parquet import parquet_table
from .unpacking import PARQUET, XLS, XLSX, Unpacked
from .workbooks import chosen_sheet

# What the readers of the various formats raise for a cut or garbled file.
_DAMAGE = (
    OSError,
    EOFError,
    KeyError,
    SyntaxError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)


def read_table(
    path: str | PathLike[str],
    *,
    sheet: str | int | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    missing: Iterable[str] | None = None,
    text: Iterable[str] = (),
    expect: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file, which may be compressed, into a DataFrame.

    The options are detected from the file. If one cannot be, the error names the cell and the
    option to set. Empty rows and a title above the header are skipped silently. Skipping any other
    row gives a warning. Column names lose stray spaces but keep their case. A market ignores case
    when it matches columns.

    Parameters
    ----------
    path : file
        The file to read.
    sheet : str or int, optional
        A workbook's sheet, by name or counted from 0. Needed if several hold a table.
    header_row : int, optional
        The row with the column names, counted from 1 as a spreadsheet shows it.
    encoding : str, optional
        Needed for anything but UTF-8, UTF-16, UTF-32 and Windows-1252.
    separator : str, optional
        Needed for anything but a comma, a semicolon, a tab and a bar.
    decimal : {".", ","}, optional
        The decimal mark, which settles whether 1,234 is over a thousand or about one.
    dayfirst : bool, optional
        Whether the day comes before the month, so that 01/02/2024 is in February.
    missing : list of str, optional
        The spellings of a missing value, in place of the usual ones. An empty cell is always
        missing.
    text : list of str
        Columns to keep as written, if the file has them. Codes with leading zeros are text anyway.
    expect : list of str
        Columns that must be present. They take this spelling, however the file writes them.

    Examples
    --------
    >>> table = read_table("sales.csv", expect=["store", "sales"])  # doctest: +SKIP
    """
    layout = sheet, header_row, encoding, separator
    return read_file(path, *layout, decimal, dayfirst, missing, text, expect).table


class TableFile(NamedTuple):
    """A file's table. For a text file, also its cells as `written`, and how they were read."""

    table: pd.DataFrame
    written: pd.DataFrame | None = None
    conventions: Conventions = Conventions(None, None, None, None)


def read_file(
    path: str | PathLike[str],
    sheet: str | int | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    missing: Iterable[str] | None = None,
    text: Iterable[str] | None = (),
    expect: Iterable[str] = (),
    keeps_written: bool = False,
) -> TableFile:
    """`read_table`, which can also keep the written cells, though they take far more memory.

    If `text` is None, every column stays text.
    """
    path, notes, written = Path(path).expanduser(), list[str](), None
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if decimal is not None:
        check_choice(decimal, "decimal", (".", ","))
    if separator is not None and len(separator) != 1:
        raise ValueError(f"separator must be one character; got {separator!r}.")
    if header_row is not None:
        check_count(header_row, "header_row")
    try:
        content = Unpacked(path)
        if content.start.startswith(PARQUET):
            table = parquet_table(content.read())
            return TableFile(table.set_axis(_names(table.columns, _listed(expect)), axis=1))
        with Spool() as spool:
            if content.start.startswith((XLSX, XLS)):
                chosen, separator = chosen_sheet(content.read(), sheet), None
                body, header = find_table(Grid.of(chosen.cells), header_row, notes)
                body = chosen.across(body)
            else:
                separator = read_cells(content, encoding, separator, header_row, spool, notes)
                body, header = find_table(spool.grid(), header_row, notes)
            gaps = None if missing is None else _listed(missing)
            given = Conventions(decimal, dayfirst, gaps, separator)
            names = _names(header, _listed(expect))
            as_text = set(map(fold, names if text is None else _listed(text)))
            table, given = read_columns(body, names, given, as_text, notes)
            if keeps_written and separator is not None:
                columns = (body.column(place).array for place in body.places)
                written = pd.DataFrame(dict(zip(names, columns, strict=True)))
    except PermissionError:
        raise
    except _DAMAGE as error:
        raise ValueError(f"Cannot read {path}: it is damaged or cut short ({error}).") from error
    except (ValueError, LookupError) as error:
        kind = AmbiguousDates if isinstance(error, AmbiguousDates) else ValueError
        raise kind(f"Cannot read {path}: {str(error).rstrip('.')}.") from error
    for note in notes:
        warn("file", f"{path.name}: {note}.", file=path.name)
    return TableFile(table, written, given)


def typed(written: pd.DataFrame, given: Conventions, text: Iterable[str]) -> pd.DataFrame:
    """Written cells, read as they would be in a file with these conventions."""
    cells = written.fillna("").astype(object).set_axis(range(written.shape[1]), axis=1)
    grid = Grid.of(cells.set_axis(pd.RangeIndex(2, len(cells) + 2)))
    return read_columns(grid, list(written.columns), given, set(map(fold, text)), notes=[])[0]


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _names(header: Iterable[object], expect: list[str]) -> list[str]:
    names = pd.Index([header_text(name) for name in header])
    if names.has_duplicates:
        raise ValueError(
            f"its header repeats {list(names[names.duplicated()].unique())}. Rename the columns, "
            "or pass header_row= if that row is not the header"
        )
    spelling = dict(zip(find_columns(expect, names, "it"), expect, strict=True))
    return [spelling.get(name, name) for name in names]

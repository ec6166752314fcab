"""From a file to its grid of cells, before any header is found or any text is interpreted."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from .layout import UNNAMED

MOST_BYTES, MOST_CELLS, MOST_COLUMNS = 2 * 1024**3, 500_000_000, 10_000
MOST_SHEET_CELLS = 50_000_000
_SEPARATORS = "\t;,|"
_SAMPLE_CHARACTERS, _SAMPLE_ROWS = 1_000_000, 200
_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\x28\xb5\x2f\xfd": lambda file: _arrow().CompressedInputStream(file, "zstd"),
}
PARQUET, XLSX, XLS = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def _arrow() -> Any:
    import pyarrow.parquet

    return pyarrow


def _check_bytes(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"it holds over {MOST_BYTES / 1024**3:g} GiB. Pass a sample of its rows")


def _check_shape(n_rows: int, n_columns: int, most_cells: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise ValueError(f"it has {n_columns:,} columns, and the limit is {MOST_COLUMNS:,}")
    if n_rows * n_columns > most_cells:
        raise ValueError(f"it has over {most_cells:,} cells. Pass a sample of its rows")


def file_bytes(path: Path) -> bytes:
    """The content, out of any compression. First bytes decide, since file names can mislead."""
    _check_bytes(path.stat().st_size)
    data = path.read_bytes()
    for start, opener in _OPENERS.items():
        if data.startswith(start):
            with opener(io.BytesIO(data)) as stream:
                data = _bounded(stream)
            break
    if data.startswith(XLSX):  # or any other zip file
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_bytes(sum(member.file_size for member in archive.infolist()))
            if "[Content_Types].xml" not in archive.namelist():
                names = [n for n in archive.namelist() if not re.search(r"(^|/)(__MACOSX|\.|$)", n)]
                if len(names) != 1:
                    raise ValueError(f"it must hold one table, but it holds {names[:10]}")
                data = archive.read(names[0])
    return data


def _bounded(stream: Any) -> bytes:
    parts, size = [], 0
    while part := stream.read(2**24):
        _check_bytes(size := size + len(part))
        parts.append(part)
    return b"".join(parts)


def parquet_table(data: bytes) -> pd.DataFrame:
    shape = _arrow().parquet.read_metadata(io.BytesIO(data))
    _check_shape(shape.num_rows, shape.num_columns, MOST_CELLS)
    table = pd.read_parquet(io.BytesIO(data))
    if table.index.names == [None]:  # as in a text file: row numbers go, and labels stay
        is_count = pd.api.types.is_integer_dtype(table.index)
        return table.rename_axis(UNNAMED).reset_index(drop=is_count)
    return table.reset_index()


def text_grid(
    data: bytes, encoding: str | None, separator: str | None, header_row: int | None
) -> tuple[pd.DataFrame, str]:
    """Every cell as text, indexed by row number from 1, and the separator."""
    text = _decode(data, encoding)
    if "\0" in text:
        raise ValueError("it holds NUL characters, so it is not plain text. Check encoding=")
    if hint := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # for Excel
        separator, text = separator or hint[1], text[hint.end() :]
    text = re.sub(r"\r\n?", "\n", text)
    if not text.strip():
        raise ValueError("it is empty")
    separator = separator or max(
        _SEPARATORS, key=lambda option: _regularity(text, option, header_row)
    )
    width = max(map(len, _first_rows(text, separator))) + 1  # one spare, to notice longer rows
    _check_shape(text.count("\n"), width - 1, MOST_CELLS)
    try:
        grid = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=separator,
            header=None,
            names=range(width),
            index_col=False,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=separator != " ",
        )
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("C error: ")[2].strip()
        raise ValueError(
            f"its rows do not line up ({cause}). Check the quotes there, or pass separator="
        ) from error
    return grid.fillna("").set_axis(grid.index + 1), separator


def _decode(data: bytes, encoding: str | None) -> str:
    unicode = json.detect_encoding(data)  # by the byte-order mark, or where the zero bytes lie
    guesses = ["utf-8", "cp1252"] if unicode == "utf-8" else [unicode]
    for option in [encoding] if encoding else guesses:
        try:
            return data.decode(option).removeprefix("\ufeff")
        except UnicodeDecodeError:
            continue
    raise ValueError(f"it is not {encoding or 'Unicode or Windows-1252'} text. Pass encoding=")


def _first_rows(text: str, separator: str) -> list[list[str]]:
    rows = csv.reader(
        io.StringIO(text[:_SAMPLE_CHARACTERS]), delimiter=separator, skipinitialspace=True
    )
    sample: list[list[str]] = []
    with suppress(csv.Error):  # a very long cell only ends the sample
        sample.extend(islice(rows, _SAMPLE_ROWS))
    return sample or [[""]]


def _regularity(text: str, separator: str, header_row: int | None) -> tuple[int, bool]:
    """How many rows split into the usual number of cells. A comma loses a tie."""
    rows = _first_rows(text, separator)[(header_row or 1) - 1 :]
    rows = [row for row in rows if "".join(row).strip()]
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    first_full = "".join(next((row for row in rows if len(row) >= width), []))
    # Under a header of one cell, commas between digits belong to the numbers.
    is_decimal = separator == "," and width > 1 and len(rows[0]) == 1
    if width < 2 or (is_decimal and not any(map(str.isalpha, first_full))):
        return 0, False
    return count, separator != ","


def sheet_grids(data: bytes, sheet: str | int | None) -> dict[str, pd.DataFrame]:
    """The chosen sheet or else all visible ones, with typed cells, indexed by row number from 1."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which we do not read
        book = pd.ExcelFile(io.BytesIO(data))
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
                _check_shape(len(rows), width := max(width, len(cells)), MOST_SHEET_CELLS)
        grid = pd.DataFrame(
            {n: cells for n, cells in enumerate(rows) if cells}.values(), dtype=object
        )
        grid.index = pd.Index([n for n, cells in enumerate(rows) if cells], dtype=int)
    return grid.where(grid.notna(), "").set_axis(grid.index + 1)

"""Writing tables that a spreadsheet will open, so that text stays text."""

import io
import re
from pathlib import Path
from typing import Any

import pandas as pd

from .._util import write_whole

ENDINGS = (".csv", ".xlsx", ".parquet")
_FORMULA = re.compile(r"(?![-+][\d.,]+\Z)(\s*[=+\-@]|[\t\r])")  # a signed number runs nothing


def write_table(table: pd.DataFrame, path: Path) -> None:
    """CSV has no types, so there a leading apostrophe marks text that would run as a formula."""
    buffer = io.BytesIO()
    if path.suffix == ".parquet":
        table.to_parquet(buffer, index=False)
    elif path.suffix == ".xlsx":
        _write_workbook(table, buffer)
    else:
        texts = {n: c.map(_defused) for n, c in table.items() if c.dtype.kind not in "iufbmM"}
        guarded = pd.DataFrame({name: texts.get(name, cells) for name, cells in table.items()})
        # With the byte-order mark, Excel reads accents properly.
        guarded.rename(columns=_defused).to_csv(buffer, index=False, encoding="utf-8-sig")
    write_whole(path, buffer.getvalue())


def _defused(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _write_workbook(table: pd.DataFrame, buffer: io.BytesIO) -> None:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    def storable(cell: Any) -> Any:
        if isinstance(cell, str):  # the format's own escape for control characters
            return ILLEGAL_CHARACTERS_RE.sub(lambda found: f"_x{ord(found[0]):04X}_", cell)
        return cell.isoformat() if getattr(cell, "tzinfo", None) else cell

    with pd.ExcelWriter(buffer, engine="openpyxl") as writer:
        table.map(storable).rename(columns=storable).to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type in "fe":  # openpyxl took the text for a formula or an error
                    cell.data_type = "s"

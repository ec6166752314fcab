"""From cells to typed columns. What one column leaves open, the file's other columns may settle."""

import datetime
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._encoding import fold
from . import spellings

_MOSTLY = 0.75  # a column with this share of numbers or dates was probably meant to hold only those
_SAMPLE = 200


@dataclass(frozen=True)
class Conventions:
    """The caller's options. A workbook has no `separator`."""

    decimal: str | None
    dayfirst: bool | None
    missing: Collection[str] | None
    separator: str | None


class Cells:
    """One column. Each distinct cell is read once. Cells from a workbook may be typed already."""

    def __init__(self, cells: pd.Series, given: Conventions, is_text: bool) -> None:
        self.cells, self.given, self.is_text = cells, given, is_text
        if cells.dtype == object:  # or else True would equal 1
            cells = cells.map(lambda cell: str(cell).upper() if isinstance(cell, bool) else cell)
            for gap in given.missing or ():  # such as -999, which a workbook holds as a number
                cells = cells.mask(cells == spellings.as_number(gap, "."), "")
        self._codes, distinct = pd.factorize(cells)
        self._distinct = distinct.tolist()
        self._gaps = spellings.GAPS if given.missing is None else {"", *given.missing}
        words = spellings.GAPS_AMONG_NUMBERS if given.missing is None else ()
        self.typed = [cell for cell in self._distinct if not isinstance(cell, str)]
        self.texts = [
            cell
            for cell in self._distinct
            if isinstance(cell, str) and cell not in self._gaps and cell.lower() not in words
        ]

    @cached_property
    def numbers(self) -> dict[str, list[float]]:
        """The texts as numbers, under each decimal mark that can read them all."""
        if self.is_text or not all(isinstance(cell, int | float) for cell in self.typed):
            return {}
        readings = {}
        for mark in self.given.decimal or ".,":
            values = []
            for text in self.texts:
                if (value := spellings.as_number(text, mark)) is None:
                    break
                values.append(value)
            else:
                readings[mark] = values
        return readings

    @cached_property
    def orders(self) -> set[bool] | None:
        """The values of `dayfirst` that can read the column, or None if it does not hold dates."""
        if self.is_text or not all(isinstance(cell, datetime.date) for cell in self.typed):
            return None
        return (
            spellings.day_orders(self.texts)[0] if all(map(spellings.is_date, self.texts)) else None
        )

    def read(self, marks: set[str], orders: set[bool], notes: list[str]) -> pd.Series:
        """`marks` and `orders` are what other columns show of the file's conventions."""
        if self.is_text:
            return self._as_text({""})
        if self.texts or self.typed or set(self._distinct) <= set(self._gaps):
            if self.numbers:
                return self._as_numbers(self.numbers[self._decimal(marks)])
            if self.orders is not None:
                return self._as_dates(self._dayfirst(orders))
            if not self.typed and all(text.lower() in spellings.BOOLEANS for text in self.texts):
                values = self._spread({t: spellings.BOOLEANS[t.lower()] for t in self.texts})
                return values.astype("boolean" if values.isna().any() else bool)
            self._note_strays(notes)
        return self._as_text(self._gaps_in_text(notes))

    def _where(self, cell: Any) -> str:
        row = self.cells.index[(self._codes == self._distinct.index(cell)).argmax()]
        return f"{cell!r} in row {row} of column {self.cells.name!r}"

    def _spread(self, value_of: dict[Any, Any]) -> pd.Series:
        values = pd.Series([value_of.get(cell) for cell in self._distinct], dtype=object)
        return values.take(self._codes).reset_index(drop=True)

    def _decimal(self, marks: set[str]) -> str:
        if len(self.numbers) == 1 or self.numbers["."] == self.numbers[","]:
            return next(iter(self.numbers))
        # Semicolons separate cells where commas mark decimals, so there 1.234 is in doubt.
        is_plain = self.given.separator != ";" and not any("," in text for text in self.texts)
        # Between commas, a quoted "38,40" may be a list, and is too little to overrule 1.250.
        if len(marks) == 1 and not (marks == {","} and is_plain and self.given.separator == ","):
            return next(iter(marks))
        if is_plain and marks != {","}:
            return "."
        readings = zip(self.texts, *self.numbers.values(), strict=True)
        text, point, comma = next(three for three in readings if three[1] != three[2])
        raise ValueError(
            f"{self._where(text)} could be {point:.15g} or {comma:.15g}. "
            "Pass decimal='.' for the first, or decimal=',' for the second"
        )

    def _as_numbers(self, values: list[float]) -> pd.Series:
        known = dict(zip(self.texts, values, strict=True)) | {cell: cell for cell in self.typed}
        numbers = self._spread(known).astype(float)
        is_whole = (numbers == numbers.round()) & (numbers.abs() < 2**53)
        return numbers.astype(np.int64) if is_whole.all() else numbers

    def _dayfirst(self, orders: set[bool]) -> bool:
        allowed, doubtful = spellings.day_orders(self.texts)
        asked = self.given.dayfirst
        if not allowed or (asked is not None and asked not in allowed):
            wrong = next(t for t in self.texts if spellings.day_orders([t])[0] == {not asked})
            raise ValueError(
                f"{self._where(wrong)} has its day and month the other way round from "
                + ("other rows" if asked is None else f"dayfirst={asked}")
            )
        for choices in (allowed if asked is None else {asked}, orders):
            if len(choices) == 1:
                return next(iter(choices))
        if doubtful and re.match(r"\d+\.", doubtful):  # with dots, the day comes first by custom
            return True
        if doubtful:
            raise ValueError(
                f"{self._where(doubtful)} could have its day or its month first. "
                "Pass dayfirst=True or dayfirst=False"
            )
        return True

    def _as_dates(self, dayfirst: bool) -> pd.Series:
        texts = [*self.texts, *(cell.isoformat() for cell in self.typed)]
        dates = spellings.as_dates(texts, dayfirst)
        if dates.isna().any():
            wrong = self._where(texts[dates.isna().argmax()])
            raise ValueError(f"{wrong} is no real date. Correct it, or list it in missing=")
        position = {cell: i for i, cell in enumerate([*self.texts, *self.typed])}
        rows = np.array([position.get(cell, -1) for cell in self._distinct])[self._codes]
        return dates.reindex(rows).reset_index(drop=True).dt.as_unit("us")

    def _note_strays(self, notes: list[str]) -> None:
        """A few odd cells turn a column of numbers into text, which must not pass unnoticed."""

        def is_value(cell: Any) -> bool:
            if not isinstance(cell, str) or spellings.is_date(cell):
                return True
            return any(spellings.as_number(cell, mark) is not None for mark in ".,")

        present = self.cells[self.cells.isin([*self.texts, *self.typed])]
        sample = present.iloc[:: max(1, len(present) // _SAMPLE)].tolist()
        if sample and np.mean([is_value(cell) for cell in sample]) >= _MOSTLY:
            stray = next((text for text in self.texts if not is_value(text)), None)
            if stray is None:
                cause = f"column {self.cells.name!r} mixes ways of writing numbers or dates"
            elif stray.isdecimal():  # codes with leading zeros, or too long for a number
                return
            else:
                cause = f"{self._where(stray)} is no number or date"
            notes.append(
                f"{cause}, so that column is read as text. Correct it, or settle it with "
                "missing=, decimal= or text="
            )

    def _gaps_in_text(self, notes: list[str]) -> Collection[str]:
        is_code = self.texts and all(re.fullmatch("[A-Z]{2}", text) for text in self.texts)
        if self.given.missing is None and is_code and "NA" in self._distinct:
            notes.append(
                f"{self._where('NA')} is kept as a code, like the others there. "
                "Pass missing=['NA'] if it is a gap"
            )
            return set(self._gaps) - {"NA"}
        return self._gaps

    def _as_text(self, gaps: Collection[str]) -> pd.Series:
        # Macs spell an accent as a separate character.
        texts = {c: unicodedata.normalize("NFC", str(c)) for c in self._distinct if c not in gaps}
        values = self._spread(texts)
        return values.where(values.notna(), np.nan).infer_objects()


def read_columns(
    body: pd.DataFrame, given: Conventions, text: Collection[Any], notes: list[str]
) -> pd.DataFrame:
    columns = {name: Cells(cells, given, fold(name) in text) for name, cells in body.items()}
    marks = {mark for c in columns.values() if len(c.numbers) == 1 for mark in c.numbers}
    orders = {o for c in columns.values() if c.orders and len(c.orders) == 1 for o in c.orders}
    return pd.DataFrame({name: c.read(marks, orders, notes) for name, c in columns.items()})

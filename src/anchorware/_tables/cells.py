"""One column's cells as numbers, dates, booleans or text, in all the ways people write those."""

import datetime
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._util import Array
from . import spellings

_MOSTLY = 0.75  # a column with this share of numbers or dates was probably meant to hold only those
_SAMPLE = 200


class AmbiguousDates(ValueError):
    """Nothing in a file says whether the day or the month comes first."""


@dataclass(frozen=True)
class Conventions:
    """The options given to `read_table`, with the file's `separator` (None for a workbook)."""

    decimal: str | None
    dayfirst: bool | None
    missing: Collection[str] | None
    separator: str | None


class Cells:
    """Interprets a column, reading each distinct cell once. A workbook's may be typed already."""

    def __init__(self, cells: pd.Series, given: Conventions, is_text: bool) -> None:
        self.name, self.rows, self.given, self.is_text = cells.name, cells.index, given, is_text
        if cells.dtype == object:  # or else True would equal 1
            spelled = [str(cell).upper() if isinstance(cell, bool) else cell for cell in cells]
            cells = pd.Series(spelled, dtype=object)
            for gap in given.missing or ():  # such as -999, which a workbook holds as a number
                cells = cells.mask(cells == spellings.as_number(gap, "."), "")
        codes, distinct = pd.factorize(cells)
        self._codes = codes.astype(np.min_scalar_type(len(distinct)))
        self._distinct = distinct.tolist()
        self.gaps = spellings.GAPS if given.missing is None else {"", *given.missing}
        words = spellings.GAPS_AMONG_NUMBERS if given.missing is None else ()
        self.typed = [cell for cell in self._distinct if not isinstance(cell, str)]
        self.texts = [
            cell
            for cell in self._distinct
            if isinstance(cell, str) and cell not in self.gaps and cell.lower() not in words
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
        if not all(map(spellings.looks_like_date, self.texts)):
            return None
        return spellings.day_orders(self.texts)[0]

    def takes_a_point(self, marks: set[str]) -> bool:
        """Whether 1.234 is a decimal, because the file does not clearly suggest a thousand."""
        # Semicolons separate cells where commas mark decimals, so there 1.234 is in doubt.
        return marks != {","} and self.given.separator != ";" and not self._has_commas

    @property
    def _has_commas(self) -> bool:
        return any("," in text for text in self.texts)

    @property
    def are_words(self) -> bool:
        """Whether most cells are plain text, and not numbers, dates, booleans or short codes."""
        others = [
            text
            for text in self.texts
            if spellings.is_value(text)
            or text.lower() in spellings.BOOLEANS
            or _is_short_code(text)
        ]
        return self._holding(others).sum() < self._holding(self.texts).sum() / 2

    def read(self, marks: set[str], orders: set[bool], notes: list[str]) -> pd.Series:
        """The column with its values typed.

        `marks` and `orders` are the decimal marks and the values of `dayfirst` that other columns
        show.
        """
        if self.is_text:
            return self._as_text({""})
        if (durations := self._as_durations()) is not None:
            return durations
        if self.texts or self.typed or set(self._distinct) <= set(self.gaps):
            if self.numbers:
                return self._as_numbers(self.numbers[self._decimal(marks, notes)])
            if self.orders is not None:
                dates = self._as_dates(self._dayfirst(orders))
                if self.given.dayfirst is None and spellings.could_start_with_year(self.texts):
                    notes.append(
                        f"{self._where(self.texts[0])} is read with its year last. Pass dayfirst= "
                        "to confirm that or, if the year comes first, keep the column with text="
                    )
                return dates
            if not self.typed and all(text.lower() in spellings.BOOLEANS for text in self.texts):
                truth = {text: spellings.BOOLEANS[text.lower()] for text in self.texts}
                has_gaps = len(truth) < len(self._distinct)
                return self._spread(self._values(truth).astype("boolean" if has_gaps else bool))
            self._note_strays(notes)
        return self._as_text(self._gaps_in_text(notes))

    def _holding(self, cells: Collection[Any]) -> Array:
        wanted = set(cells)
        return np.array([cell in wanted for cell in self._distinct], bool)[self._codes]

    def _where(self, cell: Any) -> str:
        row = self.rows[(self._codes == self._distinct.index(cell)).argmax()]
        return f"{cell!r} in row {row} of column {self.name!r}"

    def _values(self, value_of: dict[Any, Any]) -> pd.Series:
        """The value of each distinct cell, or None where `value_of` has none."""
        return pd.Series([value_of.get(cell) for cell in self._distinct], dtype=object)

    def _spread(self, values: pd.Series) -> pd.Series:
        return values.take(self._codes).reset_index(drop=True)

    def _decimal(self, marks: set[str], notes: list[str]) -> str:
        separator = self.given.separator
        if len(self.numbers) == 1 or self.numbers["."] == self.numbers[","]:
            mark = next(iter(self.numbers))
            could_be_lists = all(re.fullmatch(r"\d\d?(,\d\d?)?", text) for text in self.texts)
            if mark == separator and could_be_lists and self.texts and not self.given.decimal:
                example = next(text for text in self.texts if "," in text)
                notes.append(
                    f"{self._where(example)} is read with a decimal comma. Pass decimal=',' to "
                    "confirm that, or text= if it is a list"
                )
            return mark
        if self.takes_a_point(marks):
            return "."
        readings = zip(self.texts, *self.numbers.values(), strict=True)
        text, point, comma = next(three for three in readings if three[1] != three[2])
        doubt = f"{self._where(text)} could be {point:.15g} or {comma:.15g}"
        advice = "Pass decimal='.' for the first, or decimal=',' for the second"
        # Between commas, a quoted "38,40" may be a list, and is too little to overrule 1.250.
        if len(marks) != 1 or (separator == "," and not self._has_commas):
            raise ValueError(f"{doubt}. {advice}")
        (mark,) = marks
        if (mark == ",") != (separator == ";"):
            notes.append(f"{doubt}; by other columns, the decimal mark is {mark!r}. {advice}")
        return mark

    def _as_numbers(self, values: list[float]) -> pd.Series:
        known = dict(zip(self.texts, values, strict=True)) | {cell: cell for cell in self.typed}
        numbers = self._values(known).astype(float)
        is_whole = (numbers == numbers.round()) & (numbers.abs() < 2**53)
        return self._spread(numbers.astype(np.int64) if is_whole.all() else numbers)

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
        # With dots, the day comes first by custom.
        if doubtful and not re.match(r"\d+\.", doubtful):
            raise AmbiguousDates(
                f"{self._where(doubtful)} could have its day or its month first. "
                "Pass dayfirst=True or dayfirst=False"
            )
        return True

    def _as_dates(self, dayfirst: bool) -> pd.Series:
        texts = [*self.texts, *(cell.isoformat() for cell in self.typed)]
        dates = spellings.parsed_dates(texts, dayfirst)
        if dates.isna().any():
            wrong = self._where([*self.texts, *self.typed][dates.isna().argmax()])
            raise ValueError(f"{wrong} is not a real date. Correct it, or list it in missing=")
        position = {cell: i for i, cell in enumerate([*self.texts, *self.typed])}
        rows = np.array([position.get(cell, -1) for cell in self._distinct])[self._codes]
        return dates.reindex(rows, fill_value=pd.NaT).reset_index(drop=True)

    def _as_durations(self) -> pd.Series | None:
        """A workbook's durations. Beside them, a clock time is one that is under a day long."""
        kinds = set(map(type, self.typed))
        if self.texts or kinds - {datetime.time} != {datetime.timedelta}:
            return None
        spans = {c: pd.Timedelta(str(c) if isinstance(c, datetime.time) else c) for c in self.typed}
        return self._spread(pd.to_timedelta(self._values(spans)).dt.as_unit("us"))

    def _note_strays(self, notes: list[str]) -> None:
        """Add a note if a few odd cells turn a column of numbers or dates into text."""
        present = self._codes[self._holding([*self.texts, *self.typed])]
        sample = [self._distinct[code] for code in present[:: max(1, len(present) // _SAMPLE)]]
        if sample and np.mean([spellings.is_value(cell) for cell in sample]) >= _MOSTLY:
            stray = next((text for text in self.texts if not spellings.is_value(text)), None)
            if stray is None:
                cause = f"column {self.name!r} mixes ways of writing numbers or dates"
            elif stray.isdecimal():  # codes with leading zeros, or too long for a number
                return
            else:
                cause = f"{self._where(stray)} is not a number or a date"
            notes.append(
                f"{cause}, so that column is read as text. Correct it, or settle it with "
                "missing=, decimal= or text="
            )

    def _gaps_in_text(self, notes: list[str]) -> Collection[str]:
        is_code = self.texts and all(map(_is_short_code, self.texts))
        if self.given.missing is None and is_code and "NA" in self._distinct:
            notes.append(
                f"{self._where('NA')} is kept as text, since that column holds other short codes. "
                "Pass missing=['NA'] if it means a missing value"
            )
            return set(self.gaps) - {"NA"}
        return self.gaps

    def _as_text(self, gaps: Collection[str]) -> pd.Series:
        # Macs spell an accent as a separate character.
        texts = {c: unicodedata.normalize("NFC", str(c)) for c in self._distinct if c not in gaps}
        values = self._values(texts)
        return self._spread(values.where(values.notna(), np.nan).infer_objects())


def _is_short_code(text: str) -> bool:
    return bool(re.fullmatch("[A-Z]{2}", text))

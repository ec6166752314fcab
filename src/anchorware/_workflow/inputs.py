"""Reading a job's files, and saying what was read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from .._encoding import fold, present_columns
from .._tables import read_table
from .job import Job, names_in
from .notes import noting

_MOST_NUMBERED_CLASSES = 20


class File(NamedTuple):
    """`rows` are as they were read, and are numbered from 1."""

    role: str
    name: str
    rows: pd.DataFrame


@dataclass
class Inputs:
    """The files that were read so far, and the notes on them."""

    job: Job
    files: list[File] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The known sites' rows by file name, without the ignored columns."""
        job, tables = self.job, {}
        expect = [job.target, *job.split] if len(job.tables) == 1 else [job.target]
        stems = [path.name.split(".")[0] for path in job.tables]
        for path, stem in zip(job.tables, stems, strict=True):
            table = self._spelled(self._read("table", path, expect))
            table[job.target] = _whole(table[job.target])
            kept = [name for name in job.ignore if name not in (*job.split, *job.order.values())]
            tables[stem if stems.count(stem) == 1 else str(path)] = without(table, kept)
        return tables

    def task_of(self, tables: dict[str, pd.DataFrame]) -> str:
        if self.job.task:
            return self.job.task
        targets = [table[self.job.target] for table in tables.values()]
        for target in targets:
            _refuse_stray_text(target)
        is_number = all(target.dtype.kind in "iuf" for target in targets)
        task = "regression" if is_number and pd.concat(targets).nunique() > 2 else "classification"
        meaning = "a number" if task == "regression" else "a class"
        self.notes.append(
            f"The target is taken to be {meaning} ({task}); the option task changes that."
        )
        return task

    def labelled(self, as_text: bool) -> pd.DataFrame | None:
        """With `as_text`, for a market whose classes are text, labels of digits stay text."""
        job = self.job
        if job.labelled is None:
            return None
        expect, text = [job.target, *job.order.values()], [job.target] if as_text else []
        rows = self._spelled(self._read("labelled", job.labelled, expect, text))
        if (unknown := rows[job.target].isna()).any():
            self.notes.append(
                f"Left out {unknown.sum():,} of the {len(rows):,} labelled rows, whose target is "
                f"missing; the first is data row {unknown.idxmax()}."
            )
        return rows[~unknown].assign(**{job.target: _whole(rows.loc[~unknown, job.target])})

    def to_predict(self) -> pd.DataFrame | None:
        """Without the target, should the file have it."""
        if self.job.predict is None:
            return None
        rows = self._spelled(self._read("predict", self.job.predict, []))
        return without(rows, [self.job.target])

    def check_ignored(self) -> None:
        """A mistyped name would leave the column in, and it may give the target away."""
        known = list(dict.fromkeys(name for file in self.files for name in file.rows.columns))
        absent = [name for name in self.job.ignore if fold(name) not in map(fold, known)]
        if absent and self.job.tables:
            raise ValueError(f"No file has the columns {absent} to ignore; they have {known}.")

    def _read(
        self, role: str, path: Path, expect: list[str], text: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Columns that are no features stay as they are written."""
        job, options = self.job, self.job.options_for(role)
        unread = [name for name in job.not_features if name != job.order.get("time")]
        text = [*names_in(options.pop("text", None)), *unread, *text]
        try:
            with noting(self.notes):
                rows = read_table(path, expect=expect, text=text, **options)
        except ValueError as error:
            if "=" not in str(error):
                raise
            example = "such as \"{'decimal': ',', 'sheet': 'May'}\""
            raise ValueError(f"{error} Such settings go in read_options, {example}.") from error
        self.files.append(File(role, path.name, rows.set_axis(pd.RangeIndex(1, len(rows) + 1))))
        return self.files[-1].rows

    def _spelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        found = present_columns(self.job.not_features, rows.columns, self.files[-1].name)
        return rows.rename(columns={own: name for name, own in found.items()})


def without(rows: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    return rows.drop(columns=list(present_columns(names, rows.columns, "A file").values()))


def _refuse_stray_text(target: pd.Series) -> None:
    """One word among many numbers is a slip, and must not turn them all into classes."""
    if target.dtype.kind in "iufb":
        return
    values = target.dropna().drop_duplicates().astype(str)
    words = values[~values.str.fullmatch(r"[-+($€£¥]*\d[\d., ]*[)%]?")]
    if len(values) - len(words) > max(_MOST_NUMBERED_CLASSES, len(words)) and len(words):
        raise ValueError(
            f"The target {target.name!r} holds numbers, but also {words.iloc[0]!r}. Correct that, "
            "list it under 'missing' in read_options, or set task to classification."
        )


def _whole(target: pd.Series) -> pd.Series:
    """A gap turns whole numbers into floats, and class 1 should not come back as 1.0."""
    if target.dtype.kind == "f" and (target.dropna() % 1 == 0).all():
        return target.astype("Int64")
    return target

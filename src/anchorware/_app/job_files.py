"""The files of a job: reading them, and the notes on them."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from .. import Market
from .._data import family_of_kind, fold, kind_of, present_columns
from .._tables import AmbiguousDates, TableFile, read_file
from .job import Job, names_in, options_for
from .notes import noting

_MOST_NUMBERED_CLASSES, _MOST_LIKELY_CODES = 20, 10
_MOST_ROWS = 20_000
# A file is refused only if over this share of a column's cells are of the wrong kind. Fewer are
# likely to be a slip in one site's rows.
_MOST_STRAY = 0.5


class File(NamedTuple):
    """An input file, with its `rows` as they were read, numbered from 1."""

    role: str
    name: str
    rows: pd.DataFrame


class Inputs:
    """A job's market and tables, the further files that were read so far, and the notes on them.

    `job` is completed with the roles that any market remembers. `as_written` is the file to
    predict, if it is text and its cells go back into a CSV file.
    """

    def __init__(self, job: Job) -> None:
        self.files, self.notes = list[File](), list[str]()
        self.as_written: TableFile | None = None
        self.market = Market.open(job.market, embed=job.embed) if job.market else None
        self.job = job if self.market is None else _with_roles(job, self.market)
        self.tables = self._read_tables()
        self.task = (job.task or self._likely_task()) if self.market is None else self.market.task

    @property
    def rows(self) -> Any:
        """The tables as the library takes them: the only one, or else all by their names."""
        return self.tables if len(self.tables) > 1 else next(iter(self.tables.values()))

    def features(self) -> list[Hashable]:
        """The market's columns, or else the tables'. The time is one, as it may show a cycle."""
        if self.market is not None:
            return list(self.market.columns.index)
        names: list[Hashable] = []
        unread = {self.job.target, *self.job.not_features} - {self.job.roles.get("time")}
        for key, table in self.tables.items():
            known = present_columns(names, table.columns, key).values()
            names += [name for name in table.columns if name not in (*known, *unread)]
        return names

    def training_options(self, roles: dict[str, str]) -> dict[str, Any]:
        """The arguments that a market, a back-test and a contribution all take."""
        return {
            "target": self.job.target,
            "split": [*self.job.split],
            "task": self.task,
            "models_per_group": self.job.models_per_group,
            "random_state": self.job.seed,
            # The families are named, since a missing torch is nothing for a report to warn of.
            "families": ["linear", "lightgbm", *["mlp"] * bool(find_spec("torch"))],
            "min_rows": self.job.min_rows,
            **roles,
        }

    def _read_tables(self) -> dict[str, pd.DataFrame]:
        """The known sites' rows by file name, without the ignored columns."""
        job, tables = self.job, {}
        is_split = len(job.tables) == 1 and not job.market
        expect = [job.target, *job.split] if is_split else [job.target]
        expect += [job.roles[role] for role in ("weight", "exposure") if role in job.roles]
        expect = [n for n in expect if n not in job.remembered or n == job.roles.get("exposure")]
        stems = [path.name.split(".")[0] for path in job.tables]
        for path, stem in zip(job.tables, stems, strict=True):
            table = self._read("table", path, expect)
            table[job.target] = _whole(table[job.target])
            tables[stem if stems.count(stem) == 1 else str(path)] = without(table, job.unread)
        return tables

    def _likely_task(self) -> str:
        targets = [table[self.job.target] for table in self.tables.values()]
        for target in targets:
            _refuse_stray_text(target)
        is_number = all(target.dtype.kind in "iuf" for target in targets)
        task = "regression" if is_number and pd.concat(targets).nunique() > 2 else "classification"
        if task == "regression" and (count := pd.concat(targets).nunique()) <= _MOST_LIKELY_CODES:
            self.notes.append(
                f"The target is taken to be a number, though it has only {count} values. If those "
                "are codes for classes, use --task classification."
            )
        return task

    def labelled(self, as_text: bool) -> pd.DataFrame | None:
        """All labelled files' rows. With `as_text`, for classes of text, digits stay text."""
        job, parts = self.job, list[pd.DataFrame]()
        named = [name for name in job.roles.values() if name not in job.remembered]
        for path in job.labelled:
            text = [job.target] if as_text else []
            rows = self._read("labelled", path, [job.target, *named], text)
            if (unknown := rows[job.target].isna()).any():
                self.notes.append(
                    f"Left out {unknown.sum():,} of the {len(rows):,} rows of {path.name}, whose "
                    f"target is missing; the first is data row {unknown.idxmax()}."
                )
            rows = rows[~unknown]
            if len(job.labelled) > 1:  # so that a message names the file beside the row
                rows = rows.set_axis([f"{number} of {path.name}" for number in rows.index])
            parts.append(self._like(rows, parts[0], path.name) if parts else rows)
        if not parts:
            return None
        rows = pd.concat([part for part in parts if len(part)] or parts)
        if "time" in job.roles and job.roles["time"] not in rows:
            self.notes.append(
                f"The labelled rows lack the market's time {job.roles['time']!r}, so old ones "
                "count as much as recent ones. Add that column if you have it."
            )
        return rows.assign(**{job.target: _whole(rows[job.target])})

    def check_kinds(self) -> None:
        """Refuse a column that holds numbers in one place, and dates or words in another."""
        features = self.features()
        kinds = {} if self.market is None else self.market.columns["kind"]
        first = {name: (family_of_kind(kind), "the market") for name, kind in kinds.items()}
        for file in self.files:
            for name, own in present_columns(features, file.rows.columns, file.name).items():
                values = file.rows[own].dropna()
                if values.empty:
                    continue
                found = family_of_kind(kind_of(values))
                family, where = first.setdefault(name, (found, file.name))
                if family not in ("text", found) and (found != "text" or _is_stray(values, family)):
                    raise ValueError(
                        f"The column {own!r} holds {family} in {where}, but {found} in "
                        f"{file.name}, such as {str(values.iloc[0])!r}. Make them alike."
                    )

    def _like(self, rows: pd.DataFrame, first: pd.DataFrame, file: str) -> pd.DataFrame:
        """The rows, with their columns spelled as in the first labelled file."""
        rows = _spelled(rows, first.columns, file)
        differing = list(first.columns.symmetric_difference(rows.columns, sort=False))
        if lacking := [name for name in differing if name in self.job.split]:
            raise ValueError(
                f"Only some labelled files have the columns {lacking}, which name the site."
            )
        if differing:
            self.notes.append(
                f"{file} and the first labelled file differ in the columns {differing}, which "
                "count as empty where they are absent."
            )
        return rows

    def to_predict(self) -> pd.DataFrame | None:
        """The rows to predict, without any target column, or None if the job has none."""
        if self.job.predict is None:
            return None
        return without(self._read("predict", self.job.predict, []), [self.job.target])

    def check_ignored(self) -> None:
        """Refuse an ignored name that no file has, since a typo could leave a leaking column in."""
        known = list(dict.fromkeys(name for file in self.files for name in file.rows.columns))
        absent = [name for name in self.job.ignore if fold(name) not in map(fold, known)]
        if absent and not self.job.market:
            raise ValueError(f"No file has the columns {absent} to ignore; they have {known}.")

    def _read(
        self, role: str, path: Path, expect: list[str], text: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Read and record a file. Columns that name sites or groups, or are ignored, stay text."""
        job, options = self.job, options_for(self.job.read_options, role)
        typed = [name for role, name in job.roles.items() if role != "groups"]
        unread = [name for name in job.not_features if name not in typed]
        text = [*names_in(options.pop("text", None)), *unread, *text]
        is_echoed = role == "predict" and job.predictions.endswith(".csv")
        read = partial(
            read_file, path, expect=expect, text=text, keeps_written=is_echoed, **options
        )
        try:
            with noting(self.notes):
                file = self._with_dates_settled(read, path.name)
        except ValueError as error:
            if "=" not in str(error):
                raise
            example = "such as \"{'decimal': ',', 'sheet': 'May'}\""
            raise ValueError(f"{error} Such settings go in read_options, {example}.") from error
        if file.written is not None:
            self.as_written = file
        rows = file.table.set_axis(pd.RangeIndex(1, len(file.table) + 1))
        self.files.append(File(role, path.name, rows))
        return _spelled(rows, job.not_features, path.name)

    def _with_dates_settled(self, read: "partial[TableFile]", name: str) -> TableFile:
        """The file. If its dates are ambiguous, they follow those of the job's other files."""
        try:
            return read()
        except AmbiguousDates:
            if len(orders := self._day_orders()) != 1:
                raise
        ((dayfirst, other),) = orders.items()
        first = "day" if dayfirst else "month"
        self.notes.append(f"The dates of {name} are read with the {first} first, as in {other}.")
        return read(dayfirst=dayfirst)

    def _day_orders(self) -> dict[bool, str]:
        """Each value of `dayfirst` that some file of the job shows, with that file's name."""
        job, orders = self.job, {}
        to_predict = [job.predict] if job.predict else []
        paths = {"table": job.tables, "labelled": job.labelled, "predict": to_predict}
        for role, own in paths.items():
            for path in own:
                with suppress(ValueError), noting([]):
                    file = read_file(path, **options_for(job.read_options, role))
                    if file.conventions.dayfirst is not None:
                        orders[file.conventions.dayfirst] = path.name
        return orders


def _with_roles(job: Job, market: Market) -> Job:
    """The job, with the target, split and roles that it omits taken from the market."""
    roles = market.roles
    if job.task not in ("", market.task):
        raise ValueError(f"The task is given as {job.task}, but the market's is {market.task}.")
    if (job.labelled or job.tables) and not job.target and "target" not in roles:
        raise ValueError("The target is needed too, since this market does not know its name.")
    if job.roles.get("exposure", roles.get("exposure")) != roles.get("exposure"):
        raise ValueError(
            "exposure differs from the one that the market was trained with. Leave it out to use "
            "the market's own."
        )
    target = roles.pop("target", "value")
    split = roles.pop("split", [])
    ignored = roles.pop("ignore", [])
    remembered = {role: str(name) for role, name in roles.items()}
    return replace(
        job,
        target=job.target or str(target),
        split=job.split or list(map(str, split)),
        roles=remembered | job.roles,
        remembered=[name for role, name in remembered.items() if role not in job.roles],
        ignore=list(dict.fromkeys([*job.ignore, *map(str, ignored)])),
    )


def _spelled(rows: pd.DataFrame, names: Iterable[Hashable], file: str) -> pd.DataFrame:
    found = present_columns(names, rows.columns, file)
    return rows.rename(columns={own: name for name, own in found.items()})


def without(rows: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    return rows.drop(columns=list(present_columns(names, rows.columns, "A file").values()))


def _is_stray(values: pd.Series, family: str) -> bool:
    """Whether most cells of a column of text do not even look like that family."""
    texts = values.head(_MOST_ROWS).astype(str)
    if family == "numbers":
        is_truth = texts.str.strip().str.casefold().isin(["true", "false"])
        return (pd.to_numeric(texts, errors="coerce").isna() & ~is_truth).mean() > _MOST_STRAY
    return (~texts.str.contains(r"\d[-:/.]\d")).mean() > _MOST_STRAY


def _refuse_stray_text(target: pd.Series) -> None:
    """Refuse a word among many numbers, which would otherwise turn the target into classes."""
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
    """The target as integers if all are whole, since a blank cell turns class 1 into 1.0."""
    known = target.dropna()
    if target.dtype.kind == "f" and ((known % 1 == 0) & (known.abs() < 2**63)).all():
        return target.astype("Int64")
    return target

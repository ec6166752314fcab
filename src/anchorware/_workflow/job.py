"""From a user's files to a market, a search and its predictions, one step at a time."""

import ast
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from .._encoding import find_columns, present_columns
from .._market import Market
from .._search import SearchResult
from .._storage import HEAD
from .._tables import ENDINGS, read_table, write_table
from .._util import WORKER_REPLACED, check_choice

_MOST_NUMBERED_CLASSES = 20
_EXAMPLE_MARK = ".example"
_ROLES = ("table", "labelled", "predict")


@contextmanager
def noting(notes: list[str]) -> Iterator[None]:
    """Collect the library's warnings, so that the report can show them."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", WORKER_REPLACED)
        yield
    notes += [text for text in dict.fromkeys(str(w.message) for w in caught) if text not in notes]


@dataclass
class Job:
    """What the user asked for, checked before any long step, and what the steps had to say."""

    table: str
    target: str
    split: list[str]
    ignore: list[str]
    labelled: str
    predict: str
    market: str
    task: str
    output: Path
    predictions: Path
    read_options: dict[str, Any]
    is_example: bool = False
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        *,
        table: Any,
        target: Any,
        split: Any,
        ignore: Any,
        labelled: Any,
        predict: Any,
        market: Any,
        task: Any,
        output: Any,
        predictions_format: str,
        read_options: Any,
        is_example: bool = False,
    ) -> "Job":
        """papermill turns a name such as 2024 into a number, and a list into text."""
        ending = check_choice(f".{predictions_format}", "predictions_format", ENDINGS)
        if isinstance(read_options, str):
            read_options = ast.literal_eval(read_options or "{}")
        folder = Path(str(output)).expanduser()
        job = cls(
            table=_text(table),
            target=_text(target),
            split=_names(split),
            ignore=_names(ignore),
            labelled=_text(labelled),
            predict=_text(predict),
            market=_text(market),
            task=_text(task),
            output=folder,
            predictions=folder / f"predictions{ending}",
            read_options=dict(read_options or {}),
            is_example=is_example,
        )
        job._check()
        return job

    def _check(self) -> None:
        if bool(self.table) == bool(self.market):
            raise ValueError("Give either table or market, and not both.")
        needed = ["target", "labelled", "split"] if self.table else ["target", "labelled"]
        if absent := [name for name in needed if not getattr(self, name)]:
            raise ValueError(f"These parameters are needed too: {', '.join(absent)}.")
        for name in filter(None, (getattr(self, role) for role in _ROLES)):
            path = Path(name).expanduser()
            if not path.is_file():
                raise FileNotFoundError(f"There is no file {path}.")
            if path.resolve() == self.predictions.resolve():
                raise ValueError(f"The predictions would replace {path}. Choose another output.")

    def read(self, role: str, *expect: str, as_text: bool = False) -> pd.DataFrame:
        """Options under a file's role hold for it alone. Columns that are no features stay text."""
        options = {name: v for name, v in self.read_options.items() if name not in _ROLES}
        options |= self.read_options.get(role, {})
        text = [*_names(options.pop("text", None)), *self.split, *self.ignore]
        if as_text:
            text += expect
        with noting(self.notes):
            return read_table(getattr(self, role), expect=expect, text=text, **options)

    def labelled_rows(self, market: Market | None = None) -> tuple[pd.DataFrame, pd.Series]:
        """Given a market whose classes are text, the labels stay text even if all are digits."""
        as_text = market is not None and any(isinstance(c, str) for c in market._store.labels)
        rows = self.read("labelled", self.target, as_text=as_text)
        unknown = rows[self.target].isna()
        if unknown.any() and market is None:
            self.notes.append(
                f"Left out {unknown.sum():,} of the {len(rows):,} labelled rows, whose target is "
                f"missing; the first is data row {unknown.argmax() + 1}."
            )
        features = rows.drop(
            columns=list(present_columns(self.ignore + self.split, rows, self.labelled).values())
        )
        return features[~unknown], _whole(rows.loc[~unknown, self.target])

    def training_table(self, also_in: list[pd.DataFrame | None]) -> tuple[pd.DataFrame, str]:
        """The table without its ignored columns, and the task. Its features must be `also_in`."""
        table = self.read("table", self.target, *self.split, *self.ignore)
        features = table.columns.difference([self.target, *self.split, *self.ignore], sort=False)
        for name, rows in zip((self.labelled, self.predict), also_in, strict=True):
            if rows is not None:
                find_columns(features, rows.columns, f"Unless you ignore them in the table, {name}")
        table[self.target] = target = _whole(table[self.target])
        if target.dtype.kind not in "iufb" and not self.task:
            _refuse_stray_text(target)
        is_number = target.dtype.kind in "iuf" and target.nunique() > 2
        task = self.task or ("regression" if is_number else "classification")
        if not self.task:
            self.notes.append(f"The task is taken to be {task}; the parameter task changes that.")
        return table.drop(columns=self.ignore), task

    def save(self, market: Market) -> None:
        """An earlier market may have gained learnwares, so it is moved aside, never replaced."""
        folder = self.output / "market"
        if folder.exists() and not self._holds_only_the_example(folder):
            options = (self.output / f"market-before-{n}" for n in count(1))
            aside = folder.rename(next(path for path in options if not path.exists()))
            self.notes.append(f"The market of an earlier run is now in {aside.name}.")
        market.save(folder, overwrite=True)
        if self.is_example:
            (folder / _EXAMPLE_MARK).write_bytes((folder / HEAD).read_bytes())

    @staticmethod
    def _holds_only_the_example(folder: Path) -> bool:
        mark = folder / _EXAMPLE_MARK
        return mark.is_file() and mark.read_bytes() == (folder / HEAD).read_bytes()

    def write_predictions(self, found: SearchResult, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows in their own order, with the prediction and any probabilities after them."""
        added = {f"predicted {self.target}": found.predict(rows)}
        if hasattr(found, "classes_"):
            labels = (f"probability of {label}" for label in found.classes_)
            added |= dict(zip(labels, found.predict_proba(rows).T, strict=True))
        table = rows.copy()
        for name, values in added.items():
            while name in table:
                name += " (new)"
            table[name] = values
        write_table(table, self.predictions)
        return table


def _text(value: Any) -> str:
    return "" if value is None else str(value)


def _names(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [str(name) for name in value]
    return [name.strip() for name in _text(value).split(",") if name.strip()]


def _refuse_stray_text(target: pd.Series) -> None:
    """One word among many numbers is a slip, and must not turn them all into classes."""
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

"""What became of each column of a job's files, and which ones may mislead the models."""

import re
from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data import find_columns, fold, kind_of
from .._util import Array
from .job import Job
from .job_files import File, Inputs

_MOST_ROWS, _LEAST_ROWS, _MOST_BINS = 20_000, 30, 100
# A column that explains this share of the target's variance probably leaks it. Distance honestly
# explains 98% of a flight's time, while a rare class can leak at a lower share.
_TOO_GOOD = {"regression": 0.99, "classification": 0.8}
_NAMED_AS_ONE = re.compile(r"(?i:(^|[\W_])(id|key|uuid|no|nr|number|index|row)\.?$)|[a-z]I[dD]$")
_KINDS = {
    "number": "numbers",
    "boolean": "yes or no",
    "duration": "durations",
    "date": "dates",
    "clock": "clock times",
}
_IGNORED = "ignored, as asked"
_USES = {
    "time": "orders the rows in time",
    "groups": "keeps related rows together",
    "weight": "says how much a row counts",
    "exposure": "scales the target",
}
GIVES_AWAY = (
    "may give the target away: alone, it predicts it almost perfectly. If it is not known "
    "beforehand, leave it out with --ignore."
)


class ColumnRead(NamedTuple):
    """A column as a report lists it. `flag` is a warning about it, or empty."""

    name: str
    kind: str
    use: str
    empty: float
    files: list[str]
    flag: str


def screen(inputs: Inputs, read: pd.DataFrame, more: Collection[Hashable] = ()) -> list[ColumnRead]:
    """Each column's kind, use and any warning, judged in the largest file that has it.

    The columns that models read are those in `read`, as from `Market.columns`, and those in `more`.
    """
    job, task = inputs.job, inputs.task
    features, made = [*read.index, *more], {fold(n): made_of(row) for n, row in read.iterrows()}
    uses = dict.fromkeys(map(fold, job.ignore), _IGNORED)
    uses |= dict.fromkeys(map(fold, features), "predicts")
    for role, column in job.roles.items():
        uses[fold(column)] = _USES[role] + " and predicts" * (fold(column) in made)
    uses |= dict.fromkeys(map(fold, job.split), "names the site")
    uses[fold(job.target)] = f"is predicted, as {'a number' if task == 'regression' else 'a class'}"
    holders: dict[str, list[File]] = {}
    for file in inputs.files:
        for name in file.rows.columns:
            holders.setdefault(fold(name), []).append(file)
    columns = []
    for key, own in holders.items():
        largest = max(own, key=lambda file: (file.role != "predict", len(file.rows)))
        (name,), use = find_columns([key], largest.rows.columns, largest.name), uses.get(key)
        values, flag = largest.rows[name], ""
        if use == "predicts" and largest.role != "predict":
            flag = _flag(largest.rows, values, job, task)
        if made.get(key):
            use = f"{use}, {made[key]}"
        names, empty = [file.name for file in own], float(values.isna().mean())
        # An ignored column is read as text, so its kind would say nothing.
        kind = "not read" if use == _IGNORED else _kind(values)
        columns.append(ColumnRead(str(name), kind, use or "not used", empty, names, flag))
    return columns


def flags_of(columns: list[ColumnRead]) -> list[str]:
    return [f"The column {column.name!r} {column.flag}" for column in columns if column.flag]


def _kind(values: pd.Series) -> str:
    return _KINDS.get(kind_of(values), f"text, {values.nunique():,} different")


def _flag(rows: pd.DataFrame, values: pd.Series, job: Job, task: str) -> str:
    known = rows[job.target].notna() & values.notna()
    if known.sum() < _LEAST_ROWS:
        return ""
    if _explained(values[known], rows.loc[known, job.target], task) >= _TOO_GOOD[task]:
        return GIVES_AWAY
    sites = [rows[name] for name in rows.columns if fold(name) in map(fold, job.split)]
    if _is_identifier(values, sites):
        return "looks like an identifier. If it is one, leave it out with --ignore."
    return ""


def _is_identifier(values: pd.Series, sites: list[pd.Series]) -> bool:
    """Whether whole numbers count the rows or are named like a key. Encoding drops text keys."""
    present = values.dropna()
    if present.dtype.kind not in "iuf" or (present % 1 != 0).any():
        return False
    if _NAMED_AS_ONE.search(str(values.name)) and present.nunique() > len(present) / 4:
        return True
    by_site = values.groupby(sites or np.zeros(len(values)), dropna=False)
    is_unique = by_site.nunique().sum() == len(present)
    is_dense = np.ptp(present.to_numpy(float)) < 2 * len(present)
    return bool(is_unique and (is_dense or by_site.is_monotonic_increasing.all()))


def _explained(values: pd.Series, target: pd.Series, task: str) -> float:
    """The share of the target's variance that a column explains, by ranks or left-out bin means."""
    at = np.random.default_rng(0).permutation(len(values))[:_MOST_ROWS]
    values, target = values.iloc[at], target.iloc[at]
    if task == "regression":
        if target.dtype.kind not in "iuf":
            return 0.0
        ranks = target.rank().to_numpy(float)  # so that no heavy tail hides a copy
        if values.dtype.kind in "iuf" and values.nunique() > _MOST_BINS / 10 and np.ptp(ranks):
            return float(np.corrcoef(values.rank().to_numpy(float), ranks)[0, 1] ** 2)
        y = pd.DataFrame(ranks)
    else:
        common = target.where(target.isin(target.value_counts().index[:_MOST_BINS]))
        y = pd.get_dummies(common.astype(str).to_numpy(), dtype=float)
    bins = y.groupby(_bins(values))
    others = (bins.transform("sum") - y).div(bins.transform("size") - 1, axis=0).fillna(y.mean())
    total = ((y - y.mean()) ** 2).to_numpy().sum()
    return 1 - ((y - others) ** 2).to_numpy().sum() / total if total else 0.0


def _bins(values: pd.Series) -> Array:
    most = int(np.clip(len(values) // 10, 2, _MOST_BINS))
    if values.dtype.kind in "iuf" and values.nunique() > most:
        return np.ceil(values.rank(pct=True).to_numpy(float) * most)
    return pd.factorize(values)[0]


def made_of(column: Any) -> str:
    """What the models get of a row of `Market.columns`, if it is more than the plain value."""
    if column["kind"] == "content":
        return (
            f"as embedded by {column['embedder']}"
            if column["embedder"]
            else "by its words and values"
        )
    if column["cycles"]:
        *others, last = column["cycles"]
        return f"also by its {', '.join(others)}{' and ' * bool(others)}{last}"
    return ""

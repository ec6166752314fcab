"""The file of predictions: writing all sites' as one table, and reading its columns again."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data import Classes
from .._tables import TableFile, read_file, read_table, typed, undefused, with_times, write_table
from .._util import Array
from .advice import COVERAGE
from .job import Job
from .serving import Served

_BOUNDS = [f"{end} bound ({COVERAGE:.0%})" for end in ("lower", "upper")]
_PREDICTED, _PROBABILITY, _AGAIN = "predicted ", "probability of ", " (new)"
# A number is rounded at this significant digit of its interval's width, or of its gap to 0 or 1.
_DIGITS, _MOST_DECIMALS = 3, 15


def predictions_table(
    rows: pd.DataFrame, sites: Sequence[Served], job: Job, task: str
) -> pd.DataFrame:
    """The user's columns, the prediction, and its interval or each class's probability."""
    answered = [site for site in sites if len(site.predicted)]
    classes, names = None, [*_BOUNDS, *(f"quantile {each:g}" for each in job.quantiles)]
    if task == "classification":
        classes = _classes(answered)
        names = [f"{_PROBABILITY}{label}" for label in classes.labels]
    predicted = np.full(len(rows), np.nan, float if classes is None else object)
    numbers, problems = np.full((len(rows), len(names)), np.nan), np.full(len(rows), "", object)
    for site in sites:
        problems[rows.index.get_indexer(site.rows)] = site.problem
    for site in answered:
        at = rows.index.get_indexer(site.rows)
        if classes is None:
            widths = np.ptp(site.numbers[:, :2], axis=1)
            widths = np.where(widths > 0, widths, 1e-3 * np.abs(site.predicted))
            # A site's rows get the same decimals, except those that are far more certain.
            widths = np.minimum(np.median(widths), 10 * widths)
            predicted[at] = _rounded(site.predicted, widths)
            numbers[at] = _rounded(site.numbers, widths[:, None])
        else:
            spelled = classes.labels[classes.columns(site.labels)]
            predicted[at] = spelled[pd.Index(site.labels).get_indexer(site.predicted)]
            rounded = _rounded(site.numbers, np.minimum(site.numbers, 1 - site.numbers))
            numbers[at] = classes.spread(rounded, site.labels)
    added = {f"{_PREDICTED}{job.target}": predicted, **dict(zip(names, numbers.T, strict=True))}
    if problems.any():
        added["problem"] = problems
    table = rows.reset_index(drop=True)
    for name, values in added.items():
        while name in table:
            name += _AGAIN
        table[name] = values
    return table


def write_predictions(table: pd.DataFrame, source: TableFile | None, path: Path) -> None:
    """With the user's own cells as the `source` wrote them, if there is one."""
    if source is None or source.written is None:
        return write_table(table, path)
    harmless = [name for name, cells in source.table.items() if cells.dtype.kind in "iufbM"]
    added = table.iloc[:, source.written.shape[1] :]
    write_table(pd.concat([source.written, added], axis=1), path, harmless)


def conventions_of(source: TableFile | None) -> dict[str, Any]:
    """What `read_predictions` needs to read the user's cells as the run did."""
    return {} if source is None else asdict(source.conventions)


def read_predictions(path: Path, split: list[str], users: Mapping[str, Any]) -> pd.DataFrame:
    """`users` has the conventions of the user's own columns, which may differ from ours."""
    if path.suffix != ".csv":
        return with_times(undefused(read_table(path, text=split)))
    file = read_file(path, text=None)
    cells, ours = undefused(file.table), file.conventions
    own = AddedColumns.among(cells.columns, path.name).users_own
    # With another separator, a spreadsheet has saved the file again, all in its own conventions.
    theirs = replace(ours, **users) if ours.separator == "," else ours
    parts = typed(cells[own], theirs, split), typed(cells.drop(columns=own), ours, [])
    return pd.concat(parts, axis=1)


def _rounded(values: Array, sizes: Array) -> Array:
    """Values rounded at the `_DIGITS`-th significant digit of each size, or to whole numbers."""
    decimals = _DIGITS - 1 - np.floor(np.log10(np.maximum(sizes, 1e-300)))
    factors = 10.0 ** decimals.clip(0, _MOST_DECIMALS)
    return np.round(values * factors) / factors + 0.0


def _classes(sites: list[Served]) -> Classes:
    """All sites' classes, spelled as in the user's labels where those differ from the market's."""
    classes = Classes([])
    for site in sorted(sites, key=lambda site: -site.n_labelled):
        classes = Classes.joined(classes.labels, site.labels)
    return classes


class AddedColumns(NamedTuple):
    """The names of the columns that a run added. There are `bounds`, or else `probabilities`."""

    target: str
    predicted: str
    bounds: list[str]
    probabilities: dict[str, str]
    users_own: list[str]

    @classmethod
    def among(cls, columns: Sequence[str], file: str) -> "AddedColumns":
        """Find the added columns. They come last, so a user's column of such a name is skipped."""
        starts = [at for at, name in enumerate(columns) if str(name).startswith(_PREDICTED)]
        added = list(columns[starts[-1] :]) if starts else []
        plain = {re.sub(f"({re.escape(_AGAIN)})+\\Z", "", name): name for name in added}
        bounds = [plain[name] for name in _BOUNDS if name in plain]
        probabilities = {
            name.removeprefix(_PROBABILITY): column
            for name, column in plain.items()
            if name.startswith(_PROBABILITY)
        }
        if len(bounds) < len(_BOUNDS) and not probabilities:
            raise ValueError(
                f"{file} does not hold the predictions of a run: it lacks their bounds or "
                f"probabilities, and has the columns {list(columns)}."
            )
        target = next(iter(plain)).removeprefix(_PREDICTED)
        return cls(target, added[0], bounds, probabilities, list(columns[: starts[-1]]))

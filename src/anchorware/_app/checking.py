"""The command `check`: a file of predictions beside a file of what then happened."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._api import LEAST_ROWS_TO_CHECK, Checked, check_classes, check_numbers
from .._data import (
    Classes,
    as_dates,
    check_target,
    checked,
    find_columns,
    in_utc,
    present_columns,
    respelled,
)
from .._tables import read_table, write_table
from .._util import counted
from . import report
from .advice import COVERAGE
from .job import existing_file, names_in, options_for, read_options_in
from .new_rows import as_names
from .notes import noting
from .output import REPORT, Output, record_in
from .predictions import AddedColumns, read_predictions

_SITES, _ALL_ROWS = "sites.csv", "all rows"
# Predictions are far off if their error is this many times that of guessing the site's average.
_FAR_OFF = 2.0


@dataclass(frozen=True)
class Comparison:
    """The result of the command `check`, with each site's check under its name."""

    sites: dict[str, Checked]
    notes: list[str]
    written: list[Path]


def check(
    predictions: Any,
    actual: Any,
    output: Any = "checked",
    match: Any = "",
    split: Any = "",
    time: Any = "",
    read_options: Any = "",
    command: str = "",
) -> Comparison:
    """Report on predictions against outcomes. `split` and `time` default to those of the run."""
    said_path, seen_path = existing_file(predictions), existing_file(actual)
    if said_path is None or seen_path is None:
        raise ValueError("The options predictions and actual are both needed.")
    run, notes = record_in(said_path.parent), list[str]()
    split, time = names_in(split) or run.get("split", []), time or run.get("time")
    options = read_options_in(read_options)
    folder = Output(Path(str(output)).expanduser())
    folder.claim(REPORT, "the report of a check")
    folder.claim(_SITES, "the sites of a check")
    with noting(notes):
        # A file that was moved has no record of its run, so the options must settle its cells.
        given = {} if run else options_for(options, "predict")
        settled = {name: given[name] for name in ("decimal", "dayfirst") if name in given}
        said = read_predictions(said_path, split, run.get("conventions", settled))
        added = AddedColumns.among(said.columns, said_path.name)
        text = [*split, *([added.target] if added.probabilities else [])]
        own_options = options_for(options, "actual")
        text += names_in(own_options.pop("text", None))
        seen = read_table(seen_path, expect=[added.target], text=text, **own_options)
    rows, y = _paired(said, seen, added, names_in(match), seen_path.name, notes)
    if time and (own := present_columns([time], rows.columns, said_path.name)):
        times = checked("time", rows[own[time]], len(rows), f"The time {time!r}")
        order = np.argsort(times.to_numpy(), kind="stable")
        rows, y = rows.iloc[order], y.iloc[order]
    keys = [as_names(rows[name]) for name in present_columns(split, rows, said_path.name).values()]
    names = pd.Series(map("/".join, zip(*keys, strict=True))) if keys else [_ALL_ROWS] * len(rows)
    by_site = pd.Series(range(len(rows))).groupby(names, sort=False)
    sites = {name: _checked(rows.iloc[at], y.iloc[at], added) for name, at in by_site}
    # Wide ranges can hold every truth, so predictions may be useless although nothing drifted.
    far_off = [
        str(name)
        for name, at in by_site
        if added.bounds and not (site := sites[name]).drifted and site.n_rows >= LEAST_ROWS_TO_CHECK
        if site.loss > _FAR_OFF * y.iloc[at].astype(float).std() > 0
    ]

    notes += folder.notes()
    with folder.drafting() as draft:
        fields = "n_rows", "loss", "expected", "coverage", "drifted"
        table = [{"site": n, **{f: getattr(c, f) for f in fields}} for n, c in sites.items()]
        write_table(pd.DataFrame(table).map(_four_digits), draft / _SITES)
        files = said_path.name, seen_path.name
        report.of_check(draft / REPORT, added, sites, far_off, files, notes, command)
    return Comparison(sites, notes, [folder.folder / n for n in folder.purposes])


def _four_digits(cell: Any) -> Any:
    return float(f"{cell:.4g}") if isinstance(cell, float) else cell


def _paired(
    said: pd.DataFrame,
    seen: pd.DataFrame,
    added: AddedColumns,
    match: list[str],
    file: str,
    notes: list[str],
) -> tuple[pd.DataFrame, pd.Series]:
    """The predictions that have an actual target, in their own order, and those targets."""
    (target,) = find_columns([added.target], seen.columns, file)
    if match:
        ours = find_columns(match, added.users_own, "The file of predictions")
        shared = dict(zip(ours, find_columns(match, seen.columns, file), strict=True))
    else:
        shared = present_columns(added.users_own, seen.columns.drop(target), file)
    if not shared and len(said) != len(seen):
        raise ValueError(f"{file} shares no column with the predictions, so rows cannot be paired.")
    if not shared:
        notes.append("The files share no column, so their rows are paired by position.")
    first, second = (
        pd.DataFrame({at: _as_key(rows[name]) for at, name in enumerate(names)}, rows.index)
        for rows, names in ((said, shared), (seen, shared.values()))
    )
    if shared and (first.duplicated().any() or second.duplicated().any()):
        notes.append(
            f"Some rows are alike in {list(shared)}, and are paired in the order of the files. If "
            "the files are in different orders, name a column that identifies each row with "
            "--match."
        )
    for keys in (first, second):
        keys["turn"] = keys.groupby(list(keys)).cumcount() if shared else range(len(keys))
    places = pd.MultiIndex.from_frame(second).get_indexer(pd.MultiIndex.from_frame(first))
    y = seen[target].iloc[places].set_axis(said.index)
    is_paired = (places >= 0) & y.notna().to_numpy() & said[added.predicted].notna().to_numpy()
    advice = f"Rows are paired by {list(shared)}; --match names other columns to pair them by."
    if not is_paired.any():
        raise ValueError(
            f"No prediction could be paired with a true value of {target!r} in {file}. {advice}"
        )
    if n_left := int((~is_paired).sum()):
        left = counted(n_left, "row")
        notes.append(f"Left out {left} with no prediction, or no outcome in {file}. {advice}")
    return said[is_paired], y[is_paired]


def _as_key(values: pd.Series) -> pd.Series:
    """Values as text for pairing rows, which is the same whatever type a file gave them."""
    if values.dtype.kind == "f":  # a spreadsheet keeps 15 digits
        values = values.map(lambda number: float(f"{number:.12g}") if number % 1 else number)
    elif pd.api.types.infer_dtype(values) in ("datetime", "datetime64"):
        values = in_utc(as_dates(values)).map(pd.Timestamp.isoformat, na_action="ignore")
    return as_names(values).str.casefold()


def _checked(rows: pd.DataFrame, y: pd.Series, added: AddedColumns) -> Checked:
    what = f"The actual {added.target!r}"
    if added.probabilities:
        y = respelled(as_names(y), list(added.probabilities))
        classes = Classes([*added.probabilities, *y])
        probabilities = rows[list(added.probabilities.values())].to_numpy(float)
        probabilities = classes.spread(probabilities, added.probabilities)
        return check_classes(classes.one_hot(y), probabilities, classes.labels)
    ends = rows[added.bounds].to_numpy(float)
    # The file has only the intervals, so the errors are taken to be normal.
    deviations = np.ptp(ends, axis=1) / (2 * ndtri((1 + COVERAGE) / 2))
    targets = check_target(y, len(y), "regression", what)
    predicted = rows[added.predicted].to_numpy(float)
    return check_numbers(targets, predicted, ends, float(np.sqrt(np.mean(deviations**2))))

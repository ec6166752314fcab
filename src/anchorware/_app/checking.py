"""The command `check`: a file of predictions beside a file of what then happened."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from .._api import RECENT_ROWS, Checked, check_classes, check_numbers
from .._data import (
    Classes,
    check_target,
    checked,
    find_columns,
    matches,
    outliers,
    present_columns,
    respelled,
)
from .._tables import AmbiguousDates, read_table, write_table
from .._util import counted
from . import report
from .advice import COVERAGE
from .job import existing_file, names_in, options_for, read_options_in
from .names import THE_SITE, as_names, title_of
from .notes import Remark, Told, noting
from .output import REPORT, Output, record_in
from .pairing import as_key, holds_dates, identifying, keys_of, surely_in_turn, time_in
from .predictions import AddedColumns, read_predictions
from .promises import Outcome, Promise, pooled

_SITES, _ALL_ROWS = "sites.csv", "all rows"


def check(
    predictions: str,
    actual: str,
    output: str,
    match: list[str],
    split: list[str],
    time: Any,
    read_options: str | None,
    command: str,
) -> tuple[Told, bool]:
    """Report on predictions against outcomes, and say whether there is any drift.

    An empty `split` or `time` means that of the run.
    """
    said_path, seen_path = existing_file(predictions), existing_file(actual)
    if said_path is None or seen_path is None:
        raise ValueError("The options predictions and actual are both needed.")
    run, notes = record_in(said_path.parent), list[str]()
    recorded = run.get("promises", {}).get(said_path.name, {})
    split = split or ([] if THE_SITE in recorded else run.get("split", []))
    options = read_options_in(read_options)
    folder = Output(Path(output).expanduser())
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
        read = partial(read_table, seen_path, expect=[added.target], text=text, **own_options)
        seen = _with_dates_of(said, read)
    time = time_in(said[added.users_own], time or run.get("time"))
    whose = [*split, *filter(None, [run.get("groups")])]
    rows, y = _paired(said, seen, added, match, whose, time, seen_path.name, notes)
    if has_time := time is not None and rows[time].notna().all() and rows[time].nunique() > 1:
        times = checked("time", rows[time], len(rows), f"The time {time!r}")
        order = np.argsort(times.to_numpy(), kind="stable")
        rows, y = rows.iloc[order], y.iloc[order]

    names = _site_names(rows, split)
    if lacking := [
        name for name in dict.fromkeys(_site_names(said, split)) if name not in {*names}
    ]:
        titles = [title_of(name, split) for name in lacking]
        notes.append(f"Nothing could be checked of {counted(len(titles), 'site')}: {titles}.")
    exposure = present_columns(filter(None, [run.get("exposure")]), rows.columns, said_path.name)
    units = rows[list(exposure.values())].prod(axis=1)
    sites, promises = {}, _promises(recorded, list(dict.fromkeys(names)), said_path.name, notes)
    for name, at in pd.Series(range(len(rows))).groupby(names, sort=False):
        promise, own = promises.get(name), y.iloc[at]
        expected = None if promise is None else promise.figure
        found = _checked(rows.iloc[at], own, added, expected, RECENT_ROWS * has_time)
        rival = _of_guess(promise, own, units.iloc[at], added)
        title = title_of(name, split)
        sites[name] = Outcome(title, found, promise, rival, bool(added.probabilities))
    overall = _overall(list(sites.values()), rows, y, added, has_time) if len(sites) > 1 else None

    notes += folder.notes()
    with folder.drafting() as draft:
        table = pd.DataFrame([{"site": name} | _as_row(own) for name, own in sites.items()])
        write_table(table.map(_four_digits), draft / _SITES)
        files = said_path.name, seen_path.name
        report.of_check(draft / REPORT, added, list(sites.values()), overall, files, notes, command)
    outcomes = [*filter(None, [overall]), *sites.values()]
    has_drifted = any(outcome.check.drifted for outcome in outcomes)
    return Told(notes, list(map(str, outcomes)), folder.paths), has_drifted


def _with_dates_of(said: pd.DataFrame, read: "partial[pd.DataFrame]") -> pd.DataFrame:
    """The actual rows. Ambiguous dates are read in the way that matches more predicted dates."""

    def dates_in(rows: pd.DataFrame) -> set[str]:
        return {key for _, cells in rows.items() if holds_dates(cells) for key in as_key(cells)}

    try:
        return read()
    except AmbiguousDates:
        readings = [read(dayfirst=order) for order in (True, False)]
        counts = [len(dates_in(rows) & dates_in(said)) for rows in readings]
        if counts[0] == counts[1]:
            raise
        return readings[int(np.argmax(counts))]


def _paired(
    said: pd.DataFrame,
    seen: pd.DataFrame,
    added: AddedColumns,
    match: list[str],
    split: list[str],
    time: Any,
    file: str,
    notes: list[str],
) -> tuple[pd.DataFrame, pd.Series]:
    """The predictions that have an actual target, in their own order, and those targets."""
    (target,) = find_columns([added.target], seen.columns, file)
    shared: Any = present_columns(added.users_own, seen.columns.drop(target), file)
    if match:
        named = find_columns(match, added.users_own, "The file of predictions")
        shared = dict(zip(named, find_columns(match, seen.columns, file), strict=True))
    else:
        shared = identifying(said, seen, shared, split, time)
    if shared:
        ours, theirs = keys_of(said, seen, shared)
        places = _places(said[added.predicted], ours, theirs, file, notes)
    elif len(said) == len(seen):
        places = np.arange(len(said))
        notes.append("The files share no column, so their rows are paired by position.")
    else:
        raise ValueError(f"{file} shares no column with the predictions, so rows cannot be paired.")
    y = seen[target].iloc[places].set_axis(said.index)
    is_paired = (places >= 0) & y.notna().to_numpy() & said[added.predicted].notna().to_numpy()
    advice = f"Rows are paired by {list(shared)}; --match names other columns to pair them by."
    if not is_paired.any():
        raise ValueError(
            f"No prediction could be paired with exactly one true value of {target!r} in {file}. "
            f"{advice}"
        )
    n_spare, n_unpaired = len(seen) - int((places >= 0).sum()), int((places < 0).sum())
    if n_left := int((~is_paired).sum()):
        note = (
            f"Left out {counted(n_left, 'row')} with no prediction, or no single outcome in {file}."
        )
        notes.append(f"{note} {advice}" if n_spare and n_unpaired else note)
    if n_spare:
        notes.append(Remark(f"No single prediction matches {counted(n_spare, 'row')} of {file}."))
    if y.dtype.kind in "iuf" and (is_wild := outliers(y[is_paired].to_numpy(float))).any():
        notes.append(
            f"{file} has the wild outcome {y[is_paired][is_wild].iloc[0]:,.10g}. If that is "
            "mistyped, correct it before you trust this check, or learn from that file."
        )
    return said[is_paired], y[is_paired]


def _places(predicted: pd.Series, ours: Any, theirs: Any, file: str, notes: list[str]) -> Any:
    """Each prediction's position among the actual rows, or -1 where that would be a guess."""
    # Rows that are alike may be paired either way, unless their predictions differ.
    differ = predicted.groupby(ours).transform("nunique").to_numpy() > 1
    if differ.any() and np.array_equal(ours, theirs):
        notes.append(
            f"No column tells some rows of {file} apart, so they are paired in the order of the "
            "files. If that differs, add a column that identifies each row to both."
        )
        return np.arange(len(ours))
    return np.where(differ, -1, surely_in_turn(ours, theirs))


def _site_names(rows: pd.DataFrame, split: list[str]) -> list[str]:
    keys = [as_names(rows[name]) for name in present_columns(split, rows, "A file").values()]
    return list(map("/".join, zip(*keys, strict=True))) if keys else [_ALL_ROWS] * len(rows)


def _promises(
    recorded: dict[str, Any], names: list[str], file: str, notes: list[str]
) -> dict[str, Promise]:
    spelled = matches(names, recorded) | {name: name for name in names if name in recorded}
    if names == [_ALL_ROWS] and len(recorded) == 1:
        spelled = {_ALL_ROWS: next(iter(recorded))}
    if len(spelled) < len(names):
        notes.append(
            f"The run's advice on {'some sites' if spelled else file} is not on record, so it is "
            "not compared. Check the file where the run wrote it, with the run's --split."
        )
    return {name: Promise(**recorded[own]) for name, own in spelled.items()}


def _checked(
    rows: pd.DataFrame, y: pd.Series, added: AddedColumns, promised: float | None, n_recent: int
) -> Checked:
    if added.probabilities:
        y = respelled(as_names(y), list(added.probabilities))
        classes = Classes([*added.probabilities, *y])
        probabilities = rows[list(added.probabilities.values())].to_numpy(float)
        probabilities = classes.spread(probabilities, added.probabilities)
        return check_classes(classes.one_hot(y), probabilities, classes.labels)
    ends = rows[added.bounds].to_numpy(float)
    if promised is None:  # the file has only the intervals, so the errors are taken to be normal
        deviations = np.ptp(ends, axis=1) / (2 * ndtri((1 + COVERAGE) / 2))
        promised = float(np.sqrt(np.mean(deviations**2)))
    targets = check_target(y, len(y), "regression", f"The actual {added.target!r}")
    return check_numbers(targets, rows[added.predicted].to_numpy(float), ends, promised, n_recent)


def _of_guess(
    promise: Promise | None, y: pd.Series, units: pd.Series, added: AddedColumns
) -> float:
    """The simple rival's error, or its share of right rows."""
    if promise is None:
        return np.nan
    if added.probabilities:
        return float((respelled(as_names(y), [promise.guess]) == promise.guess).mean())
    return float(np.sqrt(np.mean((y.to_numpy(float) - promise.guess * units.to_numpy(float)) ** 2)))


def _overall(
    sites: list[Outcome], rows: pd.DataFrame, y: pd.Series, added: AddedColumns, has_time: bool
) -> Outcome:
    """All sites' rows as one site's. A change that all share shows here before it shows at any."""
    classify, sizes = bool(added.probabilities), [site.check.n_rows for site in sites]
    promised = pooled([site.promised for site in sites], sizes, classify)
    n_recent = min(RECENT_ROWS * len(sites), max(len(rows) // 3, RECENT_ROWS)) * has_time
    way = f"each site's {'commonest outcome' if classify else 'average'}"
    promise = Promise("good", "", promised, None, way) if all(s.promise for s in sites) else None
    found = _checked(rows, y, added, promised, n_recent)
    rival = pooled([site.rival for site in sites], sizes, classify)
    return Outcome("All sites together", found, promise, rival, classify)


def _as_row(site: Outcome) -> dict[str, Any]:
    found = site.check
    row = {"n_rows": found.n_rows, "loss": found.loss, "expected": found.expected}
    row |= {"right": site.figure, "promised": site.promised} if site.classify else {}
    return row | {
        "rival": site.rival,
        "coverage": found.coverage,
        "drifted": "unknown" if found.drifted is None else found.drifted,
        "advice": site.promise.headline if site.promise else "",
        "verdict": site.verdict().headline,
    }


def _four_digits(cell: Any) -> Any:
    return float(f"{cell:.4g}") if isinstance(cell, float) else cell

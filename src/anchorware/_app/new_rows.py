"""Dividing the new rows by site, and checking early that each has what a search needs."""

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._data import checked, find_columns, fold, matches, present_columns, respelled
from .job import Job
from .job_files import without

THE_SITE, _BLANK = "the new site", "(blank)"
_MOSTLY = 0.5
_WHOLE_NUMBER = re.compile(r"\A([-+]?\d+)\.0+\Z", re.ASCII)


@dataclass(frozen=True)
class NewRows:
    """One site's labelled rows `X` and rows to predict `X_new`, either of which may be empty.

    `roles` has the labelled rows' time, groups and weight. `known_as` is its name in the market, if
    the market was trained on it.
    """

    name: str
    known_as: str | None
    X: pd.DataFrame
    y: pd.Series
    roles: dict[str, Any]
    X_new: pd.DataFrame


def sites_of(
    job: Job,
    labelled: pd.DataFrame | None,
    wanted: pd.DataFrame | None,
    features: Collection[Hashable],
    known: Sequence[str],
    notes: list[str],
) -> list[NewRows]:
    """The sites, in the order that the files name them. `features` and `known` are the market's."""
    labelled = None if labelled is not None and labelled.empty else labelled
    of_labelled, of_wanted = _site_keys(job, labelled, wanted, notes)
    unread = [name for name in job.not_features if name in job.ignore or not _is_in(name, features)]
    if wanted is not None:  # the rows to predict need not have a time
        unread += [name for name in job.roles.values() if not _is_in(name, wanted.columns)]
    _check_columns(job, labelled, wanted, features, unread)

    if labelled is None:
        labelled = pd.DataFrame(columns=[job.target])
    # The exposure column stays, since the market finds it by its name.
    unread = [name for name in unread if name != job.roles.get("exposure")]
    X, X_new = without(labelled, [*unread, job.target]), pd.DataFrame()
    if wanted is not None:
        X_new = without(wanted, [name for name in unread if name not in job.roles.values()])
    keys = list(dict.fromkeys([*of_labelled, *of_wanted]))
    names, sites = _names(keys), []
    known_as = _known_as(keys, known)
    notes.extend(_likely_mistyped(names.values(), known, known_as.values()))
    for key in keys:
        is_own = np.array([each == key for each in of_labelled], bool)
        is_new = np.array([each == key for each in of_wanted], bool)
        own = labelled[is_own]
        roles = {
            r: own[c] for r, c in job.roles.items() if r != "exposure" and len(own) and c in own
        }
        rows = X[is_own], own[job.target], roles, X_new[is_new]
        sites.append(NewRows(names[key], known_as.get(key), *rows))
    return sites


def _check_columns(
    job: Job,
    labelled: pd.DataFrame | None,
    wanted: pd.DataFrame | None,
    features: Collection[Hashable],
    unread: list[str],
) -> None:
    files = {", ".join(path.name for path in job.labelled): labelled}
    files |= {job.predict.name: wanted} if job.predict else {}
    for name, rows in ((name, rows) for name, rows in files.items() if rows is not None):
        if not present_columns(features, rows.columns, name):
            has = list(rows.columns)
            raise ValueError(f"{name} has none of the columns {list(features)}, only {has}.")
        if "exposure" in job.roles:
            find_columns([job.roles["exposure"]], rows.columns, f"For its exposure, {name}")
        for role, column in job.roles.items():
            if column in rows and (rows is labelled or role == "exposure"):
                checked(role, rows[column], len(rows), f"In {name}, the {role} {column!r}")
    if labelled is not None and wanted is not None:
        used = present_columns(features, without(labelled, unread).columns, "The labelled file")
        find_columns(used, wanted.columns, f"Unless you ignore them, {job.predict}")


def is_copied(site: NewRows, target: str, tables: Iterable[pd.DataFrame]) -> bool:
    """Whether most of a site's labelled rows are also in a training table, and so cannot check it.

    Matches prove nothing where the table's own rows often repeat, as with few products and counts.
    """
    rows = site.X.assign(**{target: site.y})
    for table in tables:
        names = present_columns(rows.columns, table.columns, "The table")
        alike = table = table[list(names.values())]
        for own, other in names.items():  # this soon leaves few rows to compare
            alike = alike[alike[other].isin(rows[own].unique())]
        known = set(_as_tuples(alike))
        n_copies = sum(row in known for row in _as_tuples(rows[list(names)]))
        if n_copies > max(_MOSTLY * len(rows), 2):
            by_chance = table.duplicated(keep=False).mean()
            if by_chance < _MOSTLY and n_copies > (1 + by_chance) / 2 * len(rows):
                return True
    return False


def _names(keys: list[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """Each site's name: its split values, joined by slashes. Quotes tell "a/b"/c from a/"b/c"."""
    plain = pd.Series({at: "/".join(key) or THE_SITE for at, key in enumerate(keys)}, dtype=object)
    return {
        key: "/".join(f'"{part}"' for part in key) if is_twin else name
        for key, name, is_twin in zip(keys, plain, plain.duplicated(keep=False), strict=True)
    }


def _known_as(keys: list[tuple[str, ...]], known: Sequence[str]) -> dict[tuple[str, ...], str]:
    """The market's name for each of these sites that matches exactly one known site.

    A market of several tables puts the table's name first.
    """
    meanings: dict[str, list[str]] = {}
    for name in known:
        # The market marks the second of two sites of one name with an apostrophe.
        parts = [_plain(part) for part in name.split("/")]
        twin = name.rstrip("'") in known and name.endswith("'")
        for spelling in {"/".join(parts), "/".join(parts[1:])} - {""}:
            meanings.setdefault(spelling.rstrip("'") if twin else spelling, []).append(name)
    found = {}
    for key, name in _names(keys).items():
        options = meanings.get(matches([name], meanings).get(name, name), [])
        if len(options) == 1 and key and name == "/".join(key):
            found[key] = options[0]
    return found


def _likely_mistyped(names: Iterable[str], known: Sequence[str], met: Iterable[str]) -> list[str]:
    alike: dict[str, list[str]] = {}
    for name in dict.fromkeys([*names, *(set(known) - set(met))]):
        alike.setdefault(fold(name).rstrip(".,;"), []).append(name)
    return [
        f"The sites {twins} are treated as different. If they are one, spell them alike."
        for twins in alike.values()
        if len(twins) > 1 and not set(twins) <= set(known)
    ]


def _as_tuples(rows: pd.DataFrame) -> Iterable[tuple[Any, ...]]:
    return map(tuple, rows.to_numpy(object, na_value=None))


def _is_in(name: str, features: Collection[Hashable]) -> bool:
    return bool(present_columns([name], features, "The market"))


def _site_keys(
    job: Job, labelled: pd.DataFrame | None, wanted: pd.DataFrame | None, notes: list[str]
) -> list[list[tuple[str, ...]]]:
    """Each row's site in each file, as its values in the split columns that both files have."""
    files = [rows for rows in (labelled, wanted) if rows is not None]
    shared = [name for name in job.split if all(name in rows for rows in files)]
    for name in job.split:
        if name not in shared and any(name in rows and rows[name].nunique() > 1 for rows in files):
            notes.append(
                f"Only one of the new files has the column {name!r}, so its several values are "
                "treated as one site. Add it to the other file to predict each separately."
            )
    parts: list[list[pd.Series]] = [[], []]
    for name in shared:
        known: list[str] = []
        for own, rows in zip(parts, (labelled, wanted), strict=True):
            if rows is not None:
                own.append(respelled(as_names(rows[name]), known))
                known = own[-1].unique().tolist()
    if any((column == _BLANK).any() for own in parts for column in own):
        notes.append(f"Some new rows name no site, and are treated as the site {_BLANK}.")
    return [
        list(zip(*own, strict=True)) if own else [()] * (0 if rows is None else len(rows))
        for own, rows in zip(parts, (labelled, wanted), strict=True)
    ]


def as_names(values: pd.Series) -> pd.Series:
    """The cells of a column that names sites, as text."""
    texts = respelled(values, [_BLANK]).astype(object)
    return texts.where(values.notna(), _BLANK).astype(str).map(_plain)


def _plain(name: str) -> str:
    """A name, trimmed and without a final ".0": a blank cell makes programs write 7 as 7.0."""
    return _WHOLE_NUMBER.sub(r"\1", name.strip())

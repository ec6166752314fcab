"""Dividing the new rows by site, and checking early that each has what a search needs."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._data import LEAST_ROWS, checked, find_columns, fold, matches, present_columns, respelled
from .._util import counted
from .job import Job
from .job_files import without
from .names import BLANK, THE_SITE, as_names, plain
from .pairing import identifying, in_turn, keys_of, time_in

_MOSTLY = 0.5


@dataclass(frozen=True)
class NewRows:
    """One site's labelled rows `X` and rows to predict `X_new`, either of which may be empty.

    `roles` has the labelled rows' time, groups and weight. `known_as` is its name in the market, if
    the market was trained on it. `history` has all its rows with a target, of the table too.
    `unlabelled` names those of `X_new` that are not among them.
    """

    name: str
    known_as: str | None
    X: pd.DataFrame
    y: pd.Series
    roles: dict[str, Any]
    X_new: pd.DataFrame
    history: pd.DataFrame
    unlabelled: pd.Index


def sites_of(
    job: Job,
    labelled: pd.DataFrame | None,
    wanted: pd.DataFrame | None,
    features: Collection[Hashable],
    known: Sequence[str],
    notes: list[str],
    tables: Iterable[pd.DataFrame] = (),
) -> list[NewRows]:
    """The sites, in the order that the files name them. `features` and `known` are the market's.

    A site that has too few rows in the `tables` for models of its own gets those rows as labels.
    """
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
    X_new = pd.DataFrame()
    if wanted is not None:
        X_new = without(wanted, [name for name in unread if name not in job.roles.values()])
    keys = list(dict.fromkeys([*of_labelled, *of_wanted]))
    names, sites = _names(keys), []
    known_as, in_tables = _known_as(keys, known), _rows_in_tables(job, tables, keys)
    notes.extend(_likely_mistyped(names.values(), known, known_as.values()))
    for key in keys:
        own = history = labelled[np.array([each == key for each in of_labelled], bool)]
        is_new = np.array([each == key for each in of_wanted], bool)
        if (past := in_tables.get(key)) is not None:
            history = pd.concat([past, own]) if len(own) else past
            if key not in known_as and len(past) < LEAST_ROWS:
                has = [job.target, *(own if len(own) else [*X_new, *job.roles.values()])]
                own = history[list(present_columns(dict.fromkeys(has), history, "A file").values())]
                notes.append(
                    f"The site {names[key]!r} has too few rows for models of its own, so it is "
                    f"treated as new, with its {counted(len(past), 'row')} of the table as labels."
                )
        roles = {
            r: own[c] for r, c in job.roles.items() if r != "exposure" and len(own) and c in own
        }
        rows = without(own, [*unread, job.target]), own[job.target], roles, X_new[is_new]
        unlabelled = X_new.index[is_new]
        if job.suggest and wanted is not None:
            unlabelled = _not_among(wanted[is_new], history, job)
        sites.append(NewRows(names[key], known_as.get(key), *rows, history, unlabelled))
    return sites


def _rows_in_tables(
    job: Job, tables: Iterable[pd.DataFrame], keys: list[tuple[str, ...]]
) -> dict[tuple[str, ...], pd.DataFrame]:
    """These sites' rows that have a target, under an index that says where they are from."""
    parts = [table for table in tables if job.split and set(job.split) <= set(table)]
    if not parts or not keys or len(keys[0]) != len(job.split):
        return {}
    rows = pd.concat(parts).dropna(subset=job.target).rename(index="{} of the table".format)
    cells = [
        respelled(as_names(rows[name]), list({key[at] for key in keys})).to_numpy()
        for at, name in enumerate(job.split)
    ]
    return {tuple(key): own for key, own in rows.groupby(cells) if key in keys}


def _not_among(wanted: pd.DataFrame, labelled: pd.DataFrame, job: Job) -> pd.Index:
    """The rows to predict that are not labelled rows too, by the columns that both files have."""
    shared = present_columns(wanted.columns, labelled.columns, "The labelled file")
    if not shared or wanted.empty or labelled.empty:
        return wanted.index
    by = identifying(wanted, labelled, shared, job.split, time_in(wanted, job.roles.get("time")))
    return wanted.index[in_turn(*keys_of(wanted, labelled, by)) < 0]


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
    joined = pd.Series({at: "/".join(key) or THE_SITE for at, key in enumerate(keys)}, dtype=object)
    return {
        key: "/".join(f'"{part}"' for part in key) if is_twin else name
        for key, name, is_twin in zip(keys, joined, joined.duplicated(keep=False), strict=True)
    }


def _known_as(keys: list[tuple[str, ...]], known: Sequence[str]) -> dict[tuple[str, ...], str]:
    """The market's name for each of these sites that matches exactly one known site.

    A market of several tables puts the table's name first.
    """
    meanings: dict[str, list[str]] = {}
    for name in known:
        # The market marks the second of two sites of one name with an apostrophe.
        parts = [plain(part) for part in name.split("/")]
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
    if any((column == BLANK).any() for own in parts for column in own):
        notes.append(f"Some new rows name no site, and are treated as the site {BLANK}.")
    return [
        list(zip(*own, strict=True)) if own else [()] * (0 if rows is None else len(rows))
        for own, rows in zip(parts, (labelled, wanted), strict=True)
    ]

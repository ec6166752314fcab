"""Tables of many sites' rows, which may differ in their columns, checked and made alike.

A prepared table is a plain frame. It has the features, the target and any columns with a role, and
each row's site in the column `SITE`.
"""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._util import Array, counted, warn
from .dataset import Dataset
from .doubts import (
    is_identifier,
    outlying_cells,
    outlying_labels,
    text_doubts,
    twin_labels,
    undisguised,
    warn_of,
)
from .frames import as_frame, find_columns, present_columns, respelled
from .roles import Roles, as_facts, as_rates, counted_rows, is_date
from .schema import Schema
from .targets import check_target
from .times import as_moments, cycles_in

# A categorical column of sites' names, which is empty for a site with under LEAST_ROWS rows.
SITE, LEAST_ROWS = "\0site", 20
# Under the rule of ten rows, this column has a code for the person behind each row.
PERSON = "\0person"
_MOST_NAMED = 200
# Each prepared table under its name, or a single one under None.
Tables = Mapping[str | None, pd.DataFrame]


def prepared_tables(
    given: Any, task: str, roles: Roles, embed: Any
) -> tuple[Tables, list[Hashable]]:
    """A user's table, or dict of tables, prepared. Also the names of the columns to learn from."""
    if roles.exposure is not None and task == "classification":
        raise ValueError(
            "exposure is for regression. To make some rows count more in a classification, give "
            "weight."
        )
    tables: dict[str | None, pd.DataFrame]
    if isinstance(given, Mapping):
        tables = _several(given, task, roles, embed)
    elif not roles.split:
        raise ValueError("split must name the column that tells the sites apart.")
    else:
        table, keys = prepared(given, task, roles, embed, "The table")
        tables = {None: table.assign(**{SITE: sites_by(keys)})}
    headers = [
        as_frame(t, "A table").columns for t in (given.values() if None not in tables else [given])
    ]
    found = {
        name for header in headers for name in present_columns(roles.ignored, header, "A table")
    }
    if absent := [name for name in roles.ignored if name not in found]:
        warn("nothing-to-ignore", f"No table has the columns {absent} to ignore.", columns=absent)
    features = feature_names(tables, roles, embed)
    for key, table in tables.items():
        X = table[[name for name in features if name in table]]
        if not X.shape[1]:
            others = [name for name in table if name not in (SITE, roles.target)]
            raise ValueError(f"{_called(key)} has no feature columns beside {others}.")
        warn_of(text_doubts(X.drop(columns=_embedded(X, embed))))
    return tables, features


def prepared(
    table: Any, task: str, roles: Roles, embed: Any, what: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that count, without the columns that name a site; and those columns."""
    table = as_frame(table, what)
    (target,) = find_columns([roles.target], table.columns, what)
    split = find_columns(roles.split, table.columns, what)
    if target in split:
        raise ValueError(f"{target!r} cannot be both the target and the split.")
    if table.shape[1] == 1 + len(split):
        raise ValueError(f"{what} has no feature columns beside the target and the split.")
    table = _with_a_target(table, target)
    y = check_target(table[target].infer_objects(), len(table), task, f"The target {target!r}")

    X, keys = table.drop(columns=[target, *split]), table[split]
    X = X.drop(columns=list(present_columns(roles.ignored, X.columns, what).values()))
    among = f"Among its features, {what[0].lower()}{what[1:]}"
    with_role = find_columns(roles.names.values(), X.columns, among)
    values = roles.values_in(X, what)
    if "time" in values and is_date(values["time"]):
        X[with_role[0]] = as_moments(X[with_role[0]])  # in its own zone, where its days begin
    X = undisguised(X, [*with_role, *_embedded(X, embed)])
    X[roles.target] = y
    counts = counted_rows(y, values)
    return (X, keys) if counts.all() else (X[counts], keys[counts])


def _with_a_target(table: pd.DataFrame, target: Hashable) -> pd.DataFrame:
    unknown = table[target].isna().to_numpy()
    if unknown.all():
        raise ValueError(f"The target {target!r} is missing in every row.")
    if unknown.any():
        warn(
            "missing-targets",
            f"Left out {unknown.sum():,} of {len(table):,} rows, whose target {target!r} is "
            f"missing; the first is row {table.index[unknown.argmax()]}.",
        )
    return table[~unknown]


def _several(
    given: Mapping[str, Any], task: str, roles: Roles, embed: Any
) -> dict[str | None, pd.DataFrame]:
    """The tables, with each column, category and class spelled as where it first appears."""
    if not given:
        raise ValueError("tables must be a dict of tables by name, such as {'north': table}.")
    tables, names, is_split = dict[str | None, pd.DataFrame](), list[Hashable](), False
    for key, table in given.items():
        what = _called(key)
        split = tuple(present_columns(roles.split, as_frame(table, what).columns, what))
        table, keys = prepared(table, task, replace(roles, split=split), embed, what)
        keys.insert(0, "the table", str(key), allow_duplicates=True)
        spelled = present_columns(names, table.columns, what)
        table = table.rename(columns={own: name for name, own in spelled.items()})
        names += [name for name in table.columns if name not in names]
        for earlier in tables.values():  # so that "Petrol" and "petrol" are one category
            texts = table.select_dtypes(exclude=["number", "bool", "datetime"])
            alike = [name for name in texts if name in earlier and earlier[name].dtype.kind == "O"]
            for name in dict.fromkeys(alike + [roles.target] * (task == "classification")):
                table[name] = respelled(table[name], earlier[name].dropna().unique().tolist())
        tables[str(key)] = table.assign(**{SITE: sites_by(keys)})
        is_split = is_split or bool(split)
    if roles.split and not is_split:
        raise ValueError(f"No table has the columns {list(roles.split)} to split by.")
    return tables


def sites_by(keys: pd.DataFrame) -> pd.Categorical:
    """Each row's site, named by its values in these columns. Small sites are left out."""
    codes, names, too_small = np.full(len(keys), -1), dict[str, None](), dict[str, int]()
    numbered = keys.reset_index(drop=True)
    for key, part in numbered.groupby(list(keys.columns), dropna=False, observed=True):
        name = "/".join(map(str, key))
        while name in names or name in too_small:  # such as 1 and "1"
            name += "'"
        if len(part) >= LEAST_ROWS:
            codes[part.index], names[name] = len(names), None
        else:
            too_small[name] = len(part)
    if not names:
        raise ValueError(
            f"No group of {list(keys.columns)} has the {LEAST_ROWS} rows needed to train on; "
            f"the largest has {max(too_small.values())}."
        )
    if too_small:
        named = dict(list(too_small.items())[:_MOST_NAMED])
        warn(
            "small-sites",
            f"Left out {counted(len(too_small), 'site')} with under {LEAST_ROWS} rows: {named}"
            f"{' and more' if len(named) < len(too_small) else ''}.",
            sizes=too_small,
        )
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))


def check_one_site(name: str, keys: pd.DataFrame) -> None:
    """Refuse one site's rows if they differ in `keys`, which has the columns that name a site."""
    if keys.shape[1] and len(keys.drop_duplicates()) > 1:
        raise ValueError(
            f"The rows of {name!r} have several values of {list(keys.columns)}, so they come from "
            "several sites. Give each site's rows separately."
        )


def check_site_size(name: str, n_rows: int) -> None:
    if n_rows < LEAST_ROWS:
        raise ValueError(
            f"The site {name!r} has {n_rows} rows with a target, and needs {LEAST_ROWS}."
        )


def rows_by_site(sites: Any) -> dict[str, Array]:
    """The positions of each site's rows, from a column such as `sites_by` gives."""
    sites = pd.Categorical(sites)
    positions = pd.Series(sites.codes).groupby(sites.codes).indices
    return {
        name: positions[code] for code, name in enumerate(sites.categories) if code in positions
    }


def feature_names(tables: Tables, roles: Roles, embed: Any) -> list[Hashable]:
    """The columns with no role, less any identifiers. Dates that are the time may be one too.

    They are if they show a cycle, or if there is no other feature.
    """
    names = list(dict.fromkeys(name for table in tables.values() for name in table))
    unused = {
        SITE,
        PERSON,
        roles.target,
        *present_columns(roles.names.values(), names, "A table").values(),
    }
    if roles.time is not None:
        times = pd.concat([roles.values_in(table, "A table")["time"] for table in tables.values()])
        if times.dtype.kind == "O":
            raise ValueError(
                f"The time {roles.time!r} holds dates in one table and numbers in another."
            )
        if is_date(times) and (cycles_in(times) or unused.issuperset(names)):
            unused -= set(find_columns([roles.time], names, "A table"))
    return [n for n in names if n not in unused and not _is_left_out(n, tables.values(), embed)]


def _is_left_out(name: Hashable, tables: Collection[pd.DataFrame], embed: Any) -> bool:
    parts = [
        table[name] for table in tables if name in table and name not in _embedded(table, embed)
    ]
    if not parts or not is_identifier(values := pd.concat(parts)):
        return False
    warn(
        "identifier",
        f"Left out the column {name!r}, since its values, such as {values.dropna().iloc[0]!r}, "
        "hardly ever repeat and are not words. If they are numbers or dates, convert them. If they "
        "are paths of images, name the column in embed.",
        column=name,
    )
    return True


def _embedded(X: pd.DataFrame, embed: Any) -> list[Hashable]:
    names = embed if isinstance(embed, Mapping) else ()
    return list(present_columns(names, X.columns, "The table").values())


def _called(key: str | None) -> str:
    return "The table" if key is None else f"The table {key!r}"


def rates_in(table: pd.DataFrame, roles: Roles) -> Array:
    """A prepared table's targets, per unit of exposure."""
    return as_rates(table[roles.target].to_numpy(), as_facts(roles.values_in(table, "A table")))


def encoded(
    table: pd.DataFrame, schema: Schema, roles: Roles, task: str, key: str | None = None
) -> Dataset:
    """A prepared table as rows to train on, with a warning of anything that looks wrong in it."""
    data, y = Dataset.read(schema, table, _called(key)), rates_in(table, roles)
    doubts, what = outlying_cells(data), f"the target {roles.target!r}"
    if key is not None:
        doubts, what = [f"{key!r}'s {doubt}" for doubt in doubts], f"the target of {key!r}"
    classify = task == "classification"
    facts = as_facts(roles.values_in(table, "A table"))
    if PERSON in table:
        facts["person"] = table[PERSON].to_numpy(float)
    data = replace(data.without_outliers(), y=y, facts=facts)
    warn_of(
        doubts + (twin_labels(y, what) if classify else outlying_labels(data, table.index, what))
    )
    return data

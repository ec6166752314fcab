"""The rule of ten rows on prepared tables: who is behind each row, and what has too few people."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._util import Array, People, counted, warn
from .dataset import Dataset
from .frames import plain_text, present_columns
from .rare_values import common_values, people_of
from .roles import Roles
from .site_tables import PERSON, SITE, Tables

_MOST_NAMED = 20
# A cap lowers a site's mean, so a target or a weight gets far more room than a feature.
CAP = 10.0
_WHO_COUNTS = "A group, or the copies of one row, count as one person."
_IF_PUBLIC = "If the rows are not private, pass min_rows=1."


def with_people(
    tables: Tables,
    features: Sequence[Hashable],
    roles: Roles,
    task: str,
    min_rows: int,
    known_labels: Sequence[Any] = (),
    when: str = "",
) -> Tables:
    """The tables with the column PERSON, and without the sites and classes of too few people.

    A person who has far more rows than others keeps only a sample of them. `known_labels` are the
    classes of any market that these sites will join. `when` tells messages which rows these are.
    """
    if min_rows == 1:
        return tables
    whose = pd.concat(
        [_person_of_each(*each, features, roles, min_rows) for each in tables.items()]
    )
    starts = np.cumsum([len(t) for t in tables.values()])[:-1]
    codes = np.split(pd.factorize(whose)[0], starts)
    marked = {
        k: t.assign(**{PERSON: own}) for (k, t), own in zip(tables.items(), codes, strict=True)
    }
    rows = pd.concat([t[[SITE, PERSON, roles.target]] for t in marked.values()], ignore_index=True)
    rows = rows[rows[SITE].notna()].astype({SITE: object})
    kept = rows[rows.groupby(SITE)[PERSON].transform("nunique") >= min_rows]
    # Thinning a person's rows can make a class rare, and dropping a class can make them dominant.
    n_rows = -1
    while n_rows != (n_rows := len(kept)):
        kept = _without_dominance(kept, min_rows, roles.groups is not None)
        if task == "classification":
            kept = _with_common_classes(kept, roles.target, min_rows, known_labels)
    needs = f"{min_rows} people"
    if task == "classification":
        needs += " in one class" * (len({*rows[roles.target], *known_labels}) > 2)
    needs += when
    if kept.empty:
        raise ValueError(
            f"No site has {needs}, which anything published must rest on. {_WHO_COUNTS} "
            f"{_IF_PUBLIC}"
        )
    if sites := list(rows[SITE][~rows[SITE].isin(kept[SITE])].unique()):
        warn(
            "few-people",
            f"Left out {counted(len(sites), 'site')} without {needs}, such as "
            f"{sites[:_MOST_NAMED]}. {_WHO_COUNTS} {_IF_PUBLIC}",
            sites=sites,
        )
    rare = rows[roles.target][:0]
    if task == "classification":
        rare = rows[roles.target][~rows[roles.target].isin(kept[roles.target])]
    if labels := rare.unique().tolist():
        warn(
            "rare-classes",
            f"Left out {counted(len(rare), 'row')} of classes that fewer than {min_rows} people "
            f"have, such as {labels[:_MOST_NAMED]}, so no model predicts those. {_IF_PUBLIC}",
            classes=labels,
        )
    thinned = rows[rows[SITE].isin(kept[SITE]) & ~rows[roles.target].isin(labels)].drop(kept.index)
    if counts := thinned[SITE].value_counts(sort=False).to_dict():
        warn(
            "dominant-people",
            f"Left out {counted(len(thinned), 'row')} at the sites "
            f"{list(counts)[:_MOST_NAMED]}, where one person has so many of the rows that the "
            f"models would show that person's values. {_WHO_COUNTS} {_IF_PUBLIC}",
            counts=counts,
        )
    # A site that is left out must not show in the columns' scales or categories either.
    masks = np.split(np.isin(np.arange(len(whose)), kept.index), starts)
    return {k: t[mask] for (k, t), mask in zip(marked.items(), masks, strict=True) if mask.any()}


def _without_dominance(rows: pd.DataFrame, min_rows: int, has_groups: bool) -> pd.DataFrame:
    people, is_kept = people_in(rows, min_rows), np.ones(len(rows), bool)
    for at in rows.groupby(SITE, sort=False).indices.values():
        is_kept[at] = people[at].within_share()
        # Copies of a row are often different people, such as all who have no symptom. Cutting those
        # down to a few would spoil the predictions for the commonest kind of row.
        if has_groups:
            is_kept[at] &= people[at].within_usual()
    return rows[is_kept]


def people_in(table: pd.DataFrame, min_rows: int) -> People:
    """The people behind a table that `with_people` has returned."""
    return People(np.asarray(table.get(PERSON, []), np.int64), min_rows)


def without_extremes(
    sites: dict[str, Dataset], classify: bool, min_rows: int
) -> dict[str, Dataset]:
    """The sites, without targets or weights so extreme that a mean would give one row away."""
    capped = {}
    for name, data in sites.items():
        people, facts = data.people(min_rows), dict(data.facts)
        for role in facts.keys() & {"weight", "exposure"}:
            facts[role] = people.capped_weights(facts[role], CAP)
        capped[name] = replace(
            data, y=data.y if classify else people.capped(data.y, CAP), facts=facts
        )
    counts = {name: int((data.y != sites[name].y).sum()) for name, data in capped.items()}
    if counts := {name: count for name, count in counts.items() if count}:
        warn(
            "capped-targets",
            f"Capped or rounded {counted(sum(counts.values()), 'extreme target')} at the sites "
            f"{list(counts)[:_MOST_NAMED]}, since the models would give such values away. Totals "
            f"of predictions may therefore fall short of those sites' own. {_IF_PUBLIC}",
            counts=counts,
        )
    return capped


def nameable(y: Array, people: People, n_classes: int) -> Array:
    """A mask of the rows whose class a site may name, in a task with this many classes."""
    if n_classes <= 2:
        return np.ones(len(y), bool)
    return pd.Series(y).isin(list(common_values(pd.Series(y), people))).to_numpy()


def _person_of_each(
    key: str | None, table: pd.DataFrame, features: Sequence[Hashable], roles: Roles, min_rows: int
) -> pd.Series:
    """A name for each row's person. A group that is at two sites counts as one person."""
    has = present_columns(roles.names.values(), table.columns, "A table")
    if roles.groups in has:
        return table[has[roles.groups]].astype(object).map(plain_text)
    # Rows at different times are no copies of each other, even if the time is no feature.
    X = table[list(dict.fromkeys(n for n in (*features, has.get(roles.time)) if n in table))]
    first_rows = np.zeros(len(table), np.int64)
    for at in table.groupby(table[SITE].cat.codes.to_numpy()).indices.values():
        first_rows[at] = at[people_of(X.iloc[at], min_rows).codes]
    return f"{key} " + pd.Series(first_rows).astype(str).astype(object)


def _with_common_classes(
    rows: pd.DataFrame, target: Hashable, min_rows: int, known_labels: Sequence[Any]
) -> pd.DataFrame:
    """The rows of classes that enough people have, at the sites that may name at least one."""
    n_rows = -1
    while n_rows != (n_rows := len(rows)) and len({*rows[target], *known_labels}) > 2:
        rows = rows[rows.groupby(target, sort=False)[PERSON].transform("nunique") >= min_rows]
        if len({*rows[target], *known_labels}) > 2:
            at_site = rows.groupby([SITE, target], sort=False)[PERSON].transform("nunique")
            rows = rows[at_site.groupby(rows[SITE]).transform("max") >= min_rows]
    return rows[rows.groupby(SITE)[PERSON].transform("nunique") >= min_rows]

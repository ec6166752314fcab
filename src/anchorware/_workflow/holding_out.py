"""Dividing a table for a back-test: what the market may learn from, and the sites that test it."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._encoding import Classes, as_targets, as_vector, find_columns
from .._market import Market
from .._models import LEAST_ROWS, Group, Learnware, Space, Table, pool, stacked
from .._util import Array, one_thread
from .contest import Contest, HeldOutSite

# A little over what a generalist reads, since a fold leaves some sites out.
_MOST_POOLED_ROWS = 120_000


class Division(NamedTuple):
    """`start` is the time before which the market's rows lie, and from which the sites' do."""

    past: dict[str, Table]
    sites: list[HeldOutSite]
    start: Any


def divide(tables: Mapping[str, Table], order: Mapping[str, Hashable]) -> Division:
    """`order` names the column of the "time" or of the "groups", which is then no feature."""
    values = {key: _taken_out(table, order, key) for key, table in tables.items()}
    start = None
    if "time" in order:
        start = _middle(pd.concat([own["time"] for _, own in values.values()]), order["time"])
    past, sites = {}, []
    for key, (table, own) in values.items():
        is_early = np.ones(len(table.y), bool) if start is None else np.array(own["time"] < start)
        for name, at in table.groups.items():
            at = at if start is None else at[~is_early[at]]
            of_site = {what: column.to_numpy()[at] for what, column in own.items()}
            sites.append(HeldOutSite(name, table.X.iloc[at], table.y[at], of_site))
        if (early := _only(table, is_early)).groups:
            past[key] = early
    if not past:
        raise ValueError(f"No site has {LEAST_ROWS} rows before {start}, the middle of the time.")
    return Division(past, sites, start)


def check_time(values: pd.Series) -> None:
    """Text would sort "10 May" before "2 May"."""
    if values.dtype.kind not in "iufmM" and pd.api.types.infer_dtype(values) != "date":
        example = next(iter(values.dropna()), "")
        raise ValueError(f"The time {values.name!r} must hold dates or numbers, not {example!r}.")


def _taken_out(
    table: Table, order: Mapping[str, Hashable], key: str
) -> tuple[Table, dict[str, pd.Series]]:
    names = find_columns(order.values(), table.X.columns, f"Among its features, {key}")
    if len(names) == table.X.shape[1]:
        raise ValueError(f"{key} has no feature columns beside {names}.")
    own = {
        what: as_vector(table.X[name], len(table.y), f"The column {name!r}")
        for what, name in zip(order, names, strict=True)
    }
    if "time" in own:
        check_time(own["time"])
    return replace(table, X=table.X.drop(columns=names)), own


def _middle(times: pd.Series, name: Hashable) -> Any:
    later = times[times > times.min()]
    if later.empty:
        raise ValueError(f"The time {name!r} has one value, so no row is later than another.")
    return max(times.sort_values().iloc[len(times) // 2], later.min())


def _only(table: Table, is_kept: Array) -> Table:
    places = np.cumsum(is_kept) - 1
    groups = {name: places[at[is_kept[at]]] for name, at in table.groups.items()}
    large = {name: at for name, at in groups.items() if len(at) >= LEAST_ROWS}
    return Table(table.X[is_kept], table.y[is_kept], large)


def thinned(groups: Mapping[str, Group], seed: int) -> dict[str, Group]:
    """The same share of each, so that no fold is sent rows that its generalist would not read."""
    share = min(_MOST_POOLED_ROWS / sum(len(group.y) for group in groups.values()), 1.0)
    rng, kept = np.random.default_rng(seed), {}
    for name, group in groups.items():
        at = np.sort(rng.permutation(len(group.y))[: int(np.ceil(share * len(group.y)))])
        kept[name] = group._replace(X=group.X[at], y=group.y[at])
    return kept


def play_fold(
    space: Space,
    groups: list[Group],
    learnwares: list[Learnware],
    sites: list[HeldOutSite],
    classes: Classes | None,
    n_labels: Sequence[int],
    seeds: Sequence[int],
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """The sites' losses, and why any has none. The groups and learnwares are the other sites'."""
    if not groups:
        return [], {site.name: "no other site has rows to learn from" for site in sites}
    rows, failures = [], {}
    with one_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a held-out site is often unlike the others
        X, y = stacked(space, groups)
        generalist = pool(space, X, y, learnwares)
        market = Market._of(space, learnwares, generalist)
        contest = Contest(market, generalist, as_targets(y, classes).mean(axis=0), classes)
        for site in sites:
            try:
                rows += [row for seed in seeds for row in contest.losses(site, n_labels, seed)]
            except ValueError as error:
                failures[site.name] = str(error)
    return rows, failures

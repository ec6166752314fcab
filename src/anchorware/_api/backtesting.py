"""`backtest`: would the market have helped each site, had it been the newcomer?"""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._catalog import Catalogue, Learnware, Space, find_anchors
from .._data import (
    LEAST_ROWS,
    SITE,
    Blocks,
    Classes,
    Dataset,
    Roles,
    Tables,
    as_facts,
    as_frame,
    as_targets,
    check_one_site,
    prepared,
    present_columns,
    rows_by_site,
)
from .._select import (
    ADAPTED,
    CONSTANT,
    LOCAL,
    MARKET,
    POOLED,
    Retrieval,
    align,
    by_owner,
    default_budget,
    fit_candidates,
    rows_to_predict,
)
from .._train import (
    Plan,
    Training,
    market_of,
    pooled_generalist,
    renew,
    roles_in,
    site_datasets,
    space_of_tables,
    stocked,
    train_sites,
    withdraw,
)
from .._util import (
    MIN_ROWS,
    Array,
    Seed,
    as_seed,
    check_count,
    counted,
    one_thread,
    sample_rows,
    warn,
)
from .._util.parallel import in_order
from .descriptions import columns_table, roles_of
from .known_ahead import periods_of, play_period
from .standings import NAMES, Backtest, backtest_of, comparable, known_of, loss_of

# These bound the time. Each fold trains a generalist, and fewer sites get more draws of labels.
_MOST_SITES, _MOST_FOLDS, _MOST_DRAWS = 48, 12, 4
_MOST_NAMED = 10
# This is a little more than a generalist reads, since a fold leaves some sites out.
_MOST_POOLED_ROWS = 120_000
_LEAST_TESTED, _MOST_TESTED = 10, 1000


def backtest(
    table: pd.DataFrame | Mapping[str, pd.DataFrame],
    target: Hashable,
    split: Hashable | list[Hashable],
    task: str,
    n_labels: Iterable[int] = (0, 5, 20, 80),
    time: Hashable = None,
    *,
    groups: Hashable = None,
    weight: Hashable = None,
    exposure: Hashable = None,
    link: str | None = None,
    embed: Mapping[Any, Any] | None = None,
    models_per_group: int = 3,
    families: Sequence[str] | None = None,
    max_sites: int = _MOST_SITES,
    n_jobs: int | None = -1,
    progress: bool = True,
    random_state: Seed = 0,
    min_rows: int = MIN_ROWS,
) -> Backtest:
    """Treat each site of a table in turn as new, and compare the search with simpler methods.

    When a site is tested, no learnware, generalist or pooled model in use has learned from it.

    Parameters
    ----------
    table : DataFrame, or a dict of them
        As for `Market.from_table`, or `Market.from_tables`.
    target, split, task
        As for `Market.from_table`. Each value of `split` is a site.
    n_labels : sequence of int
        The numbers of labelled rows to try. A site is tested on its other rows, and on the same
        ones for each number.
    time : column name, optional
        A column of dates or numbers. The market then learns from the earlier half of all rows. A
        site's labelled rows are its first in the later half, and it is tested on those that follow.
        Sites are then also tested as known ones, on each of the table's last three periods.
    groups : column name, optional
        Rows with the same value in this column are one person's. Unless there is a `time` too, they
        are never split between the labelled rows and the test rows. The column is not a feature.
    max_sites : int
        The most sites to test, drawn at random. All the others still train the market. Up to 12
        sites, the running time is about proportional to this number.
    models_per_group : int
        How many models to train for each site.
    weight, exposure, link, embed, families, n_jobs, progress, random_state, min_rows
        As for `Market.from_table`.
    """
    plan = Plan(families, models_per_group, n_jobs, None, progress).checked()
    if check_count(max_sites, "max_sites") < 2:
        raise ValueError(
            "max_sites must be 2 or more, since one site cannot tell a gain from chance."
        )
    counts, seed = _checked_counts(n_labels), as_seed(random_state)
    roles = roles_of(target, split, time, groups, weight, exposure, ignore=())
    training = Training(task, roles, plan, link, embed, seed, min_rows)
    tables, features = training.prepared(table)
    past, every_site, start = _divided(tables, roles)
    newcomers, n_left_out = _to_test(every_site, roles, counts, max_sites, seed)

    when = "" if time is None else f" in the back-test's training rows, before {start}"
    past = training.with_people(past, features, when)
    space = space_of_tables(past, features, training)
    sites, factors, _ = site_datasets(space, past)
    learnwares, sites = train_sites(space, sites, plan), _thinned(sites, seed)
    classes = space.classes(v for t in tables.values() for v in t[target])
    draws = 1 if time is not None else int(np.clip(_MOST_SITES // len(newcomers), 1, _MOST_DRAWS))
    read, folds = {*features, target}, []
    for first in range(min(len(newcomers), _MOST_FOLDS)):
        held_out = {
            name: _only(newcomers[name], read, roles)
            for name in list(newcomers)[first::_MOST_FOLDS]
        }
        others = {name: data for name, data in sites.items() if name not in held_out}
        theirs = [each for each in learnwares if each.site not in held_out]
        seeds = range(seed, seed + draws)
        folds.append((space, others, factors, theirs, held_out, classes, counts, seeds))

    losses = _losses(
        in_order(play_fold, folds, n_jobs, progress=progress, desc="Testing", unit="fold")
    )
    trial = backtest_of(losses, space.classify, len(every_site), start, columns_table(space.schema))
    if time is None:
        return replace(trial, n_left_out=n_left_out)

    quiet = replace(training, plan=replace(plan, n_jobs=1, progress=False))
    train = partial(market_of, features=features, training=quiet)
    tested = sample_rows(np.array(list(every_site), object), max_sites, seed).tolist()
    periods = [
        (train, earlier, tables, period, tested, classes)
        for period in periods_of(tables, roles)
        if (earlier := _before(tables, roles, period[0]))
    ]
    ahead = in_order(
        play_period, periods, n_jobs, progress=progress, desc="Known sites", unit="origin"
    )
    return replace(trial, n_left_out=n_left_out, known=known_of(sum(ahead, []), space.classify))


def backtest_at_site(
    catalogue: Catalogue,
    rows: Any,
    site: Any,
    n_labels: Iterable[int],
    seed: int,
    time: Hashable,
    groups: Hashable,
) -> Backtest:
    """See `Market.backtest`."""
    counts, name, market = _checked_counts(n_labels), catalogue.site_name(site), catalogue.copy()
    if market.space.roles.target is None:
        raise ValueError("A back-test needs a market that knows its target column.")
    what, task = f"The site {name!r}", market.space.task
    roles = roles_in(market, as_frame(rows, what))
    if time not in (None, roles.time):
        roles = replace(roles, time=time, time_step=0.0)
    roles = replace(
        roles,
        groups=roles.groups if groups is None else groups,
        ignored=tuple(column for column in roles.ignored if column not in (time, groups)),
    )
    table, keys = prepared(rows, task, roles, None, what)
    check_one_site(name, keys)
    _check_testable({name: table}, roles, counts, seed)
    if name not in market.sites:
        warn(
            "unknown-site",
            f"The market has no site named {name!r}, so it is tested as it is. If these rows are "
            f"those of one of its sites, such as {list(market.sites)[:_MOST_NAMED]}, give that "
            "name, since the result would flatter the market.",
        )
    elif len(market.sites) == 1:
        raise ValueError(
            f"{name!r} is the market's only site, so no other site's models can help it."
        )
    else:
        withdraw(market, name)
    renew(market)
    market.space = replace(market.space, roles=roles)
    classes = Classes.joined(table[roles.target], market.labels) if market.space.classify else None
    seeds = range(seed, seed + (1 if roles.time is not None else _MOST_DRAWS))
    losses = _losses(
        [_played(market, {name: table.reset_index(drop=True)}, classes, counts, seeds)]
    )
    return backtest_of(losses, classes is not None, 1, None, columns_table(market.schema))


def _checked_counts(n_labels: Any) -> list[int]:
    counts = list(n_labels) if isinstance(n_labels, Iterable) else [n_labels]
    if not counts or not all(isinstance(n, int | np.integer) and n >= 0 for n in counts):
        raise ValueError(f"n_labels must be whole numbers from 0 up; got {n_labels!r}.")
    return sorted({int(n) for n in counts})


def _divided(tables: Tables, roles: Roles) -> tuple[Tables, dict[str, pd.DataFrame], Any]:
    """Divide the tables at their median time. Without a time, both sides get all rows.

    Returns the market's tables, the rows of each site to test on, and the time that divides them.
    """
    if roles.time is None:
        sites = {n: t.iloc[at] for t in tables.values() for n, at in rows_by_site(t[SITE]).items()}
        return tables, sites, None
    times = {key: roles.values_in(table, "A table")["time"] for key, table in tables.items()}
    start, sites = _middle(pd.concat(times.values()), roles.time), {}
    for key, table in tables.items():
        is_late = np.array(times[key] >= start)
        sites |= {
            name: table.iloc[at[is_late[at]]] for name, at in rows_by_site(table[SITE]).items()
        }
    if not (past := _before(tables, roles, start)):
        raise ValueError(
            f"No site has {LEAST_ROWS} rows before {start}, the median time. A back-test trains "
            "only on the rows before it."
        )
    return past, sites, start


def _before(tables: Tables, roles: Roles, start: Any) -> Tables:
    """The rows before a time, of the sites that then have enough to train on."""
    past = {}
    for key, table in tables.items():
        early = table[np.array(roles.values_in(table, "A table")["time"] < start)]
        if ((sizes := early[SITE].value_counts()) >= LEAST_ROWS).any():
            large = early[SITE].cat.remove_categories(sizes.index[sizes < LEAST_ROWS].tolist())
            past[key] = early.assign(**{SITE: large})
    return past


def _middle(times: pd.Series, name: Hashable) -> Any:
    later = times[times > times.min()]
    if later.empty:
        raise ValueError(f"The time {name!r} has one value, so no row is later than another.")
    return max(times.sort_values().iloc[len(times) // 2], later.min())


def split_site(
    rows: pd.DataFrame, roles: Roles, counts: Sequence[int], seed: int
) -> tuple[list[int], Array, Array]:
    """The label counts that a site's rows allow, the rows to label in order, and those to test."""
    if rows.empty:
        return [], np.zeros(0, int), np.zeros(0, int)
    facts = as_facts(roles.values_in(rows, "A site"))
    blocks = Blocks(len(rows), facts.get("time"), facts.get("groups"))
    labelled, tested = blocks.first_labels(counts, _LEAST_TESTED, seed)
    allowed = [count for count in counts if count <= len(labelled) and len(tested)]
    return allowed, labelled, sample_rows(tested, _MOST_TESTED, seed)


def _to_test(
    sites: dict[str, pd.DataFrame], roles: Roles, counts: list[int], most: int, seed: int
) -> tuple[dict[str, pd.DataFrame], int]:
    """At most so many sites, and the number of others that could have been tested."""
    if len(sites) < 2:
        raise ValueError(
            f"A back-test needs two sites or more, and has only {next(iter(sites))!r}."
        )
    able = _check_testable(sites, roles, counts, seed)
    chosen = np.sort(np.random.default_rng(seed).permutation(len(able))[:most])
    return {able[at]: sites[able[at]] for at in chosen}, len(able) - len(chosen)


def _check_testable(
    sites: dict[str, pd.DataFrame], roles: Roles, counts: list[int], seed: int
) -> list[str]:
    """The sites that have enough rows for some of the counts of labels."""
    spared = {name: split_site(rows, roles, counts, seed)[0] for name, rows in sites.items()}
    able = [name for name in sites if spared[name]]
    if not able:
        raise ValueError(
            f"No site has {counts[0]} rows to label, and {_LEAST_TESTED} more to test"
            f"{' at later times' * (roles.time is not None)}."
        )
    if short := [name for name, own in spared.items() if own != counts]:
        warn(
            "few-rows-to-test",
            f"{'Some' if len(short) < len(sites) else 'All'} sites have too few rows to label "
            f"{counts[-1]} and test {_LEAST_TESTED} more. They were tested with fewer labels or "
            f"not at all: {counted(len(short), 'site')}, "
            f"{'such as ' * (len(short) > _MOST_NAMED)}{short[:_MOST_NAMED]}.",
        )
    return able


def _only(rows: pd.DataFrame, read: set[Hashable], roles: Roles) -> pd.DataFrame:
    """The rows with only the columns that are `read`, or have a role."""
    read = read | set(present_columns(roles.names.values(), rows.columns, "A site").values())
    return rows[[name for name in rows if name in read]].reset_index(drop=True)


def _losses(folds: list[tuple[list[dict[str, Any]], dict[str, str]]]) -> pd.DataFrame:
    rows = [row for own, _ in folds for row in own]
    failures = [f"{name!r}: {why}" for _, own in folds for name, why in own.items()]
    if not rows:
        raise ValueError(f"No site could be tested. {failures[0]}")
    for failure in failures:
        warn("untested-site", f"Could not test the site {failure}")
    return pd.DataFrame(rows)


def _thinned(sites: Mapping[str, Dataset], seed: int) -> dict[str, Dataset]:
    """The sites, each sampled at one rate, so that no fold is sent rows that it would not read."""
    share = min(_MOST_POOLED_ROWS / sum(map(len, sites.values())), 1.0)
    rng, kept = np.random.default_rng(seed), {}
    for name, data in sites.items():
        at = np.sort(rng.permutation(len(data))[: int(np.ceil(share * len(data)))])
        kept[name] = data.take(at).without_frame()
    return kept


def play_fold(
    space: Space,
    others: dict[str, Dataset],
    factors: dict[str, float],
    learnwares: list[Learnware],
    newcomers: dict[str, pd.DataFrame],
    classes: Classes | None,
    n_labels: Sequence[int],
    seeds: Sequence[int],
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """One fold's losses, and its failures by site. The market is made of the `others` alone."""
    if not others:
        return [], dict.fromkeys(newcomers, "no other site has rows to learn from")
    with one_thread(), warnings.catch_warnings(action="ignore", category=UserWarning):
        generalist = pooled_generalist(space, others, factors, learnwares)[0]
        market = stocked(space, learnwares, generalist)
    return _played(market, newcomers, classes, n_labels, seeds)


def _played(
    market: Catalogue,
    newcomers: dict[str, pd.DataFrame],
    classes: Classes | None,
    n_labels: Sequence[int],
    seeds: Sequence[int],
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    records, failures, space = [], {}, market.space
    with one_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a held-out site is often unlike the others
        if by_owner(market, None) is None:
            find_anchors(market)
        for name, rows in newcomers.items():
            try:
                trials = (_trial(market, rows, space.roles, classes, n_labels, s) for s in seeds)
                records += [{"group": name} | record for trial in trials for record in trial]
            except ValueError as error:
                failures[name] = str(error)
    return records, failures


def _trial(
    market: Catalogue,
    rows: pd.DataFrame,
    roles: Roles,
    classes: Classes | None,
    n_labels: Sequence[int],
    seed: int,
) -> Iterator[dict[str, Any]]:
    """Each method's mean squared error or log loss, from the very fit that a search makes.

    Each record's `size` gives its loss a scale: the mean absolute target, or the accuracy.
    """
    counts, labelled, tested = split_site(rows, roles, n_labels, seed)
    X, y = rows.drop(columns=[roles.target]), rows[roles.target].to_numpy()
    X_test, targets = X.iloc[tested], as_targets(y[tested], classes)
    weights = as_facts(roles.values_in(X_test, "A site")).get("weight")
    loss_name, read = None if classes is None else "log", dict[str, Dataset]()
    for count in counts:
        given = X.iloc[labelled[:count]], y[labelled[:count]], {"X_unlabelled": X_test}
        # The methods share one view of the market, so each model runs once.
        view = align(market, *given, fills=True, loss=loss_name)
        (retrieval := Retrieval(view, default_budget(len(market)))).explore()
        for method in [MARKET, CONSTANT, POOLED, LOCAL, ADAPTED][: 5 if count else 3]:
            if method in (POOLED, ADAPTED) and market.generalist is None:
                continue
            model = fit_candidates(retrieval, method)
            if (key := model.schema.key) not in read:
                read[key] = rows_to_predict(model, X_test)
            loss, size = loss_of(comparable(model, read[key], classes), targets, weights)
            yield {"n_labels": count, "method": NAMES[method], "loss": loss, "size": size}

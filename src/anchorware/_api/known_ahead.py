"""The back-test of known sites: from several origins, a market predicts what comes next."""

import warnings
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from .._catalog import Catalogue
from .._data import (
    SITE,
    Classes,
    Roles,
    Tables,
    are_recent,
    as_facts,
    as_targets,
    is_date,
    rows_by_site,
)
from .._select import known_site, rows_to_predict
from .._util import Array, one_thread
from .standings import MARKET, RECENT_MEAN, YEAR_EARLIER, comparable, loss_of

_N_ORIGINS = 3
# A period lasts about a month, and no longer than this share of all times.
_LONGEST_SHARE = 1 / 12
_DAY = 86_400.0


def periods_of(tables: Tables, roles: Roles) -> list[tuple[Any, Any]]:
    """The first and last time of each of the latest few periods."""
    every = pd.concat(roles.values_in(table, "A table")["time"] for table in tables.values())
    times = every.drop_duplicates().sort_values()
    length = _LONGEST_SHARE * len(times)
    if is_date(times):
        length = min(length, (times > times.iloc[-1] - pd.Timedelta(days=28)).sum())
    length = max(int(length), 1)
    ends = range(len(times), max(len(times) - _N_ORIGINS * length, len(times) // 2), -length)
    return [(times.iloc[end - length], times.iloc[end - 1]) for end in ends]


def play_period(
    train: Callable[[Tables], Catalogue],
    past: Tables,
    tables: Tables,
    period: tuple[Any, Any],
    tested: Collection[str],
    classes: Classes | None,
) -> list[dict[str, Any]]:
    """Each method's loss at the `tested` sites in one period, having learned from the `past`."""
    records = []
    with one_thread(), warnings.catch_warnings(action="ignore", category=UserWarning):
        market = train(past)
        roles = market.space.roles
        for table in tables.values():
            for name, at in rows_by_site(table[SITE]).items():
                rows = table.iloc[at]
                times = roles.values_in(rows, "A site")["time"]
                before, now = (
                    rows[np.array(times < period[0])],
                    rows[np.array(times.between(*period))],
                )
                if name in tested and name in market.sites and len(now):
                    outputs = {MARKET: _of_market(market, name, now, classes)}
                    outputs |= _of_rivals(before, now, roles, classes)
                    truth = as_targets(now[roles.target].to_numpy(), classes)
                    weights = as_facts(roles.values_in(now, "A site")).get("weight")
                    records += [
                        {"group": name, "method": method, "loss": loss_of(own, truth, weights)[0]}
                        for method, own in outputs.items()
                    ]
    return records


def _of_market(market: Catalogue, name: str, rows: pd.DataFrame, classes: Classes | None) -> Array:
    model = known_site(market, market.sites[name])
    return comparable(model, rows_to_predict(model, rows.drop(columns=SITE)), classes)


def _of_rivals(
    before: pd.DataFrame, now: pd.DataFrame, roles: Roles, classes: Classes | None
) -> dict[str, Array]:
    """The recent mean and, where there is one, the value of a year earlier.

    Rows of one time that differ in their text, such as products, each get their own.
    """
    old, new = (as_facts(roles.values_in(rows, "A site")) for rows in (before, now))
    exposure = pd.Series(old.get("exposure", np.ones(len(before))))
    targets = pd.DataFrame(as_targets(before[roles.target].to_numpy(), classes))
    texts = before.drop(columns=[SITE, roles.target, roles.time]).select_dtypes(
        exclude=["number", "bool", "datetime"]
    )
    keys = [*texts] if len(np.unique(old["time"])) < len(before) else []
    kinds = pd.concat([before, now]).groupby([SITE, *keys], dropna=False, observed=True).ngroup()
    old_kinds, new_kinds = np.split(kinds.to_numpy(), [len(before)])

    def means(is_used: Array, by: list[Array], wanted: list[Array], otherwise: Array) -> Array:
        cells = [own[is_used] for own in by]
        totals, sizes = (own[is_used].groupby(cells).sum() for own in (targets, exposure))
        at = totals.index.get_indexer(pd.MultiIndex.from_arrays(wanted) if by[1:] else wanted[0])
        # For classes, the broader guess counts as one more row, so that no chance is 0.
        more, (totals, sizes) = (
            1.0 * (classes is not None),
            (o.to_numpy()[at] for o in (totals, sizes)),
        )
        found = (totals + more * otherwise) / (sizes[:, None] + more)
        return np.where(at[:, None] < 0, otherwise, found)

    times = np.unique(old["time"])
    is_recent = are_recent(old["time"], len(np.unique(new["time"])))
    recent = np.tile(targets.sum() / exposure.sum(), (len(now), 1))
    for by, wanted in ((0 * old_kinds, 0 * new_kinds), (old_kinds, new_kinds)):
        recent = means(is_recent, [by], [wanted], recent)
    rivals = {RECENT_MEAN: recent}
    # 364 days keep the weekday, and lie nearest to the same day of a month.
    then = new["time"] - 364 * _DAY
    if roles.time_is_date and then.max() + roles.time_step / 2 > times[0]:
        nearest = times[pd.Index(times).get_indexer(then, "nearest")]
        then = np.where(np.abs(nearest - then) <= roles.time_step / 2, nearest, np.nan)
        every = np.ones(len(before), bool)
        rivals[YEAR_EARLIER] = means(every, [old_kinds, old["time"]], [new_kinds, then], recent)
    return {
        name: own * new.get("exposure", np.ones(len(now)))[:, None] for name, own in rivals.items()
    }

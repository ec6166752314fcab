"""Predicting a month ahead from six origins: known sites, new sites and forecasters."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anchorware import Market, Predictor
from anchorware._util import one_thread

from ..evaluation.scenario import AUTO, Row
from ..evaluation.sites import KNOWN_SITE, MODELS_OF_A_SITE, NEW_SITE
from ..stages.stage import Rows, Stage
from ..versions import SEARCH
from . import forecasters
from .calendars import CALENDARS

RECENT_MEAN, YEAR_EARLIER, WITH_LAGS = "Recent mean", "A year earlier", "LightGBM with lags"
N_ORIGINS, _MOST_SITES, _NEW_SHARE, _LEAST_LABELS, _LEAST_PAST = 6, 70, 0.2, 4, 24


@dataclass(frozen=True)
class Ahead(Stage):
    """At each origin, everything is trained again on the rows before it.

    The origins are the table's last six months. For `tuning` they lie a year earlier or, in a table
    too short for that, have other sites. A new site's labels are its last month, or four rows.
    """

    dataset: str
    tuning: bool | None = None

    name, version, unit = "ahead", SEARCH, ("origin",)

    @property
    def file(self) -> str:
        return f"{self.name}/{self.dataset}"

    @property
    def labels(self) -> dict[str, str]:
        return {"data": CALENDARS[self.dataset].title}

    def paths(self) -> list[Path]:
        return CALENDARS[self.dataset].paths()

    def tasks(self, *needed: pd.DataFrame) -> range:
        return range(N_ORIGINS)

    def rows(self, task: int, *needed: pd.DataFrame) -> Rows:
        past, future, new = self.divided(task)
        with one_thread(), warnings.catch_warnings(action="ignore", category=UserWarning):
            rows = [*self.measured(past, future, new)]
        return [{"origin": task} | row for row in rows]

    def divided(self, origin: int) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
        """The rows before an origin, the month after it, and the sites that are new."""
        calendar = CALENDARS[self.dataset]
        table = calendar.read().sort_values("date", kind="stable")
        dates = np.sort(table["date"].unique())
        sites = np.random.default_rng(0).permutation(sorted(table["site"].unique())).tolist()
        if self.tuning and len(dates) > 2 * calendar.year:
            dates = dates[: -calendar.year]
        elif self.tuning:
            sites = sites[_MOST_SITES:]
        sites, last = sites[:_MOST_SITES], len(dates) - calendar.month
        first = max(last - (N_ORIGINS - 1) * calendar.month, _LEAST_PAST)
        at = int(np.linspace(first, last, N_ORIGINS)[origin])
        table = table[table["site"].isin(sites) & (table["date"] <= dates[at + calendar.month - 1])]
        is_past = table["date"] < dates[at]
        return table[is_past], table[~is_past], sites[: int(_NEW_SHARE * len(sites))]

    def measured(self, past: pd.DataFrame, future: pd.DataFrame, new: list[str]) -> Iterator[Row]:
        known, n_labels = (
            past[~past["site"].isin(new)],
            max(CALENDARS[self.dataset].month, _LEAST_LABELS),
        )
        market = Market.from_table(
            known,
            "y",
            "site",
            "regression",
            time="date",
            n_jobs=1,
            progress=False,
            **MODELS_OF_A_SITE,
        )
        for site, rows in future.groupby("site"):
            X, labelled = rows.drop(columns=["site", "y"]), past[past["site"] == site][-n_labels:]
            predictor: Predictor
            if site in new:
                predictor = market.search(
                    labelled[X.columns], labelled["y"], X_unlabelled=X
                ).predictor
            else:
                predictor = market.site(site)
            found = predictor.check(X, rows["y"])
            figures = {"loss": found.loss, "expected": found.expected, "covered": found.coverage}
            yield {
                "site": site,
                "kind": NEW_SITE if site in new else KNOWN_SITE,
                "method": AUTO,
            } | figures


@dataclass(frozen=True)
class Forecasters(Ahead):
    """The rivals, on the known sites."""

    name, version = "forecasters", 1

    def measured(self, past: pd.DataFrame, future: pd.DataFrame, new: list[str]) -> Iterator[Row]:
        calendar, every = (
            CALENDARS[self.dataset],
            pd.concat([past, future]).query("site not in @new"),
        )
        panel = every.pivot(index="date", columns="site", values="y")
        before, truth = panel[: -calendar.month], panel[-calendar.month :]
        columns = every.set_index(["date", "site"]).drop(columns="y")
        forecasts: dict[str, Any] = {
            RECENT_MEAN: forecasters.recent_mean(before, len(truth), calendar),
            YEAR_EARLIER: forecasters.year_earlier(before, len(truth), calendar),
            WITH_LAGS: forecasters.with_lags(before, columns, len(truth), calendar),
        }
        for method, forecast in forecasts.items():
            for site, loss in (((truth - forecast) ** 2).mean() ** 0.5).dropna().items():
                yield {"site": site, "kind": KNOWN_SITE, "method": method, "loss": loss}


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """By table: our loss over each rival's, the coverage, and the expected over the real error.

    A site's errors are root mean squares over all origins. A loss is the mean of the sites' errors.
    """
    squares = results.assign(loss=results["loss"] ** 2, expected=results["expected"] ** 2)
    by_site = squares.groupby(["data", "kind", "method", "site"], sort=False)
    errors = by_site[["loss", "expected"]].mean().sort_index() ** 0.5
    losses = (
        errors["loss"].xs(KNOWN_SITE, level="kind").groupby(["data", "method"]).mean().unstack()
    )
    ours = errors.xs(AUTO, level="method")
    parts = {
        "loss": losses.rdiv(losses[AUTO], axis=0)[[RECENT_MEAN, YEAR_EARLIER, WITH_LAGS]],
        "covered": results.query("method == @AUTO")
        .groupby(["data", "kind"])["covered"]
        .mean()
        .unstack(),
        "expected": (ours["expected"] / ours["loss"]).groupby(["data", "kind"]).median().unstack(),
    }
    return pd.concat(parts, axis=1)

"""The whole job beside `learnware`: stock a market, search it, and predict."""

import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import lightgbm
import pandas as pd
from contest import Contest
from lines import table
from peer import Peer
from scipy.stats import gmean

import anchorware as aw
from anchorbook.evaluation.users import REPORTED, TUNING
from anchorbook.insides import distilled, with_generalist, without
from anchorbook.study.markets import Study
from anchorbook.study.summary import paired_ratio
from anchorbook.timing import processor_timed
from anchorware._util import three_digits

DATASETS, N_LABELS = ("flights", "air", "covertype"), (0, 20, 80)
OURS, SELECTOR, AVERAGING, ALIGNING = "Anchorware", "Job selector", "Averaging", "Heterogeneous"
_STEPS = ["stocking", "searching", "predicting"]
Use = tuple[str, int]  # a reuser, and a count of labels


class Setting(NamedTuple):
    """`choice` is a way to find a mixture, or a count of nearest learnwares."""

    gamma: float
    epochs: int | None
    choice: str | int


_GRID = [Setting(g, None, c) for g, c in product((0.02, 0.1, 0.5), ("greedy", "auto", 3, 10))]
_PATCHY_GRID = [Setting(0.1, epochs, c) for epochs, c in product((0, 10), ("greedy", 1, 5))]


class _Theirs:
    """`learnware` in one contest. It stocks a market for each gamma or mapping once."""

    def __init__(self, peer: Peer, contest: Contest) -> None:
        self._peer, self._contest = peer, contest
        self._stocking: dict[tuple[float, int | None], float] = {}

    def serve(self, user: dict[str, Any], setting: Setting, uses: list[Use]) -> Iterator[dict]:
        contest, market = self._contest, (setting.gamma, setting.epochs)
        if market not in self._stocking:
            self._stocking[market] = self._peer("stock", contest.sites, contest.n_classes, *market)
        searching, answers = self._peer("serve", user, market, setting.choice, uses)
        for use, (predictions, predicting) in zip(uses, answers, strict=True):
            seconds = self._stocking[market], searching, predicting
            yield _row(use, contest.loss(user, predictions), seconds)

    def tuned(self) -> dict[Use, Setting]:
        """For each reuser and count of labels, the setting that suits the tuning users best."""
        if self._contest.is_patchy:
            ranked = self._ranked(_PATCHY_GRID, list(product([ALIGNING], N_LABELS)))
        else:
            uses = [
                *product(["Best single"], N_LABELS),
                *product(["Feature augment"], N_LABELS[1:]),
            ]
            ranked = self._ranked(_GRID, [*uses, (AVERAGING, 0)])
            # The selector takes seconds for each user, so it tries only the likeliest settings.
            mixtures = [setting for setting in ranked[AVERAGING, 0] if setting.choice != 10]
            ranked |= self._ranked(mixtures[:2], [(SELECTOR, 0)])
        return {use: settings[0] for use, settings in ranked.items()}

    def _ranked(self, grid: list[Setting], uses: list[Use]) -> dict[Use, list[Setting]]:
        rows = pd.DataFrame(
            row | {"place": place}
            for place, setting in enumerate(grid)
            for user in self._contest.users(TUNING)[::2]
            for row in self.serve(user, setting, uses)
        )
        losses = rows.groupby(["method", "labels", "place"])["loss"].mean()
        return {use: [grid[place] for place in losses[use].sort_values().index] for use in uses}


def _row(use: Use, loss: float, seconds: Iterable[float]) -> dict[str, Any]:
    steps = dict(zip(_STEPS, seconds, strict=True))
    return {"method": use[0], "labels": use[1], "loss": loss, **steps}


def _stock(contest: Contest, models: list[lightgbm.Booster]) -> aw.Market:
    market = aw.Market(contest.reference, contest.study.data.task, scale=False, min_rows=1)
    for site, model in zip(contest.sites, models, strict=False):
        X = pd.DataFrame(site["X"], columns=site["columns"])
        market.add(model, X, site["name"], classes=site["classes"])
    market.recluster()  # so that the generalist knows every site
    return market


def _ours(contest: Contest, market: aw.Market, user: dict[str, Any], stocking: float) -> list[dict]:
    if user["withheld"]:
        market = without(market, set(user["withheld"]) & set(market.table["name"]))
        market = with_generalist(market, distilled(market))
    X, X_test = (pd.DataFrame(user[part], columns=user["columns"]) for part in ("X", "X_test"))
    rows = []
    for n in N_LABELS:
        search = partial(market.search, X[:n], user["y"][:n], X_unlabelled=X[n:])
        found, searching = processor_timed(search if n else partial(market.search, X))
        predictions, predicting = processor_timed(partial(found.predict, X_test))
        seconds = stocking, searching, predicting
        rows.append(_row((OURS, n), contest.loss(user, predictions), seconds))
    return rows


def _hold(peer: Peer, contest: Contest) -> pd.DataFrame:
    """A row for each reported user, method and count of labels."""
    theirs, uses_of = _Theirs(peer, contest), dict[Setting, list[Use]]()
    for use, setting in theirs.tuned().items():
        uses_of.setdefault(setting, []).append(use)
    models = [lightgbm.Booster(model_str=site["model"]) for site in contest.sites]
    users, rows = contest.users(REPORTED), []
    _ours(contest, _stock(contest, models[:3]), users[0], 0.0)  # loads the compiled code
    market, stocking = processor_timed(partial(_stock, contest, models))
    for user in users:
        rows += _ours(contest, market, user, stocking)
        for setting, uses in uses_of.items():
            rows += theirs.serve(user, setting, uses)
    for row in [row for row in rows if row["method"] in (AVERAGING, SELECTOR)]:
        rows += [row | {"labels": n} for n in N_LABELS[1:]]  # these two read no label
    return pd.DataFrame(rows).assign(data=contest.study.title, sites=len(market))


def _loss_table(rows: pd.DataFrame) -> str:
    methods, lines, ratios = list(rows["method"].unique()), [], {}
    for (data, n), part in rows.groupby(["data", "labels"], sort=False):
        losses = part.groupby("method")["loss"].mean()
        ours, best = (part[part["method"] == m] for m in (OURS, losses.drop(OURS).idxmin()))
        ratios[data, n], low, high = paired_ratio(ours["loss"], best["loss"])
        cells = losses.map(three_digits)
        cells[losses.idxmin()] = f"**{cells[losses.idxmin()]}**"
        verdict = f"{ratios[data, n]:.2f} ({low:.2f} to {high:.2f})"
        lines.append([f"{data}, {n}", verdict, *cells.reindex(methods, fill_value="")])
    means = pd.Series(ratios).groupby(lambda key: key[1] > 0).agg(gmean)
    return table(lines, ["Data, labels", "Ours over its best", *methods]) + (
        f"\n\nAs a geometric mean, our loss is {means[True]:.2f} of its best reuser's with labels, "
        f"and {means[False]:.2f} without."
    )


def _time_table(rows: pd.DataFrame) -> str:
    groups = rows.groupby(["data", "labels", "method"], sort=False)
    times = groups[[*_STEPS, "loss"]].mean()
    times["all"] = times["stocking"] + groups.size() * (times["searching"] + times["predicting"])
    ratios = []
    for _, part in times.groupby(["data", "labels"]):
        part = part.droplevel(["data", "labels"])
        ratios.append(part["all"][part["loss"].drop(OURS).idxmin()] / part["all"][OURS])
    most = times.xs(N_LABELS[-1], level="labels")
    lines = [
        [f"{data}: {method}", f"{row['stocking']:.1f}"]
        + [f"{row['searching']:.2f}", f"{row['predicting']:.2f}", f"{row['all']:.0f}"]
        for data in rows["data"].unique()
        for method, row in most.loc[data].iterrows()
    ]
    heads = ["Seconds, with 80 labels", "Stocking", "A search", "Predicting", "All users"]
    return table(lines, heads) + (
        f"\n\nWith its reuser of least loss, the whole job takes `learnware` {gmean(ratios):.1f} "
        f"times as long as it takes us: from {min(ratios):.1f} to {max(ratios):.1f}, by data "
        "set and count of labels."
    )


def measure(peer: Peer, is_patchy: bool) -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of copied rows, and of lacking columns
        rows = pd.concat(_hold(peer, Contest(Study(name), is_patchy)) for name in DATASETS)
    sites = ", ".join(f"{data} {n}" for data, n in rows.groupby("data")["sites"].first().items())
    return f"{_loss_table(rows)} The markets' sizes are: {sites}.\n\n{_time_table(rows)}"

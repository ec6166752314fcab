"""The result of a back-test: each method's standing, and the sentence that follows from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from .. import _select
from .._data import TASKS, Classes, Dataset, find_columns
from .._select import SiteModel
from .._util import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    Array,
    check_choice,
    counted,
    in_full,
    in_ten,
    narrow_figure,
    roughly,
    three_digits,
)
from ..core.learnwares import LOSSES

# These are the methods' names in a back-test's table, by their names in `Market.search`.
MARKET = "market"
CONSTANT = "constant"
POOLED = "pooled"
LOCAL = "local"
ADAPTED_POOLED = "adapted pooled"
RECENT_MEAN, YEAR_EARLIER = "recent mean", "a year earlier"
_KNOWN_RIVALS = {
    RECENT_MEAN: "each site's recent mean",
    YEAR_EARLIER: "the same period a year earlier",
}
NAMES = {
    _select.MARKET: MARKET,
    _select.CONSTANT: CONSTANT,
    _select.POOLED: POOLED,
    _select.LOCAL: LOCAL,
    _select.ADAPTED: ADAPTED_POOLED,
}
_STYLES: dict[str, dict[str, Any]] = {
    MARKET: {"color": GREEN, "marker": "o", "lw": 2.2, "zorder": 3},
    POOLED: {"color": ORANGE, "marker": "s", "ls": "--"},
    ADAPTED_POOLED: {"color": ORANGE, "marker": "D"},
    LOCAL: {"color": BLUE, "marker": "^"},
    CONSTANT: {"color": GREY, "marker": "x", "ls": ":"},
}
# The simplest comes first, since of two that do equally well it is the one to use.
RIVALS = {
    CONSTANT: "always guessing the average",
    POOLED: "one pooled model",
    LOCAL: "training on the site's own rows",
    ADAPTED_POOLED: "one pooled model that is adapted to the site",
}
# A gain under _NEGLIGIBLE is not worth a more complex method. One over _PROMISING is reported even
# if it is uncertain.
_NEGLIGIBLE, _PROMISING = 0.02, 0.05
_TONES = {"Yes": "good", "Unclear": "careful", "No": "bad"}
# One site that a method predicts perfectly must not decide a geometric mean.
_LEAST_SHARE_OF_MEDIAN = 1e-3
_LEAST_PROBABILITY = 1e-4  # so that the log loss is finite


class Verdict(NamedTuple):
    """The back-test's answer for one number of labels. `word` says if the market is worth it.

    `method` is the one to use, and `scale` says how far off it was.
    """

    n_labels: int
    word: str
    reason: str
    method: str
    scale: str = ""

    @property
    def tone(self) -> str:
        return _TONES[self.word]

    @property
    def condition(self) -> str:
        labels = counted(self.n_labels, "labelled row") if self.n_labels else "no labelled rows"
        return f", for a new site with {labels}"

    @property
    def option(self) -> list[str]:
        return [] if self.method == MARKET else ["--method", self.method.split()[0]]

    @property
    def step(self) -> str:
        if self.method != MARKET:
            return f"Predict by {RIVALS[self.method].replace('one ', 'using one ', 1)}."
        if self.word == "Yes":
            return "Use the market."
        return "Use the market for now, and test again when you have more sites."

    @property
    def advice(self) -> str:
        return self.step + (f" Its option is {' '.join(self.option)}." if self.option else "")

    def __str__(self) -> str:
        return f"{self.word}{self.condition}. {self.reason} {self.advice}"


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """The result of `backtest`. Print it to see whether a market would help.

    Attributes
    ----------
    table : DataFrame
        The `loss` of each `method`, for each held-out site (`group`) and each `n_labels`. The loss
        is the root mean squared error or, for classification, the log loss. The method "market" is
        the default search. Its rivals are the search's methods "constant", "pooled" and, given
        labels, "local" and "adapted", which is called "adapted pooled" here.
    columns : DataFrame
        The columns that the models read, as in `Market.columns`.
    known : DataFrame or None
        With a time, the `loss` of each `method` at each site (`group`) as a known one, over the
        last three periods. The rivals of "market" are "recent mean" and "a year earlier".
    n_left_out : int
        How many more sites a larger `max_sites` would have tested.
    """

    __module__ = "anchorware"  # so that a pickle names the class as users do

    table: pd.DataFrame
    _classify: bool
    _n_sites: int
    _start: Any
    _sizes: Any = None  # these give the losses a scale, by method and n_labels
    columns: pd.DataFrame | None = None
    known: pd.DataFrame | None = None
    n_left_out: int = 0

    @classmethod
    def combine(cls, tables: Iterable[pd.DataFrame], task: str) -> "Backtest":
        """Make one result from the back-tests that the sites ran themselves.

        `tables` holds the `table` of each site's `Market.backtest`. All must be for this `task`.
        """
        columns = ["group", "n_labels", "method", "loss"]
        parts = [
            table[find_columns(columns, table.columns, "A table of losses")] for table in tables
        ]
        if not parts:
            raise ValueError("There are no tables of losses. At least one is needed.")
        table = pd.concat([part.set_axis(columns, axis=1) for part in parts], ignore_index=True)
        numbers = table[["n_labels", "loss"]].apply(pd.to_numeric, errors="coerce")
        is_sound = (
            numbers.ge(0).all(axis=1)
            & np.isfinite(numbers["loss"])
            & table["method"].isin(NAMES.values())
        )
        if not is_sound.all():
            raise ValueError(
                f"A back-test never gives the row {table[~is_sound].iloc[0].tolist()}."
            )
        table = table.assign(group=table["group"].astype(str), **numbers)
        if (twice := table["group"][table.duplicated(columns[:3])]).size:
            raise ValueError(f"The losses of the site {twice.iloc[0]!r} are given twice.")
        methods = table.groupby(columns[:2])["method"].agg(set)
        if not (is_whole := methods.map({MARKET, CONSTANT}.issubset)).all():
            raise ValueError(f"Some losses of the site {is_whole.idxmin()[0]!r} are missing.")
        classify = check_choice(task, "task", TASKS) == "classification"
        return cls(table, classify, table["group"].nunique(), None)

    @property
    def measure(self) -> str:
        """What the loss is called: "typical error" or "log loss"."""
        return "log loss" if self._classify else "typical error"

    @property
    def n_sites(self) -> int:
        """How many sites the table has, tested or not."""
        return self._n_sites

    @property
    def start(self) -> Any:
        """With a time, the moment before which the market learned. Otherwise None."""
        return self._start

    @property
    def methods(self) -> list[str]:
        """The methods that were tested: the market, and then its rivals from the simplest on."""
        return [method for method in (MARKET, *RIVALS) if (self.table["method"] == method).any()]

    def by_method(self) -> pd.DataFrame:
        """By method and n_labels: the `loss` and the market's `gain`, with 90% intervals.

        The loss's interval excludes the variation in sites' difficulty, which all methods share.
        """
        rows = {}
        logs = self.table.assign(loss=_logs(self.table))
        for count, part in logs.groupby("n_labels"):
            sites = part.pivot(index="group", columns="method", values="loss")
            hardness = sites.mean(axis=1) - sites.mean(axis=None)
            for method, own in sites.items():
                loss, ratio = _mean(own - hardness), _mean(sites[MARKET] - own)
                rows[method, count] = [*loss, *(1 - ratio[[0, 2, 1]]), own.count()]
        names = ["loss", "low", "high", "gain", "least_gain", "most_gain", "sites"]
        return pd.DataFrame(rows, index=names).T.rename_axis(["method", "n_labels"])

    def verdicts(self) -> list[Verdict]:
        """A verdict for each number of labels, the smallest first. Each prints as a sentence."""
        verdicts = []
        for count, part in self.by_method().groupby("n_labels"):
            verdict = _verdict(int(count), standings := part.droplevel(1))
            if self._sizes is not None:
                verdict = verdict._replace(scale=self._scale(verdict, standings))
            verdicts.append(verdict)
        return verdicts

    def answers(self) -> list[str]:
        """The verdicts as text. If they all agree, one sentence stands for them."""
        first, *others = verdicts = self.verdicts()
        if not others or any((v.word, v.method) != (first.word, first.method) for v in others):
            return list(map(str, verdicts))
        counts = ", ".join(str(v.n_labels) for v in verdicts[:-1]) + f" or {others[-1].n_labels}"
        reason, losses = "", self.by_method()["loss"].unstack("n_labels")
        if first.method == MARKET:
            gains = 1 - losses.loc[MARKET] / losses.drop(MARKET).min()
            shares = " to ".join(
                dict.fromkeys(f"{gain:.0%}" for gain in (gains.min(), gains.max()))
            )
            reason = f": the market's errors were {shares} smaller than those of the next best way"
            reason += ", which may be chance" * (first.word != "Yes")
        return [f"{first.word}, for a new site with {counts} labelled rows{reason}. {first.advice}"]

    def known_answer(self) -> tuple[str, str] | None:
        """With a time: "Yes", "Unclear" or "No" for known sites, and a sentence that says why."""
        if self.known is None:
            return None
        logs = self.known.assign(loss=_logs(self.known))
        sites = logs.pivot(index="group", columns="method", values="loss")
        # A site with no year of history has only its recent mean.
        rivals = sites.drop(columns=MARKET).apply(lambda own: own.fillna(sites[RECENT_MEAN]))
        ratio, _, high = _mean(sites[MARKET] - rivals[best := rivals.mean().idxmin()])
        word = "No" if ratio > 1 - _NEGLIGIBLE else "Yes" if high < 1 else "Unclear"
        gap = f"{abs(ratio - 1):.0%} {'smaller' if ratio < 1 else 'larger'}"
        reason = f"the market's errors were {gap} than those of the best simple way, which is"
        return word, f"{word}, for known sites: {reason} {_KNOWN_RIVALS[best]}."

    def _scale(self, verdict: Verdict, standings: pd.DataFrame) -> str:
        sizes = self._sizes.xs(verdict.n_labels, level="n_labels")
        way = "the market" if verdict.method == MARKET else RIVALS[verdict.method]
        if self._classify:
            ours, usual = in_ten(sizes[verdict.method], sizes[CONSTANT])
            return (
                f"With {way}, the likeliest outcome was right for {ours}, against {usual} by "
                "always saying the commonest one."
            )
        error, usual = roughly(standings.at[verdict.method, "loss"]), roughly(sizes[MARKET])
        return (
            f"With {way}, predictions were about {error} off, on a typical value of about {usual}."
        )

    def plot(self) -> Any:
        """Draw each method's loss against the number of labels; return the matplotlib figure."""
        return _curves(self.by_method(), self.measure)

    def __repr__(self) -> str:
        typical = self.by_method()["loss"].unstack("n_labels").loc[self.methods]
        body = typical.rename_axis(index=None, columns="labels")
        sites = counted(self.table["group"].nunique(), "held-out site")
        left_out = f"{counted(self.n_left_out, 'site')} {'was' if self.n_left_out == 1 else 'were'}"
        return "\n".join(
            [
                *self.answers(),
                *(self.known_answer() or ())[1:],
                f"{self.measure.capitalize()}, as a geometric mean over {sites}:",
                body.to_string(float_format=three_digits, na_rep="-"),
                *[f"{left_out} left out. To test more, raise --max-sites, or max_sites."]
                * bool(self.n_left_out),
            ]
        )


def backtest_of(
    losses: pd.DataFrame, classify: bool, n_sites: int, start: Any, columns: Any = None
) -> Backtest:
    """The result, from each method's loss and size in each draw of labels at each site."""
    keys = ["group", "n_labels", "method"]
    means = losses.groupby(keys, as_index=False).mean()
    means["loss"] = means["loss"] if classify else means["loss"] ** 0.5
    # Like the losses, sizes are averaged in logarithms. Shares of right classes need not be.
    sizes = means["size"] if classify else np.log(means["size"].where(means["size"] > 0))
    sizes = sizes.groupby([means["method"], means["n_labels"]]).mean()
    sizes = sizes if classify else np.exp(sizes)
    return Backtest(means[[*keys, "loss"]], classify, n_sites, start, sizes, columns)


def known_of(records: list[dict[str, Any]], classify: bool) -> pd.DataFrame | None:
    """Each method's loss at each known site, from its records of several periods, if any."""
    if not records:
        return None
    losses = pd.DataFrame(records).groupby(["group", "method"])["loss"].agg(["mean", "size"])
    # A rival that could not predict all of a site's periods is not compared there.
    losses = losses[losses["size"] == losses["size"].groupby("group").transform("max")]
    return (losses["mean"] ** (1 if classify else 0.5)).rename("loss").reset_index()


def comparable(model: SiteModel, data: Dataset, classes: Classes | None) -> Array:
    """A model's outputs in the target's unit or, for classes, with a column for each of these."""
    outputs = model.outputs(data, {}) * data.fact("exposure", 1.0)[:, None]
    return outputs if classes is None else classes.spread(outputs, np.asarray(model.labels))


def loss_of(outputs: Array, targets: Array, weights: Array | None) -> tuple[float, float]:
    """The mean squared error or the log loss, and its scale: the mean target, or the accuracy."""
    if targets.shape[1] == 1:
        losses, sizes = LOSSES["squared"](outputs, targets), np.abs(targets[:, 0])
    else:
        chances = np.maximum(outputs, _LEAST_PROBABILITY)
        losses = LOSSES["log"](chances / chances.sum(axis=1, keepdims=True), targets)
        sizes = 1 - LOSSES["zero-one"](chances, targets)
    return float(np.average(losses, weights=weights)), float(np.average(sizes, weights=weights))


def _logs(table: pd.DataFrame) -> pd.Series:
    least = _LEAST_SHARE_OF_MEDIAN * table.groupby("group")["loss"].transform("median")
    return np.log(table["loss"].clip(lower=least).clip(lower=np.finfo(float).tiny))


def _mean(logs: pd.Series) -> np.ndarray:
    """The geometric mean, and the ends of Student's 90% interval for it."""
    reach = special.stdtrit(logs.count() - 1, 0.95) * logs.sem()
    with np.errstate(over="ignore"):
        return np.exp(logs.mean() + np.array([0.0, -reach, reach]))


def _verdict(n_labels: int, standings: pd.DataFrame) -> Verdict:
    rivals = standings.loc[[method for method in RIVALS if method in standings.index]]
    best = rivals.loc[rivals["loss"].idxmin()]
    lead = f"The market's errors were {best['gain']:.0%} smaller than those of the next best way"
    lead += f", which is {RIVALS[best.name]}."
    sites = counted(int(best["sites"]), "site")
    if best["gain"] >= _NEGLIGIBLE and best["least_gain"] > 0:
        gains = f"{best['least_gain']:.0%} and {best['most_gain']:.0%}"
        return Verdict(
            n_labels, "Yes", f"{lead} The true gain probably lies between {gains}.", MARKET
        )
    if best["gain"] >= _PROMISING:
        return Verdict(n_labels, "Unclear", f"{lead} With {sites}, that may be chance.", MARKET)
    simplest = rivals[rivals["loss"] <= (1 + _NEGLIGIBLE) * best["loss"]].iloc[0]
    way, ratio = RIVALS[simplest.name], 1 / (1 - simplest["gain"])
    gap = f"{abs(ratio - 1):.0%} {'smaller' if ratio < 1 else 'larger'} than"
    gap = "within 1% of" if abs(ratio - 1) < 0.01 else gap
    reason = f"The errors of {way} were {gap} the market's."
    if simplest["gain"] > -_NEGLIGIBLE:
        reason += (
            " That counts as a tie, and a tie goes to the way that is simpler to run and explain."
        )
    elif simplest["most_gain"] >= 0:
        reason += f" With {sites} that may be chance, but this way is also the simpler one."
    return Verdict(n_labels, "No", reason, simplest.name)


def _curves(standings: pd.DataFrame, measure: str) -> Any:
    from matplotlib.ticker import LogLocator

    figure, axis = narrow_figure("labelled rows of the new site", f"{measure} (lower is better)")
    counts = standings.index.unique("n_labels").sort_values()
    for number, (method, style) in enumerate(_STYLES.items()):
        if method in standings.index:
            own = standings.loc[method]
            reach = [own["loss"] - own["low"], own["high"] - own["loss"]]
            places = counts.get_indexer(own.index) + 0.04 * (number - 2)
            axis.errorbar(places, own["loss"], reach, label=method, ms=4, elinewidth=0.8, **style)
    axis.set_xticks(range(len(counts)), counts)
    if standings["loss"].max() > 4 * standings["loss"].min():
        axis.set_yscale("log")
        axis.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.yaxis.set_minor_formatter("")
    in_full(axis.yaxis)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, columnspacing=1)
    return figure

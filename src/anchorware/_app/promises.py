"""What a run told its reader of each site, and whether the true outcomes then bore that out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri

from .. import Checked
from .._data import are_recent, checked
from .._util import counted, in_ten, roughly
from .advice import Advice
from .job import Job

# An error is clearly larger than another if it is so by this factor, and by more than chance
# explains this often. For classes, the share of right rows must differ by _CLEARLY_FEWER.
_CLEARLY_LARGER, _CLEARLY_FEWER, _BY_CHANCE = 1.5, 0.1, 0.01
_LEARN = "Run again with these outcomes in --labelled, beside any earlier labelled files."


class Promise(NamedTuple):
    """A run's advice on a site, and the `figure` that it gave: an error, or a share of right rows.

    The simple rival always says `guess`, per unit of any exposure. `rival` is that way in words.
    """

    tone: str
    headline: str
    figure: float
    guess: Any
    rival: str


def simple_guess(
    history: pd.DataFrame, X_new: pd.DataFrame, predicted: Any, classify: bool, job: Job
) -> tuple[Any, str]:
    """What one would say of a site's new rows with no model, and that way in words."""
    rows, y, what = history, history[job.target], "its average"
    if (time := job.roles.get("time")) in history and 0 < len(history) == history[time].count():
        times = checked("time", history[time], len(history), "The time")
        n_ahead = X_new[time].nunique() if time in X_new else 0
        rows = history[are_recent(times.to_numpy(), n_ahead)]
        y, what = rows[job.target], "its recent average"
    if history.empty:
        rows, y, what = X_new, pd.Series(predicted), "the average of its predictions"
    if classify:
        return str(y.mode().iloc[0]), "its commonest outcome"
    exposure = rows[job.roles["exposure"]].sum() if "exposure" in job.roles else len(y)
    return float(y.sum() / (exposure or 1.0)), what


class Outcome(NamedTuple):
    """How a site's predictions, or all sites', fared. Its figures are as in a `Promise`.

    `rival` is the figure of the simple rival. Without a record of the run, `promise` is None.
    """

    title: str
    check: Checked
    promise: Promise | None
    rival: float
    classify: bool

    @property
    def figure(self) -> float:
        return self.check.usual if self.classify else self.check.loss

    @property
    def promised(self) -> float:
        """What the run said or, without a record of it, what the file's intervals imply."""
        if self.promise is not None:
            return self.promise.figure
        return np.nan if self.classify else self.check.expected

    @property
    def drift(self) -> str:
        return {True: "yes", False: "no", None: "unknown"}[self.check.drifted]

    def verdict(self) -> Advice:
        if self.check.drifted:
            step = f"Find out what changed, or whether the outcomes are wrong. {_LEARN}"
            return Advice("bad", "Drifted", f"It has drifted: {self.check.change}.", step)
        said = self.promise.headline if self.promise and self.promise.tone != "good" else ""
        before = f"The run's advice was “{said}”. " if said else ""
        if self.check.drifted is None:
            reason = f"{before}Drift is unknown, since there are too few rows to tell."
            return Advice("careful", "Too few rows", reason, "Check again with more outcomes.")
        if self._is_worse_than(self.promised):
            what = "promised" if self.promise else "expected"
            reason = f"{before}No drift shows, but the predictions were worse than {what}."
            return Advice("bad", f"Worse than {what}", reason, _LEARN)
        if self._is_worse_than(self.rival):
            reason = f"{before}No drift shows, but a simple guess did clearly better."
            return Advice("bad", "Worse than a simple guess", reason, _LEARN)
        if said:
            reason = f"No drift shows, but the run's advice stands: “{said}”."
            return Advice("careful", "The run's caution stands", reason, _LEARN)
        if self.promise is None:
            reason = "No drift shows, but the run's advice is not on record."
            step = "Follow the run's report, or check the file where the run wrote it."
            return Advice("careful", "No promise on record", reason, step)
        return Advice("good", "As promised", "No drift shows.", "Go on using the predictions.")

    def figures(self) -> str:
        """The outcome, the promise and the simple rival's outcome, in a sentence."""
        named = {"promised": self.promised, "rival": self.rival}
        named = {name: value for name, value in named.items() if np.isfinite(value)}
        values = [self.figure, *named.values()]
        ours, *others = in_ten(*values) if self.classify else map(roughly, values)
        texts = dict(zip(named, others, strict=True))
        text = f"In {counted(self.check.n_rows, 'row')}, the predictions were "
        text += f"right for {ours}" if self.classify else f"about {ours} off"
        if "promised" in texts:
            text += f", where {texts['promised']} was {'promised' if self.promise else 'expected'}"
        if "rival" in texts and self.promise:
            outcome = f"right for {texts['rival']}" if self.classify else f"{texts['rival']} off"
            text += f". Always guessing {self.promise.rival} was {outcome}"
        return f"{text}."

    def __str__(self) -> str:
        return f"{self.title}: {self.verdict().reason} {self.figures()}"

    def _is_worse_than(self, other: float) -> bool:
        n_rows = self.check.n_rows
        if self.classify:
            by_chance = ndtri(1 - _BY_CHANCE) * (other * (1 - other) / n_rows) ** 0.5
            return self.figure < other - max(_CLEARLY_FEWER, by_chance)
        by_chance = (chdtri(n_rows, _BY_CHANCE) / n_rows) ** 0.5
        return self.figure > other * max(_CLEARLY_LARGER, by_chance)


def pooled(figures: Sequence[float], n_rows: Sequence[int], classify: bool) -> float:
    """Several sites' errors, or shares of right rows, as one figure for all their rows."""
    power = 1 if classify else 2
    return float(np.average(np.array(figures) ** power, weights=n_rows) ** (1 / power))

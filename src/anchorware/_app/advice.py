"""What to do with a site's predictions, and how far off they will be, in a manager's terms."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .. import Checked, Validation
from .._data import Classes
from .._util import Array, counted, in_ten, roughly
from ..core.learnwares import LOSSES
from .job import MARKET

COVERAGE = 0.9
_THRESHOLDS = (0.05, 0.1, 0.25, 0.5, 0.75)
# Fewer labels cannot turn a market down, and a smaller gain is lost in their noise.
_ENOUGH_LABELS, _CLEAR_GAIN = 10, 0.05
# With this many, probabilities can show their worth even if the likeliest class is always one.
_MANY_LABELS = 50
_MORE_LABELS = (
    "Find rows of this site whose outcome is known, such as past ones, until it has about 20. "
    "Then run again with them in --labelled."
)
_TO_CHECK = "When the real outcomes are in, compare them with the command “anchorware check”."
_USE, _FIRST_GUESS = "Use the predictions", "Treat the predictions as a first guess"
_NOT_YET = "Do not rely on the predictions yet"
# If the error may be over this many times its estimate, the report gives the upper bound too.
_MUCH_LARGER = 1.5


class Accuracy(NamedTuple):
    """One method's held-out `error`, in the target's units or for classes the log loss.

    `low` and `high` bound it, and `right` is the accuracy. All but `error` may be NaN.
    """

    error: float
    low: float = np.nan
    high: float = np.nan
    auc: float = np.nan
    right: float = np.nan


class Advice(NamedTuple):
    """What a report tells the reader to do about a site. `tone` is "good", "careful" or "bad"."""

    tone: str
    headline: str
    reason: str
    step: str


class Expectation(NamedTuple):
    """What a predictor itself expects on a site's rows, which needs no label.

    For numbers, `ours` is the root mean squared error and `usual` the mean prediction, and no
    prediction is further from 0 than `largest`. For classes, `ours` is the expected accuracy, and
    `usual` that of always predicting the `commonest`.
    """

    ours: float
    usual: float
    commonest: Any = None
    largest: float = np.inf


@dataclass(frozen=True)
class Scorecard:
    """A site's labelled rows, each predicted while it was held out.

    `targets` and `outputs` have a column for each of `labels`, or one for a number. `scores` are
    those of the predictor ("found"), of training locally and of a constant. It
    `has_clear_lead` if it beats the constant by more than a row or two could account for.
    """

    labels: list[Any]
    targets: Array
    outputs: Array
    intervals: Array | None
    scores: dict[str, Accuracy]
    measure: str
    has_clear_lead: bool

    @classmethod
    def of(cls, held_out: Validation | None) -> "Scorecard | None":
        """The scores of a predictor's validation, or None if no row could be held out."""
        if held_out is None or held_out.n_labels < 2 or not len(held_out.rows):
            return None
        targets, outputs = held_out.targets, held_out.predictions
        if held_out.classes:
            commonest = float(targets.mean(axis=0).max())
            scores = {
                "found": _of_classes(outputs, targets),
                "local": _of_classes(held_out.local, targets),
                "constant": _of_classes(held_out.constant, targets)._replace(
                    auc=0.5, right=commonest
                ),
            }
            n_more_right = round((scores["found"].right - commonest) * len(targets))
            is_clear = _leads(held_out, "log") and (
                n_more_right > 1 or len(targets) >= _MANY_LABELS
            )
            return cls(held_out.classes, targets, outputs, None, scores, "log loss", is_clear)
        power, measure = (
            (0.5, "typical error") if held_out.loss == "squared" else (1, "average error")
        )
        scores = {name: Accuracy(*row**power) for name, row in held_out.estimates.iterrows()}
        losses = LOSSES[held_out.loss](held_out.constant, targets)
        scores["constant"] = Accuracy((held_out.hardness * losses.mean()) ** power)
        return cls(
            [],
            targets,
            outputs,
            held_out.intervals,
            scores,
            measure,
            _leads(held_out, held_out.loss),
        )

    def column_of(self, label: Any) -> int:
        """A class's column, or -1 if neither the site's labels nor its models know that class."""
        return int(Classes(self.labels).columns([label])[0])

    def thresholds(self, positive: Any) -> pd.DataFrame:
        """For each threshold on one class: the rows `flagged`, their `precision` and `recall`."""
        at, rows = self.column_of(positive), []
        happened = self.targets[:, at] == 1
        for threshold in _THRESHOLDS if at >= 0 else ():
            flagged = self.outputs[:, at] >= threshold
            shares = _share(happened[flagged]), _share(flagged[happened])
            rows.append((threshold, int(flagged.sum()), *shares))
        return pd.DataFrame(rows, columns=["threshold", "flagged", "precision", "recall"])


def _leads(held_out: Validation, loss: str) -> bool:
    """Whether the predictions beat a constant even without the row on which they gain most."""
    ours, constant = (
        LOSSES[loss](outputs, held_out.targets)
        for outputs in (held_out.predictions, held_out.constant)
    )
    others = np.arange(len(ours)) != (constant - ours).argmax()
    return bool(ours[others].sum() < (1 - _CLEAR_GAIN) * constant[others].sum())


def _share(values: Array) -> float:
    return float(values.mean()) if len(values) else np.nan


def _of_classes(probabilities: Array, targets: Array) -> Accuracy:
    from sklearn.metrics import roc_auc_score

    seen = np.flatnonzero(np.ptp(targets, axis=0))
    aucs = np.array([roc_auc_score(targets[:, at], probabilities[:, at]) for at in seen])
    right = float(1 - LOSSES["zero-one"](probabilities, targets).mean())
    return Accuracy(
        float(LOSSES["log"](probabilities, targets).mean()), auc=_share(aucs), right=right
    )


@dataclass(frozen=True)
class Evidence:
    """All that is known of how good one site's predictions are.

    A known site's new labels are `checked` against its predictor from before them. A `doubt` is
    a reason why the check may flatter the predictions, with the step that removes it. A prediction
    of numbers `looks_ahead` if the rows have a time.
    """

    n_labelled: int
    is_known: bool
    way: str
    verdict: str | None
    expectation: Expectation
    has_learned_prior: bool
    check: Scorecard | None = None
    checked: Checked | None = None
    doubt: tuple[str, str] | None = None
    looks_ahead: bool = False

    @property
    def is_measured(self) -> bool:
        """Whether the site's own labels are enough to tell the error."""
        check = self.check
        is_varied = check is not None and bool(np.ptp(check.targets, axis=0).any())
        return is_varied and self.n_labelled >= _ENOUGH_LABELS

    @property
    def promised(self) -> Expectation:
        """What the report tells its reader to expect: as measured, or else as the model expects."""
        if not self._quotes_check or not (check := self.check):
            return self.expectation
        found, means = check.scores["found"], check.targets.mean(axis=0)
        if check.labels:
            return Expectation(found.right, means.max(), check.labels[means.argmax()])
        return self.expectation._replace(ours=found.error)

    @property
    def _quotes_check(self) -> bool:
        # An error grows with the horizon, and the labels were tested at other horizons.
        return self.is_measured and not self.looks_ahead

    def scale(self) -> str:
        """How far off the predictions will be, such as "about 17 off, on about 69"."""
        ours, usual, commonest, _ = self.promised
        if commonest is None:
            return f"about {roughly(ours)} off, on a typical value of about {roughly(usual)}"
        ours_in_ten, usual_in_ten = in_ten(ours, usual)
        if ours_in_ten == usual_in_ten:
            return f"right for {ours_in_ten}, which is no better than always saying “{commonest}”"
        return f"right for {ours_in_ten}, against {usual_in_ten} by always saying “{commonest}”"

    def source(self) -> str:
        """A sentence that says where the figure in `scale` comes from."""
        if self.looks_ahead and (self.is_known or self.is_measured):
            return "That is judged from predictions of later rows, made from earlier ones."
        if self._quotes_check and self.check:
            n_rows, found = len(self.check.targets), self.check.scores["found"]
            source = f"That was measured on {n_rows:,} of this site's labelled rows."
            if found.high > _MUCH_LARGER * found.error:
                source += f" With so few, it could prove to be as much as {roughly(found.high)}."
            return source
        if self.is_known:
            return "That is judged from rows of this site that were set aside in training."
        if self.has_learned_prior:
            return "That is estimated from tests on similar sites."
        return "That is a rough guess, since the market has too few sites to show how they differ."

    def advice(self) -> Advice:
        if self.doubt:
            return Advice("careful", "Check the data before you use the predictions", *self.doubt)
        if self.checked and self.checked.drifted:
            return Advice(
                "careful",
                "Find out what changed at this site",
                f"Its labelled rows are unlike its past: {self.checked.change}. The predictions "
                "now allow for them.",
                "If the change will last, train the site again on its recent rows, with --market, "
                "--table and --replace.",
            )
        if self.is_measured and self.check:
            return self._by_check(self.check)
        if self.is_known and self.expectation.ours > self.expectation.largest:
            reason = (
                "Its past rows were so hard to predict that an error may exceed the prediction."
            )
            return Advice("careful", _FIRST_GUESS, reason, _TO_CHECK)
        if self.is_known:
            reason = "The models were trained on this site's own past rows."
            return Advice("good", _USE, reason, _TO_CHECK)
        if self.expectation.ours > self.expectation.largest:
            reason = "Sites differ so much that the error may be larger than the prediction itself."
            return Advice("bad", _NOT_YET, reason, _MORE_LABELS)
        if not self.n_labelled:
            reason = "This site has no labelled rows, so nothing has checked its predictions."
            return Advice("careful", _FIRST_GUESS, reason, _MORE_LABELS)
        labels = counted(self.n_labelled, "labelled row")
        if self.n_labelled >= _ENOUGH_LABELS:
            reason = f"Its {labels} all have one outcome, so they cannot check the predictions."
            return Advice("careful", _FIRST_GUESS, reason, "Label rows with other outcomes too.")
        reason = f"This site has only {labels}, and it takes {_ENOUGH_LABELS} to check predictions."
        if self.check and self.check.scores["found"].error > self.check.scores["constant"].error:
            reason += " On those rows, always guessing their average did better."
        return Advice("careful", _FIRST_GUESS, reason, _MORE_LABELS)

    def _by_check(self, check: Scorecard) -> Advice:
        found, local, constant = (score.error for score in check.scores.values())
        if self.way == "constant":
            reason = "They are the average, as you asked, and so the same for every row."
            return Advice("good", _USE, reason, _TO_CHECK)
        if found > (1 - _CLEAR_GAIN) * constant:
            how = "no better" if found > constant else "hardly better"
            guess = "the usual share of each outcome" if check.labels else "the average"
            return Advice(
                "bad",
                _NOT_YET,
                f"On this site's labelled rows, they do {how} than always guessing {guess}.",
                f"Plan with {guess} for now. More labelled rows may help, and so may columns that "
                "say more about the outcome.",
            )
        if not check.has_clear_lead:
            reason = "They beat a constant guess on its labelled rows, but that may be chance."
            return Advice("careful", _FIRST_GUESS, reason, "Label more rows, and run again.")
        if self.verdict == "train-locally":
            why = "other sites' models did not help" if self.way == MARKET else "you asked for that"
            reason = f"They come from this site's own rows alone, since {why}."
        elif found < (1 - _CLEAR_GAIN) * local:
            reason = f"Their errors are {1 - found / local:.0%} smaller than those of a model"
            reason += " trained on this site's labelled rows alone."
        elif found < (1 + _CLEAR_GAIN) * local:
            reason = "They do about as well as a model trained on this site's labelled rows alone."
        else:
            return Advice(
                "careful",
                "Use the predictions, but try a simpler way too",
                f"A model trained on this site's labelled rows alone had errors "
                f"{1 - local / found:.0%} smaller, which may be chance.",
                "Run again with --method local, and keep whichever proves better on later rows.",
            )
        return Advice("good", _USE, reason, _TO_CHECK)

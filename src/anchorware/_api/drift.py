"""Comparing predictions with what then happened."""

from dataclasses import dataclass

import numpy as np

from .._util import Array, counted, roughly, three_digits
from ..core.learnwares import LOSSES

# The latest rows are also judged alone, so that a long stable past cannot hide a change.
RECENT_ROWS, LEAST_ROWS_TO_CHECK = 14, 5
# Errors are often correlated, so drift takes this share of rows beyond one end of their 90%
# intervals, or this share beyond either end.
_SHARE_ON_ONE_SIDE, _SHARE_OUTSIDE = 0.5, 0.6
# Noisy rows stay inside their intervals even when a level halves. So drift also counts if the mean
# is off by all of: this factor, this many standard errors, and this share of half an interval.
_FACTOR, _STANDARD_ERRORS, _SHARE_OF_THE_WAY = 1.4, 3.0, 0.35
_LARGEST_SURPRISE = -np.log(0.01)


@dataclass(frozen=True, repr=False)
class Checked:
    """A comparison of predictions with true targets, from `Predictor.check`. It prints a summary.

    Attributes
    ----------
    loss : float
        The root mean squared error or, for classes, the log loss.
    expected : float
        The loss that the predictor itself expected on these rows.
    coverage : float
        The share of targets inside their 90% intervals. For classification, a row's interval is the
        smallest set of classes that holds 90% of its predicted probability.
    drifted : bool or None
        Whether the site has changed more than the predictions allowed for. With fewer than five
        rows that is unknown, and this is None.
    n_rows : int
        How many rows had a target to compare with.
    usual : float
        The targets' mean or, for classes, the share of rows whose likeliest class was right.
    change : str
        How the site has drifted, in words, or empty text.
    """

    __module__ = "anchorware"  # so that a pickle names the class as users do

    loss: float
    expected: float
    coverage: float
    drifted: bool | None
    n_rows: int
    usual: float
    change: str
    _figures: str

    def __repr__(self) -> str:
        verdict = f"The site has drifted: {self.change}." if self.drifted else "No drift shows."
        if self.drifted is None:
            verdict = f"Drift is unknown, since it takes {LEAST_ROWS_TO_CHECK} rows to tell."
        return f"{verdict} {self._figures}"


def check_numbers(
    y: Array, predicted: Array, ends: Array, expected: float, n_recent: int
) -> Checked:
    """Check predictions of numbers. `ends` bound their 90% intervals.

    The last `n_recent` rows are the latest in time. That is 0 if the rows have no time.
    """

    def change_in(rows: slice) -> str:
        are_enough = len(y[rows]) >= LEAST_ROWS_TO_CHECK
        return _change(y[rows], predicted[rows], ends[rows], expected) if are_enough else ""

    loss, first_recent = float(np.sqrt(np.mean((y - predicted) ** 2))), max(len(y) - n_recent, 0)
    overall, lately = change_in(slice(None)), change_in(slice(first_recent, None))
    change = overall and f"in all {len(y):,} rows, {overall}"
    has_past = first_recent >= LEAST_ROWS_TO_CHECK
    if lately and (not overall or (has_past and not change_in(slice(first_recent)))):
        change = f"in the last {n_recent:,} rows, {lately}"
    coverage = float(np.mean((ends[:, 0] <= y) & (y <= ends[:, 1])))
    figures = (
        f"In {counted(len(y), 'row')}, the predictions were about {roughly(loss)} off, where "
        f"{roughly(expected)} was expected, and {coverage:.0%} of the 90% ranges held the truth."
    )
    drifted = _if_known(change, len(y))
    return Checked(loss, expected, coverage, drifted, len(y), float(y.mean()), change, figures)


def _if_known(change: str, n_rows: int) -> bool | None:
    return bool(change) if n_rows >= LEAST_ROWS_TO_CHECK else None


def _change(y: Array, predicted: Array, ends: Array, expected: float) -> str:
    """How these rows differ from their predictions, or empty text if that may be chance."""
    errors, shares_out = y - predicted, [np.mean(y < ends[:, 0]), np.mean(y > ends[:, 1])]
    seen, foreseen = y.mean(), predicted.mean()
    deviation, least_gap = errors.std(), _SHARE_OF_THE_WAY * np.ptp(ends, axis=1).mean() / 2
    if np.mean(y == 0) > 0.5 and np.mean(ends[:, 0] == 0) > 0.5:
        # The intervals of rare events all hold 0, so only the total can tell. A few rows with no
        # event hardly scatter, so the scatter that was expected counts too.
        of_counts = 0.0 if (y % 1).any() else max(foreseen, 0.0) ** 0.5
        deviation, least_gap = max(deviation, expected, of_counts), 0.0
    has_other_total = (
        min(y.min(), predicted.min()) >= 0
        and max(seen, foreseen) > _FACTOR * min(seen, foreseen)
        and abs(errors.mean()) > max(_STANDARD_ERRORS * deviation / (len(y) - 1) ** 0.5, least_gap)
    )
    if has_other_total or max(shares_out) >= _SHARE_ON_ONE_SIDE:
        return (
            f"the truth averaged {three_digits(seen)} where {three_digits(foreseen)} was predicted"
        )
    if sum(shares_out) >= _SHARE_OUTSIDE:
        return f"the truth was outside its 90% range {sum(shares_out):.0%} of the time"
    return ""


def check_classes(targets: Array, probabilities: Array, labels: Array) -> Checked:
    """Check predicted probabilities. `targets` are one-hot, with a column for each of `labels`."""
    n_rows, surprises = len(targets), -np.log(np.maximum(probabilities, 1e-15))
    loss = float(LOSSES["log"](probabilities, targets).mean())
    expected = float((probabilities * surprises).sum(axis=1).mean())
    # Each surprise is capped, so that two or three rows cannot make a drift.
    capped, change = np.minimum(surprises, _LARGEST_SURPRISE), ""
    usual = (probabilities * capped).sum(axis=1)
    deviation = max(((probabilities * capped**2).sum(axis=1) - usual**2).sum(), 0) ** 0.5
    excess = max((_FACTOR - 1) * usual.sum(), _STANDARD_ERRORS * deviation, 3 * _LARGEST_SURPRISE)
    if (capped * targets).sum() > usual.sum() + excess:
        change = "far more outcomes were surprises than the probabilities allowed for"
    # On the scale of square roots, a count's standard error is about a half.
    seen, foreseen = targets.sum(axis=0), probabilities.sum(axis=0)
    gaps = 2 * np.abs(np.sqrt(seen + 3 / 8) - np.sqrt(foreseen + 3 / 8))
    gaps *= np.maximum(seen, foreseen) > _FACTOR * np.minimum(seen, foreseen)
    if gaps[worst := gaps.argmax()] > _STANDARD_ERRORS:
        change = (
            f"{str(labels[worst])!r} happened in {counted(int(seen[worst]), 'row')}, where about "
            f"{roughly(foreseen[worst])} were expected"
        )
    of_truth = (probabilities * targets).sum(axis=1, keepdims=True)
    coverage = float(((probabilities * (probabilities > of_truth)).sum(axis=1) < 0.9).mean())
    right = (probabilities.argmax(axis=1) == targets.argmax(axis=1)).mean()
    figures = (
        f"In {counted(n_rows, 'row')}, the likeliest outcome was right for {right:.0%}, where "
        f"{probabilities.max(axis=1).mean():.0%} was expected."
    )
    change = change if n_rows >= LEAST_ROWS_TO_CHECK else ""
    drifted = _if_known(change, n_rows)
    return Checked(loss, expected, coverage, drifted, n_rows, float(right), change, figures)

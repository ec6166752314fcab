"""Whether to reuse at all, and how good the result is likely to be."""

from typing import NamedTuple

import numpy as np
from scipy import special

from .._util import Array
from .posterior import Fitting

REUSE, BLEND, TRAIN_LOCALLY = "reuse", "blend", "train-locally"

# The local model's weight: little enough to say "reuse", and enough to stand alone.
_LITTLE_LOCAL, ONLY_LOCAL = 0.25, 0.75
# Fewer labels, or fewer outside the commonest class, cannot show that a market is useless.
_LEAST_ROWS, _LEAST_OF_OTHER_CLASSES = 10, 5
# Before any label, that the market helps is e to this power times as likely as that it does not.
_PRIOR_LOG_ODDS = 3.0
# So many independent rows can show that a market explains under this share of the variance.
_ROWS_FOR_SKILL, _HARDLY = 15, 0.1
# The held-out loss is itself a sample, so the plain standard error is too small.
_WIDEN = 1.3
# A few wild rows give a standard error that means nothing: reach no further than this factor.
_FURTHEST = 6.0


class Estimate(NamedTuple):
    """A mean loss on new rows, with its 90% interval."""

    loss: float
    low: float
    high: float


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


def verdict_of(local_weight: float) -> str:
    if local_weight == 1:
        return TRAIN_LOCALLY
    return REUSE if local_weight < _LITTLE_LOCAL else BLEND


def can_judge(targets: Array, classify: bool) -> bool:
    """Whether these labels are enough to turn a market down."""
    if classify and len(targets) - targets.sum(axis=0).max() < _LEAST_OF_OTHER_CLASSES:
        return False
    return len(targets) >= _LEAST_ROWS


def market_is_useless(market: Fitting, alone: Fitting) -> bool:
    """Whether the labels are clearly more probable without it."""
    discount = max(market.tails, alone.tails) * market.rows_per_label
    log_odds = (market.cost - alone.cost) / discount + market.scales.penalty - alone.scales.penalty
    return log_odds > _PRIOR_LOG_ODDS


def shows_no_skill(outputs: Array, targets: Array, rows_per_label: float, is_revised: bool) -> bool:
    """Whether the market's held-out outputs order the rows no better than chance.

    That counts only if they also hardly vary, or the labels have overruled the prior mean.
    It takes many labels to show that, and for classes, many outside the commonest one.
    """
    from scipy.stats import rankdata

    n_rows = len(targets)
    telling = n_rows if targets.shape[1] == 1 else n_rows - targets.sum(axis=0).max()
    if telling / rows_per_label < _ROWS_FOR_SKILL:
        return False
    if not is_revised and outputs.var(axis=0).sum() > _HARDLY * targets.var(axis=0).sum():
        return False
    a, b = (rankdata(v, axis=0) - (n_rows + 1) / 2 for v in (outputs, targets))
    return bool((a * b).sum() * np.sqrt(n_rows) <= 2 * np.sqrt((a**2).sum() * (b**2).sum()))


def estimate(losses: Array, clusters: Array, is_error_rate: bool) -> Estimate:
    """An interval from held-out losses, where rows of one cluster may depend on each other."""
    if not len(losses):
        return UNKNOWN
    mean, n_rows = float(losses.mean()), len(losses)
    clusters = np.unique(clusters, return_inverse=True)[1]
    n_clusters = max(clusters.max() + 1, 2)
    by_cluster = (np.bincount(clusters, losses - mean) ** 2).sum() * n_clusters / (n_clusters - 1)
    by_row = ((losses - mean) ** 2).sum()
    # Student's quantile over the normal one: few clusters give a rough variance.
    widen = _WIDEN * special.stdtrit(n_clusters - 1, 0.95) / special.ndtri(0.95)
    effective_rows = n_rows / widen**2 / (max(by_cluster / by_row, 1.0) if by_row else 1.0)
    if is_error_rate:  # Jeffreys' interval
        mean = min(mean, 1.0)
        errors = mean * effective_rows
        low, high = special.betaincinv(errors + 0.5, effective_rows - errors + 0.5, [0.05, 0.95])
        return Estimate(mean, min(float(low), mean), max(float(high), mean))
    if mean == 0:
        return Estimate(0.0, 0.0, 0.0)
    # Squares of normal errors have a deviation of sqrt(2) times their mean; it counts as one row.
    variation = np.sqrt((by_row / mean**2 + 2) / n_rows)
    spread, tails = variation / np.sqrt(effective_rows), max(variation / np.sqrt(2), 1.0)
    # Losses are skewed, and a sample usually misses their tail: reach further up than down.
    reach = special.ndtri(0.95) * spread
    down, up = np.minimum([reach * np.sqrt(tails), reach * tails * (1 + spread)], np.log(_FURTHEST))
    return Estimate(mean, mean * float(np.exp(-down)), mean * float(np.exp(up)))

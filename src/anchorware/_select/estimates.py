"""The loss to expect on new rows, with its 90% interval, from a few held-out ones."""

import numpy as np
from scipy import special

from .._util import Array
from ..core.learnwares import LOSSES

# The held-out loss is itself a sample, so the plain standard error is too small.
_WIDEN = 1.3
# A few outliers make the standard error meaningless, so an interval is capped at this factor.
_FURTHEST = 6.0
# A mean loss, and the low and the high end of its interval.
Estimate = tuple[float, float, float]
UNKNOWN = np.nan, np.nan, np.nan


def expected_loss(beliefs: Array, loss: str) -> float:
    """The expected loss, given each row's class probabilities or one column of deviations."""
    if beliefs.shape[1] == 1:
        return float(LOSSES[loss](beliefs, 0 * beliefs).mean())
    if_true = [LOSSES[loss](beliefs, one_hot[None]) for one_hot in np.eye(beliefs.shape[1])]
    return float((beliefs.T * if_true).sum() / len(beliefs))


def estimate(losses: Array, clusters: Array, is_error_rate: bool) -> Estimate:
    """The mean held-out loss and its 90% interval, allowing for dependence within clusters."""
    if not len(losses):
        return UNKNOWN
    mean, n_rows = float(losses.mean()), len(losses)
    clusters = np.unique(clusters, return_inverse=True)[1]
    n_clusters = max(clusters.max() + 1, 2)
    by_cluster = (np.bincount(clusters, losses - mean) ** 2).sum() * n_clusters / (n_clusters - 1)
    by_row = ((losses - mean) ** 2).sum()
    # Few clusters give a rough variance, so Student's quantile replaces the normal one.
    widen = _WIDEN * special.stdtrit(n_clusters - 1, 0.95) / special.ndtri(0.95)
    effective_rows = n_rows / widen**2 / (max(by_cluster / by_row, 1.0) if by_row else 1.0)
    if is_error_rate:  # Jeffreys' interval
        mean = min(mean, 1.0)
        errors = mean * effective_rows
        low, high = special.betaincinv(errors + 0.5, effective_rows - errors + 0.5, [0.05, 0.95])
        return (mean, min(float(low), mean), max(float(high), mean))
    if mean == 0:
        return (0.0, 0.0, 0.0)
    # Squared normal errors deviate by sqrt(2) times their mean. That prior counts as one row.
    variation = np.sqrt((by_row / mean**2 + 2) / n_rows)
    spread, tails = variation / np.sqrt(effective_rows), max(variation / np.sqrt(2), 1.0)
    # Losses are skewed, and a sample usually misses their tail: reach further up than down.
    reach = special.ndtri(0.95) * spread
    down, up = np.minimum([reach * np.sqrt(tails), reach * tails * (1 + spread)], np.log(_FURTHEST))
    return (mean, mean * float(np.exp(-down)), mean * float(np.exp(up)))

"""Whether to reuse at all, and how good the result is likely to be."""

from typing import NamedTuple

import numpy as np
from scipy import special

from .._encoding import squared
from .._util import Array
from .blend import blend_weights

REUSE, BLEND, TRAIN_LOCALLY = "reuse", "blend", "train-locally"

# The local model's weight: too little to keep, little enough to say "reuse", enough to stand alone.
_DROP_LOCAL, _LITTLE_LOCAL, _ONLY_LOCAL = 0.05, 0.25, 0.75
# Folds share training rows and the held-out loss is itself a sample, so the plain standard error
# is too small. This factor was set on the tuning users.
_WIDEN = 1.3


class Estimate(NamedTuple):
    """A mean loss on new rows, with its 90% interval."""

    loss: float
    low: float
    high: float


def decide(held_out: Array, targets: Array, seed: int) -> tuple[str, Array]:
    """The verdict and the weights, from experts' held-out outputs; the local model comes last."""
    weights = blend_weights(held_out, targets, seed)
    market = np.tensordot(blend_weights(held_out[:-1], targets, seed), held_out[:-1], 1)
    if weights[-1] > _ONLY_LOCAL or not _has_skill(market, held_out[-1], targets):
        return TRAIN_LOCALLY, np.eye(len(weights))[-1]
    if weights[-1] < _DROP_LOCAL:
        weights = np.append(weights[:-1] / weights[:-1].sum(), 0.0)
    return REUSE if weights[-1] < _LITTLE_LOCAL else BLEND, weights


def _has_skill(market: Array, local: Array, targets: Array) -> bool:
    """Does the market beat a constant, or at least put the rows in the right order?

    Without this test, any market could earn weight just by shrinking a noisy local model.
    """
    from scipy.stats import rankdata

    if not np.ptp(targets, axis=0).any():
        return bool(squared(market, targets).mean() < squared(local, targets).mean())
    if squared(market, targets).mean() < 0.95 * targets.var(axis=0).sum():
        return True
    a, b = (rankdata(v.round(9), axis=0) - (len(targets) + 1) / 2 for v in (market, targets))
    agreement = (a * b).sum() * np.sqrt(len(targets))
    return bool(agreement > 2 * np.sqrt((a**2).sum() * (b**2).sum()))


def estimate(losses: Array, clusters: Array, is_error_rate: bool) -> Estimate:
    """An interval from held-out losses, where rows of one cluster may depend on each other."""
    mean, n_rows = float(losses.mean()), len(losses)
    clusters = np.unique(clusters, return_inverse=True)[1]
    n_clusters = max(clusters.max() + 1, 2)
    by_cluster = (np.bincount(clusters, losses - mean) ** 2).sum() * n_clusters / (n_clusters - 1)
    by_row = ((losses - mean) ** 2).sum()
    # Student's quantile over the normal one: few clusters give a rough variance.
    widen = _WIDEN * special.stdtrit(n_clusters - 1, 0.95) / special.ndtri(0.95)
    effective_rows = n_rows / widen**2 / (max(by_cluster / by_row, 1.0) if by_row else 1.0)
    if is_error_rate:  # Jeffreys' interval
        errors = mean * effective_rows
        low, high = special.betaincinv(errors + 0.5, effective_rows - errors + 0.5, [0.05, 0.95])
        return Estimate(mean, min(float(low), mean), max(float(high), mean))
    if mean == 0:
        return Estimate(0.0, 0.0, 0.0)
    # Losses are skewed, and a sample usually misses their tail: reach further up than down.
    spread = float(losses.std() / mean / np.sqrt(effective_rows))
    reach = special.ndtri(0.95) * spread
    # Squares of normal errors have a deviation of sqrt(2) times their mean.
    tails = max(losses.std() / mean / np.sqrt(2), 1.0)
    down, up = np.minimum([reach * np.sqrt(tails), reach * tails * (1 + spread)], 20.0)
    return Estimate(mean, mean * float(np.exp(-down)), mean * float(np.exp(up)))

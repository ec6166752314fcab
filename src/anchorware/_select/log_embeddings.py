"""The logarithms of many Gaussian embeddings at once, without compiled code. Gates need them."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from .._util import NUMBERS_IN_CACHE, Array, blocks

# While gamma times the rows' squared radius is below this, expanding |x - z|^2 is accurate enough.
_COMPACT = 1000.0
_LEAST_EXPONENT = -300.0  # keeps slow subnormal numbers out
_LOG_OF_0 = -1e200  # finite, since a matrix product may multiply it by 0


def log_embeddings_at(X: Array, embeddings: Sequence[tuple[Array, Array]], gamma: float) -> Array:
    """log(sum_m weights[m] k(points[m], x)) for each pair of those, as (pairs, rows of X).

    The result is finite however far away a row lies. Only positive weights count, and each pair
    must have at least one.
    """
    result, sizes = np.empty((len(embeddings), len(X))), [len(pair[1]) for pair in embeddings]
    for size in set(sizes):
        at = np.flatnonzero(np.equal(sizes, size))
        points, weights = (
            np.array(part) for part in zip(*(embeddings[i] for i in at), strict=True)
        )
        log_weights = np.log(weights, out=np.full(weights.shape, _LOG_OF_0), where=weights > 0)
        for rows in blocks(len(X), 256):
            result[at, rows] = _log_embeddings(X[rows], points, log_weights, gamma)
    return result


def _log_embeddings(X: Array, points: Array, log_weights: Array, gamma: float) -> Array:
    """`log_embeddings_at` for embeddings of one size. `points` is (embeddings, size, columns)."""
    centre = X.mean(axis=0)
    X, points = X - centre, points - centre
    squares = gamma * np.einsum("nc,nc->n", X, X)
    # With these, one matrix product gives each exponent plus its weight's logarithm.
    own_terms = log_weights - gamma * np.einsum("emc,emc->em", points, points)
    left = np.dstack([points, own_terms, np.ones(own_terms.shape)])
    right = np.vstack([2 * gamma * X.T, np.ones(len(X)), -squares])
    result, size = np.empty((len(points), len(X))), points.shape[1]
    for some in blocks(len(points), max(NUMBERS_IN_CACHE // (size * len(X)), 1)):
        if squares.max() < _COMPACT:
            values = left[some].reshape(-1, len(right)) @ right
        else:
            values = cdist(points[some].reshape(-1, X.shape[1]), X, "sqeuclidean")
            values = log_weights[some].reshape(-1, 1) - gamma * values
        values = values.reshape(-1, size, len(X))
        values -= (peaks := values.max(axis=1))[:, None]
        np.exp(np.maximum(values, _LEAST_EXPONENT, out=values), out=values)
        result[some] = np.log(values.sum(axis=1)) + peaks
    return result

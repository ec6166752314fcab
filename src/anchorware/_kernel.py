"""The Gaussian kernel k(x, z) = exp(-gamma |x - z|^2)."""

import numpy as np
from scipy.spatial.distance import cdist, pdist

from ._arrays import Array, blocks, sample_rows

# gamma times the median squared distance. The usual 1 blurs neighbouring tasks together.
SHARPNESS = 4.0


def gaussian(A: Array, B: Array, gamma: float) -> Array:
    return np.exp(-gamma * cdist(A, B, "sqeuclidean"))


def embedding_at(X: Array, points: Array, weights: Array, gamma: float) -> Array:
    """sum_m weights[m] k(points[m], x) for each row x of X."""
    return np.concatenate([gaussian(X[rows], points, gamma) @ weights for rows in blocks(len(X))])


def log_embedding_at(X: Array, points: Array, weights: Array, gamma: float) -> Array:
    """The logarithm of `embedding_at` over positive weights, finite however far a row lies."""
    used = weights > 0
    parts = []
    for rows in blocks(len(X)):
        exponent = -gamma * cdist(X[rows], points[used], "sqeuclidean")
        peak = exponent.max(axis=1)
        parts.append(peak + np.log(np.exp(exponent - peak[:, None]) @ weights[used]))
    return np.concatenate(parts)


def nearest_rows(points: Array, X: Array, skip_equal: bool = False) -> tuple[Array, Array, Array]:
    """For each point: the position of its nearest row, the distance, and how many rows tie."""
    position, ties = np.zeros(len(points), int), np.zeros(len(points), int)
    least = np.full(len(points), np.inf)
    for rows in blocks(len(X)):
        squared = cdist(points, X[rows], "sqeuclidean")
        if skip_equal:
            squared[squared == 0] = np.inf
        here = squared.min(axis=1)
        position = np.where(here < least, rows.start + squared.argmin(axis=1), position)
        ties[here < least] = 0
        least = np.minimum(least, here)
        ties += (squared == least[:, None]).sum(axis=1)
    return position, np.sqrt(least), ties


def gamma_from(X: Array) -> float:
    """A width from the median squared distance between distinct rows."""
    squared = pdist(sample_rows(X, 1000, seed=0).astype(float), "sqeuclidean")
    squared = squared[squared > 0]
    return SHARPNESS / float(np.median(squared)) if len(squared) else 1.0

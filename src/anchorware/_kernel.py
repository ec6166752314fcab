"""The Gaussian kernel k(x, z) = exp(-gamma |x - z|^2)."""

import numpy as np
from numba import njit
from scipy.spatial.distance import cdist, pdist

from ._arrays import Array, blocks, sample_rows

# gamma times the median squared distance. The usual 1 blurs neighbouring tasks together.
SHARPNESS = 4.0


def exponents(A: Array, B: Array, gamma: float) -> Array:
    """-gamma |a - b|^2, from differences: expanding the square loses digits far from the origin."""
    return _exponents(np.array(A, float, order="C"), np.array(B.T, float, order="C"), gamma)


@njit(cache=True, fastmath={"contract"})
def _exponents(A: Array, B_columns: Array, gamma: float) -> Array:
    result = np.zeros((len(A), B_columns.shape[1]))
    for i in range(len(A)):
        row = result[i]
        for column in range(A.shape[1]):
            value, others = A[i, column], B_columns[column]
            for j in range(len(row)):
                row[j] += (value - others[j]) * (value - others[j])
        for j in range(len(row)):
            row[j] *= -gamma
    return result


def gaussian(A: Array, B: Array, gamma: float) -> Array:
    values = exponents(A, B, gamma)
    return np.exp(values, out=values)


def embedding_at(X: Array, points: Array, weights: Array, gamma: float) -> Array:
    """sum_m weights[m] k(points[m], x) for each row x of X."""
    return np.concatenate([gaussian(X[rows], points, gamma) @ weights for rows in blocks(len(X))])


def log_embedding_at(X: Array, points: Array, weights: Array, gamma: float) -> Array:
    """The logarithm of `embedding_at` over positive weights, finite however far a row lies."""
    used, result = weights > 0, np.empty(len(X))
    for rows in blocks(len(X)):
        exponent = exponents(points[used], X[rows], gamma)
        peak = exponent.max(axis=0)
        result[rows] = peak + np.log(weights[used] @ np.exp(exponent - peak))
    return result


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

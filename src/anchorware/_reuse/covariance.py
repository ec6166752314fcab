"""The prior covariance of a task's departure from the mean, and the scales of its parts.

    K(x, x') = sum_p market[p] feature_p(x) feature_p(x') + D(x) D(x') (local + noise),

where the local part is linear + exp(-r) + exp(-3 r) + additive in the user's columns, r is their
weighted distance, and log D^2 is linear in the prediction's height and in those columns.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.spatial.distance import cdist

from .._util import Array
from .design import Design

LINEAR, SMOOTH, ROUGH, ADDITIVE = range(4)
ROUGHER = 3
# For the noise's growth, columns are cut off here: it is an exponential of them.
_MOST_DEVIATIONS = 2.5
_MOST_LOG_GROWTH = 8.0


@dataclass(frozen=True)
class Covariance:
    """Variances of the market's features and the four local kernels, with the kernels' shapes."""

    market: Array
    local: Array
    weights: Array
    additive_shares: Array
    growth: Array

    def size(self, rows: Design) -> Array:
        """D for each row."""
        return np.exp(
            np.clip(growth_inputs(rows) @ self.growth, -_MOST_LOG_GROWTH, _MOST_LOG_GROWTH) / 2
        )

    def of_market(self, a: Design, b: Design, features: Array | slice = slice(None)) -> Array:
        """As (functions, rows of a, rows of b), from some of the features or all."""
        scaled = a.features[..., features] * self.market[features]
        return scaled @ b.features[..., features].swapaxes(1, 2)

    def of_user(self, a: Design, b: Design) -> Array:
        """As (rows of a, rows of b); it is the same for every function."""
        kernels = stationary(a.columns * self.weights, b.columns * self.weights)[1]
        summed = np.tensordot(self.local[:ADDITIVE], kernels, 1)
        summed += self.local[ADDITIVE] * additive(a.columns, b.columns, self.additive_shares)
        return summed * np.outer(self.size(a), self.size(b))

    def variance(self, rows: Design) -> Array:
        """The diagonal of the market's and the user's parts together, for the first function."""
        linear = ((rows.columns * self.weights) ** 2).sum(axis=1)
        local = self.local[LINEAR] * linear + self.local[SMOOTH] + self.local[ROUGH]
        local += self.local[ADDITIVE] * self.additive_shares.sum()
        return rows.features[0] ** 2 @ self.market + self.size(rows) ** 2 * local


def growth_inputs(rows: Design) -> Array:
    """What log D^2 is linear in. Log odds have no noise, so they have none."""
    if not rows.height.shape[1]:
        return rows.height
    return np.hstack([rows.height, rows.columns.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)])


def stationary(A: Array, B: Array) -> tuple[Array, Array]:
    """The distances between weighted rows, and the linear, smooth and rough kernels."""
    distances = cdist(A, B) if A.shape[1] else np.zeros((len(A), len(B)))
    kernels = np.empty((3, *distances.shape))
    kernels[LINEAR], kernels[SMOOTH] = A @ B.T, np.exp(-distances)
    kernels[ROUGH] = kernels[SMOOTH] * kernels[SMOOTH] * kernels[SMOOTH]  # exp(-ROUGHER r)
    return distances, kernels


def additive(A: Array, B: Array, shares: Array) -> Array:
    """sum_j shares[j] exp(-|a_j - b_j|)."""
    return _additive(np.exp(A, order="C"), np.exp(B.T, order="C"), np.exp(-B.T, order="C"), shares)


@njit(cache=True)
def _additive(exp_A: Array, exp_B: Array, exp_minus_B: Array, shares: Array) -> Array:
    result = np.zeros((len(exp_A), exp_B.shape[1]))
    for i in range(len(exp_A)):
        for column, share in enumerate(shares):
            up, down = share * exp_A[i, column], share / exp_A[i, column]
            for j in range(result.shape[1]):
                result[i, j] += min(up * exp_minus_B[column, j], down * exp_B[column, j])
    return result

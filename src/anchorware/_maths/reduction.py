"""Solvers for Eq. 1: a few weighted points whose embedding is near that of many rows."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.optimize import Bounds, minimize

from .._util import Array, blocks, sample_rows
from .kernel import gaussian
from .privacy import move_off_rows
from .simplex import project

# Points move against a sample of the rows; their final weights see every row.
_ROWS_PER_POINT = 40
_LBFGS_STEPS = 30
_PAPER_STEPS, _PAPER_STEP_SIZE = 3, 0.01


class Reduction(NamedTuple):
    points: Array
    weights: Array
    copies: int


class Embedding:
    """Weighted rows, laid out so that one matrix product gives every exponent of the kernel."""

    def __init__(
        self, rows: Array, gamma: float, precision: type, weights: Array | None = None
    ) -> None:
        self.gamma = gamma
        self._extended: Array = np.ones((len(rows), rows.shape[1] + 2), precision)  # (x, |x|^2, 1)
        self._extended[:, :-2], self._extended[:, -2] = rows, np.einsum("ij,ij->i", rows, rows)
        weights = np.full(len(rows), 1 / len(rows)) if weights is None else weights
        self._weighted = self._extended * weights[:, None].astype(precision)

    def at(self, points: Array) -> tuple[Array, Array]:
        """Weighted sums over the rows x of k(x, z) and of k(x, z) x, for each point z."""
        terms = np.column_stack([2 * points, -np.ones(len(points)), -(points**2).sum(axis=1)])
        terms = (self.gamma * terms).astype(self._extended.dtype)
        sums = np.zeros(terms.shape)
        for block in blocks(len(self._extended), 512):
            kernel = terms @ self._extended[block].T
            # The floor keeps subnormal numbers, which are slow, out of the products.
            np.exp(np.clip(kernel, -60, 0, out=kernel), out=kernel)
            sums += kernel @ self._weighted[block]
        return sums[:, -1], sums[:, :-2]


def objective(target: Embedding, points: Array) -> tuple[float, Array, Array]:
    """Eq. 1 less its constant, its gradient in the points, and the best weights on the simplex.

    The weights are optimal, so their own change adds nothing to the gradient (Danskin's theorem).
    """
    mean_kernel, mean_pull = target.at(points)
    gram = gaussian(points, points, target.gamma)
    weights = project(gram, mean_kernel, 1.0).weights
    own_kernel, own_pull = gram @ weights, (gram * weights) @ points
    pull: Array = own_pull - mean_pull - (own_kernel - mean_kernel)[:, None] * points
    value = float(weights @ (own_kernel - 2 * mean_kernel))
    return value, 4 * target.gamma * weights[:, None] * pull, weights


def reduce_rows(X: Array, size: int, gamma: float, method: str, seed: int) -> Reduction:
    """Points and weights for the rows X, in memory that does not grow with their number."""
    from sklearn.cluster import KMeans, kmeans_plusplus

    sample = sample_rows(X, _ROWS_PER_POINT * max(size, 100), seed).astype(float)
    centre = sample.mean(axis=0)
    rows = sample - centre
    # Single precision loses the kernel when rows lie many bandwidths from their centre.
    precision = np.float32 if gamma * (rows**2).sum(axis=1).mean() < 100 else np.float64
    size = min(size, len({row.tobytes() for row in rows}))

    def embedding_of_all_rows(points: Array) -> Array:
        total = np.zeros(len(points))
        for block in blocks(len(X), 8192):
            part = X[block] - centre
            total += len(part) * Embedding(part, gamma, precision).at(points)[0]
        return total / len(X)

    if method == "paper":
        points, copies = KMeans(size, n_init=1, random_state=seed).fit(rows).cluster_centers_, 0
        for _ in range(_PAPER_STEPS):
            points -= _PAPER_STEP_SIZE * objective(Embedding(rows, gamma, float), points)[1]
    else:
        size = min(size, max(len(rows) // 2, 1))  # with a point for each row, each would be a copy
        start, _ = kmeans_plusplus(rows, size, random_state=seed)
        row_weights = None
        if len(rows) < len(X):
            row_weights = _calibrate(gaussian(rows, start, gamma), embedding_of_all_rows(start))
        moved = _lbfgs(Embedding(rows, gamma, precision, row_weights), start, rows)
        points, copies = move_off_rows(moved, rows)
    weights = project(gaussian(points, points, gamma), embedding_of_all_rows(points), 1.0).weights
    return Reduction(points + centre, weights, copies)


def _calibrate(features: Array, wanted_means: Array) -> Array:
    """Nearly equal row weights that give the features the wanted means.

    A sample that matches all rows at the starting points has lost most of its sampling error.
    """
    centred = features - features.mean(axis=0)
    scatter = centred.T @ centred
    scatter += (1e-4 * np.diag(scatter).mean() + 1e-9) * np.eye(len(scatter))
    correction = solve(scatter, wanted_means - features.mean(axis=0), assume_a="pos")
    return 1 / len(features) + centred @ correction


def _lbfgs(target: Embedding, start: Array, rows: Array) -> Array:
    size, bandwidth = len(start), target.gamma**-0.5  # as a unit, it suits any data

    def value_and_gradient(flat: Array) -> tuple[float, Array]:
        value, gradient, _ = objective(target, bandwidth * flat.reshape(start.shape))
        return size * value, size * bandwidth * gradient.ravel()

    # Models are run on these points (Eq. 5), so they stay within the range of the rows.
    box = Bounds(
        np.tile(rows.min(axis=0), size) / bandwidth, np.tile(rows.max(axis=0), size) / bandwidth
    )
    options = {"maxiter": _LBFGS_STEPS, "maxfun": 2 * _LBFGS_STEPS, "ftol": 0, "gtol": 1e-10}
    flat = start.ravel() / bandwidth
    best = minimize(
        value_and_gradient, flat, jac=True, method="L-BFGS-B", bounds=box, options=options
    )
    return bandwidth * best.x.reshape(start.shape)

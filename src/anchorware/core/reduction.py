"""Solving Eq. 1: a few weighted points whose embedding is near that of many rows.

Under the Gaussian kernel, the points start from k-means++, and move by L-BFGS, preconditioned with
the kernel matrix. Under any other, they are chosen by herding, which needs no gradient.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from .._util import Array, blocks, column_exponents, one_thread, sample_rows
from .kernels import Kernel, call_kernel, check_definite, gaussian, herd
from .simplex import project

# The points are optimised against a sample of the rows, but their final weights use every row.
_ROWS_PER_POINT, _LEAST_SAMPLE = 40, 4000
# Single precision is too coarse once gamma times the rows' mean squared radius reaches this.
_SINGLE_PRECISION_SPREAD = 100
_SEEDING_TRIALS, _LEAST_CANDIDATES = 2, 1000
_PAPER_STEPS, _PAPER_STEP_SIZE = 3, 0.01

# A small set of points has further to move and is cheap, so it gets twice the evaluations.
_EVALUATIONS, _FEW_POINTS, _STEPS_REMEMBERED = 14, 50, 6
# The preconditioner adds the first to its diagonal, and the second times the mean to each weight.
_RIDGE, _LEAST_WEIGHT = 0.5, 0.2
# A point moves at most this many bandwidths in a step, since the curvature only holds nearby.
_LONGEST_MOVE = 0.5
_BACKTRACK = 0.3


def reduce_rows(X: Array, size: int, gamma: float, method: str, seed: int) -> tuple[Array, Array]:
    """Points and weights for the rows X, in memory that does not grow with their number."""
    sample = sample_rows(X, max(_ROWS_PER_POINT * size, _LEAST_SAMPLE), seed).astype(float)
    centre = sample.mean(axis=0)
    rows = sample - centre
    spread = gamma * (rows**2).sum(axis=1).mean()
    precision = np.float32 if spread < _SINGLE_PRECISION_SPREAD else np.float64
    size = min(size, len({row.tobytes() for row in rows}))

    def embedding_of_all_rows(points: Array) -> Array:
        total = np.zeros(len(points))
        for block in blocks(len(X), 8192):
            part = X[block] - centre
            total += len(part) * Embedding(part, gamma, precision).at(points)[0]
        return total / len(X)

    if method == "paper":
        from sklearn.cluster import KMeans

        with one_thread():  # again, since that import may have brought OpenMP
            points = KMeans(size, n_init=1, random_state=seed).fit(rows).cluster_centers_
        for _ in range(_PAPER_STEPS):
            points -= _PAPER_STEP_SIZE * objective(Embedding(rows, gamma, float), points).gradient
    else:
        start = _spread_out(rows, size, seed)
        row_weights = None
        if len(rows) < len(X):
            row_weights = _calibrate(gaussian(rows, start, gamma), embedding_of_all_rows(start))
        target = Embedding(rows, gamma, precision, row_weights)
        points = descend(target, start, rows.min(axis=0), rows.max(axis=0))
    weights = project(gaussian(points, points, gamma), embedding_of_all_rows(points), 1.0).weights
    return points + centre, weights


def reduce_by_herding(X: Array, size: int, kernel: Kernel, seed: int) -> tuple[Array, Array]:
    """Like `reduce_rows`, under any kernel. The points are chosen among the rows."""
    rows = sample_rows(X, max(2 * size, _LEAST_CANDIDATES), seed).astype(float)
    candidates = np.unique(rows, axis=0)
    gram = call_kernel(kernel, candidates, candidates)
    wanted, longest = np.zeros(len(candidates)), 0.0
    for part in (X[block] for block in blocks(len(X), 256)):
        wanted += call_kernel(kernel, candidates, part).sum(axis=1) / len(X)
        # The largest k(x, x) bounds the embedding's squared norm, which is all the solver needs.
        longest = max(longest, call_kernel(kernel, part, part).max())
    at = herd(gram, wanted, min(size, len(candidates)), may_repeat=False)
    return candidates[at], project(check_definite(gram[at][:, at]), wanted[at], longest).weights


def _spread_out(rows: Array, size: int, seed: int) -> Array:
    """Starting points by greedy k-means++ (Arthur and Vassilvitskii, 2007).

    scikit-learn's version is slowed by its checks. The method gives the tails more points than Eq.
    1 would, and the distilled generalist needs those.
    """
    rng, columns = np.random.default_rng(seed), np.ascontiguousarray(rows.T)
    chosen = [rng.integers(len(rows))]
    gaps = column_exponents(rows[chosen], columns, -1.0)[0]
    for draws in rng.random((size - 1, _SEEDING_TRIALS)):
        reach = gaps.cumsum()
        tried = reach[:-1].searchsorted(draws * reach[-1], side="right")
        left = np.minimum(gaps, column_exponents(rows[tried], columns, -1.0))
        best = left.sum(axis=1).argmin()
        gaps = left[best]
        chosen.append(tried[best])
    return rows[chosen]


def _calibrate(features: Array, wanted_means: Array) -> Array:
    """Nearly equal row weights that give the features the wanted means.

    A sample that matches all rows at the starting points has lost most of its sampling error.
    """
    centred = features - features.mean(axis=0)
    scatter = centred.T @ centred
    scatter += (1e-4 * np.diag(scatter).mean() + 1e-9) * np.eye(len(scatter))
    correction = np.linalg.solve(scatter, wanted_means - features.mean(axis=0))
    return 1 / len(features) + centred @ correction


class Embedding:
    """The kernel mean embedding of weighted rows, laid out for evaluation by matrix products."""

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
            # NumPy compares with a row of numbers three times as fast as with one number.
            zeros = np.zeros(kernel.shape[1], kernel.dtype)
            np.minimum(np.maximum(kernel, zeros - 60, out=kernel), zeros, out=kernel)
            sums += np.exp(kernel, out=kernel) @ self._weighted[block]
        return sums[:, -1], sums[:, :-2]


class Position(NamedTuple):
    """Reduced points with their optimal weights, and Eq. 1 (less its constant) evaluated there."""

    points: Array
    value: float
    gradient: Array
    weights: Array
    gram: Array


def objective(target: Embedding, points: Array) -> Position:
    """The value and the gradient of Eq. 1 at these points.

    The weights are optimal, so their change adds nothing to the gradient (Danskin's theorem).
    """
    mean_kernel, mean_pull = target.at(points)
    gram = gaussian(points, points, target.gamma)
    weights = project(gram, mean_kernel, 1.0).weights
    own_kernel, own_pull = gram @ weights, (gram * weights) @ points
    pull: Array = own_pull - mean_pull - (own_kernel - mean_kernel)[:, None] * points
    value = float(weights @ (own_kernel - 2 * mean_kernel))
    return Position(points, value, 4 * target.gamma * weights[:, None] * pull, weights, gram)


def descend(target: Embedding, start: Array, low: Array, high: Array) -> Array:
    """The optimised points, kept between `low` and `high` since models run on them (Eq. 5)."""
    here = objective(target, start)
    curvature = _Curvature(here.gram, target.gamma)
    evaluations = _EVALUATIONS * (2 if len(start) < _FEW_POINTS else 1)
    move = None
    for _ in range(evaluations - 1):
        if move is None:
            is_free = np.where(here.gradient > 0, here.points > low, here.points < high)
            move = is_free * curvature.newton_step(is_free * here.gradient, here.weights)
            lengths = np.sqrt(target.gamma * (move**2).sum(axis=1, keepdims=True))
            move /= np.maximum(lengths / _LONGEST_MOVE, 1.0)
        there = objective(target, np.clip(here.points + move, low, high))
        if there.value < here.value:
            curvature.learn(there.points - here.points, there.gradient - here.gradient)
            here, move = there, None
        else:
            move *= _BACKTRACK
    return here.points


class _Curvature:
    """The Hessian approximation of L-BFGS (Nocedal, 1980): a first guess and the last few steps.

    The guess couples points i and j by 4 gamma w_i w_j k(z_i, z_j). It lets light points move as
    fast as heavy ones, which halves the steps needed.
    """

    def __init__(self, gram: Array, gamma: float) -> None:
        self._inverse = np.linalg.inv(4 * gamma * (gram + _RIDGE * np.eye(len(gram))))
        self._history: deque[tuple[Array, Array, float]] = deque(maxlen=_STEPS_REMEMBERED)

    def learn(self, step: Array, turn: Array) -> None:
        """Remember a step, and the change in the gradient over it (`turn`)."""
        if (bend := float(np.vdot(step, turn))) > 0:  # otherwise a move could lead uphill
            self._history.append((step, turn, bend))

    def newton_step(self, gradient: Array, weights: Array) -> Array:
        weights = weights + _LEAST_WEIGHT / len(weights)
        guess = self._inverse / np.outer(weights, weights)
        move, shares = -gradient, []
        for step, turn, bend in reversed(self._history):
            shares.append(np.vdot(step, move) / bend)
            move -= shares[-1] * turn
        move = guess @ move
        if self._history:
            _, turn, bend = self._history[-1]
            move *= bend / np.vdot(turn, guess @ turn)
        for (step, turn, bend), share in zip(self._history, reversed(shares), strict=True):
            move += (share - np.vdot(turn, move) / bend) * step
        return move

"""The nearest point of a convex hull, by a compiled active-set method.

With G the Gram matrix of the corners after the target is moved to the origin, the task is to
minimise w'Gw over the simplex. That is non-negative least squares in disguise: if u >= 0
minimises u'(G + s 11')u - 2 s 1'u for any s > 0, then w = u / sum(u). We solve that by Lawson
and Hanson's method, updating one Cholesky factor as corners enter and leave.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from .._util import Array

# Both are relative to the largest squared norm. The ridge keeps duplicate corners factorable.
_RIDGE = 1e-14
_TOLERANCE = 1e-14
# Reordering sums lets them vectorise; infinities keep their meaning.
_FAST = {"reassoc", "contract"}


class Projection(NamedTuple):
    """The optimum lies between `squared_distance - gap` and `squared_distance`."""

    weights: Array
    squared_distance: float
    gap: float

    @property
    def distance(self) -> float:
        return float(np.sqrt(self.squared_distance))


def project(gram: Array, cross: Array, squared_norm: float) -> Projection:
    """Minimise w' gram w - 2 cross' w + squared_norm over w >= 0 with sum(w) = 1.

    The arguments are inner products: corner with corner, corner with target, and target with
    itself. An upper bound on the last gives the same weights.
    """
    gram, cross = np.ascontiguousarray(gram, float), np.ascontiguousarray(cross, float)
    return Projection(*_solve(gram, cross, float(squared_norm)))


def stack_weights(outputs: Array, targets: Array) -> Array:
    """The convex combination of `outputs[j]` that is nearest to `targets` in squared error."""
    residuals = (outputs - targets).reshape(len(outputs), -1)
    return project(residuals @ residuals.T, np.zeros(len(outputs)), 0.0).weights


@njit(cache=True, fastmath=_FAST)
def _dot(a: Array, b: Array, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += a[i] * b[i]
    return total


@njit(cache=True, fastmath=_FAST)
def _add_scaled(target: Array, source: Array, factor: float, size: int) -> None:
    for i in range(size):
        target[i] += factor * source[i]


@njit(cache=True, fastmath=_FAST)
def _remove(factor: Array, forward: Array, active: Array, u: Array, gone: int, size: int) -> None:
    """Delete one corner, and rotate the factor back to lower-triangular form."""
    for row in range(gone, size - 1):
        active[row], u[row] = active[row + 1], u[row + 1]
        for column in range(row + 2):
            factor[row, column] = factor[row + 1, column]
    for i in range(gone, size - 1):
        length = np.sqrt(factor[i, i] ** 2 + factor[i, i + 1] ** 2)
        cos, sin = factor[i, i] / length, factor[i, i + 1] / length
        for row in range(i, size - 1):
            a, b = factor[row, i], factor[row, i + 1]
            factor[row, i], factor[row, i + 1] = cos * a + sin * b, cos * b - sin * a
        a, b = forward[i], forward[i + 1]
        forward[i], forward[i + 1] = cos * a + sin * b, cos * b - sin * a


@njit(cache=True, fastmath=_FAST)
def _slopes(
    gram: Array, cross: Array, norm: float, active: Array, u: Array, size: int, out: Array
) -> float:
    """Write Gw into `out`, for w = u / sum(u), and return w'Gw."""
    total = u[:size].sum()
    offset = norm
    for i in range(size):
        offset -= u[i] / total * cross[active[i]]
    for j in range(len(out)):
        out[j] = offset - cross[j]
    for i in range(size):
        _add_scaled(out, gram[active[i]], u[i] / total, len(out))
    value = 0.0
    for i in range(size):
        value += u[i] / total * out[active[i]]
    return value


@njit(cache=True, fastmath=_FAST)
def _descend(factor: Array, forward: Array, active: Array, u: Array, size: int, goal: Array) -> int:
    """Move u to the optimum over the active corners, dropping those that reach zero."""
    while True:
        for i in range(size):
            goal[i] = forward[i]
        for i in range(size - 1, -1, -1):
            goal[i] /= factor[i, i]
            _add_scaled(goal, factor[i], -goal[i], i)
        step, blocking = 1.0, -1
        for i in range(size):
            if goal[i] < 0 and u[i] <= step * (u[i] - goal[i]):
                step, blocking = u[i] / (u[i] - goal[i]), i
        for i in range(size):
            u[i] = max(u[i] + step * (goal[i] - u[i]), 0.0)
        if blocking < 0:
            return size
        _remove(factor, forward, active, u, blocking, size)
        size -= 1


@njit(cache=True, fastmath=_FAST)
def _solve(gram: Array, cross: Array, norm: float) -> tuple[Array, float, float]:
    n = len(cross)
    corner_distances = np.diag(gram) - 2 * cross + norm
    magnitude = max(np.diag(gram).max(), norm, 1e-300)
    ridge = _RIDGE * magnitude
    entering = int(np.argmin(corner_distances))
    shift = max(corner_distances[entering], ridge)

    factor = np.empty((n, n))
    forward, u, goal, slopes = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    active = np.empty(n, np.int64)
    size, value = 0, 0.0
    for _ in range(10 * n + 100):
        row = factor[size]
        for i in range(size):
            entry = gram[entering, active[i]] - cross[entering] - cross[active[i]] + norm + shift
            row[i] = (entry - _dot(factor[i], row, i)) / factor[i, i]
        pivot = corner_distances[entering] + shift - _dot(row, row, size)
        row[size] = np.sqrt(max(pivot, 0.0) + ridge)
        forward[size] = (shift - _dot(row, forward, size)) / row[size]
        active[size], u[size] = entering, 0.0
        size = _descend(factor, forward, active, u, size + 1, goal)

        value = _slopes(gram, cross, norm, active, u, size, slopes)
        for i in range(size):
            slopes[active[i]] = np.inf
        best = int(np.argmin(slopes))
        # A corner that was just rejected cannot help: what remains is rounding.
        if best == entering or value - slopes[best] <= _TOLERANCE * magnitude:
            break
        entering = best

    value = _slopes(gram, cross, norm, active, u, size, slopes)
    weights = np.zeros(n)
    weights[active[:size]] = u[:size] / u[:size].sum()
    return weights, max(value, 0.0), max(2 * (value - slopes.min()), 0.0)

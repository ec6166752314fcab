"""Eq. 2 to 4: how helpful a learnware is to a user who has a few labelled rows."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from .._util import Array, check_number, per_row
from .learnwares import Learnware, Loss, check_learnwares, outputs_of, row_losses
from .rkme import RKME, rows_for
from .simplex import Projection, project

# Eq. 2 needs an N x N kernel matrix in memory, which limits the number of rows N.
_MOST_ROWS = 10_000


def projection_of(spec: RKME, X: Array, gram: Callable[[], Array] | None = None) -> Projection:
    """The solution of Eq. 2 for the rows X. `gram` may give their kernel matrix from a cache."""
    if len(X) > _MOST_ROWS:
        raise ValueError(f"Eq. 2 reweights at most {_MOST_ROWS:,} rows; X has {len(X):,}.")
    return project(gram() if gram else spec.gram(X, X), spec.evaluate(X), spec.inner(spec))


def reweight(spec: RKME, X: ArrayLike, *, return_gap: bool = False) -> tuple[Any, ...]:
    """Solve Eq. 2: minimise ``|sum_n w_n k(x_n, .) - spec|`` over weights w for the rows of X.

    `spec` is an `RKME`, and `X` has shape (N, d). The weighted rows' embedding is Eq. 3.

    Returns
    -------
    weights : array of shape (N,)
        Non-negative, with sum one.
    distance : float
        The RKHS distance that remains, not squared.
    gap : float
        Only with `return_gap`: the duality gap. The least possible squared distance is at least
        ``distance**2 - gap``.

    Examples
    --------
    >>> weights, distance = reweight(RKME([[0.0], [1.0]], [0.25, 0.75], 1.0), [[0], [1], [5]])
    >>> weights.round(2).tolist(), round(distance, 6)
    ([0.25, 0.75, 0.0], 0.0)
    """
    best = projection_of(spec, rows_for(spec, X))
    return (best.weights, best.distance, best.gap) if return_gap else (best.weights, best.distance)


def score(
    learnware: Learnware, X: ArrayLike, y: ArrayLike, U: float = 1.0, loss: str | Loss = "squared"
) -> float:
    """Eq. 4: ``U * distance + sum_n w_n * loss(model(x_n), y_n)``. Lower is better.

    The weights w and the distance are those of `reweight`. The paper's U bounds the loss's RKHS
    norm. Real losses have no such bound, so here U is only a weight.

    Parameters
    ----------
    learnware : Learnware
        The learnware to score.
    X, y : arrays of shapes (N, d) and (N,)
        The user's rows and their labels.
    U : float
        The weight of the distance.
    loss : {"squared", "absolute", "zero-one", "log", "brier"} or function
        ``loss(outputs, y)`` gives N numbers, none negative. "log" and "brier" need probabilities.

    Examples
    --------
    >>> learnware = Learnware(lambda X: X[:, 0], RKME([[1.0]], [1.0], gamma=1.0))
    >>> round(score(learnware, [[1.0], [9.0]], [3.0, 0.0]), 3)  # only the first row counts
    4.0
    """
    rows = rows_for(check_learnwares([learnware])[0].spec, X)
    losses = row_losses(loss, outputs_of(learnware, rows), per_row(y, len(rows), "y"))
    return projection_of(learnware.spec, rows).score(losses, check_number(U, "U", allow_zero=True))

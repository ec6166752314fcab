"""The most probable parameters, under a prior that expects little change and allows a lot."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._util import Array

_DEGREES_OF_FREEDOM = 4
# The parameters are logarithms. Further than this, covariances become singular in floating point.
_FURTHEST = 12.0


class Probable(NamedTuple):
    """`penalty` is minus the log prior. `n_learned` counts the parameters that the data set."""

    values: Array
    penalty: float
    n_learned: float


def most_probable(
    cost: Callable[[Array], tuple[float, Array]],
    deviations: Array,
    most_steps: int,
    start: Array | None = None,
) -> Probable:
    """Minimise a cost, which also returns its gradient, under Student's t priors around zero."""
    from scipy.optimize import minimize

    def penalty(standard: Array) -> float:
        return (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(standard**2 / _DEGREES_OF_FREEDOM).sum()

    def pull(standard: Array) -> Array:
        return (_DEGREES_OF_FREEDOM + 1) * standard / (_DEGREES_OF_FREEDOM + standard**2)

    def total(standard: Array) -> tuple[float, Array]:
        values = np.clip(standard * deviations, -_FURTHEST, _FURTHEST)
        value, gradient = cost(values)
        gradient = gradient * deviations * (np.abs(values) < _FURTHEST)
        return value + penalty(standard), gradient + pull(standard)

    standard = np.zeros(len(deviations))
    if start is not None:
        np.divide(start, deviations, out=standard, where=deviations > 0)
    # Only the gradient may end the search early: a test of the cost would depend on its units.
    options = {"maxiter": most_steps, "maxfun": most_steps + 5, "ftol": 0.0, "gtol": 0.02}
    standard = minimize(total, standard, jac=True, method="L-BFGS-B", options=options).x
    # MacKay (1992): a parameter that the data determine lies about one deviation from zero.
    n_learned = np.minimum(standard**2, 1.0).sum()
    values = np.clip(standard * deviations, -_FURTHEST, _FURTHEST)
    return Probable(values, float(penalty(standard)), float(n_learned))

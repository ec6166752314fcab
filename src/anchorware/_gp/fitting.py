"""Fitting a kernel's hyperparameters by marginal likelihood, to one site's labels or to many."""

from collections.abc import Callable, Sequence

import numpy as np

from .._util import Array
from .kernel import Kernel
from .marginal import Expansion, kernel_from, marginal_cost, parameters_of
from .process import TAILS, GaussianProcess

# These are the prior deviations of a column's log weight, and of the noise's growth.
_OF_COLUMN_WEIGHT = _OF_GROWTH = 0.7
# One deviation of a column changes the logarithm of the noise by this at most.
_MOST_GROWTH = 1.2
# A log hyperparameter that moves further than this makes covariances numerically singular.
_FURTHEST = 15.0
# A step moves a hyperparameter by about _LONGEST_STEP at most. The method stops once a step
# promises to raise the log likelihood by less than _LEAST_GAIN.
_LONGEST_STEP, _LEAST_GAIN = 2.0, 0.1


def fit(
    start: Kernel,
    processes: Sequence[GaussianProcess],
    of_variance: float,
    of_pull: float,
    fixed: Sequence[str] = (),
    steps: int = 4,
) -> tuple[Kernel, float, float]:
    """The maximum a posteriori kernel, under heavy-tailed Student priors centred on `start`.

    `of_variance` and `of_pull` are the prior deviations of each log variance and of the pull. The
    variances of the parts in `fixed` do not move. The optimiser begins at the kernel that the
    processes share.

    Returns the kernel, minus its log prior, and the effective number of hyperparameters fitted.
    """
    costs_at = [marginal_cost(process, is_alone=len(processes) == 1) for process in processes]
    n_columns = len(start.column_weights)
    deviations = np.concatenate(
        [
            [0.0 if name in fixed else of_variance for name in start.variances],
            np.full(n_columns, _OF_COLUMN_WEIGHT),
            _OF_GROWTH * np.append(1.0, np.full(n_columns, n_columns**-0.5)),
            [of_pull],
        ]
    )
    origin = parameters_of(start)

    # Without bounds, noise could vanish on the rows where the target is mostly 0.
    low, high = origin - _FURTHEST, origin + _FURTHEST
    power = len(start.variances) + n_columns
    low[power], high[power] = processes[0].link.powers[1:]
    growth = slice(power + 1, power + 1 + n_columns)
    low[growth], high[growth] = -_MOST_GROWTH, _MOST_GROWTH
    is_free = deviations > 0
    deviations = np.where(is_free, deviations, 1.0)

    def penalty(at: Array) -> float:
        return float((TAILS + 1) / 2 * np.log1p(((at - origin) / deviations) ** 2 / TAILS).sum())

    def expanded(at: Array) -> Expansion:
        kernel = kernel_from(at, start)
        cost, gradient, information = map(sum, zip(*(of(kernel) for of in costs_at), strict=True))
        stiffness = (TAILS + 1) / (TAILS * deviations**2 + (at - origin) ** 2)
        gradient = gradient + stiffness * (at - origin)
        return cost + penalty(at), gradient, information + np.diag(stiffness)

    first = np.where(is_free, parameters_of(processes[0].kernel), origin)
    low, high = np.where(is_free, [low, high], origin)
    found = _newton(expanded, first, low, high, steps)
    # MacKay (1992): a hyperparameter that the data determine lies about one deviation from zero.
    n_fitted = float(np.minimum(((found - origin) / deviations) ** 2, 1).sum())
    return kernel_from(found, start), penalty(found), n_fitted


def _newton(
    expanded: Callable[[Array], Expansion], at: Array, low: Array, high: Array, steps: int
) -> Array:
    """The lowest point that so many steps find between the bounds. A step uphill is halved."""
    at, reach = at.clip(low, high), 1.0
    cost, gradient, information = expanded(at)
    for _ in range(steps):
        moves, step = np.where(gradient > 0, at > low, at < high), np.zeros(len(at))
        # Where the information is slight, this damping keeps a step to about _LONGEST_STEP.
        damped = information + np.diag(np.abs(gradient) / _LONGEST_STEP)
        step[moves] = -np.linalg.solve(damped[np.ix_(moves, moves)], gradient[moves])
        if -step @ gradient / 2 < _LEAST_GAIN:
            break
        tried = (at + reach * step).clip(low, high)
        if (there := expanded(tried))[0] < cost:
            at, reach, (cost, gradient, information) = tried, 1.0, there
        else:
            reach /= 2
    return at

"""Fitting a kernel's hyperparameters by marginal likelihood, to one site's labels or to many.

With working labels z about the posterior mode, and C = K + noise, a site's n labels cost

    log det C / 2 + (n + v) / 2 log(1 + z' C^-1 z / v),

where v is the Student process's degrees of freedom. Classes have no scale to estimate, so their
second term is z' C^-1 z / 2.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._util import Array
from .design import Design
from .kernel import ROUGHER, Kernel, growth_from, growth_inputs
from .likelihoods import Logit
from .process import TAILS, GaussianProcess, working_labels
from .regression import JITTER, regress

# These are the prior deviations of a column's log weight, and of the noise's growth.
_OF_COLUMN_WEIGHT = _OF_GROWTH = 0.7
# One deviation of a column changes the logarithm of the noise by this at most.
_MOST_GROWTH = 1.2
# A log hyperparameter that moves further than this makes covariances numerically singular.
_FURTHEST = 15.0


def fit(
    start: Kernel,
    processes: Sequence[GaussianProcess],
    of_variance: float,
    of_pull: float,
    fixed: Sequence[str] = (),
    steps: int = 12,
) -> tuple[Kernel, float, float]:
    """The maximum a posteriori kernel, under heavy-tailed Student priors centred on `start`.

    `of_variance` and `of_pull` are the prior deviations of each log variance and of the pull. The
    variances of the parts in `fixed` do not move. The optimiser begins at the kernel that the
    processes share.

    Returns the kernel, minus its log prior, and the effective number of hyperparameters fitted.
    """
    from scipy.optimize import minimize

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
    scales = np.maximum(deviations, 1e-9)
    bounds = np.where(deviations > 0, [(low - origin) / scales, (high - origin) / scales], 0.0).T

    def kernel_at(standard: Array) -> Kernel:
        return kernel_from(origin + standard * deviations, start)

    def penalty(standard: Array) -> float:
        return float((TAILS + 1) / 2 * np.log1p(standard**2 / TAILS).sum())

    def objective(standard: Array) -> tuple[float, Array]:
        kernel = kernel_at(standard)
        costs, gradients = zip(*(cost_at(kernel) for cost_at in costs_at), strict=True)
        gradient = sum(gradients) * deviations
        gradient += (TAILS + 1) * standard / (TAILS + standard**2)
        return sum(costs) + penalty(standard), gradient

    standard = np.zeros(len(origin))
    moved = parameters_of(processes[0].kernel) - origin
    np.divide(moved, deviations, out=standard, where=deviations > 0)
    options = {"maxiter": steps, "maxfun": steps + 3, "ftol": 0.0, "gtol": 0.05}
    standard = minimize(
        objective, standard, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x
    # MacKay (1992): a hyperparameter that the data determine lies about one deviation from zero.
    return kernel_at(standard), penalty(standard), float(np.minimum(standard**2, 1).sum())


def parameters_of(kernel: Kernel) -> Array:
    positive = np.append(list(kernel.variances.values()), kernel.column_weights)
    return np.concatenate([np.log(positive), kernel.growth, [kernel.pull]])


def kernel_from(vector: Array, like: Kernel) -> Kernel:
    a = len(like.variances)
    b = a + len(like.column_weights)
    variances = dict(zip(like.variances, np.exp(vector[:a]).tolist(), strict=True))
    return Kernel(
        variances, np.exp(vector[a:b]), like.column_shares, vector[b:-1], float(vector[-1])
    )


def marginal_cost(
    process: GaussianProcess, is_alone: bool
) -> Callable[[Kernel], tuple[float, Array]]:
    """A function that gives a kernel's cost on these labels, and its gradient in `parameters_of`.

    The labels stay linearised about the process's mode, so that most of the work is done once.
    """
    link, first, rows, mode = process.link, process.kernel, process.labelled, process.mode
    residuals, noise = working_labels(link, first, rows, process.targets, mode, process.is_robust)
    working, gap, has_scale = mode + residuals, rows.within_gap, not isinstance(link, Logit)
    usual_noise, of_growth = first.noise(link, rows, mode), growth_inputs(link, rows, mode)
    plain_noise = noise / usual_noise / rows.weights
    fixed_parts = first.fixed_parts(rows, rows) | first.shared_parts(rows, rows)
    part_of_feature = np.repeat(np.arange(len(rows.features)), rows.widths)
    # With one-vs-rest classes most labels count twice, so halve the log likelihood.
    share = 1 / min(len(working), 2)
    if is_alone and has_scale:
        # Heavy-tailed residuals say less about variances. For normal ones the divisor is 1.
        squares = residuals[0] ** 2 / usual_noise + 1e-300
        share /= max((squares / squares.mean()).var() / 2, 1.0)

    def cost_at(kernel: Kernel) -> tuple[float, Array]:
        variances = kernel.variances
        noise: Array = plain_noise
        if has_scale:
            noise = noise * variances["noise"] * growth_from(of_growth, kernel.growth)
        distances, parts = kernel.weighted_parts(rows, rows)
        parts = {n: part for n, part in (parts | fixed_parts).items() if n in variances}
        of_site = sum(variances[name] * part for name, part in parts.items())
        features, feature_variances = rows.all_features, kernel.feature_variances(rows)

        # `by_x` is the derivative of the cost in x. The chain rule then gives the gradient.
        cost, by_pull = 0.0, 0.0
        by_K, by_feature, by_noise = 0 * distances, 0 * feature_variances, np.zeros(len(rows))
        for f, labels in enumerate(working - kernel.pull * gap):
            C = (features[f] * feature_variances) @ features[f].T + of_site
            np.fill_diagonal(C, (1 + JITTER) * C.diagonal() + noise[f])
            coefficients, precision, log_determinant = regress(C, labels)
            misfit, slope = labels @ coefficients, 1.0
            if has_scale:
                count = len(labels) + TAILS
                misfit, slope = count * np.log1p(misfit / TAILS), count / (TAILS + misfit)
            cost += (log_determinant + misfit) / 2
            by_C = (precision - np.outer(slope * coefficients, coefficients)) / 2
            by_K += by_C
            by_feature += ((by_C @ features[f]) * features[f]).sum(axis=0)
            by_noise += has_scale * by_C.diagonal() * noise[f]
            by_pull -= slope * coefficients @ gap[f]

        by_part = np.bincount(part_of_feature, by_feature * feature_variances)
        by_variance = dict(zip(rows.features, by_part, strict=False)) | {"noise": by_noise.sum()}
        by_variance |= {name: variances[name] * np.vdot(by_K, part) for name, part in parts.items()}
        gradient: list[Any] = [
            [by_variance.get(name, 0.0) for name in variances],
            _by_column_weight(rows, kernel, by_K, distances, parts),
            by_noise @ of_growth,
            [by_pull],
        ]
        return share * cost, share * np.concatenate(gradient)

    return cost_at


def _by_column_weight(
    rows: Design, kernel: Kernel, by_K: Array, distances: Array, parts: dict[str, Array]
) -> Array:
    points, variance = rows.columns * kernel.column_weights, kernel.variances.get
    fading = variance("smooth", 0) * parts.get("smooth", 0.0)
    fading = fading + ROUGHER * variance("rough", 0) * parts.get("rough", 0.0)
    by_square = by_K * fading / np.where(distances > 1e-9, distances, np.inf)
    across = ((variance("linear", 0) * by_K + by_square) @ points) * points
    return 2 * (across.sum(axis=0) - by_square.sum(axis=1) @ points**2)

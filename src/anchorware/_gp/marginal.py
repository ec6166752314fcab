"""A kernel's cost on one site's labels, which is minus their log marginal likelihood.

With working labels z about the posterior mode, and C = K + noise, a site's n labels cost

    log det C / 2 + (n + v) / 2 log(1 + z' C^-1 z / v),

where v is the Student process's degrees of freedom. Classes have no scale to estimate, so their
second term is z' C^-1 z / 2.
"""

from collections.abc import Callable

import numpy as np

from .._util import Array
from .kernel import ROUGHER, Kernel, growth_from, growth_inputs
from .likelihoods import Log, Logit
from .process import TAILS, GaussianProcess, levelled, untied_share, working_labels
from .regression import JITTER, regress

# A cost, its gradient, and its average information matrix, which stands in for the Hessian
# (Gilmour, Thompson and Cullis, 1995).
Expansion = tuple[float, Array, Array]


def parameters_of(kernel: Kernel) -> Array:
    positive = np.append(list(kernel.variances.values()), kernel.column_weights)
    return np.concatenate([np.log(positive), kernel.growth, [kernel.pull]])


def kernel_from(vector: Array, like: Kernel) -> Kernel:
    a = len(like.variances)
    b = a + len(like.column_weights)
    variances = dict(zip(like.variances, np.exp(vector[:a]).tolist(), strict=True))
    fitted = np.exp(vector[a:b]), like.column_shares, vector[b:-1], float(vector[-1])
    return Kernel(variances, *fitted, like.origin)


def marginal_cost(process: GaussianProcess, is_alone: bool) -> Callable[[Kernel], Expansion]:
    """A function that gives a kernel's cost on these labels, expanded in `parameters_of`.

    The labels stay linearised about the process's mode, so that most of the work is done once.
    """
    link, first, rows, mode = process.link, process.kernel, process.labelled, process.mode
    if isinstance(link, Log) and link.has_zeros:
        # About the mode, a 0 looks like a tiny mean with no noise, and the fit would chase that.
        mode = levelled(link, rows, process.targets, first.expected_shift(rows))
    residuals, noise = working_labels(link, first, rows, process.targets, mode, process.is_robust)
    working, gap, has_scale = mode + residuals, rows.within_gap, not isinstance(link, Logit)
    usual_noise, of_growth = first.noise(link, rows, mode), growth_inputs(link, rows, mode)
    plain_noise = noise / usual_noise / rows.weights
    fixed_parts = first.fixed_parts(rows, rows) | first.shared_parts(rows, rows)
    part_of_feature = np.repeat(np.eye(len(rows.features)), rows.widths, axis=0)
    # With one-vs-rest classes most labels count twice, so halve the log likelihood.
    share, tails = 1 / min(len(working), 2), TAILS / untied_share(process.targets)
    if is_alone and has_scale:
        # Heavy-tailed residuals say less about variances, and so do tied labels. The squares of
        # normal residuals have a relative variance of 2.
        squares = residuals[0] ** 2 / usual_noise + 1e-300
        share *= min(2 / max((squares / squares.mean()).var(), 2.0), untied_share(process.targets))

    def cost_at(kernel: Kernel) -> Expansion:
        variances = kernel.variances
        noise: Array = plain_noise
        if has_scale:
            noise = noise * variances["noise"] * growth_from(of_growth, kernel.growth)
        distances, parts = kernel.weighted_parts(rows, rows)
        parts = {
            n: variances[n] * part for n, part in (parts | fixed_parts).items() if n in variances
        }
        of_site, feature_variances = sum(parts.values()), kernel.feature_variances(rows)
        points, linear = rows.columns * kernel.column_weights, variances.get("linear", 0.0)
        # This is how fast each covariance falls with the squared distance, times 2.
        fading = parts.get("smooth", 0.0) + ROUGHER * parts.get("rough", 0.0)
        fading = fading / np.where(distances > 1e-9, distances, np.inf)

        expansions = []
        for features, labels, own_noise, own_gap in zip(
            rows.all_features, working - kernel.pull * gap, noise, gap, strict=True
        ):
            scaled = features * feature_variances
            C = scaled @ features.T + of_site
            np.fill_diagonal(C, (1 + JITTER) * C.diagonal() + own_noise)
            a, precision, log_determinant = regress(C, labels)
            misfit, slope, leeway = labels @ a, 1.0, np.inf
            if has_scale:
                count, leeway = len(labels) + tails, tails + misfit
                misfit, slope = count * np.log1p(misfit / tails), count / leeway

            # With D the derivative of C in a hyperparameter, these are trace(C^-1 D) and D a.
            own_noise = has_scale * own_noise
            by_feature = ((precision @ features) * scaled).sum(axis=0) @ part_of_feature
            traces = dict(zip(rows.features, by_feature, strict=True))
            traces |= {name: np.vdot(precision, part) for name, part in parts.items()}
            traces["noise"] = precision.diagonal() @ own_noise
            by_feature = (scaled * (a @ features)) @ part_of_feature
            moved = dict(zip(rows.features, by_feature.T, strict=True)) | {"noise": own_noise * a}
            moved |= {name: part @ a for name, part in parts.items()}
            by_weight = _by_column_weight(points, linear, fading, precision, a)
            trace = np.concatenate(
                [
                    [traces.get(name, 0.0) for name in variances],
                    by_weight[0],
                    (precision.diagonal() * own_noise) @ of_growth,
                    [0.0],
                ]
            )
            Da = np.column_stack(
                [
                    *(moved.get(name, 0 * a) for name in variances),
                    by_weight[1],
                    (own_noise * a)[:, None] * of_growth,
                    2 * own_gap,  # the pull moves the labels, and not C
                ]
            )
            fitted = a @ Da
            information = slope * (Da.T @ precision @ Da - np.outer(fitted, fitted) / leeway)
            expansions.append((log_determinant + misfit, trace - slope * fitted, information))
        cost, gradient, information = (
            share / 2 * np.sum(of, 0) for of in zip(*expansions, strict=True)
        )
        # The labels' curvature in the pull is half of what a variance with this D a would have.
        information[-1] /= 2**0.5
        information[:, -1] /= 2**0.5
        return cost, gradient, information

    return cost_at


def _by_column_weight(
    points: Array, linear: float, fading: Array, precision: Array, a: Array
) -> tuple[Array, Array]:
    """trace(C^-1 D) and D a for each log weight, where D = 2 linear p p' - fading (p - p')^2."""
    squares, weighed, a = points**2, precision * fading, a[:, None]
    across = ((linear * precision + weighed) @ points * points).sum(axis=0)
    moved = linear * (a.T @ points) + fading @ (a * points)
    return (
        2 * (across - weighed.sum(axis=1) @ squares),
        2 * points * moved - squares * (fading @ a) - fading @ (a * squares),
    )

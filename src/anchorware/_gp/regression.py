"""Gaussian regression on a covariance matrix, after Rasmussen and Williams (2006), 2.2 and 5.4."""

import numpy as np
from scipy.linalg import lapack

from .._util import Array

# This share of each variance is added to it, to keep the covariance positive definite.
JITTER = 1e-9


def regress(K: Array, y: Array) -> tuple[Array, Array, float]:
    """The coefficients, precision and log determinant for labels y ~ N(0, K), noise included.

    At a new row whose covariances with the labelled rows are k, the posterior mean is k @
    coefficients, and the variance is the prior's less k @ precision @ k.

    >>> regress(np.array([[2.0]]), np.array([1.0]))[0].round(3)
    array([0.5])
    """
    precision, log_determinant = _inverse(K)
    return precision @ y, precision, log_determinant


def left_out_mean(part: Array, coefficients: Array, precision: Array) -> Array:
    """The leave-one-out posterior mean of one additive `part` of K, at each labelled row."""
    own = (part * precision).sum(axis=-1) * coefficients / precision.diagonal()
    return part @ coefficients - own


def left_out_gain(part: Array, precision: Array) -> Array:
    """The prior variance of a `part` of K less its leave-one-out variance, at each labelled row."""
    spread = part @ precision
    return (spread * part).sum(axis=1) - spread.diagonal() ** 2 / precision.diagonal()


def given_only(kept: Array, coefficients: Array, precision: Array) -> tuple[Array, Array]:
    """The coefficients and the precision if only the `kept` rows had been labelled."""
    across = precision[np.ix_(kept, ~kept)]
    passed_on = across @ _inverse(precision[np.ix_(~kept, ~kept)])[0]
    return (
        coefficients[kept] - passed_on @ coefficients[~kept],
        precision[np.ix_(kept, kept)] - passed_on @ across.T,
    )


def _inverse(K: Array) -> tuple[Array, float]:
    """The inverse and the log determinant of a positive definite matrix."""
    if not len(K):  # LAPACK refuses the empty matrix of a user with no labels
        return K, 0.0
    factor, failed = lapack.dpotrf(K, lower=True)
    if failed:
        raise np.linalg.LinAlgError("The covariance is not positive definite.")
    # dpotri does this in one call, and takes several times as long on small matrices.
    half = lapack.dtrtri(factor, lower=True)[0]
    return half.T @ half, float(2 * np.log(factor.diagonal()).sum())

"""Choosing the source column whose weights each target column starts from."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, special, stats

from .._util import Array, Seed, as_matrix, as_seed, check_choice
from ._table import Table

METHODS = ("random", "kl", "pearson", "spearman", "kendall")
_CORRELATIONS = {
    "pearson": stats.pearsonr,
    "spearman": stats.spearmanr,
    "kendall": stats.kendalltau,
}
# Common bins for standardised values; the outer two are open.
_BIN_EDGES = np.linspace(-2.25, 2.25, 10)


def profile(table: Table, method: str) -> Array:
    """What a method compares: a histogram, or a correlation with the target, for each column."""
    if method == "random":
        return np.zeros(table.X.shape[1])
    if method == "kl":
        bins = np.digitize(table.X.round(9), _BIN_EDGES)
        counts = np.array([np.bincount(b, minlength=len(_BIN_EDGES) + 1) for b in bins.T]) + 0.5
        return counts / counts.sum(axis=1, keepdims=True)
    # A constant column has no correlation. Left as NaN, it could win the comparison.
    return np.array(
        [
            _CORRELATIONS[method](column, table.y).statistic
            if column.any() and table.y.any()
            else 0.0
            for column in table.X.T
        ]
    )


def mismatch(source: Array, target: Array, method: str, seed: int) -> Array:
    """The cost of each pairing of two profiles, as (target columns, source columns)."""
    if method == "random":
        return np.random.default_rng(seed).random((len(target), len(source)))
    if method == "kl":
        cost = special.rel_entr(target[:, None], source).sum(axis=2)
    else:
        cost = np.abs(target[:, None] - source)
    return cost.round(10)  # so that ties go to the first column on every machine


def assign(cost: Array, one_to_one: bool) -> Array:
    if not one_to_one:
        return cost.argmin(axis=1)
    # A narrow source has too few columns. Each is then used once before any is used twice.
    n_target, n_source = cost.shape
    rounds = range(-(-n_target // n_source))
    repeated = np.hstack([cost + turn * (1 + abs(cost).sum()) for turn in rounds])
    return optimize.linear_sum_assignment(repeated)[1] % n_source


def map_variables(
    X_source: Any,
    y_source: Any,
    X_target: Any,
    y_target: Any,
    method: str | Callable[..., Any] = "spearman",
    *,
    one_to_one: bool = False,
    random_state: Seed = 0,
) -> Array:
    """Match each target column to a source column, and return those source columns' positions.

    Pass training rows only.

    Parameters
    ----------
    X_source, y_source, X_target, y_target : arrays or DataFrames of numbers
        The inputs and the values to predict, first of the source table and then of the target.
    method : {"spearman", "pearson", "kendall", "kl", "random"} or function
        The first three match columns that have a similar signed correlation with their own table's
        `y`. "kl" matches by the KL divergence between histograms of the standardised values. Ties
        go to the first source column. Your own function gets the four arguments above. It returns
        the positions, or the mismatch of each pair as (target columns, source columns).
    one_to_one : bool
        Minimise the total mismatch with no source column used twice or, if the source has too few
        columns for that, with all used about equally often.
    random_state : int, Generator or None
        Seeds the method "random".

    Examples
    --------
    >>> x = np.arange(5.0)
    >>> map_variables(np.c_[x, -x], x, np.c_[-x, x, x**2], x).tolist()
    [1, 0, 0]
    """
    source, target = Table.of(X_source, y_source, "source"), Table.of(X_target, y_target, "target")
    if not callable(method):
        check_choice(method, "method", METHODS)
        profiles = profile(source, method), profile(target, method)
        return assign(mismatch(*profiles, method, as_seed(random_state)), one_to_one)
    shape = target.X.shape[1], source.X.shape[1]
    found = np.asarray(method(X_source, y_source, X_target, y_target))
    if found.shape == shape:
        return assign(as_matrix(found, "The mapping's mismatch").astype(float), one_to_one)
    if found.shape != shape[:1] or found.dtype.kind not in "iu" or {*found} - {*range(shape[1])}:
        raise ValueError(
            f"The mapping must return {shape[0]} positions from 0 to {shape[1] - 1}, or mismatches "
            f"of shape {shape}; got {found.tolist()}."
        )
    if one_to_one and np.ptp(np.bincount(found, minlength=shape[1])) > 1:
        raise ValueError(f"The mapping {found.tolist()} is not one to one. Return mismatches.")
    return found

"""Telling whole numbers that name things, such as product codes, from those that measure them."""

import numpy as np
import pandas as pd

from .._util import Array, sample_rows
from .frames import plain_text

# Trees single out each of fewer values than this anyway, and so few cannot show a lack of order.
_LEAST_CODES = 12
# The codes must explain this share of the target's variance, and this many standard errors of it.
_LEAST_SHARE, _STANDARD_ERRORS = 0.02, 5.0
# Of what rows with one code have in common, rows with the next code may share this much at most.
_MOST_OF_NEIGHBOURS = 0.35
# At a single site, a burst of rare events on a day or two would look like codes. So this many of
# its most striking values are not counted as evidence. Trees can single out so few anyway.
_STRIKING = 3
_MOST_ROWS = 50_000


def as_ranks(y: Array, classify: bool) -> Array:
    """The targets as (rows, columns). Numbers become ranks, so that no large one decides."""
    return (pd.get_dummies(y, dtype=float) if classify else pd.DataFrame(y).rank()).to_numpy()


def with_codes_as_text(values: pd.Series, ranks: Array, sites: Array) -> pd.Series:
    """The column as text if its numbers are codes, judged by its rows' targets `as_ranks`."""
    if values.dtype.kind not in "iuf":
        return values
    numbers = values.to_numpy(float, na_value=np.nan)
    at = sample_rows(np.flatnonzero(np.isfinite(numbers)), _MOST_ROWS, seed=0)
    if (numbers[at] % 1).any() or not _are_codes(numbers[at], ranks[at], sites[at]):
        return values
    return values.astype(object).map(plain_text, na_action="ignore")


def _are_codes(numbers: Array, ranks: Array, sites: Array) -> bool:
    distinct, codes = np.unique(numbers, return_inverse=True)
    if not _LEAST_CODES <= len(distinct) <= len(codes) / 2:
        return False
    # A new site would know none of the codes if each site had its own, as with routes' distances.
    is_shared = pd.Series(sites).groupby(codes).transform("nunique") > 1
    if np.ptp(sites) and is_shared.mean() < 0.5:
        return False
    # The numbers may order the sites, and say little within each, or the other way round.
    within_sites = ranks - pd.DataFrame(ranks).groupby(sites).transform("mean").to_numpy()
    same, beside, noise = _correlations(codes, within_sites)
    evidence = (same if np.ptp(sites) else np.sort(same)[:-_STRIKING]).sum() / len(same)
    if evidence < max(_LEAST_SHARE, _STANDARD_ERRORS * noise):
        return False
    if beside > _MOST_OF_NEIGHBOURS * same.mean():
        return False
    same, beside, _ = _correlations(codes, ranks - ranks.mean(axis=0))
    return beside < _MOST_OF_NEIGHBOURS * same.mean()


def _correlations(codes: Array, errors: Array) -> tuple[Array, float, float]:
    """For each code, the correlation between its rows; and that between rows of adjacent codes.

    For a quantity, such as an age, the first's mean is near the second. The third is that mean's
    standard error.
    """
    errors = errors / (np.sqrt((errors**2).sum(axis=1).mean()) or 1.0)
    counts, squares = np.bincount(codes), np.bincount(codes, (errors**2).sum(axis=1))
    totals = np.column_stack([np.bincount(codes, column) for column in errors.T])
    # Each code counts once, and is judged by the mean product over its pairs of rows.
    pairs, means = (counts * (counts - 1))[counts > 1], totals / counts[:, None]
    same = ((totals**2).sum(axis=1) - squares)[counts > 1] / pairs
    beside = (means[1:] * means[:-1]).sum(axis=1).mean()
    return same, float(beside), float(np.sqrt((2 / pairs).sum()) / len(pairs))

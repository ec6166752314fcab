"""From a known site's predictions of held-out rows to its blend, and the size of its errors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from .._gp import Identity, Log, SitePrior, scores_of
from .._select import link_at, noise_power
from .._util import Array, resolution

# The prior guess at the partner's share, and the standard deviation of that share across sites.
_FIRST_GUESS, _SPREAD_OF_SHARES = 0.7, 0.15
# Fewer held-out rows, or groups, do not show the shape of the residuals. Student's t stands in.
ROWS_FOR_SHAPE = 20


class Test(NamedTuple):
    """What a site's `own` learnwares and the `other` model said of its held-out `targets`.

    Rows with the same one of `codes` are of one group, and so count as one piece of evidence.
    """

    own: Array
    other: Array
    targets: Array
    weights: Array
    codes: Array


def shares_of(tests: Mapping[str, Test], usual: float | None) -> tuple[float, dict[str, float]]:
    """The other model's `usual` share, which is learned if None, and each site's, shrunk to it."""
    best, shares = {name: _best_share(test) for name, test in tests.items()}, {}
    if usual is None:
        # This is the sites' precision-weighted mean, in which the prior guess is one more site.
        own, variances = np.array([*best.values(), (_FIRST_GUESS, 0.0)]).T
        usual = float(np.average(own, weights=1 / (variances + _SPREAD_OF_SHARES**2)).clip(0, 1))
    for name, (share, variance) in best.items():
        trust = _SPREAD_OF_SHARES**2 / (_SPREAD_OF_SHARES**2 + variance)
        shares[name] = float(np.clip(trust * share + (1 - trust) * usual, 0, 1))
    return usual, shares


def _best_share(test: Test) -> tuple[float, float]:
    """The other model's share by least squares, and the variance of that estimate."""
    root = np.sqrt(test.weights)[:, None]
    gaps, errors = root * (test.other - test.own), root * (test.targets - test.own)
    if not (size := (gaps**2).sum()):
        return 0.5, np.inf
    # A few rows can fit some share by chance, so their noise is taken from the better model.
    left = min(errors, errors - gaps, key=lambda each: (each**2).sum())
    variance = (np.bincount(test.codes, (gaps * left).sum(axis=1)) ** 2).sum() / size**2
    return float((gaps * errors).sum() / size), float(
        max(variance, (left**2).sum() / len(left) / size)
    )


def errors_of(test: Test, outputs: Array, prior: SitePrior | None) -> tuple[Identity | Log, Array]:
    """The site's link, and each residual standardised by the typical size of other groups' ones."""
    y, link = test.targets[:, 0], link_at(outputs, prior)
    no_shift = np.zeros((1, len(y)))
    predicted = link.outputs(outputs, no_shift)

    def spread(link: Identity | Log) -> tuple[Array, Array]:
        """What `GaussianProcess.spread` would give if the noise were all of the variance."""
        noise = np.exp(noise_power(link, prior) * link.log_height(outputs, no_shift)) / test.weights
        sensitivity = link.sensitivity(predicted)[0]
        return np.sqrt(noise) * sensitivity, noise * link.unit * sensitivity

    least = 1e-6 * (1.0 if isinstance(link, Log) else resolution(y) or 1.0)
    if isinstance(link, Identity):  # its noise model depends on the unit, so guess that first
        link = replace(link, unit=max(float((y - predicted[:, 0]).std()), least))
    squares = (link.unit * (y - predicted[:, 0]) / spread(link)[0]) ** 2 + least**2
    link = replace(link, unit=float(squares.mean() ** 0.5))
    if not test.codes.any():
        return link, np.zeros(0)
    in_group, n_others = np.bincount(test.codes, squares), len(y) - np.bincount(test.codes)
    of_others = (np.maximum(squares.sum() - in_group, least**2) / n_others)[test.codes]
    scores = scores_of(link, y, predicted[:, 0], *spread(link)) * link.unit / np.sqrt(of_others)
    return link, scores / student(test.codes.max())


def student(count: int) -> float:
    """The factor that widens a 90% interval whose deviation rests on `count` rows or groups."""
    return float(stdtrit(count, 0.95) / ndtri(0.95))

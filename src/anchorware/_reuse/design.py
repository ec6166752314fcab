"""Rows as the covariance sees them: what the learnwares say there, and the user's own columns."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist

from .._util import Array, sample_rows
from .links import Link
from .mean import Opinions, PriorMean, mix

# The parts of the covariance that come from the market. COVER has a feature for each learnware.
LEVEL, SLOPE, STACK, COVER = range(4)
# Standardised columns are cut off here, and this far beyond the labelled rows.
_MOST_DEVIATIONS, _MARGIN = 5.0, 0.5
# The learnwares' own rows count as so many of the user's in a column's spread.
_PRIOR_ROWS = 3
_LEAST_FLAG_SPREAD = 0.5
# A column's weight is this power of its importance in the generalist, which has a floor.
_IMPORTANCE_POWER, _LEAST_IMPORTANCE = 0.35, 0.02
_ROWS_FOR_MEDIAN, _LEAST_DISTANCE = 200, 0.5


@dataclass(frozen=True)
class Design:
    """`mean` is (rows, columns), `features` (functions, rows, p) and `columns` (rows, d).

    `height`, of shape (rows, 0 or 1), is the link's. `beyond` is how far `columns` were cut off.
    """

    mean: Array
    features: Array
    columns: Array
    height: Array
    beyond: Array

    def __len__(self) -> int:
        return len(self.mean)

    def of_rows(self, rows: Array | slice) -> "Design":
        features = self.features[:, rows]
        return Design(
            self.mean[rows], features, self.columns[rows], self.height[rows], self.beyond[rows]
        )

    @property
    def part_of(self) -> Array:
        """The part that each feature belongs to."""
        return np.minimum(np.arange(self.features.shape[2]), COVER)


@dataclass(frozen=True)
class Axes:
    """Standardises the coordinates that are `used`, and holds them to the labelled rows' range.

    Under `weights` the median distance between rows is about 1.
    """

    used: Array
    centre: Array
    spread: Array
    low: Array
    high: Array
    weights: Array

    @classmethod
    def of(
        cls, X: Array, n_labelled: int, usual_variance: Array, is_flag: Array, importance: Array
    ) -> "Axes":
        """The labelled rows come first in X. A coordinate of NaN importance is not used."""
        variance = (len(X) * X.var(axis=0) + _PRIOR_ROWS * usual_variance) / (len(X) + _PRIOR_ROWS)
        varies = np.where(is_flag, np.ptp(X, axis=0) > 0, variance > 1e-20)
        used = np.flatnonzero(varies & ~np.isnan(importance))
        spread = np.maximum(np.sqrt(variance), _LEAST_FLAG_SPREAD * is_flag)[used]
        centre = X.mean(axis=0)[used]
        standard = ((X[:, used] - centre) / spread).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        seen = standard[: n_labelled or len(X)]
        weights = (importance[used] + _LEAST_IMPORTANCE / len(importance)) ** _IMPORTANCE_POWER
        weights /= np.linalg.norm(weights) or 1.0
        distances = pdist(sample_rows(standard, _ROWS_FOR_MEDIAN, seed=0) * weights)
        weights /= max(np.median(distances) if len(distances) else 1.0, _LEAST_DISTANCE)
        low, high = seen.min(axis=0) - _MARGIN, seen.max(axis=0) + _MARGIN
        return cls(used, centre, spread, low, high, weights)

    def __call__(self, X: Array) -> tuple[Array, Array]:
        """The columns, and the squared distance by which each row was cut off."""
        standard = (X[:, self.used] - self.centre) / self.spread
        columns = standard.clip(self.low, self.high)
        return columns, (standard - columns) ** 2 @ self.weights**2


@dataclass(frozen=True)
class Prior:
    """Turns rows into a design. With no market, `mean` is one row of outputs for all.

    The feature for the slope is the latent mean less `centre`, held between `low` and `high`.
    """

    mean: PriorMean | Array
    link: Link
    axes: Axes
    centre: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, mean: PriorMean | Array, link: Link, axes: Axes, outputs: Array) -> "Prior":
        """`outputs` are the mean's on the labelled rows or, with no labels, on all."""
        latent = link.latent(outputs)
        # A class's log odds matter where its chance is neither tiny nor certain.
        weights = None if outputs.shape[1] == 1 else 1 / np.cosh(latent / 2) ** 2
        centre = np.average(latent, axis=1, weights=weights, keepdims=True)
        limits = latent.min(axis=1, keepdims=True), latent.max(axis=1, keepdims=True)
        return cls(mean, link, axes, centre, *limits)

    def design(self, opinions: Opinions | None, X: Array) -> Design:
        features = np.ones((len(self.centre), len(X), 1))
        if isinstance(self.mean, PriorMean):
            assert opinions is not None
            outputs = self.mean(opinions)
            slope = self.link.latent(outputs).clip(self.low, self.high) - self.centre
            features = np.dstack([features, slope, self._differences(self.mean, opinions)])
        else:
            outputs = np.tile(self.mean, (len(X), 1))
        columns, beyond = self.axes(X)
        return Design(outputs, features, columns, self.link.log_height(outputs), beyond)

    def _differences(self, mean: PriorMean, opinions: Opinions) -> Array:
        """Of the generalist from the mixture, and then of each learnware where it is at home.

        Only half the way is taken, so that a model that rules a class out has a bounded effect.
        """
        shares = mean.shares(opinions.log_gates)
        mixture = mix(shares, opinions.outputs)
        halfway = (np.array([opinions.generalist, *opinions.outputs]) + mixture) / 2
        differences = 2 * mean.slope * (self.link.latent(halfway) - self.link.latent(mixture))
        at_home = np.vstack([mean.known @ shares, np.sqrt(shares)])
        return np.moveaxis(at_home[:, None] * differences, 0, -1)

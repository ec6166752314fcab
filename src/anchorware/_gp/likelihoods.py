"""Likelihoods: the scale on which a site departs from the mean, and how labels scatter.

Outputs and targets are (rows, columns). Latent values are (functions, rows), in multiples of the
link's `unit`. There is one function for numbers or two classes, and otherwise one for each class
that may occur. A `shift` is a latent departure from the mean.

Every link is handled as in a generalised linear model. About a given shift, `linearised` gives
each label's working residual and its variance, and the rest is Gaussian regression.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import expit, log_expit, logit

from .._util import Array

# Under the identity link this is added to the relative height, so that noise never falls to 0.
_LEAST_HEIGHT = 0.3
# Exponentials overflow, and probabilities round to 1, not far beyond this.
_LARGEST_EXPONENT = 30.0
# Before any label, the market is taken to rule out the true class in this many rows of 100.
_DOUBTED_ROWS = 0.3
# A class with no label and a mean probability under this gets no latent function.
_LEAST_CLASS_SHARE = 0.01
# A residual beyond this many times the upper quartile is an outlier, and counts for less.
_OUTLYING = 4.0


@dataclass(frozen=True)
class Identity:
    """The link under which departures add to the mean. Noise grows with the mean above `lowest`."""

    unit: float
    lowest: float
    usual: float

    name: ClassVar[str] = "identity"
    # The noise variance is a power of the height. These are its default, least and largest values.
    powers: ClassVar[tuple[float, float, float]] = (1.0, 0.0, 2.0)

    def scaled(self, factor: float) -> "Identity":
        """The same likelihood for a target that is multiplied by `factor`."""
        return Identity(factor * self.unit, factor * self.lowest, factor * self.usual)

    def latent(self, outputs: Array) -> Array:
        return np.swapaxes(outputs, -1, -2) / self.unit

    def outputs(self, mean: Array, shift: Array) -> Array:
        return mean + self.unit * shift.T

    def sensitivity(self, outputs: Array) -> Array:
        """How fast the outputs change with the latent value, as (functions, rows)."""
        return np.full((1, len(outputs)), self.unit)

    def linearised(self, mean: Array, shift: Array, targets: Array) -> tuple[Array, Array]:
        return self.latent(targets - mean) - shift, np.ones(shift.shape)

    def log_height(self, mean: Array, shift: Array) -> Array:
        """The log of the mean's relative height above `lowest`, which is 0 at the usual mean."""
        height = np.maximum(mean[:, 0] - self.lowest, 0) / max(self.usual - self.lowest, self.unit)
        return np.log((height + _LEAST_HEIGHT) / (1 + _LEAST_HEIGHT))


@dataclass(frozen=True)
class Log:
    """The link under which departures multiply the mean, which has a floor of `least`.

    A label's variance is a power of its expected value, so zeros and counts need no special case.
    """

    unit: float
    least: float
    usual: float
    has_zeros: bool = True

    name: ClassVar[str] = "log"

    @property
    def powers(self) -> tuple[float, float, float]:
        """The default, least and largest power of the mean that the relative variance follows.

        -1 is as for Poisson counts, and 0 as for a gamma distribution. Zeros look like a tiny mean
        with no noise, so they narrow the range that is allowed.
        """
        return (-0.75, -1.0, -0.5) if self.has_zeros else (-0.5, -2.0, 0.0)

    def scaled(self, factor: float) -> "Log":
        return replace(self, least=factor * self.least, usual=factor * self.usual)

    def latent(self, outputs: Array) -> Array:
        return np.log(np.maximum(np.swapaxes(outputs, -1, -2), self.least)) / self.unit

    def outputs(self, mean: Array, shift: Array) -> Array:
        exponent = np.clip(self.unit * shift.T, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        return np.maximum(mean, self.least) * np.exp(exponent)

    def sensitivity(self, outputs: Array) -> Array:
        return self.unit * np.maximum(outputs.T, 1e-6 * self.least)

    def linearised(self, mean: Array, shift: Array, targets: Array) -> tuple[Array, Array]:
        return (targets / self.outputs(mean, shift) - 1).T / self.unit, np.ones(shift.shape)

    def log_height(self, mean: Array, shift: Array) -> Array:
        return np.log(self.outputs(mean, shift)[:, 0] / self.usual)


@dataclass(frozen=True)
class Logit:
    """The link under which departures add to the one-vs-rest log odds of each `active` class.

    A share `doubt` of each row's probability is spread over the classes by their `frequencies`.
    """

    unit: float
    active: Array
    doubt: float
    frequencies: Array

    name: ClassVar[str] = "logit"
    powers: ClassVar[tuple[float, float, float]] = (0.0, -1.0, 1.0)

    @classmethod
    def of(cls, mean: Array, targets: Array, unit: float = 1.0) -> "Logit":
        """The link for a site, with more `doubt` for each label that the mean all but rules out.

        The labelled rows come first in `mean`.
        """
        counts, shares = targets.sum(axis=0), mean.mean(axis=0)
        of_labels = (mean[: len(targets)] * targets).sum(axis=1)
        n_ruled_out = (of_labels < _LEAST_CLASS_SHARE / 2).sum()
        doubt = float((_DOUBTED_ROWS + n_ruled_out) / (len(targets) + 100))
        may_occur = (counts > 0) | (shares >= min(_LEAST_CLASS_SHARE, shares.mean()))
        active = np.array([1]) if len(counts) == 2 else np.flatnonzero(may_occur)
        return cls(unit, active, doubt, frequencies_of(targets))

    def scaled(self, factor: float) -> "Logit":
        return self

    def latent(self, outputs: Array) -> Array:
        odds = logit(self._doubted(outputs)[..., self.active].clip(max=1 - 1e-12))
        return np.swapaxes(odds, -1, -2) / self.unit

    def outputs(self, mean: Array, shift: Array) -> Array:
        probabilities, odds = self._doubted(mean), self._log_odds(mean, shift).T
        probabilities[:, self.active] = expit(odds)
        if probabilities.shape[1] == 2:
            probabilities[:, :1] = expit(-odds)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def sensitivity(self, outputs: Array) -> Array:
        probabilities = self._doubted(outputs)[:, self.active].T
        return self.unit * probabilities * (1 - probabilities)

    def linearised(self, mean: Array, shift: Array, targets: Array) -> tuple[Array, Array]:
        probabilities = expit(self._log_odds(mean, shift))
        curvature = np.maximum(probabilities * (1 - probabilities), 1e-9)
        errors = targets[:, self.active].T - probabilities
        return errors / curvature / self.unit, 1 / curvature / self.unit**2

    def log_height(self, mean: Array, shift: Array) -> Array:
        return np.zeros(len(mean))

    def log_losses(self, mean: Array, shift: Array, targets: Array) -> Array:
        """The one-vs-rest log losses, as (functions, rows)."""
        return -log_expit((2 * targets[:, self.active].T - 1) * self._log_odds(mean, shift))

    def _log_odds(self, mean: Array, shift: Array) -> Array:
        odds = self.unit * (self.latent(mean) + shift)
        return odds.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)

    def _doubted(self, outputs: Array) -> Array:
        """Probabilities that sum to 1 and are never 0."""
        probabilities = outputs.clip(0) + 1e-12
        probabilities /= probabilities.sum(axis=-1, keepdims=True)
        return (1 - self.doubt) * probabilities + self.doubt * self.frequencies


Likelihood = Identity | Log | Logit


def frequencies_of(targets: Array) -> Array:
    """The classes' frequencies, smoothed by adding half a row to each."""
    counts = targets.sum(axis=0) + 0.5
    return counts / counts.sum()


def outlier_factors(standard_residuals: Array) -> Array:
    """Each label's noise multiplier: 1, or for an outlier the square of its ratio to the limit."""
    if len(standard_residuals) < 2:
        return np.ones(len(standard_residuals))
    sizes = np.abs(standard_residuals - np.sort(standard_residuals)[len(standard_residuals) // 2])
    upper_quartile = np.sort(sizes)[3 * len(sizes) // 4]
    return np.maximum(sizes / (_OUTLYING * max(upper_quartile, 1.0)), 1.0) ** 2

"""The scale on which the posterior adds to the prior mean: plain numbers, or log odds.

Outputs are (rows, columns), as everywhere. Latent values are (functions, rows): one function for
regression or two classes, and otherwise one for each class that may occur.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from .._util import Array

# Errors grow with the prediction's height above the lowest one, plus this share of its mean.
_HEAD_START, _MOST_HEIGHT = 0.3, 10.0
# A market may be wrong about a row, as if in 0.3 of 100; so is one for each label it rules out.
_DOUBTED_ROWS, _PRIOR_ROWS, _RULED_OUT = 0.3, 100, 0.005
# A class with no label and less of the prior than this keeps its prior.
_LEAST_EXPECTED = 0.01
_SUREST = 30.0  # log odds


@dataclass(frozen=True)
class Numbers:
    """`unit` is the deviation of the prior mean's errors."""

    unit: float
    lowest: float
    usual_height: float

    @classmethod
    def of(cls, mean: Array, targets: Array, variance: float) -> "Numbers":
        lowest = float(min(mean.min(), targets.min(initial=np.inf)))
        unit = variance**0.5
        return cls(unit, lowest, max(float(mean.mean()) - lowest, 1e-3 * unit))

    def latent(self, outputs: Array) -> Array:
        return np.swapaxes(outputs, -1, -2) / self.unit

    def outputs(self, mean: Array, shift: Array) -> Array:
        return mean + self.unit * shift.T

    def log_height(self, mean: Array) -> Array:
        """As (rows, 1), and 0 at the usual height."""
        height = np.clip((mean - self.lowest) / self.usual_height, 0, _MOST_HEIGHT)
        return np.log((height + _HEAD_START) / (1 + _HEAD_START))


@dataclass(frozen=True)
class LogOdds:
    """Each `active` class against the rest. A share `doubt` of any answer goes to `frequencies`."""

    active: Array
    doubt: float
    frequencies: Array

    @classmethod
    def of(cls, mean: Array, targets: Array) -> "LogOdds":
        counts = targets.sum(axis=0)
        ruled_out = ((mean[: len(targets)] * targets).sum(axis=1) < _RULED_OUT).sum()
        doubt = float((_DOUBTED_ROWS + ruled_out) / (len(targets) + _PRIOR_ROWS))
        active = np.flatnonzero(
            (counts > 0) | (mean.mean(axis=0) >= min(_LEAST_EXPECTED, mean.mean()))
        )
        return cls(np.array([1]) if len(counts) == 2 else active, doubt, frequencies_of(targets))

    def doubted(self, outputs: Array) -> Array:
        """Probabilities that sum to 1 and are never 0."""
        chances = outputs.clip(0) + 1e-12
        chances /= chances.sum(axis=-1, keepdims=True)
        return (1 - self.doubt) * chances + self.doubt * self.frequencies

    def latent(self, outputs: Array) -> Array:
        odds = logit(self.doubted(outputs)[..., self.active].clip(max=1 - 1e-12))
        return np.swapaxes(odds, -1, -2)

    def outputs(self, mean: Array, shift: Array) -> Array:
        chances = self.doubted(mean)
        odds = np.clip(self.latent(mean) + shift, -_SUREST, _SUREST).T
        chances[:, self.active] = expit(odds)
        if chances.shape[1] == 2:
            chances[:, :1] = expit(-odds)
        return chances / chances.sum(axis=1, keepdims=True)

    def log_height(self, mean: Array) -> Array:
        return np.zeros((len(mean), 0))


Link = Numbers | LogOdds


def frequencies_of(targets: Array) -> Array:
    """Of classes, with half a row more of each."""
    counts = targets.sum(axis=0) + 0.5
    return counts / counts.sum()

"""Setting the covariance's scales by marginal likelihood, near what is usual between tasks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._maths import Conditioned, classify, regress
from .._util import Array
from .covariance import (
    ADDITIVE,
    LINEAR,
    ROUGH,
    ROUGHER,
    SMOOTH,
    Covariance,
    additive,
    growth_inputs,
    stationary,
)
from .dependence import Dependence
from .design import LEVEL, Design
from .optimise import most_probable


@dataclass(frozen=True)
class Usual:
    """Prior variances, and the deviation of their logarithms. Set on the tuning users.

    For numbers they are shares of the errors' variance, and for classes squared log odds.
    """

    market: tuple[float, ...]  # level, slope, stack, cover
    local: tuple[float, ...]  # linear, smooth, rough, additive
    noise: float
    deviation: float
    # Heavy tails multiply the noise by this power of their weight.
    tail_power: float
    most_steps: int


NUMBERS = Usual((0.05, 0.02, 0.03, 0.2), (0.015, 0.2, 0.1, 0.15), 0.7, 0.9, 1.75, 15)
NUMBERS_ALONE = Usual((1.0,), (1.0, 0.6, 0.3, 0.45), 0.5, 1.5, 1.0, 15)
# With columns that no model reads, there is more to learn locally, and less of the mean to keep.
NUMBERS_WITH_EXTRA = Usual((0.05, 0.2, 0.03, 0.2), (0.12, 0.35, 0.17, 0.26), 0.6, 1.2, 1.75, 15)
CLASSES = Usual((0.12, 0.01, 0.012, 0.025), (0.08, 0.3, 0.3, 0.2), 0.0, 1.5, 0.0, 4)
CLASSES_ALONE = Usual((1.0,), (1.5, 4.0, 4.0, 3.0), 0.0, 1.5, 0.0, 2)

# Prior deviations of the log of each column's weight, and of all together.
_EACH_WEIGHT, _ALL_WEIGHTS = 0.7, 0.7
# The power of the height that noise grows by, its deviation, and that of the columns' effect.
_HEIGHT_POWER, _HEIGHT_DEVIATION, _COLUMNS_DEVIATION = 1.3, 0.7, 0.7
# Features that hardly vary are not blown up to the errors' size: this adds to their variance.
_LEAST_VARIANCES = np.array([0.0, 0.3, 0.1, 0.1])
# A mean error of over two standard errors adds half its excess square to the level's variance.
_LEVEL_ERRORS, _LEVEL_GROWTH = 2.0, 0.5
# Of the largest variance, to keep the covariance positive definite.
_JITTER = 1e-9
_ROUGH_MODE = 0.1  # log odds; close enough while the scales still move


class Scales(NamedTuple):
    """`noises` are the variances of any shared noises, and last that of each row's own.

    `cost` is minus the log marginal likelihood; see `Probable` for the rest.
    """

    covariance: Covariance
    noises: Array
    cost: float
    penalty: float
    n_learned: float


class Tuner:
    """`labels` are (functions, rows): errors of the mean or, given log odds `offsets`, 0 and 1.

    The likelihood is divided by `tails`. One label is worth 1 / `rows_per_label` of a row.
    """

    def __init__(
        self,
        rows: Design,
        labels: Array,
        offsets: Array | None,
        feature_squares: Array,
        weights: Array,
        dependence: Dependence,
        usual: Usual,
        tails: float,
        rows_per_label: float,
    ) -> None:
        self.rows, self.labels, self.offsets = rows, labels, offsets
        self.weights, self.usual, self.tails = weights, usual, tails
        self.inputs = growth_inputs(rows)
        self.shares = weights**2 / (weights @ weights or 1.0)
        self.has_groups = dependence.groups is not None
        shared = dependence.shared_noise()
        # The kernels that no weight changes: the additive one, then the noises.
        self.fixed = np.array(
            [
                additive(rows.columns, rows.columns, self.shares),
                *(kernel for kernel, _ in shared),
                np.eye(len(rows)),
            ]
        )
        self.market = self._usual_market(feature_squares, rows_per_label)
        self.own = np.array([*usual.local, *(scale for _, scale in shared), usual.noise])
        self._last: list[Conditioned] = []

    def tune(self) -> Scales:
        n_columns = len(self.weights)
        growth = [_HEIGHT_DEVIATION, *[_COLUMNS_DEVIATION / max(n_columns, 1) ** 0.5] * n_columns]
        deviations = np.concatenate(
            [
                np.full(len(self.market) + len(self.own), self.usual.deviation),
                growth[: self.inputs.shape[1]],
                np.full(n_columns, _EACH_WEIGHT),
                [_ALL_WEIGHTS],
            ]
        )
        if self.has_groups:
            # Groups often lie apart in the columns too. Left free, their shared noise would take
            # over what the local part should learn, and new rows of those groups would lose it.
            deviations[len(self.market) + ADDITIVE + 1] = 0.0
        if not len(self.rows):
            return Scales(*self._scales(0 * deviations), 0.0, 0.0, 0.0)
        best = most_probable(self.cost, deviations, self.usual.most_steps)
        cost = self.cost(best.values)[0] * self.tails
        return Scales(*self._scales(best.values), cost, best.penalty, best.n_learned)

    def cost(self, changes: Array) -> tuple[float, Array]:
        """Of changes to the logs of the scales, then to the growth, then to the log weights."""
        covariance, noises = self._scales(changes)
        rows, own = self.rows, np.append(covariance.local, noises)
        points, size = rows.columns * covariance.weights, covariance.size(rows)
        distances, kernels = stationary(points, points)
        kernels = np.concatenate([kernels, self.fixed]).reshape(len(own), -1)
        sizes = np.outer(size, size)
        of_user = (own @ kernels).reshape(sizes.shape) * sizes
        starts = [fit.weights for fit in self._last]
        self._last = condition(
            covariance.of_market(rows, rows) + of_user,
            self.labels,
            self.offsets,
            starts,
            _ROUGH_MODE,
        )
        gradients = np.array([fit.gradient for fit in self._last])

        by_feature = ((gradients @ rows.features) * rows.features).sum(axis=(0, 1))
        by_market = np.bincount(rows.part_of, by_feature * covariance.market)
        by_K = gradients.sum(axis=0)
        by_growth = (by_K * of_user).sum(axis=1) @ self.inputs
        by_K *= sizes
        fading = own[SMOOTH] * kernels[SMOOTH] + ROUGHER * own[ROUGH] * kernels[ROUGH]
        by_square = (
            by_K * fading.reshape(sizes.shape) / np.where(distances > 1e-9, distances, np.inf)
        )
        by_weight = 2 * (((own[LINEAR] * by_K + by_square) @ points) * points).sum(axis=0)
        by_weight -= 2 * by_square.sum(axis=1) @ points**2
        gradient = [
            by_market,
            own * (kernels @ by_K.ravel()),
            by_growth,
            by_weight,
            [by_weight.sum()],
        ]
        # Each of several classes against the rest hears of most labels twice.
        discount = self.tails * min(len(self.labels), 2)
        return sum(fit.cost for fit in self._last) / discount, np.concatenate(gradient) / discount

    def _scales(self, changes: Array) -> tuple[Covariance, Array]:
        ends = np.cumsum([len(self.market), len(self.own), self.inputs.shape[1]])
        market, own, growth, weights = np.split(changes, ends)
        own = self.own * np.exp(own)
        covariance = Covariance(
            market=(self.market * np.exp(market))[self.rows.part_of],
            local=own[: ADDITIVE + 1],
            weights=self.weights * np.exp(weights[:-1] + weights[-1]),
            additive_shares=self.shares,
            growth=growth + _HEIGHT_POWER * (np.arange(len(growth)) == 0),
        )
        return covariance, own[ADDITIVE + 1 :]

    def _usual_market(self, squares: Array, rows_per_label: float) -> Array:
        scales = np.array(self.usual.market)
        if self.offsets is not None:
            return scales
        scales /= np.bincount(self.rows.part_of, squares) + _LEAST_VARIANCES[: len(scales)]
        if len(self.rows):
            precisions = np.exp(-_HEIGHT_POWER * self.rows.height[:, 0])
            level = np.average(self.labels[0], weights=precisions)
            by_chance = _LEVEL_ERRORS**2 * self.tails * rows_per_label / precisions.sum()
            scales[LEVEL] += _LEVEL_GROWTH * max(level**2 - by_chance, 0.0)
        return scales


def condition(
    K: Array,
    labels: Array,
    offsets: Array | None,
    starts: list[Array] | None = None,
    tolerance: float = 1e-3,
) -> list[Conditioned]:
    """Each function on its labels. K is (functions, rows, rows), with any noise."""
    K = K + _JITTER * K.max(initial=0.0) * np.eye(K.shape[1])
    if offsets is None:
        return [regress(K[0], labels[0])]
    return [
        classify(K[i], offsets[i], labels[i], starts[i] if starts else None, tolerance)
        for i in range(len(K))
    ]

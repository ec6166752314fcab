"""The prior given the labels: predictions, their deviations, and errors on held-out rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._maths import given_only, left_out_gain, left_out_mean
from .._util import Array, blocks, sample_rows
from .covariance import Covariance
from .dependence import Dependence, tail_weight
from .design import COVER, LEVEL, SLOPE, STACK, Design, Prior
from .folds import Fold
from .links import LogOdds
from .mean import PriorMean
from .scales import (
    CLASSES,
    CLASSES_ALONE,
    NUMBERS,
    NUMBERS_ALONE,
    NUMBERS_WITH_EXTRA,
    Tuner,
    condition,
)

# The work is cubic in the rows, for each function. Beyond these counts a sample is used.
_MOST_ROWS, _MOST_TUNING_ROWS = 700, 200
# A row one median distance outside the labelled range gains this share of the errors' variance.
_UNKNOWN = 0.5
# The posterior's additive parts, by their rows in `experts`. The user's own function comes last.
_MARKET_PARTS = {"cover": [COVER], "stack": [STACK], "recalibrated": [LEVEL, SLOPE]}
PARTS = (*_MARKET_PARTS, "local")


@dataclass(frozen=True)
class Posterior:
    """`weights` is (functions, labelled rows). Log odds have no `precision` and no `noise`."""

    prior: Prior
    covariance: Covariance
    labelled: Design
    weights: Array
    precision: Array | None
    noise: float

    def outputs(self, rows: Design) -> Array:
        return self.prior.link.outputs(rows.mean, self.shifts(rows).sum(axis=0))

    def shifts(self, rows: Design) -> Array:
        """What each of PARTS adds to the latent mean, as (parts, functions, rows)."""
        shifts = np.empty((len(PARTS), *rows.features.shape[:2]))
        coefficients = self.covariance.market * (self.weights[:, None] @ self.labelled.features)
        by_feature = rows.features * coefficients
        for position, parts in enumerate(_MARKET_PARTS.values()):
            shifts[position] = by_feature @ np.isin(rows.part_of, parts)
        for block in blocks(len(rows)):
            shifts[-1, :, block] = self.weights @ self.covariance.of_user(
                self.labelled, rows.of_rows(block)
            )
        return shifts

    def variances(self, rows: Design) -> Array:
        """Of a new label in each row, in latent units; zeros for classes."""
        if self.precision is None:
            return np.zeros(len(rows))
        gains = np.empty(len(rows))
        for block in blocks(len(rows)):
            some = rows.of_rows(block)
            k = self.covariance.of_market(some, self.labelled)[0]
            k += self.covariance.of_user(some, self.labelled)
            gains[block] = ((k @ self.precision) * k).sum(axis=1)
        return self.variances_after(rows, gains)

    def variances_after(self, rows: Design, gains: Array) -> Array:
        unknown = np.maximum(self.covariance.variance(rows) - gains, 0.0) + _UNKNOWN * rows.beyond
        return unknown + self.noise * self.covariance.size(rows) ** 2


class HeldOut(NamedTuple):
    """For the `rows` that were tested: shifts and variances from the other labels alone."""

    rows: Array
    shifts: Array
    variances: Array

    def in_order(self) -> "HeldOut":
        order = np.argsort(self.rows)
        return HeldOut(self.rows[order], self.shifts[..., order], self.variances[order])


class Fitting:
    """A prior on its way to the posterior. `rows` are all the user's, the labelled first.

    `has_extra` says that they have columns which no model reads.
    """

    def __init__(
        self,
        prior: Prior,
        rows: Design,
        targets: Array,
        dependence: Dependence,
        seed: int,
        has_extra: bool = False,
    ) -> None:
        feature_squares = (rows.features[0] ** 2).mean(axis=0)
        rows = rows.of_rows(slice(len(targets)))
        self.prior, self.rows, link = prior, rows, prior.link
        self._offsets: Array | None
        has_market = isinstance(prior.mean, PriorMean)
        if isinstance(link, LogOdds):
            usual, self.tails = CLASSES if has_market else CLASSES_ALONE, 1.0
            self._labels, self._offsets = targets[:, link.active].T, link.latent(rows.mean)
        else:
            with_market = NUMBERS_WITH_EXTRA if has_extra else NUMBERS
            usual = with_market if has_market else NUMBERS_ALONE
            self._labels, self._offsets = link.latent(targets - rows.mean), None
            self.tails = tail_weight(self._labels[0])
        self.rows_per_label = dependence.rows_per_label(targets - rows.mean) if has_market else 1.0
        every, thinning = np.arange(len(rows)), len(self._labels) ** (1 / 3)
        self.used = sample_rows(every, int(_MOST_ROWS / thinning), seed)
        tuned_on = sample_rows(self.used, int(_MOST_TUNING_ROWS / thinning), seed)
        self.scales = Tuner(
            rows.of_rows(tuned_on),
            *self._labels_of(tuned_on),
            feature_squares,
            prior.axes.weights,
            dependence.of_rows(tuned_on),
            usual,
            self.tails,
            self.rows_per_label,
        ).tune()
        # In the target's own units, so that fits with different links can be compared.
        self.cost = self.scales.cost
        if not isinstance(link, LogOdds):
            self.cost += len(tuned_on) * np.log(link.unit)

        covariance, noises = self.scales.covariance, self.scales.noises
        used = rows.of_rows(self.used)
        self._of_user = covariance.of_user(used, used)
        size = covariance.size(used)
        noise = noises[-1] * self.tails**usual.tail_power * self.rows_per_label * np.eye(len(used))
        for (kernel, _), scale in zip(
            dependence.of_rows(self.used).shared_noise(), noises, strict=False
        ):
            noise += scale * kernel
        K = covariance.of_market(used, used) + self._of_user + noise * np.outer(size, size)
        self._fits = condition(K, *self._labels_of(self.used))
        self.posterior = self._given(np.ones(len(used), bool))

    def held_out(self, folds: list[Fold] | None) -> HeldOut:
        """By these folds or, without any, leaving out one row at a time. The scales stay."""
        if folds is None:
            return self._left_out().in_order()
        shifts, variances = [], []
        for train, test in folds:
            posterior = self._given(np.isin(self.used, train))
            shifts.append(posterior.shifts(self.rows.of_rows(test)))
            variances.append(posterior.variances(self.rows.of_rows(test)))
        tested = np.concatenate([fold.test for fold in folds])
        return HeldOut(tested, np.concatenate(shifts, axis=2), np.concatenate(variances)).in_order()

    def _left_out(self) -> HeldOut:
        posterior, covariance = self.posterior, self.scales.covariance
        used = posterior.labelled
        parts = [
            covariance.of_market(used, used, np.isin(used.part_of, parts))
            for parts in _MARKET_PARTS.values()
        ]
        parts.append(np.broadcast_to(self._of_user, parts[0].shape))
        shifts = [
            [
                left_out_mean(K, fit.weights, fit.precision)
                for K, fit in zip(part, self._fits, strict=True)
            ]
            for part in parts
        ]
        variances = np.zeros(len(used))
        if posterior.precision is not None:
            gains = left_out_gain(np.sum(parts, axis=0)[0], posterior.precision)
            variances = posterior.variances_after(used, gains)
        unused = np.setdiff1d(np.arange(len(self.rows)), self.used)
        others = self.rows.of_rows(unused)
        return HeldOut(
            np.append(self.used, unused),
            np.concatenate([shifts, posterior.shifts(others)], axis=2),
            np.append(variances, posterior.variances(others)),
        )

    def _given(self, kept: Array) -> Posterior:
        """The posterior from some of the used rows. For classes, it is linearised about all."""
        fits = [given_only(kept, fit.weights, fit.precision) for fit in self._fits]
        return Posterior(
            self.prior,
            self.scales.covariance,
            self.rows.of_rows(self.used[kept]),
            np.array([weights for weights, _ in fits]),
            fits[0][1] if self._offsets is None else None,
            float(self.scales.noises.sum()),
        )

    def _labels_of(self, rows: Array) -> tuple[Array, Array | None]:
        return self._labels[:, rows], None if self._offsets is None else self._offsets[:, rows]

"""The user's labelled rows, ready to meet a prior: their classes, columns and dependence."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._encoding import LOSSES, Category, Classes, Quantity, as_targets, with_categories
from .._reuse import (
    Axes,
    Dependence,
    Design,
    Estimate,
    Fitting,
    Fold,
    HeldOut,
    Link,
    LogOdds,
    Numbers,
    Prior,
    PriorMean,
    estimate,
    frequencies_of,
    users_points,
)
from .._util import Array
from .adapted import AdaptedStore
from .extras import explained_share
from .panel import Panel
from .score import Examination

# Labelled rows within this share of the market's range of a date are one spell of time.
_SLIVER = 0.2
# So many successive rows are too many to be one lull.
_LONGEST_CALM = 60
_SPECS_FOR_SPREAD = 4
# Each scale that the labels set makes their held-out errors look smaller by about this over n.
_OPTIMISM = 1.0
# Up to so many rows, a loss's interval reaches the expected loss, plus this over the root of n.
_ROWS_TO_TRUST, _ROOM = 200, 2.0


def spell_of_time(exam: Examination) -> list[int]:
    """The coordinates of dates in which the labelled rows span a sliver of the market's range."""
    if not len(exam.rows):
        return []
    spans = np.ptp(exam.rows.encoded, axis=0)
    return [
        place.start
        for column, place in exam.space.encoder.date_places
        if spans[place.start] * column.spread <= _SLIVER * np.ptp(column.limits)
    ]


class Fit(NamedTuple):
    """A posterior with its `rows`, labelled or not, and its `outputs` on the held-out ones.

    Those errors are too small by the factor `optimism`. `without_local` lacks the local part.
    """

    fitting: Fitting
    rows: Design
    held_out: HeldOut
    outputs: Array
    without_local: Array
    optimism: float


@dataclass(frozen=True)
class UserSide:
    """`classes` are the user's and the chosen learnwares'. No prediction falls below `floor`."""

    exam: Examination
    panel: Panel | None
    classes: Classes | None
    dependence: Dependence
    floor: float
    seed: int

    @cached_property
    def targets(self) -> Array:
        return as_targets(self.exam.y, self.classes)

    @cached_property
    def categories(self) -> tuple[Category, ...]:
        return self.exam.space.encoder.unseen_categories(self.exam.rows)

    @cached_property
    def folds(self) -> list[Fold]:
        return self.dependence.folds(self.targets.argmax(axis=1), self.seed)

    @property
    def is_calm_spell(self) -> bool:
        """Whether the labels are a short run in time that varies less than the models usually err.

        A constant then beats even a good model, and fails as soon as the calm is over.
        """
        if self.dependence.time is None or self.classes or len(self.targets) >= _LONGEST_CALM:
            return False
        losses = map(self.exam.own_loss, self.panel.names if self.panel else [])
        stated = [loss for loss in losses if loss is not None]
        return bool(stated and self.targets.var() < np.median(stated))

    def with_market(self) -> Fit:
        panel = self.panel
        assert panel is not None
        link: Link = (
            LogOdds.of(panel.outputs, self.targets)
            if self.classes
            else Numbers.of(panel.outputs, self.targets, panel.variance)
        )
        importance = None if panel.generalist is None else panel.generalist.importance
        return self._fit(panel.mean, panel.outputs, link, importance)

    def alone(self) -> Fit:
        targets = self.targets
        mean = frequencies_of(targets) if self.classes else targets.mean(axis=0)
        outputs = np.tile(mean, (len(self._coordinates), 1))
        if self.classes:
            return self._fit(mean, outputs, LogOdds.of(outputs, targets), None)
        variance = float(max(targets.var(), (1e-7 * mean[0]) ** 2) or 1e-14)
        return self._fit(mean, outputs, Numbers.of(outputs, targets, variance), None)

    def estimate(self, fit: Fit, outputs: Array, optimism: float) -> Estimate:
        """Of the loss on new rows, from outputs on the rows that this fit held out."""
        tested, loss = fit.held_out.rows, self.exam.loss
        losses = self.losses(outputs, tested) * optimism ** (2 if loss == "squared" else 1)
        clusters = tested if self.dependence.clusters is None else self.dependence.clusters[tested]
        seen = estimate(losses, clusters, loss == "zero-one")
        if not len(losses) or len(losses) > _ROWS_TO_TRUST:
            return seen
        # Few rows may all be easy ones, such as those of the common class.
        expected = self.expected_loss(fit) * (1 + _ROOM / len(losses) ** 0.5)
        return seen._replace(
            high=max(seen.high, min(expected, 1.0) if loss == "zero-one" else expected)
        )

    def expected_loss(self, fit: Fit) -> float:
        """The loss that the posterior itself expects on the user's rows."""
        link, loss = fit.fitting.prior.link, LOSSES[self.exam.loss]
        if isinstance(link, Numbers):
            deviations = link.unit * np.sqrt(fit.fitting.posterior.variances(fit.rows))[:, None]
            return float(loss(deviations, 0 * deviations).mean())
        chances = fit.outputs
        if_true = [loss(chances, one_hot[None]) for one_hot in np.eye(chances.shape[1])]
        return float((chances.T * if_true).sum() / max(len(chances), 1))

    def losses(self, outputs: Array, rows: Array) -> Array:
        return LOSSES[self.exam.loss](np.maximum(outputs, self.floor), self.targets[rows])

    @cached_property
    def _coordinates(self) -> Array:
        return np.vstack([with_categories(rows, self.categories) for rows in self.exam.all_rows])

    @property
    def _extra(self) -> list[Hashable]:
        store = self.exam.store
        return store.extra if isinstance(store, AdaptedStore) else []

    def _axes(self, importance: Array | None) -> Axes:
        encoder, width = self.exam.space.encoder, self._coordinates.shape[1]
        is_flag, usual = np.ones(width, bool), np.zeros(width)
        for column, place in encoder.places:
            is_flag[place.start] = not isinstance(column, Quantity) or column.kind == "boolean"
        if self.panel is not None:
            specs = [self.exam.spec(name) for name in self.panel.names[:_SPECS_FOR_SPREAD]]
            points = users_points(specs, encoder.width)
            is_covered = ~np.isnan(points).all(axis=0)
            usual[np.flatnonzero(is_covered)] = np.nanvar(points[:, is_covered], axis=0)
        weights = np.full(width, 1 / width)
        if importance is not None:
            weights[: encoder.width] = importance
        if self.panel is not None and self._extra:
            # Nothing in the market tells how much the user's own columns matter.
            errors = self.targets - self.panel.outputs[: len(self.targets)]
            for column, place in encoder.places:
                if column.name in self._extra:
                    share = explained_share(self.exam.rows.encoded[:, place], errors)[0]
                    weights[place] = max(share / column.width, 1 / width)
        # Within a spell, a date only tells which rows are neighbours, and no new row will be one.
        weights[spell_of_time(self.exam)] = np.nan
        return Axes.of(self._coordinates, len(self.targets), usual, is_flag, weights)

    def _fit(
        self, mean: PriorMean | Array, outputs: Array, link: Link, importance: Array | None
    ) -> Fit:
        n_labelled = len(self.targets)
        prior = Prior.of(mean, link, self._axes(importance), outputs[: n_labelled or None])
        rows = prior.design(self.panel.opinions if self.panel else None, self._coordinates)
        fitting = Fitting(
            prior,
            replace(rows, mean=outputs),
            self.targets,
            self.dependence,
            self.seed,
            bool(self._extra),
        )
        held_out = fitting.held_out(None if self.dependence.clusters is None else self.folds)
        whole, without_local = (
            np.maximum(link.outputs(outputs[held_out.rows], shifts.sum(axis=0)), self.floor)
            for shifts in (held_out.shifts, held_out.shifts[:-1])
        )
        optimism = np.exp(_OPTIMISM * fitting.scales.n_learned / max(n_labelled, 1))
        return Fit(fitting, rows, held_out, whole, without_local, float(optimism))

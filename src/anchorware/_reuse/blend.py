"""The experts that the default search can reuse a market with, and the weights between them."""

from dataclasses import dataclass

import numpy as np

from .._encoding import Encoder, Rows, squared
from .._maths import RKME, project
from .._util import Array
from .cover import Answers, Mixture, bootstrap, cover, gate_power, gates_at, match_inputs, stack
from .local import LocalModel

EXPERTS = ("cover", "stack", "input match", "recalibrated", "local")
# What the priors are worth, in labelled rows. The blend's grows with the weight of the tails.
_PRIOR_ROWS, _MOST_PRIOR_ROWS, _RECALIBRATION_ROWS = 15, 100, 5
_MOST_FAVOUR = 16
# An expert this many standard errors behind the best keeps 60% of its prior weight.
_DOUBT = 1.5
_MIXTURE_DRAWS, _BLEND_DRAWS = 8, 16


@dataclass(frozen=True)
class Recalibration:
    """A new level and slope for regression, or a new balance of classes."""

    factor: Array
    offset: float | None

    @classmethod
    def fit(cls, outputs: Array, targets: Array, classify: bool) -> "Recalibration":
        prior = _RECALIBRATION_ROWS
        if classify:
            return cls((targets.sum(axis=0) + prior) / (outputs.sum(axis=0) + prior), None)
        centred = outputs - outputs.mean()
        variance = float((centred**2).mean())
        slope = float((centred * targets).mean()) / variance if variance > 1e-12 else 1.0
        slope = max((len(targets) * slope + prior) / (len(targets) + prior), 0.0)
        return cls(np.array([slope]), float(targets.mean() - slope * outputs.mean()))

    def __call__(self, outputs: Array) -> Array:
        scaled = outputs * self.factor
        if self.offset is None:
            return scaled / scaled.sum(axis=1, keepdims=True)
        return scaled + self.offset


@dataclass(frozen=True)
class MarketExperts:
    """The first four of EXPERTS: three mixtures, and the recalibrated mean of two more.

    Those two are a cover and a stack again, free to choose models whose level is wrong.
    """

    mixtures: tuple[Mixture, ...]
    halves: Array
    recalibration: Recalibration
    gate_power: float

    @classmethod
    def fit(
        cls, answers: Answers, targets: Array, all_gates: Array, classify: bool, seed: int
    ) -> "MarketExperts":
        """`all_gates` are the models' log gates on every input at hand, labelled or not."""
        draws = bootstrap(len(targets), _MIXTURE_DRAWS, seed)
        power = gate_power(answers, targets, any_level=not classify)
        answers = answers.sharpened(power)
        covered, stacked = cover(answers, targets, draws), stack(answers, targets, draws)
        matched = Mixture(match_inputs(power * all_gates)[0], gated=True).pruned(answers)
        free = (covered, stacked)
        if not classify:
            free = (cover(answers, targets, draws, True), stack(answers, targets, draws, True))
        outputs = np.array([mixture(answers) for mixture in free])
        # About half each, unless one fits far better.
        trust = 1 / ((outputs - targets).var(axis=1).sum(axis=1) + 1e-12) ** 2
        halves = trust / trust.sum()
        recalibration = Recalibration.fit(np.tensordot(halves, outputs, 1), targets, classify)
        return cls((covered, stacked, matched, *free), halves, recalibration, power)

    def __call__(self, answers: Answers) -> Array:
        outputs = np.array([m(answers.sharpened(self.gate_power)) for m in self.mixtures])
        return np.array(
            [*outputs[:3], self.recalibration(np.tensordot(self.halves, outputs[3:], 1))]
        )

    def served(self, answers: Answers, blend: Array) -> Array:
        """The share of each prediction under these blend weights, as (mixtures, models, rows)."""
        shares = np.array([m.shares(answers.sharpened(self.gate_power)) for m in self.mixtures])
        return np.array([*blend[:3], *blend[3] * self.halves])[:, None, None] * shares


def blend_weights(held_out: Array, targets: Array, seed: int) -> Array:
    """A simplex stack of the experts' held-out outputs, made steady for so few rows.

    Rows that most experts get badly wrong count less. The weights are pulled toward a prior over
    the experts that are not clearly worse than the best, and averaged over the bootstrap.
    """
    errors, losses = held_out - targets, squared(held_out, targets)
    typical = np.median(losses, axis=0)
    tempered = 1 / np.maximum(1, np.sqrt(typical / max(typical.mean(), 1e-300)))
    losses = losses * tempered
    best = losses[losses.mean(axis=1).argmin()]
    excess = losses - best
    t_squared = len(targets) * excess.mean(axis=1) ** 2 / (excess.var(axis=1) + 1e-24)
    prior = np.exp(-t_squared / (2 * _DOUBT**2))
    # Where a few rows carry the loss, labels mislead: favour the expert that uses none.
    tails = max(typical.var() / (2 * typical.mean() ** 2 + 1e-300), 1.0) ** 2
    prior[EXPERTS.index("input match")] *= min(tails, _MOST_FAVOUR)
    # On the simplex, this matrix maps w to w - prior.
    from_prior = np.eye(len(errors)) - prior[:, None] / prior.sum()
    strength = min(_PRIOR_ROWS * tails, _MOST_PRIOR_ROWS) * best.mean()
    penalty = strength * from_prior.T @ from_prior
    fits = []
    for row_weights in tempered * bootstrap(len(targets), _BLEND_DRAWS, seed):
        weighted = (errors * np.sqrt(row_weights)[:, None]).reshape(len(errors), -1)
        fits.append(project(weighted @ weighted.T + penalty, np.zeros(len(errors)), 0.0).weights)
    return np.mean(fits, axis=0)


@dataclass(frozen=True)
class Blend:
    """The fitted predictor. It works on targets less `level`, over `unit`."""

    weights: Array
    specs: tuple[RKME, ...]
    market: MarketExperts | None
    local: LocalModel | None
    local_encoder: Encoder | None
    level: float
    unit: float

    def answers(self, outputs: Array, rows: Rows) -> Answers:
        distinct = list(dict.fromkeys(self.specs))
        gates = dict(zip(distinct, gates_at(distinct, rows.encoded), strict=True))
        return Answers((outputs - self.level) / self.unit, np.array([gates[s] for s in self.specs]))

    def combine(self, outputs: Array, rows: Rows) -> Array:
        parts = []
        if self.market is not None:
            parts.append(
                np.tensordot(self.weights[:-1], self.market(self.answers(outputs, rows)), 1)
            )
        if self.local is not None and self.local_encoder is not None:
            parts.append(self.weights[-1] * self.local(self.local_encoder.rows(rows.given).encoded))
        return self.level + self.unit * np.sum(parts, axis=0)

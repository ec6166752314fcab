"""Mixtures of learnwares, and how they are fitted to a few labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from .._maths import RKME, log_embeddings_at, stack_weights
from .._util import Array, blocks

_SPECS_AT_ONCE = 32
_MOST_STEPS = 30
_LEAST_GAIN = 0.01
_LEAST_SHARE = 0.015
_EM_STEPS = 20
_POWERS = (1.0, 4.0, 16.0)
# A sharper gate or a larger start can also fit noise, so it must cut the loss to this share.
_CLEAR_GAIN = 0.6


def gates_at(specs: Sequence[RKME], X: Array) -> Array:
    """Log of (each specification at x / its norm)^2: how much at home its model is at x."""
    gates = np.empty((len(specs), len(X)))
    for block in blocks(len(specs), _SPECS_AT_ONCE):
        some = specs[block]
        points = np.concatenate([spec.points for spec in some])
        weights = np.concatenate([spec.weights for spec in some])
        used = weights > 0
        ends = np.cumsum(used)[np.cumsum([len(spec.weights) for spec in some]) - 1]
        gates[block] = log_embeddings_at(X, points[used], weights[used], ends, some[0].gamma)
    return 2 * gates - np.log([max(spec._squared_norm, 1e-300) for spec in specs])[:, None]


def _relative(log_gates: Array) -> Array:
    """Gates over each row's largest. The floor keeps every ratio of two gates defined."""
    return np.exp(np.maximum(log_gates - log_gates.max(axis=0), -300))


def match_inputs(log_gates: Array) -> tuple[Array, float]:
    """Mixture weights that explain the rows, by EM with the gates as densities; needs no labels.

    Also returns the gain in mean log-likelihood over equal weights, which is near zero when
    the specifications are all alike.
    """
    gates = _relative(log_gates)
    weights = np.full(len(gates), 1 / len(gates))
    for _ in range(_EM_STEPS):
        weights = weights * (gates @ (1 / (weights @ gates))) / gates.shape[1]
    return weights, float(np.log(weights @ gates / gates.mean(axis=0)).mean())


@dataclass(frozen=True)
class Answers:
    """Models on rows: `outputs` is (models, rows, columns) and `log_gates` is (models, rows)."""

    outputs: Array
    log_gates: Array

    def of_rows(self, rows: Array) -> "Answers":
        return Answers(self.outputs[:, rows], self.log_gates[:, rows])

    def sharpened(self, power: float) -> "Answers":
        return Answers(self.outputs, power * self.log_gates)


@dataclass(frozen=True)
class Mixture:
    """A weight for each model, multiplied at each row by the model's gate if `gated`."""

    weights: Array
    gated: bool

    def shares(self, answers: Answers) -> Array:
        """Each model's share of each row, as (models, rows)."""
        used = self.weights > 0
        shares = np.zeros(answers.log_gates.shape)
        gates = _relative(answers.log_gates[used]) if self.gated else 1.0
        shares[used] = self.weights[used, None] * gates
        return shares / shares.sum(axis=0)

    def __call__(self, answers: Answers) -> Array:
        return np.einsum("mn,mnk->nk", self.shares(answers), answers.outputs)

    def pruned(self, answers: Answers) -> "Mixture":
        """Without the models that serve almost nothing."""
        served = self.shares(answers).mean(axis=1)
        stays = served >= min(_LEAST_SHARE, served.max())
        return Mixture(np.where(stays, self.weights, 0.0), self.gated)


def bootstrap(n_rows: int, n_draws: int, seed: int) -> Array:
    """Row weights of the Bayesian bootstrap. Fits averaged over them chase less noise."""
    return np.random.default_rng(seed).exponential(size=(n_draws, n_rows))


def cover(answers: Answers, targets: Array, row_weights: Array, any_level: bool = False) -> Mixture:
    """The mean of the greedy covers for each weighting of the rows.

    With `any_level`, a constant error costs nothing, since recalibration will remove it.
    """
    gates, errors = _relative(answers.log_gates), answers.outputs - targets
    residents = _residents(answers.log_gates, errors, any_level)
    gates, errors = np.ascontiguousarray(gates), np.ascontiguousarray(errors.transpose(0, 2, 1))
    weights = np.zeros(len(gates))
    for row_weight in row_weights:
        # From nothing, the first pick is a compromise that no single later pick may improve.
        (plain, plain_loss), (seeded, seeded_loss) = (
            _grow(start, gates, errors, row_weight, any_level)
            for start in (residents[:0], residents)
        )
        weights += seeded if seeded_loss < _CLEAR_GAIN * plain_loss else plain
    return Mixture(weights / len(row_weights), gated=True).pruned(answers)


def _residents(log_gates: Array, errors: Array, any_level: bool) -> Array:
    """For each specification that best explains some rows, its best model on them."""
    first_of: dict[bytes, int] = {}
    spec_of = np.array([first_of.setdefault(g.tobytes(), i) for i, g in enumerate(log_gates)])
    firsts = np.array(list(first_of.values()))
    distinct = log_gates[firsts]
    home = firsts[(match_inputs(distinct)[0][:, None] * _relative(distinct)).argmax(axis=0)]
    # The level is judged from one model of each row's own specification.
    level = np.median(errors[home, np.arange(len(home))]) if any_level else 0.0
    residents = []
    for spec in np.unique(home):
        models = np.flatnonzero(spec_of == spec)
        losses = ((errors[models][:, home == spec] - level) ** 2).sum(axis=(1, 2))
        residents.append(models[losses.argmin()])
    return np.array(residents, np.int64)


@njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _grow(
    start: Array, gates: Array, errors: Array, row_weight: Array, any_level: bool
) -> tuple[Array, float]:
    """Add the model that most lowers the gated mixture's squared loss; one may come again.

    Growth stops when no model lowers the loss by 1%, and that sets the size of the cover.
    `errors` is (models, columns, rows).
    """
    n_models, n_columns, n_rows = errors.shape
    counts, loss = np.zeros(n_models), np.inf
    error, total_gate, new = np.zeros((n_columns, n_rows)), np.zeros(n_rows), np.empty(n_rows)
    for step in range(len(start) + _MOST_STEPS):
        forced = step < len(start)
        best, least = 0, np.inf
        for model in range(start[step], start[step] + 1) if forced else range(n_models):
            for row in range(n_rows):  # the share of each row that this model would take
                new[row] = gates[model, row] / (total_gate[row] + gates[model, row])
            squares = total = 0.0
            for column in range(n_columns):
                own, so_far = errors[model, column], error[column]
                for row in range(n_rows):
                    mixed = so_far[row] + new[row] * (own[row] - so_far[row])
                    squares += row_weight[row] * mixed * mixed
                    total += row_weight[row] * mixed
            if any_level:
                squares = max(squares - total * total / row_weight.sum(), 0.0)
            if squares < least:
                best, least = model, squares
        if not forced and not least < (1 - _LEAST_GAIN) * loss:
            break
        total_gate += gates[best]
        error += gates[best] / total_gate * (errors[best] - error)
        counts[best] += 1
        loss = least
    return counts / max(counts.sum(), 1.0), loss


def gate_power(answers: Answers, targets: Array, any_level: bool) -> float:
    """The power to raise gates to: above 1 where the kernel is too wide to keep tasks apart."""
    evenly, best, least = np.ones((1, len(targets))), 1.0, np.inf
    for power in _POWERS:
        sharp = answers.sharpened(power)
        errors = cover(sharp, targets, evenly, any_level)(sharp) - targets
        loss = errors.var() if any_level else (errors**2).mean()
        if loss < _CLEAR_GAIN * least:
            best, least = power, loss
    return best


def stack(answers: Answers, targets: Array, row_weights: Array, any_level: bool = False) -> Mixture:
    """The mean of the simplex stacks for each weighting of the rows."""
    errors, fits = answers.outputs - targets, []
    for row_weight in row_weights:
        level = np.average(errors, axis=1, weights=row_weight)[:, None] if any_level else 0.0
        fits.append(stack_weights((errors - level) * np.sqrt(row_weight)[:, None], np.zeros(1)))
    return Mixture(np.mean(fits, axis=0), gated=False).pruned(answers)

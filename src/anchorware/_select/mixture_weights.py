"""Weights for mixing models: from the inputs alone, from their own losses, or from labels."""

import numpy as np

from .._util import Array
from ..core.simplex import project

_EM_STEPS = 20

_MOST_STEPS = 30
_LEAST_GAIN = 0.01
# A mixture that starts with several models can fit noise, so it must cut the loss to this share.
_CLEAR_GAIN = 0.6


def mix(shares: Array, outputs: Array) -> Array:
    return np.einsum("mn,mnk->nk", shares, outputs)


def relative(log_gates: Array) -> Array:
    """Each gate divided by the largest of any model for that row. A floor keeps ratios finite."""
    return np.exp(np.maximum(log_gates - log_gates.max(axis=0), -300))


def match_inputs(log_gates: Array) -> tuple[Array, float]:
    """Mixture weights that explain the rows, by EM with the gates as densities; needs no labels.

    Also returns the gain in mean log-likelihood over equal weights, which is near zero when
    the specifications are all alike.
    """
    gates = relative(log_gates)
    weights = np.full(len(gates), 1 / len(gates))
    for _ in range(_EM_STEPS):
        weights = weights * (gates @ (1 / (weights @ gates))) / gates.shape[1]
    return weights, float(np.log(weights @ gates / gates.mean(axis=0)).mean())


def trust_in(own_losses: Array | list[float | None]) -> Array:
    """Weights for models trained on the same rows: (least own loss / own loss)^4, summing to 1.

    A model whose own loss is unknown counts as much as the best.
    """
    losses = np.maximum(np.array(own_losses, float), 1e-300)
    weights = np.nan_to_num((np.fmin.reduce(losses) / losses) ** 4, nan=1.0)
    return weights / weights.sum()


def with_failures_filled(outputs: Array, log_weights: Array) -> Array:
    """Outputs (models, rows, columns), with each NaN replaced by the other models' weighted mean.

    A mixture with these weights, of shape (models, rows), is then that of the others alone.
    """
    is_lacking = np.isnan(outputs[..., 0])
    if not is_lacking.any():
        return outputs
    weights = np.where(is_lacking, 0.0, relative(np.where(is_lacking, -np.inf, log_weights)))
    others = mix(weights / weights.sum(axis=0), np.nan_to_num(outputs))
    return np.where(is_lacking[..., None], others, outputs)


def greedy_weights(outputs: Array, log_gates: Array, targets: Array) -> Array:
    """The weights of a gated mixture of few models, grown greedily to lower the squared loss.

    `outputs` is (models, rows, columns), and `log_gates` is (models, rows).
    """
    gates, errors = relative(log_gates), outputs - targets
    residents = _residents(log_gates, errors)
    gates, errors = np.ascontiguousarray(gates), np.ascontiguousarray(errors.transpose(0, 2, 1))
    # From an empty start, the first pick is a compromise that no single addition may improve.
    plain, plain_loss = _grow(residents[:0], gates, errors)
    seeded, seeded_loss = _grow(residents, gates, errors)
    return seeded if seeded_loss < _CLEAR_GAIN * plain_loss else plain


def convex_weights(outputs: Array, targets: Array) -> Array:
    """The weights of the convex combination of `outputs[j]` with the least squared error."""
    residuals = (outputs - targets).reshape(len(outputs), -1)
    # Few models get any weight, so a search need not wait for compiled code.
    return project(residuals @ residuals.T, np.zeros(len(outputs)), 0.0, fast=False).weights


def constant_weights(outputs: Array, targets: Array, any_level: bool) -> Array:
    """The best weights of a mixture without gates. With `any_level`, a constant error is free."""
    errors = outputs - targets
    level = errors.mean(axis=1, keepdims=True) if any_level else 0.0
    return convex_weights(errors - level, np.zeros(1))


def _residents(log_gates: Array, errors: Array) -> Array:
    """For each specification that best explains some rows, its best model on them."""
    first_of: dict[bytes, int] = {}
    spec_of = np.array([first_of.setdefault(g.tobytes(), i) for i, g in enumerate(log_gates)])
    firsts = np.array(list(first_of.values()))
    distinct = log_gates[firsts]
    home = firsts[(match_inputs(distinct)[0][:, None] * relative(distinct)).argmax(axis=0)]
    residents = []
    for spec in np.unique(home):
        models = np.flatnonzero(spec_of == spec)
        losses = (errors[models][:, home == spec] ** 2).sum(axis=(1, 2))
        residents.append(models[losses.argmin()])
    return np.array(residents, np.int64)


def _grow(start: Array, gates: Array, errors: Array) -> tuple[Array, float]:
    """The weights and squared loss of a gated mixture, grown greedily from the models in `start`.

    Each step adds the model that most lowers the loss, even one that is already in. Growth stops
    when no model lowers it by 1%. `errors` is (models, columns, rows).
    """
    counts, loss = np.zeros(len(errors)), np.inf
    error, total_gate = np.zeros(errors.shape[1:]), np.zeros(errors.shape[2])
    squares = np.einsum("mkn,mkn->mn", errors, errors)
    for step in range(len(start) + _MOST_STEPS):
        new = gates / (total_gate + gates)  # the share of each row that each model would take
        # This is ((1 - new) error + new errors)^2, expanded so that columns are summed first.
        products, old = np.einsum("mkn,kn->mn", errors, error), 1 - new
        mixed = old * (old * (error**2).sum(axis=0) + 2 * new * products) + new**2 * squares
        losses = mixed.sum(axis=1)
        best = start[step] if step < len(start) else losses.argmin()
        if step >= len(start) and not losses[best] < (1 - _LEAST_GAIN) * loss:
            break
        total_gate += gates[best]
        error += gates[best] / total_gate * (errors[best] - error)
        counts[best] += 1
        loss = losses[best]
    return counts / max(counts.sum(), 1.0), loss

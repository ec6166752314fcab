"""Evaluating the default search's predictors of formats 1 and 2. They are never fitted again.

Every formula and constant is written out here, since a change would alter stored predictions.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from .._data import Classes, Dataset, Roles, Schema
from .._model import Failures, Model, run_all
from .._select import gates_at, toward_helpers, with_failures_filled
from .._util import Array, blocks
from .old import Old


@dataclass(frozen=True)
class FrozenPredictor:
    """Models, and the `reuser` that mixes them: format 1's "blend", or format 2's "forecast"."""

    schema: Schema
    names: list[str]
    models: list[Model]
    classes: Classes | None
    shown: Array
    reuser: Old

    roles: ClassVar[Roles] = Roles()

    @property
    def labels(self) -> Array | None:
        return None if self.classes is None else self.classes.labels[self.shown]

    @property
    def categories(self) -> Any:
        return self.reuser.get("categories", ())

    @property
    def n_models(self) -> int:
        return len(self.models)

    def outputs(self, data: Dataset, failures: Failures, decide: bool = False) -> Array:
        if self.reuser.record == "blend":
            outputs, log_gates, _ = self._run(data, failures, decide)
            return _blended(self.reuser, outputs, log_gates, data)[:, self.shown]
        return self._forecast(data, failures, decide)[0][:, self.shown]

    def interval(self, data: Dataset, failures: Failures, level: float) -> Array:
        old = self.reuser
        if old.record == "blend":
            raise ValueError(
                "predict_interval needs a newer predictor. This one was saved in format version 1. "
                "Search again to get one."
            )
        predicted, designs = self._forecast(data, failures, False)
        variances = np.hstack([_variances(old.posterior, rows) for rows in designs])
        reach = old.posterior.prior.link.unit * np.sqrt(variances) * _multiple(old.scores, level)
        return np.maximum(predicted + np.outer(reach, [-1, 1]), old.floor)

    def _run(self, data: Dataset, failures: Failures, decide: bool) -> tuple[Any, Any, Any]:
        """The learnwares' outputs and log gates, and the generalist's outputs. None without any."""
        if not (specs := self.reuser.specs):
            return None, None, None
        count = len(specs)
        decide = decide if self.reuser.get("decides") is None else self.reuser.decides
        outputs = run_all(
            self.names[:count], self.models[:count], data, self.classes, decide, failures
        )
        others = [model.predict(data, self.classes) for model in self.models[count:]]
        return (
            outputs,
            gates_at(specs, data.X),
            others[0] if others else np.zeros(outputs.shape[1:]),
        )

    def _forecast(self, data: Dataset, failures: Failures, decide: bool) -> tuple[Array, list[Old]]:
        old, (outputs, log_gates, general) = self.reuser, self._run(data, failures, decide)
        posterior, designs, parts = old.posterior, [], []
        for at in blocks(len(data)):
            said = None if outputs is None else (outputs[:, at], log_gates[:, at], general[at])
            designs.append(rows := _design(old, said, data.take(at)))
            shift = posterior.weights[:, None] @ _covariance(posterior, posterior.labelled, rows)
            parts.append(_outputs(posterior.prior.link, rows.mean, shift[:, 0]))
        main, columns = np.vstack(parts), np.vstack([rows.columns for rows in designs])
        step = toward_helpers(main, old.helpers, data, columns, self.classes, failures)
        return np.maximum(main + old.helper_weight * step, old.floor), designs


def _relative(log_gates: Array) -> Array:
    return np.exp(np.maximum(log_gates - log_gates.max(axis=0), -300))


def _mix(shares: Array, outputs: Array) -> Array:
    return np.einsum("mn,mnk->nk", shares / shares.sum(axis=0), outputs)


def _blended(blend: Old, outputs: Array, log_gates: Array, data: Dataset) -> Array:
    """Format 1: a weighted sum of four experts and a local model, on (target - level) / unit."""
    parts = []
    if (market := blend.market) is not None:
        standard = (with_failures_filled(outputs, log_gates) - blend.level) / blend.unit
        mixed = []
        for mixture in market.mixtures:
            used, shares = mixture.weights > 0, np.zeros(log_gates.shape)
            gates = _relative(market.gate_power * log_gates[used]) if mixture.gated else 1.0
            shares[used] = mixture.weights[used, None] * gates
            mixed.append(_mix(shares, standard))
        last = np.tensordot(market.halves, mixed[3:], 1) * market.recalibration.factor
        offset = market.recalibration.offset
        last = last / last.sum(axis=1, keepdims=True) if offset is None else last + offset
        parts.append(np.tensordot(blend.weights[:-1], [*mixed[:3], last], 1))
    if (local := blend.local) is not None and blend.local_encoder is not None:
        own = np.zeros((len(data), local.width))
        own[:, local.columns] = local.core(Dataset.read(blend.local_encoder, data.given).X)
        parts.append(blend.weights[-1] * own)
    return blend.level + blend.unit * np.sum(parts, axis=0)


def _doubted(link: Old, outputs: Array) -> Array:
    probabilities = outputs.clip(0) + 1e-12
    probabilities /= probabilities.sum(axis=-1, keepdims=True)
    return (1 - link.doubt) * probabilities + link.doubt * link.frequencies


def _latent(link: Old, outputs: Array) -> Array:
    if link.record == "numbers":
        return np.swapaxes(outputs, -1, -2) / link.unit
    return np.swapaxes(
        special.logit(_doubted(link, outputs)[..., link.active].clip(max=1 - 1e-12)), -1, -2
    )


def _outputs(link: Old, mean: Array, shift: Array) -> Array:
    if link.record == "numbers":
        return mean + link.unit * shift.T
    probabilities, odds = _doubted(link, mean), (_latent(link, mean) + shift).clip(-30, 30).T
    probabilities[:, link.active] = special.expit(odds)
    if probabilities.shape[1] == 2:
        probabilities[:, :1] = special.expit(-odds)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _design(forecast: Old, said: tuple[Array, Array, Array] | None, data: Dataset) -> Old:
    prior = forecast.posterior.prior
    axes, link = prior.axes, prior.link
    features = np.ones((len(prior.centre), len(data), 1))
    if said is not None and isinstance(mean := prior.mean, Old):
        outputs, log_gates, general = said
        outputs = with_failures_filled(outputs, mean.log_weights[:, None] + mean.power * log_gates)
        if (tolerance := forecast.get("tolerance")) is not None:
            log_gates = log_gates - ((outputs - general) ** 2).sum(axis=2) / tolerance
        shares = _relative(mean.log_weights[:, None] + mean.power * log_gates)
        mixed, shares = _mix(shares, outputs), shares / shares.sum(axis=0)
        of_general = special.expit(mean.generalist_odds) * (mean.known @ shares)[:, None]
        means = mean.level + mean.slope * (mixed + of_general * (general - mixed))
        slope = _latent(link, means).clip(prior.low, prior.high) - prior.centre
        halfway = (np.array([general, *outputs]) + mixed) / 2
        at_home = np.vstack([mean.known @ shares, np.sqrt(shares)])[:, None]
        differences = at_home * 2 * (_latent(link, halfway) - _latent(link, mixed))
        features = np.dstack([features, slope, mean.slope * np.moveaxis(differences, 0, -1)])
    else:
        means = np.tile(prior.mean, (len(data), 1))
    X = np.hstack([data.X, *(each.encode(data.frame[each.name]) for each in forecast.categories)])
    standard = (X[:, axes.used] - axes.centre) / axes.spread
    columns, height = standard.clip(axes.low, axes.high), np.zeros((len(data), 0))
    if link.record == "numbers":
        height = np.log((np.clip((means - link.lowest) / link.usual_height, 0, 10) + 0.3) / 1.3)
    beyond = (standard - columns) ** 2 @ axes.weights**2
    return Old(
        "design", dict(mean=means, features=features, columns=columns, height=height, beyond=beyond)
    )


def _size(kernel: Old, rows: Old) -> Array:
    if not rows.height.shape[1]:
        return np.ones(len(rows.mean))
    inputs = np.hstack([rows.height, rows.columns.clip(-2.5, 2.5)])
    return np.exp(np.clip(inputs @ kernel.growth, -8, 8) / 2)


def _covariance(posterior: Old, a: Old, b: Old) -> Array:
    """As (functions, a, b). The local kernels are linear, smooth, rough and additive."""
    kernel = posterior.covariance
    A, B = a.columns * kernel.weights, b.columns * kernel.weights
    smooth = np.exp(-cdist(A, B)) if A.shape[1] else np.ones((len(A), len(B)))
    additive = np.zeros((len(A), len(B)))
    for share, ours, theirs in zip(kernel.additive_shares, a.columns.T, b.columns.T, strict=True):
        additive += share * np.exp(-np.abs(ours[:, None] - theirs))
    local = np.tensordot(kernel.local, [A @ B.T, smooth, smooth**3, additive], 1)
    local *= np.outer(_size(kernel, a), _size(kernel, b))
    return (a.features * kernel.market) @ b.features.swapaxes(1, 2) + local


def _variances(posterior: Old, rows: Old) -> Array:
    kernel, k = posterior.covariance, _covariance(posterior, rows, posterior.labelled)[0]
    (linear, smooth, rough, additive), size = kernel.local, _size(kernel, rows)
    local = linear * ((rows.columns * kernel.weights) ** 2).sum(axis=1) + smooth + rough
    local += additive * kernel.additive_shares.sum()
    unknown = rows.features[0] ** 2 @ kernel.market + size**2 * local
    unknown -= ((k @ posterior.precision) * k).sum(axis=1)
    return np.maximum(unknown, 0.0) + 0.5 * rows.beyond + posterior.noise * size**2


def _multiple(scores: Array, level: float) -> float:
    """The conformal quantile of the sorted scores or, where they are too few for one, Student's."""
    rank = int(np.ceil((len(scores) + 1) * level))
    if rank <= len(scores):
        return float(scores[rank - 1])
    freedom = len(scores) + 5
    return float(
        scores.max(initial=special.stdtrit(freedom, (1 + level) / 2) * np.sqrt(1 - 2 / freedom))
    )

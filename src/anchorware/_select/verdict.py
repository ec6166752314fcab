"""Summing a fit up: how far each part moves the predictions, and the verdict that follows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .._gp import EXPERTS
from .._util import Array
from .cross_validation import CrossValidation
from .estimates import UNKNOWN
from .helpers import helper_weight
from .site_model import SiteModel
from .validation import Validation

REUSE, BLEND, TRAIN_LOCALLY = "reuse", "blend", "train-locally"
# With a local weight under _LITTLE_LOCAL the verdict is "reuse". A helper with a weight over
# ONLY_LOCAL replaces the market.
_LITTLE_LOCAL, ONLY_LOCAL = 0.25, 0.75
# The rows of `SearchResult.experts`: the prior mean, and the process's own EXPERTS.
_ROWS = ("cover", "stack", "input match", "recalibrated", "local")
# A part that moves predictions by less than this share of the residual deviation has little weight.
_NEGLIGIBLE = 0.1
_COVERAGE = 0.9


class Helped(NamedTuple):
    """A fitted model, with the `weight` that helpers get beside it and the held-out `outputs`."""

    model: SiteModel
    weight: float
    outputs: Array

    @classmethod
    def of(cls, model: SiteModel, helpers_outputs: Array | None) -> "Helped":
        held_out = model.held_out
        if helpers_outputs is None:
            return cls(model, 0.0, held_out.outputs)
        weight = helper_weight(held_out.outputs, helpers_outputs, held_out.targets[held_out.tested])
        outputs = held_out.outputs + weight * (helpers_outputs - held_out.outputs)
        return cls(model, weight, np.maximum(outputs, model.floor))

    @property
    def optimism(self) -> float:
        return self.model.held_out.optimism ** (1 - self.weight)


def validation_of(
    found: Helped, local: Helped | None, market: SiteModel | None, helpers_name: str
) -> Validation:
    """The summary of the model that was `found`, which is the `market`'s fit or the `local` one."""
    model, held_out, loss = found.model, found.model.held_out, found.model.loss
    hardness = held_out.hardness_of_unlabelled(loss)
    ours, theirs = (
        UNKNOWN
        if of is None
        else of.model.held_out.estimate(of.outputs, of.optimism, loss, hardness)
        for of in (found, local)
    )
    if len(held_out.distinct) == 1:  # holding out the only label leaves nothing to train on
        ours, theirs = UNKNOWN if model.mixture is None else ours, UNKNOWN
    weights = _weights(found)
    losses = _losses(None if market is None else market.held_out, loss) | {"local": theirs[0]}
    exposure, intervals = held_out.exposure, None
    if model.classes is None:
        spread = held_out.spread(model.variance_of_blanks(model.data)[held_out.tested])
        deviations, offsets = (exposure[:, 0] * each for each in spread)
        intervals = model.ends((exposure * found.outputs)[:, 0], deviations, offsets, _COVERAGE)
    return Validation(
        TRAIN_LOCALLY if model.mixture is None else REUSE if weights[-1] < _LITTLE_LOCAL else BLEND,
        pd.DataFrame([ours, theirs], ["found", "local"], ["loss", "low", "high"]),
        pd.DataFrame({"weight": weights, "loss": [losses.get(n, np.nan) for n in _ROWS]}, _ROWS),
        loss,
        helpers_name if local is not None and local.weight > 0.5 else "Gaussian process",
        len(held_out.targets),
        held_out.tested,
        [] if model.classes is None else model.classes.labels.tolist(),
        exposure * held_out.targets[held_out.tested],
        exposure * found.outputs,
        exposure * (local or found).outputs,
        _average_of_others(held_out),
        intervals,
        hardness,
    )


def _weights(found: Helped) -> Array:
    """How far each of _ROWS moves the predictions on the user's rows, as shares of the whole."""
    if (mixture := found.model.mixture) is None:
        return np.array([0.0, 0.0, 0.0, 0.0, 1.0])

    def size(change: Array) -> float:
        return float(np.sqrt((change**2).sum(axis=1).mean()))

    held_out, process = found.model.held_out, found.model.process
    link, mean, shifts = process.link, held_out.rows.mean, held_out.fitted_shifts
    before = link.outputs(mean, 0 * shifts[0])
    sizes = {n: size(link.outputs(mean, s) - before) for n, s in zip(EXPERTS, shifts, strict=True)}
    market = link.outputs(mean, shifts[:-1].sum(axis=0))
    local = size(link.outputs(mean, shifts.sum(axis=0)) - market)
    least = _NEGLIGIBLE * float(link.sensitivity(market).mean()) * process.scale**0.5
    local /= local + size(market - market.mean(axis=0)) + least
    # Helpers count as local too. The market keeps at least a quarter.
    local = min(found.weight + (1 - found.weight) * local, ONLY_LOCAL)
    sizes["input match"] = least
    # Learnwares that the labels chose count as "cover", and otherwise as "input match".
    sizes["cover" if mixture.is_chosen else "input match"] += size(before - before.mean(axis=0))
    shares = np.array([sizes[name] for name in _ROWS[:-1]])
    return np.append((1 - local) * shares / shares.sum(), local)


def _losses(market: CrossValidation | None, loss: str) -> dict[str, float]:
    """The held-out loss of the prior mean alone, and with each expert added."""
    if market is None or not len(market.targets):
        return {}
    shifts = dict(zip(EXPERTS, market.shifts, strict=True)) | {"input match": 0 * market.shifts[0]}
    return {n: float(market.losses(market.outputs_with(s), loss).mean()) for n, s in shifts.items()}


def _average_of_others(held_out: CrossValidation) -> Array:
    """Each tested row's prediction by the average of all other labels; NaN if there are none."""
    exposure, tested = held_out.data.labelled.fact("exposure", 1.0)[:, None], held_out.tested
    every = exposure * held_out.targets
    others, rest = every.sum(axis=0) - every[tested], exposure.sum() - exposure[tested]
    if held_out.process.link.name == "logit":
        # Half a row is added to each class, so that a class with one label is not ruled out.
        return (others + 0.5) / (rest + 0.5 * every.shape[1])
    return exposure[tested] * others / np.where(rest > 0, rest, np.nan)

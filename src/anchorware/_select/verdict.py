"""Summing a fit up: how far each part moves the predictions, and the verdict that follows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .._gp import EXPERTS
from .._util import Array, one_thread
from .cross_validation import CrossValidation
from .estimates import UNKNOWN
from .site_model import SiteModel
from .validation import Validation
from .weighing import Blend, after_spell

REUSE, BLEND, TRAIN_LOCALLY = "reuse", "blend", "train-locally"
# With a local weight under LITTLE_LOCAL the verdict is "reuse". A site's own function counts for
# _MOST_OWN at most, since it only corrects the market.
LITTLE_LOCAL, _MOST_OWN = 0.25, 0.75
# The rows of `SearchResult.experts`: the prior mean, and the process's own EXPERTS.
_ROWS = ("cover", "stack", "input match", "recalibrated", "local")
# A part that moves predictions by less than this share of the residual deviation has little weight.
_NEGLIGIBLE = 0.1
_COVERAGE = 0.9


@dataclass(frozen=True)
class Summary:
    """An account of the model that was `found`. Each part is worked out when it is first read.

    `first` is the fit before any blending, and `local` makes the best blend that has no market.
    """

    found: Blend
    first: SiteModel
    local: Callable[[], Blend]
    helpers_name: str

    @cached_property
    def weights(self) -> pd.Series:
        return pd.Series(weights_of(self.found.model), _ROWS)

    @property
    def verdict(self) -> str:
        if self.found.model.mixture is None:
            return TRAIN_LOCALLY
        return REUSE if self.weights["local"] < LITTLE_LOCAL else BLEND

    @property
    def local_kind(self) -> str:
        return self.helpers_name if self.found.model.helper_weight > 0.5 else "Gaussian process"

    @cached_property
    def validation(self) -> Validation:
        with one_thread():
            return _validation(self)


def _validation(summary: Summary) -> Validation:
    found, model = summary.found, summary.found.model
    held_out, loss, local = model.held_out, model.loss, summary.local() if len(model.data) else None
    hardness = held_out.hardness_of_unlabelled(loss)
    ours, theirs = (
        UNKNOWN
        if of is None
        else of.model.held_out.estimate(of.outputs, of.optimism, loss, hardness)
        for of in (found, local)
    )
    if len(held_out.distinct) == 1:  # holding out the only label leaves nothing to train on
        ours, theirs = UNKNOWN if model.mixture is None else ours, UNKNOWN
    if local and model.mixture and model.classes is None and not np.ptp(held_out.targets):
        theirs = UNKNOWN  # labels that are all equal would promise a loss of 0
    if local is not None and 0 < theirs[0] < ours[0]:
        # As in `local_weight`, one short period does not show that the local model stays ahead.
        by = after_spell(model, local.model.held_out) ** (1 if loss == "squared" else 0.5)
        by = min(by, ours[0] / theirs[0])
        theirs = by * theirs[0], by * theirs[1], by * theirs[2]
    market = None if summary.first.mixture is None else summary.first.held_out
    losses = _losses(market, loss) | {"local": theirs[0]}
    exposure, intervals = held_out.exposure, None
    if model.classes is None:
        spread = held_out.spread(model.variance_of_blanks(model.data)[held_out.tested])
        deviations, offsets = (exposure[:, 0] * each for each in spread)
        intervals = model.ends((exposure * found.outputs)[:, 0], deviations, offsets, _COVERAGE)
    return Validation(
        summary.verdict,
        pd.DataFrame([ours, theirs], ["found", "local"], ["loss", "low", "high"]),
        pd.DataFrame({"weight": summary.weights, "loss": [losses.get(n, np.nan) for n in _ROWS]}),
        loss,
        summary.local_kind,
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


def weights_of(model: SiteModel) -> Array:
    """How far each of _ROWS moves the predictions on the user's rows, as shares of the whole."""
    if (mixture := model.mixture) is None:
        return np.array([0.0, 0.0, 0.0, 0.0, 1.0])

    def size(change: Array) -> float:
        return float(np.sqrt((change**2).sum(axis=1).mean()))

    held_out, process = model.held_out, model.process
    link, mean, shifts = process.link, held_out.rows.mean, held_out.fitted_shifts
    before = link.outputs(mean, 0 * shifts[0])
    sizes = {n: size(link.outputs(mean, s) - before) for n, s in zip(EXPERTS, shifts, strict=True)}
    market = link.outputs(mean, shifts[:-1].sum(axis=0))
    local = size(link.outputs(mean, shifts.sum(axis=0)) - market)
    least = _NEGLIGIBLE * float(link.sensitivity(market).mean()) * process.scale**0.5
    local /= local + size(market - market.mean(axis=0)) + least
    of_market = (1 - model.helper_weight) * (1 - (model.alone.weight if model.alone else 0.0))
    local = 1 - of_market * (1 - min(local, _MOST_OWN))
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

"""From the models that were run to the few that make the prior mean."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._models import Generalist, outlandish
from .._reuse import (
    Dependence,
    Opinions,
    PriorMean,
    gate_power,
    match_inputs,
    mix,
    revise,
    those_that_matter,
)
from .._util import Array
from .candidates import Scout
from .score import Examination

# The developers' own held-out losses count as so many of the user's rows, and a guess as one.
_OWN_LOSS_ROWS, _GUESS_ROWS = 3, 1
# A guess at the noise holds the very errors that a revision may remove, so only this share counts.
_TRUE_NOISE = 0.1
_SPECS_FOR_POWER = 12
_LEAST_BRIER = 0.02
# The generalist's odds double where its squared gap from the mixture is so many own losses.
_WIDE_GAP = 2.5
# Past that gap, a gate falls by e where its model is so many own losses from the generalist.
_TOLERANCE = 4.0
# The share of the learnwares' squared disagreement that is expected to remain as error.
_DISAGREEMENT = 0.5


class _Noise(NamedTuple):
    """The squared error to expect, from the developers' own losses or as a guess."""

    expected: float
    is_guess: bool

    @property
    def worth(self) -> int:
        """In labelled rows."""
        return _GUESS_ROWS if self.is_guess else _OWN_LOSS_ROWS

    @property
    def sure_sum(self) -> float:
        """The sum of squared errors that no revision of the mean may claim to remove."""
        return self.expected * (_TRUE_NOISE if self.is_guess else _OWN_LOSS_ROWS)


@dataclass(frozen=True)
class Panel:
    """The chosen learnwares on all the user's rows, the labelled ones first.

    `outputs` are the mean's, from other rows' labels where labels revised it; `unrevised` are
    those from the inputs alone. `variance` is that of its errors, for regression. The gates in
    `opinions` heed the generalist with `tolerance`.
    """

    names: list[str]
    generalist: Generalist | None
    opinions: Opinions
    mean: PriorMean
    outputs: Array
    unrevised: Array
    is_revised: bool
    variance: float
    tolerance: float | None

    @property
    def generalist_share(self) -> float:
        return float(self.mean.generalist_share(self.mean.shares(self.opinions.log_gates)).mean())

    def of_columns(self, columns: Array) -> "Panel":
        said = self.opinions
        said = Opinions(said.outputs[..., columns], said.log_gates, said.generalist[:, columns])
        outputs, unrevised = self.outputs[:, columns], self.unrevised[:, columns]
        return replace(self, opinions=said, outputs=outputs, unrevised=unrevised)


def convene(scout: Scout, dependence: Dependence, seed: int) -> Panel | None:
    """None if no model works."""
    exam = scout.exam
    _skip_outlandish(exam, scout.usable())
    names = scout.usable()
    if not names:
        return None
    entries = [exam.store.entry(name) for name in names]
    generalist = exam.generalist() if scout.has_room_for_generalist else None
    sources = () if generalist is None else generalist.sources
    known = np.array([exam.store.stored_key(name) in sources for name in names])
    outputs = np.array([exam.outputs_on_all(name) for name in names])
    spec_of = pd.factorize(np.array([entry.spec_key for entry in entries]))[0]
    firsts = np.unique(spec_of, return_index=True)[1]
    general = np.zeros(outputs.shape[1:])
    if known.any():
        generalist, general = exam.run_generalist(lambda: _near(scout, [names[i] for i in firsts]))
    opinions = Opinions(outputs, scout.log_gates(names), general)
    own_losses = [exam.own_loss(name) for name in names]
    power = gate_power([exam.spec(names[first]) for first in firsts[:_SPECS_FOR_POWER]])
    pooled = generalist is not None and generalist.pooled
    mean = PriorMean.from_inputs(opinions.log_gates, power, spec_of, own_losses, known, pooled)
    opinions = mean.serving(replace(opinions, outputs=_without_stand_ins(exam, names, outputs)))

    own = _own_loss(mean.shares(opinions.log_gates), own_losses)
    blur = _gap_from_generalist(mean, opinions) / own / _WIDE_GAP if own else 0.0
    mean = replace(mean, generalist_odds=mean.generalist_odds + float(np.log1p(blur**2)))
    # Where gates blur different tasks, the generalist tells whose task a row is, if it knows all.
    tolerance = _TOLERANCE * own if own and blur > 1 and known.all() else None
    opinions = opinions.heeding_generalist(tolerance)

    targets, labelled = exam.targets, slice(len(exam.targets))
    classify = exam.classes is not None
    unrevised = with_all = mean(opinions)
    held_out = unrevised[labelled]
    noise = _expected_noise(mean, with_all, opinions, own_losses, targets)
    revision = revise(
        mean, opinions.of_rows(labelled), targets, classify, noise.sure_sum, dependence, seed
    )
    if revision is not None:
        mean, held_out = revision
        with_all = mean(opinions)
        noise = _expected_noise(mean, with_all, opinions, own_losses, targets)
    variance = _variance(targets - held_out, noise, scale=np.abs(with_all).max())

    kept = those_that_matter(mean, opinions, spec_of, max(variance, classify * _LEAST_BRIER))
    mean, opinions = mean.keeping(kept, spec_of), opinions.of_models(kept)
    outputs = mean(opinions)
    if revision is None:
        unrevised = outputs
    else:
        outputs[labelled] += held_out - with_all[labelled]
    return Panel(
        [names[position] for position in kept],
        generalist if mean.known.any() else None,
        opinions,
        mean,
        outputs,
        unrevised,
        revision is not None,
        variance,
        tolerance,
    )


def _near(scout: Scout, names: list[str]) -> dict[str, float]:
    """How much each of these learnwares' specifications looks like the user's rows."""
    return dict(zip(names, match_inputs(scout.log_gates(names))[0] + 0.1 / len(names), strict=True))


def _skip_outlandish(exam: Examination, names: list[str]) -> None:
    """Where no label shows the target's size, most models do."""
    if exam.classes is None and exam.reach == np.inf:
        for name in compress(names, outlandish([exam.outputs_on_all(name) for name in names])):
            cause = "its outputs are vastly larger than the other models'"
            exam.skipped[name] = str(exam.model(name).error(cause))


def _without_stand_ins(exam: Examination, names: list[str], outputs: Array) -> Array:
    """With NaN where a model failed, unless they all did."""
    is_lacking = np.zeros(outputs.shape[:2], bool)
    for row, name in zip(is_lacking, names, strict=True):
        if name in exam.lacking:
            row[:] = exam.lacking[name][0]
    return np.where((is_lacking & ~is_lacking.all(axis=0))[..., None], np.nan, outputs)


def _own_loss(shares: Array, own_losses: list[float | None]) -> float | None:
    """That of the models in use, unless most of them came without one."""
    stated = np.array([loss is not None for loss in own_losses])
    served = shares.mean(axis=1)[stated]
    if served.sum() <= 0.5:
        return None
    return float(np.average(np.array(own_losses)[stated].astype(float), weights=served))


def _gap_from_generalist(mean: PriorMean, opinions: Opinions) -> float:
    """The mean squared gap between it and the mixture, where it has a say."""
    shares = mean.shares(opinions.log_gates)
    gaps = ((opinions.generalist - mix(shares, opinions.outputs)) ** 2).sum(axis=1)
    return float(np.mean(gaps * (mean.known @ shares)))


def _expected_noise(
    mean: PriorMean,
    outputs: Array,
    opinions: Opinions,
    own_losses: list[float | None],
    targets: Array,
) -> _Noise:
    """`outputs` are the mean's."""
    shares = mean.shares(opinions.log_gates)
    apart = ((mean.level + mean.slope * opinions.outputs - outputs) ** 2).sum(axis=2)
    disagreement = float((shares * apart).sum(axis=0).mean())
    if (own := _own_loss(shares, own_losses)) is not None:
        return _Noise(mean.slope**2 * own + _DISAGREEMENT * disagreement, is_guess=False)
    guess = disagreement + float(outputs.var(axis=0).sum())
    if len(targets):
        errors = targets - outputs[: len(targets)]
        guess = min(guess, float(errors.var() or (errors**2).mean()))
    return _Noise(guess, is_guess=True)


def _variance(errors: Array, noise: _Noise, scale: float) -> float:
    """Of the errors about their mean. It is never 0, which a perfect model would give."""
    squares = ((errors - errors.mean(axis=0)) ** 2).sum() if len(errors) else 0.0
    variance = (squares + noise.worth * noise.expected) / (max(len(errors) - 1, 0) + noise.worth)
    return float(max(variance, (1e-7 * max(scale, np.abs(errors).max(initial=0.0))) ** 2) or 1.0)

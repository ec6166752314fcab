"""From the models that were run to the few that make the prior mean."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._models import Generalist
from .._reuse import Dependence, Opinions, PriorMean, gate_power, mix, revise, those_that_matter
from .._util import Array
from .candidates import Scout

# The developers' own held-out losses count as so many of the user's rows, and a guess as one.
_OWN_LOSS_ROWS, _GUESS_ROWS = 3, 1
_TRUE_NOISE = 0.1
_SPECS_FOR_POWER = 12
_LEAST_BRIER = 0.02
# The generalist's odds double where its squared gap from the mixture is so many own losses.
_WIDE_GAP = 2.5
# The share of the learnwares' squared disagreement that is expected to remain as error.
_DISAGREEMENT = 0.5


@dataclass(frozen=True)
class Panel:
    """The chosen learnwares on all the user's rows, the labelled ones first.

    `outputs` are the mean's, from other rows' labels where labels revised it; `unrevised` are
    those from the inputs alone. `variance` is that of its errors, for regression.
    """

    names: list[str]
    generalist: Generalist | None
    opinions: Opinions
    mean: PriorMean
    outputs: Array
    unrevised: Array
    is_revised: bool
    variance: float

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
    exam, names = scout.exam, scout.usable()
    if not names:
        return None
    entries = [exam.store.entry(name) for name in names]
    generalist = exam.generalist() if scout.has_room_for_generalist else None
    known = np.array([bool(generalist and e.spec_key in generalist.sources) for e in entries])
    outputs = np.array([exam.outputs_on_all(name) for name in names])
    general = exam.generalist_outputs() if known.any() else np.zeros(outputs.shape[1:])
    opinions = Opinions(outputs, scout.log_gates(names), general)
    spec_of = pd.factorize(np.array([entry.spec_key for entry in entries]))[0]
    own_losses = [entry.own_loss for entry in entries]
    firsts = np.unique(spec_of, return_index=True)[1][:_SPECS_FOR_POWER]
    power = gate_power([exam.spec(names[first]) for first in firsts])
    pooled = generalist is not None and generalist.pooled
    mean = PriorMean.from_inputs(opinions.log_gates, power, spec_of, own_losses, known, pooled)

    mean = _leaning_on_generalist(mean, opinions, own_losses)

    targets, labelled = exam.targets, slice(len(exam.targets))
    unrevised, classify = mean(opinions), exam.classes is not None
    noise, worth = _expected_noise(mean, opinions, own_losses, targets)
    # A guess at the noise already holds the very errors that a revision may remove.
    noise_sum = worth * noise if worth == _OWN_LOSS_ROWS else _TRUE_NOISE * noise
    revision = revise(
        mean, opinions.of_rows(labelled), targets, classify, noise_sum, dependence, seed
    )
    held_out = unrevised[labelled]
    if revision is not None:
        mean, held_out = revision
        noise, worth = _expected_noise(mean, opinions, own_losses, targets)
    variance = _variance(targets - held_out, noise, worth, scale=np.abs(mean(opinions)).max())

    kept = those_that_matter(mean, opinions, spec_of, max(variance, classify * _LEAST_BRIER))
    with_all = mean(opinions)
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
    )


def _own_loss(shares: Array, own_losses: list[float | None]) -> float | None:
    """That of the models in use, unless most of them came without one."""
    stated = np.array([loss is not None for loss in own_losses])
    served = shares.mean(axis=1)[stated]
    if served.sum() <= 0.5:
        return None
    return float(np.average(np.array(own_losses)[stated].astype(float), weights=served))


def _leaning_on_generalist(
    mean: PriorMean, opinions: Opinions, own_losses: list[float | None]
) -> PriorMean:
    """A gap far wider than the models' own errors means that the gates blur different tasks."""
    shares = mean.shares(opinions.log_gates)
    if not (own := _own_loss(shares, own_losses)):
        return mean
    gaps = ((opinions.generalist - mix(shares, opinions.outputs)) ** 2).sum(axis=1)
    blur = float(np.mean(gaps * (mean.known @ shares))) / own
    return replace(
        mean, generalist_odds=mean.generalist_odds + float(np.log1p((blur / _WIDE_GAP) ** 2))
    )


def _expected_noise(
    mean: PriorMean, opinions: Opinions, own_losses: list[float | None], targets: Array
) -> tuple[float, int]:
    """The squared error to expect, and how many labels that belief is worth."""
    shares, outputs = mean.shares(opinions.log_gates), mean(opinions)
    apart = ((mean.level + mean.slope * opinions.outputs - outputs) ** 2).sum(axis=2)
    disagreement = float((shares * apart).sum(axis=0).mean())
    if (own := _own_loss(shares, own_losses)) is not None:
        return mean.slope**2 * own + _DISAGREEMENT * disagreement, _OWN_LOSS_ROWS
    guess = disagreement + float(outputs.var(axis=0).sum())
    if len(targets):
        errors = targets - outputs[: len(targets)]
        guess = min(guess, float(errors.var() or (errors**2).mean()))
    return guess, _GUESS_ROWS


def _variance(errors: Array, noise: float, worth: int, scale: float) -> float:
    """Of the errors about their mean. It is never 0, which a perfect model would give."""
    squares = ((errors - errors.mean(axis=0)) ** 2).sum() if len(errors) else 0.0
    variance = (squares + worth * noise) / (max(len(errors) - 1, 0) + worth)
    return float(max(variance, (1e-7 * max(scale, np.abs(errors).max(initial=0.0))) ** 2) or 1.0)

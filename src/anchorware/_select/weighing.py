"""Weighing the market against the site's own models, by the evidence of its labels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._util import Array
from .cross_validation import CrossValidation
from .helpers import Candidate
from .site_model import Alone, SiteModel, spans_briefly

# These are the log odds, before any label, that the market helps a site.
_PRIOR_LOG_ODDS = 3.0
# That the labels ignore the market's mean counts for _MOST_OF_NO_RELATION in log odds at most. Any
# evidence that they are correlated with it counts _DOUBT_OF_NO_RELATION times against that.
_MOST_OF_NO_RELATION, _DOUBT_OF_NO_RELATION = 12.0, 3.0
# Held-out errors are correlated and heavy-tailed, so their evidence counts for this share.
_WORTH_OF_HELD_OUT = 0.5
# A local model's squared error in one short period grows by this factor in later ones.
_AFTER_SPELL = 3.0
# A weight that comes within this of 0 or 1 is not worth a second model.
_NEGLIGIBLE = 0.1


class Blend(NamedTuple):
    """A fitted model with whatever is blended into it, and its `outputs` on held-out rows."""

    model: SiteModel
    outputs: Array

    @classmethod
    def of(cls, model: SiteModel) -> "Blend":
        return cls(model, model.held_out.outputs)

    def with_local(self, alone: SiteModel, weight: float) -> "Blend":
        """The blend in which the process with no market has this weight."""
        if weight in (0, 1):
            return Blend.of(alone) if weight else self
        outputs = self.outputs + weight * (alone.held_out.outputs - self.outputs)
        local = Alone(alone.features, alone.process, weight)
        return Blend(replace(self.model, alone=local), outputs)

    def with_helper(self, helper: Candidate | None) -> "Blend":
        """The blend in which the helper has the weight that its held-out outputs earn."""
        if helper is None:
            return self
        held_out = self.model.held_out
        weight = _stacking_weight(self.outputs, helper.outputs, held_out.targets[held_out.tested])
        weight *= 1.0 if self.model.mixture is None else _spare_share(held_out)
        weight = 1.0 if weight > 1 - _NEGLIGIBLE else weight
        outputs = np.maximum(
            self.outputs + weight * (helper.outputs - self.outputs), held_out.floor
        )
        return Blend(replace(self.model, helper_weight=weight), outputs)

    @property
    def optimism(self) -> float:
        return self.model.held_out.optimism ** (1 - self.model.helper_weight)


def local_weight(model: SiteModel, alone: SiteModel) -> float:
    """The probability that the site is better off with no market, given its labels.

    The strongest of three kinds of evidence counts: lower held-out errors with no market, a higher
    marginal likelihood, and labels that ignore the market's predictions.
    """
    market, local = model.held_out, alone.held_out
    ours, theirs = _squared_error(market), _squared_error(local) * after_spell(model, local)
    evidence = _log_ratio(ours, theirs, market.targets[market.tested])
    if not spans_briefly(market.blocks):  # the others would take a passing effect for a lasting one
        independent_share = len(np.unique(market.clusters)) / len(market.tested)
        evidence = max(
            evidence * independent_share * _WORTH_OF_HELD_OUT,
            market.evidence_for(local),
            _evidence_of_no_relation(market) * independent_share,
        )
    chance = expit(_spare_share(market) * evidence - _PRIOR_LOG_ODDS)
    return float(np.clip((chance - _NEGLIGIBLE) / (1 - 2 * _NEGLIGIBLE), 0, 1))


def after_spell(model: SiteModel, local: CrossValidation) -> float:
    """The factor by which the local model's squared error will exceed its held-out one.

    It is 1 unless the labels come from one short period. After that the local model will do worse.
    Nor will it beat what the market expected of itself, as it may in a calm spell.
    """
    if model.mixture is None or not spans_briefly(local.blocks):
        return 1.0
    expected = model.mixture.error_variance(local.targets[:0]) * np.mean(local.exposure**2)
    return float(_AFTER_SPELL * max(expected / _squared_error(local), 1.0))


def evidence_of_use(market: CrossValidation) -> float:
    """The evidence that the market's parts, without the site's own function, beat a constant."""
    targets, outputs = market.targets[market.tested], market.outputs_with(market.shifts[:-1].sum(0))
    return _log_ratio(targets.var(axis=0).sum(), _mean_square(targets - outputs), targets)


def _squared_error(fit: CrossValidation) -> float:
    return float(fit.losses(fit.outputs, "squared").mean() * fit.optimism**2) + 1e-100


def _spare_share(market: CrossValidation) -> float:
    """The share of the labels that is left as evidence once a local model has taken two of them.

    It needs those for its level and its scale, as in a fractional Bayes factor (O'Hagan, 1995).
    """
    return max(1 - 2 / _count_untied(market.targets[market.firsts]), 0.0)


def _evidence_of_no_relation(market: CrossValidation) -> float:
    """The evidence that the labels neither follow the market's predictions nor rescale them.

    A flexible prior can cancel useless predictions at little cost, so a Bayes factor misses this.
    """
    rows, targets = market.distinct, market.targets[market.firsts]
    predicted = market.process.link.outputs(rows.mean, market.prior.kernel.expected_shift(rows))
    said, seen = predicted - predicted.mean(axis=0), targets - targets.mean(axis=0)
    slope = max(np.vdot(said, seen), 0.0) / (np.vdot(said, said) or 1.0)
    ignored, followed, rescaled = (_mean_square(seen - by * said) for by in (0.0, 1.0, slope))
    against_following = min(_log_ratio(followed, ignored, targets), _MOST_OF_NO_RELATION)
    return against_following - _DOUBT_OF_NO_RELATION * _log_ratio(ignored, rescaled, targets)


def _log_ratio(first: float, second: float, targets: Array) -> float:
    """The log likelihood ratio for the second of two mean squared errors, for any noise."""
    return float(_count_untied(targets) / 2 * (np.log(first + 1e-300) - np.log(second + 1e-300)))


def _count_untied(targets: Array) -> int:
    """The number of labels, with the commonest value or class counted once."""
    return len(targets) + 1 - int(np.unique(targets, axis=0, return_counts=True)[1].max())


def _mean_square(errors: Array) -> float:
    return float((errors**2).sum(axis=1).mean())


def _stacking_weight(main: Array, helper: Array, targets: Array) -> float:
    """The least-squares weight of the helper's held-out outputs, less half its standard error."""
    gap, errors = helper - main, targets - main
    size = (gap**2).sum()
    if not size:
        return 0.0
    weight = (gap * errors).sum() / size
    doubt = np.linalg.norm((gap * (errors - weight * gap)).sum(axis=1)) / size
    return 0.0 if weight < doubt else float(min(weight - doubt / 2, 1.0))

"""The one way to fit a site: with the market, and without it as far as the labels favour that."""

from dataclasses import replace
from functools import cache
from typing import Any

from .._data import Dataset
from .helpers import cross_validated_helper
from .intervals import calibrated
from .methods import CONSTANT, LOCAL, MARKET
from .selection import misfit
from .site_model import SiteModel
from .verdict import LITTLE_LOCAL, Summary, weights_of
from .weighing import Blend, evidence_of_use, local_weight

# The labels' choice of learnwares must raise their log marginal likelihood by _EVIDENCE_TO_CHOOSE,
# or by _EVIDENCE_TO_OVERRULE if the market has learned a prior.
_EVIDENCE_TO_CHOOSE, _EVIDENCE_TO_OVERRULE = 2.0, 6.0
# With this much evidence of the market's use, a model with no market is not worth trying.
_EVIDENCE_OF_USE = 5.0


def fit_site(
    model: SiteModel, data: Dataset, estimator: Any = None, chosen: SiteModel | None = None
) -> SiteModel:
    """Fit a site, and return the model that predicts it best, with its intervals and its summary.

    `estimator` is the user's own local model. `chosen` is like `model`, but has the learnwares that
    the labels chose. The methods "constant", "pooled" and "adapted" are blended with nothing.
    """
    if model.method == CONSTANT and len(data.y):  # it is then the average of the labels alone
        model = replace(model, mixture=None, prior=None)
    first = _better(model.fit(data), chosen, data)

    @cache
    def alone() -> SiteModel:
        """The site with no market. It is fitted only if it may help, or if its loss is read."""
        if first.mixture is None:
            return first
        return replace(first, mixture=None, prior=None, method=MARKET).fit(data)

    found, weight, helper = Blend.of(first), float(first.mixture is None), None
    if model.method == MARKET and model.mixture and len(data.y) and not _plainly_helps(first):
        weight = local_weight(first, alone())
        found = found.with_local(alone(), weight)
    if model.method in (MARKET, LOCAL) and (len(data.y) or estimator is not None):
        helper = cross_validated_helper(first.held_out, model.classes, estimator, weight > 0.5)

    def local() -> Blend:
        return Blend.of(alone()).with_helper(helper)

    found = found.with_helper(helper)
    if found.model.helper_weight == 1:  # nothing is left of the market
        found = local()
    if model.classes is None:
        found = found._replace(model=calibrated(found))
    summary = Summary(found, first, local, "" if helper is None else helper.name)
    helpers = (helper.fit(),) if helper and found.model.helper_weight else ()
    return replace(found.model, helpers=helpers, summary=summary)


def _plainly_helps(market: SiteModel) -> bool:
    """Whether the market's parts explain the labels well, and leave little to the site's own."""
    is_of_use = evidence_of_use(market.held_out) > _EVIDENCE_OF_USE
    return is_of_use and weights_of(market)[-1] < LITTLE_LOCAL


def _better(usual: SiteModel, chosen: SiteModel | None, data: Dataset) -> SiteModel:
    """The fit whose learnwares the inputs chose, unless the labels chose clearly better ones."""
    if chosen is None or (mixture := chosen.mixture) is None:
        return usual
    held_out = usual.held_out
    own, targets = mixture.mean(mixture.base), held_out.targets[held_out.tested]
    # A second fit is only worth its time if the chosen learnwares alone beat the first fit.
    if misfit(own[held_out.tested], targets) >= misfit(held_out.outputs, targets):
        return usual
    other = replace(replace(chosen, link=usual.process.link.name).fit(data), link=chosen.link)
    needed = _EVIDENCE_TO_OVERRULE if held_out.prior.n_sites else _EVIDENCE_TO_CHOOSE
    return other if held_out.evidence_for(other.held_out) > needed else usual

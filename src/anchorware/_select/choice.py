"""The one way to fit a site: with the market and without it, keeping what the labels favour."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Content, Dataset
from .._gp import blended, scores_of
from .._util import warn
from .cross_validation import CrossValidation
from .helpers import best_blend, helper_columns
from .methods import CONSTANT, LOCAL, MARKET
from .selection import misfit
from .site_model import SiteModel, spans_briefly
from .starting import importance_in
from .verdict import ONLY_LOCAL, Helped, validation_of

# The labels' choice of learnwares must raise their log marginal likelihood by _EVIDENCE_TO_CHOOSE,
# or by _EVIDENCE_TO_OVERRULE if the market has learned a prior.
_EVIDENCE_TO_CHOOSE, _EVIDENCE_TO_OVERRULE = 2.0, 6.0
# Cross-validating a helper takes _ROWS_FOR_HELPER labels. With _ROWS_FOR_TREES labels or more,
# trees often beat the Gaussian process.
_ROWS_FOR_HELPER, _ROWS_FOR_TREES = 5, 200

# Turning a market down takes this many labels, and this many that differ from the commonest.
_LEAST_ROWS, _LEAST_THAT_DIFFER = 10, 5
# The local model's held-out loss must be within this multiple of the market's.
_NO_WORSE = 1.05
# The next hours are easy to guess from the last ones, and tell little of next month. So labels in
# order of time must be many, and the local model's loss must be within this multiple.
_LEAST_ROWS_IN_TIME, _FAR_BETTER = 60, 0.25
# These are the prior log odds that the market helps.
_PRIOR_LOG_ODDS = 3.0
# The labels have cancelled the market's mean if less than _LEFT of its deviation remains, and a
# regression on it would explain less than _EXPLAINED of their variance.
_LEFT, _EXPLAINED = 0.25, 0.3


def fit_site(
    model: SiteModel, data: Dataset, estimator: Any = None, chosen: SiteModel | None = None
) -> SiteModel:
    """Fit a site, and return the model that predicts it best, with helpers and intervals.

    `estimator` is the user's own local model. `chosen` is like `model`, but has the learnwares that
    the labels chose. A simpler method is never turned down, and only "local" gets helpers.
    """
    if model.method == CONSTANT and len(data.y):  # it is then the average of the labels alone
        model = replace(model, mixture=None, prior=None)
    market = None if model.mixture is None else _better(model.fit(data), chosen, data)
    local = None
    if len(data.y):
        alone = model if market is None else replace(market, method=MARKET)
        local = replace(alone, mixture=None, prior=None).fit(data)
    may_use_local = model.method in (MARKET, LOCAL)
    main = local if market is None or (may_use_local and _turns_down(market, local)) else market
    assert main is not None

    blend = _helpers(main, estimator) if may_use_local else None
    helpers_outputs, helpers_name, fit_helpers = blend or (None, "", None)
    found = Helped.of(main, helpers_outputs)
    helped_local = None if local is None else Helped.of(local, helpers_outputs)
    if helped_local and found.weight > ONLY_LOCAL:
        # The helpers take most of the weight, so they are blended with the local process instead.
        found = helped_local

    best = replace(found.model, helper_weight=found.weight)
    if fit_helpers and found.weight:
        best = replace(best, helpers=fit_helpers())
    if model.classes is None:
        best = _calibrated(best, found)
    found = found._replace(model=best)
    return replace(best, validation=validation_of(found, helped_local, market, helpers_name))


def _better(usual: SiteModel, chosen: SiteModel | None, data: Dataset) -> SiteModel:
    """The fit whose learnwares the inputs chose, unless the labels chose clearly better ones."""
    if chosen is None or chosen.mixture is None:
        return usual
    held_out = usual.held_out
    own, targets = chosen.mixture.mean(chosen.mixture.base), held_out.targets[held_out.tested]
    # A second fit is only worth its time if the chosen learnwares alone beat the first fit.
    if misfit(own[held_out.tested], targets) >= misfit(held_out.outputs, targets):
        return usual
    other = replace(replace(chosen, link=usual.process.link.name).fit(data), link=chosen.link)
    needed = _EVIDENCE_TO_OVERRULE if held_out.prior.n_sites else _EVIDENCE_TO_CHOOSE
    return other if other.held_out.neg_log_evidence + needed < held_out.neg_log_evidence else usual


def _turns_down(market: SiteModel, local: SiteModel | None) -> bool:
    """Whether to drop the market: the labels cancel its mean, or favour a local model.

    The local model must do about as well on held-out rows, and be clearly more probable.
    """
    ours = market.held_out
    counts = np.unique(ours.targets[ours.firsts], axis=0, return_counts=True)[1]
    is_fair_sample = ours.blocks.time is None
    if local is None or counts.sum() < (_LEAST_ROWS if is_fair_sample else _LEAST_ROWS_IN_TIME):
        return False
    if counts.sum() - counts.max() < _LEAST_THAT_DIFFER:
        return False
    if is_fair_sample and _is_cancelled(ours):
        return True
    with_market, without = (
        fit.losses(fit.outputs, "squared").mean() * fit.optimism**2
        for fit in (ours, local.held_out)
    )
    if without > (_NO_WORSE if is_fair_sample else _FAR_BETTER) * with_market:
        return False
    return local.held_out.neg_log_evidence + _PRIOR_LOG_ODDS < ours.neg_log_evidence


def _is_cancelled(fit: CrossValidation) -> bool:
    mean, targets = fit.rows.mean, fit.targets
    left = fit.process.link.outputs(mean, fit.fitted_shifts[:-1].sum(axis=0))
    if left.var(axis=0).sum() >= _LEFT**2 * mean.var(axis=0).sum():
        return False
    said, seen = (values - values.mean(axis=0) for values in (mean[: len(targets)], targets))
    return bool((said * seen).sum() ** 2 < _EXPLAINED * (said**2).sum() * (seen**2).sum())


def _helpers(model: SiteModel, estimator: Any) -> Any:
    """The `best_blend` of the helpers that are worth trying beside this model, or None."""
    held_out, labelled = model.held_out, model.data
    if len(held_out.distinct) < _ROWS_FOR_HELPER:
        if estimator is not None:
            needs = f"needs {_ROWS_FOR_HELPER} labelled rows or more"
            warn(
                "unused-option",
                f"The estimator passed as local {needs}, so it is not used.",
                option="local",
            )
        return None
    with_trees = model.mixture is None or len(labelled) >= _ROWS_FOR_TREES
    if estimator is None and not with_trees:
        return None
    columns, folds = helper_columns(held_out.rows)[: len(labelled)], held_out.folds
    return best_blend(estimator, with_trees, labelled, columns, model.classes, folds, model.seed)


def _calibrated(model: SiteModel, found: Helped) -> SiteModel:
    """The model with intervals, calibrated on the market's episodes and on its held-out outputs."""
    model = replace(model, blank_variances=_blank_variances(model))
    held_out, tested = model.held_out, model.held_out.tested
    spread = held_out.spread(model.variance_of_blanks(model.data)[tested])
    scores = scores_of(
        model.process.link, held_out.targets[tested, 0], found.outputs[:, 0], *spread
    )
    scores = scores[np.isin(tested, held_out.firsts)]
    if model.mixture is not None and spans_briefly(held_out.blocks):
        scores = scores[:0]  # residuals within one period understate later ones
    quantiles = blended(scores, held_out.prior, len(held_out.distinct))
    return replace(model, quantiles=found.optimism * quantiles)


def _blank_variances(model: SiteModel) -> dict[Hashable, float]:
    """For each column, the latent variance that a row gains when that cell is empty.

    A column's share of the predictions' variance is its importance or, if larger, its squared
    correlation with them. Neither measure suits content, so content columns split all of it.
    """
    held_out, columns = model.held_out, model.held_out.rows.columns
    latent = (
        model.process.link.latent(held_out.rows.mean)[0] + held_out.fitted_shifts.sum(axis=0)[0]
    )
    latent, centred = latent - latent.mean(), columns - columns.mean(axis=0)
    sizes = (centred**2).sum(axis=0) * (latent @ latent) + 1e-300
    importance = importance_in(model.mixture, columns.shape[1])
    shares = np.maximum((latent @ centred) ** 2 / sizes, importance)
    for column, at in model.schema.places:
        if isinstance(column, Content):
            shares[at] = 1 / column.width / len(model.schema.content_columns)
    variance = max(latent.var(), held_out.prior.usual_spread**2)
    return {
        # Where empty cells are usual, the noise already allows for them.
        column.name: float(variance * min(shares[at].sum(), 1) * (1 - column.usual_blank_share))
        for column, at in model.schema.places
    }

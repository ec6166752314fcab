"""Calibrating a fitted site's prediction intervals."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from .._data import Content
from .._gp import blended, scores_of
from .site_model import SiteModel, spans_briefly
from .starting import importance_in
from .weighing import Blend


def calibrated(found: Blend) -> SiteModel:
    """The model with intervals, calibrated on the market's episodes and on its held-out outputs."""
    model = replace(found.model, blank_variances=_blank_variances(found.model))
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

"""The generalist, with all else that a market has learned from several sites at once."""

from dataclasses import dataclass

from .._data import Dataset, Schema
from .._gp import SitePrior
from .._util import Array
from ..core import RKME
from .protocol import Model, ModelError, strictly
from .site_trees import SiteTrees
from .within_sites import WithinSites
from .wrappers import innermost
from .zoo import Trained

# These are its shares of the prior mean if it was trained on rows, or distilled from models.
_POOLED_SHARE, _DISTILLED_SHARE = 0.6, 0.45
# Its share is larger where rows have content, since one site has too few rows to learn words.
_SHARE_WITH_CONTENT = 0.9
# A linear model of counts or prices may dip below 0 by up to this share of its range.
_UNDERSHOOT = 0.2


@dataclass(frozen=True, eq=False)
class Generalist:
    """One model of the whole market. All its fields have the same sources, and never change.

    Attributes
    ----------
    model, schema
        It reads the columns of all its sources. A column that one lacked was a missing value.
    pooled
        Whether it was trained on the sites' rows, and not distilled from their models.
    importance
        Each coordinate's share of the trees' gain.
    teachers, spec_keys
        The learnwares behind it, each with its site or None, and the keys of their specifications.
    prior, within, time_step
        How sites depart from it, if there were enough of them, and the within-site model. The
        prior counts time in multiples of `time_step`, if that is not 0.
    site_trees, usual_share, quantiles
        For known sites, if rows were pooled: the model that they are blended with, its usual share
        of that blend, and the quantiles of their standardised residuals.
    """

    model: Trained
    schema: Schema
    pooled: bool
    importance: Array
    teachers: dict[str, str | None]
    spec_keys: tuple[str, ...]
    prior: SitePrior | None = None
    within: WithinSites | None = None
    time_step: float = 0.0
    site_trees: SiteTrees | None = None
    usual_share: float = 0.5
    quantiles: Array | None = None

    @property
    def kind(self) -> str:
        return "pooled" if self.pooled else "distilled"

    @property
    def sites(self) -> set[str]:
        return {site for site in self.teachers.values() if site is not None}

    @property
    def share(self) -> float:
        """Its share of the prior mean, beside the mixture of learnwares."""
        if self.model.content is not None:
            return _SHARE_WITH_CONTENT
        return _POOLED_SHARE if self.pooled else _DISTILLED_SHARE

    @property
    def has_been_negative(self) -> bool:
        lowest, highest = (self.model.target_scale or (0.0,) * 4)[2:]
        return lowest < 0 if self.pooled else _clearly_negative(lowest, highest)


def has_been_negative(model: Model, spec: RKME, schema: Schema) -> bool:
    """Whether a regression model's own targets went below 0, as far as can be told."""
    if isinstance(own := innermost(model), Trained) and own.target_scale is not None:
        return own.target_scale[2] < 0
    if not schema.can_decode:
        return True
    try:
        outputs = strictly(model, Dataset.near(schema, spec.points), None)
    except ModelError:
        return True
    return _clearly_negative(float(outputs.min()), float(outputs.max()))


def _clearly_negative(lowest: float, highest: float) -> bool:
    return lowest < -_UNDERSHOOT * (highest - lowest)

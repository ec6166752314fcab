"""What the default search fits: a posterior, perhaps other local models, and their errors."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import special

from .._encoding import Category, Classes, Rows, with_categories
from .._maths import RKME
from .._models import shortfall
from .._util import Array
from .design import Design
from .gates import gates_at
from .helper import Helper
from .links import Numbers
from .mean import Opinions, PriorMean
from .posterior import Posterior

# What the learnwares' own losses are worth, as degrees of freedom of an interval.
_PRIOR_ROWS = 5


@dataclass(frozen=True)
class Forecast:
    """`specs` are those of the predictor's models, of which the generalist, if any, comes last.

    `categories` code the user's values that the market lacks. `scores` are the held-out errors
    over their predicted deviations, sorted. No prediction falls below `floor`. For `tolerance`,
    see `Opinions.heeding_generalist`. Labels were fitted to the models' own decisions if `decides`,
    and to their chances if not; it is None if there were no labels.
    """

    posterior: Posterior
    specs: tuple[RKME, ...]
    categories: tuple[Category, ...]
    classes: Classes | None
    helpers: tuple[Helper, ...]
    helper_weight: float
    floor: float
    scores: Array
    tolerance: float | None = None
    decides: bool | None = None

    def combine(self, outputs: Array, rows: Rows) -> Array:
        """From the models' outputs, of shape (models, rows, columns), to (rows, columns)."""
        return self._outputs(self._design(outputs, rows), rows)

    def interval(self, outputs: Array, rows: Rows, level: float) -> Array:
        """The lower and upper end for each row."""
        design, link = self._design(outputs, rows), self.posterior.prior.link
        assert isinstance(link, Numbers)
        reach = link.unit * np.sqrt(self.posterior.variances(design)) * self.multiple(level)
        return np.maximum(self._outputs(design, rows) + np.outer(reach, [-1, 1]), self.floor)

    def multiple(self, level: float) -> float:
        """The conformal quantile of the scores or, where they are too few for one, Student's."""
        rank = int(np.ceil((len(self.scores) + 1) * level))
        if rank <= len(self.scores):
            return float(self.scores[rank - 1])
        freedom = len(self.scores) + _PRIOR_ROWS
        student = special.stdtrit(freedom, (1 + level) / 2) * np.sqrt(1 - 2 / freedom)
        return float(self.scores.max(initial=student))

    def _design(self, outputs: Array, rows: Rows) -> Design:
        opinions = None
        if isinstance(mean := self.posterior.prior.mean, PriorMean):
            distinct, count = list(dict.fromkeys(self.specs)), len(self.specs)
            gates = gates_at(distinct, rows.encoded)[[distinct.index(spec) for spec in self.specs]]
            generalist = outputs[count] if len(outputs) > count else np.zeros(outputs.shape[1:])
            opinions = mean.serving(Opinions(outputs[:count], gates, generalist))
            opinions = opinions.heeding_generalist(self.tolerance)
        return self.posterior.prior.design(opinions, with_categories(rows, self.categories))

    def _outputs(self, design: Design, rows: Rows) -> Array:
        outputs = self.posterior.outputs(design)
        if self.helpers:
            helped = sum(h.share * self._helped(h, design, rows, outputs) for h in self.helpers)
            outputs += self.helper_weight * (helped - outputs)
        return np.maximum(outputs, self.floor)

    def _helped(self, helper: Helper, design: Design, rows: Rows, otherwise: Array) -> Array:
        outputs, cause = helper.answers(design.columns, rows, self.classes)
        if n_lacking := int(np.isnan(outputs[:, 0]).sum()):
            failure = shortfall(helper.model.name, n_lacking, len(rows), cause)
            warnings.warn(f"The model {failure}. The others serve those rows.", stacklevel=6)
        return np.where(np.isnan(outputs), otherwise, outputs)

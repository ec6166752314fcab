"""The prior mean: a gated mixture of learnwares, averaged with the generalist."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from .._data import Classes, Dataset, Schema
from .._model import Failures, Model, run_all
from .._util import Array, resolution
from ..core import RKME
from .gates import gates_at
from .mixture_weights import match_inputs, mix, relative, trust_in, with_failures_filled

# This is added to each specification's weight, since matching a few rows is overconfident.
LEAST_WEIGHT = 1 / 60
# The generalist's odds double when its squared gap from the mixture is _WIDE_GAP times the models'
# own loss. Past that gap, a gate falls by a factor of e for each _TOLERANCE own losses of squared
# distance between its model and the generalist.
_WIDE_GAP, _TOLERANCE = 2.5, 4.0
# In the residual variance, the models' own losses count as this many rows, and a guess as fewer.
_OWN_LOSS_ROWS, _GUESS_ROWS = 3, 1
# The share of the learnwares' squared disagreement that is expected to remain as error.
_DISAGREEMENT = 0.5


@dataclass(frozen=True)
class BasePredictions:
    """What the market's models say of some rows, before they are mixed.

    `outputs` is (models, rows, columns) and `log_gates` is (models, rows). `generalist` is (rows,
    columns), and zeros if there is none. `within` is the within-site model's answer on the link's
    scale, followed by the patterns in which known sites differ, as (rows, 1 + patterns).
    """

    outputs: Array
    log_gates: Array
    generalist: Array
    within: Array | None = None

    def take(self, rows: slice) -> "BasePredictions":
        within = None if self.within is None else self.within[rows]
        outputs, log_gates = self.outputs[:, rows], self.log_gates[:, rows]
        return BasePredictions(outputs, log_gates, self.generalist[rows], within)

    def followed_by(self, more: "BasePredictions") -> "BasePredictions":
        within = None
        if self.within is not None and more.within is not None:
            within = np.vstack([self.within, more.within])
        return BasePredictions(
            np.hstack([self.outputs, more.outputs]),
            np.hstack([self.log_gates, more.log_gates]),
            np.vstack([self.generalist, more.generalist]),
            within,
        )


@dataclass(frozen=True)
class Mixture:
    """The prior mean, m(x) = (1 - b(x)) sum_k s_k(x) f_k(x) + b(x) G(x).

    Learnware k has outputs f_k, and the generalist G. The share s_k is proportional to
    exp(log_weights[k]) gate_k^power. With a `tolerance`, each gate is first multiplied by exp(-(f_k
    - G)^2 / tolerance). The generalist's share b is expit(generalist_odds) times the total share of
    the learnwares, each counted as far as its inputs are `known` to the generalist. So that has no
    weight in rows that only newer learnwares cover.

    Attributes
    ----------
    schema, names, models, specs, own_losses
        The learnwares, each wrapped to read rows of this schema. An unknown own loss is NaN.
    base
        What they, the `generalist` and the `within`-site model say of the site's own rows.
    importance
        Each coordinate's importance to the generalist, or NaN if it does not read that one.
    penalty
        If the labels chose these learnwares, minus the log of the prior probability of that choice.
    """

    schema: Schema
    names: list[str]
    models: list[Model]
    specs: list[RKME]
    own_losses: Array
    known: Array
    base: BasePredictions
    generalist: Model | None = None
    within: Model | None = None
    importance: Array | None = None
    log_weights: Array = field(default_factory=lambda: np.zeros(0))
    power: float = 0.0
    generalist_odds: float = 0.0
    tolerance: float | None = None
    penalty: float | None = None

    @property
    def is_chosen(self) -> bool:
        """Whether the site's task is probably that of these learnwares; see `penalty`."""
        return self.penalty is not None

    def fit(
        self, power: float, generalist_share: float, corrects_overlap: bool = True
    ) -> "Mixture":
        """Weigh the models by how well their specifications match the rows, using no labels."""
        spec_of = self._spec_numbers
        firsts = np.unique(spec_of, return_index=True)[1]
        weights = (match_inputs(power * self.base.log_gates[firsts])[0] + LEAST_WEIGHT)[spec_of]
        for spec in range(len(firsts)):
            weights[spec_of == spec] *= trust_in(self.own_losses[spec_of == spec])
        odds, log_weights = float(logit(generalist_share)), np.log(np.maximum(weights, 1e-12))
        fitted = replace(self, log_weights=log_weights, power=power, generalist_odds=odds)
        fitted = replace(fitted, base=fitted._filled(self.base))
        shares, base = fitted.shares(fitted.base), fitted.base
        if not (own_loss := self._usual_own_loss(shares)) or not corrects_overlap:
            return fitted
        # Where the gates cannot separate different tasks, the mixture lies far from the generalist.
        # The generalist then gets more weight, and helps to tell which task a row belongs to.
        gaps = ((base.generalist - mix(shares, base.outputs)) ** 2).sum(axis=1)
        blur = np.mean(gaps * (self.known @ shares)) / own_loss / _WIDE_GAP
        tolerance = _TOLERANCE * own_loss if blur > 1 and self.known.all() else None
        return replace(fitted, generalist_odds=odds + float(np.log1p(blur**2)), tolerance=tolerance)

    def run(
        self, data: Dataset, classes: Classes | None, decide: bool, failures: Failures
    ) -> BasePredictions:
        """The base predictions for new rows. Where a model fails, the others stand in for it."""
        data, distinct = data.coded_as(self.schema), list(dict.fromkeys(self.specs))
        outputs = run_all(self.names, self.models, data, classes, decide, failures)
        log_gates = gates_at(distinct, data.X)[[distinct.index(spec) for spec in self.specs]]
        general = np.zeros(outputs.shape[1:])
        if self.generalist is not None:
            general = self.generalist.predict(data, classes)
        within = None if self.within is None else self.within.predict(data, None)
        return self._filled(BasePredictions(outputs, log_gates, general, within))

    def mean(self, base: BasePredictions, shares: Array | None = None) -> Array:
        """m(x), as (rows, columns). Pass the `shares` if they are at hand."""
        shares = self.shares(base) if shares is None else shares
        mixed = mix(shares, base.outputs)
        return mixed + self.generalist_shares(shares)[:, None] * (base.generalist - mixed)

    def shares(self, base: BasePredictions) -> Array:
        """s_k(x), as (models, rows)."""
        log_gates = base.log_gates
        if self.tolerance is not None:
            gaps = ((base.outputs - base.generalist) ** 2).sum(axis=2)
            log_gates = log_gates - gaps / self.tolerance
        shares = relative(self.log_weights[:, None] + self.power * log_gates)
        return shares / shares.sum(axis=0)

    def generalist_shares(self, shares: Array) -> Array:
        """b(x) for each row."""
        return expit(self.generalist_odds) * (self.known @ shares)

    def only(self, kept: Array) -> "Mixture":
        """The mixture of the models at these positions, with the generalist if it knows any.

        A dropped model's weight stays with the others of its specification.
        """
        weights, spec_of = relative(self.log_weights), self._spec_numbers
        before = np.bincount(spec_of, weights)[spec_of[kept]]
        after = np.bincount(spec_of[kept], weights[kept])[spec_of[kept]]
        base = replace(
            self.base, outputs=self.base.outputs[kept], log_gates=self.base.log_gates[kept]
        )
        smaller = replace(
            self,
            names=[self.names[at] for at in kept],
            models=[self.models[at] for at in kept],
            specs=[self.specs[at] for at in kept],
            own_losses=self.own_losses[kept],
            known=self.known[kept],
            base=base,
            log_weights=self.log_weights[kept] + np.log(before / after),
        )
        if smaller.known.any():
            return smaller
        base = replace(base, generalist=0 * base.generalist)
        return replace(smaller, base=base, generalist=None, importance=None).without_within()

    def without_within(self) -> "Mixture":
        return replace(self, within=None, base=replace(self.base, within=None))

    def for_classes(self, old: Classes | None, new: Classes | None) -> "Mixture":
        """The mixture with a column of outputs for each `new` class, in place of the `old` ones."""
        if old is None or new is None:
            return self
        placing = 1.0 * (np.arange(len(old))[:, None] == old.columns(new.labels))
        outputs, general = self.base.outputs @ placing, self.base.generalist @ placing
        mixture = replace(self, base=replace(self.base, outputs=outputs, generalist=general))
        # The within-site model gives the log odds of the second of the generalist's two classes.
        labels = () if self.generalist is None else self.generalist.labels
        is_alike = len(new) == 2 and new.columns(labels).tolist() == [0, 1]
        return mixture if is_alike else mixture.without_within()

    def error_variance(self, targets: Array) -> float:
        """The variance of the mean's residuals, estimated from the labels and models' own losses.

        It is never 0, which a perfect model would give.
        """
        shares = self.shares(self.base)
        outputs = self.mean(self.base, shares)
        errors = targets - outputs[: len(targets)]
        disagreement = (shares * ((self.base.outputs - outputs) ** 2).sum(axis=2)).sum(0).mean()
        if (own := self._usual_own_loss(shares)) is not None:
            expected, worth = own + _DISAGREEMENT * disagreement, _OWN_LOSS_ROWS
        else:
            expected, worth = disagreement + outputs.var(axis=0).sum(), _GUESS_ROWS
            if len(errors):
                expected = min(expected, errors.var() or (errors**2).mean())
        squares = ((errors - errors.mean(axis=0)) ** 2).sum() if len(errors) else 0.0
        variance = (squares + worth * expected) / (max(len(errors) - 1, 0) + worth)
        size = max(resolution(outputs), np.abs(errors).max(initial=0.0))
        return float(max(variance, (1e-7 * size) ** 2) or 1.0)

    @property
    def _spec_numbers(self) -> Array:
        return pd.factorize(np.array([id(spec) for spec in self.specs]))[0]

    def _usual_own_loss(self, shares: Array) -> float | None:
        """The models' own losses, averaged by share; None if half the share or more states none."""
        is_stated = ~np.isnan(self.own_losses)
        use = shares.mean(axis=1)[is_stated]
        return (
            float(np.average(self.own_losses[is_stated], weights=use)) if use.sum() > 0.5 else None
        )

    def _filled(self, base: BasePredictions) -> BasePredictions:
        log_weights = self.log_weights[:, None] + self.power * base.log_gates
        return replace(base, outputs=with_failures_filled(base.outputs, log_weights))

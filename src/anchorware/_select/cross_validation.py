"""A fitted process's errors on held-out labels, by which fits are compared and calibrated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data import Blocks, Dataset, Fold
from .._gp import Design, GaussianProcess, SitePrior, untied_share
from .._util import Array
from ..core.learnwares import LOSSES
from .estimates import Estimate, estimate, expected_loss

# With n <= _ROWS_TO_TRUST rows, a loss's interval reaches up to at least the loss that the
# posterior expects, times 1 + _ROOM / sqrt(n).
_ROWS_TO_TRUST, _ROOM = 200, 2.0
# The posterior is not trusted to say that some rows are over this many times harder than others.
_MOST_HARDER = 10.0


@dataclass(frozen=True)
class CrossValidation:
    """What fitting a `SiteModel` left behind, and the held-out predictions that follow from it.

    Attributes
    ----------
    data, rows, targets
        All the site's rows, their design, and the labelled ones' targets.
    blocks
        The labelled rows' time or groups, if held-out rows must be later or of other groups.
    copy_of
        A code for each labelled row, which only its exact copies share. They are held out together.
    distinct, used
        The design of one row for each code, and the codes that the process was conditioned on.
    prior, process, penalty, n_learned
        The prior before the labels adapted it, and what `adapted` returned.
    floor
        No prediction lies below this.
    """

    data: Dataset
    rows: Design
    targets: Array
    blocks: Blocks
    copy_of: Array
    distinct: Design
    prior: SitePrior
    process: GaussianProcess
    used: Array
    penalty: float
    n_learned: float
    floor: float
    seed: int

    def evidence_for(self, other: "CrossValidation") -> float:
        """The log Bayes factor of another fit to the same labels, with each one's penalties.

        Tied labels can be fitted with no noise at all, so they count as one.
        """
        gain = self.process.cost + self.penalty - other.process.cost - other.penalty
        return gain * (1.0 if self.process.link.name == "logit" else untied_share(self.targets))

    @property
    def optimism(self) -> float:
        """A factor for held-out residuals, which each fitted hyperparameter shrinks by 1 / n."""
        return float(np.exp(self.n_learned / max(len(self.distinct), 1)))

    @cached_property
    def firsts(self) -> Array:
        """The positions of the labelled rows that copy no earlier one."""
        return np.unique(self.copy_of, return_index=True)[1]

    @property
    def _are_dependent(self) -> bool:
        return self.blocks.time is not None or self.blocks.groups is not None

    @cached_property
    def folds(self) -> list[Fold]:
        blocks, has_copies = self.blocks, 1 < len(self.firsts) < len(self.targets)
        if has_copies and not self._are_dependent:
            blocks = Blocks(blocks.n_rows, groups=self.copy_of)
        return blocks.folds(self.targets.argmax(axis=1), self.seed)

    @cached_property
    def _held_out(self) -> tuple[Array, Array, Array]:
        folds, copy_of = None, self.copy_of
        if self._are_dependent:
            folds = [(copy_of[train], np.unique(copy_of[test])) for train, test in self.folds]
        codes, shifts, variances = self.process.cross_validated(self.distinct, self.used, folds)
        tested = np.flatnonzero(np.isin(copy_of, codes))
        at = np.searchsorted(codes, copy_of[tested])
        return tested, shifts[..., at], variances[at]

    @property
    def tested(self) -> Array:
        """The positions of the rows that were held out. With a time, the first never are."""
        return self._held_out[0]

    @property
    def clusters(self) -> Array:
        """A code for each tested row, which the rows that depend on each other share."""
        return (self.blocks.codes if self._are_dependent else self.copy_of)[self.tested]

    @property
    def shifts(self) -> Array:
        """Each expert's held-out shift of the tested rows, as in `GaussianProcess.shifts`."""
        return self._held_out[1]

    @cached_property
    def fitted_shifts(self) -> Array:
        """The same for all the site's rows, with every label in use."""
        return self.process.shifts(self.rows)

    @cached_property
    def outputs(self) -> Array:
        return self.outputs_with(self.shifts.sum(axis=0))

    def outputs_with(self, shift: Array) -> Array:
        return np.maximum(self.process.link.outputs(self.rows.mean[self.tested], shift), self.floor)

    @cached_property
    def exposure(self) -> Array:
        """The tested rows' exposure, as a column, which turns rates back into the user's unit."""
        return self.data.fact("exposure", 1.0)[self.tested, None]

    def losses(self, outputs: Array, loss: str) -> Array:
        """Each tested row's loss for these outputs, in the user's unit."""
        return LOSSES[loss](self.exposure * outputs, self.exposure * self.targets[self.tested])

    def spread(self, more_variance: Array | float = 0.0) -> tuple[Array, Array]:
        """The tested rows' predictive deviations and offsets; see `GaussianProcess.spread`."""
        tested, shifts, variances = self._held_out
        variances = variances + more_variance / self.process.scale
        return self.process.spread(self.rows.take(tested), shifts.sum(axis=0), variances)

    def estimate(self, outputs: Array, optimism: float, loss: str, hardness: float) -> Estimate:
        """The estimated loss on new rows: `hardness` times that of these held-out outputs."""
        losses = hardness * (
            self.losses(outputs, loss) * optimism ** (2 if loss == "squared" else 1)
        )
        if len(losses) and "weight" in self.data.labelled.facts:
            weights = self.data.facts["weight"][self.tested]
            losses = losses * weights / weights.mean()
        mean, low, high = estimate(losses, self.clusters, loss == "zero-one")
        if 0 < len(losses) <= _ROWS_TO_TRUST:
            # A small sample may hold only easy rows, such as those of the common class.
            expected = hardness * self._expected_loss(loss) * (1 + _ROOM / len(losses) ** 0.5)
            high = max(high, min(expected, 1.0) if loss == "zero-one" else expected)
        return mean, low, high

    def hardness_of_unlabelled(self, loss: str) -> float:
        """The ratio of the process's expected loss on unlabelled rows to that on the tested ones.

        Labelled rows need not be a fair sample. Those from `suggest` are harder than most.
        """
        if not len(self.tested) or len(self.rows) == len(self.targets):
            return 1.0
        rows = self.rows.take(slice(len(self.targets), None))
        if self.process.link.name == "logit":
            expected = expected_loss(self.process.predict(rows), loss)
            ratio = expected / max(self._expected_loss(loss), 1e-300)
        else:
            ratio = self._variance_ratio(rows) ** (1 if loss == "squared" else 0.5)
        return float(np.clip(ratio, 1 / _MOST_HARDER, _MOST_HARDER))

    def _variance_ratio(self, unlabelled: Design) -> float:
        """The mean predictive variance of unlabelled rows, divided by that of held-out ones.

        The prior's kernel is used, since one that was fitted to a few labels is unreliable.
        """
        steady = self.process.with_kernel(self.prior.kernel)
        exposure = self.data.labelled.fact("exposure", 1.0)
        shifts, variances = steady.left_out()
        held_out = steady.spread(steady.labelled, shifts.sum(axis=0), variances)[0]
        held_out *= exposure[self.firsts[self.used]]
        shift = steady.shifts(unlabelled).sum(axis=0)
        new = steady.spread(unlabelled, shift, steady.variances(unlabelled))[0]
        new *= self.data.fact("exposure", exposure.mean())[len(exposure) :]
        return float(np.mean(new**2) / max(np.mean(held_out**2), 1e-300))

    def _expected_loss(self, loss: str) -> float:
        """The loss that the process itself expects on the tested rows."""
        if self.process.link.name == "logit":
            return expected_loss(self.outputs, loss)
        return expected_loss(self.spread()[0][:, None] * self.exposure, loss)


def copies_among(X: Array, rows: Design, targets: Array) -> Array:
    """For each labelled row, a code that only its exact copies share, in order of appearance.

    Where equal inputs also come with different labels, repeats are coincidence and not copies.
    """
    n_rows = len(targets)
    inputs = np.nan_to_num(np.column_stack([X, rows.time, rows.groups])[:n_rows])
    keys = [row.tobytes() for row in inputs]
    if rows.content is not None:  # two rare products have the same coordinates
        tokens = np.split(rows.content.indices, rows.content.indptr[1 : n_rows + 1])
        keys = [key + own.tobytes() for key, own in zip(keys, tokens, strict=False)]
    seen: dict[bytes, int] = {}
    first = np.array([seen.setdefault(key, i) for i, key in enumerate(keys)], int)
    differs = (targets != targets[first]).any(axis=1)
    first = np.where(np.isin(first, first[differs]), np.arange(n_rows), first)
    return np.unique(first, return_inverse=True)[1]

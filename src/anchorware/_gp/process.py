"""The Gaussian process: conditioning on a site's labels, predicting, and cross-validating.

The formulas are those of Rasmussen and Williams (2006), chapters 2, 3 and 5. The overall scale of a
site's errors is unknown too, which makes it a Student process (Shah, Wilson and Ghahramani, 2014).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._util import Array, blocks
from .design import Design
from .kernel import Kernel
from .likelihoods import Identity, Likelihood, Log, Logit, outlier_factors
from .parts import EXPERTS, PARTS
from .regression import JITTER, given_only, left_out_gain, left_out_mean, regress

# The prior on a site's overall scale is worth this many labels.
TAILS = 4.0
# A Newton step moves a logarithm or log odds by at most _LARGEST_STEP. The method stops once no
# step reaches _SMALLEST_STEP.
_LARGEST_STEP, _SMALLEST_STEP, _MOST_STEPS = 1.5, 0.02, 15

# The next three apply whenever a process predicts, so changing one changes stored predictors.
# Predictions stop following a column this many deviations beyond the labelled rows.
_MARGIN = 0.5
# A row gains this variance if clipping moved it by the typical distance between rows.
_FAR_VARIANCE = 0.5
# Under the log link that gain is capped at this deviation, since intervals exponentiate it.
_MOST_FAR_IN_LOG = 0.5


@dataclass(frozen=True)
class GaussianProcess:
    """A site's latent shift from the prior mean, given `targets` on the `labelled` rows.

    `coefficients` is (functions, rows) and `precisions` is (functions, rows, rows); see `regress`.
    `mode` is the shift on the labelled rows. The labels have multiplied all variances by `scale`,
    and `cost` is minus their log marginal likelihood. If it `is_robust`, outliers count for less.
    """

    link: Likelihood
    kernel: Kernel
    labelled: Design
    targets: Array
    coefficients: Array
    precisions: Array
    mode: Array
    scale: float
    cost: float
    is_robust: bool = True

    @classmethod
    def condition(
        cls,
        link: Likelihood,
        kernel: Kernel,
        rows: Design,
        targets: Array,
        is_robust: bool = True,
        start: Array | None = None,
    ) -> "GaussianProcess":
        """Laplace's approximation, by Newton's method from the shift `start` or the labels' level.

        Each step is a Gaussian regression on the labels, linearised about the present shift.
        """
        K, pull, diagonal = kernel(rows, rows), kernel.expected_shift(rows), np.arange(len(rows))
        shift = levelled(link, rows, targets, pull) if start is None else start
        for _ in range(2 if isinstance(link, Identity) else _MOST_STEPS):
            residuals, noise = working_labels(link, kernel, rows, targets, shift, is_robust)
            noise = noise + JITTER * K[:, diagonal, diagonal]
            labels: Array = shift + residuals - pull
            fits = [regress(K[f] + np.diag(noise[f]), labels[f]) for f in range(len(K))]
            coefficients, precisions, log_determinants = map(np.array, zip(*fits, strict=True))
            mode = pull + (K @ coefficients[..., None])[..., 0]
            step = mode - shift
            if not isinstance(link, Identity):
                step = step.clip(-_LARGEST_STEP / link.unit, _LARGEST_STEP / link.unit)
                if link.unit * np.abs(step).max(initial=0) < _SMALLEST_STEP:
                    break
            shift = shift + step

        cost, scale = sum(log_determinants) / 2, 1.0
        squares = float((coefficients * (mode - pull)).sum())
        if isinstance(link, Logit):
            losses = link.log_losses(rows.mean, mode, targets) * rows.weights
            cost += losses.sum() + squares / 2 - np.log(noise).sum() / 2
        else:
            squares += float(
                (coefficients**2 * noise * _to_deviance(link, rows, mode, targets)).sum()
            )
            tails = TAILS / untied_share(targets)
            scale = (tails + squares) / (tails + len(rows))
            cost += (tails + len(rows)) / 2 * np.log1p(squares / tails)
            # Under the log link, a 0 would gain without limit from a mean, and so a noise, that
            # vanishes. So its density keeps the width that it had before any label.
            at = np.where(targets.T == 0, pull, mode)
            narrowing = kernel.noise(link, rows, at) / kernel.noise(link, rows, mode)
            cost += np.log(link.sensitivity(link.outputs(rows.mean, at)) * narrowing**0.5).sum()
        fitted = coefficients, precisions, mode, scale, float(cost)
        return cls(link, kernel, rows, targets, *fitted, is_robust)

    def with_kernel(self, kernel: Kernel) -> "GaussianProcess":
        """The process of the same labels under another kernel."""
        return self.condition(self.link, kernel, self.labelled, self.targets, self.is_robust)

    def predict(self, rows: Design) -> Array:
        """Predictions, or each class's probability, as (rows, outputs)."""
        return self.link.outputs(rows.mean, self.shifts(rows).sum(axis=0))

    def shifts(self, rows: Design) -> Array:
        """What each of EXPERTS adds to the latent mean, as (experts, functions, rows)."""
        kernel, labelled = self.kernel, self.labelled
        rows = rows.held_near(labelled, _MARGIN)
        of_features = self.coefficients[:, None] @ labelled.all_features
        by_feature = rows.all_features * (kernel.feature_variances(rows) * of_features)
        shifts = np.moveaxis(by_feature @ _membership(rows), -1, 0) + _pulls(kernel, rows)
        for block in blocks(len(rows) if len(labelled) else 0):
            shifts[-1, :, block] += self.coefficients @ self._of_site(rows.take(block))
        return shifts

    def variances(self, rows: Design) -> Array:
        """The first latent function's posterior variances, before multiplying by `scale`."""
        gains = np.zeros(len(rows))
        for block in blocks(len(rows) if len(self.labelled) else 0):
            some = rows.take(block)
            k = self.kernel.of_features(self.labelled, some)[0] + self._of_site(some)
            gains[block] = ((self.precisions[0] @ k) * k).sum(axis=0)
        return self._less(gains, rows)

    def covariances(self, rows: Design) -> Array:
        """The posterior covariance, as (functions, rows, rows), before multiplying by `scale`."""
        kernel, rows = self.kernel, rows.held_near(self.labelled, _MARGIN)
        before = kernel(rows, rows)
        if not len(self.labelled):
            return before
        k = kernel.of_features(self.labelled, rows) + self._of_site(rows)
        return before - k.swapaxes(1, 2) @ self.precisions @ k

    @property
    def level(self) -> Array:
        """The average shift that the labels cause on their own rows, as (functions, 1)."""
        taught = self.mode - self.kernel.expected_shift(self.labelled)
        return taught.sum(axis=1, keepdims=True) / max(len(self.labelled), 1)

    def spread(self, rows: Design, shift: Array, variances: Array) -> tuple[Array, Array]:
        """Each row's predictive standard deviation, and the offset that `scores_of` takes.

        Both are in the target's units. `variances` are those of the latent function.
        """
        noise = self.scale * self.kernel.noise(self.link, rows, shift)
        # Exact labels can drive a column's weight to any size, which says nothing of far rows.
        weights = np.minimum(self.kernel.column_weights, 1.0)
        far = self.scale * _FAR_VARIANCE * rows.beyond**2 @ weights**2
        if isinstance(self.link, Log):
            far = np.minimum(far, (_MOST_FAR_IN_LOG / self.link.unit) ** 2)
        total = self.scale * variances + far + noise
        sensitivity = self.link.sensitivity(self.link.outputs(rows.mean, shift))[0]
        return np.sqrt(total) * sensitivity, noise * self.link.unit * sensitivity

    @property
    def typical_noise(self) -> float:
        """The deviation of a label about its expected value, at the usual mean."""
        return self.link.unit * float(self.scale * self.kernel.variances["noise"]) ** 0.5

    def _of_site(self, rows: Design) -> Array:
        covariance = self.kernel.of_own_function(self.labelled, rows)
        return covariance + self.kernel.of_shared_noise(self.labelled, rows)

    def _less(self, gains: Array, rows: Design) -> Array:
        return np.maximum(sum(self.kernel.diagonals(rows).values()) - gains, 0.0)

    def cross_validated(
        self, rows: Design, used: Array, folds: Sequence[tuple[Array, Array]] | None
    ) -> tuple[Array, Array, Array]:
        """The positions of the tested `rows`, with their held-out `shifts` and `variances`.

        The process was conditioned on the rows at `used`. Without `folds`, each is left out in
        turn. As a new row would, a held-out row shares no noise with the others.
        """
        rows, parts = rows.independent(), []
        if folds is None:
            parts.append((used, *self.left_out()))
            tests = [(self, np.setdiff1d(np.arange(len(rows)), used))]
        else:
            tests = [(self.given_only(np.isin(used, train)), test) for train, test in folds]
        for given, test in (each for each in tests if len(each[1])):
            parts.append((test, given.shifts(rows.take(test)), given.variances(rows.take(test))))
        positions, shifts, variances = (np.concatenate(p, -1) for p in zip(*parts, strict=True))
        order = np.argsort(positions)
        return positions[order], shifts[..., order], variances[order]

    def left_out(self) -> tuple[Array, Array]:
        """Leave-one-out shifts and variances, with the kernel and the linearisation fixed."""
        rows, shifts = self.labelled, _pulls(self.kernel, self.labelled)
        own = self.kernel.of_own_function(rows, rows)
        variances = _membership(rows).T * self.kernel.feature_variances(rows)
        for f, features in enumerate(rows.all_features):
            parts = (features * variances[:, None]) @ features.T
            parts[-1] += own
            shifts[:, f] += left_out_mean(parts, self.coefficients[f], self.precisions[f])
            if not f:
                gains = left_out_gain(parts.sum(axis=0), self.precisions[0])
        return shifts, self._less(gains, rows)

    def given_only(self, is_kept: Array) -> "GaussianProcess":
        """The posterior given only the kept labels, with no refit. Use it only to predict."""
        fits = map(given_only, [is_kept] * len(self.mode), self.coefficients, self.precisions)
        coefficients, precisions = map(np.array, zip(*fits, strict=True))
        labelled = self.labelled.take(is_kept)
        return replace(self, labelled=labelled, coefficients=coefficients, precisions=precisions)


def untied_share(targets: Array) -> float:
    """The share of the labels after the first that do not repeat the commonest value.

    Twenty days with no sale do not show how large sales are, so only this share of the labels is
    evidence of the noise. For [0, 0, 0, 5, 7] it is a half. It is never quite 0.
    """
    n_repeats = np.unique(targets, return_counts=True)[1].max(initial=1) - 1
    return float(max(1 - n_repeats / max(len(targets) - 1, 1), 1e-6))


def working_labels(
    link: Likelihood, kernel: Kernel, rows: Design, targets: Array, shift: Array, is_robust: bool
) -> tuple[Array, Array]:
    """The labels' working residuals about this shift, and their noise, as (functions, rows)."""
    residuals, noise = link.linearised(rows.mean, shift, targets)
    noise = noise * kernel.noise(link, rows, shift)
    if is_robust and not isinstance(link, Logit):
        # An event in one row of p lies sqrt(p) deviations out, and is no outlier for that.
        noise *= outlier_factors(residuals[0] * np.sqrt(untied_share(targets) / noise[0]))
    return residuals, noise


def _to_deviance(link: Likelihood, rows: Design, mode: Array, targets: Array) -> Array | float:
    """What turns squared residuals into Poisson deviances, by Anscombe's approximation.

    For counts, squares overstate how surprising one event is, and understate how surprising a 0 is.
    """
    if not (isinstance(link, Log) and link.has_zeros):
        return 1.0
    root = np.cbrt(targets / link.outputs(rows.mean, mode)).T
    return (1.5 * (root + 1) / (root**2 + root + 1)) ** 2


def levelled(link: Likelihood, rows: Design, targets: Array, pull: Array) -> Array:
    """The first shift to try: the pull, under the log link rescaled to match the labels' total."""
    if link.name != "log" or not len(rows):
        return pull
    expected = link.outputs(rows.mean, pull)
    return pull + np.log(max(targets.sum(), expected.min()) / expected.sum()) / link.unit


def _membership(rows: Design) -> Array:
    """Whether each feature belongs to each of EXPERTS, as (features, experts)."""
    belongs = [[PARTS[name].expert == expert for expert in EXPERTS] for name in rows.features]
    return np.repeat(belongs, rows.widths, axis=0).astype(float)


def _pulls(kernel: Kernel, rows: Design) -> Array:
    """The shift before any label, as (experts, functions, rows). It all belongs to "stack"."""
    shifts = np.zeros((len(EXPERTS), *rows.features["level"].shape[:2]))
    shifts[EXPERTS.index("stack")] = kernel.expected_shift(rows)
    return shifts

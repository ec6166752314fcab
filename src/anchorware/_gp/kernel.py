"""The covariance of a site's departure from the mean, as a sum of the parts in `parts.py`.

    K(x, x') = sum_p v_p features_p(x) . features_p(x')  +  sum_q v_q k_q(x, x').

Each feature of a `Design` has a variance v_p. The kernels k_q are the site's own function, and the
noise that rows of one group or time share. A label's own noise is v_noise N(x) / weight, where log
N is linear in the link's `log_height` and, under the identity link, in the columns.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from .._util import NUMBERS_IN_CACHE, Array, blocks
from .design import Design
from .likelihoods import Identity, Likelihood, Logit
from .parts import DRIFTS, OWN_FUNCTION, SHARED_NOISE

# The rough part decays this many times as fast as the smooth one.
ROUGHER = 3
_LARGEST_LOG_GROWTH = 12.0
# A column's weight is (importance + _LEAST_IMPORTANCE / columns) ** _IMPORTANCE_POWER.
_IMPORTANCE_POWER, _LEAST_IMPORTANCE = 0.35, 0.02
# This is added to a feature's mean square, so that a nearly constant one is not scaled up.
_LEAST_SQUARE = 0.2


@dataclass(frozen=True)
class Kernel:
    """The hyperparameters. A part that `variances` does not name is left out.

    The distance between rows is taken after multiplying the columns by `column_weights`. The
    additive part divides its variance among them by `column_shares`. `growth` has the coefficients
    of log N, and the mean moves by the share `pull` toward the within-site model. If the
    mean already has the site's level at the time `origin`, the drifts start from 0 there.
    """

    variances: dict[str, float]
    column_weights: Array
    column_shares: Array
    growth: Array
    pull: float = 0.0
    origin: float = -np.inf

    @classmethod
    def starting(
        cls,
        link: Likelihood,
        designs: Sequence[Design],
        importance: Array,
        shares: Mapping[str, float],
    ) -> "Kernel":
        """The kernel in which each part adds about its entry in `shares` to a row's variance."""
        weights = (importance + _LEAST_IMPORTANCE / len(importance)) ** _IMPORTANCE_POWER
        squares = np.mean([(rows.columns**2).mean(axis=0) for rows in designs], axis=0) * weights**2
        total = squares.sum() or (weights**2).sum()
        kernel = cls(
            variances={name: shares[name] for name in (*OWN_FUNCTION, "noise")},
            column_weights=weights / np.sqrt(2 * total),  # so that rows lie about 1 apart
            column_shares=squares / total if squares.any() else weights**2 / total,
            growth=np.append(link.powers[0], 0 * weights),
        )
        return kernel.completed(designs, shares)

    @classmethod
    def of_importance(
        cls, variances: dict[str, float], importance: Array, power: float
    ) -> "Kernel":
        """A kernel for rows that are not at hand. The noise grows with this `power` of the mean."""
        shares = importance + _LEAST_IMPORTANCE / len(importance)
        shares /= shares.sum()
        return cls(variances, np.sqrt(shares / 2), shares, np.append(power, 0 * shares))

    def completed(self, designs: Sequence[Design], shares: Mapping[str, float]) -> "Kernel":
        """A copy with a variance for each feature, content, time or group that it lacked."""
        more = {}
        for name in (name for name in designs[0].features if name not in self.variances):
            square = np.mean([(rows.features[name] ** 2).sum(axis=2).mean() for rows in designs])
            more[name] = shares[name] / float(square + _LEAST_SQUARE)
        if any(rows.content is not None for rows in designs):
            more["content"] = shares["content"]
        if any(np.isfinite(rows.time).any() for rows in designs):
            more |= {name: shares[name] for name in DRIFTS}
        if any(np.isfinite(rows.groups).any() for rows in designs):
            more["groups"] = shares["groups"]
        return replace(self, variances=more | self.variances)

    def without(self, parts: Collection[str]) -> "Kernel":
        return replace(self, variances={n: v for n, v in self.variances.items() if n not in parts})

    def at_least(self, least: Mapping[str, float]) -> "Kernel":
        """A copy in which none of its parts has a smaller variance than in `least`."""
        variances = {name: max(v, least.get(name, 0)) for name, v in self.variances.items()}
        return replace(self, variances=variances)

    def shrunk(self, shrinkage: float) -> "Kernel":
        """A copy with all variances but those of level, size and noise divided by `shrinkage`."""
        kept = ("level", "size", "noise", *SHARED_NOISE)
        variances = {n: v if n in kept else v / shrinkage for n, v in self.variances.items()}
        return replace(self, variances=variances)

    def moved(self, new: Array, old: Array, width: int) -> "Kernel":
        """The kernel for `width` coordinates, of which those at `new` were at `old`.

        Any other coordinate gets an average weight.
        """

        def placed(values: Array, otherwise: float) -> Array:
            result = np.full(width, otherwise)
            result[new] = values[old]
            return result

        shares = placed(self.column_shares, self.column_shares.mean())
        return replace(
            self,
            column_weights=placed(self.column_weights, np.sqrt((self.column_weights**2).mean())),
            column_shares=shares / (shares.sum() or 1.0),
            growth=np.append(self.growth[0], placed(self.growth[1:], 0.0)),
        )

    def __call__(self, a: Design, b: Design) -> Array:
        """The covariance of all parts but the labels' own noise, as (functions, a, b)."""
        return self.of_features(a, b) + self.of_own_function(a, b) + self.of_shared_noise(a, b)

    def expected_shift(self, rows: Design) -> Array:
        """The prior's expected shift from the mean, before any label, as (functions, rows)."""
        return self.pull * rows.within_gap

    def feature_variances(self, rows: Design) -> Array:
        return np.repeat([self.variances.get(name, 0.0) for name in rows.features], rows.widths)

    def of_features(self, a: Design, b: Design) -> Array:
        """The covariance that the features give, as (functions, rows of a, rows of b)."""
        return (a.all_features * self.feature_variances(a)) @ b.all_features.swapaxes(1, 2)

    def of_own_function(self, a: Design, b: Design) -> Array:
        """The own function's covariance, as (rows of a, rows of b). All classes share it."""
        parts = self.weighted_parts(a, b)[1] | self.fixed_parts(a, b)
        return self._summed(parts)

    def of_shared_noise(self, a: Design, b: Design) -> Array | float:
        return self._summed(self.shared_parts(a, b))

    def weighted_parts(self, a: Design, b: Design) -> tuple[Array, dict[str, Array]]:
        """The distances between rows, and the kernels that depend on the columns' weights."""
        A, B = a.columns * self.column_weights, b.columns * self.column_weights
        distances = cdist(A, B)
        smooth = np.exp(-distances)
        rough: Any = prod([smooth] * ROUGHER)  # quicker than a power
        return distances, {"linear": A @ B.T, "smooth": smooth, "rough": rough}

    def fixed_parts(self, a: Design, b: Design) -> dict[str, Array]:
        parts = {
            "additive": additive(a.columns, b.columns, self.column_shares),
            "bend": np.exp(-np.abs(a.position[:, None] - b.position)),
        }
        if a.content is not None and b.content is not None:
            parts["content"] = (a.content @ b.content.T).toarray()
        return parts

    def shared_parts(self, a: Design, b: Design) -> dict[str, Array]:
        """The kernels of group and time noise. An unknown group or time is shared with no row."""
        parts = {}
        if "groups" in self.variances:
            parts["groups"] = 1.0 * (a.groups[:, None] == b.groups)
        for name in (name for name in DRIFTS if name in self.variances):
            apart = (
                np.abs(np.maximum(a.time, self.origin)[:, None] - np.maximum(b.time, self.origin))
                / DRIFTS[name]
            )
            parts[name] = np.exp(-np.fmin(apart, 100))  # fmin turns NaN into far apart
        if a is b:  # the rows' covariance with themselves, unlike that with equal new rows
            for part in parts.values():
                np.fill_diagonal(part, 1.0)
            if "groups" in parts:
                # What a column does within groups may differ from what it does between them, and
                # only the latter helps with a new group (Mundlak, 1978).
                same = parts["groups"]
                values = np.column_stack([a.position, a.columns * np.sqrt(self.column_shares)])
                contrasts = values - same @ values / same.sum(axis=1, keepdims=True)
                parts["groups"] = same + contrasts @ contrasts.T
        for name in parts.keys() & DRIFTS if np.isfinite(self.origin) else ():
            parts[name] -= np.outer(self._known(name, a), self._known(name, b))
        return parts

    def noise(self, link: Likelihood, rows: Design, shift: Array) -> Array:
        """The multiplier of each label's variance under the link: for classes, only 1 / weight."""
        if isinstance(link, Logit):
            return 1 / rows.weights
        growth = growth_from(growth_inputs(link, rows, shift), self.growth)
        return self.variances["noise"] * growth / rows.weights

    def diagonals(self, rows: Design) -> dict[str, Array]:
        """Each part's prior variance in each row, without the labels' own noise."""
        squares = {
            name: (f**2).sum(axis=2).sum(axis=0) / len(f) for name, f in rows.features.items()
        }
        squares |= dict.fromkeys(OWN_FUNCTION + SHARED_NOISE, np.ones(len(rows)))
        squares |= {name: 1 - self._known(name, rows) ** 2 for name in DRIFTS}
        squares["linear"] = rows.columns**2 @ self.column_weights**2
        if rows.content is not None:
            # Tokens that no labelled row has are not in the matrix, but they count here.
            squares["content"] = np.maximum(rows.content.power(2).sum(axis=1).A1, 1.0)
        return {name: v * squares[name] for name, v in self.variances.items() if name in squares}

    def _known(self, drift: str, rows: Design) -> Array:
        """The correlation of a drift in each row with its value at the origin."""
        ahead = np.maximum(rows.time - self.origin, 0.0)
        return np.nan_to_num(np.exp(-ahead / DRIFTS[drift]))

    def _summed(self, parts: dict[str, Array]) -> Any:
        return sum(self.variances.get(name, 0.0) * part for name, part in parts.items())


def growth_inputs(link: Likelihood, rows: Design, shift: Array) -> Array:
    """The predictors of the log noise: `log_height` and, under the identity link, the columns."""
    columns = rows.columns * isinstance(link, Identity)
    return np.column_stack([link.log_height(rows.mean, shift), columns])


def growth_from(inputs: Array, growth: Array) -> Array:
    return np.exp((inputs @ growth).clip(-_LARGEST_LOG_GROWTH, _LARGEST_LOG_GROWTH))


def additive(A: Array, B: Array, shares: Array) -> Array:
    """The additive kernel, sum_j shares[j] exp(-|a_j - b_j|), for each pair of rows."""
    result = np.zeros((len(A), len(B)))
    # exp(-|a - b|) is the lesser of exp(a) / exp(b) and its inverse, so no pair needs its own exp.
    up, down = shares * np.exp(A), shares * np.exp(-A)
    rising, falling = np.exp(B.T, order="C"), np.exp(-B.T, order="C")
    for rows in blocks(len(A), max(NUMBERS_IN_CACHE // max(B.size, 1), 1)):
        terms = up[rows, :, None] * falling
        result[rows] = np.minimum(terms, down[rows, :, None] * rising, out=terms).sum(axis=1)
    return result

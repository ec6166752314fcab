"""Predicting sites' latest rows from many origins, and what those errors teach."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product, starmap

import numpy as np
from scipy.optimize import nnls

from .._catalog import Course, Fading
from .._gp import DRIFTS, WIDE_VARIANCES, Identity, Log, SitePrior, quantiles_of
from .._model import damped, with_level
from .._select import noise_power
from .._util import Array, sample_rows
from .blending import ROWS_FOR_SHAPE, Test, errors_of, shares_of, student
from .smoothing import HALF_LIVES, History, Smoothed

_MOST_ORIGINS, _ROWS_AN_ORIGIN, _MOST_SITES_TO_TUNE = 24, 30, 48
_TRENDS = (0.0, -0.5, 0.5, 1.0)
# A trend or a shorter half-life may only follow chance, so it must lower the logarithm of the
# squared error by this much.
_LEAST_GAIN = 0.02
# The wide variances count as this many tested times, and no drift's share falls below the least.
_WORTH_OF_WIDE, _LEAST_SHARE = 10, 0.02
_LARGEST_SCORE = 5.0  # a single holiday must not decide how errors grow
_FAR_LARGER = 3.0


@dataclass(frozen=True)
class Rehearsal:
    """One site's tests. Each is of one of its `rows`, so far `ahead` of one of the `origins`.

    `outputs` are those of the site's own models and of its partner, on all its rows.
    """

    history: History
    outputs: list[Array]
    smoothed: list[Smoothed]
    rows: Array
    origins: Array
    ahead: Array

    def test(self, fading: Fading) -> Test:
        history, fading, said = self.history, self.history.suited(fading), []
        for outputs, smoothed in zip(self.outputs, self.smoothed, strict=True):
            level, slope, reach = (each[self.origins] for each in smoothed.state(fading))
            level = level + slope * damped(self.ahead, reach)[:, None]
            said.append(with_level(outputs[self.rows], level, history.least(fading)))
        codes = np.unique(history.times[self.rows], return_inverse=True)[1]
        return Test(
            said[0], said[-1], history.targets[self.rows], history.weights[self.rows], codes
        )

    def past_error(self, fading: Fading) -> float:
        """The mean squared error of the site's own models on all its rows, at their own levels."""
        history, level = self.history, self.history.level(self.outputs[0], fading, None)
        errors = with_level(self.outputs[0], level.at(history.times), level.least) - history.targets
        return float(np.average(errors[:, 0] ** 2, weights=history.weights))


def rehearsal_of(history: History, outputs: list[Array], n_early: int, seed: int) -> Rehearsal:
    """Horizons are drawn evenly on a logarithmic scale, so that the near future counts most."""
    rng, times = np.random.default_rng(seed), history.times
    distinct = np.unique(times[min(n_early, np.searchsorted(times, times[-1])) - 1 :])
    starts = np.unique(np.linspace(0, len(distinct) - 2, _MOST_ORIGINS).astype(int))
    origins = np.repeat(np.arange(len(starts)), _ROWS_AN_ORIGIN)
    later = starts[origins] + (
        (len(distinct) - starts[origins]) ** rng.random(len(origins))
    ).astype(int)
    rows = rng.integers(
        *(np.searchsorted(times, distinct[later], side) for side in ("left", "right"))
    )
    smoothed = [history.smoothed(each, distinct[starts]) for each in outputs]
    return Rehearsal(
        history, outputs, smoothed, rows, origins, times[rows] - distinct[starts[origins]]
    )


def best_fading(rehearsals: list[Rehearsal], seed: int) -> Fading:
    """The slowest fading whose error, as a geometric mean over the sites, is about the least."""
    some = [
        rehearsals[at] for at in sample_rows(np.arange(len(rehearsals)), _MOST_SITES_TO_TUNE, seed)
    ]

    def loss(fading: Fading) -> float:
        squares = [
            np.average(((test.own + test.other) / 2 - test.targets) ** 2, 0, test.weights).sum()
            + 1e-9 * test.targets.var()
            for test in (own.test(fading) for own in some)
        ]
        return float(np.log(np.array(squares) + 1e-300).mean()) + _LEAST_GAIN * bool(fading.trend)

    ways = [True] if some[0].history.targets.shape[1] > 1 else [False, True]
    # Rounded, so that a tie is settled alike in any unit of the target.
    losses = {
        fading: round(loss(fading), 6)
        for fading in starmap(Fading, product(ways, HALF_LIVES.tolist(), _TRENDS))
    }
    good = [fading for fading in losses if losses[fading] < min(losses.values()) + _LEAST_GAIN]
    return min(good, key=lambda fading: (-fading.half_life, losses[fading]))


def measured_courses(
    rehearsals: Mapping[str, Rehearsal],
    fading: Fading,
    prior: SitePrior | None,
    like: Course | None,
    is_guess: bool,
) -> dict[str, Course]:
    """Each site's course, with its share and its errors, but as yet with no levels.

    If the time `is_guess`, it may be a date such as a birthday, and new rows may lie anywhere in
    it.
    """
    tests = {name: own.test(fading) for name, own in rehearsals.items()}
    shares, first = shares_of(tests, None)[1], next(iter(rehearsals.values()))
    step, wide = first.history.step, {name: WIDE_VARIANCES[name] for name in ("noise", *DRIFTS)}
    courses = {name: Course({}, None, shares[name], step, fading, wide) for name in tests}
    if first.history.targets.shape[1] > 1:
        return courses
    outputs = {n: test.own + shares[n] * (test.other - test.own) for n, test in tests.items()}
    growths = {name: _growths(own.ahead / step) for name, own in rehearsals.items()}
    counts = {name: int(test.codes.max()) + 1 for name, test in tests.items()}
    variances = (
        like.variances
        if like
        else _variances(
            [_errors(test, outputs[name], prior)[1] for name, test in tests.items()],
            list(growths.values()),
            sum(counts.values()),
        )
    )
    scores: list[Array] = []
    for name, test in tests.items():
        weights = test.weights / (growths[name] @ list(variances.values()))
        link, own = _errors(test._replace(weights=weights), outputs[name], prior)
        noise = variances["noise"]
        if is_guess:  # so no row's error may be taken for less than the usual one of all rows
            forward = np.average((outputs[name] - test.targets)[:, 0] ** 2, weights=test.weights)
            noise = max(noise, rehearsals[name].past_error(fading) / (forward or np.inf))
        power, scores = (
            noise_power(link, prior if prior and prior.link.name == link.name else None),
            [*scores, own],
        )
        courses[name] = replace(
            courses[name], variances=variances | {"noise": noise}, link=link, power=power
        )
    if sum(count for count in counts.values() if count > 1) < ROWS_FOR_SHAPE:
        return courses
    quantiles = quantiles_of(np.hstack(scores))
    for name, rehearsal in rehearsals.items():
        # Rows of one time share part of their error, so they count for less than their number.
        count = int((counts[name] * len(np.unique(rehearsal.rows))) ** 0.5)
        courses[name] = replace(courses[name], quantiles=student(count) * quantiles)
    return courses


def _errors(test: Test, outputs: Array, prior: SitePrior | None) -> tuple[Identity | Log, Array]:
    """As `errors_of`, for a level that may have gone anywhere. The scores are bounded."""
    link, scores = errors_of(test, outputs, prior)
    if isinstance(link, Log):
        link = replace(link, least=min(link.least, 0.01 * link.usual))
        # A site that opens after a stretch of zeros has ratios without bound, but not differences.
        if link.unit * test.targets.mean() > _FAR_LARGER * np.sqrt(
            np.mean((outputs - test.targets) ** 2)
        ):
            link, scores = errors_of(test, outputs, None)
    return link, scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)


def _growths(steps: Array) -> Array:
    """How much of the noise's variance, and of each drift's, has built up so many steps ahead."""
    return np.column_stack(
        [np.ones(len(steps)), *(-np.expm1(-2 * steps / s) for s in DRIFTS.values())]
    )


def _variances(scores: list[Array], growths: list[Array], n_times: int) -> dict[str, float]:
    """The variances that best explain how the squared scores grow. A usual test's sum to 1."""
    every = np.vstack(growths)
    wide = np.array([WIDE_VARIANCES[name] for name in ("noise", *DRIFTS)])
    found = wide = wide / (every @ wide).mean()
    if len(squares := np.hstack(scores) ** 2) and squares.any():
        scored = np.vstack([own for own, of in zip(growths, scores, strict=True) if len(of)])
        found = nnls(scored, squares / squares.mean())[0]
    found = np.maximum(
        (n_times * found + _WORTH_OF_WIDE * wide) / (n_times + _WORTH_OF_WIDE), _LEAST_SHARE
    )
    return dict(zip(("noise", *DRIFTS), (found / (every @ found).mean()).tolist(), strict=True))

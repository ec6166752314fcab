"""Learning a prior from episodes, in each of which a known site plays the newcomer.

This is empirical Bayes, as in a mixed-effects model: the hyperparameters maximise the summed
marginal likelihood of the episodes' labels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from .._util import Array
from .adaptation import BLIND_PULL, SitePrior
from .calibration import quantiles_of, scores_of
from .design import Design
from .fitting import fit
from .kernel import Kernel
from .likelihoods import Identity, Likelihood, Logit
from .parts import OWN_FUNCTION, WIDE_VARIANCES
from .process import GaussianProcess

# A prior is judged on an episode's later half, given this many of its first rows as labels.
_LABELS_TRIED = (5, 30)
# The prior deviations of a market's log variances from the wide ones, and of its pull from 0.
_OF_VARIANCE, _OF_PULL = 2.0, 0.5
# Patterns within one short period may not last. For labels of such a period, the one of these
# shrinkages that predicts best in the episodes is kept.
_SHRINKAGES = (1.0, 2.5, 6.0, 40.0, 400.0)
# The log link's mistakes are larger than the identity's. So it must lower the logarithm of the
# squared error by _LEAST_GAIN, and by one standard error, or by two if the target has zeros.
_LEAST_GAIN = 0.03
# The optimiser's steps in the first round, and in the second. Two links share the first's steps,
# and each sees half of the episodes.
_FIRST_STEPS, _SECOND_STEPS = 6, 5
# The variances of two classes' log odds are raised by this factor at most.
_MOST_CORRECTION = 4.0


class Episode(NamedTuple):
    """Some rows of a known site, as they look to a market that was built without that site."""

    link: Likelihood
    rows: Design
    targets: Array


def learn(by_link: Sequence[Sequence[Episode]], importance: Array) -> SitePrior:
    """Fit a prior to each link's episodes. Keep the first, unless a second is clearly better."""
    drafts = []
    for episodes in by_link:
        designs = [episode.rows for episode in episodes]
        start = Kernel.starting(episodes[0].link, designs, importance, WIDE_VARIANCES)
        if (link := episodes[0].link).name == "log" and link.unit > 1:
            # Rare counts scatter widely about their mean, but that does not set sites far apart.
            narrow = {n: v / link.unit**2 for n, v in start.variances.items() if n != "noise"}
            start = replace(start, variances=start.variances | narrow)
        some, steps = _given(episodes[:: len(by_link)], start), _FIRST_STEPS // len(by_link)
        kernel = fit(start, some, _OF_VARIANCE, _OF_PULL, steps=steps)[0]
        drafts.append((episodes, start, kernel))
    episodes, start, kernel = drafts[0]
    is_timed = any(np.isfinite(episode.rows.time).all() for episode in episodes)
    if len(drafts) > 1:
        first, second = (_losses(own, fitted.shrunk(_SHRINKAGES[1])) for own, _, fitted in drafts)
        gains, has_zeros = first - second, not all(each.targets.all() for each in episodes)
        needed = max((1 + has_zeros) * gains.std() / len(gains) ** 0.5, _LEAST_GAIN)
        if is_timed:
            # A few labels from one period cannot show how large a site's errors are, so the link
            # must tell that from the site's size. If the log link is likelier, it wins unless it
            # predicts clearly worse.
            costs = [sum(p.cost for p in _given(own, fitted)) for own, _, fitted in drafts]
            needed *= -2 if costs[1] < costs[0] else 1
        if gains.mean() > needed:
            episodes, start, kernel = drafts[1]

    # The second round linearises the link, and finds outliers, under a kernel that fits.
    link, processes, shrinkage = episodes[0].link, _given(episodes, kernel), 1.0
    kernel = fit(start, processes, _OF_VARIANCE, _OF_PULL, steps=_SECOND_STEPS)[0]
    if episodes[0].targets.shape[1] == 2:
        # Linearising two classes underestimates variances, and large ones the most (Breslow and
        # Lin, 1995). This correction was set on the development tables.
        total = sum(kernel.variances[name] for name in OWN_FUNCTION)
        kernel = kernel.shrunk(1 / min(1 + total, _MOST_CORRECTION))
    if is_timed:
        shrinkage = min(_SHRINKAGES, key=lambda by: _losses(episodes, kernel.shrunk(by)).mean())
    return SitePrior(
        link,
        kernel,
        brief_shrinkage=shrinkage,
        usual_gap=_usual_spread(episodes, "within sites"),
        usual_spread=_usual_spread(episodes, "slope"),
        sizes=_usual_sizes(processes, kernel),
        scores=None if isinstance(link, Logit) else _scores(episodes, kernel, shrinkage),
    )


def _given(episodes: Sequence[Episode], kernel: Kernel) -> list[GaussianProcess]:
    return [GaussianProcess.condition(link, kernel, rows, y) for link, rows, y in episodes]


def _tests(
    episodes: Sequence[Episode], kernel: Kernel, counts: Sequence[int]
) -> Iterator[tuple[GaussianProcess, Design, Array]]:
    """For each episode and count: the process given that many first rows, and the later half."""
    for link, rows, targets in episodes:
        half = len(targets) // 2
        later = rows.take(slice(half, None)).independent()
        for count in counts:
            first = slice(min(count, half))
            own = kernel if count else replace(kernel, pull=BLIND_PULL * kernel.pull)
            process = GaussianProcess.condition(link, own, rows.take(first), targets[first])
            yield process, later, targets[half:]


def _usual_sizes(processes: Sequence[GaussianProcess], kernel: Kernel) -> dict[str, float]:
    sizes: dict[str, list[float]] = {}
    for process in processes:
        parts = kernel.diagonals(process.labelled)
        if not isinstance(process.link, Logit):
            parts["noise"] = kernel.noise(process.link, process.labelled, process.mode)
        for name, variances in parts.items():
            sizes.setdefault(name, []).append(process.scale * variances.mean())
    return {name: float(np.mean(values)) for name, values in sizes.items()}


def _usual_spread(episodes: Sequence[Episode], feature: str) -> float:
    if feature not in episodes[0].rows.features:
        return np.inf
    return float(np.mean([episode.rows.features[feature].var() for episode in episodes]) ** 0.5)


def _losses(episodes: Sequence[Episode], kernel: Kernel) -> Array:
    """Each episode's log loss or, for numbers, the logarithm of its squared error."""
    losses = []
    for process, rows, truth in _tests(episodes, kernel, _LABELS_TRIED):
        outputs, weights = process.predict(rows), rows.weights
        if isinstance(link := process.link, Logit):
            losses.append(-weights @ np.log((outputs * truth).sum(axis=1)) / weights.sum())
        else:
            # A perfect fit must not decide the mean. The floor does not depend on the origin.
            size = (
                min(abs(link.usual), 1e5 * link.unit) if isinstance(link, Identity) else link.usual
            )
            squares = np.average((outputs - truth)[:, 0] ** 2, weights=weights)
            losses.append(np.log(squares + 1e-12 * size**2 + 1e-300))
    return np.reshape(losses, (len(episodes), -1)).mean(axis=1)


def _tests_ahead(
    episodes: Sequence[Episode], kernel: Kernel
) -> Iterator[tuple[GaussianProcess, Design, Array]]:
    """As `_tests`, for episodes in order of time. Rows soon after the labels are tested too.

    Like all rows to predict, they share no group with the labels.
    """
    for link, rows, targets in episodes:
        for count in _LABELS_TRIED:
            first = slice(count := min(count, len(targets) // 2))
            process = GaussianProcess.condition(link, kernel, rows.take(first), targets[first])
            is_later = rows.time > rows.time[count - 1]
            at = np.flatnonzero(is_later if is_later.any() else np.arange(len(rows)) >= count)
            yield process, replace(rows.take(at), groups=np.full(len(at), np.nan)), targets[at]


def _scores(episodes: Sequence[Episode], kernel: Kernel, shrinkage: float) -> Array:
    """The quantiles of standardised residuals: one row without labels, and one with them."""
    scores: tuple[list[Array], ...] = [], []
    timed = [episode for episode in episodes if np.isfinite(episode.rows.time).all()]
    labelled = (
        _tests_ahead(timed, kernel.shrunk(shrinkage))
        if timed
        else _tests(episodes, kernel, _LABELS_TRIED)
    )
    for process, rows, truth in chain(_tests(episodes, kernel, [0]), labelled):
        shift = process.shifts(rows).sum(axis=0)
        predicted = process.link.outputs(rows.mean, shift)[:, 0]
        spread = process.spread(rows, shift, process.variances(rows))
        own = scores_of(process.link, truth[:, 0], predicted, *spread)
        scores[len(process.targets) > 0].append(own)
    return np.array([quantiles_of(np.hstack(own)) for own in scores])

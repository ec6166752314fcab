"""Learning a prior from episodes, in each of which a known site plays the newcomer.

This is empirical Bayes, as in a mixed-effects model: the hyperparameters maximise the summed
marginal likelihood of the episodes' labels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._util import Array
from .adaptation import BLIND_PULL, SitePrior
from .calibration import quantiles_of, scores_of
from .design import Design
from .fitting import fit
from .kernel import Kernel
from .likelihoods import Identity, Likelihood, Logit
from .parts import WIDE_VARIANCES
from .process import GaussianProcess

# A prior is judged on an episode's later half, given this many of its first rows as labels.
_LABELS_TRIED = (5, 30)
# The prior deviations of a market's log variances from the wide ones, and of its pull from 0.
_OF_VARIANCE, _OF_PULL = 2.0, 0.5
# The shrinkage that predicts best in the episodes is kept. Patterns within one short period may not
# last, so for labels of such a period the larger ones are tried too.
_SHRINKAGES, _BRIEF_SHRINKAGES = (1.0, 2.5, 6.0), (40.0, 400.0)
# The log link must beat the identity by this many standard errors, as its mistakes are larger.
_CLEARLY_BETTER = 2.0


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
        kernel = fit(start, _given(episodes, start), _OF_VARIANCE, _OF_PULL)[0]
        drafts.append((episodes, start, kernel))
    episodes, start, kernel = drafts[0]
    if len(drafts) > 1:
        first, second = (_losses(own, fitted.shrunk(_SHRINKAGES[1])) for own, _, fitted in drafts)
        gains = first - second
        if gains.mean() > _CLEARLY_BETTER * gains.std() / len(gains) ** 0.5:
            episodes, start, kernel = drafts[1]

    # The second round linearises the link, and finds outliers, under a kernel that fits.
    link, processes = episodes[0].link, _given(episodes, kernel)
    kernel = fit(start, processes, _OF_VARIANCE, _OF_PULL)[0]
    has_time = any(np.isfinite(episode.rows.time).all() for episode in episodes)
    losses = {
        shrinkage: _losses(episodes, kernel.shrunk(shrinkage)).mean()
        for shrinkage in _SHRINKAGES + _BRIEF_SHRINKAGES * has_time
    }
    shrinkage = min(_SHRINKAGES, key=losses.__getitem__)
    return SitePrior(
        link,
        kernel,
        shrinkage=shrinkage,
        brief_shrinkage=min(losses, key=losses.__getitem__),
        usual_gap=_usual_spread(episodes, "within sites"),
        usual_spread=_usual_spread(episodes, "slope"),
        sizes=_usual_sizes(processes, kernel),
        scores=None if isinstance(link, Logit) else _scores(episodes, kernel.shrunk(shrinkage)),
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


def _scores(episodes: Sequence[Episode], kernel: Kernel) -> Array:
    """The quantiles of standardised residuals: one row without labels, and one with them."""
    scores: tuple[list[Array], ...] = [], []
    for process, rows, truth in _tests(episodes, kernel, (0, *_LABELS_TRIED)):
        shift = process.shifts(rows).sum(axis=0)
        predicted = process.link.outputs(rows.mean, shift)[:, 0]
        spread = process.spread(rows, shift, process.variances(rows))
        own = scores_of(process.link, truth[:, 0], predicted, *spread)
        scores[len(process.targets) > 0].append(own)
    return np.array([quantiles_of(np.hstack(own)) for own in scores])

"""The within-site model: what holds at every site once that site's own level is set aside.

A generalist that is trained on all rows mistakes the sites' levels for effects of the columns. If
large shops charge more, it learns that a high price sells more. This model does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logit

from .._data import DECIMALS, Classes, Dataset
from .._util import Array, People
from .content_model import ContentModel
from .zoo import Examples, Held, Trees, boost, cores_of, held, with_content

_OBJECTIVES = {"identity": "l2", "log": "poisson", "logit": "cross_entropy"}
_SETTINGS = {"num_leaves": 15, "lambda_l2": 1.0, "max_bin": 127, "poisson_max_delta_step": 0.3}
_ROUGH_ROUNDS, _ROUGH_RATE = 12, 0.3
# Patterns use the leaves of only this many first trees, which hold the strongest effects.
_PATTERN_TREES, _MOST_PATTERNS = 12, 8
# A site's departure in a leaf is shrunk towards 0, as if this many more rows showed none.
_SHRINKING_ROWS = 20


@dataclass(frozen=True)
class WithinSites:
    """The model `offset` plus `unit` times the trees' raw score, on the scale of the `link`.

    `patterns` is (trees, leaves, patterns), for the first few trees.
    They are the principal components of how the known sites depart from this model, leaf by leaf.
    Like the generalist, it reads the answer of any `content` model.
    """

    link: str
    trees: Trees | Held
    offset: float
    unit: float
    patterns: Array
    content: ContentModel | None = None

    labels: ClassVar[tuple[Any, ...]] = ()

    @classmethod
    def fit(
        cls, link: str, rows: Examples, dates: Sequence[int], rounds: int, rate: float
    ) -> "WithinSites":
        """The model of the last column of the targets. `dates` are coordinates."""
        X, y, weights, sites = rows.X, rows.targets[:, -1], rows.weights, rows.sites
        centre = float(np.average(y, weights=weights))
        offset, unit = 0.0, 1.0
        # Rounded, so that the trees are the same in any unit of the target.
        if link == "identity":
            offset, unit = centre, float(y.std()) or 1.0
            y = ((y - centre) / unit).round(DECIMALS)
        elif link == "log":
            offset, y = float(np.log(centre)), (y / centre).round(DECIMALS + 3)
        settings: dict[str, Any] = _SETTINGS | {"objective": _OBJECTIVES[link]}
        settings |= {"min_data_in_leaf": int(np.clip(len(X) // 20, 2, 20)), "people": rows.people}

        def grown(X: Array, raw: Array, rounds: int, rate: float) -> Trees:
            """Trees on top of the level that each site has beside these raw scores."""
            start = _levels(link, y, raw, weights, sites)[sites]
            return boost(X, y, 0, rounds, weights, start=start, learning_rate=rate, **settings)

        # A site's level depends on its rows' columns too, so a rough model is fitted first.
        rough = _raw(grown(X, 0 * y, _ROUGH_ROUNDS, _ROUGH_RATE), link, X)
        trees = held(lambda clip: grown(clip(X), rough, rounds, rate), X, dates, rows.people)
        raw = _raw(trees, link, X)
        start = _levels(link, y, raw, weights, sites)
        expected = _expected(link, raw + start[sites])
        curvature = {"identity": 1.0, "log": expected, "logit": expected * (1 - expected)}[link]
        patterns = _patterns(
            _leaves(trees, X), sites, weights * (y - expected), weights * curvature, rows.people
        )
        return cls(link, trees, offset + unit * float(start.mean()), unit, unit * patterns)

    def predict(self, data: Dataset, classes: Classes | None, decide: bool = False) -> Array:
        """The model's output and then the value of each pattern, as (rows, 1 + patterns)."""
        return self.of_inputs(with_content(self.content, data))

    def of_inputs(self, X: Array) -> Array:
        leaves = _leaves(self.trees, X)
        patterns = self.patterns[np.arange(leaves.shape[1]), leaves].mean(axis=1)
        return np.column_stack([self.offset + self.unit * _raw(self.trees, self.link, X), patterns])

    def scaled(self, factor: float) -> "WithinSites":
        """The model of a target that is multiplied by `factor`. Under the log link, that adds."""
        if self.link == "log":
            return replace(self, offset=self.offset + float(np.log(factor)))
        offset, unit = factor * self.offset, factor * self.unit
        return replace(self, offset=offset, unit=unit, patterns=factor * self.patterns)


def _raw(trees: Trees | Held, link: str, X: Array) -> Array:
    outputs = trees(X)[:, 0]
    if link == "logit":
        return logit(outputs.clip(1e-12, 1 - 1e-12))
    return np.log(outputs) if link == "log" else outputs


def _expected(link: str, raw: Array) -> Array:
    return raw if link == "identity" else np.exp(raw) if link == "log" else expit(raw)


def _levels(link: str, y: Array, raw: Array, weights: Array, sites: Array) -> Array:
    """Each site's intercept on top of the raw scores. One pseudo-row keeps a logarithm finite."""
    counts, totals = np.bincount(sites, weights), np.bincount(sites, weights * y)
    usual = totals.sum() / counts.sum()
    if link == "identity":
        return (totals - np.bincount(sites, weights * raw)) / counts
    if link == "log":
        return np.log((totals + usual) / (np.bincount(sites, weights * np.exp(raw)) + 1))
    shares = np.clip((totals + usual) / (counts + 1), 1e-6, 1 - 1e-6)
    levels = logit(shares)
    for _ in range(4):
        expected = np.bincount(sites, weights * expit(raw + levels[sites])) / counts
        levels += logit(shares) - logit(np.clip(expected, 1e-6, 1 - 1e-6))
    return levels


def _leaves(trees: Trees | Held, X: Array) -> Array:
    booster, X = cores_of(trees)[-1].booster, trees.clipped(X) if isinstance(trees, Held) else X
    leaves = booster.predict(X, num_iteration=_PATTERN_TREES, pred_leaf=True, num_threads=1)
    return leaves.reshape(len(X), -1)


def _patterns(
    leaves: Array, sites: Array, errors: Array, curvatures: Array, people: People
) -> Array:
    """The principal components, across sites, of one Newton step for each site in each leaf."""
    shape = sites.max() + 1, leaves.shape[1], int(_SETTINGS["num_leaves"])
    cells = np.ravel_multi_index((sites[:, None], np.arange(shape[1]), leaves), shape).ravel()
    totals, sizes = (
        np.bincount(cells, np.repeat(values, shape[1]), np.prod(shape)).reshape(shape[0], -1)
        for values in (errors, curvatures)
    )
    # The components can be taken apart by site, so a site's step needs enough people of its own.
    n_people = people[np.repeat(np.arange(len(sites)), shape[1])].in_each(cells, totals.size)
    totals[n_people.reshape(totals.shape) < people.least] = 0.0
    usual = np.bincount(sites, curvatures) / np.bincount(sites)
    steps = totals / (sizes + _SHRINKING_ROWS * usual[:, None] + 1e-12) / np.sqrt(shape[0])
    mixes = np.linalg.svd(steps * np.sqrt(sizes.sum(axis=0)), full_matrices=False)[0]
    return (steps.T @ mixes[:, :_MOST_PATTERNS]).reshape(*shape[1:], -1)

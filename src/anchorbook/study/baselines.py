"""The methods that the library does not offer: the paper's baselines, and a sceptic's."""

from collections.abc import Sequence

import numpy as np

from anchorware import RKME, Market, MarketView
from anchorware._data import Classes, Dataset, Schema
from anchorware._model import train
from anchorware._select import convex_weights
from anchorware.core.searches import Keep
from anchorware.core.simplex import project

from ..evaluation.plain_rivals import local_outputs
from ..evaluation.scenario import Trial
from ..insides import spec_distances
from .markets import Study
from .reuse import reuser_of


def _by_spec(view: MarketView) -> dict[RKME, list[str]]:
    sharing: dict[RKME, list[str]] = {}
    for name in view.names:
        sharing.setdefault(view.spec(name), []).append(name)
    return sharing


def rkme_task(view: MarketView, user: RKME) -> list[str]:
    """The learnwares with the nearest specification. They tie, so one is taken at random."""
    sharing = _by_spec(view)
    return sharing[min(sharing, key=user.distance)]


def rkme_instance(view: MarketView, user: RKME, market: Market) -> dict[str, float]:
    """The mixture of all specifications nearest to the user's: each learnware's part's weight."""
    sharing = _by_spec(view)
    norms = np.array([spec.inner(spec) for spec in sharing])
    distances = spec_distances(market, [names[0] for names in sharing.values()])
    gram = (norms + norms[:, None] - distances**2) / 2
    cross = np.array([user.inner(spec) for spec in sharing])
    parts = zip(sharing.values(), project(gram, cross, user.inner(user)).weights, strict=True)
    return {name: float(weight) for names, weight in parts if weight > 0 for name in names}


def random_subset(view: MarketView, size: int, k: int, U: float, seed: int) -> list[str]:
    """The best k by Eq. 4 among as many random learnwares as the anchors examined."""
    subset = np.random.default_rng(seed).permutation(view.names)[:size].tolist()
    return Keep(k).of(subset, lambda name: view.score(name, U))


def mean_loss(trial: Trial[Study], names: Sequence[str]) -> float:
    return trial.loss(reuser_of(trial).outputs(names).mean(axis=0))


def stack_loss(trial: Trial[Study], view: MarketView, names: Sequence[str]) -> float:
    weights = convex_weights(np.array([view.outputs(name) for name in names]), view.targets)
    used = np.flatnonzero(weights)
    outputs = reuser_of(trial).outputs([names[i] for i in used])
    return trial.loss(np.tensordot(weights[used], outputs, 1))


def local_losses(trial: Trial[Study]) -> dict[str, float]:
    """Methods that see the user's labelled rows alone."""
    schema, y = Schema.of(trial.X), trial.y  # scaled with no help from the market
    known, test = Dataset.read(schema, trial.X).X, Dataset.read(schema, trial.X_test).X
    if trial.classes is not None:
        seen = Classes(y)
        scratch = train("lightgbm", 0, known, seen.columns(y), len(seen), 0).of_inputs(test)
        predictions = seen.labels[scratch.argmax(axis=1)]
    else:
        predictions = train("lightgbm", 0, known, y, 0, 0).of_inputs(test)[:, 0]
    return {
        "From-scratch": trial.loss(trial.as_targets(predictions)),
        "Constant": trial.loss(np.tile(trial.as_targets(y).mean(axis=0), (len(test), 1))),
        "Ridge": trial.loss(local_outputs(trial.classes, known, test, y, "ridge")),
        "Forest": trial.loss(local_outputs(trial.classes, known, test, y, "forest")),
    }

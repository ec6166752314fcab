"""Models of a site's labelled rows alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._data import Classes
from .._util import Array
from .zoo import Core, Network, Trained, boost, standardise_target

_ROWS_A_LEAF = 100
# From the rows, their targets or class codes, the number of classes or 0, a seed and any weights.
Trainer = Callable[[Array, Array, int, int, Array | None], Core]


def fit_local(
    train: Trainer,
    X: Array,
    targets: Array,
    classes: Classes | None,
    seed: int,
    weights: Array | None,
) -> Trained:
    """A model from this trainer. Of the `classes`, it knows those that the targets have."""
    if classes is None:
        y, mean, deviation = standardise_target(targets[:, 0])
        scale, labels = (mean, deviation, -np.inf, np.inf), []
    else:
        seen, y = np.unique(targets.argmax(axis=1), return_inverse=True)
        scale, labels = None, list(classes.labels[seen])
    if np.ptp(y) == 0:
        core: Core = Network([(np.zeros((X.shape[1], 1)), np.ones(1) * len(labels))], False)
    else:
        weights = None if weights is None else weights / weights.mean()
        core = train(X, y, len(labels), seed, weights)
    return Trained.around(core, scale, labels)


def small_trees(X: Array, y: Array, n_classes: int, seed: int, weights: Array | None) -> Core:
    settings: dict[str, Any] = {
        "num_leaves": int(np.clip(len(y) // _ROWS_A_LEAF, 4, 31)),
        "min_data_in_leaf": 5,
        "min_data_in_bin": 1,
        "lambda_l2": 1.0,
    }
    return boost(X, y, n_classes, 60, weights, learning_rate=0.1, seed=seed, **settings)


local_trees = partial(fit_local, small_trees)

"""Ridge regression, a forest and LightGBM, as a user would train them on a few labelled rows."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from anchorware._model import Core, Trainer, linear_network, small_trees
from anchorware._util import Array

_PENALTIES = np.logspace(-3, 3, 13)
_N_TREES = 100


def forest(
    X: Array, y: Array, classify: bool, seed: int, weights: Array | None, **settings: Any
) -> Core:
    """The trees of scikit-learn's random forest with these settings, in a third of the time.

    On a few labelled rows, its forest spends most of that on copying and checking settings.
    """
    from sklearn import config_context
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    rng, X, trees = np.random.RandomState(seed), X.astype(np.float32), []
    kind = DecisionTreeClassifier if classify else DecisionTreeRegressor
    model = kind(random_state=rng, **settings)
    shares = None if weights is None else weights / weights.sum()
    with config_context(skip_parameter_validation=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # few rows
        for own_seed in rng.randint(np.iinfo(np.int32).max, size=_N_TREES):
            rng.seed(own_seed)
            counts = np.bincount(rng.choice(len(X), len(X), p=shares), minlength=len(X))
            rng.seed(own_seed)
            trees.append(model.fit(X, y, counts.astype(float), check_input=False).tree_)
    return partial(_averaged, trees)


def _averaged(trees: list[Any], X: Array) -> Array:
    X = np.ascontiguousarray(X, np.float32)  # the precision that they were fitted in
    return sum((tree.predict(X).reshape(len(X), -1) for tree in trees), np.zeros(1)) / len(trees)


def _ridge(X: Array, y: Array, n_classes: int, seed: int, weights: Array | None) -> Core:
    from sklearn.linear_model import LogisticRegression, RidgeCV

    return linear_network(
        LogisticRegression(max_iter=200) if n_classes else RidgeCV(_PENALTIES), X, y, weights
    )


def _forest(X: Array, y: Array, n_classes: int, seed: int, weights: Array | None) -> Core:
    if n_classes:
        return forest(X, y, True, seed, weights, max_features="sqrt")
    return forest(X, y, False, seed, weights, min_samples_leaf=2, max_features=0.7)


KINDS: dict[str, Trainer] = {"ridge": _ridge, "forest": _forest, "lightgbm": small_trees}

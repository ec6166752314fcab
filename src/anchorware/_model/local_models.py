"""Models that a user could train with no market: ridge, a forest and LightGBM."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import Classes
from .._util import Array
from .zoo import Core, Network, Trained, boost, linear_network, standardise_target

_PENALTIES = np.logspace(-3, 3, 13)
_ROWS_A_LEAF, _N_TREES = 100, 100


@dataclass(frozen=True)
class Forest:
    """A random forest in plain arrays, so that a saved one loads under any scikit-learn version.

    A row goes to `branches[node, 1]` if its feature is over the threshold. A leaf leads to itself.
    """

    roots: Array
    branches: Array
    features: Array
    thresholds: Array
    values: Array
    depth: int

    @classmethod
    def grown(
        cls, X: Array, y: Array, classify: bool, seed: int, weights: Array | None, **settings: Any
    ) -> "Forest":
        """The trees of scikit-learn's random forest with these settings, in a third of the time.

        On a few labelled rows, its forest spends most of that on copying and checking settings.
        """
        from sklearn import config_context
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        rng, X, trees = np.random.RandomState(seed), X.astype(np.float32), []
        model = (DecisionTreeClassifier if classify else DecisionTreeRegressor)(
            random_state=rng, **settings
        )
        shares = None if weights is None else weights / weights.sum()
        with config_context(skip_parameter_validation=True), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # few rows
            for own_seed in rng.randint(np.iinfo(np.int32).max, size=_N_TREES):
                rng.seed(own_seed)
                counts = np.bincount(rng.choice(len(X), len(X), p=shares), minlength=len(X))
                rng.seed(own_seed)
                trees.append(model.fit(X, y, counts.astype(float), check_input=False).tree_)
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        left, right, features, thresholds, values = (
            np.concatenate([getattr(tree, part) for tree in trees])
            for part in ("children_left", "children_right", "feature", "threshold", "value")
        )
        onward = np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None]
        branches = np.where(left[:, None] < 0, np.arange(len(left))[:, None], onward)
        depth = max(tree.max_depth for tree in trees)
        return cls(
            roots, branches, features.clip(0), thresholds, values.reshape(len(left), -1), depth
        )

    def __call__(self, X: Array) -> Array:
        X, rows = X.astype(np.float32), np.arange(len(X))  # the precision that it was fitted in
        nodes = np.repeat(self.roots[:, None], len(X), axis=1)
        for _ in range(self.depth):
            over = X[rows, self.features[nodes]] > self.thresholds[nodes]
            nodes = self.branches[nodes, over.astype(int)]
        return sum((self.values[leaves] for leaves in nodes), np.zeros(1)) / len(nodes)


def fit_local(
    kind: str, X: Array, targets: Array, classes: Classes | None, seed: int, weights: Array | None
) -> Trained:
    """A model of one of KINDS. Of the `classes`, it knows those that the targets have."""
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
        core = KINDS[kind](X, y, len(labels), seed, weights)
    return Trained.around(core, scale, labels)


def _ridge(X: Array, y: Array, n_classes: int, seed: int, weights: Array | None) -> Core:
    from sklearn.linear_model import LogisticRegression, RidgeCV

    return linear_network(
        LogisticRegression(max_iter=200) if n_classes else RidgeCV(_PENALTIES), X, y, weights
    )


def _forest(X: Array, y: Array, n_classes: int, seed: int, weights: Array | None) -> Core:
    if n_classes:
        return Forest.grown(X, y, True, seed, weights, max_features="sqrt")
    return Forest.grown(X, y, False, seed, weights, min_samples_leaf=2, max_features=0.7)


def _lightgbm(X: Array, y: Array, n_classes: int, seed: int, weights: Array | None) -> Core:
    settings: dict[str, Any] = {
        "num_leaves": int(np.clip(len(y) // _ROWS_A_LEAF, 4, 31)),
        "min_data_in_leaf": 5,
        "min_data_in_bin": 1,
        "lambda_l2": 1.0,
    }
    return boost(X, y, n_classes, 60, weights, learning_rate=0.1, seed=seed, **settings)


KINDS: dict[str, Callable[[Array, Array, int, int, Array | None], Core]] = {
    "ridge": _ridge,
    "forest": _forest,
    "lightgbm": _lightgbm,
}

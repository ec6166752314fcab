"""The model that a user could train with no market: the best of three, by cross-validation."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arrays import Array
from ._zoo import Core, Network, boost, linear_network

_PENALTIES = np.logspace(-3, 3, 13)


@dataclass(frozen=True)
class Forest:
    estimator: Any

    def __call__(self, X: Array) -> Array:
        predict = getattr(self.estimator, "predict_proba", self.estimator.predict)
        return predict(X).reshape(len(X), -1)


@dataclass(frozen=True)
class LocalModel:
    """A core that fills the columns of the classes that it saw, or the one for regression."""

    core: Core
    columns: Array
    width: int

    def __call__(self, X: Array) -> Array:
        outputs = np.zeros((len(X), self.width))
        outputs[:, self.columns] = self.core(X)
        return outputs


def fit_local(kind: str, X: Array, targets: Array, classify: bool, seed: int) -> LocalModel:
    columns, y = np.zeros(1, int), targets[:, 0]
    if classify:
        columns, y = np.unique(targets.argmax(axis=1), return_inverse=True)
    if np.ptp(y) == 0:
        level = np.array([1.0 if classify else y[0]])
        core: Core = Network([(np.zeros((X.shape[1], 1)), level)], classify=False)
    else:
        core = KINDS[kind](X, y, len(columns) if classify else 0, seed)
    return LocalModel(core, columns, targets.shape[1])


def _ridge(X: Array, y: Array, n_classes: int, seed: int) -> Core:
    from sklearn.linear_model import LogisticRegression, RidgeCV

    return linear_network(
        LogisticRegression(max_iter=200) if n_classes else RidgeCV(_PENALTIES), X, y
    )


def _forest(X: Array, y: Array, n_classes: int, seed: int) -> Core:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    if n_classes:
        forest = RandomForestClassifier(100, random_state=seed)
    else:
        forest = RandomForestRegressor(100, min_samples_leaf=2, max_features=0.7, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # few rows, not misuse
        return Forest(forest.fit(X, y))


def _lightgbm(X: Array, y: Array, n_classes: int, seed: int) -> Core:
    settings: dict[str, Any] = {
        "num_leaves": 4,
        "min_data_in_leaf": 5,
        "min_data_in_bin": 1,
        "lambda_l2": 1.0,
    }
    return boost(X, y, n_classes, 60, learning_rate=0.08, seed=seed, **settings)


KINDS: dict[str, Callable[[Array, Array, int, int], Core]] = {
    "ridge": _ridge,
    "forest": _forest,
    "lightgbm": _lightgbm,
}

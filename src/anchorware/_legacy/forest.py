"""The random forest that a predictor of an earlier format may hold as a helper."""

from dataclasses import dataclass

import numpy as np

from .._util import Array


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

    def __call__(self, X: Array) -> Array:
        X, rows = X.astype(np.float32), np.arange(len(X))  # the precision that it was fitted in
        nodes = np.repeat(self.roots[:, None], len(X), axis=1)
        for _ in range(self.depth):
            over = X[rows, self.features[nodes]] > self.thresholds[nodes]
            nodes = self.branches[nodes, over.astype(int)]
        return sum((self.values[leaves] for leaves in nodes), np.zeros(1)) / len(nodes)

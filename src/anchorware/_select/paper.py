"""The anchor paper's searches of a market: the core's, given a cached score of each learnware."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._util import Array
from ..core import RKME
from ..core.divergences import balance
from ..core.scoring import projection_of
from ..core.searches import Keep, certified, through_anchors
from ..core.simplex import Projection
from .gates import PartialSpec, coordinates_of
from .routing import Routed
from .view import View


class Scorer:
    """Scores learnwares on one user's labelled rows, by Eq. 2 and Eq. 4."""

    def __init__(self, view: View) -> None:
        self.view = view
        self._grams: dict[bytes, Array] = {}
        self._projections: dict[tuple[str, str], Projection] = {}

    def projection(self, name: str) -> Projection:
        """The solution of Eq. 2, found once for all learnwares that share a specification."""
        spec, key = self.view.spec(name), self.view.catalogue[name].spec_id
        if key not in self._projections:
            X, coordinates = self.view.data.labelled.X, coordinates_of(spec)
            X = np.ascontiguousarray(X[:, coordinates]) if isinstance(spec, PartialSpec) else X
            self._projections[key] = projection_of(spec, X, partial(self._gram, spec, X))
        return self._projections[key]

    def _gram(self, spec: RKME, X: Array) -> Array:
        if (layout := coordinates_of(spec).tobytes()) not in self._grams:
            self._grams[layout] = spec.gram(X, X)
        return self._grams[layout]

    def reweighted_loss(self, name: str) -> float:
        """The reweighted loss, sum_n w_n loss(f(x_n), y_n), with the weights w of Eq. 2."""
        return self.score(name, U=0.0)

    def score(self, name: str, U: float) -> float:
        """The score of Eq. 4, or infinity if the model fails."""
        best = self.projection(name)
        return best.score(self.view.row_losses(name), U) if self.view.works(name) else np.inf

    def balanced_U(self) -> float:
        """The default U, set from the top anchors alone so that every method can afford it."""
        anchors = [node.anchor for node in self.view.catalogue.root.children]
        return balance(
            np.array([self.projection(name).distance for name in anchors]),
            np.array([self.reweighted_loss(name) for name in anchors]),
        )

    def table(self, names: Sequence[str], U: float | None) -> pd.DataFrame:
        """Each learnware's plain loss and, given U, its score with both terms."""
        table = self.view.table(names)
        if U is not None:
            table.insert(1, "score", [self.score(name, U) for name in names])
            table.insert(2, "distance", [self.projection(name).distance for name in names])
            table.insert(3, "reweighted_loss", [self.reweighted_loss(name) for name in names])
        return table


def identify(
    scorer: Scorer, method: str, options: Mapping[str, Any]
) -> tuple[list[str], float | None]:
    """The learnwares that one of the paper's methods keeps, best first, and any U that it used.

    - "one-best" keeps the learnware with the lowest unweighted loss in the best anchor's cluster.
    - "validate" keeps those with the lowest unweighted loss, among all of them.
    - "anchor" (Algorithm 1) keeps the best scores among the anchors and the best anchors' clusters.
    - "anchors-only" keeps the top-level anchors with the best scores.
    - "traversal" and "certified" keep those with the best scores (Eq. 4), among all of them.
    """
    view, catalogue, n_open = scorer.view, scorer.view.catalogue, options.get("n_open")
    if method == "one-best":
        return through_anchors(catalogue.root, view.mean_loss, Keep(1), n_open or 1), None
    limits = options.get("k"), options.get("threshold")
    keep = Keep(*limits)
    if "per_cluster" in options:
        keep = Keep(*limits, options["per_cluster"], lambda name: catalogue.path(name)[-1])
    if method == "validate":
        return keep.of(catalogue.names(), view.mean_loss), None

    U = options["U"] if "U" in options else scorer.balanced_U()
    score = partial(scorer.score, U=U)
    if method == "anchor":
        return through_anchors(catalogue.root, score, keep, n_open), U
    # The tree's radii hold only for the whole market in its own columns. Any other is traversed.
    if method == "certified" and view.is_whole and view.is_as_built:
        return certified(catalogue.root, scorer.projection, score, U, keep), U
    if method == "anchors-only":
        return keep.of([node.anchor for node in catalogue.root.children], score), U
    return keep.of(catalogue.names(), score), U


def reused(view: View, names: list[str], seed: int) -> Routed:
    """These learnwares under the paper's selector. Only their classes and the user's are shown."""
    selecting = Routed.selecting([view.spec(name) for name in names], view.schema, seed)
    models, classes = [view.model(name) for name in names], view.classes
    labels = [*view.data.y, *(label for model in models for label in model.labels)]
    shown = np.zeros(1, int) if classes is None else np.unique(classes.columns(labels))
    schema = view.to_predict_with(view.schema)
    return Routed(schema, view.roles, names, models, classes, shown, *selecting)

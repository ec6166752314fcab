"""Eq. 4, on the user's side: every specification read and every model run passes through here."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from .._encoding import LOSSES, Classes, Rows, as_targets
from .._index import Store, balance
from .._maths import RKME, Projection, gram_to_reweight
from .._models import Generalist, Model, ModelError, Space
from .._util import Array


class Examination:
    """One user's view of a market. It does each piece of work once, and so counts it.

    `rows` are the labelled ones, of which there may be none. Models also run on `unlabelled`.
    """

    def __init__(
        self,
        space: Space,
        store: Store,
        rows: Rows,
        y: Array,
        loss: str,
        unlabelled: Sequence[Rows] = (),
    ) -> None:
        self.space, self.store, self.rows, self.y, self.loss = space, store, rows, y, loss
        self.all_rows = [part for part in (rows, *unlabelled) if len(part)]
        self.specs_read: set[str] = set()
        self.models_run: dict[str, Array] = {}
        self.ran_generalist = False
        self.skipped: dict[str, str] = {}
        self._projections: dict[str, Projection] = {}
        self._losses: dict[str, Array] = {}

    @cached_property
    def classes(self) -> Classes | None:
        return Classes([*self.y, *self.store.labels]) if self.space.classify else None

    @cached_property
    def targets(self) -> Array:
        """The labels in the shape of a model's outputs: (rows, 1), or (rows, classes)."""
        return as_targets(self.y, self.classes)

    def spec(self, name: str) -> RKME:
        spec = self.store.spec(name)
        self.specs_read.add(spec._key)
        return spec

    def outputs(self, name: str) -> Array:
        return self.outputs_on_all(name)[: len(self.rows)]

    def outputs_on_all(self, name: str) -> Array:
        """On the labelled rows, then the unlabelled ones."""
        if name not in self.models_run:
            try:
                self.models_run[name] = self._run(self.store.model(name))
            except ModelError as error:
                self.skipped[name] = str(error)
                self.models_run[name] = np.full(self.targets.shape, np.nan)
        return self.models_run[name]

    def generalist(self) -> Generalist | None:
        return None if self.store.generalist is None else self.store.generalist.content

    def generalist_outputs(self) -> Array:
        assert self.store.generalist is not None
        self.ran_generalist = True
        return self._run(self.store.generalist.content.model)

    def works(self, name: str) -> bool:
        self.outputs(name)
        return name not in self.skipped

    def row_losses(self, name: str) -> Array:
        if name not in self._losses:
            self._losses[name] = LOSSES[self.loss](self.outputs(name), self.targets)
        return self._losses[name]

    def mean_loss(self, name: str) -> float:
        if not self.works(name):
            return np.inf
        return float(self.row_losses(name).mean()) if len(self.rows) else np.nan

    def projection(self, name: str) -> Projection:
        """Eq. 2, solved once for all the learnwares that share a specification."""
        spec = self.spec(name)
        if spec._key not in self._projections:
            self._projections[spec._key] = spec._project(self.rows.encoded, self._gram)
        return self._projections[spec._key]

    def reweighted_loss(self, name: str) -> float:
        """sum_n w_n loss(f(x_n), y_n), with the weights w of Eq. 2."""
        if not self.works(name):
            return np.inf
        return float(self.projection(name).weights @ self.row_losses(name))

    def score(self, name: str, U: float) -> float:
        """h = U |mu - sum_n w_n k(x_n, .)| + sum_n w_n loss(f(x_n), y_n)."""
        return U * self.projection(name).distance + self.reweighted_loss(name)

    def balanced_U(self) -> float:
        """U from the top anchors alone, so that every method can afford the same value."""
        anchors = [node.anchor for node in self.store.root.children]
        return balance(
            np.array([self.reweighted_loss(name) for name in anchors]),
            np.array([self.projection(name).distance for name in anchors]),
        )

    def table(self, names: Sequence[str], U: float | None) -> pd.DataFrame:
        """Each learnware's plain loss and, given U, its score with both terms."""
        columns: dict[str, object] = {"name": pd.Series(names, dtype=str)}
        if U is not None:
            columns["score"] = [self.score(name, U) for name in names]
            columns["distance"] = [self.projection(name).distance for name in names]
            columns["reweighted_loss"] = [self.reweighted_loss(name) for name in names]
        columns["loss"] = [self.mean_loss(name) for name in names]
        return pd.DataFrame(columns)

    def _run(self, model: Model) -> Array:
        return np.concatenate([model.run(rows, self.classes) for rows in self.all_rows])

    @cached_property
    def _gram(self) -> Array:
        return gram_to_reweight(self.rows.encoded, self.space.gamma)

"""The paper's way to reuse learnwares: a selector, trained on their specifications, mixes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import ClassVar

import numpy as np

from .._data import Category, Classes, Dataset, Roles, Schema
from .._model import Failures, Model, Trees, run_all
from .._util import Array
from ..core import RKME
from ..core.selector import distinct_specs, imitation, shares, train
from .gates import PartialSpec, on_common_coordinates
from .mixture_weights import with_failures_filled

_imitation = lru_cache(maxsize=512)(imitation)


@lru_cache(maxsize=32)
def selector_for(
    specs: tuple[RKME, ...], priors: tuple[float, ...] | None, schema: Schema, seed: int
) -> Trees:
    """A classifier of which specification a row comes from. It learns from valid rows only."""
    return Trees(train([_imitation(spec, seed) for spec in specs], seed, priors, schema.snap))


@dataclass(frozen=True)
class Routed:
    """Models with a selector, which routes rows for classification, and weights for regression.

    Models that share a specification cannot be told apart by their inputs, so they form one class
    of the selector and share its vote equally. It reads the `coordinates` that all specifications
    have. Of the outputs' columns, which follow `classes`, only those at `shown` are returned.
    """

    schema: Schema
    roles: Roles
    names: list[str]
    models: list[Model]
    classes: Classes | None
    shown: Array
    class_of: Array
    # This may be a function that trains it, so that a search that never predicts pays nothing.
    selector: partial[Trees] | Trees | None = None
    coordinates: Array | None = None

    categories: ClassVar[tuple[Category, ...]] = ()

    @classmethod
    def alone(cls, schema: Schema, roles: Roles, name: str, model: Model) -> "Routed":
        classes, shown = Classes(model.labels) or None, np.arange(len(model.labels) or 1)
        return cls(schema, roles, [name], [model], classes, shown, np.zeros(1, int))

    @staticmethod
    def selecting(
        specs: Sequence[RKME], schema: Schema, seed: int, priors: Mapping[RKME, float] | None = None
    ) -> tuple[Array, partial[Trees] | None, Array | None]:
        """The last three fields for models with these specifications, which `priors` may weight."""
        coordinates = None
        if specs and isinstance(specs[0], PartialSpec):
            coordinates, plain = on_common_coordinates(specs)
            if not plain:
                return np.zeros(len(specs), int), None, None
            common = [column.name for column, at in schema.places if at.start in coordinates]
            specs, schema = plain, schema.only(common)
        distinct, class_of = distinct_specs(specs)
        weights = None if priors is None else tuple(priors[spec] for spec in distinct)
        later = partial(selector_for, distinct, weights, schema, seed)
        return class_of, later if len(distinct) > 1 else None, coordinates

    @property
    def labels(self) -> Array | None:
        return None if self.classes is None else self.classes.labels[self.shown]

    @property
    def n_models(self) -> int:
        return len(self.models)

    @cached_property
    def trees(self) -> Trees | None:
        return self.selector() if isinstance(self.selector, partial) else self.selector

    def outputs(self, data: Dataset, failures: Failures, decide: bool = False) -> Array:
        if not self.models:
            raise ValueError(
                "The search kept no learnware, so there is nothing to predict with. "
                "`examined` lists the scores and `skipped` the models that failed."
            )
        outputs = run_all(self.names, self.models, data, self.classes, decide, failures)
        return self.combine(outputs, data.X)[:, self.shown]

    def combine(self, outputs: Array, X: Array) -> Array:
        """Mix outputs of shape (models, rows, columns) into one of shape (rows, columns)."""
        X = X if self.coordinates is None else X[:, self.coordinates]
        posterior = np.ones((len(X), 1)) if self.trees is None else self.trees(X)
        outputs = with_failures_filled(outputs, np.log(posterior.T[self.class_of] + 1e-300))
        weights = shares(posterior, self.class_of, route=self.classes is not None)
        return np.einsum("nm,mnk->nk", weights, outputs)

"""Wrappers that fit a model to another site's columns and unit, so that no later code need know."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._data import Classes, Dataset, Schema
from .._util import Array
from ..core import RKME
from .protocol import Model

# A hundred reduced points estimate a covariance only roughly, so it gets a ridge.
_RIDGE = 0.05
# Specifications to impute from, each with the schema of its points and a weight.
Sources = Sequence[tuple[RKME, Schema, float]]


@dataclass(frozen=True)
class Wrapper:
    model: Model

    @property
    def labels(self) -> tuple[Any, ...]:
        return self.model.labels


@dataclass(frozen=True)
class Scaled(Wrapper):
    """A regression model, with its outputs times `factor`. One as large as `reach` is a failure."""

    factor: float = 1.0
    reach: float = np.inf

    def predict(self, data: Dataset, classes: Classes | None, decide: bool = False) -> Array:
        outputs = self.model.predict(data, classes, decide)
        return np.where(np.abs(outputs) < self.reach, self.factor * outputs, np.nan)


@dataclass(frozen=True)
class Recoded(Wrapper):
    """A model that reads rows in its own `schema`. A column that they lack is a missing value."""

    schema: Schema

    def predict(self, data: Dataset, classes: Classes | None, decide: bool = False) -> Array:
        return self.model.predict(data.coded_as(self.schema), classes, decide)


@dataclass(frozen=True)
class Imputed(Wrapper):
    """A model that reads rows in its own `schema`, with the columns that they lack imputed.

    The coordinates `known` come from the rows. The others get their conditional mean, ``offset +
    known @ matrix``, clipped to `low` and `high`. `mapped` is as from `mapped_coordinates`.
    """

    schema: Schema
    mapped: Array
    known: Array
    matrix: Array
    offset: Array
    low: Array
    high: Array

    @classmethod
    def of(
        cls, model: Model, own: Schema, known: Array, mapped: Array, sources: Sources
    ) -> "Imputed":
        mean, covariance, low, high = moments_of(own, sources)
        among = covariance[np.ix_(known, known)] + _RIDGE * np.eye(len(known))
        matrix = np.linalg.solve(among, covariance[known])
        return cls(model, own, mapped, known, matrix, mean - mean[known] @ matrix, low, high)

    def predict(self, data: Dataset, classes: Classes | None, decide: bool = False) -> Array:
        return self.model.predict(self.filled(data), classes, decide)

    def filled(self, data: Dataset) -> Dataset:
        given = data.coded_as(self.schema).X.copy()
        given[:, self.mapped[0]] = data.X[:, self.mapped[1]]
        known = given[:, self.known]
        X = self.schema.snap((self.offset + known @ self.matrix).clip(self.low, self.high))
        X[:, self.known] = known

        def frame() -> pd.DataFrame:
            table = self.schema.decode(X).set_axis(data.frame.index)
            for name in set(self.schema.names) & set(data.schema.names):
                table[name] = data.frame[name].array
            return table

        return Dataset(self.schema, X, contents=data.contents, make_frame=frame)


def reading(
    model: Model,
    own: Schema,
    given: Schema,
    sources: Sources,
    mapped: Mapping[Hashable, Hashable] = {},
) -> Model:
    """A model of the schema `own`, wrapped as far as needed to read rows of the schema `given`."""
    if own.key == given.key:
        return model
    present = set(own.names) & set(given.names)
    if len(present) == len(own.names):
        return Recoded(model, own)
    pairs = mapped_coordinates(own, given, mapped)
    places = [range(at.start, at.stop) for column, at in own.places if column.name in present]
    known = np.sort(np.concatenate([pairs[0], *places])).astype(int)
    return Imputed.of(model, own, known, pairs, sources)


def mapped_coordinates(own: Schema, given: Schema, mapped: Mapping[Hashable, Hashable]) -> Array:
    """Where each `mapped` column begins in `own`, and where its stand-in does, as (2, columns)."""
    starts = {column.name: place.start for column, place in given.places}
    pairs = [(at.start, starts[mapped[c.name]]) for c, at in own.places if c.name in mapped]
    return np.array(pairs, int).reshape(-1, 2).T


def innermost(model: Model) -> Any:
    """The model inside any wrappers."""
    return innermost(model.model) if isinstance(model, Wrapper) else model


def moments_of(schema: Schema, sources: Sources) -> tuple[Array, Array, Array, Array]:
    """The mean, covariance, minimum and maximum of the sources' points, each where it has them."""
    points = np.vstack([schema.carried(spec.points, own) for spec, own, _ in sources])
    weights = np.concatenate([share * np.maximum(spec.weights, 0) for spec, _, share in sources])
    present, known = ~np.isnan(points), np.nan_to_num(points)
    mean = weights @ known / np.maximum(weights @ present, 1e-300)
    centred = np.where(present, known - mean, 0.0)
    pair_weights = np.maximum((present.T * weights) @ present, 1e-300)
    covariance = (centred.T * weights) @ centred / pair_weights
    if not present.all():  # pairwise estimates need not be positive semi-definite
        sizes, directions = np.linalg.eigh(covariance)
        covariance = (directions * np.maximum(sizes, 0)) @ directions.T
    filled = np.where(present, known, mean)
    return mean, covariance, filled.min(axis=0), filled.max(axis=0)

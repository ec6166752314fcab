"""What every model is to the rest of the library: a function from rows to outputs."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from .._data import Classes, Dataset
from .._util import Array

NO_NUMBER = "it returned NaN, infinity or an absurdly large number"
# A model is discarded if its median output is this many times that of the median model.
_OUTLANDISH = 1e6


class ModelError(ValueError):
    """A model raised, returned something that is no prediction, or could not be loaded."""


class Model(Protocol):
    """A fitted model. A wrapper is one too, and holds the model that it wraps as `model`."""

    @property
    def labels(self) -> tuple[Any, ...]:
        """The classes that it knows, or none for regression."""

    def predict(self, data: Dataset, classes: Classes | None, decide: bool = False) -> Array:
        """One column of numbers, or a probability for each of `classes`. A failed row is NaN.

        With `decide`, a classifier's own decision threshold says which class leads. If the model
        raises, so does this, with a `ModelError`.
        """


def strictly(model: Model, data: Dataset, classes: Classes | None) -> Array:
    """A model's outputs, where failing on any row is an error."""
    outputs = model.predict(data, classes)
    if np.isnan(outputs).any():
        raise ModelError(NO_NUMBER)
    return outputs


def failure(name: str, cause: object) -> ModelError:
    """The error that tells a user which model failed. A model does not know its own name."""
    return ModelError(f"The model of learnware {name!r} failed: {cause}")


def in_classes(probabilities: Array, labels: Sequence[Any], classes: Classes) -> Array:
    """Probabilities of a model's own `labels`, with a column for each of `classes` instead."""
    outputs, columns = np.zeros((len(probabilities), len(classes))), classes.columns(labels)
    outputs[:, columns[columns >= 0]] = probabilities[:, columns >= 0]
    outputs[np.isnan(probabilities[:, 0])] = np.nan
    return outputs


def outlandish(outputs: Sequence[Array]) -> Array:
    """A mask of the regression models whose outputs are absurdly larger than most others'."""
    sizes = np.array([np.median(np.abs(each)) for each in outputs])
    positive = np.sort(sizes[sizes > 0])
    return sizes > _OUTLANDISH * (positive[(len(positive) - 1) // 2] if len(positive) else np.inf)

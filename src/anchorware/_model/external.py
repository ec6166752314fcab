"""A model that a user has fitted, of any library, behind the one protocol."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from .._data import Classes, Dataset
from .._util import Array
from . import libraries
from .inputs import Input, table_for
from .protocol import ModelError, in_classes

# If `predict` overrules a model's own probabilities, its class is put ahead by this share.
_LEAD = 0.1


@dataclass(frozen=True)
class External:
    """A user's `fitted` model, with the `inputs` that it reads, or None if it takes the whole row.

    The inputs are passed as a table, as an array if `as_array`, or as a sparse matrix if
    `as_sparse`. A torch module returns logits unless it `gives_chances` (probabilities), and any
    other model probabilities unless it `gives_logits`.
    """

    fitted: Any
    labels: tuple[Any, ...] = ()
    inputs: tuple[Input, ...] | None = None
    as_array: bool = False
    as_sparse: bool = False
    gives_chances: bool = False
    gives_logits: bool = False

    def predict(self, data: Dataset, classes: Classes | None, decide: bool = False) -> Array:
        raw = self.raw_outputs(data, classify=classes is not None)
        try:
            if classes is None:
                numbers = _with_width(raw.astype(float).reshape(len(data), -1), 1)
                return np.where(np.isfinite(numbers), numbers, np.nan)
            if raw.ndim == 1:
                return np.where(pd.isna(raw)[:, None], np.nan, classes.one_hot(raw))
            probabilities = self._probabilities(raw.astype(float), data, decide)
        except Exception as error:
            raise ModelError(error) from error
        return in_classes(probabilities, self.labels, classes)

    def raw_outputs(self, data: Dataset, classify: bool) -> Array:
        """A matrix of numbers or, from a classifier without probabilities, a vector of labels."""
        try:
            raw = np.atleast_1d(libraries.call(self.fitted, self._table(data), classify))
        except Exception as error:
            raise ModelError(error) from error
        if raw.ndim > 2 or len(raw) != len(data):
            raise ModelError(f"it returned shape {raw.shape} for {len(data)} rows")
        return raw

    def _table(self, data: Dataset) -> Any:
        given = data.given if self.inputs is None else table_for(self.inputs, data.frame)
        given = _as_array(given) if self.as_array and self.inputs is not None else given
        return csr_matrix(np.asarray(given, float)) if self.as_sparse else given

    def _probabilities(self, scores: Array, data: Dataset, decide: bool) -> Array:
        if libraries.is_torch(self.fitted):
            scores = libraries.torch_probabilities(scores, self.gives_chances)
        probabilities = libraries.as_probabilities(
            _with_width(scores, len(self.labels)), self.gives_logits
        )
        if decide and libraries.has_probabilities(self.fitted) and hasattr(self.fitted, "predict"):
            return _favouring(probabilities, libraries.decisions(self.fitted, self._table(data)))
        return probabilities


def _as_array(table: pd.DataFrame) -> Array:
    if all(dtype.kind in "iufb" for dtype in table.dtypes) and (table.dtypes.nunique() > 1):
        return table.to_numpy(float, na_value=np.nan, copy=True)  # not an array of objects
    return table.to_numpy(copy=True)


def _with_width(outputs: Array, width: int) -> Array:
    if outputs.shape[1] != width:
        raise ValueError(f"it returned {outputs.shape[1]} columns, not {width}")
    return outputs


def _favouring(probabilities: Array, decided: Array) -> Array:
    """The probabilities, changed just enough that each `decided` class leads.

    This is needed when a model's `predict` uses a tuned threshold.
    """
    is_overruled = (
        (decided >= 0) & (decided != probabilities.argmax(axis=1)) & ~np.isnan(probabilities[:, 0])
    )
    part = probabilities[is_overruled]
    is_decided = decided[is_overruled, None] == range(probabilities.shape[1])
    is_ahead = part >= part[is_decided][:, None]
    shares = is_ahead + _LEAD * is_decided
    levelled = (part * is_ahead).sum(axis=1, keepdims=True) / shares.sum(axis=1, keepdims=True)
    probabilities[is_overruled] = np.where(is_ahead, levelled * shares, part)
    return probabilities

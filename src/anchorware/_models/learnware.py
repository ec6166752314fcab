"""A learnware is a model with a specification. Here any kind of model is run the same way."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._encoding import Classes, Rows
from .._maths import RKME
from .._util import Array


class ModelError(ValueError):
    """A learnware's model raised, or returned something that is no prediction."""


class EncodedModel(ABC):
    """A model that reads kernel coordinates, so that rows are encoded once for all models."""

    @abstractmethod
    def outputs(self, encoded: Array) -> Array:
        """Predictions as one column, or probabilities with a column for each of its classes."""


@dataclass(frozen=True)
class Model:
    """A fitted model, with the classes that it knows and the columns that it reads."""

    name: str
    fitted: Any
    labels: tuple[Any, ...] = ()
    # The market's name and the model's own, for each column.
    columns: tuple[tuple[Hashable, Hashable], ...] | None = None

    def run(self, rows: Rows, classes: Classes | None) -> Array:
        """Outputs for the rows, with a column for each of `classes` or one for regression."""
        raw = self.raw_outputs(rows, classify=classes is not None)
        if classes is None:
            return raw
        if raw.ndim == 1:
            return classes.one_hot(raw)
        outputs, columns = np.zeros((len(rows), len(classes))), classes.columns(self.labels)
        outputs[:, columns[columns >= 0]] = raw[:, columns >= 0]
        return outputs

    def raw_outputs(self, rows: Rows, classify: bool) -> Array:
        """A matrix of numbers or, from a classifier without probabilities, a vector of labels."""
        try:
            raw = self._call(rows, classify)
            if raw.ndim not in (1, 2) or len(raw) != len(rows):
                raise ValueError(f"it returned shape {raw.shape} for {len(rows)} rows")
            if classify and raw.ndim == 1:
                if pd.isna(raw).any():
                    raise ValueError("it returned a missing label")
                return raw
            raw = raw.astype(float).reshape(len(rows), -1)
            width = (len(self.labels) or raw.shape[1]) if classify else 1
            if raw.shape[1] != width:
                raise ValueError(f"it returned {raw.shape[1]} columns, not {width}")
            if not np.isfinite(raw).all():
                raise ValueError("it returned NaN or infinity")
            return raw
        except Exception as error:
            raise ModelError(f"The model of learnware {self.name!r} failed: {error}") from error

    def _call(self, rows: Rows, classify: bool) -> Array:
        model = self.fitted
        if isinstance(model, EncodedModel):
            return model.outputs(rows.encoded)
        X = rows.given
        if self.columns is not None:
            ours, its = map(list, zip(*self.columns, strict=True))
            X = X[ours].set_axis(its, axis=1)
        if classify and hasattr(model, "predict_proba") and hasattr(model, "classes_"):
            return np.asarray(model.predict_proba(X))
        if is_instance(model, "torch.nn", "Module") and not hasattr(model, "predict"):
            return _run_torch(model, X, classify)
        raw = np.asarray(model.predict(X) if hasattr(model, "predict") else model(X))
        if classify and raw.ndim == 1 and is_instance(model, "lightgbm", "Booster"):
            return np.column_stack([1 - raw, raw])
        return raw[:, 0] if classify and raw.shape[1:] == (1,) else raw


@dataclass(frozen=True)
class Learnware:
    """What a developer submits. `own_loss` is its loss on rows held out from training."""

    model: Model
    spec: RKME
    own_loss: float | None = None


def trust_in(own_losses: Sequence[float | None]) -> Array:
    """Weights for models trained on the same rows: (least own loss / own loss)^4, summing to 1.

    A model whose own loss is unknown counts as much as the best.
    """
    losses = np.array([np.nan if loss is None else max(loss, 1e-300) for loss in own_losses])
    weights = np.nan_to_num((np.fmin.reduce(losses) / losses) ** 4, nan=1.0)
    return weights / weights.sum()


def is_instance(model: Any, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: a library that is not loaded made no model."""
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], name))


def _run_torch(module: Any, X: Any, classify: bool) -> Array:
    import torch

    like = next(module.parameters(), torch.empty(0))
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            outputs = module(torch.tensor(np.array(X, float, order="C")).to(like))
    finally:
        for part, training in modes:
            part.training = training
    if classify:
        logits = outputs.reshape(len(outputs), -1)
        if logits.shape[1] == 1:
            logits = torch.cat([torch.zeros_like(logits), logits], dim=1)
        outputs = logits.softmax(dim=1)
    return np.asarray(outputs.cpu().double())

"""Checking a model that a user has fitted, and recording how to call it."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from .._encoding import Encoder, Rows, find_columns
from .._maths import RKME
from .learnware import Learnware, Model
from .space import Space


def submitted(
    space: Space, name: str, fitted: Any, spec: RKME, X_train: Any, classes: Sequence[Any] | None
) -> Learnware:
    """A learnware, unless its model fails on its own reduced points."""
    if not (hasattr(fitted, "predict") or callable(fitted)):
        raise TypeError(f"A {type(fitted).__name__} has no `predict` and cannot be called.")
    model = Model(name, fitted, columns=_columns_read(space.encoder, fitted, X_train))
    own_points = space.encoder.decode(spec.points)
    if space.classify:
        model = _with_labels(model, classes, own_points)
    model.raw_outputs(own_points, classify=space.classify)
    return Learnware(model, spec)


def _columns_read(
    encoder: Encoder, fitted: Any, X_train: Any
) -> tuple[tuple[Hashable, Hashable], ...] | None:
    """The market's name and the model's for each column that it reads, if they differ at all."""
    for columns in (getattr(fitted, "feature_names_in_", ()), getattr(X_train, "columns", ())):
        if encoder.named and len(columns):
            with suppress(ValueError):
                ours = find_columns(columns, encoder.names, "The market")
                return (
                    None
                    if list(columns) == encoder.names
                    else tuple(zip(ours, columns, strict=True))
                )
    return None


def _with_labels(model: Model, classes: Sequence[Any] | None, own_points: Rows) -> Model:
    """Record which classes a classifier knows: as told, as it says, or as it shows."""
    labels = getattr(model.fitted, "classes_", None) if classes is None else classes
    if labels is None:
        raw = model.raw_outputs(own_points, classify=True)
        labels = pd.unique(raw) if raw.ndim == 1 else range(raw.shape[1])
    return replace(model, labels=tuple(labels))

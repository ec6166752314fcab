"""The ways in which a user's model may want its rows, and what its outputs then mean."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._data import Dataset, Quantity, Schema, find_columns, fold
from .._util import Array, warn
from . import libraries
from .external import External
from .inputs import Input, plain_inputs
from .protocol import ModelError

# A regression on 0 and 1 may give a probability so far below 0. Any lower, and it is a margin.
_MOST_OVERSHOOT = 0.5


def ways_to_call(
    name: str, schema: Schema, model: External, trained_on: tuple[Input, ...] | None
) -> Iterator[External]:
    """Yield the model set up for each way of passing it rows, the likeliest to work first.

    `trained_on` describes the training rows: () if they were an array, and None if unknown.
    """
    names = libraries.own_names(model.fitted)
    if libraries.are_made_up(names) and not set(names) <= set(schema.names):
        names = []
    if not (schema.named or trained_on or names):
        yield model
        return
    inputs = trained_on or plain_inputs(schema)
    if names:
        inputs = _by_own_names(name, schema, model, inputs, names)
    inputs = _with_own_categories(schema, model, inputs)
    is_torch = libraries.is_torch(model.fitted)
    takes_numbers = not names and (is_torch or hasattr(model.fitted, "n_features_in_"))
    array_first = not names and (is_torch or not trained_on and (takes_numbers or trained_on == ()))
    for as_array in (array_first, not array_first)[: 1 if names else 2]:
        yield replace(model, inputs=inputs, as_array=as_array)
    if takes_numbers:
        kinds = {c.name: c.kind for c in schema.columns if isinstance(c, Quantity)}
        numeric = tuple(each for each in inputs if kinds.get(each.name) in ("number", "boolean"))
        yield replace(model, inputs=numeric, as_array=True)
    # scikit-learn reads a Polars or Arrow table's categories as objects, with None for a gap.
    if (texts := schema.texts) and not any(each.is_closed for each in inputs):
        plain = [
            replace(i, dtype=np.dtype(object), gap=None) if i.name in texts else i for i in inputs
        ]
        yield replace(model, inputs=tuple(plain), as_array=array_first)


def _by_own_names(
    called: str, schema: Schema, model: External, inputs: tuple[Input, ...], names: list[Hashable]
) -> tuple[Input, ...]:
    by_name = {each.own_name: each for each in inputs}
    try:
        found = [by_name[name] for name in find_columns(names, by_name, "the market")]
    except ValueError as error:
        places = {fold(name): place for place, name in enumerate(by_name)}
        is_in_order = len(names) == len(inputs) and all(
            places.get(fold(name), place) == place for place, name in enumerate(names)
        )
        # LightGBM refuses some characters, so its users rename their columns for it.
        is_renamed = libraries.lightgbm_booster(model.fitted) is not None
        if not (is_in_order and (is_renamed or not schema.named)):
            raise ModelError(error) from error
        if schema.named:
            warn(
                "matched-by-position",
                f"The columns {names} of {called!r} are matched by position, and so taken to "
                f"be {list(by_name)}.",
            )
        found = list(inputs)
    return tuple(replace(each, own_name=name) for each, name in zip(found, names, strict=True))


def _with_own_categories(
    schema: Schema, model: External, inputs: tuple[Input, ...]
) -> tuple[Input, ...]:
    """The inputs with a booster's own categories, since it reads codes and not names."""
    coded = [at for at, each in enumerate(inputs) if isinstance(each.dtype, pd.CategoricalDtype)]
    likely = [coded, [at for at, each in enumerate(inputs) if each.name in schema.texts]]
    changed = list(inputs)
    for at, categories in libraries.own_categories(model.fitted, likely).items():
        if at < len(inputs) and (categories is not None or at in coded):
            dtype = inputs[at].dtype
            if categories is not None:
                dtype = pd.CategoricalDtype(categories, getattr(dtype, "ordered", False))
            changed[at] = replace(inputs[at], dtype=dtype, is_closed=True)
    return tuple(changed)


def as_classifier(model: External, points: Dataset, labels: Sequence[Any] | None) -> External:
    """The model with its labels: those given, else its `classes_`, else those its outputs show."""
    labels = getattr(model.fitted, "classes_", None) if labels is None else labels
    raw = _raw_outputs(model, points)
    if libraries.is_torch(model.fitted):
        model = replace(model, gives_chances=_are_probabilities(raw))
    elif raw.ndim == 2 and raw.dtype.kind in "iuf":
        model = replace(model, gives_logits=bool(libraries.look_like_logits(raw).any()))
        if not model.gives_logits and (raw < -_MOST_OVERSHOOT).any():
            raise ModelError(
                f"it gave the probability {np.nanmin(raw):.3g}, so its scores may be margins. "
                "Wrap it in a function that turns them into probabilities."
            )
    if labels is None and raw.ndim == 1:
        labels = pd.unique(raw[~pd.isna(raw)])
    elif labels is None:
        labels = range(max(raw.shape[1], 2))
    return replace(model, labels=tuple(labels))


def _raw_outputs(model: External, points: Dataset) -> Array:
    """A classifier's raw outputs on the points, leaving out any point that it fails on."""
    try:
        return model.raw_outputs(points, classify=True)
    except ModelError:
        parts = []
        for at in range(len(points)):
            with suppress(ModelError):
                parts.append(model.raw_outputs(points.take(slice(at, at + 1)), classify=True))
        if not parts:
            raise
        return np.concatenate(parts)


def _are_probabilities(outputs: Array) -> bool:
    outputs = outputs[~np.isnan(outputs).any(axis=1)]
    sum_to_one = outputs.shape[1] == 1 or np.allclose(outputs.sum(axis=1), 1, atol=1e-3)
    return bool(sum_to_one and ((outputs >= 0) & (outputs <= 1)).all())

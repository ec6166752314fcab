"""Checking that a user's model gives its own answers, however it is called or stored."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

import narwhals.stable.v1 as narwhals
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from .._data import Classes, Dataset, Schema, find_columns
from .._util import Array, sample_rows
from . import libraries
from .calling import as_classifier, ways_to_call
from .external import External
from .inputs import Input
from .protocol import Model, ModelError, failure
from .recovery import answers
from .wrappers import Scaled

_TRIAL_ROWS = 100
# Two outputs count as equal within the first share of their spread plus the second of their size.
_OF_SPREAD, _OF_SIZE = 1e-3, 1e-5
# An output counts as a failure at this multiple of the largest on the model's own reduced points.
_REACH = 1e6
# On those points, an output over this multiple of their median is taken for an error code.
_FAILURE_CODE = 1e12


def checked_model(
    name: str,
    fitted: Any,
    schema: Schema,
    points: Array,
    trained_on: tuple[Input, ...] | None,
    classify: bool,
    labels: Sequence[Any] | None,
    training: tuple[Any, Any, Mapping[Any, Any]] | None,
) -> Model:
    """A user's model, called in the first way that works. It must answer most of its own `points`.

    `training` has any training rows: as given, in their pandas or NumPy form, and the user's
    spelling of each renamed column. On a sample of them the model must answer as it does when
    called directly. A reduced point holds no text or image, so a model of those is tried on that
    sample alone.
    """
    if not (hasattr(fitted, "predict") or callable(fitted)):
        raise TypeError(f"A {type(fitted).__name__} has no `predict` and cannot be called.")
    own_points, given = Dataset.near(schema, points), None
    if training is not None:
        given, sample, given_names = _sample(schema, *training)
        own_points = own_points if schema.can_decode else sample
    try:
        plain = External(fitted, as_sparse=issparse(given))
        ways = list(ways_to_call(name, schema, plain, trained_on))
    except ModelError as error:
        raise failure(name, error) from error
    errors = []
    for way in ways:
        try:
            model = _answering(way, own_points, classify, labels)
            if training is not None:
                _check_against_direct_call(way, given, sample, given_names, classify)
            return model
        except ModelError as error:
            errors.append(error)
    raise failure(name, errors[0]) from errors[0]


def _answering(
    model: External, points: Dataset, classify: bool, labels: Sequence[Any] | None
) -> Model:
    """The model with its labels or, for regression, a limit on the size of its outputs."""
    model = as_classifier(model, points, labels) if classify else model
    outputs, cause = answers(model, points, Classes(model.labels) if classify else None)
    if (is_lacking := np.isnan(outputs[:, 0])).mean() > 0.5:
        raise ModelError(cause)
    if classify or not (sizes := np.abs(outputs[~is_lacking])).any():
        return model
    ordinary = sizes[sizes <= _FAILURE_CODE * np.median(sizes[sizes > 0])]
    return Scaled(model, reach=_REACH * float(ordinary.max()))


def _sample(
    schema: Schema, X_train: Any, X: Any, spelled: Mapping[Any, Any]
) -> tuple[Any, Dataset, dict[Hashable, Hashable]]:
    """Some training rows as given and as encoded, with the user's name for each column."""
    if not isinstance(X, pd.DataFrame):
        at = sample_rows(np.arange(len(X)), _TRIAL_ROWS, seed=0)
        array = X[at] if isinstance(X, np.ndarray) else np.array(X, object)[at].tolist()
        return X_train.tocsr()[at] if issparse(X_train) else array, Dataset.read(schema, array), {}
    own = find_columns(schema.names, X.columns, "X_train") if schema.named else X.columns
    at = _telling_rows(schema, X[own].set_axis(schema.names, axis=1))
    given = narwhals.from_native(X_train, pass_through=True)
    if isinstance(X_train, pd.DataFrame) or not isinstance(given, narwhals.DataFrame):
        given = X.iloc[at].rename(columns=spelled)
    else:
        given = given[at.tolist()].to_native()
    names = {ours: spelled.get(name, name) for ours, name in zip(schema.names, own, strict=True)}
    return given, Dataset.read(schema, X.iloc[at]), names


def _telling_rows(schema: Schema, frame: pd.DataFrame) -> Array:
    """Positions of rows to test on: a sample, a gap in each column, and a row of each category."""
    parts = [sample_rows(np.arange(len(frame)), _TRIAL_ROWS, seed=0)]
    parts.append(frame.isna().to_numpy().argmax(axis=0))
    parts += [np.flatnonzero(~frame[name].duplicated())[:_TRIAL_ROWS] for name in schema.texts]
    return np.unique(np.concatenate(parts))


def _check_against_direct_call(
    model: External, given: Any, sample: Dataset, names: dict[Hashable, Hashable], classify: bool
) -> None:
    def directly() -> Any:
        """The model's outputs on the rows as given, or None if it refuses them in that form."""
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            rows = deepcopy(given)  # which the model may edit
            if names and model.inputs:
                read = [names[each.name] for each in model.inputs]
                rows = rows[read] if hasattr(rows, "dtypes") else rows.select(read)
            return np.atleast_1d(libraries.call(model.fitted, rows, classify))
        return None

    if (own := directly()) is None:
        return
    found = _difference(own, model.raw_outputs(sample, classify))
    # A model that draws random numbers differs from itself, and then nothing can be told.
    if found and not _difference(own, directly()):
        raise ModelError(
            "on rows of X_train, calling it through the market, and not directly, changes its "
            f"answer {found}. Give X_train exactly as the model saw it, or wrap the model in a "
            "function that prepares a pandas table for it."
        )


def made_up_rows(schema: Schema, points: Array | None) -> Dataset:
    """Valid test rows: any reduced `points`, then random ones with many mixes of categories."""
    noise = np.random.default_rng(0).normal(size=(_TRIAL_ROWS, schema.width))
    points = noise if points is None else np.vstack([points, noise])
    return Dataset.near(schema, points.clip(*schema.limits))


def stored_difference(name: str, model: Model, stored: Model, rows: Dataset) -> str | None:
    """A phrase for how a model's stored copy answers differently, or None."""
    found = changed_answer(model, rows, outputs_of(stored, rows))
    return found and f"storing the model of {name!r} changes its answer {found}"


def changed_answer(model: Model, rows: Dataset, others: Array) -> str | None:
    """A phrase for how `others` differ from a model's outputs; None if equal, or it is random."""
    own = outputs_of(model, rows)
    is_answered = ~np.isnan(own[:, 0])
    found = _difference(own[is_answered], others[is_answered])
    return None if found and _difference(own, outputs_of(model, rows)) else found


def outputs_of(model: Model, rows: Dataset) -> Array:
    """A model's outputs, with any classes in the order of its own labels. NaN where it fails."""
    classes = Classes(model.labels) if model.labels else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        outputs = answers(model, rows, classes)[0]
    return outputs if classes is None else outputs[:, classes.columns(model.labels)]


def _difference(own: Array, other: Array | None) -> str | None:
    """The first difference between two outputs, such as "from 3.1 to 27", or None if they agree."""
    if other is None or own.size != other.size:
        return "to another shape"
    own, other = own.ravel(), other.ravel()
    if own.dtype.kind in "iuf" and other.dtype.kind in "iuf":
        finite = own[np.isfinite(own)]
        spread = finite.std() if len(finite) else 0.0
        is_same = np.isclose(other, own, _OF_SIZE, _OF_SPREAD * spread, equal_nan=True)
    else:
        is_same = own.astype(str) == other.astype(str)
    return None if is_same.all() else f"from {own[is_same.argmin()]} to {other[is_same.argmin()]}"

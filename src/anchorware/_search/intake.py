"""A user's rows and labels, checked and encoded for a search."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._encoding import (
    Classes,
    Rows,
    as_pandas,
    check_target,
    loss_name,
    matches,
    warn_if_reordered,
)
from .._index import Store
from .._models import Space
from .._util import Array, sample_rows
from .request import Request
from .score import Examination

# Every model that is run also runs on these, and more would hardly change the weights.
_MOST_UNLABELLED = 1000
_MOST_NAMED = 10


def examine(
    space: Space, store: Store, X: Any, y: Any, loss: str | None, request: Request | None = None
) -> Examination:
    """Only the default search does without labels."""
    if not len(store):
        raise ValueError("The market is empty: add a learnware before searching.")
    loss = space.loss if loss is None else loss_name(loss, space.task)
    if y is None and (request is None or request.method != "auto"):
        raise ValueError("y is missing. Only a search with method='auto' needs no labels.")
    request = request or Request("traversal")
    for what, values in {"y": y, "groups": request.groups, "time": request.time}.items():
        warn_if_reordered(X, values, what, stacklevel=3)

    X, unlabelled = as_pandas(X), []
    if request.X_unlabelled is not None:
        unlabelled.append(
            _sample(space.encoder.rows(request.X_unlabelled, "X_unlabelled"), request)
        )
    is_empty = np.shape(X)[:1] == (0,) and (y is None or not len(y))
    if not (is_empty and unlabelled):
        rows = space.encoder.rows(X)
        if space.encoder.is_reordered(X):
            space = replace(space, encoder=replace(space.encoder, order_is_in_doubt=True))
        if y is not None:
            y = check_target(y, len(rows), space.task)
            y = _one_spelling_each(y, store.labels) if space.classify else y
            return Examination(space, store, rows, y, loss, unlabelled)
        unlabelled.insert(0, _sample(rows, request))
    return Examination(space, store, unlabelled[0].take(slice(0)), np.zeros(0), loss, unlabelled)


def _sample(rows: Rows, request: Request) -> Rows:
    return rows.take(sample_rows(np.arange(len(rows)), _MOST_UNLABELLED, request.seed))


def _one_spelling_each(y: Array, markets: list[Any]) -> Array:
    """Labels that mean one class of the market all take the commonest of their spellings."""
    labels = pd.Series(y).value_counts().index.tolist()
    meant, spelling = matches(labels, markets), dict[Any, Any]()
    for label in labels:
        spelling.setdefault(meant.get(label, label), label)
    if not set(spelling) & set(markets):
        ours, theirs = (Classes(each).labels[:_MOST_NAMED].tolist() for each in (labels, markets))
        warnings.warn(
            f"No label is shared: y has {ours}, and the market's models know {theirs}. If these "
            "mean the same, spell them as the market does.",
            stacklevel=4,
        )
    if len(spelling) == len(labels):
        return y
    return pd.Series([spelling[meant.get(label, label)] for label in y]).to_numpy()

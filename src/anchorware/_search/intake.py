"""A user's rows and labels, checked and encoded for a search."""

from typing import Any

import numpy as np

from .._encoding import Rows, check_target, loss_name
from .._index import Store
from .._models import Space
from .._util import sample_rows
from .request import Request
from .score import Examination

# Every model that is run also runs on these, and more would hardly change the weights.
_MOST_UNLABELLED = 1000


def examine(
    space: Space, store: Store, X: Any, y: Any, loss: str | None, request: Request | None = None
) -> Examination:
    """Only the default search does without labels."""
    if not len(store):
        raise ValueError("The market is empty: add a learnware before searching.")
    loss = space.loss if loss is None else loss_name(loss, space.task)
    if request is None or request.method != "auto":
        if y is None:
            raise ValueError("y is missing. Only a search with method='auto' needs no labels.")
        rows = space.encoder.rows(X)
        return Examination(space, store, rows, check_target(y, len(rows), space.task), loss)

    unlabelled = []
    if request.X_unlabelled is not None:
        unlabelled.append(
            _sample(space.encoder.rows(request.X_unlabelled, "X_unlabelled"), request)
        )
    is_empty = np.shape(X)[:1] == (0,) and (y is None or not len(y))
    if not (is_empty and unlabelled):
        rows = space.encoder.rows(X)
        if y is not None:
            y = check_target(y, len(rows), space.task)
            return Examination(space, store, rows, y, loss, unlabelled)
        unlabelled.insert(0, _sample(rows, request))
    return Examination(space, store, unlabelled[0].take(slice(0)), np.zeros(0), loss, unlabelled)


def _sample(rows: Rows, request: Request) -> Rows:
    return rows.take(sample_rows(np.arange(len(rows)), _MOST_UNLABELLED, request.seed))

"""What a practitioner would do with only their own rows."""

import numpy as np
import pandas as pd

from .._encoding import Classes, Encoder, as_targets, check_target
from .._market import Market
from .._models import standardise_target
from .._reuse import fit_local
from .._search import Examination, without_market
from .._util import Array
from .pooled import as_chances

CONSTANT, PROCESS = "Constant", "Gaussian process"
_KINDS = {"Ridge": "ridge", "Forest": "forest", "LightGBM": "lightgbm"}
LOCAL_RIVALS = [CONSTANT, *_KINDS, PROCESS]


def with_own_rows(
    X: pd.DataFrame, y: Array, X_test: pd.DataFrame, classes: Classes | None
) -> dict[str, Array]:
    """The outputs on the test rows of each of LOCAL_RIVALS."""
    return plain_rivals(X, y, X_test, classes) | {PROCESS: _process(X, y, X_test, classes)}


def plain_rivals(
    X: pd.DataFrame, y: Array, X_test: pd.DataFrame, classes: Classes | None
) -> dict[str, Array]:
    """All but the Gaussian process. They read no date, which would only mislead them."""
    dateless = X.select_dtypes(exclude=["datetime", "datetimetz"])
    known, test = encoded_alone(dateless if dateless.shape[1] else X, X_test)
    outputs = {name: local_outputs(classes, known, test, y, kind) for name, kind in _KINDS.items()}
    outputs[CONSTANT] = np.tile(as_targets(y, classes).mean(axis=0), (len(test), 1))
    if classes is None:
        return outputs
    # Half a row more of each class, as anyone would add who is judged by log loss.
    spare = 0.5 / len(y)
    return {method: as_chances(chances + spare) for method, chances in outputs.items()}


def encoded_alone(X: pd.DataFrame, X_test: pd.DataFrame) -> tuple[Array, Array]:
    """The labelled rows and the test rows, scaled with no help from the market."""
    encoder = Encoder.of(X)
    return encoder.rows(X).encoded, encoder.rows(X_test).encoded


def local_outputs(classes: Classes | None, known: Array, test: Array, y: Array, kind: str) -> Array:
    targets, level, unit = as_targets(y, classes), 0.0, 1.0
    if classes is None:
        targets, level, unit = standardise_target(targets)
    model = fit_local(kind, known, targets, classes is not None, seed=0)
    return level + unit * model(test)


def without_dates(encoder: Encoder, X: Array) -> Array:
    return np.delete(X, [place.start for _, place in encoder.date_places], axis=1)


def _process(X: pd.DataFrame, y: Array, X_test: pd.DataFrame, classes: Classes | None) -> Array:
    """The default search's own, with no market and a column for each class."""
    market = Market(X, "regression" if classes is None else "classification", gamma=1.0)
    space, store = market._space, market._store
    store.label_counts.update([] if classes is None else list(classes.labels))
    y = check_target(y, len(X), space.task)
    alone = without_market(Examination(space, store, space.encoder.rows(X), y, space.loss), seed=0)
    return alone.predict(X_test)[:, None] if classes is None else alone.predict_proba(X_test)

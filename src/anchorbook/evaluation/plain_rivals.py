"""What a practitioner would do without a market: train on their own rows, or pool everyone's."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from anchorware._data import Classes, Dataset, Schema, Weighting, as_targets
from anchorware._model import fit_local
from anchorware._select import SiteModel
from anchorware._util import Array

from .local_models import KINDS, forest

OWN_AVERAGE, PROCESS = "Constant", "Gaussian process"
_KINDS = {"Ridge": "ridge", "Forest": "forest", "LightGBM": "lightgbm"}
LOCAL_RIVALS = [OWN_AVERAGE, *_KINDS, PROCESS]
# The level's prior is worth this many rows. Without one, a class with no label is ruled out.
_PRIOR_ROWS = 5
_LEAST_PROBABILITY = 1e-4
_PENALTIES = np.logspace(-2, 5, 15)
_PENALTIES_ON_CONTENT = (0.1, 1.0, 10.0)


def plain_rivals(
    X: pd.DataFrame,
    y: Array,
    X_test: pd.DataFrame,
    classes: Classes | None,
    weights: Array | None = None,
    like: Schema | None = None,
) -> dict[str, Array]:
    """The outputs of the local rivals but the Gaussian process. Of a date they read only cycles.

    Words and images are read as in the schema `like`, which has learned nothing from labels.
    """
    schema = _own_schema(X, like)
    rows, new = Dataset.read(schema, X), Dataset.read(schema, X_test)
    known, test = rows.X, new.X
    if len(schema.dates) < schema.width:
        known, test = without_dates(schema, known), without_dates(schema, test)
    outputs = {
        name: local_outputs(classes, known, test, y, kind, weights) for name, kind in _KINDS.items()
    }
    usual = np.average(targets := as_targets(y, classes), 0, weights)
    outputs[OWN_AVERAGE] = np.tile(usual, (len(test), 1))
    for name, change in on_content(rows, targets - usual, new, weights).items():
        outputs[f"Ridge {name}"] = usual + change
    if classes is None:
        return outputs
    # Half a row is added to each class, as anyone would do who is judged by log loss.
    spare = 0.5 / len(y)
    return {method: never_zero(probabilities + spare) for method, probabilities in outputs.items()}


def _own_schema(X: pd.DataFrame, like: Schema | None) -> Schema:
    if like is None or not (shared := [c for c in like.content_columns if c.name in X]):
        return Schema.of(X)
    rest = X.drop(columns=[column.name for column in shared])
    return Schema.of_columns(dict(rest.items()), named=True, scale=True).grown(shared)


def local_outputs(
    classes: Classes | None,
    known: Array,
    test: Array,
    y: Array,
    kind: str,
    weights: Array | None = None,
) -> Array:
    model = fit_local(KINDS[kind], known, as_targets(y, classes), classes, 0, weights)
    return model.predict(Dataset.of_numbers(test), classes)


def without_dates(schema: Schema, X: Array) -> Array:
    return np.delete(X, schema.dates, axis=1)


def local_process(
    X: pd.DataFrame,
    y: Array,
    X_test: pd.DataFrame,
    classes: Classes | None,
    weights: Array | None = None,
    like: Schema | None = None,
) -> Array:
    """The default search's own Gaussian process, with no market."""
    schema = _own_schema(X, like)
    facts = {} if weights is None else {"weight": weights / weights.mean()}
    data = replace(Dataset.read(schema, X), y=y if classes else y.astype(float), facts=facts)
    outputs = (
        SiteModel(None, None, classes)
        .fit(data.without_outliers())
        .outputs(Dataset.read(schema, X_test), {})
    )
    return outputs if classes is not None or (data.y < 0).any() else np.maximum(outputs, 0.0)


def adapted_pooled(
    X: Array, targets: Array, pooled: Array, X_new: Array, new: Array, weights: Array | None = None
) -> dict[str, Array]:
    """Each adapted method's outputs on `X_new`.

    `pooled` and `new` are the pooled model's outputs on the labelled `X` and on `X_new`.
    """
    weights = None if weights is None else weights / weights.mean()
    classify, residuals = targets.shape[1] > 1, targets - pooled
    if classify:
        balance = (_total(targets, weights) + _PRIOR_ROWS) / (_total(pooled, weights) + _PRIOR_ROWS)
        levelled = softmax(np.log(never_zero(new) * balance), axis=1)
    else:
        levelled = new + _total(residuals, weights) / (len(X) + _PRIOR_ROWS)
    outputs = {"Pooled + level": levelled} | _on_residuals(X, residuals, X_new, new, weights)
    if classify:
        outputs = {name: never_zero(probabilities) for name, probabilities in outputs.items()}
    return outputs | {
        f"Pooled as a feature, {kind}": as_feature(kind, X, targets, pooled, X_new, new, weights)
        for kind in ("forest", "ridge")
    }


def on_content(
    rows: Dataset, residuals: Array, new: Dataset, weights: Array | None
) -> dict[str, Array]:
    """Ridge regressions of residuals on the rows' words or embeddings, if they have any."""
    from sklearn.kernel_ridge import KernelRidge

    if not rows.contents:
        return {}
    weighting, outputs = Weighting.of(rows.contents), {}
    known, test = (weighting(each.contents, len(each)) for each in (rows, new))
    # Adding 1 to the kernel gives the regression an intercept.
    among, across = ((each @ known.T).toarray() + 1 for each in (known, test))
    for penalty in _PENALTIES_ON_CONTENT:
        model = KernelRidge(penalty, kernel="precomputed")
        model.fit(among, residuals, None if weights is None else weights / weights.mean())
        outputs[f"on content, penalty {penalty:g}"] = model.predict(across)
    return outputs


def never_zero(outputs: Array) -> Array:
    """Outputs as probabilities that sum to 1 and are never 0, so that log loss is finite."""
    outputs = np.maximum(outputs, _LEAST_PROBABILITY)
    return outputs / outputs.sum(axis=1, keepdims=True)


def _total(values: Array, weights: Array | None) -> Array:
    return values.sum(axis=0) if weights is None else weights @ values


def _fit_ridge(X: Array, y: Array, weights: Array | None) -> Any:
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), RidgeCV(_PENALTIES))
    return model.fit(X, y, ridgecv__sample_weight=weights)


def _on_residuals(
    X: Array, residuals: Array, X_new: Array, new: Array, weights: Array | None
) -> dict[str, Array]:
    trees = forest(X, residuals, False, 0, weights, min_samples_leaf=5, max_features=0.5)
    ridge = _fit_ridge(X, residuals[:, 0] if new.shape[1] == 1 else residuals, weights)
    return {
        "Pooled + residual forest": new + trees(X_new),
        "Pooled + residual ridge": new + ridge.predict(X_new).reshape(new.shape),
    }


def as_feature(
    kind: str,
    X: Array,
    targets: Array,
    old: Array,
    X_new: Array,
    new: Array,
    weights: Array | None = None,
) -> Array:
    """The outputs of a "forest" or "ridge" that reads one model's outputs beside the columns."""
    from sklearn.linear_model import LogisticRegression

    classify, y = targets.shape[1] > 1, targets.argmax(axis=1)
    if classify and not np.ptp(y):  # one class alone teaches these nothing
        return never_zero(new)
    if kind == "forest":
        X, X_new = np.hstack([X, old]), np.hstack([X_new, new])
        if not classify:
            return KINDS[kind](X, targets[:, 0], 0, 0, weights)(X_new)
        return never_zero(local_outputs(Classes(range(new.shape[1])), X, X_new, y, kind, weights))
    if not classify:
        model = _fit_ridge(np.hstack([X, old]), targets[:, 0], weights)
        return model.predict(np.hstack([X_new, new]))[:, None]
    model = LogisticRegression(C=0.1, max_iter=500)
    old, new = np.log(never_zero(old)), np.log(never_zero(new))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # few rows
        model.fit(np.hstack([X, old]), y, sample_weight=weights)
    probabilities = np.zeros(new.shape)
    probabilities[:, model.classes_] = model.predict_proba(np.hstack([X_new, new]))
    return never_zero(probabilities)

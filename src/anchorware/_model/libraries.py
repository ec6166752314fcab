"""What each library's models say of their inputs, and how they are called."""

import json
import re
import sys
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

Array = np.ndarray  # exported packages carry this file, so it imports nothing of ours

# What LightGBM, XGBoost and CatBoost call the columns of an array.
_MADE_UP_NAME = re.compile(r"(?:Column_|f)?(\d+)")
# Probabilities may miss a sum of 1, or fall below 0, by this much through rounding.
_ROUNDING = 1e-4


def is_instance(model: Any, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: a library that is not loaded made no model."""
    return module in sys.modules and isinstance(model, getattr(sys.modules[module], name))


def is_torch(model: Any) -> bool:
    return is_instance(model, "torch.nn", "Module") and not hasattr(model, "predict")


def lightgbm_booster(model: Any) -> Any:
    if is_instance(model, "lightgbm", "LGBMModel"):
        return getattr(model, "booster_", None)
    return model if is_instance(model, "lightgbm", "Booster") else None


def xgboost_booster(model: Any) -> Any:
    if is_instance(model, "xgboost", "XGBModel"):
        return model.get_booster() if model.__sklearn_is_fitted__() else None
    return model if is_instance(model, "xgboost", "Booster") else None


def final_model(model: Any) -> Any:
    """The model whose outputs a pipeline, a grid search or a like wrapper hands on unchanged."""
    if is_instance(model, "sklearn.pipeline", "Pipeline"):
        return final_model(model.steps[-1][1])
    if is_instance(model, "sklearn.frozen", "FrozenEstimator"):
        return final_model(model.estimator)
    for attribute in ("best_estimator_", "final_estimator_", "estimator_"):
        if hasattr(model, attribute):
            return final_model(getattr(model, attribute))
    return model


def own_names(model: Any) -> list[Hashable]:
    """The names of a model's training columns, in order; empty if it does not record them."""
    if (booster := lightgbm_booster(model)) is not None:
        return list(booster.feature_name())
    if (booster := xgboost_booster(model)) is not None:
        return list(booster.feature_names or ())
    if is_instance(model, "catboost", "CatBoost"):
        return list(model.feature_names_ or ())
    return list(getattr(model, "feature_names_in_", ()))


def are_made_up(names: list[Hashable]) -> bool:
    numbers = [_MADE_UP_NAME.fullmatch(str(name)) for name in names]
    return all(number and int(number[1]) == place for place, number in enumerate(numbers))


def own_categories(model: Any, likely: list[list[int]]) -> dict[int, pd.Index | None]:
    """Map the position of each categorical input to the model's categories, or None if not kept.

    LightGBM may keep the lists without their positions, so `likely` gives sets of positions to try.
    """
    if (booster := lightgbm_booster(model)) is not None and booster.pandas_categorical:
        lists = [pd.Index(values) for values in booster.pandas_categorical]
        stated = re.search(r"^\[categorical_feature: ([\d,]+)\]", booster.model_to_string(), re.M)
        options = [sorted(map(int, stated[1].split(",")))] if stated else []
        fitting = [positions for positions in likely + options if len(positions) == len(lists)]
        return dict(zip(fitting[0], lists, strict=True)) if fitting else {}
    if (booster := xgboost_booster(model)) is not None and "c" in (booster.feature_types or ()):
        arrays = []
        if hasattr(booster, "get_categories"):  # before version 3.1, XGBoost kept none
            kept = booster.get_categories(export_to_arrow=True)
            arrays = [] if kept.empty() else [array for _, array in kept.to_arrow()]
        return {
            position: _xgboost_categories(arrays[position]) if arrays else None
            for position, kind in enumerate(booster.feature_types)
            if kind == "c"
        }
    return {}


def _xgboost_categories(array: Any) -> pd.Index | None:
    """A column's categories, or None for non-ASCII text, whose length XGBoost miscounts."""
    if "string" in str(array.type) and not array.buffers()[-1].to_pybytes().isascii():
        return None
    return pd.Index(array.to_pandas())


def has_probabilities(model: Any) -> bool:
    return hasattr(model, "predict_proba") and hasattr(model, "classes_")


def call(model: Any, X: Any, classify: bool) -> Array:
    """A model's predictions or, for classification, its labels or class scores (raw for torch)."""
    if is_torch(model):
        return _call_torch(model, X)
    final = final_model(model)
    if is_instance(model, "xgboost", "Booster"):
        raw = _call_xgboost(model, X, classify)
    elif classify and has_probabilities(model):
        raw = np.asarray(model.predict_proba(X))
    elif classify and is_instance(model, "catboost", "CatBoost"):
        raw = np.asarray(model.predict(X, prediction_type="Probability"))
    else:
        raw = np.asarray(model.predict(X) if hasattr(model, "predict") else model(X))
    if not classify:
        # Under this objective the mean comes with a variance beside it.
        return raw[:, 0] if raw.ndim == 2 and _objective(final) == "RMSEWithUncertainty" else raw
    gives_scores = has_probabilities(model) or _is_bare_booster(model)
    if gives_scores and _objective(final) in ("binary:logitraw", "custom", "none"):
        return _from_margins(raw)
    if raw.ndim == 1 and _is_bare_booster(model):
        return _of_two_classes(raw)
    return raw[:, 0] if raw.shape[1:] == (1,) else raw


def as_probabilities(scores: Array, are_logits: bool) -> Array:
    """Class scores as probabilities. A non-finite row is NaN, and a row of zeros is uniform."""
    scores[~np.isfinite(scores).all(axis=1)] = np.nan
    is_logit = are_logits | look_like_logits(scores)
    scores[is_logit] = softmax(scores[is_logit], axis=1)
    scores[scores < -_ROUNDING] = 0.0  # a regression on 0 and 1 overshoots a little
    scores[~scores.any(axis=1)] = 1.0
    sums = scores.sum(axis=1, keepdims=True)
    return np.where(np.abs(sums - 1) > _ROUNDING, scores / sums, scores)


def look_like_logits(scores: Array) -> Array:
    """Which rows have a negative score, and do not sum to 1."""
    return (scores < -_ROUNDING).any(axis=1) & (np.abs(scores.sum(axis=1) - 1) > _ROUNDING)


def decisions(model: Any, X: Any) -> Array:
    """The position in `classes_` of each row's predicted label, or -1 if it is not among them."""
    labels = np.asarray(model.predict(X), dtype=object).reshape(np.shape(X)[0], -1)
    if labels.shape[1] != 1:
        return np.full(len(labels), -1)
    return pd.Index(model.classes_, dtype=object).get_indexer(labels[:, 0])


def torch_probabilities(outputs: Array, are_probabilities: bool) -> Array:
    """Probabilities from a torch module's outputs, which are logits unless `are_probabilities`."""
    if outputs.shape[1] == 1:
        return _of_two_classes(outputs[:, 0] if are_probabilities else expit(outputs[:, 0]))
    return outputs if are_probabilities else softmax(outputs, axis=1)


def _of_two_classes(probabilities: Array) -> Array:
    return np.column_stack([1 - probabilities, probabilities])


def _from_margins(raw: Array) -> Array:
    """Probabilities from margins. For two classes, XGBoost gives a margin m as (1 - m, m)."""
    if raw.ndim == 2 and raw.shape[1] > 2:
        return softmax(raw, axis=1)
    return _of_two_classes(expit(raw.reshape(len(raw), -1)[:, -1]))


def _is_bare_booster(model: Any) -> bool:
    return is_instance(model, "lightgbm", "Booster") or is_instance(model, "xgboost", "Booster")


def _objective(model: Any) -> str:
    """The name of the loss that a booster was trained on; empty for any other model."""
    if (booster := xgboost_booster(model)) is not None:
        return json.loads(booster.save_config())["learner"]["objective"]["name"]
    if (booster := lightgbm_booster(model)) is not None:
        return str(booster.params.get("objective"))
    if is_instance(model, "catboost", "CatBoost") and model.is_fitted():
        is_sum = "params" not in model.get_metadata()  # `sum_models` keeps no training parameters
        return "" if is_sum else model.get_all_params().get("loss_function", "")
    return ""


def _call_xgboost(booster: Any, X: Any, classify: bool) -> Array:
    import xgboost

    rows = xgboost.DMatrix(X, enable_categorical=True)
    if classify and _objective(booster) == "multi:softmax":  # which gives labels
        return softmax(booster.predict(rows, output_margin=True), axis=1)
    return booster.predict(rows)


def _call_torch(module: Any, X: Any) -> Array:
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
    return np.asarray(outputs.cpu().double()).reshape(len(X), -1)

"""Parts of a model that skops cannot store safely, each as plain data from which we rebuild it.

XGBoost and CatBoost models go in their native formats, also from inside a pipeline. This
module is slow to import, so it is imported only along with skops, which needs the same libraries.
"""

import copy
import io
import pickle
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.interpolate import BSpline
from sklearn.metrics import make_scorer
from sklearn.utils import check_array

from .._model import is_instance
from .._util import Array

Recipe = tuple[str, tuple[Any, ...]]

_BOOSTERS = {
    "xgboost": ("Booster", "XGBClassifier", "XGBRegressor", "XGBRFClassifier", "XGBRFRegressor"),
    "catboost": ("CatBoost", "CatBoostClassifier", "CatBoostRegressor"),
}


def taken_apart(model: Any) -> tuple[Any, list[tuple[object, Recipe]]]:
    """A copy of the model with placeholders for unsafe parts, and each placeholder's recipe."""
    found: dict[int, tuple[Any, Recipe]] = {}

    class Finder(pickle.Pickler):  # it visits all that the model holds
        def persistent_id(self, part: Any) -> int | None:
            if id(part) not in found and (recipe := _recipe(part)):
                found[id(part)] = part, recipe
            return id(part) if id(part) in found else None

    Finder(io.BytesIO()).dump(model)
    blanks = {key: object() for key in found}
    rest = copy.deepcopy(model, dict(blanks)) if found else model
    return rest, [(blanks[key], recipe) for key, (_, recipe) in found.items()]


def put_together(rest: Any, recipes: list[tuple[object, Recipe]]) -> Any:
    parts = {id(blank): _BUILDERS[kind](*arguments) for blank, (kind, arguments) in recipes}
    return copy.deepcopy(rest, parts)


def _recipe(part: Any) -> Recipe | None:
    kind = type(part).__name__
    if isinstance(part, pd.Index) and part.nlevels == 1:
        return "index", (part.tolist(),)
    if isinstance(part, pd.Series):
        return "series", (part.to_numpy(), part.index.tolist())
    if part is pd.NA:
        return "missing", ()
    if type(part) is BSpline:
        return "spline", (part.t, part.c, part.k, part.extrapolate)
    if kind in ("rv_continuous_frozen", "rv_discrete_frozen"):
        _distribution(part.dist.name, part.args, part.kwds)
        return "distribution", (part.dist.name, part.args, part.kwds)
    if kind == "_Scorer" and is_instance(part, "sklearn.metrics._scorer", kind):
        return "scorer", (part._score_func, part._sign, part._response_method, part._kwargs)
    if isinstance(part, partial) and part.func is check_array and not part.args:
        return "check", (part.keywords,)  # as histogram boosting holds beside categories
    if kind == "_CurveScorer" and is_instance(part, "sklearn.metrics._scorer", kind):
        return "unused", ()  # `fit` makes a new one
    for library, kinds in _BOOSTERS.items():
        if kind in kinds and is_instance(part, library, kind):
            settings = part.get_params() if hasattr(part, "get_params") else {}
            return "booster", (library, kind, settings, _native(part))
    return None


def _native(booster: Any) -> Array | None:
    """The library's own model file; None for an unfitted one, as a grid search holds."""
    for check in ("__sklearn_is_fitted__", "is_fitted"):
        if hasattr(booster, check) and not getattr(booster, check)():
            return None
    with tempfile.TemporaryDirectory() as folder:
        booster.save_model(path := str(Path(folder, "model.ubj")))  # XGBoost goes by the ending
        return np.fromfile(path, np.uint8)


def _booster(library: str, kind: str, settings: dict[str, Any], native: Array | None) -> Any:
    if kind not in _BOOSTERS[library]:
        raise ValueError(f"{kind!r} is not a known model of {library}")
    build = getattr(import_module(library), kind)
    booster = build(settings or None) if kind in ("Booster", "CatBoost") else build(**settings)
    if native is not None and library == "catboost":
        booster.load_model(blob=native.tobytes())
    elif native is not None:
        booster.load_model(bytearray(native.tobytes()))
    return booster


def _distribution(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Rebuild a SciPy distribution by name, since a stored one holds code that SciPy would run."""
    family = getattr(stats, name, None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"{name!r} is not a distribution of scipy.stats")
    return family(*arguments, **keywords)


def _scorer(score: Any, sign: int, method: Any, keywords: dict[str, Any]) -> Any:
    """Rebuild a scorer by `make_scorer`, which checks the name of the method that it will call."""
    return make_scorer(score, greater_is_better=sign > 0, response_method=method, **keywords)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "index": lambda values: pd.Index(values),
    "series": lambda values, index: pd.Series(values, index),
    "missing": lambda: pd.NA,
    "check": lambda keywords: partial(check_array, **keywords),
    "unused": lambda: None,
    "spline": BSpline,
    "distribution": _distribution,
    "scorer": _scorer,
    "booster": _booster,
}

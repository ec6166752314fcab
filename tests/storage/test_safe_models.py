"""Which models are stored without a pickle, and that opening them can run no code."""

import functools
import operator
import re

import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy import stats
from sklearn import gaussian_process, linear_model
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFECV, SelectKBest, mutual_info_regression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer, StandardScaler
from sklearn.utils import all_estimators
from sklearn.utils._test_common.instance_generator import _construct_instances
from toys import holding

import anchorware as aw
from anchorware._io.safe_models import dump_fitted, load_fitted

X = pd.DataFrame(np.random.default_rng(0).uniform(0.1, 1, (60, 4)), columns=list("abcd"))
Y = 3 * X["a"] + X["b"]
RIDGE, KERNELS = linear_model.Ridge(), gaussian_process.kernels
ORDINARY = {
    "index": make_pipeline(make_column_transformer((StandardScaler(), X.columns[:3])), RIDGE),
    "slice": make_pipeline(make_column_transformer((StandardScaler(), slice(0, 2))), RIDGE),
    "grid": GridSearchCV(
        RIDGE, {"alpha": [1, 2]}, cv=TimeSeriesSplit(2), scoring=["r2", "neg_max_error"], refit="r2"
    ),
    "random": RandomizedSearchCV(RIDGE, {"alpha": stats.loguniform(0.1, 10)}, n_iter=2),
    "selection": make_pipeline(SelectKBest(mutual_info_regression, k=2), RIDGE),
    "elimination": RFECV(RIDGE, cv=ShuffleSplit(2), scoring="neg_mean_absolute_error"),
    "splines": make_pipeline(SplineTransformer(extrapolation="periodic"), RIDGE),
    "logarithm": make_pipeline(FunctionTransformer(np.log1p), RIDGE),
    "process": gaussian_process.GaussianProcessRegressor(KERNELS.Matern() + KERNELS.WhiteKernel()),
    "neighbours": KNeighborsRegressor(p=3),
    "tweedie": linear_model.TweedieRegressor(power=1.5),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_models_save_without_pickles(kind, tmp_path):
    expected = ORDINARY[kind].fit(X, Y).predict(X)
    holding(ORDINARY[kind], X).save(tmp_path)
    found = aw.Market.open(tmp_path).search(X, Y, "validate")
    np.testing.assert_allclose(found.predict(X), expected)


def fitted_somehow(kind):
    label = (Y > 2).astype(int)
    estimator = next(_construct_instances(kind))
    for arguments in [
        (X, label if is_classifier(estimator) else Y),
        (X, label),
        (X, np.column_stack([label, 1 - label])),
        (X[["a"]], Y),
        (X.to_numpy() @ X.to_numpy().T,),
        (["one word", "two words"],),
        ([{"a": 1}, {"b": 2}],),
    ]:
        try:
            return estimator.fit(*arguments)
        except (AttributeError, IndexError, TypeError, ValueError):
            continue
    return estimator  # such as a coder that needs no fitting


@pytest.mark.filterwarnings("ignore")
def test_the_reference_lists_every_estimator_that_has_no_safe_format(root):
    refused = set()
    for name, kind in all_estimators():
        if name != "FrozenEstimator":  # which only wraps another
            try:
                dump_fitted(fitted_somehow(kind), name, trust=False)
            except TypeError:
                refused.add(name)
    page = (root / "chapters/reference/format.md").read_text()
    assert refused == set(re.findall(r"`(\w+)`", re.search("estimators, only (.*?)[,.]", page)[1]))


@pytest.mark.parametrize(
    "part",
    [
        functools.partial(np.log1p),
        operator.methodcaller("dump"),
        stats.norm(),
        get_scorer("r2"),
        eval,
    ],
    ids=lambda part: type(part).__name__,
)
def test_a_file_with_a_type_that_calls_what_it_names_is_not_loaded(part):
    with pytest.raises(ValueError, match="was not loaded: it holds"):
        load_fitted(["skops", skops.io.dumps(FunctionTransformer(part))], "m", trust=False)


@pytest.mark.parametrize(
    "recipe",
    [
        ("distribution", ("describe", (), {})),
        ("booster", ("os", "getcwd", {}, None)),
        ("booster", ("xgboost", "train", {}, None)),
        ("scorer", (np.log1p, 1, "dump", {})),
    ],
)
def test_a_recipe_builds_only_its_own_kind(recipe):
    data = skops.io.dumps((blank := object(), [(blank, recipe)]))
    with pytest.raises(ValueError, match="was not loaded"):
        load_fitted(["skops with recipes", data], "m", trust=False)

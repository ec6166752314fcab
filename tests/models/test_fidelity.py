"""A model that would answer otherwise through the market is mended, or else refused."""

import json
import pickle
import zipfile

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
import torch
import xgboost
from scipy.sparse import csr_matrix
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import anchorware as aw
from anchorware._io.safe_models import TORCH_LAYERS
from anchorware._model import Package

CODES, NUMBER = np.arange(200) % 4, np.random.default_rng(0).normal(size=200)
Y, IS_HIGH = 10.0 * CODES + NUMBER, (NUMBER + np.sin(np.arange(200)) > 0).astype(int)
ONE_COLUMN = pd.DataFrame({"x": NUMBER})
QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}


def market_with(model, X, task="regression", **options):
    market = aw.Market(X.toarray() if hasattr(X, "toarray") else X, task, spec_size=10)
    market.add(model, X, "own", **options)
    return market


def answers(market, X):
    if market.task == "regression":
        return market.search(X, Y, "validate").predict(X)
    return market.search(X, IS_HIGH, "validate").predict_proba(X)


def assert_answers_live_and_stored(market, X, expected, folder):
    market.save(folder / "market")
    market.export("own", folder / "own.zip")  # which compares the package's answers itself
    for each in (market, aw.Market.open(folder / "market")):
        np.testing.assert_allclose(answers(each, X), expected, rtol=1e-5, atol=1e-6)


def one_hot(**options):
    return make_pipeline(
        make_column_transformer((OneHotEncoder(**options), ["k"]), remainder="passthrough"), Ridge()
    )


@pytest.mark.parametrize(
    "values",
    [
        ["Mitte", "Süd", "Nord", "West"],
        ["bar", "inn", "pub", "café"],
        np.array([4, 2, 3, 1], "int32"),
        np.array([1, 2, 3, 4], "int8"),
    ],
)
def test_xgboost_keeps_its_categories(values, tmp_path):
    X = pd.DataFrame({"x": NUMBER, "k": pd.Categorical.from_codes(CODES, values)})
    model = xgboost.XGBRegressor(n_estimators=10, n_jobs=1, enable_categorical=True).fit(X, Y)
    assert_answers_live_and_stored(market_with(model, X), X, model.predict(X), tmp_path)


@pytest.mark.parametrize("dtype", [polars.String, polars.Categorical])
def test_a_null_in_polars_is_the_gap_that_the_model_saw(dtype, tmp_path):
    cells = polars.Series([["a", "b", "c", None][code] for code in CODES], dtype=dtype)
    X = polars.DataFrame({"x": NUMBER, "k": cells})
    model = one_hot(handle_unknown="ignore").fit(X, Y)
    assert_answers_live_and_stored(market_with(model, X), X, model.predict(X), tmp_path)


@pytest.mark.parametrize("is_bare", [False, True])
def test_a_model_of_a_sparse_matrix_gets_one(is_bare, tmp_path):
    X = csr_matrix(np.c_[np.eye(4)[CODES], 5 + NUMBER])
    model = xgboost.XGBRegressor(n_estimators=10, n_jobs=1).fit(X, Y)
    assert np.abs(model.predict(X.toarray()) - model.predict(X)).max() > 1
    market = market_with(model.get_booster() if is_bare else model, X)
    assert_answers_live_and_stored(market, X.toarray(), model.predict(X), tmp_path)
    with pytest.raises(TypeError, match="XGBoost takes an absent cell to be missing"):
        market.search(X)


def test_a_difference_that_cannot_be_mended_is_refused():
    X = polars.DataFrame({"x": NUMBER})

    def fussy(rows):
        return np.asarray(rows["x"]) + 5 * isinstance(rows, pd.DataFrame)

    with pytest.raises(ValueError, match="not directly, changes its answer from"):
        market_with(fussy, X)


def test_a_model_that_draws_random_numbers_is_not_refused():
    rng = np.random.default_rng(0)
    assert len(market_with(lambda rows: rng.normal(size=len(rows)), ONE_COLUMN)) == 1


def logitraw():
    return xgboost.XGBClassifier(n_estimators=5, objective="binary:logitraw", n_jobs=1)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(FunctionTransformer(), model),
        lambda model: GridSearchCV(make_pipeline(FunctionTransformer(), model), {}, cv=2),
    ],
)
def test_xgboosts_margins_become_probabilities_in_any_wrapper(wrap, tmp_path):
    expected = expit(logitraw().fit(ONE_COLUMN, IS_HIGH).predict(ONE_COLUMN, output_margin=True))
    market = market_with(wrap(logitraw()).fit(ONE_COLUMN, IS_HIGH), ONE_COLUMN, "classification")
    assert_answers_live_and_stored(market, ONE_COLUMN, np.c_[1 - expected, expected], tmp_path)


def test_margins_that_a_wrapper_has_mixed_are_refused():
    model = VotingClassifier([("raw", logitraw())], voting="soft").fit(ONE_COLUMN, IS_HIGH)
    with pytest.raises(ValueError, match="may be margins"):
        market_with(model, ONE_COLUMN, "classification")


def logistic_objective(y, margins):
    return expit(margins) - y, expit(margins) * expit(-margins)


@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
def test_lightgbms_margins_under_a_custom_objective(tmp_path):
    model = lightgbm.LGBMClassifier(objective=logistic_objective, n_estimators=5, verbose=-1)
    model.fit(ONE_COLUMN, IS_HIGH)
    expected = expit(model.predict(ONE_COLUMN, raw_score=True))
    wrapped = market_with(model, ONE_COLUMN, "classification")
    np.testing.assert_allclose(answers(wrapped, ONE_COLUMN)[:, 1], expected)
    bare = market_with(model.booster_, ONE_COLUMN, "classification")
    assert_answers_live_and_stored(bare, ONE_COLUMN, np.c_[1 - expected, expected], tmp_path)


def test_logits_are_logits_in_the_rows_where_none_is_negative_too():
    def logits(rows):
        return np.c_[np.ones(len(rows)), 2 * rows["x"]]

    market = market_with(logits, ONE_COLUMN, "classification")
    np.testing.assert_allclose(answers(market, ONE_COLUMN), softmax(logits(ONE_COLUMN), axis=1))


def test_a_regression_on_two_classes_is_cut_at_0_and_1():
    def overshooting(rows):
        chance = 0.5 + 0.55 * np.tanh(3 * rows["x"])
        return np.c_[1 - chance, chance]

    found = answers(market_with(overshooting, ONE_COLUMN, "classification"), ONE_COLUMN)
    np.testing.assert_allclose(found, overshooting(ONE_COLUMN).clip(0, 1), atol=1e-4)


def test_catboost_with_a_variance_gives_its_mean(tmp_path):
    model = catboost.CatBoostRegressor(10, loss_function="RMSEWithUncertainty", **QUIET)
    model = make_pipeline(StandardScaler(), model).fit(ONE_COLUMN, Y)
    market = market_with(model, ONE_COLUMN)
    assert_answers_live_and_stored(market, ONE_COLUMN, model.predict(ONE_COLUMN)[:, 0], tmp_path)


def test_early_stopping_and_poisson_are_as_the_reference_says():
    stopped = xgboost.XGBRegressor(n_estimators=50, early_stopping_rounds=3, n_jobs=1)
    stopped.fit(ONE_COLUMN[:100], Y[:100], eval_set=[(ONE_COLUMN[100:], Y[100:])], verbose=False)
    best, every = stopped.predict(ONE_COLUMN), stopped.get_booster().inplace_predict(ONE_COLUMN)
    settings = {"iterations": 5, "loss_function": "Poisson", **QUIET}
    counts = catboost.CatBoostRegressor(**settings).fit(ONE_COLUMN, CODES)
    bare = catboost.CatBoost(settings).fit(ONE_COLUMN, CODES)
    assert not np.allclose(best, every)
    for model, expected in [
        (stopped, best),
        (stopped.get_booster(), every),
        (counts, counts.predict(ONE_COLUMN)),
        (bare, np.log(counts.predict(ONE_COLUMN))),
    ]:
        found = answers(market_with(model, ONE_COLUMN), ONE_COLUMN)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("way", ["file", "pickle"])
def test_a_specification_carries_its_columns(way, tmp_path):
    X = pd.DataFrame({"x": NUMBER, "k": CODES.astype("int8")})
    market, own = aw.Market(X.astype(float), "regression", spec_size=10), X[["k", "x"]]
    market.specify(own).save(tmp_path / "spec.json")
    spec = aw.RKME.load(tmp_path / "spec.json")
    spec = spec if way == "file" else pickle.loads(pickle.dumps(market.specify(own)))

    def by_position(rows):
        return 10.0 * rows.iloc[:, 0] * (rows.dtypes.iloc[0] == "int8") + rows.iloc[:, 1]

    market.add(by_position, spec=spec)
    np.testing.assert_allclose(answers(market, X), Y)
    assert {"z", "beta", "gamma", "type"} < set(json.loads((tmp_path / "spec.json").read_text()))


def test_a_stored_form_that_answers_otherwise_is_refused_or_pickled(tmp_path, monkeypatch):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(1, 4), torch.nn.ELU(3.0), torch.nn.Linear(4, 1))
    market = market_with(module, ONE_COLUMN)
    found = market.search(ONE_COLUMN, Y, "validate")
    # As if a later torch had given the layer an argument that the safe format does not know.
    monkeypatch.setitem(TORCH_LAYERS, "ELU", ())
    for save in (lambda: market.save(tmp_path / "m"), lambda: found.predictor.save(tmp_path / "p")):
        with pytest.raises(TypeError, match="storing the model of 'own' changes its answer"):
            save()
    market.save(tmp_path / "m", trust=True)
    reopened = aw.Market.open(tmp_path / "m", trust=True)
    np.testing.assert_allclose(answers(reopened, ONE_COLUMN), found.predict(ONE_COLUMN))


def test_a_package_that_would_answer_otherwise_is_not_written(tmp_path):
    X = pd.DataFrame({"k": pd.array([["a", "b"][code % 2] for code in CODES], "string")})
    market = market_with(lambda rows: np.full(len(rows), 1.0 + (rows["k"].dtype == object)), X)
    with pytest.raises(ValueError, match="As a package, 'own' would change its answer from 1.0"):
        market.export("own", tmp_path / "own.zip")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "model, libraries",
    [
        (one_hot(), {"scikit-learn"}),
        (catboost.CatBoostRegressor(5, cat_features=["k"], **QUIET), {"catboost"}),
    ],
)
def test_a_package_answers_random_numbers_and_requires_what_it_uses(model, libraries, tmp_path):
    X = pd.DataFrame({"torch xgboost": NUMBER, "k": [["a", "b", "c", "d"][c] for c in CODES]})
    market_with(model.fit(X, Y), X).export("own", tmp_path / "own.zip")
    rows = np.vstack([[NUMBER[1], 1], np.random.default_rng(0).normal(size=(10, 2))])
    with pytest.warns(UserWarning, match="nearest point"):
        found = Package((tmp_path / "own.zip").read_bytes()).predict(rows)
    assert np.isfinite(found).all() and found[0] == pytest.approx(model.predict(X)[1])
    listed = zipfile.ZipFile(tmp_path / "own.zip").read("requirements.txt").decode().split()
    assert {line.split("==")[0] for line in listed} == {"numpy", "pandas", "scipy", *libraries}


@pytest.mark.parametrize(
    "cells",
    [
        pyarrow.array(NUMBER).cast(pyarrow.decimal128(8, 3)),
        pyarrow.array([["a", "b", "c", None][code] for code in CODES]).dictionary_encode(),
        pyarrow.array([["a", "b", "c", None][code] for code in CODES]),
    ],
)
def test_columns_of_arrow_save(cells, tmp_path):
    X = ONE_COLUMN.assign(k=pd.arrays.ArrowExtensionArray(cells))
    table = X.assign(y=Y, site=np.arange(200) // 100)
    market = aw.Market.from_table(table, "y", "site", "regression", 1, n_jobs=1, progress=False)
    market.add(
        make_pipeline(make_column_transformer(("passthrough", ["x"])), LinearRegression()).fit(
            X, Y
        ),
        X,
    )
    market.save(tmp_path)
    expected = market.search(X, Y).predict(X)
    np.testing.assert_allclose(aw.Market.open(tmp_path).search(X, Y).predict(X), expected)

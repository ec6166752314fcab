"""Pickles that releases made. Never regenerate them: they stand for what users have stored."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from toys import assert_same_numbers

import anchorware as aw

FOLDER = Path(__file__).parents[1] / "saved" / "pickles-0.1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
X = pd.read_csv(FOLDER / "rows.csv").drop(columns="sales")


@pytest.fixture
def estimators():
    return pickle.loads((FOLDER / "estimators.pickle").read_bytes())


@pytest.mark.parametrize("name", EXPECTED["predictions"])
def test_a_pickled_estimator_predicts_as_it_did(estimators, name):
    estimator = estimators[name]
    outputs = estimator.predict_proba(X)[:, 0] if name == "classifier" else estimator.predict(X)
    np.testing.assert_allclose(outputs, EXPECTED["predictions"][name], rtol=1e-6, atol=1e-9)
    assert "learnwares" in repr(estimator.found_) and estimator.found_.plot().axes


def test_its_market_can_be_searched_changed_and_saved(estimators, tmp_path):
    regressor = estimators["regressor by anchors"]
    again = clone(regressor).fit(X, EXPECTED["y"])
    np.testing.assert_allclose(again.predict(X), regressor.predict(X))
    regressor.market.add(again.found_.predictor, X, "again")
    regressor.market.retire("east/linear-1")
    regressor.market.save(tmp_path, trust=True)
    assert aw.Market.open(tmp_path).table.equals(regressor.market.table)


def test_a_predictor_that_was_added_as_a_model_still_runs():
    market = aw.Market.open(FOLDER / "market", trust=True)
    losses = market.search(X, EXPECTED["y"], "validate").table.set_index("name")["loss"]
    assert losses.to_dict() == pytest.approx(EXPECTED["losses"], rel=1e-6)


SECOND = FOLDER.with_name("pickles-0.2")
SECOND_EXPECTED = json.loads((SECOND / "expected.json").read_text())
ROWS = pd.read_csv(SECOND / "rows.csv", parse_dates=["day"])
FEATURES = ["price", "stock", "colour", "day"]


@pytest.fixture
def objects():
    return pickle.loads((SECOND / "objects.pickle").read_bytes())


def assert_answers_as_it_did(predictor, name):
    answers = dict(SECOND_EXPECTED["answers"][name])
    rows = ROWS[answers.pop("columns")][-12:]
    rows = rows.replace("red", "pink") if name == "new-category" else rows
    for call, expected in answers.items():
        np.testing.assert_allclose(getattr(predictor, call)(rows), expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", SECOND_EXPECTED["answers"])
def test_a_predictor_from_each_path_of_the_second_release(name, tmp_path):
    predictor = aw.Predictor.load(SECOND / "predictors" / f"{name}.predictor")
    assert_answers_as_it_did(predictor, name)
    predictor.save(tmp_path / "again")
    assert_answers_as_it_did(aw.Predictor.load(tmp_path / "again"), name)


def test_pickled_results_of_the_second_release(objects):
    for name, found in objects["results"].items():
        assert_answers_as_it_did(found, name)
        # The stored summaries give the shares in other words.
        summary = SECOND_EXPECTED["summaries"][name]
        assert repr(found).startswith(re.split(r" The predictions ", summary)[0])
        assert found.plot().axes
        if of_market := re.search(r"\((\d+)%\).* carries (\d+)%", summary):
            shares = found.table["share"].sum(), found.generalist_share
            assert [f"{100 * share:.0f}" for share in shares] == list(of_market.groups())


def test_pickled_estimators_and_market_of_the_second_release(objects, tmp_path):
    rows, market = ROWS[FEATURES], objects["market"]
    for name, call in {"regressor": "predict", "classifier": "predict_proba"}.items():
        outputs = getattr(objects[name], call)(rows[-12:])
        np.testing.assert_allclose(outputs, SECOND_EXPECTED[name], rtol=1e-6)
    losses = market.search(rows, ROWS["sales"], "validate").table.set_index("name")["loss"]
    assert losses.to_dict() == pytest.approx(SECOND_EXPECTED["losses"], rel=1e-6)
    refitted = clone(objects["regressor"]).fit(rows[:100], ROWS["sales"][:100])
    assert refitted.score(rows[100:], ROWS["sales"][100:]) > 0.85
    market.save(tmp_path)
    assert aw.Market.open(tmp_path).table.equals(market.table)


def test_old_pickles_can_be_pickled_again(estimators, objects):
    for name, found in pickle.loads(pickle.dumps(objects))["results"].items():
        assert_answers_as_it_did(found, name)
    for name, again in pickle.loads(pickle.dumps(estimators)).items():
        call = "predict_proba" if name == "classifier" else "predict"
        assert_same_numbers(getattr(again, call)(X), getattr(estimators[name], call)(X))
        assert repr(again.found_) == repr(estimators[name].found_)

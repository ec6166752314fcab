"""Pickles that version 0.1 made. Never regenerate them: they stand for what users have stored."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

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

"""The market's answer is the model's own, and one model's failure costs no other."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
from real_models import ALL, BOOSTERS, as_trained, cars, fitted
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from toys import holding, rmse, site_table

import anchorware as aw

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

(TABLE, WORTH), (NEW, NEW_WORTH) = cars(400, 0), cars(60, 1)
ABC = ["a", "b", "c"]
X, Y = site_table(400, 0, 0.1)[ABC], site_table(400, 0, 0.1)["y"]


def target(worth, n_classes):
    return np.digitize(worth, {2: [9], 3: [6, 12]}[n_classes]) if n_classes else worth


def market_of_cars(n_classes):
    return aw.Market(TABLE, "classification" if n_classes else "regression", spec_size=10)


def answers(market, n_classes, rows):
    found = market.search(NEW, target(NEW_WORTH, n_classes), "validate", k=1)
    return found.predict_proba(rows) if n_classes else found.predict(rows)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("kind", ALL)
def test_the_markets_answer_is_the_models_own(kind, n_classes, tmp_path):
    model, own = fitted(kind, as_trained(TABLE), target(WORTH, n_classes), n_classes)
    market = market_of_cars(n_classes)
    market.add(model, as_trained(TABLE))
    market.save(tmp_path)
    rows = NEW[NEW["kind"] != "van"]
    untidy = rows.assign(kind=(" " + rows["kind"].str.upper()).astype("category"))
    for each in (market, aw.Market.open(tmp_path)):
        for given in (rows, untidy.rename(columns={"engine size": "engineSize"}).iloc[:, ::-1]):
            np.testing.assert_allclose(
                answers(each, n_classes, given), own(as_trained(rows)), rtol=1e-5, atol=1e-7
            )


@pytest.mark.parametrize("kind", BOOSTERS)
def test_a_booster_needs_only_a_specification_from_a_file(kind, tmp_path):
    model, own = fitted(kind, as_trained(TABLE), WORTH, 0)
    market = market_of_cars(0)
    market.specify(TABLE).save(tmp_path / "spec.json")
    market.add(model, spec=aw.RKME.load(tmp_path / "spec.json"))
    np.testing.assert_allclose(answers(market, 0, NEW), own(as_trained(NEW)), rtol=1e-5)


@pytest.mark.parametrize("by_spec", [False, True])
@pytest.mark.parametrize("last", [None, torch.nn.Identity(), torch.nn.Sigmoid()], ids=str)
def test_a_torch_module_reads_the_numbers_in_its_own_order(last, by_spec, tmp_path):
    torch.manual_seed(0)
    own = as_trained(TABLE).fillna({"age": 5})
    network = torch.nn.Sequential(torch.nn.Linear(3, 1), last or torch.nn.Identity())
    market = market_of_cars(2 if last else 0)
    market.add(network, **({"spec": market.specify(own)} if by_spec else {"X_train": own}))
    market.save(tmp_path)
    rows = NEW.dropna()
    numbers = torch.tensor(rows[["engine size", "doors", "age"]].to_numpy("float32"))
    expected = network[0](numbers).detach()[:, 0]
    for each in (market, aw.Market.open(tmp_path)):
        with pytest.warns(UserWarning, match="failed on 6 of 60 rows"):
            given = answers(each, 2 if last else 0, rows)
        np.testing.assert_allclose(
            given[:, 1] if last else given, expected.sigmoid() if last else expected, atol=1e-6
        )


def test_a_model_of_arrays_gets_arrays_and_one_with_foreign_columns_is_refused():
    market = aw.Market(X, "regression", spec_size=10)
    market.add(Ridge().fit(X.to_numpy(), Y), X.to_numpy())
    market.add(lambda rows: 3 * rows[:, 0] - rows[:, 1], X.to_numpy())
    assert market.search(X, Y, "validate").table["loss"].max() < 0.02
    other = X.set_axis(["c", "a", "z"], axis=1)
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(other, Y), 2)
    with pytest.raises(ValueError, match=r"lacks the columns \['z'\]"):
        market.add(booster, X)


def test_a_model_keeps_its_own_spelling_of_categories():
    own = TABLE[["kind"]].assign(kind=TABLE["kind"].str.upper())
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()).fit(own, WORTH)
    market = market_of_cars(0)
    market.add(model, TABLE.assign(kind=own["kind"]))
    np.testing.assert_allclose(answers(market, 0, TABLE), model.predict(own))


def test_models_may_edit_their_input():
    def rescales(rows):
        rows["a"] *= 100
        return 0.03 * rows["a"] - rows["b"]

    market, rows = holding(rescales, X), X.copy()
    market.add(LinearRegression().fit(X, Y), X)
    local = make_pipeline(StandardScaler(copy=False), Ridge())
    for found in (market.search(rows, Y, "validate"), market.search(rows, Y, local=local)):
        assert rmse(found.predict(rows), Y) < 0.12
    pd.testing.assert_frame_equal(rows, X)


@pytest.mark.parametrize("threshold", [0.1, 0.9])
def test_a_threshold_is_kept_and_so_are_the_probabilities(threshold):
    y = (Y + X["c"] > 0).astype(int)
    model = FixedThresholdClassifier(LogisticRegression(C=0.05), threshold=threshold).fit(X, y)
    market = holding(model, X, "classification")
    found = market.search(X, y, "validate")
    np.testing.assert_allclose(found.predict_proba(X), model.predict_proba(X))
    assert found.table["loss"][0] == pytest.approx(1 - model.score(X, y))
    for each in (found, market.search(X)):
        assert (each.predict(X) == model.predict(X)).all()


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("method", ["auto", "anchor"])
def test_probabilities_that_are_all_zero_spoil_nothing(method):
    y = np.digitize(X.sum(axis=1), [-1, 1])
    model = OneVsRestClassifier(DecisionTreeClassifier(random_state=0)).fit(X[:100], y[:100])
    assert not model.predict_proba(X).any(axis=1).all()
    found = holding(model, X, "classification").search(X[100:160], y[100:160], method)
    np.testing.assert_allclose(found.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("method, n_labels", [("auto", 0), ("auto", 40), ("traversal", 40)])
@pytest.mark.parametrize("where", [-9, 0.5, 2], ids=["always", "often", "seldom"])
def test_a_huge_output_spoils_nothing(where, method, n_labels):
    market = holding(lambda rows: np.where(rows["c"] > where, 1e30, 3 * rows.a - rows.b), X)
    for part in (slice(200), slice(200, 400)):
        market.add(LinearRegression().fit(X[part], Y[part]), X[part])
    market.recluster()
    with pytest.warns(UserWarning, match="'learnware-0' failed"):
        predicted = market.search(X[:40], Y[:40] if n_labels else None, method).predict(X)
    assert rmse(predicted, Y) < 0.2


@pytest.mark.parametrize("method", ["auto", "traversal"])
def test_rows_that_one_model_cannot_answer_are_served_by_the_others(method):
    market = aw.Market(X, "regression", spec_size=10)
    market.add(LinearRegression().fit(X, Y), X, "strict")
    market.add(lambda rows: 3 * rows["a"] - rows["b"], X, "easy")
    rows = X.assign(c=X["c"].mask(X.index % 3 == 0))
    with pytest.warns(UserWarning, match="'strict' failed on 14 of 40 rows .*NaN"):
        found = market.search(rows[:40], Y[:40], method)
    with pytest.warns(UserWarning, match="'strict' failed on 134 of 400 rows") as caught:
        predicted = found.predict(rows)
    assert len(caught) == 1 and not found.skipped and rmse(predicted, Y) < 0.12
    np.testing.assert_allclose(predicted[1::3], found.predict(X)[1::3])
    if method == "traversal":
        np.testing.assert_allclose(predicted[::3], (3 * X["a"] - X["b"])[::3])


def test_failing_rows_are_found_exactly_whatever_the_cause():
    def picky(rows):
        if (rows["engine size"] > 2.999).any():
            raise ValueError("too large")
        return model.predict(rows)

    coder = make_column_transformer((OneHotEncoder(), ["kind"]))
    model = make_pipeline(coder, Ridge()).fit(TABLE, WORTH)
    found = holding(picky, TABLE).search(NEW, NEW_WORTH, "validate")
    rows = cars(5000, 2)[0]
    rows.loc[::7, "kind"] = "tram"
    is_bad = (rows["kind"] == "tram") | (rows["engine size"] > 2.999)
    with pytest.warns(UserWarning, match=f"failed on {is_bad.sum()} of 5,000 rows"):
        predicted = found.predict(rows)
    assert np.isfinite(predicted).all()
    np.testing.assert_allclose(predicted[~is_bad], model.predict(rows[~is_bad]))


def test_a_local_estimator_that_fails_on_a_row_is_replaced_there():
    y = 5 * X["c"] ** 2
    local = make_pipeline(PolynomialFeatures(), LinearRegression())
    found = holding(LinearRegression().fit(X, Y), X).search(X[:30], y[:30], local=local)
    with pytest.warns(UserWarning, match="'local' failed on 1 of 400 rows"):
        predicted = found.predict(X.assign(a=X["a"].mask(X.index == 0)))
    assert np.isfinite(predicted).all() and rmse(predicted[1:], y[1:]) < 1

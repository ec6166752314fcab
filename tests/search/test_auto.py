from inspect import signature

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from toys import Linear, Regions, from_sites, rmse, shop_table, sites_that_differ

import anchorware as aw
from anchorware._data import Blocks
from anchorware._select import greedy_weights
from anchorware._select.estimates import estimate


@pytest.fixture(scope="module")
def built():
    return Regions(n_sites=12, per_site=6, radius=9)


@pytest.fixture
def toy(built):
    return built.reseeded()


def test_it_covers_five_sites_where_best_k_cannot(toy):
    sites = [0, 2, 5, 7, 9]
    (X, y), (X_new, y_new) = toy.rows(sites, 100), toy.rows(sites, 400)
    found, best_k = toy.market.search(X, y), toy.market.search(X, y, "traversal")
    served = found.table.groupby(found.table["name"].str.split("/").str[0].astype(int))[
        "share"
    ].sum()
    assert found.verdict == "reuse" and set(served.nlargest(5).index) == set(sites)
    assert rmse(found.predict(X_new), y_new) < 0.3 * rmse(best_k.predict(X_new), y_new)
    assert found.table["share"].sum() == pytest.approx(1 - found.experts.loc["local", "weight"])
    assert sorted(row for rows in found.table["rows"] for row in rows) == list(range(100))


def test_labels_lead_the_way_where_inputs_do_not_differ():
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(size=(200, 8)), rng.normal(size=(12, 8))
    market = aw.Market(X, "regression", spec_size=10)
    for task, slope in enumerate(slopes):
        for i in range(12):
            market.add(Linear(slope + 0.05 * rng.normal(size=8)), X, name=f"{task}/{i}")
    market.recluster()
    found = market.search(X[:20], X[:20] @ slopes[7] + rng.normal(size=20), budget=25)
    assert found.table["name"][0].startswith("7/") and found.models_run <= 25
    assert rmse(found.predict(X), X @ slopes[7]) < 0.5


@pytest.mark.parametrize("truth", ["other function", "noise"])
def test_a_user_whom_nothing_fits_is_told_so(toy, truth):
    X = toy.rows([3], 80)[0]
    # A wave: gated planes can partly follow a gentler curve, and then "blend" is right.
    y = toy.rng.normal(size=80) if truth == "noise" else np.cos(5 * X[:, 0])
    found = toy.market.search(X, y)
    assert found.verdict == "train-locally" and found.table.empty
    assert found.estimates.loc["found"].equals(found.estimates.loc["local"])
    predicted, called = toy.called(lambda: found.predict(X))
    assert not called and rmse(predicted, y) < 1.001 * y.std()
    assert "No learnware helped" in repr(found) and len(found.plot().axes) == 1


def test_a_different_level_is_recalibrated(toy):
    (X, y), (X_new, y_new) = toy.rows([1, 4, 8], 40), toy.rows([1, 4, 8], 300)
    found = toy.market.search(X, y + 100)
    assert found.experts["weight"].idxmax() in ("recalibrated", "local")
    assert rmse(found.predict(X_new), y_new + 100) < 0.3 * y_new.std()


@pytest.mark.parametrize("budget", [1, 3, 15])
def test_the_budget_holds(toy, budget):
    X, y = toy.rows([1, 4], 30)
    found, called = toy.called(lambda: toy.market.search(X, y, budget=budget))
    assert len(called) + (budget == 15) == found.models_run <= budget  # with the generalist


def test_unlabelled_rows_point_to_a_site_that_no_label_came_from(toy):
    X, y = toy.rows([1], 20)
    unlabelled = toy.rows([1, 7], 300)[0]
    helped = toy.market.search(X, y, budget=3, X_unlabelled=unlabelled)
    plain = toy.market.search(X, y, budget=3)
    assert [f.examined["name"].str.startswith("7/").any() for f in (helped, plain)] == [True, False]


def test_a_greedy_mixture_starts_with_the_best_model_and_improves_on_it():
    rng = np.random.default_rng(0)
    outputs, log_gates = rng.normal(size=(9, 30, 2)), rng.normal(size=(9, 30))
    singles, weights = (
        (outputs**2).sum(axis=(1, 2)),
        greedy_weights(outputs, log_gates, np.zeros((30, 2))),
    )
    shares = weights[:, None] * np.exp(log_gates)
    mixed = (outputs * (shares / shares.sum(axis=0))[..., None]).sum(axis=0)
    assert weights[singles.argmin()] > 0 and (mixed**2).sum() < 0.5 * singles.min()


def test_folds_respect_groups_and_time():
    codes = np.random.default_rng(0).integers(12, size=60)
    by_group = Blocks(60, groups=codes).folds(np.zeros(60), 0)
    assert sorted(np.concatenate([test for _, test in by_group])) == list(range(60))
    assert all(not set(codes[train]) & set(codes[test]) for train, test in by_group)
    by_time = Blocks(60, time=codes).folds(np.zeros(60), 0)
    assert len(by_time) > 2 and all(codes[a].max() < codes[b].min() for a, b in by_time)


@pytest.mark.parametrize("option", ["groups", "time"])
def test_dependent_rows_do_not_flatter_the_local_model(toy, option):
    X, _ = toy.rows([3], 12)
    repeat = np.repeat(np.arange(12), 5)
    y = toy.rng.normal(size=12)[repeat]
    X = X[repeat] + 1e-3 * toy.rng.normal(size=(60, 2))  # exact copies would give themselves away
    naive, careful = (toy.market.search(X, y, **o) for o in ({}, {option: repeat}))
    assert careful.estimates.loc["local", "loss"] > 3 * naive.estimates.loc["local", "loss"]


def test_a_calm_spell_does_not_turn_a_good_market_down():
    rng = np.random.default_rng(0)
    wind = rng.uniform(0, 100, 1200)
    known = pd.DataFrame({"wind": wind, "dust": wind + 10 * rng.normal(size=1200)})
    known["site"] = np.arange(1200) % 4
    market = aw.Market.from_table(known, "dust", "site", "regression", 2, n_jobs=1, progress=False)
    hours, later = np.arange(14), pd.DataFrame({"wind": np.linspace(0, 100, 50)})
    calm = pd.DataFrame({"wind": rng.uniform(0, 25, 14)}), 12 + 0.1 * rng.normal(size=14)
    found = market.search(*calm, time=hours)
    assert found.verdict != "train-locally"
    assert np.corrcoef(found.predict(later), later["wind"])[0, 1] > 0.9
    # As a fair sample, the same rows do show that the wind is of no account here.
    assert market.search(*calm).verdict == "train-locally"


@pytest.mark.parametrize("kind", ["normal", "heavy", "errors"])
def test_intervals_cover_held_out_means(kind):
    rng = np.random.default_rng(0)
    losses = {
        "normal": rng.normal(size=(1000, 280)) ** 2,
        "heavy": rng.standard_t(3, size=(1000, 280)) ** 2,
        "errors": (rng.random((1000, 280)) < 0.2) * 1.0,
    }[kind]
    _, low, high = np.transpose(
        [estimate(row[:80], np.arange(80), kind == "errors") for row in losses]
    )
    held_out = losses[:, 80:].mean(axis=1)
    assert 0.85 <= ((low <= held_out) & (held_out <= high)).mean() <= 0.95


def test_units_and_column_order_change_nothing():
    def run(change, y_unit):
        table, new = (
            change(t).assign(sales=y_unit * t["sales"]) for t in (shop_table(), shop_table(120, 1))
        )
        market = aw.Market.from_table(
            table, "sales", "shop", "regression", 3, n_jobs=1, progress=False
        )
        results = [market.search(new[:50], new["sales"][:50], m) for m in ("auto", "anchor")]
        return [(list(f.table["name"]), f.verdict, f.predict(new[50:]) / y_unit) for f in results]

    plain = run(lambda t: t, 1)
    changed = run(
        lambda t: t.assign(price=t["price"] * 0.0137, stock=t["stock"] * 2.5).iloc[:, ::-1], 1e4
    )
    for a, b in zip(plain, changed, strict=True):
        assert a[:2] == b[:2]
        np.testing.assert_allclose(a[2], b[2], atol=1e-6)


def test_odd_but_valid_users(toy):
    X, y = toy.rows([2], 30)
    # Equal labels may be a run, such as days with no sale, so they do not make the noise vanish.
    np.testing.assert_allclose(toy.market.search(X, np.full(30, 4.0)).predict(X), 4.0, atol=0.2)
    assert np.isfinite(toy.market.search(X[:5], y[:5]).predict(X + 1e3)).all()
    assert np.isfinite(toy.market.search(X, y, time=np.arange(30) > 25).predict(X)).all()


def test_the_local_model_stands_in_when_every_model_fails():
    toy = Regions(2, 2)
    for model in toy.models.values():
        model.fault = "raise"
    X, y = toy.rows([0], 40)
    with pytest.warns(UserWarning, match="Skipped 4"):
        found = toy.market.search(X, y)
    assert found.verdict == "train-locally" and rmse(found.predict(X), y) < 0.5


def test_names_stay_text_in_html_and_plots():
    X = np.random.default_rng(0).normal(size=(60, 2))
    market = aw.Market(X, "regression", spec_size=5)
    market.add(Linear([1, 2]), X, name=r"<b>$\oops$</b>")
    for method in ("auto", "anchor", "validate"):
        found = market.search(X[:8], X[:8] @ [1, 2], method)
        assert "&lt;b&gt;" in found._repr_html_() and "<b>" not in found._repr_html_()
        found.plot().draw_without_rendering()


def test_estimators_work_in_pipelines_and_cross_validation(toy):
    X, y = toy.rows([0, 6], 60)
    regressor = aw.MarketRegressor(toy.market)
    assert clone(regressor).market is toy.market
    with config_context(enable_metadata_routing=True):
        twin = clone(regressor.set_fit_request(sample_weight=True))
        assert twin.get_metadata_routing().fit.requests["sample_weight"] is True
    with pytest.raises(NotFittedError):
        regressor.predict(X)
    assert cross_val_score(make_pipeline(FunctionTransformer(), regressor), X, y, cv=2).min() > 0.9
    with pytest.raises(ValueError, match="cannot use a regression market"):
        aw.MarketClassifier(toy.market).fit(X, y > 0)

    frame, labels = pd.DataFrame(X, columns=["a", "b"]), X[:, 0] > 0
    market = aw.Market(frame, "classification", spec_size=5)
    market.add(lambda rows: rows["a"] > 0, frame)
    classifier = aw.MarketClassifier(market, "anchor", k=1)
    assert cross_val_score(classifier, frame, labels, cv=2, scoring="roc_auc").min() == 1
    assert classifier.fit(frame, labels).predict(frame).dtype == bool


@pytest.mark.parametrize("kind", [aw.MarketRegressor, aw.MarketClassifier])
def test_the_estimators_take_every_argument_of_a_search(kind):
    taken = {*signature(kind).parameters, *signature(kind.fit).parameters}
    assert set(signature(aw.Market.search).parameters) <= taken


def test_the_simpler_methods_are_what_their_names_say():
    table = sites_that_differ([0, 1, -1, 2, -2, 10], noise=0.3)
    market, new = from_sites(table[table["site"] < 5]), table[table["site"] == 5]
    X, y = new[["a", "b"]], new["y"]
    found = {
        m: market.search(X[:40], y[:40], m) for m in ("constant", "pooled", "adapted", "local")
    }
    errors = {method: each.predict(X[40:]) - y[40:] for method, each in found.items()}
    assert found["constant"].predict(X) == pytest.approx(y[:40].mean())
    assert errors["pooled"].mean() == pytest.approx(-10, abs=0.5)
    assert rmse(errors["adapted"], 0) < 1 and rmse(errors["local"], 0) < 1
    assert (found["local"].verdict, found["local"].models_run) == ("train-locally", 0)

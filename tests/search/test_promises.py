"""What treating the market as a prior promises: few labels, rare classes, dates and intervals."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from toys import (
    Linear,
    Regions,
    assert_same_numbers,
    from_sites,
    holding,
    rmse,
    shop_table,
    site_table,
)

import anchorware as aw


@pytest.fixture(scope="module")
def built():
    return Regions(n_sites=8, per_site=3)


@pytest.fixture
def toy(built):
    return built.reseeded()


@pytest.mark.parametrize("n", [0, 1, 2, 3, 5])
def test_any_number_of_labels_will_do(toy, n):
    """The noise is 0.3. Rounding alone moves one draw's error by a third, so there are several."""
    errors = []
    for _ in range(9):
        (X, y), (X_new, y_new) = toy.rows([0, 3], 60), toy.rows([0, 3], 300)
        found = toy.market.search(X[:n], y[:n], X_unlabelled=X[n:])
        errors.append(rmse(found.predict(X_new), y_new))
        assert found.verdict == "reuse"
    assert np.median(errors) < 0.75 and max(errors) < 2  # a wrong site's models err by over 5
    assert found.estimates["loss"].notna().tolist() == [n > 0, n > 1]
    assert ("nothing has checked" in repr(found)) == (n == 0)
    found.plot().draw_without_rendering()


@pytest.mark.parametrize("n", [4, 10, 30])
def test_labels_from_one_region_do_not_choose_the_models_of_another(toy, n):
    """A table that is sorted by region has only the first one in its first rows."""
    errors = []
    for _ in range(7):
        (X, y), (X_other, y_other) = toy.rows([3], n), toy.rows([0], 100)
        found = toy.market.search(X, y, X_unlabelled=X_other)
        errors.append(rmse(found.predict(X_other), y_other))
    # The first region's models err by over 20. Now and then, the local model gets too much weight.
    assert np.median(errors) < 1.5 and max(errors) < 8


def test_a_blend_that_matches_three_labels_exactly_is_not_believed(toy):
    for _ in range(20):
        (X, y), (X_new, y_new) = toy.rows([0], 3), toy.rows([0], 100)
        found = toy.market.search(X, y)
        assert np.ptp(found.predict_interval(X_new), axis=1).min() > 1e-3
        assert rmse(found.predict(X_new), y_new) < 2


def test_five_labels_find_their_own_task_among_sites_with_like_inputs():
    rng = np.random.default_rng(7)
    slopes, market = (
        2 * rng.normal(size=(12, 6)),
        aw.Market(rng.normal(size=(300, 6)), "regression"),
    )
    for slope in slopes:
        market.add(Linear(slope), rng.standard_t(5, (80, 6)))
    errors = []
    for slope in slopes:
        y = (X := rng.standard_t(5, (200, 6))) @ slope + 0.3 * rng.normal(size=200)
        errors.append(rmse(market.search(X[:5], y[:5], X_unlabelled=X[5:]).predict(X), y))
    assert np.quantile(errors, 0.75) < 0.4  # the noise is 0.3, and the average model errs by 6


def test_with_no_labels_foreign_rows_draw_a_warning(toy):
    X = toy.rows([2], 30)[0]
    assert toy.market.search(X).table["name"][0].startswith("2/")
    assert aw.MarketRegressor(toy.market).fit(X).predict_interval(X).shape == (30, 2)
    with pytest.warns(UserWarning, match="100% of the rows are unlike every specification"):
        toy.market.search(1000 * X)
    with pytest.raises(ValueError, match="need labels, unlike method='auto'"):
        toy.market.search(X, method="anchor")


def test_only_learnwares_that_matter_are_named(toy):
    table = toy.market.search(*toy.rows([1, 4], 80)).table
    assert len(table) <= 6 and table["share"].min() > 0.015
    assert table["share"].is_monotonic_decreasing


@pytest.mark.parametrize("factor, most", [(50, 0.6), (0.02, 0.8)])
def test_a_target_on_another_scale(toy, factor, most):
    """A constant errs by about 2.7, and a search in the market's own unit by about 0.45."""
    errors = []
    for _ in range(9):  # one draw's error can double with another processor's reduced points
        (X, y), (X_new, y_new) = toy.rows([1, 4, 6], 15), toy.rows([1, 4, 6], 300)
        found = toy.market.search(X, factor * y)
        errors.append(rmse(found.predict(X_new) / factor, y_new))
    assert np.median(errors) < most and len(found.table)


@pytest.fixture(scope="module")
def rare():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(8000, 10))
    y = rng.random(8000) < 1 / (1 + np.exp(3.4 - X[:, :4].sum(axis=1) / 2))
    model = LogisticRegression().fit(X[:4000], y[:4000])
    return holding(model, X[:4000], "classification"), model, X[4000:], y[4000:]


def test_a_few_rare_labels_do_not_overrule_a_good_model(rare):
    market, model, X, y = rare
    good = model.predict_proba(X[1000:])[:, 1]
    draws = [*np.arange(480).reshape(6, 80), np.flatnonzero(~y)[:80]]
    probabilities = [
        market.search(X[rows], y[rows]).predict_proba(X[1000:])[:, 1] for rows in draws
    ]
    assert np.min(probabilities) > 0
    assert (
        np.mean([roc_auc_score(y[1000:], p) for p in probabilities])
        > roc_auc_score(y[1000:], good) - 0.02
    )
    assert np.mean([log_loss(y[1000:], p) for p in probabilities]) < 1.05 * log_loss(y[1000:], good)


@pytest.mark.parametrize(("loss", "oracle"), [("log", log_loss), ("brier", brier_score_loss)])
def test_losses_of_probabilities_are_scikit_learns(rare, loss, oracle):
    market, model, X, y = rare
    found = market.search(X[:150], y[:150], loss=loss)
    expected = oracle(y[:150], model.predict_proba(X[:150])[:, 1])
    assert found.table["loss"][0] == pytest.approx(expected)
    assert found.estimates.loc["found", "loss"] == pytest.approx(expected, rel=0.2)


def test_models_of_different_classes_work_together_and_a_new_class_is_learned():
    rng = np.random.default_rng(0)
    y = rng.integers(5, size=1500)
    X = 4 * np.eye(5)[y] + rng.normal(size=(1500, 5))
    market = aw.Market(X, "classification", spec_size=10)
    for pair in ([0, 1], [1, 2], [2, 3]):
        rows = np.flatnonzero(np.isin(y[:900], pair))
        market.add(LogisticRegression().fit(X[rows], y[rows]), X[rows])
    known = 900 + np.flatnonzero(y[900:] < 4)
    assert (market.search(X[known]).predict(X[known]) == y[known]).mean() > 0.95
    found = market.search(X[900:960], y[900:960])
    assert list(found.classes_) == [0, 1, 2, 3, 4] and (found.predict(X) == y).mean() > 0.9


def test_intervals_cover_follow_the_noise_and_widen_far_away():
    rng = np.random.default_rng(0)

    def rows(n):
        X = rng.uniform(-2, 2, size=(n, 2))
        return X, 2 * X[:, 0] + np.exp(0.6 * X[:, 1]) * rng.normal(size=n)

    market, (X_new, y_new) = holding(Linear([2, 0]), rows(300)[0]), rows(2000)
    results = [market.search(*rows(100)) for _ in range(8)]
    for level in (0.5, 0.9):
        low, high = np.transpose(
            [found.predict_interval(X_new, level) for found in results], (2, 0, 1)
        )
        assert ((low <= y_new) & (y_new <= high)).mean() == pytest.approx(level, abs=0.04)
    places = np.array([[0, -1.5], [0, 0], [0, 1.5], [30, 0]])
    quiet, middle, noisy, far = np.mean(
        [np.ptp(f.predict_interval(places), axis=1) for f in results], 0
    )
    assert 2 * quiet < noisy and 3 * middle < far


def test_an_interval_is_refused_where_there_is_none(toy, rare):
    X, y = toy.rows([1], 20)
    with pytest.raises(ValueError, match="between 0 and 1"):
        toy.market.search(X, y).predict_interval(X, 90)
    with pytest.raises(ValueError, match="method='auto'"):
        toy.market.search(X, y, "anchor").predict_interval(X)
    with pytest.raises(ValueError, match="predict_proba"):
        rare[0].search(rare[2]).predict_interval(rare[2])


def test_a_wild_label_does_not_blow_up_the_losss_interval():
    market, user = from_sites(site_table(400, 0)), site_table(16, 1)
    found = market.search(user, user.y + 12 * (user.index == 3))
    assert found.estimates["high"].max() < 20 * user.y.var()


@pytest.mark.parametrize("pooled", [True, False])
def test_a_drift_in_the_first_hours_is_no_trend(pooled):
    def dated(table, start, hours):
        return table.assign(at=pd.Timestamp(start) + pd.to_timedelta(hours * table.index, "h"))

    market = from_sites(dated(site_table(600, 0), "2023-01-01", 14), pooled=pooled)
    first, later = (
        dated(site_table(60, 1), "2024-01-01", 1),
        dated(site_table(300, 2), "2024-01-04", 20),
    )
    found = market.search(first, first.y + np.linspace(-1, 2, 60))
    assert rmse(found.predict(later), later.y) < 0.75


def test_nothing_local_runs_away():
    market, user = from_sites(site_table(400, 0)), site_table(60, 1)
    for local in (None, Ridge()):
        found = market.search(user, 5 * user.c, local=local)
        assert found.verdict == "train-locally"
        assert np.abs(found.predict(user.assign(c=1e6))).max() < 10 * np.ptp(user.c)


def test_a_target_stays_positive_only_if_it_always_was():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3, size=(300, 1))
    counts, far = rng.poisson(X[:, 0] ** 2), np.array([[-5.0], [0.0]])
    found = holding(LinearRegression().fit(X, counts), X).search(X[:30], counts[:30])
    assert found.predict(far).min() == found.predict_interval(far).min() == 0
    high = X[X[:, 0] > 2][:20]
    assert holding(Linear([2], -3), X).search(high, 2 * high[:, 0] - 3).predict(far).max() < -2


def test_a_category_that_the_market_never_saw_is_learned():
    table = shop_table().rename(columns={"shop": "site", "sales": "y"}).query("site == 'south'")
    market = from_sites(table.assign(site=table.index % 2))
    user = table.assign(colour=np.where(table.index % 3, table.colour, "pink"))
    user = user.assign(colour=user.colour.mask(user.index % 3 == 1, "gold"))
    y = 3 * (user.colour == "red") + 2 * user.offer + 4 * (user.colour == "pink")
    assert rmse(market.search(user[:80], y[:80]).predict(user[80:]), y[80:]) < 0.5


def test_a_users_own_estimator_is_weighed_in_and_saved(tmp_path):
    table = site_table(400, 0).assign(kind=lambda rows: np.where(rows.b > 0, "x", "y"))
    market, user, new = from_sites(table), table[:40], table[40:]
    waves = make_column_transformer((FunctionTransformer(np.sin), ["c"]))
    knows = make_pipeline(
        FunctionTransformer(lambda rows: 9 * rows[["c"]]), waves, LinearRegression()
    )
    found = market.search(user, np.sin(9 * user.c), local=knows)
    assert found.verdict == "train-locally" and "Pipeline" in repr(found)
    assert rmse(found.predict(new), np.sin(9 * new.c)) < 0.05 and not hasattr(knows[-1], "coef_")

    # Ridge cannot take the text column, so it gets numbers.
    regressor = clone(aw.MarketRegressor(market, local=Ridge(1e-3))).fit(user, user.y + 4 * user.c)
    regressor.found_.predictor.save(tmp_path / "p")
    assert_same_numbers(aw.Predictor.load(tmp_path / "p").predict(new), regressor.predict(new))
    assert rmse(regressor.predict(new), new.y + 4 * new.c) < 0.7
    with pytest.warns(UserWarning, match="local needs 5"):
        market.search(user[:3], user.y[:3], local=Ridge())
    with pytest.raises(TypeError, match="scikit-learn estimator"):
        market.search(user, user.y, local=Ridge)
    with pytest.raises(ValueError, match="LogisticRegression passed as local could not be fitted"):
        market.search(user, user.y, local=LogisticRegression())


def test_many_labels_bring_in_trees():
    user, new = site_table(900, 1), site_table(500, 2)
    steps = [t.y + 4 * np.sign(t.a * t.c) for t in (user, new)]
    assert rmse(from_sites(site_table(400, 0)).search(user, steps[0]).predict(new), steps[1]) < 2


def test_a_local_model_that_is_far_better_is_not_overruled():
    """Each model is cut off at its own targets' range, so the market errs in a few wild rows."""
    table = site_table(1200, 0).assign(site=np.arange(1200) % 20)
    table = table.assign(y=table.site * table.a + 0.1 * table.b)[["a", "site", "y"]]
    user = table[table.site == 13]
    found, local = from_sites(table).search(user, user.y).estimates["loss"]
    assert found < min(10 * local, 0.05)


def test_where_gates_blur_the_generalist_tells_whose_task_a_row_is(tmp_path):
    def flights(n, seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(n, 12))).add_prefix("noise")
        length = rng.uniform(0, 6, n)
        y = 30 * length + rng.normal(size=n)
        return table.assign(length=length, site=length.astype(int), y=y)

    market, user, new = from_sites(flights(3000, 0)), flights(80, 1), flights(300, 2)
    found = market.search(user, user["y"])
    # A neighbouring site's model is off by about 15, and so has a loss of 200 or more.
    assert np.average(found.table["loss_where_used"], weights=found.table["share"]) < 20
    found.predictor.save(tmp_path / "found")
    assert_same_numbers(aw.Predictor.load(tmp_path / "found").predict(new), found.predict(new))

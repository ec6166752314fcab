import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from toys import Linear, Regions, shop_table, sites_of

import anchorware as aw
from anchorbook.insides import catalogue_of, schema_of
from anchorware.core.anchors import pam


def cost(divergence, medoids):
    return divergence[:, medoids].min(axis=1).sum()


@pytest.mark.parametrize("seed", range(8))
def test_pam_matches_scikit_learn_extra(seed):
    reference = pytest.importorskip("sklearn_extra.cluster", exc_type=ImportError)
    divergence = squareform(pdist(np.random.default_rng(seed).normal(size=(70, 3)), "sqeuclidean"))
    theirs = reference.KMedoids(6, metric="precomputed", method="pam", init="build").fit(divergence)
    assert list(pam(divergence, 6)) == sorted(theirs.medoid_indices_)


@pytest.mark.parametrize("seed", range(4))
def test_no_swap_improves_pam(seed):
    divergence = squareform(np.random.default_rng(seed).random(190))  # not a metric
    medoids = pam(divergence, 4)
    swaps = ([*np.delete(medoids, i), j] for i in range(4) for j in range(20))
    assert cost(divergence, medoids) <= min(cost(divergence, swap) for swap in swaps) + 1e-12


@pytest.mark.parametrize("loss", ["zero-one", "squared", "absolute"])
def test_eq_5_on_pipelines_with_text_columns(loss):
    table, classify = shop_table(), loss == "zero-one"
    X = table[["price", "colour", "offer"]]
    y = (
        pd.qcut(table["sales"], 3, labels=["low", "mid", "top"]).astype(str)
        if classify
        else table["sales"]
    )
    market = aw.Market(X, "classification" if classify else "regression", spec_size=20, loss=loss)
    learnwares = []
    for shop, rows in X.groupby(table["shop"]):
        columns = make_column_transformer((OneHotEncoder(), ["colour"]), remainder=StandardScaler())
        model = make_pipeline(columns, LogisticRegression() if classify else Ridge())
        if y[rows.index].nunique() == 1:
            y[rows.index[:20]] = "mid"
        market.add(model.fit(rows, y[rows.index]), rows, name=shop)
        learnwares.append((model, market.specify(rows)))
    market.recluster(U=0.7)

    def disagreement(f, g, spec):
        points = schema_of(market).decode(spec.points)
        a, b = f.predict(points), g.predict(points)
        return spec.weights @ (a != b if classify else np.abs(a - b) ** (1 + (loss == "squared")))

    expected = [
        [
            0.7 * s.distance(t) + min(disagreement(f, g, s), disagreement(f, g, t))
            for g, t in learnwares
        ]
        for f, s in learnwares
    ]
    np.testing.assert_allclose(market.divergences(), expected, atol=1e-9)


def test_an_upload_meets_only_the_anchors_then_joins_or_founds():
    toy = Regions()
    toy.market.recluster(8, every=100)
    anchors = set(toy.market.table["anchor"])
    twin = Linear(toy.slopes[3], toy.intercepts[3])
    toy.market.recluster(8, every=100, join_within=0.2 * toy.market.divergences().max().min())
    _, called = toy.called(lambda: toy.market.add(twin, toy.rows([3], 120)[0], name="twin"))
    toy.market.add(Linear([50, -50]), toy.rng.normal(size=(100, 2)), name="stranger")
    anchor_of = toy.market.table.set_index("name")["anchor"]
    assert called and called < anchors  # the far ones lose on their specifications alone
    assert anchor_of["twin"].startswith("3/") and anchor_of["stranger"] == "stranger"


def test_a_small_market_finds_the_same_anchors_whenever_they_are_read(tmp_path):
    X, y = (rows := np.random.default_rng(0).normal(size=(60, 2))), rows.sum(axis=1)
    early, late = (aw.Market(X, "regression", spec_size=5) for _ in range(2))
    for number in range(23):
        for market in (early, late):
            market.add(Ridge().fit(X, X @ [number % 5, 1]), X + number % 3, name=str(number))
        assert early.tree.children
    before = late.search(X, y).predict(X)
    assert "directed" not in late._catalogue.cache  # no divergence has been computed yet
    late.save(tmp_path)
    assert aw.Market.open(tmp_path).tree == late.tree == early.tree
    np.testing.assert_allclose(aw.Market.open(tmp_path).search(X, y).predict(X), before)


@pytest.mark.parametrize("U", [0.0, 1.0, 30.0, 1e4])
def test_an_upload_joins_the_anchor_of_least_divergence(U):
    toy = Regions(radius=1.5)
    toy.market.recluster(8, U=U, every=100, join_within=1e9)
    anchors = toy.market.table["anchor"].unique()
    for site in range(8):
        model = Linear(toy.slopes[toy.rng.integers(8)] + toy.rng.normal(size=2))
        toy.market.add(model, toy.rows([site], 60)[0], name=f"new {site}")
    nearest = toy.market.divergences()[anchors].idxmin(axis=1)
    assert toy.market.table["anchor"][-8:].tolist() == nearest[-8:].tolist()


def test_uploads_to_a_larger_market_compare_few_pairs_and_still_keep_sites_apart():
    toy = Regions(per_site=1)
    specs = [toy.market.specify(toy.rows([site], 60)[0]) for site in range(8)]
    for number in range(8, 600):
        site = number % 8
        model = Linear(toy.slopes[site], toy.intercepts[site] + 0.1 * toy.rng.normal())
        toy.market.add(model, spec=specs[site], name=f"{site}/{number}")
    table = toy.market.table
    assert (table["name"].str[0] == table["anchor"].str[0]).all()
    assert np.isfinite(catalogue_of(toy.market).cache["directed"]).sum() < 0.4 * 600**2


def test_reclustering_is_periodic_and_reuses_divergences():
    toy = Regions()
    assert toy.called(lambda: toy.market.recluster(4, U=3.0, every=3, join_within=0))[1] == set()
    counts = []
    for i in range(3):
        toy.market.add(Linear([i, 1]), toy.rows([i], 50)[0])
        counts.append(toy.market.table["anchor"].nunique())
    assert counts == [5, 6, 4]
    assert toy.called(toy.market.divergences)[1] == set()


@pytest.mark.parametrize("copies", [1, 9])
@pytest.mark.parametrize("method", ["auto", "anchor", "anchors-only", "one-best", "certified"])
def test_identical_learnwares_and_a_market_of_one(copies, method):
    X = np.random.default_rng(0).normal(size=(60, 2))
    market = aw.Market(X, "regression", spec_size=5)
    for _ in range(copies):
        market.add(Linear([1, 2]), X)
    market.recluster(3)
    found = market.search(X, X @ [1, 2], method)
    assert market.table["anchor"].nunique() == found.specs_read == 1
    np.testing.assert_allclose(found.predict(X), X @ [1, 2], atol=0.01)


def test_a_deeper_tree_examines_less_and_finds_the_same_site():
    toy = Regions(n_sites=27, per_site=8, radius=20, spec_size=5)
    X, y = toy.rows([11], 40)
    flat = toy.market.search(X, y, "anchor", k=2, n_open=2)
    toy.market.recluster(levels=3)
    deep = toy.market.search(X, y, "anchor", k=2, n_open=2)
    assert sites_of(flat) == sites_of(deep) == {11}
    assert deep.models_run < flat.models_run
    name = toy.market.add(
        Linear(toy.slopes[11], toy.intercepts[11]), toy.rows([11], 120)[0], "11/new"
    )
    assert toy.market.table.set_index("name")["anchor"][name].startswith("11/")


def test_retiring_anchors_and_members_keeps_the_rest():
    toy = Regions(4, 3)
    earlier = toy.market.search(*toy.rows([0], 30), "anchor")
    for left, name in reversed(list(enumerate(toy.models))):
        toy.market.retire(name)
        table = toy.market.table
        assert len(table) == left and set(table["anchor"]) <= set(table["name"])
    assert len(earlier.predict(toy.centres)) == 4
    with pytest.raises(KeyError, match="no learnware named '0/0'"):
        toy.market.retire("0/0")

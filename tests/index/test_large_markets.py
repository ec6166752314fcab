"""Large markets, with the size at which sampling starts turned down."""

import numpy as np
import pandas as pd
import pytest
from toys import Linear, Regions, sites_of

import anchorware as aw
from anchorbook.insides import catalogue_of
from anchorware._catalog import Divergences
from anchorware.core.divergences import Terms


@pytest.fixture
def toy(monkeypatch):
    for module in ("pairs", "clustering", "anchoring"):
        monkeypatch.setattr(f"anchorware._catalog.{module}.MOST_PAIRED", 50)
    monkeypatch.setattr("anchorware._catalog.clustering._LARGEST_LEAF", 12)
    monkeypatch.setattr("anchorware._catalog.clustering._BRANCHING", 4)
    return Regions(n_sites=100, per_site=4, radius=60, spec_size=3, gamma=10.0)


def check_tree(market):
    """Every learnware is in one leaf, under its own anchors, within every stated radius."""
    store, seen = catalogue_of(market), []

    def below(node):
        names = [*node.members, *(name for child in node.children for name in below(child))]
        assert node.anchor in names
        distances = {name: store[name].spec.distance(store[node.anchor].spec) for name in names}
        assert max(distances.values()) <= node.radius + 1e-9
        assert node.members == pytest.approx({name: distances[name] for name in node.members})
        assert all(store.path(name)[-1] is node for name in node.members)
        return names

    for child in store.root.children:
        seen += below(child)
    assert sorted(seen) == sorted(store.names())


def test_the_index_is_built_from_samples_and_still_finds_the_site(toy, monkeypatch):
    shapes, terms = [], Terms.between

    def counted(self, rows, columns):
        shapes.append((len(rows), len(columns)))
        return terms(self, rows, columns)

    monkeypatch.setattr(Terms, "between", counted)
    toy.market.recluster()
    assert max(map(min, shapes)) == 40 + 5 * 4
    check_tree(toy.market)
    assert max(len(leaf.members) for leaf in catalogue_of(toy.market).root.leaves()) <= 12
    for site in (7, 50):
        assert site in sites_of(toy.market.search(*toy.rows([site], 40)))


def test_sampled_divergences_are_those_of_all_pairs(toy, monkeypatch):
    names, catalogue = list(toy.models), catalogue_of(toy.market)
    block = Divergences(catalogue).terms.divergences(names[:30], names[20:45], catalogue.upkeep.U)
    monkeypatch.setattr("anchorware._catalog.pairs.MOST_PAIRED", 1000)
    np.testing.assert_allclose(block, toy.market.divergences().iloc[:30, 20:45], atol=1e-6)


def test_adding_and_retiring_walk_one_path_and_keep_the_tree_sound(toy):
    market = toy.market
    twin, X = Linear(toy.slopes[3], toy.intercepts[3]), toy.rows([3], 50)[0]
    _, called = toy.called(lambda: market.add(twin, X, name="3/twin"))
    assert called and called <= {
        c.anchor for node in catalogue_of(market).path("3/twin") for c in node.children
    }
    for _ in range(60):
        anchors = [node.anchor for node in catalogue_of(market).root.children]
        name = anchors[toy.rng.integers(len(anchors))]
        assert toy.called(lambda name=name: market.retire(name))[1] == set()
    check_tree(market)
    X, y = toy.rows([20], 30)
    certified, traversal = (market.search(X, y, m, U=50.0) for m in ("certified", "traversal"))
    pd.testing.assert_frame_equal(certified.table, traversal.table, rtol=1e-7)


@pytest.mark.parametrize("levels", [1, 2])
def test_a_candidate_from_a_cluster_that_the_descent_left_shut(levels, monkeypatch):
    """With alike inputs the budget goes to anchors' strongest twins, which may lie anywhere."""
    monkeypatch.setattr("anchorware._select.retrieval._SPECS_PER_LEVEL", 1)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=1200), "site": np.arange(1200) % 20})
    table["y"] = table["site"] * table["x"] + 0.1 * rng.normal(size=1200)
    options = {"families": ["linear"], "n_jobs": 1, "progress": False}
    market = aw.Market.from_table(table, "y", "site", "regression", 3, **options)
    market.recluster(8, levels=levels)
    user = table[table["site"] == 13]
    found = market.search(user, user["y"])
    assert (found.predict(user) - user["y"]).abs().mean() < 0.3

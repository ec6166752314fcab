import ast
import os
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC
from toys import Linear, Regions, rmse, shop_table

import anchorware as aw
from anchorbook.datasets import flights
from anchorbook.insides import read

QUIET = {"n_jobs": 1, "progress": False}


def test_from_table_trains_three_families_alike_in_parallel(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)  # only a terminal gets a progress bar
    table, new = shop_table(), shop_table(300, seed=1).query("shop == 'east'")
    serial = aw.Market.from_table(table, "sales", "shop", "regression", 3, **QUIET)
    parallel = aw.Market.from_table(table, "sales", "shop", "regression", 3, n_jobs=2)
    assert "3/3" in capsys.readouterr().err
    a, b = (m.search(new, new["sales"], "traversal", k=3) for m in (serial, parallel))
    assert set(a.table["name"]) == {"east/linear-1", "east/lightgbm-1", "east/mlp-1"}
    pd.testing.assert_frame_equal(a.table, b.table)
    assert (a.table["loss"] < 0.2 * new["sales"].var()).all() and a.specs_read == 3


def test_from_table_with_text_classes_one_class_groups_and_small_groups():
    table = shop_table()
    table["sales"] = np.where(table["sales"] > 2, "high", "low")
    table.loc[:4, "shop"] = "kiosk"
    with pytest.warns(UserWarning, match="'kiosk': 5"):
        market = aw.Market.from_table(table, "sales", ["shop"], "classification", 18, **QUIET)
    found = market.search(table[:80], table["sales"][:80])
    assert len(market) == 54 and (found.predict(table) == table["sales"]).mean() > 0.8


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda t: t.head(0), "table is empty"),
        (lambda t: t.drop(columns="shop"), r"lacks the columns \['shop'\]"),
        (lambda t: t[["shop", "sales"]], "no feature columns"),
        (lambda t: t.assign(sales=t["sales"].mask(t.index == 7, np.inf)), "'sales' .* row 7"),
        (lambda t: t.head(12), "the 20 rows needed"),
    ],
)
def test_a_bad_table_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        aw.Market.from_table(change(shop_table()), "sales", "shop", "regression", **QUIET)


def test_every_kind_of_classifier_is_read_correctly():
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = np.where(X[:, 0] > 0, "yes", "no")
    network = torch.nn.Sequential(torch.nn.Dropout(0.9), torch.nn.Linear(2, 1, bias=False))
    network[1].weight.data = torch.tensor([[9.0, 0.0]])
    booster = lightgbm.train(
        {"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, y == "yes")
    )
    market = aw.Market(X, "classification", spec_size=10)
    market.add(network, X, classes=["no", "yes"])
    market.add(booster, X, classes=["no", "yes"])
    market.add(LinearSVC().fit(X, y), X)
    market.add(lambda rows: np.where(rows[:, 0] > 0, "yes", "no"), X)
    assert market.search(X, y, "validate").table["loss"].max() < 0.02
    assert network.training


def test_a_model_gets_the_columns_it_was_trained_on():
    table = shop_table()[["price", "stock", "sales"]]
    market = aw.Market(table[["price", "stock"]], "regression", spec_size=10)
    model = Ridge().fit(table[["stock", "price"]], table["sales"])
    market.add(model, table)
    found = market.search(table[:20], table["sales"][:20], "one-best")
    assert rmse(found.predict(table), model.predict(table[["stock", "price"]])) < 1e-12


def test_the_same_rows_share_one_specification():
    X = np.random.default_rng(0).normal(size=(80, 2))
    market = aw.Market(X, "regression", spec_size=5)
    assert market.specify(X) is market.specify(X[::-1].copy())


def test_a_refused_upload_changes_nothing():
    X = np.random.default_rng(0).normal(size=(80, 2))
    market = aw.Market(X, "regression", spec_size=5)
    with pytest.raises(ValueError, match="market is empty"):
        market.search(X, X[:, 0])
    market.add(Linear([1, 1]), X, name="a")
    foreign = aw.Market(2 * X, "regression", gamma=market.gamma).specify(X)
    for arguments, message in [
        ({"X_train": X, "name": "a"}, "already has"),
        ({}, "either X_train or spec"),
        ({"spec": foreign}, "encodings differ"),
        ({"spec": aw.RKME.fit(X, 5, market.gamma)}, "encodings differ"),
        ({"X_train": X, "model": Ridge(), "name": "b"}, "'b' failed: .*not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            market.add(**{"model": Linear([1, 1]), **arguments})
    assert list(market.table["name"]) == ["a"]


def test_an_unscaled_market_takes_plain_specifications():
    X = np.random.default_rng(0).normal(size=(80, 2))
    market = aw.Market(X, "regression", scale=False, gamma=0.1)
    market.add(Linear([1, 1]), spec=aw.RKME.fit(X, 5, 0.1))
    with pytest.raises(ValueError, match="kernels differ"):
        market.add(Linear([1, 1]), spec=aw.RKME.fit(X, 5, 0.2))
    assert len(market) == 1


@pytest.mark.parametrize(
    "use, unneeded",
    [
        (
            "import anchorware._app.command, inspect; inspect.getmodule(inspect.currentframe())",
            {"numpy"},
        ),
        ("from anchorware import Market", {"sklearn", "torch", "lightgbm", "matplotlib"}),
        ("from anchorware import *", {"torch", "lightgbm", "cvxpy", "matplotlib"}),
    ],
)
def test_importing_loads_only_what_is_used(use, unneeded):
    code = f"{use}; import sys; print({unneeded} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_names_that_load_late_behave_like_any_others():
    assert set(aw.__all__) <= set(dir(aw)) and not hasattr(aw, "Markets")
    code = "import anchorware as aw; aw.transfer.warm_start, aw.bounds.__all__"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_library_that_loads_after_the_first_fit_is_held_to_one_thread_too():
    code = """
import anchorware as aw, threadpoolctl
from anchorware._util import one_thread
aw.RKME.fit([[0.0], [1.0], [3.0]], min_rows=1)
import sklearn.cluster
with one_thread():
    print({(pool["user_api"], pool["num_threads"]) for pool in threadpoolctl.threadpool_info()})
"""
    threads = {**os.environ, "OMP_NUM_THREADS": "2"}
    pools = subprocess.check_output([sys.executable, "-c", code], text=True, env=threads)
    assert ast.literal_eval(pools) == {("blas", 1), ("openmp", 1)}


def test_a_market_of_flights_serves_a_new_airline():
    rows = flights.load().dropna(subset="air_time")
    rows = rows[rows.groupby("dest")["dest"].transform("size") >= 1000]
    columns = ["dest", "distance", "origin", "month", "hour", "dep_delay", "air_time"]
    others = rows.query("carrier != 'WN'")[columns]
    airline = rows.query("carrier == 'WN'")[columns].sample(frac=1, random_state=0)
    labelled, rest = airline[:80], airline[80:]
    market = aw.Market.from_table(others, "air_time", "dest", "regression", models_per_group=5)
    found = market.search(labelled, labelled["air_time"])
    assert len(market) > 250 and found.models_run <= 40
    assert rmse(found.predict(rest), rest["air_time"]) < 0.25 * rest["air_time"].std()
    anchored = market.search(labelled, labelled["air_time"], method="anchor")
    assert anchored.models_run < 0.4 * len(market)
    # The paper's search may choose the models of only a few destinations, and serves only those.
    served = rest[rest["dest"].isin(anchored.table["name"].str[:3])]
    assert rmse(anchored.predict(served), served["air_time"]) < 0.3 * rest["air_time"].std()


def test_rows_without_a_target_are_reported_and_names_match_loosely():
    table = shop_table().rename(columns={"sales": " Sales"})
    table.loc[[5, 9], " Sales"] = np.nan
    with pytest.warns(UserWarning, match="Left out 2 of 900 rows.*first is row 5"):
        market = aw.Market.from_table(table, "sales", "SHOP", "regression", 1, **QUIET)
    assert len(market) == 3


def test_a_model_gets_its_own_spelling_of_the_columns():
    table = shop_table()[["price", "stock", "sales"]]
    theirs = table[["price", "stock"]].rename(columns=str.title)
    market, model = (
        aw.Market(table[["price", "stock"]], "regression"),
        Ridge().fit(theirs, table["sales"]),
    )
    market.add(model, theirs)
    assert (
        rmse(market.search(table, table["sales"], "one-best").predict(table), model.predict(theirs))
        < 1e-12
    )


def test_the_audit_finds_the_nearest_rows():
    X = shop_table(60)[["price", "colour"]]
    market = aw.Market(X, "regression")
    audit, rows = market.audit(X), read(market, X).X
    distances = np.linalg.norm(market.specify(X).points[:, None] - rows, axis=2)
    np.testing.assert_allclose(audit["distance"], distances.min(axis=1))
    assert audit["distance"].min() > 0


def test_an_unused_option_changes_nothing():
    toy = Regions()
    X, y = toy.rows([2], 30)
    with pytest.warns(UserWarning, match="does not use threshold"):
        found = toy.market.search(X, y, "one-best", threshold=-1.0)
    pd.testing.assert_frame_equal(found.table, toy.market.search(X, y, "one-best").table)


def test_an_infinite_cell_is_named_by_its_own_row():
    table = shop_table(200).rename(index=lambda row: row + 1000)
    table.loc[1007, "price"] = np.inf
    with pytest.raises(ValueError, match="'price' has an infinite value in row 1007"):
        aw.Market.from_table(table, "sales", "shop", "regression", 1, n_jobs=1)

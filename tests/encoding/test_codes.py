"""Whole numbers are read as codes if, and only if, the targets show that they have no order."""

import json
import zipfile
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from toys import from_sites, rmse

import anchorware as aw

pytestmark = pytest.mark.filterwarnings("ignore::anchorware.AnchorwareWarning")


def table_of(effects, n_sites=4, seed=0):
    rng, n = np.random.default_rng(seed), 400 * n_sites
    which, site = rng.integers(len(effects), size=n), np.arange(n) % n_sites
    y = 5 * site + np.asarray(effects)[which] + rng.normal(size=n)
    return pd.DataFrame({"site": site, "code": 1000 + 7 * which, "x": rng.normal(size=n), "y": y})


@pytest.mark.parametrize("n_codes", [30, 300])
def test_codes_predict_as_their_text_does_however_they_come(n_codes, tmp_path):
    effects = np.random.default_rng(1).normal(0, 10, n_codes)
    table, new = table_of(effects), table_of(effects, 1, seed=2)
    rule = {"min_rows": 10 if n_codes == 30 else 1}  # each of 300 codes has about five rows
    from_sites(table, **rule).save(tmp_path)
    found = aw.Market.open(tmp_path).search(new[:20], new["y"][:20])
    as_text = from_sites(table.astype({"code": str}), **rule).search(new[:20], new["y"][:20])
    for dtype in (int, float, str, "Int64"):
        assert rmse(found.predict(new.astype({"code": dtype})), as_text.predict(new)) < 1e-6
    assert rmse(found.predictor.update(new[20:30], new["y"][20:30]).predict(new), new["y"]) < 4


@pytest.mark.parametrize(
    "effects",
    [np.linspace(0, 9, 80), np.sin(np.arange(24) / 4), np.zeros(100), np.arange(52) // 50 * 9],
    ids=["a trend", "a cycle", "no effect", "a step"],
)
def test_quantities_stay_numbers(effects):
    table = table_of(effects).assign(floor_space=lambda rows: 100 * rows["site"])
    assert set(from_sites(table).columns["kind"]) == {"number"}


@pytest.mark.parametrize("orders_the_sites", [True, False])
def test_numbers_that_each_site_has_a_few_of_stay_numbers(orders_the_sites):
    """Such as the distances from three airports to each destination."""
    rng, site = np.random.default_rng(0), np.repeat(np.arange(20), 90)
    origin = rng.integers(3, size=len(site))
    y = rng.normal(0, 3, 60)[3 * site + origin] + 20 * site * orders_the_sites
    table = pd.DataFrame({"site": site, "miles": 100 * site + 7 * origin, "y": y})
    assert from_sites(table).columns.loc["miles", "kind"] == "number"


def test_codes_of_classes_with_gaps_and_codes_that_a_site_brings():
    effects = np.random.default_rng(1).normal(0, 10, 40)
    table = table_of(effects)
    gappy = table.assign(code=table["code"].mask(table.index % 9 == 0), y=table["y"] > 7)
    options = {"families": "linear", "n_jobs": 1, "progress": False}
    market = aw.Market.from_table(gappy, "y", "site", "classification", 1, **options)
    assert market.columns.loc["code", "kind"] == "category"

    market = from_sites(table.drop(columns="code"), min_rows=1)  # a code has about ten rows
    market.add_site(table_of(effects, 1).drop(columns="site"), "new")
    later = table_of(effects, 1, seed=3)
    assert rmse(market.site("new").predict(later), later["y"]) < 3


def contributions(table):
    return [
        aw.Contribution.fit(rows, "y", "regression", site, 1, families=["linear"])
        for site, rows in table.groupby("site")
    ]


@pytest.mark.parametrize("n_codes", [20, 100])
def test_contributed_codes_predict_as_their_text_does(n_codes, tmp_path):
    effects = np.random.default_rng(1).normal(0, 10, n_codes)
    table = table_of(effects, 16).assign(site=lambda rows: rows["site"] // 4)
    new = table_of(effects, 1, seed=2)
    for own in contributions(table):
        own.save(tmp_path / own.site)
    ours = aw.Market.from_contributions(map(aw.Contribution.load, tmp_path.iterdir()))
    as_text = aw.Market.from_contributions(contributions(table.astype({"code": str})))
    found, expected = (m.search(new[:20], new["y"][:20]).predict(new) for m in (ours, as_text))
    assert rmse(found, expected) < 1e-6 and rmse(found, new["y"]) < 0.7 * new["y"].std()


@pytest.mark.parametrize("bad_days", [[40], [12, 40], [12, 40, 71]])
def test_a_burst_of_rare_events_does_not_make_a_sites_days_codes(bad_days):
    rng, day = np.random.default_rng(0), np.arange(900) % 90
    rows = pd.DataFrame({"day": day, "x": rng.normal(size=len(day))})
    rows["y"] = np.isin(day, bad_days) | (rng.random(len(day)) < 0.01)
    own = aw.Contribution.fit(rows, "y", "classification", "ward", 1, families=["linear"])
    assert own.columns.loc["day", "kind"] == "number"


@pytest.mark.parametrize(("n_finding", "kind"), [(1, "number"), (3, "category")])
def test_sites_that_disagree_on_codes_merge_alike_in_any_order(n_finding, kind, tmp_path):
    table = table_of(np.random.default_rng(1).normal(0, 10, 20))
    table.loc[table["site"] >= n_finding, "y"] = 5 * table["x"]  # their codes have no effect
    files = contributions(table)
    assert [own.columns.loc["code", "kind"] for own in files].count("category") == n_finding
    answers = []
    for order in (files, files[::-1]):
        market = aw.Market.from_contributions(order[:1])
        for own in order[1:]:
            market.add_site(own)
        market.save(tmp_path, overwrite=True)
        market = aw.Market.open(tmp_path)
        assert market.columns.loc["code", "kind"] == kind
        for site, rows in table.groupby("site"):
            assert rmse(market.site(site).predict(rows), rows["y"]) < 2
        answers.append(market.search(table[:30], table["y"][:30]).predict(table))
    assert rmse(*answers) < 1e-6


@pytest.mark.parametrize("n_finding", [1, 3])
def test_a_site_in_the_minority_keeps_its_own_reading(n_finding, tmp_path):
    table = table_of(np.random.default_rng(1).normal(0, 10, 20))
    table.loc[table["site"] >= n_finding, "y"] = 5 * table["x"]
    files = contributions(table)
    market = aw.Market.from_contributions(files)
    assert "'code', read as codes:" in files[0].disclosure
    with pytest.warns(aw.AnchorwareWarning, match="values that the market does not know"):
        market.site(0).predict(table.assign(code=1001))
    for own in (files[0], files[-1]):
        points = []
        for each in (market, aw.Market.from_contributions([own])):
            each.export(f"{own.site}/linear-1", tmp_path / "model.zip")
            with zipfile.ZipFile(tmp_path / "model.zip") as archive:
                points.append(json.loads(archive.read("stat.json"))["z"])
        np.testing.assert_allclose(*points, atol=1e-4)


def test_numbers_join_a_market_that_was_told_or_has_found_that_they_are_codes():
    table = table_of(np.random.default_rng(1).normal(0, 10, 20))
    rows = table[table["site"] == 3].assign(site=9, y=lambda own: 5 * own["x"])
    told = aw.Market.from_contributions(contributions(table.astype({"code": "category"})))
    for market in (from_sites(table), told):
        market.add_site(*contributions(rows))
        assert market.columns.loc["code", "kind"] == "category"
        assert rmse(market.site(9).predict(rows), rows["y"]) < 1


def test_codes_do_not_let_words_and_numbers_into_one_market():
    table = table_of(np.random.default_rng(1).normal(0, 10, 20))
    codes = contributions(table)[0]
    numbers = contributions(table.assign(y=table["x"]))[1]
    words = contributions(table.assign(code="item " + table["code"].astype(str)))[2]
    for first, second, third in permutations([codes, numbers, words]):
        with pytest.raises(ValueError, match="'code' holds (numbers|text) at the site"):
            market = aw.Market.from_contributions([first])
            market.add_site(second)
            market.add_site(third)

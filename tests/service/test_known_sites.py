"""Sites that a market was trained on, and sites that join it."""

import numpy as np
import pandas as pd
import pytest
from toys import assert_same_numbers, covered, files_in, from_sites, rmse, sites_that_differ

import anchorware as aw
from anchorware._train import changes

TABLE = sites_that_differ([-8, -4, 0, 4, 8, 20], n_rows=400)
IS_LATER = TABLE.index % 400 >= 200
PAST, LATER = TABLE[~IS_LATER], TABLE[IS_LATER]


def of(table, site):
    return table[table["site"] == site]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    from_sites(PAST[PAST["site"] < 5]).save(folder := tmp_path_factory.mktemp("market"))
    return folder


@pytest.fixture
def market(folder):
    return aw.Market.open(folder)


def errors_and_coverage(market, sites=range(5), table=LATER):
    pairs = [(market.site(site), of(table, site)) for site in sites]
    errors = [rmse(predictor.predict(rows), rows["y"]) for predictor, rows in pairs]
    return max(errors), np.mean([covered(p.predict_interval(rows), rows["y"]) for p, rows in pairs])


def test_each_known_site_gets_its_own_predictions_from_a_saved_market(market, tmp_path):
    assert market.sites == ["0", "1", "2", "3", "4"]
    error, coverage = errors_and_coverage(market)
    assert error < 1.15 and coverage == pytest.approx(0.9, abs=0.04)
    market.site("0").save(tmp_path / "site")
    again = aw.Predictor.load(tmp_path / "site")
    assert_same_numbers(again.predict(LATER), market.site(0).predict(LATER))
    with pytest.raises(KeyError, match=r"no site named '5'; it has \['0', '1'"):
        market.site(5)


@pytest.mark.parametrize("options", [{"pooled": False}, {"link": "log"}])
def test_it_works_without_pooled_rows_and_under_the_log_link(options):
    past, later = (table.assign(y=table["y"] + 40) for table in (PAST, LATER))
    error, coverage = errors_and_coverage(from_sites(past, **options), range(6), later)
    assert error < 1.3 and coverage == pytest.approx(0.9, abs=0.05)


def test_small_sites_that_are_alike_borrow_from_each_other():
    table = sites_that_differ([0] * 30, noise=0.3, n_rows=60)
    table["y"] += 3 * np.sin(2 * table["a"])  # which a site's own linear model cannot learn
    is_later = table.index % 60 >= 30
    market = from_sites(table[~is_later])
    errors = [errors_and_coverage(market, [site], table[is_later])[0] for site in range(9)]
    assert np.median(errors) < 0.7


def test_a_market_of_one_site_and_a_site_of_classes():
    assert errors_and_coverage(from_sites(of(PAST, 0)), [0])[0] < 1.15
    past, later = (
        t.assign(y=pd.cut(t["y"], [-99, -3, 3, 99], labels=False)) for t in (PAST, LATER)
    )
    predictor, rows = from_sites(past, "classification").site(1), of(later, 1)
    assert (predictor.predict(rows) == rows["y"]).mean() > 0.8


def test_sites_of_tables_with_their_own_columns_and_units():
    cents = of(PAST, 5).drop(columns=["site", "b"]).assign(y=lambda rows: 1000 * rows["y"])
    tables = {"euros": PAST[PAST["site"] < 4], "cents": cents}
    with pytest.warns(aw.AnchorwareWarning, match="different units"):
        market = aw.Market.from_tables(
            tables, "y", "regression", 1, split="site", families=["linear"], n_jobs=1
        )
    rows = of(LATER, 5).drop(columns="b")
    assert rmse(market.site("cents").predict(rows), 1000 * rows["y"]) < 1600
    assert rmse(market.site(("euros", 0)).predict(of(LATER, 0)), of(LATER, 0)["y"]) < 1.15


def test_a_known_sites_new_labels_are_used(market):
    rows = of(LATER, 0).assign(y=lambda rows: rows["y"] + 5)
    newer = market.site(0).update(rows[:20], rows["y"][:20])
    assert rmse(newer.predict(rows[20:]), rows["y"][20:]) < 1.25


def test_a_site_joins_and_the_rest_stays(market, tmp_path):
    before = market.site(0).predict(LATER)
    market.add_site(of(PAST, 5), "5")
    market.save(tmp_path)
    again = aw.Market.open(tmp_path)
    assert again.sites[-1] == "5" and len(again) == 6 and again.prior.source == "rows"
    error, coverage = errors_and_coverage(again, [5])
    assert error < 1.15 and coverage > 0.8
    assert_same_numbers(again.site(0).predict(LATER), before)
    newcomer = of(LATER, 5)
    assert "5/linear-1" in again.search(newcomer, newcomer["y"]).examined["name"].tolist()


def test_a_replaced_site_keeps_the_generalist_until_it_is_retired(market):
    moved = of(TABLE, 0).assign(y=lambda rows: rows["y"] + 30)
    with pytest.raises(ValueError, match="already has a site named '0'. Pass replace=True"):
        market.add_site(moved, 0)
    market.add_site(moved[:200], 0, replace=True)
    assert len(market) == 5 and market.generalist == "pooled"
    assert rmse(market.site(0).predict(moved[200:]), moved["y"][200:]) < 1.15
    with pytest.warns(aw.AnchorwareWarning, match="has removed all.*: the pooled generalist"):
        market.retire("0/linear-1")
    assert errors_and_coverage(market, [1])[0] < 1.15  # by its own model alone


def test_nothing_of_a_site_that_joined_outlasts_its_retirement(market, tmp_path):
    market.add_site(of(PAST, 5).drop(columns="site"), "Secretville")
    market.save(tmp_path)
    market.retire("Secretville/linear-1")
    market.save(tmp_path, tidy=True)
    assert market.generalist == "pooled"
    assert not any(b"Secretville" in (tmp_path / name).read_bytes() for name in files_in(tmp_path))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (of(PAST, 5)[:19], "has 19 rows with a target, and needs 20"),
        (of(PAST, 5).drop(columns="y"), r"lacks the columns \['y'\]"),
        (PAST, "several sites"),
        (of(PAST, 5).assign(a="many"), "must hold numbers"),
        (of(PAST, 5)[["y"]].assign(other=1.0), r"lacks the columns \['a', 'b'\]"),
    ],
)
def test_a_site_that_cannot_join_leaves_the_market_as_it_was(market, rows, message):
    before = market.site(0).predict(LATER)
    with pytest.raises(ValueError, match=message):
        market.add_site(rows, 0, replace=True)
    assert len(market) == 5
    assert_same_numbers(market.site(0).predict(LATER), before)


def test_a_failure_in_the_middle_of_a_replacement_is_undone(market, monkeypatch):
    before, insert, calls = market.site(0).predict(LATER), changes.insert, iter(range(9))
    monkeypatch.setattr(changes, "insert", lambda *given: insert(*given) if next(calls) else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        market.add_site(of(PAST, 5), 0, replace=True)
    assert_same_numbers(market.site(0).predict(LATER), before)


def test_two_writers_each_add_a_site(market, tmp_path):
    market.save(tmp_path)
    first, second, third = (aw.Market.open(tmp_path) for _ in range(3))
    first.add_site(of(PAST, 5), "5")
    second.add_site(of(PAST, 5), "6")
    second.add_site(of(PAST, 5), "gone")
    second.retire("gone/linear-1")
    third.add_site(of(PAST, 4), "5")
    first.save(tmp_path)
    second.save(tmp_path)
    with pytest.raises(FileExistsError, match="saved a site named '5'"):
        third.save(tmp_path)
    merged = aw.Market.open(tmp_path)
    assert merged.sites[5:] == ["5", "6"] and merged.generalist == "pooled"
    assert_same_numbers(merged.site("6").predict(LATER), first.site("5").predict(LATER))


def test_a_predictor_is_a_model_that_saves_without_a_pickle(market, tmp_path):
    rows = of(LATER, 5)
    predictor = market.search(rows[:30], rows["y"][:30]).predictor
    other = aw.Market(rows[["a", "b"]], "regression")
    other.add(predictor, rows[["a", "b"]], "ours")
    other.save(tmp_path)
    found = aw.Market.open(tmp_path).search(rows, rows["y"], "validate")
    assert rmse(found.predict(rows), predictor.predict(rows)) < 0.1 * rows["y"].std()
    with pytest.raises(ValueError, match="needs a market that from_table"):
        other.add_site(rows, "east")

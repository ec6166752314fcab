"""Columns that tell how rows count: time, groups, weight and exposure."""

import numpy as np
import pandas as pd
import pytest
from toys import covered, from_sites, rmse, sites_that_differ

import anchorware as aw

DAYS = pd.date_range("2024-01-25", periods=40)


@pytest.fixture(scope="module")
def plain():
    """A market, and 40 rows of a new site whose level drifts."""
    table = sites_that_differ([0, 1, -1, 2, 0, 0])
    new = table[table["site"] == 5][:40]
    return from_sites(table[table["site"] < 5]), new.assign(y=new["y"] + np.linspace(0, 5, 40))


@pytest.fixture(scope="module")
def visits():
    table, rng = sites_that_differ([0] * 7, n_rows=300), np.random.default_rng(0)
    table["days"] = rng.integers(1, 31, len(table))
    table["rate"] = np.exp(table["a"] / 2 + table["site"] / 5)
    return table.assign(y=rng.poisson(table["days"] * table["rate"]))


def test_a_time_means_the_same_in_every_form(plain):
    market, new = plain
    forms = [DAYS, DAYS.strftime("%Y-%m-%d"), DAYS.date, DAYS.to_period("D"), 7.0 * np.arange(40)]
    first, *others = (market.search(new, new["y"], time=time).predict(new) for time in forms)
    np.testing.assert_allclose(others, [first] * 4, atol=1e-6)
    with pytest.raises(ValueError, match="time must hold dates or numbers, not '25/01/2024'"):
        market.search(new, new["y"], time=DAYS.strftime("%d/%m/%Y"))


def test_a_time_has_its_real_spacing(plain):
    market, new = plain
    steady, with_gap = np.arange(40), np.r_[:20, 2000:2020]
    a, b = (market.search(new, new["y"], time=time).predict(new) for time in (steady, with_gap))
    assert rmse(a, b) > 0.01


def test_a_market_remembers_its_time_and_follows_a_drift(tmp_path):
    table = sites_that_differ([0] * 9, noise=0.5, n_rows=200)
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.index % 200, "D")
    steps = pd.Series(np.random.default_rng(0).normal(0, 0.4, len(table)))
    table["y"] += steps.groupby(table["site"]).cumsum()
    from_sites(table[table["site"] < 6], time="day").save(tmp_path)
    market, errors = aw.Market.open(tmp_path), []
    for _, new in table[table["site"] >= 6].groupby("site"):
        for rows in (new, new.drop(columns="day")):
            found = market.search(rows[:150], rows["y"][:150])
            errors.append(rmse(found.predict(rows[150:155]), rows["y"][150:155]))
    assert "day" not in market.search(new).columns.index
    assert np.mean(errors[::2]) < 0.7 * np.mean(errors[1::2])
    with pytest.raises(ValueError, match="must hold dates, as it did in the market"):
        market.search(new.assign(day=1.0), new["y"])


def test_a_weight_of_two_counts_like_two_rows_and_zero_like_none(plain):
    market, new = plain
    wrong = new["y"].mask(np.arange(40) >= 30, 1e3)
    left_out = market.search(new, wrong, sample_weight=np.arange(40) < 30).predict(new)
    assert rmse(left_out, market.search(new[:30], new["y"][:30]).predict(new)) < 0.05

    raised = 3 * new["a"] - new["b"] + np.where(np.arange(40) % 2, 1.0, -1.0)
    weights = np.where(np.arange(40) % 2, 2, 1)
    level = market.search(new, raised, sample_weight=weights).predict(new).mean()
    assert level - market.search(new, raised).predict(new).mean() == pytest.approx(1 / 3, abs=0.08)


def test_the_markets_models_heed_their_weights():
    table = sites_that_differ([0] * 4, noise=0.1)
    is_heavy = table.index % 2 == 0
    table = table.assign(y=table["y"] + 10 * is_heavy, w=np.where(is_heavy, 9.0, 1.0))
    predicted = from_sites(table, weight="w").search(table).predict(table)
    assert (predicted - 3 * table["a"] + table["b"]).mean() == pytest.approx(9, abs=0.4)


def test_predictions_are_proportional_to_exposure(visits, tmp_path):
    known, new = visits[visits["site"] < 6].drop(columns="rate"), visits[visits["site"] == 6]
    market = from_sites(known, exposure="days")
    market.search(new[:80], new["y"][:80]).predictor.save(tmp_path / "found")
    predictor = aw.Predictor.load(tmp_path / "found")
    predicted = predictor.predict(new)
    np.testing.assert_allclose(predictor.predict(new.assign(days=3 * new["days"])), 3 * predicted)
    assert np.median(np.abs(predicted / (new["days"] * new["rate"]) - 1)) < 0.15
    for rows in (new[new["days"] < 8], new[new["days"] > 22]):
        assert covered(predictor.predict_interval(rows), rows["y"]) > 0.8
    with pytest.raises(ValueError, match="For its exposure.*days"):
        predictor.predict(new.drop(columns="days"))


def test_a_back_test_takes_the_same_columns(visits, monkeypatch):
    monkeypatch.setattr("anchorware._api.backtesting._MOST_SITES", 2)
    table, quiet = visits.drop(columns="rate").assign(w=2.0), {"n_jobs": 1, "progress": False}
    options = {"exposure": "days", "weight": "w", "link": "log", "families": ["linear"]}
    trial = aw.backtest(table, "y", "site", "regression", [20], **options, **quiet)
    assert trial.table["loss"].min() < 0.3 * table["y"].std()


@pytest.mark.parametrize(
    ("values", "role", "message"),
    [
        (-1.0, "weight", "is negative"),
        ("many", "weight", "must hold numbers"),
        (0.0, "weight", "No row counts"),
        (0.0, "exposure", "exposure of 0, but a target that is not 0"),
        (np.nan, "exposure", "'w'"),
        ("May", "time", "must hold dates or numbers"),
    ],
)
def test_a_bad_column_is_named(values, role, message):
    with pytest.raises(ValueError, match=message):
        from_sites(sites_that_differ([0, 0]).assign(w=values), **{role: "w"})

"""Rows that have both a time and a person, and people who return in an update."""

import re
import sys

import numpy as np
import pandas as pd
import pytest
from published import Published
from toys import QUICK, covered, from_sites, rmse

import anchorware as aw
from anchorware._app.command import main

ROLES = {"time": "day", "groups": "patient"}


def stays(site, n_patients=40, n_days=12, growth=0.05):
    """One patient after another, each with a row a day and a level of their own."""
    rng, day = np.random.default_rng(site), np.arange(n_patients * n_days)
    patient, dose = day // n_days, rng.normal(size=len(day))
    y = 50 + site + growth * day + 3 * dose + rng.normal(size=n_patients)[patient]
    names = [f"p{site}-{number}" for number in patient]
    rows = pd.DataFrame({"site": f"s{site}", "day": day, "patient": names, "dose": dose})
    return rows.assign(y=y + rng.normal(size=len(day)))


def contribution(rows, **roles):
    return aw.Contribution.fit(rows, "y", "regression", "s0", 1, families=["linear"], **roles)


@pytest.fixture(scope="module")
def table():
    return pd.concat(map(stays, range(5)), ignore_index=True)


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_market_with_both_follows_each_sites_level(table, is_merged, tmp_path):
    past, later = table[table.day < 444], table[table.day >= 444]
    if is_merged:
        market = aw.Market.from_contributions(
            aw.Contribution.fit(rows, "y", "regression", site, 1, **ROLES)
            for site, rows in past.groupby("site")
        )
    else:
        market = aw.Market.from_table(past, "y", "site", "regression", **QUICK, **ROLES)
    market.save(tmp_path)
    market = aw.Market.open(tmp_path)
    assert ROLES.items() <= market.roles.items() and list(market.columns.index) == ["dose"]
    assert "p0-1" not in Published(tmp_path).text
    errors = [rmse(market.site(s).predict(own), own.y) for s, own in later.groupby("site")]
    assert np.mean(errors) < 5  # the mean of the past is 12 off

    new = stays(9)
    found = market.search(new[:120], new.y[:120])
    assert found.predictor.validation.rows.min() > 30  # only later rows are held out
    assert covered(found.predict_interval(new[120:168]), new.y[120:168]) > 0.75
    assert rmse(found.predict(new[120:168]), new.y[120:168]) < 3


def test_the_last_patient_is_a_small_part_of_the_published_level():
    rows = stays(0, growth=0.5)
    raised = rows.assign(y=rows.y + 10 * (rows.patient == "p0-39"))

    def effect(**roles):
        markets = (aw.Market.from_contributions([contribution(t, **roles)]) for t in (rows, raised))
        before, after = (m.site("s0").predict({"day": 480, "dose": 0.0})[0] for m in markets)
        return after - before

    assert effect(time="day", ignore=["patient"]) > 4
    assert effect(**ROLES) < 2.5


def test_each_published_period_has_ten_patients_and_the_end_is_no_ones(tmp_path):
    rows = stays(0, growth=0.5)
    rows.loc[rows.patient == "p0-39", "day"] += 100
    told = contribution(rows, **ROLES).disclosure
    assert 2 <= int(re.search(r"in (\d+) periods", told)[1]) <= 4
    assert "ends at about 479" in told


def test_the_commands_take_both(table, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table.to_csv("past.csv", index=False)
    new = stays(9)
    new[:120].to_csv("labelled.csv", index=False)
    new[120:150].drop(columns="y").to_csv("next.csv", index=False)
    of_table = "--table past.csv --target y --split site --time day --groups patient --jobs 1"
    for command in (
        f"run {of_table} --labelled labelled.csv --predict next.csv",
        f"backtest {of_table} --n-labels 24 --max-sites 2",
    ):
        monkeypatch.setattr(sys, "argv", f"anchorware {command} --models-per-group 1".split())
        main()
    assert ROLES.items() <= aw.Market.open("output/market").roles.items()
    assert rmse(pd.read_csv("output/predictions.csv")["predicted y"], new.y[120:150].array) < 3
    assert "for known sites" in capsys.readouterr().out


@pytest.mark.parametrize("spelled", [int, float, str])
def test_an_update_holds_a_returning_patient_out_with_their_earlier_rows(spelled, tmp_path):
    """A patient's build never changes, so a model could recognise them by it, and look too good."""

    def visits(site):
        rng, patient = np.random.default_rng(site), np.tile(np.arange(20), 6)
        build, level = rng.normal(size=(2, 20, 4))[:, patient]
        rows = pd.DataFrame(build).add_prefix("x").assign(site=site, patient=patient)
        return rows.assign(y=rows.x0 + 3 * level[:, 0] + rng.normal(0, 0.3, len(rows)))

    market, new = from_sites(pd.concat(map(visits, range(5))), groups="patient"), visits(9)
    market.search(new[:60], new.y[:60]).predictor.save(tmp_path / "first")
    later = new[60:].astype({"patient": spelled})
    updated = aw.Predictor.load(tmp_path / "first").update(later, later.y)
    at_once = market.search(new, new.y).estimates.loc["found", "loss"]
    assert updated.validation.estimates.loc["found", "loss"] == pytest.approx(at_once, rel=0.1)

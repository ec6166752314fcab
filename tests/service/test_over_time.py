"""Sites over time, on series whose level, trend and noise are known."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from toys import rmse

import anchorware as aw

QUICK = {"models_per_group": 2, "families": ["linear", "lightgbm"], "n_jobs": 1, "progress": False}
START = pd.Timestamp("2024-01-01")


def series(site, levels, seed, step="D"):
    """The target is the level, plus 0.8 times the warmth, plus noise of deviation 2."""
    rng, days = np.random.default_rng(seed), np.arange(len(levels))
    warmth = rng.normal(15, 5, len(days))
    y = levels + 0.8 * warmth + rng.normal(0, 2, len(days))
    when = days if step is None else START + pd.to_timedelta(days, step)
    return pd.DataFrame({"site": site, "day": when, "warmth": warmth, "y": y})


def growing(n_sites=5, step="D"):
    days = np.arange(395)
    parts = [series(f"s{i}", 96 + 2 * i + 0.1 * days, i, step) for i in range(n_sites)]
    return pd.concat(parts).assign(is_past=np.tile(days < 365, n_sites))


def wandering(n_sites, n_days):
    """Each level is a random walk whose steps have the deviation 1."""
    walks = np.random.default_rng(0).normal(size=(n_sites, n_days)).cumsum(axis=1)
    return pd.concat(series(f"s{i}", 200 + walk, i) for i, walk in enumerate(walks))


def parts(table):
    return [rows.drop(columns="is_past") for _, rows in table.groupby(~table["is_past"])]


def market_of(table, task="regression", **options):
    return aw.Market.from_table(table, "y", "site", task, **QUICK | {"time": "day"} | options)


def own(table, site="s1"):
    return table[table["site"] == site]


@pytest.fixture(scope="module")
def grown():
    past, later = parts(growing())
    return market_of(past), past, later


@pytest.mark.parametrize(
    ("step", "options"),
    [
        ("D", {}),
        ("D", {"pooled": False}),
        ("D", {"time": None}),
        (None, {}),
        ("D", {"min_rows": 1}),
    ],
)
def test_a_growing_site_carries_on_from_its_latest_level(step, options):
    past, later = parts(growing(step=step))
    predictor = market_of(past, **options).site("s1")
    # The mean of all history would be 20 off, and the last month's mean 5.
    assert rmse(predictor.predict(own(later)), own(later)["y"]) < 3.2
    assert predictor.check(own(later), own(later)["y"]).coverage > 0.75
    assert rmse(predictor.predict(own(past)), own(past)["y"]) < 3.2


def test_a_pickled_market_keeps_its_sites_levels(grown):
    market, _, later = grown
    copy = pickle.loads(pickle.dumps(market))
    was, now = (each.site("s1").predict_interval(own(later)) for each in (market, copy))
    np.testing.assert_allclose(now, was)


def test_there_is_no_jump_at_the_last_training_date(grown):
    market, past, _ = grown
    rows = pd.DataFrame(
        {"day": START + pd.to_timedelta(np.arange(340, 400, 7), "D"), "warmth": 15.0}
    )
    labelled = series("new", 100 + 0.1 * np.arange(365), 9)[-30:]
    found = [market.site("s1"), market.search(rows), market.search(labelled, labelled["y"])]
    for predictor in found:
        predicted = predictor.predict(rows)
        assert np.abs(np.diff(predicted)).max() < 2 and np.abs(predicted - 148).max() < 6


def test_a_site_keeps_its_level_however_it_came_and_whoever_leaves(grown, tmp_path):
    _, past, later = grown
    joined = market_of(past[past["site"] != "s1"])
    joined.add_site(own(past), "s1")
    alone, bereft = market_of(own(past)), market_of(past)
    with pytest.warns(aw.AnchorwareWarning, match="has removed all"):
        bereft.withdraw("s0")
    options = {"time": "day", "families": QUICK["families"], "models_per_group": 2}
    for site, rows in past.groupby("site"):
        aw.Contribution.fit(rows, "y", "regression", site=site, **options).save(tmp_path / site)
    files = [aw.Contribution.load(tmp_path / site) for site in ("s0", "s1", "s2")]
    assert "ends at about 2024-12-30" in files[0].disclosure
    for number, market in enumerate([joined, alone, bereft, aw.Market.from_contributions(files)]):
        market.save(tmp_path / str(number))
        predictor = aw.Market.open(tmp_path / str(number)).site("s1")
        assert rmse(predictor.predict(own(later)), own(later)["y"]) < 3.5


def test_a_stored_predictor_keeps_the_level_and_the_widening(grown, tmp_path):
    market, _, later = grown
    (predictor := market.site("s1")).save(tmp_path / "own")
    for again in (aw.Predictor.load(tmp_path / "own"), pickle.loads(pickle.dumps(predictor))):
        np.testing.assert_allclose(again.predict_interval(later), predictor.predict_interval(later))


def test_intervals_widen_as_the_errors_of_a_random_walk_do():
    table = wandering(24, 300)
    market, later = market_of(table[table.index < 240]), table[table.index >= 240]
    ends = np.array([market.site(s).predict_interval(own(later, s)) for s in market.sites])
    y = np.array([own(later, site)["y"] for site in market.sites])
    is_inside, widths = (ends[..., 0] <= y) & (y <= ends[..., 1]), np.ptp(ends, axis=2).mean(axis=0)
    assert is_inside[:, :7].mean() == pytest.approx(0.9, abs=0.07)
    assert is_inside[:, 30:].mean() > 0.75  # the first week's widths would hold half
    # The best possible deviations are 2.6 on the first day, and 8.1 on the sixtieth.
    assert 7.5 < widths[0] < 13 and 21 < widths[-1] < 35


def test_new_labels_move_the_level_and_start_the_horizon_again():
    table = wandering(6, 300)
    predictor, rows = market_of(table[table.index < 240]).site("s1"), own(table)[240:]
    rows = rows.assign(y=rows["y"] + 15)
    updated = predictor.update(rows[:50], rows["y"][:50])
    assert rmse(updated.predict(rows[50:]), rows["y"][50:]) < 0.4 * 15
    assert updated.expected_error(rows[50:53]) < 0.8 * predictor.expected_error(rows[50:53])
    # These times are counted from another origin than the market's.
    foreign = predictor.update(rows[:50].drop(columns="site"), rows["y"][:50], time=np.arange(50))
    assert rmse(foreign.predict(rows[50:]), rows["y"][50:]) < 8


def test_a_steady_site_does_not_chase_its_noise():
    table = pd.concat(series(f"s{i}", np.full(260, 50.0 + 5 * i), i) for i in range(6))
    market, later = market_of(table[table.index < 200]), table[table.index >= 200]
    for site in market.sites:
        truth = 50 + 5 * int(site[1]) + 0.8 * own(later, site)["warmth"]
        assert (
            rmse(market.site(site).predict(own(later, site)), truth) < 1.1
        )  # the last row alone is 2 off


def test_a_site_of_zeros_or_with_returns_does_not_stop_the_others_from_multiplying():
    weekly, days = np.resize([1, 1, 1, 1, 1, 4, 4], 330), np.arange(330)
    sizes = {"s0": 0, "s1": 100, "s2": 150, "s3": 200, "s4": 120}
    table = pd.concat(
        series(s, size * weekly * (1 + (days > 280)), size, None) for s, size in sizes.items()
    )
    table["weekly"] = weekly[table.index]
    table["y"] = table["y"].mask(table["site"] == "s0", 0.0)
    table["y"] = table["y"].mask((table["site"] == "s4") & (table.index == 5), -3.0)
    market, later = market_of(table[table.index < 316]), table[table.index >= 316]
    assert np.abs(market.site("s0").predict_interval(own(later, "s0"))).max() < 1
    assert rmse(market.site("s1").predict(own(later)), own(later)["y"]) < 30  # adding is 130 off


@pytest.mark.parametrize(("step", "n_rows"), [("W", 117), ("W", 156), ("D", 730)])
def test_a_trend_over_years_is_not_taken_for_a_season(step, n_rows):
    days = np.arange(n_rows + 4) * (7 if step == "W" else 1)
    table = pd.concat(series(f"s{i}", 100 + 20 * i + 0.2 * days, i, step) for i in range(6))
    predictor, later = market_of(table[table.index < n_rows]).site("s1"), own(table)[n_rows:]
    assert rmse(predictor.predict(later), later["y"]) < 7  # a year's growth is 73


def test_one_site_that_opens_late_spoils_no_promise():
    table = pd.concat(series(f"s{i}", np.full(220, 100.0), i) for i in range(5))
    table["y"] *= (table["site"] != "s0") | (table.index >= 186)
    market, later = market_of(table[table.index < 200], link="log"), table[table.index >= 200]
    assert market.site("s0").expected_error(own(later, "s0")) < 200
    assert market.site("s1").expected_error(own(later)) == pytest.approx(2, rel=0.5)


def test_a_date_of_birth_gives_intervals_that_hold_at_every_age():
    rng = np.random.default_rng(0)
    ages = rng.uniform(1, 80, 2400)
    born = START - pd.to_timedelta((365 * ages).round(), "D")
    y = 50 + 0.5 * ages + rng.normal(0, 0.15 * ages)
    table = pd.DataFrame({"site": np.arange(2400) % 4, "born": born, "x": rng.random(2400), "y": y})
    rows = table[1200:]
    found = market_of(table[:1200], time=None).site(1).check(rows, rows["y"])
    assert found.coverage > 0.82 and found.expected == pytest.approx(found.loss, rel=0.35)


@pytest.mark.parametrize(("slip", "time"), [(pd.NaT, None), (pd.Timestamp("2042-03-01"), "day")])
def test_empty_or_mistyped_dates_do_not_move_the_present(slip, time):
    past, later = parts(growing())
    past.loc[past.index.isin(range(50, 53)), "day"] = slip
    predictor = market_of(past, time=time).site("s1")
    assert rmse(predictor.predict(own(later)), own(later)["y"]) < 3.5


def test_each_stored_period_is_worth_ten_rows_however_they_are_weighted(tmp_path):
    rows = own(wandering(2, 300)).assign(w=np.random.default_rng(0).lognormal(0, 1, 300))
    rows = rows.assign(day=np.arange(300))
    aw.Contribution.fit(rows, "y", "regression", site="s1", time="day", weight="w").save(
        tmp_path / "f"
    )
    # Such weights make 300 rows worth about 110. Equal weights would give over 20 periods.
    told = aw.Contribution.load(tmp_path / "f").disclosure
    assert 2 < int(re.search(r"in (\d+) periods", told)[1]) <= 15


def test_a_class_that_has_become_common_is_predicted_so():
    rng, days = np.random.default_rng(0), np.tile(np.arange(400), 5)
    y = np.where(rng.random(2000) < np.where(days < 270, 0.1, 0.6), "late", "on time")
    table = pd.DataFrame(
        {"site": np.arange(2000) // 400, "day": days, "x": rng.random(2000), "y": y}
    )
    market, later = market_of(table[days < 370], "classification"), table[days >= 370]
    chances = [market.site(site).predict_proba(later)[:, 0].mean() for site in market.sites]
    assert np.mean(chances) == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize("min_rows", [1, 10])
def test_the_stored_level_rests_on_ten_rows(min_rows):
    """Among steep random walks, the last row alone would be the best level."""
    walks = 10 * np.random.default_rng(0).normal(size=(8, 120)).cumsum(axis=1)
    table = pd.concat(series(f"s{i}", 1000 + w, i, None) for i, w in enumerate(walks)).reset_index()
    moved = table.assign(y=table["y"] + 10 * (table.index == 239))
    row = {"day": 120, "warmth": 15.0}
    before, after = (
        market_of(t.drop(columns="index"), min_rows=min_rows, families="linear")
        .site("s1")
        .predict(row)[0]
        for t in (table, moved)
    )
    assert (after - before > 2.5) if min_rows == 1 else (after - before < 2.5)


def test_no_ones_date_is_stored_as_the_end(tmp_path):
    rows = series("s0", np.full(100, 50.0), 0)
    rows.loc[99, "day"] = pd.Timestamp("2024-06-17")
    told = aw.Contribution.fit(rows, "y", "regression", site="s0", time="day").disclosure
    assert "ends at about 2024-04-09" in told and "2024-06-17" not in told


def test_a_few_weeks_with_nothing_but_a_date_can_be_predicted():
    table = pd.concat(series(f"s{i}", 50.0 + np.arange(44), i, "W") for i in range(6))
    table = table.drop(columns="warmth")
    predictor, later = market_of(table[table.index < 40]).site("s1"), own(table)[40:]
    assert rmse(predictor.predict(later), later["y"]) < 9  # the mean of all weeks is 22 off


def test_a_backtest_tests_known_sites_against_naive_rivals():
    table = growing(4).drop(columns="is_past")
    trial = aw.backtest(table, "y", "site", "regression", [20], "day", max_sites=3, **QUICK)
    losses = trial.known.pivot(index="group", columns="method", values="loss")
    assert len(losses) == 3 and losses["market"].max() < 3.2
    site = losses.index[0]
    y = own(table, site)["y"].to_numpy()
    errors = [y[at : at + 28] - y[at - 28 : at].mean() for at in (311, 339, 367)]
    assert losses.at[site, "recent mean"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert "Yes, for known sites" in str(trial) and "raise --max-sites" in str(trial)


def test_the_rival_of_a_year_earlier_follows_each_product():
    rng, weeks = np.random.default_rng(0), np.arange(120)
    pattern = rng.normal(100, 30, (2, 52))
    table = pd.concat(
        pd.DataFrame(
            {"day": START + pd.to_timedelta(weeks, "W"), "y": pattern[p, weeks % 52] + weeks // 52}
        ).assign(site=site, product="ab"[p])
        for site in "xyz"
        for p in (0, 1)
    )
    trial = aw.backtest(table, "y", "site", "regression", [20], "day", **QUICK)
    assert trial.known.query("method == 'a year earlier'")["loss"].tolist() == pytest.approx(
        [1] * 3
    )
    assert "No, for known sites" in str(trial) and "a year earlier" in str(trial)


@pytest.mark.parametrize("pooled", [True, False])
def test_a_public_site_with_too_few_held_out_rows_is_predicted_by_its_own_models(pooled):
    table = pd.concat(series(f"s{i}", np.zeros(80 if i else 20), i) for i in range(3))
    table["y"] = np.where(table["warmth"] > 15, "warm", "cold")
    # A class's only row is never held out, and these are all that the small site would hold out.
    table.iloc[17:20, table.columns.get_loc("y")] = ["fog", "hail", "snow"]
    market = market_of(table, "classification", min_rows=1, pooled=pooled)
    later = pd.DataFrame({"day": START + pd.Timedelta(days=20), "warmth": [5.0, 25.0]})
    site = market.site("s0")
    chances = pd.DataFrame(site.predict_proba(later), columns=site.classes_)
    assert chances[["cold", "warm"]].idxmax(axis=1).tolist() == ["cold", "warm"]

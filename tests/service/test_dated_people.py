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
from anchorware._util import People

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


@pytest.mark.parametrize("by_groups", [True, False])
@pytest.mark.parametrize("n_rows", [90, 3000])
def test_one_person_with_most_rows_does_not_become_the_sites_mean(n_rows, by_groups):
    patient = np.append(np.repeat(np.arange(30), 3), np.full(n_rows, 30))
    rng = np.random.default_rng(0)
    ages, traits = rng.uniform(20, 80, 31), pd.DataFrame(rng.normal(size=(31, 3))[patient])
    rows = traits.add_prefix("x").assign(patient=patient, y=rng.normal(size=len(patient)))

    def means_with(age):
        table = rows.assign(age=np.where(patient == 30, age, ages[patient]))
        with pytest.warns(aw.AnchorwareWarning, match="one person has so many of the rows"):
            told = contribution(
                table, **{"groups" if by_groups else "ignore": "patient"}
            ).disclosure
        X = table[["age", "x0", "x1", "x2"]]
        centre = aw.Market(X, "regression").encode(X[:2].assign(age=[0.0, 1.0]))
        centre = centre[:, [np.ptp(centre, axis=0).argmax()]]  # the rest is one patient's
        published = float(re.search(r"'age': its mean, ([\d.]+),", told)[1])
        return np.array([published, centre[0, 0] / (centre[0, 0] - centre[1, 0])])

    moves = means_with(60) - means_with(40)
    # As a group, the patient keeps 9 of 99 rows. As copies of a row, they keep 22 of 112.
    assert moves == pytest.approx(
        [20 * (9 / 99 if by_groups else 22 / 112), 20 * 22 / 112], abs=0.1
    )


@pytest.mark.parametrize("family", ["linear", "lightgbm", "mlp"])
def test_a_model_shows_no_more_of_a_long_stay_than_of_three_usual_stays(family):
    """200 patients have two rows each. The last one has more, but under a fifth of all."""

    def predicted_for_them(own_level, n_rows):
        rng, at = np.random.default_rng(0), np.arange(400 + n_rows).clip(max=400)
        age, weight, level = rng.normal(size=(3, 201))[:, at // 2]
        dose, noise = rng.normal(size=(2, 401))[:, at]
        y = np.where(at == 400, own_level, level) + 3 * dose + age + 0.3 * noise
        rows = pd.DataFrame(
            {"patient": at // 2, "age": age, "weight": weight, "dose": dose, "y": y}
        )
        own = aw.Contribution.fit(
            rows, "y", "regression", "s0", 1, families=[family], groups="patient"
        )
        return aw.Market.from_contributions([own]).site("s0").predict(rows[-1:])[0]

    def shown(n_rows):
        return predicted_for_them(2, n_rows) - predicted_for_them(-2, n_rows)

    with pytest.warns(aw.AnchorwareWarning, match="Left out 84 rows"):
        assert shown(90) == pytest.approx(shown(6))


@pytest.mark.parametrize("seed", range(20))
def test_no_group_keeps_over_three_times_the_rows_of_the_tenth_largest(seed):
    rng = np.random.default_rng(seed)
    sizes = np.ceil(rng.pareto(0.6, rng.integers(10, 30))).clip(max=500).astype(int)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    usual = sorted(sizes, reverse=True)[9 if len(sizes) >= 20 else len(sizes) // 2]
    kept = np.bincount(codes[People(codes, 10).within_usual()])
    assert kept.tolist() == sizes.clip(max=3 * usual).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_as_many_rows_are_kept_as_leave_no_one_over_a_fifth(seed):
    rng = np.random.default_rng(seed)
    sizes = np.ceil(rng.pareto(0.6, rng.integers(10, 30))).clip(max=500).astype(int)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    most = max(n for n in range(1, 501) if 5 * min(n, sizes.max()) <= sizes.clip(max=n).sum())
    kept = np.bincount(codes[People(codes, 10).within_share()])
    assert kept.tolist() == sizes.clip(max=most).tolist()


def diagnoses(patient, diagnosis):
    """A contribution of these patients, and the fields of its warnings by their codes."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"patient": patient, "y": diagnosis, "dose": rng.normal(size=len(patient))})
    with pytest.warns(aw.AnchorwareWarning) as caught:
        own = aw.Contribution.fit(
            rows, "y", "classification", "s0", 1, families=["linear"], groups="patient"
        )
    return own, {each.message.code: each.message.fields for each in caught}


def test_a_person_who_dominates_once_rare_classes_are_gone_is_thinned():
    patient = np.concatenate([np.zeros(40, int), np.arange(1, 41), np.arange(41, 61).repeat(20)])
    diagnosis = [f"common {n % 3}" for n in range(80)] + [f"rare {n}" for n in range(400)]
    # The 40 other people who are left have one row each, so patient 0 may keep three.
    assert diagnoses(patient, diagnosis)[1]["dominant-people"]["counts"] == {"s0": 37}


def test_a_class_that_thinning_leaves_with_nine_people_is_not_named():
    patient = np.append(np.zeros(3000, int), np.arange(1, 70))
    diagnosis = ["gout"] + ["flu"] * 2999 + ["gout"] * 9 + ["flu", "cold", "cough"] * 20
    own, warned = diagnoses(patient, diagnosis)
    assert warned["rare-classes"]["classes"] == ["gout"] and "gout" not in own.disclosure


def test_rows_cannot_join_a_merged_market_without_saying_whose_they_are():
    market = aw.Market.from_contributions([contribution(stays(0), **ROLES)])
    for rows in (stays(1).drop(columns="patient"), stays(1).rename(columns={"patient": "who"})):
        with pytest.raises(ValueError, match="lacks the column 'patient', which says whose"):
            market.add_site(rows, "s1")
    numbered = stays(1).assign(patient=np.arange(480) // 12)
    with pytest.warns(aw.AnchorwareWarning, match="disagree on 'patient'"):
        market.add_site(aw.Contribution.fit(numbered, "y", "regression", "s1", 1, time="day"))


def test_a_site_of_few_reduced_points_has_intervals_as_wide_as_its_errors():
    rng, widths = np.random.default_rng(0), []
    for _ in range(4):
        table = pd.DataFrame(rng.normal(size=(1600, 2)), columns=["a", "b"])
        table = table.assign(site=np.arange(1600) // 200, patient=np.arange(1600) // 8)
        market = from_sites(table.assign(y=table.a + rng.normal(size=1600)), groups="patient")
        widths += [np.ptp(market.site(s).predict_interval(table), axis=1).mean() for s in range(8)]
    # 90% of the noise lies within a width of 3.29.
    assert max(widths) < 1.5 * 3.29 and np.mean(widths) == pytest.approx(3.29, rel=0.1)


def test_the_same_ten_people_at_two_sites_give_a_generalist_that_answers():
    table = pd.concat(stays(site, 10, 30, growth=0) for site in (0, 1))
    table = table.assign(patient=table.patient.str[3:])
    market = from_sites(table, groups="patient")
    assert market.generalist == "pooled"
    assert (
        rmse(market.search(table[:300]).predict(table[:300]), table.y[:300]) < 1.1 * table.y.std()
    )


def test_a_back_test_says_in_which_rows_a_site_has_too_few_people():
    """The small site has 14 patients, but only seven of them in the earlier half."""
    table = pd.concat([stays(0), stays(1), stays(2).query("156 <= day < 324")])
    with pytest.warns(aw.AnchorwareWarning, match="10 people in the back-test's .* before 240,"):
        aw.backtest(table, "y", "site", "regression", [5], max_sites=2, **ROLES, **QUICK)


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


def test_a_check_pairs_a_panels_rows_by_their_person(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    panel = pd.concat(stays(site, 20, 6, growth=0) for site in range(2))
    panel = panel.assign(patient=panel.day // 6, day=panel.day % 6)
    panel[panel.day < 5].to_csv("past.csv", index=False)
    last = panel[panel.day == 5]
    last.drop(columns="y").to_csv("next.csv", index=False)
    last.assign(dose=last.dose + 0.01)[::-1].to_csv("actual.csv", index=False)  # doses were revised
    for command in (
        "run --table past.csv --target y --split site --time day --groups patient --jobs 1 "
        "--models-per-group 1 --predict next.csv",
        "check --predictions output/predictions.csv --actual actual.csv",
    ):
        monkeypatch.setattr(sys, "argv", f"anchorware {command}".split())
        main()
    checked = pd.read_csv("checked/sites.csv")
    assert checked["n_rows"].tolist() == [20, 20] and checked["loss"].max() < 2.5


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

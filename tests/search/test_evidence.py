"""The search weighs the market against a site's own labels by evidence, with no cliff."""

import pickle

import numpy as np
import pandas as pd
import pytest
from toys import Linear, assert_same_numbers, from_sites, rmse

import anchorware as aw

pytestmark = pytest.mark.filterwarnings("ignore::anchorware.AnchorwareWarning")
DAYS = pd.date_range("2024-03-01", periods=240)


def plane(seed, n=240):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.uniform(0, 10, (n, 3)), columns=list("abc"))
    y = 30 + rng.normal(0, 2) + 2 * rows.a + rows.b + rng.normal(size=n)
    return rows.assign(site=seed, y=y)


def searched(market, rows):
    return market.search(rows.drop(columns="y"), rows["y"])


def error(found, rows):
    return rmse(found.predict(rows), rows["y"])


@pytest.fixture(scope="module")
def planes():
    return from_sites(pd.concat(map(plane, range(6))), link="identity")


@pytest.fixture(scope="module")
def dated_planes():
    return from_sites(pd.concat(plane(seed).assign(date=DAYS) for seed in range(6)))


@pytest.mark.parametrize("is_dated", [False, True])
def test_labels_that_contradict_the_market_win_it_over_gradually(is_dated, request):
    market = request.getfixturevalue("dated_planes" if is_dated else "planes")
    rows = plane(9).assign(date=DAYS) if is_dated else plane(9)
    rows["y"] = 30 + 5 * (rows.c - 5) ** 2 + np.random.default_rng(0).normal(size=len(rows))
    errors = {}
    for n in (9, 10, 20, 30, 45, 59, 60):
        found = searched(market, rows[:n])
        errors[n] = error(found, rows[100:]) / rows["y"].std()
        assert found.estimates.loc["found", "loss"] <= found.estimates.loc["local", "high"]
        assert n < 45 or (found.verdict != "reuse" and errors[n] < 0.4)
    assert errors[9] < 1.5 * errors[10] and errors[59] < 1.5 * errors[60]


def test_a_passing_spell_does_not_rescale_later_predictions(dated_planes):
    rows = plane(9).assign(date=DAYS)
    spell = rows[:60].assign(y=rows["y"][:60] + 3 * np.sin(np.arange(60) * np.pi / 60))
    assert error(searched(dated_planes, spell), rows[120:]) < 2.5
    in_euros = rows.assign(y=rows["y"] / 100)
    assert error(searched(dated_planes, in_euros[:5]), in_euros[120:]) < 2 * in_euros["y"].std()


@pytest.mark.parametrize("size", [1, 10_000])
@pytest.mark.parametrize("seed", range(3))
def test_a_target_that_has_nothing_to_do_with_the_market_is_trained_locally(planes, size, seed):
    rows, rng = plane(9, 80), np.random.default_rng(seed)
    rows["y"] = size * 20 * np.exp(rows.c / 10 + rng.normal(0, 0.3, 80))
    assert searched(planes, rows).verdict == "train-locally"


@pytest.mark.parametrize("factor", [0.01, 0.3, 100])
@pytest.mark.parametrize("n", [1, 3, 5, 9, 10])
def test_another_unit_is_possible_from_the_first_labels(planes, factor, n):
    rows = plane(9)
    rows["y"] *= factor
    own_mean = rmse(rows["y"][:n].mean(), rows["y"][80:])
    assert error(searched(planes, rows[:n]), rows[80:]) < 2.5 * own_mean


def events(site, n, rate):
    rng = np.random.default_rng(site)
    risk = rng.normal(size=n)
    return pd.DataFrame({"site": site, "risk": risk, "y": rng.poisson(rate * np.exp(risk / 3))})


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize("link", ["identity", "log"])
def test_a_run_of_zeros_counts_for_as_much_as_the_events_that_were_due(pooled, link):
    table = pd.concat(events(site, 600, 0.11 + 0.005 * site) for site in range(6))
    market, later = from_sites(table, pooled=pooled, link=link), events(9, 2000, 0.12)
    totals = [
        searched(market, events(8, n, 0.0)).predict(later).sum() / later["y"].sum()
        for n in (20, 600)
    ]
    assert searched(market, events(8, 20, 0.0)).estimates.loc["local"].isna().all()
    assert totals[0] > 0.55 and totals[1] < 0.25


def curved(seed, n=150):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    y = rng.normal(0, 3) + 3 * np.sin(2 * rows.a) + 2 * rows.b * rows.c + rng.normal(size=n)
    return rows.assign(site=seed, y=y)


def test_plain_models_of_known_inputs_leave_the_generalist_its_share():
    market, users = from_sites(pd.concat(map(curved, range(6)))), list(map(curved, range(20, 25)))
    before = np.mean([error(searched(market, rows[:5]), rows[5:]) for rows in users])
    for seed in range(8):
        market.add(Linear([0.1 * seed, 0, 0]), curved(50 + seed)[list("abc")])
    after = np.mean([error(searched(market, rows[:5]), rows[5:]) for rows in users])
    assert after < 1.06 * before

    far = curved(70)[list("abc")] + 20
    market.add(Linear([1, 1, 1]), far, name="far")
    found = market.search(far)
    assert found.table["name"][0] == "far" and found.generalist_share < 0.01


def test_a_blend_with_the_local_process_is_stored_whole(planes, tmp_path):
    rows = plane(9)
    for bend in np.linspace(0.1, 3, 30):
        labelled = rows.assign(y=rows["y"] + bend * (rows.c - 5) ** 2 - 0.7 * bend * rows.a)[:14]
        found = searched(planes, labelled)
        if found.predictor._model.alone is not None:
            break
    else:
        pytest.fail("No labels led to a blend of the two processes.")
    found.predictor.save(tmp_path / "p")
    for again in (aw.Predictor.load(tmp_path / "p"), pickle.loads(pickle.dumps(found))):
        assert_same_numbers(again.predict_interval(rows), found.predict_interval(rows))
    assert_same_numbers(found.explain(rows).sum(axis=1), found.predict(rows))


def test_estimates_that_were_never_read_are_pickled_too(planes):
    found = searched(planes, plane(9)[:40])
    again = pickle.loads(pickle.dumps(found))
    alone = planes.search(plane(9)[:40], plane(9)["y"][:40], "local")
    assert again.estimates.equals(found.estimates) and again.experts.equals(found.experts)
    assert again.estimates.loc["local", "loss"] >= 0.9 * alone.estimates.loc["found", "loss"]

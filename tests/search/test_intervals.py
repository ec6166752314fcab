"""Cases in which a search could be confident and wrong."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from toys import covered, from_sites, holding, rmse, sites_that_differ

from anchorbook.insides import fitted_numbers


@pytest.fixture(scope="module")
def alike():
    """A market of five sites that are all alike, and a sixth."""
    table = sites_that_differ([0] * 6, n_rows=500)
    return from_sites(table[table["site"] > 0]), table[table["site"] == 0]


def test_intervals_allow_for_a_new_sites_level_from_no_labels_up():
    table = sites_that_differ(np.random.default_rng(2).normal(0, 5, 50))
    market, shares = from_sites(table[table["site"] < 20]), []
    for _, new in table[table["site"] >= 20].groupby("site"):
        results = [market.search(new[:n], new["y"][:n], X_unlabelled=new) for n in (0, 3, 30)]
        shares.append([covered(f.predict_interval(new[30:]), new["y"][30:]) for f in results])
    assert np.mean(shares, axis=0) == pytest.approx([0.9] * 3, abs=0.07)


@pytest.mark.parametrize("n", [2, 5])
def test_a_few_labels_move_a_site_far_from_a_market_of_like_sites(alike, n):
    market, new = alike
    y = new["y"] + 100
    assert rmse(market.search(new[:n], y[:n]).predict(new[n:]), y[n:]) < 5


def test_a_lopsided_target_has_a_lopsided_interval():
    table = sites_that_differ([0] * 7, noise=0.0)
    table["y"] += 2 * np.random.default_rng(0).exponential(size=len(table))
    new = table[table["site"] == 0]
    found = from_sites(table[table["site"] > 0]).search(new[:10], new["y"][:10])
    below, above = np.abs(found.predict_interval(new).T - found.predict(new)).mean(axis=1)
    assert above > 1.3 * below


@pytest.mark.parametrize("usual", [0.0, 3.0])
def test_equal_labels_do_not_close_the_interval(usual):
    table, rng = sites_that_differ([0] * 7), np.random.default_rng(0)
    table["y"] = usual + (rng.random(len(table)) < 0.2) * rng.uniform(5, 9, len(table))
    new = table[table["site"] == 0]
    found = from_sites(table[table["site"] > 0]).search(new[:12], np.full(12, usual))
    assert found.verdict != "train-locally"
    assert np.ptp(found.predict_interval(new, 0.99), axis=1).mean() > 2


def test_rows_that_were_pasted_twice_are_held_out_together(alike):
    market, new = alike
    y, twice = np.random.default_rng(0).normal(20, 4, len(new)), np.r_[:25, :25]
    once, found = (market.search(new.iloc[rows], y[rows]) for rows in (np.r_[:25], twice))
    assert covered(found.predict_interval(new[25:]), y[25:]) > 0.8
    assert found.estimates["loss"].min() > 0.8 * once.estimates["loss"].min()


@pytest.mark.parametrize(("pause", "is_fitted"), [(0, False), (1000, True)])
def test_variances_are_not_fitted_to_one_spell_of_labels(alike, pause, is_fitted):
    market, new = alike
    hours = np.arange(80) + pause * (np.arange(80) >= 40)
    wave = 0.3 * np.sin(np.arange(80) / 10)
    steady, drifting = (
        fitted_numbers(market.search(new[:80], new["y"][:80] + more, time=hours)).variances
        for more in (0, wave)
    )
    assert (steady != drifting) == is_fitted


def test_an_empty_cell_widens_its_row_by_what_the_column_told(alike):
    market, new = alike
    found, later = market.search(new[:60], new["y"][:60]), new[60:]
    is_empty = np.arange(len(later)) % 4 == 0
    ends = found.predict_interval(later.assign(a=later["a"].mask(is_empty)))
    assert covered(ends[is_empty], later["y"][is_empty]) > 0.8
    np.testing.assert_allclose(ends[~is_empty], found.predict_interval(later)[~is_empty])


@pytest.mark.filterwarnings("ignore:Check the data")
def test_a_far_row_does_not_blow_up_an_interval_under_the_log_link():
    table = sites_that_differ([0] * 7)
    table["y"] = np.exp(0.2 * table["y"])
    new = table[table["site"] == 0]
    found = from_sites(table[table["site"] > 0], link="log").search(new[:40], new["y"][:40])
    near, far = (
        found.predict_interval(rows)[:, 1] / found.predict(rows)
        for rows in (new[40:41], new[40:41].assign(a=60.0))
    )
    assert near < far < 5


def test_a_prediction_is_not_raised_to_zero_in_silence():
    X = np.linspace(2, 6, 80)[:, None]
    found = holding(LinearRegression().fit(X, X[:, 0]), X).search(X[::4], X[::4, 0] + 0.01)
    with pytest.warns(UserWarning) as told:
        found.predict(X - 5)
    assert any("well below 0" in str(warning.message) for warning in told)


def test_zeros_under_the_log_link_give_no_wild_prediction():
    table, rng = sites_that_differ([0] * 16), np.random.default_rng(0)
    table["y"] = rng.negative_binomial(0.3, 0.3 / (0.3 + 0.5 * np.exp(table["a"] / 2)))
    market = from_sites(table[table["site"] < 8], link="log", pooled=False)
    for _, new in table[table["site"] >= 8].groupby("site"):
        assert market.search(new[:20], new["y"][:20]).predict(new).max() < table["y"].max()

"""What `Predictor.check` calls drift, and which rows `suggest` offers."""

import numpy as np
import pandas as pd
import pytest
from toys import from_sites, site_table

import anchorware as aw


def events(n_rows, rate, seed, site=0):
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=n_rows)
    return pd.DataFrame({"site": site, "risk": risk, "y": rng.poisson(rate * np.exp(0.4 * risk))})


@pytest.fixture(scope="module")
def plain():
    return from_sites(site_table(400, 0)).site(0)


def test_rare_events_that_stop_or_halve_are_drift_and_a_quiet_spell_is_not():
    predictor = from_sites(pd.concat(events(600, 0.12, site, site) for site in range(5))).site(2)

    def drifted(n_rows, rate, seed=9):
        rows = events(n_rows, rate, seed)
        return predictor.check(rows, rows["y"]).drifted

    assert drifted(500, 0.0) and drifted(2000, 0.06) and not drifted(20, 0.0)
    assert sum(drifted(n, 0.12, seed) for n in (20, 200, 2000) for seed in range(10, 20)) <= 1


def test_drift_is_unknown_in_few_rows_and_missing_targets_are_left_out(plain):
    rows = site_table(40, 1)
    assert plain.check(rows[:4], rows["y"][:4] + 100).drifted is None
    for y in (rows["y"].where(rows.index < 35), [*rows["y"][:35], *[None] * 5]):
        found = plain.check(rows, y)
        assert (found.n_rows, found.loss) == (35, plain.check(rows[:35], rows["y"][:35]).loss)
    with pytest.raises(ValueError, match="missing in every row"):
        plain.check(rows, rows["y"] * np.nan)


def test_only_rows_with_a_time_have_last_ones():
    def dated(rows):
        return rows.assign(day=rows.index // 4)

    rows, table = dated(site_table(560, 1))[400::2], dated(site_table(400, 0))
    timed, untimed = (
        from_sites(table, time="day").site(0),
        from_sites(table.drop(columns="day")).site(0),
    )
    late = rows["y"] + 50 * (np.arange(80) >= 66)
    for predictor in (timed, untimed):
        assert predictor.check(rows, rows["y"] + 50).change.startswith("in all 80 rows")
    assert timed.check(rows[::-1], late[::-1]).change.startswith("in the last 14 rows")
    assert "last" not in untimed.check(rows, late).change


def test_a_labelled_row_is_not_suggested(plain):
    pool = site_table(30, 1)
    predictor = plain.update(pool[:20], pool["y"][:20])
    assert sorted(predictor.suggest(pool, 15)) == list(range(20, 30))


def test_a_warning_quotes_the_label_and_not_its_rate():
    table = pd.concat(events(150, 3.0, site, site) for site in range(4)).assign(years=1.0)
    market, rows = from_sites(table, exposure="years"), events(40, 3.0, 9).assign(years=1.0)
    rows.loc[3, ["years", "y"]] = 0.001, 2
    for learn in (market.search, market.site(0).update):
        with pytest.warns(aw.AnchorwareWarning, match="value 2 in row 3, for its exposure"):
            learn(rows, rows["y"])

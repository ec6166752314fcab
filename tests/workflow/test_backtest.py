"""Back-tests on tables where it is known which method must win, and what a leak would look like."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from toys import site_table

import anchorware as aw
from anchorware._api import backtesting
from anchorware._api.market import market_around
from anchorware._api.standings import backtest_of
from anchorware._data import Blocks

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def one_draw(monkeypatch):
    monkeypatch.setattr(backtesting, "_MOST_DRAWS", 1)


def backtest(table, n_labels, task="regression", **options):
    quiet = {"n_jobs": 1, "progress": False, "families": ["linear"], "models_per_group": 1}
    return aw.backtest(table, "y", "site", task, n_labels, **quiet | options)


def means(trial):
    return trial.table.groupby(["n_labels", "method"])["loss"].mean()


def test_the_market_wins_where_sites_are_of_three_kinds():
    table = site_table(1200, 0).assign(site=np.arange(1200) % 6)
    table["y"] = np.sin(2 * np.choose(table["site"] % 3, table[["a", "b", "c"]].to_numpy().T))
    trial = backtest(table, (20, 0), families=["lightgbm"])
    assert list(trial.table) == ["group", "n_labels", "method", "loss"]
    assert list(means(trial)[0].index) == ["constant", "market", "pooled"]
    assert len(trial.table) == 6 * (3 + 5) and means(trial)[20].idxmin() == "market"
    assert "no labelled rows" in str(trial).splitlines()[0]
    assert re.search(r"20 labelled rows.*market's errors were \d+% smaller", str(trial))
    assert len(trial.plot().axes[0].containers) == 5


def test_no_model_has_seen_the_held_out_site(monkeypatch):
    """Its inputs name each site, so a model that had seen one would know its level."""
    monkeypatch.setattr(backtesting, "_MOST_FOLDS", 3)
    table = site_table(600, 0).assign(site=np.arange(600) % 6)
    table = table.assign(c=table["site"], y=100.0 * (table["site"] == 2) + table["b"])
    losses = backtest(table, [0]).table
    assert losses["group"].nunique() == 6 and losses.query("group == '2'")["loss"].min() > 95


def test_with_time_nothing_is_learned_from_the_future():
    table = site_table(800, 0).assign(day=pd.date_range("2024-01-01", periods=800))
    table["y"] += 50.0 * (table.index >= 400)
    table["late"] = table.index >= 400
    table = table.sample(frac=1, random_state=0)
    assert means(backtest(table, [0], time="day")).min() > 45
    assert means(backtest(table, [0]))[0, "pooled"] < 5


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("what", ["time", "groups"])
def test_tested_rows_share_no_time_or_group_with_labelled_ones(what, seed):
    values = np.random.default_rng(seed).integers(25, size=100)
    labelled, tested = Blocks(100, **{what: values}).first_labels([0, 20, 95], 10, seed)
    assert len(labelled) == 20 and len(tested) > 60
    assert not set(values[labelled]) & set(values[tested])
    if what == "time":
        assert values[labelled].tolist() == sorted(values)[:20]


def test_classes_several_tables_and_a_small_site():
    table = site_table(330, 0).assign(site=np.arange(330) // 150)
    table["y"] = np.where(table["y"] > 0, "yes", "no")
    tables = {"ours": table, "theirs": table[:150].drop(columns=["site", "c"])}
    with pytest.warns(UserWarning, match=r"1 site, \['ours/2'\]"):
        trial = backtest(tables, (0, 25), "classification")
    assert trial.table.groupby("n_labels")["group"].nunique().to_dict() == {0: 4, 25: 3}
    assert means(trial)[0, "market"] < 0.3 < 0.6 < means(trial)[0, "constant"]


def of_losses(**methods):
    methods["constant"] = 9 * OURS
    rows = [
        {"group": site, "n_labels": 20, "method": name, "loss": loss}
        for name, losses in methods.items()
        for site, loss in enumerate(losses)
    ]
    return backtest_of(pd.DataFrame(rows).assign(size=0.5), True, 4, None)


OURS, WOBBLE = np.array([1.0, 10, 100, 2]), np.array([1.01, 0.99, 1.02, 0.98])


def test_the_gain_and_its_interval_are_students_on_the_logs():
    trial = of_losses(market=OURS, pooled=1.2 * OURS * WOBBLE, local=2 * OURS)
    low, high = stats.ttest_1samp(-np.log(1.2 * WOBBLE), 0).confidence_interval(0.9)
    assert str(trial).splitlines()[0] == (
        "Yes, for a new site with 20 labelled rows. The market's errors were 17% smaller than "
        "those of the next best way, which is one pooled model. The true gain probably lies "
        f"between {1 - np.exp(high):.0%} and {1 - np.exp(low):.0%}. Use the market."
    )


@pytest.mark.parametrize(
    "rivals, answer",
    [
        (
            {"pooled": 1.005 * OURS, "local": OURS},
            "No, .* one pooled model were within 1% of .* a tie goes .* --method pooled",
        ),
        (
            {"pooled": 2 * OURS, "local": 0.8 * OURS * WOBBLE},
            "No, .* own rows were 20% smaller than the market's. Predict .* --method local",
        ),
        ({"pooled": OURS * [3, 0.8, 1, 1]}, "Unclear, .* With 4 sites, that may be chance"),
        (
            {"pooled": OURS * [0.5, 1.2, 1, 1]},
            "No, .* were 12% smaller .* 4 sites that may be chance",
        ),
    ],
)
def test_the_answer_names_the_simplest_way_that_is_as_good(rivals, answer):
    assert re.match(answer, str(of_losses(market=OURS, **rivals)))


def test_bad_arguments_are_named():
    table = site_table(200, 0)
    with pytest.raises(ValueError, match="two sites or more"):
        backtest(table.assign(site=1), [0])
    with pytest.raises(ValueError, match="whole numbers from 0"):
        backtest(table, [-1])
    with pytest.raises(ValueError, match="dates or numbers, not 'May'"):
        backtest(table.assign(day="May"), [0], time="day")
    with pytest.raises(ValueError, match="has one value"):
        backtest(table.assign(day=3), [0], time="day")


def test_each_method_has_the_loss_of_the_search_that_a_user_would_run(monkeypatch):
    seen, trial_of = [], backtesting._trial

    def watched(catalogue, rows, roles, classes, counts, seed):
        seen.append(
            (market_around(catalogue), rows, backtesting.split_site(rows, roles, counts, seed))
        )
        records = list(trial_of(catalogue, rows, roles, classes, counts, seed))
        seen[-1] += (records,)
        return records

    monkeypatch.setattr(backtesting, "_trial", watched)
    backtest(site_table(240, 0), [20])
    market, rows, (_, labelled, tested), records = seen[0]
    X, y = rows.drop(columns="y"), rows["y"]
    for method, record in zip(
        ["auto", "constant", "pooled", "local", "adapted"], records, strict=True
    ):
        found = market.search(
            X.iloc[labelled], y.iloc[labelled], method, X_unlabelled=X.iloc[tested]
        )
        errors = found.predict(X.iloc[tested]) - y.iloc[tested]
        assert record["loss"] == pytest.approx((errors**2).mean())

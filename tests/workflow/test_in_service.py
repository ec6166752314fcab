"""The command after the first day: known sites, more labels, joining and checking."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import NEW, TABLE, WANTED, edit, new_sites, report
from toys import rmse, site_table, sites_that_differ

import anchorware as aw

SITES = sites_that_differ([-8, -4, 0, 4, 8, 20], noise=0.5, n_rows=200)
SITES["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(SITES.index % 200, "D")
IS_LATER = SITES.index % 200 >= 160
PAST, LATER = SITES[~IS_LATER], SITES[IS_LATER]
SAVED = "run --market output/market --jobs 1"


def predictions(folder="output"):
    return pd.read_csv(Path(folder, "predictions.csv"))


@pytest.fixture
def first_day(command):
    """Five known sites. The file to predict has their later rows, and those of a sixth."""
    PAST[PAST["site"] < 5].assign(note="x").to_csv("table.csv", index=False)
    LATER.drop(columns="y").astype({"site": float}).to_csv("next.csv", index=False)
    LATER.to_csv("actual.csv", index=False)
    return command(f"run {TABLE} --predict next.csv --time day --ignore note")


def test_known_and_new_sites_share_a_file_and_labels_help_both(first_day, command):
    errors = (
        (predictions()["predicted y"] - LATER["y"].to_numpy()).abs().groupby(LATER.index // 200)
    )
    assert errors.mean()[:5].max() < 0.6 and errors.mean()[5] > 10
    assert first_day.out.count("Use the predictions") == 5 and "5: Do not rely" in first_day.out

    # Site 0 has changed. Its labels and the newcomer's come in two files, one with a leak.
    changed = LATER.assign(y=LATER["y"] + 6 * (LATER["site"] == 0))
    labelled = changed[(changed.index % 200 < 184) & changed["site"].isin([0, 5])]
    labelled[::2].assign(note=labelled["y"] + 0.01).to_csv("week1.csv", index=False)
    labelled[1::2].rename(columns=str.upper).to_csv("week2.csv", index=False)
    told = command(f"{SAVED} --labelled week1.csv --labelled week2.csv --predict next.csv")
    assert rmse(predictions()["predicted y"], changed["y"]) < 0.9
    assert "0: Find out what changed" in told.out and "5: Use the predictions" in told.out
    assert re.search(r"Each of the last \d+ of the 24 labelled rows", report())
    assert "orders the rows in time" in report() and "ignored, as asked" in report()


def test_sites_join_a_saved_market_and_the_earlier_one_stays(first_day, command):
    PAST[PAST["site"] >= 4].to_csv("more.csv", index=False)
    assert "already has the sites ['4']" in command(f"{SAVED} --table more.csv", 1).err
    told = command(f"{SAVED} --table more.csv --replace --predict next.csv")
    assert "5 has joined" in told.out and rmse(predictions()["predicted y"], LATER["y"]) < 0.6
    assert aw.Market.open("output/market").sites == ["0", "1", "2", "3", "4", "5"]
    assert len(aw.Market.open("output/market-before-1").sites) == 5


def test_check_finds_the_site_that_drifted_in_shuffled_rows(first_day, command):
    is_recent = (LATER["site"] == 2) & (LATER.index % 200 >= 188)
    actual = LATER.assign(y=LATER["y"] - 5 * is_recent)[LATER["site"] < 5]
    actual.sample(frac=1, random_state=0).to_excel("actual.xlsx", index=False)
    told = command("check --predictions output/predictions.csv --actual actual.xlsx")
    sites = pd.read_csv("checked/sites.csv", index_col="site")
    assert sites["drifted"].tolist() == [False, False, True, False, False]
    assert sites.at[0, "loss"] == pytest.approx(
        rmse(predictions()["predicted y"][:40], LATER["y"][:40]), rel=1e-3
    )
    assert "site 2: It has drifted: in the last 14 rows" in told.out and "Left out 40" in told.err
    assert "1 of 5 sites has drifted" in report("checked")

    LATER.assign(a=LATER["a"] + 0.1).to_csv("revised.csv", index=False)
    line = "check --predictions output/predictions.csv --actual revised.csv"
    assert "--match names other columns" in command(f"{line} --match site,a", 1).err
    assert command(line).out.count("In 40 rows") == 6


def test_check_names_a_site_that_is_far_off_inside_wide_ranges(first_day, command):
    said = predictions()
    is_vague = said["site"] == 3
    said.loc[is_vague, "predicted y"] += np.resize([20, -20], is_vague.sum())
    said.loc[is_vague, ["lower bound (90%)", "upper bound (90%)"]] += [-50, 50]
    said[said["site"] < 5].to_csv("output/predictions.csv", index=False)
    command("check --predictions output/predictions.csv --actual actual.csv")
    assert re.search(r"Worse than promised: (site \d; )?site 3\.", report("checked"))
    assert "Yes:" not in report("checked")


def test_check_of_classes(command):
    def classes(table):
        return table.assign(y=np.where(table["y"] > 0, "=yes", "no"))

    edit("table.csv", classes)
    classes(site_table(200, 7)).to_csv("actual.csv", index=False)
    command(f"run {TABLE} --predict actual.csv")
    told = command("check --predictions output/predictions.csv --actual actual.csv").out
    assert told.count("No drift shows") == 1 + 4 and re.search(r"right for (9\d|100) in 100", told)


def test_quantiles_and_rows_to_label(command):
    command(f"run {TABLE} {NEW} --quantiles 0.95,0.5 --suggest 4")
    written, wanted = predictions(), pd.read_csv("output/to_label.csv")
    assert list(written)[-2:] == ["quantile 0.5", "quantile 0.95"]
    np.testing.assert_allclose(written["quantile 0.95"], written["upper bound (90%)"])
    assert wanted.groupby("site").size().tolist() == [4, 4, 4] and wanted["y"].isna().all()
    assert wanted["a"].round(9).isin(WANTED["a"].round(9)).all()
    assert "to_label.csv lists the 4 whose outcomes" in report()


@pytest.mark.parametrize(
    ("method", "least", "most"),
    [("pooled", 19, 21), ("adapted", 0, 1.2), ("local", 0, 0.8), ("constant", 2.5, 4)],
)
def test_each_way_that_a_backtest_recommends_can_be_run(command, method, least, most):
    new_sites(40, 1, ["high"]).to_csv("new.csv", index=False)
    WANTED[::3].drop(columns="y").to_csv("next.csv", index=False)
    command(f"run {TABLE} {NEW} --method {method}")
    assert least < rmse(predictions()["predicted y"], WANTED["y"][::3]) < most
    saved, more = aw.Predictor.load("output/predictors/high.predictor"), new_sites(9, 3, ["high"])
    assert least < rmse(saved.update(more, more["y"]).predict(WANTED[::3]), WANTED["y"][::3]) < most
    line = f"{SAVED} --predict next.csv --method {method}"
    if method == "local":
        assert "needs labelled rows" in command(line, 1).err
    else:
        command(line)
        assert (predictions()["predicted y"].nunique() == 1) == (method == "constant")


def test_weight_and_exposure_are_remembered(command):
    def visits(table):
        days = 1 + table.index % 9
        return table.assign(days=days, w=table.index % 3, y=days * (table["y"] + 30))

    edit("table.csv", visits)
    visits(new_sites(45, 1, ["high"])).to_csv("new.csv", index=False)
    (wanted := visits(WANTED[::3])).drop(columns=["y", "w"]).to_csv("next.csv", index=False)
    command(f"run {TABLE} --exposure days --weight w")
    command(f"{SAVED} {NEW}")
    assert rmse(predictions()["predicted y"] / wanted["days"].to_numpy(), WANTED["y"][::3] + 30) < 1


def test_rows_that_are_common_everywhere_are_no_leak(command):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"site": np.arange(900) % 5, "item": rng.integers(8, size=900)})
    table = table.assign(offer=rng.integers(2, size=900), y=rng.poisson(0.4, 900))
    table[table["site"] > 0].to_csv("table.csv", index=False)
    table[table["site"] == 0][:60].to_csv("new.csv", index=False)
    assert "in the table too" not in command(f"run {TABLE} --labelled new.csv").out


def test_joining_from_a_stale_copy_drops_no_member(first_day, command):
    shutil.copytree("output/market", "copy")
    for name, market in (("first", "output/market"), ("second", "copy")):
        PAST[PAST["site"] == 5].assign(site=name).to_csv("more.csv", index=False)
        command(f"run --market {market} --table more.csv --jobs 1")
    assert aw.Market.open("output/market").sites == [*"01234", "first", "second"]


def test_info_does_not_count_a_submitted_model_as_a_site(first_day, command):
    market = aw.Market.open("output/market")
    market.add(market.model("0/linear-1"), PAST.drop(columns=["site", "y"]), "guest/model")
    market.save("output/market")
    assert re.search(
        r"Learnwares: 6\nSites: +5: 0, 1, 2, 3, 4\n", command("info output/market").out
    )

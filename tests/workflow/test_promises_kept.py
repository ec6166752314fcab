"""A run, and then its check: the two must tell one story."""

import re
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import report
from toys import rmse

RUN = "run --table table.csv --target y --split district --time day --models-per-group 1 --jobs 1"
CHECK = "check --predictions output/predictions.csv --actual actual.csv"


def weeks(site, first, last, level=None):
    rng, at = np.random.default_rng([site, first]), np.arange(first, last)
    price = rng.uniform(1, 3, len(at)).round(2)
    y = (level or 100 + 10 * site) * (1.6 - 0.3 * price) + rng.normal(0, 4, len(at))
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(at, "W")
    return pd.DataFrame({"district": site, "day": day, "price": price, "y": y.round(1)})


def write(past, later, **how):
    pd.concat(past).to_csv("table.csv", index=False, **how)
    (later := pd.concat(later, ignore_index=True)).to_csv("actual.csv", index=False, **how)
    later.drop(columns="y").to_csv("next.csv", index=False, **how)
    return later


def checked():
    return pd.read_csv("checked/sites.csv", index_col="site")


@pytest.fixture
def run(command):
    """Five known districts, and the new district 9, each with 12 weeks to predict."""
    later = write([weeks(s, 0, 50) for s in range(5)], [weeks(s, 50, 62) for s in (*range(5), 9)])
    return command(f"{RUN} --predict next.csv"), later


def test_the_check_shows_each_promise_beside_the_outcome_and_the_simple_guess(run, command):
    told, later = run
    promises = re.findall(r"district (\d): (.*?)\. Expect them to be about ([\d.]+) off", told.out)
    told, sites, said = command(CHECK), checked(), pd.read_csv("output/predictions.csv")
    assert len(promises) == 6 and f"Written on {date.today().day} " in report("checked")
    for site, advice, error in promises:
        assert f"district {site} {advice} {error} " in report("checked")
        assert (
            f"district {site} {'new' if site == '9' else 'known'} site {advice} about {error} off"
            in report()
        )
        assert sites.at[int(site), "expected"] == pytest.approx(float(error), rel=0.05)
    own = later["district"] == 2
    outcomes = [
        rmse(p, later["y"][own])
        for p in (said["predicted y"][own], weeks(2, 0, 50)["y"][-12:].mean())
    ]
    assert sites.loc[2, ["loss", "rival"]].tolist() == pytest.approx(outcomes, rel=1e-3)
    # The run would not vouch for the new district, so the check does not either.
    assert (
        sites.at[9, "advice"] != "Use the predictions" and sites.at[9, "verdict"] != "As promised"
    )
    assert "predictions of the other 5 sites" in report("checked")
    total = f"{said['predicted y'].sum():,.0f}"[:-2]
    assert report().index(f"They add up to {total}") < report().index("district 9")


def test_twice_the_promised_error_is_not_as_promised(run, command):
    said, later = pd.read_csv("output/predictions.csv"), run[1]
    half_widths = (said["upper bound (90%)"] - said["lower bound (90%)"]) / 2
    # Half of the rows are just right, so these errors are no drift.
    y = said["predicted y"] + 2.2 * half_widths * np.resize([0, 1, 0, -1], len(said))
    later.assign(y=y)[later["district"] == 1].to_csv("actual.csv", index=False)
    told = command(f"{CHECK} --fail-on-drift")
    assert "worse than promised" in told.out and "go on using" not in report("checked").lower()
    assert "Nothing could be checked of 5 sites" in told.err


def test_a_month_of_halved_sales_shows_in_all_sites_together(run, command):
    month = run[1].groupby("district").head(4).query("district < 9")
    month.to_csv("actual.csv", index=False)
    command(f"{CHECK} --fail-on-drift")
    month.assign(y=month["y"] / 2).to_csv("actual.csv", index=False)
    assert "All sites together: It has drifted: in all 20 rows" in command(CHECK).out
    command(f"{CHECK} --fail-on-drift", 3)
    assert (checked()["drifted"] == "unknown").all() and "the sites have drifted" in report(
        "checked"
    )


def test_rows_are_paired_by_site_and_time_and_never_by_a_guess(run, command):
    command(CHECK)
    clean, later = checked(), run[1]
    revised = later.assign(price=later["price"] + 0.5).sample(frac=1, random_state=0)
    revised.to_csv("actual.csv", index=False, date_format="%d/%m/%Y")
    command(CHECK)
    pd.testing.assert_frame_equal(checked(), clean)

    halves = later[later["district"] == 0].assign(y=later["y"] / 2)
    pd.concat([halves, halves, later[later["district"] > 0]]).drop(columns="price").to_csv(
        "actual.csv", index=False
    )
    assert "Left out 12 rows" in command(CHECK).err
    assert 0 not in checked().index


def test_dates_pair_in_any_type_and_one_repeat_costs_one_row(run, command):
    later = run[1].assign(price=0.0)
    for days in (later["day"].dt.date, later["day"].dt.tz_localize("Europe/Berlin")):
        pd.concat([rows := later.assign(day=days), rows[:1]]).to_parquet("actual.parquet")
        assert "Left out 1 row" in command(CHECK.replace("actual.csv", "actual.parquet")).err
        assert checked().sort_index()["n_rows"].tolist() == [11, *[12] * 5]


def test_a_moved_file_keeps_no_promise_and_a_wild_outcome_is_named(run, command):
    Path("output/predictions.csv").rename("moved.csv")
    run[1].assign(y=run[1]["y"].mask(run[1].index == 0, 99_999)).to_csv("actual.csv", index=False)
    told = command("check --predictions moved.csv --actual actual.csv --split district")
    assert (
        "wild outcome 99,999" in told.err and checked().at[1, "verdict"] == "No promise on record"
    )


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_one_files_dates_settle_anothers(command, form):
    later = [weeks(s, 53, 54) for s in range(4)]  # the 6th of January, or the 1st of June
    write([weeks(s, 0, 53) for s in range(4)], later, date_format=form)
    assert (
        "as in table.csv" in command(f"{RUN} --predict next.csv --predictions-format parquet").err
    )
    assert set(pd.read_parquet("output/predictions.parquet")["day"]) == {pd.Timestamp("2025-01-06")}
    command(CHECK.replace("predictions.csv", "predictions.parquet"))
    assert checked()["n_rows"].tolist() == [1] * 4


def test_a_site_too_small_for_models_is_predicted_from_its_rows(command):
    later = write(
        [*(weeks(s, 0, 50) for s in range(5)), weeks(7, 38, 50, 500)], [weeks(7, 50, 56, 500)]
    )
    told = command(f"{RUN} --predict next.csv")
    assert rmse(pd.read_csv("output/predictions.csv")["predicted y"], later["y"]) < 25
    assert "with its 12 rows of the table as labels" in told.err and "table too" not in told.out
    told = command("run --market output/market --predict next.csv --jobs 1")
    assert "give their rows of table.csv with --labelled again" in told.err


def test_a_labelled_row_is_not_listed_to_label_though_a_feature_was_revised(command):
    later = write([weeks(s, 0, 50) for s in range(4)], [weeks(9, 50, 70)])
    later[::2].assign(price=later["price"] + 0.01).to_csv("new.csv", index=False)
    command(f"{RUN} --predict next.csv --labelled new.csv --suggest 15")
    assert (
        sorted(pd.read_csv("output/to_label.csv")["day"]) == later["day"][1::2].astype(str).tolist()
    )
    told = command("run --market output/market --predict next.csv --output later --jobs 1")
    assert "give new.csv with --labelled again" in told.err


def test_the_report_of_many_sites_is_short_until_it_is_unfolded(command):
    write([weeks(s, 0, 24) for s in range(30)], [weeks(s, 24, 28) for s in (*range(30), 99)])
    command(f"{RUN} --predict next.csv")
    page = Path("output/report.html").read_text(encoding="utf-8").partition("<body>")[2]
    shown = re.sub(r"<[^>]*>", " ", re.sub(r"(?s)</summary>.*?</details>", " ", page))
    assert len(shown.split()) < 450 and "district 99" in shown and "district 14" in report()


def test_a_lead_of_one_row_in_fifteen_gets_no_green_light(command):
    x = np.linspace(-1, 1, 400)
    y = np.where(x + np.random.default_rng(0).normal(0, 0.4, 400) > 0, "yes", "no")
    table = pd.DataFrame({"site": np.arange(400) % 4, "x": x, "y": y})
    table.to_csv("table.csv", index=False)
    new = pd.DataFrame({"x": [*np.linspace(-1, -0.3, 14), 0.9], "y": ["no"] * 14 + ["yes"]})
    new.to_csv("new.csv", index=False)
    told = command("run --table table.csv --target y --split site --labelled new.csv --jobs 1")
    assert "Use the predictions" not in told.out and "may be chance" in told.out

"""The user's cells come back in predictions.csv as they were written, and can still be checked."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import TABLE, report

import anchorware as aw

AT = pd.date_range("2024-03-22", periods=24 * 12, freq="h", tz="Europe/Berlin")
RUN = f"run {TABLE} --predict next.csv --time at --min-rows 1"  # a site has only eight peaks


def hours(site, at):
    noise = np.random.default_rng(site).normal(0, 0.5, len(at))
    rows = {"site": site, "at": at, "size": 1000 + 250.5 * (np.arange(len(at)) % 3)}
    return pd.DataFrame(rows | {"y": 30 * (at.hour == 8) + noise})


@pytest.fixture
def later(command):
    """Rows on both sides of a clock change, after a table with only winter's."""
    pd.concat(hours(site, AT[:-96]) for site in range(3)).to_csv("table.csv", index=False)
    return hours(1, AT[-96:])


def as_text(name, **options):
    return pd.read_csv(name, dtype=str, keep_default_na=False, **options)


def test_offsets_stay_and_actuals_in_utc_are_paired(later, command):
    later.drop(columns="y").to_csv("next.csv", index=False)
    command(f"{RUN} --suggest 3")
    written, given = as_text("output/predictions.csv"), as_text("next.csv")
    assert written[list(given)].equals(given)
    assert set(as_text("output/to_label.csv")["at"]) < set(given["at"])
    later.assign(at=AT[-96:].tz_convert("UTC"))[::-1].to_csv("actual.csv", index=False)
    command("check --predictions output/predictions.csv --actual actual.csv")
    checked = pd.read_csv("checked/sites.csv").iloc[0]
    assert checked["n_rows"] == 96 and checked["loss"] < 3


@pytest.mark.parametrize("ending", ["xlsx", "parquet"])
def test_other_formats_keep_each_rows_offset(ending, later, command):
    later.to_csv("next.csv", index=False)
    later.to_csv("labelled.csv", index=False)
    command(f"{RUN} --labelled labelled.csv --predictions-format {ending}")
    cells = aw.read_table(f"output/predictions.{ending}")["at"]
    assert [pd.Timestamp(cell).isoformat() for cell in cells] == [
        t.isoformat() for t in later["at"]
    ]
    command(f"check --predictions output/predictions.{ending} --actual labelled.csv")
    assert pd.read_csv("checked/sites.csv")["n_rows"].item() == 96


def test_a_backtest_of_a_table_with_two_offsets(command):
    pd.concat(hours(site, AT) for site in range(3)).to_csv("table.csv", index=False)
    command(f"backtest {TABLE} --time at --n-labels 0")
    assert "also by its hour" in report("backtest")


def test_cells_in_other_conventions_are_checked_as_the_run_read_them(later, command):
    rows = ["1;01/04/2024 08:00;1.000;-1e-3;=1+1", "01;02/04/2024 09:00;1.250,50;-;N/A"]
    Path("next.csv").write_text("\n".join(["site;at;size;more;note", *rows]))
    command(f"{RUN} --read-options \"{{'predict': {{'dayfirst': True}}}}\"")
    given = as_text("next.csv", sep=";").replace("=1+1", "'=1+1")
    assert as_text("output/predictions.csv")[list(given)].equals(given)

    actual = "at,size,y\n2024-04-02 09:00,1250.5,0\n2024-04-01 08:00,1000,30\n"
    Path("actual.csv").write_text(actual)
    command("check --predictions output/predictions.csv --actual actual.csv")
    assert pd.read_csv("checked/sites.csv")["n_rows"].sum() == 2
    shutil.copy("output/predictions.csv", "moved.csv")
    check = "check --predictions moved.csv --actual actual.csv --output again"
    assert "day or its month first" in command(check, status=1).err
    command(f"{check} --read-options \"{{'predict': {{'dayfirst': True, 'decimal': ','}}}}\"")
    assert pd.read_csv("again/sites.csv")["n_rows"].sum() == 2

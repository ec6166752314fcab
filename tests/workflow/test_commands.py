"""The command `anchorware`, called as a user would, on small files whose truth is known."""

import io
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import NEW, ODD, TABLE, WANTED, edit, new_sites, report
from sklearn.metrics import log_loss, precision_score, recall_score, roc_auc_score
from toys import rmse, site_table

import anchorware as aw
from anchorbook.server import serving
from anchorware._app.job import Job
from anchorware._app.running import run


def test_each_site_gets_its_own_search_and_the_rows_keep_their_order(command):
    edit("next.csv", lambda t: t.replace({"high": "High "}).rename(columns={"site": "SITE"}))
    command(f"run {TABLE} {NEW} --jobs 2")
    written = pd.read_csv("output/predictions.csv")
    np.testing.assert_allclose(written["a"], WANTED["a"])
    assert rmse(written["predicted y"], WANTED["y"]) < 0.6
    assert WANTED["y"].between(*written.iloc[:, -2:].to_numpy().T).mean() > 0.75
    saved = sorted(path.name for path in Path("output/predictors").iterdir())
    assert saved == ["high.predictor", "img-src-x-onerror-a.predictor", "unlabelled.predictor"]
    again = aw.Predictor.load("output/predictors/high.predictor").predict(WANTED[::3])
    np.testing.assert_allclose(again, written["predicted y"][::3], atol=0.005)
    assert written["predicted y"].astype(str).str.len().max() <= len("-12.345")
    text = report()
    assert "Use the predictions for 2 of 3 sites" in text and "nothing has checked" in text
    assert text.index("In all, 90 rows") < text.rindex(f"{ODD}: ") < text.index("What was read")
    assert "The columns that move them most are “a”" in text and "linear-1" not in text
    assert "with the seed 0" in text and f"anchorware run {TABLE}" in text
    assert "tests on similar sites" in text and "has a range of its own" in text


def test_a_saved_market_remembers_its_roles_and_serves_from_a_url(command, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    command(f"run {TABLE} {NEW}")
    with serving(tmp_path / "output" / "market") as (url, _):
        command(f"run --market {url} {NEW} --output again --jobs 1 --predictions-format parquet")
        told = command(f"info {url}").out
    first, again = (
        pd.read_csv("output/predictions.csv"),
        pd.read_parquet("again/predictions.parquet"),
    )
    np.testing.assert_allclose(again["predicted y"], first["predicted y"])
    assert "4: 0, 1, 2, 3" in told and "a (number)" in told


def test_a_site_that_fails_is_reported_and_the_others_go_on(command):
    edit("new.csv", lambda t: t.assign(a=t["a"].astype(object).mask(t.index == 0, "broken")))
    assert "high failed: Column 'a' must hold numbers" in command(f"run {TABLE} {NEW}").err
    written = pd.read_csv("output/predictions.csv")
    failed = written["site"] == "high"
    assert written["predicted y"].isna().equals(failed) and written["problem"].notna().equals(
        failed
    )
    assert "No predictions: high" in report()


@pytest.mark.parametrize(
    "line, cause",
    [
        ("run --table table.csv", "needed too: target, split"),
        ("run --tabel table.csv", "No such option"),
        (f"run {TABLE} --target sales", r"lacks the columns \['sales'\]"),
        (f"run {TABLE} --predict gone.csv", "no file gone.csv"),
        (f"run {TABLE} --ignore d", r"\['d'\] to ignore"),
        (f"run {TABLE} --ignore y", "cannot also be"),
        (f"run {TABLE} {NEW} --time site", "must hold dates or numbers"),
        (f"run {TABLE} {NEW} --groups gone", r"lacks the columns \['gone'\]"),
        (f"run {TABLE} --labelled new.csv --predict predictions.csv", r"lacks the columns \['b'\]"),
        (f"run {TABLE} --predict predictions.csv --output .", "would replace"),
        (f"run {TABLE} --output table.csv", "must be a folder"),
        (f"run {TABLE} --read-options decimal=,", "must look like"),
        (f"run {TABLE} --read-options \"{{'shet': 1}}\"", "shet"),
        (f"run {TABLE} --jobs 0", "jobs"),
        (f"backtest {TABLE} --n-labels five", "whole numbers"),
        (f"backtest {TABLE} --n-labels 500", "No site has 500 rows"),
        ("backtest --target y", "--table"),
        ("backtest --market hub --site north --table ''", "Missing option '--table'"),
        ("backtest --losses ''", "file of losses is empty"),
        ("merge '' --market output", "site's file is empty"),
        ("info .", "is not a market"),
        (f"run {TABLE} {NEW} --quantiles 95", "between 0 and 1"),
        (f"run {TABLE} --labelled new.csv --suggest 5", "needed too: predict"),
        (f"run {TABLE} {NEW} --positive yes", "this target is a number"),
        (f"run {TABLE} {NEW} --labelled new.csv", "given twice"),
        (f"run {TABLE} {NEW} --exposure days", r"lacks the columns \['days'\]"),
        ("check --predictions next.csv --actual new.csv", "not hold the predictions"),
    ],
)
def test_a_mistake_gets_one_line_before_any_training(command, line, cause):
    WANTED[["a", "c"]].to_csv("predictions.csv", index=False)
    told = command(line, 2 if re.search("tabel|five|backtest --(target|market)", line) else 1).err
    assert told.count("\n") == 1 and re.search(cause, told), told
    assert not Path("output").exists() and not Path("backtest").exists()


def test_a_stray_word_in_the_target_is_named(command):
    edit("table.csv", lambda t: t.assign(y=t["y"].astype(object).mask(t.index == 7, "pending")))
    assert "numbers, but also 'pending'" in command(f"run {TABLE}", 1).err


def test_a_target_too_large_for_integers_is_predicted(command):
    edit("table.csv", lambda t: t.assign(y=1e20 * t["y"]))
    (later := site_table(40, 3)).drop(columns="y").to_csv("next.csv", index=False)
    command(f"run {TABLE} --predict next.csv")
    assert rmse(pd.read_csv("output/predictions.csv")["predicted y"] / 1e20, later["y"]) < 0.6


def test_sites_that_only_one_file_tells_apart_are_not_merged_in_silence(command):
    edit("next.csv", lambda t: t.drop(columns="site"))
    assert "treated as one site" in command(f"run {TABLE} {NEW}").err


@pytest.mark.parametrize("typed", ["HIGH", "high."])
def test_a_site_typed_in_two_ways_is_named(command, typed):
    edit("new.csv", lambda t: t.assign(site=t["site"].mask(t.index == 2, typed)))
    assert f"['high', '{typed}'] are treated as different" in command(f"run {TABLE} {NEW}").err


def test_several_tables_and_no_labels(command):
    site_table(200, 5).drop(columns=["site", "c"]).to_excel("more.xlsx", index=False)
    WANTED[2::3][["b", "a"]].to_csv("next.csv", index=False)
    told = command(f"run {TABLE} --table more.xlsx --predict next.csv")
    assert "lacks the columns ['c']" in told.err and "first guess" in told.out
    assert rmse(pd.read_csv("output/predictions.csv")["predicted y"], WANTED["y"][2::3]) < 0.7
    assert "more" in aw.Market.open("output/market").table["table"].tolist()


def test_identifiers_leaks_and_copied_rows_are_flagged(command):
    def spoiled(t):
        more = {"row": t.index, "code": t.index.map("k{}".format), "y in cents": 100 * t["y"]}
        return t.assign(**more, age=t.index % 70)

    edit("table.csv", spoiled)
    pd.read_csv("table.csv").query("site == 1")[:30].to_csv("new.csv", index=False)
    told = command(f"run {TABLE} --labelled new.csv")
    assert re.findall(r"column '(.*)' looks like an identifier", told.err) == ["row"]
    assert "Left out the column 'code'" in told.err
    assert re.findall(r"column '(.*)' may give the target", told.err) == ["y in cents"]
    assert "Check the data before" in told.out
    assert "“y in cents” may give the target away" in report()
    told = command(f"run {TABLE} --labelled new.csv --ignore 'y in cents'")
    assert "Most of its 30 labelled rows are in the table too" in told.out


def test_labels_that_follow_nothing_get_a_warning_in_the_first_line(command):
    edit("new.csv", lambda t: t.assign(site="high", y=np.random.default_rng(0).normal(size=60)))
    assert "Do not rely" in command(f"run {TABLE} --labelled new.csv").out


def test_with_time_only_later_rows_are_held_out(command):
    days = pd.date_range("2024-01-01", periods=30)
    new_sites(30, 1, ["high"]).assign(day=days).to_csv("new.csv", index=False)
    command(f"run {TABLE} {NEW} --time day")
    assert re.search(r"Each of the last \d+ of the 30 labelled rows", report())


def test_classes_keep_their_spelling_and_are_measured_as_scikit_learn_would(command):
    def classes(t):
        return t.assign(y=np.where(t["a"] + t["c"].sample(frac=1, random_state=0).values > 1, 1, 0))

    edit("table.csv", lambda t: classes(t).replace({"y": {0: "00", 1: "10"}}))
    edit("new.csv", lambda t: classes(t).assign(site="high").replace({"y": {0: "00", 1: "10"}}))
    files = {"table": "table.csv", "labelled": "new.csv", "predict": "next.csv"}
    done = run(Job.of(**files, target="y", split="site", models_per_group=1, jobs=1))
    assert set(done.predictions["predicted y"]) == {"00", "10"}
    probabilities = done.predictions[["probability of 00", "probability of 10"]]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    check = done.sites[0].check
    truth, said = check.targets[:, 1], check.outputs[:, 1]
    assert check.scores["found"].auc == pytest.approx(roc_auc_score(truth, said))
    assert check.scores["found"].error == pytest.approx(log_loss(truth, said))
    row = check.thresholds("10").set_index("threshold").loc[0.25]
    expected = [score(truth, said >= 0.25) for score in (precision_score, recall_score)]
    assert row[["precision", "recall"]].tolist() == pytest.approx(expected)
    assert re.search(r"right for \d+ in 10+, against \d+ in 10+ by always saying “00”", report())
    assert "“10” happened in" in report()
    command("run --market output/market --labelled new.csv --positive 00 --output other")
    assert "“00” happened in" in report("other") and "“10”" not in report("other")


def test_the_backtest_writes_its_answer(command):
    told = command(f"backtest {TABLE} --n-labels 0 --output trial").out
    text = report("trial")
    assert re.match("(Yes|No|Unclear), for a new site with no labelled rows", told)
    assert told.split(".")[0] in text and "on a typical value of about" in text
    follow = re.search(r"anchorware (run .*?) A site is", text)[1]
    command(follow.replace("TO_PREDICT", "next") + " --jobs 1 --models-per-group 1")
    assert list(pd.read_csv("trial/losses.csv")) == ["group", "n_labels", "method", "loss"]


def test_the_backtest_lists_numbered_sites_by_number(command):
    names = ["2", "11", "east", "west"]
    site_table(200, 0).assign(site=np.resize(names, 200)).to_csv("table.csv", index=False)
    command(f"backtest {TABLE} --n-labels 0 --output trial")
    listed = re.findall(
        r'<td class="name">(?:site )?(\w+)<', Path("trial/report.html").read_text("utf-8")
    )
    assert listed[:4] == names


def test_the_module_runs_as_the_command():
    told = subprocess.run([sys.executable, "-m", "anchorware", "--version"], capture_output=True)
    assert re.fullmatch(rb"anchorware, version [\d.]+\s+", told.stdout)


def test_a_terminal_that_lacks_a_letter_does_not_fail_the_run(command, monkeypatch):
    edit("next.csv", lambda rows: rows.assign(site="Łódź"))
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    command(f"run {TABLE} --predict next.csv")
    assert b"\\u0141\xf3d\\u017a: " in terminal.buffer.getvalue()


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP"])
def test_a_signal_to_end_is_an_interruption(ending):
    code = (
        "import os, signal, time; from anchorware._app import command;"
        f"signal.signal(signal.{ending}, signal.SIG_DFL);"
        f"stop = lambda **_: (os.kill(os.getpid(), signal.{ending}), time.sleep(60));"
        "command._commands.commands['info'].callback = stop; command.main()"
    )
    told = subprocess.run([sys.executable, "-c", code, "info", "m"], capture_output=True)
    assert told.returncode == 130 and b"Any earlier output is as it was" in told.stderr


def test_max_sites_limits_the_sites_tested_and_a_log_gets_no_progress_bar(command):
    told = command(f"backtest {TABLE} --n-labels 0 --max-sites 2")
    assert pd.read_csv("backtest/losses.csv")["group"].nunique() == 2 and "%|" not in told.err
    assert "2 or more" in command(f"backtest {TABLE} --max-sites 1", status=1).err


def test_the_printed_command_repeats_every_option(command, monkeypatch):
    jobs = []
    monkeypatch.setattr(
        "anchorware._app.running.run", lambda job, progress: jobs.append(job) or 1 / 0
    )
    line = (
        f"run {TABLE} {NEW} --market m --replace --ignore a,b --time t --weight w --exposure e "
        "--embed c=model --task regression --read-options {\\'separator\\':\\',\\'} "
        "--seed 4 --method local "
        "--quantiles 0.5,0.9 --suggest 3 --positive 1 --output elsewhere --predictions-format xlsx"
    )
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            command(line)
        line = shlex.join(["run", *jobs[0].options()])
    assert replace(jobs[0], command="") == replace(jobs[1], command="")

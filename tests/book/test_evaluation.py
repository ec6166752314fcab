"""The evaluation loop, its scenarios, and what a change of the search makes it compute again."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean

import anchorware as aw
from anchorbook import cache, insides, versions
from anchorbook.catalogue import DESCRIBED, stored_stages
from anchorbook.columns.scenarios import FewerColumns
from anchorbook.content.stages import ContentTable
from anchorbook.evaluation.methods import LOCAL_RIVALS, LocalRivals
from anchorbook.evaluation.sites import KNOWN_SITE
from anchorbook.evaluation.users import REPORTED, TUNING
from anchorbook.service.series import Series, WeeklyUnits
from anchorbook.service.tables import ChosenLabels, InService
from anchorbook.stages.tables import Results
from anchorbook.study.markets import Study
from anchorbook.study.rivals import PooledModels
from anchorbook.suite import summary
from anchorbook.suite.tables import SuiteTable
from anchorbook.suite.without_rows import RivalsWithoutRows


@pytest.mark.parametrize(
    "stage, part",
    [
        (LocalRivals(SuiteTable("texas"), 3), REPORTED),
        (LocalRivals(ContentTable("till_lines"), 2), TUNING),
        (LocalRivals(InService("jobs")), KNOWN_SITE),
        (ChosenLabels(InService("jobs"), 2), REPORTED),
        (LocalRivals(Series("departures")), REPORTED),
        (LocalRivals(WeeklyUnits()), TUNING),
        (LocalRivals(FewerColumns("flights", small=True), 2), REPORTED),
    ],
)
def test_no_row_has_two_uses(stage, part):
    trials = [trial for user in stage.scenario.users(part) for trial in stage.trials(user)]
    assert len(trials) > 1
    for trial in trials:
        rows = pd.concat([stage.scenario.data.known, trial.labelled, trial.tested])
        assert rows.index.is_unique and len(trial.tested) >= 20
        assert trial.n_labels in (None, len(trial.labelled))
        assert not {"y", "role", "site"} & {*trial.X, *trial.X_test}


def test_the_loop_gives_each_user_draw_and_count_its_own_loss():
    texas = SuiteTable("texas")
    stage = LocalRivals(texas, draws=2)
    rows = pd.DataFrame(stage.rows(range(1, 3))).query("method == 'Constant'")
    assert len(rows) == 2 * 2 * 3
    for row in rows.itertuples():
        y = texas.data.table.query("site == @row.user")["y"]
        y = y.sample(frac=1, random_state=row.draw) if row.draw else y
        assert row.loss == pytest.approx(((y[80:] - y[: row.labels].mean()) ** 2).mean() ** 0.5)


def test_the_summary_keeps_each_loss_under_its_own_labels():
    rng = np.random.default_rng(0)
    choices = {"data": ["b", "a"], "labels": [20, 0, 5], "method": list("zxyw"), "variant": [*"uv"]}
    rows = pd.DataFrame({name: rng.choice(some, 40) for name, some in choices.items()})
    rows["loss"] = rng.uniform(1, 9, len(rows))
    table = summary.losses(rows)
    for (data, labels, method), own in rows.groupby(["data", "labels", "method"]):
        best = own.groupby("variant")["loss"].agg(gmean).min()
        assert table.at[(data, labels), method] == pytest.approx(best)


def test_no_table_holds_both_a_search_and_a_rival(root):
    results, ours, rivals = Results(root / "chapters" / "results"), set(), set()
    # These rivals use models that the library trains, so they alone are recomputed with the search.
    trained_by_us = PooledModels, RivalsWithoutRows
    assert {kind.version for kind in trained_by_us} == {versions.SEARCH}
    for stage in {stage for chapter in DESCRIBED for stage in stored_stages(chapter)}:
        if isinstance(stage, trained_by_us):
            continue
        methods = results.read(stage).get("method", ())
        (ours if stage.version == versions.SEARCH else rivals).update(methods)
    assert ours & rivals == set()
    assert {"Default search", "Gaussian process", "updated", "Filled with the mean"} <= ours
    assert {*LOCAL_RIVALS[:-1], "Pooled", "LightGBM with the site", "Quantile LightGBM"} <= rivals


def test_after_a_change_of_code_the_models_are_kept_and_the_prior_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("ANCHORWARE_CACHE", str(tmp_path))
    study, calls = Study("flights", small=True), []
    rows = study.data.known.groupby("partition").head(60)
    empty = aw.Market(rows[study.data.features], "regression")

    def train():
        calls.append("models")
        table = rows[[*study.data.features, "partition", "y"]]
        market = aw.Market.from_table(table, "y", "partition", "regression", 3, n_jobs=1)
        return insides.learnwares_of(market)

    for source in ("before", "before", "after"):
        monkeypatch.setattr(cache, "source_checksum", lambda _, source=source: source)
        learnwares = insides.cached_models("key", empty, train)
        cache.cached("generalist", "key", lambda: calls.append("prior"))
    assert calls == ["models", "prior", "prior"]
    saved = aw.Market.open(cache.models_folder("key"))
    assert saved.generalist is None and len(saved) == len(learnwares) == 27
    assert np.isfinite(saved.search(rows[:30], rows["y"][:30]).predict(rows)).all()


@pytest.mark.parametrize(
    "changed, keeps_priors", [("_select/search.py", True), ("_gp/learning.py", False)]
)
def test_only_a_change_that_training_runs_drops_the_priors(changed, keeps_priors, root, tmp_path):
    source = shutil.copytree(root / "src", tmp_path / "src", ignore=lambda *_: ["__pycache__"])
    code = "from anchorbook.cache import digest; print(digest(0), digest(0, with_search=False))"

    def digests():
        return subprocess.check_output([sys.executable, "-c", code], cwd=source).split()

    before = digests()
    for path in (source / "anchorware" / changed, source / "anchorbook" / "versions.py"):
        path.write_text(path.read_text(encoding="utf-8") + "# changed\n", encoding="utf-8")
    assert [a == b for a, b in zip(before, digests(), strict=True)] == [False, keeps_priors]


def test_make_suite_reads_the_stored_rivals(root, tmp_path):
    log = tmp_path / "progress"
    environment = os.environ | {"ANCHORWARE_PROGRESS": str(log), "ANCHORWARE_CACHE": str(tmp_path)}
    command = [sys.executable, "-m", "anchorbook.suite", "jobs"]
    shown = subprocess.check_output(command, cwd=root, env=environment, text=True)
    assert "GPBoost, random level" in shown
    assert "default_search/jobs" in log.read_text() and "rivals" not in log.read_text()

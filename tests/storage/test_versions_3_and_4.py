"""What format versions 3 and 4 stored. Never regenerate these files: they stand for users' own."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import anchorware as aw

SAVED = Path(__file__).parents[1] / "saved"
FOLDERS = {version: SAVED / f"version-{version}" for version in (3, 4)}
EXPECTED = {v: json.loads((folder / "expected.json").read_text()) for v, folder in FOLDERS.items()}
ROWS = pd.read_csv(FOLDERS[3] / "rows.csv", parse_dates=["day"])  # both were made from these
NEW = ROWS[ROWS["store"] == "f"]
pytestmark = pytest.mark.filterwarnings("ignore::anchorware.AnchorwareWarning")


def each(kind):
    return [(version, name) for version in FOLDERS for name in EXPECTED[version][kind]]


def letters(cells):
    return [[cell.count(letter) for letter in "bpf"] for cell in cells]


def embed_for(name):
    return {"review": letters} if name == "embedded" else None


def assert_answers(predictor, answers):
    for call, expected in answers.items():
        np.testing.assert_allclose(getattr(predictor, call)(ROWS[-8:]), expected, rtol=1e-5)


def assert_losses(market, target, losses):
    view = market.examine(NEW, NEW[target])
    assert {name: view.loss(name) for name in view.names} == pytest.approx(losses, rel=1e-5)


@pytest.mark.parametrize("version, name", each("markets"))
def test_a_market_opens_whole_and_can_be_saved_again(version, name, tmp_path):
    expected, saved = EXPECTED[version]["markets"][name], FOLDERS[version] / "markets" / name
    aw.Market.open(saved).save(tmp_path)
    for folder in (saved, tmp_path):
        market = aw.Market.open(folder, embed=embed_for(name))
        assert (market.sites, market.generalist) == (expected["sites"], expected["generalist"])
        assert market.prior.source == expected["prior"]
        assert_losses(market, expected["target"], expected["losses"])
        for predictor in (market.search(NEW), market.site(market.sites[0])):
            assert pd.notna(predictor.predict(NEW)).all()
        assert_answers(market.site(market.sites[0]), expected.get("known", {}))


@pytest.mark.parametrize("version, name", each("predictors"))
def test_a_predictor_answers_as_it_did(version, name):
    path = FOLDERS[version] / "predictors" / f"{name}.predictor"
    assert_answers(
        aw.Predictor.load(path, embed=embed_for(name)), EXPECTED[version]["predictors"][name]
    )


@pytest.mark.parametrize("version", FOLDERS)
def test_a_predictor_can_still_learn(version):
    predictor = aw.Predictor.load(FOLDERS[version] / "predictors" / "no-labels.predictor")
    newer, later = predictor.update(NEW[:40], 3 * NEW["sales"][:40]), NEW[40:]
    losses = [each.check(later, 3 * later["sales"]).loss for each in (predictor, newer)]
    assert losses[1] < losses[0] / 2


@pytest.mark.parametrize("version", FOLDERS)
def test_pickles_answer_as_they_did(version):
    objects = pickle.loads((FOLDERS[version] / "objects.pickle").read_bytes())
    expected = EXPECTED[version]
    for name, found in objects["results"].items():
        assert_answers(found, expected["predictors"][name])
        assert found.table["name"][0] in repr(found) and found.plot().axes
    assert_answers(objects["estimator"], expected["estimator"]["answers"])
    assert_losses(objects["estimator"].market, "rating", expected["estimator"]["losses"])


def test_sites_files_merge_into_the_models_that_they_made():
    pickled = pickle.loads((FOLDERS[4] / "objects.pickle").read_bytes())["contribution"]
    merged = EXPECTED[4]["markets"]["merged"]
    own = {name: loss for name, loss in merged["losses"].items() if name[0] in "ab"}
    a, b = (aw.Contribution.load(FOLDERS[4] / "sites" / f"{name}.site") for name in "ab")
    for first in (a, pickled):
        market = aw.Market.from_contributions([first, b])
        assert_losses(market, "sales", own)
        assert_answers(market.site("a"), merged["known"])


def test_a_runs_promise_can_still_be_checked(tmp_path):
    files = ["--predictions", "run/predictions.csv", "--actual", "actual.csv"]
    command = [sys.executable, "-m", "anchorware", "check", *files, "--output", tmp_path]
    subprocess.run(command, cwd=FOLDERS[4], check=True)
    sites = pd.read_csv(tmp_path / "sites.csv", index_col="site")
    assert sites.loc["f", "advice"] == "Do not rely on the predictions yet"
    assert sites.loc[["a", "f"], "expected"].tolist() == pytest.approx([1.80, 9.92], abs=0.01)


def test_stored_codes_amounts_and_groups_keep_their_meaning():
    folder = SAVED / "version-4-codes-and-amounts"
    rows = pd.read_csv(folder / "rows.csv")
    predictor = aw.Predictor.load(folder / "a.predictor")
    expected = json.loads((folder / "expected.json").read_text())
    np.testing.assert_allclose(predictor.predict(rows[-8:]), expected, rtol=1e-5)

    def loss_after(groups):
        more = predictor.update(rows[60:120].drop(columns="site"), rows.y[60:120], groups=groups)
        return more.validation.estimates.loc["found", "loss"]

    stored = rows.patient[:60].to_numpy()
    assert loss_after(stored) != loss_after(stored + 1000) == loss_after(stored + 2000)
    market = aw.Market.from_contributions([aw.Contribution.load(folder / "a.site")])
    # A column of text would refuse a site that has numbers there.
    market.add_site(
        aw.Contribution.fit(rows[["code", "new"]].assign(y=1.0), "y", "regression", "b")
    )
    assert market.columns.loc["code", "kind"] == "category"

"""Contributing, merging, withdrawing and back-testing, where no row leaves its site."""

import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import report
from published import Published, hospital
from sklearn.linear_model import LinearRegression
from toys import QUICK, assert_same_numbers, covered, files_in, rmse

import anchorware as aw
from anchorbook.datasets import heart
from anchorware._app.command import main

pytestmark = pytest.mark.filterwarnings("ignore::anchorware.AnchorwareWarning")
KINDS = {"models_per_group": 2, "families": ["linear", "lightgbm"]}
NEW = hospital(20, 400)


def contribution(rows, site, task="regression", **options):
    return aw.Contribution.fit(rows, "y", task, site=site, **KINDS | options)


def with_secrets(rows):
    """Rows with a ward, a column and a scale that no other site has."""
    wards = rows.ward.where(rows.index % 4 > 0, "Okonkwo Wing")
    return rows.assign(ward=wards, income=rows.income + 777_000, ferritin=rows.age % 7)


@pytest.fixture(scope="module")
def files():
    own = [contribution(hospital(n), f"s{n}") for n in range(5)]
    return [*own, contribution(with_secrets(hospital(5)), "Nordstadt")]


def predictions(market, n_labels=10):
    X = NEW.drop(columns="y")
    return market.search(X[:n_labels], NEW.y[:n_labels]).predict(X[100:])


def test_a_merged_market_serves_new_and_known_sites_as_a_trained_one_does(files, tmp_path):
    aw.Market.from_contributions(files[:5]).save(tmp_path)
    merged = aw.Market.open(tmp_path)
    assert (merged.generalist, merged.prior.source) == ("distilled", "models")
    table = pd.concat(hospital(n).assign(site=f"s{n}") for n in range(5))
    trained = aw.Market.from_table(table, "y", "site", "regression", pooled=False, **QUICK)
    ours, theirs = (rmse(predictions(market), NEW.y[100:]) for market in (merged, trained))
    assert ours < min(1.1 * theirs, 1.4)
    later = [hospital(n, 500) for n in range(5)]
    sites = [merged.site(f"s{n}") for n in range(5)]
    assert max(rmse(s.predict(own), own.y) for s, own in zip(sites, later, strict=True)) < 1.15
    shares = [covered(s.predict_interval(own), own.y) for s, own in zip(sites, later, strict=True)]
    assert 0.85 < np.mean(shares) < 0.96


@pytest.mark.parametrize("n_rows", [24, 200])
@pytest.mark.parametrize("is_merged", [True, False])
def test_a_known_site_is_not_dragged_to_the_level_of_others(n_rows, is_merged):
    tables = [hospital(0, n_rows, level=20), *(hospital(n, level=200) for n in (1, 2))]
    if is_merged:
        market = aw.Market.from_contributions(contribution(t, n) for n, t in enumerate(tables))
    else:
        table = pd.concat(rows.assign(site=n) for n, rows in enumerate(tables))
        market = aw.Market.from_table(table, "y", "site", "regression", **QUICK)
    later = hospital(0, 500, level=20)
    alone = min(
        rmse(market.model(name).predict(later), later.y) for name in market.learnwares_of(0)
    )
    assert rmse(market.site(0).predict(later), later.y) < 1.3 * alone


def test_the_order_of_merging_and_saving_changes_nothing(files, tmp_path):
    aw.Market.from_contributions(files[:2:-1]).save(tmp_path)
    for own in (files[1], files[2], files[0]):
        market = pickle.loads(pickle.dumps(aw.Market.open(tmp_path)))
        market.add_site(pickle.loads(pickle.dumps(own)))
        market.save(tmp_path)
    at_once = aw.Market.from_contributions(files)
    assert market.sites == at_once.sites
    np.testing.assert_allclose(predictions(aw.Market.open(tmp_path)), predictions(at_once), 1e-6)


def test_each_model_answers_in_the_market_as_at_its_site(tmp_path):
    """The sites differ in their columns' scales, gaps, spellings, dtypes, cycles and words."""
    rng, words = np.random.default_rng(0), [f"word{letter}" for letter in "abcdefghijklmnopqrst"]
    tables = [hospital(n, 300) for n in range(3)]
    for n, rows in enumerate(tables):
        rows["day"] = pd.Timestamp("2022-01-03") + pd.to_timedelta(rows.index * (1 + 3 * n), "D")
        rows["smokes"] = rng.random(300) < 0.4
        rows["note"] = [" ".join(rng.choice(words[n:], 1 + 4 * (n > 0))) for _ in rows.index]
        rows["y"] += 3 * rows.smokes + rows.day.dt.dayofweek + 4 * rows.note.str.contains("wordk")
    tables[0] = tables[0].assign(lactate=tables[0].lactate.mask(rng.random(300) < 0.2))
    tables[1] = tables[1].assign(ward=tables[1].ward.str.upper(), smokes=1 * tables[1].smokes)
    tables[2] = tables[2].drop(columns="income").rename(columns={"age": "Age"})
    own = [contribution(rows, f"s{n}") for n, rows in enumerate(tables)]
    aw.Market.from_contributions(own).save(tmp_path)
    merged = aw.Market.open(tmp_path)
    assert list(merged.columns.index) == list(tables[0].columns.drop("y"))
    for alone, rows in zip(own, tables, strict=True):
        name = f"{alone.site}/linear-1"
        expected = aw.Market.from_contributions([alone]).model(name).predict(rows)
        assert rmse(expected, rows.y) < 0.5 * rows.y.std()
        np.testing.assert_allclose(merged.model(name).predict(rows), expected, atol=1e-3)
    assert rmse(merged.search(rows[:40], rows.y[:40]).predict(rows), rows.y) < 0.5 * rows.y.std()


def test_the_newer_file_of_a_site_counts_whichever_comes_first(files):
    newer, later = contribution(hospital(0, level=500), "s0"), hospital(0, 100, level=500)
    markets = [aw.Market.from_contributions([newer, *files[:2]])]
    markets += [aw.Market.from_contributions(files[:2]), aw.Market.from_contributions([newer])]
    markets[1].add_site(newer)
    with pytest.warns(aw.AnchorwareWarning, match="newer contribution of 's0'"):
        markets[2].add_site(files[0])
    for market in markets:
        assert rmse(market.site("s0").predict(later), later.y) < 1.3
        assert len(market.learnwares_of("s0")) == 2


def test_a_withdrawn_site_leaves_the_market_that_would_be_without_it(files, tmp_path):
    market = aw.Market.from_contributions(files)
    model = LinearRegression().fit(X := hospital(7)[["age", "income"]], hospital(7).y)
    market.add(model, X, "ours")
    market.save(left := tmp_path / "left")
    assert all(word in Published(left).text for word in ("Nordstadt", "Okonkwo", "ferritin"))
    market = aw.Market.open(left)
    market.withdraw("Nordstadt")
    market.save(left)
    found = Published(left)
    assert not any(word in found.text for word in ("Nordstadt", "Okonkwo", "ferritin"))
    assert max(column["centre"] for column in found.all("quantity")) < 60_000
    assert_same_numbers(market.model("ours").predict(X), model.predict(X))

    market.retire("ours")
    market.save(left, tidy=True)
    aw.Market.from_contributions(files[:5]).save(never := tmp_path / "never")
    for kind in ("models", "specs", "origins", "generalist"):
        assert files_in(left / kind).keys() == files_in(never / kind).keys()


@pytest.mark.parametrize("pooled", [True, False])
def test_a_site_of_a_trained_market_withdraws_with_its_names_and_words(pooled, tmp_path):
    parts = [hospital(n).assign(site=f"s{n}") for n in range(4)]
    table = pd.concat([*parts, with_secrets(hospital(5)).assign(site="Nordstadt")])
    codes = [f"item {n}" for n in np.random.default_rng(0).integers(80, size=1000)]
    table["item"] = np.where((table.site == "Nordstadt") & (table.index < 50), "Zanzibar", codes)
    market = aw.Market.from_table(table, "y", "site", "regression", pooled=pooled, **QUICK)
    market.save(tmp_path)
    secrets = ("Nordstadt", "Okonkwo", "Zanzibar")
    assert all(word in Published(tmp_path).text for word in secrets)
    before = market.model("s0/linear-1").predict(table[:200])
    market.withdraw("Nordstadt")
    market.save(tmp_path)
    assert not any(word in Published(tmp_path).text for word in secrets)
    after = aw.Market.open(tmp_path).model("s0/linear-1").predict(table[:200])
    assert rmse(after, before) < 0.1 * table.y.std()


def test_a_contribution_joins_a_trained_market_and_rows_join_a_merged_one(files, tmp_path):
    table = pd.concat(hospital(n).assign(site=f"s{n}") for n in range(4))
    trained = aw.Market.from_table(table, "y", "site", "regression", **QUICK)
    trained.add_site(files[5])
    merged = aw.Market.from_contributions(files[:4])
    merged.add_site(with_secrets(hospital(5)), "Nordstadt")
    later = with_secrets(hospital(5, 500))
    alone = aw.Market.from_contributions(files[5:]).site("Nordstadt").predict(later)
    for number, market in enumerate([trained, merged]):
        market.save(folder := tmp_path / str(number))
        found = aw.Market.open(folder).site("Nordstadt").predict(later)
        assert rmse(found, later.y) < 1.05 * rmse(alone, later.y)
        market.export("Nordstadt/lightgbm-1", tmp_path / "package.zip")  # it checks the answers
        market.withdraw("Nordstadt")
        market.save(folder)
        assert not any(word in Published(folder).text for word in ("Okonkwo", "ferritin"))
    assert trained.generalist == "pooled"


def test_two_writers_who_merge_and_withdraw_lose_nothing(files, tmp_path):
    aw.Market.from_contributions([*files[:3], files[5]]).save(tmp_path)
    first, second = aw.Market.open(tmp_path), aw.Market.open(tmp_path)
    first.add_site(files[3])
    second.add_site(files[4])
    second.withdraw("Nordstadt")
    first.save(tmp_path)
    second.save(tmp_path)
    assert "Nordstadt" not in Published(tmp_path).text
    expected = predictions(aw.Market.from_contributions(files[:5]))
    np.testing.assert_allclose(predictions(aw.Market.open(tmp_path)), expected, 1e-6)


def test_the_only_site_cannot_withdraw(files):
    market = aw.Market.from_contributions(files[:1])
    with pytest.raises(ValueError, match="only site"):
        market.withdraw("s0")
    assert len(market) == 2


def test_a_sites_back_test_never_uses_its_own_models(files):
    market = aw.Market.from_contributions([*files[:4], contribution(hospital(8, level=90), "far")])
    table = market.backtest(hospital(8, level=90), "far", [0, 20]).table
    losses = table.query("method == 'market'").set_index("n_labels").loss
    assert losses[0] > 60 and losses[20] < 3 and "far" in market.sites
    with pytest.warns(aw.AnchorwareWarning, match="no site named 'afar'"):
        market.backtest(hospital(8, level=90), "afar", [0])


def test_sites_may_differ_in_their_roles():
    """Patients have ten equal visits, so a test on a labelled patient would have no error."""
    patients = [hospital(n, 60).assign(patient=range(60)) for n in (0, 1)]
    grouped, joining = (rows.loc[rows.index.repeat(10)] for rows in patients)
    timed = hospital(2).assign(t=range(200), w=1.0)
    own = [contribution(grouped, "a", groups="patient"), contribution(hospital(3), "c")]
    market = aw.Market.from_contributions([*own, contribution(timed, "b", time="t", weight="w")])
    assert market.backtest(grouped, "a", [80]).table.query("method == 'local'").loss.item() > 1
    market.add_site(joining, "d")
    assert "patient" not in market.columns.index
    with pytest.raises(ValueError, match="The time 't' holds dates"):
        market.add_site(
            contribution(timed.assign(t=pd.date_range("2024", periods=200)), "e", time="t")
        )


def test_the_four_heart_hospitals_help_each_other():
    tables = heart.tables()
    own = [contribution(rows, name, "classification") for name, rows in tables.items()]
    market = aw.Market.from_contributions(own)
    trials = [market.backtest(rows, name, [20]).table for name, rows in tables.items()]
    losses = aw.Backtest.combine(trials, "classification").by_method().loss.droplevel(1)
    assert losses["market"] < 0.95 * losses["local"]


def test_the_books_table_of_disclosures_lists_all_that_a_file_holds(root, tmp_path):
    rng, words = np.random.default_rng(0), [f"word{letter}" for letter in "abcdefghijklmnopqrst"]
    rows = hospital(0).assign(day=pd.date_range("2024-01-01", periods=200))
    rows["note"] = [" ".join(rng.choice(words, 6)) for _ in range(200)]
    (own := contribution(rows, "north")).save(tmp_path / "north.site")
    found = Published(tmp_path / "north.site")

    def table_in(page, first_heading):
        text = (root / "chapters" / page).read_text(encoding="utf-8").replace("\n# |", "\n|")
        lines = re.match(r"(\|.*\n)+", text[text.index(f"| {first_heading} |") :])[0].splitlines()
        return [
            (line.split("|")[1].strip(" `"), re.findall("`(.*?)`", line.split("|")[-2]))
            for line in lines[2:]
        ]

    parts = table_in("sharing.py", "Part of the file")
    assert [part for part, _ in parts] == list(own.disclosure.table.part.unique())
    assert {kind for _, kinds in parts for kind in kinds} == {kind for kind, _ in found.records}
    fields = {kind: list(own) for kind, own in found.records}
    assert dict(table_in("reference/format.md", "Record")) == fields
    # The account quotes what the file holds.
    (age,) = (column for column in found.all("quantity") if column["name"] == "age")
    assert f"'age': its mean, {age['centre']:.1f}," in own.disclosure
    assert all(f"AUC {each['auc']:.2f}" in own.disclosure for each in found.all("tested"))


# The commands


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder of its own, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["anchorware", *line.split()])
        try:
            main()
        except SystemExit as stop:
            return stop.code, "".join(capsys.readouterr())
        return 0, "".join(capsys.readouterr())

    return run


def test_a_consortium_goes_from_its_files_to_one_verdict_and_to_predictions(command):
    sites, options = ["north", "south", "east", "west", "7"], "--target y --models-per-group 2"
    for n, site in enumerate(sites):
        hospital(n).assign(clinic=site).to_csv(f"{site}.csv", index=False)
        status, said = command(f"contribute --table {site}.csv {options} --site {site}")
        assert status == 0 and "linear-1: AUC 0." in said and "'lactate': its mean" in said
    told = command("info 7.site")[1]
    assert told.strip() in said and "AUC" in Path("7.site.html").read_text(encoding="utf-8")
    assert command("merge north.site 7.site --market hub")[0] == 0
    status, said = command("merge west.site south.site east.site north.site --market hub")
    assert status == 0 and "5 sites" in said and "models of 5 sites" in said

    for site in sites:
        line = f"backtest --market hub --table {site}.csv --site {site} --output {site}"
        assert command(f"{line} --n-labels 5")[0] == 0
    losses = pd.read_csv("north/losses.csv")
    assert list(losses) == ["group", "n_labels", "method", "loss", "target", "task"]
    assert len(losses) == 5 and "The site was treated as new" in report("north")
    every = " ".join(f"--losses {site}/losses.csv" for site in sites)
    status, said = command(f"backtest {every}")
    assert (
        status == 0
        and "over 5 held-out sites" in said
        and "Each of the 5 sites" in report("backtest")
    )
    assert "'north' are given twice" in command(f"backtest {every} --losses north/losses.csv")[1]
    losses.assign(target="cost", group="other").to_csv("other.csv", index=False)
    assert (
        "other.csv is for the regression of 'cost'"
        in command(f"backtest {every} --losses other.csv")[1]
    )

    later = hospital(0, 300).assign(clinic="north")
    later.drop(columns="y").to_csv("next.csv", index=False)
    assert command("run --market hub --predict next.csv --jobs 1")[0] == 0
    assert rmse(pd.read_csv("output/predictions.csv")["predicted y"], later.y) < 1.15

    assert command("withdraw north --market hub")[0] == 0
    assert "north" not in Published("hub").text and len(aw.Market.open("hub").sites) == 4
    assert (
        "contribute with --groups" in command("run --market hub --table north.csv --groups age")[1]
    )
    assert "no site named 'north'" in command("withdraw north --market hub")[1]


@pytest.mark.parametrize("fault", ["cut", "changed", "csv", "target", "task", "column", "absent"])
def test_a_file_that_does_not_fit_is_refused_by_name_and_nothing_changes(fault, files, command):
    for own in files[:3]:
        own.save(f"{own.site}.site")
    aw.Market.from_contributions(files[:1]).save("hub")
    data, rows = Path("s2.site").read_bytes(), hospital(9)
    contents = {"cut": data[:-50], "changed": data[:-1] + b"?", "csv": b"age,y\n1,2\n"}
    if fault in contents:
        Path("odd.site").write_bytes(contents[fault])
    elif fault == "target":
        aw.Contribution.fit(rows, "age", "regression", "x", **KINDS).save("odd.site")
    elif fault == "task":
        contribution(rows.assign(y=rows.y > 35), "x", "classification").save("odd.site")
    elif fault == "column":
        contribution(rows.assign(ward=rows.index % 3), "x").save("odd.site")
    before = files_in(Path("hub"))
    for market in ("hub", "fresh"):
        status, said = command(f"merge s1.site odd.site s2.site --market {market}")
        assert status == 1 and "odd.site" in said and said.count("\n") == 1
    assert files_in(Path("hub")) == before and not Path("fresh").exists()


def test_the_commands_replace_no_file_of_the_users(files, command):
    hospital(0).to_csv("own.csv", index=False)
    line = "contribute --table own.csv --target y --site north --models-per-group 1"
    assert "would be replaced" in command(f"{line} --output own.csv")[1]
    assert command(line)[0] == command(line)[0] == 0
    shutil.copy("own.csv", "north.site.html")
    assert "north.site.html would be replaced" in command(line)[1]
    assert "holds other files" in command("merge north.site --market .")[1]


def test_the_page_for_a_privacy_officer_quotes_nothing_that_the_file_leaves_out(command):
    rows = hospital(0).assign(y=["Huntington", *["cold", "flu"] * 99, "flu"], leak=1.0)
    rows.assign(key=[f"MRN-{n:05}" for n in range(200)]).to_csv("own.csv", index=False)
    status, said = command("contribute --table own.csv --target y --site north --ignore leak")
    assert status == 0 and "Huntington" in said and "MRN-" in said
    written = Path("north.site.html").read_text(encoding="utf-8") + Published("north.site").text
    assert "Huntington" not in written and "MRN-" not in written
    assert aw.Market.from_contributions([aw.Contribution.load("north.site")]).roles["ignore"] == [
        "leak"
    ]


def test_run_can_do_without_pooling_and_without_the_rule(command):
    table = pd.concat(hospital(n, 60).assign(site=n) for n in range(4))
    table.assign(ward=["Quarantine", *table.ward[1:]]).to_csv("table.csv", index=False)
    line = "run --table table.csv --target y --split site --jobs 1 --models-per-group 1"
    assert (
        command(f"{line} --no-pooling")[0] == command(f"{line} --min-rows 1 --output open")[0] == 0
    )
    assert aw.Market.open("output/market").generalist == "distilled"
    assert "Quarantine" in Published("open/market").text
    assert "Quarantine" not in Published("output/market").text


def test_opening_a_sites_file_runs_no_code(files, tmp_path):
    files[0].save(tmp_path / "own.site")
    code = (
        "import sys, anchorware as aw\n"
        "sys.addaudithook(lambda event, _: event == 'pickle.find_class' and sys.exit(event))\n"
        "print(aw.Contribution.load(sys.argv[1]).site)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path / "own.site"]).strip()
        == b"s0"
    )


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_disclosure_gives_the_held_out_error_of_its_task(task):
    rows = hospital(0, 1000)
    rows = rows if task == "regression" else rows.assign(y=np.arange(1000) % 2)
    told = contribution(rows.assign(y=10 * rows.y), "s0", task, models_per_group=1).disclosure
    name, error = re.search(r"Also its (.*) on held-out rows, ([\d.]+)\.", told).groups()
    expected = ("root mean squared error", 10) if task == "regression" else ("Brier score", 0.25)
    assert (name, float(error)) == (expected[0], pytest.approx(expected[1], rel=0.2))


def test_a_site_that_names_itself_otherwise_than_its_rows_do_leaves_the_split_alone():
    files = [contribution(hospital(n).assign(site=f"s{n}"), f"s{n}") for n in range(2)]
    files.append(contribution(hospital(2).assign(site="St Anne"), "anne"))
    assert aw.Market.from_contributions(files).roles["split"] == ["site"]

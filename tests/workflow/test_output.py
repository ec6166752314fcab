"""Nothing of the user's in an output folder is lost, whatever happens to a run."""

from pathlib import Path

import pytest
from commands import NEW, TABLE, edit, report

import anchorware as aw
from anchorware._app import output
from anchorware._app.output import MARKET_FOLDER, REPORT, Output

FOLDER = Path("output")


def files_in(folder=FOLDER):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def write(text, sites=("a", "b")):
    """What a run does with its folder, with this text in every file."""
    job = Output(FOLDER)
    job.claim(REPORT, "the report of a run")
    job.claim(MARKET_FOLDER, "the market")
    names = [REPORT, f"{MARKET_FOLDER}/{output.HEAD}", *job.claim_predictors(sites)]
    with job.drafting() as draft:
        for name in names:
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text)


@pytest.fixture
def earlier(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("earlier")
    return files_in()


def fail_at(patch, move, fault):
    rename, calls = Path.rename, iter(range(1, 100))

    def failing(source, destination):
        if next(calls) == move:
            raise fault("in use")
        return rename(source, destination)

    patch.setattr(Path, "rename", failing)


@pytest.mark.parametrize("move", range(1, 11))
@pytest.mark.parametrize("fault", [KeyboardInterrupt, PermissionError])
def test_a_failure_at_any_move_leaves_the_earlier_output_whole(earlier, monkeypatch, fault, move):
    fail_at(monkeypatch, move, fault)
    with pytest.raises(fault):
        write("later")
    assert files_in() == earlier


@pytest.mark.parametrize("move", range(2, 11))
def test_after_a_kill_the_next_run_finds_the_earlier_output(earlier, monkeypatch, move):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        fail_at(patch, move, SystemExit)
        patch.setattr(output, "_recover", lambda work: None)  # a killed process cleans nothing
        write("later")
    assert files_in() != earlier
    Output(FOLDER)
    assert files_in() == earlier


def test_sites_whose_file_names_would_clash_keep_their_own_predictors(earlier):
    write("later", ["A", "b", "con"])
    texts = files_in(FOLDER / "predictors")
    assert texts == {
        "a.predictor": b"earlier",
        "A-2.predictor": b"later",
        "b.predictor": b"later",
        "site-con.predictor": b"later",
    }


@pytest.mark.parametrize("name", [REPORT, "predictors/a.predictor", "predictors/c.predictor"])
def test_a_file_that_the_user_wrote_or_changed_is_not_replaced(earlier, name):
    (FOLDER / name).write_text("mine")
    with pytest.raises(ValueError, match="no earlier run wrote it, or it has changed"):
        write("later", ["a", "c"])
    assert files_in() == earlier | {name: b"mine"}


def test_the_users_folder_called_market_is_refused_before_training(command, monkeypatch):
    (FOLDER / MARKET_FOLDER).mkdir(parents=True)
    (FOLDER / MARKET_FOLDER / "research.txt").write_text("mine")
    monkeypatch.delattr(aw.Market, "from_table")
    assert "market would be replaced" in command(f"run {TABLE} {NEW}", 1).err
    assert files_in() == {"market/research.txt": b"mine"}


def test_a_later_run_keeps_the_earlier_market_and_other_sites_predictors(command):
    command(f"run {TABLE} {NEW}")
    (FOLDER / "predictors/notes.txt").write_text("mine")
    before = files_in(FOLDER / "predictors")
    edit("new.csv", lambda t: t[t["site"] == "high"][:20])
    told = command(f"run {TABLE} --labelled new.csv").err
    assert "market-before-1" in told and "predictions.csv in the output is from an earlier" in told
    assert len(aw.Market.open("output/market-before-1")) == 4
    after = files_in(FOLDER / "predictors")
    assert [name for name in before if after[name] != before[name]] == ["high.predictor"]

    command(f"backtest {TABLE} --n-labels 0 --output output")
    assert "Use the predictions" in (FOLDER / "report-before-1.html").read_text()
    assert "for a new site with no labelled rows" in report()


def test_combining_losses_says_where_the_earlier_report_went(command):
    write("earlier")
    rows = ["group,n_labels,method,loss,target,task"]
    rows += [f"north,5,{loss},y,regression" for loss in ("market,1", "constant,2")]
    Path("north.csv").write_text("\n".join(rows))
    note = "The earlier report.html is now report-before-1.html."
    assert command("backtest --losses north.csv --output output").err == f"Note: {note}\n"
    assert report().endswith(note) and "in your files" not in report()


def test_the_output_of_a_release_that_kept_no_record_can_be_replaced(earlier):
    (FOLDER / ".anchorware.json").unlink()
    (FOLDER / REPORT).write_text("<dl><dt>Learnware, specification<dd>A model</dl>")
    write("later", ["a"])
    now = files_in()
    assert now[REPORT] == now["predictors/a.predictor"] == b"later"
    assert now["predictors/b.predictor"] == now[f"market-before-1/{output.HEAD}"] == b"earlier"

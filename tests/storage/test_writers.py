"""Writers that collide or die, as real processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from toys import plane, planes

import anchorware as aw

PRELUDE = "import os, sys, anchorware as aw; from toys import *; folder = sys.argv[1]\n"
# Forks once for each step of a save, and kills the child just before that step.
DYING = """
import shutil, signal
market = aw.Market.open(folder)
market.add(*plane(9)[:2], name="new")
market.retire("0")
market.divergences()  # reads all that the save will, since the children only have copies
for step in range(1, 500):
    copy = shutil.copytree(folder, f"{folder}-{step}")
    if not (child := os.fork()):
        left = [step]
        def die(event, arguments):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if writes or event in ("os.rename", "os.remove"):
                left[0] -= 1
                if not left[0]:
                    os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(die)
        market.save(copy, tidy=True)
        os._exit(0)
    if (status := os.waitpid(child, 0)[1]) != signal.SIGKILL:
        sys.exit(status and 1)
"""
COLLIDING = """
market = aw.Market.open(folder)
print(flush=True)
input()  # until the other has opened the same version
market.retire(sys.argv[2])
for i in range(6):
    market.add(*plane(10 * int(sys.argv[2]) + i + 10)[:2], name=f"{sys.argv[2]}-{i}")
    market.save(folder)
"""


def start(code, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def working_names(folder):
    found = aw.Market.open(folder).search(*plane(0)[1:], "traversal")
    return frozenset(found.examined["name"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_save_killed_at_any_step_leaves_the_old_or_the_new_market(tmp_path):
    planes(3).save(tmp_path / "m")
    assert start(DYING, tmp_path / "m").wait() == 0
    copies = list(tmp_path.glob("m-*"))
    assert len(copies) > 20
    assert {working_names(copy) for copy in copies} == {
        frozenset("012"),
        frozenset(["1", "2", "new"]),
    }
    for copy in copies:  # no lock is left behind
        market = aw.Market.open(copy)
        market.retire("1")
        market.save(copy, tidy=True)
        assert not list(copy.rglob("*.draft"))


def test_two_processes_that_write_at_once_lose_nothing(tmp_path):
    planes(4).save(tmp_path)
    writers = [start(COLLIDING, tmp_path, number) for number in (0, 1)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.write(b"\n")
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0]
    assert working_names(tmp_path) == {"2", "3", *(f"{w}-{i}" for w in "01" for i in range(6))}


@pytest.fixture
def pair(tmp_path):
    planes(3).save(tmp_path)
    return aw.Market.open(tmp_path), aw.Market.open(tmp_path)


def test_a_clash_of_chosen_names_saves_nothing_and_can_be_mended(pair, tmp_path):
    for site, market in enumerate(pair):
        market.add(*plane(5 + site)[:2], name="same")
    first, second = pair
    first.save(tmp_path)
    with pytest.raises(FileExistsError, match="named 'same'"):
        second.save(tmp_path)
    second.retire("same")
    second.add(*plane(6)[:2], name="other")
    second.save(tmp_path)
    assert working_names(tmp_path) == set(second.table["name"]) == {*"012", "same", "other"}


def test_made_up_names_give_way(pair, tmp_path):
    assert len({market.add(*plane(5 + site)[:2]) for site, market in enumerate(pair)}) == 1
    pair[0].save(tmp_path)
    with pytest.warns(UserWarning, match="yours is now 'learnware-4'"):
        pair[1].save(tmp_path)
    assert len(working_names(tmp_path)) == 5


def test_retiring_a_name_spares_the_learnware_that_has_since_taken_it(pair, tmp_path):
    first, second = pair
    first.retire("0")
    first.add(*plane(8)[:2], name="0")
    first.save(tmp_path, tidy=False)
    second.retire("0")
    second.save(tmp_path)
    assert working_names(tmp_path) == set("012")


def test_a_backup_in_between_loses_no_change(pair, tmp_path_factory, tmp_path):
    first, second = pair
    second.add(*plane(5)[:2], name="b")
    second.save(backup := tmp_path_factory.mktemp("backup"))
    first.add(*plane(6)[:2], name="a")
    first.save(tmp_path)
    second.save(tmp_path)
    second.save(backup)
    shutil.rmtree(tmp_path)
    assert working_names(backup) == set("012ab")


def another_writer_adds(folder, name):
    market = aw.Market.open(folder)
    market.add(*plane(7)[:2], name=name)
    market.save(folder)


def test_merging_with_two_folders_drops_neither_writers_work(tmp_path):
    market, first, second = planes(3), tmp_path / "f", tmp_path / "g"
    for folder, name in [(first, "b"), (second, "c")]:
        market.save(folder)
        another_writer_adds(folder, name)
    market.save(first)
    with pytest.raises(FileExistsError, match="cannot be merged"):
        market.save(second)
    market.save(first)
    assert (working_names(first), working_names(second)) == (set("012b"), set("012c"))


def test_a_rollback_stands(pair, tmp_path):
    market, earlier = pair
    market.add(*plane(5)[:2], name="bad")
    market.save(tmp_path)
    earlier.save(tmp_path, overwrite=True)
    market.add(*plane(6)[:2], name="n")
    market.save(tmp_path)
    assert working_names(tmp_path) == set("012n")


def test_a_save_that_failed_while_tidying_can_be_repeated(pair, tmp_path, monkeypatch):
    another_writer_adds(tmp_path, "b")
    pair[0].add(*plane(5)[:2], name="a")
    with monkeypatch.context() as broken, pytest.raises(TypeError):
        broken.setattr("anchorware._io.files.Folder.keep_only", None)
        pair[0].save(tmp_path, tidy=True)
    pair[0].save(tmp_path, tidy=True)
    assert working_names(tmp_path) == set("012ab")


def test_saving_again_or_elsewhere_gives_the_same_files(tmp_path):
    market = planes(3)
    for name in "fgf":
        market.save(tmp_path / name, tidy=True)
    assert len({(tmp_path / name / "market.json").read_text() for name in "fg"}) == 1
    opened = aw.Market.open(tmp_path / "f")
    opened.save(tmp_path / "h")
    shutil.rmtree(tmp_path / "f")
    assert len(opened.search(*plane(0)[1:], "validate").table) == 3


def test_a_save_waits_for_a_reader_that_holds_the_head_open(tmp_path, monkeypatch):
    replace, refusals = os.replace, [PermissionError("Access is denied")] * 3

    def as_on_windows(draft, path):
        if path.name == "market.json" and refusals:
            raise refusals.pop()
        replace(draft, path)

    monkeypatch.setattr(os, "replace", as_on_windows)
    planes(3).save(tmp_path)
    assert not refusals and len(aw.Market.open(tmp_path)) == 3

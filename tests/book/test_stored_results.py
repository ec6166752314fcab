"""The committed tables. Those tests that recompute from the real data are `make verify`."""

import numpy as np
import pandas as pd
import pytest

from anchorbook.catalogue import DESCRIBED, stored_stages
from anchorbook.notebooks.records import PROJECT
from anchorbook.stages.gathering import with_needs
from anchorbook.stages.sampling import sample_and_stored
from anchorbook.stages.tables import Results
from anchorbook.transfer import stages as transfer
from anchorbook.transfer.selection import Selection
from anchorbook.transfer.study import Design
from anchorware.transfer._ranker import shipped_pairs

RESULTS = Results(PROJECT / "chapters" / "results")
STAGES = with_needs(stage for chapter in DESCRIBED for stage in stored_stages(chapter))


def test_every_stage_has_its_table_and_every_table_its_stage():
    stored = {p.relative_to(RESULTS.folder).as_posix() for p in RESULTS.folder.rglob("*.*")}
    wanted = {f"{stage.file}.{ending}" for stage in STAGES for ending in ("csv", "json")}
    assert stored - {"README.md"} == wanted
    assert all(len(RESULTS.read(stage)) for stage in STAGES)


def test_the_pairs_that_the_library_ships_are_those_of_the_stored_runs():
    """To renew them, write `pairs` to src/anchorware/transfer/uci_pairs.csv."""
    design = Design()
    runs = pd.concat(RESULTS.read(transfer.RunsToGoal(design, task)) for task in design.tasks)
    kinds = transfer.Tasks, transfer.SourceDistances, transfer.PairFeatures
    tables = (RESULTS.read(kind(design)) for kind in kinds)
    pairs = Selection(runs.reset_index(drop=True), *tables, design.cap).pairs
    assert shipped_pairs().loc[pairs.index].corrwith(pairs).min() > 0.9


def sharing_a_worker(stage):
    """Stages of one data set share their markets, which take minutes to train."""
    group = stage.parameters.get("dataset") or stage.name.split("_")[0]
    return pytest.param(stage, id=stage.file, marks=pytest.mark.xdist_group(group))


@pytest.mark.verify
@pytest.mark.parametrize("stage", [sharing_a_worker(stage) for stage in STAGES])
def test_the_present_code_gives_a_sample_of_the_table(stage):
    """If a change is meant, raise the stage's version, and run `make refresh`."""
    if RESULTS.has_other_data(stage):
        pytest.skip("The data here is not that of the stored table.")
    sample, stored = sample_and_stored(stage, RESULTS)
    if folder := __import__("os").environ.get("DUMP"):
        pd.to_pickle((sample, stored), f"{folder}/{stage.file.replace('/', '-')}.pkl")
    assert len(sample) > 0
    pd.testing.assert_frame_equal(
        sample, stored, check_dtype=False, rtol=2e-5, atol=np.float64(1e-9)
    )

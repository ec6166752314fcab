"""The committed tables. Those tests that recompute from the real data are `make verify`."""

import numpy as np
import pandas as pd
import pytest

from anchorbook.catalogue import DESCRIBED, stored_stages
from anchorbook.evaluation.methods import Searches
from anchorbook.evaluation.sites import MODELS_ONLY, WITH_ROWS, SearchesWithIntervals, Sites
from anchorbook.notebooks.records import PROJECT
from anchorbook.stages.gathering import with_needs
from anchorbook.stages.sampling import sample_and_stored
from anchorbook.stages.tables import Results, this_machine
from anchorbook.transfer import stages as transfer
from anchorbook.transfer.selection import Selection
from anchorbook.transfer.study import Design
from anchorware.transfer._ranker import shipped_pairs

RESULTS = Results(PROJECT / "chapters" / "results")
STAGES = with_needs(stage for chapter in DESCRIBED for stage in stored_stages(chapter))
# Training amplifies rounding, so another processor gives slightly other models, and now and then
# another choice among them. There, each table's main column is compared: the median gap, as a share
# of its mean. The fewer rows a sample has, the more one tipped choice can move that.
ON_ANOTHER_MACHINE = {
    "digits": ("accuracy", 0.02),
    "facts": ("learnwares", 0),
    "clusters": ("learnwares", 0.15),
    "tuning": ("loss", 0.03),
    "methods": ("loss", 0.03),
    "method_tuning": ("loss", 0.03),
    "method_trials": ("loss", 0.1),
    "chosen_settings": ("loss", 0.15),
    "paper_ablation": ("loss", 0.1),
    "favoured_target": ("share", 0.5),
    "default_search": ("loss", 0.15),
    "merged_search": ("loss", 0.15),
    "rivals_without_rows": ("loss", 0.03),
    "membership": ("auc", 0.05),
    "ungrouped_search": ("loss", 0.15),
    "default_ablation": ("loss", 0.15),
    "local_process": ("loss", 0.05),
    "local_rivals": ("loss", 0.03),
    "pooled_rivals": ("loss", 0.05),
    "pooled_with_site": ("loss", 0.05),
    "plain_reuse": ("loss", 0.03),
    "calibration": ("rows", 0.25),
    "known_sites": ("loss", 0.03),
    "chosen_labels": ("loss", 0.03),
    "updates": ("loss", 0.03),
    "ahead": ("loss", 0.05),
    "forecasters": ("loss", 0.05),
    "alarms": ("loss", 0.05),
    "quantiles": ("loss", 0.05),
    "scale_variety": ("distinct", 0.001),
    "scale_indexed": ("loss", 0.25),
    "scale_exhaustive": ("loss", 0.25),
    "transfer_tasks": ("goal", 0.05),
    "transfer_runs": ("epochs", 0.4),
    "transfer_gradient_runs": ("epochs", 0.4),
    "transfer_speed": ("networks", 0),
    "transfer_distances": ("distance", 0.05),
    "transfer_pairs": ("log_hidden_size", 0.03),
}
# With no networks among the models, a search moves far less.
WITHOUT_NETWORKS = 0.03
# The sample of these tables holds hundreds of searches, so their geometric mean hardly moves.
SUITE_SAMPLE = "films", "riders", "strikes", "texas", "vocabulary"
# Without rows, the generalist learns from points drawn around the specifications, whose last digits
# depend on the processor. That alone moves `riders` by 1.1% between AMD's Zen 3 and Zen 5.
SUITE_TOLERANCES = {WITH_ROWS: 0.01, MODELS_ONLY: 0.02}
# Training a data set's market takes minutes, so unless every table is asked for, each kind of table
# is sampled only on these data. The suite's sample stands in for the two kinds that only other data
# sets have, `ungrouped_search` and `calibration`, which run the same search.
SAMPLED_DATA = {"pfs", "texas", "product_reviews", "heart", "departures", "units"}
SAMPLED_DATA |= {"concrete", "o-ring_erosion", "yacht"}


def test_every_stage_has_its_table_and_every_table_its_stage():
    stored = {p.relative_to(RESULTS.folder).as_posix() for p in RESULTS.folder.rglob("*.*")}
    wanted = {f"{stage.file}.{ending}" for stage in STAGES for ending in ("csv", "json")}
    assert stored - {"README.md"} == wanted
    assert all(ON_ANOTHER_MACHINE[stage.name][0] in RESULTS.read(stage) for stage in STAGES)


def test_the_pairs_that_the_library_ships_are_those_of_the_stored_runs():
    """To renew them, write `pairs` to src/anchorware/transfer/uci_pairs.csv."""
    design = Design()
    runs = pd.concat(RESULTS.read(transfer.RunsToGoal(design, task)) for task in design.tasks)
    kinds = transfer.Tasks, transfer.SourceDistances, transfer.PairFeatures
    tables = (RESULTS.read(kind(design)) for kind in kinds)
    pairs = Selection(runs.reset_index(drop=True), *tables, design.cap).pairs
    assert shipped_pairs().loc[pairs.index].corrwith(pairs).min() > 0.9


def as_case(stage):
    """Stages of one data set share a worker, since their markets take minutes to train."""
    dataset = stage.parameters.get("dataset")
    marks = [pytest.mark.xdist_group(dataset or stage.name.split("_")[0])]
    data = dataset or stage.parameters.get("target")
    is_suite_sample = data in SUITE_SAMPLE and stage.name == "default_search"
    if data is not None and data not in SAMPLED_DATA and not is_suite_sample:
        marks.append(pytest.mark.every_table)
    return pytest.param(stage, id=stage.file, marks=marks)


@pytest.mark.verify
@pytest.mark.parametrize("stage", [as_case(stage) for stage in STAGES])
def test_the_present_code_gives_a_sample_of_the_table(stage):
    """If a change is meant, raise the stage's version, and run `make refresh`."""
    if RESULTS.has_other_data(stage):
        pytest.skip("The data here is not that of the stored table.")
    sample, stored = sample_and_stored(stage, RESULTS)
    assert len(sample) > 0
    made = RESULTS.provenance(stage)
    if {"processor": made.processor, "libraries": made.libraries} == this_machine():
        pd.testing.assert_frame_equal(sample, stored, check_dtype=False, rtol=2e-5, atol=1e-9)
    else:
        assert sample.shape == stored.shape and list(sample) == list(stored)
        column, tolerance = ON_ANOTHER_MACHINE[stage.name]
        if isinstance(stage, Searches) and isinstance(stage.scenario, Sites):
            tolerance = WITHOUT_NETWORKS
        now, was = (table[column].replace(np.inf, Design().cap) for table in (sample, stored))
        assert (now - was).abs().median() <= tolerance * was.abs().mean()
        if isinstance(stage, SearchesWithIntervals):
            means = np.log(now / was).groupby(stored["method"]).mean()
            assert (means.abs() <= means.index.map(SUITE_TOLERANCES)).all(), means

"""Renewing the stored tables. No other code writes them."""

from collections.abc import Callable, Iterable

from ..datasets.files import MissingData
from ..stages.gathering import gather, with_needs
from ..stages.stage import Stage
from ..stages.tables import Results


def fetch_data(stages: Iterable[Stage]) -> dict[Stage, str]:
    """Download what can be. Returns the stages that still lack data, each with how to get it."""
    lacking = {}
    for stage in stages:
        try:
            stage.paths()
        except MissingData as error:
            lacking[stage] = str(error)
    return lacking


def renew(results: Results, stages: Iterable[Stage], is_due: Callable[[Stage], bool]) -> list[str]:
    """Run and store the stages that are due. Returns why any of them could not run."""
    stages = with_needs(stages)
    due = [stage for stage in stages if is_due(stage)]
    lacking = fetch_data(due)
    files_read = {path for stage in due if stage not in lacking for path in stage.paths()}
    for stage in (stage for stage in stages if stage not in due):
        if results.has_other_data(stage) and files_read & set(stage.paths()):
            raise ValueError(
                f"The table {stage.file} was made from other files than yours, and new tables "
                "would not match it. Use its data, or delete all the tables of that data set."
            )
    possible = [stage for stage in stages if stage not in lacking]
    for stage, table, ran in gather(possible, results, must_run=lambda stage: stage in due):
        if ran:
            results.write(stage, table)
            print(f"Stored {stage.file}", flush=True)
    return list(dict.fromkeys(lacking.values()))

"""Renewing the stored tables. No other code writes them."""

from collections.abc import Callable, Iterable

from ..datasets.files import MissingData
from ..stages.gathering import gather, with_needs
from ..stages.stage import Stage
from ..stages.tables import Results


def renew(results: Results, stages: Iterable[Stage], is_due: Callable[[Stage], bool]) -> list[str]:
    """Run and store the stages that are due. Returns why any of them could not run."""
    lacking: dict[Stage, str] = {}
    due = [stage for stage in with_needs(stages) if is_due(stage)]
    for stage in due:
        try:
            stage.paths()
        except MissingData as error:
            lacking[stage] = str(error)
    possible = [stage for stage in with_needs(stages) if stage not in lacking]
    for stage, table, ran in gather(possible, results, must_run=lambda stage: stage in due):
        if ran:
            results.write(stage, table)
            print(f"Stored {stage.file}", flush=True)
    return list(dict.fromkeys(lacking.values()))

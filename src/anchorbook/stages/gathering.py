"""Getting stages' tables: from the stored results where they serve, and otherwise by running."""

from collections.abc import Callable, Iterable, Iterator
from graphlib import TopologicalSorter
from typing import NamedTuple

import pandas as pd

from .running import forget_tasks, run
from .stage import Stage
from .tables import Results


class Gathered(NamedTuple):
    stage: Stage
    table: pd.DataFrame
    ran: bool


def with_needs(stages: Iterable[Stage]) -> list[Stage]:
    """Each stage once, after all that it needs."""
    ordered = (each for stage in stages for each in (*with_needs(stage.needs()), stage))
    return list(dict.fromkeys(ordered))


def gather(
    stages: Iterable[Stage], results: Results, must_run: Callable[[Stage], bool]
) -> Iterator[Gathered]:
    """A stage also runs if one that it needs did."""
    order = TopologicalSorter({stage: stage.needs() for stage in with_needs(stages)})
    order.prepare()
    tables: dict[Stage, pd.DataFrame] = {}
    running: list[Stage] = []
    while ready := order.get_ready():
        for stage in ready:
            if must_run(stage) or any(needed in running for needed in stage.needs()):
                running.append(stage)
            else:
                tables[stage] = results.read(stage)
                yield Gathered(stage, tables[stage], ran=False)
        if waiting := [stage for stage in ready if stage in running]:
            for stage, table in run(waiting, tables):
                tables[stage] = table
                yield Gathered(stage, table, ran=True)
        order.done(*ready)
    for stage in running:
        forget_tasks(stage)

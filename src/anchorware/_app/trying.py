"""The command `backtest`: on one table of all sites, at one site, or on sites' files of losses."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import Backtest, Market, backtest
from .._data import find_columns, fold
from .._tables import read_table, undefused, write_table
from . import report
from .job import Job, existing_file
from .job_files import Inputs
from .notes import noting
from .output import REPORT, Output
from .running import Done, features_of, training_options, with_roles
from .screening import screen

_LOSSES = "losses.csv"


def run_backtest(job: Job, n_labels: Sequence[int], max_sites: int, progress: bool = False) -> Done:
    """Test the sites of the job's tables or, if it has a market, its one site against that."""
    job.check_spares_inputs(_LOSSES)
    output, market = (
        _claimed(job.output),
        Market.open(job.market, embed=job.embed) if job.market else None,
    )
    inputs = Inputs(job := job if market is None else with_roles(job, market))
    tables = inputs.tables()
    task, first = (
        market.task if market is not None else inputs.task_of(tables),
        next(iter(tables.values())),
    )
    if market is None:
        inputs.check_kinds(features_of(job, tables), None)
    else:
        inputs.check_kinds(list(market.columns.index), market.columns)
    inputs.check_ignored()
    with output.drafting() as draft:
        with noting(inputs.notes):
            if market is None:
                options = training_options(job, task, job.roles, progress)
                rows = tables if len(tables) > 1 else first
                trial = backtest(rows, n_labels=n_labels, max_sites=max_sites, **options)
                write_table(trial.table, draft / _LOSSES)
            else:
                rows = first.rename(columns={job.target: market.roles.get("target", job.target)})
                given = {
                    r: c
                    for r, c in job.roles.items()
                    if r in ("time", "groups") and c not in job.remembered
                }
                trial = market.backtest(rows, job.site, n_labels, job.seed, **given)
                # The other sites' files must be for the same question.
                losses = trial.table.assign(target=market.roles["target"], task=task)
                write_table(losses, draft / _LOSSES)
        inputs.notes += output.notes()
        columns = screen(job, inputs.files, task, trial.columns)
        report.of_backtest(draft / REPORT, inputs, columns, trial)
    return Done(inputs.notes, columns, [job.output / _LOSSES, job.output / REPORT], trial=trial)


def combine_losses(files: Sequence[Any], folder: Any, command: str) -> Done:
    """One verdict from the files of losses that sites have written."""
    tables, questions, notes = [], dict[tuple[str, str], tuple[Path, str]](), list[str]()
    for path in filter(None, map(existing_file, files)):
        if path.resolve() == (Path(folder).expanduser() / _LOSSES).resolve():
            raise ValueError(f"The output would replace {path}. Choose another folder.")
        with noting(notes):
            table = undefused(read_table(path, text=["group", "target"]))
        what = f"{path} is not from a back-test with --market: it"
        target, task = table[find_columns(["target", "task"], table.columns, what)].iloc[0]
        questions.setdefault((fold(target), task), (path, target))
        if len(questions) > 1:
            first, wanted = next(iter(questions.values()))
            raise ValueError(
                f"{path} is for the {task} of {target!r}, unlike {first}, which is for {wanted!r}."
            )
        try:
            tables.append(Backtest.combine([table], task).table)
            trial = Backtest.combine(tables, task)
        except ValueError as error:
            raise ValueError(f"{path} was refused. {error}") from error
    output = _claimed(Path(folder).expanduser())
    with output.drafting() as draft:
        write_table(trial.table.assign(target=target, task=task), draft / _LOSSES)
        report.of_losses(draft / REPORT, trial, str(target), notes + output.notes(), command)
    return Done(notes, [], [output.folder / _LOSSES, output.folder / REPORT], trial=trial)


def _claimed(folder: Path) -> Output:
    output = Output(folder)
    output.claim(_LOSSES, "the losses of a back-test")
    output.claim(REPORT, "the report of a back-test")
    return output

"""The command `backtest`: on one table of all sites, at one site, or on sites' files of losses."""

from collections.abc import Sequence
from pathlib import Path

from .. import Backtest, backtest
from .._data import find_columns, fold
from .._tables import read_table, undefused, write_table
from . import report
from .job import Job, existing_files
from .job_files import Inputs
from .notes import Told, noting
from .output import REPORT, Output
from .screening import flags_of, screen

_LOSSES = "losses.csv"


def run_backtest(job: Job, n_labels: Sequence[int], max_sites: int) -> Told:
    """Test the sites of the job's tables or, if it has a market, its one site against that."""
    job.check_spares_inputs(_LOSSES)
    output, inputs = _claimed(job.output), Inputs(job)
    job, market = inputs.job, inputs.market
    inputs.check_kinds()
    inputs.check_ignored()
    with output.drafting() as draft:
        with noting(inputs.notes):
            if market is None:
                options = inputs.training_options(job.roles)
                options |= {"embed": job.embed, "n_jobs": job.jobs, "progress": True}
                trial = backtest(inputs.rows, n_labels=n_labels, max_sites=max_sites, **options)
                losses = trial.table
            else:
                target = market.roles.get("target", job.target)
                rows = inputs.rows.rename(columns={job.target: target})
                named = {
                    role: name for role, name in job.roles.items() if name not in job.remembered
                }
                given = {role: named[role] for role in ("time", "groups") if role in named}
                trial = market.backtest(rows, job.site, n_labels, job.seed, **given)
                # The other sites' files must be for the same question.
                losses = trial.table.assign(target=target, task=inputs.task)
            write_table(losses, draft / _LOSSES)
        inputs.notes += output.notes()
        columns = screen(inputs, trial.columns)
        report.of_backtest(draft / REPORT, inputs, columns, trial)
    return Told([*inputs.notes, *flags_of(columns)], [str(trial)], output.paths)


def combine_losses(files: Sequence[str], folder: Path, command: str) -> Told:
    """One verdict from the files of losses that sites have written."""
    tables, questions, notes = [], dict[tuple[str, str], tuple[Path, str]](), list[str]()
    for path in existing_files(files):
        if path.resolve() == (folder / _LOSSES).resolve():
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
    if not tables:
        raise ValueError("The name of the file of losses is empty.")
    output = _claimed(folder)
    notes += output.notes()
    with output.drafting() as draft:
        write_table(trial.table.assign(target=target, task=task), draft / _LOSSES)
        report.of_losses(draft / REPORT, trial, str(target), notes, command)
    return Told(notes, [str(trial)], output.paths)


def _claimed(folder: Path) -> Output:
    output = Output(folder)
    output.claim(_LOSSES, "the losses of a back-test")
    output.claim(REPORT, "the report of a back-test")
    return output

"""A whole job: from the user's files to a market, each site's predictions, and a report."""

from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from shutil import copytree, rmtree
from typing import Any

import pandas as pd

from .. import Market
from .._data import Classes, checked, fold, matches, rows_by_site, sites_by
from .._tables import ENDINGS, check_fits, write_table
from .._util import as_finished, blocks, counted, progress_bar
from . import report
from .job import Job
from .job_files import Inputs, without
from .names import as_names
from .new_rows import NewRows, is_copied, sites_of
from .notes import Remark, Told, noting
from .output import MARKET_FOLDER, REPORT, Output, mark_as_example, record_in
from .predictions import conventions_of, predictions_table, write_predictions
from .screening import GIVES_AWAY, ColumnRead, flags_of, screen
from .serving import Served, serve

_TO_LABEL = "to_label.csv"
_MOST_BATCHES = 8


@dataclass(frozen=True)
class Done(Told):
    """What a run has to say, with each site's result and the table of all their predictions."""

    sites: list[Served]
    predictions: pd.DataFrame | None


def run(job: Job, progress: bool = False) -> Done:
    """Do a job, and write its output. Every file is read and checked before any training."""
    output, inputs = Output(job.output), Inputs(job)
    job, market = inputs.job, inputs.market
    roles = _roles_in_all(job, inputs.tables)
    unused = [column for column in job.roles.values() if column not in roles.values()]
    inputs.tables = tables = {name: without(rows, unused) for name, rows in inputs.tables.items()}
    classes = _classes(inputs)
    as_text = any(isinstance(label, str) for label in classes)
    labelled, wanted = inputs.labelled(as_text), inputs.to_predict()
    inputs.check_kinds()
    joining = {} if market is None else _joining_sites(job, market, tables, inputs.notes)
    sites = sites_of(job, labelled, wanted, inputs.features(), [], [])
    inputs.check_ignored()
    if not sites and not tables:
        raise ValueError("There is nothing to do: give labelled rows, or rows to predict.")
    positive = _positive(job, inputs.task, classes, [*tables.values(), labelled])
    extends = _extends_output(job, market)
    files = _claim(output, inputs, sites, extends)
    copied = [site.name for site in sites if is_copied(site, job.target, tables.values())]
    facts: dict[str, Any] = {"split": job.split, "time": job.roles.get("time")}
    facts |= {role: job.roles.get(role) for role in ("exposure", "groups")}
    if job.predict is not None:
        facts["conventions"] = conventions_of(inputs.as_written)

    with output.drafting(facts) as draft:
        if market is None:
            market = _stock(inputs, roles, draft / MARKET_FOLDER, progress)
        elif tables:
            _join(market, joining, draft / MARKET_FOLDER, inputs.notes, progress)
        # Only now is it known whether the time is a feature too, and which sites are large enough.
        read = market.columns
        sites = sites_of(
            job, labelled, wanted, list(read.index), market.sites, inputs.notes, tables.values()
        )
        location = str(draft / MARKET_FOLDER) if tables else job.market
        served = _serve_all(job, location, sites, files, draft, progress)
        predictions = _write_rows(inputs, served, draft)
        inputs.notes += output.notes() + _of_leftovers(job.output, draft)
        if backup := output.place_aside(MARKET_FOLDER) if extends else None:
            inputs.notes.append(Remark(f"A copy of the earlier market is in {backup.name}."))
        used = [name for site in served for name in site.columns]
        columns = screen(inputs, read, used)
        _cast_doubts(served, columns, copied)
        inputs.notes += _of_forgotten_labels(job, served, facts)
        if job.predict is not None:
            promises = {site.name: site.promise._asdict() for site in served if site.promise}
            facts["promises"] = {job.predictions: promises}
        report.of_run(draft / REPORT, inputs, columns, market, served, positive, list(joining))
        written = [job.output / path.name for path in sorted(draft.iterdir())]
        if extends:  # saving there merges, so whoever has joined meanwhile stays
            rmtree(draft / MARKET_FOLDER)
            if backup is not None:
                copytree(job.output / MARKET_FOLDER, backup)
            with noting(inputs.notes):
                market.save(job.output / MARKET_FOLDER)
    warnings = [*inputs.notes, *flags_of(columns)]
    warnings += [f"{site.title}: {note}" for site in served for note in site.notes]
    warnings += [f"{site.title} failed: {site.problem}" for site in served if site.problem]
    answers = [f"{name} has joined the market." for name in joining]
    if len(served) > 1 and (overview := report.overview(served, positive)):
        answers.append(overview)
    return Done(warnings, [*answers, *map(str, served)], written, served, predictions)


def _roles_in_all(job: Job, tables: dict[str, pd.DataFrame]) -> dict[str, str]:
    """The roles that the market can learn from. A time or groups must be valid in every table."""
    roles = {role: job.roles[role] for role in job.roles.keys() & {"weight", "exposure"}}
    for role in job.roles.keys() & {"time", "groups"}:
        with suppress(KeyError, ValueError):
            for table in tables.values():
                checked(role, table[job.roles[role]], len(table), role)
            roles[role] = job.roles[role]
    return {role: column for role, column in roles.items() if column not in job.split}


def _classes(inputs: Inputs) -> list[Any]:
    """The known sites' classes, or none for numbers."""
    if inputs.task == "regression":
        return []
    if inputs.job.quantiles:
        raise ValueError("quantiles are for a target of numbers, and this one has classes.")
    if inputs.market is not None:
        return inputs.market.classes
    targets = [table[inputs.job.target] for table in inputs.tables.values()]
    return pd.concat(targets).dropna().unique().tolist()


def _positive(job: Job, task: str, labels: list[Any], tables: list[pd.DataFrame | None]) -> Any:
    """The class that the report is about: as asked, or the rarer of two in all files, or None."""
    if job.positive and task == "regression":
        raise ValueError("positive names a class, and this target is a number.")
    y = [value for t in tables if t is not None for value in t[job.target].dropna().tolist()]
    classes = Classes.joined(y, labels) if task == "classification" else Classes([])
    if job.positive:
        if (at := classes.columns([job.positive])[0]) < 0:
            known = classes.labels.tolist()
            raise ValueError(f"positive is {job.positive!r}, but the classes are {known}.")
        return classes.labels[at]
    if len(classes) != 2:
        return None
    return classes.labels[int(2 * (classes.columns(y) == 1).sum() <= len(y))]


def _extends_output(job: Job, market: Market | None) -> bool:
    """Whether sites join a market of which the output holds a version, perhaps a later one."""
    with suppress(OSError, ValueError):
        if market is not None and job.tables:
            return Market.open(job.output / MARKET_FOLDER).id == market.id
    return False


def _claim(output: Output, inputs: Inputs, sites: list[NewRows], extends: bool) -> list[str]:
    """Reserve all that the run will write. Returns the name of each site's predictor."""
    job = inputs.job
    output.claim(REPORT, "the report of a run")
    if job.tables and not extends:
        output.claim(MARKET_FOLDER, "the market")
    if job.predict is not None:
        check_fits(inputs.files[-1].rows, job.predictions, inputs.files[-1].name)
        output.claim(job.predictions, "the predictions")
    if job.suggest:
        job.check_spares_inputs(_TO_LABEL)
        output.claim(_TO_LABEL, "the rows to label")
    return output.claim_predictors(site.name for site in sites)


def _stock(inputs: Inputs, roles: dict[str, str], folder: Path, progress: bool) -> Market:
    job = inputs.job
    build = Market.from_tables if len(inputs.tables) > 1 else Market.from_table
    options = inputs.training_options(roles)
    options |= {"embed": job.embed, "n_jobs": job.jobs, "progress": progress}
    with noting(inputs.notes):
        market = build(inputs.rows, ignore=job.unread, pooled=not job.no_pooling, **options)
        market.save(folder)
    if job.is_example:
        mark_as_example(folder)
    return market


def _joining_sites(
    job: Job, market: Market, tables: dict[str, pd.DataFrame], notes: list[str]
) -> dict[str, pd.DataFrame]:
    """The rows of each site in these tables. A table with no split column is one site."""
    joining, target = dict[str, pd.DataFrame](), market.roles.get("target", job.target)
    if tables and fold(job.roles.get("groups")) not in (
        fold(None),
        fold(market.roles.get("groups")),
    ):
        raise ValueError(
            f"The market was not made with the groups {job.roles['groups']!r}, so it would count "
            "each row as a person. Use contribute with --groups, and then merge."
        )
    for key, table in tables.items():
        names = {name: as_names(table[name]) for name in job.split if name in table}
        with noting(notes):
            groups = rows_by_site(sites_by(pd.DataFrame(names or {"table": [key] * len(table)})))
        for name, at in groups.items():
            name = matches([name], market.sites).get(name, name)
            rows = without(table.iloc[at], job.split)
            rows = rows.rename(columns={job.target: target})
            joining[name] = pd.concat([joining[name], rows]) if name in joining else rows
    if (again := [name for name in joining if name in market.sites]) and not job.replace:
        raise ValueError(
            f"The market already has the sites {again}. Give their new rows with --labelled, or "
            "all of their rows with --replace to train them again."
        )
    return joining


def _join(
    market: Market, sites: dict[str, pd.DataFrame], folder: Path, notes: list[str], progress: bool
) -> None:
    with noting(notes):
        for name, rows in progress_bar(progress, sites.items(), "Training", unit="site"):
            market.add_site(rows, name, replace=True)
        market.save(folder)


def _serve_all(
    job: Job, location: str, sites: list[NewRows], files: list[str], draft: Path, progress: bool
) -> list[Served]:
    if not sites:
        return []
    # Each batch opens the market once. They are small enough to share out, and to show progress.
    pairs, size = list(zip(files, sites, strict=True)), ceil(len(sites) / _MOST_BATCHES)
    tasks = [(location, job, dict(pairs[at]), draft) for at in blocks(len(sites), size)]
    results = as_finished(serve, tasks, job.jobs if len(sites) > 1 else 1, None)
    done: dict[int, list[Served]] = {}
    with progress_bar(progress, desc="Predicting", total=len(sites), unit="site") as bar:
        for position, batch in results:
            done[position] = batch
            bar.update(len(batch))
    served = [site for position in range(len(tasks)) for site in done[position]]
    if all(site.problem for site in served):
        raise ValueError(f"The search failed for {served[0].name}: {served[0].problem}")
    return served


def _write_rows(inputs: Inputs, served: list[Served], draft: Path) -> pd.DataFrame | None:
    """Write the predictions, and any rows to label with an empty column for the target."""
    job, rows = inputs.job, inputs.files[-1].rows
    if job.predict is None:
        return None
    predictions = predictions_table(rows, served, job, inputs.task)
    write_predictions(predictions, inputs.as_written, draft / job.predictions)
    if job.suggest:
        chosen = rows.loc[[row for site in served for row in site.to_label]]
        write_table(without(chosen, [job.target]).assign(**{job.target: None}), draft / _TO_LABEL)
    return predictions


def _cast_doubts(served: list[Served], columns: list[ColumnRead], copied: list[str]) -> None:
    for site in served:
        read = [fold(name) for name in site.columns]
        leaks = [c.name for c in columns if c.flag == GIVES_AWAY and fold(c.name) in read]
        doubt = None
        if leaks:
            doubt = (
                f"The column {leaks[0]!r} predicts the outcome almost perfectly, so it may be "
                "known only afterwards, and the errors may be far larger than shown.",
                f"If it is not known beforehand, run again with --ignore {leaks[0]!r}.",
            )
        elif site.name in copied:
            doubt = (
                f"Most of its {counted(site.n_labelled, 'labelled row')} are in the table too. "
                "Models have learned from them, so the errors may be far larger than shown.",
                "Take those rows out of one of the two files, and run again.",
            )
        if site.evidence:
            site.evidence = replace(site.evidence, doubt=doubt)


def _of_forgotten_labels(job: Job, served: list[Served], facts: dict[str, Any]) -> list[str]:
    """A note on sites that had labels in an earlier run with this market, and have none now."""
    earlier = (
        record_in(Path(job.market).expanduser().parent).get("labelled", {}) if job.market else {}
    )
    files = [path.name for path in job.labelled] or [f"their rows of {p.name}" for p in job.tables]
    facts["labelled"] = earlier | {site.name: files for site in served if site.n_labelled}
    lacking = [site for site in served if site.name in earlier and not site.n_labelled]
    sources = dict.fromkeys(name for site in lacking for name in earlier[site.name])
    note = (
        f"An earlier run had labelled rows of {[site.title for site in lacking]}, and this one has "
        f"none. A market does not keep labels, so give {', '.join(sources)} with --labelled again."
    )
    return [note] if lacking else []


def _of_leftovers(output: Path, draft: Path) -> list[str]:
    names = [_TO_LABEL, *(f"predictions{ending}" for ending in ENDINGS)]
    old = [name for name in names if (output / name).exists() and not (draft / name).exists()]
    return [f"{name} in the output is from an earlier run." for name in old]

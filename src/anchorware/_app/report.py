"""The reports, and the description of a market. Templates escape all of the user's text."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import oslex
import pandas as pd
from markupsafe import Markup

from .. import Backtest, Contribution, Market
from .._data import Classes
from .._util import counted, in_ten, roughly, three_digits, without_secrets, write_whole
from . import figures
from .advice import Advice, Scorecard
from .job import Job
from .job_files import Inputs
from .names import title_of
from .notes import Remark
from .predictions import AddedColumns
from .promises import Outcome, pooled
from .screening import ColumnRead, made_of
from .serving import Served

_MOST_NAMED = 20
# A back-test's headline is for the number of labels nearest to what a new site usually has.
_USUAL_LABELS = 20
_WITHOUT_A_JOB: dict[str, Any] = {"files": [], "columns": [], "split": [], "seed": None}


def of_run(
    path: Path,
    inputs: Inputs,
    columns: list[ColumnRead],
    market: Market,
    sites: Sequence[Served],
    positive: Any,
    joined: list[str],
) -> None:
    _write(
        path,
        "run.html",
        **_of_job(inputs, columns),
        **_of_advice([(site.title, site.advice) for site in sites]),
        sites=sites,
        overview=overview(sites, positive),
        classify=market.task == "classification",
        positive=positive,
        joined=joined,
        n_known=len(market.sites),
        figure_of=figure_of,
    )


def overview(sites: Sequence[Served], positive: Any) -> str:
    """What all sites' predictions come to, and how far off they will be."""
    promises = [(site, site.promise) for site in sites if site.promise]
    if not promises:
        return ""
    sizes, classify = [len(site.predicted) for site, _ in promises], bool(promises[0][0].labels)
    figure = pooled([promise.figure for _, promise in promises], sizes, classify)
    text = f"In all, {counted(sum(sizes), 'row')} of {counted(len(sizes), 'site')} were predicted."
    if not classify:
        total = sum(float(site.predicted.sum()) for site, _ in promises)
        return (
            f"{text} They add up to {three_digits(total)}. Expect a row to be about "
            f"{roughly(figure)} off, on a typical value of about {roughly(total / sum(sizes))}."
        )
    if positive is not None:
        places = [(site, Classes(site.labels).columns([positive])[0]) for site, _ in promises]
        total = sum(site.numbers[:, at].sum() for site, at in places if at >= 0)
        text += f" About {roughly(total)} of them should turn out “{positive}”."
    return f"{text} Expect the predictions to be right for {in_ten(figure)[0]}."


def _of_advice(sites: Sequence[tuple[str, Advice]]) -> dict[str, Any]:
    """How many sites got each tone, and the titles of those in doubt by advice, gravest first."""
    titles: dict[tuple[str, str], list[str]] = {}
    for title, advice in sorted(sites, key=lambda site: site[1].tone != "bad"):
        if advice.tone != "good":
            titles.setdefault((advice.headline, advice.step), []).append(title)
    return {"tones": Counter(advice.tone for _, advice in sites), "by_advice": titles}


def of_backtest(path: Path, inputs: Inputs, columns: list[ColumnRead], trial: Backtest) -> None:
    _of_trial(path, trial, **_of_job(inputs, columns))


def of_losses(path: Path, trial: Backtest, target: str, notes: list[str], command: str) -> None:
    """The report on back-tests that several sites ran, each on its own rows."""
    _of_trial(path, trial, job=None, target=target, notes=notes, command=command)


def of_contribution(path: Path, own: Contribution, command: str) -> None:
    """The page has no notes, since those quote the rare values that the file leaves out."""
    parts = own.disclosure.table.groupby("part")["statement"].agg(list).to_dict()
    values = {"site": own.site, "file": path.stem, "is_public": own.min_rows == 1, "parts": parts}
    _write(path, "disclosure.html", **values, notes=[], command=command)


def _of_trial(path: Path, trial: Backtest, job: Job | None, **values: Any) -> None:
    verdicts = trial.verdicts()
    headline = min(verdicts, key=lambda verdict: abs(verdict.n_labels - _USUAL_LABELS))
    by_site = _by_site(trial.table[trial.table["n_labels"] == headline.n_labels])
    by_site = by_site.sort_index(  # site 2 before site 11, and then those with other names
        key=lambda names: pd.to_numeric(names, errors="coerce"), kind="stable"
    )
    _write(
        path,
        "backtest.html",
        **values,
        trial=trial,
        at_sites=job is None or bool(job.market),
        follow=partial(_command_to_follow, job),
        classify=trial.measure == "log loss",
        verdicts=verdicts,
        headline=headline,
        answers=trial.answers(),
        known_answer=trial.known_answer(),
        standings=trial.by_method(),
        n_tested=trial.table["group"].nunique(),
        known=None if trial.known is None else _by_site(trial.known),
        by_site=by_site,
    )


def _by_site(losses: pd.DataFrame) -> pd.DataFrame:
    return losses.pivot(index="group", columns="method", values="loss")


def _command_to_follow(job: Job | None, verdict: Any) -> str:
    labelled = ["--labelled", "LABELLED.csv"] if verdict.n_labels else []
    source = ["--market", job.market if job else "MARKET"]
    source = job.table_options() if job and not job.market else source
    words = [*source, *labelled, "--predict", "TO_PREDICT.csv", *verdict.option]
    return oslex.join(["anchorware", "run", *words])


def of_check(
    path: Path,
    added: AddedColumns,
    sites: Sequence[Outcome],
    overall: Outcome | None,
    files: tuple[str, str],
    notes: list[str],
    command: str,
) -> None:
    _write(
        path,
        "check.html",
        target=added.target,
        classify=bool(added.probabilities),
        sites=sites,
        overall=overall,
        **_of_advice([(site.title, site.verdict()) for site in sites]),
        predictions=files[0],
        actual=files[1],
        command=command,
        notes=notes,
    )


def figure_of(check: Scorecard, positive: Any = None) -> Any:
    """A check's figure. For classes it shows the positive one, or else each row's likeliest."""
    if check.intervals is not None:
        return figures.against_truth(check.targets[:, 0], check.outputs[:, 0], check.intervals)
    column = -1 if positive is None else check.column_of(positive)
    at = np.arange(len(check.targets)), check.outputs.argmax(axis=1) if column < 0 else column
    return figures.calibration(check.targets[at], check.outputs[at])


def _of_job(inputs: Inputs, columns: list[ColumnRead]) -> dict[str, Any]:
    """What every report of a job shows."""
    job = inputs.job
    return {
        "job": job,
        "notes": inputs.notes,
        "split": job.split,
        "target": job.target,
        "files": inputs.files,
        "columns": columns,
        "seed": job.seed,
        "command": job.command or oslex.join(["anchorware", "run", *job.options()]),
    }


def _write(path: Path, template: str, notes: list[str], **values: Any) -> None:
    remarks = [note for note in notes if isinstance(note, Remark)]
    notes = [note for note in notes if note not in remarks]
    values = _WITHOUT_A_JOB | values | {"notes": notes, "remarks": remarks}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"number": _number, "percent": _percent, "png": _png, "words": _words}
    templates.filters |= {"counted": counted, "roughly": _roughly}
    templates.filters["title_of"] = partial(title_of, split=values["split"])
    page = templates.get_template(template).render(
        values, version=version("anchorware"), today=date.today()
    )
    write_whole(path, page.encode())


def _words(command: str) -> Markup:
    """A command as HTML without secrets, which may wrap between words and never inside one."""
    words = without_secrets(command).split(" ")
    return Markup(" ").join(Markup("<span>{}</span>").format(word) for word in words)


def _number(value: float) -> str:
    return "–" if np.isnan(value) else three_digits(value)


def _roughly(value: float) -> str:
    return "–" if np.isnan(value) else roughly(value)


def _percent(share: float) -> str:
    return "–" if np.isnan(share) else "under 1%" if 0 < share < 0.005 else f"{round(100 * share)}%"


def _png(figure: Any) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def description(market: Market) -> str:
    sites, roles = market.sites, market.roles
    facts = {
        "Task": market.task,
        "Target": _listed([roles["target"]] if "target" in roles else []),
        "Split by": _listed(roles.get("split", [])),
        "Classes": _listed(market.classes),
        "Learnwares": f"{len(market):,}",
        "Sites": f"{len(sites):,}: {_listed(sites)}" if sites else "",
        "Columns": ", ".join(f"{name} ({_kind(row)})" for name, row in market.columns.iterrows()),
        "Generalist": market.generalist or "none",
    }
    return "\n".join(f"{name + ':':<12}{value}" for name, value in facts.items() if value)


def _kind(column: Any) -> str:
    kind = "text" if column["kind"] in ("category", "content") else column["kind"]
    return f"{kind}, {made}" if (made := made_of(column)) else kind


def _listed(names: Iterable[object]) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:_MOST_NAMED]) + (", and more" if len(texts) > _MOST_NAMED else "")

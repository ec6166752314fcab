"""The reports: each is one HTML file, from a template that escapes all of the user's text."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from .._market import Market
from .._util import counted, three_digits, write_whole
from . import figures
from .checks import Check
from .describing import site_names
from .inputs import Inputs
from .screening import ColumnRead
from .serving import Served
from .standings import Backtest


def of_run(
    path: Path, inputs: Inputs, columns: list[ColumnRead], market: Market, sites: Sequence[Served]
) -> None:
    _write(
        path,
        "run.html",
        inputs=inputs,
        columns=columns,
        sites=sites,
        tones=Counter(site.advice.tone for site in sites if not site.problem),
        failed=[site for site in sites if site.problem],
        classify=market.task == "classification",
        n_models=len(market),
        n_known=len(site_names(market)),
        figure_of=figure_of,
    )


def of_backtest(path: Path, inputs: Inputs, columns: list[ColumnRead], trial: Backtest) -> None:
    headline = trial.table[trial.table["n_labels"] == trial._headline]
    by_site = headline.pivot(index="group", columns="method", values="loss")
    by_site = by_site.sort_index(  # site 2 before site 11, and then those with other names
        key=lambda names: pd.to_numeric(names, errors="coerce"), kind="stable"
    )
    _write(
        path,
        "backtest.html",
        inputs=inputs,
        columns=columns,
        classify=trial._classify,
        sentences=trial._sentences(),
        standings=trial._standings(),
        methods=trial._methods,
        measure=trial._measure,
        start=trial._start,
        n_sites=trial._n_sites,
        n_tested=trial.table["group"].nunique(),
        figure=trial.plot(),
        headline=trial._headline,
        by_site=by_site,
    )


def figure_of(check: Check) -> Any:
    """For more than two classes, the chance of each row's likeliest one."""
    if check.intervals is not None:
        return figures.against_truth(check.targets[:, 0], check.outputs[:, 0], check.intervals)
    columns = check.focus[0] if len(check.labels) == 2 else check.outputs.argmax(axis=1)
    at = np.arange(len(check.targets)), columns
    return figures.calibration(check.targets[at], check.outputs[at])


def _write(path: Path, template: str, **values: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"number": _number, "percent": _percent, "png": _png, "counted": counted}
    write_whole(path, templates.get_template(template).render(values).encode())


def _number(value: float) -> str:
    return "–" if np.isnan(value) else three_digits(value)


def _percent(share: float) -> str:
    return "–" if np.isnan(share) else "under 1%" if 0 < share < 0.005 else f"{round(100 * share)}%"


def _png(figure: Any) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"

"""The report of a search, as one HTML file. All of the user's text is escaped."""

import base64
import io
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._search import SearchResult
from .._util import GREEN, GREY, as_plain_html, new_figure, plain_label, three_digits, write_whole

_STYLE = (
    "body{font:16px/1.5 sans-serif;max-width:56rem;margin:2rem auto;padding:0 1rem}"
    "td,th{padding:.2rem .6rem;text-align:left}table{border-collapse:collapse}"
    "tr{border-bottom:1px solid #ddd}img{max-width:100%}section{overflow-x:auto}"
)
_MOST_CLASSES = 12


def notes_html(notes: list[str]) -> str:
    items = "".join(f"<li>{escape(note)}</li>" for note in notes or ["Nothing was left out."])
    return as_plain_html(f"<ul>{items}</ul>")


def comparison(found: SearchResult) -> pd.DataFrame:
    assert found.estimates is not None
    names = {"found": "the search's predictor", "local": "training locally"}
    return found.estimates.rename(index=names, columns={"loss": f"{found._loss} loss"})


def spread_figure(y: pd.Series, predicted: Any, classify: bool) -> Any:
    """The labelled targets beside the predictions: a check that the two files are alike."""
    figure, (axis,) = new_figure((5.2, 2.8))
    both = {"labelled targets": pd.Series(y), "predictions": pd.Series(predicted)}
    colours = [GREY, GREEN]
    if classify:
        shares = {k: v.astype(str).value_counts(normalize=True) for k, v in both.items()}
        table = pd.DataFrame(shares).fillna(0).nlargest(_MOST_CLASSES, "labelled targets")
        table.rename(index=plain_label).plot.barh(ax=axis, color=colours, legend=False)
        axis.set(xlabel="share of rows", ylabel=plain_label(y.name))
    else:
        values = [part.to_numpy(float) for part in both.values()]
        weights = [np.full(len(part), 1 / len(part)) for part in values]
        axis.hist(values, 15, weights=weights, color=colours, label=list(both))
        axis.set(xlabel=plain_label(y.name), ylabel="share of rows")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def write_report(
    path: Path, target: str, found: SearchResult, figures: dict[str, Any], notes: list[str]
) -> None:
    def table(frame: pd.DataFrame, index: bool) -> str:
        return frame.to_html(border=0, index=index, float_format=three_digits)

    sections = {
        "Verdict": "".join(f"<p>{escape(line)}</p>" for line in found._summary()),
        "Against training locally": "<p>Cross-validated on the labelled rows, with 90% intervals."
        f"</p>{table(comparison(found), True)}",
        "Chosen learnwares": table(found.table.assign(rows=found.table["rows"].map(len)), False),
        **{title: _image(figure, title) for title, figure in figures.items()},
        "Notes on the files": notes_html(notes),
    }
    title = f"Predicting {escape(target)}"
    body = "".join(f"<section><h2>{name}</h2>{part}</section>" for name, part in sections.items())
    head = f'<meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
    write_whole(
        path, f'<!doctype html><html lang="en">{head}<h1>{title}</h1>{body}</html>'.encode()
    )


def _image(figure: Any, alt: str) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    data = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{alt}" src="data:image/png;base64,{data}">'

"""A search's result as text, as HTML and as a picture."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd

from ._auto import Outcome
from ._wording import counted, three_digits

_MOST_SHOWN = 10
BLUE, ORANGE = "#0072B2", "#E69F00"


def headline(method: str, n_chosen: int, outcome: Outcome | None, loss: str) -> list[str]:
    chosen = counted(n_chosen, "learnware")
    if outcome is None:
        return [f"Search by {method}: {chosen} chosen."]
    local = f"a local {outcome.local_kind} model"
    local_weight = outcome.blend.weights[-1]
    meaning = f"The predictions come from {chosen}."
    if local_weight == 1:
        meaning = f"No learnware helped enough, so the predictions come from {local}."
    elif local_weight > 0:
        meaning = f"The predictions mix {chosen} ({1 - local_weight:.0%}) with {local}."
    found, alone = (
        "{} ({} to {})".format(*map(three_digits, row)) for row in outcome.estimates.to_numpy()
    )
    return [
        f"Verdict: {outcome.verdict}. {meaning}",
        f"Estimated {loss} loss, with 90% interval: {found}; training locally: {alone}.",
    ]


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    shown = table.head(_MOST_SHOWN)
    return shown.assign(rows=shown["rows"].map(len)) if "rows" in shown else shown


def _rest(table: pd.DataFrame) -> list[str]:
    return [f"All {len(table)} are in .table."] * (len(table) > _MOST_SHOWN)


def as_text(summary: list[str], table: pd.DataFrame) -> str:
    body = [_shown(table).to_string(index=False, float_format=three_digits)] * bool(len(table))
    return "\n".join([*summary, *body, *_rest(table)])


def as_html(summary: list[str], table: pd.DataFrame) -> str:
    first, *others = map(escape, summary)
    body = _shown(table).to_html(index=False, float_format=three_digits, border=0)
    text = "<br>".join([f"<strong>{first}</strong>", *others])
    rest = "".join(f"<p>{line}</p>" for line in _rest(table))
    return as_plain_html(f"<p>{text}</p>{body if len(table) else ''}{rest}")


def as_plain_html(html: str) -> str:
    """These classes stop MathJax from reading a user's dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def plain_label(text: object) -> str:
    """For matplotlib, in which a dollar sign starts mathematics."""
    return str(text).replace("$", r"\$")


def plot(table: pd.DataFrame, outcome: Outcome | None, U: float | None, loss: str) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plot needs matplotlib: install the 'plot' extra.") from error
    names = [plain_label(name) for name in table["name"].head(_MOST_SHOWN)]
    figure: Any
    panels = 2 if outcome is not None and names else 1
    figure, axes = pyplot.subplots(
        1,
        panels,
        figsize=(8, 3.2),
        layout="constrained",
        squeeze=False,
        width_ratios=[2, 1][:panels],
    )
    figure.get_layout_engine().set(wspace=0.08)
    if outcome is None:
        _draw_scores(axes[0, 0], table.head(_MOST_SHOWN), names, U, loss)
    else:
        if names:
            _draw_shares(axes[0, 0], outcome.shares.to_numpy().T[:_MOST_SHOWN], names)
        _draw_estimates(axes[0, -1], outcome, loss)
    pyplot.close(figure)  # returned figures would otherwise show twice in a notebook
    return figure


def _draw_scores(
    axis: Any, table: pd.DataFrame, names: list[str], U: float | None, loss: str
) -> None:
    if U is None:
        axis.barh(names, table["loss"], color=ORANGE)
    else:
        weighted = U * table["distance"]
        axis.barh(names, weighted, color=BLUE, label="U × distance")
        axis.barh(names, table["reweighted_loss"], left=weighted, color=ORANGE, label="loss")
        axis.figure.legend(loc="outside upper right", ncols=2, frameon=False)
    axis.set_xlabel(f"{loss} loss" if U is None else "score (lower is better)")
    axis.invert_yaxis()


def _draw_shares(axis: Any, shares: np.ndarray, names: list[str]) -> None:
    order = np.lexsort([-shares.max(axis=0), shares.argmax(axis=0)])
    image = axis.imshow(shares[:, order], aspect="auto", cmap="Blues", vmin=0, interpolation="none")
    axis.set_yticks(range(len(names)), names)
    axis.set(xlabel="labelled rows, grouped by their main learnware", ylabel="learnware")
    axis.grid(False)
    axis.figure.colorbar(image, label="share of the prediction")


def _draw_estimates(axis: Any, outcome: Outcome, loss: str) -> None:
    middle, low, high = outcome.estimates.to_numpy().T
    axis.errorbar(
        ["found", "local"], middle, [middle - low, high - middle], fmt="o", color=BLUE, capsize=4
    )
    axis.set(
        xlim=(-0.5, 1.5),
        xlabel="predictor",
        ylabel=f"{loss} loss, 90% interval",
        title=outcome.verdict,
    )
    axis.set_ylim(bottom=0)

"""One look for every figure and table in the book."""

import re
from html import escape
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from anchorware._util import BLUE, GREEN, GREY, ORANGE, as_plain_html, three_digits

from .notebooks.figures import embed_every_figure, note_panels_of_every_figure

# The rest of Okabe and Ito's colours, which stay distinct under colour blindness.
RED, SKY, PINK, YELLOW, BLACK = "#D55E00", "#56B4E9", "#CC79A7", "#D6C800", "#222222"
PALETTE = [BLUE, ORANGE, GREEN, RED, PINK, SKY, YELLOW, GREY]

METHOD_COLOURS = {
    "From-scratch": GREY,
    "RKME-task": YELLOW,
    "RKME-instance": PINK,
    "Validate": ORANGE,
    "Ours-traversal": SKY,
    "Ours-anchor": BLUE,
    "Best baseline": BLACK,
    "Default search": GREEN,
}

_BOLD = re.compile(r"\*\*([\d.,e+-]+)\*\*")


def use_style() -> None:
    embed_every_figure()
    note_panels_of_every_figure()
    plt.rcParams.update(
        {
            "figure.dpi": 110,
            "figure.constrained_layout.use": True,
            "font.size": 9.5,
            "axes.titlesize": 10,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.prop_cycle": plt.cycler(color=PALETTE),
            "legend.frameon": False,
        }
    )


def panels(columns: int = 1, rows: int = 1, height: float = 3.0, **options: Any) -> tuple[Any, Any]:
    """A figure as wide as the page, and its axes in a flat array."""
    size = (5.2 if columns == 1 else 8.0, height * rows)
    figure, axes = plt.subplots(rows, columns, figsize=size, squeeze=False, **options)
    return figure, axes.ravel()


def legend_below(figure: Any, columns: int = 4) -> None:
    """One legend for all panels, with each label once."""
    entries = {
        label: handle
        for axis in figure.axes
        for handle, label in zip(*axis.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def plain_log_ticks(axis: Any, steps: tuple[int, ...] = (1, 3)) -> None:
    """Ticks such as 0.1, 0.3 and 1 on one logarithmic axis, which may span under a decade."""
    axis.set_major_locator(plt.LogLocator(subs=steps))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(plt.NullLocator())


def ratio_ticks(low: float, high: float) -> list[float]:
    """For a narrow logarithmic axis around 1: that, and a round value towards each far end."""
    ticks = [1.0]
    for end in (low, high):
        if abs(np.log(end)) > 0.3 * np.log(high / low):
            rounded = (float(f"{end**0.8:.{digits}g}") for digits in range(1, 18))
            ticks.append(next(tick for tick in rounded if 0.65 < np.log(tick) / np.log(end) < 1))
    return ticks


def as_text(table: pd.DataFrame, style: str | None = None) -> pd.DataFrame:
    """Floats in a format such as ".2f", or else to three digits, and a dash for a gap."""

    def text(value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        if pd.isna(value):
            return "–"
        return format(value, style) if style else three_digits(value)

    return table.astype(object).map(text)


def best_marked(table: pd.DataFrame, style: str | None = None) -> pd.DataFrame:
    """As text, with the least value of each column in bold."""
    cells = as_text(table, style)
    return cells.mask(table == table.min(), "**" + cells + "**")


def show(
    table: pd.DataFrame, style: str | None = None, prose: bool = False, caption: str = ""
) -> None:
    """Display a table with rounded numbers. `prose` lets its text wrap."""
    from IPython.display import display

    cells = as_text(table, style)
    cells = cells.rename_axis(
        index=[None] * cells.index.nlevels, columns=[None] * cells.columns.nlevels
    )
    index = not isinstance(table.index, pd.RangeIndex)
    html = cells.to_html(border=0, index=index, classes="prose" if prose else None)
    html = re.sub(r"(?<=\d)–(?=\d)", "–&#8288;", html)  # a range stays on one line
    html, latex = _BOLD.sub(r"<b>\1</b>", html), _latex(cells, index, prose)
    if caption:
        html = f'<p class="table-caption">{escape(caption)}</p>{html}'
        latex = caption.replace("%", r"\%") + latex
    forms = {
        "text/html": as_plain_html(html),
        "text/latex": latex,
        "text/plain": cells.to_string(index=index),
    }
    display(forms, raw=True)


def show_with_links(table: pd.DataFrame) -> None:
    """Display text as a Markdown table, whose links the build then resolves and checks."""
    from IPython.display import display

    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    text = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    display({"text/markdown": text, "text/plain": text}, raw=True)


def _latex(cells: pd.DataFrame, index: bool, prose: bool) -> str:
    """For the PDF: prose wraps in equal columns, and numbers shrink to fit the page."""
    n_labels, n_values = cells.index.nlevels if index else 0, cells.shape[1]
    n_columns = n_labels + n_values
    wrapping = rf">{{\raggedright\arraybackslash}}p{{{0.9 / n_columns:.2f}\linewidth}}"
    layout = wrapping * n_columns if prose else "l" * n_labels + "r" * n_values
    table = tabular(cells, layout, index)
    spacing = r"\renewcommand{\arraystretch}{1.4}" if prose else ""
    fitted = rf"\adjustbox{{max width=\linewidth}}{{{table}}}"
    return rf"\begin{{center}}\small{spacing}{fitted}\end{{center}}"


def tabular(cells: pd.DataFrame, layout: str, index: bool = True) -> str:
    """Cells of text as a LaTeX tabular, in which **bold** numbers stay bold."""
    styler = cells.style.format(escape="latex")
    for axis in (0, 1):
        styler.format_index(escape="latex", axis=axis)
    table = (styler if index else styler.hide()).to_latex(
        column_format=layout, hrules=True, multirow_align="naive", multicol_align="c"
    )
    return _BOLD.sub(r"\\textbf{\1}", table)


def method_bars(axis: Any, values: pd.DataFrame) -> None:
    """Grouped bars from a table with a row for each method and a column for each data set."""
    spare = cycle([RED, *plt.get_cmap("Dark2").colors])  # type: ignore[attr-defined]
    colours = {method: METHOD_COLOURS.get(method) or next(spare) for method in values.index}
    values.T.plot.bar(ax=axis, color=colours, width=0.85, rot=0, legend=False)
    axis.set_xlabel("data set")
    axis.axhline(0, color=BLACK, lw=0.6)

"""Colours and helpers for figures. matplotlib is slow to import, so it is imported on first use."""

from typing import Any

# Okabe and Ito's colours, which stay distinct under colour blindness.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#E69F00", "#009E73", "#8C8C8C"


def new_figure(size: tuple[float, float], width_ratios: tuple[int, ...] = (1,)) -> tuple[Any, Any]:
    """A figure and its row of axes. A notebook shows the figure only if a cell returns it."""
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(
        ncols=len(width_ratios),
        figsize=size,
        layout="constrained",
        squeeze=False,
        width_ratios=width_ratios,
    )
    pyplot.close(figure)
    return figure, axes[0]


def narrow_figure(xlabel: str, ylabel: str) -> tuple[Any, Any]:
    """A figure of one panel that is narrow enough for a phone, and that panel."""
    figure, (axis,) = new_figure((4.4, 3.6))
    axis.spines[["top", "right"]].set_visible(False)
    axis.set(xlabel=xlabel, ylabel=ylabel)
    return figure, axis


def in_full(*scales: Any) -> None:
    """Write the ticks of these x or y axes as 1,250,000, and not as 1.25 beside a small 1e6."""
    for scale in scales:
        scale.set_major_formatter("{x:,.12g}")


def plain_label(text: object) -> str:
    """The text with dollar signs escaped, since matplotlib reads them as mathematics."""
    return str(text).replace("$", r"\$")

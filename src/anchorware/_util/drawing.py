"""What the library's figures share. matplotlib is slow to import, so that waits for a figure."""

from typing import Any

# Okabe and Ito's colours, which stay distinct under colour blindness.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#E69F00", "#009E73", "#8C8C8C"


def new_figure(size: tuple[float, float], width_ratios: tuple[int, ...] = (1,)) -> tuple[Any, Any]:
    """A figure and its row of axes. It shows in a notebook only where it is returned."""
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


def plain_label(text: object) -> str:
    """For matplotlib, in which a dollar sign starts mathematics."""
    return str(text).replace("$", r"\$")

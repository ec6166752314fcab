"""How a notebook stores its figures, and finding blank ones, which nbval would pass."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

_PANELS = "anchorware_panels"


def note_panels_of_every_figure() -> None:
    """From now on, a figure's output in this notebook says which of its panels show any data."""
    from IPython import get_ipython

    if shell := get_ipython():
        shell.display_formatter.mimebundle_formatter.for_type(
            Figure, lambda figure: ({}, {_PANELS: [shows_data(axis) for axis in figure.axes]})
        )


def embed_every_figure() -> None:
    """From now on, the notebook stores each figure, with twice the pixels for enlarging it."""
    from IPython import get_ipython
    from matplotlib_inline.backend_inline import set_matplotlib_formats

    if hasattr(shell := get_ipython(), "kernel"):
        # Machines without a screen often set MPLBACKEND=agg, under which a cell shows no figure.
        shell.run_line_magic("matplotlib", "inline")
        set_matplotlib_formats("retina")


def shows_data(axis: Any) -> bool:
    # A lone guide line, or values that are all NaN, leave the data's limits infinite.
    in_view = np.isfinite(axis.dataLim.get_points()).all() and axis.dataLim.overlaps(axis.viewLim)
    return bool(in_view) and all(image.get_array().count() for image in axis.images)


def is_blank(outputs: Iterable[Mapping[str, Any]]) -> bool:
    """For the outputs of a cell with a caption: whether its figure, or any panel, shows nothing."""
    figures = [output.get("metadata", {}).get(_PANELS) for output in outputs]
    drawn = [panels for panels in figures if panels is not None]
    return not drawn or not all(panels and all(panels) for panels in drawn)

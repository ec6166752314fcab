"""The reports' figures. They are narrow enough for a phone, and hold none of the user's text."""

from typing import Any

import numpy as np

from .._util import BLUE, GREY, ORANGE, Array, in_full, narrow_figure, sample_rows

_MOST_POINTS, _ROWS_A_BIN, _MOST_BINS = 200, 15, 8


def against_truth(truth: Array, predicted: Array, intervals: Array) -> Any:
    figure, axis = narrow_figure("true value", "predicted, with its range")
    shown = sample_rows(np.arange(len(truth)), _MOST_POINTS, seed=0)
    truth, predicted, (low, high) = truth[shown], predicted[shown], intervals[shown].T
    is_inside = (low <= truth) & (truth <= high)
    for label, colour, marker, at in (
        ("truth inside", BLUE, "o", is_inside),
        ("truth outside", ORANGE, "D", ~is_inside),
    ):
        axis.vlines(truth[at], low[at], high[at], color=colour, lw=0.8, alpha=0.4)
        axis.plot(truth[at], predicted[at], marker, color=colour, ms=3, label=label)
    axis.axline((truth[0], truth[0]), slope=1, color=GREY, ls="--", lw=0.8)
    axis.locator_params(nbins=4)
    in_full(axis.xaxis, axis.yaxis)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def calibration(happened: Array, probabilities: Array) -> Any:
    """A calibration plot: rows binned by probability, with Jeffreys' 90% interval for each bin."""
    from scipy.special import betaincinv

    figure, axis = narrow_figure("predicted chance", "how often it happened")
    n_bins = min(int(np.clip(len(probabilities) // _ROWS_A_BIN, 2, _MOST_BINS)), len(probabilities))
    bins = np.array_split(np.argsort(probabilities, kind="stable"), n_bins)
    said, seen, rows = np.array(
        [[probabilities[b].mean(), happened[b].mean(), len(b)] for b in bins]
    ).T
    ends = betaincinv(seen * rows + 0.5, (1 - seen) * rows + 0.5, [[0.05], [0.95]])
    axis.vlines(said, np.minimum(ends[0], seen), np.maximum(ends[1], seen), color=BLUE, alpha=0.5)
    axis.plot(said, seen, "o-", color=BLUE, ms=4)
    top = min(1.05 * max(said.max(), ends.max()), 1.0)
    axis.plot([0, top], [0, top], "--", color=GREY, lw=0.8)
    for scale in (axis.xaxis, axis.yaxis):
        scale.set_major_formatter("{x:.0%}")
    return figure

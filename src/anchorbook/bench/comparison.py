"""What `compare` returns: the losses, with their tables, tests, figure and LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from anchorware._util import check_choice, new_figure, plain_label

from .. import paper, plots
from ..study import summary

_FIRST = ["dataset", "user", "draw", "method", "loss"]
_REFERENCE = "Ours-anchor"


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`.

    Its methods show yours and the paper's seven. `methods` chooses others from `frame`, and
    `against` names the one that the rest are compared with.

    Attributes
    ----------
    frame : DataFrame
        One row for each `dataset`, `user`, `draw` and `method`, with its `loss`. Your methods'
        rows also have the chosen `settings`, the `models_run` and the processor's `seconds`.
    own : list of str
        The names of your methods.
    """

    frame: pd.DataFrame
    own: list[str]

    @classmethod
    def of(cls, rows: pd.DataFrame, own: Sequence[str]) -> "Comparison":
        columns = [*_FIRST, *rows.columns.drop(_FIRST)]
        return cls(rows[columns].reset_index(drop=True), list(own))

    def table(self, methods: Sequence[str] | None = None) -> pd.DataFrame:
        """Each method's loss on each data set, averaged over a user's draws and then over users.

        `methods` names the methods of `frame` to show. By default they are yours and the paper's.
        """
        return self._users(methods).groupby("dataset", sort=False).mean().T

    def intervals(
        self, against: str = _REFERENCE, methods: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """For each method and data set, the `ratio` of its mean loss to that of `against`.

        `low` and `high` are a 95% interval from resampling users, in pairs. They are missing if
        there are fewer than three users.

        `methods` is as in `table`.
        """
        users, reference = self._users(methods), self._users([against])[against]
        rows = {
            (method, dataset): summary.paired_ratio(part[method], reference[part.index])
            for method in users
            for dataset, part in users.groupby("dataset", sort=False)
        }
        table = pd.DataFrame(rows, index=["ratio", "low", "high"]).T
        return table.rename_axis(["method", "dataset"])

    def test(self, against: str = _REFERENCE, methods: Sequence[str] | None = None) -> pd.DataFrame:
        """Each method against one other, across the data sets.

        `ratio` is the geometric mean of the ratios of losses, and `wins` counts the data sets where
        the method is better. `p` is from Wilcoxon's two-sided signed-rank test of the log ratios,
        with no correction for testing many methods. It takes six data sets to get under 0.05.

        `against` and `methods` are as in `intervals`.
        """
        losses, reference = self.table(methods), self.table([against]).iloc[0]
        tiny = np.finfo(float).tiny  # a loss of 0 has no logarithm
        logs = np.log(losses + tiny).sub(np.log(reference + tiny)).drop(against, errors="ignore")
        return pd.DataFrame(
            {
                "ratio": np.exp(logs.mean(axis=1)),
                "wins": (logs < 0).sum(axis=1),
                "p": [stats.wilcoxon(row).pvalue if row.any() else 1.0 for row in logs.to_numpy()],
            }
        )

    def cells(
        self, against: str = _REFERENCE, methods: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """As text: each loss, with the least in **bold**, then its ratio and interval.

        `against` and `methods` are as in `intervals`.
        """
        losses = plots.best_marked(self.table(methods))
        ratios = summary.with_interval(self.intervals(against, methods)).unstack()
        ratios = ("; " + ratios.reindex_like(losses)).drop(against, errors="ignore")
        return losses + ratios.reindex_like(losses).fillna("")

    def to_latex(self, against: str = _REFERENCE, methods: Sequence[str] | None = None) -> str:
        """The `cells` as a tabular, which needs the LaTeX package booktabs.

        `against` and `methods` are as in `intervals`.
        """
        cells = self.cells(against, methods).rename_axis(index=None, columns=None)
        return plots.tabular(cells, "l" + "r" * cells.shape[1]).replace("–", "--")

    def plot(self, against: str = _REFERENCE, methods: Sequence[str] | None = None) -> Any:
        """Draw the `intervals`, and return the matplotlib figure. Its `savefig` can write a PDF.

        `against` and `methods` are as in `intervals`.
        """
        found = self.intervals(against, methods).drop(against, level="method", errors="ignore")
        names, datasets = (found.index.unique(level) for level in (0, 1))
        size = min(2.4 + 2.2 * len(datasets), 9), 1.2 + 0.28 * len(names)
        figure, axes = new_figure(size, width_ratios=(1,) * len(datasets))
        colours = [plots.GREEN if name in self.own else plots.BLUE for name in names]
        rows = np.arange(len(names))
        for axis, dataset in zip(axes, datasets, strict=True):
            ratio, low, high = found.xs(dataset, level="dataset").to_numpy().T
            axis.axvline(1, color=plots.GREY, lw=0.8)
            axis.hlines(rows, low, high, colours)
            axis.scatter(ratio, rows, 18, colours)
            axis.set(title=plain_label(dataset), xscale="log", ylim=(len(names) - 0.5, -0.5))
            axis.set_yticks(rows, [plain_label(name) * (axis is axes[0]) for name in names])
            ticks = plots.ratio_ticks(*axis.get_xlim())
            axis.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axis.minorticks_off()
        figure.supxlabel(f"loss over that of {plain_label(against)} (lower is better)", size=10)
        return figure

    def __repr__(self) -> str:
        cells = self.cells().rename_axis(index=None, columns=None).to_string()
        return f"Mean loss; its ratio to {_REFERENCE}'s (95% interval)\n{cells}"

    def _users(self, methods: Sequence[str] | None) -> pd.DataFrame:
        users = self.frame.pivot_table("loss", ["dataset", "user"], "method", sort=False)
        shown = [*paper.METHODS, *self.own] if methods is None else methods
        return users[[check_choice(name, "A method", list(users)) for name in shown]]

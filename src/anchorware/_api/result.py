"""What a search returns, and how it is shown as text, as HTML and as a picture."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from .._io import as_state, result_from
from .._select import MATCHED, UNUSED
from .._util import (
    BLUE,
    ORANGE,
    Array,
    as_plain_html,
    counted,
    new_figure,
    plain_label,
    three_digits,
)
from .predictor import Predictor

_MOST_SHOWN = 10


@dataclass(eq=False, repr=False)
class SearchResult:
    """The result of a search: the chosen learnwares, and the predictor made from them.

    Attributes
    ----------
    table : DataFrame
        One row for each chosen learnware, best first, with its `name` and its `loss` on the
        labelled rows. The paper's methods add the `score` and its two terms, `distance` and
        `reweighted_loss`. The default search adds these columns:

        - `share` is its weight in the mixture of learnwares. The weights add up to the market's
          part of the prediction, of which the generalist then takes `generalist_share`.
        - `makes` is the share of the whole prediction that it makes. A printed result shows this.
        - `why` says in words why it is used.
        - `found_by` says whether the search reached it by its "specification", through an "anchor",
          or as the "neighbour" of another learnware.
        - `rows` lists the labelled rows in which it has the largest share.
        - `loss_where_used` is its loss with each row weighted by its share of that row.
    examined : DataFrame
        Every learnware whose model was run.
    skipped : dict
        The error of each model that raised or returned NaN, by name.
    models_run : int
        How many distinct models the search ran. The generalist counts as one.
    specs_read : int
        How many distinct specifications the search read.
    verdict : {"reuse", "blend", "train-locally"} or None
        How much the predictions rely on the market. Its share is over 75% for "reuse", smaller for
        "blend", and zero for "train-locally". The rest comes from the local model, which is trained
        on the user's labelled rows. None for the paper's methods, which always reuse.
    estimates : DataFrame or None
        The cross-validated `loss` with its 90% interval (`low`, `high`), for this predictor
        ("found") and for the local model ("local"); NaN without labels. Default search only. If
        the labels come from one short period, the local model's loss is raised toward this
        predictor's, since a lead within one period seldom lasts.
    experts : DataFrame or None
        One row for each part of the prediction. Default search only.

        - `input match` is the prior mean, which the market predicts from the inputs alone.
        - `cover` uses the labels to move that mean towards particular learnwares.
        - `stack` uses them to move it towards the generalist.
        - `recalibrated` uses them to correct its level and slope.
        - `local` is a function learned from the user's labelled rows.

        `weight` says how far the part moves the predictions, as a share of the total. `loss` is the
        cross-validated loss of the prior mean with that part added. For "local", it is the loss of
        the local model alone.
    columns : DataFrame
        One row for each column, with its name in the `market`, its name in your rows (`yours`), and
        its `use`. If you lack a column, `perhaps` names one of yours that may be the same under
        another name. The uses are:

        - `matched`: both you and the market have it.
        - `filled`: you lack it, and the default search filled it in.
        - `lacking`: you lack it, and the method is one of the paper's, which fill in nothing.
        - `mapped`: `map_columns` put one of your columns in its place.
        - `extra`: only you have it, and the local part uses it.
        - `unused`: only you have it, and nothing uses it.
    left_out : int
        How many learnwares could not be used, because your rows lack their columns.
    method : str
        The search's method or, if that was your own function, its name.
    U : float or None
        The weight of distance in the score, where one was used.
    generalist : {"pooled", "distilled"} or None
        The kind of the market's generalist, if the predictions use it.
    generalist_share : float
        Its share of the market's part of the predictions.
    predictor : Predictor
    """

    __module__ = "anchorware"  # so that a pickle names the class as users do

    method: str
    table: pd.DataFrame
    predictor: Predictor
    U: float | None
    examined: pd.DataFrame
    skipped: dict[str, str]
    models_run: int
    specs_read: int
    _loss: str
    _market_size: int
    columns: pd.DataFrame | None = None
    left_out: int = 0
    verdict: str | None = None
    generalist: str | None = None
    generalist_share: float = 0.0
    _shares: Any = None  # each learnware's share of each row
    _local_kind: str = ""
    _is_checked: bool = False

    # These two may need a model with no market, so they wait until they are read.
    @cached_property
    def estimates(self) -> pd.DataFrame | None:
        return getattr(self.predictor.validation, "estimates", None)

    @cached_property
    def experts(self) -> pd.DataFrame | None:
        return getattr(self.predictor.validation, "experts", None)

    @property
    def classes_(self) -> Array:
        """The labels of `predict_proba`'s columns, which are your classes and the chosen models'.

        They are sorted.
        """
        return self.predictor.classes_

    def predict(self, X: Any) -> Array:
        """The prediction for each row of `X`. Labels are spelled as they were given."""
        return self.predictor.predict(X)

    def predict_proba(self, X: Any) -> Array:
        """For classification, a probability for each row of `X` and each of `classes_`."""
        return self.predictor.predict_proba(X)

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """For regression, the intervals of the rows `X` at this `level`; see `Predictor`."""
        return self.predictor.predict_interval(X, level)

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """For regression, these `quantiles` of the target of each row of `X`; see `Predictor`."""
        return self.predictor.predict_quantiles(X, quantiles)

    def explain(self, X: Any, label: Any = None) -> pd.DataFrame:
        """The parts of the predictions for `X`, or of the chance of `label`; see `Predictor`."""
        return self.predictor.explain(X, label)

    def suggest(self, X_pool: Any, n: int = 10) -> Array:
        """The positions of `n` rows of `X_pool` to label; see `Predictor`."""
        return self.predictor.suggest(X_pool, n)

    def plot(self) -> Any:
        """Draw the chosen learnwares, and return the matplotlib figure."""
        table = self.table.head(_MOST_SHOWN)
        names = [plain_label(name) for name in table["name"]]
        has_both = self._is_checked and bool(names)
        figure, axes = new_figure((8, 3.2), width_ratios=(2, 1) if has_both else (1,))
        figure.get_layout_engine().set(wspace=0.08)
        if self.verdict is None:
            _draw_scores(axes[0], table, names, self.U, self._loss)
        elif names:
            _draw_shares(axes[0], self._shares[:_MOST_SHOWN], names)
        if self._is_checked:
            _draw_estimates(axes[-1], self.estimates, self.verdict, self._loss)
        return figure

    def __getstate__(self) -> dict[str, Any]:
        return as_state(vars(self) | {"estimates": self.estimates, "experts": self.experts})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(result_from(state))

    def __repr__(self) -> str:
        if self.table.empty:
            return "\n".join(self._summary())
        body = _shown(self.table).to_string(index=False, float_format=three_digits)
        return "\n".join([*self._summary(), body, *_rest(self.table)])

    def _repr_html_(self) -> str:
        first, *others = map(escape, self._summary())
        body = _shown(self.table).to_html(index=False, float_format=three_digits, border=0)
        text = "<br>".join([f"<strong>{first}</strong>", *others])
        rest = "".join(f"<p>{line}</p>" for line in _rest(self.table))
        return as_plain_html(f"<p>{text}</p>{body if len(self.table) else ''}{rest}")

    def _summary(self) -> list[str]:
        lines = self._headline()
        tried = len(self.examined) + len(self.skipped)
        lines.append(
            f"Ran {tried:,} of {counted(self._market_size, 'model')}"
            f"{' and the generalist,' if self.models_run > tried else ''} "
            f"and read {counted(self.specs_read, 'specification')}."
        )
        lines += _of_columns(self.columns, self.left_out)
        return lines + [f"Skipped: {error}" for error in self.skipped.values()]

    def _headline(self) -> list[str]:
        if self.estimates is None or self.experts is None:
            return [f"Search by {self.method}: {counted(len(self.table), 'learnware')} chosen."]
        found, alone = (
            "too few labels"
            if np.isnan(row[0])
            else "{} ({} to {})".format(*map(three_digits, row))
            for row in self.estimates.to_numpy()
        )
        checked = (
            f"Estimated {self._loss} loss, with 90% interval: {found}; training locally: {alone}."
        )
        if not self._is_checked:
            checked = (
                "With no labels, nothing has checked these predictions, and their loss is unknown."
            )
        return [f"Verdict: {self.verdict}. {self._sources(self.experts)}", checked]

    def _sources(self, experts: pd.DataFrame) -> str:
        """Who makes how much of the prediction, in percentages that add up to 100."""
        local, weight = f"a local {self._local_kind} model", experts.loc["local", "weight"]
        if weight == 1:
            return f"No learnware helped enough, so the predictions come from {local}."
        chosen, of_local = counted(len(self.table), "learnware"), round(100 * weight)
        of_generalist = round((100 - of_local) * self.generalist_share)
        percentages = {
            f"the {self.generalist} generalist": of_generalist,
            chosen: 100 - of_local - of_generalist,
            local: of_local,
        }
        *first, last = (f"{n}% from {who}" for who, n in percentages.items() if n or who == chosen)
        if not first:
            return f"The predictions come from {chosen}."
        return f"The predictions come {', '.join(first)}{',' * (len(first) > 1)} and {last}."


def _of_columns(columns: pd.DataFrame | None, left_out: int) -> list[str]:
    """A line on what became of each column, or none if all were matched or unused."""
    if columns is None or columns["use"].isin([MATCHED, UNUSED]).all():
        return []
    names = columns["yours"].where(columns["yours"].notna(), columns["market"]).map(str)
    parts = [
        f"{use}: {', '.join(some[:_MOST_SHOWN])}{' and more' if len(some) > _MOST_SHOWN else ''}"
        for use, some in names.groupby(columns["use"], sort=False)
    ]
    without = f" That leaves out {counted(left_out, 'learnware')}." if left_out else ""
    return [f"Columns {'; '.join(parts)}.{without}"]


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    shown = table.head(_MOST_SHOWN)
    if "makes" in shown:
        shown = shown.drop(columns="share").assign(makes=shown["makes"].map("{:.1%}".format))
    if len(shown) and shown["loss"].isna().all():  # there are no labels
        return shown.drop(columns=["rows", "loss_where_used", "loss"])
    return shown.assign(rows=shown["rows"].map(len)) if "rows" in shown else shown


def _rest(table: pd.DataFrame) -> list[str]:
    return [f"All {len(table)} are in .table."] if len(table) > _MOST_SHOWN else []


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
    axis.set(xlabel="your rows, grouped by their main learnware", ylabel="learnware")
    axis.grid(False)
    axis.figure.colorbar(image, label="weight in the mixture")


def _draw_estimates(axis: Any, estimates: Any, verdict: str | None, loss: str) -> None:
    middle, low, high = estimates.to_numpy().T
    axis.errorbar(
        ["found", "local"], middle, [middle - low, high - middle], fmt="o", color=BLUE, capsize=4
    )
    axis.set(
        xlim=(-0.5, 1.5),
        xlabel="predictor",
        ylabel=f"{loss} loss, 90% interval",
        title=verdict,
    )
    axis.set_ylim(bottom=0)

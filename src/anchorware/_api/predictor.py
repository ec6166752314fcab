"""The predictor: a fitted site behind the calls that users make. It needs no market."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._data import Classes, Dataset, as_pandas, check_target, warn_if_reordered
from .._gp import most_informative
from .._io import as_state, attributes_but, load_predictor, predictor_from, register, save_predictor
from .._model import Failures, warn_of_failures
from .._select import SiteModel, Validation, rows_to_predict, updated
from .._util import Array, blocks, check_count, check_number, one_thread
from .drift import RECENT_ROWS, Checked, check_classes, check_numbers

# A block has _BLOCK_ROWS rows, or fewer if its models' outputs would exceed _BLOCK_NUMBERS.
_BLOCK_ROWS, _BLOCK_NUMBERS = 20_000, 1_000_000
# The work of choosing rows grows with the square of their number, so a sample is compared.
_MOST_COMPARED, _MOST_CHOSEN = 1000, 200
# The expected error is an average over the quantiles at these probabilities.
_PERCENTILES = np.linspace(0.005, 0.995, 100).tolist()


class Predictor:
    """The fitted model that a search returns as `SearchResult.predictor`. It needs no market.

    Rows may be a table, an array, a dict for one row, or a list of dicts.

    Examples
    --------
    >>> found.predictor.save("site.predictor")  # doctest: +SKIP
    >>> Predictor.load("site.predictor").predict(X_new)  # doctest: +SKIP
    """

    __module__ = "anchorware"  # so that a pickle names the class as users do

    def __init__(self, model: Any) -> None:
        """`model` is a `SiteModel`, the paper's selector, or one of an earlier format."""
        self._model = model

    def save(self, path: str | PathLike[str], *, trust: bool = False) -> None:
        """Write one file at `path`, with the chosen models. `trust` is as in `Market.save`."""
        save_predictor(Path(path).expanduser(), self._model, trust)

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        trust: bool = False,
        embed: Mapping[Any, Any] | None = None,
    ) -> "Predictor":
        """Read the saved file at `path`. `trust` and `embed` are as in `Market.open`."""
        model = load_predictor(Path(path).expanduser(), trust)
        model.schema.attach(embed)
        return cls(model)

    @property
    def classes_(self) -> Array:
        """The labels of `predict_proba`'s columns."""
        if self._model.labels is None:
            raise AttributeError("A regression predictor has no classes.")
        return self._model.labels

    @property
    def columns(self) -> list[Hashable]:
        """The names of the columns that it predicts from, in the order that an array must have."""
        return list(self._model.schema.names)

    @property
    def validation(self) -> Validation | None:
        """How it did on its labelled rows. It is None for the paper's methods, and once stored."""
        summary = getattr(self._model, "summary", None)
        return summary and summary.validation

    def predict(self, X: Any) -> Array:
        """The prediction for each row of `X`. Labels are spelled as they were given."""
        if self._model.labels is None:
            return self._by_blocks(self._rows(X), self._model.outputs)[:, 0]

        def likeliest(rows: Dataset, failures: Failures) -> Array:
            return self._model.outputs(rows, failures, decide=True).argmax(axis=1)

        return self.classes_[self._by_blocks(self._rows(X), likeliest)]

    def predict_proba(self, X: Any) -> Array:
        """For classification, a probability for each row of `X` and each of `classes_`."""
        if self._model.labels is None:
            raise ValueError("predict_proba is for classification, and this task is regression.")
        outputs = self._by_blocks(self._rows(X), self._model.outputs)
        outputs /= outputs.sum(axis=1, keepdims=True)
        return outputs

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """For regression, the lower and upper prediction bound of each row of `X`, as (rows, 2).

        With a `level` of 0.9, about 90% of new rows have their target inside the interval, provided
        that they resemble the labelled rows.
        """
        if self._model.labels is not None:
            raise ValueError("predict_interval is for regression; use predict_proba for classes.")
        if not hasattr(self._model, "interval"):
            raise ValueError(
                "predict_interval needs a predictor from method='auto', and this one is from "
                "another method. Search again to get one."
            )
        if not 0 < check_number(level, "level") < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
        return self._by_blocks(self._rows(X), partial(self._model.interval, level=level))

    def predict_quantiles(self, X: Any, quantiles: Any) -> Array:
        """For regression, these `quantiles` of the target of each row of `X`.

        The result has the shape (rows, quantiles). The target is at or under the 0.95 quantile in
        about 95% of rows. For demand, that is the stock that is enough 19 times in 20.
        """
        if self._model.labels is not None:
            raise ValueError("predict_quantiles is for regression; use predict_proba for classes.")
        model, probabilities = self._site("predict_quantiles"), np.ravel(quantiles)
        is_number = probabilities.dtype.kind == "f" and len(probabilities)
        if not (is_number and ((probabilities > 0) & (probabilities < 1)).all()):
            raise ValueError(
                f"quantiles must lie between 0 and 1, such as [0.5, 0.95]; got {quantiles!r}."
            )
        quantiles_of = partial(model.at_quantiles, probabilities=probabilities.tolist())
        return self._by_blocks(self._rows(X), quantiles_of)

    def expected_error(self, X: Any) -> float:
        """For regression, the root mean squared error that it expects on the rows `X`."""
        if self._model.labels is not None:
            raise ValueError("expected_error is for regression; use predict_proba for classes.")
        rows = self._rows(X)
        return self._expected_error(
            rows, self._by_blocks(rows, self._site("expected_error").outputs)
        )

    def explain(self, X: Any, label: Any = None) -> pd.DataFrame:
        """Split the prediction for each row of `X` into three columns, which add up to it.

        `market` is what the market expects for that row. `level` is how far the site's labels lie
        from the market's predictions on average. `labels` is the rest of the correction that was
        learned from the site's labels. For a known site, `market` includes the site's own models.

        For classification, the columns add up to the probability of the class `label`. With two
        classes, the default is the second. With more, it is each row's likeliest class.
        """
        X = as_pandas(X)
        parts = self._by_blocks(self._rows(X), self._site("explain").stages)
        columns = parts[:, -1].argmax(axis=1) if parts.shape[2] > 2 else parts.shape[2] - 1
        if label is not None:
            classes = self._model.classes or Classes([])
            if (columns := classes.columns([label])[0]) < 0:
                known = classes.labels.tolist()
                raise ValueError(f"The label {label!r} is not one of the classes {known}.")
        steps = np.diff(parts[np.arange(len(parts)), :, columns], prepend=0.0)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(steps, index, ["market", "level", "labels"])

    def suggest(self, X_pool: Any, n: int = 10) -> Array:
        """The positions of the `n` rows of `X_pool` that are most worth labelling, best first.

        Their labels are expected to improve the predictions on the whole pool the most. That helps
        where a site differs much from its market. On many tables, random rows do just as well.

        Rows that the predictor already has as labels are not suggested, so there may be fewer than
        `n`. When you search with the chosen rows, pass the pool as `X_unlabelled`, so that the
        estimated loss is the pool's.
        """
        model, n, rows = self._site("suggest"), check_count(n, "n"), self._rows(X_pool)
        order, failures = np.random.default_rng(0).permutation(len(rows)), Failures()
        if not len(order := order[~rows.are_among(model.data)[order]]):
            return order
        n_compared = int(_MOST_COMPARED / len(model.process.mode) ** 0.5)
        some = rows.take(compared := np.sort(order[:n_compared]))
        with one_thread():
            design, count = model.design(some, failures), min(n, len(some), _MOST_CHOSEN)
            chosen = compared[
                most_informative(model.process, design, count, some.fact("exposure", 1.0))
            ]
        warn_of_failures(failures, len(some))
        return np.append(chosen, order[~np.isin(order, chosen)])[:n]

    def update(
        self,
        X: Any,
        y: Any,
        time: Any = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        X_unlabelled: Any = None,
    ) -> "Predictor":
        """A new predictor that has learned from the rows `X` and their labels `y` too.

        This predictor does not change. The new one keeps the models that the search chose, and fits
        all else again to the old and the new labels. Like a search, it starts to read any other
        column of X that explains its errors.

        `time`, `groups`, `sample_weight` and `X_unlabelled` are as in `Market.search`. If the rows
        have times, older labels count for less. A row to predict that has no time is then assumed
        to come after the labelled rows. A group that the earlier labels had too is recognised
        by its name.
        """
        passed = {"time": time, "groups": groups, "sample_weight": sample_weight}
        with one_thread():
            return Predictor(updated(self._site("update"), X, y, passed, X_unlabelled))

    def check(self, X: Any, y: Any) -> Checked:
        """Compare the predictions for the rows `X` with their true targets `y`.

        Check new labels before you `update` with them, since rows that a predictor has learned
        from look easier than they are. If the rows have a time or a date, the most recent ones are
        also checked separately for drift. Rows whose target is missing are left out.
        """
        model, rows = self._site("check"), self._rows(X := as_pandas(X))
        warn_if_reordered(X, y, "y")
        if np.ndim(y) and len(y) == len(rows):
            if not (
                has_arrived := pd.notna(np.asarray(y, object)).reshape(len(rows), -1)[:, 0]
            ).any():
                raise ValueError("y is missing in every row, so there is nothing to check.")
            if not has_arrived.all():
                rows, y = rows.take(has_arrived), pd.DataFrame(y)[has_arrived].infer_objects()
        y = check_target(y, len(rows), "regression" if model.classes is None else "classification")
        time = model.features.time(rows)
        if model.schema.dates and not np.ptp(np.nan_to_num(time)):
            time = rows.X[:, model.schema.dates[0]]
        order = np.argsort(time, kind="stable")
        rows, y = rows.take(order), y[order]
        outputs = self._by_blocks(rows, model.outputs)
        if model.classes is not None:
            classes = Classes.joined(y, self.classes_)
            probabilities = classes.spread(outputs, self.classes_)
            return check_classes(classes.one_hot(y), probabilities, classes.labels)
        ends = self._by_blocks(rows, partial(model.interval, level=0.9))
        n_recent = RECENT_ROWS if np.ptp(time) > 0 else 0
        return check_numbers(y, outputs[:, 0], ends, self._expected_error(rows, outputs), n_recent)

    def __getstate__(self) -> dict[str, Any]:
        return as_state(self._model) | {"attributes": attributes_but(self, "_model")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        model, attributes = predictor_from(state)
        vars(self).update(attributes, _model=model)

    def _site(self, call: str) -> SiteModel:
        if not isinstance(self._model, SiteModel):
            raise ValueError(
                f"{call} needs a predictor from method='auto'. This one is from another method, "
                "or was saved in format version 1 or 2. Search again to get one."
            )
        return self._model

    def _rows(self, X: Any) -> Dataset:
        return rows_to_predict(self._model, X)

    def _expected_error(self, rows: Dataset, predicted: Array) -> float:
        quantiles = self._by_blocks(
            rows, partial(self._model.at_quantiles, probabilities=_PERCENTILES)
        )
        return float(np.sqrt(np.mean((quantiles - predicted) ** 2)))

    def _by_blocks(self, rows: Dataset, answer: Callable[[Dataset, Failures], Array]) -> Array:
        """The answers for all rows, in the user's unit. Blocks keep the models' outputs small."""
        per_row = (1 + self._model.n_models) * len(self._model.classes or [0])
        results, failures = np.empty(0), Failures()
        with one_thread():
            for block in blocks(len(rows), min(_BLOCK_ROWS, 1 + _BLOCK_NUMBERS // per_row)):
                answered = answer(rows.take(block), failures)
                if not block.start:
                    results = np.empty((len(rows), *answered.shape[1:]), answered.dtype)
                results[block] = answered
        warn_of_failures(failures, len(rows))
        if "exposure" in rows.facts:
            results *= rows.facts["exposure"].reshape(-1, *[1] * (results.ndim - 1))
        return results


def model_of(predictor: Predictor) -> Any:
    return predictor._model


register(Predictor, model_of)

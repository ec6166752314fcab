"""A helper beside the Gaussian process: the user's own estimator, or else boosted trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data import Classes, Dataset, as_targets
from .._gp import Design
from .._model import External, Failures, Input, Model, answers, local_trees, note_failure, strictly
from .._util import Array, warn
from .cross_validation import CrossValidation

# Trees give probabilities of exactly 0, so this share of each row is spread over all classes.
_DOUBT = 0.005
_MORE_DEVIATIONS = 2.0
# Cross-validating a helper takes _ROWS_FOR_HELPER labels. Beside a market that helps, trees add
# nothing until there are _ROWS_FOR_TREES, so with fewer they are not worth their time.
_ROWS_FOR_HELPER, _ROWS_FOR_TREES = 5, 200


@dataclass(frozen=True)
class Helper:
    """A fitted local model. It reads the rows' table if `reads_table`, else `helper_columns`.

    Its predictions stay within `limits`. A predictor of an earlier format may have several
    helpers, each with its `share`.
    """

    model: Model
    reads_table: bool
    limits: tuple[float, float]
    share: float = 1.0

    @classmethod
    def fit(
        cls,
        estimator: Any,
        reads_table: bool,
        data: Dataset,
        columns: Array,
        classes: Classes | None,
        seed: int,
    ) -> "Helper":
        """A clone of the user's estimator or, with None, trees."""
        targets = as_targets(data.y, classes)
        # Outputs are limited, since a linear model on a date would extrapolate without bound.
        reach = float(np.ptp(targets))
        limits = float(targets.min()) - reach, float(targets.max()) + reach
        if estimator is None or (classes is not None and not np.ptp(targets, axis=0).any()):
            return cls(local_trees(columns, targets, classes, seed, data.weights), False, limits)

        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        takes_weights = data.weights is not None and has_fit_parameter(estimator, "sample_weight")
        options = {"sample_weight": data.weights} if takes_weights else {}
        X, inputs = data.given if reads_table else columns.copy(), None
        if reads_table and data.schema.named:
            inputs = tuple(Input(name, name, dtype) for name, dtype in data.frame.dtypes.items())
        y = targets[:, 0].copy() if classes is None else classes.labels[targets.argmax(axis=1)]
        fitted = clone(estimator).fit(X, y, **options)
        labels = () if classes is None else tuple(getattr(fitted, "classes_", Classes(y).labels))
        return cls(External(fitted, labels, inputs), reads_table, limits)

    def rows(self, data: Dataset, columns: Array) -> Dataset:
        return data if self.reads_table else Dataset.of_numbers(columns)

    def held_back(self, outputs: Array, classes: Classes | None) -> Array:
        if classes is None:
            return outputs.clip(*self.limits)
        return (1 - _DOUBT) * outputs + _DOUBT / len(classes)


def helper_columns(design: Design) -> Array:
    """The process's standardised columns, with more of their tails, which trees can use."""
    return design.columns + design.beyond.clip(-_MORE_DEVIATIONS, _MORE_DEVIATIONS)


def toward_helpers(
    main: Array,
    helpers: Sequence[Helper],
    data: Dataset,
    columns: Array,
    classes: Classes | None,
    failures: Failures,
) -> Array:
    """The step from the `main` outputs to the helpers' blend. It is 0 where a helper fails."""
    step = np.zeros(main.shape)
    for helper in helpers:
        outputs, cause = answers(helper.model, helper.rows(data, columns), classes)
        note_failure(failures, "local", outputs, cause)
        step += helper.share * np.nan_to_num(helper.held_back(outputs, classes) - main)
    return step


class Candidate(NamedTuple):
    """A helper's `outputs` on the held-out rows, and a function to `fit` it to all the labels."""

    name: str
    outputs: Array
    fit: Callable[[], Helper]


def cross_validated_helper(
    held_out: CrossValidation, classes: Classes | None, estimator: Any, is_mostly_local: bool
) -> Candidate | None:
    """The user's estimator or else trees, on the process's folds. None if neither is tried."""
    if len(held_out.distinct) < _ROWS_FOR_HELPER:
        if estimator is not None:
            needs = f"needs {_ROWS_FOR_HELPER} labelled rows or more"
            warn(
                "unused-option",
                f"The estimator passed as local {needs}, so it is not used.",
                option="local",
            )
        return None
    tried = partial(_tried, held_out, classes, estimator)
    if estimator is None:
        is_worth_it = is_mostly_local or len(held_out.targets) >= _ROWS_FOR_TREES
        return tried("lightgbm", False) if is_worth_it else None
    name = type(estimator).__name__
    try:
        return tried(name, True)
    except (TypeError, ValueError) as on_table:
        try:
            return tried(name, False)
        except (TypeError, ValueError):
            message = f"The {name} passed as local could not be fitted: {on_table}"
            raise ValueError(message) from on_table


def _tried(
    held_out: CrossValidation, classes: Classes | None, estimator: Any, name: str, reads_table: bool
) -> Candidate:
    data, outputs = held_out.data.labelled, np.empty(held_out.targets.shape)
    columns = helper_columns(held_out.rows)[: len(data)]

    def fit(rows: Array | slice = slice(None)) -> Helper:
        own = data.take(rows), columns[rows]
        return Helper.fit(estimator, reads_table, *own, classes, held_out.seed)

    for train, test in held_out.folds:
        helper = fit(train)
        rows = helper.rows(data.take(test), columns[test])
        outputs[test] = helper.held_back(strictly(helper.model, rows, classes), classes)
    return Candidate(name, outputs[held_out.tested], fit)

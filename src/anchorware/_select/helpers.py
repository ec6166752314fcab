"""Local models beside the process, weighted by cross-validation: trees, or the user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data import Classes, Dataset, Fold, as_targets
from .._gp import Design
from .._model import (
    KINDS,
    External,
    Failures,
    Input,
    Model,
    answers,
    fit_local,
    note_failure,
    strictly,
)
from .._util import Array
from .mixture_weights import convex_weights

# Trees give probabilities of exactly 0, so this share of each row is spread over all classes.
_DOUBT = 0.005
# A helper with less than this share is dropped, and so is a process with less.
_LEAST_SHARE = 0.1
_MORE_DEVIATIONS = 2.0


@dataclass(frozen=True)
class Helper:
    """A fitted local model. It reads the rows' table if `reads_table`, else `helper_columns`.

    Its predictions stay within `limits`, and it has this `share` among the helpers.
    """

    model: Model
    reads_table: bool
    limits: tuple[float, float]
    share: float = 1.0

    @classmethod
    def fit(
        cls,
        kind: Any,
        reads_table: bool,
        data: Dataset,
        columns: Array,
        classes: Classes | None,
        seed: int,
    ) -> "Helper":
        """A helper of one of KINDS, or from the user's estimator."""
        targets = as_targets(data.y, classes)
        # Outputs are limited, since a linear model on a date would extrapolate without bound.
        reach = float(np.ptp(targets))
        limits = float(targets.min()) - reach, float(targets.max()) + reach
        if isinstance(kind, str) or (classes is not None and not np.ptp(targets, axis=0).any()):
            return cls(
                fit_local(kind, columns, targets, classes, seed, data.weights), False, limits
            )

        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        takes_weights = data.weights is not None and has_fit_parameter(kind, "sample_weight")
        options = {"sample_weight": data.weights} if takes_weights else {}
        X, inputs = data.given if reads_table else columns.copy(), None
        if reads_table and data.schema.named:
            inputs = tuple(Input(name, name, dtype) for name, dtype in data.frame.dtypes.items())
        y = targets[:, 0].copy() if classes is None else classes.labels[targets.argmax(axis=1)]
        fitted = clone(kind).fit(X, y, **options)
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


def best_blend(
    estimator: Any,
    with_trees: bool,
    data: Dataset,
    columns: Array,
    classes: Classes | None,
    folds: Sequence[Fold],
    seed: int,
) -> tuple[Array, str, Callable[[], tuple[Helper, ...]]] | None:
    """The blend of the user's estimator and our KINDS that is best on the folds' test rows.

    Returns its outputs on those rows, the name of its main member, and a function that fits it to
    all the rows. None if there is nothing to try.
    """
    targets, tested = as_targets(data.y, classes), np.sort(np.hstack([test for _, test in folds]))

    def held_out(kind: Any, reads_table: bool) -> tuple[Any, bool, Array]:
        outputs = np.empty(targets.shape)
        for train, test in folds:
            helper = Helper.fit(kind, reads_table, data.take(train), columns[train], classes, seed)
            rows = helper.rows(data.take(test), columns[test])
            outputs[test] = helper.held_back(strictly(helper.model, rows, classes), classes)
        return kind, reads_table, outputs[tested]

    tried = [] if estimator is None else [_on_table_or_numbers(held_out, estimator)]
    tried += [held_out(kind, False) for kind in KINDS if with_trees and columns.shape[1]]
    if not tried:
        return None
    shares = convex_weights(np.array([outputs for *_, outputs in tried]), targets[tested])
    kept = np.flatnonzero(shares >= _LEAST_SHARE)
    tried, shares = [tried[at] for at in kept], shares[kept] / shares[kept].sum()

    def fit() -> tuple[Helper, ...]:
        return tuple(
            replace(Helper.fit(kind, reads_table, data, columns, classes, seed), share=float(share))
            for (kind, reads_table, _), share in zip(tried, shares, strict=True)
        )

    main = tried[shares.argmax()][0]
    name = main if isinstance(main, str) else type(main).__name__
    return np.tensordot(shares, [outputs for *_, outputs in tried], 1), name, fit


def _on_table_or_numbers(held_out: Callable[[Any, bool], Any], estimator: Any) -> Any:
    """Cross-validate the user's estimator on the table or, if it refuses that, on numbers."""
    try:
        return held_out(estimator, True)
    except (TypeError, ValueError) as on_table:
        try:
            return held_out(estimator, False)
        except (TypeError, ValueError):
            name = type(estimator).__name__
            raise ValueError(
                f"The {name} passed as local could not be fitted: {on_table}"
            ) from on_table


def helper_weight(main: Array, helper: Array, targets: Array) -> float:
    """The least-squares weight of the helper's held-out outputs, less half its standard error."""
    gap, errors = helper - main, targets - main
    size = (gap**2).sum()
    if not size:
        return 0.0
    weight = (gap * errors).sum() / size
    doubt = np.linalg.norm((gap * (errors - weight * gap)).sum(axis=1)) / size
    if weight < doubt:
        return 0.0
    return 1.0 if weight - doubt / 2 > 1 - _LEAST_SHARE else float(weight - doubt / 2)

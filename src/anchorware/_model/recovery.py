"""Running models that may fail on some rows. Their outputs on the other rows are kept."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from .._data import Classes, Dataset
from .._util import Array, counted, warn
from .protocol import NO_NUMBER, Model, ModelError, failure
from .wrappers import innermost

# A set of similar rows is given up once the first number of them have each failed alone, and all
# remaining rows after the second number of calls.
_PROBES, _MOST_CALLS = 6, 400
# By a model's name: the number of rows that it failed on, and the first cause.
Failures = dict[str, tuple[int, str]]


def answers(
    model: Model, data: Dataset, classes: Classes | None, decide: bool = False
) -> tuple[Array, str]:
    """A model's outputs, with NaN in the rows that it fails on, and the cause of any such."""
    try:
        return model.predict(data, classes, decide), NO_NUMBER
    except ModelError as error:
        cause = str(error)

    outputs = np.full((len(data), 1 if classes is None else len(classes)), np.nan)
    calls_left = _MOST_CALLS

    def works(positions: Array) -> bool:
        nonlocal calls_left
        calls_left -= 1
        with suppress(ModelError):
            outputs[positions] = model.predict(data.take(positions), classes, decide)
            return True
        return False

    failing = []
    for alike in _like_rows(model, data):
        probes = np.unique(alike[np.linspace(0, len(alike) - 1, _PROBES).astype(int)])[:, None]
        if calls_left > 0 and not works(alike) and len(alike) > 1 and any(map(works, probes)):
            failing.append(alike)
    while failing and calls_left > 0:
        halves = np.array_split(failing.pop(0), 2)
        failing += [half for half in halves if not works(half) and len(half) > 1]
    return outputs, cause


def _like_rows(model: Model, data: Dataset) -> list[Array]:
    """Row positions, grouped by their missing cells and unknown categories, largest group first."""
    traits = [data.frame.isna().to_numpy()]
    for each in getattr(innermost(model), "inputs", None) or ():
        if each.values and each.name in data.frame:
            cells = data.frame[each.name]
            traits.append(np.where(cells.isin(each.values), -1, pd.factorize(cells)[0]))
    kinds = np.unique(np.column_stack(traits), axis=0, return_inverse=True)[1].ravel()
    order, ends = np.argsort(kinds, kind="stable"), np.cumsum(np.bincount(kinds))
    return sorted(np.split(order, ends[:-1]), key=len, reverse=True)


def stand_ins(model: Model, data: Dataset, classes: Classes | None, decide: bool) -> Array:
    """Substitute outputs for failed rows: those on the nearest ordinary row, or on the mean row."""

    def near(X: Array) -> Array:
        rows = Dataset.near(data.schema, data.schema.ordinary(X))
        return answers(model, rows, classes, decide)[0]

    outputs = near(data.X)
    if (is_lacking := np.isnan(outputs[:, 0])).any():
        outputs[is_lacking] = near(np.zeros((1, data.schema.width)))
    return outputs


def run_all(
    names: Sequence[str],
    models: Sequence[Model],
    data: Dataset,
    classes: Classes | None,
    decide: bool,
    failures: Failures,
) -> Array:
    """Outputs as (models, rows, columns), with NaN where a model fails and another does not."""
    said = [answers(model, data, classes, decide) for model in models]
    for name, (own, cause) in zip(names, said, strict=True):
        note_failure(failures, name, own, cause)
    outputs = np.array([own for own, _ in said])
    if len(unserved := np.flatnonzero(np.isnan(outputs[..., 0]).all(axis=0))):
        for model, own in zip(models, outputs, strict=True):
            own[unserved] = stand_ins(model, data.take(unserved), classes, decide)
        if np.isnan(outputs[..., 0]).all(axis=0).any():
            raise failure(names[0], said[0][1])
    return outputs


def note_failure(failures: Failures, name: str, outputs: Array, cause: str) -> None:
    if count := int(np.isnan(outputs[:, 0]).sum()):
        before, first_cause = failures.get(name, (0, cause))
        failures[name] = before + count, first_cause


def warn_of_failures(failures: Failures, n_rows: int) -> None:
    told = []
    for name, (count, cause) in failures.items():
        first_line = cause.strip().partition("\n")[0].rstrip(".")
        told.append(f"{name!r} failed on {count:,} of {counted(n_rows, 'row')} ({first_line})")
    if told:
        warn(
            "failed-rows",
            f"The model of {'; '.join(told)}. The other models predict those rows. If all fail on "
            "a row, it is predicted like the nearest row that has no unusual value.",
            models=list(failures),
        )

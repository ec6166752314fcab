"""A row's target: checking it, and the order of its classes.

Targets and model outputs are matrices with one row per example: one column for regression, and
one per class for classification. The same losses and mixing code then serve both tasks.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from .._util import Array, check_choice, warn
from .frames import as_pandas, in_type_of, matches

TASKS = ("classification", "regression")


def loss_name(loss: str | None, task: str) -> str:
    """The loss asked for, or the task's default."""
    choices = ("zero-one", "log", "brier") if task == "classification" else ("squared", "absolute")
    if loss is None:
        return choices[0]
    return check_choice(loss, f"The loss for {task}", choices)


def as_vector(values: Any, n_rows: int, what: str) -> pd.Series:
    """The values as a Series, checked to have one for each row and none missing or infinite."""
    values = as_pandas(values)
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        values = pd.DataFrame(values).iloc[:, 0]
    if np.ndim(values) != 1:
        raise ValueError(f"{what} must be one column, but its shape is {np.shape(values)}.")
    series = pd.Series(values)
    if len(series) != n_rows:
        raise ValueError(f"{what} has {len(series)} values for {n_rows} rows.")
    bad = (series.isna() | series.isin([np.inf, -np.inf])).to_numpy()
    if bad.any():
        raise ValueError(
            f"{what} is missing or not finite in {bad.sum()} of {n_rows} rows, "
            f"first in row {series.index[bad.argmax()]}."
        )
    return series


def warn_if_reordered(X: Any, values: Any, what: str) -> None:
    """Warn if `values` has the index of X in another order, since rows are paired by position."""
    if not isinstance(X, pd.DataFrame) or not isinstance(values, pd.Series | pd.DataFrame):
        return
    rows, own = X.index, values.index
    if len(rows) == len(own) and not rows.equals(own) and set(rows) == set(own):
        warn(
            "reordered-rows",
            f"{what} has the same index as X in another order, and their rows are paired by "
            f"position. Pass {what}.loc[X.index] to pair them by index, or {what}.to_numpy() if "
            "all is well.",
        )


def check_target(y: Any, n_rows: int, task: str, what: str = "y") -> Array:
    values = as_vector(y, n_rows, what)
    if task == "classification":
        if values.dtype.kind == "f" and (values % 1 != 0).any() and values.nunique() > 20:
            raise ValueError(f"{what} is continuous, but the task is classification.")
        return values.to_numpy()
    try:
        numbers = values.to_numpy(dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold numbers for regression: {error}") from error
    return as_vector(numbers, n_rows, what).to_numpy()  # text such as "nan" shows only now


class Classes:
    """Class labels in sorted order, and the column that each one has."""

    def __init__(self, labels: Iterable[Any]) -> None:
        distinct = list(dict.fromkeys(labels))
        try:
            distinct.sort()
        except TypeError:
            distinct.sort(key=str)
        self.labels: Array = pd.Series(distinct).to_numpy()
        self._columns = {label: column for column, label in enumerate(distinct)}

    @classmethod
    def joined(cls, users: Iterable[Any], markets: Iterable[Any]) -> "Classes":
        """The union of a user's and a market's labels. A shared one has the user's spelling."""
        users, markets = list(dict.fromkeys(users)), list(dict.fromkeys(markets))
        exact = set(users) & set(markets)
        respelled = matches(markets, [label for label in users if label not in exact])
        # Two labels that the market tells apart must not become one.
        claims = Counter(respelled.values())
        respelled = {theirs: ours for theirs, ours in respelled.items() if claims[ours] == 1}
        others = [label for label in markets if label not in respelled]
        if any(isinstance(a, str) != isinstance(b, str) for a, b in respelled.items()):
            others = [label if label in exact else in_type_of(label, users[0]) for label in others]
        return cls([*users, *others])

    def __len__(self) -> int:
        return len(self.labels)

    def columns(self, labels: Iterable[Any]) -> Array:
        """The column of each label, or -1 for one that is not among the classes."""
        labels = list(labels)
        given = set(labels)
        free = [label for label in self._columns if label not in given]
        respelled = matches(given - self._columns.keys(), free)
        columns = self._columns | {own: self._columns[ours] for own, ours in respelled.items()}
        return np.array([columns.get(label, -1) for label in labels], dtype=int)

    def spread(self, probabilities: Array, labels: Iterable[Any]) -> Array:
        """Widen probabilities from a column for each of `labels` to one for each class."""
        wide = np.zeros((len(probabilities), len(self)))
        wide[:, self.columns(labels)] = probabilities
        return wide

    def drawn(self, chances: Array, rng: np.random.Generator) -> Array:
        """A random label for each row, with a probability in proportion to its `chances`."""
        totals = chances.cumsum(axis=1)
        return self.labels[(totals >= totals[:, -1:] * rng.random((len(totals), 1))).argmax(axis=1)]

    def one_hot(self, labels: Iterable[Any]) -> Array:
        """The labels as one-hot rows. An unknown label gets equal probabilities."""
        columns = self.columns(labels)[:, None]
        return np.where(columns < 0, 1 / len(self), columns == np.arange(len(self)))


def as_targets(y: Array, classes: Classes | None) -> Array:
    return y[:, None] if classes is None else classes.one_hot(y)

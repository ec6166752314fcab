"""What cross-validation says of a fitted predictor."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from .._util import Array


@dataclass(frozen=True, eq=False)
class Validation:
    """How a predictor did on its labelled rows, each predicted while it was held out.

    The arrays have one row for each of `rows`. They have one column for regression, in the target's
    unit, and otherwise one for each of `classes`.

    Attributes
    ----------
    verdict, estimates, experts
        As in `SearchResult`.
    loss : str
        The name of the loss that `estimates` and `experts` give.
    local_kind : str
        The kind of the local model, such as "Gaussian process" or "lightgbm".
    n_labels : int
        How many labelled rows the predictor has learned from.
    rows : array
        The positions of the held-out rows among those. With a time, the first are never held out.
    classes : list
    targets, predictions : array
        What was true, and what the predictor said.
    local, constant : array
        What the local model said, and what the average of the other labels would have.
    intervals : array or None
        For regression, the lower and upper bound of each row's 90% interval.
    hardness : float
        How many times larger a loss is expected on the unlabelled rows than on these.
    """

    __module__ = "anchorware"  # so that a pickle names the class as users do

    verdict: str
    estimates: pd.DataFrame
    experts: pd.DataFrame
    loss: str
    local_kind: str
    n_labels: int
    rows: Array
    classes: list[Any]
    targets: Array
    predictions: Array
    local: Array
    constant: Array
    intervals: Array | None
    hardness: float

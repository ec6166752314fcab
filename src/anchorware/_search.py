"""The deploying stage: check a request, identify learnwares, and set up their reuse."""

import warnings
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ._arrays import Array, check_choice, check_count, check_number, sample_rows
from ._auto import AutoSearch
from ._blend import Blend
from ._candidates import Scout, default_budget
from ._certified import certified
from ._identify import Criterion, Keep, descend
from ._predictor import Predictor
from ._result import SearchResult
from ._score import Examination
from ._selector import Selector
from ._targets import as_vector
from ._wording import counted

_DEFAULT_K, _DEFAULT_OPEN = 6, 3
_MOST_UNLABELLED = 2000

# The options that each method reads. Any other draws a warning.
_OPTIONS = {
    "auto": {"X_unlabelled", "budget", "groups", "time"},
    "anchor": {"k", "U", "threshold", "n_open"},
    "anchors-only": {"k", "U", "threshold"},
    "one-best": {"n_open"},
    "traversal": {"k", "U", "threshold"},
    "certified": {"k", "U", "threshold"},
    "validate": {"k", "threshold"},
}


@dataclass(frozen=True)
class Request:
    """The arguments of `Market.search`, checked."""

    method: str
    k: int | None = None
    U: float | None = None
    threshold: float | None = None
    n_open: int | None = None
    X_unlabelled: Any = None
    budget: int | None = None
    groups: Any = None
    time: Any = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice(self.method, "method", _OPTIONS)
        for option, value in dict(vars(self)).items():
            takers = [method for method, options in _OPTIONS.items() if option in options]
            if value is not None and takers and self.method not in takers:
                warnings.warn(
                    f"method={self.method!r} does not use {option}; these do: {', '.join(takers)}.",
                    stacklevel=4,
                )
                object.__setattr__(self, option, None)
        for option in ("k", "n_open", "budget"):
            if getattr(self, option) is not None:
                check_count(getattr(self, option), option)
        if self.groups is not None and self.time is not None:
            raise ValueError(
                "Give groups or time, not both: rows of one time already stay together."
            )
        if self.U is not None:
            check_number(self.U, "U", allow_zero=True)
        if self.threshold is not None and (
            not isinstance(self.threshold, Real) or np.isnan(self.threshold)
        ):
            raise ValueError(f"threshold must be a number; got {self.threshold!r}.")

    def keep(self, asked: int | None, default: int) -> Keep:
        return Keep(asked or (default if self.threshold is None else None), self.threshold)


def identify(exam: Examination, request: Request) -> tuple[list[str], float | None]:
    """The learnwares that one of the paper's methods keeps, best first, and the U it used."""
    method, root = request.method, exam.store.root
    if method == "one-best":
        met = descend(root, exam.mean_loss, request.keep(request.n_open, 1))
        return Keep(1).of(met, exam.mean_loss), None
    keep = request.keep(request.k, _DEFAULT_K)
    if method == "validate":
        return keep.of(exam.store.names(), exam.mean_loss), None
    U = exam.balanced_U() if request.U is None else request.U
    score: Criterion = partial(exam.score, U=U)
    if method == "traversal":
        return keep.of(exam.store.names(), score), U
    if method == "certified":
        return certified(exam, U, keep), U
    if method == "anchors-only":
        return keep.of((node.anchor for node in root.children), score), U
    return keep.of(descend(root, score, request.keep(request.n_open, _DEFAULT_OPEN)), score), U


def search(exam: Examination, request: Request) -> SearchResult:
    encoder, outcome, U = exam.space.encoder, None, None
    reuser: Selector | Blend
    if request.method == "auto":
        outcome = _auto_search(exam, request).run()
        table, reuser = outcome.table, outcome.blend
    else:
        names, U = identify(exam, request)
        specs = [exam.spec(name) for name in names]
        table = exam.table(names, U)
        reuser = Selector.of(specs, encoder, route=exam.classes is not None, seed=request.seed)
    if exam.skipped:
        first = next(iter(exam.skipped.values()))
        failing = counted(len(exam.skipped), "failing model")
        warnings.warn(f"Skipped {failing}. {first}", stacklevel=3)
    predictor = Predictor._of(exam, table["name"], reuser)
    return SearchResult(request.method, exam, table, predictor, U, outcome)


def _auto_search(exam: Examination, request: Request) -> AutoSearch:
    def codes(values: Any, what: str) -> Array | None:
        if values is None:
            return None
        return pd.factorize(as_vector(values, len(exam.rows), what), sort=what == "time")[0]

    unlabelled = None
    if request.X_unlabelled is not None:
        encoded = exam.space.encoder.rows(request.X_unlabelled, "X_unlabelled").encoded
        unlabelled = sample_rows(encoded, _MOST_UNLABELLED, request.seed)
    budget = request.budget or default_budget(len(exam.store))
    groups, time = codes(request.groups, "groups"), codes(request.time, "time")
    return AutoSearch(Scout(exam, unlabelled, budget), groups, time, request.seed)

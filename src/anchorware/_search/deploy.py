"""The deploying stage: identify learnwares for a request, and set up their reuse."""

import warnings
from typing import Any

import pandas as pd

from .._encoding import as_vector
from .._reuse import Selector
from .._util import Array, counted, sample_rows
from .auto import AutoSearch
from .candidates import Scout, default_budget
from .identify import identify
from .predictor import Predictor
from .request import Request
from .result import SearchResult
from .score import Examination

_MOST_UNLABELLED = 2000


def search(exam: Examination, request: Request) -> SearchResult:
    by_method = _default_search if request.method == "auto" else _papers_search
    found = by_method(exam, request)
    if exam.skipped:
        first = next(iter(exam.skipped.values()))
        failing = counted(len(exam.skipped), "failing model")
        warnings.warn(f"Skipped {failing}. {first}", stacklevel=3)
    return found


def _papers_search(exam: Examination, request: Request) -> SearchResult:
    chosen = identify(exam, request)
    specs = [exam.spec(name) for name in chosen.names]
    selector = Selector.of(specs, exam.space.encoder, route=exam.space.classify, seed=request.seed)
    table = exam.table(chosen.names, chosen.U)
    predictor = Predictor._of(exam, chosen.names, selector)
    return SearchResult._of(request.method, exam, table, predictor, U=chosen.U)


def _default_search(exam: Examination, request: Request) -> SearchResult:
    def codes(values: Any, what: str) -> Array | None:
        if values is None:
            return None
        return pd.factorize(as_vector(values, len(exam.rows), what), sort=what == "time")[0]

    unlabelled = None
    if request.X_unlabelled is not None:
        encoded = exam.space.encoder.rows(request.X_unlabelled, "X_unlabelled").encoded
        unlabelled = sample_rows(encoded, _MOST_UNLABELLED, request.seed)
    groups, time = codes(request.groups, "groups"), codes(request.time, "time")
    scout = Scout(exam, unlabelled, request.budget or default_budget(len(exam.store)))
    scout.explore()
    outcome = AutoSearch(scout, groups, time, request.seed).run()
    predictor = Predictor._of(exam, outcome.table["name"], outcome.blend)
    return SearchResult._of(request.method, exam, outcome.table, predictor, outcome=outcome)

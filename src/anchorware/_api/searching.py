"""A search by any method, from a view of the market to its result."""

from collections.abc import Mapping
from typing import Any

from .._select import (
    PAPERS_METHODS,
    Scorer,
    View,
    default_search,
    identify,
    name_of,
    reused,
    warn_of_problems,
)
from .market_view import chosen_by
from .predictor import Predictor
from .result import SearchResult


def is_a_fit(method: Any) -> bool:
    """Whether a method fits the site, unlike the paper's, which only choose learnwares."""
    return not callable(method) and method not in PAPERS_METHODS


def search(
    view: View,
    method: Any,
    options: Mapping[str, Any],
    seed: int,
    without: frozenset[str] = frozenset(),
) -> SearchResult:
    """Run a method on this view, and build its result. An ablation names what to do `without`."""
    model: Any
    if is_a_fit(method):
        model, found = default_search(view, method, options, seed, without)
        found |= {"verdict": model.summary.verdict, "_local_kind": model.summary.local_kind}
        found |= {"_is_checked": model.holds_rows}
        found |= {"U": None, "examined": view.table(view.working())}
    else:
        scorer = Scorer(view)
        names, U = (
            (chosen_by(method, view), None)
            if callable(method)
            else identify(scorer, method, options)
        )
        found, model = {"U": U, "table": scorer.table(names, U)}, reused(view, names, seed)
        found["examined"] = scorer.table(view.working(), U)
    warn_of_problems(view, found["table"]["name"])
    return SearchResult(
        method=name_of(method),
        predictor=Predictor(model),
        skipped=dict(view.skipped),
        models_run=len(view.models_run) + view.ran_generalist,
        specs_read=len(view.specs_read),
        columns=view.matching.table(model.schema.names, view.fills),
        left_out=view.left_out,
        _loss=view.loss,
        _market_size=len(view.catalogue),
        **found,
    )

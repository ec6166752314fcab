"""The one file that reaches inside the library's objects, for what no user would do to them.

Experiments build markets from learnwares that are already trained, and take a result apart.
"""

from collections.abc import Iterable, Sequence
from copy import copy, deepcopy
from dataclasses import replace

import numpy as np

from anchorware import Market, Predictor, SearchResult
from anchorware._index import Store
from anchorware._models import Learnware, Space
from anchorware._reuse import EXPERTS, Blend
from anchorware._search import Examination, Outcome
from anchorware._util import Array


def space_of(market: Market) -> Space:
    return market._space


def store_of(market: Market) -> Store:
    return market._store


def examination(market: Market, X: object, y: object) -> Examination:
    return market._examine(X, y)


def stock(market: Market, learnwares: Sequence[Learnware]) -> None:
    """Fill an empty market, and cluster only at the end."""
    market._stock(learnwares)


def spec_distances(market: Market, names: Sequence[str]) -> Array:
    """Between these learnwares' specifications. The market remembers them from its clustering."""
    return market._keeper.divergences.distances(names, names)


def clone(market: Market) -> Market:
    """A market with its own index and anchors, which shares the models."""
    shared = [market._encoder, *market._store.added_models.values(), *market._store._specs.values()]
    return deepcopy(market, {id(thing): thing for thing in shared})


def without(market: Market, names: Iterable[str]) -> Market:
    """A clone whose anchors are chosen afresh, so that these learnwares leave no trace in them."""
    rest = clone(market)
    for name in names:
        rest._store.remove(name)
    rest._keeper.recluster()
    return rest


def outcome_of(found: SearchResult) -> Outcome:
    assert found._outcome is not None, "Only the default search has an outcome."
    return found._outcome


def predictor_of(exam: Examination, outcome: Outcome) -> Predictor:
    return Predictor._of(exam, outcome.table["name"], outcome.blend)


def with_only(found: SearchResult, expert: str) -> Predictor:
    """One market expert by itself. After "train-locally" none is kept, so the result stands."""
    predictor, blend = copy(found.predictor), found.predictor._reuser
    assert isinstance(blend, Blend)
    if blend.market is not None:
        predictor._reuser = replace(blend, weights=np.eye(len(EXPERTS))[EXPERTS.index(expert)])
    return predictor

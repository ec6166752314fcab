"""The default search in two timed steps, with what it reads and runs."""

from functools import partial
from pathlib import Path

from anchorware import Market
from anchorware._search import AutoSearch, Scout, default_budget
from anchorware._storage import SavedStore
from anchorware._util import one_thread

from ..insides import examination, predictor_of, store_of
from ..timing import processor_timed, timed
from .markets import User


def identify(market: Market, user: User, way: type[Scout] = Scout) -> AutoSearch:
    """All of a search up to its candidates, with their models run."""
    with one_thread():
        scout = way(examination(market, user.X, user.y), None, default_budget(len(market)))
        scout.explore()
        return AutoSearch(scout, groups=None, time=None, seed=0)


def search(market: Market, user: User, way: type[Scout] = Scout) -> dict[str, float]:
    identified, identifying = processor_timed(partial(identify, market, user, way))
    with one_thread():
        outcome, reusing = processor_timed(identified.run)
    exam = identified.exam
    predictor = predictor_of(exam, outcome)
    return {
        "identifying": identifying,
        "reusing": reusing,
        "models_run": len(exam.models_run),
        "specs_read": len(exam.specs_read),
        "loss": float((predictor.predict(user.X_test) != user.y_test).mean()),
        "local_weight": float(outcome.experts.loc["local", "weight"]),
    }


def from_disk(folder: Path, user: User) -> dict[str, float]:
    """What opening a saved market reads, and what identifying then adds."""
    market, opening = timed(partial(Market.open, folder))
    store = store_of(market)
    assert isinstance(store, SavedStore)
    at_opening = store.source.bytes_read
    _, identifying = timed(partial(identify, market, user))
    read = store.source.bytes_read
    return {"bytes_to_open": at_opening, "bytes": read, "from_disk": opening + identifying}


def folder_size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())

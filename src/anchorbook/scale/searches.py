"""The default search in two timed steps, with what it reads and runs."""

from functools import partial
from pathlib import Path

from anchorware import Market, Predictor
from anchorware._api.market import contents_of
from anchorware._select import Retrieval, default_budget, fit_candidates
from anchorware._util import one_thread

from ..insides import view_of
from ..timing import processor_timed, timed
from .markets import User


def identify(market: Market, user: User, way: type[Retrieval] = Retrieval) -> Retrieval:
    """All of a search up to its candidates, with their models run."""
    with one_thread():
        retrieval = way(view_of(market, user.X, user.y), default_budget(len(market)))
        retrieval.explore()
        retrieval.usable()
    return retrieval


def search(market: Market, user: User, way: type[Retrieval] = Retrieval) -> dict[str, float]:
    retrieval, identifying = processor_timed(partial(identify, market, user, way))
    with one_thread():
        model, reusing = processor_timed(partial(fit_candidates, retrieval))
    view = retrieval.view
    return {
        "identifying": identifying,
        "reusing": reusing,
        "models_run": len(view.models_run) + view.ran_generalist,
        "specs_read": len(view.specs_read),
        "loss": float((Predictor(model).predict(user.X_test) != user.y_test).mean()),
        "local_weight": float(model.summary.weights["local"]),
    }


def from_disk(folder: Path, user: User) -> dict[str, float]:
    """What opening a saved market reads, and what identifying and the generalist then add."""
    market, opening = timed(partial(Market.open, folder))
    reader = contents_of(market)[1].reader
    assert reader is not None
    at_opening = reader.source.bytes_read
    _, identifying = timed(lambda: identify(market, user).catalogue.generalist)
    read = reader.source.bytes_read
    return {"bytes_to_open": at_opening, "bytes": read, "from_disk": opening + identifying}


def folder_size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())

"""The default search on growing markets, through a tree, through flat anchors and through all."""

import tempfile
from functools import lru_cache, partial
from pathlib import Path

import pandas as pd

from .._auto import AutoSearch
from .._candidates import Scout, default_budget
from .._divergence import MOST_PAIRED
from .._market import Market
from .._predictor import Predictor
from .._storage.reading import SavedStore
from .._threads import one_thread
from . import scale_markets
from .cache import cached, code_key, run_table
from .exhaustive import EveryModel, EverySpecification
from .scale_markets import User, users
from .timing import timed
from .users import REPORTED

TREE, FLAT, TRAVERSAL, EVERY_SPEC = "tree", "flat anchors", "traversal", "every specification"
_N_COLD = 5  # users whose search is repeated from the disk


def _key() -> tuple[str, str]:
    return scale_markets.data_key(), code_key(__file__, without=("predictor_file",))


@lru_cache(maxsize=1)
def market_of(size: int) -> Market:
    """The market with the library's default index."""

    def build() -> Market:
        market = scale_markets.empty_market()
        market._stock(scale_markets.learnwares(size))
        return market

    return cached("large market", (_key(), size), build)


def identify(market: Market, user: User, scout: type[Scout] = Scout) -> AutoSearch:
    """All of a search up to its candidates, with their models run."""
    with one_thread():
        exam = market._examine(user.X, user.y)
        return AutoSearch(scout(exam, None, default_budget(len(market))), None, None, 0)


def search(market: Market, user: User, scout: type[Scout] = Scout) -> dict[str, float]:
    identified, identifying = timed(partial(identify, market, user, scout))
    with one_thread():
        outcome, reusing = timed(identified.run)
    exam = identified.exam
    predictor = Predictor._of(exam, outcome.table["name"], outcome.blend)
    return {
        "identifying": identifying,
        "reusing": reusing,
        "models_run": len(exam.models_run),
        "specs_read": len(exam.specs_read),
        "loss": float((predictor.predict(user.X_test) != user.y_test).mean()),
        "local_weight": float(outcome.blend.weights[-1]),
    }


def from_disk(folder: Path, user: User) -> dict[str, float]:
    """What opening a saved market reads, and what identifying then adds."""
    market, opening = timed(partial(Market.open, folder))
    assert isinstance(market._store, SavedStore)
    at_opening = market._store.source.bytes_read
    _, identifying = timed(partial(identify, market, user))
    read = market._store.source.bytes_read
    return {"bytes_to_open": at_opening, "bytes": read, "from_disk": opening + identifying}


def folder_size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _measure_index(size: int, way: str, n_users: int) -> list[dict[str, object]]:
    market = market_of.__wrapped__(size)  # a copy of its own, since it is about to change
    if way == FLAT or size <= MOST_PAIRED:  # by default, a small market is flat
        market.recluster(levels=1 if way == FLAT else 2)
    people = users(REPORTED, n_users)
    identify(market, people[0])  # loads the compiled code
    with tempfile.TemporaryDirectory() as scratch:
        market.save(folder := Path(scratch))
        cold = [from_disk(folder, user) for user in people[:_N_COLD]] + [{}] * n_users
        where = {"size": size, "way": way, "market_bytes": folder_size(folder)}
    return [
        {**where, "user": number, **search(market, user), **cold[number]}
        for number, user in enumerate(people)
    ]


def _measure_without_index(size: int, number: int) -> list[dict[str, object]]:
    market, user = market_of(size), users(REPORTED, number + 1)[number]
    identify(market, user)
    return [
        {"size": size, "way": way, "user": number, **search(market, user, scout)}
        for way, scout in {EVERY_SPEC: EverySpecification, TRAVERSAL: EveryModel}.items()
    ]


def without_index(sizes: tuple[int, ...], n_users: int) -> pd.DataFrame:
    tasks = [(size, number) for size in sizes for number in range(n_users)]
    return run_table("Scale: traversal", _key(), _measure_without_index, tasks)


def compare(sizes: tuple[int, ...], n_users: int) -> pd.DataFrame:
    """One row for each size, way of searching and user."""
    for size in sizes:
        market_of(size)  # built here, once, and not in each worker
    market_of.cache_clear()
    tasks = [(size, way, n_users) for size in sizes[::-1] for way in (FLAT, TREE)]
    indexed = run_table("Scale: indexes", _key(), _measure_index, tasks)
    return pd.concat([indexed, without_index(sizes, n_users)], ignore_index=True)

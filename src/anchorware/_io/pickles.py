"""What a pickle of a market, a predictor or a result holds: a version, and the format's records.

A pickle then names no private class, so it outlasts any renaming. Values that are not ours, such
as arrays, tables and users' models, are left as they are for pickle to store.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from .._catalog import Catalogue, Cluster, Clustering, Learnware, Node, Page, Site, Upkeep
from .._data import Embedder
from .._model import Package
from ..core import RKME
from .codec import Packer, Unpacker
from .files import VERSION, Folder, Remote, Source, check_version
from .history import History
from .merging import Base
from .reader import Reader
from .records import RECORDS, Records

# A market in memory has these beside the records of a saved one.
PICKLED_RECORDS: Records = RECORDS | {
    "embedder": (Embedder, f"{RECORDS['embedder'][1]} function progress"),
    "specification": (RKME, f"{RECORDS['specification'][1]} trained_on"),
    "package": (Package, "data"),
    "learnware": (Learnware, "name schema model_page spec_page labels own_loss site tags arrival"),
    "site": (Site, "name learnwares partner profile origin course"),
    "page": (Page, "held key"),
    "node": (Node, "page anchor radius number"),
    "cluster": (Cluster, "children members"),
    "upkeep": (Upkeep, "settings U join_within uploads_left taught due"),
    "clustering": (Clustering, "n_anchors levels U join_within every"),
    "base": (Base, "arrivals departures clustering"),
}


class _ForPickle(Packer):
    def field(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Page) and not owner.key:  # it could not be read later
            owner.load()
        return super().field(owner, name)

    def leaf(self, value: Any) -> Any:
        return value

    def foreign(self, fitted: Any, is_users: bool) -> Any:
        return self(fitted) if isinstance(fitted, Package) else {"as it is": fitted}


def as_state(value: Any) -> dict[str, Any]:
    """The state to pickle for a value made of lists, tuples, dicts and records."""
    return {"format version": VERSION, "records": _ForPickle(records=PICKLED_RECORDS)(value)}


def attributes_but(owner: object, *ours: str) -> dict[str, Any]:
    """The attributes that a user or a subclass has given an object, which a pickle must keep."""
    return {name: value for name, value in vars(owner).items() if name not in ours}


def _is_current(state: Mapping[str, Any]) -> bool:
    check_version(version := state.get("format version", 1), "This pickle")
    return bool(version == VERSION)


def _from_state(state: Mapping[str, Any]) -> Any:
    return Unpacker(records=PICKLED_RECORDS)(state["records"])


def predictor_from(state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A pickled predictor's fitted model, and its other attributes."""
    if _is_current(state):
        return _from_state(state), state["attributes"]
    from .. import _legacy

    return _legacy.pickled_predictor(state)


def result_from(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a pickled result of a search."""
    if _is_current(state):
        return _from_state(state)
    from .. import _legacy

    return _legacy.pickled_result(state)


def market_state(catalogue: Catalogue, history: History) -> dict[str, Any]:
    """A market's state. One that was opened goes on reading from its folder or URL."""
    held = {f.name: getattr(catalogue, f.name) for f in fields(Catalogue) if f.name != "cache"}
    reader = history.reader
    source = reader and (_described(reader.source), reader.trust)
    past = history.identity, history.latest, history.homes, history.unnamed
    return as_state([held | {"label_counts": dict(catalogue.label_counts)}, past]) | {
        "source": source
    }


def market_from(state: dict[str, Any]) -> tuple[Catalogue, History, dict[str, Any]]:
    """A pickled market's contents, its history, and its other attributes."""
    if not _is_current(state):
        from .. import _legacy

        catalogue, identity, homes, reader, attributes = _legacy.pickled_market(state, _reader)
        known = {
            at: (version, Base.of(catalogue) if is_same else None)
            for at, (version, is_same) in homes.items()
        }
        history = History(homes=known, reader=reader)
        history.identity = identity or history.identity
        return catalogue, history, attributes
    held, past = _from_state(state)
    catalogue = Catalogue(**held | {"label_counts": Counter(held["label_counts"])})
    history = History(*past)
    if state["source"] is not None:
        history.reader = _reader(*state["source"])
        history.reader.resume(catalogue)
        history.reader.copies = history.folders()
    return catalogue, history, state["attributes"]


def _described(source: Source) -> tuple[Any, ...]:
    return source.arguments if isinstance(source, Remote) else (source.location,)


def _reader(described: tuple[Any, ...], trust: bool) -> Reader:
    source = Remote(*described) if len(described) > 1 else Folder(Path(described[0]))
    return Reader(source, trust)

"""Downloads, markets and unfinished work on disk. All of it can be deleted at any time."""

import builtins
import hashlib
import os
import pickle
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import pooch

from anchorware._util import write_whole

T = TypeVar("T")

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "lightgbm", "torch", "numba", "kmedoids")
LIBRARY_VERSIONS = {library: version(library) for library in _LIBRARIES}
# Training a market, with its generalist and its prior, runs none of this code.
_ONLY_SEARCHING = """
    alignment choice cross_validation estimates helpers intervals matching methods own_columns paper
    retrieval routing search selection site_model starting updating validation verdict weighing
"""
_OF_THE_SEARCH = {
    ("anchorbook", "versions.py"),
    *(("_select", f"{n}.py") for n in _ONLY_SEARCHING.split()),
}


def cache_folder() -> Path:
    return Path(os.environ.get("ANCHORWARE_CACHE") or pooch.os_cache("anchorware"))


def work_folder(kind: str) -> Path:
    return cache_folder() / "work" / kind


def models_folder(key: Any) -> Path:
    """Where sites' models are saved. Unlike `work_folder`, it outlasts changes to the code."""
    return cache_folder() / "models" / _checksum(repr((key, LIBRARY_VERSIONS)).encode())


@cache
def source_checksum(with_search: bool) -> str:
    """Of the library's and the book's source, as they were when this process first asked."""
    paths = sorted(Path(__file__).parents[1].glob("anchor*/**/*.py"))
    kept = (path for path in paths if with_search or path.parts[-2:] not in _OF_THE_SEARCH)
    return _checksum(b"".join(path.read_bytes() for path in kept))


def digest(key: Any, with_search: bool = True) -> str:
    """Of plain values and of the code, so that nothing that other code made is reused."""
    return _checksum(repr((key, LIBRARY_VERSIONS, source_checksum(with_search))).encode())


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def cached(kind: str, key: Any, compute: Callable[[], T]) -> T:
    """The result kept for a key of plain values, or else compute and keep it.

    It outlasts a change to the search. If it depends on that, put a `digest` in its kind or key.
    """
    path = work_folder(kind) / digest(key, with_search=False)
    try:
        return pickle.loads(path.read_bytes())  # only ever written below, by this user
    except FileNotFoundError:
        pass
    result = compute()
    write_whole(path, pickle.dumps(result, pickle.HIGHEST_PROTOCOL))
    return result


def report(line: str) -> None:
    """Progress goes to the file that `make reproduce` follows, or to the terminal of a kernel.

    It never goes into a notebook's outputs.
    """
    if log := os.environ.get("ANCHORWARE_PROGRESS"):
        with open(log, "a", encoding="utf-8") as file:
            print(line, file=file)
    elif kernel := getattr(getattr(builtins, "get_ipython", lambda: None)(), "kernel", None):
        kernel.log.warning("%s", line)  # the lowest level that papermill's user sees

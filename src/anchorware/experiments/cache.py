"""Finished work on disk, under a key that changes with the data, the parameters and the code."""

import ast
import hashlib
import os
import pickle
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import pooch
from tqdm import tqdm

from .._atomic import write_whole
from .._workers import as_finished

T = TypeVar("T")

PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "lightgbm", "torch", "kmedoids")


def cache_folder() -> Path:
    return Path(os.environ.get("ANCHORWARE_CACHE") or pooch.os_cache("anchorware"))


def _parse(path: Path) -> tuple[str, set[Path]]:
    """A module's code without comments or docstrings, and the package's modules that it imports."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    imported = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            options = [base.with_suffix(".py"), *(base / f"{a.name}.py" for a in node.names)]
            imported |= {option for option in options if option.is_file()}
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.dump(tree), imported


@cache
def code_key(module: str, without: tuple[str, ...] = ()) -> str:
    """A digest of a source file and all that it imports, stopping at the modules in `without`."""
    code: dict[Path, str] = {}
    waiting = [Path(module)]
    while waiting:
        path = waiting.pop()
        if path not in code and path.stem not in without:
            code[path], imported = _parse(path)
            waiting += imported
    text = repr([sorted(code.values()), [version(library) for library in _LIBRARIES]])
    return hashlib.sha256(text.encode()).hexdigest()


def _path(kind: str, key: Any) -> Path:
    return cache_folder() / "results" / kind / hashlib.sha256(repr(key).encode()).hexdigest()[:24]


def cached(kind: str, key: Any, compute: Callable[[], T]) -> T:
    """The stored result for a key of plain values, or else compute and store it."""
    path = _path(kind, key)
    if path.exists():
        return pickle.loads(path.read_bytes())  # only ever written below, by this user
    result = compute()
    write_whole(path, pickle.dumps(result, pickle.HIGHEST_PROTOCOL))
    return result


def report(line: str) -> None:
    """Progress goes to the file that `make reproduce` follows, never into a notebook's outputs."""
    if log := os.environ.get("ANCHORWARE_PROGRESS"):
        with open(log, "a", encoding="utf-8") as file:
            print(line, file=file)


def run_cached(label: str, key: Any, work: Callable[..., T], tasks: Sequence[tuple]) -> list[T]:
    """`work(*task)` for each task, in parallel. Each result is stored as it comes."""
    kind = work.__name__.strip("_")
    calls = [(kind, (key, task), partial(work, *task)) for task in tasks]
    pending = [call for call in calls if not _path(*call[:2]).exists()]
    start = time.monotonic()
    for count, _ in enumerate(as_finished(cached, pending, n_jobs=-1, scheduler=None), 1):
        elapsed = time.monotonic() - start
        report(tqdm.format_meter(count, len(pending), elapsed, ncols=90, prefix=label))
    return [cached(*call) for call in calls]


def run_table(
    label: str, key: Any, work: Callable[..., Any], tasks: Sequence[tuple]
) -> pd.DataFrame:
    """`run_cached`, for work that returns a list of table rows."""
    return pd.DataFrame([row for rows in run_cached(label, key, work, tasks) for row in rows])

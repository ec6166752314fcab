"""Executing the book's chapters, each after those whose results it reads."""

from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import nbformat

from ..notebooks.execution import execute
from ..notebooks.figures import is_blank

# These read other chapters' records.
_SUMMARIES = ("claims", "intro")


def chapter_names(folder: Path) -> list[str]:
    return sorted(script.stem for script in folder.glob("*.py"))


def execute_in_place(folder: Path, names: Iterable[str]) -> None:
    names = list(names)
    first = [name for name in names if name not in _SUMMARIES]
    last = [name for name in names if name in _SUMMARIES]
    # Spawned, since a stage may have run here, and a forked child can hang after OpenMP.
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for wave in (first, last):
            list(pool.map(_execute_one, [folder / f"{name}.py" for name in wave]))


def _execute_one(script: Path) -> None:
    print(f"Executing {script.stem}", flush=True)
    execute(script, notebook := script.with_suffix(".ipynb"))
    for cell in nbformat.read(notebook, as_version=4).cells:
        if "caption" in cell.metadata and is_blank(cell.outputs):
            raise ValueError(f"In {script.stem}, this figure is blank: {cell.metadata['caption']}")

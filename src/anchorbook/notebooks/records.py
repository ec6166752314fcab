"""Results stored in the notebook that made them, for prose, other chapters and tests to read."""

import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_GLUE = "application/papermill.record/"  # the prefix under which MyST-NB looks for glued output
GLUED_TEXT = _GLUE + "text/plain"
_KEY = "anchorware"
# Processors round differently. A record that needs more than this says so.
_LAST_DIGITS = 1e-5
PROJECT = Path(__file__).parents[3]

Record = dict[str, Any]


def record(
    name: str, value: Any, style: str = ".3g", *, rel: float | None = _LAST_DIGITS, abs: float = 0.0
) -> None:
    """Store a number, text or DataFrame under a name that prose can glue.

    A rerun must agree within `rel` of the value plus `abs`. `rel=None` is for timings and other
    values that depend on the machine, which are never compared.
    """
    from IPython.display import display

    if isinstance(value, pd.DataFrame):
        text = f"a table of {len(value)} rows"
        value = json.loads(value.to_json(orient="split", index=False, double_precision=10))
    else:
        value = value.item() if isinstance(value, np.generic) else value
        default = "," if isinstance(value, int) and style == ".3g" else style
        text = value if isinstance(value, str) else format(value, default)
    metadata = {
        "scrapbook": {"name": name, "mime_prefix": _GLUE},
        _KEY: {"name": name, "value": value, "text": text, "rel": rel, "abs": abs},
    }
    display({GLUED_TEXT: text}, raw=True, metadata=metadata)


def records_in(outputs: Iterable[Mapping[str, Any]]) -> dict[str, Record]:
    found = (output.get("metadata", {}).get(_KEY) for output in outputs)
    return {entry["name"]: entry for entry in found if entry}


def read_records(notebook: str | Path) -> dict[str, Record]:
    import nbformat

    cells = nbformat.read(notebook, as_version=4).cells
    return records_in(output for cell in cells for output in cell.get("outputs", []))


def find_chapter(file: str, folder: str = "") -> Path:
    """With no folder, look beside the running notebook, and then in the project."""
    path = Path(folder, file)
    return path if folder or path.exists() else PROJECT / "chapters" / file


def read_values(notebook: str | Path) -> dict[str, Any]:
    """A notebook's records by name, with tables as DataFrames again."""
    return {
        name: pd.DataFrame(**entry["value"]) if isinstance(entry["value"], dict) else entry["value"]
        for name, entry in read_records(notebook).items()
    }


def differences(expected: Mapping[str, Record], actual: Mapping[str, Record]) -> list[str]:
    """What a rerun changed beyond each record's tolerance."""
    problems = [f"{name} is recorded in only one run" for name in expected.keys() ^ actual.keys()]
    for name in expected.keys() & actual.keys():
        was = expected[name]
        if was["rel"] is not None:
            problems += compare(name, was["value"], actual[name]["value"], was["rel"], was["abs"])
    return sorted(problems)


def compare(where: str, was: Any, now: Any, rel: float, absolute: float) -> list[str]:
    """Where two values of JSON differ, numbers by more than `rel` of the first plus `absolute`."""
    if isinstance(was, dict) and isinstance(now, dict) and was.keys() == now.keys():
        parts = [(key, was[key], now[key]) for key in was]
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        parts = [(position, was[position], now[position]) for position in range(len(was))]
    else:
        are_numbers = isinstance(was, int | float) and isinstance(now, int | float)
        if was == now or are_numbers and math.fabs(now - was) <= absolute + rel * math.fabs(was):
            return []
        return [f"{where} was {was!r} and is now {now!r}"]
    return [line for key, a, b in parts for line in compare(f"{where}[{key}]", a, b, rel, absolute)]

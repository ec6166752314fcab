"""Measure every benchmark, one after another on one thread, and rewrite the book's tables.

Sections that are named after the peers' Python are measured alone, and the others are kept.
"""

import os
import platform
import re
import sys
from collections.abc import Callable
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import end_to_end
import large
import reading
import reweighting
import specifications
import starting
import uploads
import waiting
from lines import table
from peer import Peer, started

PAGE = Path(__file__).parents[1] / "chapters" / "reference" / "_benchmarks.txt"


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "cvxpy"))
    return (
        f"Measured on {next(names, platform.machine())} ({os.cpu_count()} cores, one used), with "
        f"Python {platform.python_version()}, {versions}."
    )


SECTIONS: dict[str, Callable[[Peer], str]] = {
    "waiting": lambda peer: table(waiting.measure()),
    "same-columns": lambda peer: end_to_end.measure(peer, is_patchy=False),
    "other-columns": lambda peer: end_to_end.measure(peer, is_patchy=True),
    "specifications": specifications.making,
    "scores": lambda peer: table(chain(specifications.ranking(peer), reweighting.measure())),
    "large": lambda peer: table(chain(large.measure(), uploads.measure())),
    "reading": lambda peer: table(reading.measure()),
    "starting": lambda peer: table(starting.measure()),
    "machine": lambda peer: machine(),
}

if __name__ == "__main__":
    if os.environ.get("OMP_NUM_THREADS") != "1":
        sys.exit("Set OMP_NUM_THREADS=1, as `make bench` does, so that both sides get one thread.")
    peer_python, *only = sys.argv[1:]
    found = re.finditer(r"<([\w-]+)>\n.*?</\1>\n", PAGE.read_text(encoding="utf-8"), re.S)
    page = {section[1]: section[0] for section in found}
    with started(peer_python) as peer:
        for name in only or SECTIONS:
            page[name] = f"<{name}>\n\n{SECTIONS[name](peer)}\n\n</{name}>\n"
            print(page[name], flush=True)
            # Written after each section, so that a failure in a later one loses no measurement.
            PAGE.write_text("".join(page.get(each, "") for each in SECTIONS), encoding="utf-8")

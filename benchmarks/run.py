"""Measure every benchmark, one after another on one thread, and rewrite the book's table."""

import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import large
import reading
import reweighting
import specifications
from lines import Line

PAGE = Path(__file__).parents[1] / "chapters" / "reference" / "_benchmarks.txt"
FIRST_CALL = """
import sys, time
start = time.perf_counter()
import anchorware as aw
imported = time.perf_counter()
heavy = {"torch", "lightgbm", "cvxpy"} & set(sys.modules)
aw.reweight(aw.RKME([[0.0]], [1.0], 1.0), [[0.0], [1.0]])
print(imported - start, time.perf_counter() - imported, *heavy)
"""


def importing() -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "NUMBA_CACHE_DIR": empty}
        first, second = (
            subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment).split()
            for _ in range(2)
        )
    aim, met = "no torch, lightgbm or cvxpy", len(second) == 2
    yield Line("`import anchorware`", f"{float(second[0]):.1f} s", aim, met)
    compiling, cached = float(first[1]), float(second[1])
    measured = f"{compiling / cached:.0f} × faster"
    detail = f"{cached:.1f} s against {compiling:.1f} s"
    yield Line("first solve of a second run", measured, "compiled code is cached", detail=detail)


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


if __name__ == "__main__":
    if os.environ.get("OMP_NUM_THREADS") != "1":
        sys.exit("Set OMP_NUM_THREADS=1, as `make bench` does, so that both sides get one thread.")
    page = ["| Work | Measured | Aim | Detail |", "|---|---|---|---|"]
    parts = (
        reweighting.measure(),
        specifications.measure(sys.argv[1]),
        large.measure(),
        reading.measure(),
        importing(),
    )
    for line in chain(*parts):
        page.append(line.markdown())
        print(page[-1], flush=True)
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "cvxpy"))
    machine = f"{processor()} ({os.cpu_count()} cores, one used)"
    page += ["", f"Measured on {machine}, with Python {platform.python_version()}, {versions}."]
    PAGE.write_text("\n".join(page) + "\n", encoding="utf-8")

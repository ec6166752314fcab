"""Eq. 2 by the library and by cvxpy, side by side. Rewrites the figures that the book shows."""

import os
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
from threadpoolctl import threadpool_limits

import anchorware as aw
from anchorware._arrays import Array
from anchorware._kernel import gaussian
from anchorware._simplex import project
from anchorware.experiments.data import covertype

PAGE = Path(__file__).parents[1] / "chapters" / "reference" / "_benchmarks.txt"
N_USER_ROWS, N_USERS, N_SOILS = 100, 3, 30
# Clarabel's default tolerance is 1e-8 itself, which is too loose to compare objectives at 1e-8.
TIGHT = {"solver": cp.CLARABEL, "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10}

Solver = Callable[[Array, float], float]


def library(gram: Array) -> Solver:
    return lambda cross, norm: project(gram, cross, norm).squared_distance


def _problem(gram: Array, cross: Any) -> cp.Problem:
    weights = cp.Variable(len(gram), nonneg=True)
    objective = cp.quad_form(weights, cp.psd_wrap(gram)) - 2 * cross @ weights
    return cp.Problem(cp.Minimize(objective), [cp.sum(weights) == 1])


def plain_cvxpy(gram: Array) -> Solver:
    return lambda cross, norm: _problem(gram, cross).solve(**TIGHT) + norm


def compiled_cvxpy(gram: Array) -> Solver:
    """The problem is compiled once for each user, outside the timing."""
    parameter = cp.Parameter(len(gram), value=np.zeros(len(gram)))
    problem = _problem(gram, parameter)
    problem.solve(**TIGHT)

    def solve(cross: Array, norm: float) -> float:
        parameter.value = cross
        return problem.solve(**TIGHT) + norm

    return solve


def measure(gamma: float | None) -> str:
    cells = covertype.load()
    cells = cells[cells["soil"].isin(cells["soil"].value_counts().index[:N_SOILS])]
    X = cells[covertype.MEASURES]
    market = aw.Market(X, "classification", gamma=gamma)
    specs = [market.specify(rows) for _, rows in X.groupby(cells["soil"])]
    seconds = dict.fromkeys([library, plain_cvxpy, compiled_cvxpy], 0.0)
    difference, rng = 0.0, np.random.default_rng(0)
    for _ in range(N_USERS):
        mixed = cells["soil"].isin(rng.choice(cells["soil"].unique(), 3, replace=False))
        rows = market._encoder.rows(X[mixed].sample(N_USER_ROWS, random_state=rng)).encoded
        gram = gaussian(rows, rows, market.gamma)
        problems = [(spec._at(rows), spec._squared_norm) for spec in specs]
        values = []
        for maker in seconds:
            solve, times = maker(gram), []
            for _ in range(3):
                start = time.perf_counter()
                found = [solve(*problem) for problem in problems]
                times.append(time.perf_counter() - start)
            seconds[maker] += min(times) / len(problems) / N_USERS
            values.append(found)
        difference = max(difference, np.ptp(values, axis=0).max())
    if difference > 1e-8:
        raise SystemExit(f"The objectives differ by {difference:.1e}.")
    ours, plain, compiled = seconds.values()
    return (
        f"| {market.gamma:.2g}{'' if gamma else ' (default)'} | {1e6 * ours:.0f} µs "
        f"| {plain / ours:.0f} × | {compiled / ours:.0f} × | {difference:.0e} |"
    )


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


if __name__ == "__main__":
    with threadpool_limits(1):
        rows = [measure(gamma) for gamma in (None, 0.1)]
    page = [
        "| gamma | library, a solve | faster than cvxpy | faster than cvxpy, compiled once "
        "| largest difference in objective |",
        "|---|---|---|---|---|",
        *rows,
        "",
        f"Measured on {processor()} ({os.cpu_count()} cores, one used), "
        f"Python {platform.python_version()}, cvxpy {cp.__version__}.",
    ]
    PAGE.write_text("\n".join(page) + "\n", encoding="utf-8")
    print(PAGE.read_text(encoding="utf-8"))

"""A market that grows by one call of `add` at a time."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from lines import Line
from sklearn.linear_model import Ridge

import anchorware as aw
from anchorbook.datasets import covertype
from anchorbook.timing import processor_timed

N_UPLOADS, N_FIRST, N_ROWS = 1000, 100, 300


def measure() -> Iterator[Line]:
    cells = covertype.load()
    X, y = cells[covertype.MEASURES[1:]], cells[covertype.MEASURES[0]]
    market, seconds = aw.Market(X, "regression"), []
    market.specify(X[:N_ROWS])  # loads the compiled code
    for start in np.random.default_rng(0).choice(len(X) - N_ROWS, N_UPLOADS, replace=False):
        rows = slice(start, start + N_ROWS)
        model = Ridge().fit(X[rows], y[rows])
        seconds.append(processor_timed(partial(market.add, model, X[rows]))[1])
    first, total = sum(seconds[:N_FIRST]), sum(seconds)
    yield Line(
        f"{N_UPLOADS:,} calls of `add`: time over the first {N_FIRST}",
        f"{total / first:.1f} ×",
        f"{total:.0f} s against {first:.0f} s; the median takes {1e3 * np.median(seconds):.0f} ms, "
        f"and the slowest {max(seconds):.1f} s",
    )

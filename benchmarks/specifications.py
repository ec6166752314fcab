"""Making and ranking specifications, beside `learnware` and kernel thinning."""

import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from lines import Line, faster, table
from peer import Peer

import anchorware as aw
from anchorbook.datasets import covertype
from anchorbook.timing import processor_timed
from anchorware._util import Array, blocks, three_digits
from anchorware.core.reduction import Embedding

GAMMA, SIZE, SEEDS, N_RANKED = 0.1, 100, range(5), 500
_MIN_ROWS = (1, 10)  # Eq. 1 as published, which the peers solve too, and the default
_OVERSAMPLING = (0, 4)  # the lowest setting of Compress++, and the one that its paper uses


@cache
def _cells() -> Array:
    """The ten measures, standardised, then the file's 44 indicator columns."""
    values = pd.read_csv(covertype.paths()[0], header=None).to_numpy(float)[:, :54]
    values[:, :10] = (values[:, :10] - values[:, :10].mean(axis=0)) / values[:, :10].std(axis=0)
    return values


def _squared_norm(rows: Array) -> float:
    embedding = Embedding(rows, GAMMA, float)
    return sum(embedding.at(rows[block])[0].sum() for block in blocks(len(rows), 250)) / len(rows)


def _fit(peer: Peer, rows: Array, oversampling: int | None, seed: int) -> tuple[aw.RKME, float]:
    """By `learnware` or, given its oversampling, by Compress++."""
    if oversampling is None:
        (points, weights), seconds = peer("fit", rows, SIZE, GAMMA, seed)
        return aw.RKME(points, weights, GAMMA), seconds
    kept, seconds = peer("thin", rows, oversampling, GAMMA, seed)
    return aw.RKME(rows[kept], np.full(len(kept), 1 / len(kept)), GAMMA), seconds


def _beside_peers(peer: Peer, rows: Array) -> Iterator[list[str]]:
    norm, (n_rows, n_columns) = _squared_norm(rows), rows.shape

    def mmd(spec: aw.RKME) -> float:
        return np.sqrt(norm + spec.inner(spec) - 2 * spec.evaluate(rows).mean())

    for oversampling in (None, *_OVERSAMPLING):
        runs = []
        for seed in SEEDS:
            theirs, their_time = _fit(peer, rows, oversampling, seed)
            size = SIZE if oversampling is None else len(theirs.points)
            for min_rows in _MIN_ROWS:
                fit = partial(aw.RKME.fit, rows, size, GAMMA, seed, min_rows=min_rows)
                ours, our_time = processor_timed(fit)
                runs.append((our_time, their_time, mmd(ours), mmd(theirs), len(ours.points)))
        rival = "`learnware`" if oversampling is None else f"Compress++, g = {oversampling}"
        medians = np.median(np.reshape(runs, (len(SEEDS), len(_MIN_ROWS), -1)), axis=0)
        for min_rows, (our_time, their_time, our_mmd, their_mmd, n_points) in zip(
            _MIN_ROWS, medians, strict=True
        ):
            yield [
                f"{n_rows:,} × {n_columns}: {rival}",
                str(min_rows),
                f"{three_digits(their_time / our_time)} ×",
                f"{our_mmd / their_mmd:.2f}",
                f"{n_points:.0f} / {size}",
                f"{1e3 * our_time:,.0f} / {1e3 * their_time:,.0f}",
                f"{our_mmd:.4f} / {their_mmd:.4f}",
            ]


def _all_rows(rows: Array) -> str:
    tenth, whole = (
        min(
            processor_timed(partial(aw.RKME.fit, part, SIZE, GAMMA, min_rows=1))[1]
            for _ in range(3)
        )
        for part in (rows[::10], rows)
    )
    tracemalloc.start()
    aw.RKME.fit(rows, SIZE, GAMMA, min_rows=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (
        f"With `min_rows=1`, all {len(rows):,} rows take {whole:.2f} s, which is "
        f"{whole / tenth:.1f} times a tenth's time, and {peak / 1e6:.0f} MB beyond the data."
    )


def making(peer: Peer) -> str:
    cells = _cells()
    sample = cells[np.random.default_rng(0).choice(len(cells), 50_000, replace=False)]
    cases = [sample[:n, :width].copy() for n in (2000, 50_000) for width in (10, 54)]
    lines = [line for rows in cases for line in _beside_peers(peer, rows)]
    heads = [
        "Rows × columns: peer",
        "`min_rows`",
        "Our speed",
        "Our MMD",
        "Points, ours / its",
        "ms, ours / its",
        "MMD, ours / its",
    ]
    return f"{table(lines, heads)}\n\n{_all_rows(np.ascontiguousarray(cells[:, :10]))}"


def ranking(peer: Peer) -> Iterator[Line]:
    cells = _cells()
    starts = np.random.default_rng(0).choice(len(cells) - 300, N_RANKED + 1, replace=False)
    user, *specs = (aw.RKME.fit(cells[i : i + 300, :10], SIZE, GAMMA, min_rows=1) for i in starts)
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        user.save(Path(folder, "user.json"))
        for number, spec in enumerate(specs):
            spec.save(Path(folder, f"spec-{number}.json"))
        for _ in range(9):
            their_squares, their_time = peer("rank", folder)
            runs.append((processor_timed(lambda: sorted(specs, key=user.distance))[1], their_time))
    squares = np.sort([user.distance(spec) ** 2 for spec in specs])
    if (difference := np.abs(squares - their_squares).max()) > 1e-9:
        raise SystemExit(f"The two packages' squared distances differ by {difference:.1e}.")
    ours, theirs = np.min(runs, axis=0)
    yield faster(
        f"Ranking {N_RANKED} specifications, against `learnware`",
        theirs / ours,
        f"{1e3 * ours:.0f} ms; on our files, squared distances agree to {difference:.0e}",
    )

"""Making and ranking specifications, beside the `learnware` package."""

import json
import os
import subprocess
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from lines import Line, at_least, at_most

import anchorware as aw
from anchorbook.datasets import covertype
from anchorbook.timing import timed
from anchorware._maths import Embedding
from anchorware._util import Array, blocks

GAMMA, SIZE, SEEDS, N_RANKED = 0.1, 100, (0, 1, 2), 500


def _cells() -> Array:
    """The ten measures, standardised, then the file's 44 indicator columns."""
    values = pd.read_csv(covertype.paths()[0], header=None).to_numpy(float)[:, :54]
    values[:, :10] = (values[:, :10] - values[:, :10].mean(axis=0)) / values[:, :10].std(axis=0)
    return values


def _mmds(rows: Array, specs: list[aw.RKME]) -> Array:
    """Each specification's RKHS distance from all the rows."""
    embedding = Embedding(rows, GAMMA, float)
    own = sum(embedding.at(rows[block])[0].sum() for block in blocks(len(rows), 250)) / len(rows)
    return np.sqrt([own + spec.inner(spec) - 2 * spec.evaluate(rows).mean() for spec in specs])


def _all_rows(rows: Array) -> Iterator[Line]:
    tenth, whole = (
        min(timed(partial(aw.RKME.fit, part, SIZE, GAMMA))[1] for _ in range(3))
        for part in (rows[::10], rows)
    )
    work = f"RKME of all {len(rows):,} rows"
    yield at_most(f"{work}: time over a tenth's", whole / tenth, 10, "{:.1f} ×", f"{whole:.2f} s")
    tracemalloc.start()
    aw.RKME.fit(rows, SIZE, GAMMA)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield at_most(f"{work}: memory beyond the data", peak / 1e6, 300, "{:.0f} MB")


def measure(peer_python: str) -> Iterator[Line]:
    cells, rng = _cells(), np.random.default_rng(0)
    sample = cells[rng.choice(len(cells), 50_000, replace=False)]
    cases = {
        "50,000 rows, 10 columns": sample[:, :10].copy(),
        "50,000 rows, 54 columns": sample,
        "2,000 rows, 54 columns": sample[:2000],
        "2,000 rows, 10 columns": sample[:2000, :10].copy(),
    }
    starts = rng.choice(len(cells) - 300, N_RANKED + 1, replace=False)
    user, *specs = (aw.RKME.fit(cells[i : i + 300, :10], SIZE, GAMMA) for i in starts)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, rows in cases.items():
            np.save(folder / f"{name}.npy", rows)
        user.save(folder / "user.json")
        for number, spec in enumerate(specs):
            spec.save(folder / f"spec-{number}.json")
        (folder / "wanted.json").write_text(json.dumps({"cases": list(cases), "seeds": SEEDS}))
        # Importing the package makes folders in the home folder.
        command = [peer_python, "-W", "ignore", Path(__file__).with_name("peer.py"), folder]
        subprocess.run(command, check=True, env={**os.environ, "HOME": scratch})
        peer = json.loads((folder / "measured.json").read_text())
        theirs = {n: [aw.RKME.load(folder / f"{n}-{s}.json") for s in SEEDS] for n in cases}

    for number, (name, rows) in enumerate(cases.items()):
        ours, seconds = zip(
            *(timed(partial(aw.RKME.fit, rows, SIZE, GAMMA, s)) for s in SEEDS), strict=True
        )
        our_mmd, their_mmd = np.median(_mmds(rows, [*ours, *theirs[name]]).reshape(2, -1), axis=1)
        our_time, their_time = np.median(seconds), np.median(peer["fits"][name])
        speed = at_least(
            f"RKME of {name}, against `learnware`",
            their_time / our_time,
            30,
            f"{our_time:.2f} s against {their_time:.2f} s",
        )
        share = our_mmd / their_mmd
        quality = at_most(
            "its MMD over theirs", share, 1 / 3, "{:.2f}", f"{our_mmd:.4f} against {their_mmd:.4f}"
        )
        yield from (
            line._replace(aim="", met=None) if number else line for line in (speed, quality)
        )
    yield from _all_rows(np.ascontiguousarray(cells[:, :10]))

    ranking = min(timed(lambda: sorted(specs, key=user.distance))[1] for _ in range(5))
    squares = np.sort([user.distance(spec) ** 2 for spec in specs])
    if (difference := np.abs(squares - peer["rank"]["squares"]).max()) > 1e-9:
        raise SystemExit(f"The two packages' squared distances differ by {difference:.1e}.")
    yield at_least(
        f"Ranking {N_RANKED} specifications, against `learnware`",
        peer["rank"]["seconds"] / ranking,
        20,
        f"{1e3 * ranking:.0f} ms; on our files, squared distances agree to {difference:.0e}",
    )

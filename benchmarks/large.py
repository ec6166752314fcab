"""Building, searching and changing markets of 1,000 to 100,000 learnwares."""

import multiprocessing
import os
import resource
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lines import Line, faster
from sklearn.linear_model import RidgeClassifier

import anchorware as aw
from anchorbook.evaluation.users import REPORTED
from anchorbook.insides import catalogue_of, with_learnwares
from anchorbook.scale import markets, searches
from anchorbook.timing import processor_timed, timed

SIZES, N_USERS, N_TIMED = (1000, 10_000, 100_000), 30, 10


def _forget_pages(folder: Path) -> None:
    """Ask the system to drop the files from its cache, where it offers that."""
    if hasattr(os, "posix_fadvise"):
        for path in folder.rglob("*"):
            descriptor = os.open(path, os.O_RDONLY)
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            os.close(descriptor)


def _one_size(size: int) -> dict[str, Any]:
    empty, learnwares = markets.empty_market(), markets.learnwares(size)
    with_learnwares(empty, learnwares[:20])  # loads the compiled code
    market, building = timed(partial(with_learnwares, empty, learnwares))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    users = markets.users(REPORTED, N_USERS)
    searches.search(market, users[0])
    models, measured, every = [learnware.model for learnware in learnwares], [], []
    for number, user in enumerate(users if size == SIZES[-1] else users[:N_TIMED]):
        measured.append(searches.search(market, user))
        if number % 3 == 0:  # in turn, so that a slow spell of the machine slows both
            rows = market.encode(user.X)
            every.append(
                processor_timed(lambda rows=rows: sum(len(m.of_inputs(rows)) for m in models))[1]
            )
    result = {"building": building, "peak": peak, "every": np.median(every)}

    newcomers = [(RidgeClassifier().fit(u.X.astype(float), u.y), u.X) for u in users[:N_TIMED]]
    with tempfile.TemporaryDirectory() as scratch:
        market.save(folder := Path(scratch))
        _forget_pages(folder)
        result |= searches.from_disk(folder, users[0]) | {
            "market_bytes": searches.folder_size(folder)
        }
        opened = aw.Market.open(folder)
        opened.add(*newcomers[0])
        opened.save(folder)
        result["read_to_add"] = sum(
            each.model_page.held is not None for each in catalogue_of(opened).saved.values()
        )
        result["written_to_add"] = searches.folder_size(folder) - result["market_bytes"]
    adding = [timed(partial(market.add, m, spec=market.specify(X)))[1] for m, X in newcomers]
    return result | {"adding": np.median(adding), "searches": pd.DataFrame(measured)}


def measure() -> Iterator[Line]:
    # A fresh process for each size, so that its peak memory is its own.
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        small, middle, large = pool.map(_one_size, SIZES)

    found, work = large["searches"], f"Default search of {SIZES[-1]:,} learnwares"
    typical = found.median()
    yield faster(
        f"{work}: identification, against running every model",
        large["every"] / typical["identifying"],
        f"{1e3 * typical['identifying']:.0f} ms against {large['every']:.1f} s",
    )
    whole = (found["identifying"] + found["reusing"]).median()
    yield faster(
        "the whole search, reuse included", large["every"] / whole, f"{1e3 * whole:.0f} ms"
    )
    yield Line(
        "opening and identification, from a cold disk",
        f"{large['from_disk']:.2f} s",
        detail=f"reads {large['bytes'] / 1e6:.1f} of {large['market_bytes'] / 1e6:.0f} MB; opening "
        f"reads {large['bytes_to_open'] / 1e3:.0f} kB",
    )
    yield Line("share of models run", f"{found['models_run'].max() / SIZES[-1]:.1%}")

    before, after = small["searches"].median(), found[:N_TIMED].median()
    growth = f"From {SIZES[0]:,} to {SIZES[-1]:,} learnwares"
    whole = sum(after[["identifying", "reusing"]]) / sum(before[["identifying", "reusing"]])
    yield Line(f"{growth}: search time", f"{whole:.1f} ×")
    yield Line("identification alone", f"{after['identifying'] / before['identifying']:.1f} ×")
    sizes = (small, middle, large)
    yield Line(
        "building the index",
        f"{large['building'] / middle['building']:.0f} × for the last tenfold",
        detail=", ".join(f"{size['building']:.1f}" for size in sizes) + " s",
    )
    yield Line("peak memory, with the models", f"{large['peak'] / 1e9:.1f} GB")
    yield Line(
        f"Adding one learnware to {SIZES[-1]:,}",
        f"{large['adding'] / middle['adding']:.1f} × the time at {SIZES[1]:,}",
        detail=f"{1e3 * large['adding']:.0f} ms; on disk it reads {large['read_to_add']} models "
        f"and writes {large['written_to_add'] / 1e3:.0f} kB",
    )

"""The `learnware` side of the benchmarks. Runs in its own environment, on arrays in a folder.

Only its local functions are called: nothing here reaches its hosted market.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from learnware.learnware import Learnware
from learnware.market.easy.searcher import EasyStatSearcher
from learnware.specification import (
    RKMETableSpecification,
    Specification,
    generate_rkme_table_spec,
)


def fit(folder: Path, name: str, seed: int) -> float:
    rows = np.load(folder / f"{name}.npy")
    torch.manual_seed(seed)
    np.random.seed(seed)
    start = time.perf_counter()
    spec = generate_rkme_table_spec(rows, gamma=0.1, reduced_set_size=100, cuda_idx=-1)
    seconds = time.perf_counter() - start
    spec.save(str(folder / f"{name}-{seed}.json"))
    return seconds


def load(path: Path) -> RKMETableSpecification:
    spec = RKMETableSpecification(cuda_idx=-1)
    spec.load(str(path))
    return spec


def rank(folder: Path) -> dict[str, object]:
    """Its single search, on specifications that Anchorware wrote."""
    user, learnwares = load(folder / "user.json"), []
    for path in sorted(folder.glob("spec-*.json")):
        specification = Specification({}, {user.type: load(path)})
        learnwares.append(Learnware(path.stem, {}, specification, str(folder)))
    searcher = EasyStatSearcher(None)
    searcher.stat_spec_type, times = user.type, []
    for _ in range(5):
        start = time.perf_counter()
        squares, _ = searcher._search_by_rkme_spec_single(learnwares, user)
        times.append(time.perf_counter() - start)
    return {"seconds": min(times), "squares": squares}


if __name__ == "__main__":
    torch.set_num_threads(1)
    folder = Path(sys.argv[1])
    wanted = json.loads((folder / "wanted.json").read_text())
    fit(folder, wanted["cases"][-1], 0)  # torch's first calls are slow
    fits = {name: [fit(folder, name, s) for s in wanted["seeds"]] for name in wanted["cases"]}
    (folder / "measured.json").write_text(json.dumps({"fits": fits, "rank": rank(folder)}))

"""From one table to learnwares: several models, and one specification, for each group of rows."""

import warnings
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from tqdm import tqdm

from ._arrays import Array, check_choice
from ._learnware import Learnware, Model
from ._privacy import CopiedRowsWarning
from ._rkme import RKME
from ._targets import Classes, as_targets, squared
from ._threads import one_thread
from ._zoo import FAMILIES, train

LEAST_ROWS = 20
# Held-out rows rank a group's models, so that a search can try the strong ones first.
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.15, 2000


def available_families(families: Sequence[str] | None) -> list[str]:
    has_torch = find_spec("torch") is not None
    if families is None:
        if not has_torch:
            warnings.warn("torch is not installed, so the market gets no MLPs.", stacklevel=3)
        return [family for family in FAMILIES if has_torch or family != "mlp"]
    families = [families] if isinstance(families, str) else list(families)
    if not families:
        raise ValueError("families is empty.")
    if "mlp" in families and not has_torch:
        raise ImportError("The family 'mlp' needs torch: install the 'torch' extra.")
    return [check_choice(family, "A family", FAMILIES) for family in dict.fromkeys(families)]


def split_groups(keys: pd.DataFrame) -> dict[str, Array]:
    """The row positions of each group that is large enough to train on, by group name."""
    groups: dict[str, Array] = {}
    too_small: dict[str, int] = {}
    numbered = keys.reset_index(drop=True)
    for key, part in numbered.groupby(list(keys.columns), dropna=False, observed=True):
        name = "/".join(map(str, key))
        while name in groups or name in too_small:  # such as 1 and "1"
            name += "'"
        if len(part) >= LEAST_ROWS:
            groups[name] = part.index.to_numpy()
        else:
            too_small[name] = len(part)
    if not groups:
        raise ValueError(
            f"No group of {list(keys.columns)} has the {LEAST_ROWS} rows needed to train on; "
            f"the largest has {max(too_small.values())}."
        )
    if too_small:
        warnings.warn(
            f"Left out {len(too_small)} groups with under {LEAST_ROWS} rows: {too_small}.",
            stacklevel=3,
        )
    return groups


def train_groups(
    groups: dict[str, tuple[Array, Array]],
    specify: Callable[[Array], RKME],
    *,
    classify: bool,
    families: Sequence[str],
    models_per_group: int,
    seed: int,
    n_jobs: int | None,
    progress: bool,
) -> list[Learnware]:
    """Train every group's models, from its encoded rows and targets."""
    plan = [(families[i % len(families)], i // len(families)) for i in range(models_per_group)]
    seeds = np.random.default_rng(seed).integers(2**30, size=len(groups))
    tasks = (
        delayed(_train_group)(name, X, y, specify, classify, plan, int(group_seed))
        for (name, (X, y)), group_seed in zip(groups.items(), seeds, strict=True)
    )
    # Fresh processes with one thread each: a forked child can hang after OpenMP.
    with parallel_config("loky", inner_max_num_threads=1):
        results = Parallel(n_jobs, return_as="generator")(tasks)
        bar = tqdm(results, "Training", len(groups), unit="group", disable=not progress)
        trained = dict(zip(groups, list(bar), strict=True))
    if copying := [name for name, (_, copies) in trained.items() if copies]:
        warnings.warn(
            f"The specifications of {len(copying)} groups, such as {copying[0]!r}, copy rows that "
            "repeat many times.",
            CopiedRowsWarning,
            stacklevel=4,
        )
    return [learnware for learnwares, _ in trained.values() for learnware in learnwares]


def _train_group(
    group: str,
    X: Array,
    y: Array,
    specify: Callable[[Array], RKME],
    classify: bool,
    plan: list[tuple[str, int]],
    seed: int,
) -> tuple[list[Learnware], bool]:
    """A group's learnwares, and whether its specification had to copy a row."""
    order = np.random.default_rng(seed).permutation(len(y))
    held_out = np.zeros(len(y), dtype=bool)
    held_out[order[: min(int(_HELD_OUT_SHARE * len(y)), _MOST_HELD_OUT)]] = True
    classes = Classes(y) if classify else None
    labels: tuple[Any, ...] = ()
    targets = as_targets(y, classes)
    if classes is not None:
        labels, y = tuple(classes.labels), classes.columns(y)
        held_out[order[np.unique(y[order], return_index=True)[1]]] = False  # train on every class
    learnwares = []
    with one_thread():
        with warnings.catch_warnings(record=True) as caught:  # a worker's warnings reach no one
            warnings.simplefilter("always", CopiedRowsWarning)
            spec = specify(X)
        for index, (family, variant) in enumerate(plan):
            fitted = train(family, variant, X[~held_out], y[~held_out], len(labels), seed + index)
            own_loss = None
            if held_out.any():
                own_loss = float(squared(fitted.outputs(X[held_out]), targets[held_out]).mean())
            model = Model(f"{group}/{family}-{variant + 1}", fitted, labels)
            learnwares.append(Learnware(model, spec, own_loss))
    return learnwares, any(warning.category is CopiedRowsWarning for warning in caught)

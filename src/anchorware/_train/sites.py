"""From a site's rows to its learnwares: several models, and one specification."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._catalog import Learnware, Space, Tested
from .._data import Dataset, Schema
from .._util import Array, one_thread
from .._util.parallel import in_order
from ..core import RKME
from .site_models import Kind, held_out, site_models
from .training import Plan


def train_sites(
    space: Space, sites: Mapping[str, Dataset], plan: Plan, known_labels: Sequence[Any] = ()
) -> list[Learnware]:
    """Every site's learnwares, each in the schema of that site's rows.

    `known_labels` are the classes of any market that they will join.
    """
    n_classes = count_classes(space, sites, known_labels)
    tasks = [
        (space, name, sites[name].without_frame(), plan.kinds, n_classes, seed)
        for name, seed in _seeds(space, sites).items()
    ]
    where = plan.n_jobs, plan.scheduler
    done = in_order(
        _train_site, tasks, *where, progress=plan.progress, desc="Training", unit="site"
    )
    # A worker returns its own copy of the schema.
    pairs = zip(sites.values(), done, strict=True)
    return [replace(each, schema=data.schema) for data, own in pairs for each in own]


def count_classes(space: Space, sites: Mapping[str, Dataset], known_labels: Sequence[Any]) -> int:
    if not space.classify:
        return 0
    return len(set(known_labels).union(*(data.y.tolist() for data in sites.values())))


def held_out_rows(space: Space, sites: Mapping[str, Dataset]) -> dict[str, Array]:
    """For each site, a mask of the rows that `train_sites` held out from its models."""
    return {name: held_out(space, sites[name], seed) for name, seed in _seeds(space, sites).items()}


def _seeds(space: Space, sites: Mapping[str, Dataset]) -> dict[str, int]:
    seeds = np.random.default_rng(space.seed).integers(2**30, size=len(sites))
    return dict(zip(sites, seeds.tolist(), strict=True))


def _train_site(
    space: Space, name: str, data: Dataset, kinds: list[Kind], n_classes: int, seed: int
) -> list[Learnware]:
    with one_thread():
        spec, models = space.specify(data), site_models(space, data, kinds, n_classes, seed)
    return learnwares_of(name, data.schema, spec, models)


def learnwares_of(
    site: str, schema: Schema, spec: RKME, models: Mapping[str, Tested]
) -> list[Learnware]:
    return [
        Learnware.of(f"{site}/{kind}", schema, own.model, spec, own_loss=own.loss, site=site)
        for kind, own in models.items()
    ]

"""From a site's rows to its learnwares: several models, and one specification."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from .._catalog import Learnware, Space, Tested
from .._data import Dataset, Schema
from .._model import FAMILIES
from .._util import (
    Array,
    as_finished,
    check_choice,
    check_count,
    one_thread,
    progress_bar,
    warn,
)
from ..core import RKME
from .site_models import Kind, held_out, site_models


@dataclass(frozen=True)
class Plan:
    """Which `families` of models to train for each site, and where. Rows may be `pooled`."""

    families: Any
    models_per_site: int
    n_jobs: int | None = -1
    scheduler: str | None = None
    progress: bool = False
    pooled: bool = True

    @property
    def kinds(self) -> list[Kind]:
        """The families take turns, each going through its settings."""
        count = len(self.families)
        return [(self.families[i % count], i // count) for i in range(self.models_per_site)]

    def checked(self) -> "Plan":
        """The plan of a user's arguments, in which the families may be None."""
        check_count(self.models_per_site, "models_per_group")
        return replace(self, families=_available_families(self.families))


def _available_families(families: Sequence[str] | None) -> list[str]:
    has_torch = find_spec("torch") is not None
    if families is None:
        if not has_torch:
            warn("no-torch", "torch is not installed, so the market gets no MLPs.")
        return [family for family in FAMILIES if has_torch or family != "mlp"]
    families = [families] if isinstance(families, str) else list(families)
    if not families:
        raise ValueError("families is empty.")
    if "mlp" in families and not has_torch:
        raise ImportError("The family 'mlp' needs torch: install the 'torch' extra.")
    return [check_choice(family, "A family", FAMILIES) for family in dict.fromkeys(families)]


def train_sites(
    space: Space, sites: Mapping[str, Dataset], plan: Plan, known_labels: Sequence[Any] = ()
) -> list[Learnware]:
    """Every site's learnwares, each in the schema of that site's rows.

    `known_labels` are the classes of any market that they will join.
    """
    n_classes = count_classes(space, sites, known_labels)
    tasks = [
        (space, name, data.without_frame(), plan.kinds, n_classes, seed)
        for (name, data), seed in zip(sites.items(), _seeds(space, sites), strict=True)
    ]
    results = as_finished(_train_site, tasks, plan.n_jobs, plan.scheduler)
    done = dict(iter(progress_bar(plan.progress, results, "Training", len(tasks), unit="site")))
    # A worker returns its own copy of the schema.
    return [
        replace(each, schema=sites[name].schema)
        for at, name in enumerate(sites)
        for each in done[at]
    ]


def count_classes(space: Space, sites: Mapping[str, Dataset], known_labels: Sequence[Any]) -> int:
    if not space.classify:
        return 0
    return len(set(known_labels).union(*(data.y.tolist() for data in sites.values())))


def held_out_rows(space: Space, sites: Mapping[str, Dataset]) -> list[Array]:
    """For each site, a mask of the rows that `train_sites` held out from its models."""
    pairs = zip(sites.values(), _seeds(space, sites), strict=True)
    return [held_out(space, data, seed) for data, seed in pairs]


def _seeds(space: Space, sites: Mapping[str, Dataset]) -> list[int]:
    return np.random.default_rng(space.seed).integers(2**30, size=len(sites)).tolist()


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

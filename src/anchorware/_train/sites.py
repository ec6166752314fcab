"""From a site's rows to its learnwares: several models, and one specification."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from .._catalog import Learnware, Space
from .._data import Classes, Dataset, as_targets
from .._model import FAMILIES, FOLDS, cross_fitted, train, with_content
from .._util import (
    Array,
    as_finished,
    check_choice,
    check_count,
    counted,
    one_thread,
    progress_bar,
    warn,
)
from ..core.learnwares import LOSSES
from ..core.privacy import CopiedRowsWarning

# Held-out rows rank a site's models, so that a search can try the strong ones first.
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.15, 2000


@dataclass(frozen=True)
class Plan:
    """Which `families` of models to train for each site, and where. Rows may be `pooled`."""

    families: Any
    models_per_site: int
    n_jobs: int | None = -1
    scheduler: str | None = None
    progress: bool = False
    pooled: bool = True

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


def train_sites(space: Space, sites: Mapping[str, Dataset], plan: Plan) -> list[Learnware]:
    """Every site's learnwares, each in the schema of that site's rows."""
    families = plan.families
    kinds = [(families[i % len(families)], i // len(families)) for i in range(plan.models_per_site)]
    tasks = [
        (space, name, data.without_frame(), kinds, seed)
        for (name, data), seed in zip(sites.items(), _seeds(space, sites), strict=True)
    ]
    results = as_finished(_train_site, tasks, plan.n_jobs, plan.scheduler)
    done = dict(iter(progress_bar(plan.progress, results, "Training", len(tasks), unit="site")))
    trained = {name: done[position] for position, name in enumerate(sites)}
    if copying := [name for name, (_, copies) in trained.items() if copies]:
        warn(
            "sites-copied-rows",
            f"At {counted(len(copying), 'site')}, such as {copying[0]!r}, the specification "
            "copies rows that repeat many times. Sharing the market would reveal those rows.",
            CopiedRowsWarning,
            sites=copying,
        )
    # A worker returns its own copy of the schema.
    return [replace(each, schema=sites[name].schema) for name in sites for each in trained[name][0]]


def held_out_rows(space: Space, sites: Mapping[str, Dataset]) -> list[Array]:
    """For each site, a mask of the rows that `train_sites` held out from its models."""
    pairs = zip(sites.values(), _seeds(space, sites), strict=True)
    return [_held_out(data, space.classify, seed) for data, seed in pairs]


def _seeds(space: Space, sites: Mapping[str, Dataset]) -> list[int]:
    return np.random.default_rng(space.seed).integers(2**30, size=len(sites)).tolist()


def _held_out(data: Dataset, classify: bool, seed: int) -> Array:
    kept, tested = data.blocks.held_out(min(int(_HELD_OUT_SHARE * len(data)), _MOST_HELD_OUT), seed)
    is_held_out = np.isin(np.arange(len(data)), tested)
    if classify:
        # One row of each class is trained on. It comes from a held-out group only if it must.
        order = np.hstack([kept, tested] if "groups" in data.facts else [tested, kept])
        is_held_out[order[np.unique(pd.factorize(data.y[order])[0], return_index=True)[1]]] = False
    return is_held_out


def _train_site(
    space: Space, name: str, data: Dataset, kinds: list[tuple[str, int]], seed: int
) -> tuple[list[Learnware], bool]:
    """A site's learnwares, and whether its specification had to copy a row."""
    is_held_out, weights = _held_out(data, space.classify, seed), data.weights
    seen, held_out = data.take(~is_held_out), data.take(is_held_out)
    classes = Classes(data.y) if space.classify else None
    labels, y = (
        ((), seen.y) if classes is None else (tuple(classes.labels), classes.columns(seen.y))
    )
    targets, learnwares = as_targets(data.y, classes), []
    trained_on = None if weights is None else weights[~is_held_out] / weights.mean()
    with one_thread():
        with warnings.catch_warnings(record=True) as caught:  # a worker's warnings reach no one
            warnings.simplefilter("always", CopiedRowsWarning)
            spec = space.specify(data)
        inputs, content = seen.X, None
        if data.contents:
            folds = seen.blocks.dealt(FOLDS, seed)
            content, answers = cross_fitted(seen, targets[~is_held_out], folds, seed)
            inputs = np.hstack([inputs, answers])
        checked, truth = with_content(content, held_out), targets[is_held_out]
        for index, (family, variant) in enumerate(kinds):
            model = train(
                family, variant, inputs, y, len(labels), seed + index, trained_on, data.schema.dates
            )
            model, own_loss = replace(model, labels=labels), None
            if content is not None:
                model = model.mixed_with(content, checked, truth)
            if len(held_out):
                losses = LOSSES["squared"](model.of_inputs(checked), truth)
                own_loss = float(np.average(losses, weights=held_out.weights))
            called = f"{name}/{family}-{variant + 1}"
            learnwares.append(
                Learnware.of(called, data.schema, model, spec, own_loss=own_loss, site=name)
            )
    return learnwares, any(warning.category is CopiedRowsWarning for warning in caught)

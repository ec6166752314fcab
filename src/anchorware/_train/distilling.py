"""The distilled generalist and its prior, which are learned from learnwares alone, and when."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.spatial.distance import cdist

from .._catalog import Catalogue, Learnware, Page, Space
from .._data import Classes, Dataset, Schema
from .._model import Generalist, ModelError, outlandish, strictly
from .._select import trust_in
from .._util import Array, one_thread, sample_rows
from ..core import RKME
from .boosting import generalist_of, grow
from .priors import LEAST_SITES, TAUGHT, examples_of, lowest_target, with_prior

# With these, distilling runs at most 1,000 models, however large the market is.
_MOST_TEACHERS, _MOST_OF_ONE_SPEC = 1000, 3
_MOST_DRAWN_ROWS, _DRAWN_FROM_EACH = 50_000, 600
# Drawn points stray from a reduced point toward its neighbours, and by noise of this relative size.
_NEIGHBOURS, _STRAY, _BLUR = 5, 0.5, 0.15
# Without a held-out loss, a model's noise is taken to be this share of its outputs' variance.
_GUESSED_NOISE = 0.25


def schedule(catalogue: Catalogue, at_once: bool = False) -> None:
    """Note that a generalist is due, if half of the market has arrived since the last was made.

    It is made only when it is next needed, and not after every upload.
    """
    arrivals = catalogue.arrivals
    if at_once or 2 * (arrivals - catalogue.upkeep.taught) >= max(len(catalogue), 1):
        catalogue.upkeep = replace(catalogue.upkeep, taught=arrivals, due=arrivals)


def schedule_if_removed(catalogue: Catalogue) -> None:
    """Schedule a generalist if retiring a learnware removed one, or its prior."""
    if not catalogue.upkeep.taught:
        schedule(catalogue)


def renew(catalogue: Catalogue) -> None:
    """Bring the generalist up to date now, if there is none or learnwares have arrived since."""
    upkeep = catalogue.upkeep
    if catalogue.generalist_page is None or upkeep.due or catalogue.arrivals > upkeep.taught:
        schedule(catalogue, at_once=True)
        renew_if_due(catalogue)


def renew_if_due(catalogue: Catalogue) -> None:
    """Distil a generalist that is due. If none can be, the present one is better than none."""
    if catalogue.upkeep.due and (made := distilled(catalogue, catalogue.upkeep.due)) is not None:
        catalogue.generalist_page = Page(made)
    catalogue.upkeep = replace(catalogue.upkeep, due=0)


def distilled(catalogue: Catalogue, n_arrivals: int) -> Generalist | None:
    """The generalist that the first `n_arrivals` learnwares teach, or None if they teach nothing.

    Models never replace what was learned from rows. A pooled generalist stays, and gets a prior
    from the models only if it had too few sites for one of its own.
    """
    space, present = catalogue.space, catalogue.generalist
    pooled = present if present and present.pooled else None
    if space.mixed_units or (pooled and pooled.prior and pooled.prior.from_rows):
        return None
    sharing: dict[tuple[str, str], list[Learnware]] = {}
    learnwares = catalogue.learnwares()
    if catalogue.is_merged:  # the order in which sites arrived must not matter
        learnwares.sort(key=lambda each: each.name)
    for learnware in learnwares:
        is_covered = pooled is None or set(learnware.labels) <= set(pooled.model.labels)
        if learnware.arrival < n_arrivals and is_covered:
            sharing.setdefault(learnware.spec_id, []).append(learnware)
    # A generalist could only blur a single task. Drawn rows have no content to learn words from.
    has_content = any(own[0].schema.content_columns for own in sharing.values())
    if has_content or len(sharing) < (LEAST_SITES if pooled else 2):
        return None
    panels = _strongest(list(sharing.values()), space.seed)
    names = {name for panel in panels for name in panel[0].schema.names}
    schema = pooled.schema if pooled else space.schema.only(names)
    lessons, panels, classes = _lessons(space, schema, panels)
    if len(lessons) < 2 or (classes is not None and len(classes) < 2):
        return None
    if pooled is None:
        model = grow(examples_of(lessons, classes, space), schema.dates, False, space.seed)
        generalist = generalist_of(model, classes, schema, sum(panels, []), pooled=False)
        return with_prior(generalist, space, lessons, panels, from_rows=False)
    has_same_classes = classes is None or tuple(classes.labels) == pooled.model.labels
    return with_prior(pooled, space, lessons, panels, from_rows=False) if has_same_classes else None


def _strongest(tasks: list[list[Learnware]], seed: int) -> list[list[Learnware]]:
    """For a sample of the tasks, a panel of each one's strongest learnwares that can be loaded."""
    chosen, panels = sample_rows(np.arange(len(tasks)), _MOST_TEACHERS, seed), []
    each = min(_MOST_TEACHERS // len(chosen), _MOST_OF_ONE_SPEC)
    for position in chosen:
        panels.append(panel := list[Learnware]())
        for learnware in sorted(tasks[position], key=lambda own: own.weakness)[:each]:
            with suppress(ModelError):  # an untrusted pickle
                learnware.model_page.load()
                panel.append(learnware)
    return [panel for panel in panels if panel]


def _lessons(
    space: Space, schema: Schema, panels: list[list[Learnware]]
) -> tuple[list[Dataset], list[list[Learnware]], Classes | None]:
    """Rows drawn from each panel's specification, the learnwares that answered them, and classes.

    The rows have what those learnwares have TAUGHT, and labels that scatter around it.
    """
    labels = [label for panel in panels for each in panel for label in each.labels]
    classes = space.classes(labels)
    rng, count = np.random.default_rng(space.seed), _MOST_DRAWN_ROWS // max(len(panels), 1)
    drawn, said = [], dict[Learnware, Array]()
    with one_thread():
        for panel in panels:
            own = panel[0].schema
            points = points_like(panel[0].spec, own, min(count, _DRAWN_FROM_EACH), rng)
            if space.min_rows > 1 and len(panel[0].spec.points) < _NEIGHBOURS:
                # So few means say little of how far the rows spread around them.
                points += _STRAY * panel[0].spread_of_rows() * rng.normal(size=points.shape)
                points = points.clip(*own.widened(panel[0].spec.points).limits)
            drawn.append(Dataset.near(own, points))
            for learnware in panel:
                with suppress(ModelError):  # a search reports the models that fail
                    said[learnware] = strictly(learnware.model, drawn[-1], classes)
    if classes is None:
        said = dict(compress(said.items(), ~outlandish(list(said.values()))))
    lessons, answered, rng = [], [], np.random.default_rng(space.seed)
    for rows, panel in zip(drawn, panels, strict=True):
        if teachers := [each for each in panel if each in said]:
            trust = trust_in([each.own_loss for each in teachers])
            taught = np.tensordot(trust, [said[each] for each in teachers], 1)
            y = _noisy(taught, teachers, classes, rng)
            lessons.append(
                Dataset(schema, schema.carried(rows.X, rows.schema), y, {TAUGHT: taught})
            )
            answered.append(teachers)
    return lessons, answered, classes


def points_like(spec: RKME, schema: Schema, count: int, rng: np.random.Generator) -> Array:
    """Random points like the rows behind a specification, within the range that rows have had."""
    weights = np.maximum(spec.weights, 0) / np.maximum(spec.weights, 0).sum()
    # The square root oversamples the tails, where squared errors are largest.
    starts = rng.choice(len(weights), count, p=np.sqrt(weights) / np.sqrt(weights).sum())
    distances = cdist(spec.points, spec.points).round(6)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : 1 + _NEIGHBOURS]
    neighbours = np.take_along_axis(
        nearest[starts], rng.integers(nearest.shape[1], size=(count, 2)), 1
    )
    steps = spec.points[neighbours] - spec.points[starts, None]
    points = spec.points[starts] + (_STRAY * rng.normal(size=(count, 2, 1)) * steps).sum(axis=1)
    spread = np.sqrt(weights @ (spec.points - weights @ spec.points) ** 2)
    points += _BLUR * spread * rng.normal(size=points.shape)
    # The reference rows are only a sample, and a specification may lie wholly outside them.
    low, high = schema.limits
    return points.clip(
        np.minimum(low, spec.points.min(axis=0)), np.maximum(high, spec.points.max(axis=0))
    )


def _noisy(
    outputs: Array, teachers: Sequence[Learnware], classes: Classes | None, rng: np.random.Generator
) -> Array:
    """Simulated labels, which scatter around these outputs as the teachers' own losses suggest."""
    if classes is not None:
        return classes.drawn(outputs, rng)
    outputs, losses = outputs[:, 0], np.array([each.own_loss for each in teachers], float)
    variance = trust_in(losses) @ np.nan_to_num(losses, nan=_GUESSED_NOISE * outputs.var())
    normal = rng.normal(size=outputs.shape)
    if lowest_target(teachers) < 0 or not outputs.any():
        return outputs + np.sqrt(variance) * normal
    # The variance grows with the mean, as that of a count does.
    mean = np.maximum(outputs, 1e-9 * outputs.mean())
    if lowest_target(teachers) == 0:
        event = max(variance / mean.mean(), 1e-12 * mean.max())
        return event * rng.poisson(mean / event)
    log_variance = np.log1p(variance / mean / mean.mean())
    return outputs * np.exp(np.sqrt(log_variance) * normal - log_variance / 2)

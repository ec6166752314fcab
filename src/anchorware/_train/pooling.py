"""The pooled generalist and its prior, which are learned from all sites' own rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._catalog import Learnware, Page, Space
from .._data import Dataset, Schema, as_targets, usual_step
from .._model import FOLDS, MOST_FITTED_ROWS, ContentModel, Generalist, Scaled, cross_fitted
from .._select import by_site
from .._util import Array, one_thread, sample_rows
from .boosting import generalist_of, grow
from .priors import ANSWERS, examples_of, with_prior

_HELD_OUT_SHARE, _LEAST_HELD_OUT = 0.1, 30


def pooled_generalist(
    space: Space,
    sites: Mapping[str, Dataset],
    factors: Mapping[str, float],
    learnwares: Sequence[Learnware],
) -> tuple[Generalist | None, dict[str, Dataset]]:
    """The generalist with its prior, or None for one class; and each site's rows in its terms."""
    schema = space.schema.only({name for data in sites.values() for name in data.schema.names})
    wide, content = in_one_unit(schema, sites, factors), None
    data = Dataset.join(list(wide.values()))
    if data.contents:
        # It is cross-fitted by site, so that the trees learn how far a new site can trust it.
        sizes = [len(own) for own in wide.values()]
        folds = np.repeat(np.arange(len(wide)), sizes) if len(wide) > 1 else np.arange(len(data))
        classes = space.classes(data.y[_sample(data, space.seed)])
        with one_thread():
            content, answers = cross_fitted(
                data,
                as_targets(data.y, classes),
                folds % FOLDS,
                space.seed,
                data.people(space.min_rows),
            )
        for name, own in zip(sites, np.split(answers, np.cumsum(sizes)[:-1]), strict=True):
            wide[name] = _with_answers(wide[name], own)
        data = _with_answers(data, answers)
    if (generalist := pool(space, data, learnwares, content)) is None:
        return None, wide
    return with_prior_of_rows(generalist, space, wide, factors, learnwares), wide


def in_one_unit(
    schema: Schema,
    sites: Mapping[str, Dataset],
    factors: Mapping[str, float],
    generalist: Generalist | None = None,
) -> dict[str, Dataset]:
    """Each site's rows in this schema and the market's unit, as any `generalist` reads them."""
    wide = {}
    for name, data in sites.items():
        data = data.coded_as(schema)
        data = data if factors[name] == 1 else replace(data, y=factors[name] * data.y)
        if generalist is not None and (content := generalist.model.content) is not None:
            data = _with_answers(data, content(data.X, data.contents))
        wide[name] = data
    return wide


def pool(
    space: Space,
    data: Dataset,
    learnwares: Sequence[Learnware],
    content: ContentModel | None = None,
) -> Generalist | None:
    """A generalist of these rows, stopped early on some of them. None for a single class."""
    usual_weight, data = data.every_weight().mean(), data.take(_sample(data, space.seed))
    classes = space.classes(data.y)
    if classes is not None and len(classes) < 2:
        return None
    rows = replace(examples_of([data], classes, space), weights=data.every_weight() / usual_weight)
    kept, tested = data.blocks.held_out(int(_HELD_OUT_SHARE * len(data)), space.seed)
    if len(tested) < _LEAST_HELD_OUT or not data.people(space.min_rows)[kept].are_enough:
        kept, tested = np.arange(len(data)), tested[:0]
    check = rows.take(tested) if len(tested) else None
    model = grow(rows.take(kept), data.schema.dates, True, space.seed, check)
    if content is not None:
        model = model.mixed_with(content, rows.X[tested], rows.targets[tested])
    return generalist_of(model, classes, data.schema, learnwares, pooled=True)


def with_prior_of_rows(
    generalist: Generalist,
    space: Space,
    sites: Mapping[str, Dataset],
    factors: Mapping[str, float],
    learnwares: Sequence[Learnware],
) -> Generalist:
    """The generalist with the prior of these sites, whose rows are in its schema and its unit."""
    own = by_site(sorted(learnwares, key=lambda each: each.weakness))
    panels = [[_scaled(each, factors.get(name, 1.0)) for each in own[name]] for name in sites]
    wide, step = list(sites.values()), space.roles.time_step
    if not step and (dates := generalist.schema.date_places):  # the first date serves as the time
        column, place = dates[0]
        seconds = [column.spread * data.X[:, place.start] for data in wide]
        step = usual_step([own[np.isfinite(own)].round() for own in seconds])
        wide = [
            replace(d, facts={**d.facts, "time": own}) for d, own in zip(wide, seconds, strict=True)
        ]
    return with_prior(replace(generalist, time_step=step), space, wide, panels, from_rows=True)


def _scaled(learnware: Learnware, factor: float) -> Learnware:
    if factor == 1:
        return learnware
    own_loss = None if learnware.own_loss is None else learnware.own_loss * factor**2
    return replace(learnware, model_page=Page(Scaled(learnware.model, factor)), own_loss=own_loss)


def _sample(data: Dataset, seed: int) -> Array:
    """The positions of the rows that a pooled generalist is trained on."""
    return sample_rows(np.arange(len(data)), MOST_FITTED_ROWS, seed)


def _with_answers(data: Dataset, answers: Array) -> Dataset:
    return replace(data, facts={**data.facts, ANSWERS: answers})

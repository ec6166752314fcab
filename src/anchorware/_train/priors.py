"""Learning how a market's sites differ, by letting each of them play the newcomer in turn."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from .._catalog import Learnware, Space
from .._data import Classes, Dataset, Weighting, as_targets
from .._gp import Episode, Identity, Likelihood, Log, Logit, learn
from .._model import TARGET_REACH, Examples, Generalist, Trained, WithinSites, innermost
from .._select import FeatureMap, Mixture
from .._util import PUBLIC, Array, People, one_thread, resolution, sample_rows
from .boosting import quick_generalist
from .episodes import mixtures_without_own_site, visits_to

# Rows to learn from may have two more facts. ANSWERS are those of a content model that never saw
# their site. TAUGHT are the outputs of a drawn row's teachers, which have no noise.
ANSWERS, TAUGHT = "answers", "taught"
# Fewer sites than this say too little about how sites differ.
LEAST_SITES = 4
_FOLDS = 4
# The rows, rounds and learning rate of the final within-site model, and of each fold's.
_WHOLE, _OF_FOLD = (30_000, 100, 0.1), (6_000, 35, 0.25)


def with_prior(
    generalist: Generalist,
    space: Space,
    sites: Sequence[Dataset],
    panels: Sequence[Sequence[Learnware]],
    from_rows: bool,
) -> Generalist:
    """The generalist with a prior and a within-site model, if there are enough sites.

    Each site has rows in the generalist's schema, and a panel of its learnwares, strongest first.
    """
    if len(sites) < LEAST_SITES:
        return generalist
    schema = generalist.schema
    classes = space.classes(generalist.model.labels)
    has_within = classes is None or len(classes) == 2
    visits = visits_to(sites, generalist.time_step, not has_within, space.seed)
    # No model that speaks in an episode has learned from its site.
    visited = np.unique([site for site, _ in visits]).tolist()
    folds = [visited[first::_FOLDS] for first in range(_FOLDS)]
    fold_of = {site: number for number, fold in enumerate(folds) for site in fold}
    rests = []
    for fold in folds:
        others = [data for number, data in enumerate(sites) if number not in fold]
        rest = examples_of(_equal_samples(others, _OF_FOLD[0], space.seed), classes, space)
        rest.X[:, schema.dates] = 0
        rests.append(replace(rest, people=PUBLIC))  # the folds' models are not kept

    def on_visits(models: Sequence[Callable[[Array], Array]]) -> list[Array]:
        return [models[fold_of[site]](inputs_of(rows)) for site, rows in visits]

    with one_thread():
        generals = on_visits([quick_generalist(generalist, rest) for rest in rests])
        mixtures = mixtures_without_own_site(
            visits, panels, generals, classes, generalist.share, space.seed
        )
        if (n_sites := len({visits[number][0] for number in mixtures})) < LEAST_SITES:
            return generalist
        by_link = []
        for name, least in _links(space, sites, panels, from_rows).items():
            withins: Sequence[Array | None] = [None] * len(visits)
            if has_within:
                withins = on_visits(
                    [WithinSites.fit(name, rest, [], *_OF_FOLD[1:]).of_inputs for rest in rests]
                )
            newcomers = [
                (
                    visits[number][1],
                    replace(mixture, base=replace(mixture.base, within=withins[number])),
                )
                for number, mixture in mixtures.items()
            ]
            by_link.append(_episodes(newcomers, name, least, classes, generalist.time_step, space))
        prior = replace(learn(by_link, generalist.importance), n_sites=n_sites, from_rows=from_rows)
        within = None
        if has_within:
            every = examples_of(_equal_samples(sites, _WHOLE[0], space.seed), classes, space)
            within = WithinSites.fit(prior.link.name, every, schema.dates, *_WHOLE[1:])
            within = replace(within, content=generalist.model.content)
    return replace(generalist, prior=prior, within=within)


def examples_of(sites: Sequence[Dataset], classes: Classes | None, space: Space) -> Examples:
    """These sites' rows, one after another. A row without the fact "person" is a person itself."""
    whose = np.hstack([data.fact("person") for data in sites])
    whose = np.where(np.isnan(whose), np.arange(len(whose)), whose).astype(np.int64)
    return Examples(
        np.vstack([inputs_of(data) for data in sites]),
        np.vstack([_taught(data, classes) for data in sites]),
        np.hstack([relative_weights(data, space) for data in sites]),
        People(whose, space.min_rows),
        np.repeat(np.arange(len(sites)), [len(data) for data in sites]),
    )


def inputs_of(data: Dataset) -> Array:
    """A generalist's inputs for these rows: their coordinates, then any ANSWERS."""
    return np.hstack([data.X, data.facts[ANSWERS]]) if ANSWERS in data.facts else data.X


def relative_weights(data: Dataset, space: Space) -> Array:
    """Each row's weight, as a multiple of the market's usual one."""
    return np.ones(len(data)) if data.weights is None else data.weights / space.roles.usual_weight


def lowest_target(learnwares: Sequence[Learnware]) -> float:
    """The lowest target that any of them was trained on; -inf if one was not trained here."""
    models = [innermost(each.model) for each in learnwares]
    scales = [model.target_scale if isinstance(model, Trained) else None for model in models]
    return min(-np.inf if scale is None else scale[2] for scale in scales)


def _taught(data: Dataset, classes: Classes | None) -> Array:
    return data.facts[TAUGHT] if TAUGHT in data.facts else as_targets(data.y, classes)


def _equal_samples(sites: Sequence[Dataset], total: int, seed: int) -> list[Dataset]:
    each = max(ceil(total / len(sites)), 20)
    return [data.take(sample_rows(np.arange(len(data)), each, seed)) for data in sites]


def _links(
    space: Space, sites: Sequence[Dataset], panels: Sequence[Sequence[Learnware]], from_rows: bool
) -> dict[str, float]:
    """The links to try, each with the lowest mean that it should expect."""
    if space.classify:
        return {"logit": 0.0}
    y = np.concatenate([_taught(data, None)[:, 0] for data in sites])
    is_positive = y.min() >= 0 and y.any()
    people = (
        Dataset.join(sites).people(space.min_rows) if from_rows and space.min_rows > 1 else PUBLIC
    )
    lowest = people.likely_range(y, TARGET_REACH)[0]
    links = {"identity": 0.0 if is_positive else lowest}
    # Drawn labels cannot show whether the log link copes with real zeros.
    can_judge = from_rows or all(lowest_target(panel) > 0 for panel in panels)
    if is_positive and (space.link or can_judge):
        links["log"] = float(lowest or min(0.1 * np.quantile(y[y > 0], 0.25), 0.03 * y.mean()))
    return {space.link: links[space.link]} if space.link in links else links


def _episodes(
    newcomers: Sequence[tuple[Dataset, Mixture]],
    name: str,
    least: float,
    classes: Classes | None,
    step: float,
    space: Space,
) -> list[Episode]:
    """Each newcomer's rows as the design that a search would make of them, under the named link."""
    means = [mixture.mean(mixture.base) for _, mixture in newcomers]
    targets = [as_targets(rows.y, classes) for rows, _ in newcomers]
    inputs = [np.nan_to_num(rows.X) for rows, _ in newcomers]
    for X, (rows, _) in zip(inputs, newcomers, strict=True):
        if step and np.isfinite(rows.fact("time")).all():
            X[:, rows.schema.dates] = 0.0  # as in a search, the drift explains time
    usual_variance, episodes = np.mean([X.var(axis=0) for X in inputs], axis=0), []
    shared = None if classes is not None else _link(name, means, targets, least)
    for (rows, mixture), X, mean, truth in zip(newcomers, inputs, means, targets, strict=True):
        link = shared or Logit.of(mean, truth)
        features = replace(
            FeatureMap.standardising(X, usual_variance, rows.schema.is_flag),
            weighting=Weighting.of(rows.contents) if rows.contents else None,
            step=step,
            usual_weight=1.0 if rows.weights is None else space.roles.usual_weight,
        )
        design = features.around(mixture, link).design(
            replace(rows, X=X), link, mixture, mixture.base
        )
        episodes.append(Episode(link, design, truth))
    return episodes


def _link(name: str, means: Sequence[Array], targets: Sequence[Array], least: float) -> Likelihood:
    """The named link, with a site's typical residual as unit and `least` as the lowest mean."""
    errors, every = [], np.vstack(targets)
    for mean, truth in zip(means, targets, strict=True):
        if name == "log":
            mean = np.maximum(mean, least)
            truth, mean = truth / max(truth.mean(), least), mean / mean.mean()
        errors.append((truth - mean).std())
    size = 1.0 if name == "log" else resolution(every) or 1.0
    unit = float(max(np.median(errors), 0.1 * np.mean(errors), 1e-6 * size))
    if name == "log":
        return Log(unit, least, float(every.mean()), not every.all())
    return Identity(unit, least, float(every.mean()))

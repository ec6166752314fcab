"""One site's built-in models, and the test of whether they give their own training rows away."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._catalog import Space, Tested
from .._data import Blocks, Dataset, as_targets, nameable
from .._model import FOLDS, Trained, cross_fitted, train, with_content
from .._util import Array, People
from ..core.learnwares import LOSSES

# A family, and which of its settings to use.
Kind = tuple[str, int]
# Held-out rows rank a site's models, so that a search can try the strong ones first.
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.15, 2000
# Ten people are held out, unless they would be more than this share of the site.
_LARGEST_SHARE = 0.25
# With few held-out people, the loss and the AUC come from cross-validation on all rows. Unless
# they are many, so does an AUC that looks suspect, since chance alone moves it by 0.05 or more.
_FEW, _MANY, _SUSPECT_AUC, _N_FOLDS = 20, 150, 0.6, 3
# A model whose membership AUC is higher is trained again with the next shrinkage, or left out.
MOST_AUC = 0.7
_SHRINKAGES = (1.0, 2.0, 4.0, 16.0)


@dataclass(frozen=True)
class _Attempt:
    """One attempt to train a site's models on the rows of these people, with this `shrinkage`."""

    space: Space
    data: Dataset
    people: People
    seed: int
    shrinkage: float = 1.0


class _Trial(NamedTuple):
    """A model, with its errors on its `own` training rows and on `others` of these `weights`."""

    model: Trained
    own: Array
    others: Array
    weights: Array


def site_models(
    space: Space, data: Dataset, kinds: Sequence[Kind], n_classes: int, seed: int
) -> dict[str, Tested]:
    """The site's models by name, such as "linear-1". `n_classes` counts all sites' classes."""
    people, is_held_out = data.people(space.min_rows), held_out(space, data, seed)
    is_used = nameable(data.y, people, n_classes)
    if not people[is_used & ~is_held_out].are_enough:
        is_held_out = np.zeros(len(data), bool)
    data, people, is_held_out = data.take(is_used), people[is_used], is_held_out[is_used]
    waiting, found = dict(enumerate(kinds)), dict[int, Tested]()
    for shrinkage in _SHRINKAGES:
        attempt = _Attempt(space, data, people, seed, shrinkage)
        results = _tested(attempt, waiting, is_held_out).items() if waiting else ()
        found |= {n: own for n, own in results if people.are_public or own.auc <= MOST_AUC}
        waiting = {number: kind for number, kind in waiting.items() if number not in found}
    if not found:  # a site needs some model, and its mean tells no row from another
        blank = _Attempt(space, replace(data, X=np.zeros_like(data.X), contents={}), people, seed)
        return {"linear-1": _tested(blank, {0: ("linear", 0)}, is_held_out)[0]}
    return {f"{kinds[n][0]}-{kinds[n][1] + 1}": found[n] for n in sorted(found)}


def held_out(space: Space, data: Dataset, seed: int) -> Array:
    """A mask of the rows that a site's models are not trained on. It splits no person's rows."""
    people, blocks = data.people(space.min_rows), data.blocks
    count = min(int(_HELD_OUT_SHARE * len(data)), _MOST_HELD_OUT)
    if not people.are_public:
        blocks = Blocks(len(data), groups=people.codes)
        if people.least <= _LARGEST_SHARE * people.count:
            count = max(count, -(-people.least * len(data) // people.count))
    kept, tested = blocks.held_out(count, seed)
    is_held_out = np.isin(np.arange(len(data)), tested)
    if space.classify:
        # One row of each class is trained on. It comes from a held-out group only if it must.
        order = np.hstack([tested, kept] if blocks.groups is None else [kept, tested])
        is_held_out[order[np.unique(pd.factorize(data.y[order])[0], return_index=True)[1]]] = False
    return is_held_out & people[~is_held_out].are_enough


def folds_of(people: People, seed: int) -> list[Array]:
    """A mask of the rows in each of a few folds, which split no person's rows."""
    folds = Blocks(len(people.codes), groups=people.codes).dealt(_N_FOLDS, seed)
    return [folds == fold for fold in np.unique(folds)]


def membership_auc(own: Array, others: Array) -> float:
    """The chance that a training row has a lower error than another row. Ties count half."""
    if not len(others):
        return np.nan
    ranks = pd.Series(np.append(own, others), dtype=np.float32).rank()[len(own) :]
    return float((ranks.mean() - (len(others) + 1) / 2) / len(own))


def _tested(attempt: _Attempt, kinds: dict[int, Kind], is_held_out: Array) -> dict[int, Tested]:
    """A model of each kind. What few held-out people leave in doubt is cross-validated."""
    people, trials = attempt.people, _trials(attempt, kinds, is_held_out)
    found = {number: _measured(own.model, [own]) for number, own in trials.items()}
    if people.are_public or (count := people[is_held_out].count) >= max(_MANY, people.least):
        return found
    are_few = count < max(_FEW, people.least)
    in_doubt = {n: kind for n, kind in kinds.items() if are_few or found[n].auc > _SUSPECT_AUC}
    # These models are not kept. They have fewer rows, so the rule must ask for fewer too.
    fewer = replace(attempt, people=replace(people, least=max(2 * people.least // 3, 2)))
    folds = folds_of(people, attempt.seed) if in_doubt else []
    by_fold = [_trials(fewer, in_doubt, fold) for fold in folds]
    for number in in_doubt:
        again = _measured(found[number].model, [own[number] for own in by_fold])
        # A site's losses are compared with each other, so all come from the same rows.
        found[number] = again if are_few else replace(found[number], auc=again.auc)
    return found


def _measured(model: Trained, trials: Sequence[_Trial]) -> Tested:
    others = np.hstack([trial.others for trial in trials])
    weights = np.hstack([trial.weights for trial in trials])
    loss = float(np.average(others, weights=weights)) if len(others) else None
    return Tested(model, loss, membership_auc(np.hstack([trial.own for trial in trials]), others))


def _trials(attempt: _Attempt, kinds: dict[int, Kind], is_tested: Array) -> dict[int, _Trial]:
    """A model of each kind, trained on the rows that are not tested."""
    data, seed, shrinkage = attempt.data, attempt.seed, attempt.shrinkage
    seen, tested, people = data.take(~is_tested), data.take(is_tested), attempt.people[~is_tested]
    classes = attempt.space.classes(seen.y)
    labels, y = (
        ((), seen.y) if classes is None else (tuple(classes.labels), classes.columns(seen.y))
    )
    weights = None if data.weights is None else data.weights[~is_tested] / data.weights.mean()
    inputs, content = seen.X, None
    if data.contents:
        folds = seen.blocks.dealt(FOLDS, seed)
        targets = as_targets(seen.y, classes)
        content, answers = cross_fitted(seen, targets, folds, seed, people, shrinkage)
        inputs = np.hstack([inputs, answers])
    # An outsider would put a training row through the content model that has learned from it.
    some = seen.take(slice(None, None, 1 + len(seen) // _MOST_HELD_OUT))
    checks = [(with_content(content, rows), as_targets(rows.y, classes)) for rows in (some, tested)]
    trials = {}
    for number, (family, variant) in kinds.items():
        settings = len(labels), seed + number, weights, data.schema.dates, people, shrinkage
        model = replace(train(family, variant, inputs, y, *settings), labels=labels)
        if content is not None:
            model = model.mixed_with(content, *checks[1])
        own, others = (
            LOSSES["squared"](model.of_inputs(X), truth) if len(X) else np.zeros(0)
            for X, truth in checks
        )
        trials[number] = _Trial(model, own, others, tested.every_weight())
    return trials

"""The generalist's trees, whether they learn from sites' rows or from their learnwares."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from .._catalog import Learnware
from .._data import Classes, Schema
from .._model import (
    TARGET_REACH,
    Core,
    Examples,
    Generalist,
    Trained,
    Trees,
    boost,
    cores_of,
    held,
    standardise_target,
)
from .._util import PUBLIC, one_thread

# Each class has its own trees, so many classes get fewer rounds.
_MOST_ROUNDS, _LEAST_ROUNDS, _MOST_TREES = 150, 20, 700
_ROWS_A_LEAF, _LEAST_LEAVES, _MOST_POOLED_LEAVES, _MOST_DISTILLED_LEAVES = 500, 8, 127, 48
_LEAST_PROBABILITY = 0.005
# In haste, the learning rate is multiplied by `_HASTE`, and the rounds are divided by it.
_RATE, _HASTE = 0.1, 2.5


def grow(
    rows: Examples,
    dates: list[int],
    pooled: bool,
    seed: int,
    check: Examples | None = None,
    in_haste: int = 0,
) -> Trained:
    """A generalist's trees, for targets of one column of numbers or a probability of each class.

    They stop early on any rows to `check`. Trees that are grown `in_haste` go as far as that many
    rounds would, in fewer and larger steps.
    """
    X, targets, weights, people = rows.X, rows.targets, rows.weights, rows.people
    rounds, rate = int(np.clip(_MOST_TREES // targets.shape[1], _LEAST_ROUNDS, _MOST_ROUNDS)), _RATE
    if in_haste:
        rounds, rate = ceil(in_haste / _HASTE), _HASTE * _RATE
    n_classes, scale = targets.shape[1] if targets.shape[1] > 1 else 0, None
    most_leaves = _MOST_POOLED_LEAVES if pooled else _MOST_DISTILLED_LEAVES
    leaves = int(np.clip(len(X) // _ROWS_A_LEAF, _LEAST_LEAVES, most_leaves))
    least_rows = int(np.clip(len(X) // 20, 2, 20))
    if n_classes:
        # LightGBM takes no soft labels, so a row comes once for each likely class.
        at, y = np.nonzero(targets >= _LEAST_PROBABILITY)
        X, weights, people = X[at], weights[at] * targets[at, y].round(6), people[at]
    else:
        y, mean, deviation = standardise_target(targets[:, 0])
        low, high = (people if pooled else PUBLIC).likely_range(targets[:, 0], TARGET_REACH)
        scale = mean, deviation, low, high
    settings: dict[str, Any] = {
        "num_leaves": leaves,
        "min_data_in_leaf": least_rows,
        "lambda_l2": 1.0,
        "max_bin": 127,
        "learning_rate": rate,
        "seed": seed,
    }

    def on_rows(clip: Core) -> Trees:
        checked = None
        if check is not None:
            truth = check.targets
            truth = truth.argmax(axis=1) if n_classes else (truth[:, 0] - mean) / (deviation or 1.0)
            checked = clip(check.X), truth, check.weights, None
        return boost(clip(X), y, n_classes, rounds, weights, checked, people=people, **settings)

    with one_thread():
        return Trained.around(held(on_rows, X, dates, people), scale)


def generalist_of(
    model: Trained,
    classes: Classes | None,
    schema: Schema,
    teachers: Sequence[Learnware],
    pooled: bool,
) -> Generalist:
    gain = (_trees_of(model).booster.feature_importance("gain") + 1e-12)[: schema.width]
    return Generalist(
        replace(model, labels=() if classes is None else tuple(classes.labels)),
        schema,
        pooled,
        gain / gain.sum(),
        {each.name: each.site for each in teachers},
        tuple(dict.fromkeys(each.spec_page.key for each in teachers)),
    )


def quick_generalist(like: Generalist, rows: Examples) -> Core:
    """A cheap imitation of the generalist `like`, trained on these rows alone. It is not kept.

    The caller blanks the rows' dates, so the result ignores dates. Both these rows and those to
    predict end with the answers of any content model.
    """
    rounds = _trees_of(like.model).booster.current_iteration()
    quick = grow(rows, [], like.pooled, 0, in_haste=rounds)
    return replace(
        quick, content=like.model.content, content_share=like.model.content_share
    ).of_inputs


def _trees_of(model: Trained) -> Trees:
    trees = cores_of(model.core)[0]
    assert isinstance(trees, Trees)
    return trees

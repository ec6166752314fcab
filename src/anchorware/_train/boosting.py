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
    Generalist,
    Trained,
    Trees,
    boost,
    cores_of,
    held,
    standardise_target,
)
from .._util import PUBLIC, Array, People, one_thread

# Each class has its own trees, so many classes get fewer rounds.
_MOST_ROUNDS, _LEAST_ROUNDS, _MOST_TREES = 150, 20, 700
_ROWS_A_LEAF, _LEAST_LEAVES, _MOST_POOLED_LEAVES, _MOST_DISTILLED_LEAVES = 500, 8, 127, 48
_LEAST_PROBABILITY = 0.005
# In haste, the learning rate is multiplied by `_HASTE`, and the rounds are divided by it.
_RATE, _HASTE = 0.1, 2.5


def grow(
    dates: list[int],
    X: Array,
    targets: Array,
    weights: Array,
    people: People,
    pooled: bool,
    seed: int,
    check: tuple[Array, ...] | None = None,
    in_haste: int = 0,
) -> Trained:
    """A generalist's trees, for `targets` of one column of numbers or a probability of each class.

    `check` has rows, targets and weights for early stopping. Trees that are grown `in_haste` go as
    far as that many rounds would, in fewer and larger steps.
    """
    rounds, rate = int(np.clip(_MOST_TREES // targets.shape[1], _LEAST_ROUNDS, _MOST_ROUNDS)), _RATE
    if in_haste:
        rounds, rate = ceil(in_haste / _HASTE), _HASTE * _RATE
    n_classes, scale = targets.shape[1] if targets.shape[1] > 1 else 0, None
    most_leaves = _MOST_POOLED_LEAVES if pooled else _MOST_DISTILLED_LEAVES
    leaves = int(np.clip(len(X) // _ROWS_A_LEAF, _LEAST_LEAVES, most_leaves))
    least_rows = int(np.clip(len(X) // 20, 2, 20))
    if n_classes:
        # LightGBM takes no soft labels, so a row comes once for each likely class.
        rows, y = np.nonzero(targets >= _LEAST_PROBABILITY)
        X, weights, people = X[rows], weights[rows] * targets[rows, y].round(6), people[rows]
        check = None if check is None else (check[0], check[1].argmax(axis=1), check[2])
    else:
        y, mean, deviation = standardise_target(targets[:, 0])
        scale = (
            mean,
            deviation,
            *(people if pooled else PUBLIC).likely_range(targets[:, 0], TARGET_REACH),
        )
        if check is not None:
            check = check[0], (check[1][:, 0] - mean) / (deviation or 1.0), check[2]
    settings: dict[str, Any] = {
        "num_leaves": leaves,
        "min_data_in_leaf": least_rows,
        "lambda_l2": 1.0,
        "max_bin": 127,
        "learning_rate": rate,
        "seed": seed,
    }

    def on_rows(clip: Core) -> Trees:
        checked = None if check is None else (clip(check[0]), *check[1:])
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


def quick_generalist(like: Generalist, X: Array, targets: Array, weights: Array) -> Core:
    """A cheap imitation of the generalist `like`, trained on these rows alone. It is not kept.

    The caller blanks the dates in `X`, so the result ignores dates. Both `X` and the rows to
    predict end with the answers of any content model.
    """
    rounds = _trees_of(like.model).booster.current_iteration()
    quick = grow([], X, targets, weights, PUBLIC, like.pooled, 0, in_haste=rounds)
    return replace(
        quick, content=like.model.content, content_share=like.model.content_share
    ).of_inputs


def _trees_of(model: Trained) -> Trees:
    trees = cores_of(model.core)[0]
    assert isinstance(trees, Trees)
    return trees

"""Markets of up to 100,000 learnwares on neighbourhoods of Covertype, and users for them."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from math import ceil

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from anchorware import Market
from anchorware._catalog import Learnware, Space
from anchorware._data import Dataset
from anchorware._train import Plan, train_sites
from anchorware._util import Array

from ..cache import report
from ..datasets import covertype, files
from ..evaluation.users import REPORTED, TUNING
from ..insides import cached_market, cached_models, space_of, with_learnwares
from ..versions import MODELS

FEATURES = [*covertype.MEASURES, "wilderness"]
NEIGHBOURS, MODELS_EACH, SPEC_SIZE = 150, 10, 10
LABELLED, PLACES = 100, 3
_PARTS = ("market",) * 6 + (TUNING, REPORTED)
_LEAST_MINORITY, _USER_NEIGHBOURS = 10, 120
_CHUNK = 100  # neighbourhoods in one cached piece


@dataclass(frozen=True)
class User:
    X: pd.DataFrame
    y: Array
    X_test: pd.DataFrame
    y_test: Array


def key() -> tuple[object, ...]:
    return MODELS, files.hashes(covertype.paths())


@cache
def _cells() -> pd.DataFrame:
    cells = covertype.load()
    return cells.assign(part=np.random.default_rng(0).choice(_PARTS, len(cells)))


@cache
def _part(name: str) -> tuple[pd.DataFrame, KDTree]:
    """A part's cells, and their places among the standardised measures."""
    measures = _cells()[covertype.MEASURES]
    inside = _cells()["part"] == name
    places = ((measures - measures.mean()) / measures.std())[inside]
    return _cells()[inside], KDTree(places.to_numpy())


def _train_chunk(number: int) -> list[Learnware]:
    """Neighbourhoods of random cells. Those with almost one class would give identical models."""
    report(f"Scale: training neighbourhoods from {number * _CHUNK:,}")
    cells, tree = _part("market")
    y = cells["cover"].to_numpy()
    seeds = np.random.default_rng(0).permutation(len(y))[4 * _CHUNK * number :][: 4 * _CHUNK]
    groups: dict[str, Array] = {}
    for seed, rows in zip(seeds, tree.query(tree.data[seeds], NEIGHBOURS)[1], strict=True):
        if NEIGHBOURS - np.bincount(y[rows]).max() >= _LEAST_MINORITY and len(groups) < _CHUNK:
            groups[f"cell-{cells.index[seed]}"] = rows
    rows = np.concatenate(list(groups.values()))
    positions = dict(zip(groups, np.split(np.arange(len(rows)), len(groups)), strict=True))
    plan = Plan(["linear"], MODELS_EACH)
    whole = replace(Dataset.read(_space().schema, cells[FEATURES].iloc[rows]), y=y[rows])
    return train_sites(_space(), {n: whole.take(at) for n, at in positions.items()}, plan)


@cache
def _space() -> Space:
    return space_of(empty_market())


def empty_market() -> Market:
    return Market(_part("market")[0][FEATURES], "classification", spec_size=SPEC_SIZE, min_rows=1)


def learnwares(size: int) -> list[Learnware]:
    """The first `size` of one sequence, so each market contains the smaller ones."""
    empty, numbers = empty_market(), range(ceil(size / (_CHUNK * MODELS_EACH)))
    chunks = (cached_models((key(), n), empty, partial(_train_chunk, n)) for n in numbers)
    return [learnware for chunk in chunks for learnware in chunk][:size]


def market_of(size: int) -> Market:
    """A fresh copy of the market, with the library's default index."""

    def build() -> Market:
        return with_learnwares(empty_market(), learnwares(size))

    return cached_market("large market", (key(), size), build)


@lru_cache(maxsize=1)
def shared_market_of(size: int) -> Market:
    """For callers that do not change it."""
    return market_of(size)


def users(part: str, count: int) -> list[User]:
    """Each mixes the neighbourhoods of three random cells, among cells that no model saw."""
    cells, tree = _part(part)
    rng, made = np.random.default_rng(_PARTS.index(part)), []
    for _ in range(count):
        near = tree.query(tree.data[rng.choice(len(cells), PLACES)], _USER_NEIGHBOURS)[1]
        rows = cells.iloc[rng.permutation(np.unique(near))]
        X, y = rows[FEATURES], rows["cover"].to_numpy()
        made.append(User(X[:LABELLED], y[:LABELLED], X[LABELLED:], y[LABELLED:]))
    return made

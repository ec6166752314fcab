"""The scale experiment's tables."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anchorware._catalog import MOST_PAIRED

from ..datasets import covertype
from ..evaluation.users import REPORTED
from ..stages.stage import Rows, Stage, one_of
from ..versions import SEARCH
from . import markets, searches
from .exhaustive import EveryModel, EverySpecification

TREE, FLAT, TRAVERSAL, EVERY_SPEC = "tree", "flat anchors", "traversal", "every specification"
_N_COLD = 5  # users whose search is repeated from the disk


@dataclass(frozen=True)
class _ScaleStage(Stage):
    sizes: tuple[int, ...]

    def paths(self) -> list[Path]:
        return covertype.paths()

    def prepare(self) -> None:
        for size in self.sizes:
            markets.market_of(size)

    @property
    def size_to_sample(self) -> int:
        """The smallest market that gets a deep tree, since the largest takes minutes to build."""
        return min((size for size in self.sizes if size > MOST_PAIRED), default=max(self.sizes))


@dataclass(frozen=True)
class Variety(_ScaleStage):
    """For each size, how many of the market's models and specifications differ."""

    name, version, unit = "scale_variety", 2, ("size",)

    def tasks(self, *needed: pd.DataFrame) -> Sequence[int]:
        return self.sizes

    def rows(self, task: int, *needed: pd.DataFrame) -> Rows:
        learnwares = markets.learnwares(task)
        models: list[Any] = [each.model for each in learnwares]
        coefficients = {model.core.layers[0][0].tobytes() for model in models}
        specs = {each.spec for each in learnwares}
        counts = {"models": len(learnwares), "distinct": len(coefficients), "specs": len(specs)}
        return [{"size": task, **counts}]

    def sample(self, rng: np.random.Generator, *needed: pd.DataFrame) -> Rows:
        return self.rows(self.size_to_sample)


@dataclass(frozen=True)
class IndexedSearches(_ScaleStage):
    """The default search through a tree and through flat anchors: a row a size, way and user."""

    n_users: int

    name, version, unit = "scale_indexed", SEARCH, ("size", "way", "user")
    of_the_machine = ("identifying", "reusing", "from_disk")

    def tasks(self, *needed: pd.DataFrame) -> Sequence[tuple[int, str]]:
        return [(size, way) for size in self.sizes[::-1] for way in (FLAT, TREE)]

    def rows(self, task: tuple[int, str], *needed: pd.DataFrame) -> pd.DataFrame:
        size, way = task
        market = markets.market_of(size)
        if way == FLAT or size <= MOST_PAIRED:  # by default, a small market is flat
            market.recluster(levels=1 if way == FLAT else 2)
        users = markets.users(REPORTED, self.n_users)
        searches.identify(market, users[0])  # loads the compiled code
        with tempfile.TemporaryDirectory() as scratch:
            market.save(folder := Path(scratch))
            cold = pd.DataFrame(searches.from_disk(folder, user) for user in users[:_N_COLD])
            where = {"size": size, "way": way, "market_bytes": searches.folder_size(folder)}
        warm = pd.DataFrame(
            {**where, "user": number, **searches.search(market, user)}
            for number, user in enumerate(users)
        )
        return warm.join(cold)

    def sample(self, rng: np.random.Generator, *needed: pd.DataFrame) -> Rows:
        first_users = replace(self, n_users=min(self.n_users, 2))
        return pd.concat(first_users.rows((self.size_to_sample, way)) for way in (FLAT, TREE))


@dataclass(frozen=True)
class ExhaustiveSearches(_ScaleStage):
    """Like `IndexedSearches`, but reading every specification, and also running every model."""

    n_users: int

    name, version, unit = "scale_exhaustive", SEARCH, ("size", "user")
    of_the_machine = ("identifying", "reusing")

    def tasks(self, *needed: pd.DataFrame) -> Sequence[tuple[int, int]]:
        return [(size, user) for size in self.sizes for user in range(self.n_users)]

    def rows(self, task: tuple[int, int], *needed: pd.DataFrame) -> Rows:
        size, number = task
        market, user = markets.shared_market_of(size), markets.users(REPORTED, number + 1)[number]
        searches.identify(market, user)  # loads the compiled code
        return [
            {"size": size, "way": way, "user": number, **searches.search(market, user, scout)}
            for way, scout in {EVERY_SPEC: EverySpecification, TRAVERSAL: EveryModel}.items()
        ]

    def sample(self, rng: np.random.Generator, *needed: pd.DataFrame) -> Rows:
        return self.rows((self.size_to_sample, one_of(range(self.n_users), rng)))

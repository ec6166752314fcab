"""Scenarios with words, photos or only a date, and two plain ways to reuse their sites' models."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anchorware import Market
from anchorware._data import Schema
from anchorware._util import check_choice

from ..datasets.recipe import MARKET, Prepared
from ..evaluation.loop import Trials
from ..evaluation.scenario import Row, Trial
from ..evaluation.sites import MOST_LABELS, MOST_TESTED, WITH_ROWS, Pooled, Sites, divided
from ..evaluation.users import REPORTED, TUNING, User
from ..insides import schema_for, schema_of
from ..suite.tables import SuiteTable
from ..versions import SEARCH
from .rivals import PooledOnContent
from .tables import LEAST_TESTED, RECIPES, photo_model

SINGLE, AVERAGE = "Best single model", "Average of all models"


@dataclass(frozen=True)
class ContentTable(Sites):
    counts = (20, MOST_LABELS)

    def __post_init__(self) -> None:
        check_choice(self.dataset, "The data set", RECIPES)

    @property
    def title(self) -> str:
        return RECIPES[self.dataset].title

    def paths(self) -> list[Path]:
        return RECIPES[self.dataset].paths()

    def load(self) -> Prepared:
        recipe = RECIPES[self.dataset]
        table = recipe.read().sample(frac=1, random_state=0)
        sizes = table["site"].value_counts().sort_index()
        large = np.random.default_rng(0).permutation(sizes.index[sizes >= recipe.least_rows])
        reported, tuning, _ = np.split(large, [recipe.n_reported, recipe.n_reported + 2])
        known = table[~table["site"].isin([*reported, *tuning])]
        known = known[known["site"].map(sizes) >= LEAST_TESTED]
        parts = [(MARKET, known.groupby("site").head(recipe.most_known_rows))] + [
            (part, table[table["site"] == site][: MOST_LABELS + MOST_TESTED])
            for part, sites in {REPORTED: reported, TUNING: tuning}.items()
            for site in sites
        ]
        return divided(recipe.task, list(table.columns.drop(["site", "y"])), parts)

    def trials(self, user: User, draws: int) -> list[Trial[Any]]:
        return [Trial(self, user, 0, 0), *super().trials(user, draws)]

    def market_options(self) -> dict[str, Any]:
        return {"embed": {"photo": photo_model()}} if self.dataset == "photos" else {}

    def prepare(self) -> None:
        if options := self.market_options():  # this fills the cache of embeddings
            Market(self.data.table[["photo"]], self.data.task, **options)

    def content_schema(self) -> Schema:
        return _public_schema(self)

    def pooled_rivals(self) -> Pooled:
        rivals = PooledOnContent(self.data, RECIPES[self.dataset].texts)
        if options := self.market_options():
            empty = Market(self.data.known[["photo"]], self.data.task, **options)
            return replace(rivals, embed=schema_of(empty).content_columns[0].embedder)
        return rivals


@lru_cache(maxsize=1)
def _public_schema(table: ContentTable) -> Schema:
    """A rival publishes nothing, so it reads every word, as a market of public rows does."""
    rows = table.data.known[[*table.data.features, "site", "y"]]
    return schema_for(rows, table.data.task, table.market_options().get("embed"))


@dataclass(frozen=True)
class PlainReuse(Trials[ContentTable]):
    """The best of the sites' models, in hindsight, and the mean of all. Neither reads a label."""

    name, version = "plain_reuse", SEARCH

    def trials(self, user: User) -> list[Trial[Any]]:
        return [Trial(self.scenario, user, 0, 0)]

    def measure(self, trial: Trial[ContentTable], *needed: pd.DataFrame) -> Iterator[Row]:
        market = self.scenario.market_for(trial.user, pooled=False)
        alone = [trial.outputs_of(market.model(name)) for name in market.table["name"]]
        yield trial.judged(SINGLE, min(alone, key=trial.loss))
        yield trial.judged(AVERAGE, np.mean(alone, axis=0))


@dataclass(frozen=True)
class RidersByDate(SuiteTable):
    """The suite's table `riders`, with the one date that its four columns make."""

    dataset: str = "riders"

    searches = {WITH_ROWS: True}

    @property
    def file_name(self) -> str:
        return "riders-by-date"

    def load(self) -> Prepared:
        data = super().load()
        dates = pd.to_datetime(data.table[["year", "month", "day"]])
        table = data.table[["site", "y", "role"]].assign(date=dates)
        return replace(data, table=table, features=["date"])

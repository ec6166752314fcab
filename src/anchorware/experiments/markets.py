"""The market and the users of each data set, built once and cached."""

import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

import pandas as pd

from .._arrays import check_choice
from .._groups import LEAST_ROWS, Plan, split_groups, train_groups
from .._learnware import Learnware
from .._market import Market
from .._privacy import CopiedRowsWarning
from .._zoo import FAMILIES
from .cache import cached, code_key, report
from .data import covertype, files, flights, m5, pfs, ppg_dalia
from .data.recipe import MARKET, Prepared
from .users import REPORTED, User, make_users, tuning_part

DATASETS = {
    "m5": m5,
    "pfs": pfs,
    "ppg_dalia": ppg_dalia,
    "covertype": covertype,
    "flights": flights,
}
# Reported users that mix partitions (the paper's counts), and that are withheld groups.
_N_USERS = {"m5": (10, 7), "pfs": (17, 10), "ppg_dalia": (22, 10), "covertype": (10, 10)}
_N_ANCHORS = {"m5": 34, "pfs": 35, "ppg_dalia": 45, "covertype": 34}  # the paper's
# Building a market runs none of this, so changing it keeps the cached markets.
SEARCH_SIDE = ("_search", "_result", "_score")
# No experiment on these markets saves anything.
STORAGE = ("ledger", "predictor_file")


@dataclass(frozen=True)
class Study:
    """One data set at one size. Everything else follows from this and the code."""

    dataset: str
    small: bool = False

    def __post_init__(self) -> None:
        check_choice(self.dataset, "The data set", DATASETS)

    @property
    def key(self) -> tuple[object, ...]:
        hashes = [_file_hash(path) for path in DATASETS[self.dataset].paths()]
        return self, hashes, code_key(__file__, (*SEARCH_SIDE, *STORAGE))

    def key_for(self, module: str, without: tuple[str, ...] = ()) -> tuple[object, ...]:
        """The cache key of an experiment that `module` runs on this study."""
        return self.key, code_key(module, (*without, *STORAGE))

    @property
    def data(self) -> Prepared:
        return _prepare(self)

    def users(self, part: str) -> list[User]:
        return _users(self, part)

    def market(self, width: float = 1.0, without: str | None = None) -> Market:
        """The market with its gamma multiplied by `width`, less one group's learnwares."""
        return _build(self, width) if without is None else _withhold(self, width, without)

    def features(self, rows: object) -> pd.DataFrame:
        return self.data.table.loc[rows, self.data.features]

    def target(self, rows: object) -> pd.Series:
        return self.data.table.loc[rows, "y"]


def clone(market: Market) -> Market:
    """A market with its own index and anchors, which shares the models."""
    shared = [market._encoder, *market._store.added_models.values(), *market._store._specs.values()]
    return deepcopy(market, {id(thing): thing for thing in shared})


@cache
def _file_hash(path: Path) -> str:
    return files.content_hash(path)


@lru_cache(maxsize=5)
def _prepare(study: Study) -> Prepared:
    def compute() -> Prepared:
        data = _prepare(Study(study.dataset)) if study.small else DATASETS[study.dataset].prepare()
        table = data.table
        if study.small:
            counts = table["group"].value_counts().sort_index().sort_values(kind="stable")
            partitions_each = table["partition"].nunique() / len(counts)
            table = table[table["group"].isin(counts.index[-max(3, int(9 / partitions_each)) :])]
            table = table.sample(frac=1, random_state=0).groupby(["partition", "role"]).head(400)
        # A partition too small to train on has no learnwares, and so no users either.
        n_market = (table["role"] == MARKET).groupby(table["partition"]).transform("sum")
        table = table[n_market >= LEAST_ROWS].sort_index().reset_index(drop=True)
        return replace(data, table=table)

    return cached("data", study.key, compute)


@lru_cache(maxsize=10)
def _users(study: Study, part: str) -> list[User]:
    counts = _N_USERS.get(study.dataset, (10, 10)) if part == REPORTED else (8, 8)
    counts = (1, 1) if study.small else counts
    return cached("users", (study.key, part), lambda: make_users(study.data.table, part, *counts))


@lru_cache(maxsize=4)
def _build(study: Study, width: float) -> Market:
    def compute() -> Market:
        report(f"{study.data.title}: building the market, gamma x {width:g}")
        data = study.data
        rows = data.table[data.table["role"] == MARKET]
        X, groups = rows[data.features], split_groups(rows[["partition"]])
        # The scaler and gamma see only groups that give no reported user.
        reference = X[rows["group"].isin(tuning_part(data.table["group"]))]
        market = Market(reference, data.task)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", CopiedRowsWarning)  # the data sets are public
            if width == 1:
                plan = Plan(list(FAMILIES), 3 if study.small else 15)
                learnwares = train_groups(market._space, X, rows["y"].to_numpy(), groups, plan)
            else:
                market = Market(reference, data.task, gamma=width * market.gamma)
                specs = {name: market.specify(X.iloc[at]) for name, at in groups.items()}
                store = _build(study, 1.0)._store
                learnwares = [
                    Learnware(store.model(n), specs[partition_of(n)], store.entry(n).own_loss)
                    for n in store.names()
                ]
        market._stock(learnwares)
        market.recluster(None if study.small else _N_ANCHORS.get(study.dataset))
        return market

    return cached("market", (study.key, float(width)), compute)


@lru_cache(maxsize=4)
def _withhold(study: Study, width: float, group: str) -> Market:
    """Anchors are chosen afresh, so the group leaves no trace in them."""
    table, market = study.data.table, clone(_build(study, width))
    partitions = set(table.loc[table["group"] == group, "partition"])
    for name in [name for name in market._store.names() if partition_of(name) in partitions]:
        market._store.remove(name)
    market._keeper.recluster()
    return market


def partition_of(learnware: str) -> str:
    return learnware.rsplit("/", 1)[0]

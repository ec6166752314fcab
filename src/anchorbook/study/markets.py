"""The book's own data sets as scenarios, each with a large market of many models a site."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from anchorware import Market
from anchorware._catalog import SPEC_SIZE, Learnware
from anchorware._data import LEAST_ROWS, Dataset
from anchorware._model import FAMILIES, Generalist
from anchorware._train import Plan, train_sites
from anchorware._util import Array, check_choice

from .. import insides
from ..cache import cached, report
from ..datasets import air, air_start, cars, covertype, crashes, files, flights, m5, pfs, ppg_dalia
from ..datasets.recipe import MARKET, Prepared
from ..evaluation.scenario import AUTO, Row, Scenario, Trial
from ..evaluation.users import REPORTED, User
from ..versions import MODELS
from .users import make_users, new_sites, tuning_part

DATASETS = {
    "m5": m5,
    "pfs": pfs,
    "ppg_dalia": ppg_dalia,
    "covertype": covertype,
    "flights": flights,
    "air": air,
    "air_start": air_start,
    "crashes": crashes,
    "cars": cars,
}
# The paper's methods are tuned and compared on these.
FIRST_FIVE = list(DATASETS)[:5]
# Reported users that mix partitions (the paper's counts), and that are withheld groups.
_N_USERS = {"m5": (10, 7), "pfs": (17, 10), "ppg_dalia": (22, 10), "covertype": (10, 10)}
_N_ANCHORS = {"m5": 34, "pfs": 35, "ppg_dalia": 45, "covertype": 34}  # the paper's
AUTO_POOLED, ALL_LABELS = "Default search, pooled", "all labels"
# In so many draws, a user also searches with just a few of its labels.
_DRAWS_OF_FEW, _FEW_LABELS = 2, (0, 5, 20)


@dataclass(frozen=True)
class Study(Scenario):
    """One data set at one size. Everything else follows from this and the code.

    `n_anchors` and `spec_size` replace the market's usual ones, and leave its models as they are.
    """

    small: bool = False
    n_anchors: int | None = None
    spec_size: int | None = None

    searches = {AUTO: False, AUTO_POOLED: True}

    def __post_init__(self) -> None:
        check_choice(self.dataset, "The data set", DATASETS)

    @property
    def title(self) -> str:
        return DATASETS[self.dataset].TITLE

    def paths(self) -> list[Path]:
        return DATASETS[self.dataset].paths()

    def whole(self) -> Prepared:
        return DATASETS[self.dataset].prepare()

    @property
    def as_tuned(self) -> "Study":
        """With the usual anchors and specifications, on which the methods were tuned."""
        return replace(self, n_anchors=None, spec_size=None)

    @property
    def key(self) -> tuple[object, ...]:
        """What tells this study's rows and models from any others in the cache."""
        return MODELS, self.dataset, self.small, files.hashes(self.paths())

    def load(self) -> Prepared:
        data = cached("data", self.key, self._trimmed)
        sample = f"a sample of {len(data.table):,} rows in {data.table['group'].nunique()} groups"
        return replace(data, source=sample) if self.small else data

    def users(self, part: str) -> list[User]:
        return _users(self.as_tuned, part)

    def trials(self, user: User, draws: int) -> list[Trial[Any]]:
        return [
            Trial(self, user, draw, n_labels)
            for draw in range(draws)
            for n_labels in (None, *_FEW_LABELS * (draw < _DRAWS_OF_FEW))
        ]

    def describe(self, trial: Trial[Any]) -> Row:
        size = len(self.as_tuned.market()) - len(_learnwares_of(self.as_tuned, trial.user.withheld))
        labels = ALL_LABELS if trial.n_labels is None else f"{trial.n_labels} labels"
        return super().describe(trial) | {"market": size, "labels": labels}

    def search_options(self, trial: Trial[Any]) -> dict[str, Any]:
        """The recipe's blocks of dependent rows, and any of the draw's rows that lack a label."""
        options, blocks = super().search_options(trial), trial.labelled.get("block")
        if blocks is not None and blocks.nunique() > 1:
            options["groups"] = blocks
        if len(rest := trial.user.draw(trial.draw)[len(trial.y) :]):
            options["X_unlabelled"] = self.data.table.loc[rest, self.features_of(trial)]
        return options

    def measures(self, outputs: Array, targets: Array) -> Row:
        """The loss and, for two classes, the AUC."""
        found = super().measures(outputs, targets)
        if outputs.shape[1] == 2:
            second, chances = targets[:, 1], outputs[:, 1].round(9)
            found["auc"] = roc_auc_score(second, chances) if np.ptp(second) else np.nan
        return found

    def prepare(self) -> None:
        self.market()

    def market(self, gamma_factor: float = 1.0, withheld: str | None = None) -> Market:
        """With its gamma times `gamma_factor`, less one group's learnwares, and no generalist."""
        if withheld is None:
            return _build(self, gamma_factor)
        return _withhold(self, gamma_factor, withheld)

    def market_for(self, user: User, pooled: bool) -> Market:
        market = self.market(withheld=user.withheld)
        return insides.with_generalist(market, self.generalist(pooled, user.withheld))

    def generalist(self, pooled: bool, withheld: str | None) -> Generalist | None:
        """A pooled or a distilled one, with its prior, which has seen nothing of that group."""
        return _generalist(self, pooled, withheld)

    def train(self, empty: Market) -> list[Learnware]:
        """Each partition's learnwares, for the columns and the kernel of an empty market."""
        plan = Plan(list(FAMILIES), 3 if self.small else 15)
        # As in the paper, the rows that rank a partition's models are a plain random sample.
        rows = self.data.known.drop(columns="block", errors="ignore")
        return train_sites(insides.space_of(empty), _sites(empty, rows), plan)

    @property
    def usual_anchors(self) -> int | None:
        return None if self.small else _N_ANCHORS.get(self.dataset)

    def market_rows(self, withheld: str | None) -> pd.DataFrame:
        return self.data.known[self.data.known["group"] != withheld]

    def features(self, rows: object) -> pd.DataFrame:
        return self.data.table.loc[rows, self.data.features]

    def _trimmed(self) -> Prepared:
        data = replace(self, small=False).data if self.small else self.whole()
        table = data.table
        if self.small and len(table):
            counts = table["group"].value_counts().sort_index().sort_values(kind="stable")
            partitions_each = table["partition"].nunique() / len(counts)
            table = table[table["group"].isin(counts.index[-max(3, int(9 / partitions_each)) :])]
            table = table.sample(frac=1, random_state=0).groupby(["partition", "role"]).head(400)
        # A partition too small to train on has no learnwares, and so no users either.
        n_market = (table["role"] == MARKET).groupby(table["partition"]).transform("sum")
        table = table[n_market >= LEAST_ROWS].sort_index().reset_index(drop=True)
        return replace(data, table=table)


@lru_cache(maxsize=10)
def _users(study: Study, part: str) -> list[User]:
    counts = _N_USERS.get(study.dataset, (10, 10)) if part == REPORTED else (8, 8)
    if study.small:  # an interval takes three users
        counts = (2, 2) if part == REPORTED else (1, 1)
    if study.dataset == "air_start":
        return new_sites(study.data.table, part, sum(counts))
    key = study.key, part, counts
    return cached("users", key, lambda: make_users(study.data.table, part, *counts))


@lru_cache(maxsize=10)
def _build(study: Study, gamma_factor: float) -> Market:
    if study.n_anchors is not None:
        usual = replace(study, n_anchors=None).market(gamma_factor)
        return insides.reclustered(usual, study.n_anchors)

    def compute() -> Market:
        report(f"{study.title}: building the market, gamma x {gamma_factor:g}")
        if gamma_factor == 1 and study.spec_size is None:
            return _of_trained_models(study)
        return _specified_again(study, gamma_factor)

    key = study.key, float(gamma_factor), study.spec_size
    return insides.cached_market("market", key, compute)


def _of_trained_models(study: Study) -> Market:
    empty = _empty_market(study)
    learnwares = insides.cached_models(study.key, empty, partial(study.train, empty))
    return insides.clustered(empty, learnwares, study.usual_anchors)


def _specified_again(study: Study, gamma_factor: float) -> Market:
    usual, rows = study.as_tuned.market(), study.data.known
    size = study.spec_size or SPEC_SIZE
    empty = _empty_market(study, gamma=gamma_factor * usual.gamma, spec_size=size)
    X, groups = rows[study.data.features], insides.partitions_of(rows)
    specs = {name: empty.specify(X.iloc[at]) for name, at in groups.items()}
    learnwares = [
        Learnware.of(
            each.name,
            each.schema,
            each.model,
            specs[partition_of(each.name)],
            own_loss=each.own_loss,
            site=each.site,
        )
        for each in insides.learnwares_of(usual)
    ]
    return insides.clustered(empty, learnwares, study.usual_anchors)


def _empty_market(study: Study, **options: Any) -> Market:
    """The scaler and gamma see only groups that give no reported user. The rows are public."""
    data = study.data
    reference = data.known[data.known["group"].isin(tuning_part(data.table["group"]))]
    return Market(reference[data.features], data.task, min_rows=1, **options)


@lru_cache(maxsize=4)
def _withhold(study: Study, gamma_factor: float, group: str) -> Market:
    return insides.without(_build(study, gamma_factor), _learnwares_of(study.as_tuned, group))


@lru_cache(maxsize=4)
def _learnwares_of(study: Study, group: str | None) -> list[str]:
    table = study.data.table
    partitions = set(table.loc[table["group"] == group, "partition"])
    return [name for name in study.market().table["name"] if partition_of(name) in partitions]


@lru_cache(maxsize=4)
def _generalist(study: Study, pooled: bool, withheld: str | None) -> Generalist | None:
    def compute() -> Generalist | None:
        market, rows = study.market(withheld=withheld), study.market_rows(withheld)
        if not pooled:
            return insides.distilled(market)
        return insides.pooled(market, rows, rows["y"].to_numpy(), _sites(market, rows))

    return cached("generalist", (study.key, pooled, withheld), compute)


def _sites(market: Market, rows: pd.DataFrame) -> dict[str, Dataset]:
    facts = {"groups": 1.0 * pd.factorize(rows["block"])[0]} if "block" in rows else {}
    whole = replace(insides.read(market, rows), y=rows["y"].to_numpy(), facts=facts)
    return {name: whole.take(at) for name, at in insides.partitions_of(rows).items()}


def partition_of(learnware: str) -> str:
    return learnware.rsplit("/", 1)[0]

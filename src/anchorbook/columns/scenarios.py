"""A study whose users, and then also whose learnwares, lack random columns."""

from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np

from anchorware import Market
from anchorware._catalog import Learnware
from anchorware._data import Dataset
from anchorware._model import FAMILIES
from anchorware._train import Plan, train_sites

from ..evaluation.scenario import AUTO, Row, Trial
from ..evaluation.users import REPORTED, User
from ..insides import partitions_of, space_of
from ..study.markets import Study

TWO_THIRDS = 2 / 3
# A user with this share of the market's names has all the columns, but under other names.
NO_NAMES = 0.0
# The share of columns and the number of labels, for every second user's first draw.
_MORE_TRIALS = (
    *((1 / 3, None), (1.0, None), (TWO_THIRDS, 5), (TWO_THIRDS, 20)),
    *((NO_NAMES, 20), (NO_NAMES, None)),
)
_MODELS_EACH = 3


def some_columns(study: Study, share: float, owner: str) -> list[str]:
    """A random share of the features, which is the same whenever the owner is."""
    features = study.data.features
    order = np.random.default_rng(crc32(owner.encode())).permutation(len(features))
    return [features[at] for at in sorted(order[: max(round(share * len(features)), 1)])]


@dataclass(frozen=True, eq=False)
class PartialTrial(Trial["FewerColumns"]):
    share: float = TWO_THIRDS


@dataclass(frozen=True)
class FewerColumns(Study):
    """The market has every column, and a user has a share of them."""

    @property
    def file_name(self) -> str:
        return f"{self.dataset}-fewer-columns"

    def trials(self, user: User, draws: int) -> list[Trial[Any]]:
        more = _MORE_TRIALS if user in self.users(REPORTED)[::2] else ()
        return [
            *(PartialTrial(self, user, draw) for draw in range(draws)),
            *(PartialTrial(self, user, 0, n_labels, share) for share, n_labels in more),
        ]

    def features_of(self, trial: Any) -> list[str]:
        share = 1.0 if trial.share == NO_NAMES else trial.share
        return some_columns(self, share, f"{trial.user.name} {trial.draw}")

    def describe(self, trial: Any) -> Row:
        described = super().describe(trial) | {"share": round(trial.share, 2)}
        del described["market"]
        return described

    def columns_of(self, partition: str) -> list[str]:
        """Those that a partition's developer recorded."""
        return self.data.features


@dataclass(frozen=True)
class OwnColumns(FewerColumns):
    """Each partition's learnwares lack their own third too."""

    searches = {AUTO: False}

    @property
    def file_name(self) -> str:
        return f"{self.dataset}-own-columns"

    @property
    def key(self) -> tuple[object, ...]:
        return *super().key, "own columns"

    @property
    def usual_anchors(self) -> None:
        return None

    def trials(self, user: User, draws: int) -> list[Trial[Any]]:
        return super().trials(user, draws)[:draws]

    def columns_of(self, partition: str) -> list[str]:
        return some_columns(self, TWO_THIRDS, partition)

    def train(self, empty: Market) -> list[Learnware]:
        space, rows, sites = space_of(empty), self.data.known, {}
        for name, at in partitions_of(rows).items():
            own, part = self.columns_of(name), rows.iloc[at]
            X, y = empty.encode(part[own]), part["y"].to_numpy()
            sites[name] = Dataset(space.schema.only(own), X, y)
        return train_sites(space, sites, Plan(list(FAMILIES), _MODELS_EACH))

"""A data set divided between a market and its users, and one user's turn at it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from anchorware import Market, Predictor, SearchResult
from anchorware._data import Classes, Schema, as_targets
from anchorware._util import Array
from anchorware.core.learnwares import LOSSES

from ..datasets.recipe import Prepared
from .users import User

Row: TypeAlias = dict[str, Any]
S = TypeVar("S", bound="Scenario", covariant=True)

AUTO = "Default search"
_LOSS_OF = {"RMSE": "squared", "MSE": "squared", "error": "zero-one", "log loss": "log"}
COVERAGE = 0.9


@dataclass(frozen=True)
class Scenario(ABC):
    """All that a method is measured on: the rows, the users, their markets and the loss."""

    dataset: str

    # What each search is called, and whether its market has the sites' rows as well as models.
    searches: ClassVar[dict[str, bool]] = {AUTO: True}
    # If the market is quick to train, one process trains it and serves all the users.
    is_one_task: ClassVar[bool] = False

    @property
    def file_name(self) -> str:
        """Tells this scenario's stored tables from those of any other."""
        return self.dataset

    @property
    def title(self) -> str:
        return self.dataset

    @abstractmethod
    def paths(self) -> list[Path]:
        """The data files."""

    @abstractmethod
    def load(self) -> Prepared:
        """Read the data afresh. `data` keeps it."""

    @abstractmethod
    def users(self, part: str) -> list[User]:
        """The TUNING or the REPORTED ones."""

    @abstractmethod
    def trials(self, user: User, draws: int) -> list["Trial[Any]"]:
        """The user's draws, with each count of labels."""

    @abstractmethod
    def market_for(self, user: User, pooled: bool) -> Market:
        """The market of the default search, which has seen none of the user's test rows."""

    def prepare(self) -> None:  # noqa: B027
        """Fill the cache with what all users share, so that each worker need not."""

    def features_of(self, trial: "Trial[Any]") -> list[str]:
        return self.data.features

    def describe(self, trial: "Trial[Any]") -> Row:
        """The columns that say which trial a row of results is from."""
        user = trial.user
        return {"user": user.name, "kind": user.kind, "draw": trial.draw, "labels": trial.n_labels}

    def search_options(self, trial: "Trial[Any]") -> dict[str, Any]:
        """What the default search is told besides the labelled rows."""
        return {"loss": "log"} if self.data.metric == "log loss" else {}

    def content_schema(self) -> Schema | None:
        """How local models read words and images, if the data has any."""
        return None

    def loss(self, outputs: Array, targets: Array) -> float:
        """The data set's own measure. Both arrays have one column, or one for each class."""
        return self.as_metric(float(LOSSES[_LOSS_OF[self.data.metric]](outputs, targets).mean()))

    def measures(self, outputs: Array, targets: Array) -> Row:
        return {"loss": self.loss(outputs, targets)}

    def as_metric(self, mean_loss: float) -> float:
        return mean_loss**0.5 if self.data.metric == "RMSE" else mean_loss

    @property
    def data(self) -> Prepared:
        return _loaded(self)


@lru_cache(maxsize=5)
def _loaded(scenario: Scenario) -> Prepared:
    return scenario.load()


@dataclass(frozen=True, eq=False)
class Trial(Generic[S]):
    """One user with one draw of labelled rows. `n_labels` is None for all of the draw."""

    scenario: S
    user: User
    draw: int = 0
    n_labels: int | None = None

    @cached_property
    def labelled(self) -> pd.DataFrame:
        return self.scenario.data.table.loc[self.user.draw(self.draw, self.n_labels)]

    @cached_property
    def tested(self) -> pd.DataFrame:
        return self.scenario.data.table.loc[self.user.tested(self.draw, self.n_labels)]

    @cached_property
    def X(self) -> pd.DataFrame:
        return self.labelled[self.scenario.features_of(self)]

    @property
    def y(self) -> Array:
        return self.labelled["y"].to_numpy()

    @cached_property
    def X_test(self) -> pd.DataFrame:
        return self.tested[self.scenario.features_of(self)]

    @property
    def classes(self) -> Classes | None:
        return self.scenario.data.classes

    def as_targets(self, y: Any) -> Array:
        """Labels as one column, or with a column for each of `classes`."""
        return as_targets(np.asarray(y), self.classes)

    def outputs_of(self, model: Predictor | SearchResult, X: pd.DataFrame | None = None) -> Array:
        """Predictions or probabilities, in the shape of targets; by default on the test rows."""
        X = self.X_test if X is None else X
        if self.classes is None:
            return model.predict(X)[:, None]
        return self.classes.spread(model.predict_proba(X), model.classes_)

    def loss(self, outputs: Array) -> float:
        return self.scenario.loss(outputs, self._test_targets)

    def judged(self, method: str, outputs: Array, **more: object) -> Row:
        """A row of results, for a method with these outputs on the test rows."""
        return {"method": method, **self.scenario.measures(outputs, self._test_targets), **more}

    def covered(self, model: Predictor | SearchResult) -> float:
        """The share of test rows inside their 90% intervals; NaN for classes."""
        if self.classes is not None:
            return np.nan
        return share_inside(model.predict_interval(self.X_test, COVERAGE), self.tested["y"])

    @cached_property
    def _test_targets(self) -> Array:
        return self.as_targets(self.tested["y"])


def share_inside(ends: Array, y: pd.Series) -> float:
    return float(y.between(*ends.T).mean())

"""The test loss of a market's models for one user: alone, or under the paper's selector."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from anchorware import RKME
from anchorware._data import Roles
from anchorware._model import strictly
from anchorware._select import Routed
from anchorware._util import Array

from ..evaluation.scenario import Trial
from ..evaluation.users import User
from ..insides import catalogue_of, read
from .markets import Study
from .stage import market_in


class Reuser:
    """It runs each model on the user's test rows once, for all draws and settings."""

    def __init__(self, study: Study, user: User) -> None:
        self._trial, self._outputs = Trial(study, user), dict[str, Array]()
        self._losses: dict[tuple[frozenset[str], float], float] = {}
        self._rows = read(study.as_tuned.market(), self._trial.X_test)

    def outputs(self, names: Sequence[str]) -> Array:
        """Models' outputs on the test rows, as (models, rows, columns)."""
        catalogue = catalogue_of(market_in(self._trial))
        for name in set(names) - self._outputs.keys():
            self._outputs[name] = strictly(catalogue[name].model, self._rows, self._trial.classes)
        return np.array([self._outputs[name] for name in names])

    @cached_property
    def single_losses(self) -> pd.Series:
        names = list(market_in(self._trial).table["name"])
        return pd.Series(map(self._trial.loss, self.outputs(names)), names)

    def loss(self, chosen: Sequence[str], gamma_factor: float = 1.0) -> float:
        """The loss of the paper's reuse of these learnwares."""
        key = frozenset(chosen), gamma_factor
        if key not in self._losses:
            self._losses[key] = self._selected(sorted(chosen), gamma_factor, None)
        return self._losses[key]

    def weighted_loss(self, weights: Mapping[str, float], gamma_factor: float) -> float:
        """The same, with a prior weight for each learnware's specification."""
        catalogue = catalogue_of(market_in(self._trial, gamma_factor))
        priors = {catalogue[name].spec: weight for name, weight in weights.items()}
        return self._selected(list(weights), gamma_factor, priors)

    def _selected(
        self, names: list[str], gamma_factor: float, priors: dict[RKME, float] | None
    ) -> float:
        catalogue, schema = catalogue_of(market_in(self._trial, gamma_factor)), self._rows.schema
        selecting = Routed.selecting([catalogue[name].spec for name in names], schema, 0, priors)
        routed = Routed(schema, Roles(), [], [], self._trial.classes, np.zeros(0), *selecting)
        return self._trial.loss(routed.combine(self.outputs(names), self._rows.X))


def reuser_of(trial: Trial[Study]) -> Reuser:
    """One object for all of a user's draws."""
    return _latest(trial.scenario, trial.user)


_latest = lru_cache(maxsize=1)(Reuser)

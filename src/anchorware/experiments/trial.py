"""One user in front of one market, with the test rows that judge every method."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from .._arrays import Array
from .._market import Market
from .._selector import Selector
from .._targets import Classes, as_targets, squared, zero_one
from .markets import Study
from .users import User


class Trial:
    def __init__(self, study: Study, user: User) -> None:
        self.study, self.user = study, user
        self.classify = study.data.task == "classification"
        self.classes = Classes(study.data.table["y"].unique()) if self.classify else None
        self.X_test = study.features(user.test)
        self.encoder = self.market()._encoder
        self.rows = self.encoder.rows(self.X_test)
        self._targets = self.as_targets(study.target(user.test).to_numpy())
        self._outputs: dict[str, Array] = {}
        self.reuse = lru_cache(None)(self._reuse)

    def market(self, width: float = 1.0) -> Market:
        return self.study.market(width, without=self.user.withheld)

    def labelled(self, draw: int, n_labels: int | None = None) -> tuple[pd.DataFrame, pd.Series]:
        rows = self.user.draw(draw, n_labels)
        return self.study.features(rows), self.study.target(rows)

    def as_targets(self, y: Array) -> Array:
        return as_targets(y, self.classes)

    def loss(self, outputs: Array) -> float:
        """The data set's own measure, on the test rows."""
        mean = float((zero_one if self.classify else squared)(outputs, self._targets).mean())
        return self.as_metric(mean)

    def as_metric(self, mean_loss: float) -> float:
        return mean_loss**0.5 if self.study.data.metric == "RMSE" else mean_loss

    def loss_of_predictions(self, predictions: Array) -> float:
        return self.loss(self.as_targets(predictions))

    def outputs(self, names: Sequence[str]) -> Array:
        """Models' outputs on the test rows, as (models, rows, columns)."""
        store = self.market()._store
        for name in names:
            if name not in self._outputs:
                self._outputs[name] = store.model(name).run(self.rows, self.classes)
        return np.array([self._outputs[name] for name in names])

    @cached_property
    def single_losses(self) -> pd.Series:
        names = self.market()._store.names()
        return pd.Series([self.loss(outputs) for outputs in self.outputs(names)], names)

    def selector(
        self, names: Sequence[str], width: float, priors: dict[str, float] | None = None
    ) -> Selector:
        store = self.market(width)._store
        specs = [store.spec(name) for name in names]
        return Selector.of(specs, self.encoder, self.classify, seed=0, priors=priors)

    def _reuse(self, chosen: frozenset[str], width: float) -> float:
        """The test loss of the paper's reuse of these learnwares."""
        names = sorted(chosen)
        return self.loss(self.selector(names, width).combine(self.outputs(names), self.rows))

    def row(self, method: str, draw: int, loss: float, **more: object) -> dict[str, object]:
        user, size = self.user, len(self.market())
        where = {"user": user.name, "kind": user.kind, "draw": draw, "market": size}
        return {**where, "method": method, "loss": loss, **more}

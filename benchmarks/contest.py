"""What both sides of the end-to-end benchmark are given: fitted models, users and scaled rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

from anchorbook.columns.scenarios import TWO_THIRDS, some_columns
from anchorbook.evaluation.users import User
from anchorbook.study.markets import Study
from anchorbook.study.users import tuning_part
from anchorware._data import Dataset, Schema
from anchorware._util import Array

_MOST_ROWS_A_SITE, _KNOWN_ROWS = 3000, 200
_TREES = {"num_iterations": 100, "num_leaves": 15, "lambda_l2": 1.0, "verbose": -1, "seed": 0}


@dataclass(frozen=True)
class Contest:
    """If it `is_patchy`, each site and each user has its own two thirds of the columns."""

    study: Study
    is_patchy: bool

    @cached_property
    def labels(self) -> Array:
        y = self.study.data.table["y"]
        return pd.factorize(y, sort=True)[0] if self.n_classes else y.to_numpy(float)

    @cached_property
    def n_classes(self) -> int:
        data = self.study.data
        return data.table["y"].nunique() if data.task == "classification" else 0

    @cached_property
    def reference(self) -> pd.DataFrame:
        return self._scaled.loc[self._reference_rows]

    @cached_property
    def sites(self) -> list[dict[str, Any]]:
        """One LightGBM model of each partition."""
        sites = []
        for name, rows in self.study.data.known.groupby("partition", observed=True):
            at = rows.sample(min(len(rows), _MOST_ROWS_A_SITE), random_state=0).index
            columns = self._columns_of(str(name))
            X, y, classes = self._scaled.loc[at, columns].to_numpy(), self.labels[at], None
            settings: dict[str, Any] = dict(_TREES)
            if self.n_classes:
                classes, y = np.unique(y, return_inverse=True)
                if len(classes) < 2:
                    continue
                settings |= {"objective": "multiclass", "num_class": len(classes)}
            model = lightgbm.train(settings, lightgbm.Dataset(X, y)).model_to_string()
            site = {"name": str(name), "columns": columns, "X": X}
            sites.append(site | {"model": model, "classes": classes})
        return sites

    def users(self, part: str) -> list[dict[str, Any]]:
        """The first rows of `X` are the labelled ones. `withheld` names sites it may not use."""
        return [self._user(user) for user in self.study.users(part)]

    def loss(self, user: dict[str, Any], predictions: Array) -> float:
        """The error rate, or the RMSE."""
        if self.n_classes:
            return float((predictions != user["y_test"]).mean())
        return float(np.sqrt(((predictions - user["y_test"]) ** 2).mean()))

    def _user(self, user: User) -> dict[str, Any]:
        known, columns = user.draw(0, _KNOWN_ROWS), self._columns_of(user.name)
        own = self.study.data.known[self.study.data.known["group"] == user.withheld]
        return {
            "columns": columns,
            "X": self._scaled.loc[known, columns].to_numpy(),
            "y": self.labels[known],
            "X_test": self._scaled.loc[user.test, columns].to_numpy(),
            "y_test": self.labels[user.test],
            "withheld": sorted(set(map(str, own["partition"]))),
        }

    def _columns_of(self, owner: str) -> list[str]:
        kept = some_columns(self.study, TWO_THIRDS if self.is_patchy else 1, owner)
        return [name for feature in kept for name in self._coordinates[feature]]

    @cached_property
    def _reference_rows(self) -> pd.Index:
        groups = tuning_part(self.study.data.table["group"])
        return self.study.data.known.index[self.study.data.known["group"].isin(groups)]

    @cached_property
    def _schema(self) -> Schema:
        return Schema.of(self.study.features(self._reference_rows))

    @cached_property
    def _coordinates(self) -> dict[str, list[str]]:
        """Their names are words, because `learnware`'s mapping reads them."""
        names = {}
        for column in self._schema.columns:
            values = [f"{column.name} {value}" for value in getattr(column, "values", ())]
            flag = [f"{column.name} missing"] if column.flags_missing else []
            names[str(column.name)] = (values or [str(column.name)]) + flag
        return names

    @cached_property
    def _scaled(self) -> pd.DataFrame:
        """Standardised numbers and one-hot categories."""
        encoded = Dataset.read(self._schema, self.study.features(slice(None))).X
        return pd.DataFrame(encoded, columns=sum(self._coordinates.values(), []))

"""A researcher's own table, divided into a market and users as the book's data sets are."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from anchorware._data import check_target
from anchorware._util import check_choice

from ..datasets.recipe import LABEL, MARKET, TEST, Prepared, cap_rows
from ..study.markets import Study

_METRIC_OF = {"regression": "RMSE", "classification": "error"}
# A site's rows take the roles in this order. Half train its models, and users share the rest.
_ROLES = np.array([MARKET, MARKET, LABEL, TEST])
# The columns of `Prepared.table` that are not features, and that an experiment may look for.
_RESERVED = ("y", "role", "partition", "group", "mixer", "block")


@dataclass(frozen=True, repr=False)
class Problem(Study):
    """Your own data set, for `compare`. Make one with `from_table`."""

    name: str = field(default="", compare=False)
    prepared: Prepared | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.prepared is None:
            raise TypeError("Make a Problem with Problem.from_table.")

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        target: Hashable,
        site: Hashable,
        task: str,
        *,
        time: Hashable = None,
        name: str = "your table",
    ) -> "Problem":
        """Make a problem from a table of several sites' rows.

        Half of a site's rows train its models. Users may label a quarter, and are tested on the
        last quarter. Rows without a target or a site are left out.

        Parameters
        ----------
        table : DataFrame
            Every column that no other argument names is a feature. One that is called y, role,
            partition, group, mixer or block gets the suffix " feature".
        target, site : column names
            The column to predict, and the one that says which site each row comes from.
        task : {"regression", "classification"}
            The loss is the RMSE, or the error rate.
        time : column name, optional
            Rows are divided in this order, so that methods are tested on the latest ones. Without
            it they are divided at random, which flatters methods if rows depend on each other.
        name : str
            What the results call the problem, if you give `compare` a list.
        """
        metric = _METRIC_OF[check_choice(task, "task", _METRIC_OF)]
        if not isinstance(table, pd.DataFrame):
            raise TypeError(f"table must be a pandas DataFrame; got {type(table).__name__}.")
        named = [target, site, *([] if time is None else [time])]
        if absent := [column for column in named if column not in table]:
            raise ValueError(f"The table has no column {absent[0]!r}; it has {list(table)}.")
        rows = table.dropna(subset=[target, site]).sample(frac=1, random_state=0, ignore_index=True)
        X = rows.drop(columns=named).rename(columns=_feature_name)
        if X.empty:
            raise ValueError("The table has no feature, or no row with a target and a site.")
        y = check_target(rows[target], len(rows), task, f"The target {target!r}")
        if time is not None and (rows[time].dtype.kind not in "iufmM" or rows[time].isna().any()):
            raise ValueError(f"The time {time!r} must be a date or a number in every row.")
        sites = rows[site].astype(str)
        order = rows.index.to_series() if time is None else rows[time]
        earlier = order.groupby(sites).rank(method="min") - 1  # rows of one time share a role
        quarter = (len(_ROLES) * earlier // sites.map(sites.value_counts())).astype(int)
        whole = cap_rows(X.assign(y=y, role=_ROLES[quarter], partition=sites, group=sites))
        prepared = Prepared(f"{len(rows):,} rows", task, metric, whole, list(X))
        return cls(_checksum(prepared), name=name, prepared=prepared)

    @property
    def title(self) -> str:
        return self.name

    def paths(self) -> list[Path]:
        return []

    def whole(self) -> Prepared:
        assert self.prepared is not None
        return self.prepared

    def __repr__(self) -> str:
        data = self.whole()
        sites = data.table["group"].nunique()
        return f"Problem({self.name!r}, {data.source}, {sites} sites, {data.task})"


def _feature_name(column: Hashable) -> str:
    return f"{column} feature" if column in _RESERVED else str(column)


def _checksum(data: Prepared) -> str:
    """Of all that decides a result, so that the cache serves no other table's."""
    cells = pd.util.hash_pandas_object(data.table).to_numpy().tobytes()
    kinds = repr((data.task, data.table.dtypes.astype(str).to_dict())).encode()
    return hashlib.sha256(cells + kinds).hexdigest()[:24]

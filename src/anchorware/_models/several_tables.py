"""Tables that differ in their columns, and perhaps in their units, made ready to train on."""

import warnings
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._encoding import (
    Encoder,
    as_frame,
    loss_name,
    present_columns,
    respelled,
    twin_labels,
    warn_of,
    wild_cells,
    wild_labels,
)
from .._maths import gamma_from
from .._util import Array
from .filling import lifted
from .generalist import Generalist, pool
from .groups import Plan, group_of, split_groups, split_table, train_all
from .learnware import Learnware
from .space import SPEC_SIZE, Layout, Space

# Tables' targets, or the values of one column, that differ so many times in size have other units.
OTHER_UNIT = 8.0


@dataclass(frozen=True)
class Table:
    """Its columns are spelled as in the first table that has them."""

    X: pd.DataFrame
    y: Array
    groups: dict[str, Array]

    @property
    def size(self) -> float:
        """Of its target."""
        return float(np.abs(self.y).mean())


def prepared_tables(
    tables: Mapping[str, Any], target: Hashable, split: list[Hashable], task: str
) -> dict[str, Table]:
    """A table that lacks the `split` columns is one group."""
    if not isinstance(tables, Mapping) or not tables:
        raise ValueError("tables must be a dict of tables by name, such as {'north': table}.")
    prepared, names, is_split = dict[str, Table](), list[Hashable](), False
    for key, table in tables.items():
        what = f"The table {key!r}"
        own_split = list(present_columns(split, as_frame(table, what).columns, what))
        X, y, keys = split_table(table, target, own_split, task, what)
        keys.insert(0, "the table", str(key), allow_duplicates=True)
        X = X.rename(columns={own: n for n, own in present_columns(names, X.columns, what).items()})
        names += [name for name in X.columns if name not in names]
        for earlier in prepared.values():  # so that "Petrol" and "petrol" are one category
            for name in X.select_dtypes(exclude=["number", "bool", "datetime"]):
                if name in earlier.X and earlier.X[name].dtype.kind == "O":
                    X[name] = respelled(X[name], earlier.X[name].dropna().unique().tolist())
            if task == "classification":
                y = respelled(pd.Series(y), pd.unique(earlier.y).tolist()).to_numpy()
        prepared[str(key)], is_split = Table(X, y, split_groups(keys)), is_split or bool(own_split)
    if split and not is_split:
        raise ValueError(f"No table has the columns {split} to split by.")
    return prepared


def _union_encoder(tables: Mapping[str, Table]) -> Encoder:
    """Each column is described by the tables that have it."""
    parts: dict[Hashable, dict[str, pd.Series]] = {}
    for key, table in tables.items():
        for name, values in table.X.items():
            parts.setdefault(name, {})[key] = values
    for name, by_table in parts.items():
        _warn_of_other_ranges(name, by_table)
    joined = {
        name: pd.concat(by_table.values(), ignore_index=True) for name, by_table in parts.items()
    }
    return Encoder.of_columns(joined, named=True, scale=True)


def _warn_of_other_ranges(name: Hashable, by_table: dict[str, pd.Series]) -> None:
    filled = {key: values for key, values in by_table.items() if values.nunique() > 1}
    numeric = {key: values for key, values in filled.items() if values.dtype.kind in "iuf"}
    doubt = ""
    if numeric and (texts := [key for key in filled if filled[key].dtype.kind == "O"]):
        doubt = f"holds numbers in {next(iter(numeric))!r}, but text in {texts[0]!r}"
    elif len(numeric) > 1:
        ends = pd.DataFrame(
            {key: v.quantile([0.05, 0.95]).to_numpy(float) for key, v in numeric.items()}
        )
        lowest, highest = ends.loc[1].idxmin(), ends.loc[0].idxmax()
        if ends.at[1, lowest] < ends.at[0, highest]:
            ranges = (
                f"{ends.at[0, k]:.4g} to {ends.at[1, k]:.4g} in {k!r}" for k in (lowest, highest)
            )
            doubt = "runs from about {}, but from {}".format(*ranges)
    if doubt:
        warnings.warn(f"The column {name!r} {doubt}. Check its meaning and unit.", stacklevel=5)


def space_of_tables(
    tables: Mapping[str, Table], task: str, roles: tuple[Hashable, ...], seed: int
) -> Space:
    """Its gamma is the median of what each table would get alone."""
    encoder = _union_encoder(tables)
    own = [(encoder.only(tuple(table.X.columns)), table.X) for table in tables.values()]
    gamma = float(np.median([gamma_from(part.rows(X).encoded) for part, X in own]))
    mixed_units = task == "regression" and _have_mixed_units(tables)
    return Space(
        task, loss_name(None, task), encoder, gamma, SPEC_SIZE, seed, None, roles, mixed_units
    )


def _have_mixed_units(tables: Mapping[str, Table]) -> bool:
    sizes = pd.Series({key: table.size for key, table in tables.items() if table.size})
    if not len(sizes) or sizes.max() < OTHER_UNIT * sizes.min():
        return False
    warnings.warn(
        f"The target is about {sizes.min():.3g} in {sizes.idxmin()!r}, but {sizes.max():.3g} in "
        f"{sizes.idxmax()!r}. If that is another unit, a search needs labels to tell yours.",
        stacklevel=4,
    )
    return True


class Group(NamedTuple):
    """Its rows are encoded in its layout. `to_one_unit` times `y` is in the first table's unit."""

    table: str
    layout: Layout
    X: Array
    y: Array
    to_one_unit: float


def encoded_groups(space: Space, tables: Mapping[str, Table]) -> dict[str, Group]:
    groups: dict[str, Group] = {}
    sizes = [table.size for table in tables.values() if space.mixed_units and table.size]
    for key, table in tables.items():
        layout, what = space.layout(set(table.X.columns)), f"the target of {key!r}"
        encoder = space.of(layout).encoder
        rows = encoder.rows(table.X, f"The table {key!r}")
        if space.classify:
            of_target = twin_labels(table.y, what)
        else:
            of_target = wild_labels(table.y, table.X.index, what)
        warn_of([f"{key!r}'s {doubt}" for doubt in wild_cells(encoder, rows)] + of_target, 4)
        encoded = encoder.tamed(rows).encoded
        factor = sizes[0] / (table.size or 1.0) if sizes else 1.0
        for name, at in table.groups.items():
            groups[name] = Group(key, layout, encoded[at], table.y[at], factor)
    return groups


def trained_on_groups(space: Space, groups: Mapping[str, Group], plan: Plan) -> list[Learnware]:
    """Each learnware is tagged with its table."""
    learnwares = train_all(space, {n: (g.layout, g.X, g.y) for n, g in groups.items()}, plan)
    return [
        replace(learnware, tags=(("table", groups[group_of(learnware.model.name)].table),))
        for learnware in learnwares
    ]


def stacked(space: Space, groups: Collection[Group]) -> tuple[Array, Array]:
    """Their rows, with NaN where one lacks a column of another, and their targets in one unit."""
    wide = space.with_all({group.layout for group in groups}).encoder
    X = [lifted(group.X, space.of(group.layout).encoder, wide) for group in groups]
    y = [group.y if space.classify else group.y * group.to_one_unit for group in groups]
    return np.vstack(X), np.concatenate(y)


def trained_on_tables(
    space: Space, tables: Mapping[str, Table], plan: Plan, pooled: bool
) -> tuple[list[Learnware], Generalist | None]:
    groups = encoded_groups(space, tables)
    learnwares = trained_on_groups(space, groups, plan)
    if not pooled or len(groups) < 2:
        return learnwares, None
    return learnwares, pool(space, *stacked(space, groups.values()), learnwares)

"""The space of a market that is trained on tables: its columns, its kernel and its roles."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._catalog import SPEC_SIZE, Space
from .._data import (
    CAP,
    SITE,
    Content,
    Dataset,
    Quantity,
    Roles,
    Schema,
    Tables,
    as_facts,
    as_numbers,
    as_ranks,
    common_values,
    embedders_of,
    is_date,
    is_prose,
    loss_name,
    people_in,
    rates_in,
    rows_by_site,
    usual_step,
    with_codes_as_text,
)
from .._select import OTHER_UNIT
from .._util import People, sample_rows, warn
from ..core.kernels import gamma_from
from .training import Training

ROWS_FOR_GAMMA = 1000
_MUCH_UNREAD = 0.25


def space_of_tables(tables: Tables, features: list[Hashable], training: Training) -> Space:
    """The space of these tables' `features`, with the median of the tables' gammas."""
    task, roles, link, min_rows = training.task, training.roles, training.link, training.min_rows
    if link == "log" and (lowest := min(t[roles.target].min() for t in tables.values())) < 0:
        raise ValueError(
            f"link='log' needs a target that is never negative, but one is {lowest:g}."
        )
    schema, gammas = _schema(tables, features, training), []
    for table in tables.values():
        some = table.iloc[sample_rows(np.arange(len(table)), ROWS_FOR_GAMMA, seed=0)]
        gammas.append(gamma_from(Dataset.read(schema.only(table.columns), some).X))
    mixed_units = task == "regression" and _have_mixed_units(target_sizes(tables, roles))
    kernel = schema, float(np.median(gammas)), SPEC_SIZE, training.seed, tuple(schema.names)
    roles = _measured(roles, tables.values(), min_rows)
    return Space(task, loss_name(None, task), *kernel, roles, mixed_units, link, min_rows)


def _schema(tables: Tables, features: list[Hashable], training: Training) -> Schema:
    """A schema of all the tables' features, each coded from the tables that have it.

    Unless rows may be pooled, a content column's directions come from its largest site alone.
    """
    parts = {n: {key: t[n] for key, t in tables.items() if n in t} for n in features}
    parts = {name: by_table for name, by_table in parts.items() if by_table}
    for name, by_table in parts.items():
        for values in (values for values in by_table.values() if values.dtype.kind == "f"):
            as_numbers(values, "number")  # refuses infinity while the rows still have their index
        _warn_of_other_ranges(name, by_table)
    y = np.concatenate([rates_in(table, training.roles) for table in tables.values()])
    codes = pd.factorize(np.concatenate([t[SITE].to_numpy(object) for t in tables.values()]))[0]
    whose = np.concatenate([people_in(table, training.min_rows).codes for table in tables.values()])
    ranks, joined, people, of_one_site = as_ranks(y, training.task == "classification"), {}, {}, {}
    for name, by_table in parts.items():
        has_it = np.concatenate([np.full(len(t), key in by_table) for key, t in tables.items()])
        values, sites = pd.concat(by_table.values(), ignore_index=True), codes[has_it]
        joined[name] = with_codes_as_text(values, ranks[has_it], sites)
        people[name] = People(whose, training.min_rows)[has_it]
        if not training.plan.pooled:
            counts = np.bincount(sites[sites >= 0], values.notna()[sites >= 0])
            of_one_site[name] = np.flatnonzero(sites == counts.argmax())
    embedders = embedders_of(training.embed, list(joined), training.plan.progress)
    schema = Schema.of_columns(joined, True, True, people, embedders, of_one_site)
    _warn_of_rare_values(schema, joined, people)
    return schema


def _warn_of_rare_values(
    schema: Schema, samples: Mapping[Hashable, pd.Series], people: Mapping[Hashable, People]
) -> None:
    """Name the columns of codes or categories that the rule of ten rows leaves mostly unread."""
    shares = {}
    for column in schema.columns:
        values, own = samples[column.name], people[column.name]
        if own.are_public or not (n_filled := values.count()):
            continue
        if isinstance(column, Quantity):
            shares[column.name] = float(column.was_never_filled)
        elif not getattr(column, "embedder", None) and values.nunique() <= n_filled / 2:
            if isinstance(column, Content) and is_prose(
                values.dropna().astype(str).unique().tolist()
            ):
                continue  # a rare text is still read by its common words
            shares[column.name] = 1 - sum(common_values(values, own).values()) / n_filled
    if shares := {name: share for name, share in shares.items() if share > _MUCH_UNREAD}:
        listed = ", ".join(f"{share:.0%} of {name!r}" for name, share in shares.items())
        warn(
            "rare-values",
            f"Some cells have values that fewer than {own.least} people share, so no model learns "
            f"what those values mean: {listed}. If they are not private, pass min_rows=1.",
            shares=shares,
        )


def _warn_of_other_ranges(name: Hashable, by_table: Mapping[Any, pd.Series]) -> None:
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
        warn(
            "other-range", f"The column {name!r} {doubt}. Check its meaning and unit.", column=name
        )


def _measured(roles: Roles, tables: Collection[pd.DataFrame], min_rows: int) -> Roles:
    """The roles with the mean weight of a row and the median time step filled in."""
    values = [roles.values_in(table, "A table") for table in tables]
    facts = [as_facts(own) for own in values]
    if roles.weight is not None or roles.exposure is not None:
        weights = [own.get("weight", 1.0) * own.get("exposure", 1.0) for own in facts]
        people = People(np.hstack([people_in(t, min_rows).codes for t in tables]), min_rows)
        usual = people.capped_weights(np.hstack(weights), CAP).mean()
        roles = replace(roles, usual_weight=float(usual))
    if roles.time is None:
        return roles
    times = [
        own["time"][at]
        for own, table in zip(facts, tables, strict=True)
        for at in rows_by_site(table[SITE]).values()
    ]
    return replace(roles, time_step=usual_step(times), time_is_date=is_date(values[0]["time"]))


def target_sizes(tables: Tables, roles: Roles) -> dict[str | None, float]:
    """Each table's mean absolute target, per unit of exposure, unless that is 0."""
    sizes = {key: float(np.abs(rates_in(table, roles)).mean()) for key, table in tables.items()}
    return {key: size for key, size in sizes.items() if size}


def _have_mixed_units(by_table: Mapping[Any, float]) -> bool:
    sizes = pd.Series(by_table, dtype=float)
    if not len(sizes) or sizes.max() < OTHER_UNIT * sizes.min():
        return False
    warn(
        "mixed-units",
        f"The target is about {sizes.min():.3g} in {sizes.idxmin()!r}, but {sizes.max():.3g} in "
        f"{sizes.idxmax()!r}. If these are different units, a search needs labels to tell "
        "which one you use.",
    )
    return True

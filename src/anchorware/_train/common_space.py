"""The one space that sites' own spaces imply. It follows from them alone, in whatever order."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from .._catalog import Origin, Space
from .._data import (
    CYCLES,
    MOST_CATEGORIES,
    Category,
    Column,
    Content,
    Quantity,
    Roles,
    Schema,
    plain_text,
)
from .._util import Array
from ..core import RKME
from ..core.kernels import gamma_from
from .distilling import points_like
from .table_space import ROWS_FOR_GAMMA


def common_space(origins: Mapping[str, Origin]) -> Space:
    """The space of a market of these sites, whose columns of one name can be made alike."""
    ordered = [origins[name] for name in sorted(origins)]
    codings: dict[Hashable, list[tuple[Any, int]]] = {}
    for origin in ordered:
        own = origin.space.schema
        for name in own.names:
            codings.setdefault(name, []).append((own.by_name[name], origin.spec.n_rows or 1))
    columns = [_common_column(*zip(*of, strict=True)) for of in codings.values()]
    schema, spaces = Schema(True, list(codings), columns), [origin.space for origin in ordered]
    links = {space.link for space in spaces}
    return replace(
        spaces[0],
        schema=schema,
        gamma=_gamma(schema, ordered, spaces[0].seed),
        first_columns=tuple(schema.names),
        roles=_common_roles(ordered, schema),
        link=links.pop() if len(links) == 1 else None,
        min_rows=max(space.min_rows for space in spaces),
    )


def carried(spec: RKME, source: Schema, schema: Schema, gamma: float | None) -> RKME:
    """A specification in another coding of its columns, and under another kernel.

    Under the rule of ten rows its points are means of rows, which hold under any kernel.
    """
    points = schema.carried(spec.points, source)
    return RKME(points, spec.weights, gamma, spec.n_rows, schema.fingerprint)


def _common_column(columns: Sequence[Any], n_rows: Sequence[int]) -> Column:
    is_number = np.array([isinstance(column, Quantity) for column in columns])
    if is_number.any() and not is_number.all():
        # Only some sites have found the numbers to be codes. Those with the most rows decide.
        agrees = is_number == (np.average(is_number, weights=n_rows) > 0.5)
        return _common_column([*compress(columns, agrees)], [*compress(n_rows, agrees)])
    if any(isinstance(column, Content) for column in columns):
        # Each site has found other directions in its words, so kernel space takes none of them.
        return Content.without_directions(columns[0].name)
    blanks = np.array([column.usual_blank_share for column in columns])
    shared: dict[str, Any] = {
        "flags_missing": any(column.flags_missing for column in columns),
        "blank_share": float(np.average(blanks, weights=n_rows)),
    }
    if isinstance(columns[0], Category):
        return replace(_common_category(columns), **shared)
    return replace(_common_quantity(columns, (1 - blanks) * n_rows), **shared)


def _common_category(columns: Sequence[Category]) -> Category:
    """The values that the most sites have, each in its first spelling."""
    every = [value for column in columns for value in column.values]
    spelling = {plain_text(value): value for value in reversed(every)}
    commonest = Counter(map(plain_text, every)).most_common(MOST_CATEGORIES)
    is_alike = all(column.dtype == columns[0].dtype for column in columns)
    dtype = columns[0].dtype if is_alike else np.dtype(object)
    return replace(columns[0], dtype=dtype, values=tuple(spelling[text] for text, _ in commonest))


def _common_quantity(columns: Sequence[Quantity], counts: Array) -> Quantity:
    """The coding that all the sites' rows together would give."""
    first, kinds = columns[0], {column.kind for column in columns}
    lows, highs = np.array([column.limits for column in columns]).T
    limits = float(lows.min()), float(highs.max())
    cycles = tuple(name for name in CYCLES if any(name in column.cycles for column in columns))
    # The most exact kind of each family can hold the values of the others.
    kind = next(iter(kinds & {"number", "date", "duration"} or kinds))
    dtype = next(column.dtype for column in columns if column.kind == kind)
    if kind == "number" and any(column.dtype != dtype for column in columns):
        dtype = np.dtype(float)
    common = replace(first, kind=kind, dtype=dtype, limits=limits, cycles=cycles)
    if kind == "boolean":
        return common
    # A boolean is not standardised, so it counts as true in half of its rows.
    means = np.array([c.centre if c.scaled else np.mean(c.limits) for c in columns])
    deviations = np.array([c.spread if c.scaled else 0.5 for c in columns]) * (lows < highs)
    centre = float(np.average(means, weights=counts))
    spread = float(np.average(deviations**2 + (means - centre) ** 2, weights=counts) ** 0.5)
    spread = spread if limits[0] < limits[1] else abs(centre) or 1.0
    return replace(common, centre=centre, spread=spread, scaled=True)


def _gamma(schema: Schema, origins: Sequence[Origin], seed: int) -> float:
    """The median, over the sets of columns that sites have, of the gamma of rows like theirs."""
    rng, drawn = np.random.default_rng(seed), dict[str, list[Array]]()
    n_rows = sum(origin.spec.n_rows or 1 for origin in origins)
    for origin in origins:
        own = schema.only(origin.space.schema.names)
        spec = carried(origin.spec, origin.space.schema, own, 1.0)
        count = 2 + ROWS_FOR_GAMMA * (origin.spec.n_rows or 1) // n_rows
        drawn.setdefault(own.key, []).append(own.snap(points_like(spec, own, count, rng)))
    return float(np.median([gamma_from(np.vstack(parts)) for parts in drawn.values()]))


def _common_roles(origins: Sequence[Origin], schema: Schema) -> Roles:
    """Each role as the first site that has it names it."""
    every = [origin.space.roles for origin in origins]

    def first(role: str) -> Any:
        return next(
            (own for roles in every if (own := getattr(roles, role)) not in (None, ())), None
        )

    timed = [roles for roles in every if roles.time is not None]
    steps = [roles.time_step for roles in timed if roles.time_is_date == timed[0].time_is_date]
    # A column that varies at some site is a feature, whatever it is to the other sites.
    columns = (column for origin in origins for column in origin.space.schema.columns)
    varying = {column.name for column in columns if len(getattr(column, "values", ())) != 1}
    split = tuple(name for name in first("split") or () if name not in varying)
    unread = (name for roles in every for name in roles.ignored)
    ignored = (name for name in unread if name not in (*schema.names, *split))
    n_rows = [origin.spec.n_rows or 1 for origin in origins]
    return replace(
        every[0],
        time=first("time"),
        groups=first("groups"),
        weight=first("weight"),
        split=split,
        ignored=tuple(dict.fromkeys(ignored)),
        usual_weight=float(np.average([roles.usual_weight for roles in every], weights=n_rows)),
        time_step=float(np.median(steps)) if timed else 0.0,
        time_is_date=bool(timed) and timed[0].time_is_date,
    )

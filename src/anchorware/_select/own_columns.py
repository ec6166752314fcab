"""Columns that only the site has. Its own part of the model reads those that prove to help."""

from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from .._data import Column, Dataset, Quantity, Schema, column_doubts, describe, fold, warn_of
from .._util import Array, warn
from .site_model import SiteModel

# With fewer rows, a column may follow the target exactly, or have no repeat, by chance.
_ROWS_TO_JUDGE = 8
# For a line, and again for a curve, this bounds the probability that any useless column is taken to
# explain a search's residuals.
_FALSE_ALARM = 1e-3
_ROUNDING = 1e-20  # a smaller share of a sum of squares is rounding error


def with_helpful_columns(
    fit: Callable[[Dataset], SiteModel], data: Dataset, columns: list[Column], cells: pd.DataFrame
) -> SiteModel:
    """Fit the site, and once more if any of these columns explain its held-out residuals.

    `cells` has the columns' values by the rows' positions. The first rows may be absent from it.
    """
    model = fit(data)
    if not columns:
        return model
    tested = model.held_out.tested
    is_there = np.isin(tested, cells.index)
    targets, outputs = model.held_out.targets[tested[is_there]], model.held_out.outputs[is_there]
    if not is_there.any():
        return model
    if not (helpful := that_explain(columns, cells.loc[tested[is_there]], targets, outputs)):
        return model
    names, cells = [column.name for column in helpful], cells.reindex(range(len(data)))
    if not is_there.all():  # the coding must then tell a value from a gap
        helpful = [describe(cells[name], scale=True) for name in names]
    wider = with_columns(data, helpful, cells)
    # They are optional, as `predict` may not get them.
    schema = replace(wider.schema, optional=(*data.schema.optional, *names))
    model = fit(replace(wider, schema=schema))
    warn(
        "extra-columns",
        f"The market does not have the columns {names}, but they explain some of its errors, so "
        "the search uses them too. Drop any whose value is not known when you predict.",
        columns=names,
    )
    return model


def with_columns(data: Dataset, columns: list[Column], cells: pd.DataFrame) -> Dataset:
    """The rows with these columns after their others. `cells` has a row for each of them."""
    if not columns:
        return data
    more = Dataset.read(Schema(True, [column.name for column in columns], columns), cells)
    warn_of(column_doubts(more.schema, [more]))
    return replace(
        data,
        schema=data.schema.grown(columns),
        X=np.hstack([data.X, more.without_outliers().X]),
        contents={**data.contents, **more.contents},
        make_frame=lambda: pd.concat([data.frame.reset_index(drop=True), more.frame], axis=1),
    )


def usable_extras(table: pd.DataFrame, y: Array, roles: Collection[Hashable]) -> list[Column]:
    """Encodings of the columns that vary and are not identifiers, dates or copies of the target.

    The labelled rows come first in the table. `roles` names the target, groups and the like.
    """
    taken, columns = set(map(fold, roles)), []
    for name, values in table.items():
        with suppress(TypeError, ValueError):  # such as lists, or an infinite value
            column = describe(values, scale=True)
            is_plain = not isinstance(column, Quantity) or column.kind in (
                "number",
                "boolean",
                "clock",
            )
            labelled = values.iloc[: len(y)]
            if not is_plain or fold(name) in taken or labelled.nunique(dropna=False) < 2:
                continue
            if not _is_identifier(values, column) and not _gives_away(labelled, y):
                columns.append(column)
    return columns


def _is_identifier(values: pd.Series, column: Column) -> bool:
    if not isinstance(column, Quantity):
        return values.nunique() > len(values) / 2
    is_count = values.dtype.kind in "iu" and values.is_unique and values.is_monotonic_increasing
    return is_count and len(values) >= _ROWS_TO_JUDGE


def _gives_away(values: pd.Series, y: Array) -> bool:
    """Whether a column equals the target, renames its classes, or ranks the rows as it does."""
    if (values.to_numpy(object) == y).all():
        return True
    if len(y) < _ROWS_TO_JUDGE:
        return False
    if pd.Series(y).nunique() <= len(y) / 2:
        return bool((pd.factorize(values)[0] == pd.factorize(y)[0]).all())
    if values.dtype.kind not in "iuf" or y.dtype.kind not in "iuf":
        return False
    ranks = pd.Series(y).rank().to_numpy()
    return any((values.rank(ascending=up).to_numpy() == ranks).all() for up in (True, False))


def f_test(coordinates: Array, errors: Array, given: Array) -> float:
    """The p-value of the F test that a column's coordinates explain residuals.

    What a constant and the variables `given` explain does not count.
    """
    standard = (given - given.mean(axis=0)) / (given.std() or 1.0)
    base = np.column_stack([np.ones(len(errors)), standard])
    total, base_rank = _unexplained(base, errors)
    left, rank = _unexplained(np.column_stack([base, coordinates]), errors)
    used, free = rank - base_rank, len(errors) - rank
    if min(used, free) < 1 or total <= _ROUNDING * (errors**2).sum():
        return 1.0
    ratio = (total - left) / used / max(left / free, 1e-300 * total)
    return special.fdtrc(used, free, max(ratio, 0))


def _bent(coordinates: Array) -> Array:
    """The coordinates with a parabola in the first, for an effect that peaks or dips in the middle.

    The parabola is in the ranks, since in the values it would fit little but the one furthest row.
    """
    ranks = pd.Series(coordinates[:, 0]).rank(pct=True).to_numpy()
    return np.column_stack([coordinates, (ranks - ranks.mean()) ** 2])


def _unexplained(design: Array, errors: Array) -> tuple[float, int]:
    """The residual sum of squares of a least-squares fit, and the design's rank."""
    fit, _, rank, _ = np.linalg.lstsq(design, errors, rcond=None)
    return float(((errors - design @ fit) ** 2).sum()), int(rank)


def that_explain(
    columns: list[Column], table: pd.DataFrame, targets: Array, outputs: Array
) -> list[Column]:
    """The columns that significantly explain the residuals of a search's held-out outputs.

    The test controls for the outputs, since the noise of poor ones would hide even a strong column.
    """
    coded, errors = [column.encode(table[column.name]) for column in columns], targets - outputs
    p_values = [min(f_test(X, errors, outputs) for X in (each, _bent(each))) for each in coded]
    return [c for c, p in zip(columns, p_values, strict=True) if p * len(columns) < _FALSE_ALARM]

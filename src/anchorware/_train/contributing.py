"""What a site offers a market, made from its own rows alone, in its own columns and scales."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from .._catalog import Offer, Origin, Space
from .._data import (
    Classes,
    Column,
    Content,
    Dataset,
    Quantity,
    Roles,
    as_frame,
    check_one_site,
    check_site_size,
    find_columns,
    matches,
)
from .._util import MIN_ROWS, nearest_rows, one_thread, sample_rows, warn
from .courses import courses_of
from .site_models import folds_of, membership_auc, site_models
from .sites import count_classes, learnwares_of
from .stocking import site_datasets
from .table_space import space_of_tables
from .training import Training

_MOST_TESTED = 6000


def offer_of(rows: Any, site: str, training: Training) -> Offer:
    """The models and the specification of one site's rows, with all that a market needs of them."""
    table, roles = _without_sites_name(as_frame(rows, f"The site {site!r}"), site, training.roles)
    (target,) = find_columns([roles.target], table.columns, f"The site {site!r}")
    check_site_size(site, table[target].count())
    alone, plan = (
        replace(training, roles=replace(roles, split=())),
        replace(training.plan, n_jobs=1),
    )
    tables, features = alone.prepared({site: table})
    tables = alone.with_people(tables, features)
    space = space_of_tables(tables, features, replace(training, roles=roles))
    space = _without_unread_columns(space, site)
    sites = site_datasets(space, tables)[0]
    data = sites[site]
    codes = tuple(name for name in space.schema.texts if is_numeric_dtype(tables[site][name]))
    with one_thread():
        models = site_models(space, data, plan.kinds, count_classes(space, sites, ()), space.seed)
        made = datetime.now(UTC).isoformat("T", "microseconds")
        origin = Origin(space, space.specify(data), made, _only_common_class(space, data), codes)
        n_people = data.people(MIN_ROWS).count
        offer = Offer(site, origin, models, n_people, _auc_of_specification(space, data))
    if origin.only_common_class is not None:  # a level would show when its few other rows came
        return offer
    own = learnwares_of(site, data.schema, origin.spec, models)
    return replace(offer, course=courses_of(space, sites, own, plan).get(site))


def _only_common_class(space: Space, data: Dataset) -> int | None:
    if not space.classify or len(classes := Classes(data.y)) != 2:
        return None
    counts = data.people(space.min_rows).in_each(classes.columns(data.y), 2)
    return int(counts.argmax()) if counts.min() < space.min_rows else None


def _without_sites_name(table: pd.DataFrame, site: str, roles: Roles) -> tuple[pd.DataFrame, Roles]:
    """The table without the columns that name the site, and the roles with those as the split.

    Unless they are given, that is any column of text that holds the site's name in every row.
    """
    split = find_columns(roles.split, table.columns, f"The site {site!r}")
    check_one_site(site, table[split])
    ignored = roles.ignored
    for name, cells in table.items() if not split else ():
        is_name = str(cells.iloc[0]) == site or bool(matches(cells[:1].tolist(), [site]))
        if is_name and name not in roles.not_features and cells.nunique(dropna=False) == 1:
            # A number may equal the name by chance, so it is only left out.
            split, ignored = (
                (split, (*ignored, name)) if is_numeric_dtype(cells) else ([name], ignored)
            )
    return table.drop(columns=split), replace(roles, split=tuple(split), ignored=ignored)


def _without_unread_columns(space: Space, site: str) -> Space:
    """A column of which nothing may be published is one that the site does not have."""
    read = [column.name for column in space.schema.columns if _is_read(column)]
    if not read:
        raise ValueError(f"No column of {site!r} has values that {space.min_rows} people share.")
    if unread := [name for name in space.schema.names if name not in read]:
        message = (
            f"Left out the columns {unread}, in which too few people have a value, or share one."
        )
        warn("unread-columns", message, columns=unread)
    schema = space.schema.only(read)
    return replace(space, schema=schema, first_columns=tuple(schema.names))


def _is_read(column: Column) -> bool:
    if isinstance(column, Content):
        return bool(len(column.directions))
    return not column.was_never_filled if isinstance(column, Quantity) else bool(column.values)


def _auc_of_specification(space: Space, data: Dataset) -> float:
    """How well the distance to the nearest point tells rows behind it from others, over folds."""
    data = data.take(sample_rows(np.arange(len(data)), _MOST_TESTED, space.seed))
    own, others = [], []
    for is_tested in folds_of(data.people(MIN_ROWS), space.seed):
        seen = data.take(~is_tested)
        least = min(space.min_rows, seen.people(MIN_ROWS).count)
        distances = nearest_rows(data.X, replace(space, min_rows=least).specify(seen).points)[1]
        own.append(distances[~is_tested])
        others.append(distances[is_tested])
    return membership_auc(np.hstack(own), np.hstack(others))

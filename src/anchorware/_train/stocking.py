"""Making a market from tables of sites' rows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from .._catalog import Catalogue, Learnware, Page, Space, recluster
from .._data import (
    SITE,
    Dataset,
    Tables,
    encoded,
    rows_by_site,
    without_extremes,
)
from .._model import Generalist
from .courses import Partner, courses_of, latest_rows
from .distilling import renew
from .pooling import in_one_unit, pooled_generalist
from .profiles import profiles_of, without_latest_rows
from .sites import train_sites
from .table_space import space_of_tables, target_sizes
from .training import Training


def market_of(tables: Tables, features: list[Hashable], training: Training) -> Catalogue:
    """The contents of a market for prepared tables that have these `features`."""
    tables, plan = training.with_people(tables, features), training.plan
    space = space_of_tables(tables, features, training)
    sites, factors, tags = site_datasets(space, tables)
    learnwares = [replace(each, tags=tags[each.site]) for each in train_sites(space, sites, plan)]
    pooled, wide = None, dict[str, Dataset]()
    if plan.pooled and len(sites) > 1:
        pooled, wide = pooled_generalist(space, sites, factors, learnwares)
    catalogue, blended = stocked(space, learnwares, pooled), None
    if (generalist := catalogue.generalist) is not None:
        wide = wide if pooled else in_one_unit(generalist.schema, sites, factors, generalist)
        generalist, profiles, drafts = profiles_of(
            generalist, space, sites, wide, factors, learnwares, pooled is not None
        )
        catalogue.generalist_page = partner = Page(generalist)
        for name, profile in profiles.items():
            catalogue.set_site(replace(catalogue.sites[name], partner=partner, profile=profile))
        if late := latest_rows(space, sites):
            rehearsal = without_latest_rows(generalist, space, wide, drafts, late)
            blended = Partner(generalist, rehearsal, drafts)
    for name, course in courses_of(space, sites, learnwares, plan, blended).items():
        catalogue.set_site(replace(catalogue.sites[name], course=course))
    return catalogue


def stocked(
    space: Space, learnwares: Sequence[Learnware], pooled: Generalist | None = None
) -> Catalogue:
    """A catalogue of these learnwares, clustered once they have all arrived."""
    catalogue = Catalogue(space, generalist_page=Page(pooled) if pooled else None)
    for learnware in learnwares:
        catalogue.put(learnware)
    recluster(catalogue)
    if pooled is None:
        renew(catalogue)
    catalogue.upkeep = replace(catalogue.upkeep, taught=len(learnwares))
    return catalogue


def site_datasets(
    space: Space, tables: Tables
) -> tuple[dict[str, Dataset], dict[str, float], dict[Any, Any]]:
    """By site: its rows, the factor that gives its target the first table's unit, and its tags."""
    sites, factors, tags = {}, {}, {}
    sizes = target_sizes(tables, space.roles) if space.mixed_units else {}
    for key, table in tables.items():
        whole = encoded(table, space.schema.only(table.columns), space.roles, space.task, key)
        for name, at in rows_by_site(table[SITE]).items():
            sites[name], tags[name] = whole.take(at), () if key is None else (("table", key),)
            factors[name] = next(iter(sizes.values())) / sizes.get(key, 1.0) if sizes else 1.0
    return without_extremes(sites, space.classify, space.min_rows), factors, tags

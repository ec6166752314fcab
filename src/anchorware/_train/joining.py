"""Training one more site for a market. The site keeps its own columns and categories."""

from collections.abc import Collection
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from .._catalog import Catalogue, Learnware, Offer, Profile, Site, Space
from .._data import (
    SITE,
    Dataset,
    Roles,
    Schema,
    Tables,
    as_frame,
    as_ranks,
    check_one_site,
    check_site_size,
    encoded,
    feature_names,
    likely_renamings,
    other_units,
    own_coding,
    people_in,
    prepared,
    present_columns,
    rates_in,
    respelled,
    shared_columns,
    text_doubts,
    warn_of,
    with_codes_as_text,
    with_people,
    without_extremes,
)
from .._gp import Log
from .._model import FAMILIES, strictly
from .._util import warn
from .contributing import offer_of
from .courses import Partner, courses_of
from .pooling import in_one_unit
from .profiles import profiles_of
from .sites import train_sites
from .tidying import space_in_use
from .training import Plan, Training

_LEAST_SHARE_OF_MEAN = 0.01


def trained_site(catalogue: Catalogue, rows: Any, name: str) -> tuple[list[Learnware], Site]:
    """A new site's learnwares, and the site with its profile. The catalogue does not change."""
    space, earlier = space_in_use(catalogue), catalogue.sites.get(name)
    data = _dataset(space, rows, name, catalogue.labels)
    plan = _plan_like(catalogue.sites.values())
    learnwares = train_sites(space, {name: data}, plan, catalogue.labels)
    if earlier is not None:
        tags = catalogue.look_up(earlier.learnwares[0]).tags
        learnwares = [replace(each, tags=tags) for each in learnwares]
    profile = _profile(catalogue, name, data, learnwares)
    names = tuple(each.name for each in learnwares)
    page, blended = catalogue.generalist_page if profile else None, None
    # Site trees that have learned from the site's latest rows cannot be tested on them.
    if page and profile and np.isnan(profile.code):
        blended = Partner(page.content, page.content, {name: profile})
    like = next((site.course for site in catalogue.sites.values() if site.course), None)
    course = courses_of(space, {name: data}, learnwares, plan, blended, like).get(name)
    return learnwares, Site(name, names, page, profile, course=course)


def offer_like(catalogue: Catalogue, rows: Any, name: str) -> Offer:
    """What a site would contribute to this market, with the market's roles and kinds of model."""
    space, roles = catalogue.space, roles_in(catalogue, as_frame(rows, f"The site {name!r}"))
    if space.roles.groups is not None and roles.groups is None and space.min_rows > 1:
        raise ValueError(
            f"The site {name!r} lacks the column {space.roles.groups!r}, which says whose each row "
            "is. If each of its rows is one person, add its Contribution instead."
        )
    plan = _plan_like(catalogue.sites.values())
    training = Training(space.task, roles, plan, space.link, None, space.seed, space.min_rows)
    return offer_of(rows, name, training)


def roles_in(catalogue: Catalogue, rows: pd.DataFrame) -> Roles:
    """The market's roles, as far as one site's rows have their columns. Exposure is always needed.

    Contributors may differ in their roles. A column that any of them has as its groups counts so.
    """
    roles, origins = catalogue.space.roles, (site.origin for site in catalogue.sites.values())
    groups = [roles.groups, *(origin.content.space.roles.groups for origin in origins if origin)]
    named = [name for name in (*roles.not_features, *groups) if name is not None]
    has = present_columns(dict.fromkeys(named), rows.columns, "The table")
    whose = next((name for name in groups if name in has), None)
    return replace(
        roles,
        groups=whose,
        time=roles.time if roles.time in has else None,
        weight=roles.weight if roles.weight in has else None,
        split=tuple(name for name in roles.split if name in has),
        ignored=tuple(name for name in roles.ignored if name in has and name != whose),
    )


def _dataset(space: Space, rows: Any, name: str, labels: list[Any]) -> Dataset:
    what, embed = f"The site {name!r}", {c.name: c for c in space.schema.content_columns}
    split = tuple(present_columns(space.roles.split, as_frame(rows, what).columns, what))
    table, keys = prepared(rows, space.task, replace(space.roles, split=split), embed, what)
    check_one_site(name, keys)
    check_site_size(name, len(table))
    y = table[space.roles.target]
    if space.link == "log" and y.min() < 0:
        raise ValueError(f"The market has link='log', but a target of {name!r} is {y.min():g}.")
    if space.classify:
        table[space.roles.target] = respelled(y, labels)
    features = [n for n in table if n not in space.roles.not_features]
    alone: Tables = {None: table.assign(**{SITE: pd.Categorical([name] * len(table))})}
    table = with_people(alone, features, space.roles, space.task, space.min_rows, labels)[None]
    data = encoded(table, _own_schema(space, table, embed, what), space.roles, space.task)
    warn_of(other_units(data))
    return without_extremes({name: data}, space.classify, space.min_rows)[name]


def _own_schema(space: Space, table: Any, embed: Any, what: str) -> Schema:
    """The site's columns: on the market's scale where it has them, with their own categories."""
    matched = shared_columns(space.schema.names, table.columns, what)
    others = table.drop(columns=list(matched.values()))
    roles = replace(space.roles, time=None)
    times = present_columns([space.roles.time], others.columns, what).values()
    # A column that never varies at a site tells its models nothing.
    new = feature_names({None: others.drop(columns=list(times))}, roles, embed)
    new = [name for name in new if others[name].nunique(dropna=False) > 1]
    lacking = [name for name in space.first_schema.names if name not in matched]
    pairs = likely_renamings(new, lacking)
    if lacking:
        advice = f" If some only have other names, rename them: perhaps {pairs}." if pairs else ""
        message = f"{what} lacks the columns {lacking}, so its models do without them.{advice}"
        warn("site-lacks-columns", message, columns=lacking, perhaps=pairs)
    if new:
        warn(
            "site-brings-columns",
            f"{what} brings the new columns {new}, and its models read them. Drop any whose value "
            "is not known when you predict.",
            columns=new,
        )
        warn_of(text_doubts(others[new]))
    ranks = as_ranks(rates_in(table, space.roles), space.classify)
    brought = others[new].apply(with_codes_as_text, ranks=ranks, sites=np.zeros(len(table)))
    people = people_in(table, space.min_rows)
    schema = space.grown_by(brought, people).schema.only([*matched, *new])
    frame = schema.table(table, what)
    return schema.recoded({c.name: own_coding(c, frame[c.name], people) for c in schema.columns})


def _plan_like(sites: Collection[Site]) -> Plan:
    """The plan for the kinds of learnware that the fullest site has, or else for one of each."""
    if not sites:
        return Plan(None, len(FAMILIES), n_jobs=1).checked()
    site = max(sites, key=lambda each: len(each.learnwares))
    kinds = [name.rpartition("/")[2].rpartition("-")[0] for name in site.learnwares]
    if "mlp" in kinds and find_spec("torch") is None:
        warn("no-torch", "torch is not installed, so the site gets no MLPs.")
        kinds = [kind for kind in kinds if kind != "mlp"] or list(FAMILIES)[:1]
    return Plan(list(dict.fromkeys(kinds)), len(kinds), n_jobs=1)


def _profile(
    catalogue: Catalogue, name: str, data: Dataset, learnwares: list[Learnware]
) -> Profile | None:
    """How to blend the site with the market's generalist, if there is one that suits it."""
    space, generalist, factor = catalogue.space, catalogue.generalist, 1.0
    # A generalist must not rule out a class that this site has.
    if generalist is None or not set(learnwares[0].labels) <= set(generalist.model.labels):
        return None
    if space.mixed_units:
        outputs = strictly(generalist.model, data.coded_as(generalist.schema), None)
        factor = float(np.abs(outputs).mean() / (np.abs(data.y).mean() or 1.0)) or 1.0
    sites, factors, earlier = {name: data}, {name: factor}, catalogue.sites.get(name, Site(name))
    # The site trees know a site that they were trained on by its code.
    is_same = earlier.partner is not None and earlier.partner.content.pooled and generalist.pooled
    before = earlier.profile if is_same else None
    wide = in_one_unit(generalist.schema, sites, factors, generalist)
    code = before.code if before else np.nan
    if (prior := generalist.prior) and isinstance(prior.link, Log) and wide[name].y.mean() > 0:
        # The link's floor suits the earlier sites, and may lie above all of this one's targets.
        least = min(prior.link.least, _LEAST_SHARE_OF_MEAN * float(wide[name].y.mean()))
        generalist = replace(
            generalist, prior=replace(prior, link=replace(prior.link, least=least))
        )
    _, profiles, _ = profiles_of(generalist, space, sites, wide, factors, learnwares, False, code)
    profile = profiles.get(name)
    if profile and profile.link and before and before.link:
        # Those trees may have learned from the rows that were held out now, which hides errors.
        unit = max(profile.link.unit, before.link.unit)
        profile = replace(profile, link=replace(profile.link, unit=unit))
    return profile

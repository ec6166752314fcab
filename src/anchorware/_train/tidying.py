"""Forgetting what only retired learnwares brought to a market's schema."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from .._catalog import Catalogue, Learnware, Page, Space
from .._data import Category, Column, Content, Schema, matches
from .._model import ModelError, Trained, innermost
from .._util import Array


def space_in_use(catalogue: Catalogue) -> Space:
    """The space without columns that nothing reads any more, so that their names are free again."""
    space = catalogue.space
    read = {*space.first_columns, *(name for own in catalogue.schemas for name in own.names)}
    if read.issuperset(space.schema.names):
        return space
    read |= {name for page in catalogue.generalist_pages for name in page.content.schema.names}
    return replace(space, schema=space.schema.only(read))


def tidy(draft: Catalogue, after_withdrawal: bool) -> None:
    """Forget the columns, the categories and the words that only retired learnwares brought.

    Those of the market's first columns may be any site's, so they are examined after a withdrawal.
    """
    space, first, generalist = draft.space, draft.space.first_columns, draft.generalist
    kept = {
        n for s in [*draft.schemas, *([generalist.schema] if generalist else [])] for n in s.names
    }
    # Reference rows came from no learnware, but a trained market's first columns came from tables.
    if space.roles.target is None or not kept & set(first):
        kept |= set(first)
    schema, learnwares = space.schema.only(kept), draft.learnwares()
    pooled = [page.content.schema for page in draft.generalist_pages if page.content.pooled]
    of_sites = after_withdrawal and not draft.is_merged
    examined = [c for c in schema.columns if of_sites or c.name not in first]
    names = {
        c.name: _values_in_use(c, learnwares, pooled) for c in examined if isinstance(c, Category)
    }
    texts = [c.name for c in examined if isinstance(c, Content) and of_sites]
    texts = [name for name in texts if not any(name in own.names for own in pooled)]
    tokens = {name: _tokens_in_use(name, learnwares) for name in texts}

    def forgetting(column: Column) -> Column:
        if isinstance(column, Category) and column.name in names:
            return column.naming_only(names[column.name])
        if isinstance(column, Content) and column.name in tokens:
            return column.knowing_only(tokens[column.name])
        return column

    def tidied(own: Schema) -> Schema:
        return own.recoded({column.name: forgetting(column) for column in own.columns})

    draft.space = replace(
        space, schema=tidied(schema), first_columns=tuple(n for n in first if n in kept)
    )
    schemas = {own.key: new for own in draft.schemas if (new := tidied(own)) is not own}
    for learnware in (each for each in learnwares if each.schema.key in schemas):
        own = schemas[learnware.schema.key]
        spec = replace(learnware.spec, fingerprint=own.fingerprint, trained_on=None)
        draft.recode(replace(learnware, schema=own, spec_page=Page(spec, learnware.spec_page.key)))
    # A coding that forgets words keeps its key, under which the catalogue still has the old one.
    draft.schema_counts = {
        key: (schemas.get(key, own), count) for key, (own, count) in draft.schema_counts.items()
    }
    pages = {}
    for page in draft.generalist_pages:
        if (own := tidied(page.content.schema)) is not page.content.schema:
            pages[page] = Page(replace(page.content, schema=own))
    draft.generalist_page = draft.generalist_page and pages.get(
        draft.generalist_page, draft.generalist_page
    )
    for site in [site for site in draft.sites.values() if site.partner in pages]:
        draft.set_site(replace(site, partner=site.partner and pages[site.partner]))


def _values_in_use(
    column: Category, learnwares: Sequence[Learnware], pooled: Sequence[Schema]
) -> set[Hashable]:
    """The column's values that some model knows. A site knows those that its specification has."""
    known: set[Hashable] = set()
    for learnware in (each for each in learnwares if column.name in each.schema.names):
        own, place = next(pair for pair in learnware.schema.places if pair[0].name == column.name)
        values = getattr(own, "values", ())
        if learnware.site is not None:
            known.update(
                compress(values, np.abs(learnware.spec.points[:, place]).max(axis=0) > 1e-9)
            )
            continue
        try:
            inputs = getattr(innermost(learnware.model), "inputs", None)
        except ModelError:  # an untrusted pickle
            inputs = None
        given = [each.values for each in inputs or () if each.name == column.name]
        known.update(*(given if inputs is not None else [values]))
    for other in (c for schema in pooled for c in schema.columns if c.name == column.name):
        known.update(getattr(other, "values", ()))
    return {*known, *matches(list(known), column.values).values()}


def _tokens_in_use(name: Hashable, learnwares: Sequence[Learnware]) -> Array:
    models = [innermost(each.model) for each in learnwares if each.site is not None]
    read = [own.content.weighting for own in models if isinstance(own, Trained) and own.content]
    known = [weighting.vocabularies.get(name) for weighting in read]
    return np.hstack([[], *(vocabulary.tokens for vocabulary in known if vocabulary)])

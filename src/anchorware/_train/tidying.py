"""Forgetting what only retired learnwares brought to a market's schema."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from .._catalog import Catalogue, Learnware, Page, Space
from .._data import Category, Schema, matches
from .._model import ModelError, innermost


def space_in_use(catalogue: Catalogue) -> Space:
    """The space without columns that nothing reads any more, so that their names are free again."""
    space = catalogue.space
    read = {*space.first_columns, *(name for own in catalogue.schemas for name in own.names)}
    if read.issuperset(space.schema.names):
        return space
    read |= {name for page in catalogue.generalist_pages for name in page.content.schema.names}
    return replace(space, schema=space.schema.only(read))


def tidy(draft: Catalogue) -> None:
    """Forget the columns and the categories that only retired learnwares brought."""
    space, first, generalist = draft.space, draft.space.first_columns, draft.generalist
    kept = {
        n for s in [*draft.schemas, *([generalist.schema] if generalist else [])] for n in s.names
    }
    # Reference rows came from no learnware, but a trained market's first columns came from tables.
    if space.roles.target is None or not kept & set(first):
        kept |= set(first)
    schema, learnwares = space.schema.only(kept), draft.learnwares()
    brought = [c for c in schema.columns if isinstance(c, Category) and c.name not in first]
    in_use = {column.name: _values_in_use(column, learnwares) for column in brought}

    def tidied(own: Schema) -> Schema:
        columns = [c for c in own.columns if isinstance(c, Category) and c.name in in_use]
        return own.recoded({c.name: c.naming_only(in_use[c.name]) for c in columns})

    draft.space = replace(
        space, schema=tidied(schema), first_columns=tuple(n for n in first if n in kept)
    )
    schemas = {own.key: tidied(own) for own in draft.schemas}
    for learnware in learnwares:
        if (own := schemas[learnware.schema.key]).key != learnware.schema.key:
            spec = replace(learnware.spec, fingerprint=own.fingerprint, trained_on=None)
            draft.recode(
                replace(learnware, schema=own, spec_page=Page(spec, learnware.spec_page.key))
            )
    pages = {}
    for page in draft.generalist_pages:
        if (own := tidied(page.content.schema)) is not page.content.schema:
            pages[page] = Page(replace(page.content, schema=own))
    draft.generalist_page = draft.generalist_page and pages.get(
        draft.generalist_page, draft.generalist_page
    )
    for site in [site for site in draft.sites.values() if site.partner in pages]:
        draft.set_site(replace(site, partner=site.partner and pages[site.partner]))


def _values_in_use(column: Category, learnwares: Sequence[Learnware]) -> set[Hashable]:
    """The column's values that some model knows. Without `inputs`, it knows all in its schema."""
    known: set[Hashable] = set()
    for learnware in (each for each in learnwares if column.name in each.schema.names):
        try:
            inputs = getattr(innermost(learnware.model), "inputs", None)
        except ModelError:  # an untrusted pickle
            inputs = None
        for each in learnware.schema.columns if inputs is None else inputs:
            known.update(getattr(each, "values", ()) if each.name == column.name else ())
    return {*known, *matches(list(known), column.values).values()}

"""Taking sites' offers into a market. A market of such sites follows from their offers alone."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from .._catalog import (
    Catalogue,
    Learnware,
    Offer,
    Origin,
    Page,
    Site,
    Space,
    key_of,
    put_off_clustering,
)
from .._data import (
    Column,
    Quantity,
    Roles,
    Schema,
    family_of,
    fold,
    likely_renamings,
    matches,
    plain_text,
    present_columns,
)
from .._model import Network, Recoded, Trained
from .._util import warn
from ..core import RKME
from .common_space import carried, common_space
from .distilling import schedule


def as_site(offer: Offer, catalogue: Catalogue) -> tuple[Site, list[Learnware]]:
    """The offer, checked against the market and in its spelling, but still in its own space."""
    name, origin, space = catalogue.site_name(offer.site), offer.origin, catalogue.space
    _check_question(name, origin.space, space)
    if origin.space.min_rows != space.min_rows:
        rules = f"{origin.space.min_rows}, and the market has {space.min_rows}"
        warn("other-rule", f"The file of {name!r} was made with a min_rows of {rules}.", site=name)
    theirs = _read_by_others(catalogue, name)
    schema = _in_markets_spelling(origin.space.schema, theirs, name)
    spelled = dict(zip(origin.space.schema.names, schema.names, strict=True))
    codes = tuple(spelled[column] for column in origin.codes)
    origin = replace(origin, space=replace(origin.space, schema=schema), codes=codes)
    _check_kinds(name, origin, catalogue, theirs)
    _warn_of_other_ranges(name, schema, theirs)
    _warn_of_read_groups(name, origin.space, theirs, space.roles)
    own_labels = next(iter(offer.models.values())).model.labels
    labels = _respelled(own_labels, catalogue.labels, name)
    learnwares = [
        Learnware.of(
            f"{name}/{kind}",
            schema,
            Recoded(replace(tested.model, labels=labels), schema),
            origin.spec,
            own_loss=tested.loss,
            site=name,
        )
        for kind, tested in offer.models.items()
    ]
    names = tuple(each.name for each in learnwares)
    return Site(name, names, origin=Page(origin), course=offer.course), learnwares


def in_space(space: Space, origin: Origin, learnwares: Iterable[Learnware]) -> list[Learnware]:
    """A contributor's learnwares, with their specification on the scale of this market."""
    source = origin.space.schema
    schema = space.covering(source).schema.only(source.names)
    return _with_spec(learnwares, schema, carried(origin.spec, source, schema, space.gamma))


def without_rare_class(
    origin: Origin, learnwares: Iterable[Learnware], markets: Sequence[Any]
) -> list[Learnware]:
    """A contributor's learnwares, which name a rare class only if their market has just two.

    A site that has two classes cannot know how many its market will have. If that has more, the
    site's models give way to one that always says the commoner class.
    """
    own = list(learnwares)
    if (
        origin.only_common_class is None
        or len(own[0].labels) < 2
        or len({*markets, *own[0].labels}) <= 2
    ):
        return own
    warn(
        "rare-classes",
        f"The market has over two classes, so it may not name the rarer class of {own[0].site!r}, "
        "which too few people have. That site's models now always predict its other class.",
    )
    labels = (own[0].labels[origin.only_common_class],)
    always = Network([(np.zeros((origin.space.schema.width, 1)), np.zeros(1))], classify=True)
    model = Recoded(Trained.around(always, labels=labels), origin.space.schema)
    return [replace(each, model_page=Page(model), labels=labels) for each in own]


def rescale(draft: Catalogue) -> None:
    """Derive a merged market's space from its present sites. All that rests on it is then due.

    So a site that has left shows in no scale, and the order in which sites came does not matter.
    """
    origins = {name: site.origin.content for name, site in draft.sites.items() if site.origin}
    space, learnwares = common_space(origins), draft.learnwares()
    moved = []
    for name, origin in origins.items():
        own = without_rare_class(
            origin, (draft[n] for n in draft.sites[name].learnwares), draft.labels
        )
        moved += in_space(space, origin, own)
    for each in (each for each in learnwares if each.site is None):
        brought = [c for c in each.schema.columns if c.name not in space.schema.names]
        space = replace(space, schema=space.schema.grown(brought))
        schema = space.schema.only(each.schema.names)
        moved += _with_spec([each], schema, carried(each.spec, each.schema, schema, space.gamma))
    for learnware in moved:
        draft.recode(learnware)
    draft.space, draft.generalist_page, draft.cache = space, None, {}
    draft.site_page = Page(dict(sorted(draft.sites.items())))
    put_off_clustering(draft)
    schedule(draft, at_once=True)


def _with_spec(learnwares: Iterable[Learnware], schema: Schema, spec: RKME) -> list[Learnware]:
    page = Page(spec, key_of(spec))
    return [replace(each, schema=schema, spec_page=page) for each in learnwares]


def _check_question(name: str, own: Space, markets: Space) -> None:
    """Refuse a site whose models answer another question than the market's."""
    compared = {
        "target": (own.roles.target, markets.roles.target),
        "task": (own.task, markets.task),
        "exposure": (own.roles.exposure, markets.roles.exposure),
    }
    for what, (ours, theirs) in compared.items():
        if fold(ours) != fold(theirs):
            raise ValueError(
                f"The {what} of the site {name!r} is {ours!r}, but the market's is {theirs!r}."
            )
    own_roles, markets_roles = own.roles, markets.roles
    if (
        own_roles.time is not None
        and fold(own_roles.time) == fold(markets_roles.time)
        and own_roles.time_is_date != markets_roles.time_is_date
    ):
        raise ValueError(
            f"The time {own_roles.time!r} holds dates at one of {name!r} and the market, and "
            "numbers at the other."
        )


def _read_by_others(catalogue: Catalogue, name: str) -> Schema:
    """The market's columns, less any that it would lose if this site left."""
    if not len(catalogue) or (name in catalogue.sites and catalogue.is_merged):
        others = [each for each in catalogue.learnwares() if each.site != name]
        return catalogue.space.schema.only({n for each in others for n in each.schema.names})
    return catalogue.space.schema


def _in_markets_spelling(own: Schema, markets: Schema, name: str) -> Schema:
    matched = present_columns(markets.names, own.names, f"The site {name!r}")
    new = [column for column in own.names if column not in matched.values()]
    if pairs := likely_renamings(new, [n for n in markets.names if n not in matched]):
        warn(
            "renamed-columns",
            f"The site {name!r} brings the new columns {new}. If some are the market's under other "
            f"names, the site should rename them and contribute again: perhaps {pairs}.",
            perhaps=pairs,
        )
    return own.renamed({spelled: theirs for theirs, spelled in matched.items()})


def _check_kinds(name: str, origin: Origin, catalogue: Catalogue, markets: Schema) -> None:
    """Refuse a column that holds something else here than in the market. Codes suit any numbers."""
    others = [(markets, tuple[Hashable, ...]())]
    if catalogue.is_merged:  # its own coding of codes depends on which sites it has so far
        origins = [
            s.origin.content for s in catalogue.sites.values() if s.origin and s.name != name
        ]
        read = {column for other in origins for column in other.space.schema.names}
        others = [(markets.only(set(markets.names) - read), ())]
        others += [(other.space.schema, other.codes) for other in origins]
    for column, (schema, codes) in product(origin.space.schema.columns, others):
        if (other := schema.by_name.get(column.name)) is None:
            continue
        ours, theirs = _holds(column, origin.codes), _holds(other, codes)
        if not set(ours) & set(theirs) and not getattr(other, "was_never_filled", False):
            raise ValueError(
                f"The column {column.name!r} holds {ours[0]} at the site {name!r}, but "
                f"{theirs[0]} in the market. Make them alike, or ignore that column."
            )


def _holds(column: Column, codes: Collection[Hashable]) -> list[str]:
    if getattr(column, "embedder", None):
        return ["embeddings"]
    values = getattr(column, "values", ())
    are_codes = column.name in codes or (values and all(plain_text(v).isdecimal() for v in values))
    return ["numbers", "text"] if are_codes else [family_of(column)]


def _warn_of_read_groups(name: str, own: Space, markets: Schema, roles: Roles) -> None:
    for groups, schema in ((roles.groups, own.schema), (own.roles.groups, markets)):
        if groups is not None and present_columns([groups], schema.names, name):
            warn(
                "groups-as-feature",
                f"The site {name!r} and the market disagree on {groups!r}: for one it says whose "
                "each row is, and the other's models read it. A site that reads it has counted "
                "each row as a person, and should contribute again with that column as its groups.",
                column=groups,
            )


def _warn_of_other_ranges(name: str, own: Schema, markets: Schema) -> None:
    for column in own.columns:
        other = markets.by_name.get(column.name)
        if isinstance(column, Quantity) and isinstance(other, Quantity) and column.kind == "number":
            (low, high), (least, most) = column.limits, other.limits
            if low < high and least < most and (high < least or most < low):
                warn(
                    "other-range",
                    f"The column {column.name!r} runs from about {low:.4g} to {high:.4g} at "
                    f"{name!r}, but from {least:.4g} to {most:.4g} in the market. Check its "
                    "meaning and unit.",
                    column=column.name,
                )


def _respelled(labels: tuple[Any, ...], markets: Sequence[Any], name: str) -> tuple[Any, ...]:
    changes = matches(labels, [label for label in markets if label not in labels])
    respelled = tuple(changes.get(label, label) for label in labels)
    if markets and not set(respelled) & set(markets):
        warn(
            "unknown-classes",
            f"The market knows none of the classes of {name!r}: the site has {list(labels)}, and "
            f"the market {list(markets)}. If these mean the same, spell them alike.",
        )
    return respelled if len(set(respelled)) == len(labels) else labels

"""Making our changes again on top of another writer's version. A clash is refused by its name."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from .._catalog import Catalogue, Clustering, Learnware, Page, Site, recluster
from .._data import Dataset, family_of, other_units, present_columns, warn_of
from .._model import External, Scaled
from .._train import add, join, renew, rescale, retire, warn_of_losses, warn_of_renamings
from .._util import warn


@dataclass(frozen=True)
class Base:
    """The state that both writers started from: the numbers of arrivals and of our departures.

    `clustering` has the settings of any `recluster` that we called since.
    """

    arrivals: int
    departures: int
    clustering: Clustering | None = None

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Base":
        return cls(catalogue.arrivals, len(catalogue.departures))


def merge(ours: Catalogue, base: Base, theirs: Catalogue, unnamed: Collection[int]) -> Catalogue:
    """Their catalogue with our changes. `unnamed` are our arrivals that may get another name."""
    draft = theirs.copy()
    gone = [each for each in ours.departures[base.departures :] if each[1] < base.arrivals]
    added = [each for each in ours.changed.values() if each and each.arrival >= base.arrivals]
    added.sort(key=lambda learnware: learnware.arrival)
    joined = {each.site: ours.sites[each.site] for each in added if each.site is not None}
    for name in joined:
        _check_site(name, any(site == name for *_, site in gone), draft, base)
    _share_embedders(ours, draft)

    renewed = {each.name for each in added if each.site is None and each.arrival not in unnamed}
    withdrawn = {site for site, at in ours.withdrawals if at > base.departures}
    for name, arrival, site in gone:
        is_unchanged = name in draft and draft.look_up(name).arrival == arrival
        if site in joined and site not in withdrawn:
            continue  # the site was replaced, and so keeps what was learned from it
        if name in renewed and not is_unchanged:
            _refuse(
                f"has retired or replaced the learnware {name!r}, which you replaced", "add yours"
            )
        if is_unchanged:
            lost = retire(draft, name, is_replaced=name in renewed)
            warn_of_losses(name, [] if site in withdrawn else lost)  # that was said at the time
        elif name in draft and site not in joined:
            message = f"Another writer has replaced {name!r}, which you retired. Theirs stays."
            warn("merge", message, learnware=name)

    untouched = set(joined)
    if joined:  # only a site that joins needs this, and it reads every site's part of the index
        untouched |= {name for name in draft.sites if not _has_changed(name, draft, base)}
    for learnware in added:
        if learnware.site is None:
            add(draft, _reconciled(_with_free_name(learnware, draft, unnamed), draft))
        elif (own := joined.pop(learnware.site, None)) is not None:
            own = _with_valid_partner(own, draft, untouched)
            _join(own, [each for each in added if each.site == own.name], draft)
    if added and draft.is_merged:  # our learnwares are on the scale of the sites that we knew
        rescale(draft)
    if base.clustering is not None:
        recluster(draft, base.clustering)
        renew(draft)
    return draft


def _refuse(what: str, step: str) -> NoReturn:
    raise FileExistsError(
        f"Another writer {what}, so nothing was saved. Open the market again, and {step} if you "
        "still want to."
    )


def _check_site(name: str, was_there: bool, theirs: Catalogue, base: Base) -> None:
    """Refuse a site that we added or replaced, if they have added, replaced or retired it too."""
    if name not in theirs.sites:
        if was_there:
            _refuse(f"has retired the site {name!r}, which you replaced", "add it")
    elif _has_changed(name, theirs, base):
        _refuse(f"has saved a site named {name!r}", "add yours with replace=True")


def _has_changed(site: str, theirs: Catalogue, base: Base) -> bool:
    names = theirs.sites[site].learnwares
    return any(theirs.look_up(name).arrival >= base.arrivals for name in names)


def _with_valid_partner(site: Site, draft: Catalogue, untouched: Collection[str]) -> Site:
    """The site, without its partner if one of that model's sources may have withdrawn since."""
    held = {page.key for page in draft.generalist_pages if page.key}
    if site.partner is None or site.partner.key in held:
        return site
    teachers = site.partner.content.teachers.items()
    if all(name in draft if own is None else own in untouched for name, own in teachers):
        return site
    return site.without_partner()


def _join(site: Site, learnwares: list[Learnware], draft: Catalogue) -> None:
    try:
        join(draft, site, [_reconciled(each, draft) for each in learnwares])
    except ValueError as error:
        raise FileExistsError(
            f"Nothing was saved, after another writer's changes. {error}"
        ) from error


def _with_free_name(learnware: Learnware, draft: Catalogue, unnamed: Collection[int]) -> Learnware:
    if (name := learnware.name) not in draft:
        return learnware
    if learnware.arrival not in unnamed:
        raise FileExistsError(
            f"Another writer has saved a learnware named {name!r}, so nothing was saved. "
            "Retire yours, add it under another name, and save again."
        )
    free = draft.free_name()
    warn("merge", f"Another writer took the name {name!r}; yours is now {free!r}.", learnware=free)
    return replace(learnware, name=free)


def _reconciled(learnware: Learnware, draft: Catalogue) -> Learnware:
    """The learnware with their spelling of any column that both writers have brought."""
    own, markets = learnware.schema, draft.space.schema
    if not own.named or own.key in draft.schema_counts:
        return learnware
    matched = present_columns(markets.names, own.names, f"The learnware {learnware.name!r}")
    new = [name for name in own.names if name not in matched.values()]
    warn_of_renamings(learnware.name, new, [name for name in markets.names if name not in matched])
    if names := {ours: name for name, ours in matched.items() if ours != name}:
        own = own.renamed(names)
        spec = Page(replace(learnware.spec, fingerprint=own.fingerprint), learnware.spec_page.key)
        model = Page(_renamed(learnware.model, names))
        learnware = replace(learnware, schema=own, model_page=model, spec_page=spec)
    for column in own.columns:
        if family_of(column) != family_of(markets.by_name.get(column.name, column)):
            raise FileExistsError(
                f"Another writer has saved columns that differ from those of {learnware.name!r}, "
                f"so nothing was saved. The column {column.name!r} holds another kind of value."
            )
    warn_of(other_units(Dataset.near(own, learnware.spec.points).coded_as(markets.only(matched))))
    return learnware


def _renamed(model: Any, names: Mapping[Hashable, Hashable]) -> Any:
    if isinstance(model, Scaled):
        return replace(model, model=_renamed(model.model, names))
    if not isinstance(model, External) or model.inputs is None:
        return model
    return replace(
        model, inputs=tuple(replace(i, name=names.get(i.name, i.name)) for i in model.inputs)
    )


def _share_embedders(ours: Catalogue, draft: Catalogue) -> None:
    """Give their embedded columns our functions, which are not saved."""
    embedders = {c.signature: c.embedder for c in ours.space.schema.content_columns if c.embedder}
    for column in draft.space.schema.content_columns:
        if column.embedder is not None and column.signature in embedders:
            vars(column.embedder).update(vars(embedders[column.signature]))

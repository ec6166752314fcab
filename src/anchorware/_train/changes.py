"""Adding, replacing and retiring. Each edits a draft of a catalogue, which the caller then adopts.

What was learned from a site's rows stays for as long as that site does.
"""

from collections.abc import Sequence
from dataclasses import replace

from .._catalog import Catalogue, Learnware, Offer, Page, Site, insert, take_out
from .._model import Generalist
from .._util import warn
from .consortium import as_site, in_space, rescale, without_rare_class
from .distilling import schedule
from .priors import LEAST_SITES
from .profiles import without_a_learnware
from .tidying import space_in_use


def add(draft: Catalogue, learnware: Learnware) -> list[str]:
    """Add a submitted learnware, in place of any of its name. The result is as for `retire`."""
    lost = retire(draft, learnware.name, is_replaced=True) if learnware.name in draft else []
    draft.space = space_in_use(draft)
    if insert(draft, learnware):
        schedule(draft)
    return lost


def join(draft: Catalogue, site: Site, learnwares: Sequence[Learnware]) -> None:
    """Add a site with its learnwares, in place of any site of its name."""
    former = draft.sites.get(site.name, Site(site.name)).learnwares
    if taken := [name for name in site.learnwares if name in draft and name not in former]:
        raise ValueError(
            f"The market already has the learnwares {taken}, which were added by `add`. The "
            "site's models need those names, so retire them first."
        )
    if site.origin and all(own.origin for own in draft.sites.values() if own.name != site.name):
        for name in former:
            draft.remove(draft.look_up(name).name)
        for learnware in learnwares:
            draft.put(learnware)
        draft.set_site(site)
        return rescale(draft)
    for name in former:
        take_out(draft, name)
    draft.space = space_in_use(draft)
    if site.origin:
        learnwares = without_rare_class(origin := site.origin.content, learnwares, draft.labels)
        learnwares = in_space(draft.space, origin, learnwares)
    for learnware in learnwares:
        insert(draft, learnware)
    draft.set_site(site)
    generalist = draft.generalist
    has_prior = generalist is not None and generalist.prior is not None
    schedule(draft, at_once=not has_prior and len(draft.sites) >= LEAST_SITES)


def accept(draft: Catalogue, offer: Offer, even_if_older: bool = False) -> None:
    """Add a site that contributed a file, in place of any earlier file of that site."""
    site, learnwares = as_site(offer, draft)
    present = draft.sites.get(site.name, Site(site.name)).origin
    if present and present.content.made > offer.origin.made and not even_if_older:
        message = f"The market has a newer contribution of {site.name!r}, so it keeps that one."
        return warn("older-contribution", message, site=site.name)
    join(draft, site, learnwares)


def merged(offers: Sequence[Offer]) -> Catalogue:
    """The contents of a market of these sites, in which each site has its newest offer."""
    ordered = sorted(offers, key=lambda offer: (offer.site, offer.origin.made))
    catalogue = Catalogue(offers[0].origin.space)
    for offer in ordered:
        accept(catalogue, offer)
    return catalogue


def withdraw(draft: Catalogue, site: str) -> list[str]:
    """Remove a site with all its learnwares. The result is as for `retire`."""
    return [lost for name in draft.sites[site].learnwares for lost in retire(draft, name)]


def retire(draft: Catalogue, name: str, is_replaced: bool = False) -> list[str]:
    """Remove a learnware. If its owner has no other, remove all that has learned from that owner.

    Returns a phrase for each thing that was lost and cannot be distilled again.
    """
    learnware = draft.look_up(name)
    site = None if learnware.site is None else draft.sites[learnware.site]
    before = [] if site is None else [draft.look_up(own) for own in site.learnwares]
    if site is not None and draft.is_merged and len(draft.sites) == len(before) == 1:
        raise ValueError(
            f"{site.name!r} is the market's only site, and its columns and scales are all that "
            "site's. Delete the market instead."
        )
    take_out(draft, name)
    generalist = draft.generalist
    if generalist is not None and not generalist.pooled and name in generalist.teachers:
        _set_generalist(draft, None)  # the model may be retired for being wrong
    if site is None or site.name not in draft.sites:
        return [] if site is None and is_replaced else _withdraw(draft, learnware)
    if site.profile is not None:
        after = [each for each in before if each is not learnware]
        profile = without_a_learnware(site.profile, before, after)
        draft.set_site(replace(draft.sites[site.name], profile=profile))
    return []


def warn_of_losses(name: str, lost: list[str]) -> None:
    """Say what `retire` or `add` has removed along with the learnware of this name."""
    if lost:
        warn(
            "withdrawn",
            f"The market has removed all that had learned from the rows behind {name!r}: "
            f"{', and '.join(lost)}. Other sites keep their own learnwares, and the next save or "
            "recluster distils a generalist from those.",
            learnware=name,
        )


def _has_taught(learnware: Learnware, generalist: Generalist) -> bool:
    """Whether the generalist has learned from this learnware's site or, with none, from it."""
    if learnware.site is None:
        return generalist.teachers.get(learnware.name, "") is None
    return learnware.site in generalist.sites


def _withdraw(draft: Catalogue, last: Learnware) -> list[str]:
    """Remove the generalist and the partners that have learned from the owner of this learnware."""
    if last.site is not None:
        draft.withdrawals += ((last.site, len(draft.departures)),)
        if draft.is_merged:
            rescale(draft)
            return []
    kept: dict[Page[Generalist], Page[Generalist] | None] = {}
    for page in draft.generalist_pages:
        generalist, prior = page.content, page.content.prior
        kept[page] = None if _has_taught(last, generalist) else page
        if kept[page] and generalist.pooled and prior and not prior.from_rows:
            # Any learnware may have taught this prior, and it can be learned again.
            kept[page] = Page(replace(generalist, prior=None, within=None))
    lost, alone = [], []
    if (own := draft.generalist_page) is not None and kept[own] is not own:
        lost += ["the pooled generalist and its prior"] * (own.content.pooled and not kept[own])
        _set_generalist(draft, kept[own])
    for site in list(draft.sites.values()):
        if site.partner is not None and (partner := kept[site.partner]) is not site.partner:
            draft.set_site(replace(site, partner=partner) if partner else site.without_partner())
            alone += [site.name] * (partner is None)
    return lost + [f"the shared model that helped to predict the sites {alone}"] * bool(alone)


def _set_generalist(draft: Catalogue, page: Page[Generalist] | None) -> None:
    draft.generalist_page, draft.upkeep = page, replace(draft.upkeep, taught=0, due=0)

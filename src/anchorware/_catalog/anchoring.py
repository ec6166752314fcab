"""Keeping the tree of anchors current: clustering, and inserting or taking out one learnware."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

from .._util import one_thread
from ..core import anchors
from .catalogue import Catalogue
from .clustering import MOST_PAIRED, Clustering, grow_tree
from .entries import Learnware
from .pages import Node
from .pairs import Divergences

# Comparing all pairs takes quadratic time, which is too long a wait in an upload to a large market.
_MOST_PAIRED_IN_AN_UPLOAD = 200


def recluster(
    catalogue: Catalogue, settings: Clustering | None = None, most_paired: int | None = None
) -> None:
    """Build a new tree of anchors. Above `most_paired` learnwares, PAM sees only samples."""
    settings = settings or catalogue.upkeep.settings
    catalogue.upkeep = replace(catalogue.upkeep, settings=settings, uploads_left=0)
    if not len(catalogue):
        return
    names, terms, seed = catalogue.names(), Divergences(catalogue).terms, catalogue.space.seed
    with one_thread():
        root, U, widest = grow_tree(
            names,
            terms,
            lambda name: catalogue[name].spec,
            settings,
            seed,
            most_paired or MOST_PAIRED,
        )
    catalogue.plant(root)
    catalogue.upkeep = replace(
        catalogue.upkeep,
        U=U,
        join_within=widest if settings.join_within is None else settings.join_within,
        uploads_left=settings.every or len(catalogue) // 4,
    )


def insert(catalogue: Catalogue, learnware: Learnware) -> bool:
    """Add a learnware by Algorithm 1 or, if that is due, by reclustering. True if the latter."""
    catalogue.put(learnware)
    upkeep, name = catalogue.upkeep, learnware.name
    if upkeep.uploads_left <= 1 or not catalogue.root.children:
        recluster(catalogue, most_paired=_MOST_PAIRED_IN_AN_UPLOAD)
        return True
    pairs = Divergences(catalogue)
    with one_thread():
        least = partial(pairs.least, U=upkeep.U)
        path = anchors.insert(catalogue.root, name, least, pairs.distances, upkeep.join_within)
    catalogue.place(name, path)
    catalogue.upkeep = replace(upkeep, uploads_left=upkeep.uploads_left - 1)
    return False


def take_out(catalogue: Catalogue, name: str) -> None:
    """Remove a learnware. Only the nodes above it change, even if it was their anchor."""
    learnware, path, pairs = catalogue.look_up(name), catalogue.path(name), Divergences(catalogue)
    del path[-1].page.edit().members[name]
    for parent, node in reversed(list(pairwise(path))):
        siblings = parent.page.edit().children
        if not node.members and not node.children:
            siblings.remove(node)
        elif node.anchor == name:
            _succeed(node, pairs)
    catalogue.remove(name)
    pairs.forget(learnware)


def _succeed(node: Node, pairs: Divergences) -> None:
    """Replace a node's anchor with a leaf's next member, or the most central child's anchor."""
    if node.members:
        members = list(node.members)
        offsets = pairs.distances(members[:1], members)[0]
        node.members.update(zip(members, offsets.tolist(), strict=True))
        node.anchor, node.radius = members[0], float(offsets.max())
    else:
        anchors = [child.anchor for child in node.children]
        distances = pairs.distances(anchors, anchors)
        central = distances.sum(axis=1).argmin()
        reach = distances[central] + [child.radius for child in node.children]
        node.anchor, node.radius = anchors[central], float(reach.max())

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
# A market of up to this many learnwares is often searched without its anchors. So it computes no
# divergence until something reads them, or it is saved.
SMALL = 100


def recluster(
    catalogue: Catalogue, settings: Clustering | None = None, most_paired: int | None = None
) -> None:
    """Build a new tree of anchors. Above `most_paired` learnwares, PAM sees only samples."""
    settings, names = settings or catalogue.upkeep.settings, catalogue.names()
    uploads_left = (settings.every or len(names) // 4) * bool(names)
    catalogue.upkeep = replace(catalogue.upkeep, settings=settings, uploads_left=uploads_left)
    if len(names) > SMALL:
        _cluster(catalogue, names, most_paired or MOST_PAIRED)
    elif names:
        put_off_clustering(catalogue)


def put_off_clustering(catalogue: Catalogue) -> None:
    """Put all learnwares in one cluster, until `find_anchors` is called."""
    catalogue.plant(Node.of_clusters([catalogue.names()]))
    catalogue.to_cluster = catalogue.arrivals


def insert(catalogue: Catalogue, learnware: Learnware) -> bool:
    """Add a learnware by Algorithm 1 or, if that is due, by reclustering. True if the latter."""
    is_due = catalogue.upkeep.uploads_left <= 1 or not catalogue.root.children
    if len(catalogue) >= SMALL and not is_due:
        find_anchors(catalogue)
    catalogue.put(learnware)
    if is_due:
        recluster(catalogue, most_paired=_MOST_PAIRED_IN_AN_UPLOAD)
        return True
    if catalogue.to_cluster is None:
        _join_nearest(catalogue, learnware.name)
    else:
        catalogue.place(learnware.name, path := [catalogue.root, *catalogue.root.children])
        path[-1].members[learnware.name] = 0.0
    catalogue.upkeep = replace(catalogue.upkeep, uploads_left=catalogue.upkeep.uploads_left - 1)
    return False


def find_anchors(catalogue: Catalogue) -> None:
    """Do the clustering and the insertions that a small market has put off."""
    if (n_first := catalogue.to_cluster) is None or not (names := catalogue.names()):
        return
    first = [name for name in names if catalogue[name].arrival < n_first] or names
    _cluster(catalogue, first, MOST_PAIRED)
    for name in names[len(first) :]:
        _join_nearest(catalogue, name)


def _cluster(catalogue: Catalogue, names: list[str], most_paired: int) -> None:
    settings, terms = catalogue.upkeep.settings, Divergences(catalogue).terms
    with one_thread():
        root, U, widest = grow_tree(
            names,
            terms,
            lambda name: catalogue[name].spec,
            settings,
            catalogue.space.seed,
            most_paired,
        )
    catalogue.plant(root)
    join_within = widest if settings.join_within is None else settings.join_within
    catalogue.upkeep = replace(catalogue.upkeep, U=U, join_within=join_within)


def _join_nearest(catalogue: Catalogue, name: str) -> None:
    pairs, upkeep = Divergences(catalogue), catalogue.upkeep
    with one_thread():
        least = partial(pairs.least, U=upkeep.U)
        path = anchors.insert(catalogue.root, name, least, pairs.distances, upkeep.join_within)
    catalogue.place(name, path)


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

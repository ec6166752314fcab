"""The submitting stage of Algorithm 1: clusters by PAM (Eq. 6), kept current as uploads come."""

from dataclasses import dataclass

import numpy as np

from ._arrays import Array
from ._divergence import Divergences, balance
from ._store import Node


def pam(divergence: Array, n_clusters: int) -> tuple[Array, Array]:
    """Medoids that locally minimise Eq. 6, and each item's position among them."""
    import kmedoids

    # Identical items cannot head different clusters.
    n_distinct = int((~np.tril(divergence == 0, -1).any(axis=1)).sum())
    if min(n_clusters, n_distinct) == 1:
        medoids = np.array([divergence.sum(axis=0).argmin()])
    else:
        best = kmedoids.fastpam1(
            np.ascontiguousarray(divergence), min(n_clusters, n_distinct), 1000, init="build"
        )
        medoids = np.unique(best.medoids.astype(int))
    clusters = divergence[:, medoids].argmin(axis=1)
    clusters[medoids] = np.arange(len(medoids))
    return medoids, clusters


@dataclass(frozen=True)
class Clustering:
    """How to cluster; see `Market.recluster`. None stands for a value taken from the data."""

    n_anchors: int | None = None
    levels: int = 1
    U: float | None = None
    join_within: float | None = None
    every: int | None = None


class AnchorKeeper:
    """Maintains the tree of anchors in a store."""

    def __init__(self, divergences: Divergences) -> None:
        self.divergences, self.store = divergences, divergences.store
        self.settings = Clustering()
        self.U, self.join_within = 1.0, 0.0
        self._uploads_left = 0

    def recluster(self) -> None:
        names, settings = list(self.store.entries), self.settings
        if not names:
            self.store.root, self._uploads_left = Node(), 0
            return
        distance, disagreement = self.divergences.terms(names, names)
        U = balance(disagreement, distance) if settings.U is None else settings.U
        divergence = U * distance + disagreement
        if divergence.max() > 0:  # so that the target's unit cannot break ties
            unit = divergence.max()
            divergence = (divergence / unit).round(10)
        else:
            unit = 1.0
        branching = settings.n_anchors or round(len(names) ** (1 / (settings.levels + 1)))
        widest = 0.0

        def split(items: Array, levels: int) -> list[Node]:
            nonlocal widest
            medoids, clusters = pam(divergence[np.ix_(items, items)], branching)
            nodes = []
            for cluster, anchor in enumerate(items[medoids]):
                inside = items[clusters == cluster]
                node = Node(names[anchor], float(distance[anchor, inside].max()))
                if levels > 1 and len(inside) > branching:
                    node.children = split(inside, levels - 1)
                else:
                    inside = inside[np.argsort(divergence[anchor, inside], kind="stable")]
                    node.members = {names[i]: float(distance[anchor, i]) for i in inside}
                    widest = max(widest, float(divergence[anchor, inside].max()) * unit)
                nodes.append(node)
            return nodes

        self.store.root = Node(children=split(np.arange(len(names)), settings.levels))
        self.U = U
        self.join_within = widest if settings.join_within is None else settings.join_within
        self._uploads_left = settings.every or len(names) // 4

    def insert(self, name: str) -> None:
        """Walk down to the nearest leaf, then join it or found a cluster beside it."""
        if self._uploads_left <= 1:
            self.recluster()
            return
        path, nearest = [self.store.root], np.inf
        while children := path[-1].children:
            found = self.divergences.between([name], [c.anchor for c in children], self.U)[0]
            path.append(children[found.argmin()])
            nearest = found.min()
        if nearest > self.join_within:
            path[-1] = Node(name)
            path[-2].children.append(path[-1])
        offsets = self.divergences.distances([name], [node.anchor for node in path[1:]])[0]
        for node, offset in zip(path[1:], offsets, strict=True):
            node.radius = max(node.radius, float(offset))
        path[-1].members[name] = float(offsets[-1])
        self._uploads_left -= 1

    def remove(self, name: str) -> None:
        self.store.remove(name)
        self.divergences.forget(name)
        if name in self.store.root.anchors():
            self.recluster()
        else:
            for leaf in self.store.root.leaves():
                leaf.members.pop(name, None)

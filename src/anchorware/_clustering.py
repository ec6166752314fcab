"""Choosing anchors afresh: PAM (Eq. 6) on all pairs or, in a large market, on samples."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from ._arrays import Array, blocks, sample_rows
from ._divergence import MOST_PAIRED, Divergences, balance
from ._store import Cluster, Node, Page

# A large market is split this many ways, again and again, until its clusters are this small.
_BRANCHING, _LARGEST_LEAF, _MOST_LEVELS = 16, 100, 12
_SAMPLE_BASE, _SAMPLE_PER_ANCHOR = 40, 5
# The default search descends by specifications, so a deep tree must keep near ones together.
_INPUTS_FIRST = 16.0


@dataclass(frozen=True)
class Clustering:
    """How to cluster; see `Market.recluster`. None stands for a value taken from the data."""

    n_anchors: int | None = None
    levels: int | None = None
    U: float | None = None
    join_within: float | None = None
    every: int | None = None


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


class Tree:
    """A new tree of anchors for all of a store's learnwares.

    `U` is the weight that it used, and `widest` the largest divergence of a member from its anchor.
    """

    def __init__(self, divergences: Divergences, settings: Clustering, seed: int) -> None:
        self._divergences, self._seed = divergences, seed
        names = np.array(divergences.store.names(), dtype=object)
        self._samples = len(names) > MOST_PAIRED
        self._open_ended = self._samples and settings.levels is None
        if self._open_ended:
            levels, self._branching = _MOST_LEVELS, settings.n_anchors or _BRANCHING
        else:
            levels = settings.levels or 1
            self._branching = settings.n_anchors or round(len(names) ** (1 / (levels + 1)))
        sample = list(names[self._sample(len(names))])
        distance, disagreement = divergences.terms(sample, sample)
        self.U = balance(disagreement, distance) if settings.U is None else settings.U
        if self._open_ended and settings.U is None:
            norms = [divergences.store.spec(name)._squared_norm for name in sample]
            # 0 if the specifications are alike, and 1 if they do not overlap.
            apart = min(float(np.median(distance) ** 2 / (2 * np.mean(norms))), 1.0)
            self.U *= _INPUTS_FIRST**apart
        self._unit = float((self.U * distance + disagreement).max()) or 1.0
        self.widest = 0.0
        self.root = Node(Page(Cluster(self._split(names, levels))))

    def _sample(self, size: int) -> Array:
        most = _SAMPLE_BASE + _SAMPLE_PER_ANCHOR * self._branching if self._samples else size
        return sample_rows(np.arange(size), most, self._seed)

    def _measure(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Distances, and divergences rounded so that the target's unit cannot break ties."""
        distance, disagreement = self._divergences.terms(list(rows), list(columns))
        return distance, ((self.U * distance + disagreement) / self._unit).round(10)

    def _assign(self, names: Array, n_clusters: int) -> tuple[Array, Array, Array, Array]:
        """The anchors; then each name's cluster, and its distance and divergence from that anchor.

        As in CLARA, PAM sees only a sample, and the rest are compared with the anchors alone.
        """
        sample = self._sample(len(names))
        distance, divergence = self._measure(names[sample], names[sample])
        medoids, found = pam(divergence, n_clusters)
        clusters, offsets, gaps = (np.zeros(len(names), kind) for kind in (int, float, float))
        to_anchor = medoids[found], np.arange(len(sample))
        clusters[sample] = found
        offsets[sample], gaps[sample] = distance[to_anchor], divergence[to_anchor]
        anchors, rest = names[sample[medoids]], np.setdiff1d(np.arange(len(names)), sample)
        for part in (rest[block] for block in blocks(len(rest))):
            distance, divergence = self._measure(names[part], anchors)
            clusters[part], gaps[part] = divergence.argmin(axis=1), divergence.min(axis=1)
            offsets[part] = distance[np.arange(len(part)), clusters[part]]
        return anchors, clusters, offsets, gaps

    def _split(self, names: Array, levels: int) -> list[Node]:
        n_clusters, largest_leaf = self._branching, self._branching
        if self._open_ended:
            n_clusters = min(n_clusters, ceil(2 * len(names) / _LARGEST_LEAF))
            largest_leaf = _LARGEST_LEAF
        anchors, clusters, offsets, gaps = self._assign(names, n_clusters)
        nodes = []
        for number, anchor in enumerate(anchors):
            inside = np.flatnonzero(clusters == number)
            if levels > 1 and largest_leaf < len(inside) < len(names):
                cluster = Cluster(children=self._split(names[inside], levels - 1))
            else:
                inside = inside[np.argsort(gaps[inside], kind="stable")]
                cluster = Cluster(members={names[i]: float(offsets[i]) for i in inside})
                self.widest = max(self.widest, float(gaps[inside].max()) * self._unit)
            nodes.append(Node(Page(cluster), anchor, float(offsets[inside].max()), number))
        return nodes

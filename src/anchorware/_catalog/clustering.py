"""How a market grows its tree of anchors: from all pairs or, if it is large, from samples."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np

from .._util import Array, blocks, sample_rows
from ..core import RKME
from ..core.anchors import grow, pam
from ..core.divergences import Terms, balance
from .pages import Node

# Up to this size a market compares all pairs, and computes each only once.
MOST_PAIRED = 2000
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


def grow_tree(
    names: list[str],
    terms: Terms,
    spec_of: Callable[[str], RKME],
    settings: Clustering,
    seed: int,
    most_paired: int,
) -> tuple[Node, float, float]:
    """A new tree of anchors, the U of Eq. 5, and the widest divergence from an anchor."""
    shape = _Shape.of(len(names), settings, most_paired)
    sample = [names[at] for at in shape.sample(len(names), seed)]
    distance, disagreement = terms.between(sample, sample)
    U = balance(distance, disagreement) if settings.U is None else settings.U
    if shape.open_ended and settings.U is None:
        norms = [spec.inner(spec) for spec in map(spec_of, sample)]
        # 0 if the specifications are alike, and 1 if they do not overlap.
        apart = min(float(np.median(distance) ** 2 / (2 * np.mean(norms))), 1.0)
        U *= _INPUTS_FIRST**apart
    root, choose = Node.empty(), partial(_choose_anchors, terms, U, shape, seed)
    return root, U, grow(root, names, choose, shape.levels, shape.largest_leaf)


def _choose_anchors(
    terms: Terms, U: float, shape: "_Shape", seed: int, names: list[str]
) -> tuple[Array, Array, Array]:
    """As CLARA does: PAM on a sample, and then the rest are compared with its anchors alone."""
    sample = shape.sample(len(names), seed)
    sampled = [names[at] for at in sample]
    among = np.array(terms.between(sampled, sampled))
    medoids = pam(U * among[0] + among[1], shape.n_clusters(len(names)))
    anchors, rest = [sampled[at] for at in medoids], np.setdiff1d(range(len(names)), sample)
    both = np.empty((2, len(names), len(medoids)))
    both[:, sample] = among[..., medoids]
    for part in (rest[block] for block in blocks(len(rest))):
        both[:, part] = terms.between([names[at] for at in part], anchors)
    return sample[medoids], both[0], U * both[0] + both[1]


@dataclass(frozen=True)
class _Shape:
    """How deep and how wide a tree grows. An open-ended one stops where its clusters are small."""

    levels: int
    branching: int
    on_samples: bool
    open_ended: bool

    @classmethod
    def of(cls, market_size: int, settings: Clustering, most_paired: int) -> "_Shape":
        if market_size > MOST_PAIRED and settings.levels is None:
            branching = settings.n_anchors or _BRANCHING
            return cls(_MOST_LEVELS, branching, on_samples=True, open_ended=True)
        levels = settings.levels or 1
        branching = settings.n_anchors or round(market_size ** (1 / (levels + 1)))
        return cls(levels, branching, on_samples=market_size > most_paired, open_ended=False)

    @property
    def largest_leaf(self) -> int:
        return _LARGEST_LEAF if self.open_ended else self.branching

    def n_clusters(self, size: int) -> int:
        if self.open_ended:
            return min(self.branching, ceil(2 * size / _LARGEST_LEAF))
        return self.branching

    def sample(self, size: int, seed: int) -> Array:
        """The positions of the learnwares that PAM clusters, which are all or a sample."""
        most = _SAMPLE_BASE + _SAMPLE_PER_ANCHOR * self.branching if self.on_samples else size
        return sample_rows(np.arange(size), most, seed)


@dataclass(frozen=True)
class Branch:
    """A cluster in `Market.tree`.

    Attributes
    ----------
    anchor : str or None
        The name of the learnware that represents the cluster; None at the root.
    children : tuple of Branch
        The clusters that it splits into; empty for a leaf.
    members : tuple of str
        The names of a leaf's learnwares, its anchor included; empty for any other cluster.
    """

    __module__ = "anchorware"  # so that a pickle names the class as users do

    anchor: str | None
    children: tuple["Branch", ...]
    members: tuple[str, ...]


def as_branch(node: Node) -> Branch:
    return Branch(node.anchor or None, tuple(map(as_branch, node.children)), tuple(node.members))

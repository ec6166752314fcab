"""What a market holds, and the tree of anchors over it: the store, divergences and clustering."""

from .anchors import AnchorKeeper, Upkeep
from .branch import Branch, as_branch
from .clustering import Clustering, pam
from .divergence import MOST_PAIRED, balance
from .generalist import renew_if_behind, renew_if_removed
from .store import Cluster, Entry, Node, Page, Route, Store

__all__ = [
    "AnchorKeeper",
    "Branch",
    "Cluster",
    "Clustering",
    "Entry",
    "MOST_PAIRED",
    "Node",
    "Page",
    "Route",
    "Store",
    "Upkeep",
    "as_branch",
    "balance",
    "pam",
    "renew_if_behind",
    "renew_if_removed",
]

"""What a market holds: its sites, its learnwares and their tree of anchors. Nothing here trains."""

from .anchoring import SMALL, find_anchors, insert, recluster, take_out
from .catalogue import Catalogue, Upkeep
from .clustering import MOST_PAIRED, Branch, Clustering, as_branch
from .entries import Learnware, Profile, Site, Tags, as_tags
from .pages import Cluster, Node, Page
from .pairs import Divergences
from .space import SPEC_SIZE, Space, sorted_rows

"""What a market holds: its sites, its learnwares and their tree of anchors. Nothing here trains."""

from .anchoring import SMALL, find_anchors, insert, put_off_clustering, recluster, take_out
from .catalogue import Catalogue, Upkeep
from .clustering import MOST_PAIRED, Branch, Clustering, as_branch
from .entries import (
    Course,
    Fading,
    Learnware,
    Offer,
    Origin,
    Profile,
    Site,
    Tags,
    Tested,
    as_tags,
    key_of,
)
from .pages import Cluster, Node, Page
from .pairs import Divergences
from .space import SPEC_SIZE, Space

"""Learnwares, how a user's model is called, and the models that `Market.from_table` trains."""

from . import libraries
from .answers import answers_of, outlandish, shortfall, stand_ins
from .filling import Filler, Moments, Overlap, lifted
from .generalist import Dated, Generalist, distil, has_been_negative, pool
from .groups import (
    LEAST_ROWS,
    Plan,
    available_families,
    group_of,
    split_groups,
    split_table,
    train_all,
    train_groups,
)
from .inputs import Input
from .learnware import Learnware, Model, ModelError, Tags, trust_in
from .libraries import is_instance
from .several_tables import (
    OTHER_UNIT,
    Group,
    Table,
    encoded_groups,
    prepared_tables,
    space_of_tables,
    stacked,
    trained_on_groups,
    trained_on_tables,
)
from .space import SPEC_SIZE, Layout, Space
from .submission import in_markets_spelling
from .upload import Upload, carried_from, own_layout, specified
from .zoo import (
    FAMILIES,
    Core,
    GroupModel,
    Network,
    Trees,
    boost,
    linear_network,
    standardise_target,
    train,
)

__all__ = [
    "libraries",
    "carried_from",
    "Core",
    "Dated",
    "FAMILIES",
    "Filler",
    "Generalist",
    "GroupModel",
    "Input",
    "LEAST_ROWS",
    "Layout",
    "Learnware",
    "Model",
    "ModelError",
    "Moments",
    "Network",
    "OTHER_UNIT",
    "Overlap",
    "Plan",
    "SPEC_SIZE",
    "Space",
    "Tags",
    "Trees",
    "Upload",
    "answers_of",
    "available_families",
    "boost",
    "distil",
    "has_been_negative",
    "in_markets_spelling",
    "is_instance",
    "lifted",
    "linear_network",
    "outlandish",
    "own_layout",
    "pool",
    "prepared_tables",
    "shortfall",
    "space_of_tables",
    "specified",
    "split_groups",
    "split_table",
    "stand_ins",
    "standardise_target",
    "train",
    "train_all",
    "train_groups",
    "trained_on_tables",
    "trust_in",
    "Group",
    "Table",
    "encoded_groups",
    "stacked",
    "trained_on_groups",
    "group_of",
]

"""Learnwares, how a user's model is called, and the models that `Market.from_table` trains."""

from .answers import answers_of, outlandish, shortfall, stand_ins
from .generalist import Dated, Generalist, distil, has_been_negative, pool
from .groups import LEAST_ROWS, Plan, available_families, split_groups, split_table, train_groups
from .inputs import Input, inputs_like
from .learnware import Learnware, Model, ModelError, trust_in
from .libraries import is_instance
from .space import Space, rows_key
from .submission import in_markets_spelling, submitted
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
    "Core",
    "Dated",
    "FAMILIES",
    "Generalist",
    "GroupModel",
    "Input",
    "LEAST_ROWS",
    "Learnware",
    "Model",
    "ModelError",
    "Network",
    "Plan",
    "Space",
    "Trees",
    "answers_of",
    "available_families",
    "boost",
    "distil",
    "has_been_negative",
    "in_markets_spelling",
    "inputs_like",
    "is_instance",
    "linear_network",
    "outlandish",
    "pool",
    "rows_key",
    "shortfall",
    "split_groups",
    "split_table",
    "stand_ins",
    "standardise_target",
    "submitted",
    "train",
    "train_groups",
    "trust_in",
]

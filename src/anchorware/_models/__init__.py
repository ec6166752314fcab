"""Learnwares, how a user's model is called, and the models that `Market.from_table` trains."""

from .generalist import Dated, Generalist, distil, has_been_negative, pool
from .groups import LEAST_ROWS, Plan, available_families, split_groups, split_table, train_groups
from .learnware import Learnware, Model, ModelError, is_instance, trust_in
from .space import Space, rows_key
from .submission import submitted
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
    "LEAST_ROWS",
    "Learnware",
    "Model",
    "ModelError",
    "Network",
    "Plan",
    "Space",
    "Trees",
    "available_families",
    "boost",
    "distil",
    "has_been_negative",
    "is_instance",
    "linear_network",
    "pool",
    "rows_key",
    "split_groups",
    "split_table",
    "standardise_target",
    "submitted",
    "train",
    "train_groups",
    "trust_in",
]

"""Frames become arrays here, once: column names and kinds, the encoder, targets and losses."""

from .columns import DECIMALS, Category, Quantity
from .encoder import Encoder, Rows, as_frame, with_categories
from .names import find_columns, fold
from .targets import (
    LOSSES,
    TASKS,
    Classes,
    as_targets,
    as_vector,
    check_target,
    loss_name,
    squared,
    zero_one,
)

__all__ = [
    "Category",
    "Classes",
    "DECIMALS",
    "Encoder",
    "LOSSES",
    "Quantity",
    "Rows",
    "TASKS",
    "as_frame",
    "as_targets",
    "as_vector",
    "check_target",
    "find_columns",
    "fold",
    "loss_name",
    "squared",
    "with_categories",
    "zero_one",
]

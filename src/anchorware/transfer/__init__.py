"""Start a neural network from the weights of one trained on another table.

Needs torch, which the `torch` extra installs.
"""

from ._mapping import map_variables
from ._warm_start import SourceChoice, select_source, warm_start

__all__ = ["SourceChoice", "map_variables", "select_source", "warm_start"]

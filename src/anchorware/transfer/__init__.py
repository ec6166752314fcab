"""Start a neural network from the weights of one trained on another table (Félix et al., 2016).

Needs torch, which the `torch` extra installs.
"""

from ._mapping import map_variables
from ._warm_start import warm_start

__all__ = ["map_variables", "warm_start"]

"""Rows that one model cannot answer are served by the others."""

import numpy as np

from .._util import Array
from .gates import relative


def served(outputs: Array, log_weights: Array) -> Array:
    """Each NaN in (models, rows, columns) becomes the weighted mean of the other models' outputs.

    A mixture with these weights, of shape (models, rows), is then that of the others alone.
    """
    is_lacking = np.isnan(outputs[..., 0])
    if not is_lacking.any():
        return outputs
    weights = np.where(is_lacking, 0.0, relative(np.where(is_lacking, -np.inf, log_weights)))
    others = np.einsum("mn,mnk->nk", weights / weights.sum(axis=0), np.nan_to_num(outputs))
    return np.where(is_lacking[..., None], others, outputs)

"""Which rows are most worth labelling, by greedy reduction of the posterior variance.

With C the posterior covariance among a site's rows, a label for row j lowers the variance in row i
by C_ij^2 / (C_jj + noise_j). Each step takes the row that lowers the weighted sum of those the
most (Cohn, 1996). The step does not depend on the label itself, so all rows are chosen at once.
"""

import numpy as np

from .._util import Array
from .design import Design
from .likelihoods import Logit
from .process import GaussianProcess


def most_informative(
    process: GaussianProcess, rows: Design, n: int, exposure: Array | float
) -> Array:
    """The positions of the `n` rows most worth labelling, best first.

    Each row's prediction is multiplied by its `exposure`, so large rows matter more.
    """
    link, shift = process.link, process.shifts(rows).sum(axis=0)
    outputs = link.outputs(rows.mean, shift)
    noise = link.linearised(rows.mean, shift, outputs)[1] * process.kernel.noise(link, rows, shift)
    # The cost of a row is what a unit of latent variance adds to its log loss or squared error.
    costs = link.sensitivity(outputs)
    costs = costs if isinstance(link, Logit) else (costs * exposure) ** 2
    covariances, chosen = process.covariances(rows), list[int]()
    for _ in range(n):
        label_variances = covariances.diagonal(axis1=1, axis2=2) + noise
        gains = (
            np.einsum("fi,fij,fij->fj", costs, covariances, covariances) / label_variances
        ).sum(0)
        gains[chosen] = -1.0
        # Rounding lets the first of tied rows win, whatever their last digits are.
        chosen.append(best := int((gains / (gains.max() or 1.0)).round(9).argmax()))
        with_best = covariances[:, best] / np.sqrt(label_variances[:, best, None])
        covariances -= with_best[:, :, None] * with_best[:, None, :]
    return np.array(chosen, int)

"""Prediction intervals, from the quantiles of standardised residuals.

A score is a signed residual divided by its predicted deviation, so an interval is as skewed as the
residuals are. Scores come from the market's episodes and from the site's own held-out labels.
"""

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from .._util import Array
from .adaptation import SitePrior
from .likelihoods import Likelihood, Log
from .process import TAILS

# Quantiles of scores are kept at the probabilities of these normal deviates.
DEVIATES = np.linspace(-3.0, 3.0, 25)
PROBABILITIES = ndtr(DEVIATES)
# Student's distribution counts as this many sites or held-out rows.
_STUDENT_WORTH = 5.0


def scores_of(
    link: Likelihood, y: Array, predicted: Array, deviations: Array, offsets: Array
) -> Array:
    """Standardised residuals. Under the log link they are residuals of log(y + offset).

    The offset is the noise's variance over the expected value. That is about 1 for counts, and next
    to 0 where errors are relative.
    """
    if not isinstance(link, Log):
        return (y - predicted) / deviations
    return np.log((y + offsets) / (predicted + offsets)) * (predicted + offsets) / deviations


def at_score(
    link: Likelihood, score: float, predicted: Array, deviations: Array, offsets: Array
) -> Array:
    """The target value that would have this score in each row: the inverse of `scores_of`."""
    if not isinstance(link, Log):
        return predicted + score * deviations
    raised = predicted + offsets
    return predicted + raised * np.expm1(np.minimum(score * deviations / raised, 30))


def quantiles_of(scores: Array) -> Array:
    """The scores' quantiles, by Weibull's rule: the k-th of n is at probability k / (n + 1)."""
    return np.quantile(scores, PROBABILITIES, method="weibull")


def student_quantiles(degrees: float) -> Array:
    """The same quantiles of Student's distribution, with these degrees of freedom."""
    return stdtrit(degrees, PROBABILITIES)


def blended(own_scores: Array, prior: SitePrior, n_labels: int) -> Array:
    """A weighted average of three sets of score quantiles: Student's, the market's and the site's.

    Each known site has weight 1. So does each own score, except in tails that so few cannot reach.
    """
    tails = TAILS + n_labels
    quantiles = [student_quantiles(tails)]
    worths = [np.full(len(DEVIATES), _STUDENT_WORTH)]
    tail_shares = np.minimum(PROBABILITIES, 1 - PROBABILITIES)
    if prior.scores is not None:
        quantiles.append(prior.scores[int(n_labels > 0)])
        worths.append(np.full(len(DEVIATES), float(prior.n_sites)))
    if len(own_scores):
        quantiles.append(quantiles_of(own_scores))
        worths.append(len(own_scores) * np.minimum((len(own_scores) + 1) * tail_shares, 1) ** 2)
    average = np.average(quantiles, axis=0, weights=worths)
    # The weights differ between quantiles, so the average must be made monotonic again.
    low, high = np.split(average, [len(average) // 2])
    low = np.minimum.accumulate(np.append(high[0], low[::-1]))[:0:-1]
    return np.append(low, np.maximum.accumulate(high))


def score_at(quantiles: Array, probability: float) -> float:
    """The score at a probability. Past the stored quantiles it grows with the normal deviate."""
    deviate = ndtri(probability)
    return float(np.interp(deviate, DEVIATES, quantiles) * max(abs(deviate) / DEVIATES[-1], 1))

"""The anchor paper's bounds as numbers, with its errata corrected.

The kernel satisfies k(x, x) <= 1. `U` must bound the RKHS *norm* of each loss function, not just
its values. Every bound that involves `delta` holds with probability at least ``1 - delta``.
"""

from math import inf, log, sqrt

from ._util import check_count, check_number

__all__ = [
    "embedding_error",
    "helpful_loss",
    "member_loss",
    "reuse_loss",
    "rkme_error",
    "rows_from_component",
    "score",
    "threshold",
]


def score(distance: float, reweighted_loss: float, U: float) -> float:
    """Proposition 1: the score (Eq. 4), which is an upper bound on a model's loss.

    That loss is measured on the model's reduced points, labelled as the user would label them.
    `distance` and `reweighted_loss` are the score's two terms, and `U` weights the first.

    >>> score(distance=0.25, reweighted_loss=0.1, U=2.0)
    0.6
    """
    return U * distance + reweighted_loss


def member_loss(anchor_loss: float, divergence: float) -> tuple[float, float]:
    """Proposition 2: the range of a learnware's loss, given the loss of its cluster's anchor.

    That loss is `anchor_loss`, and `divergence` is Eq. 5 between the two. The loss must be
    symmetric and obey the triangle inequality. Squared loss does not.

    >>> member_loss(anchor_loss=0.5, divergence=0.25)
    (0.25, 0.75)
    """
    return max(anchor_loss - divergence, 0.0), anchor_loss + divergence


def embedding_error(n_rows: int, delta: float = 0.05) -> float:
    """Lemma 1: a bound on the distance between a sample's embedding and its distribution's.

    The sample has `n_rows` rows. The bound fails with a probability of at most `delta`.

    >>> round(embedding_error(10_000), 4)
    0.0345
    """
    return _sampling_error(check_count(n_rows, "n_rows"), delta)


def rkme_error(n_rows: int, size: int, delta: float = 0.05) -> float:
    """Lemma 2: a bound on the distance between an optimal specification and its distribution.

    The specification has `size` points. `n_rows` and `delta` are as in `embedding_error`.

    >>> round(rkme_error(10_000, size=100), 4)
    0.3173
    """
    return 2 * sqrt(2 / check_count(size, "size")) + embedding_error(n_rows, delta)


def rows_from_component(
    n_labels: int, weight: float, delta: float = 0.05, *, exact: bool = False
) -> float:
    """Eq. 21: a lower bound on how many of the user's labelled rows come from one component.

    The user has `n_labels` labelled rows. Its distribution is a mixture, in which that component
    has this `weight`. The paper uses Hoeffding's inequality; `exact` takes the binomial quantile
    instead. The bound fails with a probability of at most `delta`.

    >>> round(rows_from_component(120, 1 / 6), 1)
    6.6
    >>> rows_from_component(120, 1 / 6, exact=True)
    13.0
    """
    from scipy.stats import binom

    check_count(n_labels, "n_labels")
    if check_number(weight, "weight") > 1:
        raise ValueError(f"weight must be at most 1; got {weight!r}.")
    hoeffding = max(n_labels * weight - sqrt(n_labels * _log_inverse(delta) / 2), 0.0)
    return float(binom.ppf(delta, n_labels, weight)) if exact else hoeffding


def threshold(
    epsilon: float,
    U: float,
    n_rows: int,
    size: int,
    n_labels: int,
    weight: float,
    delta: float = 0.05,
    *,
    n_key: int = 1,
) -> float:
    """Theorem 1, first part (Eq. 24): a score that none of `n_key` key learnwares exceeds.

    A key learnware has loss at most `epsilon` on a component of the user's distribution, of at
    least this `weight`. The result is infinite where the paper's formula is undefined. `U` is that
    of the score, and the user has `n_labels` labelled rows. `n_rows`, `size` and `delta` are as in
    `rkme_error`.

    >>> threshold(0.0, 1.0, n_rows=10_000, size=100, n_labels=50, weight=0.1)
    inf
    """
    _log_inverse(delta)
    each = delta / (3 * check_count(n_key, "n_key"))  # three events can fail for each learnware
    own_rows = rows_from_component(n_labels, weight, each)
    if own_rows <= 0:
        return inf
    return epsilon + U * (3 * rkme_error(n_rows, size, each) + 2 * _sampling_error(own_rows, each))


def helpful_loss(
    threshold: float, U: float, n_rows: int, size: int, n_learnwares: int, delta: float = 0.05
) -> float:
    """Theorem 1, second part (Eq. 25): a bound on the true loss of any learnware that passes.

    A learnware passes if its score is at most `threshold`. Which learnwares pass depends on the
    data, so the union bound runs over all `n_learnwares` of the market. `U`, `n_rows`, `size` and
    `delta` are as in the function `threshold`.

    >>> round(helpful_loss(0.2, 1.0, 10_000, size=100, n_learnwares=450), 3)
    0.536
    """
    _log_inverse(delta)
    each = delta / check_count(n_learnwares, "n_learnwares")
    return threshold + U * rkme_error(n_rows, size, each)


def reuse_loss(model_loss: float, selector_loss: float, lipschitz: float) -> float:
    """Theorem 2: a bound on the loss when a selector sends each row to one model.

    `model_loss` bounds each model's loss on its own component, as `helpful_loss` does.
    `selector_loss` is the selector's loss on the user's distribution, and `lipschitz` the most
    that a unit of it can add to the task's loss.

    >>> reuse_loss(0.25, selector_loss=0.125, lipschitz=2.0)
    0.5
    """
    return model_loss + lipschitz * selector_loss


def _sampling_error(n_rows: float, delta: float) -> float:
    return (1 + sqrt(2 * _log_inverse(delta))) / sqrt(n_rows)


def _log_inverse(delta: float) -> float:
    if not 0 < delta < 1:
        raise ValueError(f"delta must lie between 0 and 1; got {delta!r}.")
    return -log(delta)

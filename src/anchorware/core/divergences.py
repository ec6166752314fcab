"""Eq. 5, the divergence between learnwares: for one pair, and for many pairs at once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._util import Array, check_number
from .learnwares import Learnware, Loss, check_learnwares, outputs_of, row_losses
from .rkme import RKME

Pairwise = Callable[[Sequence[str], Sequence[str]], Array]


def divergence(a: Learnware, b: Learnware, U: float = 1.0, loss: str | Loss = "squared") -> float:
    """Eq. 5: ``U * a.spec.distance(b.spec) + min(D(a, b), D(b, a))``.

    `a` and `b` are learnwares, and `U` weights the distance between their specifications. D(a, b)
    is the weighted mean, over b's reduced points z, of ``loss(a.model(z), b.model(z))``. `loss` is
    as in `score`, so models that return labels need "zero-one". The paper orders the two models
    alike in both terms. That is the same for a symmetric loss, and ours keeps the divergence
    symmetric for any loss. The divergence does not obey the triangle inequality.
    """
    check_learnwares([a, b])
    terms = Terms.among({"a": a, "b": b}, loss)
    return terms.divergences(["a"], ["b"], check_number(U, "U", allow_zero=True)).item()


class Terms(NamedTuple):
    """The two terms of Eq. 5. Each is a function of two lists of names that gives a matrix.

    ``distances(rows, columns)`` are between specifications. ``losses(visitors, hosts)`` are D of
    `divergence`, and infinite where a visiting model fails on a host's points.
    """

    distances: Pairwise
    losses: Pairwise

    @classmethod
    def among(cls, learnwares: Mapping[str, Learnware], loss: str | Loss) -> "Terms":
        if loss == "log":
            raise ValueError("A model's log loss against itself is not 0. Use loss='brier'.")

        def distances(rows: Sequence[str], columns: Sequence[str]) -> Array:
            specs = [learnwares[name].spec for name in columns]
            return np.array([[learnwares[row].spec.distance(s) for s in specs] for row in rows])

        def run(name: str, points: Array) -> Array:
            return outputs_of(learnwares[name], points, f"The output of the model {name!r}")

        def losses(visitors: Sequence[str], hosts: Sequence[str]) -> Array:
            specs = [learnwares[name].spec for name in hosts]
            own = np.concatenate([run(name, learnwares[name].spec.points) for name in hosts])
            points = np.vstack([spec.points for spec in specs])
            return mean_losses((row_losses(loss, run(v, points), own) for v in visitors), specs)

        return cls(distances, losses)

    def between(self, rows: Sequence[str], columns: Sequence[str]) -> tuple[Array, Array]:
        """The distances between specifications, and the disagreements between models."""
        forward = self.losses(rows, columns)
        backward = forward if rows == columns else self.losses(columns, rows)
        least = np.minimum(forward, backward.T)
        # Two models that each fail on the other's points disagree as much as any two do.
        return self.distances(rows, columns), least.clip(max=least[least < np.inf].max(initial=0))

    def divergences(self, rows: Sequence[str], columns: Sequence[str], U: float) -> Array:
        distance, disagreement = self.between(rows, columns)
        return U * distance + disagreement


def mean_losses(at_points: Iterable[Array], hosts: Sequence[RKME]) -> Array:
    """D as (visitors, hosts), from each visitor's losses on all the hosts' points, end to end."""
    weights = np.maximum(np.concatenate([spec.weights for spec in hosts]), 0)
    starts = np.cumsum([0] + [len(spec.weights) for spec in hosts[:-1]])
    return np.array([np.add.reduceat(weights * losses, starts) for losses in at_points])


def balance(distances: Array, losses: Array) -> float:
    """The U that gives both terms of Eq. 4 or 5 the same median. The paper sets U so by hand."""

    def typical(values: Array, noise: float) -> float:
        values = values[(values > noise) & np.isfinite(values)]
        return float(np.median(values)) if len(values) else 1.0

    return typical(losses, 0.0) / typical(distances, 1e-7)

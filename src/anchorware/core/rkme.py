"""The specification of a learnware (Eq. 1), and distances between specifications."""

import math
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from .._util import MIN_ROWS, People, one_thread
from .._util.arrays import Array, Seed, as_matrix, as_seed, blocks, per_row, sample_rows
from .._util.checks import check_choice, check_count, check_number
from .kernels import Kernel, call_kernel, check_definite, gamma_from, gaussian
from .privacy import as_means, audit
from .reduction import reduce_by_herding, reduce_rows

if TYPE_CHECKING:
    import pandas as pd

# While gamma |z|^2 is below this for every point z, expanding |x - z|^2 loses no digit that counts.
_NEAR_THE_ORIGIN = 50.0
_MOST_AVERAGED = 2000  # rows, for each of `min_rows`


@dataclass(frozen=True, eq=False, repr=False)
class RKME:
    """A reduced kernel mean embedding: the function ``sum_m weights[m] * k(points[m], .)``.

    Attributes
    ----------
    points : array of shape (M, d)
        The reduced points.
    weights : array of shape (M,)
        The weight of each point.
    gamma : float or None
        The kernel is ``k(x, z) = exp(-gamma * |x - z|**2)``, unless there is a `kernel`.
    n_rows : int or None
        The number of rows that the points stand for.
    fingerprint : str or None
        Identifies how a market encoded the rows, so that a market with another encoding can refuse
        the specification. None if the rows were not encoded by a market.
    trained_on : tuple or None
        The names, order and dtypes of the data set's columns, as `Market.specify` records them.
        `Market.add` uses them to give a model its columns as they were in training.
    kernel : function or None
        Your own kernel, in place of `gamma`; see `fit`.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(500, 2))
    >>> spec = RKME.fit(rows, size=20, gamma=0.5, min_rows=1)
    >>> spec.points.shape, spec.distance(RKME.fit(rows + 3, size=20, gamma=0.5)) > 0.5
    ((20, 2), True)
    """

    points: Array
    weights: Array
    gamma: float | None = None
    n_rows: int | None = None
    fingerprint: str | None = None
    trained_on: tuple[Any, ...] | None = None
    kernel: Kernel | None = None

    def __post_init__(self) -> None:
        points = np.array(as_matrix(self.points, "points"), dtype=float, order="C")
        weights = np.array(self.weights, dtype=float)
        if weights.shape != (len(points),) or not np.isfinite(weights).all():
            raise ValueError(f"weights must be {len(points)} finite numbers, one for each point.")
        if not (weights > 0).any():
            raise ValueError("weights must include a positive number.")
        points.flags.writeable = weights.flags.writeable = False  # they are shared, by hash
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "weights", weights)
        if self.kernel is None:
            object.__setattr__(self, "gamma", check_number(self.gamma, "gamma"))
        elif self.gamma is None:
            check_definite(self.gram(points[:100], points[:100]))
        else:
            raise ValueError("Give gamma or kernel, not both.")

    @classmethod
    def fit(
        cls,
        X: ArrayLike,
        size: int = 100,
        gamma: float | None = None,
        random_state: Seed = 0,
        *,
        method: str = "lbfgs",
        kernel: Kernel | None = None,
        min_rows: int = MIN_ROWS,
        groups: ArrayLike | None = None,
    ) -> "RKME":
        """Solve Eq. 1: minimise ``|mean_n k(x_n, .) - sum_m weights[m] k(points[m], .)|``.

        The paper allows any weights. Ours are non-negative and sum to one, because Eq. 5 averages
        losses with them.

        Parameters
        ----------
        X : array of shape (N, d)
            The rows to summarise.
        size : int
            The most points to use.
        gamma : float, optional
            By default 4 over the median squared distance between rows.
        random_state : int, Generator or None
            Seeds the random choices, so that the same call gives the same result.
        method : {"lbfgs", "paper"}
            "lbfgs" optimises the points by L-BFGS, from a k-means++ start. "paper" takes the
            paper's three gradient steps of size 0.01, from the k-means centres.
        kernel : function, optional
            Your own kernel: ``kernel(A, B)`` gives the (len(A), len(B)) matrix. The points are then
            chosen by herding. Such a specification cannot be saved, or added to a `Market`.
        min_rows : int
            Each point then becomes the mean of its nearest rows, of which it must have this many.
            Copies of a row count once. With 1, the points solve Eq. 1 alone, and may copy rows.
        groups : array of shape (N,), optional
            Whose each row is, such as a patient's number. `min_rows` then counts groups.
        """
        rows, size, seed = as_matrix(X, "X"), check_count(size, "size"), as_seed(random_state)
        check_choice(method, "method", ("lbfgs", "paper"))
        if gamma is not None:
            gamma = check_number(gamma, "gamma")
        n_rows, is_private = len(rows), check_count(min_rows, "min_rows") > 1
        if is_private:
            at = sample_rows(np.arange(n_rows), _MOST_AVERAGED * min_rows, seed)
            if groups is None:
                people = People.behind(list(rows[at].T), min_rows)
            else:
                codes = np.unique(per_row(groups, n_rows, "groups")[at], return_inverse=True)[1]
                people = People(codes, min_rows)
            people.check_enough("X")
            # Points get unequal shares of the rows, so they need some to spare.
            rows, size = people.tamed(rows[at]), min(size, 1 + 2 * people.count // (3 * min_rows))
        with one_thread():
            if kernel is None:
                gamma = gamma_from(rows) if gamma is None else gamma
                points, weights = reduce_rows(rows, size, gamma, method, seed)
            elif method == "paper":
                raise ValueError("method='paper' needs the gradient of the Gaussian kernel.")
            else:
                points, weights = reduce_by_herding(rows, size, kernel, seed)
            if is_private:
                points, weights = as_means(points, rows, people)
        return cls(points, weights, gamma, n_rows, kernel=kernel)

    def distance(self, other: "RKME") -> float:
        """The distance from the specification `other` in the kernel's RKHS, not squared."""
        squared = -2 * self.inner(other) + self._squared_norm + other._squared_norm
        # The root would turn the rounding error between two equal specifications into 1e-8.
        is_same = squared < 1e-9 and content_of(self) == content_of(other)
        return 0.0 if is_same else math.sqrt(max(squared, 0.0))

    def inner(self, other: "RKME") -> float:
        """The RKHS inner product with the specification `other`; with itself, its squared norm."""
        if other is self:
            return self._squared_norm
        check_same_space(other, self.gamma, self.points.shape[1], self.fingerprint)
        if self.kernel is not other.kernel:  # two copies of one lambda are still the same kernel
            both = np.vstack([self.points, other.points])
            if not np.allclose(self.gram(both, both), other.gram(both, both), 1e-9, 0):
                raise ValueError(f"The kernels differ: {other.kernel} against {self.kernel}.")
        return self._inner(other)

    def gram(self, A: Array, B: Array) -> Array:
        """The kernel between the rows of `A` and of `B`, of shape (len(A), len(B))."""
        if self.kernel is not None:
            return call_kernel(self.kernel, A, B)
        return gaussian(A, B, cast(float, self.gamma))

    def evaluate(self, X: ArrayLike) -> Array:
        """The embedding ``sum_m weights[m] * k(points[m], x)`` at each row x of `X`.

        For a market's specification, first encode the rows with `Market.encode`.

        Examples
        --------
        >>> RKME([[0.0]], [1.0], gamma=1.0).evaluate([[0.0], [1.0]]).round(2).tolist()
        [1.0, 0.37]
        """
        rows = rows_for(self, X)
        parts = (self.gram(rows[block], self.points) for block in blocks(len(rows)))
        return np.concatenate([part @ self.weights for part in parts])

    def audit(self, X: ArrayLike) -> "pd.DataFrame":
        """How near each point lies to the rows `X` that the specification was made from.

        Returns
        -------
        DataFrame
            For each point: the position of its nearest `row`, the `distance` to it, that row's
            `spacing` from the nearest different row, how often it `repeats`, and whether the
            point is a `copy`, which means nearer than a quarter of the spacing.

        Examples
        --------
        >>> RKME([[0.1], [1.5]], [0.5, 0.5], 1.0).audit([[0.0], [1.0], [2.0]])["copy"].tolist()
        [True, False]
        """
        import pandas as pd

        return pd.DataFrame(audit(self.points, rows_for(self, X)))

    def save(self, path: str | PathLike[str]) -> None:
        """Write JSON to `path`, in the format of a table specification of ``learnware``."""
        from .._util.specification_file import write

        write(self, path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "RKME":
        """Read the file at `path`, written by `save` or by the ``learnware`` package."""
        from .._util.specification_file import read

        return read(cls, path)

    def __repr__(self) -> str:
        size, width = self.points.shape
        kernel = f"gamma={self.gamma:.3g}" if self.kernel is None else "your own kernel"
        return f"RKME({size} points, {width} columns, {kernel})"

    def _inner(self, other: "RKME") -> float:
        """This uses no compiled code, so that a search with saved specifications loads none."""
        A, B, gamma = self.points, other.points, self.gamma
        if gamma is None:
            return float(self.weights @ self.gram(A, B) @ other.weights)
        if (a := self._damped_weights) is None or (b := other._damped_weights) is None:
            a, b = self.weights, other.weights
            values = np.maximum(-gamma * cdist(A, B, "sqeuclidean"), -300)  # subnormals are slow
        else:
            values = A.dot(np.multiply(B.T, 2 * gamma, order="C"))
        return float(a.dot(np.exp(values, out=values)).dot(b))

    @cached_property
    def _damped_weights(self) -> Array | None:
        """The weights times exp(-gamma |z|^2), which leaves exp(2 gamma x.z) of the kernel."""
        squares = self.gamma * np.einsum("ij,ij->i", self.points, self.points)
        return self.weights * np.exp(-squares) if squares.max() < _NEAR_THE_ORIGIN else None

    @cached_property
    def _squared_norm(self) -> float:
        return self._inner(self)


def content_of(spec: RKME) -> bytes:
    """Each point followed by its weight. Saved markets hold exactly these bytes."""
    return np.column_stack([spec.points, spec.weights]).astype("<f8").tobytes()


def rows_for(spec: RKME, X: ArrayLike) -> Array:
    """X as a matrix, checked to be as wide as the specification."""
    rows, width = as_matrix(X, "X"), spec.points.shape[1]
    if rows.shape[1] != width:
        raise ValueError(f"X has {rows.shape[1]} columns, but the specification has {width}.")
    return rows


def check_same_space(spec: RKME, gamma: float | None, width: int, fingerprint: str | None) -> None:
    """Refuse a specification from another RKHS, where distances would mean nothing."""
    if not isinstance(spec, RKME):
        raise TypeError(f"Expected an RKME, got {type(spec).__name__}.")
    if spec.fingerprint != fingerprint:
        raise ValueError(
            f"The encodings differ (fingerprint {spec.fingerprint} against {fingerprint}). "
            "Make the specification with this market's `specify`."
        )
    if spec.points.shape[1] != width:
        raise ValueError(f"The widths differ: {spec.points.shape[1]} columns against {width}.")
    if not math.isclose(spec.gamma or 0.0, gamma or 0.0, rel_tol=1e-12):
        theirs, ours = (f"gamma {g!r}" if g else "your own kernel" for g in (spec.gamma, gamma))
        raise ValueError(f"The kernels differ: {theirs} against {ours}.")

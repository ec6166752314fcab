"""The parts of a search, one at a time, for those who study it or build their own."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from .._data import Dataset
from .._model import answers
from .._select import PAPERS_METHODS, Scorer, View, checked_options, identify, users_points
from .._util import Array, check_choice, check_number, one_thread
from ..core import RKME


class MarketView:
    """A view of a market that scores its learnwares on one user's rows, from `Market.examine`.

    It reads a specification, or runs a model on those rows, at most once and only when asked. A
    function that you pass to `Market.search` as `method` is given such a view.

    Examples
    --------
    >>> view = market.examine(X, y)  # doctest: +SKIP
    >>> view.score("site-17", U=view.balanced_U())  # doctest: +SKIP
    """

    def __init__(self, view: View) -> None:
        self._view, self._scorer = view, Scorer(view)

    @property
    def names(self) -> list[str]:
        """The names of all learnwares, in order of arrival."""
        return self._view.catalogue.names()

    @property
    def rows(self) -> Any:
        """The labelled rows, as a table or, if the market was made from an array, as an array."""
        return self._view.parts[0].given

    @property
    def labels(self) -> Array:
        """The label of each of `rows`."""
        return self._view.data.y.copy()

    @property
    def classes(self) -> list[Any]:
        """The class of each column of `targets` and of `outputs`; empty for regression."""
        classes = self._view.classes
        return [] if classes is None else classes.labels.tolist()

    @property
    def targets(self) -> Array:
        """The labels as (rows, columns), with one column for regression or one for each class."""
        return self._view.targets.copy()

    @property
    def models_run(self) -> int:
        """How many distinct models have been run so far."""
        return len(self._view.models_run)

    @property
    def specs_read(self) -> int:
        """How many distinct specifications have been read so far."""
        return len(self._view.specs_read)

    def spec(self, name: str) -> RKME:
        """The specification of the learnware `name`. Those that share one give the same object."""
        return self._view.spec(self._known(name))

    def encode(self, X: Any) -> Array:
        """The rows `X` as the numbers that the kernel and the specifications work with."""
        return Dataset.read(self._view.schema, X).X

    def outputs(self, name: str, X: Any = None) -> Array:
        """The predictions or probabilities of the learnware `name`.

        They are for the rows `X` or, by default, for the labelled rows. They have the columns of
        `targets`, and are NaN where the model fails.
        """
        if X is not None:
            return self._run(name, Dataset.read(self._view.schema, X))
        with one_thread():
            return self._view.outputs(self._known(name)).copy()

    def outputs_at_points(self, name: str) -> Array:
        """The `outputs` of the learnware `name` on the valid rows nearest to its reduced points."""
        schema = self._view.schema
        points = np.nan_to_num(users_points([self.spec(name)], schema.width))
        return self._run(name, Dataset.near(schema, points))

    def loss(self, name: str) -> float:
        """The mean loss of the learnware `name` on the labelled rows; infinite if it fails."""
        with one_thread():
            return self._view.mean_loss(self._known(name))

    def reweight(self, name: str) -> tuple[Array, float]:
        """Solve Eq. 2 for the learnware `name`, and return the rows' weights and the distance."""
        with one_thread():
            best = self._scorer.projection(self._known(name))
        return best.weights.copy(), best.distance

    def score(self, name: str, U: float) -> float:
        """The score (Eq. 4) of the learnware `name`, in which the distance has the weight `U`."""
        with one_thread():
            return self._scorer.score(self._known(name), check_number(U, "U", allow_zero=True))

    def balanced_U(self) -> float:
        """The default U of a search.

        It gives the score's two terms equal medians over the top-level anchors.
        """
        with one_thread():
            return self._scorer.balanced_U()

    def identify(
        self,
        method: str,
        *,
        k: int | None = None,
        U: float | None = None,
        threshold: float | None = None,
        n_open: int | None = None,
        per_cluster: int | None = None,
    ) -> list[str]:
        """The names of the learnwares that `Market.search` would keep, best first.

        The `method` may be any of the paper's. `k`, `U`, `threshold`, `n_open` and `per_cluster`
        are as in `Market.search`.
        """
        check_choice(method, "method", PAPERS_METHODS)
        options = checked_options(
            method, k=k, U=U, threshold=threshold, n_open=n_open, per_cluster=per_cluster
        )
        with one_thread():
            return identify(self._scorer, method, options)[0]

    def _run(self, name: str, rows: Dataset) -> Array:
        view = self._view
        with one_thread():
            if not view.works(self._known(name)):  # which also counts the model as run
                return np.full((len(rows), view.targets.shape[1]), np.nan)
            return answers(view.model(name), rows, view.classes, view.decides)[0]

    def _known(self, name: str) -> str:
        self._view.catalogue.look_up(name)
        return name


def chosen_by(choose: Callable[[MarketView], Any], view: View) -> list[str]:
    """The names that a user's method returns, in its order, less any whose model fails."""
    returned = choose(MarketView(view))
    if isinstance(returned, str | Mapping) or not isinstance(returned, Iterable):
        raise TypeError(f"method must return a list of learnwares' names; got {returned!r}.")
    names = list(returned)
    if unknown := [name for name in names if name not in view.catalogue]:
        raise ValueError(f"method returned {unknown[0]!r}, which is none of the view's names.")
    for name in names:
        view.catalogue.look_up(name)  # a saved market may not have read its part of the index yet
    return [name for name in dict.fromkeys(map(str, names)) if view.works(name)]

"""A market's search as scikit-learn estimators."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data import Classes, as_pandas, as_vector
from .._util import Array, Seed, warn
from .market import Market

# Labels that are also classes of the market count as codes only at this gain in log likelihood.
_BEYOND_DOUBT, _LEAST_PROBABILITY = 15.0, 0.01


class _MarketEstimator(BaseEstimator):
    """What the regressor and the classifier share: `fit` searches the market."""

    _task: str

    def __init__(
        self,
        market: Market,
        method: str | Callable[..., Any] = "auto",
        *,
        k: int | None = None,
        U: float | None = None,
        threshold: float | None = None,
        loss: str | None = None,
        budget: int | None = None,
        random_state: Seed = 0,
        local: Any = None,
        n_open: int | None = None,
        per_cluster: int | None = None,
        where: Mapping[str, Any] | None = None,
        map_columns: str | Callable[..., Any] | None = None,
    ) -> None:
        self.market = market
        self.method = method
        self.k = k
        self.U = U
        self.threshold = threshold
        self.loss = loss
        self.budget = budget
        self.random_state = random_state
        self.local = local
        self.n_open = n_open
        self.per_cluster = per_cluster
        self.where = where
        self.map_columns = map_columns

    def fit(
        self,
        X: Any,
        y: Any = None,
        X_unlabelled: Any = None,
        groups: Any = None,
        time: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Search the market with these rows and any labels, and keep the result as `found_`.

        `X`, `y`, `X_unlabelled`, `groups`, `time` and `sample_weight` are as in `Market.search`.
        """
        self._check_market()
        X, options = as_pandas(X), self.get_params(deep=False)
        validate_data(self, X, skip_check_array=True)
        self.found_ = options.pop("market").search(
            X,
            y,
            X_unlabelled=self._named(X_unlabelled),
            groups=groups,
            time=time,
            sample_weight=sample_weight,
            **options,
        )
        return self

    def predict(self, X: Any) -> Array:
        """Predict the rows `X` with what the search found."""
        check_is_fitted(self)
        return self.found_.predict(self._named(X))

    def _check_market(self) -> None:
        if not isinstance(self.market, Market):
            raise TypeError(f"market must be a Market; got {type(self.market).__name__}.")
        if self.market.task != self._task:
            raise ValueError(f"{type(self).__name__} cannot use a {self.market.task} market.")

    def _named(self, X: Any) -> Any:
        """X, with an array's columns named after those of the table that was passed to `fit`."""
        X, names = as_pandas(X), getattr(self, "feature_names_in_", None)
        if names is None or isinstance(X, pd.DataFrame) or np.ndim(X) != 2 or issparse(X):
            return X
        if np.shape(X)[1] != len(names):
            raise ValueError(
                f"X has {np.shape(X)[1]} features, but {type(self).__name__} is expecting "
                f"{len(names)} features as input: {names.tolist()}."
            )
        return pd.DataFrame(X, columns=names).infer_objects()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An argument that the pickle lacks gets its default."""
        super().__setstate__((type(self).__init__.__kwdefaults__ or {}) | state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "found_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def __sklearn_clone__(self) -> Self:
        """Clones share the market: a search only reads it, and it may be large."""
        without_market = copy(self).set_params(market=None)
        twin = BaseEstimator.__sklearn_clone__(without_market)
        twin.market = self.market
        return twin


class MarketRegressor(RegressorMixin, _MarketEstimator):
    """`Market.search` as a regressor.

    `market` is the `Market` to search. `method`, `k`, `U`, `threshold`, `loss`, `budget`, `local`,
    `n_open`, `per_cluster`, `where`, `map_columns` and `random_state` are as in `Market.search`.
    """

    __module__ = "anchorware"  # so that a pickle names the class as users do
    _task = "regression"

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """The prediction intervals of the rows `X` at this `level`, as in `Predictor`."""
        check_is_fitted(self)
        return self.found_.predict_interval(self._named(X), level)


class MarketClassifier(ClassifierMixin, _MarketEstimator):
    """`Market.search` as a classifier.

    `market` is the `Market` to search. `method`, `k`, `U`, `threshold`, `loss`, `budget`, `local`,
    `n_open`, `per_cluster`, `where`, `map_columns` and `random_state` are as in `Market.search`.
    """

    __module__ = "anchorware"
    _task = "classification"
    # This holds the result's columns to show, and their labels. None shows all.
    _shown: tuple[Array, Array] | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        X_unlabelled: Any = None,
        groups: Any = None,
        time: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Search the market with these rows and any labels, and keep the result as `found_`.

        `X`, `y`, `X_unlabelled`, `groups`, `time` and `sample_weight` are as in `Market.search`.
        """
        labels = searched = [] if y is None or not len(y) else Classes(_labels(y)).labels.tolist()
        self._check_market()
        if meant := _classes_behind_codes(self.market, X, y, labels):
            searched, y = meant, _decoded(y, meant)
        super().fit(X, y, X_unlabelled, groups, time, sample_weight)
        columns = Classes(self.found_.classes_).columns(searched)
        is_shown = columns >= 0  # two spellings of one label have one column
        shown = columns[is_shown], pd.Series(labels).to_numpy()[is_shown]
        self._shown = shown if is_shown.sum() > 1 else None
        return self

    @property
    def classes_(self) -> Array:
        """The labels of `y`, sorted. If `y` had fewer than two, the chosen models' labels too."""
        return self.found_.classes_ if self._shown is None else self._shown[1]

    def predict(self, X: Any) -> Array:
        """One of `classes_` for each row of `X`."""
        check_is_fitted(self)
        if self._shown is None:
            return super().predict(X)
        columns, labels = self._shown
        if len(columns) < len(self.found_.classes_):
            return labels[self.predict_proba(X).argmax(axis=1)]
        return labels[Classes(self.found_.classes_[columns]).columns(super().predict(X))]

    def predict_proba(self, X: Any) -> Array:
        """A probability for each row of `X` and each of `classes_`."""
        check_is_fitted(self)
        probabilities = self.found_.predict_proba(self._named(X))
        if self._shown is None or len(self._shown[0]) == probabilities.shape[1]:
            return probabilities
        probabilities = probabilities[:, self._shown[0]] + np.finfo(float).tiny
        return probabilities / probabilities.sum(axis=1, keepdims=True)


def _labels(y: Any) -> pd.Series:
    return as_vector(y, len(y), "y")


def _classes_behind_codes(market: Market, X: Any, y: Any, labels: list[Any]) -> list[Any] | None:
    """The market's classes that y stands for, if it holds their codes 0, 1, ...; otherwise None.

    `VotingClassifier` and `cross_val_predict` pass such codes in place of the user's labels.
    """
    classes = Classes(market.classes)
    are_codes = labels == list(range(len(labels))) and {type(label) for label in labels} == {int}
    if not are_codes or not 2 <= len(labels) <= len(classes):
        return None
    literal = classes.columns(labels)
    meant = np.arange(len(classes))
    if len(labels) < len(classes):
        found, codes = market.search(X), _labels(y).to_numpy(int)
        probabilities = np.full((len(codes), len(classes)), _LEAST_PROBABILITY)
        probabilities[:, classes.columns(found.classes_)] += found.predict_proba(X)
        fits = np.eye(len(labels))[codes].T @ np.log(probabilities)
        meant = linear_sum_assignment(fits, maximize=True)[1]
        gain = (fits[labels, meant] - fits[labels, literal]).sum()
        if (np.diff(meant) < 0).any() or ((literal >= 0).all() and gain < _BEYOND_DOUBT):
            return None
    elif (literal >= 0).all():
        return None
    warn(
        "labels-as-codes",
        f"The labels {labels} are taken to be codes for the market's classes "
        f"{classes.labels[meant].tolist()}, since scikit-learn's ensembles pass such codes.",
    )
    return classes.labels[meant].tolist()


def _decoded(y: Any, meant: list[Any]) -> pd.Series | Array:
    decoded = _labels(y).map(dict(enumerate(meant)))
    return decoded if isinstance(y, pd.Series | pd.DataFrame) else decoded.to_numpy()

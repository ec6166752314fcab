"""A market's search as scikit-learn estimators."""

from typing import Any, Self

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from ._market import Market
from ._util import Array, Seed


class _MarketEstimator(BaseEstimator):
    _task: str
    local: Any = None  # version 0.1 did not pickle it

    def __init__(
        self,
        market: Market,
        method: str = "auto",
        *,
        k: int | None = None,
        U: float | None = None,
        threshold: float | None = None,
        loss: str | None = None,
        budget: int | None = None,
        random_state: Seed = 0,
        local: Any = None,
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

    def fit(
        self, X: Any, y: Any = None, X_unlabelled: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Search the market with these rows and any labels, and keep the result as `found_`."""
        if not isinstance(self.market, Market):
            raise TypeError(f"market must be a Market; got {type(self.market).__name__}.")
        if self.market.task != self._task:
            raise ValueError(f"{type(self).__name__} cannot use a {self.market.task} market.")
        options = self.get_params(deep=False)
        self.found_ = options.pop("market").search(
            X, y, X_unlabelled=X_unlabelled, groups=groups, time=time, **options
        )
        validate_data(self, X, skip_check_array=True)
        return self

    def predict(self, X: Any) -> Array:
        """Predict with what the search found."""
        check_is_fitted(self)
        return self.found_.predict(X)

    def __sklearn_clone__(self) -> Self:
        """Clones share the market: a search only reads it, and it may be large."""
        options = self.get_params(deep=False)
        return type(self)(options.pop("market"), **clone(options, safe=False))


class MarketRegressor(RegressorMixin, _MarketEstimator):
    """`Market.search` as a regressor; the arguments are those of `search`."""

    _task = "regression"

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """A lower and an upper end for each row, as (rows, 2)."""
        check_is_fitted(self)
        return self.found_.predict_interval(X, level)


class MarketClassifier(ClassifierMixin, _MarketEstimator):
    """`Market.search` as a classifier; the arguments are those of `search`."""

    _task = "classification"

    @property
    def classes_(self) -> Array:
        """The user's labels and the chosen models', sorted."""
        return self.found_.classes_

    def predict_proba(self, X: Any) -> Array:
        """A probability for each row and each of `classes_`."""
        check_is_fitted(self)
        return self.found_.predict_proba(X)

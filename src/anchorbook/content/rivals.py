"""Pooled models of words and of embeddings, written with no help from the library's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from anchorware._data import as_targets
from anchorware._util import Array, Sparse, quiet_fitting

from ..boosting import TunedTrees
from ..datasets.recipe import Prepared
from ..evaluation.sites import fair_loss

LINEAR, TREES = "Pooled linear", "Pooled LightGBM"
_PENALTIES = np.logspace(-2, 1, 7)
# With labels, the linear model tries these sizes of the site's column and weights of the new rows.
_SIZES_AND_WEIGHTS = ((0, 1), (0, 5), (0.2, 1), (1, 1))
_BOOSTING = {"learning_rate": 0.1, "feature_fraction": 0.3, "max_bin": 31, "min_data_in_leaf": 5}
_MOST_FEATURES_FOR_TREES = 4000


@dataclass(frozen=True)
class PooledOnContent:
    """Both models are tuned on held-out known sites. With labels, the site is a column too.

    `embed` gives the vectors of the column "photo", if there is one. Trees do not serve there.
    """

    data: Prepared
    texts: tuple[str, ...]
    embed: Callable[[pd.Series], Array] | None = None

    def __call__(
        self, labelled: Sequence[pd.DataFrame], tested: Sequence[pd.DataFrame]
    ) -> dict[tuple[str, str], list[Array]]:
        """Each user's outputs, by method and variant."""
        new, test = pd.concat(labelled), pd.concat(tested)
        (X, y), X_test = self._known, self._features(test)
        width, variants = X.shape[1], [(0.0, 1)]
        is_new = np.arange(len(y) + len(new)) >= len(y)
        if len(new):
            both = pd.concat([self.data.known, new])
            sites = OneHotEncoder().fit(both[["site"]])
            X = sparse.vstack([X, self._features(new)])
            X = sparse.hstack([X, sites.transform(both[["site"]])], "csr")
            X_test = sparse.hstack([X_test, sites.transform(test[["site"]])], "csr")
            y, variants = as_targets(both["y"].to_numpy(), self.data.classes), [*_SIZES_AND_WEIGHTS]
        outputs = {}
        for size, weight in variants:
            scale = sparse.diags(np.where(np.arange(X.shape[1]) < width, 1.0, size))
            outputs[LINEAR, f"site {size:g}, weight {weight}"] = self._linear(
                X @ scale, y, self._penalty, X_test @ scale, np.where(is_new, weight, 1)
            )
        if self.embed is None:
            kept = np.r_[self._commonest, width : X.shape[1]]
            model = self._trees.fit(X[:, kept], y[:, -1])
            predicted = np.asarray(model.predict(X_test[:, kept], num_threads=1))[:, None]
            outputs[TREES, ""] = np.c_[1 - predicted, predicted] if self.data.classes else predicted
        if self.data.classes is None:  # no rating is over 5, for example
            outputs = {name: own.clip(y.min(), y.max()) for name, own in outputs.items()}
        ends = np.cumsum([len(rows) for rows in tested])[:-1]
        return {name: np.split(own, ends) for name, own in outputs.items()}

    @cached_property
    def _transformer(self) -> Any:
        known = self.data.known[self.data.features]
        if self.embed is not None:
            return make_column_transformer((FunctionTransformer(self.embed), "photo")).fit(known)
        numbers = list(known.select_dtypes("number"))
        categories = [name for name in known if name not in (*numbers, *self.texts)]
        words = [
            (make_pipeline(FunctionTransformer(_filled), _tf_idf()), name) for name in self.texts
        ]
        one_hot = OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=2)
        # A text that repeats, such as a product's description, also counts as a category.
        others = [(StandardScaler(), numbers), (one_hot, [*categories, *self.texts])]
        return make_column_transformer(*words, *others).fit(known)

    def _features(self, rows: pd.DataFrame) -> Sparse:
        return sparse.csr_matrix(self._transformer.transform(rows[self.data.features]), dtype=float)

    @cached_property
    def _known(self) -> tuple[Sparse, Array]:
        known = self.data.known
        return self._features(known), as_targets(known["y"].to_numpy(), self.data.classes)

    @cached_property
    def _is_checked(self) -> Array:
        return pd.factorize(self.data.known["site"])[0] % 4 == 0

    @cached_property
    def _penalty(self) -> float:
        (X, y), out = self._known, self._is_checked
        tried = [self._linear(X[~out], y[~out], penalty, X[out]) for penalty in _PENALTIES]
        return _PENALTIES[np.argmin([fair_loss(self.data, own, y[out]) for own in tried])]

    def _linear(
        self, X: Sparse, y: Array, penalty: float, X_test: Sparse, weights: Array | None = None
    ) -> Array:
        if self.data.classes is None:
            return Ridge(3 * penalty).fit(X, y[:, 0], weights).predict(X_test)[:, None]
        with quiet_fitting():
            model = LogisticRegression(C=1 / penalty, max_iter=200).fit(X, y.argmax(1), weights)
        probabilities = np.zeros((X_test.shape[0], y.shape[1]))
        probabilities[:, model.classes_] = model.predict_proba(X_test)
        return probabilities

    @cached_property
    def _commonest(self) -> Array:
        counts = self._known[0].getnnz(axis=0)
        return np.sort(np.argsort(-counts, kind="stable")[:_MOST_FEATURES_FOR_TREES])

    @cached_property
    def _trees(self) -> TunedTrees:
        X, y, out = self._known[0][:, self._commonest], self._known[1][:, -1], self._is_checked
        objective = "binary" if self.data.classes else "l2"
        return TunedTrees.best(
            {**_BOOSTING, "objective": objective, "num_threads": 1, "force_col_wise": True},
            leaves=(15, 40),
            trained_on=(X[~out], y[~out]),
            checked_on=(X[out], y[out]),
            most_rounds=500,
            patience=20,
        )


def _filled(texts: pd.Series) -> pd.Series:
    return texts.astype(object).fillna("")


def _tf_idf() -> TfidfVectorizer:
    return TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), min_df=2, sublinear_tf=True)

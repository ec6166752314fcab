"""The content model: a linear model of a row's content, whose answer is one more column.

Trees and small networks cannot weigh thousands of words or products, but a ridge or logistic
regression can. With each value as one token, it is target encoding.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from .._data import DECIMALS, Content, Contents, Dataset, Schema, Weighting, contents_at
from .._util import Array, People, Sparse, quiet_fitting, sample_rows

MOST_FITTED_ROWS = 100_000
FOLDS = 4
# A token in only one row teaches nothing, and its weight would reveal that row's target.
_LEAST_ROWS_OF_A_TOKEN = 2
# The penalties are tried in this order, until the held-out loss stops falling.
_PENALTIES = (6.0, 1.5, 0.4, 0.1)
# A standardised column is clipped at the first, and scaled by the second to match the tokens.
_MOST_DEVIATIONS, _COLUMN_SCALE = 3.0, 0.3
_LOG_ODDS_OF_UNSEEN_CLASS = -8.0


@dataclass(frozen=True)
class ContentModel:
    """A linear model of a row's content and of its coordinates, standardised and clipped.

    The coordinates enter as (x - `centre`) * `scale`, within +-`limit`. The answer is each class's
    log probability or, for regression, the target standardised by `target_scale` (mean, deviation).
    """

    weighting: Weighting
    centre: Array
    scale: Array
    weights: Array
    bias: Array
    target_scale: tuple[float, float] | None

    limit: ClassVar[float] = _MOST_DEVIATIONS * _COLUMN_SCALE

    def __call__(self, X: Array, contents: Contents) -> Array:
        features = _features(self.weighting, self.centre, self.scale, X, contents)
        return _answers(features, self.weights, self.bias)

    def as_outputs(self, inputs: Array) -> Array:
        """Predictions or probabilities, from inputs whose last columns are this model's answer."""
        answers = inputs[:, -len(self.bias) :]
        if self.target_scale is None:
            return np.exp(answers)
        return self.target_scale[0] + self.target_scale[1] * answers


def cross_fitted(
    data: Dataset, targets: Array, folds: Array, seed: int, people: People, shrinkage: float = 1.0
) -> tuple[ContentModel, Array]:
    """A content model, and its out-of-fold answer for each row. `folds` are codes from 0.

    A model that was trained on in-sample answers would trust them far too much. A `shrinkage` over
    1 regularises it more than its loss alone would call for.
    """
    X, contents, weights = people.tamed(data.X), data.contents, data.every_weight()
    fitted = sample_rows(np.arange(len(X)), MOST_FITTED_ROWS, seed)
    weighting = Weighting.of(
        contents_at(contents, fitted), _LEAST_ROWS_OF_A_TOKEN, people=people[fitted]
    )
    centre, scale = _standardising(data.schema, X)
    features, target_scale = _features(weighting, centre, scale, X, contents), None
    if targets.shape[1] == 1:
        target_scale = float(targets.mean()), float(targets.std())
        targets = ((targets - target_scale[0]) / (target_scale[1] or 1.0)).round(DECIMALS)

    def without(fold: int, penalty: float) -> tuple[Array, Array]:
        rows = fitted[folds[fitted] != fold]
        return _fit(
            features[rows], targets[rows], weights[rows] / weights.mean(), penalty * shrinkage**2
        )

    answers, least_loss, is_first = np.zeros(targets.shape), np.inf, folds == 0
    for tried in _PENALTIES:
        own, truth = _answers(features[is_first], *without(0, tried)), targets[is_first]
        losses = (own - truth) ** 2 if target_scale else -own * truth
        if (loss := weights[is_first] @ losses.sum(axis=1)) >= least_loss:
            break
        penalty, least_loss, answers[is_first] = tried, loss, own
    for fold in range(1, folds.max() + 1):
        answers[folds == fold] = _answers(features[folds == fold], *without(fold, penalty))
    return ContentModel(weighting, centre, scale, *without(-1, penalty), target_scale), answers


def _standardising(schema: Schema, X: Array) -> tuple[Array, Array]:
    """The centres and scales. Dates, which would run away, and repeats of content get scale 0."""
    known = np.nan_to_num(X)
    scale = _COLUMN_SCALE / np.maximum(known.std(axis=0), 0.25)
    scale[schema.dates] = 0.0
    for column, place in schema.places:
        if isinstance(column, Content):
            scale[place] = 0.0
    return known.mean(axis=0), scale


def _features(
    weighting: Weighting, centre: Array, scale: Array, X: Array, contents: Contents
) -> Sparse:
    columns = np.nan_to_num((X - centre) * scale).clip(-ContentModel.limit, ContentModel.limit)
    blocks = [sparse.csr_matrix(columns), weighting(contents, len(X))]
    return sparse.hstack(blocks, format="csr")


def _answers(features: Sparse, weights: Array, bias: Array) -> Array:
    answers = features @ weights + bias
    return (answers if len(bias) == 1 else log_softmax(answers, axis=1)).round(DECIMALS)


def _fit(features: Sparse, targets: Array, weights: Array, penalty: float) -> tuple[Array, Array]:
    """The coefficients, as (features, outputs), and the bias of a ridge or logistic regression."""
    from sklearn.linear_model import LogisticRegression, Ridge

    coefficients = np.zeros((features.shape[1], targets.shape[1]), np.float32)
    if targets.shape[1] == 1:
        model: Any = Ridge(penalty, solver="sparse_cg", tol=1e-3)
        coefficients[:, 0] = model.fit(features, targets[:, 0], weights).coef_
        return coefficients, np.array([model.intercept_])
    bias, y = np.full(targets.shape[1], _LOG_ODDS_OF_UNSEEN_CLASS), targets.argmax(axis=1)
    seen = np.unique(y)
    bias[seen[0]] = 0.0
    if len(seen) > 1:
        # The log loss curves at most a quarter as much as the squared error does.
        with quiet_fitting():
            model = LogisticRegression(C=4 / penalty, max_iter=60).fit(features, y, weights)
        fitted = seen[1:] if len(seen) == 2 else seen
        coefficients[:, fitted], bias[fitted] = model.coef_.T, model.intercept_
    return coefficients, bias

"""The models that `Market.from_table` trains: linear, LightGBM and torch MLP, in five sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from scipy.special import softmax

from .._data import DECIMALS, Classes, Dataset
from .._util import REPEATABLE_LIGHTGBM, Array, quiet_fitting
from .content_model import ContentModel
from .protocol import in_classes

Core = Callable[[Array], Array]
AnyCore = TypeVar("AnyCore", bound=Core)

# The most useful setting of each family comes first, for markets with few models a site.
_PENALTIES = (1.0, 30.0, 0.1, 300.0, 5.0)
_LEAVES_TREES_RATE = ((31, 80, 0.08), (7, 60, 0.1), (63, 80, 0.1), (15, 60, 0.06), (4, 40, 0.15))
_HIDDEN_DECAY = (((64, 32), 0.01), ((16,), 0.1), ((64, 64), 0.1), ((32,), 0.01), ((32, 16), 1.0))
_PATIENCE = 20  # rounds of boosting without a gain
_MLP_STEPS, _MLP_BATCH = 300, 128
# A column that barely varies at one site must not be blown up to unit size.
_LEAST_SPREAD = 0.25
_ROWS_FOR_HALF = 20


@dataclass(frozen=True)
class Network:
    """Dense layers with ReLU between. Plain arrays, so that predicting needs no torch."""

    layers: list[tuple[Array, Array]]
    classify: bool

    def __call__(self, X: Array) -> Array:
        for weight, bias in self.layers[:-1]:
            X = np.maximum(X @ weight + bias, 0)
        X = X @ self.layers[-1][0] + self.layers[-1][1]
        return softmax(X, axis=1) if self.classify else X


@dataclass(frozen=True)
class Trees:
    """A LightGBM booster that predicts on one thread, with a column for each output."""

    booster: Any

    def __call__(self, X: Array) -> Array:
        return self.booster.predict(X, num_threads=1).reshape(len(X), -1)


@dataclass(frozen=True)
class Dated:
    """Two models: one for rows `within` the training dates, and one without dates for the rest.

    Trees would treat all of the future like their last few days, and a linear trend would run away.
    Both models read the dates' cycles.
    """

    within: Any
    beyond: Any
    dates: Array
    first: Array
    last: Array

    def __call__(self, X: Array) -> Array:
        is_within = ((self.first <= X[:, self.dates]) & (X[:, self.dates] <= self.last)).all(axis=1)
        if is_within.all():
            return self.within(X)
        outputs = self.beyond(X)
        if is_within.any():
            outputs[is_within] = self.within(X[is_within])
        return outputs


def dated(grow: Callable[[Array], AnyCore], X: Array, dates: Sequence[int]) -> AnyCore | Dated:
    """A model from `grow(mask of coordinates)`, or a `Dated` pair if there are `dates`."""
    core = grow(np.ones(X.shape[1]))
    if not dates:
        return core
    dateless = grow(~np.isin(np.arange(X.shape[1]), dates))
    if isinstance(dateless, Network):  # an input that was always 0 has kept its random weights
        dateless.layers[0][0][list(dates)] = 0.0
    first, last = np.fmin.reduce(X[:, dates]), np.fmax.reduce(X[:, dates])
    return Dated(core, dateless, np.array(dates), first, last)


@dataclass(frozen=True)
class Trained:
    """A built-in model: a `core` with its input and target scalers.

    It reads kernel coordinates, so that rows are encoded once for all models. For regression,
    `target_scale` is the target's mean and deviation, and the range that outputs are clipped to.
    With a `content` model, the core reads its answer after the coordinates, and the result is a
    weighted mean of the two in which the content model has `content_share`.
    """

    core: Core
    centre: Array
    spread: Array
    target_scale: tuple[float, float, float, float] | None
    labels: tuple[Any, ...] = ()
    content: ContentModel | None = None
    content_share: float = 0.0

    @classmethod
    def around(cls, core: Core, target_scale: Any = None, labels: Sequence[Any] = ()) -> "Trained":
        """The model of a core that takes coordinates as they are."""
        return cls(core, np.zeros(1), np.ones(1), target_scale, tuple(labels))

    def predict(self, data: Dataset, classes: Classes | None, decide: bool = False) -> Array:
        outputs = self.of_inputs(with_content(self.content, data))
        return outputs if classes is None else in_classes(outputs, self.labels, classes)

    def of_inputs(self, inputs: Array) -> Array:
        """The outputs for inputs that are the coordinates, then any content model's answer."""
        outputs = self.core((inputs - self.centre) / self.spread)
        if self.target_scale is not None:
            outputs = outputs * self.target_scale[1] + self.target_scale[0]
        if self.content is not None:
            outputs = outputs + self.content_share * (self.content.as_outputs(inputs) - outputs)
        return outputs if self.target_scale is None else np.clip(outputs, *self.target_scale[2:])

    def mixed_with(self, content: ContentModel, inputs: Array, targets: Array) -> "Trained":
        """The blend with a content model, by least squares on held-out rows, shrunk to half."""
        outputs = self.of_inputs(inputs) if len(inputs) else targets
        gaps, errors = content.as_outputs(inputs) - outputs, targets - outputs
        # A share of one half counts as a few more rows, since a small site holds out few.
        prior = _ROWS_FOR_HALF * (gaps**2).sum() / max(len(inputs), 1) or 1.0
        share = ((gaps * errors).sum() + prior / 2) / ((gaps**2).sum() + prior)
        return replace(self, content=content, content_share=round(float(np.clip(share, 0, 1)), 3))


def with_content(content: ContentModel | None, data: Dataset) -> Array:
    """The rows' coordinates, followed by any content model's answer."""
    return data.X if content is None else np.hstack([data.X, content(data.X, data.contents)])


def standardise_target(y: Array) -> tuple[Array, float, float]:
    """Rounded z-scores, which are the same in any unit, with the mean and the deviation."""
    mean, deviation = float(y.mean()), float(y.std()) if np.ptp(y) > 0 else 0.0
    return ((y - mean) / (deviation or 1.0)).round(DECIMALS), mean, deviation


def train(
    family: str,
    variant: int,
    X: Array,
    y: Array,
    n_classes: int,
    seed: int,
    weights: Array | None = None,
    dates: Sequence[int] = (),
) -> Trained:
    """Train one model. `y` is numbers if `n_classes` is 0, or else class codes, each present."""
    centre, spread = X.mean(axis=0), np.maximum(X.std(axis=0), _LEAST_SPREAD)
    X, target_scale = (X - centre) / spread, None
    if variant >= len(_PENALTIES):  # past the five sizes, models differ by their rows
        kept = np.random.default_rng(seed).random(len(y)) < 0.8
        kept[np.unique(y, return_index=True)[1] if n_classes else 0] = True
        X, y, variant = X[kept], y[kept], variant % len(_PENALTIES)
        weights = None if weights is None else weights[kept]
    if not n_classes:
        scores, mean, deviation = standardise_target(y)
        y, target_scale = scores, (mean, deviation, float(y.min()), float(y.max()))
    if n_classes == 1:
        core: Core = Network([(np.zeros((X.shape[1], 1)), np.zeros(1))], classify=True)
    else:
        fit = FAMILIES[family]
        core = dated(lambda seen: fit(variant, X * seen, y, n_classes, seed, weights), X, dates)
    return Trained(core, centre, spread, target_scale)


def linear_network(estimator: Any, X: Array, y: Array, weights: Array | None = None) -> Network:
    """Fit a scikit-learn linear model, and keep only its coefficients."""
    with quiet_fitting():
        estimator.fit(X, y, sample_weight=weights)
    weight, bias = np.atleast_2d(estimator.coef_).T, np.atleast_1d(estimator.intercept_)
    n_classes = len(getattr(estimator, "classes_", ()))
    if n_classes == 2:
        weight, bias = np.hstack([0 * weight, weight]), np.append(0.0, bias)
    return Network([(weight, bias)], classify=bool(n_classes))


def _linear(
    variant: int, X: Array, y: Array, n_classes: int, seed: int, weights: Array | None
) -> Core:
    from sklearn.linear_model import LogisticRegression, Ridge

    penalty = _PENALTIES[variant]
    estimator = LogisticRegression(C=1 / penalty) if n_classes else Ridge(penalty)
    return linear_network(estimator, X, y, weights)


def boost(
    X: Array,
    y: Array,
    n_classes: int,
    trees: int,
    weights: Array | None = None,
    check: tuple[Any, ...] | None = None,
    start: Array | None = None,
    categorical: list[int] | None = None,
    **settings: Any,
) -> Trees:
    """LightGBM trees, which add to each row's raw score in `start`.

    `check` is validation rows, targets, weights and any raw scores, for early stopping. The inputs
    at the positions in `categorical` are category codes.
    """
    import lightgbm

    objective = {"objective": "multiclass", "num_class": n_classes} if n_classes else {}
    parameters = {**REPEATABLE_LIGHTGBM, **objective, **settings}
    rows = lightgbm.Dataset(
        X, y, weight=weights, init_score=start, categorical_feature=categorical or "auto"
    )
    if check is None:
        return Trees(lightgbm.train(parameters, rows, trees))
    stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
    X, y, weights, *raw = check
    checked = rows.create_valid(X, y, weights, init_score=raw[0] if raw else None)
    return Trees(lightgbm.train(parameters, rows, trees, [checked], callbacks=[stopping]))


def _lightgbm(
    variant: int, X: Array, y: Array, n_classes: int, seed: int, weights: Array | None
) -> Core:
    leaves, trees, rate = _LEAVES_TREES_RATE[variant]
    return boost(
        X,
        y,
        n_classes,
        trees,
        weights,
        num_leaves=leaves,
        learning_rate=rate,
        min_data_in_leaf=int(np.clip(len(y) // 20, 2, 20)),
        lambda_l2=1.0,
        feature_fraction=0.8,
        seed=seed,
    )


def _mlp(
    variant: int, X: Array, y: Array, n_classes: int, seed: int, weights: Array | None
) -> Core:
    import torch
    from torch.nn import functional

    hidden, decay = _HIDDEN_DECAY[variant]
    generator = torch.Generator().manual_seed(seed)  # leaves the caller's global seed alone
    sizes = [X.shape[1], *hidden, n_classes or 1]
    layers = [
        (torch.randn(n_in, n_out, generator=generator) / n_in**0.5, torch.zeros(n_out))
        for n_in, n_out in zip(sizes, sizes[1:], strict=False)
    ]
    parameters = [tensor.requires_grad_() for layer in layers for tensor in layer]
    optimiser = torch.optim.AdamW(parameters, weight_decay=decay, fused=True)
    inputs = torch.tensor(X, dtype=torch.float32)
    targets = torch.tensor(y) if n_classes else torch.tensor(y[:, None], dtype=torch.float32)
    criterion = functional.cross_entropy if n_classes else functional.mse_loss
    batches = torch.randint(len(y), (_MLP_STEPS, _MLP_BATCH), generator=generator)
    if weights is not None:
        drawn = torch.multinomial(torch.tensor(weights), batches.numel(), True, generator=generator)
        batches = drawn.reshape(batches.shape)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for step, batch in enumerate(batches):
            optimiser.param_groups[0]["lr"] = 0.02 * (1 - step / _MLP_STEPS)
            optimiser.zero_grad()
            values = inputs[batch]
            for depth, (weight, bias) in enumerate(layers):
                values = torch.addmm(bias, values.relu() if depth else values, weight)
            criterion(values, targets[batch]).backward()
            optimiser.step()
    finally:
        torch.set_num_threads(threads)
    arrays = [(w.detach().double().numpy(), b.detach().double().numpy()) for w, b in layers]
    return Network(arrays, classify=bool(n_classes))


FAMILIES = {"linear": _linear, "lightgbm": _lightgbm, "mlp": _mlp}

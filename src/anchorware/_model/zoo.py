"""The models that `Market.from_table` trains: linear, LightGBM and torch MLP, in five sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.special import softmax

from .._data import DECIMALS, Classes, Dataset
from .._util import PUBLIC, REPEATABLE_LIGHTGBM, Array, People, quiet_fitting
from .content_model import ContentModel
from .protocol import in_classes
from .pruning import publishable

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
_LAST_STRETCH = 0.1  # as a share of the dates' range
# Outputs are clipped to the targets' likely range, which spans this many deviations each way.
TARGET_REACH = 4.0
# Trees that have more leaves than this learn private rows by heart.
_LEAST_PRIVATE_LEAVES, _PEOPLE_A_LEAF = 8, 100


@dataclass(frozen=True)
class Examples:
    """Several sites' rows to learn from. `targets` are (rows, outputs); `sites` count from 0."""

    X: Array
    targets: Array
    weights: Array
    people: People
    sites: Array

    def take(self, at: Array) -> "Examples":
        return Examples(
            self.X[at], self.targets[at], self.weights[at], self.people[at], self.sites[at]
        )


class _Task(NamedTuple):
    """What a family of models is to learn. A `shrinkage` over 1 regularises it more than usual."""

    X: Array
    y: Array
    n_classes: int
    seed: int
    weights: Array | None
    people: People
    shrinkage: float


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
class Held:
    """A model whose `dates` are clipped between `first` and `last`, in training and ever after.

    `last` lies a stretch before the end of the training dates, so all later rows are predicted
    like that whole stretch. Otherwise trees would treat the future like their last few days, and a
    linear trend would run away. The dates' cycles are not clipped.
    """

    core: Any
    dates: Array
    first: Array
    last: Array

    def __call__(self, X: Array) -> Array:
        return self.core(self.clipped(X))

    def clipped(self, X: Array) -> Array:
        X = X.astype(float)
        X[:, self.dates] = X[:, self.dates].clip(self.first, self.last)
        return X

    @property
    def cores(self) -> list[Any]:
        return [self.core]


def held(
    grow: Callable[[Core], AnyCore], X: Array, dates: Sequence[int], people: People
) -> AnyCore | Held:
    """The model that `grow(clip)` learns from `clip(X)`. It is `Held` if there are `dates`."""
    if not dates:
        return grow(np.asarray)
    first, end = np.array([people.likely_range(X[:, date], reach=0.0) for date in dates]).T
    model = Held(None, np.array(dates), first, end - _LAST_STRETCH * (end - first))
    return replace(model, core=grow(model.clipped))


def cores_of(core: Any) -> list[Any]:
    """The trees or networks behind a built-in model. One of format 3 may have two."""
    return getattr(core, "cores", [core])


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
    people: People = PUBLIC,
    shrinkage: float = 1.0,
) -> Trained:
    """Train one model. `y` is numbers if `n_classes` is 0, or else class codes, each present."""
    X = people.tamed(X)
    centre, spread = X.mean(axis=0), np.maximum(X.std(axis=0), _LEAST_SPREAD)
    X, target_scale = (X - centre) / spread, None
    if variant >= len(_PENALTIES):  # past the five sizes, models differ by their rows
        kept = np.random.default_rng(seed).random(len(y)) < 0.8
        kept[np.unique(y, return_index=True)[1] if n_classes else 0] = True
        kept |= not people[kept].are_enough
        people, variant = people[kept], variant % len(_PENALTIES)
        X, y = people.tamed(X[kept]), y[kept]
        weights = None if weights is None else weights[kept]
    if not n_classes:
        scores, mean, deviation = standardise_target(y)
        y, target_scale = scores, (mean, deviation, *people.likely_range(y, TARGET_REACH))
    if n_classes == 1:
        core: Core = Network([(np.zeros((X.shape[1], 1)), np.zeros(1))], classify=True)
    else:
        fit, task = FAMILIES[family], _Task(X, y, n_classes, seed, weights, people, shrinkage)
        core = held(lambda clip: fit(variant, task._replace(X=clip(X))), X, dates, people)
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


def _linear(variant: int, task: _Task) -> Core:
    from sklearn.linear_model import LogisticRegression, Ridge

    penalty = _PENALTIES[variant] * task.shrinkage**2
    estimator = LogisticRegression(C=1 / penalty) if task.n_classes else Ridge(penalty)
    return linear_network(estimator, task.X, task.y, task.weights)


def boost(
    X: Array,
    y: Array,
    n_classes: int,
    trees: int,
    weights: Array | None = None,
    check: tuple[Array, Array, Array, Array | None] | None = None,
    start: Array | None = None,
    categorical: list[int] | None = None,
    people: People = PUBLIC,
    **settings: Any,
) -> Trees:
    """LightGBM trees, which add to each row's raw score in `start`.

    `check` is validation rows, targets, weights and any raw scores, for early stopping. The inputs
    at the positions in `categorical` are category codes. Each leaf has enough `people`.
    """
    import lightgbm

    objective = {"objective": "multiclass", "num_class": n_classes} if n_classes else {}
    parameters = {**REPEATABLE_LIGHTGBM, **objective, **settings}
    if not people.are_public:
        # This spares most of the pruning. A leaf seldom has all of a person's rows.
        least_rows = people.least * max(len(X) / people.count / 2, 1)
        parameters["min_data_in_leaf"] = max(
            parameters.get("min_data_in_leaf", 20), int(least_rows)
        )
    rows = lightgbm.Dataset(
        X, y, weight=weights, init_score=start, categorical_feature=categorical or "auto"
    )
    if check is None:
        booster = lightgbm.train(parameters, rows, trees)
    else:
        stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
        checked = rows.create_valid(check[0], check[1], check[2], init_score=check[3])
        booster = lightgbm.train(parameters, rows, trees, [checked], callbacks=[stopping])
    return Trees(booster if people.are_public else publishable(booster, X, people))


def _lightgbm(variant: int, task: _Task) -> Core:
    X, y, n_classes, seed, weights, people, shrinkage = task
    leaves, trees, rate = _LEAVES_TREES_RATE[variant]
    if not people.are_public:
        leaves = min(leaves, max(_LEAST_PRIVATE_LEAVES, people.count // _PEOPLE_A_LEAF))
    # Shrinkage first takes leaves and thresholds, which costs little accuracy, and only then
    # rounds.
    return boost(
        X,
        y,
        n_classes,
        int(trees * min(4 / shrinkage, 1)),
        weights,
        people=people,
        num_leaves=max(int(leaves / shrinkage), 2),
        learning_rate=rate * min(shrinkage, 4) ** 0.5,
        max_bin=max(int(255 / shrinkage**3), 12),
        min_data_in_leaf=int(np.clip(len(y) // 20, 2, 20)),
        lambda_l2=1.0,
        feature_fraction=0.8,
        seed=seed,
    )


def _mlp(variant: int, task: _Task) -> Core:
    import torch
    from torch.nn import functional

    X, y, n_classes, seed, weights, _, shrinkage = task
    hidden, decay = _HIDDEN_DECAY[variant]
    n_steps = int(_MLP_STEPS / shrinkage**1.5)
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
    batches = torch.randint(len(y), (n_steps, _MLP_BATCH), generator=generator)
    if weights is not None:
        drawn = torch.multinomial(torch.tensor(weights), batches.numel(), True, generator=generator)
        batches = drawn.reshape(batches.shape)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for step, batch in enumerate(batches):
            optimiser.param_groups[0]["lr"] = 0.02 * (1 - step / n_steps)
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

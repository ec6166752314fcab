"""Instance-recurrent reuse (Wu et al.): a selector sends each row to the models that know it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._util import REPEATABLE_LIGHTGBM, Array, Seed, as_seed
from .kernels import herd
from .learnwares import Learnware, are_labels, check_learnwares, outputs_of
from .rkme import RKME, content_of, rows_for

_HERDED, _CANDIDATES, _BLUR, _ROUNDS = 100, 600, 0.1, 100


@dataclass(frozen=True, eq=False, repr=False)
class Selector:
    """Combines learnwares into one predictor, without their training rows. Make one with `fit`."""

    learnwares: list[Learnware]
    class_of: Array
    booster: Any
    classify: bool

    @classmethod
    def fit(
        cls, learnwares: Iterable[Learnware], classify: bool | None = None, random_state: Seed = 0
    ) -> "Selector":
        """Train LightGBM to tell which specification a row comes from, on points drawn from each.

        The paper only cites this method. If the models `classify`, each row goes to its likeliest
        specification, whose models vote. Otherwise the probabilities weight the models' outputs. By
        default they classify if they give probabilities, texts or whole numbers. `learnwares` is a
        list of the learnwares to combine, and `random_state` seeds the points.
        """
        chosen, seed = check_learnwares(learnwares), as_seed(random_state)
        if classify is None:
            own = [outputs_of(each, each.spec.points) for each in chosen]
            classify = all(outputs.ndim == 2 or are_labels(outputs) for outputs in own)
        specs, class_of = distinct_specs([each.spec for each in chosen])
        booster = train([imitation(s, seed) for s in specs], seed) if len(specs) > 1 else None
        return cls(chosen, class_of, booster, classify)

    def predict(self, X: ArrayLike) -> Array:
        """The combined output for the (N, d) rows `X`, in the shape of each model's output."""
        rows = rows_for(self.learnwares[0].spec, X)
        outputs = [outputs_of(each, rows) for each in self.learnwares]
        if len(kinds := {(each.shape, each.dtype.kind in "biuf") for each in outputs}) > 1:
            raise ValueError(f"The models' outputs differ in (shape, being numbers): {kinds}.")
        chances = self.booster.predict(rows, num_threads=1) if self.booster else np.ones((1, 1))
        weights = shares(chances, self.class_of, self.classify).T
        if self.classify and outputs[0].ndim == 1:
            labels = np.unique(outputs)
            votes = [(weights * (np.array(outputs) == label)).sum(axis=0) for label in labels]
            return labels[np.argmax(votes, axis=0)]
        return np.einsum("mn,mn...->n...", weights, outputs)


def distinct_specs(specs: Sequence[RKME]) -> tuple[tuple[RKME, ...], Array]:
    """The distinct specifications, which are the selector's classes, and each one's class."""
    by_key = {content_of(spec): spec for spec in specs}
    # Sorting by points and not by hash keeps the order the same after a change of unit.
    distinct = tuple(sorted(by_key.values(), key=lambda spec: spec.points[0].tolist()))
    return distinct, np.array([distinct.index(by_key[content_of(spec)]) for spec in specs], int)


def imitation(spec: RKME, seed: int) -> Array:
    """Equally weighted points that imitate a specification, herded from its points with jitter."""
    rng = np.random.default_rng(seed)
    weights = np.maximum(spec.weights, 0) / np.maximum(spec.weights, 0).sum()
    spread = np.sqrt(weights @ (spec.points - weights @ spec.points) ** 2)
    candidates = spec.points[rng.choice(len(weights), _CANDIDATES, p=weights)]
    jitter = rng.uniform(0, 0.5, (_CANDIDATES, 1)) * rng.normal(size=candidates.shape)
    candidates = candidates + spread * jitter
    gram = spec.gram(candidates, candidates)
    return candidates[herd(gram, spec.evaluate(candidates), _HERDED, may_repeat=True)]


def train(
    imitations: Sequence[Array],
    seed: int,
    priors: Sequence[float] | None = None,
    snap: Callable[[Array], Array] = np.asarray,
) -> Any:
    """A booster that tells imitations apart. `priors` weights each, and `snap` makes valid rows."""
    import lightgbm

    herded, classes = np.array(imitations), np.repeat(np.arange(len(imitations)), _HERDED)
    # Reduced points are smoother than real rows, and trees would split on that: a pixel that is
    # exactly 0 in one class and 0.001 in another. Common noise and random thresholds prevent it.
    blur = _BLUR * np.sqrt(herded.var(axis=1).mean())
    points = np.concatenate(herded + blur * np.random.default_rng(seed).normal(size=herded.shape))
    weights = None if priors is None else (np.array(priors) / np.mean(priors))[classes]
    settings = {"objective": "multiclass", "num_class": len(herded), "seed": seed}
    settings |= {"extra_trees": True, "max_bin": 63, **REPEATABLE_LIGHTGBM}
    return lightgbm.train(
        settings, lightgbm.Dataset(snap(points), classes, weight=weights), _ROUNDS
    )


def shares(chances: Array, class_of: Array, route: bool) -> Array:
    """The models' shares, (N, models). Those with one specification divide its chance equally."""
    if route:
        chances = np.eye(chances.shape[1])[chances.argmax(axis=1)]
    return (chances / np.bincount(class_of))[:, class_of]

"""The methods that the library does not offer: the paper's baselines, and a sceptic's."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from .._encoder import Encoder
from .._identify import Keep
from .._local import fit_local
from .._market import Market
from .._rkme import RKME
from .._score import Examination
from .._simplex import project, stack_weights
from .._targets import Classes
from .._zoo import Trees, boost, standardise_target, train
from .data.recipe import MARKET
from .markets import Study
from .trial import Trial

_MOST_POOLED_ROWS = 100_000


def _by_spec(exam: Examination) -> dict[RKME, list[str]]:
    sharing: dict[RKME, list[str]] = {}
    for name in exam.store.names():
        sharing.setdefault(exam.spec(name), []).append(name)
    return sharing


def rkme_task(exam: Examination, user: RKME) -> list[str]:
    """The learnwares with the nearest specification. They tie, so one is taken at random."""
    sharing = _by_spec(exam)
    return sharing[min(sharing, key=user.distance)]


def rkme_instance(exam: Examination, user: RKME, market: Market) -> dict[str, float]:
    """The mixture of all specifications nearest to the user's: each learnware's part's weight."""
    sharing = _by_spec(exam)
    firsts = [names[0] for names in sharing.values()]
    norms = np.array([spec._squared_norm for spec in sharing])
    gram = (norms + norms[:, None] - market._keeper.divergences.distances(firsts, firsts) ** 2) / 2
    weights = project(gram, np.array([user._inner(s) for s in sharing]), user._squared_norm).weights
    parts = zip(sharing.values(), weights, strict=True)
    return {name: float(weight) for names, weight in parts if weight > 0 for name in names}


def rkme_instance_loss(trial: Trial, weights: dict[str, float], width: float) -> float:
    store, names = trial.market(width)._store, list(weights)
    priors = {store.entry(name).spec_key: weight for name, weight in weights.items()}
    return trial.loss(
        trial.selector(names, width, priors).combine(trial.outputs(names), trial.rows)
    )


def random_subset(exam: Examination, size: int, k: int, U: float, seed: int) -> list[str]:
    """The best k by Eq. 4 among as many random learnwares as the anchors examined."""
    subset = np.random.default_rng(seed).permutation(exam.store.names())[:size].tolist()
    return Keep(k).of(subset, lambda name: exam.score(name, U))


def stack_loss(trial: Trial, exam: Examination, names: Sequence[str]) -> float:
    weights = stack_weights(np.array([exam.outputs(name) for name in names]), exam.targets)
    used = np.flatnonzero(weights)
    return trial.loss(np.tensordot(weights[used], trial.outputs([names[i] for i in used]), 1))


def local_loss(trial: Trial, X: pd.DataFrame, y: pd.Series, kind: str) -> float:
    """One of the default search's local models, by itself."""
    encoder, targets, level, unit = Encoder.of(X), trial.as_targets(y.to_numpy()), 0.0, 1.0
    if not trial.classify:
        targets, level, unit = standardise_target(targets)
    model = fit_local(kind, encoder.rows(X).encoded, targets, trial.classify, seed=0)
    return trial.loss(level + unit * model(encoder.rows(trial.X_test).encoded))


def local_losses(trial: Trial, X: pd.DataFrame, labels: pd.Series) -> dict[str, float]:
    """Methods that see the user's labelled rows alone."""
    encoder, y = Encoder.of(X), labels.to_numpy()
    known, test = encoder.rows(X).encoded, encoder.rows(trial.X_test).encoded
    if trial.classify:
        seen = Classes(y)
        scratch = train("lightgbm", 0, known, seen.columns(y), len(seen), 0).outputs(test)
        predictions = seen.labels[scratch.argmax(axis=1)]
    else:
        predictions = train("lightgbm", 0, known, y, 0, 0).outputs(test)[:, 0]
    return {
        "From-scratch": trial.loss_of_predictions(predictions),
        "Constant": trial.loss(np.tile(trial.as_targets(y).mean(axis=0), (len(test), 1))),
        "Ridge": local_loss(trial, X, labels, "ridge"),
        "Forest": local_loss(trial, X, labels, "forest"),
    }


def pooled_loss(trial: Trial) -> float:
    """One LightGBM model on all developers' rows, which a real market never sees."""
    return trial.loss(_pooled(trial.study, trial.user.withheld)(trial.rows.encoded))


@lru_cache(maxsize=2)
def _pooled(study: Study, without: str | None) -> Trees:
    table = study.data.table
    rows = table[(table["role"] == MARKET) & (table["group"] != without)]
    rows = rows.sample(min(len(rows), _MOST_POOLED_ROWS), random_state=0)
    X, y = study.market()._encoder.rows(rows).encoded, rows["y"].to_numpy()
    n_classes = 0
    if study.data.task == "classification":
        classes = Classes(table["y"].unique())
        y, n_classes = classes.columns(y), len(classes)
    return boost(X, y, n_classes, 100, num_leaves=63, lambda_l2=1.0, max_bin=127, seed=0)

"""Where a site's fit starts: its link, its design, and its prior before any label adapts it."""

from dataclasses import replace

import numpy as np

from .._data import Classes, Dataset
from .._gp import (
    DRIFTS,
    LOCAL_VARIANCES,
    OWN_FUNCTION,
    WIDE_VARIANCES,
    Design,
    Identity,
    Kernel,
    Likelihood,
    Log,
    Logit,
    SitePrior,
    frequencies_of,
)
from .._util import Array, resolution
from .features import FeatureMap
from .methods import ADAPTED, CONSTANT, POOLED
from .mixture import Mixture

# If the task is probably that of some learnwares, every variance but the noise is multiplied by
# this. That is so if the labels single them out, or if they are the site's own.
ONCE_CHOSEN = 0.1
# The within-site model's gap is scaled down if it is over this many times its usual size.
_UNUSUAL_GAP = 1.5
# Labels drawn from models cannot show what those models miss. Without real rows to learn from,
# each curved part of a site's own log odds therefore has this variance or more.
_LEAST_OWN_LOG_ODDS = dict.fromkeys(["smooth", "rough", "additive"], 0.5)
# Without a market, this is the typical deviation of the log odds.
_LOCAL_LOG_ODDS = 2.2

_OF_LEARNWARES = {"generalist", "learnwares", "within sites", "patterns"}
_BEYOND_LEVEL = {*_OF_LEARNWARES, *OWN_FUNCTION, *DRIFTS, "size", "slope", "own columns", "content"}
_LEFT_OUT = {
    ADAPTED: _OF_LEARNWARES,
    CONSTANT: {*_BEYOND_LEVEL, "adaptation", "outliers"},
    POOLED: {*_BEYOND_LEVEL, "level", "adaptation"},
}


def left_out_by(method: str, n_labels: int) -> set[str]:
    """What a simpler method does without. With no labels, the parts only set intervals' width."""
    return _LEFT_OUT.get(method, set()) if n_labels else set()


def start_with_market(
    mixture: Mixture,
    learned: SitePrior | None,
    features: FeatureMap,
    data: Dataset,
    targets: Array,
    classes: Classes | None,
    asked_link: str | None,
) -> tuple[Mixture, FeatureMap, Design, SitePrior]:
    """The `learned` prior or else a wide one. The within-site model stays only with the former."""
    if learned is not None and isinstance(learned.link, Log) and (targets < 0).any():
        learned = None
    outputs = mixture.mean(mixture.base)
    link: Likelihood
    if classes is not None:
        link = Logit.of(outputs, targets)
    elif learned is not None:
        link = learned.link
    else:
        link = _wide_link(outputs, targets, mixture.error_variance(targets), asked_link)
    mixture = mixture.without_within() if learned is None else mixture
    features = features.around(
        mixture, link, _UNUSUAL_GAP * learned.usual_gap if learned else np.inf
    )
    rows, width = features.design(data, link, mixture, mixture.base), len(features.centre)

    shares = WIDE_VARIANCES
    if mixture.is_chosen:
        shares = {name: v if name == "noise" else v * ONCE_CHOSEN for name, v in shares.items()}
    if learned is None:
        prior = SitePrior(
            link, Kernel.starting(link, [rows], importance_in(mixture, width), shares)
        )
    else:
        kernel = learned.kernel_for(width).completed([rows], shares)
        prior = replace(learned, link=link, kernel=kernel, positions=None)
    if classes is not None and not prior.from_rows:
        prior = replace(prior, kernel=prior.kernel.at_least(_LEAST_OWN_LOG_ODDS))
    return mixture, features, rows, prior


def start_alone(
    features: FeatureMap, data: Dataset, targets: Array, classes: Classes | None
) -> tuple[FeatureMap, Design, SitePrior]:
    """The prior of the site's rows alone, around their mean. A market must beat this."""
    link: Likelihood
    if classes is None:
        weights = data.labelled.every_weight(features.plain_weight) / features.usual_weight
        mean = np.average(targets, axis=0, weights=weights)
        unit = float(max(targets.std(), 1e-7 * min(abs(mean[0]), resolution(targets))) or 1e-7)
        link = Identity(unit, float(targets.min()), float(mean[0]))
    else:
        mean = frequencies_of(targets)
        link = Logit.of(np.tile(mean, (len(targets), 1)), targets, _LOCAL_LOG_ODDS)
    features = replace(features, constant=mean)
    rows = features.design(data, link, None, None)
    importance = importance_in(None, len(features.centre))
    return (
        features,
        rows,
        SitePrior(link, Kernel.starting(link, [rows], importance, LOCAL_VARIANCES)),
    )


def importance_in(mixture: Mixture | None, width: int) -> Array:
    """Each coordinate's importance to the generalist, or an even share if that lacks it."""
    importance = np.full(width, np.nan)
    if mixture is not None and mixture.importance is not None:
        importance[: len(mixture.importance)] = mixture.importance
    return np.nan_to_num(importance, nan=1 / width)


def _wide_link(outputs: Array, targets: Array, variance: float, asked: str | None) -> Likelihood:
    usual, lowest = float(outputs.mean()), float(min(outputs.min(), targets.min(initial=np.inf)))
    if asked == "log" and usual > 0 and not (targets < 0).any():
        return Log(min(variance**0.5 / usual, 1.0), max(lowest, 0.01 * usual), usual)
    return Identity(variance**0.5, lowest, usual)

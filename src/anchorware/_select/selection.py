"""From the candidates to the few that make the prior mean: by the inputs, or by the labels."""

from dataclasses import replace
from itertools import compress

import numpy as np

from .._data import Classes, Schema
from .._gp import SitePrior, untied_share
from .._model import (
    Generalist,
    Network,
    Scaled,
    Trained,
    failure,
    mapped_coordinates,
    outlandish,
    strictly,
)
from .._util import Array
from .gates import gate_power
from .methods import CONSTANT
from .mixture import BasePredictions, Mixture
from .mixture_weights import constant_weights, greedy_weights, match_inputs
from .retrieval import Retrieval
from .view import View

_SPECS_FOR_POWER = 12
# The mean keeps up to _MOST_KEPT learnwares that each have _LEAST_SHARE. More stay if dropping them
# would move it, in mean square, by over _MATTERS times its residual variance.
_MOST_KEPT, _LEAST_SHARE, _MATTERS = 10, 0.02, 0.1
_LEAST_BRIER = 0.02
# One confident mistake must not outweigh all other rows.
_LEAST_PROBABILITY = 0.01

# The labels may blend one learnware for every _LABELS_PER_MEMBER of them. They may choose only if
# under _MOST_UNCOVERED of the site's rows lie in regions that have no label.
_LABELS_PER_MEMBER, _MOST_UNCOVERED = 2, 0.05

# At these log odds, the generalist is the whole of the mean.
_ALL_THE_SAY = 40.0


def candidates(
    retrieval: Retrieval, corrects_overlap: bool
) -> tuple[Mixture | None, SitePrior | None]:
    """The mixture of all candidates that work, weighted by the inputs, and the market's prior."""
    view, catalogue = retrieval.view, retrieval.catalogue
    _skip_outlandish(view, retrieval.usable())
    if not (names := retrieval.usable()):
        return None, None
    outputs = _without_stand_ins(view, names)
    base = BasePredictions(outputs, retrieval.log_gates(names), np.zeros(outputs.shape[1:]))
    specs, models = [view.spec(name) for name in names], [view.model(name) for name in names]
    own_losses = np.array([view.own_loss(name) for name in names], float)
    known = np.zeros(len(names))
    if generalist := catalogue.generalist if retrieval.has_room_for_generalist else None:
        keys, sites = set(generalist.spec_keys), generalist.sites
        learnwares = [catalogue[name] for name in names]
        known = np.array(
            [each.spec_page.key in keys or each.site in sites for each in learnwares], float
        )
    mixture, prior = Mixture(view.schema, names, models, specs, own_losses, known, base), None
    if generalist and known.any():
        mixture, prior = _with_generalist(mixture, generalist, view)
        mixture = replace(mixture, known=_covered(known > 0, base.log_gates))
    power = gate_power(list(dict.fromkeys(specs))[:_SPECS_FOR_POWER])
    return mixture.fit(power, generalist.share if generalist else 0.5, corrects_overlap), prior


def _covered(has_taught: Array, log_gates: Array) -> Array:
    """How far each learnware's inputs are known to the generalist, from 0 to 1.

    A learnware that was added later counts as known as far as the generalist's teachers have gates
    as high as its own. So it lowers the generalist's share only in rows that are new to that.
    """
    if has_taught.all():
        return 1.0 * has_taught
    own = np.exp(log_gates - log_gates.max(axis=1, keepdims=True))
    shared = np.exp(np.minimum(log_gates[has_taught].max(axis=0) - log_gates, 0.0))
    return np.where(has_taught, 1.0, (own * shared).sum(axis=1) / own.sum(axis=1))


def _with_generalist(
    mixture: Mixture, generalist: Generalist, view: View
) -> tuple[Mixture, SitePrior | None]:
    """The mixture with the generalist and its prior, in the user's columns and unit."""
    # Columns that the user lacks are imputed from the specifications that resemble their rows.
    firsts = [mixture.specs.index(spec) for spec in dict.fromkeys(mixture.specs)]
    weights = match_inputs(mixture.base.log_gates[firsts])[0] + 0.1 / len(firsts)
    near = {mixture.names[at]: weight for at, weight in zip(firsts, weights, strict=True)}
    model, view.ran_generalist = view.reader(generalist.model, generalist.schema, near), True
    outputs = strictly(model, view.data, view.classes)
    factor, within = view.factor_for(outputs), None
    base = replace(mixture.base, generalist=factor * outputs)
    if generalist.within is not None:
        within = view.reader(generalist.within.scaled(factor), generalist.schema, near)
        base = replace(base, within=within.predict(view.data, None))
    model = model if factor == 1 else Scaled(model, factor)
    mapped = mapped_coordinates(generalist.schema, view.schema, view.matching.mapped)[::-1]
    importance, prior = in_other_columns(generalist, generalist.prior, view.schema, factor, mapped)
    return replace(
        mixture, base=base, generalist=model, within=within, importance=importance
    ), prior


def in_other_columns(
    generalist: Generalist, prior: SitePrior | None, schema: Schema, factor: float, *mapped: Array
) -> tuple[Array, SitePrior | None]:
    """A generalist's importances and a prior, for a site of this schema whose unit has `factor`."""
    ours, theirs = positions = np.hstack([schema.overlap(generalist.schema), *mapped])
    importance = np.full(schema.width, np.nan)
    importance[ours] = generalist.importance[theirs]
    return importance, prior and replace(prior, link=prior.link.scaled(factor), positions=positions)


def pruned(mixture: Mixture, targets: Array) -> Mixture:
    """The mixture of only the learnwares that matter to it, the largest share first."""
    shares = mixture.shares(mixture.base)
    # Rounding keeps equal shares in order, whatever their last digits are.
    use = shares.mean(axis=1).round(9)
    kept = np.argsort(-use, kind="stable")[: np.clip((use >= _LEAST_SHARE).sum(), 1, _MOST_KEPT)]
    whole = mixture.mean(mixture.base, shares)
    allowed = _MATTERS * max(mixture.error_variance(targets), (whole.shape[1] > 1) * _LEAST_BRIER)
    while True:
        smaller = mixture.only(kept)
        changes = ((smaller.mean(smaller.base) - whole) ** 2).sum(axis=1)
        if changes.mean() <= allowed or len(kept) == len(use):
            break
        missed = (shares @ changes / changes.sum()).round(9)
        missed[kept] = -1
        kept = np.append(kept, missed.argmax())
    use = smaller.shares(smaller.base).mean(axis=1).round(9)
    return mixture.only(kept[np.argsort(-use, kind="stable")])


def labels_cover(mixture: Mixture, n_labels: int) -> bool:
    """Whether the labelled rows lie in every region that the site's rows do, by the gates.

    Labels from one region say nothing of which learnwares suit another. A learnware counts as
    covered if its shares of the labelled rows add up to its mean share of any one row.
    """
    shares = mixture.shares(mixture.base)
    uncovered = np.maximum(shares.mean(axis=1) - shares[:, :n_labels].sum(axis=1), 0.0)
    return bool(uncovered.sum() < _MOST_UNCOVERED)


def chosen_by_labels(mixture: Mixture, targets: Array) -> Mixture:
    """The learnwares that the labels choose. This serves a market whose tasks differ in labelling.

    It is a Bayesian average of single learnwares, a fixed blend of a few, or a gated mixture,
    whichever is most probable.
    """
    n_rows, base = len(targets), mixture.base.take(slice(len(targets)))
    log_prior = mixture.log_weights - np.logaddexp.reduce(mixture.log_weights)
    log_weights = log_prior - misfit(base.outputs, targets)
    one = np.exp(log_weights - np.logaddexp.reduce(log_weights))
    options = [(one, 0.0, float(one @ (np.log(one + 1e-300) - log_prior)))]
    ungated = constant_weights(base.outputs, targets, any_level=False)
    gated = greedy_weights(base.outputs, base.log_gates, targets)
    for power, weights in ((0.0, ungated), (1.0, gated)):
        weights = np.where(weights < _LEAST_SHARE, 0.0, weights)
        # Any few numbers are matched exactly by some blend of as many models, and `misfit` would
        # take that for endless evidence. For classes it is bounded.
        n_untied = n_rows * untied_share(targets) if targets.shape[1] == 1 else np.inf
        if np.count_nonzero(weights) * _LABELS_PER_MEMBER > n_untied:
            continue
        # The penalty is for picking each member, and for fitting its weight as in the BIC.
        penalty = -log_prior[weights > 0].sum() + np.count_nonzero(weights) * np.log(n_rows) / 2
        options.append((weights, power, float(penalty)))

    def with_weights(weights: Array, power: float, penalty: float) -> Mixture:
        used = np.argsort(-weights.round(9), kind="stable")
        used = used[: np.clip((weights >= _LEAST_SHARE).sum(), 1, None)]
        alone = replace(mixture, known=0 * mixture.known, generalist_odds=0.0, tolerance=None)
        return replace(
            alone.only(used), log_weights=np.log(weights[used]), power=power, penalty=penalty
        )

    mixtures = [with_weights(*option) for option in options if option[0].any()]
    return min(mixtures, key=lambda m: misfit(m.mean(m.base)[:n_rows], targets) + m.penalty)


def only_the_generalist(method: str, mixture: Mixture | None, classes: Classes | None) -> Mixture:
    """The prior mean of a simpler method: the generalist or, for CONSTANT, its average."""
    if mixture is None or (mixture.generalist is None and method != CONSTANT):
        raise ValueError(
            f"The method {method!r} needs a generalist, which is one model of all sites. The "
            "market has none that covers rows like these."
        )
    if method == CONSTANT:
        base = mixture.base
        usual = (mixture.mean(base) if mixture.generalist is None else base.generalist).mean(axis=0)
        core = Network([(np.zeros((mixture.schema.width, len(usual))), usual)], classify=False)
        always = Trained.around(core, labels=() if classes is None else list(classes.labels))
        base = replace(base, generalist=np.tile(usual, (len(base.generalist), 1)))
        mixture = replace(mixture, generalist=always, base=base)
    everyone = np.ones(len(mixture.names))
    mixture = replace(mixture, known=everyone, generalist_odds=_ALL_THE_SAY, tolerance=None)
    # One learnware is left to carry the generalist, so that the others need not run.
    return mixture.without_within().only(mixture.shares(mixture.base).mean(axis=1).argmax()[None])


def misfit(outputs: Array, targets: Array) -> Array:
    """Minus the log likelihood of the labels, up to a constant, if the noise may have any size."""
    if targets.shape[1] > 1:
        return -np.log((outputs * targets).sum(axis=-1) + _LEAST_PROBABILITY).sum(axis=-1)
    squares = ((outputs - targets) ** 2).sum(axis=(-1, -2))
    return (
        len(targets)
        * untied_share(targets)
        / 2
        * np.log(squares + 1e-14 * (targets**2).sum() + 1e-300)
    )


def _skip_outlandish(view: View, names: list[str]) -> None:
    """Skip models whose outputs dwarf most others', if no label shows the target's size."""
    if view.classes is None and view.reach == np.inf:
        for name in compress(names, outlandish([view.outputs(name) for name in names])):
            cause = "its outputs are vastly larger than the other models'"
            view.skipped[name] = str(failure(name, cause))


def _without_stand_ins(view: View, names: list[str]) -> Array:
    """The outputs, with NaN again where a model failed, except in rows where all of them did."""
    outputs = np.array([view.outputs(name) for name in names])
    is_lacking = np.zeros(outputs.shape[:2], bool)
    for row, name in zip(is_lacking, names, strict=True):
        if name in view.failed_rows:
            row[:] = view.failed_rows[name][0]
    return np.where((is_lacking & ~is_lacking.all(axis=0))[..., None], np.nan, outputs)

"""The default search: the market is a prior, and the labels move it as far as they can."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._encoding import Classes, squared
from .._models import has_been_negative
from .._reuse import (
    ONLY_LOCAL,
    PARTS,
    UNKNOWN,
    Choice,
    Dependence,
    Forecast,
    Helper,
    Numbers,
    PartialSpec,
    Training,
    can_judge,
    helper_weight,
    market_is_useless,
    shows_no_skill,
    verdict_of,
)
from .._util import Array
from .candidates import Scout
from .outcome import ALL_LOCAL, EXPERTS, Outcome, explain, part_weights, with_helper
from .panel import Panel, convene
from .predictor import Predictor
from .score import Examination
from .user_side import Fit, UserSide, spell_of_time

# With fewer labels no other local model can be cross-validated, and with more, trees often win.
_ROWS_FOR_HELPER, _ROWS_FOR_TREES = 5, 200
# To replace the market, the local model's held-out loss must be within these multiples of its.
_NO_WORSE, _FAR_BETTER = 1.05, 0.25
# At this multiple, it needs no other evidence.
_BEYOND_DOUBT = 0.1


class _Helped(NamedTuple):
    """A fit, mixed with any helper: its weight, and the mixture's held-out outputs."""

    fit: Fit
    weight: float
    outputs: Array

    @property
    def optimism(self) -> float:
        return self.fit.optimism ** (1 - self.weight)


def reuse(
    scout: Scout, dependence: Dependence, estimator: Any, seed: int
) -> tuple[Predictor, Outcome]:
    """Fit a predictor with the scout's candidates. `estimator` is the user's own local model."""
    user = _prepare(scout, dependence, seed)
    market = None if user.panel is None else user.with_market()
    alone = user.alone() if len(user.targets) else None
    weights = ALL_LOCAL
    if user.panel is not None and market is not None:
        weights = part_weights(user.panel, market.fitting.posterior, market.rows)
    main = alone if alone is not None and _turns_down(user, market, alone, weights) else market
    assert main is not None

    columns = main.rows.columns[: len(user.targets)]
    training = Training(columns, user.exam.rows, user.targets, user.classes, seed)
    choice = _choose_helper(user, training, estimator, trains_locally=main is alone)
    found = _helped(user, main, choice)
    local = None if alone is None else _helped(user, alone, choice)
    panel = user.panel
    if local is not None and (main is alone or found.weight > ONLY_LOCAL):
        found, panel, weights = local, None, ALL_LOCAL
    else:
        weights = with_helper(weights, found.weight)

    helpers = training.refit(choice) if choice and found.weight else ()
    estimates = _estimates(user, found, local)
    losses = _part_losses(user, market) | {"local": estimates.loc["local", "loss"]}
    mostly_helped = choice is not None and local is not None and local.weight > 0.5
    outcome = Outcome(
        verdict_of(weights["local"]),
        *explain(scout, panel, weights),
        estimates,
        pd.DataFrame({"weight": weights, "loss": [losses[part] for part in weights.index]}),
        local_kind=choice.name if choice and mostly_helped else "Gaussian process",
        held_out=pd.DataFrame(found.outputs, index=found.fit.held_out.rows),
        held_out_local=None if local is None else local.outputs,
        held_out_deviations=_deviations(found.fit),
        generalist_share=panel.generalist_share if panel else 0.0,
        is_checked=local is not None,
        generalist=panel.generalist.kind if panel and panel.generalist else None,
    )
    return _predictor(user, panel, found, helpers), outcome


def without_market(exam: Examination, seed: int) -> Predictor:
    """The Gaussian process of the user's rows alone, which a market must beat."""
    classes = exam.classes
    user = UserSide(exam, None, classes, Dependence(), _floor(exam, None), seed)
    return _predictor(user, None, _helped(user, user.alone(), None), ())


def _prepare(scout: Scout, dependence: Dependence, seed: int) -> UserSide:
    exam = scout.exam
    if dependence.clusters is None:
        times = (exam.rows.encoded[:, coordinate] for coordinate in spell_of_time(exam))
        dependence = Dependence(time=next((time for time in times if np.ptp(time)), None))
    panel, classes = convene(scout, dependence, seed), None
    if panel is None and not len(exam.rows):
        first = next(iter(exam.skipped.values()))
        raise ValueError(f"No model that was tried works, and there are no labels. {first}")
    names = panel.names if panel else []
    if exam.classes is not None:
        labels = [label for name in names for label in exam.store.entry(name).labels]
        classes = Classes([*exam.y, *exam.classes.labels[exam.classes.columns(labels)]])
        if len(classes) < 2:
            classes = exam.classes
        panel = panel and panel.of_columns(exam.classes.columns(classes.labels))
    return UserSide(exam, panel, classes, dependence, _floor(exam, panel), seed)


def _floor(exam: Examination, panel: Panel | None) -> float:
    """0 for a target that neither the labels nor these models ever had below it."""
    if exam.classes is not None or (exam.y < 0).any():
        return -np.inf
    if panel is not None:
        if panel.generalist is not None and panel.generalist.has_been_negative:
            return -np.inf
        for name in panel.names:
            spec = exam.spec(name)
            whole = spec.whole if isinstance(spec, PartialSpec) and spec.whole else spec
            if has_been_negative(exam.store.model(name), whole, exam.space.encoder):
                return -np.inf
    return 0.0


def _turns_down(user: UserSide, market: Fit | None, alone: Fit, weights: pd.Series) -> bool:
    """Whether the user's rows do better with no market."""
    if market is None:
        return True
    if not can_judge(user.targets, user.classes is not None) or user.is_calm_spell:
        return False
    targets = user.targets[market.held_out.rows]
    rows_per_label = market.fitting.tails * market.fitting.rows_per_label
    if user.dependence.groups is not None:  # between none and all of a group's rows are copies
        rows_per_label *= np.bincount(user.dependence.groups).mean() ** 0.5
    is_revised = user.panel is not None and user.panel.is_revised
    if shows_no_skill(market.without_local, targets, rows_per_label, is_revised):
        return True
    with_market, without = (
        squared(fit.outputs, targets).mean() * fit.optimism**2 for fit in (market, alone)
    )
    if without < _BEYOND_DOUBT * with_market and user.dependence.time is None:
        return True
    # The next hours are easy to guess from the last ones, and tell little of next month.
    bar = _NO_WORSE if user.dependence.time is None else _FAR_BETTER
    if without > bar * with_market:
        return False
    return weights["local"] > ONLY_LOCAL or market_is_useless(market.fitting, alone.fitting)


def _choose_helper(
    user: UserSide, training: Training, estimator: Any, trains_locally: bool
) -> Choice | None:
    if len(user.targets) < _ROWS_FOR_HELPER:
        if estimator is not None:
            message = f"local needs {_ROWS_FOR_HELPER} labelled rows or more, so it is not used."
            warnings.warn(message, stacklevel=6)
        return None
    with_trees = trains_locally or len(user.targets) >= _ROWS_FOR_TREES
    return training.choose(estimator, with_trees, user.folds)


def _helped(user: UserSide, fit: Fit, choice: Choice | None) -> _Helped:
    if choice is None:
        return _Helped(fit, 0.0, fit.outputs)
    weight = helper_weight(fit.outputs, choice.held_out, user.targets[fit.held_out.rows])
    return _Helped(fit, weight, fit.outputs + weight * (choice.held_out - fit.outputs))


def _deviations(fit: Fit) -> Array | None:
    link = fit.fitting.prior.link
    return link.unit * np.sqrt(fit.held_out.variances) if isinstance(link, Numbers) else None


def _scores(user: UserSide, found: _Helped) -> Array:
    if (deviations := _deviations(found.fit)) is None:
        return np.zeros(0)
    errors = np.abs(user.targets[found.fit.held_out.rows] - found.outputs)[:, 0]
    return np.sort(found.optimism * errors / deviations)


def _predictor(
    user: UserSide, panel: Panel | None, found: _Helped, helpers: tuple[Helper, ...]
) -> Predictor:
    exam, names = user.exam, [] if panel is None else panel.names
    models = [exam.model(name) for name in names]
    if panel is not None and panel.generalist is not None:
        models.append(panel.generalist.model)
    forecast = Forecast(
        posterior=found.fit.fitting.posterior,
        specs=tuple(exam.spec(name) for name in names),
        categories=user.categories,
        classes=user.classes,
        helpers=helpers,
        helper_weight=found.weight,
        floor=user.floor,
        scores=_scores(user, found),
        tolerance=None if panel is None else panel.tolerance,
        decides=exam.decides if len(exam.rows) else None,
    )
    every_column = np.arange(user.targets.shape[1])
    return Predictor(exam.widened_encoder(), models, forecast, user.classes, every_column)


def _estimates(user: UserSide, found: _Helped, local: _Helped | None) -> pd.DataFrame:
    rows = [user.estimate(found.fit, found.outputs, found.optimism), UNKNOWN]
    if local is not None:
        rows[1] = user.estimate(local.fit, local.outputs, local.optimism)
    if len(user.targets) == 1:  # left out, it leaves nothing to train on
        rows = [UNKNOWN if found is local else rows[0], UNKNOWN]
    return pd.DataFrame(rows, index=["found", "local"])


def _part_losses(user: UserSide, market: Fit | None) -> dict[str, float]:
    """The held-out loss of the mean from the inputs alone, and of the mean with each part."""
    if market is None or user.panel is None or not len(user.targets):
        return dict.fromkeys(EXPERTS, np.nan)
    link, (tested, shifts, _) = market.fitting.prior.link, market.held_out
    outputs = {
        part: link.outputs(user.panel.outputs[tested], shift)
        for part, shift in zip(PARTS, shifts, strict=True)
    }
    outputs["input match"] = link.outputs(user.panel.unrevised[tested], 0 * shifts[0])
    return {part: float(user.losses(of, tested).mean()) for part, of in outputs.items()}

"""Upgrading stored predictors, and the results of searches that hold them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._data import Dataset, Roles, Schema
from .._gp import Design, GaussianProcess, SitePrior
from .._select import MARKET, FeatureMap, Mixture, Routed, SiteModel, selector_for
from .frozen import FrozenPredictor
from .old import Old, from_pickled_records
from .upgrading import Upgrader


def upgraded_file(content: Any, as_predictor: Callable[[Any], Any]) -> Any:
    """The model in a market's file, or the fitted model in a predictor's."""
    upgrade: Upgrader = Upgrader(lambda parts: as_predictor(_fitted(upgrade, *parts)))
    return upgrade(content) if isinstance(content, Old) else _fitted(upgrade, *content)


def pickled_predictor(state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A predictor's fitted model, and its other attributes."""
    if "records" in state:
        return _fitted(Upgrader(), *from_pickled_records(state["records"], {})), state["attributes"]
    parts = [state.pop(name) for name in ("_encoder", "_models", "_reuser", "_classes", "_shown")]
    return _fitted(Upgrader(), *parts), state


def pickled_result(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a search's result. Some of them were those of its outcome."""
    state = from_pickled_records(state["records"], {}) if "records" in state else state
    if (outcome := state.pop("_outcome")) is None:
        return state
    return state | {
        "generalist": outcome.get("generalist"),
        "generalist_share": outcome.get("generalist_share", 0.0),
        "_shares": outcome.get("shares").to_numpy().T,
        "_local_kind": outcome.get("local_kind"),
        "_is_checked": outcome.get("is_checked", True),
    }


def _fitted(
    upgrade: Upgrader,
    encoder: Old,
    models: Sequence[Old],
    reuser: Old,
    classes: Old | None,
    shown: Any,
    roles: Old | None = None,
) -> Any:
    schema, names = upgrade(encoder), [model.name for model in models]
    if reuser.record == "site's forecast":
        return _site_model(upgrade, schema, models, reuser)
    if reuser.record != "selector":
        return FrozenPredictor(
            schema, names, upgrade(list(models)), upgrade(classes), shown, upgrade(reuser)
        )
    selector = reuser.get("trees") or reuser.classifier
    if isinstance(selector, partial):  # it was still to be trained
        selector = partial(selector_for, *upgrade(selector.args))
    own = upgrade(roles) or Roles(), names, upgrade(list(models)), upgrade(classes), shown
    return Routed(schema, *own, reuser.class_of, upgrade(selector), reuser.get("coordinates"))


def _site_model(upgrade: Upgrader, schema: Schema, models: Sequence[Old], old: Old) -> SiteModel:
    """A predictor of format 3. It had all that today's has, and so can still be updated."""
    told = old.background
    kept = old.kept
    basis = old.basis
    reading = old.reading
    posterior = old.posterior
    mixture, prior = (
        _mixture(upgrade, schema, models, old) if isinstance(basis.mean, Old) else (None, None)
    )
    y = pd.Series(kept.y).to_numpy() if len(kept.y) else np.zeros(0)
    features = FeatureMap(
        basis.axes.centre,
        basis.axes.scale,
        upgrade(old.categories),
        upgrade(old.weighting),
        basis.axes.own,
        reading.step,
        reading.date,
        np.nan if reading.now is None else reading.now,
        reading.plain_weight,
        reading.usual_weight,
        basis.centres,
        basis.spread,
        basis.damping,
        constant=None if mixture else basis.mean,
    )
    rows, known = posterior.labelled, posterior.labelled.circumstances
    inputs = rows.mean, rows.features, rows.columns, rows.beyond, rows.position
    design = Design(*inputs, known.time, known.groups, known.weights, rows.content)
    fitted = [
        posterior.fields[n]
        for n in ("targets", "coefficients", "precisions", "mode", "scale", "cost")
    ]
    return SiteModel(
        mixture,
        prior,
        upgrade(old.classes),
        upgrade(told.roles),
        told.loss,
        told.seed,
        MARKET if told.way == "market" else told.way,
        told.link,
        usual_variance=np.atleast_1d(told.usual_variance),
        time_step=told.time_step,
        never_negative=old.never_negative,
        data=Dataset(
            schema,
            kept.encoded,
            y,
            kept.facts,
            kept.contents,
            None,
            kept.is_missing,
            kept.categories,
        ),
        features=features,
        process=GaussianProcess(
            upgrade(posterior.link), upgrade(posterior.kernel), design, *fitted
        ),
        helpers=upgrade(old.helpers),
        helper_weight=old.helper_weight,
        quantiles=old.intervals and old.intervals.quantiles,
        blank_variances=old.intervals.blank_variances if old.intervals else {},
    )


def _mixture(
    upgrade: Upgrader, schema: Schema, models: Sequence[Old], old: Old
) -> tuple[Mixture, SitePrior | None]:
    told, mean, count = old.background, old.basis.mean, len(old.specs)
    schema = schema.only([name for name in schema.names if name not in told.extra])
    mixture = Mixture(
        schema,
        [model.name for model in models[:count]],
        upgrade(list(models[:count])),
        upgrade(list(old.specs)),
        told.own_losses,
        mean.known,
        upgrade(old.kept.opinions),
        log_weights=mean.log_weights,
        power=mean.power,
        generalist_odds=mean.generalist_odds,
        tolerance=mean.tolerance,
        penalty=told.penalty,
    )
    if len(models) == count:
        return mixture, None
    general, within, prior = models[count], None, upgrade(told.prior)
    positions = np.tile(np.arange(len(told.importance)), (2, 1))
    if general.filler is not None:
        positions = np.array([general.filler.sources, general.filler.shared])
    importance = np.full(schema.width, np.nan)
    importance[positions[0]] = told.importance[positions[1]]
    if old.within is not None:
        within = replace(upgrade(old.within.model), content=upgrade(old.within.score))
        within = upgrade.filled(within.scaled(old.within.factor), old.within.filler)
    if prior is not None:
        link = prior.link.scaled(general.factor)
        prior = replace(prior, link=link, from_rows=told.pooled, positions=positions)
    return replace(
        mixture, generalist=upgrade(general), within=within, importance=importance
    ), prior

"""The default search, from a view of the market to a fitted site and an account of it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._data import Classes, column_doubts, outlying_labels, warn_of
from .._gp import SitePrior
from .._model import warn_of_failures
from .._util import Array, counted, warn
from .choice import fit_site
from .gates import users_points
from .methods import ADAPTED, CONSTANT, LOCAL, MARKET, POOLED
from .mixture import Mixture
from .own_columns import with_columns, with_helpful_columns
from .retrieval import Retrieval, default_budget
from .selection import candidates, chosen_by_labels, labels_cover, only_the_generalist, pruned
from .site_model import SiteModel
from .view import LABELS_FOR_UNIT, View

_MOSTLY = 0.5
# It takes this many labels to choose learnwares by them.
_ROWS_TO_CHOOSE = 3
_SPECS_FOR_SPREAD = 4


def default_search(
    view: View,
    method: str,
    options: Mapping[str, Any],
    seed: int,
    without: frozenset[str] = frozenset(),
) -> tuple[SiteModel, dict[str, Any]]:
    """The fitted site, and the fields of a `SearchResult` that describe its learnwares.

    An ablation names the parts of the kernel, or the rules, to do `without`.
    """
    retrieval = Retrieval(view, options.get("budget") or default_budget(len(view.catalogue)))
    if _needs_models(method, view):
        retrieval.explore()
    model = fit_candidates(retrieval, method, options.get("local"), seed, without)
    if not len(view.targets) and (share := retrieval.foreign_share()) > _MOSTLY:
        warn(
            "foreign-rows",
            f"{share:.0%} of the rows are unlike every specification of the models' training rows, "
            "and there are no labels to show whether the models work on them. Check the columns' "
            "units, or label some rows.",
            share=share,
        )
    return model.to_keep(view.to_predict_with(model.schema)), _account(retrieval, model)


def fit_candidates(
    retrieval: Retrieval,
    method: str = MARKET,
    estimator: Any = None,
    seed: int = 0,
    without: frozenset[str] = frozenset(),
) -> SiteModel:
    """Fit the site, with a mixture of the retrieved candidates as its prior mean."""
    view, has_labels = retrieval.view, len(retrieval.view.targets) > 0
    everyone, prior = None, None
    if _needs_models(method, view):
        everyone, prior = candidates(retrieval, corrects_overlap="blur" not in without)
    if method == LOCAL and not has_labels:
        raise ValueError("The method 'local' needs labelled rows.")
    if everyone is None and not has_labels:
        first = next(iter(view.skipped.values()))
        raise ValueError(f"Every model that was tried failed, and there are no labels. {first}")
    if method in (POOLED, ADAPTED) or (method == CONSTANT and not has_labels):
        everyone = only_the_generalist(method, everyone, view.classes)
        prior = None if method == CONSTANT else prior  # an average has other residuals

    mixtures = [] if everyone is None else [pruned(everyone, view.targets)]
    may_choose = method == MARKET and "choice by labels" not in without
    may_choose &= len(view.targets) >= _ROWS_TO_CHOOSE
    if everyone is not None and may_choose and labels_cover(everyone, len(view.targets)):
        mixtures.append(chosen_by_labels(everyone, view.targets))
    blank = replace(_blank_model(view, mixtures), seed=seed, method=method, without=without)
    by_inputs = _around(blank, mixtures[0], prior, view) if mixtures else blank
    by_labels = _around(blank, mixtures[1], prior, view) if len(mixtures) > 1 else None
    fit = partial(fit_site, by_inputs, estimator=estimator, chosen=by_labels)

    # A user who lacks some of the market's columns has little else to go by than their own.
    if view.matching.lacking or view.matching.mapped or view.catalogue.has_other_columns:
        return fit(with_columns(view.data, *view.spare))
    return with_helpful_columns(fit, view.data, *view.spare)


def _needs_models(method: str, view: View) -> bool:
    return method != LOCAL and not (method == CONSTANT and len(view.targets))


def _blank_model(view: View, mixtures: list[Mixture]) -> SiteModel:
    """A model with no mixture yet. Its classes are the user's, and those of these learnwares."""
    names = [name for each in mixtures for name in each.names]
    classes, y = view.classes, view.data.y
    if view.classes is not None:
        labels = [label for name in names for label in view.catalogue[name].labels]
        classes = Classes([*y, *view.classes.labels[view.classes.columns(labels)]])
        classes = classes if len(classes) > 1 else view.classes
    usual, step = np.zeros(view.schema.width), 0.0
    if mixtures:
        points = users_points([view.spec(n) for n in names[:_SPECS_FOR_SPREAD]], view.schema.width)
        is_covered = ~np.isnan(points).all(axis=0)
        usual[is_covered] = np.nanvar(points[:, is_covered], axis=0)
        if (
            mixtures[0].generalist
            and view.counts_time
            and (generalist := view.catalogue.generalist)
        ):
            step = generalist.time_step
    return SiteModel(
        None,
        None,
        classes,
        view.roles,
        view.loss,
        link=view.catalogue.space.link,
        usual_variance=usual,
        time_step=step,
        never_negative=classes is None and not (y < 0).any(),
    )


def _around(blank: SiteModel, mixture: Mixture, prior: SitePrior | None, view: View) -> SiteModel:
    """The model with this mixture. The prior holds only where the generalist is part of it."""
    generalist = view.catalogue.generalist if mixture.generalist else None
    never_negative = blank.never_negative and not (
        (generalist and generalist.has_been_negative)
        or any(map(view.has_been_negative, mixture.names))
    )
    mixture = mixture.for_classes(view.classes, blank.classes)
    return replace(
        blank, mixture=mixture, prior=prior if generalist else None, never_negative=never_negative
    )


def _account(retrieval: Retrieval, model: SiteModel) -> dict[str, Any]:
    """The table of learnwares, and their shares of each labelled row or, with none, of all rows.

    In each row, the generalist takes its part from all learnwares' shares. `makes` is what is left.
    """
    view, mixture, n_labelled = retrieval.view, model.mixture, len(model.data)
    weights = model.summary.weights
    largest = weights.drop("local").idxmax()
    names, shares, of_generalist = [], np.zeros((0, n_labelled)), np.zeros(1)
    if mixture is not None:
        names, shares = mixture.names, mixture.shares(mixture.base)
        of_generalist = mixture.generalist_shares(shares)
        shares = (1 - weights["local"]) * shares
    is_named = n_labelled and view.schema.named
    index = view.parts[0].frame.index if is_named else pd.RangeIndex(n_labelled)
    labelled = shares[:, :n_labelled]
    leader = labelled.argmax(axis=0) if names else np.zeros(0, int)
    table = pd.DataFrame(
        {
            "name": pd.Series(names, dtype=str),
            "share": shares.mean(axis=1),
            "makes": (shares * (1 - of_generalist)).mean(axis=1),
            "why": [_why(share, largest) for share in shares],
            "found_by": [retrieval.found_by[name] for name in names],
            "rows": [index[leader == i].tolist() for i in range(len(names))],
            "loss_where_used": [
                np.average(view.row_losses(name), weights=share + 1e-300) if n_labelled else np.nan
                for name, share in zip(names, labelled, strict=True)
            ],
            "loss": [view.mean_loss(name) for name in names],
        }
    )
    generalist = view.catalogue.generalist if mixture and mixture.generalist else None
    return {
        "table": table,
        "_shares": labelled if n_labelled else shares,
        "generalist": generalist and generalist.kind,
        "generalist_share": float(of_generalist.mean()),
    }


def _why(shares: Array, largest_expert: object) -> str:
    if largest_expert == "recalibrated":
        return "helps once recalibrated"
    if shares.std() > shares.mean():
        return "serves some of the rows"
    return "was trained on such inputs" if largest_expert == "input match" else "helps on all rows"


def warn_of_problems(view: View, chosen: Iterable[str]) -> None:
    """Warn of suspect data, of models that were skipped, and of rows that `chosen` ones fail on."""
    doubts, y = column_doubts(view.to_predict_with(view.schema), view.parts), view.data.y
    if view.classes is None and len(y):
        doubts += outlying_labels(view.data, view.parts[0].frame.index, "the target")
    if view.catalogue.space.mixed_units and np.count_nonzero(y) < LABELS_FOR_UNIT:
        doubts.append(
            "the market's targets have several units, and it takes "
            f"{LABELS_FOR_UNIT} labels other than 0 to tell which is yours"
        )
    warn_of(doubts)
    if view.skipped:
        first = next(iter(view.skipped.values()))
        models = counted(len(view.skipped), "failing model")
        warn("skipped-models", f"Skipped {models}. {first}", models=list(view.skipped))
    lacking = {name: view.failed_rows[name] for name in chosen if name in view.failed_rows}
    warn_of_failures({n: (rows.sum(), why) for n, (rows, why) in lacking.items()}, len(view.data))

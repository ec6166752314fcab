"""Section 5.2: every method, for every reported user, over several draws of labelled rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import pandas as pd

from anchorware import Market

from ..evaluation.scenario import Row, Trial
from ..evaluation.users import User
from ..timing import processor_timed
from . import baselines
from .markets import Study
from .reuse import reuser_of
from .rivals import pooled_outputs
from .stage import market_in, view_in
from .tuning import EVERY_MODEL, Tuned, TunedStage, user_spec

NAMES = (
    *("From-scratch", "Random", "RKME-task", "RKME-instance", "Validate", "Ours-traversal"),
    *("Ours-anchor", "Traversal, untuned", "Certified", "Constant", "Ridge", "Forest", "Stack"),
    *("Mean of best k", "Random subset", "Pooled model", "Best single (hindsight)"),
)


def _row(method: str, loss: float, **cost: float) -> Row:
    return {"method": method, "loss": loss, **cost}


@lru_cache(maxsize=1)
def _without_labels(study: Study, user: User, tuned: Tuned) -> list[Row]:
    """Methods whose result is the same for every draw. None of them reads the view's labels."""
    reuser = reuser_of(trial := Trial(study, user))
    singles = reuser.single_losses
    for_task, for_mixture = tuned.task_gamma_factor, tuned.instance_gamma_factor

    view = view_in(trial, for_task)
    nearest, seconds = processor_timed(
        lambda: baselines.rkme_task(view, user_spec(trial, for_task))
    )
    cost = {"models_run": view.models_run, "specs_read": view.specs_read}
    by_task = _row("RKME-task", singles[nearest].mean(), seconds=seconds, **cost)

    market, view = market_in(trial, for_mixture), view_in(trial, for_mixture)
    mixture, seconds = processor_timed(
        lambda: baselines.rkme_instance(view, user_spec(trial, for_mixture), market)
    )
    return [
        by_task,
        _row("RKME-instance", reuser.weighted_loss(mixture, for_mixture), seconds=seconds, **cost),
        _row("Random", singles.mean()),
        _row("Best single (hindsight)", singles.min()),
        _row("Pooled model", trial.loss(pooled_outputs(trial))),
    ]


def _searched(trial: Trial[Study], method: str, market: Market, way: str, **options: Any) -> Row:
    found, seconds = processor_timed(partial(market.search, trial.X, trial.y, way, **options))
    cost = {"seconds": seconds, "models_run": found.models_run, "specs_read": found.specs_read}
    return _row(method, trial.loss(trial.outputs_of(found)), **cost)


def by_score(trial: Trial[Study], tuned: Tuned, with_certified: bool = False) -> list[Row]:
    """The methods that depend on the score's settings, the anchors and the specifications."""
    market, view = market_in(trial, tuned.gamma_factor), view_in(trial, tuned.gamma_factor)
    U = tuned.U_factor * view.balanced_U()
    certified = {"Certified": "certified"} if with_certified else {}
    ways = {"Ours-traversal": "traversal", **certified, "Ours-anchor": "anchor"}
    rows = [_searched(trial, method, market, way, k=tuned.k, U=U) for method, way in ways.items()]
    budget = rows[-1]["models_run"]
    subset = baselines.random_subset(view, budget, tuned.k, U, trial.draw)
    loss = reuser_of(trial).loss(subset, tuned.gamma_factor)
    return [*rows, _row("Random subset", loss, models_run=budget)]


@dataclass(frozen=True)
class Methods(TunedStage):
    """One row for each reported user, draw and method, the default search aside."""

    name, version = "methods", 3

    def measure(self, trial: Trial[Study], *needed: pd.DataFrame) -> Iterator[Row]:
        tuned, market, view = Tuned.best_of(*needed), market_in(trial), view_in(trial)
        yield from _without_labels(self.scenario, trial.user, tuned)
        yield from (_row(*each) for each in baselines.local_losses(trial).items())
        yield _searched(trial, "Validate", market, "validate", k=tuned.validate_k)
        traversal, *others = by_score(trial, tuned, with_certified=True)
        yield from (traversal, _searched(trial, "Traversal, untuned", market, "traversal"), *others)

        ranked, cost = view.identify("validate", k=EVERY_MODEL), {"models_run": len(market)}
        yield _row("Mean of best k", baselines.mean_loss(trial, ranked[: tuned.mean_k]), **cost)
        yield _row("Stack", baselines.stack_loss(trial, view, ranked[: tuned.stack_k]), **cost)

"""The paper's method with one thing changed at a time, on reported users that mix partitions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from anchorware import MarketView
from anchorware.core.searches import Keep

from ..evaluation.scenario import Row, Trial
from ..evaluation.users import User
from .markets import Study
from .reuse import reuser_of
from .stage import view_in
from .tuning import KS, U_FACTORS, Tuned, TunedStage, gamma_factors, traversal_loss
from .users import MIXED

_MOST_USERS = 6
_ANCHORS = (8, 16, 32, 64, 128)
_LABELS = (10, 25, 50, 100, 200)


def _row(varied: str, value: float | str, loss: float, **more: object) -> Row:
    return {"method": "Ours", "loss": loss, "varied": varied, "value": value, **more}


@dataclass(frozen=True)
class PaperAblation(TunedStage):
    """One row for each user, thing varied and value. All but `anchors` use traversal."""

    name, version = "paper_ablation", 3

    def users(self) -> list[User]:
        return [user for user in super().users() if user.kind == MIXED][:_MOST_USERS]

    def measure(self, trial: Trial[Study], *needed: pd.DataFrame) -> Iterator[Row]:
        tuned, reuser = Tuned.best_of(*needed), reuser_of(trial)
        view = view_in(trial, tuned.gamma_factor)

        def traversal(view: MarketView, **changes: Any) -> float:
            changed = replace(tuned, **changes)
            return traversal_loss(trial, view, changed.gamma_factor, changed.U_factor, changed.k)

        yield _row("terms", "both", traversal(view))
        yield _row("terms", "loss only", traversal(view, U_factor=0.0))
        nearest = Keep(tuned.k).of(view.names, lambda name: view.reweight(name)[1])
        yield _row("terms", "distance only", reuser.loss(nearest, tuned.gamma_factor))
        yield _row("terms", "Random", float(reuser.single_losses.mean()))
        for value in (*U_FACTORS, 16.0, 64.0):
            yield _row("U", value, traversal(view, U_factor=value))
        for value in (1, *KS):
            yield _row("k", value, traversal(view, k=value))
        for value in gamma_factors(self.scenario):
            yield _row("gamma", value, traversal(view_in(trial, value), gamma_factor=value))
        for value in _LABELS:  # a short pool gives all that it has
            other = view_in(replace(trial, n_labels=value), tuned.gamma_factor)
            yield _row("labels", value, traversal(other))
        U = tuned.U_factor * view.balanced_U()
        for value in _ANCHORS:
            reclustered = replace(trial, scenario=replace(self.scenario, n_anchors=value))
            fresh = view_in(reclustered, tuned.gamma_factor)
            loss = reuser.loss(fresh.identify("anchor", k=tuned.k, U=U), tuned.gamma_factor)
            yield _row("anchors", value, loss, models_run=fresh.models_run)

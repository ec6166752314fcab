"""The default search on the same users and draws as the paper's methods, with its ablations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from anchorware import SearchResult
from anchorware._reuse import EXPERTS

from ..insides import outcome_of, with_only
from ..stages.stage import Rows, one_of
from ..timing import processor_timed
from .baselines import local_loss
from .stage import StudyStage
from .trial import Trial

AUTO, LOCAL = "Default search", "Local model"
_BUDGETS = (10, 20)


def search(trial: Trial, draw: int, **options: Any) -> SearchResult:
    """All defaults. Where a recipe says which rows depend on each other, the search is told."""
    blocks = trial.study.data.table.get("block")
    groups = None if blocks is None else blocks[trial.user.draw(draw)]
    return trial.market().search(*trial.labelled(draw), **{"groups": groups, **options})


def _measure(trial: Trial, draw: int, **options: Any) -> list[dict[str, Any]]:
    """A row for the search, and one for its local model alone."""
    found, seconds = processor_timed(partial(search, trial, draw, **options))
    outcome = outcome_of(found)
    # The pool's unlabelled rows come from the labelled rows' own period; test rows may not.
    spare = np.setdiff1d(trial.user.pool, trial.user.draw(draw))
    predicted = trial.as_targets(found.predict(trial.study.features(spare)))
    truth = trial.as_targets(trial.study.target(spare).to_numpy())
    interval = outcome.estimates.loc["found"].map(trial.as_metric)
    details = {
        "seconds": seconds,
        "models_run": found.models_run,
        "specs_read": found.specs_read,
        "verdict": found.verdict,
        "chosen": len(found.table),
        "estimate": interval["loss"],
        "low": interval["low"],
        "high": interval["high"],
        "same_period_loss": trial.loss(predicted, truth),
    }
    loss = trial.loss_of_predictions(found.predict(trial.X_test))
    alone = local_loss(trial, *trial.labelled(draw), outcome.local_kind)
    return [trial.row(AUTO, draw, loss, **details), trial.row(LOCAL, draw, alone)]


@dataclass(frozen=True)
class DefaultSearch(StudyStage):
    """Rows like those of `Methods`, for the default search and its local model."""

    draws: int

    name, version, unit = "default_search", 1, ("user", "draw")

    def rows(self, task: int, *needed: pd.DataFrame) -> Rows:
        trial = self.trial(task)
        return [row for draw in range(self.draws) for row in self._of_draw(trial, draw)]

    def sample(self, rng: np.random.Generator, *needed: pd.DataFrame) -> Rows:
        return self._of_draw(self.trial(one_of(self.tasks(), rng)), one_of(range(self.draws), rng))

    def _of_draw(self, trial: Trial, draw: int) -> list[dict[str, Any]]:
        return _measure(trial, draw)


@dataclass(frozen=True)
class UngroupedSearch(DefaultSearch):
    """The same, without being told which rows depend on each other."""

    name = "ungrouped_search"

    def _of_draw(self, trial: Trial, draw: int) -> list[dict[str, Any]]:
        return _measure(trial, draw, groups=None)


@dataclass(frozen=True)
class DefaultAblation(StudyStage):
    """Variants of the default search, on the first draw of every second reported user."""

    name, version = "default_ablation", 1

    def tasks(self, *needed: pd.DataFrame) -> Sequence[int]:
        return super().tasks()[::2]

    def rows(self, task: int, *needed: pd.DataFrame) -> Rows:
        trial, rows = self.trial(task), []
        variants: dict[str, dict[str, Any]] = {
            "unlabelled rows": {"X_unlabelled": trial.X_test},
            **{f"budget {budget}": {"budget": budget} for budget in _BUDGETS},
            "default": {},
        }
        for name, options in variants.items():
            found = search(trial, 0, **options)
            loss = trial.loss_of_predictions(found.predict(trial.X_test))
            rows.append(trial.row(name, 0, loss, models_run=found.models_run))
        for expert in (expert for expert in EXPERTS if expert != "local"):
            loss = trial.loss_of_predictions(with_only(found, expert).predict(trial.X_test))
            rows.append(trial.row(f"only {expert}", 0, loss))
        return rows

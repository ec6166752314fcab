"""The default search on the same users and draws as the paper's methods, with its ablations."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._blend import EXPERTS, Blend
from .._result import SearchResult
from .._targets import LOSSES
from .baselines import local_loss
from .cache import run_table
from .markets import Study
from .timing import timed
from .trial import Trial
from .users import REPORTED

AUTO, LOCAL = "Default search", "Local model"


def search(trial: Trial, draw: int, **options: Any) -> SearchResult:
    """All defaults. Where a recipe says which rows depend on each other, the search is told."""
    blocks = trial.study.data.table.get("block")
    groups = None if blocks is None else blocks[trial.user.draw(draw)]
    return trial.market().search(*trial.labelled(draw), **{"groups": groups, **options})


def _search_user(
    study: Study, part: str, number: int, draws: int, grouped: bool
) -> list[dict[str, object]]:
    trial, rows = Trial(study, study.users(part)[number]), []
    for draw in range(draws):
        found, seconds = timed(
            partial(search, trial, draw, **({} if grouped else {"groups": None}))
        )
        assert found._outcome is not None
        # The pool's unlabelled rows come from the labelled rows' own period; test rows may not.
        spare = np.setdiff1d(trial.user.pool, trial.user.draw(draw))
        predicted = trial.as_targets(found.predict(study.features(spare)))
        truth = trial.as_targets(study.target(spare).to_numpy())
        interval = found._outcome.estimates.loc["found"].map(trial.as_metric)
        details = {
            "seconds": seconds,
            "models_run": found.models_run,
            "specs_read": found.specs_read,
            "verdict": found.verdict,
            "chosen": len(found.table),
            "estimate": interval["loss"],
            "low": interval["low"],
            "high": interval["high"],
            "same_period_loss": trial.as_metric(LOSSES[found._loss](predicted, truth).mean()),
        }
        loss = trial.loss_of_predictions(found.predict(trial.X_test))
        rows.append(trial.row(AUTO, draw, loss, **details))
        alone = local_loss(trial, *trial.labelled(draw), found._outcome.local_kind)
        rows.append(trial.row(LOCAL, draw, alone))
    return rows


def _expert_losses(trial: Trial, found: SearchResult) -> dict[str, float]:
    """Each market expert by itself. After "train-locally" none is kept, so the result stands."""
    blend, losses = found.predictor._reuser, {}
    assert isinstance(blend, Blend)
    for expert, weights in zip(EXPERTS[:-1], np.eye(len(EXPERTS)), strict=False):
        found.predictor._reuser = replace(blend, weights=weights) if blend.market else blend
        losses[f"only {expert}"] = trial.loss_of_predictions(found.predict(trial.X_test))
    return losses


def _ablate_user(study: Study, number: int, budgets: tuple[int, ...]) -> list[dict[str, object]]:
    trial, rows = Trial(study, study.users(REPORTED)[number]), []
    variants: dict[str, dict[str, Any]] = {
        "unlabelled rows": {"X_unlabelled": trial.X_test},
        **{f"budget {budget}": {"budget": budget} for budget in budgets},
        "default": {},
    }
    for name, options in variants.items():
        found = search(trial, 0, **options)
        loss = trial.loss_of_predictions(found.predict(trial.X_test))
        rows.append(trial.row(name, 0, loss, models_run=found.models_run))
    return rows + [trial.row(name, 0, loss) for name, loss in _expert_losses(trial, found).items()]


def evaluate(study: Study, draws: int, part: str = REPORTED, grouped: bool = True) -> pd.DataFrame:
    """Rows like those of `protocol.compare`, for the default search and its local model."""
    study.market()
    tasks = [(study, part, number, draws, grouped) for number in range(len(study.users(part)))]
    key = study.key_for(__file__)
    return run_table(f"{study.data.title}: default search", key, _search_user, tasks)


def ablate(study: Study, budgets: tuple[int, ...]) -> pd.DataFrame:
    """Variants of the default search, on the first draw of every second reported user."""
    study.market()
    tasks = [(study, number, budgets) for number in range(0, len(study.users(REPORTED)), 2)]
    key = study.key_for(__file__)
    return run_table(f"{study.data.title}: its ablation", key, _ablate_user, tasks)

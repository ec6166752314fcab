"""The default search on the same users and draws as the paper's methods, with its ablations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from anchorware import Market, SearchResult
from anchorware._gp import OWN_FUNCTION

from ..evaluation.methods import Searches, search
from ..evaluation.scenario import AUTO, COVERAGE, Row, Trial, share_inside
from ..evaluation.users import User
from ..insides import held_out_errors, search_without
from ..versions import SEARCH
from .markets import Study
from .stage import WithAllLabels, market_in

_BUDGETS = (10, 20)
# What each ablation takes out of the search.
_ABLATIONS = {
    "no learned prior": {"learning"},
    "no adaptation": {"adaptation"},
    "no learnwares' differences": {"generalist", "within sites", "learnwares", "patterns"},
    "no local part": set(OWN_FUNCTION),
    "no wild labels": {"outliers"},
    "no unusual sites": {"unusual sites"},
    "no choice by labels": {"choice by labels"},
    "no blur": {"blur"},
}
_CHANCE_BINS = (0, 0.01, 0.03, 0.1, 0.3, 1)


@dataclass(frozen=True)
class DefaultSearch(Searches[Study]):
    """Also records what each search cost and, with all labels, how well its intervals held."""

    def details(self, trial: Trial[Any], _: Market, found: SearchResult, seconds: float) -> Row:
        return {
            "seconds": seconds,
            "models_run": found.models_run,
            "verdict": found.verdict,
            "chosen": len(found.table),
            **(_intervals(trial, found) if trial.n_labels is None else {}),
        }


def _intervals(trial: Trial[Study], found: SearchResult) -> Row:
    assert found.estimates is not None
    study = trial.scenario
    interval = found.estimates.loc["found"].map(study.as_metric)
    details = {
        "specs_read": found.specs_read,
        "estimate": interval["loss"],
        "low": interval["low"],
        "high": interval["high"],
    }
    if trial.classes is not None:
        return details
    errors = np.sort(held_out_errors(found, trial.y))
    reach = errors[min(int(np.ceil((len(errors) + 1) * COVERAGE)), len(errors)) - 1]
    ours = found.predict_interval(trial.X_test, COVERAGE)
    constant = trial.outputs_of(found) + [-reach, reach]
    constant = np.maximum(constant, min(ours.min(), 0))  # it may know the floor too
    return details | {
        "covered": share_inside(ours, trial.tested["y"]),
        "width": np.ptp(ours, axis=1).mean(),
        "constant_covered": share_inside(constant, trial.tested["y"]),
        "constant_width": np.ptp(constant, axis=1).mean(),
    }


@dataclass(frozen=True)
class UngroupedSearch(WithAllLabels):
    """The distilled search, without being told which rows depend on each other."""

    name, version = "ungrouped_search", SEARCH
    n_sampled_tasks = 16  # each user has one row, which another processor can move by half

    def measure(self, trial: Trial[Study], *needed: pd.DataFrame) -> Iterator[Row]:
        found = search(trial, self.scenario.market_for(trial.user, pooled=False), groups=None)
        yield trial.judged(AUTO, trial.outputs_of(found))


@dataclass(frozen=True)
class DefaultAblation(WithAllLabels):
    """Variants of the distilled search, for every second reported user."""

    name, version = "default_ablation", SEARCH

    def users(self) -> list[User]:
        return super().users()[::2]

    def measure(self, trial: Trial[Study], *needed: pd.DataFrame) -> Iterator[Row]:
        market = self.scenario.market_for(trial.user, pooled=False)
        results = {
            "default": search(trial, market),
            "no generalist": search(trial, market_in(trial)),
            "unlabelled rows": search(trial, market, X_unlabelled=trial.X_test),
            **{f"budget {budget}": search(trial, market, budget=budget) for budget in _BUDGETS},
        }
        options = self.scenario.search_options(trial)
        for name, parts in _ABLATIONS.items():
            results[name] = search_without(parts, market, trial.X, trial.y, **options)
        for name, found in results.items():
            yield {"method": name, "loss": trial.loss(trial.outputs_of(found))}


@dataclass(frozen=True)
class Calibration(WithAllLabels):
    """For two classes: test rows in bins of the predicted chance of the second, on one draw."""

    name, version, unit = "calibration", SEARCH, ("user", "labels")

    def trials(self, user: User) -> list[Trial[Study]]:
        return [Trial(self.scenario, user, 0, n_labels) for n_labels in (0, None)]

    def measure(self, trial: Trial[Study], *needed: pd.DataFrame) -> list[Row]:
        found = search(trial, self.scenario.market_for(trial.user, pooled=False))
        chances, seen = trial.outputs_of(found)[:, 1], trial.as_targets(trial.tested["y"])[:, 1]
        rows = pd.DataFrame({"rows": 1, "expected": chances, "seen": seen})
        bins = pd.Series(np.digitize(chances, _CHANCE_BINS[1:-1]), name="bin")
        return rows.groupby(bins).sum().reset_index().to_dict("records")

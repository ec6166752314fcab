"""The suite where no row leaves its site: merged markets, rivals, and what files give away."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import roc_auc_score

from anchorware import AnchorwareWarning, Contribution, Market
from anchorware._api.contribution import offer_in
from anchorware._data import Dataset, Schema, as_targets
from anchorware._util import MIN_ROWS, Array, one_thread

from ..datasets.recipe import Prepared
from ..evaluation.loop import ScenarioStage, Trials
from ..evaluation.methods import Searches
from ..evaluation.scenario import Row, Trial
from ..evaluation.sites import MODELS_OF_A_SITE, Sites
from ..stages.stage import Rows
from ..versions import SEARCH

MERGED = "Default search, merged files"
AVERAGE, FEDERATED = "Average of the sites' models", "Federated linear model"
SPECIFICATION = "specification"
# A site's level is shrunk as if so many more labels had shown no difference.
_SHRINKAGES = (0.1, 1.0, 4.0, 16.0)
_LEAST_PROBABILITY, _MOST_DEVIATIONS = 1e-4, 4.0


def contribution_of(data: Prepared, rows: pd.DataFrame, min_rows: int) -> Contribution:
    own, site = rows[[*data.features, "y"]], rows["site"].iloc[0]
    with warnings.catch_warnings(action="ignore", category=AnchorwareWarning):  # of rare values
        return Contribution.fit(own, "y", data.task, site, min_rows=min_rows, **MODELS_OF_A_SITE)


@lru_cache(maxsize=1)
def merged_market(sites: Sites) -> Market:
    by_site = sites.data.known.groupby("site")
    return Market.from_contributions(contribution_of(sites.data, r, MIN_ROWS) for _, r in by_site)


@dataclass(frozen=True)
class MergedSearches(Searches[Sites]):
    """The default search in a market that was merged from one contribution of each known site."""

    name = "merged_search"

    def measure(self, trial: Trial[Sites], *needed: pd.DataFrame) -> Iterator[Row]:
        yield self.searched(trial, MERGED, merged_market(self.scenario))


@dataclass(frozen=True)
class RivalsWithoutRows(Trials[Sites]):
    """Two simple ways to share models, each corrected by the user's level.

    Each has many variants. Only the best is kept for each count of labels, as judged in hindsight.
    """

    name, version = "rivals_without_rows", SEARCH  # the library trains the sites' models

    def measure(self, trial: Trial[Sites], *needed: pd.DataFrame) -> Iterator[Row]:
        data = self.scenario.data
        for (method, kind), said in _shared_models(self.scenario).items():
            seen, new = (said[rows.index].to_numpy() for rows in (trial.X, trial.X_test))
            for link, shrinkage in product(_links(data), _SHRINKAGES):
                outputs = _with_level(link, shrinkage, seen, trial.y, new)
                variant = f"{kind}, {link} level, shrinkage {shrinkage:g}"
                yield trial.judged(method, outputs, variant=variant)

    def rows(self, task: range, *needed: pd.DataFrame) -> Rows:
        every = pd.DataFrame(super().rows(task, *needed))
        keys = [every[key] for key in ("labels", "method", "variant")]
        means = np.log(every["loss"]).groupby(keys).transform("mean")
        best = every["variant"][means.groupby(keys[:2]).transform("idxmin")].to_numpy()
        return every[every["variant"] == best]

    def sample(self, rng: np.random.Generator, *needed: pd.DataFrame) -> Rows:
        return self.rows(self.tasks()[0], *needed)  # the best variant depends on every draw


def _links(data: Prepared) -> list[str]:
    if data.classes is not None:
        return ["logit"]
    return ["identity", "log"] if data.known["y"].min() >= 0 else ["identity"]


def _with_level(link: str, shrinkage: float, seen: Array, y: Array, new: Array) -> Array:
    """The `new` predictions, moved by how far the labels lie from those that were `seen`."""
    if link == "identity":
        return (new + (y - seen).sum() / (len(y) + shrinkage))[:, None]
    if link == "log":
        seen, new = np.maximum(seen, 0), np.maximum(new, 0)
        start = shrinkage * new.mean() + 1e-12
        return (new * (y.sum() + start) / (seen.sum() + start))[:, None]
    seen, new = (logit(p.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)) for p in (seen, new))
    level, penalty = 0.0, shrinkage / 4
    for _ in range(20):
        chances = expit(seen + level)
        step = ((y - chances).sum() - penalty * level) / (chances @ (1 - chances) + penalty)
        level += np.clip(step, -1, 1)
    return np.column_stack([expit(-new - level), expit(new + level)])


@lru_cache(maxsize=1)
def _shared_models(sites: Sites) -> dict[tuple[str, str], pd.Series]:
    """By method and variant, each user's row's prediction, or its chance of the second class.

    The sites' models are trained without the rule of ten rows, which could only cost the rival.
    """
    data, models = sites.data, dict[tuple[str, str], pd.Series]()
    offers = [offer_in(contribution_of(data, rows, 1)) for _, rows in data.known.groupby("site")]
    users = data.table.drop(data.known.index)
    said: dict[str, list[Array]] = {}
    for offer in offers:
        rows = Dataset.read(offer.origin.space.schema, users)
        for kind, tested in offer.models.items():
            said.setdefault(kind, []).append(tested.model.predict(rows, data.classes)[:, -1])
    said["both kinds"] = [own for of in said.values() for own in of]
    for kind, outputs in said.items():
        models[AVERAGE, kind] = pd.Series(np.mean(outputs, axis=0), users.index)
    for link, own_intercepts in product(_links(data), (False, True)):
        kind = f"{link} link" + ", sites' own intercepts" * own_intercepts
        models[FEDERATED, kind] = _federated(data, users, link, own_intercepts)
    return models


def _federated(data: Prepared, users: pd.DataFrame, link: str, own_intercepts: bool) -> pd.Series:
    """The linear model to which federated averaging converges, with one local step in a round.

    Such a round is a gradient step on all sites' rows, so we fit to those rows directly. With
    `own_intercepts`, each site keeps an intercept, and a new site gets their mean.
    """
    schema, y = Schema.of(data.known[data.features]), data.known["y"].to_numpy()
    X, new = (
        Dataset.read(schema, rows).X.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        for rows in (data.known, users)
    )
    if own_intercepts:
        sites = pd.get_dummies(data.known["site"], dtype=float).to_numpy()
        X, new = np.hstack([X, sites]), np.hstack([new, np.tile(sites.mean(axis=0), (len(new), 1))])
    model: Any = {
        "identity": Ridge(),
        "log": PoissonRegressor(alpha=1 / len(y), solver="newton-cholesky"),
        "logit": LogisticRegression(solver="newton-cholesky"),
    }[link]
    unit = y.mean() if link == "log" else 1
    model.fit(X, y / unit)
    outputs = model.predict_proba(new)[:, 1] if link == "logit" else unit * model.predict(new)
    return pd.Series(outputs, users.index)


@dataclass(frozen=True)
class Membership(ScenarioStage[Sites]):
    """How well each known site's file tells the rows behind it from that site's other rows.

    Two thirds of a site's rows make the file. A row looks familiar if a model's error on it is low,
    or if it lies near a point of the specification.
    """

    name, version, unit = "membership", SEARCH, ("min_rows",)

    def tasks(self, *needed: pd.DataFrame) -> Sequence[int]:
        return MIN_ROWS, 1

    def rows(self, task: int, *needed: pd.DataFrame) -> Rows:
        data, found = self.scenario.data, []
        for site, rows in data.known.groupby("site"):
            is_other = np.arange(len(rows)) % 3 == 0  # the rows are in random order
            with one_thread():
                offer = offer_in(contribution_of(data, rows[~is_other], task))
            read = Dataset.read(offer.origin.space.schema, rows)
            targets = as_targets(rows["y"].to_numpy(), data.classes)
            errors = {
                kind: ((tested.model.predict(read, data.classes) - targets) ** 2).sum(axis=1)
                for kind, tested in offer.models.items()
            }
            errors[SPECIFICATION] = cdist(read.X, offer.origin.spec.points).min(axis=1)
            found += [
                {
                    "min_rows": task,
                    "site": site,
                    "by": by,
                    "auc": roc_auc_score(is_other, own.round(9)),
                }
                for by, own in errors.items()
            ]
        return found

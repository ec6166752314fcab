"""One site's predictor and predictions. A failure stays with its site."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import Market, Predictor, SearchResult
from .._data import present_columns
from .._util import Array, one_thread, sample_rows
from .advice import COVERAGE, Advice, Evidence, Expectation, Scorecard
from .job import MARKET, Job
from .names import title_of
from .new_rows import NewRows
from .notes import noting
from .promises import Promise, simple_guess

_ROWS_TO_DESCRIBE = 200
# Past this share for the generalist, the learnwares' own shares would only mislead.
_NEARLY_ALL = 0.8


@dataclass
class Served:
    """One site's predictions, and all that the report says of them.

    `numbers` has each new row's interval and quantiles, or its probability of each of `labels`.
    `shares` are those of other sites' models in the prediction. The rest is the site's `own_share`,
    and the `pooled_share` of the generalist. `importance` is each column's share of how far the
    predictions move. `to_label` names rows of the file. `guess` is as `simple_guess` gives it. A
    site with a `problem` has none of this.
    """

    name: str
    title: str
    n_labelled: int
    rows: pd.Index
    file: str
    notes: list[str] = field(default_factory=list)
    problem: str = ""
    evidence: Evidence | None = None
    estimates: pd.DataFrame | None = None
    models_run: int = 0
    columns: list[Any] = field(default_factory=list)
    shares: dict[str, float] = field(default_factory=dict)
    own_share: float = 0.0
    pooled_share: float = 0.0
    importance: dict[str, float] = field(default_factory=dict)
    to_label: list[Any] = field(default_factory=list)
    labels: list[Any] = field(default_factory=list)
    predicted: Array = field(default_factory=lambda: np.zeros(0))
    numbers: Array = field(default_factory=lambda: np.zeros(0))
    guess: tuple[Any, str] | None = None

    @property
    def promise(self) -> Promise | None:
        """What a later check holds the run to, if the site had rows to predict."""
        if self.evidence is None or self.guess is None:
            return None
        return Promise(*self.advice[:2], float(self.evidence.promised.ours), *self.guess)

    @property
    def advice(self) -> Advice:
        if self.evidence is None:
            return Advice("bad", "No predictions", self.problem, "Correct that, and run again.")
        return self.evidence.advice()

    @property
    def check(self) -> Scorecard | None:
        return self.evidence.check if self.evidence else None

    @property
    def verdict(self) -> str | None:
        return self.evidence.verdict if self.evidence else None

    def __str__(self) -> str:
        scale = f" Expect them to be {self.evidence.scale()}." if self.evidence else ""
        return f"{self.title}: {self.advice.headline}.{scale} {self.advice.reason}"


def serve(location: str, job: Job, sites: dict[str, NewRows], folder: Path) -> list[Served]:
    """Serve these sites from one market. Each is under the name of its predictor's file."""
    market = Market.open(location, embed=job.embed if job.market else {})
    with one_thread():
        return [_served(market, job, site, folder, file) for file, site in sites.items()]


def _served(market: Market, job: Job, site: NewRows, folder: Path, file: str) -> Served:
    """Fit a site's predictor, predict its new rows, and save it as `file` in `folder`."""
    title = title_of(site.name, job.split)
    served = Served(site.name, title, len(site.y), site.X_new.index, file)
    try:
        with noting(served.notes):
            site = _without_idle_rows(_recorded(site), job)
            predictor = _fitted(market, job, site, served)
            if len(site.X_new):
                _predict(predictor, job, site, served)
            predictor.save(folder / file)
    except Exception as error:
        problem = str(error) or type(error).__name__
        return Served(site.name, title, len(site.y), site.X_new.index, "", served.notes, problem)
    return served


def _recorded(site: NewRows) -> NewRows:
    """The site without the columns that it never fills, as happens in a file of several sites."""
    parts = [part for part in (site.X, site.X_new) if len(part)]
    empty = [name for name, values in parts[0].items() if values.isna().all()]
    if len(parts) == 2:
        also = present_columns(empty, site.X_new.columns, "The rows to predict")
        empty = [n for n in empty if n not in also or site.X_new[also[n]].isna().all()]
    first = parts[0].drop(columns=empty)
    return replace(site, X=first) if len(site.X) else replace(site, X_new=first)


def _without_idle_rows(site: NewRows, job: Job) -> NewRows:
    """The site without labelled rows of zero weight or exposure, which a search leaves out too."""
    counts = np.ones(len(site.y), bool)
    if "weight" in site.roles:
        counts &= site.roles["weight"].to_numpy(float) > 0
    if "exposure" in job.roles and len(site.y):
        counts &= (site.X[job.roles["exposure"]] != 0).to_numpy() | (site.y != 0).to_numpy()
    roles = {role: values[counts] for role, values in site.roles.items()}
    return replace(site, X=site.X[counts], y=site.y[counts], roles=roles)


def _fitted(market: Market, job: Job, site: NewRows, served: Served) -> Predictor:
    """Fit the site's predictor, and fill in all of `served` but the predictions."""
    X, y, rows = site.X, site.y, site.X_new if len(site.X_new) else site.X
    unlabelled = site.X_new if len(site.X_new) and len(X) else None
    predictor, checked, has_learned_prior = _as_known(market, site, served), None, False
    is_known = predictor is not None
    if predictor is None:
        found = market.search(
            X if len(X) else rows,
            y if len(X) else None,
            "auto" if job.method == MARKET else job.method,
            X_unlabelled=unlabelled,
            random_state=job.seed,
            **_passed(site, served.notes),
        )
        predictor, served.models_run = found.predictor, found.models_run
        uses_prior = found.generalist is not None and job.method != "constant"
        has_learned_prior = uses_prior and market.prior.source != "default"
        _note_sources(found, market, served)
    elif len(X):
        checked = predictor.check(X.assign(**{v.name: v for v in site.roles.values()}), y)
        passed = {r.replace("weight", "sample_weight"): v for r, v in site.roles.items()}
        predictor = predictor.update(X, y, X_unlabelled=unlabelled, **passed)

    # A known site without new labels has nothing to validate on.
    held_out = None if is_known and not len(X) else predictor.validation
    served.columns = list(present_columns(predictor.columns, rows.columns, site.name).values())
    served.estimates = held_out and held_out.estimates
    some = rows.iloc[sample_rows(np.arange(len(rows)), _ROWS_TO_DESCRIBE, job.seed)]
    with noting([]):  # predicting all of them gives the warnings, with the right counts
        outputs = _with_each_shuffled(predictor, some, served.columns)
        expectation = _expectation(predictor, some, outputs[0])
    served.importance = _importance(outputs, served.columns)
    served.evidence = Evidence(
        n_labelled=len(y),
        is_known=is_known,
        way=MARKET if is_known else job.method,
        verdict=held_out.verdict if held_out else None,
        expectation=expectation,
        has_learned_prior=has_learned_prior,
        check=Scorecard.of(held_out),
        checked=checked,
        looks_ahead=job.roles.get("time") in site.X_new and expectation.commonest is None,
    )
    return predictor


def _as_known(market: Market, site: NewRows, served: Served) -> Predictor | None:
    """The market's predictor for a known site, or None if it is new or lacks a needed column."""
    if site.known_as is None:
        return None
    predictor = market.site(site.known_as)
    needed = predictor.columns
    for rows in (part for part in (site.X, site.X_new) if len(part)):
        present = present_columns(needed, rows.columns, site.name)
        if lacking := [name for name in needed if name not in present]:
            served.notes.append(
                f"The market knows this site, but its own models need the columns {lacking}, so it "
                "is treated as new. Add those columns for better predictions."
            )
            return None
    return predictor


def _passed(site: NewRows, notes: list[str]) -> dict[str, Any]:
    """The labelled rows' roles, as a search takes them."""
    passed = {}
    for role, values in site.roles.items():
        if role == "weight" or values.nunique() > 1:
            passed[role.replace("weight", "sample_weight")] = values
        else:
            notes.append(
                f"All labelled rows have one value of {values.name!r}, so the error may be larger "
                "than shown. Label rows with other values of it too."
            )
    return passed


def _predict(predictor: Predictor, job: Job, site: NewRows, served: Served) -> None:
    served.predicted = predictor.predict(X_new := site.X_new)
    if hasattr(predictor, "classes_"):
        served.labels, served.numbers = predictor.classes_.tolist(), predictor.predict_proba(X_new)
    else:
        served.numbers = predictor.predict_interval(X_new, COVERAGE)
        if job.quantiles:
            quantiles = predictor.predict_quantiles(X_new, job.quantiles)
            served.numbers = np.hstack([served.numbers, quantiles])
    served.guess = simple_guess(site.history, X_new, served.predicted, bool(served.labels), job)
    if job.suggest and len(pool := X_new.loc[site.unlabelled]):
        served.to_label = pool.index[predictor.suggest(pool, job.suggest)].tolist()


def _note_sources(found: SearchResult, market: Market, served: Served) -> None:
    shares, pooled = found.table["share"], found.generalist_share
    served.own_share, served.pooled_share = max(1 - shares.sum(), 0.0), shares.sum() * pooled
    if pooled < _NEARLY_ALL:
        owners = {name: site for site in market.sites for name in market.learnwares_of(site)}
        sites = [owners.get(name, name) for name in found.table["name"]]
        by_site = (1 - pooled) * shares.groupby(sites).sum()
        served.shares = by_site.sort_values(ascending=False).to_dict()


def _expectation(predictor: Predictor, rows: pd.DataFrame, outputs: Array) -> Expectation:
    if not hasattr(predictor, "classes_"):
        error = predictor.expected_error(rows)
        return Expectation(error, float(outputs.mean()), largest=float(np.abs(outputs).max()))
    shares = outputs.mean(axis=0)
    right = float(outputs.max(axis=1).mean())
    return Expectation(right, float(shares.max()), predictor.classes_[shares.argmax()])


def _with_each_shuffled(predictor: Predictor, rows: pd.DataFrame, columns: list[Any]) -> Array:
    """The outputs on these rows, and then with one column after another shuffled."""
    order = np.random.default_rng(0).permutation(len(rows))
    table = rows.take(np.tile(in_order := np.arange(len(rows)), 1 + len(columns)))
    for name in columns:
        at = [in_order, *(order if other == name else in_order for other in columns)]
        table[name] = rows[name].array[np.concatenate(at)]
    predict = predictor.predict_proba if hasattr(predictor, "classes_") else predictor.predict
    return predict(table.reset_index(drop=True)).reshape(1 + len(columns), len(rows), -1)


def _importance(outputs: Array, columns: list[Any]) -> dict[str, float]:
    """Each column's permutation importance: its share of how far shuffling moves predictions."""
    moves = pd.Series(np.abs(outputs[1:] - outputs[0]).mean(axis=(1, 2)), map(str, columns))
    is_flat = moves.sum() <= 1e-9 * np.abs(outputs[0]).mean()
    return {} if is_flat else (moves / moves.sum()).sort_values(ascending=False).to_dict()

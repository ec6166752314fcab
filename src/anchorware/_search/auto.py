"""The default search: scout the market, fit the experts in every fold, and weigh them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._encoding import LOSSES, Encoder, squared
from .._models import standardise_target
from .._reuse import (
    EXPERTS,
    KINDS,
    TRAIN_LOCALLY,
    Answers,
    Blend,
    Fold,
    MarketExperts,
    Mixture,
    decide,
    estimate,
    fit_local,
    make_folds,
)
from .._util import Array
from .candidates import Scout

LEAST_ROWS = 5
_MIXTURE_ROLES = (
    "covers part of the task",
    "helps on all rows",
    "was trained on such inputs",
    *2 * ["helps once recalibrated"],
)


@dataclass(frozen=True)
class Outcome:
    """The predictor, and all that explains it."""

    blend: Blend
    verdict: str
    table: pd.DataFrame
    shares: pd.DataFrame
    estimates: pd.DataFrame
    experts: pd.DataFrame
    local_kind: str


class AutoSearch:
    """Making one identifies the candidates, and `run` fits their reuse."""

    def __init__(self, scout: Scout, groups: Array | None, time: Array | None, seed: int) -> None:
        exam, n_rows = scout.exam, len(scout.exam.rows)
        if n_rows < LEAST_ROWS:
            raise ValueError(
                f"The default search cross-validates, so it needs {LEAST_ROWS} labelled rows or "
                f"more; got {n_rows}. method='anchor' works with fewer."
            )
        self.exam, self.seed, self.classify = exam, seed, exam.classes is not None
        self.targets, self.level, self.unit = exam.targets, 0.0, 1.0
        if not self.classify:
            self.targets, self.level, deviation = standardise_target(exam.targets)
            self.unit = deviation or abs(self.level) or 1.0
        strata = exam.targets.argmax(axis=1)
        self.folds = make_folds(strata, groups, time, seed)
        self.clusters = next(c for c in (time, groups, np.arange(n_rows)) if c is not None)
        self.scout = scout
        self.fold_candidates = self.scout.follow_labels(
            [np.arange(n_rows), *(fold.train for fold in self.folds)]
        )[1:]

    @cached_property
    def local_encoder(self) -> Encoder:
        """Its own encoder, since the user may have categories that the market never saw."""
        return Encoder.of(self.exam.rows.given)

    @cached_property
    def local_rows(self) -> Array:
        return self.local_encoder.rows(self.exam.rows.given).encoded

    def run(self) -> Outcome:
        tested = np.concatenate([fold.test for fold in self.folds])
        targets = self.targets[tested]
        market = np.concatenate(
            [self._market_on(*pair) for pair in zip(self.folds, self.fold_candidates, strict=True)],
            axis=1,
        )
        local = np.array([np.vstack([self._local_on(f, k) for f in self.folds]) for k in KINDS])

        def choose(rows: Array) -> tuple[int, str, Array]:
            kind = int(squared(local[:, rows], targets[rows]).mean(axis=1).argmin())
            held_out = np.concatenate([market[:, rows], local[None, kind, rows]])
            if not self.scout.usable():
                return kind, TRAIN_LOCALLY, np.eye(len(EXPERTS))[-1]
            return kind, *decide(held_out, targets[rows], self.seed)

        # The estimates repeat these last choices too, without the fold that they are judged on.
        fold_of = np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds])
        blended, alone = np.empty(targets.shape), np.empty(targets.shape)
        for fold in range(len(self.folds)):
            inside = fold_of == fold
            kind, _, weights = choose(inside if inside.all() else ~inside)
            alone[inside] = local[kind, inside]
            blended[inside] = np.tensordot(weights[:-1], market[:, inside], 1)
            blended[inside] += weights[-1] * alone[inside]
        kind, verdict, weights = choose(np.ones(len(tested), bool))

        def losses(outputs: Array) -> Array:
            return LOSSES[self.exam.loss](self.unit * outputs, self.unit * targets)

        estimates = pd.DataFrame(
            [
                estimate(losses(outputs), self.clusters[tested], self.classify)
                for outputs in (alone if verdict == TRAIN_LOCALLY else blended, alone)
            ],
            index=["found", "local"],
        )
        expert_losses = [losses(outputs).mean() for outputs in (*market, local[kind])]
        experts = pd.DataFrame({"weight": weights, "loss": expert_losses}, index=list(EXPERTS))
        local_kind = list(KINDS)[kind]
        names, blend = self._fit_blend(weights, local_kind)
        table, shares = self._explain(names, blend)
        return Outcome(blend, verdict, table, shares, estimates, experts, local_kind)

    def _answers(self, names: list[str]) -> Answers:
        answers = self.scout.answers(names)
        return replace(answers, outputs=(answers.outputs - self.level) / self.unit)

    def _fit_market(self, names: list[str], rows: Array) -> MarketExperts:
        all_gates = self.scout.log_gates(names)
        seen = np.concatenate([rows, np.arange(len(self.targets), all_gates.shape[1])])
        answers = self._answers(names).of_rows(rows)
        return MarketExperts.fit(
            answers, self.targets[rows], all_gates[:, seen], self.classify, self.seed
        )

    def _market_on(self, fold: Fold, names: list[str]) -> Array:
        if not names:  # every model failed
            shape = (len(EXPERTS) - 1, len(fold.test), 1)
            return np.tile(self.targets[fold.train].mean(axis=0), shape)
        return self._fit_market(names, fold.train)(self._answers(names).of_rows(fold.test))

    def _local_on(self, fold: Fold, kind: str) -> Array:
        X, targets = self.local_rows[fold.train], self.targets[fold.train]
        return fit_local(kind, X, targets, self.classify, self.seed)(self.local_rows[fold.test])

    def _fit_blend(self, weights: Array, local_kind: str) -> tuple[list[str], Blend]:
        """Refit on all rows. The blend keeps only the models it uses, the most used first."""
        names: list[str] = []
        market = local = encoder = None
        if weights[-1] > 0:
            local = fit_local(local_kind, self.local_rows, self.targets, self.classify, self.seed)
            encoder = self.local_encoder
        if weights[-1] < 1:
            names = self.scout.usable()
            market = self._fit_market(names, np.arange(len(self.targets)))
            served = market.served(self._answers(names), weights).sum(axis=0).mean(axis=1)
            used = np.any([mixture.weights > 0 for mixture in market.mixtures], axis=0)
            kept = np.flatnonzero(used)[np.argsort(-served[used].round(9), kind="stable")]
            mixtures = tuple(Mixture(m.weights[kept], m.gated) for m in market.mixtures)
            names, market = [names[i] for i in kept], replace(market, mixtures=mixtures)
        specs = tuple(self.exam.spec(name) for name in names)
        return names, Blend(weights, specs, market, local, encoder, self.level, self.unit)

    def _explain(self, names: list[str], blend: Blend) -> tuple[pd.DataFrame, pd.DataFrame]:
        by_mixture = np.zeros((len(_MIXTURE_ROLES), 0, len(self.targets)))
        if blend.market is not None:
            by_mixture = blend.market.served(self._answers(names), blend.weights)
        shares = by_mixture.sum(axis=0)
        index = getattr(self.exam.rows.given, "index", pd.RangeIndex(len(self.targets)))
        leader = shares.argmax(axis=0) if names else np.zeros(0, int)
        table = pd.DataFrame(
            {
                "name": pd.Series(names, dtype=str),
                "share": shares.mean(axis=1),
                "why": [_MIXTURE_ROLES[role] for role in by_mixture.sum(axis=2).argmax(axis=0)],
                "found_by": [self.scout.found_by[name] for name in names],
                "rows": [index[leader == i].tolist() for i in range(len(names))],
                "loss_where_used": [
                    np.average(self.exam.row_losses(name), weights=share + 1e-300)
                    for name, share in zip(names, shares, strict=True)
                ],
                "loss": [self.exam.mean_loss(name) for name in names],
            }
        )
        return table, pd.DataFrame(shares.T, index=index, columns=names)

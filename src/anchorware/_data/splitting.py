"""Holding rows out. Rows of one group or one time stay together, since they share their noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._util import Array

# The positions of the rows to train on, and of those to test on.
Fold = tuple[Array, Array]
# Many rows need fewer folds for a steady estimate, and make each fit slow.
_FOLDS, _FOLDS_OF_MANY, _MANY_ROWS = 5, 3, 400


@dataclass(frozen=True)
class Blocks:
    """How `n_rows` rows depend on each other: through their `time`, their `groups`, or not at all.

    With both, tests follow the time, since new rows may well come from groups that have been seen.
    scikit-learn's splitters will not do, since they refuse too few groups or rows of a class, and
    would part rows that have the same time.
    """

    n_rows: int
    time: Array | None = None
    groups: Array | None = None

    @property
    def codes(self) -> Array:
        """A code from 0 for each row, which the rows of one time or group share."""
        shared = self.groups if self.time is None else self.time
        return np.arange(self.n_rows) if shared is None else np.unique(shared, False, True)[1]

    def shuffled(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """The rows in random order, with each group's together, and each one's turn from 0."""
        if self.groups is None or not np.ptp(self.groups):
            return rng.permutation(self.n_rows), np.arange(self.n_rows)
        codes = np.unique(self.groups, return_inverse=True)[1]
        turns = rng.permutation(codes.max() + 1)[codes]
        order = np.argsort(turns, kind="stable")
        return order, turns[order]

    def held_out(self, count: int, seed: int) -> Fold:
        """A random split that tests about `count` rows, and two groups or more if there are 4."""
        order, turns = self.shuffled(np.random.default_rng(seed))
        if count and turns[-1] < self.n_rows - 1:
            n_groups = np.clip(
                turns[count - 1] + 1, 1 + (turns[-1] >= 3), max(turns[-1] // 2 + 1, 1)
            )
            count = int(np.searchsorted(turns, min(n_groups, turns[-1])))
        return order[count:], order[:count]

    def dealt(self, n_folds: int, seed: int) -> Array:
        """A random fold from 0 for each row, which is the same for all rows of a group."""
        has_groups = self.groups is not None and np.ptp(self.groups)
        codes = Blocks(self.n_rows, groups=self.groups if has_groups else None).codes
        return np.random.default_rng(seed).permutation(codes.max() + 1)[codes] % n_folds

    def folds(self, strata: Array, seed: int) -> list[Fold]:
        """Folds in order of time, or else by group, or else with the `strata` dealt evenly.

        A time or a group must have two values or more.
        """
        rng = np.random.default_rng(seed)
        n_folds = _FOLDS if self.n_rows < _MANY_ROWS else _FOLDS_OF_MANY
        if self.time is not None:
            return _forward(self.time, n_folds)
        if self.groups is None:
            shuffled = rng.permutation(self.n_rows)
            fold = np.empty(self.n_rows, int)
            fold[shuffled[np.argsort(strata[shuffled], kind="stable")]] = (
                np.arange(len(fold)) % n_folds
            )
        else:
            sizes = np.bincount(codes := self.codes)
            shuffled = rng.permutation(len(sizes))
            fold_of, filled = np.empty(len(sizes), int), np.zeros(n_folds)
            for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
                fold_of[group] = filled.argmin()
                filled[fold_of[group]] += sizes[group]
            fold = fold_of[codes]
        return [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in np.unique(fold)]

    def first_labels(self, counts: Sequence[int], least_tested: int, seed: int) -> Fold:
        """The rows that a newcomer labels, in order, and the later or other ones to test it on.

        It labels the largest of `counts` that leaves `least_tested` rows. If none does, both parts
        are empty.
        """
        rng, blocks = np.random.default_rng(seed), self.codes
        if self.time is None:
            blocks = rng.permutation(self.n_rows)[pd.factorize(blocks)[0]]
        turn = np.lexsort([rng.random(len(blocks)), blocks])
        for most in sorted((count for count in counts if count < len(turn)), reverse=True):
            if len(tested := turn[~np.isin(blocks[turn], blocks[turn[:most]])]) >= least_tested:
                return turn[:most], tested
        return turn[:0], turn[:0]


def _forward(time: Array, n_folds: int) -> list[Fold]:
    """Folds that test each stretch after the first third, having trained on all before it."""
    ordered = np.sort(time)
    starts = np.unique(ordered[(np.linspace(1 / 3, 1, n_folds + 1)[:-1] * len(time)).astype(int)])
    starts = starts[starts > ordered[0]]
    if not len(starts):
        starts = np.unique(time)[1:2]
    return [
        (np.flatnonzero(time < start), np.flatnonzero((start <= time) & (time < end)))
        for start, end in zip(starts, [*starts[1:], np.inf], strict=True)
    ]

"""The default search without its shortcuts, to measure what they cost in loss."""

from collections.abc import Sequence

import numpy as np

from anchorware._encoding import squared
from anchorware._reuse import cover
from anchorware._search import BY_NEIGHBOUR, Scout
from anchorware._util import Array

_BEST_ALONE = 10


class EverySpecification(Scout):
    """Reads all specifications, and runs the usual number of models."""

    def _descend(self) -> None:
        for _, leaf in self.exam.store.root.leaves():
            self._open(leaf)


class EveryModel(EverySpecification):
    """Also runs all models. A fold's candidates gain its cover over all, and the best alone."""

    def follow_labels(self, training_sets: Sequence[Array]) -> list[list[str]]:
        known = super().follow_labels(training_sets)
        names = [name for name in self.exam.store.names() if self.exam.works(name)]
        everything = self.answers(names)
        losses = np.array([squared(outputs, self.exam.targets) for outputs in everything.outputs])
        for candidates, rows in zip(known, training_sets, strict=True):
            evenly = np.ones((1, len(rows)))
            covering = cover(everything.of_rows(rows), self.exam.targets[rows], evenly)
            best = np.argsort(losses[:, rows].sum(axis=1), kind="stable")[:_BEST_ALONE]
            for position in (*np.flatnonzero(covering.weights), *best):
                self.found_by.setdefault(names[position], BY_NEIGHBOUR)
                if names[position] not in candidates:
                    candidates.append(names[position])
        return known

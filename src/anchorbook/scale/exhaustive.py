"""The default search without its shortcuts, to measure what they cost in loss."""

import numpy as np

from anchorware._encoding import squared
from anchorware._reuse import cover
from anchorware._search import BY_NEIGHBOUR, Scout

_BEST_ALONE = 10


class EverySpecification(Scout):
    """Reads all specifications, and runs the usual number of models."""

    def _descend(self) -> None:
        for _, leaf in self.exam.store.root.leaves():
            self._open(leaf)


class EveryModel(EverySpecification):
    """Also runs all models. The candidates gain the cover over all, and the best alone."""

    def explore(self) -> None:
        super().explore()
        names = [name for name in self.exam.store.names() if self.exam.works(name)]
        everything, targets = self.answers(names), self.exam.targets
        losses = squared(everything.outputs, targets).sum(axis=1)
        best = np.argsort(losses, kind="stable")[:_BEST_ALONE]
        for position in (*np.flatnonzero(cover(everything, targets).weights), *best):
            self.found_by.setdefault(names[position], BY_NEIGHBOUR)

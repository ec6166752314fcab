"""The default search without its shortcuts, to measure what they cost in loss."""

import numpy as np

from anchorware._select import BY_NEIGHBOUR, Retrieval, greedy_weights
from anchorware.core.learnwares import LOSSES

_BEST_ALONE = 10


class EverySpecification(Retrieval):
    """Reads all specifications, and runs the usual number of models."""

    def _descend(self) -> None:
        for leaf in self.catalogue.root.leaves():
            self._open(leaf)


class EveryModel(EverySpecification):
    """Also runs all models. The candidates gain the best mixture of them, and the best alone."""

    def explore(self) -> None:
        super().explore()
        names = [name for name in self.catalogue.names() if self.view.works(name)]
        (outputs, log_gates), targets = self.on_labelled(names), self.view.targets
        losses = LOSSES["squared"](outputs, targets).sum(axis=1)
        best = np.argsort(losses, kind="stable")[:_BEST_ALONE]
        for position in (*np.flatnonzero(greedy_weights(outputs, log_gates, targets)), *best):
            self.found_by.setdefault(names[position], BY_NEIGHBOUR)

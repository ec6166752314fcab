"""Eq. 5, the divergence between two learnwares.

    d(i, j) = U |mu_i - mu_j| + min(L(i, j), L(j, i)),

where L(i, j) is the loss between the two models' answers on j's weighted reduced points.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from .._encoding import LOSSES, Classes, Encoder, Rows
from .._maths import RKME
from .._models import ModelError
from .._util import Array
from .store import Store

# Up to this size a market compares all pairs, and computes each only once.
MOST_PAIRED = 2000


def balance(losses: Array, distances: Array) -> float:
    """The paper's rule for U, made exact: give the two terms equal medians."""

    def typical(values: Array, noise: float) -> float:
        values = values[(values > noise) & np.isfinite(values)]
        return float(np.median(values)) if len(values) else 1.0

    return typical(losses, 0.0) / typical(distances, 1e-7)


class Divergences:
    """The two terms of Eq. 5, kept apart so that U can change without running a model."""

    def __init__(self, store: Store, encoder: Encoder, loss: str) -> None:
        # A model's log loss against its own answers is not 0, so that loss is no divergence.
        self.store, self.encoder, self.loss = store, encoder, "brier" if loss == "log" else loss
        self._slots: dict[str, int] = {}
        self._n_slots = 0
        # [i, j] is the loss between models i and j on j's reduced points; NaN until needed.
        self._directed = np.empty((0, 0))
        self._distances: dict[tuple[str, str], float] = {}
        self._own_outputs: dict[str, Array] = {}

    def terms(self, rows: Sequence[str], columns: Sequence[str]) -> tuple[Array, Array]:
        """Distances between specifications, and disagreements between models."""
        losses = self._remembered_losses if self._remembers else self._losses
        forward = losses(rows, columns)
        disagreement = np.minimum(
            forward, (forward if rows == columns else losses(columns, rows)).T
        )
        # Two models that each fail on the other's points disagree as much as any two do.
        known = np.isfinite(disagreement)
        disagreement[~known] = disagreement[known].max(initial=0.0)
        return self.distances(rows, columns), disagreement

    def between(self, rows: Sequence[str], columns: Sequence[str], U: float) -> Array:
        distance, disagreement = self.terms(rows, columns)
        return U * distance + disagreement

    def distances(self, rows: Sequence[str], columns: Sequence[str]) -> Array:
        (row_specs, row_index), (column_specs, column_index) = map(self._specs, (rows, columns))
        distance = self._remembered_distance if self._remembers else RKME.distance
        distinct = np.array([[distance(a, b) for b in column_specs] for a in row_specs])
        return distinct[np.ix_(row_index, column_index)]

    def forget(self, name: str) -> None:
        self._slots.pop(name, None)
        self._own_outputs.pop(name, None)

    @property
    def _remembers(self) -> bool:
        return len(self.store) <= MOST_PAIRED

    def _specs(self, names: Sequence[str]) -> tuple[list[RKME], list[int]]:
        """The distinct specifications, and each name's position among them."""
        positions: dict[RKME, int] = {}
        index = [positions.setdefault(self.store.spec(name), len(positions)) for name in names]
        return list(positions), index

    def _remembered_distance(self, a: RKME, b: RKME) -> float:
        if b._key < a._key:
            a, b = b, a
        if (a._key, b._key) not in self._distances:
            self._distances[a._key, b._key] = a.distance(b)
        return self._distances[a._key, b._key]

    def _slots_of(self, names: Sequence[str]) -> Array:
        for name in names:
            if name not in self._slots:
                self._slots[name], self._n_slots = self._n_slots, self._n_slots + 1
        if self._n_slots > len(self._directed):
            extra = max(self._n_slots - len(self._directed), len(self._directed) // 2)
            self._directed = np.pad(self._directed, (0, extra), constant_values=np.nan)
            np.fill_diagonal(self._directed, 0.0)
        return np.array([self._slots[name] for name in names])

    def _remembered_losses(self, visitors: Sequence[str], hosts: Sequence[str]) -> Array:
        visitor_slots, host_slots = self._slots_of(visitors), self._slots_of(hosts)
        unknown = np.isnan(self._directed[np.ix_(visitor_slots, host_slots)])
        # Visitors that lack the same hosts share one batch of points.
        batches: dict[bytes, list[int]] = {}
        for position in np.flatnonzero(unknown.any(axis=1)):
            wanted = unknown[position] | (host_slots == visitor_slots[position])
            batches.setdefault(wanted.tobytes(), []).append(position)
        for pattern, positions in batches.items():
            lacking = np.flatnonzero(np.frombuffer(pattern, bool))
            self._directed[np.ix_(visitor_slots[positions], host_slots[lacking])] = self._losses(
                [visitors[i] for i in positions], [hosts[j] for j in lacking]
            )
        return self._directed[np.ix_(visitor_slots, host_slots)]

    def _losses(self, visitors: Sequence[str], hosts: Sequence[str]) -> Array:
        """Each visitor's loss against each host's model, on the host's reduced points."""
        classes = Classes(self.store.labels) if self.store.labels else None
        specs, spec_of = self._specs(hosts)
        ends = np.cumsum([len(spec.points) for spec in specs])
        spans = np.split(np.arange(ends[-1]), ends[:-1])
        points = self.encoder.decode(np.vstack([spec.points for spec in specs]))

        # The hosts' answers on their own points, end to end, with where each point lies.
        for name, position in zip(hosts, spec_of, strict=True):
            if name not in self._own_outputs:
                outputs = self._run(name, points.take(spans[position]), [], classes)
                # Labels are kept, since class columns can move.
                self._own_outputs[name] = (
                    outputs if classes is None else classes.labels[outputs.argmax(axis=1)]
                )
        if classes is None:
            own = np.concatenate([self._own_outputs[name] for name in hosts])
        else:
            own = classes.columns(x for name in hosts for x in self._own_outputs[name].tolist())
        index = np.concatenate([spans[position] for position in spec_of])
        weights = np.maximum(np.concatenate([spec.weights for spec in specs]), 0)[index]
        starts = np.cumsum([0] + [len(spans[position]) for position in spec_of[:-1]])
        place_of = {name: place for place, name in enumerate(hosts)}
        totals = np.empty((len(visitors), len(hosts)))
        for total, name in zip(totals, visitors, strict=True):
            outputs = self._run(name, points, spans, classes)
            if classes is None:
                losses = LOSSES[self.loss](outputs[index], own)
            else:
                losses = outputs.argmax(axis=1)[index] != own
            total[:] = np.add.reduceat(weights * losses, starts)
            total[np.isnan(total + outputs[index[starts], 0])] = np.inf
            if name in place_of:
                total[place_of[name]] = 0.0
        return totals

    def _run(
        self, name: str, points: Rows, parts: Iterable[Array], classes: Classes | None
    ) -> Array:
        """A model's outputs, with NaN on any part where it fails, say for an unknown category."""
        try:
            return self.store.model(name).run(points, classes)
        except ModelError:
            outputs = np.full((len(points), 1 if classes is None else len(classes)), np.nan)
            for part in parts:
                with suppress(ModelError):
                    outputs[part] = self.store.model(name).run(points.take(part), classes)
            return outputs

"""Eq. 5, the divergence between two learnwares. Each pair is computed once."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from ._arrays import Array
from ._encoder import Encoder, Rows
from ._learnware import Model, ModelError
from ._store import Store
from ._targets import LOSSES, Classes


def balance(losses: Array, distances: Array) -> float:
    """The paper's rule for U, made exact: give the two terms equal medians."""

    def typical(values: Array, noise: float) -> float:
        values = values[(values > noise) & np.isfinite(values)]
        return float(np.median(values)) if len(values) else 1.0

    return typical(losses, 0.0) / typical(distances, 1e-7)


class Divergences:
    """The two terms of Eq. 5, kept apart so that U can change without running a model."""

    def __init__(self, store: Store, encoder: Encoder, loss: str) -> None:
        self.store, self.encoder, self.loss = store, encoder, loss
        self._slots: dict[str, int] = {}
        self._n_slots = 0
        # [i, j] is the loss between models i and j on j's reduced points; NaN until needed.
        self._directed = np.empty((0, 0))
        self._distances: dict[tuple[str, str], float] = {}
        self._own_outputs: dict[str, Array] = {}

    def terms(self, rows: Sequence[str], columns: Sequence[str]) -> tuple[Array, Array]:
        """Distances between specifications, and disagreements between models."""
        forward, backward = self._losses(rows, columns), self._losses(columns, rows)
        disagreement = np.minimum(forward, backward.T)
        # Two models that each fail on the other's points disagree as much as any two do.
        known = np.isfinite(disagreement)
        disagreement[~known] = disagreement[known].max(initial=0.0)
        return self.distances(rows, columns), disagreement

    def between(self, rows: Sequence[str], columns: Sequence[str], U: float) -> Array:
        distance, disagreement = self.terms(rows, columns)
        return U * distance + disagreement

    def distances(self, rows: Sequence[str], columns: Sequence[str]) -> Array:
        (row_keys, row_index), (column_keys, column_index) = (
            np.unique([self.store.entries[name].spec_key for name in names], return_inverse=True)
            for names in (rows, columns)
        )
        distinct = np.array([[self._distance(a, b) for b in column_keys] for a in row_keys])
        return distinct[np.ix_(row_index, column_index)]

    def forget(self, name: str) -> None:
        self._slots.pop(name, None)
        self._own_outputs.pop(name, None)

    def _distance(self, a: str, b: str) -> float:
        pair = (min(a, b), max(a, b))
        if pair not in self._distances:
            self._distances[pair] = self.store.spec(pair[0]).distance(self.store.spec(pair[1]))
        return self._distances[pair]

    def _slots_of(self, names: Sequence[str]) -> Array:
        for name in names:
            if name not in self._slots:
                self._slots[name], self._n_slots = self._n_slots, self._n_slots + 1
        if self._n_slots > len(self._directed):
            extra = max(self._n_slots - len(self._directed), len(self._directed) // 2)
            self._directed = np.pad(self._directed, (0, extra), constant_values=np.nan)
            np.fill_diagonal(self._directed, 0.0)
        return np.array([self._slots[name] for name in names])

    def _losses(self, visitors: Sequence[str], hosts: Sequence[str]) -> Array:
        """Each visitor's loss against each host's model, on the host's reduced points."""
        visitor_slots, host_slots = self._slots_of(visitors), self._slots_of(hosts)
        unknown = np.isnan(self._directed[np.ix_(visitor_slots, host_slots)])
        # Visitors that lack the same hosts share one batch of points.
        batches: dict[bytes, list[int]] = {}
        for position in np.flatnonzero(unknown.any(axis=1)):
            wanted = unknown[position] | (host_slots == visitor_slots[position])
            batches.setdefault(wanted.tobytes(), []).append(position)
        for pattern, positions in batches.items():
            wanted_hosts = [hosts[j] for j in np.flatnonzero(np.frombuffer(pattern, bool))]
            self._visit([visitors[i] for i in positions], wanted_hosts)
        return self._directed[np.ix_(visitor_slots, host_slots)]

    def _visit(self, visitors: list[str], hosts: list[str]) -> None:
        store = self.store
        classes = Classes(store.labels) if store.labels else None
        host_keys = [store.entries[name].spec_key for name in hosts]
        specs = {key: store.spec(key) for key in host_keys}
        ends = np.cumsum([len(spec.points) for spec in specs.values()])
        spans = {
            key: np.arange(end - len(spec.points), end)
            for (key, spec), end in zip(specs.items(), ends, strict=True)
        }
        points = self.encoder.decode(np.vstack([spec.points for spec in specs.values()]))

        # The hosts' answers on their own points, end to end, with where each point lies.
        own = np.concatenate([self._own(name, classes) for name in hosts])
        index = np.concatenate([spans[key] for key in host_keys])
        weights = np.concatenate([np.maximum(specs[key].weights, 0) for key in host_keys])
        starts = np.cumsum([0] + [len(spans[key]) for key in host_keys[:-1]])
        host_slots = self._slots_of(hosts)
        for name in visitors:
            outputs = _run_in_parts(store.model(name), points, spans.values(), classes)
            if classes is None:
                losses = LOSSES[self.loss](outputs[index], own)
            else:
                losses = outputs.argmax(axis=1)[index] != own
            totals = np.add.reduceat(weights * losses, starts)
            failed = np.isnan(totals + outputs[index[starts], 0])
            slot = self._slots[name]
            self._directed[slot, host_slots] = np.where(failed, np.inf, totals)
            self._directed[slot, slot] = 0.0

    def _own(self, name: str, classes: Classes | None) -> Array:
        """A model's answers on its own points. Labels are kept, since class columns can move."""
        if name not in self._own_outputs:
            points = self.store.spec(self.store.entries[name].spec_key).points
            outputs = _run_in_parts(
                self.store.model(name), self.encoder.decode(points), [], classes
            )
            self._own_outputs[name] = (
                outputs if classes is None else classes.labels[outputs.argmax(axis=1)]
            )
        own = self._own_outputs[name]
        return own if classes is None else classes.columns(own)


def _run_in_parts(
    model: Model, points: Rows, parts: Iterable[Array], classes: Classes | None
) -> Array:
    """A model's outputs, with NaN on any part where it fails, say for an unknown category."""
    try:
        return model.run(points, classes)
    except ModelError:
        outputs = np.full((len(points), 1 if classes is None else len(classes)), np.nan)
        for part in parts:
            with suppress(ModelError):
                outputs[part] = model.run(points.take(part), classes)
        return outputs

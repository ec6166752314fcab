"""The terms of Eq. 5 for pairs of a market's learnwares, with caches, for the core to combine.

Between different columns, the distance is on those in common, and a visiting model's others are
imputed. A reduced point holds no free text or image, so models of those never disagree.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import product

import numpy as np

from .._data import Classes, Dataset, Schema
from .._model import ModelError, reading, strictly
from .._util import Array
from ..core.divergences import Terms, mean_losses
from ..core.learnwares import LOSSES
from .catalogue import Catalogue
from .clustering import MOST_PAIRED
from .entries import Learnware

_FURTHEST = 2**0.5  # the largest possible distance between two specifications


class Divergences:
    """The two terms of Eq. 5, kept apart so that U can change without running a model."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._cache = catalogue, catalogue.cache
        self._remembers = len(catalogue) <= MOST_PAIRED
        self._classes = Classes(catalogue.labels) if catalogue.labels else None
        # A learnware's slot is its row and its column in the cache's matrix of "directed" losses.
        self._slots: dict[Learnware, int] = self._cache.setdefault("slots", {})
        self._distances: dict[frozenset[object], float] = self._cache.setdefault("distances", {})
        self._own_outputs: dict[Learnware, Array] = self._cache.setdefault("own outputs", {})

    @property
    def terms(self) -> Terms:
        return Terms(self.distances, self._directed_losses)

    def least(self, one: Sequence[str], others: Sequence[str], U: float) -> Array:
        """One learnware's divergences, of which only the least is exact, so that few models run.

        The distance term bounds a divergence from below, and adding this model's own loss bounds it
        from above.
        """
        lower = U * self.distances(one, others)
        found = lower + self._directed_losses(one, others)
        if not np.isfinite(found).all():  # what a failure counts for depends on all the other pairs
            return self.terms.divergences(one, others, U)
        hopeful = np.flatnonzero(lower <= found.min())
        found[:, hopeful] = self.terms.divergences(one, [others[at] for at in hopeful], U)
        return found

    def distances(self, rows: Sequence[str], columns: Sequence[str]) -> Array:
        distances = np.empty((len(rows), len(columns)))
        for at_rows, at_columns in product(self._by_schema(rows), self._by_schema(columns)):
            some, row_index = self._distinct([rows[i] for i in at_rows])
            others, column_index = self._distinct([columns[j] for j in at_columns])
            distinct = self._between(some, others)
            distances[np.ix_(at_rows, at_columns)] = distinct[np.ix_(row_index, column_index)]
        return distances

    def forget(self, learnware: Learnware) -> None:
        """Let go of a retired learnware, so that its model can be freed."""
        self._slots.pop(learnware, None)
        self._own_outputs.pop(learnware, None)

    def _by_schema(self, names: Sequence[str]) -> Iterable[list[int]]:
        if len(self._catalogue.schema_counts) == 1:
            return [list(range(len(names)))]
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            positions.setdefault(self._catalogue[name].schema.key, []).append(position)
        return positions.values()

    def _distinct(self, names: Sequence[str]) -> tuple[list[Learnware], list[int]]:
        """One learnware for each distinct specification, and each name's position among them."""
        learnwares, positions = [self._catalogue[name] for name in names], dict[object, int]()
        index = [positions.setdefault(each.spec_id, len(positions)) for each in learnwares]
        return list({each.spec_id: each for each in learnwares}.values()), index

    def _between(self, some: list[Learnware], others: list[Learnware]) -> Array:
        """The distances between two lists, each of which has one schema."""
        one, other = some[0].schema, others[0].schema
        if one.key == other.key:
            return np.array([[self._distance(a, b) for b in others] for a in some])
        if not (names := set(one.names) & set(other.names)):
            return np.full((len(some), len(others)), _FURTHEST)
        common = self._catalogue.space.schema.only(names)
        rows, columns = (
            [common.carried_spec(e.spec, e.schema) for e in of] for of in (some, others)
        )
        return np.array([[a.distance(b) for b in columns] for a in rows])

    def _distance(self, a: Learnware, b: Learnware) -> float:
        if not self._remembers:
            return a.spec.distance(b.spec)
        if (pair := frozenset([a.spec_id, b.spec_id])) not in self._distances:
            a, b = (b, a) if b.spec_id < a.spec_id else (a, b)
            self._distances[pair] = a.spec.distance(b.spec)
        return self._distances[pair]

    def _directed_losses(self, visitors: Sequence[str], hosts: Sequence[str]) -> Array:
        """`_losses`, cached in a small market so that each pair is computed only once."""
        if not self._remembers:
            return self._losses(visitors, hosts)
        visitor_slots, host_slots = self._slots_of(visitors), self._slots_of(hosts)
        directed = self._cache["directed"]
        unknown = np.isnan(directed[np.ix_(visitor_slots, host_slots)])
        # A batch decodes its points once. Visitors that lack most losses form the first.
        is_new = unknown.mean(axis=1) > 0.5
        for batch in (is_new, ~is_new & unknown.any(axis=1)):
            if batch.any():
                some, lacking = np.flatnonzero(batch), np.flatnonzero(unknown[batch].any(axis=0))
                directed[np.ix_(visitor_slots[some], host_slots[lacking])] = self._losses(
                    [visitors[i] for i in some], [hosts[j] for j in lacking]
                )
        return directed[np.ix_(visitor_slots, host_slots)]

    def _slots_of(self, names: Sequence[str]) -> Array:
        learnwares, cache = [self._catalogue[name] for name in names], self._cache
        for learnware in learnwares:
            if learnware not in self._slots:
                cache["slots given"] = cache.get("slots given", 0) + 1
                self._slots[learnware] = cache["slots given"] - 1
        directed = cache.setdefault("directed", np.empty((0, 0)))
        if (lacking := cache.get("slots given", 0) - len(directed)) > 0:
            directed = np.pad(
                directed, (0, max(lacking, len(directed) // 2)), constant_values=np.nan
            )
            np.fill_diagonal(directed, 0.0)
            cache["directed"] = directed
        return np.array([self._slots[learnware] for learnware in learnwares])

    def _losses(self, visitors: Sequence[str], hosts: Sequence[str]) -> Array:
        """Each visitor's loss against each host's model, on the host's reduced points."""
        losses = np.zeros((len(visitors), len(hosts)))
        for at in self._by_schema(hosts):
            if (schema := self._catalogue[hosts[at[0]]].schema).can_decode:
                losses[:, at] = self._losses_in(schema, visitors, [hosts[j] for j in at])
        return losses

    def _losses_in(self, schema: Schema, visitors: Sequence[str], hosts: Sequence[str]) -> Array:
        distinct, spec_of = self._distinct(hosts)
        specs, classes = [each.spec for each in distinct], self._classes
        ends = np.cumsum([len(spec.points) for spec in specs])
        spans = np.split(np.arange(ends[-1]), ends[:-1])
        points = Dataset.near(schema, np.vstack([spec.points for spec in specs]))

        # These are the hosts' answers on their own points, end to end, and where each point lies.
        said = [self._own(name, points, spans[at]) for name, at in zip(hosts, spec_of, strict=True)]
        if classes is None:
            own = np.concatenate(said)
        else:
            own = classes.columns(label for labels in said for label in labels.tolist())
        index = np.concatenate([spans[position] for position in spec_of])

        def at_points(name: str) -> Array:
            outputs = self._run(name, points, spans)
            if classes is None:
                return LOSSES[self._catalogue.space.loss](outputs[index], own)
            differs = outputs.argmax(axis=1)[index] != own
            return np.where(np.isnan(outputs[index, 0]), np.nan, differs)

        totals = mean_losses(map(at_points, visitors), [specs[at] for at in spec_of])
        totals[np.isnan(totals)] = np.inf
        totals[np.equal.outer(np.array(visitors, object), np.array(hosts, object))] = 0.0
        return totals

    def _own(self, name: str, points: Dataset, span: Array) -> Array:
        """A model's answers on its own points. They are labels, since class columns can move."""
        if (learnware := self._catalogue[name]) not in self._own_outputs:
            outputs, classes = self._run(name, points.take(span), []), self._classes
            own = outputs if classes is None else classes.labels[outputs.argmax(axis=1)]
            self._own_outputs[learnware] = own
        return self._own_outputs[learnware]

    def _run(self, name: str, points: Dataset, parts: Iterable[Array]) -> Array:
        """A model's outputs, with NaN on any part where it fails, say for an unknown category."""
        learnware, classes = self._catalogue[name], self._classes
        outputs = np.full((len(points), 1 if classes is None else len(classes)), np.nan)
        with suppress(ModelError):  # an untrusted pickle fails on every part
            sources = [(learnware.spec, learnware.schema, 1.0)]
            model = reading(learnware.model, learnware.schema, points.schema, sources)
            with suppress(ModelError):
                return strictly(model, points, classes)
            for part in parts:
                with suppress(ModelError):
                    outputs[part] = strictly(model, points.take(part), classes)
        return outputs

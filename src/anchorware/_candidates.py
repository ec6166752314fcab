"""Which models to run, within a budget. Specifications are read first, because they are cheap."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import numpy as np

from ._arrays import Array
from ._cover import Answers, cover, log_gate, match_inputs, stack
from ._score import Examination
from ._store import Node

_SPECS_PER_LEVEL = 150
# The share of the budget that is spent before any label is seen.
_LABEL_FREE = 0.8
_ROUNDS = 2

BY_SPEC, BY_ANCHOR, BY_NEIGHBOUR = "specification", "anchor", "neighbour"


def default_budget(market_size: int) -> int:
    return min(max(40, market_size // 20), 100)


class Scout:
    """Explores the tree of anchors for one user. `found_by` says how each candidate came up."""

    def __init__(self, exam: Examination, unlabelled: Array | None, budget: int) -> None:
        self.exam, self.budget = exam, budget
        labelled = exam.rows.encoded
        self._inputs = labelled if unlabelled is None else np.vstack([labelled, unlabelled])
        self._log_gates: dict[str, Array] = {}
        self._homes: dict[str, Node] = {}  # the deepest known cluster of each known learnware
        self._by_spec: dict[str, list[str]] = {}
        self.found_by: dict[str, str] = {}
        self._depth = 0
        self._descend()
        self._choose_without_labels()

    def usable(self) -> list[str]:
        return [name for name in self.found_by if self.exam.works(name)]

    def answers(self, names: Sequence[str]) -> Answers:
        n_labelled = len(self.exam.rows)
        outputs = np.array([self.exam.outputs(name) for name in names])
        return Answers(outputs, self.log_gates(names)[:, :n_labelled])

    def log_gates(self, names: Iterable[str]) -> Array:
        """On the labelled rows, then the unlabelled ones."""
        gates = []
        for name in names:
            if (key := self._key(name)) not in self._log_gates:
                self._log_gates[key] = log_gate(self.exam.spec(name), self._inputs)
            gates.append(self._log_gates[key])
        return np.array(gates)

    def follow_labels(self, training_sets: Sequence[Array]) -> list[list[str]]:
        """The candidates of each set of training rows, found from its own labels alone.

        The sets take turns to ask for a model until the shared budget is spent. None sees a
        model that only another asked for, so held-out labels never guide a fold's search.
        """
        known = [self.usable() for _ in training_sets]
        for rounds_left in range(_ROUNDS + self._depth - 1, 0, -1):
            room = self.budget - len(self.found_by)
            limit = len(self.found_by) + -(-room // rounds_left)
            wishes = [self._wishes(*pair) for pair in zip(known, training_sets, strict=True)]
            for turn in zip_longest(*(wish[: self.budget] for wish in wishes)):
                if len(self.found_by) == limit and not set(turn) & set(self.found_by):
                    break
                for names, name in zip(known, turn, strict=True):
                    if name and (name in self.found_by or len(self.found_by) < limit):
                        self.found_by.setdefault(name, BY_NEIGHBOUR)
                        names += [name] * self.exam.works(name)
        return known

    def _key(self, name: str) -> str:
        return self.exam.store.entry(name).spec_key

    def _strongest_first(self, names: Iterable[str]) -> list[str]:
        """By the developers' held-out loss where it is known, else nearest the anchor first."""
        losses = {name: self.exam.store.entry(name).own_loss for name in names}
        return sorted(losses, key=lambda name: (losses[name] is None, losses[name] or 0.0))

    def _open(self, node: Node) -> list[str]:
        homes = {child.anchor: child for child in node.children} | dict.fromkeys(node.members, node)
        for name in homes:
            if name not in self._homes:
                self._by_spec.setdefault(self._key(name), []).append(name)
        self._homes |= homes
        return list(homes)

    def _descend(self) -> None:
        """At each level, open the clusters whose anchors best explain the inputs."""
        level = self.exam.store.root.children
        self._open(self.exam.store.root)
        while level:
            weights, _ = match_inputs(self.log_gates(node.anchor for node in level))
            limit, opened = len(self._by_spec) + _SPECS_PER_LEVEL, []
            for position in np.argsort(-weights, kind="stable"):
                if len(self._by_spec) < limit:
                    self._open(level[position])
                    opened += level[position].children
            level, self._depth = opened, self._depth + 1

    def _choose_without_labels(self) -> None:
        strongest = [self._strongest_first(names)[0] for names in self._by_spec.values()]
        weights, shift = match_inputs(self.log_gates(strongest))
        order = np.argsort(-weights, kind="stable")
        self._by_inputs = [strongest[i] for i in order]
        room = max(1, int(_LABEL_FREE * self.budget))
        # The more the inputs tell specifications apart, the more of the budget follows them.
        for name in self._by_inputs[: max(1, round(room * min(shift, 1)))]:
            self.found_by[name] = BY_SPEC
        rank = {self._key(name): place for place, name in enumerate(self._by_inputs)}
        reached = {id(self._homes[name]) for name in self.found_by}
        for node in sorted(self.exam.store.root.children, key=lambda n: rank[self._key(n.anchor)]):
            if len(self.found_by) < room and id(node) not in reached:
                alike = [n for n in node.members if self._key(n) == self._key(node.anchor)]
                self.found_by.setdefault(
                    self._strongest_first(alike or [node.anchor])[0], BY_ANCHOR
                )

    def _neighbours(self, name: str) -> Iterator[str]:
        """Others trained on its rows, in turn with a model of each other task in its cluster."""
        seen: Counter[str] = Counter()
        places = {}
        for other in self._strongest_first(self._open(self._homes[name])):
            if self._key(other) != self._key(name):
                places[other] = seen[self._key(other)]
                seen[self._key(other)] += 1
        cluster = sorted(places, key=places.__getitem__)
        siblings = self._strongest_first(self._by_spec[self._key(name)])
        return (other for pair in zip_longest(cluster, siblings) for other in pair if other)

    def _wishes(self, known: list[str], rows: Array) -> list[str]:
        """Unknown models, most wanted first: the neighbours of those that help on these rows."""
        if not known:
            return [name for name in self._homes if name not in self.exam.skipped]
        answers, targets = self.answers(known).of_rows(rows), self.exam.targets[rows]
        evenly = np.ones((1, len(rows)))
        use = cover(answers, targets, evenly).weights
        use += stack(answers, targets, evenly, any_level=self.exam.classes is None).weights
        wanted: dict[str, float] = {}
        leads = {known[position]: use[position] for position in np.flatnonzero(use)}
        # A failed model says nothing of its task, so a neighbour stands in.
        leads |= {n: 0.5 for n in self.exam.skipped if self.found_by[n] != BY_NEIGHBOUR}
        for lead, weight in leads.items():
            unknown = (other for other in self._neighbours(lead) if other not in known)
            for place, other in enumerate(unknown, 1):
                wanted[other] = wanted.get(other, 0.0) + weight / place
        ranked = sorted(wanted, key=lambda name: -round(wanted[name], 6))
        ranked += [name for name in self._by_inputs if name not in wanted and name not in known]
        return [name for name in ranked if name not in self.exam.skipped]

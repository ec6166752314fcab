"""Which models to run, within a budget. Specifications are read first, because they are cheap."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, filterfalse, islice, zip_longest
from math import ceil, inf

import numpy as np

from .._index import Node
from .._reuse import Answers, cover, gates_at, match_inputs, stack
from .._util import Array
from .score import Examination

# Fewer miss more of a deep tree; more cost time and files. Set on the tuning users.
_SPECS_PER_LEVEL = 500
# The share of the budget that is spent before any label is seen.
_LABEL_FREE = 0.8
# Of asking for neighbours: the second follows what the first found.
_ROUNDS = 2
# A failed model says nothing of its task, so a neighbour stands in. Helpful models' leads sum to 2.
_LEAD_OF_FAILED = 0.5

BY_SPEC, BY_ANCHOR, BY_NEIGHBOUR = "specification", "anchor", "neighbour"


def default_budget(market_size: int) -> int:
    """5% of the market, within 40 to 100 models."""
    return min(max(40, market_size // 20), 100)


class Scout:
    """Explores the tree of anchors for one user. `found_by` says how each candidate came up."""

    def __init__(self, exam: Examination, unlabelled: Array | None, budget: int) -> None:
        self.exam, self.unlabelled, self.budget = exam, unlabelled, budget
        self._log_gates: dict[str, Array] = {}
        self._homes: dict[str, Node] = {}  # the deepest known cluster of each known learnware
        self._by_spec: dict[str, list[str]] = {}
        self._opened: dict[Node, list[str]] = {}
        self._ranked_neighbours: dict[tuple[str, Node, int], list[str]] = {}
        self._by_inputs: list[str] = []  # a model of each specification, the best matched first
        self.found_by: dict[str, str] = {}

    def explore(self) -> None:
        """Find the first candidates, from the inputs alone."""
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
        names = list(names)
        keys = [self._key(name) for name in names]
        new = {key: n for key, n in zip(keys, names, strict=True) if key not in self._log_gates}
        if new:
            gates = gates_at([self.exam.spec(name) for name in new.values()], self._inputs)
            self._log_gates.update(zip(new, gates, strict=True))
        return np.array([self._log_gates[key] for key in keys])

    def follow_labels(self, training_sets: Sequence[Array]) -> list[list[str]]:
        """The candidates of each set of training rows, found from its own labels alone.

        The sets take turns to ask for a model until the shared budget is spent. None sees a
        model that only another asked for, so held-out labels never guide a fold's search.
        """
        known = [self.usable() for _ in training_sets]
        for rounds_left in range(_ROUNDS, 0, -1):
            room = self.budget - len(self.found_by)
            limit = len(self.found_by) + ceil(room / rounds_left)
            wishes = [self._wishes(*pair) for pair in zip(known, training_sets, strict=True)]
            for turn in zip_longest(*wishes):
                if len(self.found_by) == limit and not set(turn) & set(self.found_by):
                    break
                for names, name in zip(known, turn, strict=True):
                    if name and (name in self.found_by or len(self.found_by) < limit):
                        self.found_by.setdefault(name, BY_NEIGHBOUR)
                        if self.exam.works(name):
                            names.append(name)
        return known

    @cached_property
    def _inputs(self) -> Array:
        labelled = self.exam.rows.encoded
        return labelled if self.unlabelled is None else np.vstack([labelled, self.unlabelled])

    def _key(self, name: str) -> str:
        return self.exam.store.entry(name).spec_key

    def _strongest_first(self, names: Iterable[str]) -> list[str]:
        """By the developers' held-out loss where it is known, else nearest the anchor first."""
        entry = self.exam.store.entry
        return sorted(names, key=lambda n: inf if (loss := entry(n).own_loss) is None else loss)

    def _open(self, node: Node) -> None:
        if node not in self._opened:
            homes = {c.anchor: c for c in node.children} | dict.fromkeys(node.members, node)
            for name in homes:
                if name not in self._homes:
                    self._by_spec.setdefault(self._key(name), []).append(name)
            self._homes |= homes
            self._opened[node] = list(homes)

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
            level = opened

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
                self._open(node)  # the descent may have left it shut
                alike = [n for n in node.members if self._key(n) == self._key(node.anchor)]
                self.found_by.setdefault(
                    self._strongest_first(alike or [node.anchor])[0], BY_ANCHOR
                )

    def _neighbours(self, name: str) -> list[str]:
        """Others trained on its rows, in turn with a model of each other task in its cluster."""
        self._open(home := self._homes[name])
        key = self._key(name)
        if (known := (key, home, len(self._by_spec[key]))) not in self._ranked_neighbours:
            tasks: dict[str, int] = {}
            places = {}
            for other in self._strongest_first(self._opened[home]):
                if (task := self._key(other)) != key:
                    places[other] = tasks[task] = tasks.get(task, 0) + 1
            cluster = sorted(places, key=places.__getitem__)
            pairs = zip_longest(cluster, self._strongest_first(self._by_spec[key]))
            self._ranked_neighbours[known] = [other for pair in pairs for other in pair if other]
        return self._ranked_neighbours[known]

    def _wishes(self, known: list[str], rows: Array) -> list[str]:
        """Unknown models, most wanted first: the neighbours of those that help on these rows."""
        if not known:
            return [name for name in self._homes if name not in self.exam.skipped][: self.budget]
        answers, targets = self.answers(known).of_rows(rows), self.exam.targets[rows]
        evenly = np.ones((1, len(rows)))
        use = cover(answers, targets, evenly).weights
        use += stack(answers, targets, evenly, any_level=self.exam.classes is None).weights
        leads = {known[position]: float(use[position]) for position in np.flatnonzero(use)}
        failed = (name for name in self.exam.skipped if self.found_by[name] != BY_NEIGHBOUR)
        leads |= dict.fromkeys(failed, _LEAD_OF_FAILED)
        wanted, is_known = defaultdict[str, float](float), set(known).__contains__
        for lead, weight in leads.items():
            for place, other in enumerate(filterfalse(is_known, self._neighbours(lead)), 1):
                wanted[other] += weight / place
        order = np.argsort(-np.fromiter(wanted.values(), float).round(6), kind="stable")
        ranked = chain(
            map(list(wanted).__getitem__, order.tolist()),
            (name for name in self._by_inputs if name not in wanted and not is_known(name)),
        )
        return list(islice(filterfalse(self.exam.skipped.__contains__, ranked), self.budget))

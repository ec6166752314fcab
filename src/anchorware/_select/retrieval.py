"""Candidate retrieval: which models to run, within a budget. Cheap specifications go first."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, filterfalse, islice, zip_longest
from math import ceil

import numpy as np

from .._catalog import SMALL, Catalogue, Learnware, Node
from .._util import Array
from .gates import foreign_rows, gates_at
from .mixture import LEAST_WEIGHT
from .mixture_weights import constant_weights, greedy_weights, match_inputs, trust_in
from .view import View

# Reading fewer misses more of a deep tree, and more costs time. This was set on the tuning users.
_SPECS_PER_LEVEL = 250
# The share of the budget that is spent before any label is seen.
_LABEL_FREE = 0.8
# Favourites are models that the prior mean is likely to keep. These limit their number, their share
# of the budget, and how many come from one specification.
_MOST_FAVOURITES, _FAVOURITE_SHARE, _OF_ONE_SPEC = 20, 0.45, 4
_BUDGET_FOR_GENERALIST = 5  # a smaller one is better spent on learnwares
# Neighbours are sought in rounds, so that the second can follow up what the first found.
_ROUNDS = 2
# A lead is the weight with which a model's neighbours are wanted; helpful models' leads sum to 2. A
# failed model says nothing of its task, so it gets a lead too, and a neighbour stands in for it.
_LEAD_OF_FAILED, _LEAST_LEAD = 0.5, 0.015

BY_SPEC, BY_ANCHOR, BY_NEIGHBOUR = "specification", "anchor", "neighbour"
# Learnwares that were trained on the same rows share a task, which their `spec_id` names.
Task = tuple[str, str]


def default_budget(market_size: int) -> int:
    """5% of the market, within 40 to 100 models."""
    return min(max(40, market_size // 20), 100)


def by_owner(catalogue: Catalogue, budget: int | None) -> Node | None:
    """A cluster for each owner, if the budget reaches them all. A search then needs no anchors.

    An owner is a site, whose strongest learnware stands for it, or else a single learnware.
    """
    if len(catalogue) > SMALL:
        return None
    owned: dict[str | Learnware, list[str]] = {}
    for learnware in catalogue.learnwares():
        owned.setdefault(learnware.site or learnware, []).append(learnware.name)
    if len(owned) >= _LABEL_FREE * (budget or default_budget(len(catalogue))):
        return None
    return Node.of_clusters(map(catalogue.strongest_first, owned.values()))


class Retrieval:
    """Explores the tree of anchors for one user. `found_by` says how each candidate came up."""

    def __init__(self, view: View, budget: int) -> None:
        self.view, self.catalogue = view, view.catalogue
        self.root = by_owner(self.catalogue, budget) or self.catalogue.root
        has_generalist = self.catalogue.generalist_page is not None
        self.has_room_for_generalist = has_generalist and budget >= _BUDGET_FOR_GENERALIST
        self.budget = budget - self.has_room_for_generalist
        self.found_by: dict[str, str] = {}
        self._log_gates: dict[Task, Array] = {}
        self._homes: dict[str, Node] = {}  # the deepest known cluster of each known learnware
        self._by_spec: dict[Task, list[str]] = {}
        self._opened: dict[Node, list[str]] = {}
        self._ranked_neighbours: dict[tuple[Task, Node, int], list[str]] = {}
        self._by_inputs: list[str] = []  # a model of each specification, the best matched first

    def explore(self) -> None:
        """Find the candidates: from the inputs alone, then near those that the labels favour."""
        self._descend()
        self._choose_without_labels()
        for rounds_left in range(_ROUNDS, 0, -1):
            room = ceil((self.budget - len(self.found_by)) / rounds_left)
            self.found_by |= dict.fromkeys(islice(self._wishes(), room), BY_NEIGHBOUR)

    def usable(self) -> list[str]:
        """The candidates whose models work. Any that has not been run yet is run now."""
        return [name for name in self.found_by if self.view.works(name)]

    def on_labelled(self, names: Sequence[str]) -> tuple[Array, Array]:
        """These learnwares' outputs and log gates on the labelled rows."""
        outputs = np.array([self.view.on_labelled(name) for name in names])
        return outputs, self.log_gates(names)[:, : len(self.view.targets)]

    def log_gates(self, names: Iterable[str]) -> Array:
        """These learnwares' log gates on the labelled rows, then on the unlabelled ones."""
        names = list(names)
        keys = [self._key(name) for name in names]
        new = {key: n for key, n in zip(keys, names, strict=True) if key not in self._log_gates}
        if new:
            gates = gates_at([self.view.spec(name) for name in new.values()], self.view.data.X)
            self._log_gates.update(zip(new, gates, strict=True))
        return np.array([self._log_gates[key] for key in keys])

    def foreign_share(self) -> float:
        """The share of the user's rows that are unlike every specification that was read."""
        names = [sharing[0] for sharing in self._by_spec.values()]
        specs = [self.view.spec(name) for name in names]
        return float(foreign_rows(specs, self.log_gates(names)).mean())

    def _key(self, name: str) -> Task:
        return self.catalogue[name].spec_id

    def _open(self, node: Node) -> None:
        if node not in self._opened:
            homes = {c.anchor: c for c in node.children} | dict.fromkeys(node.members, node)
            for name in filterfalse(self._homes.__contains__, homes):
                self._by_spec.setdefault(self._key(name), []).append(name)
            self._homes |= homes
            self._opened[node] = list(homes)

    def _descend(self) -> None:
        """At each level, open the clusters whose anchors best explain the inputs."""
        level = self.root.children
        self._open(self.root)
        while level:
            weights, _ = match_inputs(self.log_gates(node.anchor for node in level))
            limit, opened = len(self._by_spec) + _SPECS_PER_LEVEL, []
            for position in np.argsort(-weights, kind="stable"):
                if len(self._by_spec) < limit:
                    self._open(level[position])
                    opened += level[position].children
            level = opened

    def _choose_without_labels(self) -> None:
        strongest = [self.catalogue.strongest_first(own)[0] for own in self._by_spec.values()]
        weights, shift = match_inputs(self.log_gates(strongest))
        order = np.argsort(-weights, kind="stable")
        self._by_inputs = [strongest[i] for i in order]
        room = max(1, int(_LABEL_FREE * self.budget))
        favourites = self._favourites(dict(zip(self._by_spec, weights, strict=True)))
        # The more the inputs tell specifications apart, the more of the budget follows them.
        matched = self._by_inputs[: max(1, round(room * min(shift, 1)))]
        self.found_by = dict.fromkeys(list(dict.fromkeys(favourites + matched))[:room], BY_SPEC)
        rank = dict(zip(self._by_spec, np.argsort(order).tolist(), strict=True))
        reached = {self._homes[name] for name in self.found_by}
        for node in sorted(self.root.children, key=lambda n: rank[self._key(n.anchor)]):
            if len(self.found_by) < room and node not in reached:
                self._open(node)  # the descent may have left it shut
                alike = [n for n in node.members if self._key(n) == self._key(node.anchor)]
                self.found_by.setdefault(
                    self.catalogue.strongest_first(alike or [node.anchor])[0], BY_ANCHOR
                )

    def _favourites(self, weights: dict[Task, float]) -> list[str]:
        """Among models whose own loss is known, those that the prior mean would weigh most."""
        catalogue, priority = self.catalogue, dict[str, float]()
        for key in sorted(weights, key=lambda key: -weights[key])[:_MOST_FAVOURITES]:
            losses = {name: catalogue[name].own_loss for name in self._by_spec[key]}
            names = catalogue.strongest_first(n for n in losses if losses[n] is not None)[
                :_OF_ONE_SPEC
            ]
            if names:
                trust = trust_in([losses[name] for name in names])
                weight = weights[key] + LEAST_WEIGHT
                priority |= dict(zip(names, weight * trust, strict=True))
        count = min(_MOST_FAVOURITES, ceil(_FAVOURITE_SHARE * self.budget))
        return sorted(priority, key=lambda name: -round(priority[name], 9))[:count]

    def _neighbours(self, name: str) -> list[str]:
        """Models near this one: its cluster's other tasks, alternating with its own task's."""
        self._open(home := self._homes[name])
        key = self._key(name)
        if (known := (key, home, len(self._by_spec[key]))) not in self._ranked_neighbours:
            tasks: dict[Task, int] = {}
            places = {}
            for other in self.catalogue.strongest_first(self._opened[home]):
                if (task := self._key(other)) != key:
                    places[other] = tasks[task] = tasks.get(task, 0) + 1
            cluster = sorted(places, key=places.__getitem__)
            pairs = zip_longest(cluster, self.catalogue.strongest_first(self._by_spec[key]))
            self._ranked_neighbours[known] = [other for pair in pairs for other in pair if other]
        return self._ranked_neighbours[known]

    def _wishes(self) -> Iterator[str]:
        """Models not yet run, most wanted first: the neighbours of those that help."""
        known, is_run = self.usable(), self.found_by.__contains__
        if not known:
            return filterfalse(is_run, self._homes)
        leads = dict.fromkeys(self.view.skipped, _LEAD_OF_FAILED)
        leads = {name: lead for name, lead in leads.items() if self.found_by[name] != BY_NEIGHBOUR}
        if len(self.view.targets):
            (outputs, log_gates), targets = self.on_labelled(known), self.view.targets
            use = greedy_weights(outputs, log_gates, targets)
            use += constant_weights(outputs, targets, any_level=self.view.classes is None)
            leads |= {known[at]: float(use[at]) for at in np.flatnonzero(use > _LEAST_LEAD)}
        wanted = defaultdict[str, float](float)
        for lead, weight in leads.items():
            for place, other in enumerate(filterfalse(is_run, self._neighbours(lead)), 1):
                wanted[other] += weight / place
        order = np.argsort(-np.fromiter(wanted.values(), float).round(6), kind="stable")
        return chain(
            map(list(wanted).__getitem__, order.tolist()),
            (name for name in self._by_inputs if name not in wanted and not is_run(name)),
        )

"""Where a search reads from: a small index, and specifications and models on demand."""

from dataclasses import dataclass, field
from typing import Any

from ._learnware import Learnware, Model
from ._rkme import RKME


@dataclass(frozen=True)
class Entry:
    """What the index says of a learnware, without its specification or its model."""

    spec_key: str
    own_loss: float | None


@dataclass
class Node:
    """A cluster. The root has no anchor, and only leaves list members.

    `members` maps each learnware, the anchor included, to the RKHS distance between its
    specification and the anchor's. `radius` is the largest such distance anywhere below.
    """

    anchor: str = ""
    radius: float = 0.0
    children: list["Node"] = field(default_factory=list)
    members: dict[str, float] = field(default_factory=dict)

    def leaves(self) -> list["Node"]:
        if self.members:
            return [self]
        return [leaf for child in self.children for leaf in child.leaves()]

    def anchors(self) -> set[str]:
        """The anchors of all clusters below this one."""
        return {name for child in self.children for name in (child.anchor, *child.anchors())}


class Store:
    """A market's contents, in memory. A search reads through nothing else."""

    def __init__(self) -> None:
        self.root = Node()
        self.entries: dict[str, Entry] = {}
        self.labels: list[Any] = []
        self._specs: dict[str, RKME] = {}
        self._models: dict[str, Model] = {}

    def spec(self, key: str) -> RKME:
        return self._specs[key]

    def model(self, name: str) -> Model:
        return self._models[name]

    def put(self, learnware: Learnware) -> None:
        model, spec = learnware.model, learnware.spec
        self._specs.setdefault(spec._key, spec)
        self._models[model.name] = model
        self.entries[model.name] = Entry(spec._key, learnware.own_loss)
        self.labels = list(dict.fromkeys([*self.labels, *model.labels]))

    def remove(self, name: str) -> None:
        key = self.entries.pop(name).spec_key
        del self._models[name]
        if all(entry.spec_key != key for entry in self.entries.values()):
            del self._specs[key]
        known = (label for model in self._models.values() for label in model.labels)
        self.labels = list(dict.fromkeys(known))

"""The paper's ways to identify learnwares: by traversal, and by anchors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf

from ._store import Node

Criterion = Callable[[str], float]


@dataclass(frozen=True)
class Keep:
    """Keeps the best `k` of those at or under `threshold`; None sets no limit."""

    k: int | None = None
    threshold: float | None = None

    def of(self, names: Iterable[str], criterion: Criterion) -> list[str]:
        # Names break ties, so that the order of examination cannot change the answer.
        ranked = sorted((criterion(name), name) for name in dict.fromkeys(names))
        limit = inf if self.threshold is None else self.threshold
        return [name for value, name in ranked if value <= limit and value < inf][: self.k]


def descend(root: Node, criterion: Criterion, opened: Keep) -> list[str]:
    """The anchors met, and the members of the leaves reached, opening helpful clusters only."""
    met: list[str] = []
    level = root.children
    while level:
        nodes = {node.anchor: node for node in level}
        helpful = [nodes[name] for name in opened.of(nodes, criterion)]
        # An anchor whose model failed says nothing about its cluster.
        helpful += [node for name, node in nodes.items() if criterion(name) == inf]
        met += [*nodes, *(name for node in helpful for name in node.members)]
        level = [child for node in helpful for child in node.children]
    return met

"""The tree of anchors as users see it: a copy that cannot change the market."""

from dataclasses import dataclass

from .store import Node


@dataclass(frozen=True)
class Branch:
    """A cluster in `Market.tree`.

    Attributes
    ----------
    anchor : str or None
        The learnware that stands for it; None at the root.
    children : tuple of Branch
        Its smaller clusters; none in a leaf.
    members : tuple of str
        A leaf's learnwares, its anchor included; none higher up.
    """

    anchor: str | None
    children: tuple["Branch", ...]
    members: tuple[str, ...]


def as_branch(node: Node) -> Branch:
    return Branch(node.anchor or None, tuple(map(as_branch, node.children)), tuple(node.members))

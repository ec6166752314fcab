"""Parts of a market that are read on first use, so that opening a large one is quick."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from ..core import anchors

T = TypeVar("T")
# The numbers of the nodes on the way from the root to a leaf.
Route = tuple[int, ...]


@dataclass(eq=False)
class Page(Generic[T]):
    """A part that is `held` in memory, or else will be `read`. A `key` names the file it equals."""

    held: T | None
    key: str = ""
    read: Callable[[str], T] | None = None

    @property
    def content(self) -> T:
        return self.load()

    def load(self) -> T:
        if self.held is None:
            assert self.read is not None
            self.held = self.read(self.key)
        return self.held

    def edit(self) -> T:
        """The content, which no longer equals any file."""
        content, self.key = self.content, ""
        return content

    def copied(self, copy: Callable[[T], T]) -> "Page[T]":
        return Page(None if self.held is None else copy(self.held), self.key, self.read)


class Cluster(NamedTuple):
    """The contents of a `Node`."""

    children: list["Node"]
    members: dict[str, float]


@dataclass(eq=False)
class Node(anchors.Node):
    """A node of the core's tree, whose contents are one page.

    `number` tells siblings apart, and outlasts a change of anchor.
    """

    page: Page[Cluster]
    anchor: str = ""
    radius: float = 0.0
    number: int = 0

    @classmethod
    def empty(cls, anchor: str = "", number: int = 0) -> "Node":
        return cls(Page(Cluster([], {})), anchor, number=number)

    @classmethod
    def of_clusters(cls, clusters: Iterable[list[str]]) -> "Node":
        """A root over these clusters, whose first names are their anchors. No distance is known."""
        root = cls.empty()
        for names in clusters:
            root.found_child(names[0]).members.update(dict.fromkeys(names, 0.0))
        return root

    @property
    def children(self) -> list["Node"]:  # type: ignore[override]
        return self.page.content.children

    @property
    def members(self) -> dict[str, float]:  # type: ignore[override]
        return self.page.content.members

    def found_child(self, anchor: str) -> "Node":
        number = max((child.number for child in self.children), default=-1) + 1
        self.page.edit().children.append(Node.empty(anchor, number))
        return self.children[-1]

    def routes(self, route: Route = ()) -> Iterator[tuple[str, Route]]:
        """Each name below this node, with its route."""
        yield from ((name, route) for name in self.members)
        for child in self.children:
            yield from child.routes((*route, child.number))

    def copy(self) -> "Node":
        """A copy of the tree below, as far as it has been read."""
        page = self.page.copied(
            lambda held: Cluster([child.copy() for child in held.children], held.members.copy())
        )
        return Node(page, self.anchor, self.radius, self.number)

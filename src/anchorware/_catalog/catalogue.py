"""The catalogue: all that a market holds, in memory or read a page at a time."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from math import isqrt
from typing import Any
from zlib import crc32

from .._data import Schema, matches
from .._model import Generalist
from ..core import RKME
from .clustering import Clustering
from .entries import Learnware, Site, key_of
from .pages import Cluster, Node, Page, Route
from .space import Space

_MOST_NAMED = 10


@dataclass(frozen=True)
class Upkeep:
    """The settings of the last clustering, what it found, and when more work is due.

    `taught` learnwares had arrived when a generalist was last distilled or trained. If one is
    `due`, it is to be distilled from that many first arrivals.
    """

    settings: Clustering = Clustering()
    U: float = 1.0
    join_within: float = 0.0
    uploads_left: int = 0
    taught: int = 0
    due: int = 0


@dataclass(eq=False)
class Catalogue:
    """Sites, learnwares and the tree of anchors. Reading it never trains anything.

    A change is made to a `copy`, which then takes the original's place. So a change that fails, or
    is interrupted, leaves nothing behind.
    """

    space: Space
    root: Node = field(default_factory=Node.empty)
    # Each name's route, in buckets by hash, so that finding one reads little.
    directory: Page[list[Page[dict[str, Route]]]] = field(default_factory=lambda: Page([Page({})]))
    site_page: Page[dict[str, Site]] = field(default_factory=lambda: Page({}))
    generalist_page: Page[Generalist] | None = None
    upkeep: Upkeep = Upkeep()
    size: int = 0
    arrivals: int = 0
    label_counts: Counter[Any] = field(default_factory=Counter)
    # By its key: each schema that some learnwares have, and their number.
    schema_counts: dict[str, tuple[Schema, int]] = field(default_factory=dict)
    # The learnwares in the pages that were read so far, and those added or retired (None) since.
    saved: dict[str, Learnware] = field(default_factory=dict)
    changed: dict[str, Learnware | None] = field(default_factory=dict)
    # The name, arrival and site of each learnware that was retired since, for a merge to go by.
    departures: tuple[tuple[str, int, str | None], ...] = ()
    # Each site that has withdrawn since, with the number of departures by then.
    withdrawals: tuple[tuple[str, int], ...] = ()
    # While this is a number, the tree is one cluster, and stands in for the one that `find_anchors`
    # will grow from that many first arrivals.
    to_cluster: int | None = None
    # All copies share these. Each entry stays true whatever happens to the catalogue.
    cache: dict[Any, Any] = field(default_factory=dict)

    def copy(self) -> "Catalogue":
        return replace(
            self,
            root=self.root.copy(),
            directory=self.directory.copied(lambda buckets: [b.copied(dict) for b in buckets]),
            site_page=self.site_page.copied(dict),
            changed=self.changed.copy(),
        )

    def __len__(self) -> int:
        return self.size

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._bucket(name).content

    def __getitem__(self, name: str) -> Learnware:
        """A learnware whose page of the tree has been read. For any other, use `look_up`."""
        return self.changed.get(name) or self.saved[name]

    def look_up(self, name: str) -> Learnware:
        if name not in self:
            raise KeyError(f"The market has no learnware named {name!r}.")
        self.path(name)[-1].page.load()  # a leaf's page lists its members
        return self[name]

    def as_made(self, name: str) -> Learnware:
        """A learnware in its own site's coding, wherever the market's cannot stand in for that.

        It cannot for free text, or for numbers that only one of the two reads as codes.
        """
        learnware = self.look_up(name)
        if learnware.site is None or (page := self.sites[learnware.site].origin) is None:
            return learnware
        own, spec, markets = page.content.space.schema, page.content.spec, learnware.schema.by_name
        if own.content_columns or any(type(c) is not type(markets[c.name]) for c in own.columns):
            return replace(learnware, schema=own, spec_page=Page(spec, key_of(spec)))
        return learnware

    def learnwares(self) -> list[Learnware]:
        """Every learnware, in order of arrival. A saved market reads its whole index for this."""
        for _ in self.root.leaves():
            pass
        present = filter(None, (self.saved | self.changed).values())
        return sorted(present, key=lambda learnware: learnware.arrival)

    def names(self) -> list[str]:
        return [learnware.name for learnware in self.learnwares()]

    def free_name(self) -> str:
        return next(name for i in count(self.size) if (name := f"learnware-{i}") not in self)

    def strongest_first(self, names: Iterable[str]) -> list[str]:
        """The names by increasing held-out loss. Ties keep their given order."""
        return sorted(names, key=lambda name: self[name].weakness)

    @property
    def sites(self) -> dict[str, Site]:
        return self.site_page.content

    @property
    def is_merged(self) -> bool:
        """Whether every site contributed a file, so that the space follows from their origins."""
        return bool(self.sites) and all(site.origin for site in self.sites.values())

    def site_name(self, name: Any) -> str:
        """A site's name as text, as the market spells it. A tuple has each split column's value."""
        if name is None or name == "":
            raise ValueError(f"A site's name must not be empty; got {name!r}.")
        name = "/".join(map(str, name)) if isinstance(name, tuple) else name
        return str(matches([name], self.sites).get(name, name))

    @property
    def generalist(self) -> Generalist | None:
        return None if self.generalist_page is None else self.generalist_page.content

    @property
    def generalist_pages(self) -> list[Page[Generalist]]:
        """The generalist, and each earlier one that is still some site's partner."""
        pages = [self.generalist_page, *(site.partner for site in self.sites.values())]
        return list(dict.fromkeys(filter(None, pages)))

    @property
    def labels(self) -> list[Any]:
        return list(self.label_counts)

    @property
    def schemas(self) -> list[Schema]:
        return [schema for schema, _ in self.schema_counts.values()]

    @property
    def schema(self) -> Schema:
        """The market's coding of the columns that its present learnwares read."""
        read = {name for schema in self.schemas for name in schema.names}
        return self.space.schema.only(read or self.space.first_columns)

    @property
    def has_other_columns(self) -> bool:
        """Whether some learnwares read other columns than the rest."""
        return len({frozenset(schema.names) for schema in self.schemas}) > 1

    def path(self, name: str) -> list[Node]:
        """The nodes from the root to a learnware's leaf."""
        path = [self.root]
        for number in self._bucket(name).content[name]:
            path.append(next(child for child in path[-1].children if child.number == number))
        return path

    def only(self, names: Collection[str]) -> "Catalogue":
        """A catalogue of these learnwares, to search. Its clusters' radii are no longer bounds."""
        rest = Catalogue(self.space, generalist_page=self.generalist_page)
        for name in names:
            rest._hold(self[name])
        rest.plant(_pruned(self.root, rest.changed) or Node.empty())
        return rest

    def tagged(self, where: Mapping[str, Any]) -> "Catalogue":
        """A catalogue of the learnwares whose tags match `where`. This reads the whole index."""
        if not isinstance(where, Mapping):
            raise TypeError(f"where must be a dict, such as {{'region': 'north'}}; got {where!r}.")
        wanted = {
            k: list(v) if isinstance(v, list | tuple | set) else [v] for k, v in where.items()
        }
        tags = {learnware.name: dict(learnware.tags) for learnware in self.learnwares()}
        names = [
            name
            for name, own in tags.items()
            if all(key in own and own[key] in values for key, values in wanted.items())
        ]
        if not names:
            known: dict[str, dict[Any, None]] = {}
            for key, value in (pair for own in tags.values() for pair in own.items()):
                known.setdefault(key, {})[value] = None
            listed = {key: list(values)[:_MOST_NAMED] for key, values in known.items()}
            raise ValueError(f"No learnware has the tags {dict(where)}. The market has {listed}.")
        # The generalist has learned from the others too.
        return self if len(names) == len(self) else replace(self.only(names), generalist_page=None)

    def put(self, learnware: Learnware) -> None:
        """Take in a learnware, which `place` or `plant` must then give a place in the tree."""
        specs: dict[tuple[str, str], Page[RKME]] = self.cache.setdefault("specifications", {})
        shared = specs.setdefault(learnware.spec_id, learnware.spec_page)
        if learnware.schema.key not in self.schema_counts:
            self.space = self.space.covering(learnware.schema)
        self._hold(replace(learnware, spec_page=shared, arrival=self.arrivals))
        self.arrivals += 1
        if (name := learnware.site) is not None:
            site = self.sites.get(name, Site(name))
            self.set_site(replace(site, learnwares=(*site.learnwares, learnware.name)))

    def remove(self, name: str) -> None:
        """Forget a learnware, which must also be taken out of the tree."""
        learnware = self[name]
        if name in self:
            self.directory.edit()
            del self._bucket(name).edit()[name]
        self.changed[name] = None
        self.label_counts = self.label_counts - Counter(learnware.labels)
        self._count(learnware.schema, -1)
        self.departures += ((name, learnware.arrival, learnware.site),)
        if learnware.site is not None:
            site = self.sites[learnware.site]
            self.set_site(replace(site, learnwares=tuple(n for n in site.learnwares if n != name)))

    def recode(self, learnware: Learnware) -> None:
        """Replace a learnware by itself under another schema. The whole index must be saved."""
        before = self[learnware.name]
        self._count(before.schema, -1)
        self._count(learnware.schema, 1)
        self.label_counts = self.label_counts + Counter(learnware.labels) - Counter(before.labels)
        self.changed[learnware.name] = learnware

    def set_site(self, site: Site) -> None:
        """Store a site. One that has no learnware left is removed."""
        self.site_page.edit()[site.name] = site
        if not site.learnwares:
            del self.sites[site.name]

    def place(self, name: str, path: list[Node]) -> None:
        """Record that a learnware was put in the last of these nodes."""
        for node in path:
            node.page.edit()
        self.directory.edit()
        self._bucket(name).edit()[name] = tuple(node.number for node in path[1:])

    def plant(self, root: Node) -> None:
        """Replace the whole tree."""
        self.root, self.to_cluster = root, None
        self.directory = Page([Page({}) for _ in range(isqrt(self.size) // 4 + 1)])
        for name, route in root.routes():
            self._bucket(name).content[name] = route

    def _hold(self, learnware: Learnware) -> None:
        self.changed[learnware.name] = learnware
        if learnware.labels:
            self.label_counts = self.label_counts + Counter(learnware.labels)
        self._count(learnware.schema, 1)

    def _count(self, schema: Schema, change: int) -> None:
        schema, before = self.schema_counts.get(schema.key, (schema, 0))
        counts = self.schema_counts | {schema.key: (schema, before + change)}
        self.schema_counts = {key: entry for key, entry in counts.items() if entry[1]}
        self.size += change

    def _bucket(self, name: str) -> Page[dict[str, Route]]:
        buckets = self.directory.content
        return buckets[crc32(name.encode(errors="surrogatepass")) % len(buckets)]


def _pruned(node: Node, kept: Collection[str]) -> Node | None:
    """The tree of only the `kept` names. A cluster that loses its anchor takes another."""
    children = [own for child in node.children if (own := _pruned(child, kept))]
    members = {name: offset for name, offset in node.members.items() if name in kept}
    if not (heirs := [*members, *(child.anchor for child in children)]):
        return None
    anchor = node.anchor if node.anchor in kept else heirs[0]
    return Node(Page(Cluster(children, members)), anchor, node.radius, node.number)

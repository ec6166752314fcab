"""Writing one version of a market into a folder. A file is written before any that refers to it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from .._catalog import Catalogue, Cluster, Learnware, Page, Site
from .._util.values import to_json
from ..core.rkme import content_of
from .codec import Packer
from .files import GENERALIST, INDEX, MODELS, ORIGINS, SPECS, DamagedFile, Folder, Source, read_any
from .packing import json_bytes, pack, pack_learnware


class Writer:
    """Writes a catalogue's files, and gives each of its pages the key of its file.

    With `changes_only`, the folder holds the version that the pages' keys describe, so only changed
    pages are visited. Without it all are, and `keys` ends up as every file in use.

    A model that was saved before is copied from one of the `sources`. So it need not be loaded, and
    it keeps its key, which packing it again would change.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        folder: Folder,
        trust: bool,
        changes_only: bool,
        sources: Sequence[Source],
    ) -> None:
        self._catalogue, self._folder, self._trust = catalogue, folder, trust
        self._changes_only, self._sources = changes_only, sources
        self.keys: set[str] = set()

    def write(self, identity: str) -> str:
        """Write all files but the head, and return the manifest's key."""
        catalogue, packer = self._catalogue, Packer(inline=True)
        manifest = {
            "id": identity,
            "space": packer(catalogue.space),
            "schemas": packer(catalogue.schema_counts),
            "upkeep": asdict(catalogue.upkeep),
            "size": catalogue.size,
            "arrivals": catalogue.arrivals,
            "labels": [[to_json(label), n] for label, n in catalogue.label_counts.items()],
            "root": self._index(catalogue.root.page, self._cluster),
            "directory": self._index(catalogue.directory, self._directory),
            "sites": self._index(catalogue.site_page, self._sites),
            "generalist": self._record(GENERALIST, catalogue.generalist_page),
        }
        return self._file(INDEX, json_bytes(manifest))

    def _file(self, kind: str, data: bytes) -> str:
        self.keys.add(key := self._folder.write(kind, data))
        return key

    def _is_there(self, kind: str, key: str) -> bool:
        return key in self.keys or bool(key and self._changes_only and self._folder.has(kind, key))

    def _index(self, page: Page[Any], describe: Callable[[Any], Any]) -> str:
        if not (self._changes_only and page.key):
            page.key = self._file(INDEX, json_bytes(describe(page.content)))
        return page.key

    def _stored(self, kind: str, page: Page[Any], packed: Callable[[], bytes]) -> str:
        if not self._is_there(kind, page.key):
            try:
                data = read_any(self._sources, kind, page.key) if page.key else packed()
            except (DamagedFile, OSError):
                if page.held is None:
                    raise
                data = packed()
            page.key = self._file(kind, data)
        return page.key

    def _record(self, kind: str, page: Page[Any] | None) -> str | None:
        return self._stored(kind, page, lambda: pack(page.content)) if page else None

    def _sites(self, sites: dict[str, Site]) -> dict[str, Any]:
        listed = [
            {
                "name": site.name,
                "learnwares": site.learnwares,
                "partner": self._record(GENERALIST, site.partner),
                "profile": Packer(inline=True)(site.profile),
                "course": Packer(inline=True)(site.course),
                "origin": self._record(ORIGINS, site.origin),
            }
            for site in sites.values()
        ]
        return {"sites": listed}

    def _directory(self, buckets: list[Page[Any]]) -> dict[str, Any]:
        return {"buckets": [self._index(b, lambda routes: {"routes": routes}) for b in buckets]}

    def _cluster(self, cluster: Cluster) -> dict[str, Any]:
        children = [
            self._listed(self._catalogue[child.anchor])
            | {
                "number": child.number,
                "radius": child.radius,
                "node": self._index(child.page, self._cluster),
            }
            for child in cluster.children
        ]
        members = [
            self._listed(self._catalogue[n]) | {"offset": d} for n, d in cluster.members.items()
        ]
        return {"children": children, "members": members}

    def _listed(self, learnware: Learnware) -> dict[str, Any]:
        """Write a learnware's files if need be, and return its line in the index."""
        if not self._is_there(SPECS, learnware.spec_page.key):
            self._file(SPECS, content_of(learnware.spec))
        model = self._stored(
            MODELS, learnware.model_page, lambda: pack_learnware(learnware, self._trust)
        )
        optional = {"site": learnware.site, "tags": learnware.tags}
        return {
            "name": learnware.name,
            "arrival": learnware.arrival,
            "schema": learnware.schema.key,
            "spec": learnware.spec_page.key,
            "model": model,
            "loss": learnware.own_loss,
            "labels": [to_json(label) for label in learnware.labels],
            **{
                field: to_json(value)
                for field, value in optional.items()
                if value not in (None, ())
            },
        }

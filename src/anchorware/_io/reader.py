"""Reading a saved market, one file at a time and only on demand."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._catalog import Catalogue, Cluster, Clustering, Learnware, Node, Origin, Page, Site, Upkeep
from .._data import Schema
from .._model import Generalist, Model
from .._util.values import from_json
from ..core import RKME
from .codec import Unpacker
from .files import (
    GENERALIST,
    INDEX,
    MODELS,
    ORIGINS,
    SPECS,
    Source,
    parsing,
    read_any,
    relative_path,
)
from .packing import old_records, unpack

T = TypeVar("T")


class Reader:
    """Makes the pages of a catalogue, each of which reads its file from the `source` when needed.

    `copies` are folders that the market was saved to since, in case the source goes away. `models`
    are those that are in memory already, by the keys of their files.
    """

    def __init__(self, source: Source, trust: bool, models: dict[str, Model] | None = None) -> None:
        self.source, self.trust, self._models = source, trust, models or {}
        self.copies: Sequence[Source] = ()
        self._saved: dict[str, Learnware] = {}
        self._schemas: dict[str, Schema] = {}
        self._specs: dict[tuple[str, str], Page[RKME]] = {}
        self._generalists: dict[str, Page[Generalist]] = {}
        self._gamma = 0.0

    def catalogue(self, version: str) -> tuple[Catalogue, str]:
        """The version with this manifest, and the identity that all versions of a market share."""
        with self.file(INDEX, version) as data:
            manifest = json.loads(data)
            if "schemas" not in manifest:
                from .. import _legacy

                unpacker = Unpacker(build=_legacy.Old)
                return _legacy.saved_catalogue(manifest, unpacker, self), manifest["id"]
            space, counts = Unpacker()([manifest["space"], manifest["schemas"]])
            self._gamma, self._schemas = space.gamma, {key: s for key, (s, _) in counts.items()}
            upkeep = manifest["upkeep"]
            catalogue = Catalogue(
                space,
                Node(Page(None, manifest["root"], self._cluster)),
                Page(None, manifest["directory"], self._directory),
                Page(None, manifest["sites"], self._sites),
                manifest["generalist"] and self._generalist_page(manifest["generalist"]),
                Upkeep(**upkeep | {"settings": Clustering(**upkeep["settings"])}),
                int(manifest["size"]),
                int(manifest["arrivals"]),
                Counter({from_json(label): n for label, n in manifest["labels"]}),
                {schema.key: (schema, count) for schema, count in counts.values()},
                self._saved,
            )
            return catalogue, manifest["id"]

    def resume(self, catalogue: Catalogue) -> None:
        """Become the reader of the pages that a pickled catalogue had not read yet."""
        self._saved, self._gamma = catalogue.saved, catalogue.space.gamma
        self._schemas = {schema.key: schema for schema in catalogue.schemas}
        catalogue.directory.read, catalogue.site_page.read = self._directory, self._sites
        for bucket in catalogue.directory.held or ():
            bucket.read = self._bucket
        sites = (catalogue.site_page.held or {}).values()
        for origin in filter(None, (site.origin for site in sites)):
            origin.read = self._origin
        partners = [site.partner for site in sites]
        for page in filter(None, [catalogue.generalist_page, *partners]):
            page.read, self._generalists[page.key] = self._generalist, page
        for learnware in filter(None, [*catalogue.saved.values(), *catalogue.changed.values()]):
            learnware.model_page.read = self.model
            learnware.spec_page.read = partial(self._spec, learnware.schema, self._gamma)
        nodes = [catalogue.root]
        while nodes:
            (cluster := nodes.pop().page).read = self._cluster
            nodes += cluster.held.children if cluster.held else []

    @contextmanager
    def file(self, kind: str, key: str) -> Iterator[bytes]:
        """A file's bytes. Any error in parsing them is reported as damage to that file."""
        with parsing(self.source.where(relative_path(kind, key))):
            yield read_any([self.source, *self.copies], kind, key)

    def old_generalist(self, key: str) -> Any:
        with self.file(GENERALIST, key) as data:
            return old_records(data, trust=False)

    def model(self, key: str) -> Model:
        if key not in self._models:
            with self.file(MODELS, key) as data:
                model = unpack(data, self.trust)
                if not hasattr(model, "predict"):
                    raise ValueError("it holds no model")
            self._models[key] = model
        return self._models[key]

    def spec_page(self, key: str, schema: Schema, gamma: float) -> Page[RKME]:
        page = Page(None, key, partial(self._spec, schema, gamma))
        return self._specs.setdefault((key, schema.key), page)

    def _spec(self, schema: Schema, gamma: float, key: str) -> RKME:
        with self.file(SPECS, key) as data:
            table = np.frombuffer(data, "<f8").reshape(-1, schema.width + 1)
            return RKME(table[:, :-1], table[:, -1], gamma, None, schema.fingerprint)

    def _generalist_page(self, key: str) -> Page[Generalist]:
        return self._generalists.setdefault(key, Page(None, key, self._generalist))

    def _generalist(self, key: str) -> Generalist:
        return self._record(GENERALIST, key, Generalist)

    def _origin(self, key: str) -> Origin:
        return self._record(ORIGINS, key, Origin)

    def _record(self, kind: str, key: str, expected: type[T]) -> T:
        with self.file(kind, key) as data:
            if not isinstance(record := unpack(data, trust=False), expected):
                raise ValueError(f"it holds no {expected.__name__.lower()}")
            return record

    def _sites(self, key: str) -> dict[str, Site]:
        with self.file(INDEX, key) as data:
            return {
                site["name"]: Site(
                    site["name"],
                    tuple(site["learnwares"]),
                    site["partner"] and self._generalist_page(site["partner"]),
                    Unpacker()(site["profile"]),
                    site["origin"] and Page(None, site["origin"], self._origin),
                    Unpacker()(site["course"]),
                )
                for site in json.loads(data)["sites"]
            }

    def _cluster(self, key: str) -> Cluster:
        with self.file(INDEX, key) as data:
            content = json.loads(data)
            children = [
                Node(
                    Page(None, child["node"], self._cluster),
                    self._meet(child),
                    float(child["radius"]),
                    int(child["number"]),
                )
                for child in content["children"]
            ]
            return Cluster(
                children, {self._meet(m): float(m["offset"]) for m in content["members"]}
            )

    def _meet(self, listed: dict[str, Any]) -> str:
        if (name := listed["name"]) not in self._saved:
            schema = self._schemas[listed["schema"]]
            self._saved[name] = Learnware(
                name,
                schema,
                Page(None, listed["model"], self.model),
                self.spec_page(listed["spec"], schema, self._gamma),
                tuple(map(from_json, listed["labels"])),
                listed["loss"],
                listed.get("site"),
                from_json(listed.get("tags", ())),
                listed["arrival"],
            )
        return name

    def _directory(self, key: str) -> list[Page[dict[str, tuple[int, ...]]]]:
        with self.file(INDEX, key) as data:
            return [Page(None, bucket, self._bucket) for bucket in json.loads(data)["buckets"]]

    def _bucket(self, key: str) -> dict[str, tuple[int, ...]]:
        with self.file(INDEX, key) as data:
            return {name: tuple(route) for name, route in json.loads(data)["routes"].items()}

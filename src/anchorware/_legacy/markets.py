"""Upgrading stored markets. Their pages are upgraded as they are read, and rewritten when saved.

An old market knew a site only by the names of its learnwares, and kept the sites' profiles inside
its generalist. A learnware's columns were a "layout": their names, or None for the first ones.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import fields, replace
from functools import cache, partial
from typing import Any

from .._catalog import (
    Catalogue,
    Cluster,
    Clustering,
    Learnware,
    Node,
    Page,
    Profile,
    Site,
    Space,
    Upkeep,
)
from .._data import Roles, Schema
from .._model import Generalist
from .._util.values import from_json
from .old import Old, from_pickled_records
from .upgrading import Upgrader

_OF_A_SITE = re.compile(r"(.*)/(linear|lightgbm|mlp)-\d+\Z", re.DOTALL)


def saved_catalogue(
    manifest: dict[str, Any], unpack: Callable[[Any], Any], reader: Any
) -> Catalogue:
    """The catalogue of an old manifest. The `reader` is that of today's format."""
    generalist = manifest.get("generalist")
    held = {
        "root": _unread_node(manifest["root"]),
        "directory": _unread_page(manifest["directory"]),
        "generalist": _unread_page(generalist) if generalist else None,
        "size": int(manifest["size"]),
        "arrivals": int(manifest["arrivals"]),
        "generalist_arrivals": int(manifest.get("generalist_arrivals", manifest["arrivals"])),
        "labels": {from_json(label): n for label, n in manifest["labels"]},
        "layouts": {from_json(layout): n for layout, n in manifest.get("layouts", ())},
    }
    return _Market(unpack(manifest["space"]), unpack(manifest["upkeep"]), held, reader).catalogue


def _unread_page(key: str) -> Old:
    """A page as a pickle holds it, so that files and pickles are upgraded by the same code."""
    return Old("page", {"key": key})


def _unread_node(key: str, anchor: str = "", radius: float = 0.0, number: int = 0) -> Old:
    page = _unread_page(key)
    return Old("node", {"page": page, "anchor": anchor, "radius": radius, "number": number})


def pickled_market(
    state: dict[str, Any], reader_of: Callable[[tuple[Any, ...], bool], Any]
) -> tuple[Any, ...]:
    """A market's catalogue, identity, homes, reader and other attributes.

    A home is a location's version, and whether the market was unchanged since.
    """
    if "records" in state:
        parts, attributes = from_pickled_records(state["records"], {}), state["attributes"]
        space, held, upkeep, ledger = (
            parts[name] for name in ("space", "store", "upkeep", "ledger")
        )
    else:
        keeper, ledger, _ = (
            state.pop(name, None) for name in ("_keeper", "_ledger", "_recent_specs")
        )
        space, upkeep, attributes = keeper.space, keeper.upkeep, state
        renamed = {"label_counts": "labels", "layout_counts": "layouts", "added_models": "models"}
        held = {
            renamed.get(name, name).lstrip("_"): part for name, part in keeper.store.fields.items()
        }
    reader = held.get("source") and reader_of(_described(held["source"]), held["trust"])
    homes = {at: (home.version, home.changes == []) for at, home in ledger.homes.items()}
    return (
        _Market(space, upkeep, held, reader).catalogue,
        ledger.identity,
        homes,
        reader,
        attributes,
    )


def _described(source: Old) -> tuple[Any, ...]:
    """A folder's path, or the arguments of a remote source."""
    if source.record == "folder":
        return (str(source.path),)
    names = ("location", "_system", "_root", "_query", "_cache")
    return source.get("arguments") or tuple(source.get(name, "") for name in names)


class _Market:
    """An old market's `catalogue`, from what it had `held` in memory and the files of the rest."""

    def __init__(self, space: Old, upkeep: Old, held: dict[str, Any], reader: Any) -> None:
        self._upgrade, self._held, self._reader = Upgrader(), held, reader
        self._space, self._saved = self._upgraded_space(space), dict[str, Learnware]()
        self._specs: dict[tuple[str, str], Page[Any]] = {}
        for name, entry in held.get("entries", {}).items():
            self._meet(name, entry.fields)
        layouts = Counter(held.get("layouts", {}))
        layouts[None] = held["size"] - layouts.total()
        counts: dict[str, tuple[Schema, int]] = {}
        for schema, count in (
            (self._schema(layout), count) for layout, count in layouts.items() if count
        ):
            counts[schema.key] = schema, count + counts.get(schema.key, (schema, 0))[1]
        self._old_generalist = cache(
            lambda: self._content(held["generalist"], reader and reader.old_generalist)
        )
        self._generalist = held.get("generalist") and self._page(self._upgraded_generalist)
        settings = Clustering(**{f.name: upkeep.settings.get(f.name) for f in fields(Clustering)})
        taught = held.get("generalist_arrivals", 0)
        self.catalogue = Catalogue(
            self._space,
            self._node(held["root"]),
            self._page(lambda: self._directory(held["directory"])),
            self._page(self._sites),
            self._generalist,
            Upkeep(settings, upkeep.U, upkeep.join_within, upkeep.uploads_left, taught),
            held["size"],
            held["arrivals"],
            Counter(held["labels"]),
            counts,
            self._saved,
        )

    def _upgraded_space(self, old: Old) -> Space:
        schema, (target, *split) = self._upgrade(old.encoder), old.get("roles") or (None,)
        roles = self._upgrade(old.get("row_roles")) or Roles()
        roles = replace(roles, target=target, split=tuple(split), ignored=old.get("ignored", ()))
        first = old.get("first_columns") or tuple(schema.names)
        settings = old.gamma, old.spec_size, old.seed, first, roles, old.get("mixed_units", False)
        return Space(old.task, old.loss, schema, *settings, old.get("link"))

    def _schema(self, layout: Any) -> Schema:
        return self._space.schema.only(layout or self._space.first_columns)

    @staticmethod
    def _page(upgraded: Callable[[], Any]) -> Page[Any]:
        """A page without a key, which therefore is written anew by the next save."""
        return Page(None, "", lambda _: upgraded())

    @staticmethod
    def _content(page: Old, read: Callable[[str], Any]) -> Any:
        held = page.get("held", page.get("_content"))
        return read(page.key) if held is None else held

    def _index(self, key: str) -> Any:
        with self._reader.file("index", key) as data:
            return json.loads(data)

    def _node(self, old: Old) -> Node:
        return Node(self._page(lambda: self._cluster(old.page)), old.anchor, old.radius, old.number)

    def _cluster(self, page: Old) -> Cluster:
        old = self._content(page, self._read_cluster)
        return Cluster(list(map(self._node, old.children)), dict(old.members))

    def _read_cluster(self, key: str) -> Old:
        content = self._index(key)
        for listed in (*content["children"], *content["members"]):
            self._meet(listed["name"], _entry(listed))
        children = [
            _unread_node(child["node"], child["name"], child["radius"], child["number"])
            for child in content["children"]
        ]
        members = {member["name"]: member["offset"] for member in content["members"]}
        return Old("cluster", {"children": children, "members": members})

    def _directory(self, page: Old) -> list[Page[Any]]:
        buckets = self._content(page, lambda key: map(_unread_page, self._index(key)["buckets"]))

        def routes(bucket: Old) -> dict[str, tuple[int, ...]]:
            listed = self._content(bucket, lambda key: self._index(key)["routes"])
            return {name: tuple(route) for name, route in listed.items()}

        return [self._page(partial(routes, bucket)) for bucket in buckets]

    def _meet(self, name: str, entry: dict[str, Any]) -> None:
        if name in self._saved:
            return
        held, schema, key = self._held, self._schema(entry.get("columns")), entry["spec_key"]
        if (key, schema.key) not in self._specs:
            spec = self._upgrade(held.get("specs", {}).get(key))
            page = (
                Page(spec, key) if spec else self._reader.spec_page(key, schema, self._space.gamma)
            )
            self._specs[key, schema.key] = page
        file = entry["model_key"]
        model = held.get("loaded_models", {}).get(file) if file else held["models"][name]
        self._saved[name] = Learnware(
            name,
            schema,
            Page(self._upgrade(model), file, self._reader and self._reader.model),
            self._specs[key, schema.key],
            entry["labels"],
            entry["own_loss"],
            None if entry["own_loss"] is None else _site_of(name),
            entry.get("tags", ()),
            entry["arrival"],
        )

    def _upgraded_generalist(self) -> Generalist:
        old, upgrade = self._old_generalist(), self._upgrade
        model = upgrade(old.model)
        prior = upgrade(old.get("prior"))
        within = upgrade(old.get("within"))
        generalist = Generalist(
            model,
            self._schema(old.get("columns")),
            old.pooled,
            old.importance,
            {name: _site_of(name) for names in old.sources.values() for name in names},
            tuple(old.sources),
            prior and replace(prior, from_rows=old.pooled),
            within and replace(within, content=model.content),
            old.get("time_step", 0.0),
        )
        if (profiles := old.get("profiles")) is None:
            return generalist
        trees, share = upgrade(profiles.model), profiles.usual_share
        return replace(
            generalist, site_trees=trees, usual_share=share, quantiles=profiles.quantiles
        )

    def _sites(self) -> dict[str, Site]:
        """The sites as they were stored. Only copies of the catalogue are ever changed."""
        names: dict[str, list[str]] = {}
        for learnware in self.catalogue.learnwares():
            if learnware.site is not None:
                names.setdefault(learnware.site, []).append(learnware.name)
        sites = {site: Site(site, tuple(own)) for site, own in names.items()}
        profiles = self._generalist and self._old_generalist().get("profiles")
        for name, old in profiles.by_site.items() if profiles else ():
            if name in sites:
                profile = Profile(
                    **{f.name: self._upgrade(old.fields[f.name]) for f in fields(Profile)}
                )
                sites[name] = replace(sites[name], partner=self._generalist, profile=profile)
        return sites


def _entry(listed: dict[str, Any]) -> dict[str, Any]:
    """A learnware's line in an old index, with the fields that it has in a pickle."""
    return {
        "spec_key": listed["spec"],
        "model_key": listed["model"],
        "own_loss": listed["loss"],
        "labels": tuple(map(from_json, listed["labels"])),
        "arrival": listed["arrival"],
        "columns": from_json(listed.get("columns")),
        "tags": from_json(listed.get("tags", ())),
    }


def _site_of(name: str) -> str | None:
    return found[1] if (found := _OF_A_SITE.match(name)) else None

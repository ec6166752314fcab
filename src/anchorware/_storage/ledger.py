"""Which saved versions a market descends from, and what has changed since: enough to merge."""

import uuid
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from .._anchors import AnchorKeeper
from .._clustering import Clustering
from .._learnware import Learnware
from .files import HEAD, Folder, Remote, Source
from .reading import SavedStore, read_market
from .writing import Writer


@dataclass(frozen=True, eq=False)
class Added:
    learnware: Learnware
    named: bool  # False if the market made up the name


@dataclass(frozen=True)
class Retired:
    name: str
    arrival: int


Change = Added | Retired | Clustering


@dataclass
class Ledger:
    trust: bool = False
    identity: str = ""
    # Every version whose content this market has, and the one that its pages' keys describe.
    versions: set[str] = field(default_factory=set)
    latest: str | None = None
    # The files of the models that were added in memory, by arrival, as of `latest`.
    model_keys: dict[int, str] = field(default_factory=dict)
    unsaved: dict[Path, list[Change]] = field(default_factory=dict)

    @classmethod
    def open(
        cls,
        location: str | PathLike[str],
        trust: bool,
        cache: str | PathLike[str] | None,
        options: Mapping[str, Any] | None,
    ) -> tuple[AnchorKeeper, "Ledger"]:
        source: Source
        if isinstance(location, str) and "://" in location:
            kept = user_cache_path("anchorware") / "markets" if cache is None else Path(cache)
            source = Remote(location, kept.expanduser().resolve(), options or {})
        else:
            source = Folder(Path(location).expanduser())
        version = source.head()
        keeper, identity = read_market(source, version, trust)
        unsaved: dict[Path, list[Change]] = {source.path: []} if isinstance(source, Folder) else {}
        return keeper, cls(trust, identity, {version}, version, unsaved=unsaved)

    def note(self, change: Change) -> None:
        for changes in self.unsaved.values():
            changes.append(change)

    def save(
        self, keeper: AnchorKeeper, path: Path, trust: bool, overwrite: bool, tidy: bool
    ) -> AnchorKeeper:
        """Returns what was saved: `keeper`, or its merge with another writer's version."""
        folder = Folder(path)
        if folder.path.is_file():
            raise NotADirectoryError(f"{path} is a file, and a market is saved as a folder.")
        folder.path.mkdir(parents=True, exist_ok=True)
        self.identity = self.identity or uuid.uuid4().hex
        with FileLock(folder.path / ".lock"):  # the system releases it if the process dies
            current = folder.head() if (folder.path / HEAD).exists() and not overwrite else None
            if current is None or current in self.versions:
                present = self.model_keys if current and current == self.latest else None
                self.latest = None  # until this write is whole, the pages' keys describe nothing
            else:
                keeper, present = self._merged(keeper, folder, current), {}
            writer = Writer(keeper, folder, trust, None if tidy else present)
            version = writer.write(self.identity)
            if version != current:
                folder.publish(version)
            if tidy or overwrite:
                folder.keep_only(writer.keys)
        self.versions.add(version)
        self.latest, self.model_keys, self.unsaved[folder.path] = version, writer.model_keys, []
        return keeper

    def _merged(self, ours: AnchorKeeper, folder: Folder, current: str) -> AnchorKeeper:
        """The folder's version, with our changes made again on top of it."""
        merged, identity = read_market(folder, current, self.trust)
        if identity != self.identity or folder.path not in self.unsaved:
            raise FileExistsError(
                f"{folder.path} holds a market that this one did not come from. Choose another "
                "folder, or pass overwrite=True to replace it."
            )
        assert isinstance(merged.store, SavedStore)
        merged.store.loaded_models |= self._models_at_hand(ours)
        for change in _net(self.unsaved[folder.path]):
            _replay(change, merged)
        return merged

    def _models_at_hand(self, keeper: AnchorKeeper) -> dict[str, Any]:
        """So that a merge need not load, or be trusted to unpickle, what is already in memory."""
        store = keeper.store
        held = {
            self.model_keys[store.entry(name).arrival]: model
            for name, model in store._models.items()
            if store.entry(name).arrival in self.model_keys
        }
        return held | (store.loaded_models if isinstance(store, SavedStore) else {})


def _net(changes: list[Change]) -> list[Change]:
    """The changes without any learnware that came and went."""
    net: list[Change] = []
    for change in changes:
        undone = isinstance(change, Retired) and [
            c for c in net if isinstance(c, Added) and c.learnware.model.name == change.name
        ]
        if undone:
            net.remove(undone[0])
        else:
            net.append(change)
    return net


def _replay(change: Change, keeper: AnchorKeeper) -> None:
    store = keeper.store
    if isinstance(change, Clustering):
        keeper.recluster(change)
    elif isinstance(change, Retired):
        # The other writer may have retired it too, and even given its name to a new learnware.
        if change.name in store and store.look_up(change.name).arrival == change.arrival:
            keeper.retire(change.name)
    else:
        learnware, name = change.learnware, change.learnware.model.name
        if name in store:
            if change.named:
                raise FileExistsError(
                    f"Another writer has saved a learnware named {name!r}, so nothing was saved. "
                    "Retire yours, add it under another name, and save again."
                )
            learnware = replace(learnware, model=replace(learnware.model, name=store.free_name()))
            warnings.warn(
                f"Another writer took the name {name!r}; yours is now {learnware.model.name!r}.",
                stacklevel=5,
            )
        keeper.add(learnware)

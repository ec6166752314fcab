"""Where a market has been opened and saved: enough to save it again without losing others' work."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock
from platformdirs import user_cache_path

from .._catalog import Catalogue, Clustering, find_anchors
from .._train import renew_if_due, schedule_if_removed, tidy
from .files import HEAD, INDEX, Folder, Remote, Source
from .merging import Base, merge
from .reader import Reader
from .writer import Writer


@dataclass
class History:
    """The saved versions that a market descends from.

    Attributes
    ----------
    identity
        What all versions of one market share.
    latest
        The version that the keys of the catalogue's pages describe.
    homes
        By location, the version that was last opened or saved there, and the state that our changes
        count from. That is None if they cannot be told, as after a merge with another folder.
    unnamed
        The arrivals of the learnwares whose names the market made up.
    reader
        What reads the unread pages of a market that was opened.
    """

    identity: str = field(default_factory=lambda: uuid.uuid4().hex)
    latest: str | None = None
    homes: dict[str, tuple[str, Base | None]] = field(default_factory=dict)
    unnamed: list[int] = field(default_factory=list)
    reader: Reader | None = None

    @classmethod
    def open(
        cls,
        location: str | PathLike[str],
        trust: bool,
        cache: str | PathLike[str] | None,
        options: Mapping[str, Any] | None,
    ) -> tuple[Catalogue, "History"]:
        source: Source
        if isinstance(location, str) and location.startswith("file://"):
            url = urlsplit(location)
            host = "" if url.netloc in ("", "localhost") else f"{url.netloc}/"
            location = url2pathname(host + url.path.removesuffix(f"/{HEAD}"))
        if isinstance(location, str) and "://" in location:
            kept = user_cache_path("anchorware") / "markets" if cache is None else Path(cache)
            source = Remote.at(location, kept.expanduser().resolve(), options or {})
        else:
            source = Folder(Path(location).expanduser())
        version, reader = source.head(), Reader(source, trust)
        catalogue, identity = reader.catalogue(version)
        homes: dict[str, tuple[str, Base | None]] = {source.location: (version, Base.of(catalogue))}
        return catalogue, cls(identity, version, homes, reader=reader)

    def note_clustering(self, settings: Clustering) -> None:
        for location, (version, base) in self.homes.items():
            self.homes[location] = version, base and replace(base, clustering=settings)

    def save(
        self,
        ours: Catalogue,
        adopt: Callable[[Catalogue], None],
        path: Path,
        trust: bool,
        overwrite: bool,
        tidies: bool,
    ) -> None:
        """Save a catalogue, merged with any other writer's changes, and `adopt` what was saved."""
        folder = Folder(path)
        if folder.path.is_file():
            raise NotADirectoryError(f"{path} is a file, and a market is saved as a folder.")
        folder.path.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.path / ".lock"):  # the system releases it if the process dies
            current = folder.head() if (folder.path / HEAD).exists() and not overwrite else None
            reader, homes = self.reader, self.homes
            if current is None or current in self._versions_in(folder):
                draft, changes_only = ours.copy(), current is not None and current == self.latest
            else:
                (draft, reader), changes_only = self._merged(ours, folder, current), True
                homes = {location: (version, None) for location, (version, _) in homes.items()}
            # Older versions hold all that a site has withdrawn, so they must go too.
            saved_by = self.homes.get(folder.location, ("", None))[1]
            has_lost_site = any(
                at > (saved_by.departures if saved_by else 0) for _, at in ours.withdrawals
            )
            if tidies := tidies or has_lost_site:
                tidy(draft, has_lost_site)
            schedule_if_removed(draft)
            renew_if_due(draft)
            find_anchors(draft)

            own = [] if self.reader is None else [self.reader.source]
            sources = [*own, folder, *self.folders()]
            writer = Writer(draft, folder, trust, changes_only and not tidies, sources)
            version = writer.write(self.identity)
            if version != current:
                folder.publish(version)
            adopt(draft)
            if reader is not self.reader:  # a merge has numbered the arrivals anew
                self.unnamed = []
            self.latest, self.reader = version, reader
            self.homes = homes | {folder.location: (version, Base.of(draft))}
            if reader is not None:
                reader.copies = self.folders()
            if tidies or overwrite:
                folder.keep_only(writer.keys)

    def folders(self) -> list[Folder]:
        return [Folder(Path(location)) for location in self.homes if "://" not in location]

    def _versions_in(self, folder: Folder) -> dict[str, Base | None]:
        """Our versions that the folder has held. An unknown folder may be the copy of a home."""
        if folder.location in self.homes:
            return dict([self.homes[folder.location]])
        return {
            version: base for version, base in self.homes.values() if folder.has(INDEX, version)
        }

    def _merged(self, ours: Catalogue, folder: Folder, current: str) -> tuple[Catalogue, Reader]:
        """The folder's version, with our changes made again on top of it."""
        # Models that we hold need not be loaded, or trusted, again.
        pages = [each.model_page for each in filter(None, (ours.saved | ours.changed).values())]
        held = {page.key: page.held for page in pages if page.key and page.held is not None}
        reader = Reader(folder, self.reader is not None and self.reader.trust, held)
        theirs, identity = reader.catalogue(current)
        bases = [base for base in self._versions_in(folder).values() if base is not None]
        if identity != self.identity or not bases:
            raise FileExistsError(
                f"{folder.path} holds a market that this one cannot be merged with. Choose another "
                "folder, or pass overwrite=True to replace it."
            )
        base = max(bases, key=lambda each: (each.arrivals, each.departures))
        return merge(ours, base, theirs, self.unnamed), reader

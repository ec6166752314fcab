"""Putting a job's files in place all together, so that nothing of the user's is lost.

A record in the folder lists the files that earlier jobs wrote. Only those are ever replaced.
"""

import hashlib
import json
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .._util import write_whole
from .notes import Remark

MARKET_FOLDER, PREDICTORS, REPORT = "market", "predictors", "report.html"
HEAD = "market.json"  # the file that makes a folder a market
_RECORD, _MOVES = ".anchorware.json", "moves.json"
_EXAMPLE_MARK = ".example"
# Before there was a record, this line of the report was the only sign of an output folder.
_IN_OLD_REPORTS = b"<dt>Learnware, specification<dd>"
_LONGEST_NAME = 50  # letters, of up to four bytes each
_DEVICES = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)\Z")  # no file on Windows has these names


class Output:
    """The folder of one job. `purposes` says what each file that it will write is for.

    The keys are paths within the folder, and the values are such as "the predictor of north".
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.purposes = folder, dict[str, str]()
        for work in folder.glob(".draft-*"):
            _recover(work)
        self._earlier = record_in(folder)

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.purposes]

    def claim(self, name: str, purpose: str) -> None:
        """Reserve a file's name, and refuse before any training if something is in the way."""
        place = self.folder / name
        for path in (place, place.parent):
            is_folder = path != place or name == MARKET_FOLDER
            if path.exists() and path.is_dir() != is_folder:
                raise ValueError(
                    f"{path} is in the way, since the output needs a "
                    f"{'folder' if is_folder else 'file'} there. Move it, or choose another output."
                )
        if place.exists() and not self._is_ours(name):
            raise ValueError(
                f"{place} would be replaced, but no earlier run wrote it, or it has changed since. "
                "Move it, or choose another output."
            )
        self.purposes[name] = purpose

    def claim_predictors(self, sites: Iterable[str]) -> list[str]:
        """Reserve each site's predictor file, by a name valid and distinct on any system."""
        taken = {
            n.casefold(): file["purpose"] for n, file in self._files.items() if "purpose" in file
        }
        names = []
        for site in sites:
            stem = re.sub(r"[^\w-]+", "-", site)[:_LONGEST_NAME].strip("-")
            stem = f"site-{stem}" if not stem or _DEVICES.match(stem) else stem
            purpose = f"the predictor of {site}"
            for number in count(1):
                name = f"{PREDICTORS}/{stem}{f'-{number}' * (number > 1)}.predictor"
                if taken.setdefault(name.casefold(), purpose) == purpose:
                    break
            self.claim(name, purpose)
            names.append(name)
        return names

    def place_aside(self, name: str) -> Path | None:
        """Where an earlier file of this name will go, unless it is simply replaced.

        Two kinds are kept: a market, which may have gained learnwares, and a file that was written
        for another purpose, such as a back-test's report where a run's will go.
        """
        place = self.folder / name
        if not place.exists():
            return None
        if name == MARKET_FOLDER:
            mark = place / _EXAMPLE_MARK
            if mark.is_file() and mark.read_bytes() == (place / HEAD).read_bytes():
                return None
        elif self._files.get(name, {}).get("purpose") in (None, self.purposes.get(name)):
            return None
        options = (place.with_stem(f"{place.stem}-before-{number}") for number in count(1))
        return next(path for path in options if not path.exists())

    def notes(self) -> list[str]:
        moved = {name: aside for name in self.purposes if (aside := self.place_aside(name))}
        return [Remark(f"The earlier {name} is now {aside.name}.") for name, aside in moved.items()]

    @contextmanager
    def drafting(self, facts: Mapping[str, Any] = {}) -> Iterator[Path]:
        """A folder to write to. If all goes well, its files then replace those of the output.

        `facts` go into the record.
        """
        is_new, work = not self.folder.exists(), self.folder / f".draft-{uuid.uuid4().hex[:8]}"
        (work / "new").mkdir(parents=True)
        try:
            with FileLock(work / ".lock"):  # the system releases it if the process dies
                yield work / "new"
                self._put_in_place(work, facts)
        finally:
            with suppress(OSError):  # whatever cannot be moved back stays, for the next job
                _recover(work)
                if is_new:
                    self.folder.rmdir()

    @property
    def _files(self) -> dict[str, dict[str, str]]:
        return self._earlier.get("files", {})

    def _is_ours(self, name: str) -> bool:
        place = self.folder / name
        if name == MARKET_FOLDER and not (place / HEAD).is_file():
            return False
        return name in self._files and (
            name == MARKET_FOLDER or self._files[name]["sha256"] in ("", _checksum(place))
        )

    def _put_in_place(self, work: Path, facts: Mapping[str, Any]) -> None:
        new, files = work / "new", dict(self._files)
        names = [name for name in self.purposes if (new / name).exists()]
        for name in names:
            self.claim(name, self.purposes[name])  # the user may have been busy meanwhile
            checksum = "" if name == MARKET_FOLDER else _checksum(new / name)
            files[name] = {"purpose": self.purposes[name], "sha256": checksum}
        record = json.dumps(self._earlier | dict(facts) | {"files": files}, indent=1)
        write_whole(new / _RECORD, record.encode())
        moves = []
        for number, name in enumerate([*names, _RECORD]):
            if (place := self.folder / name).exists():
                moves.append((place, self.place_aside(name) or work / f"old-{number}"))
            place.parent.mkdir(exist_ok=True)
            moves.append((new / name, place))
        listed = [[path.relative_to(self.folder).as_posix() for path in move] for move in moves]
        write_whole(work / _MOVES, json.dumps(listed).encode(), durable=True)
        for source, destination in moves:
            source.rename(destination)
        (work / _MOVES).unlink()


def record_in(folder: Path) -> dict[str, Any]:
    """The record of what earlier jobs wrote in a folder. For old releases it is inferred."""
    with suppress(OSError, ValueError):
        return json.loads((folder / _RECORD).read_bytes())
    with suppress(OSError):
        if _IN_OLD_REPORTS in (folder / REPORT).read_bytes():
            patterns = (
                MARKET_FOLDER,
                REPORT,
                "losses.csv",
                "predictions.*",
                f"{PREDICTORS}/*.predictor",
            )
            paths = [path for pattern in patterns for path in folder.glob(pattern)]
            return {"files": {p.relative_to(folder).as_posix(): {"sha256": ""} for p in paths}}
    return {}


def mark_as_example(folder: Path) -> None:
    (folder / _EXAMPLE_MARK).write_bytes((folder / HEAD).read_bytes())


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _recover(work: Path) -> None:
    """Undo the moves of a job that did not finish them, and delete its draft."""
    try:
        with FileLock(work / ".lock", timeout=0):
            if (work / _MOVES).exists():
                for source, destination in reversed(json.loads((work / _MOVES).read_bytes())):
                    if not (work.parent / source).exists():
                        (work.parent / destination).rename(work.parent / source)
                (work / _MOVES).unlink()
    except Timeout:  # that job is still running
        return
    shutil.rmtree(work)

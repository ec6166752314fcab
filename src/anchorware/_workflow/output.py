"""Putting a run's files in place all together, so that a failure leaves the earlier ones whole."""

import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from .._storage import HEAD

MARKET, PREDICTORS, REPORT = "market", "predictors", "report.html"
_EXAMPLE_MARK = ".example"
_LONGEST_NAME = 50  # letters, of up to four bytes each
_DEVICES = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)\Z")  # no file on Windows has these names


@contextmanager
def drafting(output: Path) -> Iterator[Path]:
    """A folder to write to. If all goes well, its files then replace those of the output."""
    is_new, work = not output.exists(), output / f".draft-{uuid.uuid4().hex[:8]}"
    (work / "new").mkdir(parents=True)
    (work / "old").mkdir()
    try:
        yield work / "new"
        _put_in_place(work, output)
    except BaseException:
        shutil.rmtree(work / "new", ignore_errors=True)
        with suppress(OSError):  # whatever could not be moved back stays
            (work / "old").rmdir()
            work.rmdir()
            if is_new:
                output.rmdir()
        raise
    shutil.rmtree(work)


def place_aside(output: Path) -> Path | None:
    """Where an earlier market will go. It may have gained learnwares, so it is never deleted."""
    folder = output / MARKET
    mark = folder / _EXAMPLE_MARK
    if not folder.exists() or mark.is_file() and mark.read_bytes() == (folder / HEAD).read_bytes():
        return None
    return next(path for n in count(1) if not (path := output / f"market-before-{n}").exists())


def mark_as_example(folder: Path) -> None:
    (folder / _EXAMPLE_MARK).write_bytes((folder / HEAD).read_bytes())


def predictor_files(sites: Iterable[str]) -> list[str]:
    """A name for each site's file that every system takes, and tells from the others."""
    names: dict[str, str] = {}
    for site in sites:
        stem = re.sub(r"[^\w-]+", "-", site)[:_LONGEST_NAME].strip("-")
        stem = f"site-{stem}" if not stem or _DEVICES.match(stem) else stem
        options = (stem if n == 1 else f"{stem}-{n}" for n in count(1))
        free = next(option for option in options if option.casefold() not in names)
        names[free.casefold()] = f"{free}.predictor"
    return list(names.values())


def _put_in_place(work: Path, output: Path) -> None:
    moves: list[tuple[Path, Path]] = []
    for new in sorted((work / "new").iterdir()):
        place = output / new.name
        if new.name == PREDICTORS and place.is_dir():  # it may hold the user's own files too
            moves += [(path, work / "old" / path.name) for path in place.glob("*.predictor")]
            moves += [(path, place / path.name) for path in new.iterdir()]
            continue
        if place.exists():
            if place.is_dir() != new.is_dir():
                raise ValueError(f"{place} is in the way. Move it, or choose another output.")
            aside = place_aside(output) if new.name == MARKET else None
            moves.append((place, aside or work / "old" / new.name))
        moves.append((new, place))
    begun = 0
    try:
        for source, destination in moves:
            begun += 1
            source.rename(destination)
    except BaseException:  # as when a spreadsheet has the predictions open on Windows
        for source, destination in reversed(moves[:begun]):
            if not source.exists():
                destination.rename(source)
        raise

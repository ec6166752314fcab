"""Finding the publishers' files, and downloading the open ones."""

import gzip
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import pooch

from ..cache import cache_folder

UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases/"
_ONLY_LOOKING = ContextVar("only looking", default=False)


class MissingData(FileNotFoundError):
    """A data set is not on this machine. The message says how to get it."""


def data_folders() -> list[Path]:
    """Where data is looked for. Downloads go to the last."""
    chosen = os.environ.get("ANCHORWARE_DATA")
    return [*([Path(chosen).expanduser()] if chosen else []), cache_folder() / "data"]


def locate(folders: Sequence[str], name: str) -> Path | None:
    """The first copy of a file, plain or gzipped."""
    options = (
        root / folder / (name + ending)
        for root in data_folders()
        for folder in folders
        for ending in ("", ".gz")
    )
    return next((path for path in options if path.is_file()), None)


def content_hash(path: Path) -> str:
    """SHA-256 of a file's content, whether or not it is gzipped."""
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hashes(paths: Iterable[Path]) -> dict[str, str]:
    """Each file's name, without any .gz, and the hash of its content."""
    return {
        path.name.removesuffix(".gz"): _hash_once(path, path.stat().st_mtime_ns) for path in paths
    }


@cache
def _hash_once(path: Path, changed: int) -> str:
    return content_hash(path)


@contextmanager
def without_downloads() -> Iterator[None]:
    """To look only at what is already on this machine."""
    token = _ONLY_LOOKING.set(True)
    try:
        yield
    finally:
        _ONLY_LOOKING.reset(token)


def download(folder: str, url: str, sha256: str | None) -> Path:
    """Fetch a file into the cache. `sha256` is of the file as it is served."""
    name, target = url.rsplit("/", 1)[1], data_folders()[-1] / folder
    advice = f"Get {url} and put it in $ANCHORWARE_DATA/{folder}/ or in {target}."
    if _ONLY_LOOKING.get():
        raise MissingData(f"{name} is missing. {advice}")
    if os.environ.get("ANCHORWARE_OFFLINE"):
        raise MissingData(f"{name} is missing, and ANCHORWARE_OFFLINE is set. {advice}")
    try:
        return Path(pooch.retrieve(url, sha256, fname=name, path=target, progressbar=True))
    except (OSError, ValueError) as error:
        raise MissingData(f"Could not download {name}: {error} {advice}") from error


def from_kaggle(title: str, page: str, folders: Sequence[str], names: Sequence[str]) -> list[Path]:
    """Files that need a login to download. All must lie in one folder."""
    for folder in folders:
        paths = [path for name in names if (path := locate([folder], name))]
        if len(paths) == len(names):
            return paths
    absent = [name for name in names if not locate(folders[:1], name)]
    raise MissingData(
        f"{title} needs a Kaggle login, so it cannot be downloaded for you. Get "
        f"{', '.join(absent)} from {page} and put them, plain or gzipped, in "
        f"$ANCHORWARE_DATA/{folders[0]}/ or in {data_folders()[-1] / folders[0]}."
    )

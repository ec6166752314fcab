"""A market's files, each named by its SHA-256, in a folder or behind a URL."""

import copy
import hashlib
import json
import os
import re
import string
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import getproxies, proxy_bypass

from .._model import ModelError
from .._util import without_secrets, write_whole

HEAD = "market.json"
_KINDS = INDEX, SPECS, MODELS, GENERALIST, ORIGINS = (
    "index",
    "specs",
    "models",
    "generalist",
    "origins",
)
VERSION = 4
_MOST_SYNCED_SINGLY = 1000

_PAUSES = (0.1, 0.5, 1.5, 4.0)  # seconds between tries of a download
_LONGEST_WAIT = 60  # seconds that a server may ask for with Retry-After
# After so many seconds without a byte a connection counts as dropped, and it is tried once more.
_SILENCE, _TRIES_IF_SILENT = 10, 2
_REFUSALS = HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED


class DamagedFile(ValueError):
    """A saved file is missing, or is not what was written."""


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def relative_path(kind: str, key: str) -> str:
    if not isinstance(key, str) or not re.fullmatch("[0-9a-f]{64}", key):
        raise DamagedFile(f"The market's index is damaged: {key!r} is not a checksum.")
    return f"{kind}/{key[:2]}/{key}"


@contextmanager
def parsing(where: object) -> Iterator[None]:
    """Turn any error in parsing a file's content into a `DamagedFile` that names the file."""
    try:
        yield
    except (DamagedFile, ModelError, OSError, MemoryError):
        raise
    except Exception as error:
        raise DamagedFile(f"{where} is damaged: {type(error).__name__}: {error}") from error


def header(kind: str, key: str) -> bytes:
    """The line that says what was saved, in which version, and with which checksum."""
    content = {"format": f"anchorware-{kind}", "version": VERSION, "sha256": key}
    return json.dumps(content).encode() + b"\n"


def read_header(data: bytes, kind: str, where: object) -> str:
    """The checksum that a `header` gives."""
    try:
        content = json.loads(data)
        known, version = content["format"] == f"anchorware-{kind}", content["version"]
        if known and version in range(1, VERSION + 1):
            relative_path(INDEX, content["sha256"])
    except (ValueError, KeyError, TypeError):
        known = False
    if not known:
        raise DamagedFile(f"{where} is damaged, or is not from a saved {kind}.")
    check_version(version, where)
    return content["sha256"]


def check_version(version: object, where: object) -> None:
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"{where} has format version {version!r}, and this Anchorware reads up to version "
            f"{VERSION}. Upgrade Anchorware."
        )


class Source(ABC):
    """The place that a market's files are read from. `bytes_read` counts the bytes returned."""

    def __init__(self, location: str) -> None:
        self.location, self.bytes_read = location, 0

    def where(self, path: str) -> str:
        return f"{self.location}/{path}"

    def head(self) -> str:
        """The checksum of the current version's manifest."""
        try:
            return read_header(self._fetch(HEAD), "market", self.where(HEAD))
        except (FileNotFoundError, NotADirectoryError):
            raise FileNotFoundError(f"{self.location} is not a market: it has no {HEAD}.") from None

    def read(self, kind: str, key: str) -> bytes:
        path = relative_path(kind, key)
        try:
            data = self._fetch(path)
        except FileNotFoundError:
            raise DamagedFile(
                f"{self.where(path)} is missing. If the market was tidied or replaced since you "
                f"opened it, open it again; if not, that file or {HEAD} is damaged."
            ) from None
        self.bytes_read += len(data)
        return data

    @abstractmethod
    def _fetch(self, path: str) -> bytes: ...

    def _verified(self, path: str, data: bytes) -> bytes:
        """The data, if its checksum is the file's name. Only the head has another name."""
        if path != HEAD and checksum(data) != path.rpartition("/")[2]:
            raise DamagedFile(f"{self.where(path)} is damaged: it does not match its checksum.")
        return data


def read_any(sources: Sequence[Source], kind: str, key: str) -> bytes:
    """A file from the first source that has it whole; failing that, the first source's error."""
    try:
        return sources[0].read(kind, key)
    except (DamagedFile, OSError):
        for source in sources[1:]:
            with suppress(DamagedFile, OSError):
                return source.read(kind, key)
        raise


class Folder(Source):
    """A source on this machine, which can also be written to."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._unsynced: list[Path] = []
        super().__init__(str(self.path))

    def _fetch(self, path: str) -> bytes:
        return self._verified(path, (self.path / path).read_bytes())

    def has(self, kind: str, key: str) -> bool:
        return (self.path / relative_path(kind, key)).exists()

    def write(self, kind: str, data: bytes) -> str:
        key = checksum(data)
        path = self.path / relative_path(kind, key)
        if not path.exists() or path.read_bytes() != data:
            write_whole(path, data)
            self._unsynced.append(path)
        return key

    def publish(self, manifest: str) -> None:
        """Switch to a new version, once all that it needs is on the disk."""
        if len(self._unsynced) > _MOST_SYNCED_SINGLY and hasattr(os, "sync"):
            os.sync()
        else:
            for path in self._unsynced:
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        self._unsynced.clear()
        write_whole(self.path / HEAD, header("market", manifest), durable=True)

    def keep_only(self, keys: set[str]) -> None:
        """Delete other versions' files and drafts. A file named in any other way is not ours."""
        ours = re.compile(r"[0-9a-f]{64}|\.[0-9a-f]{32}\.draft")
        for pattern in (".*.draft", *(f"{kind}/??/*" for kind in _KINDS)):
            for path in self.path.glob(pattern):
                if ours.fullmatch(path.name) and path.name not in keys:
                    path.unlink()


class Remote(Source):
    """A source that downloads whole files by name. Only the head changes, so the rest is cached."""

    def __init__(self, location: str, system: Any, root: str, query: str, cache: Path) -> None:
        """`system` is from fsspec. Every request ends in `query`, which may hold a token."""
        super().__init__(location)
        self._system, self._root, self._query, self._cache = system, root, query, cache

    @classmethod
    def at(cls, url: str, cache: Path, options: Mapping[str, Any]) -> "Remote":
        import fsspec
        import yarl

        mark = query = ""
        if re.match("https?://", url):
            url, mark, query = url.partition("#")[0].partition("?")
            # What is escaped already stays as it is, since a signature covers those very letters.
            url, query = str(yarl.URL(url)), quote(query, string.punctuation)
            options = _http_options(url, options) | {"encoded": True}
        url = url.removesuffix(f"/{HEAD}")
        system, root = fsspec.core.url_to_fs(url, **options)
        location = re.sub("://[^/]*@", "://", url).rstrip("/")  # no password in messages
        return cls(location, system, root.rstrip("/"), mark + query, cache)

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.location, self._system, self._root, self._query, self._cache

    def _fetch(self, path: str) -> bytes:
        if path == HEAD:
            return self._download(path)
        with suppress(OSError, DamagedFile):
            return self._verified(path, (self._cache / path).read_bytes())
        data = self._download(path)
        with suppress(OSError):  # a full or read-only cache only costs time
            write_whole(self._cache / path, data)
        return data

    def _download(self, path: str) -> bytes:
        import tenacity

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=lambda state: _pause(state.outcome, state.attempt_number),
            stop=lambda state: state.attempt_number >= _tries(state.outcome),
            reraise=True,
        )
        try:
            return retrying(self._download_once, path)
        except DamagedFile:
            raise
        except (FileNotFoundError, PermissionError) as error:
            # Here and below, the error's own text may show a password, a token or a header.
            kind = FileNotFoundError if isinstance(error, FileNotFoundError) else PermissionError
            raise kind(f"{self.where(path)} is absent, or access to it is refused.") from None
        except Exception as error:  # each protocol has its own errors
            raise ConnectionError(f"Could not download {self.where(path)}: {_why(error)}") from None

    def _download_once(self, path: str) -> bytes:
        # fsspec refuses a file system that was made before a fork. A copy is this process's own.
        system, fresh = copy.copy(self._system), {}
        if path == HEAD and re.match("https?://", self.location):  # a proxy may hold an old one
            fresh["headers"] = {**(system.kwargs.get("headers") or {}), "Cache-Control": "no-cache"}
        data = system.cat_file(f"{self._root}/{path}{self._query}", **fresh)
        return self._verified(path, data)


def _http_options(url: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """fsspec's options, with a time limit and with the environment's proxy and netrc file."""
    import aiohttp

    given = options.get("client_kwargs") or {}
    headers = {**(given.get("headers") or {}), **(options.get("headers") or {})}
    timeout = aiohttp.ClientTimeout(sock_connect=_SILENCE, sock_read=_SILENCE)
    ours = {"timeout": timeout, "requote_redirect_url": False}  # a redirect may be signed too
    if "authorization" not in map(str.lower, headers):
        return {**options, "client_kwargs": {**ours, "trust_env": True, **given}}
    # A netrc entry would clash with the header, and aiohttp reads proxies only along with netrc.
    parts = urlsplit(url)
    proxy = None if proxy_bypass(parts.hostname or "") else getproxies().get(parts.scheme)
    return {"proxy": proxy, **options, "client_kwargs": {**ours, **given}}


def _may_pass(error: BaseException) -> bool:
    """Whether a download is worth another try: not if the file is absent, or we are refused."""
    if not isinstance(error, Exception) or isinstance(error, FileNotFoundError | PermissionError):
        return False
    return getattr(error, "status", None) not in _REFUSALS and _asked_wait(error) <= _LONGEST_WAIT


def _tries(outcome: Any) -> int:
    return _TRIES_IF_SILENT if isinstance(outcome.exception(), TimeoutError) else 1 + len(_PAUSES)


def _pause(outcome: Any, n_tries: int) -> float:
    return max(_PAUSES[min(n_tries, len(_PAUSES)) - 1], _asked_wait(outcome.exception()))


def _asked_wait(error: BaseException) -> float:
    """The seconds of the server's Retry-After, which is a number or a date; 0 without one."""
    asked = (getattr(error, "headers", None) or {}).get("Retry-After", "0").strip()
    with suppress(ValueError):
        if asked.isdecimal():
            return float(asked)
        return parsedate_to_datetime(asked).timestamp() - time.time()
    return 0.0


def _why(error: Exception) -> str:
    status, cause = getattr(error, "status", None), type(error).__name__
    if status in _REFUSALS:
        return f"HTTP {status}, access is refused. Check the credentials, or pass storage_options."
    if cause == "TooManyRedirects":
        return "the server redirects in a loop. Check the address and the credentials."
    if (seconds := _asked_wait(error)) > _LONGEST_WAIT:
        cause = f"HTTP {status}, the server asks to wait {seconds:,.0f} seconds"
    elif status:
        cause = f"HTTP {status}"
    elif isinstance(error, TimeoutError):
        cause = "the server did not answer in time"
    elif isinstance(error, OSError) and error.strerror:
        cause = without_secrets(error.strerror)
    return f"{cause}. The files that did arrive are cached, so it is cheap to try again."

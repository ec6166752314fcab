"""A market's files behind a URL."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from .._util import write_whole
from .files import HEAD, DamagedFile, Source

_PAUSES = (0.1, 0.5, 1.5, 4.0)  # seconds between tries of a download
# After so many seconds without a byte a connection counts as dropped, and it is tried once more.
_SILENCE, _TRIES_IF_SILENT = 10, 2
_REFUSALS = HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED


class Remote(Source):
    """Only ever asks for whole files by name. A file never changes, so a cached one stays good."""

    def __init__(self, url: str, cache: Path, options: Mapping[str, Any]) -> None:
        import fsspec

        self._query = ""  # such as an access token, which every request needs
        if re.match("https?://", url):
            import aiohttp

            url, mark, query = url.partition("#")[0].partition("?")
            self._query = mark + query
            timeout = aiohttp.ClientTimeout(sock_connect=_SILENCE, sock_read=_SILENCE)
            client = {"timeout": timeout, "trust_env": True, **(options.get("client_kwargs") or {})}
            options = {**options, "client_kwargs": client}
        url = url.removesuffix(f"/{HEAD}")
        self._system, root = fsspec.core.url_to_fs(url, **options)
        self._root, self._cache = root.rstrip("/"), cache
        super().__init__(re.sub("://[^/]*@", "://", url).rstrip("/"))  # no password in messages

    def _fetch(self, path: str, is_whole: Callable[[bytes], bool]) -> bytes:
        if path == HEAD:
            return self._download(path, is_whole)
        with suppress(OSError):
            if is_whole(data := (self._cache / path).read_bytes()):
                return data
        data = self._download(path, is_whole)
        with suppress(OSError):  # a full or read-only cache only costs time
            write_whole(self._cache / path, data)
        return data

    def _download(self, path: str, is_whole: Callable[[bytes], bool]) -> bytes:
        import tenacity

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_chain(*map(tenacity.wait_fixed, _PAUSES)),
            stop=lambda state: state.attempt_number >= _tries(state.outcome),
            reraise=True,
        )
        try:
            return retrying(self._download_once, path, is_whole)
        except (DamagedFile, FileNotFoundError, PermissionError):
            raise
        except Exception as error:  # each protocol has its own errors
            # Its own text may show a URL's password or token.
            raise ConnectionError(f"Could not download {self.where(path)}: {_why(error)}") from None

    def _download_once(self, path: str, is_whole: Callable[[bytes], bool]) -> bytes:
        data = self._system.cat_file(f"{self._root}/{path}{self._query}")
        if not is_whole(data):
            raise self._damaged(path)
        return data


def _may_pass(error: BaseException) -> bool:
    """Whether a download is worth another try: not if the file is absent, or we are refused."""
    if not isinstance(error, Exception) or isinstance(error, FileNotFoundError | PermissionError):
        return False
    return getattr(error, "status", None) not in _REFUSALS


def _tries(outcome: Any) -> int:
    return _TRIES_IF_SILENT if isinstance(outcome.exception(), TimeoutError) else 1 + len(_PAUSES)


def _why(error: Exception) -> str:
    status = getattr(error, "status", None)
    if status in _REFUSALS:
        return f"HTTP {status}, access is refused. Check the credentials, or pass storage_options."
    cause = f"HTTP {status}" if status else repr(error)
    if isinstance(error, TimeoutError):
        cause = "the server did not answer in time"
    return f"{cause}. What has arrived is cached, so trying again goes on from here."

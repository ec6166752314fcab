"""Markets behind a static web server on this machine."""

import multiprocessing
import re
import shutil
import threading
import traceback
from types import SimpleNamespace
from urllib.parse import urlsplit

import fsspec
import pandas as pd
import pytest
from toys import files_in, plane, planes

import anchorware as aw
from anchorbook.server import LoggingHandler, serving


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    planes(100).save(folder := tmp_path_factory.mktemp("published"))
    return folder


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("anchorware._io.files._PAUSES", (0.0, 0.0, 0.0))


def search(market, y=None):
    _, X, truth = plane(7)
    return market.search(X, truth if y is None else y, "anchor", n_open=1)


def test_a_search_fetches_a_small_share_sends_nothing_and_caches(folder, tmp_path):
    with serving(folder) as (url, log):
        found = search(aw.Market.open(url, cache=tmp_path))
        first = list(log)
        search(aw.Market.open(f"{url}/market.json", cache=tmp_path))
    pd.testing.assert_frame_equal(found.table, search(aw.Market.open(folder)).table)
    total = sum(size for size, _ in files_in(folder).values())
    assert sum(request.size for request in first) < 0.3 * total
    assert [request.line for request in log[len(first) :]] == ["GET /market.json HTTP/1.1"]
    # Each request is only the name of a published file, under headers that never vary.
    for request in first:
        assert re.fullmatch(r"GET /(\S+) HTTP/1.1", request.line)[1] in files_in(folder)
        assert request is first[0] or request.headers == first[1].headers
    assert first[0].headers == first[1].headers | {"Cache-Control": "no-cache"}
    assert set(first[1].headers) == {"Host", "Accept", "Accept-Encoding", "User-Agent"}


class Flaky(LoggingHandler):
    """Cuts short, garbles or refuses a file before it serves it."""

    def copyfile(self, source, target):
        data, tries = source.read(), sum(r.line == self.requestline for r in self.server.log)
        garbled = data if "market.json" in self.path else bytes(len(data))
        target.write({1: data[: len(data) // 2], 2: garbled}.get(tries, data))


def test_dropped_and_garbled_downloads_are_tried_again(folder, tmp_path):
    with serving(folder, Flaky) as (url, log):
        found = search(aw.Market.open(url, cache=tmp_path))
    pd.testing.assert_frame_equal(found.table, search(aw.Market.open(folder)).table)
    assert len(log) > 2.5 * len({request.line for request in log})


def test_a_search_goes_on_after_an_outage_without_fetching_twice(folder, tmp_path):
    class Failing(LoggingHandler):
        down = True

        def do_GET(self):
            if Failing.down and len(self.server.log) >= 12:
                self.close_connection = True
            else:
                super().do_GET()

    with serving(folder, Failing) as (url, log):
        market = aw.Market.open(url, cache=tmp_path)
        with pytest.raises(ConnectionError, match="Could not download http.*/[0-9a-f]{64}"):
            search(market)
        Failing.down = False
        found = search(market)
    assert found.table["name"][0] == "7" and not found.skipped
    assert len(log) == len({request.line for request in log})


@pytest.mark.parametrize("status, tries", [(401, 1), (403, 1), (503, 4)])
def test_a_refusal_is_final_but_a_busy_server_is_asked_again(folder, tmp_path, status, tries):
    class Refusing(LoggingHandler):
        def do_GET(self):
            self.send_error(status)

    with serving(folder, Refusing) as (url, log), pytest.raises(ConnectionError, match=f"{status}"):
        aw.Market.open(url, cache=tmp_path)
    assert len(log) == tries


def test_a_damaged_cache_is_fetched_again_and_a_wrong_address_is_named(folder, tmp_path):
    with serving(folder) as (url, _):
        search(aw.Market.open(url, cache=tmp_path))
        for name in files_in(tmp_path):
            (tmp_path / name).write_bytes(b"")
        assert search(aw.Market.open(url, cache=tmp_path)).table["name"][0] == "7"
        with pytest.raises(FileNotFoundError, match="/elsewhere is not a market"):
            aw.Market.open(f"{url}/elsewhere", cache=tmp_path)
        with pytest.raises(ValueError, match="local folder"):
            aw.Market.open(url, cache=tmp_path).save(url)


def test_any_file_system_of_fsspec_serves_and_can_be_copied_home(folder, tmp_path):
    fsspec.filesystem("memory").put(str(folder), "/bucket/market", recursive=True)
    aw.Market.open("memory://bucket/market", cache=tmp_path / "cache").save(tmp_path / "copy")
    assert files_in(tmp_path / "copy").keys() == files_in(folder).keys()


def test_a_query_goes_with_every_request_and_into_no_message(folder, tmp_path):
    class Guarded(LoggingHandler):
        def do_GET(self):
            super().do_GET() if self.path.endswith("?token=a%2Bb") else self.send_error(403)

    with serving(folder, Guarded) as (url, log):
        found = search(aw.Market.open(f"{url}/market.json?token=a%2Bb", cache=tmp_path))
        with pytest.raises(ConnectionError, match="403, access is refused") as refusal:
            aw.Market.open(f"{url}?token=secret", cache=tmp_path)
    assert found.table["name"][0] == "7" and not re.search("again|secret", str(refusal.value))


def test_a_file_url_may_hold_a_space(tmp_path):
    planes(3).save(folder := tmp_path / "our market")
    for url in (folder.as_uri(), f"file://{folder}", (folder / "market.json").as_uri()):
        assert len(aw.Market.open(url)) == 3


def test_the_environments_proxy_is_used(folder, tmp_path, monkeypatch):
    class Proxy(LoggingHandler):
        def translate_path(self, path):
            return super().translate_path(urlsplit(path).path)

    with (
        serving(tmp_path) as (url, direct),
        serving(folder, Proxy) as (proxy, proxied),
        monkeypatch.context() as patch,
    ):
        patch.setenv("http_proxy", proxy)
        patch.setenv("no_proxy", "")
        assert len(aw.Market.open(url, cache=tmp_path)) == 100
    assert not direct and proxied[0].line.startswith(f"GET {url}/market.json")


@pytest.mark.parametrize("options", [{}, {"client_kwargs": {"headers": {"Team": "north"}}}])
def test_a_silent_server_is_tried_twice_whatever_the_options(options, tmp_path, monkeypatch):
    monkeypatch.setattr("anchorware._io.files._SILENCE", 0.2)
    asked, done = [], threading.Event()

    class Silent(LoggingHandler):
        def do_GET(self):
            asked.append(self.headers["Team"])
            done.wait(20)

    with serving(tmp_path, Silent) as (url, _):
        with pytest.raises(ConnectionError, match="did not answer in time"):
            aw.Market.open(url, cache=tmp_path, storage_options=options)
        done.set()
    assert asked == ["north" if options else None] * 2


def answering(status, **headers):
    """A handler that answers the first `times` requests so, and serves the rest."""

    class Answering(LoggingHandler):
        times = 10**6

        def do_GET(self):
            Answering.times -= 1
            if Answering.times < 0:
                return super().do_GET()
            self.send_response(status)
            for name, value in {"Content-Length": "0", **headers}.items():
                self.send_header(name.replace("_", "-"), value or self.path)
            self.end_headers()

    return Answering


@pytest.mark.parametrize(
    "handler, cause",
    [
        (answering(302, Location=None), "redirects in a loop"),
        (answering(302, Location="gopher:?token=s3cret"), "Redirect"),
        (answering(429, Retry_After="3600"), "asks to wait 3,600 seconds"),
        (answering(404), "is not a market"),
    ],
)
def test_no_message_holds_a_token_or_a_header(handler, cause, folder, tmp_path):
    options = {"headers": {"Authorization": "Bearer s3cret"}}
    with serving(folder, handler) as (url, _), pytest.raises(OSError, match=cause) as caught:
        address = f"{url}?token=s3cret"
        aw.Market.open(address, cache=tmp_path, storage_options=options)
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))


def test_the_servers_retry_after_is_honoured(folder, tmp_path, monkeypatch):
    handler, waits = answering(503, Retry_After="7"), []
    handler.times = 2
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=waits.append))
    with serving(folder, handler) as (url, _):
        assert len(aw.Market.open(url, cache=tmp_path)) == 100
    assert waits == [7, 7]


def test_a_given_header_comes_before_a_netrc_entry(folder, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    options = {"headers": {"authorization": "Bearer mine"}}
    with serving(folder) as (url, log):
        aw.Market.open(url, cache=tmp_path / "a", storage_options=options)
        given = {value for request in log for value in request.headers.values()}
        aw.Market.open(url, cache=tmp_path / "b")
    assert "Bearer mine" in given and not any(value.startswith("Basic") for value in given)
    assert log[-1].headers["Authorization"].startswith("Basic")


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_market_that_was_opened_before_a_fork_downloads_after_it(folder, tmp_path):
    with serving(folder) as (url, log):
        market, before = aw.Market.open(url, cache=tmp_path), len(log)
        worker = multiprocessing.get_context("fork").Process(target=lambda: market.table)
        worker.start()
        worker.join(60)
        assert worker.exitcode == 0 and len(log) > before
        assert len(search(market).table)  # and the parent still does


def test_a_signed_query_arrives_as_written_and_only_the_head_passes_by_caches(folder, tmp_path):
    class Redirecting(LoggingHandler):
        def do_GET(self):
            if not self.path.startswith("/moved"):
                return super().do_GET()
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/moved"))
            self.end_headers()

    query = "?sig=a%2Fb%2Bc%7E&until=00%3A00&name=a+b"
    shutil.copytree(folder, tmp_path / "served" / "my märket")
    with serving(tmp_path / "served", Redirecting) as (url, log):
        options = {"headers": {"X-Team": "north"}}
        aw.Market.open(f"{url}/moved/my märket{query}", cache=tmp_path, storage_options=options)
    assert len(log) == 4
    for request in log:
        assert f"{query} HTTP" in request.line and request.headers["X-Team"] == "north"
        is_head = "market.json" in request.line
        assert request.headers.get("Cache-Control") == ("no-cache" if is_head else None)

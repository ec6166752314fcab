"""Holds each chapter's records to the stored ones, and skips the tests that lack their data."""

import os
import signal
from pathlib import Path
from unittest import mock

import pytest

import anchorware as aw
from anchorbook.datasets.files import MissingData
from anchorbook.notebooks.figures import is_blank
from anchorbook.notebooks.records import differences, records_in
from anchorware._util import WORKER_REPLACED

collect_ignore_glob = ["chapters/*.py"]


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", f"ignore:{WORKER_REPLACED}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # A notebook's cells share one kernel, and a module's fixture is built once in each worker.
        if item.path.suffix == ".ipynb" or _shares_a_fixture(item):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def _shares_a_fixture(item):
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    return any(each[-1].scope == "module" for each in definitions.values())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    with pytest.MonkeyPatch.context() as patch:
        if item.path.suffix == ".ipynb":  # its kernel starts now, and must need no data set
            patch.delenv("ANCHORWARE_DATA", raising=False)
        return (yield from _skipping_without_data())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield from _skipping_without_data()
    if item.path.suffix == ".ipynb":
        outputs = item.test_outputs or []
        changed = differences(records_in(item.cell.outputs), records_in(outputs))
        assert not changed, "\n".join(changed)
        assert "caption" not in item.cell.metadata or not is_blank(outputs), "The figure is blank."
    return result


def _skipping_without_data():
    try:
        return (yield)
    except Exception as error:
        lacks_data = isinstance(error, MissingData) or getattr(error, "ename", "") == "MissingData"
        if lacks_data and not os.environ.get("ANCHORWARE_REQUIRE_DATA"):
            pytest.skip(getattr(error, "evalue", str(error)))
        raise


@pytest.fixture(autouse=True)
def _leave_the_process_as_it_was():
    """The commands set variables and signal handlers, which later tests would inherit."""
    endings = signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)  # Windows has no SIGHUP
    handlers = {each: signal.getsignal(each) for each in endings}
    with mock.patch.dict(os.environ):
        yield
    for each, handler in handlers.items():
        signal.signal(each, handler)


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parent


@pytest.fixture
def read(tmp_path):
    """`read_table` for a file with this text or these bytes."""

    def read(content, **options):
        path = tmp_path / "table.dat"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return aw.read_table(path, **options)

    return read

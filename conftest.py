"""Runs nbval on the quick chapters only, and holds their records to the stored ones."""

import os
from pathlib import Path

import pytest

from anchorware.experiments.book import HEAVY
from anchorware.experiments.records import differences, records_in

collect_ignore_glob = ["chapters/*.py", *(f"chapters/{name}.ipynb" for name in HEAVY)]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.suffix == ".ipynb":  # a notebook's cells share one kernel, so one worker
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    from anchorware.experiments.data.files import MissingData

    try:
        result = yield
    except Exception as error:
        lacks_data = isinstance(error, MissingData) or getattr(error, "ename", "") == "MissingData"
        if lacks_data and not os.environ.get("ANCHORWARE_REQUIRE_DATA"):
            pytest.skip(getattr(error, "evalue", str(error)))
        raise
    if item.path.suffix == ".ipynb":
        changed = differences(records_in(item.cell.outputs), records_in(item.test_outputs or []))
        assert not changed, "\n".join(changed)
    return result


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parent

"""Each experiment's chapter with parameters that no stored table has, so that it computes."""

import tempfile
from pathlib import Path

import nbformat
from threadpoolctl import threadpool_info

from anchorbook.notebooks.execution import execute
from anchorbook.notebooks.records import PROJECT, records_in
from anchorbook.stages.tables import this_machine

_FLIGHTS = {"datasets": ["flights"], "small": True}  # they come with a package
PARAMETERS = {
    "table1_digits": {"n_seeds": 1},
    "table2_markets": _FLIGHTS,
    "table4_results": {**_FLIGHTS, "draws": 1},
    "extend": {**_FLIGHTS, "draws": 1},
    "many_tables": {"tables": ["species"], "draws": 1},
    "cover": {**_FLIGHTS, "draws": 1},
    "other_columns": {**_FLIGHTS, "real": []},
    "text_and_images": {"datasets": [], "draws": 1},
    "scale": {"sizes": [300, 600], "n_users": 2},
    "in_service": {"tables": ["jobs"], "series": [], "calendars": [], "draws": 1},
    "sweeps": {"values": {"spec_size": [5]}, "small": True},
    "weight_transfer": {"small": True},
    "source_selection": {"small": True},
}


def machine():
    """OpenBLAS rounds by the kernels that it runs, which one processor has several of."""
    pools = (pool for pool in threadpool_info() if pool["internal_api"] == "openblas")
    return this_machine() | {"kernels": sorted({pool["architecture"] for pool in pools})}


def run(name, **changes):
    """The outputs of all cells."""
    with tempfile.TemporaryDirectory() as scratch:
        notebook = Path(scratch, f"{name}.ipynb")
        execute(PROJECT / "chapters" / f"{name}.py", notebook, PARAMETERS[name] | changes)
        cells = nbformat.read(notebook, as_version=4).cells
    return [output for cell in cells for output in cell.get("outputs", [])]


def values(outputs):
    """The records, less those that depend on the machine."""
    records = records_in(outputs).items()
    return {name: record["value"] for name, record in records if record["rel"] is not None}


def text_of(outputs):
    return "\n".join(output.get("data", {}).get("text/markdown", "") for output in outputs)

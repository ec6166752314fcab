"""What the chapter `your_data` calls: the library's workflow, and an example for it."""

import tempfile
import weakref
from pathlib import Path
from shutil import rmtree
from typing import Any

from anchorware._workflow import Job, comparison, notes_html, noting, spread_figure, write_report

from .datasets import flights

__all__ = ["comparison", "job_of", "notes_html", "noting", "spread_figure", "write_report"]

_ABOUT_THE_FILES = ("table", "target", "split", "ignore", "labelled", "predict", "market")


def job_of(**parameters: Any) -> Job:
    """The user's job or, if the parameters say nothing of any file, the example."""
    if any(parameters[name] not in ("", None, []) for name in _ABOUT_THE_FILES):
        return Job.of(**parameters)
    folder = Path(tempfile.mkdtemp())
    job = Job.of(**parameters | flights_example(folder), is_example=True)
    weakref.finalize(job, rmtree, folder)
    return job


def flights_example(folder: Path) -> dict[str, str]:
    """Three real files: other airlines' flights, 80 of one airline's, and the rest of those."""
    rows = flights.load()[["carrier", "dest", *flights.FEATURES, "air_time"]]
    ours = rows[rows["carrier"] == "WN"].dropna(subset="air_time").sample(frac=1, random_state=0)
    others = rows[rows["carrier"] != "WN"].sample(40_000, random_state=0)
    files = {"table": others, "labelled": ours[:80], "predict": ours[80:2080]}
    for name, part in files.items():
        part.to_csv(folder / f"{name}.csv", index=False)
    paths = {name: str(folder / f"{name}.csv") for name in files}
    return {**paths, "target": "air_time", "split": "dest", "ignore": "carrier"}

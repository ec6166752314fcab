"""What the chapter `your_data` calls: the library's workflow, and an example for it."""

import tempfile
import weakref
from html import escape
from pathlib import Path
from shutil import rmtree
from typing import Any

from anchorware._app.job import Job
from anchorware._app.report import figure_of
from anchorware._app.running import Done, run
from anchorware._util import as_plain_html

from .datasets import flights

__all__ = ["figure_of", "job_of", "run", "show_warnings"]

_ABOUT_THE_FILES = ("table", "target", "split", "ignore", "labelled", "predict", "market")


def job_of(**parameters: Any) -> Job:
    """The user's job or, if the parameters say nothing of any file, the example."""
    if any(parameters[name] not in ("", None, []) for name in _ABOUT_THE_FILES):
        return Job.of(**parameters)
    folder = Path(tempfile.mkdtemp())
    parameters.update(flights_example(folder))
    job = Job.of(**parameters, is_example=True)
    weakref.finalize(job, rmtree, folder)
    return job


def flights_example(folder: Path) -> dict[str, str]:
    """Three real files: other airlines' flights, 80 of one airline's, and the rest of those."""
    rows = flights.load()[["carrier", "dest", *flights.FEATURES, "air_time"]]
    others = rows[rows["carrier"] != "WN"].sample(40_000, random_state=0)
    # Without its destinations the airline is one site.
    ours = rows[rows["carrier"] == "WN"].drop(columns="dest").dropna(subset="air_time")
    ours = ours.sample(frac=1, random_state=0)
    files = {"table": others, "labelled": ours[:80], "predict": ours[80:2080]}
    for name, part in files.items():
        part.to_csv(folder / f"{name}.csv", index=False)
    paths = {name: str(folder / f"{name}.csv") for name in files}
    return {**paths, "target": "air_time", "split": "dest", "ignore": "carrier"}


def show_warnings(done: Done) -> None:
    from IPython.display import display

    notes = done.warnings or ["Nothing was left out."]
    items = "".join(f"<li>{escape(note)}</li>" for note in notes)
    display(
        {"text/html": as_plain_html(f"<ul>{items}</ul>"), "text/plain": "\n".join(notes)}, raw=True
    )

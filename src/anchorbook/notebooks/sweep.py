"""Run a chapter once for each setting of a YAML grid, and gather its records into one table."""

import argparse
import hashlib
import json
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import pandas as pd
import papermill
import yaml
from tqdm import tqdm

from anchorware._io import HEAD
from anchorware._tables import write_table
from anchorware._util import as_finished, write_whole

from .execution import check_parameters, execute
from .records import PROJECT, read_records
from .sweep_plot import draw

DONE, FAILED = "done", "failed"
_MOST_RUNS = 10_000


@dataclass(frozen=True)
class Grid:
    script: Path
    settings: list[dict[str, Any]]
    plotted: list[str]

    @classmethod
    def read(cls, path: Path, chapters: Path) -> "Grid":
        """Every combination of the lists under `parameters`, or under each of a list of those.

        A single value holds for all runs. `plot` may name the results to draw.
        """
        try:
            content = yaml.safe_load(path.read_bytes())
        except yaml.YAMLError as error:
            raise ValueError(f"{path} is not valid YAML: {error}") from error
        if not isinstance(content, dict) or set(content) - {"plot"} != {"chapter", "parameters"}:
            raise ValueError(
                f"{path} must have the keys chapter and parameters, and may have plot."
            )
        known = sorted(script.stem for script in chapters.glob("*.py"))
        if content["chapter"] not in known:
            raise ValueError(f"{chapters} has no chapter {content['chapter']!r}; it has {known}.")
        script, blocks = chapters / f"{content['chapter']}.py", _listed(content["parameters"])
        if not blocks or any(not isinstance(b, dict) or [] in b.values() for b in blocks):
            raise ValueError(f"In {path}, parameters must map names to values or lists of them.")
        defaults = check_parameters(script, {name for block in blocks for name in block})
        blocks = [
            {
                name: [_like(defaults[name], v) for v in _listed(some)]
                for name, some in block.items()
            }
            for block in blocks
        ]
        if (count := sum(prod(map(len, block.values())) for block in blocks)) > _MOST_RUNS:
            raise ValueError(f"{path} asks for {count:,} runs; the limit is {_MOST_RUNS:,}.")
        runs = [dict(zip(b, row, strict=True)) for b in blocks for row in product(*b.values())]
        return cls(script, runs, list(map(str, _listed(content.get("plot", [])))))

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(name for setting in self.settings for name in setting))


def _listed(some: Any) -> list[Any]:
    return some if isinstance(some, list) else [some]


def _like(default: Any, value: Any) -> Any:
    """YAML reads 1e-3 as text, and 2024-01-01 as a date, which papermill cannot pass on."""
    if isinstance(value, str) and not isinstance(default, str):
        number = pd.to_numeric(value, errors="coerce")
        return value if pd.isna(number) else number.item()
    return json.loads(json.dumps(value, default=str))


def _last_change() -> int:
    """The time of the newest source file or stored table."""
    inputs = [*(PROJECT / "src").rglob("*.py"), *(PROJECT / "chapters" / "results").rglob("*.json")]
    return max(path.stat().st_mtime_ns for path in inputs)


def _run_key(source: str, setting: dict[str, Any], last_change: int) -> str:
    """Changes with the chapter, the setting, any file that it names, code and stored tables."""
    stamps = [_stamp(value) for value in setting.values() if isinstance(value, str)]
    text = json.dumps([source, setting, last_change, stamps], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _stamp(text: str) -> tuple[int, int] | None:
    """The size and time of the file, or the saved market, that a value names."""
    with suppress(OSError, RuntimeError, ValueError):  # most text is no path
        path = Path(text).expanduser()
        status = (path / HEAD if path.is_dir() else path).stat()
        return status.st_size, status.st_mtime_ns
    return None


def _run(name: str, source: str, setting: dict[str, Any], folder: Path) -> tuple[bytes, str]:
    """The executed notebook, or why there is none. A worker needs no shared disk for either."""
    with tempfile.TemporaryDirectory() as scratch:
        script, output = Path(scratch, name), Path(scratch, "output.ipynb")
        script.write_text(source, encoding="utf-8")
        try:
            execute(script, output, setting, cwd=folder if folder.is_dir() else None)
        except papermill.PapermillExecutionError as error:
            return b"", f"{error.ename} in cell {error.exec_count}: {error.evalue}".rstrip(": ")
        except RuntimeError as error:  # the kernel died, say for want of memory
            return b"", f"{type(error).__name__}: {error}"
        return output.read_bytes(), ""


def sweep(
    grid: Grid, output: Path, n_jobs: int = -1, scheduler: str | None = None, progress: bool = True
) -> pd.DataFrame:
    """One row for each run and result. `output` gets them as results.csv, and as results.png.

    Finished runs are not repeated.
    """
    source = grid.script.read_text(encoding="utf-8")
    last_change = _last_change()
    keys = (_run_key(source, setting, last_change) for setting in grid.settings)
    paths = [output / "runs" / f"{key}.ipynb" for key in keys]
    pending = {
        p: setting for p, setting in zip(paths, grid.settings, strict=True) if not p.exists()
    }
    if "output" in check_parameters(grid.script, ()):  # runs must not write over each other
        pending = {p: {"output": str(p.with_suffix(""))} | given for p, given in pending.items()}
    tasks = [(grid.script.name, source, setting, Path.cwd()) for setting in pending.values()]
    results = as_finished(_run, tasks, n_jobs, scheduler) if tasks else iter(())
    waiting, errors = list(pending), {}
    for position, (notebook, error) in tqdm(
        results, grid.script.stem, len(tasks), unit="run", disable=not progress
    ):
        if error:
            errors[waiting[position]] = error
        else:
            write_whole(waiting[position], notebook)
    rows = [
        {**dict.fromkeys(grid.parameters), **setting, "run": number, **row}
        for number, (setting, path) in enumerate(zip(grid.settings, paths, strict=True))
        for row in _rows(path, errors.get(path, ""))
    ]
    write_table(table := pd.DataFrame(rows), output / "results.csv")
    (picture := output / "results.png").unlink(missing_ok=True)
    if (table["status"] == DONE).any() and (figure := draw(table, grid.parameters, grid.plotted)):
        figure.savefig(picture, dpi=150)
    return table


def _rows(path: Path, error: str) -> list[dict[str, Any]]:
    """A run's results. Each cell of a recorded table is one, named after its row and its column."""
    numbers, cells = dict[str, Any](), dict[str, Any]()
    for name, entry in ({} if error else read_records(path)).items():
        if not isinstance(value := entry["value"], dict):
            numbers[name] = value
            continue
        table = pd.DataFrame(**value)
        first = table.iloc[:, 0]
        if first.is_unique and not pd.api.types.is_numeric_dtype(first):
            table = table.set_index(table.columns[0])
        for column, values in table.items():
            cells |= {f"{name}/{label}/{column}": cell for label, cell in values.items()}
    run = {"status": FAILED if error else DONE, "error": error}
    run["notebook"] = "" if error else f"runs/{path.name}"
    results = numbers | cells or {"": None}
    return [{**run, "result": name, "value": value} for name, value in results.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid", type=Path, help="a YAML file with chapter and parameters")
    parser.add_argument("--output", type=Path, help="default: sweeps/ and the grid's name")
    parser.add_argument("--chapters", type=Path, default=Path("chapters"))
    parser.add_argument("--jobs", type=int, default=-1, help="default: one for each core")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    given = parser.parse_args()
    output = given.output or Path("sweeps", given.grid.stem)
    try:
        grid = Grid.read(given.grid, given.chapters)
        table = sweep(grid, output, given.jobs, given.scheduler or None)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    failed, total = table[table["status"] == FAILED], len(grid.settings)
    for number, reason in zip(failed["run"], failed["error"], strict=True):
        print(f"Failed with {grid.settings[number]}: {reason}", file=sys.stderr)
    print(f"{total - len(failed)} of {total} runs are done: {output / 'results.csv'}")
    sys.exit(1 if len(failed) else 0)


if __name__ == "__main__":
    main()

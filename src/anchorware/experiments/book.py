"""The commands behind `make book`, `make pdf`, `make reproduce` and `make expected`."""

import argparse
import json
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import papermill

from .notebooks import execute
from .records import Record, read_records
from .rendering import build_pdf, fresh_source, render

# Chapters that need data or take minutes, each with the parameters of its small run.
HEAVY: dict[str, dict[str, Any]] = {
    "table1_digits": {"n_seeds": 1},
    "table2_markets": {"small": True},
    "table4_results": {"small": True, "draws": 2},
    "cover": {"small": True, "draws": 2},
    "scale": {"sizes": [500, 2500], "n_users": 2},
    "sweeps": {"anchor_counts": [0, 12], "seeds": [0]},
    "weight_transfer": {"small": True},
    "source_selection": {"small": True},
}
# These read other chapters' records, so they run last.
_SUMMARIES = ("claims", "intro")


def chapter_names(folder: Path) -> list[str]:
    """All chapters, each after those whose results it reads."""
    order = [*HEAVY, *_SUMMARIES]
    names = sorted(script.stem for script in folder.glob("*.py"))
    return sorted(names, key=lambda name: order.index(name) if name in order else -1)


def quick_names(folder: Path) -> list[str]:
    return [name for name in chapter_names(folder) if name not in HEAVY]


def run_small(folder: Path, name: str) -> dict[str, Record]:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, f"{name}.ipynb")
        execute(folder / f"{name}.py", output, HEAVY[name])
        return read_records(output)


def build(root: Path) -> None:
    """The web pages, with the quick chapters executed afresh."""
    chapters = fresh_source(root, "html") / "chapters"
    quick = quick_names(chapters)
    with ProcessPoolExecutor(2) as pool:
        for wave in (
            [n for n in quick if n not in _SUMMARIES],
            [n for n in quick if n in _SUMMARIES],
        ):
            print("Executing", ", ".join(wave), flush=True)
            scripts = [chapters / f"{name}.py" for name in wave]
            list(pool.map(execute, scripts, [script.with_suffix(".ipynb") for script in scripts]))
    render(root, "html")
    print(f"Open {(root / '_build' / 'html' / 'index.html').as_uri()}")


@contextmanager
def _progress_on_terminal() -> Iterator[None]:
    """Kernels write their progress to a file; echo it here."""
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "progress")
        log.touch()
        os.environ["ANCHORWARE_PROGRESS"] = str(log)
        finished = threading.Event()

        def echo() -> None:
            with log.open(encoding="utf-8") as file:
                while not finished.wait(1):
                    print(file.read(), end="", flush=True)

        thread = threading.Thread(target=echo)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()


def reproduce(folder: Path, names: list[str]) -> None:
    """Run chapters at full size, in place. One that lacks its data keeps its stored outputs."""
    lacking = []
    with _progress_on_terminal():
        for name in names or chapter_names(folder):
            print(f"Executing {name}", flush=True)
            try:
                execute(folder / f"{name}.py", folder / f"{name}.ipynb")
            except papermill.PapermillExecutionError as error:
                if error.ename != "MissingData":
                    raise
                lacking.append(f"{name} was not run: {error.evalue}")
    if lacking:
        sys.exit("\n".join(lacking))


def store_expected(root: Path, names: list[str]) -> None:
    for name in names or HEAVY:
        print(f"Executing {name} at its small size", flush=True)
        records = run_small(root / "chapters", name)
        lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in records.items())
        (root / "tests" / "expected" / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["build", "pdf", "reproduce", "expected"])
    parser.add_argument("chapters", nargs="*")
    arguments, root = parser.parse_args(), Path.cwd()
    known = list(HEAVY) if arguments.command == "expected" else chapter_names(root / "chapters")
    if unknown := set(arguments.chapters) - set(known):
        parser.error(f"no such chapter: {', '.join(sorted(unknown))}. Choose from {known}.")
    if arguments.command == "build":
        build(root)
    elif arguments.command == "pdf":
        build_pdf(root)
    elif arguments.command == "reproduce":
        reproduce(root / "chapters", arguments.chapters)
    else:
        store_expected(root, arguments.chapters)


if __name__ == "__main__":
    main()

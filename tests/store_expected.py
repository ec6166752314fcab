"""`make expected`: store the pinned cases' answers, and the values of the chapters' small runs."""

import json
import sys
from pathlib import Path

import pinned
import small_runs

EXPECTED = Path(__file__).parent / "expected"


def store(name, content):
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    (EXPECTED / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


def main(chapters):
    if unknown := set(chapters) - set(small_runs.PARAMETERS):
        sys.exit(f"No small run: {sorted(unknown)}. Choose from {list(small_runs.PARAMETERS)}.")
    if not chapters:
        store("answers", {case: pinned.answer_to(case) for case in pinned.CASES})
    for name in chapters or small_runs.PARAMETERS:
        print(f"Executing {name} at its small size", flush=True)
        store(name, {"machine": small_runs.machine(), **small_runs.values(small_runs.run(name))})


if __name__ == "__main__":
    main(sys.argv[1:])

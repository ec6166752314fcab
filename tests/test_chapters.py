import json
import re
from pathlib import Path

import nbformat
import pytest

from anchorware.experiments import book, rendering
from anchorware.experiments.notebooks import check_parameters, read_script
from anchorware.experiments.records import differences

CHAPTERS = Path(__file__).parents[1] / "chapters"
NAMES = sorted({path.stem for ending in ("py", "ipynb") for path in CHAPTERS.glob(f"*.{ending}")})


def stored(name):
    return nbformat.read(CHAPTERS / f"{name}.ipynb", as_version=4)


@pytest.mark.parametrize("name", book.HEAVY)
def test_a_small_run_gives_the_stored_values(name, root):
    expected = json.loads((root / "tests" / "expected" / f"{name}.json").read_text())
    assert expected and differences(expected, book.run_small(CHAPTERS, name)) == []


@pytest.mark.parametrize("name", NAMES)
def test_the_pair_is_in_step(name):
    def content(notebook):
        return [
            (cell.cell_type, cell.source, *map(cell.metadata.get, ("tags", "caption", "alt")))
            for cell in notebook.cells
        ]

    assert content(read_script(CHAPTERS / f"{name}.py")) == content(stored(name))


@pytest.mark.parametrize("name", NAMES)
def test_the_notebook_was_executed_cleanly_from_the_top(name):
    cells = [cell for cell in stored(name).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in cells) == 1
    for cell in cells:
        shown = [o for o in cell.outputs if "anchorware" not in o.get("metadata", {})]
        assert "caption" not in cell.metadata or len(shown) == 1  # each would get the caption
        for output in cell.outputs:
            assert output.output_type != "error" and output.get("name") != "stderr"
            assert "image/png" not in output.get("data", {}) or cell.metadata["caption"]
            text = output.get("text") or output.get("data", {}).get("text/plain", "")
            assert not re.search(r"/(home|root|tmp|Users)/", text)


def test_a_mistyped_parameter_is_refused():
    with pytest.raises(ValueError, match=r"no parameter \['sead'\]"):
        check_parameters(CHAPTERS / "rkme.py", {"sead": 1})


def test_only_changes_beyond_a_records_tolerance_count():
    def run(number, time, cell):
        return {
            "number": {"value": number, "rel": 0.05, "abs": 0},
            "time": {"value": time, "rel": None, "abs": 0},
            "table": {"value": {"columns": ["a"], "data": [[cell]]}, "rel": 0, "abs": 0.1},
        }

    assert differences(run(100, 1, 0.0), run(104, 9, 0.05)) == []
    assert len(differences(run(100, 1, 0.0), run(106, 1, 0.2))) == 2
    assert len(differences(run(100, 1, 0.0), {})) == 3


def test_prose_gets_a_recorded_number_exactly_as_formatted(tmp_path):
    from myst_nb.core.variables import format_plain_text

    from anchorware.experiments.records import GLUED_TEXT

    texts = ["100,000", "1.00", "+18", "5%"]
    cell = nbformat.v4.new_code_cell()
    cell.outputs = [nbformat.v4.new_output("display_data", {GLUED_TEXT: text}) for text in texts]
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), path := tmp_path / "n.ipynb")
    rendering._prepare_outputs(path, "html")
    outputs = nbformat.read(path, as_version=4).cells[0].outputs
    assert [format_plain_text(output.data[GLUED_TEXT], "") for output in outputs] == texts

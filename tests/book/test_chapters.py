import ast
import json
import re
import shutil

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import papermill
import pytest
import small_runs

from anchorbook import plots
from anchorbook.build import rendering
from anchorbook.build.chapters import execute_in_place
from anchorbook.catalogue import DESCRIBED, stages_of, stored_stages
from anchorbook.datasets import files
from anchorbook.notebooks.execution import check_parameters, execute, read_script
from anchorbook.notebooks.figures import is_blank, shows_data
from anchorbook.notebooks.records import PROJECT, compare, differences, read_values
from anchorbook.notebooks.run import ANOTHER_RUN
from anchorbook.stages.tables import Results

CHAPTERS = PROJECT / "chapters"
NAMES = sorted({path.stem for ending in ("py", "ipynb") for path in CHAPTERS.glob(f"*.{ending}")})


def stored(name):
    return nbformat.read(CHAPTERS / f"{name}.ipynb", as_version=4)


def text_of(notebook):
    return small_runs.text_of(o for cell in notebook.cells for o in cell.get("outputs", []))


@pytest.mark.parametrize("name", small_runs.PARAMETERS)
def test_a_small_run_computes_the_expected_values_and_says_that_it_is_another(name, root):
    expected = json.loads((root / "tests" / "expected" / f"{name}.json").read_text())
    outputs = small_runs.run(name)
    assert small_runs.text_of(outputs).count(ANOTHER_RUN) == 1
    # With two users, another processor's rounding can tip a tuned setting and so any number. There
    # only the records' names and shapes are compared, and `test_pinned.py` holds the numbers.
    absolute = 1e-9 if expected.pop("machine") == small_runs.machine() else np.inf
    assert compare(name, expected, small_runs.values(outputs), 1e-5, absolute) == []


@pytest.fixture
def other_shops(tmp_path, monkeypatch):
    """Only another subset of PFS, in the place of the whole files."""
    sales = files.locate(["pfs_25_shops"], "sales_train.csv")
    if sales is None:
        raise files.MissingData("This needs a second subset of PFS, in pfs_25_shops/.")
    shutil.copytree(sales.parent, tmp_path / "data" / "pfs")
    monkeypatch.setenv("ANCHORWARE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("ANCHORWARE_CACHE", str(tmp_path / "cache"))


def test_with_other_data_a_chapter_shows_the_stored_run_and_says_so(other_shops, tmp_path):
    execute(CHAPTERS / "table2_markets.py", notebook := tmp_path / "out.ipynb")
    text = text_of(nbformat.read(notebook, as_version=4))
    assert text.count(ANOTHER_RUN) == 1 and "your data files are not the same" in text
    assert read_values(notebook)["table_2"].equals(
        read_values(CHAPTERS / "table2_markets.ipynb")["table_2"]
    )


def test_a_chapter_runs_to_its_end_on_other_data(other_shops):
    outputs = small_runs.run("table4_results", datasets=["pfs"])
    assert small_runs.text_of(outputs).count(ANOTHER_RUN) == 1
    assert 0 < small_runs.values(outputs)["tuned_pfs"] < 2


@pytest.mark.parametrize("name", DESCRIBED)
def test_the_stored_notebook_is_the_run_that_its_prose_describes(name):
    assert DESCRIBED[name].items() <= check_parameters(CHAPTERS / f"{name}.py", ()).items()
    text = text_of(stored(name))
    assert "and this is another" not in text and "This run computed" not in text
    assert all(f"`{stage.name}`" in text for stage in stored_stages(name))


@pytest.mark.parametrize(
    "draw",
    [
        lambda axis: None,
        lambda axis: (axis.plot([1, 2], [np.nan] * 2), axis.axhline(1)),
        lambda axis: axis.scatter([], []),
        lambda axis: axis.imshow(np.full((2, 2), np.nan)),
        lambda axis: (axis.plot([1, 2], [1, 2]), axis.set_xlim(5, 6)),
    ],
)
def test_a_panel_with_nothing_to_see_is_found(draw):
    figure, (blank, drawn) = plt.subplots(2)
    draw(blank)
    drawn.plot([1, 2], [3, 3])
    plt.close(figure)
    assert (shows_data(blank), shows_data(drawn)) == (False, True)


def test_a_chapter_with_a_blank_figure_fails_the_build(tmp_path):
    (tmp_path / "toy.py").write_text(
        '# %% tags=["parameters"]\nfrom anchorbook import plots\n\n'
        '# %% caption="Nothing" alt=""\nplots.use_style()\n_ = plots.panels()\n'
    )
    with pytest.raises(ValueError, match="this figure is blank: Nothing"):
        execute_in_place(tmp_path, ["toy"])


def test_a_chapter_keeps_its_figure_on_a_machine_without_a_screen(tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    execute(CHAPTERS / "intro.py", notebook := tmp_path / "out.ipynb")
    (cell,) = (c for c in nbformat.read(notebook, as_version=4).cells if "caption" in c.metadata)
    assert not is_blank(cell.outputs) and "image/png" in cell.outputs[0].data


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
        assert "caption" not in cell.metadata or not is_blank(cell.outputs)
        for output in cell.outputs:
            assert output.output_type != "error" and output.get("name") != "stderr"
            assert "image/png" not in output.get("data", {}) or cell.metadata["caption"]
            text = output.get("text") or output.get("data", {}).get("text/plain", "")
            assert not re.search(r"/(home|root|tmp|work|Users)/", text)


@pytest.mark.parametrize("name", NAMES)
def test_every_assertion_says_what_failed(name):
    nodes = ast.walk(ast.parse((CHAPTERS / f"{name}.py").read_text(encoding="utf-8")))
    assert [node.lineno for node in nodes if isinstance(node, ast.Assert) and not node.msg] == []


@pytest.mark.parametrize("name", NAMES)
def test_every_solution_is_followed_by_code_that_checks_it(name):
    """nbval then runs that code with the rest."""
    cells = stored(name).cells
    for cell, after in zip(cells, [*cells[1:], None], strict=True):
        if "{dropdown} Solution" in cell.source:
            assert cell.source.count("{dropdown}") == 1
            assert "solution" in after.metadata["tags"] and "assert" in after.source


def settings_in_exercises():
    for name in NAMES:
        exercises = (
            (CHAPTERS / f"{name}.py").read_text(encoding="utf-8").partition("## Exercise")[2]
        )
        for parameter, value in re.findall(r"`(\w+) = (\d+)`", exercises):
            yield name, parameter, int(value)


@pytest.mark.parametrize("name, parameter, value", list(settings_in_exercises()))
def test_a_chapter_runs_with_the_setting_that_its_exercise_asks_for(
    name, parameter, value, tmp_path
):
    execute(CHAPTERS / f"{name}.py", notebook := tmp_path / "out.ipynb", {parameter: value})
    ran = nbformat.read(notebook, as_version=4)
    assert text_of(ran).count(ANOTHER_RUN) == 1
    assert not [
        o.text for c in ran.cells for o in c.get("outputs", []) if o.get("name") == "stderr"
    ]


def test_one_name_serves_where_a_chapter_takes_a_list():
    outputs = small_runs.run("table2_markets", datasets="flights")
    assert small_runs.values(outputs)["table_2"]["columns"] == ["index", "Flights"]


@pytest.mark.parametrize("name", NAMES)
def test_papermill_can_parse_every_parameter(name):
    found = papermill.inspect_notebook(CHAPTERS / f"{name}.ipynb")
    assert list(found) == list(check_parameters(CHAPTERS / f"{name}.py", ()))


def test_table_4_of_the_flights_alone_is_all_stored():
    stages = stages_of("table4_results", DESCRIBED["table4_results"] | {"datasets": ["flights"]})
    assert stages and all(map(Results(CHAPTERS / "results").provenance, stages))


def test_a_new_method_gets_a_bar_of_its_own_colour():
    figure, axis = plt.subplots()
    plots.method_bars(axis, pd.DataFrame({"data": [1, 2, 3]}, ["Validate", "Mine", "Yours"]))
    plt.close(figure)
    assert len({bar.get_facecolor() for bar in axis.patches}) == 3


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

    from anchorbook.notebooks.records import GLUED_TEXT

    texts = ["100,000", "1.00", "+18", "5%"]
    cell = nbformat.v4.new_code_cell()
    cell.outputs = [nbformat.v4.new_output("display_data", {GLUED_TEXT: text}) for text in texts]
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), path := tmp_path / "n.ipynb")
    rendering._prepare_outputs(path, "html")
    outputs = nbformat.read(path, as_version=4).cells[0].outputs
    assert [format_plain_text(output.data[GLUED_TEXT], "") for output in outputs] == texts

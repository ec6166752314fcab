"""The README's figures are the stored ones, the examples run, and the reference is complete."""

import inspect
import re
import shlex
import subprocess
import sys
from functools import reduce

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.linear_model import LinearRegression, LogisticRegression

import anchorbook
import anchorware as aw
from anchorbook.notebooks.records import find_chapter, read_values


@pytest.fixture
def readme(root):
    return " ".join((root / "README.md").read_text().split())


def test_the_readme_is_short_and_names_real_files(root):
    text = (root / "README.md").read_text(encoding="utf-8")
    assert len(text) <= 7000
    sources = [f"src/anchorware/{name}" for name in re.findall(r"`([\w/]+\.py)`", text)]
    pages = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert len(sources) > 5 and len(pages) > 5
    assert [name for name in sources + pages if not (root / name).exists()] == []


def test_the_readmes_figures_are_the_chapters(root, readme):
    suite = read_values(root / "chapters" / "many_tables.ipynb")
    over_each, apart = suite["over_each"].set_index("method"), suite["apart"].set_index("data")
    with_site = "LightGBM with the site"
    for start, ratios in {
        "the sites' rows | Pooled LightGBM": over_each.loc["Pooled LightGBM"],
        f"the sites' rows | {with_site}": over_each.loc[with_site],
        f"only their models | {with_site}": apart.loc["All reported"],
    }.items():
        assert f"| {start} | {' | '.join(ratios.map('{:.2f}'.format))} |" in readme
    table_4 = read_values(root / "chapters" / "table4_results.ipynb")
    assert f"{table_4['least_examined']:.0%} to {table_4['most_examined']:.0%} of" in readme


def test_the_readmes_examples_predict(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(400, 2)), columns=["price", "size"])
    table = rows.assign(sales=3 * rows["size"] - rows["price"] + 0.1 * rng.normal(size=400))
    table[:300].assign(store=["a", "b"] * 150).to_csv("sales.csv", index=False)
    X, y = rows.to_numpy(), table["sales"].to_numpy()
    names = {
        "models": {
            i: (LinearRegression().fit(X[i:300:6], y[i:300:6]), X[i:300:6]) for i in range(6)
        },
        **{"X": X[300:340], "y": y[300:340], "X_new": X[340:]},
        **{"labelled": table[300:340], "new_rows": rows[340:]},
    }
    of_core, of_market = re.findall(r"```python\n(.*?)```", (root / "README.md").read_text(), re.S)
    for example in (of_core, of_market):
        exec(example, names)
        assert np.abs(names.pop("predictions") - y[340:]).mean() < 0.3


def test_the_citation_names_this_version(root):
    citation = yaml.safe_load((root / "CITATION.cff").read_text(encoding="utf-8"))
    assert citation["version"] == aw.__version__


def test_get_started_shows_what_its_examples_print(root, tmp_path):
    page = (root / "chapters" / "start.md").read_text()
    examples = page[page.index("## Ten lines") : page.index("## Run the book")]
    blocks = re.findall(r"```(python|sh)\n(.*?)```(?:\n\n```text\n(.*?)```)?", examples, re.S)
    assert len(blocks) == 6 and len(list(filter(None, blocks[0][1].splitlines()))) <= 10
    for language, code, shown in blocks:
        words = [sys.executable, "-c", code]
        if language == "sh":
            program, *words = shlex.split(code.replace("\\\n", ""))
            words = [sys.executable, *["-m", program] * (program != "python"), *words]
            words += ["--jobs", "1"] * ("--table" in words)  # workers take seconds to start
        run = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert run.stderr == "", "The page omits a message."
        printed, shown = (
            re.split(r"(\d+\.?\d*)", " ".join(t.split())) for t in (run.stdout, shown)
        )
        assert printed[::2] == shown[::2]
        numbers = [np.array(parts[1::2], float) for parts in (printed, shown)]
        np.testing.assert_allclose(*numbers, rtol=0.1)  # processors round differently


def documented_calls(root):
    """What the reference's directives show, by name."""
    page = (root / "chapters" / "reference" / "api.md").read_text()
    for name, stop, members in re.findall(
        r"\.\. auto\w+:: ([\w.]+)(\(\))?\n(?: +:members:(.*\n))?", page
    ):
        package, *path = name.split(".")
        owner = reduce(getattr, path, {"anchorware": aw, "anchorbook": anchorbook}[package])
        if callable(owner) and not stop and name != "anchorware.AnchorwareWarning":
            yield name, owner
        named = re.findall(r"\w+", members) or (vars(owner) if members else ())
        for member in (each for each in named if not each.startswith("_")):
            call = getattr(owner, member, None)
            if inspect.isroutine(call) and call.__module__.startswith("anchor") and call.__doc__:
                yield f"{name}.{member}", call


def test_every_argument_of_a_public_call_has_its_sentence(root):
    calls, silent = dict(documented_calls(root)), []
    assert {"anchorware.Market.search", "anchorware.bounds.threshold"} < set(calls)
    for name, call in calls.items():
        text = inspect.getdoc(call)
        described = " ".join(re.findall(r"^(\w[\w, ]*)(?: :.*)?\n    \S", text, re.M))
        told = {"self", *re.findall(r"\w+", described), *re.findall(r"`(\w+)`", text)}
        silent += [f"{name}: {each}" for each in inspect.signature(call).parameters.keys() - told]
    assert silent == []


def test_a_downloaded_chapter_finds_the_others(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_chapter("cover.ipynb").samefile(root / "chapters" / "cover.ipynb")
    (tmp_path / "cover.ipynb").touch()
    assert find_chapter("cover.ipynb").samefile(tmp_path / "cover.ipynb")
    assert not find_chapter("cover.ipynb", "mistyped").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_references_examples_run(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(120, 2)), columns=["price", "size"])
    sales = 3 * rows["size"] - rows["price"] + 0.1 * rng.normal(size=120)
    rows.assign(sales=sales, store=["a", "b"] * 60).to_csv("sales.csv", index=False)
    model, large = LinearRegression().fit(rows, sales), sales > 0
    classifiers = aw.Market(rows, "classification")
    classifiers.add(LogisticRegression().fit(rows, large), rows)
    names = {
        **{"model": model, "other": model, "market_of_classifiers": classifiers},
        **{"X_train": rows, "X_other": rows[:60], "X_new": rows[60:]},
        **{"X": rows[:40], "y": sales[:40], "labels": large[:40]},
        **{"X_later": rows[40:60], "y_later": sales[40:60]},
        "parts": {i: (rows[i::4].to_numpy(), sales[i::4]) for i in range(4)},
        "rows_of_east": rows[:60].assign(sales=sales),
    }
    page = (root / "chapters" / "reference" / "api.md").read_text()
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(example, names)
    assert len(names["market"]) == 46 and len(names["plain"]) == 1
    assert (names["found"].predict(rows) - sales).abs().mean() < 0.3

"""What the build adds to the chapters: downloads, links to equations, and buttons."""

import re
import shutil

import nbformat
import pytest
import yaml
from pybtex.database import parse_file

from anchorbook.build.downloads import plain_markdown, write_downloads
from anchorbook.build.equations import linked, tags_in
from anchorbook.build.rendering import fresh_source
from anchorbook.notebooks.records import read_records


def sources(path, kind):
    cells = nbformat.read(path, as_version=4).cells
    return [cell.source for cell in cells if cell.cell_type == kind]


def shown_markdown(path):
    cells = nbformat.read(path, as_version=4).cells
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    return [output.get("data", {}).get("text/markdown", "") for output in outputs]


def test_downloads_keep_the_code_and_the_results_and_lose_all_myst(root, tmp_path):
    write_downloads(root / "chapters", tmp_path)
    for chapter in (root / "chapters").glob("*.ipynb"):
        copy = tmp_path / chapter.name
        nbformat.validate(nbformat.read(copy, as_version=4))
        assert sources(copy, "code") == sources(chapter, "code")
        assert read_records(copy) == read_records(chapter)
        prose = "\n".join(sources(copy, "markdown"))
        assert re.findall(r"\{[\w:]+\}`|^:.*|^```\{.*|\.md[)#]", prose, re.M) == [], chapter.name
        assert all((tmp_path / name).exists() for name in re.findall(r"\((\w+\.ipynb)", prose))


def test_a_downloads_links_to_sections_name_headings_as_jupyterlab_does(root, tmp_path):
    """JupyterLab names a heading by its text, with a hyphen for each space."""
    write_downloads(root / "chapters", tmp_path)
    links = {
        link
        for path in tmp_path.iterdir()
        for text in [*sources(path, "markdown"), *shown_markdown(path)]
        for link in re.findall(r"\]\((\w+\.ipynb)#([^)]+)\)", text)
    }
    assert {("table2_markets.ipynb", "The-users"), ("bounds.ipynb", "Testing-Theorem-2")} < links
    for name, section in links:
        headings = re.findall(r"^#+ (.+)", "\n".join(sources(tmp_path / name, "markdown")), re.M)
        assert section in [heading.replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "myst, plain",
    [
        ("It loses {glue:text}`loss`.", "It loses 1,050."),
        ("Herding {cite:p}`wu2023`", "Herding (Wu et al., 2023)"),
        ("{cite:t}`kaufman1990`", "Kaufman and Rousseeuw (1990)"),
        ("Tree\n: an index,\n  and more.", "- **Tree**: an index,\n  and more."),
        ("```{prf:lemma} Near\n:label: lemma-2\n\nIt is.\n```", "**Lemma 2** (Near). It is."),
        ("See {prf:ref}`lemma-2` and [this](reference/api.md#tables).", "See Lemma 2 and this."),
    ],
)
def test_myst_becomes_plain_markdown(root, myst, plain):
    papers = parse_file(root / "chapters" / "reference" / "references.bib").entries
    assert plain_markdown(myst, {"loss": "1,050"}, papers) == plain


def test_every_equation_that_the_text_cites_is_shown_with_its_number(root):
    prose = [text for path in root.glob("chapters/*.ipynb") for text in sources(path, "markdown")]
    pages = [path.read_text(encoding="utf-8") for path in root.glob("chapters/**/*.md")]
    assert set(re.findall(r"Eq\.\s(\w+)", "\n".join(prose + pages))) == tags_in(prose)
    assert linked("By Eq. 4, not Eq. 41.", {"4"}) == "By [Eq. 4](#eq-4), not Eq. 41."
    code = "```python\nscore()  # Eq. 4\n```\n\nSee `Eq. 4`."
    assert linked(code, {"4"}) == code


def test_a_build_that_does_not_know_its_repository_has_no_buttons(root, tmp_path, monkeypatch):
    (tmp_path / "chapters").mkdir()
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(root / name, tmp_path)
    monkeypatch.delenv("BOOK_REPOSITORY", raising=False)
    config = yaml.safe_load((fresh_source(tmp_path, "html") / "_config.yml").read_text())
    assert not {"repository", "launch_buttons"} & set(config)

"""Copies of the chapters that read properly in plain JupyterLab, which knows no MyST."""

import re
from collections.abc import Mapping
from pathlib import Path

import nbformat
from myst_parser.mdit_to_docutils.base import default_slugify
from pybtex.database import Entry, parse_file

from ..notebooks.records import read_records

_SOLUTION = re.compile(r"^:::\{dropdown\} (.*?)\n(.*?)\n:::$", re.M | re.S)
_STATEMENT = re.compile(r"^```\{prf:(\w+)\} (.*?)\n:label: (\S+)\n+(.*?)\n```$", re.M | re.S)
_DEFINITION = re.compile(r"^(.+)\n: ", re.M)
_ROLE = re.compile(r"\{([\w:]+)\}`([^`]+)`")
_HEADING = re.compile(r"^#+ (.+)", re.M)
_LINK_TO_A_SECTION = re.compile(r"(?<=\]\()\w+\.ipynb#[^)]+")
_LINK_TO_A_PAGE = re.compile(r"\[([^]]+)\]\((?!http)[^)]+\.md(#[^)]*)?\)")


def write_downloads(chapters: Path, folder: Path) -> None:
    """From executed notebooks. The copies keep their outputs, and link to each other."""
    papers = parse_file(chapters / "reference" / "references.bib").entries
    folder.mkdir(parents=True, exist_ok=True)
    sections = _sections(chapters)

    def relinked(text: str) -> str:
        return _LINK_TO_A_SECTION.sub(lambda link: sections[link[0]], text)

    for path in chapters.glob("*.ipynb"):
        texts = {name: record["text"] for name, record in read_records(path).items()}
        notebook, cells = nbformat.read(path, as_version=4), []
        for cell in notebook.cells:
            cells.append(cell)
            if cell.cell_type == "markdown":
                cell.source = relinked(plain_markdown(cell.source, texts, papers))
            for forms in (output.get("data", {}) for output in cell.get("outputs", [])):
                if "text/markdown" in forms:
                    forms["text/markdown"] = relinked(forms["text/markdown"])
            if {"remove-input", "hide-input"} & set(cell.metadata.get("tags", [])):
                cell.metadata["jupyter"] = {"source_hidden": True}
            if caption := cell.metadata.get("caption"):
                cells.append(nbformat.v4.new_markdown_cell(f"*{caption}*", id=f"{cell.id}-caption"))
        notebook.cells = cells
        del notebook.metadata["jupytext"]  # the copy has no `.py` twin
        nbformat.write(notebook, folder / path.name)


def _sections(chapters: Path) -> dict[str, str]:
    """Each section's address in the book, with its address in JupyterLab, which keeps capitals."""
    return {
        f"{path.name}#{default_slugify(title)}": f"{path.name}#{title.replace(' ', '-')}"
        for path in chapters.glob("*.ipynb")
        for cell in nbformat.read(path, as_version=4).cells
        if cell.cell_type == "markdown"
        for title in _HEADING.findall(cell.source)
    }


def plain_markdown(source: str, texts: Mapping[str, str], papers: Mapping[str, Entry]) -> str:
    """`texts` are the recorded values. A role that is not known here raises a KeyError."""
    roles = {
        "glue:text": texts.__getitem__,
        "cite:t": lambda key: _cited(papers[key], "{} ({})"),
        "cite:p": lambda key: f"({_cited(papers[key], '{}, {}')})",
        "prf:ref": lambda label: label.replace("-", " ").capitalize(),
    }
    source = _ROLE.sub(lambda role: roles[role[1]](role[2]), source)
    source = _SOLUTION.sub(r"<details><summary>\1</summary>\n\n\2\n\n</details>", source)
    source = _STATEMENT.sub(_stated, source)
    source = _DEFINITION.sub(r"- **\1**: ", source)
    return _LINK_TO_A_PAGE.sub(r"\1", source)  # the reference pages are not downloaded


def _cited(paper: Entry, style: str) -> str:
    names = [" ".join(person.last_names) for person in paper.persons["author"]]
    authors = " and ".join(names) if len(names) < 3 else f"{names[0]} et al."
    text = style.format(authors, paper.fields["year"])
    return f"[{text}](https://doi.org/{paper.fields['doi']})" if "doi" in paper.fields else text


def _stated(statement: re.Match[str]) -> str:
    kind, title, label, body = statement.groups()
    number = label.removeprefix(kind).replace("-", " ") if label.startswith(kind) else ""
    return f"**{kind.capitalize()}{number}** ({title}). {body}"

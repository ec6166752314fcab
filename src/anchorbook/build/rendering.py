"""From executed notebooks to web pages or a PDF, by Jupyter Book."""

import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import yaml

from ..notebooks.records import GLUED_TEXT
from .buttons import redirect_buttons, with_buttons
from .downloads import write_downloads
from .equations import linked, tags_in


def build_pdf(root: Path) -> None:
    """One PDF of the stored outputs."""
    if not (shutil.which("latexmk") and shutil.which("xelatex")):
        sys.exit("The PDF needs latexmk and XeLaTeX; CONTRIBUTING.md lists the packages.")
    fresh_source(root, "latex")
    render(root, "latex")
    command = ["latexmk", "-pdf", "-interaction=nonstopmode", "-halt-on-error", "anchorware.tex"]
    folder = root / "_build" / "latex"
    if subprocess.run(command, cwd=folder, capture_output=True).returncode:
        sys.exit(f"LaTeX failed: see {folder / 'anchorware.log'}.")
    print(f"Open {(folder / 'anchorware.pdf').as_uri()}")


def fresh_source(root: Path, builder: str) -> Path:
    """Build from a copy, so that the checkout stays clean and no stale page hides an error."""
    for stale in ("source", ".doctrees", "jupyter_execute", "downloads", builder):
        shutil.rmtree(root / "_build" / stale, ignore_errors=True)
    source = root / "_build" / "source"
    shutil.copytree(root / "chapters", source / "chapters")
    shutil.copy(root / "_toc.yml", source)
    config = yaml.safe_load((root / "_config.yml").read_text(encoding="utf-8"))
    (source / "_config.yml").write_text(yaml.safe_dump(with_buttons(config)), encoding="utf-8")
    return source


def render(root: Path, builder: str) -> None:
    source = root / "_build" / "source"
    write_downloads(source / "chapters", downloads := root / "_build" / "downloads")
    _link_equations(source / "chapters")
    for path in source.glob("chapters/*.ipynb"):
        _prepare_outputs(path, builder)
    program = shutil.which("jupyter-book", path=Path(sys.executable).parent) or "jupyter-book"
    flags = ["-W", "-n", "--keep-going", "-q", "--path-output", str(root), "--builder", builder]
    subprocess.run([program, "build", str(source), *flags], check=True, stdout=subprocess.DEVNULL)
    if builder == "html":
        pages = root / "_build" / "html"
        shutil.copytree(downloads, pages / "_sources" / "chapters", dirs_exist_ok=True)
        for page in pages.glob("chapters/*.html"):
            redirect_buttons(page)


def _link_equations(chapters: Path) -> None:
    notebooks = {path: nbformat.read(path, as_version=4) for path in chapters.glob("*.ipynb")}
    prose = [c for book in notebooks.values() for c in book.cells if c.cell_type == "markdown"]
    tags = tags_in(cell.source for cell in prose)
    for cell in prose:
        cell.source = linked(cell.source, tags)
    for path, notebook in notebooks.items():
        nbformat.write(notebook, path)
    for page in chapters.rglob("*.md"):
        page.write_text(linked(page.read_text(encoding="utf-8"), tags), encoding="utf-8")


def _prepare_outputs(path: Path, builder: str) -> None:
    """Put captions, glued numbers and LaTeX tables in the forms that MyST-NB reads."""
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if builder == "latex" and "hide-input" in cell.metadata.get("tags", []):
            cell.metadata["tags"] = ["remove-input"]  # paper cannot fold code
        if "caption" in cell.metadata:
            figure, image = {"caption": cell.metadata["caption"]}, {"alt": cell.metadata["alt"]}
            cell.metadata["mystnb"] = {"figure": figure, "image": image}
        if "solution" in cell.metadata.get("tags", []):
            cell.metadata["mystnb"] = {"code_prompt_show": "Show the solution in code"}
        for forms in (output.get("data", {}) for output in cell.get("outputs", [])):
            if GLUED_TEXT in forms:  # glue evaluates it, and would read 1,050 as a pair
                forms[GLUED_TEXT] = repr(forms[GLUED_TEXT])
            if "text/latex" in forms:  # it would be set as mathematics
                forms["text/markdown"] = f"```{{raw}} latex\n{forms.pop('text/latex')}\n```"
    nbformat.write(notebook, path)

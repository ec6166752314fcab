"""The built book: its buttons, and its pages in a real browser."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml
from playwright.sync_api import sync_playwright

from anchorbook.build.buttons import DOWNLOADS

_SHAPE = "image => image.naturalWidth / image.naturalHeight"
PHONE = {"width": 375, "height": 700}


@pytest.fixture(scope="module")
def built(root, tmp_path_factory):
    """The workflow's own step is run, but it executes one chapter in place of all."""
    folder = tmp_path_factory.mktemp("book")
    steps = yaml.safe_load((root / ".github/workflows/book.yml").read_text())["jobs"]["build"][
        "steps"
    ]
    (step,) = (step for step in steps if step.get("run") == "make book")
    github = {
        "server_url": "https://github.com",
        "repository": "example/book",
        "event.repository.default_branch": "trunk",
    }
    variables = {
        name: re.sub(r"\$\{\{ github\.(\S+) \}\}", lambda found: github[found[1]], value)
        for name, value in step["env"].items()
    }
    shutil.copytree(root / "chapters", folder / "chapters")
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(root / name, folder)
    book = [sys.executable, "-m", "anchorbook.build.commands"]
    for command in (["build", "claims"], ["downloads"]):  # Binder runs the second
        subprocess.run([*book, *command], cwd=folder, env=os.environ | variables, check=True)
    return folder


@pytest.fixture(scope="module")
def browser():
    names = "chromium", "chromium-browser", "google-chrome"
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        missing = pytest.fail if os.environ.get("ANCHORWARE_REQUIRE_BROWSER") else pytest.skip
        missing("This needs Chromium or Google Chrome.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


def visit(browser, path, **options):
    """A first visit, with no network. Returns the page, and the errors that it logs."""
    page, errors = browser.new_page(offline=True, **options), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.goto(path.as_uri())
    page.evaluate("window.MathJax?.startup?.promise.then(() => null)")
    return page, errors


def test_no_page_logs_an_error(browser, built):
    html = built / "_build/html"
    pages = [*html.glob("chapters/**/*.html"), html / "search.html", html / "genindex.html"]
    assert len(pages) > 30
    logged = {}
    for path in pages:
        page, logged[path.name] = visit(browser, path)
        page.close()
    assert {name: errors for name, errors in logged.items() if errors} == {}


def test_the_errors_of_a_broken_page_are_noticed(browser, tmp_path):
    path = tmp_path / "broken.html"
    path.write_text('<img src="gone.png"><script>console.error("a"); undefinedName</script>')
    assert len(visit(browser, path)[1]) == 3


@pytest.mark.parametrize("chapter", ["intro", "cover"])
def test_on_a_phone_a_figure_says_that_it_enlarges_and_is_not_stretched(browser, built, chapter):
    page, _ = visit(browser, built / f"_build/html/chapters/{chapter}.html", viewport=PHONE)
    button = page.locator("button.enlarge").first
    assert "Tap" in button.evaluate("button => getComputedStyle(button, '::after').content")
    box, natural = button.locator("img").bounding_box(), button.locator("img").evaluate(_SHAPE)
    assert box["width"] / box["height"] == pytest.approx(natural, rel=0.02)
    button.click()
    shown, pixels = page.locator("dialog.enlarged img").evaluate(
        "image => image.decode().then(() => [image.width, image.naturalWidth])"
    )
    assert 2 * PHONE["width"] < shown <= pixels


def test_the_workflows_build_has_buttons_that_lead_to_real_files(root, built):
    repository, binder = (
        "https://github.com/example/book",
        "https://mybinder.org/v2/gh/example/book",
    )
    for source in [
        *root.glob("chapters/*.py"),
        root / "chapters/start.md",
        *root.glob("chapters/reference/*.md"),
    ]:
        path = source.relative_to(root)
        html = (built / "_build/html" / path).with_suffix(".html").read_text(encoding="utf-8")
        links = set(re.findall(r'href="([^"]+)"', html))
        assert {repository, f"{repository}/edit/trunk/{path.as_posix()}"} <= links, path
        launched = [link for link in links if link.startswith(binder)]
        if source.suffix == ".py":
            notebook = f"{DOWNLOADS}/{source.stem}.ipynb"
            assert launched == [f"{binder}/trunk?urlpath=lab/tree/{notebook}"]
            assert (built / notebook).is_file()
        else:
            assert launched == []

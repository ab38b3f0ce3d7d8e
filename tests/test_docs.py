"""The examples in the manual and in the docstrings run, and the manual's links lead somewhere."""

import doctest
import importlib
import re
from pathlib import Path

import pytest
from modules import import_file

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
PACKAGES = ["kernels", "ad", "model", "experiments"]
MODULES_WITH_EXAMPLES = [
    ".".join(["undertow", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(".__init__")
    for package in PACKAGES
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def prose(page):
    """The text of a page without its blocks of code."""
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def links(page):
    """The file and the anchor, which may be empty, of each link to something in the repository."""
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """The anchors that GitHub and MyST make from a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def with_marks(page):
    needs_a_bridge = re.search("^import (jax|torch)", page.read_text("utf-8"), re.MULTILINE)
    return pytest.param(page, id=page.stem, marks=[pytest.mark.bridges] if needs_a_bridge else [])


@pytest.mark.parametrize(
    "page", [with_marks(p) for p in PAGES if "```python" in p.read_text("utf-8")]
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    assert "assert " in code
    (script := tmp_path / f"example_{page.stem.replace('-', '_')}.py").write_text(code, "utf-8")
    import_file(script)


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_docstring_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    # The examples start with no globals, so each must import what a reader would have to.
    for test in doctest.DocTestFinder().find(importlib.import_module(name), globs={}):
        runner.run(test)
    assert runner.tries and not runner.failures


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in links(page):
            assert file.exists(), f"{page.name} links to {file}"
            assert not anchor or anchor in anchors(file), f"{page.name} links to {file}#{anchor}"


def test_every_page_and_image_is_linked():
    assert {file for file, _ in links(DOCS / "index.md")} >= set(DOCS.glob("*/*.md"))
    assert {file for page in PAGES for file, _ in links(page)} >= set(DOCS.glob("images/*"))


def test_source_paths_exist():
    tops = "|".join([*PACKAGES, "tests", "benchmarks", "docs"])
    for page in PAGES:
        for path in re.findall(rf"`((?:{tops})/[\w./-]*)`", prose(page)):
            assert (ROOT / path).exists(), f"{page.name} names {path}"

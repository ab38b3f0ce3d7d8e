"""The Sphinx configuration of the manual, which `make docs` builds into `build/docs`.

The pages are plain Markdown, with no Sphinx directives, so that they also read well on GitHub. This
file adds the rest at build time: the navigation, taken from the links in `index.md`, and a page of
API reference for every public name.
"""

import functools
import importlib
import importlib.metadata
import inspect
import re
from pathlib import Path

project = "Undertow"
release = importlib.metadata.version("undertow")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxcontrib.mermaid"]
default_role = "code"
html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False

myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["mermaid"]
myst_heading_anchors = 3

# The docstrings give each argument's type in words.
autodoc_typehints = "none"
autodoc_preserve_defaults = True
add_module_names = False
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False

DOCS = Path(__file__).parent
GENERATED = DOCS / "reference" / "generated"
MODULES = [
    "undertow.kernels",
    "undertow.ad",
    "undertow.model",
    "undertow.model.operators",
    "undertow.experiments",
    "undertow.experiments.plots",
    "undertow.experiments.datasets",
]
PROPERTIES = (property, functools.cached_property)
# Every other member of `Array` is internal, in its subclasses too.
PUBLIC_ARRAY_MEMBERS = """T all any astype copy dtype halo item local max mean min ndim ravel
reshape shape size sum to_numpy transpose""".split()


def public_names(module):
    """Return the names in a module's `__all__`, or else its own functions and its data credits."""
    if hasattr(module, "__all__"):
        return [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]
    return [
        name
        for name, value in vars(module).items()
        if not name.startswith("_")
        and (getattr(value, "__module__", None) == module.__name__ or name.endswith("_CREDIT"))
    ]


def public_members(cls):
    """Return the public methods and properties that a class defines or inherits from Undertow."""
    from undertow.kernels import Array

    names = {
        name
        for base in cls.__mro__
        if base.__module__.startswith("undertow.")
        for name, member in vars(base).items()
        if not name.startswith("_")
        and (inspect.isroutine(member) or isinstance(member, PROPERTIES))
        and name not in getattr(cls, "__dataclass_fields__", ())
    }
    if issubclass(cls, Array):
        names -= set(dir(Array)) - set(PUBLIC_ARRAY_MEMBERS)
    return sorted(names)


def heading(title):
    """Return the reStructuredText of a page's title."""
    return f"{title}\n{'=' * len(title)}\n\n"


def object_page(module, name):
    """Return the reStructuredText of the page for one public name."""
    value = getattr(module, name)
    text = heading(name) + f"``from {module.__name__} import {name}``\n\n"
    text += f".. currentmodule:: {module.__name__}\n\n"
    if inspect.isclass(value):
        text += f".. autoclass:: {name}\n"
        # Autodoc's option for inherited members would list every one, including the internal ones.
        for member in public_members(value):
            kind = "property" if isinstance(getattr(value, member), PROPERTIES) else "method"
            text += f"\n   .. auto{kind}:: {member}\n"
        return text
    if callable(value):
        return text + f".. autofunction:: {name}\n"
    text += f".. py:data:: {name}\n   :value: {value!r}\n\n"
    return text + "".join(f"   {line}\n" for line in constant_doc(module, name))


def constant_doc(module, name):
    """Return the lines that document a constant, from the file in the package that assigns it."""
    from sphinx.pycode import ModuleAnalyzer

    source = Path(module.__file__)
    for file in sorted(source.parent.rglob("*.py")) if hasattr(module, "__path__") else [source]:
        if re.search(rf"^{name}\b", text := file.read_text("utf-8"), re.MULTILINE):
            docs = ModuleAnalyzer.for_string(text, module.__name__).find_attr_docs()
            if ("", name) in docs:
                return docs["", name]
    return []


def generate_api_reference(app):
    """Write a page for each public module and name, and delete those of names that are gone."""
    pages = {}
    for module in map(importlib.import_module, MODULES):
        names = public_names(module)
        stems = [f"{module.__name__}.{name}" for name in names]
        pages |= {stem: object_page(module, name) for stem, name in zip(stems, names, strict=True)}
        pages[module.__name__] = (
            heading(module.__name__)
            + f".. automodule:: {module.__name__}\n\n"
            + ".. toctree::\n   :titlesonly:\n\n"
            + "".join(f"   {stem}\n" for stem in stems)
        )
    GENERATED.mkdir(exist_ok=True)
    for file in GENERATED.glob("*.rst"):
        if file.stem not in pages:
            file.unlink()
    for stem, text in pages.items():
        file = GENERATED / f"{stem}.rst"
        if not file.exists() or file.read_text("utf-8") != text:
            file.write_text(text, "utf-8")


def toctree(entries, *options):
    """Return a MyST table of contents."""
    return "\n".join(["", "```{toctree}", *options, "", *entries, "```", ""])


def add_navigation(app, docname, source):
    """Append the tables of contents: one for each section of the index, and one for the API."""
    if docname == "index":
        for section in source[0].split("\n## ")[1:]:
            caption = section.partition("\n")[0]
            pages = re.findall(r"^\| \[.*?\]\((.+?)\.md\)", section, re.MULTILINE)
            source[0] += toctree(pages, ":hidden:", f":caption: {caption}")
    elif docname == "reference/api":
        source[0] += toctree([f"generated/{name}" for name in MODULES], ":maxdepth: 1")


def unlink_plain_words(app, doctree):
    """Keep a word in a type, such as "function", from linking to an attribute of the same name."""
    from sphinx.addnodes import pending_xref

    for node in list(doctree.findall(pending_xref)):
        is_a_type = node.get("refdomain") == "py" and node["reftype"] == "class"
        if is_a_type and node["reftarget"].islower():
            node.replace_self(node.children)


def setup(app):
    """Connect this file's hooks to the build."""
    app.connect("builder-inited", generate_api_reference)
    app.connect("source-read", add_navigation)
    app.connect("doctree-read", unlink_plain_words)

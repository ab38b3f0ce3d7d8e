"""Write one self-contained HTML page about some results.

The page is built as a tree of elements, so the library escapes all text that comes from users.
"""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement, tostring

from . import tables
from .picture import Picture

if TYPE_CHECKING:
    import xarray as xr

REPORT = "report.html"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1f24; background: white;
       max-width: 76rem; margin: 0 auto; padding: 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.7rem; line-height: 1.2; margin: 0.5rem 0 }
h2 { font-size: 1.25rem; margin: 2rem 0 0.5rem; border-bottom: 1px solid #d0d5da }
h3 { font-size: 1rem; margin: 1.25rem 0 0.25rem }
p, ul { max-width: 48rem; margin: 0.5rem 0 }
.question { font-size: 1.15rem }
.warning { background: #fff4dc; border-left: 4px solid #b96a00; padding: 0.5rem 0.75rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-size: 0.9rem; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: 0.2rem min(2vw, 1.2rem) 0.2rem 0;
         border-bottom: 1px solid #e4e7ea; overflow-wrap: break-word }
.figures { display: grid; gap: 2rem; align-items: start; margin-top: 1rem;
           grid-template-columns: repeat(auto-fill, minmax(min(100%, 22rem), 1fr)) }
figure { margin: 0 }
img { width: 100%; display: block }
figcaption, footer { font-size: 0.85rem; color: #4d555e }
footer { margin-top: 2rem }
"""


def _add(parent: Element, tag: str, text: object = "", style: str = "") -> Element:
    element = SubElement(parent, tag, {"class": style} if style else {})
    element.text = str(text)
    return element


def _add_table(parent: Element, table: tables.Table) -> None:
    _add(parent, "h3", table.title)
    if table.note:
        _add(parent, "p", table.note)
    if table.rows:
        element = _add(_add(parent, "div", style="scroll"), "table")
        for tag, cells in [("th", table.headings), *(("td", row) for row in table.rows)]:
            row = _add(element, "tr")
            for cell in cells:
                _add(row, tag, cell)


def _add_figures(parent: Element, pictures: Mapping[str, Picture]) -> None:
    gallery = _add(parent, "div", style="figures")
    for name, picture in pictures.items():
        figure, kind = _add(gallery, "figure"), "gif" if picture.is_animation else "png"
        try:
            source = f"data:image/{kind};base64,{base64.b64encode(picture.image()).decode()}"
        except Exception as error:  # the rest of the page is still worth having
            _add(figure, "p", f"{name} could not be drawn: {error}", "warning")
            continue
        SubElement(figure, "img", src=source, alt=picture.caption)
        _add(_add(figure, "figcaption", f"{picture.caption}. "), "code", name)


def report(
    results: Sequence[tuple[str, xr.Dataset, Mapping[str, Picture]]],
    name: str,
    run_settings: Mapping[str, object],
) -> str:
    """Return the page for some results, each with its file's name and its pictures.

    `name` is the title if the results have none, and `run_settings` are those of an output file.
    """
    titles = [result.attrs["title"] for _, result, _ in results if "days" in result.attrs]
    page = Element("html", lang="en")
    head, body, title = _add(page, "head"), _add(page, "body"), titles[0] if titles else name
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    _add(head, "title", title)
    _add(head, "style", _STYLE)
    _add(body, "h1", title)
    for file, result, pictures in results:
        summary, section = tables.summarise(result, run_settings), _add(body, "section")
        _add(section, "h2", f"{summary.heading} ({file})")
        _add(section, "p", summary.question, "question")
        if summary.answer:
            _add(section, "p", summary.answer)
        for message in summary.warnings:
            _add(section, "p", f"Warning: {message}", "warning")
        for table in summary.findings:
            _add_table(section, table)
        _add(section, "h3", "Figures")
        _add_figures(section, pictures)
        for table in summary.settings:
            _add_table(section, table)
    credits = {r.attrs[key]: None for _, r, _ in results for key in ("credit",) if key in r.attrs}
    _add(body, "footer", " ".join(f"Data: {credit}." for credit in credits))
    return "<!DOCTYPE html>\n" + tostring(page, "unicode", method="html")

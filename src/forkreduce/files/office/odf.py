"""OpenDocument text and spreadsheets."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from ...types.errors import ForkReduceError
from ..content import Attachment, Content, Paragraph
from ..markup import lowered, raised, struck
from .package import Package, attribute, tag_of
from .text import COMMENTS, EMBEDDED_OBJECT, HIDDEN_TEXT, TRACKED_CHANGES, converted, name_only_sheet

Styles = dict[str, list[Element]]
"""The groups of properties that each style sets itself."""


def read_odf(data: bytes) -> Content:
    package = Package(data)
    manifest = "META-INF/manifest.xml"
    if manifest in package.names and b"encryption-data" in package.read(manifest):
        raise ForkReduceError("It is encrypted. Save a copy without the password.", code="encrypted_file")
    parts = [package.xml(name) for name in ("styles.xml", "content.xml") if name in package.names]
    styles = {attribute(style, "name"): list(style) for part in parts for style in part.iterfind("*/{*}style")}
    body = package.xml("content.xml").findall("{*}body/*")[0]
    is_text = tag_of(body) == "text"
    if is_text:
        for margin in parts[0].iterfind(".//{*}master-page/*"):
            if attribute(margin, "display") != "false":
                body.extend(margin)
    notes: set[str] = set()
    _keep_what_shows(body, styles, notes)

    content = converted(package.packed(), "odt" if is_text else "ods")
    content.notes += sorted(notes)
    if not is_text:
        _add_shapes(body, package, content)
    if not is_text and len(sheets := body.findall("{*}table")) == 1:
        name_only_sheet(content, attribute(sheets[0], "name"))
    if any(attribute(column, "visibility") == "collapse" for column in body.iterfind(".//{*}table-column")):
        content.notes.append("Hidden columns were read with the rest.")
    if body.find(".//{*}object") is not None or body.find(".//{*}object-ole") is not None:
        content.unread_parts.append(EMBEDDED_OBJECT)
    return content


def _add_shapes(sheets: Element, package: Package, content: Content) -> None:
    """anydoc passes over the pictures and text boxes that float on a sheet."""
    lines = ("".join(line.itertext()) for line in sheets.iterfind("*/{*}shapes//{*}p"))
    content.paragraphs += map(Paragraph, lines)
    known = {attachment.data for attachment in content.attachments}
    for frame in sheets.iterfind(".//{*}image/.."):
        part = attribute(frame[0], "href")  # any further image is a stand-in for the first
        if part in package.names and (picture := package.read(part)) not in known:
            known.add(picture)
            name = f"picture {len(content.attachments) + 1}{PurePosixPath(part).suffix}"
            content.attachments.append(Attachment(name, picture, is_inline=True))


def _keep_what_shows(parent: Element, styles: Styles, notes: set[str]) -> None:
    for element in parent:
        style = styles.get(attribute(element, "style-name"), [])
        if note := _why_unseen(element, style):
            notes.add(note)
            tail = element.tail
            element.clear()
            element.tag, element.tail = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}span", tail
        elif element.text and (script := _script(style)):
            element.text = script(element.text)
        elif tag_of(element) == "table-cell" and _is_struck(style):
            _strike_cell(element)
        _keep_what_shows(element, styles, notes)


def _is_struck(style: list[Element]) -> bool:
    return any(attribute(group, "text-line-through-style") not in ("", "none") for group in style)


def _strike_cell(cell: Element) -> None:
    for paragraph in cell.findall("{*}p"):
        paragraph.text, paragraph[:] = struck("".join(paragraph.itertext())), []


def _why_unseen(element: Element, style: list[Element]) -> str:
    tag = tag_of(element)
    if tag == "annotation":
        return COMMENTS
    if tag == "tracked-changes" and len(element):
        return TRACKED_CHANGES
    if tag == "table-row" and attribute(element, "visibility") in ("collapse", "filter"):
        return "Hidden rows were left out."
    if tag == "table" and any(attribute(group, "display") == "false" for group in style):
        return f"The hidden sheet {attribute(element, 'name')} was left out."
    is_hidden = any(attribute(each, "display") == "none" for each in [element, *style])
    return HIDDEN_TEXT if is_hidden and tag in ("span", "p", "h", "section") else ""


def _script(style: list[Element]) -> Callable[[str], str] | None:
    """A position is "super", "sub" or a percentage."""
    position = "".join(attribute(group, "text-position") for group in style)
    if not position or position.startswith("0"):
        return None
    return lowered if position.startswith(("sub", "-")) else raised

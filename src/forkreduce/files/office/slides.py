"""PowerPoint files. A slide is a page."""

from __future__ import annotations

import re
from dataclasses import replace
from xml.etree.ElementTree import Element, fromstring

from ..content import Content, Paragraph
from ..markup import integer, lowered, raised
from .package import Package, shown_text
from .text import COMMENTS, HIDDEN_TEXT, converted

# anydoc does not say where a slide starts, so each is given a first title that does.
_MARK = "\ue000slide "
_MARKER = """<p:sp xmlns:p="http://schemas.openxmlformats.org/presentationml/2006/main"
xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main"><p:nvSpPr><p:cNvPr id="0" name=""/><p:cNvSpPr/>
<p:nvPr><p:ph type="title"/></p:nvPr></p:nvSpPr><p:spPr/><p:txBody><a:p><a:r><a:t>{}</a:t></a:r></a:p></p:txBody>
</p:sp>"""
_TRUE, _FALSE = ("1", "true"), ("0", "false")


def read_pptx(data: bytes) -> Content:
    package = Package(data)
    slides = [part for _, part in package.listed(package.linked("", "officeDocument")[0], "sldId")]
    notes = []
    hidden = set()
    first_slides: dict[bytes, int] = {}  # by a picture's bytes
    for number, part in enumerate(slides, 1):
        slide = package.xml(part)
        if slide.get("show") in _FALSE:
            slide.findall(".//{*}spTree")[0].clear()
            hidden.add(number)
            notes.append(f"The hidden slide {number} was left out.")
        if package.linked(part, "comments"):
            notes.append(COMMENTS)
        for picture in package.linked(part, "image"):
            first_slides.setdefault(package.read(picture), number)
        notes += _keep_what_shows(slide)
        slide.findall(".//{*}spTree")[0].insert(0, fromstring(_MARKER.format(f"{_MARK}{number}")))

    content = converted(package.packed(), "pptx")
    content.paragraphs = [paragraph for paragraph in _paged(content.paragraphs) if paragraph.page not in hidden]
    for index, attachment in enumerate(content.attachments):
        if isinstance(attachment.data, bytes) and attachment.data in first_slides:
            name = f"slide {first_slides[attachment.data]}, {attachment.name}"
            content.attachments[index] = replace(attachment, name=name)
    content.notes += dict.fromkeys(notes)
    return content


def _keep_what_shows(slide: Element) -> list[str]:
    notes = []
    for shape in slide.iterfind(".//{*}cNvPr/../.."):
        if shape.findall("*/{*}cNvPr")[0].get("hidden") in _TRUE and shown_text(shape):
            shape.clear()
            notes.append(HIDDEN_TEXT)
    for run in slide.iterfind(".//{*}r"):
        look, text = run.find("{*}rPr"), run.find("{*}t")
        if look is not None and text is not None and (height := integer(look.get("baseline"), 0)):
            script = raised if height > 0 else lowered
            text.text = script(text.text or "")
    return notes


def _paged(paragraphs: list[Paragraph]) -> list[Paragraph]:
    paged = []
    page = None
    for paragraph in paragraphs:
        if mark := re.search(rf"{_MARK}(\d+)", paragraph.text):
            page = int(mark[1])
        else:
            paged.append(replace(paragraph, page=page))
    return paged

"""What a Word file holds beside its text: pictures, charts, diagrams and other files."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from .. import ocr
from ..content import Attachment, Content
from ..markup import integer, is_page_sized, may_hold_text
from .package import UNSEEN, Package

_UNITS_IN_A_POINT = 12700
_POINTS = {"pt": 1, "in": 72}
_DRAWN = {"chart": "A chart", "relIds": "A SmartArt diagram"}


def add_embedded(content: Content, package: Package) -> None:
    """Hand over as attachments what another reader may read, and list the rest as unread."""
    collector = _Collector(content, package)
    for name in (package.main_name, *package.names("footnotes"), *package.names("endnotes")):
        collector.collect(name)
    for what, count in collector.unread.items():
        more = f" Nor were {count - 1} more." if count > 2 else " Nor was another." * (count - 1)
        content.unread_parts.append(f"{what} was not read.{more}")


def is_behind_text(element: Element) -> bool:
    return element.get("behindDoc") in ("1", "true") or "z-index:-" in element.get("style", "")


class _Collector:
    def __init__(self, content: Content, package: Package) -> None:
        self._content = content
        self._package = package
        self._targets: dict[str, str] = {}
        self._attached: set[str] = set()
        self._pictures = 0
        self._breaks: Counter[str] = Counter()
        self.unread: Counter[str] = Counter()

    def collect(self, part: str) -> None:
        self._targets = {link.id: link.target for link in self._package.links(part) if link.target in self._package}
        for element in _elements(self._package.xml(part)):
            if element.tag == "lastRenderedPageBreak" or (element.tag == "br" and element.get("type") == "page"):
                self._breaks[element.tag] += 1
            elif element.tag in _DRAWN:
                self.unread[_DRAWN[element.tag]] += 1
            elif element.tag in ("altChunk", "subDoc"):
                self._file(element, "Text inserted from another file")
            elif element.tag == "object":
                for inner in element.iter():
                    if inner.tag in ("OLEObject", "objectEmbed", "objectLink"):
                        program = inner.get("ProgID") or inner.get("progId") or "unknown"
                        self._file(inner, f"An embedded object of the type {program:.40}")
            elif element.tag in ("inline", "anchor", "shape"):
                self._picture(element)

    def _file(self, element: Element, what: str) -> None:
        target = self._targets.get(element.get("id", ""))
        if target is None or target.endswith(".bin"):
            self.unread[what] += 1
        elif target not in self._attached:
            self._attach(posixpath.basename(target), target)

    def _picture(self, frame: Element) -> None:
        """A picture behind the text is a letterhead or a watermark, and does not count."""
        size = _picture_size(frame)
        if is_behind_text(frame) or not (may_hold_text(*size) or is_page_sized(*size)):
            return
        images = [*frame.iter("blip"), *frame.iterfind("imagedata")]
        targets = [self._targets.get(image.get("embed") or image.get("id", ""), "") for image in images]
        if is_page_sized(*size) and not (any(targets) and ocr.is_installed()):
            # Word stores no page numbers, so they are estimated from the breaks that were typed, or that it last drew.
            pages = self._content.unread_pages
            pages.append(max([0, *self._breaks.values(), *pages[-1:]]) + 1)
            return
        for target in targets:
            if not target:
                self.unread["A picture that is linked, and not stored in the file,"] += 1
            elif target not in self._attached:
                self._pictures += 1
                self._attach(f"picture {self._pictures}{posixpath.splitext(target)[1]}", target, is_inline=True)

    def _attach(self, name: str, target: str, *, is_inline: bool = False) -> None:
        self._attached.add(target)
        self._content.attachments.append(Attachment(name, self._package.file(target), is_inline))


def _elements(parent: Element) -> Iterator[Element]:
    """All that is shown, except the picture that stands in for an embedded object."""
    # The form for old versions of Word shows a new kind of chart as a mere apology.
    children = parent[:1] if parent.tag == "AlternateContent" else parent
    for child in children:
        if child.tag not in UNSEEN and not (child.tag == "tr" and child.find("trPr/del") is not None):
            yield child
            if child.tag != "object":
                yield from _elements(child)


def _picture_size(frame: Element) -> tuple[float, float]:
    """In points. A frame that holds no picture has no size."""
    if frame.find("imagedata") is not None:  # the form in files that began as .doc
        sides = re.findall(r"(?<![\w-])(width|height):(\d+(?:\.\d+)?)(pt|in)", frame.get("style", ""))
        lengths = {name: float(number) * _POINTS[unit] for name, number, unit in sides}
        return lengths.get("width", 0), lengths.get("height", 0)
    extent = frame.find("extent")
    if extent is None or frame.find(".//pic") is None:
        return 0, 0
    return integer(extent.get("cx"), 0) / _UNITS_IN_A_POINT, integer(extent.get("cy"), 0) / _UNITS_IN_A_POINT

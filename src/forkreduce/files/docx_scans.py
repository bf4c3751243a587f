"""Find the pages of a Word file that a picture fills, as a pasted scan of a schedule does."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from .markup import integer

PAGE_TAGS = {"br", "lastRenderedPageBreak", "inline", "anchor", "shape"}

_UNITS_IN_A_POINT = 12700
_POINTS = {"pt": 1, "in": 72}
# Two fifths of an A4 page, in square points. A photograph or chart across the text's width is smaller.
_PAGE_SIZED = 0.4 * 595 * 842


def pictured_pages(elements: Iterable[Element]) -> list[int]:
    """Word stores no page numbers, so they are estimated from the breaks that were typed, or that it last drew."""
    breaks: Counter[str] = Counter()
    pages: list[int] = []
    for element in elements:
        if element.tag == "lastRenderedPageBreak" or (element.tag == "br" and element.get("type") == "page"):
            breaks[element.tag] += 1
        elif _picture_area(element) > _PAGE_SIZED:
            pages.append(max([0, *breaks.values(), *pages[-1:]]) + 1)
    return pages


def _picture_area(element: Element) -> float:
    """A picture behind the text is a letterhead or a watermark, and does not count."""
    if element.find("imagedata") is not None:  # the form in files that began as .doc
        style = element.get("style", "")
        sides = re.findall(r"(?<![\w-])(?:width|height):(\d+(?:\.\d+)?)(pt|in)", style)
        lengths = [float(number) * _POINTS[unit] for number, unit in sides]
        return lengths[0] * lengths[1] if len(lengths) == 2 and "z-index:-" not in style else 0
    extent = element.find("extent")
    if extent is None or element.find(".//pic") is None or element.get("behindDoc") in ("1", "true"):
        return 0
    return integer(extent.get("cx"), 0) * integer(extent.get("cy"), 0) / _UNITS_IN_A_POINT**2

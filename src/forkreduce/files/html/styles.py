"""The little of CSS that changes what a page's text says."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from ..markup import is_same_colour, lowered, raised, struck
from ..symbols import in_font
from .css import Style, colour, pixels, side, style_of

_SHIFTS = {"sup": raised, "super": raised, "sub": lowered}
# Filings raise a footnote mark by moving it up. A smaller move only aligns text.
_LIFT = re.compile(r"-(?:[2-9][\d.]*p[tx]|0?\.[3-9]\d*em)")
_NO_AREA = re.compile(r"rect\((?:[01](?:px)?[ ,]*){4}\)|inset\((?:50|100)%\)|scale[xy]?\(0(?:, ?0)?\)|circle\(0\w*\)")
_OFF_SCREEN_PIXELS = 999
_SPACE_PIXELS = 3
_GAP = "\0"  # The parser lets none into the page's own text.
_NEEDLESS_GAP = re.compile(r"(?<=[(\[“‘$€£¥/-])\0+|\0+(?=[,.;:!?](?!\d)|[)\]”’%/])")


def is_removed(node: LexborNode) -> bool:
    """Whether the element is out of sight with all that it holds, whatever their own styles say."""
    style = style_of(node)
    if style.get("display") == "none" or ("hidden" in node.attrs and "display" not in style):
        return True
    if not style or "animation" in style or "animation-name" in style:  # Such text fades or slides in.
        return False
    is_clear = re.fullmatch(r"0*\.?0+%?|0?\.0[0-4]\d*", style.get("opacity", ""))
    return bool(is_clear) or _has_no_area(node, style) or _is_off_screen(style)


def _has_no_area(node: LexborNode, style: Style) -> bool:
    if any(_NO_AREA.search(style.get(name, "")) for name in ("clip", "clip-path", "transform")):
        return True
    if side(style, "padding", "bottom") or side(style, "padding", "top"):
        return False
    for length, axis in (("width", "x"), ("max-width", "x"), ("height", "y"), ("max-height", "y")):
        size = pixels(style.get(length, ""))
        overflow = style.get(f"overflow-{axis}", style.get("overflow"))
        if size is not None and size <= 1 and overflow in ("hidden", "clip"):
            # What is fixed to the screen is not cut off by the box that holds it.
            inner = (each for child in node.iter() for each in child.css("[style*=fixed]"))
            return not any(style_of(each).get("position") == "fixed" for each in inner)
    return False


def _is_off_screen(style: Style) -> bool:
    shifts = [style.get("text-indent", ""), *re.findall(r"-[\d.]+[a-z]+", style.get("transform", ""))]
    if style.get("position") in ("absolute", "fixed", "relative"):
        shifts += [style.get(name, "") for name in ("left", "top", "right")]
    distances = [side(style, "margin", "left"), side(style, "margin", "top"), *(pixels(each) or 0 for each in shifts)]
    return min(distances) <= -_OFF_SCREEN_PIXELS


def gaps(node: LexborNode) -> tuple[str, str]:
    """Marks for the space that an inline element's box puts before and after its text."""
    style = style_of(node)
    is_box = style.get("display", "").startswith("inline-") or style.get("float") in ("left", "right")
    has_width = (pixels(style.get("width") or style.get("min-width", "")) or 0) >= _SPACE_PIXELS
    if (is_box and has_width) or style.get("position") == "absolute":
        return _GAP, _GAP
    if node.parent and style_of(node.parent).get("display", "").endswith(("flex", "grid")):
        return _GAP, _GAP
    return _gap(style, "left"), _gap(style, "right")


def spaced(text: str) -> str:
    """The text with a space for each gap, except beside punctuation that takes none."""
    return _NEEDLESS_GAP.sub("", text).replace(_GAP, " ")


def _gap(style: Style, edge: str) -> str:
    return _GAP if side(style, "padding", edge) + side(style, "margin", edge) >= _SPACE_PIXELS else ""


class Look(NamedTuple):
    """What text takes on from the elements around it."""

    preformatted: bool = False
    font: str = ""
    shift: Callable[[str], str] = str
    is_struck: bool = False
    is_invisible: bool = False
    is_tiny: bool = False
    ink: str = "000000"
    paper: str = "ffffff"
    """Both colours are empty where they cannot be known, as over a picture."""
    has_pictures: bool = False

    def inside(self, node: LexborNode) -> Look:
        tag, style = node.tag or "", style_of(node)
        font = style.get("font-family") or node.attrs.get("face") or self.font
        decoration = style.get("text-decoration-line") or style.get("text-decoration", "")
        shift = _SHIFTS.get(tag) or _SHIFTS.get(style.get("vertical-align", "")) or self.shift
        if tag in ("span", "font") and style.get("position") == "relative" and _LIFT.match(style.get("top", "")):
            shift = raised
        return Look(
            self.preformatted or tag == "pre",
            font.partition(",")[0].strip("\"' ").title(),
            shift,
            self.is_struck or tag in ("s", "strike") or "line-through" in decoration,
            {"hidden": True, "collapse": True, "visible": False}.get(style.get("visibility", ""), self.is_invisible),
            self._is_tiny(style),
            self._ink(node, style),
            self._paper(node, style),
            self.has_pictures,
        )

    def _is_tiny(self, style: Style) -> bool:
        stated = style.get("font-size") or next(
            iter(re.findall(r"(?<!\S)(?:0|[\d.]+[a-z%]+)(?![\w.])", style.get("font", ""))), ""
        )
        is_relative = re.fullmatch(r"[\d.]+(?:em|%)|inherit|smaller|larger|", stated)
        if is_relative and self.is_tiny:
            return True
        size = pixels(stated)
        return size is not None and size <= 1

    def _ink(self, node: LexborNode, style: Style) -> str:
        stated = style.get("color") or node.attrs.get("text" if node.tag == "body" else "color")
        if "text-shadow" in style or (node.tag == "a" and "href" in node.attrs and not stated):
            return ""
        return colour(stated) if stated and stated not in ("inherit", "currentcolor") else self.ink

    def _paper(self, node: LexborNode, style: Style) -> str:
        may_lie_on_a_picture = self.has_pictures and style.get("position") in ("absolute", "fixed")
        if style.get("background-image", "none") != "none" or "background" in node.attrs:
            return ""
        stated = style.get("background-color") or style.get("background") or node.attrs.get("bgcolor") or "none"
        if stated in ("none", "inherit", "initial", "unset") or colour(stated) == "transparent":
            return "" if may_lie_on_a_picture else self.paper
        return colour(stated)

    @property
    def blends_in(self) -> bool:
        return is_same_colour(self.ink, self.paper) or (self.ink == "transparent" and bool(self.paper))

    @property
    def is_hidden(self) -> bool:
        return self.is_invisible or self.is_tiny or self.blends_in

    def written(self, text: str) -> str:
        text = self.shift(in_font(self.font, text if self.preformatted else re.sub(r"[ \t\r\n\f]+", " ", text)))
        return struck(text) if self.is_struck else text

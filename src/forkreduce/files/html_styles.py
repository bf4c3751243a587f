"""The little of CSS that changes what a page's text says."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from .markup import lowered, raised, struck
from .symbols import in_font

Style = dict[str, str]

_DECLARATION = re.compile(r"(?<![\w-])([\w-]+)\s*:\s*([^;!]*[^;!\s])")
_COMMENT_OR_AT_RULE = re.compile(r"/\*.*?\*/|<!--|-->|@[^{};]*(?:;|\{(?:[^{}]|\{[^{}]*\})*\})", re.DOTALL)
# What a sheet hides is left in: it is often a tab or a folded section that the reader can open.
_READ_FROM_SHEETS = re.compile(
    r"text-decoration.*line-through|vertical-align:su|font-family:.?(?:symbol|wingdings)|list-style"
)
_SHIFTS = {"sup": raised, "super": raised, "sub": lowered}
# Filings raise a footnote mark by moving it up. A smaller move only aligns text.
_LIFT = re.compile(r"-(?:[2-9][\d.]*p[tx]|0?\.[3-9]\d*em)")


def inline_sheets(page: LexborHTMLParser) -> None:
    """Copy the rules of `<style>` elements into `style` attributes. Later rules win, however specific."""
    sheet = _COMMENT_OR_AT_RULE.sub("", "\n".join(style.text() for style in page.css("style")))
    for rule in reversed(sheet.split("}")):
        selector, _, body = rule.partition("{")
        wanted = "".join(filter(_READ_FROM_SHEETS.match, (f"{name}:{text};" for name, text in _parsed(body).items())))
        with suppress(SelectolaxError):  # a browser also passes over a selector that it does not know
            for node in page.css(selector) if wanted else ():
                node.attrs["style"] = wanted + (node.attrs.get("style") or "")


def style_of(node: LexborNode) -> Style:
    return _parsed(node.attrs.get("style") or "")


def _parsed(declarations: str) -> Style:
    return dict(_DECLARATION.findall(declarations.lower()))


class Look(NamedTuple):
    """What text takes on from the elements around it."""

    preformatted: bool = False
    font: str = ""
    shift: Callable[[str], str] = str
    is_struck: bool = False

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
        )

    def written(self, text: str) -> str:
        text = self.shift(in_font(self.font, text if self.preformatted else re.sub(r"[ \t\r\n\f]+", " ", text)))
        return struck(text) if self.is_struck else text

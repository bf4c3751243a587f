"""HTML, as the text that a browser shows without scripts or style sheets."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from selectolax.lexbor import LexborHTMLParser, LexborNode

from .blocks import Paragraph
from .markup import integer, lowered, numeral, raised, struck, table_text

_UNSEEN = {"script", "style", "template", "del", "iframe", "noembed", "noframes", "title", "datalist"}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = {"address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "dialog", "div"}
_BLOCKS |= {"dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "li", "main"}
_BLOCKS |= {"nav", "p", "section", "summary", "td", "th", "button", "textarea", "text"}
_MARKS = {"sup": raised, "sub": lowered, "s": struck, "strike": struck}
_STYLE_MARKS = {"vertical-align:super": raised, "vertical-align:sub": lowered, "line-through": struck}
_WIDEST_SPAN = 100

Piece = str | Paragraph
"""Running text, or a finished paragraph."""


def read_html(text: str) -> list[Paragraph]:
    body = LexborHTMLParser(text).body
    return _paragraphs(_inside(body)) if body else []


def _inside(node: LexborNode, preformatted: bool = False) -> list[Piece]:
    pieces: list[Piece] = []
    for child in node.iter(include_text=True):
        if child.is_text_node:
            text = child.text_content or ""
            pieces.append(text if preformatted else re.sub(r"[ \t\r\n\f]+", " ", text))
        elif _is_shown(child):
            pieces += _element(child, preformatted)
    return pieces


def _element(node: LexborNode, preformatted: bool) -> list[Piece]:
    tag = node.tag or ""
    if tag == "br":
        return ["\n"]
    if tag in ("input", "select"):
        return [f" {_field_value(node)} "]
    if tag == "table":
        return [Paragraph(table_text(_rows(node)))]
    if tag in ("ol", "ul"):
        return [Paragraph(""), *_list_items(node)]
    if tag == "pre":
        text = "".join(piece if isinstance(piece, str) else f"\n{piece.text}" for piece in _inside(node, True))
        return [Paragraph(part) for part in re.split(r"\n\s*\n", text)]
    pieces = _marked(node, _inside(node, preformatted))
    if tag in _HEADINGS:
        text = _one_line(pieces)
        return [Paragraph(text, heading=text)]
    # The empty paragraph parts the text on both sides of an empty element.
    return [*_paragraphs(pieces)] or [Paragraph("")] if tag in _BLOCKS else pieces


def _style(node: LexborNode) -> str:
    return "".join((node.attributes.get("style") or "").lower().split())


def _is_shown(node: LexborNode) -> bool:
    if not node.is_element_node or node.tag in _UNSEEN:
        return False
    return "hidden" not in node.attributes and "display:none" not in _style(node).split(";")


def _children(node: LexborNode) -> list[LexborNode]:
    return [child for child in node.iter() if _is_shown(child)]


def _marked(node: LexborNode, pieces: list[Piece]) -> list[Piece]:
    style = _style(node)
    mark = _MARKS.get(node.tag or "") or next((mark for rule, mark in _STYLE_MARKS.items() if rule in style), None)
    if not mark:
        return pieces
    return [mark(piece) if isinstance(piece, str) else replace(piece, text=mark(piece.text)) for piece in pieces]


def _paragraphs(pieces: Iterable[Piece]) -> list[Paragraph]:
    paragraphs: list[Paragraph] = []
    for is_running_text, group in groupby(pieces, lambda piece: isinstance(piece, str)):
        if is_running_text:
            text = re.sub(" +", " ", "".join(map(str, group))).replace("\n ", "\n")
            paragraphs.append(Paragraph(text.strip()))
        else:
            paragraphs += [piece for piece in group if isinstance(piece, Paragraph)]
    return [paragraph for paragraph in paragraphs if paragraph.text]


def _one_line(pieces: Iterable[Piece]) -> str:
    return " ".join(paragraph.text for paragraph in _paragraphs(pieces))


def _field_value(field: LexborNode) -> str:
    if field.tag == "select":
        chosen = field.css("option[selected]") or field.css("option")[:1]
        return ", ".join(option.text() for option in chosen)
    kind = (field.attributes.get("type") or "").lower()
    if kind in ("checkbox", "radio"):
        return "☒" if "checked" in field.attributes else "☐"
    return "" if kind in ("hidden", "password") else field.attributes.get("value") or ""


def _list_items(node: LexborNode) -> Iterator[Paragraph]:
    step = -1 if "reversed" in node.attributes else 1
    number = integer(node.attributes.get("start"), 1 if step > 0 else len(_children(node)))
    for child in node.iter(include_text=True):
        if child.is_text_node:
            yield from _paragraphs([child.text_content or ""])
        elif _is_shown(child):
            paragraphs = _paragraphs(_element(child, False))
            if child.tag == "li":
                number = integer(child.attributes.get("value"), number)
                label = numeral(number, node.attributes.get("type") or "1") + "." if node.tag == "ol" else "•"
                paragraphs[:1] = [replace(first, text=f"{label} {first.text}") for first in paragraphs[:1]]
                number += step
            yield from paragraphs


def _rows(table: LexborNode) -> Iterator[list[str]]:
    for section in _children(table):
        if section.tag == "caption":
            yield [_one_line(_inside(section))]
            continue
        taken_until: dict[int, int] = {}  # column: the row at which a cell from above ends
        for index, row in enumerate(_children(section)):
            yield _cells(row, index, taken_until)


def _cells(row: LexborNode, index: int, taken_until: dict[int, int]) -> list[str]:
    cells: list[str] = []
    for cell in _children(row):
        while taken_until.get(len(cells), 0) > index:
            cells.append("")
        width = min(max(integer(cell.attributes.get("colspan"), 1), 1), _WIDEST_SPAN)
        end = index + integer(cell.attributes.get("rowspan"), 1)
        taken_until.update(dict.fromkeys(range(len(cells), len(cells) + width), end))
        cells += [_one_line(_element(cell, False)), *[""] * (width - 1)]
    return cells

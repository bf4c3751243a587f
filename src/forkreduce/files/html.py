"""HTML, as the text that a browser shows without running scripts or fetching anything."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from selectolax.lexbor import LexborHTMLParser, LexborNode

from .content import Content, Paragraph
from .html_styles import Look, inline_sheets, style_of
from .markup import integer, numeral, table_text
from .text import decode_text

_UNSEEN = {"script", "style", "template", "del", "iframe", "noembed", "noframes", "title", "datalist", "rt", "rp"}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = {"address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "dialog", "div"}
_BLOCKS |= {"dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "li", "main"}
_BLOCKS |= {"nav", "p", "section", "summary", "td", "th", "button", "textarea", "text"}
_FORMULAS = {"mfrac": "({})/({})", "msup": "{}^({})"}
_LIST_STYLES = {"none": "", "decimal": "1", "lower-roman": "i", "upper-roman": "I"}
_LIST_STYLES |= {"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A"}
_WIDEST_SPAN = 100

Piece = str | Paragraph
"""Running text, or a finished paragraph."""


def read_html(data: bytes) -> Content:
    return html_content(decode_text(data))


def html_content(text: str) -> Content:
    page = LexborHTMLParser(text)
    inline_sheets(page)
    return Content(_paragraphs(_inside(page.body, Look())) if page.body else [])


def _inside(node: LexborNode, look: Look) -> list[Piece]:
    return [piece for child in node.iter(include_text=True) for piece in _node(child, look)]


def _node(node: LexborNode, around: Look) -> list[Piece]:
    if node.is_text_node:
        return [around.written(node.text_content or "")]
    if not _is_shown(node):
        return []
    tag, look = node.tag or "", around.inside(node)
    if tag == "br":
        return ["\n"]
    if tag in ("input", "select"):
        return [f" {_field_value(node)} "]
    if tag == "table":
        return [Paragraph(table_text(_rows(node, look)))]
    if tag in ("ol", "ul"):
        return [Paragraph(""), *_list_items(node, look)]
    if tag in _FORMULAS and len(parts := _children(node)) == 2:
        return [_FORMULAS[tag].format(*(_one_line(_node(part, look)) for part in parts))]
    pieces = _inside(node, look)
    if tag == "pre":
        text = "".join(piece if isinstance(piece, str) else f"\n{piece.text}" for piece in pieces)
        return [Paragraph(part) for part in re.split(r"\n\s*\n", text)]
    if tag in _HEADINGS:
        text = _one_line(pieces)
        return [Paragraph(text, heading=text)]
    # The empty paragraph parts the text on both sides of an empty element.
    return [*_paragraphs(pieces)] or [Paragraph("")] if _is_block(node) else pieces


def _is_block(node: LexborNode) -> bool:
    display = style_of(node).get("display")
    return display in ("block", "flex", "table-cell") or (node.tag in _BLOCKS and display != "inline")


def _is_shown(node: LexborNode) -> bool:
    if not node.is_element_node or node.tag in _UNSEEN or "hidden" in node.attrs:
        return False
    style = style_of(node)
    return style.get("display") != "none" and style.get("visibility") != "hidden"


def _children(node: LexborNode) -> list[LexborNode]:
    return [child for child in node.iter() if _is_shown(child)]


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


def _list_items(node: LexborNode, look: Look) -> Iterator[Paragraph]:
    step = -1 if "reversed" in node.attributes else 1
    number = integer(node.attributes.get("start"), 1 if step > 0 else len(_children(node)))
    for child in node.iter(include_text=True):
        paragraphs = _paragraphs(_node(child, look))
        if child.tag == "li" and _is_shown(child):
            number = integer(child.attributes.get("value"), number)
            if label := _label(child, node, number):
                paragraphs[:1] = [replace(first, text=f"{label} {first.text}") for first in paragraphs[:1]]
            number += step
        yield from paragraphs


def _label(item: LexborNode, holder: LexborNode, number: int) -> str:
    styles = (style_of(item), style_of(holder))
    words = [word for style in styles for word in style.get("list-style-type", style.get("list-style", "")).split()]
    default = item.attributes.get("type") or holder.attributes.get("type") or "1"
    form = next((_LIST_STYLES[word] for word in words if word in _LIST_STYLES), default)
    return form and (f"{numeral(number, form)}." if holder.tag == "ol" else "•")


def _rows(table: LexborNode, look: Look) -> Iterator[list[str]]:
    for section in _children(table):
        if section.tag == "caption":
            yield [_one_line(_node(section, look))]
            continue
        taken_until: dict[int, int] = {}  # column: the row at which a cell from above ends
        for index, row in enumerate(_children(section)):
            yield _cells(row, look.inside(section).inside(row), index, taken_until)


def _cells(row: LexborNode, look: Look, index: int, taken_until: dict[int, int]) -> list[str]:
    cells: list[str] = []
    for cell in _children(row):
        while taken_until.get(len(cells), 0) > index:
            cells.append("")
        width = min(max(integer(cell.attributes.get("colspan"), 1), 1), _WIDEST_SPAN)
        end = index + integer(cell.attributes.get("rowspan"), 1)
        taken_until.update(dict.fromkeys(range(len(cells), len(cells) + width), end))
        cells += [_one_line(_node(cell, look)), *[""] * (width - 1)]
    return cells

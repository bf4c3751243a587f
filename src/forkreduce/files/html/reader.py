"""HTML, as the text that a browser shows without running scripts or fetching anything."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ...types.errors import ForkReduceError
from ..content import Content, Paragraph
from ..markup import HIDDEN_TEXT_NOTE, integer, numeral
from ..markup_tables import Row, table_paragraphs
from ..text import decode_text
from .css import inline_sheets, style_of
from .embedded import EMBEDDING_TAGS, add_embedded
from .styles import Look, gaps, is_removed, spaced

_UNSEEN = {"script", "style", "template", "del", "noembed", "noframes", "title", "datalist", "rt", "rp"}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = {"address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "dialog", "div"}
_BLOCKS |= {"dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "li", "main"}
_BLOCKS |= {"nav", "p", "section", "summary", "td", "th", "button", "textarea", "text"}
_FORMULAS = {"mfrac": "({})/({})", "msup": "{}^({})"}
_LIST_STYLES = {"none": "", "decimal": "1", "lower-roman": "i", "upper-roman": "I"}
_LIST_STYLES |= {"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A"}
_WIDEST_SPAN = 100
_MAX_SPANNED_CELLS = 5_000_000

Piece = str | Paragraph
"""Running text, or a finished paragraph."""


def read_html(data: bytes) -> Content:
    return html_content(decode_text(data))


def html_content(text: str) -> Content:
    page = LexborHTMLParser(text)
    inline_sheets(page)
    reader = _Reader()
    content = Content(reader.read(page))
    if reader.has_hidden_text:
        content.notes.append(HIDDEN_TEXT_NOTE)
    add_embedded(content, [*reader.embedded, *page.css("frame")])
    return content


class _Reader:
    def __init__(self) -> None:
        self.has_hidden_text = False
        self.embedded: list[LexborNode] = []
        """The pictures and frames that are in sight."""
        self._spanned_cells = 0

    def read(self, page: LexborHTMLParser) -> list[Paragraph]:
        if page.root is None or page.body is None:
            return []
        look = Look(has_pictures=page.css_first("img, svg, video") is not None)
        if page.css_first("link[rel~=stylesheet i]"):  # It may set any colour.
            look = look._replace(ink="", paper="")
        # A page that hides its whole body shows it by a script, once it has loaded.
        body = look.inside(page.root).inside(page.body)
        return _paragraphs(self._inside(page.body, look._replace(ink=body.ink, paper=body.paper)))

    def _inside(self, node: LexborNode, look: Look) -> list[Piece]:
        return [piece for child in node.iter(include_text=True) for piece in self._node(child, look)]

    def _node(self, node: LexborNode, around: Look) -> list[Piece]:
        if node.is_text_node:
            return [self._seen(around.written(node.text_content or ""), around)]
        if not self._is_shown(node):
            return []
        tag, look = node.tag or "", around.inside(node)
        if tag in EMBEDDING_TAGS and not look.is_invisible:
            self.embedded.append(node)
        if tag == "iframe":
            return []
        if tag == "br":
            return ["\n"]
        if tag in ("input", "select"):
            return [self._seen(f" {_field_value(node)} ", look._replace(ink=""))]
        if tag == "table":
            return [*table_paragraphs(list(self._rows(node, look)))]
        if tag in ("ol", "ul"):
            return [Paragraph(""), *self._list_items(node, look)]
        if tag in _FORMULAS and len(parts := self._children(node)) == 2:
            return [_FORMULAS[tag].format(*(_one_line(self._node(part, look)) for part in parts))]
        pieces = self._inside(node, look)
        if tag == "pre":
            text = "".join(piece if isinstance(piece, str) else f"\n{piece.text}" for piece in pieces)
            return [Paragraph(part) for part in re.split(r"\n\s*\n", spaced(text))]
        if tag in _HEADINGS:
            text = _one_line(pieces)
            return [Paragraph(text, heading=text)]
        if _is_block(node):
            # The empty paragraph parts the text on both sides of an empty element.
            return [*_paragraphs(pieces)] or [Paragraph("")]
        before, after = gaps(node)
        return [before, *pieces, after]

    def _seen(self, text: str, look: Look) -> str:
        if not look.is_hidden or text.isspace():
            return text
        self._note_hidden(text)
        return " " if look.blends_in else ""

    def _note_hidden(self, text: str) -> None:
        """Filings hide a bracket to line figures up, which is worth no note."""
        self.has_hidden_text = self.has_hidden_text or any(map(str.isalnum, text))

    def _is_shown(self, node: LexborNode) -> bool:
        if not node.is_element_node or node.tag in _UNSEEN:
            return False
        if is_removed(node):
            self._note_hidden(node.text())
            return False
        return True

    def _children(self, node: LexborNode) -> list[LexborNode]:
        return [child for child in node.iter() if self._is_shown(child)]

    def _list_items(self, node: LexborNode, look: Look) -> Iterator[Paragraph]:
        step = -1 if "reversed" in node.attributes else 1
        number = integer(node.attributes.get("start"), 1 if step > 0 else len(self._children(node)))
        for child in node.iter(include_text=True):
            paragraphs = _paragraphs(self._node(child, look))
            if child.tag == "li" and self._is_shown(child):
                number = integer(child.attributes.get("value"), number)
                if label := _label(child, node, number):
                    paragraphs[:1] = [replace(first, text=f"{label} {first.text}") for first in paragraphs[:1]]
                number += step
            yield from paragraphs

    def _rows(self, table: LexborNode, look: Look) -> Iterator[Row]:
        for section in self._children(table):
            if section.tag == "caption":
                yield Row([_one_line(self._node(section, look))], [])
                continue
            taken_until: dict[int, int] = {}  # column: the row at which a cell from above ends
            for index, node in enumerate(self._children(section)):
                row = self._row(node, look.inside(section).inside(node), index, taken_until)
                row.is_header = section.tag == "thead" or {cell.tag for cell in node.iter() if cell.text().strip()} == {
                    "th"
                }
                yield row

    def _row(self, node: LexborNode, look: Look, index: int, taken_until: dict[int, int]) -> Row:
        row = Row([], [])
        for cell in node.iter():
            if not self._is_shown(cell) and not _keeps_its_place(cell):
                continue
            before = len(row.cells)
            while taken_until.get(len(row.cells), 0) > index:
                row.cells.append("")
            width = min(max(integer(cell.attributes.get("colspan"), 1), 1), _WIDEST_SPAN)
            height = integer(cell.attributes.get("rowspan"), 1)
            if height > 1:
                taken_until.update(dict.fromkeys(range(len(row.cells), len(row.cells) + width), index + height))
            row.add(_paragraphs(self._node(cell, look)), width)
            self._spanned_cells += len(row.cells) - before - 1
            if self._spanned_cells > _MAX_SPANNED_CELLS:
                message = f"Its tables' merged cells span more than the limit of {_MAX_SPANNED_CELLS:,} cells."
                raise ForkReduceError(message, code="file_too_large")
        return row


def _keeps_its_place(cell: LexborNode) -> bool:
    return cell.tag in ("td", "th") and style_of(cell).get("display") != "none" and "hidden" not in cell.attrs


def _is_block(node: LexborNode) -> bool:
    display = style_of(node).get("display")
    return display in ("block", "flex", "table-cell") or (node.tag in _BLOCKS and display != "inline")


def _paragraphs(pieces: Iterable[Piece]) -> list[Paragraph]:
    paragraphs: list[Paragraph] = []
    for is_running_text, group in groupby(pieces, lambda piece: isinstance(piece, str)):
        if is_running_text:
            text = re.sub(" +", " ", spaced("".join(map(str, group)))).replace("\n ", "\n")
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


def _label(item: LexborNode, holder: LexborNode, number: int) -> str:
    styles = (style_of(item), style_of(holder))
    words = [word for style in styles for word in style.get("list-style-type", style.get("list-style", "")).split()]
    default = item.attributes.get("type") or holder.attributes.get("type") or "1"
    form = next((_LIST_STYLES[word] for word in words if word in _LIST_STYLES), default)
    return form and (f"{numeral(number, form)}." if holder.tag == "ol" else "•")

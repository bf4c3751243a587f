"""Word files, read from their XML, because converters drop the automatic clause numbers that contracts refer to."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from io import BytesIO
from xml.etree.ElementTree import Element, ParseError
from zipfile import BadZipFile, ZipFile

from ...types.errors import ForkReduceError
from ..blocks import LONGEST_TITLE, numbered_title
from ..content import Content, Paragraph
from ..markup import HIDDEN_TEXT_NOTE, integer, lowered, raised, struck
from ..markup_tables import Row, table_paragraphs
from ..readers import read_content
from ..symbols import in_font, symbol
from .embedded import add_embedded, is_behind_text
from .package import UNSEEN, Package, find, shown
from .styles import Numbering, Styles, is_on, shading, value

_OLD_OFFICE_FORMAT = b"\xd0\xcf\x11\xe0"
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_CHANGES = {"ins", "del", "moveFrom", "moveTo", "cellIns", "cellDel"}
_WHITE = "ffffff"
_EQUATION_PARTS = {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "rad": "√({})", "d": "({})"}


def read_docx(data: bytes) -> Content:
    if data.startswith(_OLD_OFFICE_FORMAT) and "EncryptedPackage".encode("utf-16-le") in data:
        raise ForkReduceError("It is encrypted. Save a copy without the password.", code="encrypted_file")
    if data.startswith((_OLD_OFFICE_FORMAT, b"{\\rtf")):
        return read_content(data, "under another suffix.doc")
    try:
        with ZipFile(BytesIO(data)) as archive:
            package = Package(archive)
            content = _Reader(package).read()
    except (BadZipFile, EOFError, LookupError, NotImplementedError, ParseError, ValueError, zlib.error) as error:
        raise ForkReduceError(f"It is damaged, or not a Word file ({error}).", code="damaged_file") from error
    return content


class _Reader:
    def __init__(self, package: Package) -> None:
        self._package = package
        self._styles = Styles(package.part("styles"))
        self._numbering = Numbering(package.part("numbering"), self._styles)
        self._notes = {
            (f"{kind}Reference", note.get("id")): note
            for kind in ("footnote", "endnote")
            for note in package.part(f"{kind}s")
        }
        self._note_counts = {"footnoteReference": 0, "endnoteReference": 0}
        self._asides: list[Paragraph] = []
        """Notes and text boxes, which wait for the end of the paragraph or table that holds them."""
        self._remarks: dict[str, None] = {}
        """The document's notes, each once."""
        self._current = Element("p")
        """The paragraph whose runs are being read."""
        self._paper = self._page_colour()
        """The colour behind that paragraph, or nothing where it cannot be known."""

    def read(self) -> Content:
        body = self._package.main.find("body")
        if body is None:
            raise BadZipFile("it has no document body")
        paragraphs = list(self._flow(body))
        content = Content([*self._margin("header"), *paragraphs, *self._margin("footer")])
        add_embedded(content, self._package)
        if not content.attachments and not any(paragraph.text.strip() for paragraph in paragraphs):
            message = " ".join(["Its pages hold no text. If they are pictures, run OCR first.", *content.unread_parts])
            raise ForkReduceError(message, code="no_text")
        parts = [part for kind in ("header", "footer", "footnotes", "endnotes") for part in self._package.parts(kind)]
        if any(element.tag in _CHANGES for part in (body, *parts) for element in part.iter()):
            content.notes.append("It has pending tracked changes, which were read as accepted.")
        if self._package.part("comments").find("comment") is not None:
            content.notes.append("It has comments, which were left out.")
        content.notes += self._remarks
        return content

    def _page_colour(self) -> str:
        parts = (self._package.main, *self._package.parts("header"))
        if any(is_behind_text(element) for part in parts for element in part.iter()):
            return ""
        background = self._package.main.find("background")
        if background is None:
            return _WHITE
        return "" if len(background) else background.get("color", _WHITE).lower()

    def _margin(self, kind: str) -> list[Paragraph]:
        texts = (self._text_of(part) for part in self._package.parts(kind))
        return [Paragraph(text) for text in dict.fromkeys(texts)]

    def _text_of(self, container: Element) -> str:
        waiting, self._asides = self._asides, []
        text = "\n".join(paragraph.text for paragraph in self._flow(container))
        self._asides = waiting
        return text.strip()

    def _flow(self, container: Element) -> Iterator[Paragraph]:
        for paragraph in self._paragraphs(container):
            yield paragraph
            yield from self._asides
            self._asides = []

    def _paragraphs(self, container: Element) -> Iterator[Paragraph]:
        carried = ""
        for element in find(container, {"p", "tbl"}):
            if element.tag == "tbl":
                yield from self._table(element)
            elif any(mark.tag in UNSEEN for mark in element.iterfind("pPr/rPr/*")):
                carried += self._words(element)  # a deleted paragraph mark joins its text to the next paragraph
            else:
                yield self._paragraph(element, carried)
                carried = ""
        if carried:
            yield Paragraph(carried)

    def _paragraph(self, element: Element, carried: str) -> Paragraph:
        label = self._numbering.next_label(element)
        words = (carried + self._words(element)).replace("~~~~", "").strip()
        text = f"{label} {words}".strip()
        if not self._styles.is_heading(element):
            return Paragraph(text)
        # Contracts often set whole clauses in a heading style, for the sake of its numbers.
        return Paragraph(text, heading=numbered_title(text) if len(text) > LONGEST_TITLE else text)

    def _table(self, table: Element) -> list[Paragraph]:
        around = self._paper
        paper = "" if self._styles.shades_cells(table) else shading(table.find("tblPr/shd"), around)
        rows = [self._row(row, paper) for row in find(table, {"tr"}) if row.find("trPr/del") is None]
        self._paper = around
        return table_paragraphs(rows)

    def _row(self, element: Element, paper: str) -> Row:
        row = Row([""] * _columns(element, "trPr/gridBefore", 0), [], is_on(element, "trPr/tblHeader"))
        paper = shading(element.find("tblPrEx/shd"), paper)
        for cell in find(element, {"tc"}):
            self._paper = shading(cell.find("tcPr/shd"), paper)
            row.add(list(self._paragraphs(cell)), _columns(cell, "tcPr/gridSpan", 1))
        return row

    def _words(self, paragraph: Element) -> str:
        around, self._current = self._current, paragraph
        text = self._inline(paragraph)
        self._current = around
        return text

    def _inline(self, parent: Element) -> str:
        return "".join([self._element(child) for child in shown(parent)])

    def _element(self, element: Element) -> str:
        match element.tag:
            case "t":
                return element.text or ""
            case "r":
                return self._run(element)
            case "sym":
                return symbol(element.get("font", ""), int(element.get("char", "0"), 16))
            case "checkBox":
                return "☒" if is_on(element, "default" if element.find("checked") is None else "checked") else "☐"
            case "ddList":
                entries = [entry.get("val", "") for entry in element.iterfind("listEntry")]
                return "".join(entries[integer(value(element, "result"), 0) :][:1])
            case "footnoteReference" | "endnoteReference":
                return self._note(element)
            case "txbxContent":
                around, self._paper = self._paper, ""  # A box has a fill of its own.
                text = self._text_of(element)
                self._paper = around
                self._asides.append(Paragraph(text))
                return ""
            case tag if tag in _EQUATION_PARTS:
                return _EQUATION_PARTS[tag].format(text) if (text := self._inline(element)) else ""
        return _CHARACTERS.get(element.tag) or self._inline(element)

    def _run(self, run: Element) -> str:
        has_text = any((element.text or "").strip() for element in run.findall("t"))
        if has_text and self._styles.is_hidden(run, self._current):
            self._remarks[HIDDEN_TEXT_NOTE] = None
            return ""
        if self._styles.is_on(run, "rPr/vanish"):
            return ""
        if has_text and self._styles.blends_in(run, self._current, self._paper):
            self._remarks[HIDDEN_TEXT_NOTE] = None
            return " "
        if has_text and not self._paper and self._styles.blends_in(run, self._current, _WHITE):
            self._remarks["It has white text, which was read because it may stand on a coloured ground."] = None
        text = self._inline(run)
        if (fonts := run.find("rPr/rFonts")) is not None and run.find("t") is not None:
            text = in_font(fonts.get("ascii", ""), text)
        position = self._styles.setting(run, "rPr/vertAlign")
        if position in ("superscript", "subscript") and run.find("t") is not None:
            text = raised(text) if position == "superscript" else lowered(text)
        # Comparison programs mark their deletions with a character style.
        return struck(text) if self._styles.is_on(run, "rPr/strike") or self._styles.is_on(run, "rPr/dstrike") else text

    def _note(self, reference: Element) -> str:
        self._note_counts[reference.tag] += 1
        mark = f"[^{'e' if reference.tag == 'endnoteReference' else ''}{self._note_counts[reference.tag]}]"
        note = self._notes.pop((reference.tag, reference.get("id")), None)
        if note is not None:
            text = self._text_of(note)
            self._asides.append(Paragraph(f"{mark}: {text}"))
        return mark


def _columns(element: Element, path: str, default: int) -> int:
    return min(integer(value(element, path), default), 63)  # Word's widest table

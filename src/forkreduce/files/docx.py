"""Word files, read from their XML, because converters drop the automatic clause numbers that contracts refer to."""

from __future__ import annotations

import posixpath
import zlib
from collections.abc import Iterator
from io import BytesIO
from xml.etree.ElementTree import Element, ParseError, parse
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from ..types.errors import ForkReduceError
from .blocks import LONGEST_TITLE, numbered_title
from .content import Content, Paragraph
from .docx_scans import PAGE_TAGS, pictured_pages
from .docx_styles import Numbering, Styles, is_on, value
from .limits import MAX_WORD_XML_BYTES, check_size
from .markup import integer, lowered, raised, struck, table_text
from .symbols import in_font, symbol

_OLD_OFFICE_FORMAT = b"\xd0\xcf\x11\xe0"
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_UNSEEN = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "rt"}
_EQUATION_PARTS = {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "rad": "√({})", "d": "({})"}


def read_docx(data: bytes) -> Content:
    """A page that a picture fills counts as unread."""
    if data.startswith(_OLD_OFFICE_FORMAT):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise ForkReduceError("It is encrypted. Save a copy without the password.", code="encrypted_file")
        raise ForkReduceError("It is in the old .doc format. Save it as .docx.", code="unknown_file_type")
    try:
        with ZipFile(BytesIO(data)) as archive:
            package = _Package(archive)
            paragraphs = _Reader(package).read()
    except (BadZipFile, EOFError, LookupError, NotImplementedError, ParseError, ValueError, zlib.error) as error:
        raise ForkReduceError(f"It is damaged, or not a Word file ({error}).", code="damaged_file") from error
    return Content(paragraphs, pictured_pages(_find(package.main, PAGE_TAGS)))


class _Package:
    """The XML parts of the archive, without namespaces, so that Word's two dialects read alike."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._unpacked = 0
        name = self._links("").get("officeDocument", ["word/document.xml"])[0]
        self.main = self._parse(name)
        self._linked = self._links(name)

    def parts(self, kind: str) -> list[Element]:
        return [self._parse(name) for name in self._linked.get(kind, [])]

    def part(self, kind: str) -> Element:
        return next(iter(self.parts(kind)), Element(kind))

    def _links(self, source: str) -> dict[str, list[str]]:
        folder, name = posixpath.split(source)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links: dict[str, list[str]] = {}
        for link in self._parse(listing) if listing in self._archive.namelist() else ():
            target = posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/")
            links.setdefault(posixpath.basename(link.get("Type", "")), []).append(target)
        return links

    def _parse(self, name: str) -> Element:
        entry = self._archive.getinfo(name)
        if entry.flag_bits & 1:
            raise ForkReduceError("It is encrypted. Save a copy without the password.", code="encrypted_file")
        # Only with these two methods does zipfile stop at the size that an entry declares.
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise BadZipFile("a compression that Word does not use")
        self._unpacked += entry.file_size
        check_size(self._unpacked, MAX_WORD_XML_BYTES, "Its unpacked text")
        with self._archive.open(entry) as stream:
            root = parse(stream).getroot()
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            element.attrib = {key.rpartition("}")[2]: text for key, text in element.items()}
        return root


class _Reader:
    def __init__(self, package: _Package) -> None:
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

    def read(self) -> list[Paragraph]:
        body = self._package.main.find("body")
        if body is None:
            raise BadZipFile("it has no document body")
        paragraphs = list(self._flow(body))
        if not any(paragraph.text.strip() for paragraph in paragraphs):
            raise ForkReduceError("Its pages hold no text. If they are pictures, run OCR first.", code="no_text")
        return [*self._margin("header"), *paragraphs, *self._margin("footer")]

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
        for element in _find(container, {"p", "tbl", "altChunk"}):
            if element.tag == "altChunk":
                raise ForkReduceError("It embeds another file's text. Save it again in Word.", code="unknown_file_type")
            if element.tag == "tbl":
                rows = (row for row in _find(element, {"tr"}) if row.find("trPr/del") is None)
                yield Paragraph(table_text(map(self._cells, rows)))
            elif any(mark.tag in _UNSEEN for mark in element.iterfind("pPr/rPr/*")):
                carried += self._inline(element)  # a deleted paragraph mark joins its text to the next paragraph
            else:
                yield self._paragraph(element, carried)
                carried = ""
        if carried:
            yield Paragraph(carried)

    def _paragraph(self, element: Element, carried: str) -> Paragraph:
        label = self._numbering.next_label(element)
        words = (carried + self._inline(element)).replace("~~~~", "").strip()
        text = f"{label} {words}".strip()
        if not self._styles.is_heading(element):
            return Paragraph(text)
        # Contracts often set whole clauses in a heading style, for the sake of its numbers.
        return Paragraph(text, heading=numbered_title(text) if len(text) > LONGEST_TITLE else text)

    def _cells(self, row: Element) -> list[str]:
        cells = [""] * _columns(row, "trPr/gridBefore", 0)
        for cell in _find(row, {"tc"}):
            cells.append(" ".join(paragraph.text for paragraph in self._paragraphs(cell) if paragraph.text))
            cells += [""] * (_columns(cell, "tcPr/gridSpan", 1) - 1)
        return cells

    def _inline(self, parent: Element) -> str:
        return "".join([self._element(child) for child in _shown(parent)])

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
                text = self._text_of(element)
                self._asides.append(Paragraph(text))
                return ""
            case tag if tag in _EQUATION_PARTS:
                return _EQUATION_PARTS[tag].format(text) if (text := self._inline(element)) else ""
        return _CHARACTERS.get(element.tag) or self._inline(element)

    def _run(self, run: Element) -> str:
        if self._styles.is_on(run, "rPr/vanish"):
            return ""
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


def _shown(parent: Element) -> list[Element]:
    if parent.tag == "AlternateContent":  # holds the same thing twice, for new and old versions of Word
        return parent[-1:]
    return [child for child in parent if child.tag not in _UNSEEN]


def _find(parent: Element, tags: set[str]) -> Iterator[Element]:
    """The outermost elements with these tags, through wrappers such as content controls."""
    for child in _shown(parent):
        if child.tag in tags:
            yield child
        else:
            yield from _find(child, tags)


def _columns(element: Element, path: str, default: int) -> int:
    return min(integer(value(element, path), default), 63)  # Word's widest table

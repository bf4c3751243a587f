"""PDF files, through pdfium."""

from __future__ import annotations

import threading
from contextlib import closing
from dataclasses import dataclass

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from ...types.errors import ForkReduceError
from ...types.text import page_ranges
from ..content import Content
from ..limits import MAX_PAGES, MAX_TEXT_BYTES, check_size, note_progress
from .annotations import Annotations, attach, flatten
from .damage import check_ending, check_streams
from .drawing import drawn_on_page, rules_of
from .geometry import Line, Page, replaced
from .hidden import find_unseen
from .layout import to_paragraphs
from .margins import line_numbers
from .scans import Scan, ScanFinder, is_garbled, without_garbled
from .strikes import Strikes
from .text import PageText
from .ticks import drawn_ticks

# pdfium is not thread-safe, even across documents. So its objects are also closed under the lock.
_PDFIUM = threading.Lock()
_HIDDEN = "Text that a reader cannot see was left out"
_COMMENTS = "Comments were not read"
_LINE_NUMBERS = "Line numbers in the margin were left out"


@dataclass
class _ReadPage:
    page: Page
    scan: Scan | None
    """What is still to be read by OCR."""
    notes: list[str]
    is_whole: bool = True


def read_pdf(data: bytes) -> Content:
    content = Content()
    pages = _read_pages(data, content)
    content.paragraphs = to_paragraphs([each.page for each in pages])
    content.unread_pages = [number for number, each in enumerate(pages, 1) if not each.is_whole]
    for note in (_HIDDEN, _COMMENTS, _LINE_NUMBERS):
        if numbers := [number for number, each in enumerate(pages, 1) if note in each.notes]:
            content.notes.append(f"{note} on {'pages' if numbers[1:] else 'page'} {page_ranges(numbers)}.")
    return content


def _read_pages(data: bytes, content: Content) -> list[_ReadPage]:
    """Attached files go to `content`."""
    check_ending(data)
    try:
        with _PDFIUM, closing(pdfium.PdfDocument(data)) as pdf:
            _check(pdf)
            # A file that only restricts printing or copying opens without a password, but its streams are still
            # encrypted. They cannot be checked, so it may have layers.
            has_layers = raw.FPDF_GetSecurityHandlerRevision(pdf) >= 0 or check_streams(data)
            pdf.init_forms()  # draws the values of fields that were saved without a drawing
            for index in range(pdf.count_attachments()):
                attach(pdf.get_attachment(index), content)
            pages, size, scans = [], 0, ScanFinder(pdf)
            for index in range(len(pdf)):
                pages.append(_with_scan_read(_read_page(pdf, index, content, has_layers, scans)))
                size += sum(len(line.text) for line in pages[-1].page.lines)
                check_size(size, MAX_TEXT_BYTES, "Its text")
                note_progress()
            return pages
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise ForkReduceError(
                "It is encrypted. Save a copy without the password.", code="encrypted_file"
            ) from error
        raise ForkReduceError(f"It is damaged, or not a PDF. {error}", code="damaged_file") from error


def _with_scan_read(read: _ReadPage) -> _ReadPage:
    if read.scan is None:
        return read
    _PDFIUM.release()  # OCR takes seconds, and does not use pdfium
    try:
        page, is_whole = read.scan.read_into(read.page)
    finally:
        _PDFIUM.acquire()
    return _ReadPage(page, None, read.notes, is_whole)


def _check(pdf: pdfium.PdfDocument) -> None:
    if len(pdf) > MAX_PAGES:
        raise ForkReduceError(f"Its {len(pdf):,} pages are over the limit of {MAX_PAGES:,}.", code="file_too_large")
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise ForkReduceError("It is an XFA form. Print it to a plain PDF first.", code="unknown_file_type")


def _read_page(pdf: pdfium.PdfDocument, index: int, content: Content, has_layers: bool, scans: ScanFinder) -> _ReadPage:
    with closing(pdf[index]) as page:
        annotations = flatten(pdf, page, content)
        if not annotations.changed_page:
            return _read_flat_page(page, index, annotations, has_layers, scans)
    with closing(pdf[index]) as page:
        return _read_flat_page(page, index, annotations, has_layers, scans)


def _read_flat_page(
    page: pdfium.PdfPage, index: int, annotations: Annotations, has_layers: bool, scans: ScanFinder
) -> _ReadPage:
    drawn = drawn_on_page(page)
    with closing(page.get_textpage()) as text_page:
        text = PageText(text_page, find_unseen(page, text_page, drawn, has_layers))
        turn = text.quarters
        rules = [rule.turned(turn) for rule in rules_of(drawn)]
        strikes = Strikes([each.box.turned(turn) for each in drawn if each.kind == raw.FPDF_PAGEOBJ_PATH])
        lines = text.lines(strikes, rules, [box.turned(turn) for box in annotations.fields])
    ticks = annotations.ticks + drawn_ticks(drawn, lines, turn)
    if is_garbled(lines):
        lines, scan = without_garbled(page, lines, turn)
    else:
        scan = scans.find(index, page, drawn, lines, turn)
    lines += [Line(tick, box.turned(turn), box.height, is_value=True) for tick, box in ticks]
    numbers = line_numbers(lines, rules)
    found = {_HIDDEN: text.has_hidden, _COMMENTS: annotations.has_comments, _LINE_NUMBERS: bool(numbers)}
    return _ReadPage(Page(replaced(lines, numbers), rules), scan, [note for note in found if found[note]])

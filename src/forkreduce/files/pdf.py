"""PDF files, through pdfium."""

from __future__ import annotations

import ctypes
import re
import threading
from contextlib import closing
from typing import NamedTuple

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from ..types.errors import ForkReduceError
from .content import Content
from .limits import MAX_PAGES, MAX_TEXT_BYTES, check_size
from .markup import raised
from .pdf_damage import check_ending, check_streams
from .pdf_layout import Box, Line, to_paragraphs
from .pdf_scans import is_garbled, is_scanned
from .pdf_strikes import Rules, with_strikes

# pdfium is not thread-safe, even across documents. So its objects are also closed under the lock.
_PDFIUM = threading.Lock()
# pdfium gives a hyphen at a line's end as U+0002, with no line break after it.
_LINE = re.compile(r"[^\s\x02](?:[^\r\n\x02]*[^\s\x02])?\x02?|\x02")


class _Page(NamedTuple):
    lines: list[Line]
    is_whole: bool


def read_pdf(data: bytes) -> Content:
    pages = _read_pages(data)
    unread = [number for number, page in enumerate(pages, 1) if not page.is_whole]
    return Content(to_paragraphs([page.lines for page in pages]), unread)


def _read_pages(data: bytes) -> list[_Page]:
    check_ending(data)
    try:
        with _PDFIUM, closing(pdfium.PdfDocument(data)) as pdf:
            _check(pdf, data)
            pdf.init_forms()  # draws the values of fields that were saved without a drawing
            pages, size = [], 0
            for index in range(len(pdf)):
                pages.append(_read_page(pdf, index))
                size += sum(len(line.text) for line in pages[-1].lines)
                check_size(size, MAX_TEXT_BYTES, "Its text")
            return pages
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise ForkReduceError(
                "It is encrypted. Save a copy without the password.", code="encrypted_file"
            ) from error
        raise ForkReduceError(f"It is damaged, or not a PDF. {error}", code="damaged_file") from error


def _check(pdf: pdfium.PdfDocument, data: bytes) -> None:
    if len(pdf) > MAX_PAGES:
        raise ForkReduceError(f"Its {len(pdf):,} pages are over the limit of {MAX_PAGES:,}.", code="file_too_large")
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise ForkReduceError("It is an XFA form. Print it to a plain PDF first.", code="unknown_file_type")
    # A file that only restricts printing or copying opens without a password, but its streams are still encrypted.
    if raw.FPDF_GetSecurityHandlerRevision(pdf) < 0:
        check_streams(data)


def _read_page(pdf: pdfium.PdfDocument, index: int) -> _Page:
    with closing(pdf[index]) as page:
        # Makes filled-in fields and typed-on notes part of the text, which shows once the page is opened again.
        if raw.FPDFPage_GetAnnotCount(page):
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    with closing(pdf[index]) as page:
        objects = list(page.get_objects())
        with closing(page.get_textpage()) as text_page:
            lines = _lines(text_page, Rules(objects))
        return _Page([], False) if is_garbled(lines) else _Page(lines, not is_scanned(page, objects, lines))


def _lines(page: pdfium.PdfTextPage, rules: Rules) -> list[Line]:
    # One character at a time, because only then does a position in the text name a box on the page.
    handle = page.raw
    text = "".join([chr(min(raw.FPDFText_GetUnicode(handle, i), 0x10FFFF)) for i in range(page.count_chars())])
    text = re.sub(r"[A-Za-z%\d][-−\d.,]*\d", lambda number: _with_superscripts(page, number), text)
    return [_line(page, match, rules) for match in _LINE.finditer(text)]


def _line(page: pdfium.PdfTextPage, match: re.Match[str], rules: Rules) -> Line:
    start, end = match.span()
    # A space may be one that pdfium added, which has no size or font.
    samples = (start, (start + end) // 2 - match.string[(start + end) // 2].isspace(), end - 1)
    first, middle, last = (_box(page, index) for index in samples)
    upright = _is_upright(page, start)
    text = match[0].replace("\x02", "-")
    if upright and (strikes := rules.through(first.around(last))):
        text = with_strikes(text, [_box(page, index) for index in range(start, end)], strikes)
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    size = sorted(box.height for box in (first, middle, last))[1]
    return Line(text, first.around(last), size, upright, all(_is_bold(page, index) for index in samples))


def _is_upright(page: pdfium.PdfTextPage, index: int) -> bool:
    return not 0.5 < raw.FPDFText_GetCharAngle(page, index) < 5.8  # italics count as a slight angle


def _is_bold(page: pdfium.PdfTextPage, index: int) -> bool:
    font_name = ctypes.create_string_buffer(128)
    raw.FPDFText_GetFontInfo(page, index, font_name, len(font_name), None)
    return b"bold" in font_name.value.lower()


def _box(page: pdfium.PdfTextPage, index: int) -> Box:
    return Box(*page.get_charbox(index, loose=True))


def _with_superscripts(page: pdfium.PdfTextPage, number: re.Match[str]) -> str:
    """Keep an exponent or a footnote mark from reading as the last digit of a number or a word."""
    first = _box(page, number.start())

    def is_raised(offset: int) -> bool:
        box = _box(page, number.start() + offset)
        is_above = box.height < 0.85 * first.height and box.bottom > first.bottom + 0.2 * first.height
        return is_above and _is_upright(page, number.start())

    end = len(number[0])
    while end > 1 and is_raised(end - 1):
        end -= 1
    return number[0][:end] + raised(number[0][end:])

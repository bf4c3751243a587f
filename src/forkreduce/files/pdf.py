"""PDF files, through pdfium."""

from __future__ import annotations

import re
import threading
from contextlib import closing
from itertools import groupby

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from ..core.errors import ForkReduceError
from .blocks import Paragraph
from .limits import MAX_PAGES, MAX_TEXT_BYTES, check_size
from .markup import raised
from .pdf_layout import Box, Line, to_paragraphs
from .pdf_scans import is_unreadable

# pdfium is not thread-safe, even across documents. Its objects are closed under the lock too, not left to the collector.
_PDFIUM = threading.Lock()
# pdfium gives a hyphen at a line's end as U+0002, with no line break after it.
_LINE = re.compile(r"[^\s\x02](?:[^\r\n\x02]*[^\s\x02])?\x02?|\x02")


def read_pdf(data: bytes, partial: bool) -> tuple[list[Paragraph], list[int]]:
    """The paragraphs, and the numbers of the pages that could not be read."""
    pages = _read_pages(data)
    unread = [number for number, lines in enumerate(pages, 1) if lines is None]
    if unread and not any(pages):
        raise ForkReduceError("It is a scan, or has no readable text. Run OCR on it first.", code="scanned_file")
    if unread and not partial:
        raise ForkReduceError(
            f"There is a scan, or no readable text, on {_page_list(unread)} of {len(pages)}. Run OCR on it first, "
            "or use load(path, partial=True) to read the other pages.",
            code="scanned_pages",
        )
    return to_paragraphs([lines or [] for lines in pages]), unread


def _page_list(numbers: list[int]) -> str:
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    ranges = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"pages {ranges}" if len(numbers) > 1 else f"page {ranges}"


def _read_pages(data: bytes) -> list[list[Line] | None]:
    # pdfium would open what is left of a file that was cut off, and say nothing.
    if b"%%EOF" not in data.rstrip(b"\0 \r\n")[-65536:]:
        raise ForkReduceError("It is damaged (cut short), or not a PDF.", code="damaged_file")
    try:
        with _PDFIUM, closing(pdfium.PdfDocument(data)) as pdf:
            _check(pdf)
            pages, size = [], 0
            for index in range(len(pdf)):
                pages.append(lines := _read_page(pdf, index))
                size += sum(len(line.text) for line in lines or ())
                check_size(size, MAX_TEXT_BYTES, "Its text")
            return pages
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise ForkReduceError("It is encrypted. Save a copy without the password.", code="encrypted_file") from error
        raise ForkReduceError(f"It is damaged, or not a PDF. {error}", code="damaged_file") from error


def _check(pdf: pdfium.PdfDocument) -> None:
    if len(pdf) > MAX_PAGES:
        raise ForkReduceError(f"Its {len(pdf):,} pages are over the limit of {MAX_PAGES:,}.", code="file_too_large")
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise ForkReduceError("It is an XFA form. Print it to a plain PDF first.", code="unknown_file_type")


def _read_page(pdf: pdfium.PdfDocument, index: int) -> list[Line] | None:
    with closing(pdf[index]) as page:
        # Makes filled-in fields and typed-on notes part of the text, which shows once the page is opened again.
        if raw.FPDFPage_GetAnnotCount(page):
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    with closing(pdf[index]) as page:
        with closing(page.get_textpage()) as text_page:
            lines = _lines(text_page)
        return None if is_unreadable(page, lines) else lines


def _lines(page: pdfium.PdfTextPage) -> list[Line]:
    # One character at a time, because only then does a position in the text name a box on the page.
    handle = page.raw
    text = "".join([chr(min(raw.FPDFText_GetUnicode(handle, i), 0x10FFFF)) for i in range(page.count_chars())])
    text = re.sub(r"\d[\d.,]*\d", lambda number: _with_superscripts(page, number), text)
    return [_line(page, match) for match in _LINE.finditer(text)]


def _line(page: pdfium.PdfTextPage, match: re.Match[str]) -> Line:
    first, middle, last = (_box(page, i) for i in (match.start(), sum(match.span()) // 2, match.end() - 1))
    text = match[0].replace("\x02", "-").encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    upright = not 0.5 < raw.FPDFText_GetCharAngle(page, match.start()) < 5.8  # italics count as a slight angle
    return Line(text, first.around(last), sorted(box.height for box in (first, middle, last))[1], upright)


def _box(page: pdfium.PdfTextPage, index: int) -> Box:
    return Box(*page.get_charbox(index, loose=True))


def _with_superscripts(page: pdfium.PdfTextPage, number: re.Match[str]) -> str:
    """Keep an exponent or a footnote mark from reading as the number's last digit."""
    first = _box(page, number.start())

    def is_raised(offset: int) -> bool:
        box = _box(page, number.start() + offset)
        return box.height < 0.85 * first.height and box.bottom > first.bottom + 0.2 * first.height

    end = len(number[0])
    while end > 1 and is_raised(end - 1):
        end -= 1
    return number[0][:end] + raised(number[0][end:])

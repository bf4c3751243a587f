"""anydoc's picture of a document, as paragraphs."""

from __future__ import annotations

import mimetypes
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

import anydoc

from ...types.errors import ForkReduceError
from ..content import Attachment, Content, Paragraph
from ..markup import numeral, struck, table_text
from ..tables import sheet_paragraphs

HIDDEN_TEXT = "Hidden text was left out."
TRACKED_CHANGES = "It has tracked changes, which were read as accepted."
EMBEDDED_OBJECT = "An embedded object, such as a sheet or a chart, was not read."
COMMENTS = "Its comments were left out."

_NUMERALS = {"decimal": "1", "lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}


def converted(data: bytes, kind: anydoc.Format, altered: bytes | None = None) -> Content:
    """The file's text and footnotes. Its pictures and embedded files are attachments.

    `altered` is a copy of a workbook that has other values in its struck-out cells.
    """
    # Unlike `to_markdown`, this call has no way to send a file to a hosted service.
    try:
        document = anydoc.to_document(data, kind)
        other_blocks = anydoc.to_document(altered, kind).blocks if altered else []
    except anydoc.EncryptedError as error:
        raise ForkReduceError("It is encrypted. Save a copy without the password.", code="encrypted_file") from error
    except anydoc.ResourceLimitError as error:
        raise ForkReduceError(f"It is too large to read ({error}).", code="file_too_large") from error
    notes = document.notes
    writer = _Writer(kind, {note.id: number for number, note in enumerate(notes, 1)})
    writer.altered_sheets = [block.table for block in other_blocks if block.table]
    paragraphs = list(writer.paragraphs(document.blocks))
    for number, note in enumerate(notes, 1):
        paragraphs.append(Paragraph(f"[{number}] {writer.one_line(note.blocks)}"))
    return Content(paragraphs, attachments=[_attachment(asset) for asset in document.assets])


def name_only_sheet(content: Content, name: str) -> None:
    """anydoc gives a sheet its heading only where there are several."""
    if content.paragraphs and not content.paragraphs[0].heading:
        content.paragraphs.insert(0, Paragraph(name, heading=name))


def _attachment(asset: anydoc.Asset) -> Attachment:
    if asset.media_type.startswith("image/"):
        suffix = mimetypes.guess_extension(asset.media_type) or f".{asset.media_type.rpartition('/')[2]}"
        return Attachment(f"picture {asset.id + 1}{suffix}", asset.data, is_inline=True)
    return Attachment(f"embedded file {asset.id + 1}.{anydoc.format_from_bytes(asset.data) or 'bin'}", asset.data)


class _Writer:
    def __init__(self, kind: anydoc.Format, note_numbers: dict[str, int]) -> None:
        self._is_workbook = kind in ("xlsx", "ods")
        self._is_slides = kind == "pptx"
        self._note_numbers = note_numbers
        self.altered_sheets: list[anydoc.Table] = []

    def paragraphs(self, blocks: Iterable[anydoc.Block]) -> Iterator[Paragraph]:
        for block in blocks:
            if block.list:
                yield from self._items(block.list)
            elif block.table:
                yield from self._table(block.table)
            elif block.blocks:
                if self._is_slides:
                    yield Paragraph("Speaker notes:")
                yield from self.paragraphs(block.blocks)
            elif text := (block.text or self._text(block.content or [])).strip():
                yield Paragraph(text, heading=text if block.kind == "heading" else "")

    def one_line(self, blocks: Iterable[anydoc.Block]) -> str:
        return " ".join(" ".join(paragraph.text for paragraph in self.paragraphs(blocks)).split())

    def _items(self, items: anydoc.List) -> Iterator[Paragraph]:
        for number, item in enumerate(items.items, items.start):
            label = "•"
            if items.marker in _NUMERALS:
                label = item.marker_label or f"{numeral(number, _NUMERALS[items.marker])}."
            paragraphs = list(self.paragraphs(item.blocks))
            # An item that only holds a deeper list shows no number of its own.
            if paragraphs and not item.blocks[0].list:
                paragraphs[0] = replace(paragraphs[0], text=f"{label} {paragraphs[0].text}")
            yield from paragraphs

    def _rows(self, table: anydoc.Table) -> list[list[str]]:
        rows: list[list[str]] = []
        for slots in table.grid:
            row = [self.one_line(slot.cell.blocks) if slot.cell else "" for slot in slots]
            if any(row):
                # A cell that is merged downwards holds for each of its rows.
                for column, slot in enumerate(slots):
                    if slot.origin_col == column and slot.origin_row is not None:
                        row[column] = rows[slot.origin_row][column]
            rows.append(row)
        return rows

    def _table(self, table: anydoc.Table) -> list[Paragraph]:
        rows = self._rows(table)
        if self.altered_sheets:
            for row, others in zip(rows, self._rows(self.altered_sheets.pop(0)), strict=False):
                for column, (text, other) in enumerate(zip(row, others, strict=False)):
                    if text != other and "~~" not in text:
                        row[column] = struck(text)
        if self._is_workbook:
            return sheet_paragraphs(rows)
        return [Paragraph(table_text(rows), table_header=table_text(rows[: table.header_rows or 1]))]

    def _text(self, inlines: Iterable[anydoc.Inline]) -> str:
        text = ""
        for is_struck, run in groupby(inlines, lambda inline: bool(inline.style and inline.style.strike)):
            words = "".join(map(self._inline, run))
            text += struck(words) if is_struck else words
        return text

    def _inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "link":
                return self._text(inline.content or [])
            case "note_ref":
                return f"[{self._note_numbers.get(inline.note_id or '', '*')}]"
            case "line_break":
                return "\n"
            case "checkbox":
                return "☒" if inline.checked else "☐"
        return inline.text or ""

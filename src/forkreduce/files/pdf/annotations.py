"""What a PDF holds beside its pages' own content: form fields, comments and attached files."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, field
from typing import Any

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from ..content import Attachment, Content
from ..limits import MAX_FILE_BYTES, check_size
from .geometry import Box

_NOT_SHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_TICKED_FIELDS = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
# pdfium draws these only if the file holds a drawing of them.
_NOT_DRAWN = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_LINE, raw.FPDF_ANNOT_POLYGON, raw.FPDF_ANNOT_POLYLINE)
_NO_COMMENTS = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)


@dataclass
class Annotations:
    fields: list[Box] = field(default_factory=list)
    ticks: list[tuple[str, Box]] = field(default_factory=list)
    has_comments: bool = False
    changed_page: bool = False


def flatten(pdf: pdfium.PdfDocument, page: pdfium.PdfPage, content: Content) -> Annotations:
    """Make fields and typed-on notes part of the text, which shows once the page is opened again.

    Files that are pinned to the page go to `content`.
    """
    found = Annotations()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            kind = raw.FPDFAnnot_GetSubtype(annotation)
            if kind not in _NOT_DRAWN or raw.FPDFAnnot_HasKey(annotation, b"AP"):
                found.changed_page = True
            if kind == raw.FPDF_ANNOT_FILEATTACHMENT:
                if file := raw.FPDFAnnot_GetFileAttachment(annotation):
                    attach(pdfium.PdfAttachment(file, pdf), content)
            elif raw.FPDFAnnot_GetFlags(annotation) & _NOT_SHOWN:
                _hide(annotation)
            elif kind == raw.FPDF_ANNOT_WIDGET:
                _add_field(pdf, annotation, found)
            elif kind == raw.FPDF_ANNOT_FREETEXT and raw.FPDFAnnot_HasKey(annotation, b"AP"):
                continue
            elif kind not in _NO_COMMENTS and _string(annotation, b"Contents"):
                found.has_comments = True
        finally:
            raw.FPDFPage_CloseAnnot(annotation)
    if found.changed_page:
        raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    return found


def attach(file: pdfium.PdfAttachment, content: Content) -> None:
    name = file.get_name() or "attachment"
    try:
        attachment = Attachment(name, bytes(file.get_data()))
    except pdfium.PdfiumError:
        content.unread_parts.append(f"{name} was not read. The PDF names it, but does not hold it.")
        return
    # One file is often both listed and pinned to a page.
    if attachment not in content.attachments:
        content.attachments.append(attachment)
    size = sum(len(each.data) for each in content.attachments if isinstance(each.data, bytes))
    check_size(size, MAX_FILE_BYTES, "What is attached to it")


def _add_field(pdf: pdfium.PdfDocument, widget: Any, found: Annotations) -> None:
    rect = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(widget, rect)
    left, right = sorted((rect.left, rect.right))
    bottom, top = sorted((rect.bottom, rect.top))
    box = Box(left, bottom, right, top)
    if pdf.formenv:
        is_tick = raw.FPDFAnnot_GetFormFieldType(pdf.formenv, widget) in _TICKED_FIELDS
    else:
        is_tick = _string(widget, b"FT") == "Btn" and bool(_string(widget, b"AS"))
    if not is_tick:
        found.fields.append(box)
        return
    state = _string(widget, b"AS") or _string(widget, b"V")
    found.ticks.append(("☐" if state in ("", "Off") else "☒", box))
    _hide(widget)  # its own drawing is a path, or a letter such as "4" in a font of symbols


def _hide(annotation: Any) -> None:
    raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_HIDDEN)


def _string(annotation: Any, key: bytes) -> str:
    size = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    raw.FPDFAnnot_GetStringValue(annotation, key, buffer, size)
    return bytes(buffer).decode("utf-16-le", "replace").strip("\0 ")

"""Reading a file together with the files inside it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..types.errors import ForkReduceError, needs_extra
from ..types.text import named_pages
from .archives import labels
from .content import Attachment, Content, Paragraph
from .limits import MAX_DEPTH, MAX_TEXT_BYTES, check_inner_files, check_size, note_progress
from .readers import PICTURE_SUFFIXES, read_content, suffix_of

_LOGO = "It is a picture with no more writing than a logo has, and was left out."


@dataclass
class _Totals:
    """What one file has given so far, at every depth together."""

    files: int = 0
    unpacked: int = 0
    text: int = 0

    def check(self) -> None:
        check_inner_files(self.files, self.unpacked)
        check_size(self.text, MAX_TEXT_BYTES, "Its text")


def read_with_attachments(data: bytes, name: str) -> Content:
    """The file's content, followed by that of each attachment. One that cannot be read is listed, with the cause."""
    return _with_attachments(read_content(data, name), 0, _Totals())


def _with_attachments(content: Content, depth: int, totals: _Totals) -> Content:
    attachments, content.attachments = content.attachments, []
    totals.files += len(attachments)
    totals.text += sum(len(paragraph.text) for paragraph in content.paragraphs)
    totals.check()
    for label, attachment in zip(labels([each.name for each in attachments]), attachments, strict=True):
        try:
            _append(content, label, _read_attachment(attachment, label, depth + 1, totals))
        except (ForkReduceError, ImportError) as error:
            content.unread_parts.append(f"{label} was not read. {error}")
        # Outside the `try`, so that a limit passed at any depth refuses the whole file.
        totals.check()
        note_progress()
    return content


def _read_attachment(attachment: Attachment, name: str, depth: int, totals: _Totals) -> Content:
    if depth > MAX_DEPTH:
        raise ForkReduceError(f"It lies more than {MAX_DEPTH} files deep.", code="file_too_large")
    if _is_drawn_logo(attachment):
        return Content(notes=[_LOGO])
    suffix = suffix_of(name)
    data = attachment.data() if callable(attachment.data) else attachment.data
    if isinstance(data, Content):
        return _with_attachments(data, depth, totals)
    totals.unpacked += len(data)
    totals.check()
    if suffix in PICTURE_SUFFIXES:
        return _read_picture(data, name, attachment.is_inline)
    if not data:
        return Content()
    return _with_attachments(read_content(data, name), depth, totals)


def _is_drawn_logo(attachment: Attachment) -> bool:
    is_metafile = attachment.name.lower().endswith(("emf", "wmf"))
    if not (is_metafile and attachment.is_inline and isinstance(attachment.data, bytes)):
        return False
    with needs_extra("files", "Reading a picture"):
        from .scans.metafiles import is_logo

    return is_logo(attachment.data)


def _read_picture(data: bytes, name: str, is_inline: bool) -> Content:
    """A logo or a photograph leaves nothing unread."""
    with needs_extra("files", "Reading a picture"):
        from .scans.images import has_writing

    if not has_writing(data):
        # A picture that was sent as a file may be a screenshot of one line that matters.
        if not is_inline and (paragraphs := read_content(data, name).paragraphs):
            return Content(paragraphs)
        return Content(notes=[_LOGO])
    content = read_content(data, name)
    if is_inline:
        # Its "page 1" would be taken for that of the file that shows it.
        content.paragraphs = [replace(paragraph, page=None) for paragraph in content.paragraphs]
    return content


def _append(content: Content, name: str, inner: Content) -> None:
    if any(paragraph.text.strip() for paragraph in inner.paragraphs):
        content.paragraphs.append(Paragraph(f"File: {name}", heading=name, attachment=name))
    elif not (inner.unread_pages or inner.unread_parts or inner.notes):
        content.notes.append(f"{name} holds no text.")
    for paragraph in inner.paragraphs:
        path = f"{name}/{paragraph.attachment}" if paragraph.attachment else name
        content.paragraphs.append(replace(paragraph, attachment=path))
    if inner.unread_pages:
        content.unread_parts.append(f"{named_pages(inner.unread_pages)} of {name} could not be read.")
    content.unread_parts += [f"In {name}: {part}" for part in inner.unread_parts]
    content.notes += [f"In {name}: {note}" for note in inner.notes]

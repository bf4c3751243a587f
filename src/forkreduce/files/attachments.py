"""Reading a file together with the files inside it."""

from __future__ import annotations

from dataclasses import replace

from ..types.errors import ForkReduceError
from ..types.text import named_pages
from .content import Attachment, Content, Paragraph
from .limits import MAX_DEPTH, MAX_TEXT_BYTES, check_size
from .readers import read_content


def read_with_attachments(data: bytes, name: str, depth: int = 0) -> Content:
    """The file's content, followed by that of each attachment. One that cannot be read is listed, with the cause."""
    if depth > MAX_DEPTH:
        raise ForkReduceError(f"It lies more than {MAX_DEPTH} files deep.", code="file_too_large")
    content = read_content(data, name)
    size = _size_of(content)
    while content.attachments:
        attachment = content.attachments.pop(0)
        try:
            inner = read_with_attachments(attachment.data, attachment.name, depth + 1)
        except (ForkReduceError, ImportError) as error:
            content.unread_parts.append(f"{attachment.name} was not read. {error}")
            continue
        size += _size_of(inner)
        check_size(size, MAX_TEXT_BYTES, "Its text")
        _append(content, attachment, inner)
    return content


def _size_of(content: Content) -> int:
    return sum(len(paragraph.text) for paragraph in content.paragraphs)


def _append(content: Content, attachment: Attachment, inner: Content) -> None:
    name = attachment.name
    if inner.paragraphs:
        content.paragraphs.append(Paragraph(f"File: {name}", heading=name, attachment=name))
    for paragraph in inner.paragraphs:
        path = f"{name}/{paragraph.attachment}" if paragraph.attachment else name
        content.paragraphs.append(replace(paragraph, attachment=path))
    if inner.unread_pages:
        content.unread_parts.append(f"{named_pages(inner.unread_pages)} of {name} could not be read.")
    content.unread_parts += [f"In {name}: {part}" for part in inner.unread_parts]
    content.notes += [f"In {name}: {note}" for note in inner.notes]

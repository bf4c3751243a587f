"""What a reader finds in a file, before it is cut into blocks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: str
    page: int | None = None
    heading: str = ""
    """The heading of the section that this paragraph opens, if it opens one."""
    table_header: str = ""
    """For a table, the rows that its text starts with. They are repeated in each further block that it fills."""
    is_ocr: bool = False
    attachment: str = ""
    """The name of the file that it stands in, where that is inside the file that was loaded."""


@dataclass(frozen=True)
class Attachment:
    """A file inside another: attached to a mail or a PDF, embedded in a Word file, or packed in an archive."""

    name: str
    data: bytes | Callable[[], bytes | Content]
    """Its bytes, or a function to call when its turn comes. One that has no bytes of its own gives its content."""
    is_inline: bool = False
    """It is a picture shown among the text, as a logo is, and was not sent as a file."""


@dataclass
class Content:
    """A file's text, and all that its reader has to say about it. `Document` describes the three lists."""

    paragraphs: list[Paragraph] = field(default_factory=list)
    unread_pages: list[int] = field(default_factory=list)
    unread_parts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    """They are read in turn, each by the reader for its own name, and their text follows this file's."""

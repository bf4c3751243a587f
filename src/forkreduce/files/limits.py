"""The sizes past which a file is refused."""

from __future__ import annotations

from collections.abc import Callable

from ..types.errors import ForkReduceError

MB = 1_000_000
MAX_FILE_BYTES = 500 * MB
MAX_TEXT_BYTES = 50 * MB
MAX_WORD_XML_BYTES = 100 * MB
MAX_PDF_STREAM_BYTES = 1000 * MB
MAX_PAGES = 10_000
MAX_DEPTH = 5
"""Of files inside files, such as a PDF in a mail in an archive."""


progress_listeners: list[Callable[[], None]] = []


def check_size(size: int, limit: int, subject: str) -> None:
    if size > limit:
        raise ForkReduceError(f"{subject} is over the limit of {limit // MB:,} MB.", code="file_too_large")


def note_progress() -> None:
    """A reader with long work to do calls this after each page. In a worker process it renews the time limit."""
    for listener in progress_listeners:
        listener()

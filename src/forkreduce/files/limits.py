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
MAX_INNER_FILES = 10_000
MAX_INNER_BYTES = 2000 * MB
"""These two hold for all that one file has inside it, at every depth together."""

MAX_MEMORY_BYTES = 2000 * MB
"""For a worker process, beside twice the size of its file."""
MAX_SILENT_SECONDS = 60
"""How long a worker process may go without progress. A large file gets a second more for each megabyte."""

progress_listeners: list[Callable[[], None]] = []


def check_size(size: int, limit: int, subject: str) -> None:
    if size > limit:
        raise ForkReduceError(f"{subject} is over the limit of {limit // MB:,} MB.", code="file_too_large")


def check_inner_files(count: int, size: int) -> None:
    if count > MAX_INNER_FILES:
        raise ForkReduceError(f"It holds more than the limit of {MAX_INNER_FILES:,} files.", code="file_too_large")
    check_size(size, MAX_INNER_BYTES, "Its unpacked size")


def note_progress() -> None:
    """A reader with long work to do calls this after each page. In a worker process it renews the time limit."""
    for listener in progress_listeners:
        listener()

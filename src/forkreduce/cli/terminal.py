"""What the command prints. Names and messages come from outside, so they are never read as markup."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.control import Control
from rich.segment import ControlType

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f]")
_NAMES_SHOWN = 5


def say(text: str, style: str = "", *, stderr: bool = False) -> None:
    console = Console(stderr=stderr)
    # On Windows, output that goes to a file or a pipe has a code page, which lacks most letters.
    printable = _CONTROL.sub(" ", text).encode(console.encoding, "backslashreplace").decode(console.encoding)
    console.out(printable, style=style, highlight=False)


def complain(text: str, style: str = "yellow") -> None:
    """Print one line on standard error. In a terminal it replaces the progress line, which is next drawn below it."""
    Console(stderr=True).control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))
    say(f"forkreduce: {' '.join(text.split())}", style, stderr=True)


@contextmanager
def showing_waits() -> Iterator[None]:
    """Print the library's warnings, which say what a run waits for and why it stops."""
    logger = logging.getLogger("forkreduce")
    handler = _Complaints(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class _Complaints(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A closed pipe must not end a paid run, and Rich exits when it meets one.
        with suppress(OSError, ValueError, SystemExit):
            complain(record.getMessage())


def show_figures(rows: Iterable[tuple[str, str]]) -> None:
    for label, figure in rows:
        say(f"{label:<24}{figure}")


def point_out_amendments(names: list[str]) -> None:
    """One line on the files that look like amendments and are rows of their own, if there are any."""
    if not names:
        return
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    complain(
        f"Possible amendments, read apart from their contracts: {', '.join(names[:_NAMES_SHOWN])}{more}. "
        "For the terms now in force, give each contract and its amendments a folder, and use --group folders."
    )

"""What the command prints. Names and messages come from outside, so they are never read as markup."""

from __future__ import annotations

import re
from collections.abc import Iterable

from rich.console import Console

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f]")


def say(text: str, style: str = "", *, stderr: bool = False) -> None:
    console = Console(stderr=stderr)
    # On Windows, output that goes to a file or a pipe has a code page, which lacks most letters.
    printable = _CONTROL.sub(" ", text).encode(console.encoding, "backslashreplace").decode(console.encoding)
    console.out(printable, style=style, highlight=False)


def complain(text: str) -> None:
    say(f"forkreduce: {' '.join(text.split())}", "yellow", stderr=True)


def show_figures(rows: Iterable[tuple[str, str]]) -> None:
    for label, figure in rows:
        say(f"{label:<24}{figure}")

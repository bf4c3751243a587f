"""What the command prints. Names and messages come from outside, so they are never read as markup."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rich.console import Console

from ..core.text import clean_text

_NAMED = 3


def say(text: str, style: str = "", *, stderr: bool = False) -> None:
    console = Console(stderr=stderr)
    # On Windows, output that goes to a file or a pipe has a code page, which lacks most letters.
    printable = clean_text(text).encode(console.encoding, "backslashreplace").decode(console.encoding)
    console.out(printable, style=style, highlight=False)


def complain(text: str) -> None:
    say(f"forkreduce: {' '.join(text.split())}", "yellow", stderr=True)


def show_figures(rows: Iterable[tuple[str, str]]) -> None:
    for label, figure in rows:
        say(f"{label:<24}{figure}")


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
    return ", ".join(names[:_NAMED]) + more

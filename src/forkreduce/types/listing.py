"""The `id:` lists in reduce and pack tails. No other line of such a tail starts with `id: `."""

from __future__ import annotations

import re

from .errors import ArgumentError
from .text import clean_text

_ID_LINE = re.compile(r"(?:\A|(?<=[\n\r\x85\u2028\u2029]))(?=id:)")


def labelled(label: str, text: str) -> str:
    """Further lines are indented, so that none can pass for a label."""
    return f"{label}: " + "\n  ".join(clean_text(text).strip().splitlines())


def prose(text: str) -> str:
    """A caller's text, with any line that looks like an id line indented."""
    return _ID_LINE.sub(" ", clean_text(text))


def require_ids(ids: list[str]) -> None:
    seen: set[str] = set()
    for name in ids:
        if not isinstance(name, str) or clean_text(name).strip().splitlines() != [name]:
            raise ArgumentError(f"An id must be one line of text with no space around it: {name!r}.", code="bad_id")
        if name in seen:
            raise ArgumentError(f"The id {name!r} is used twice.", code="duplicate_id")
        seen.add(name)

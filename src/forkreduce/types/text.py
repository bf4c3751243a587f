"""Cleaning text, and guessing its size in tokens."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from itertools import groupby

_UNSENDABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_LIGHT = bytes(byte for byte in range(128) if chr(byte) not in string.digits)
_SEPARATORS = "\x0b\x0c\x1c\x1d\x1e\x1f"


def clean_text(text: str) -> str:
    """Remove what providers refuse, without gluing together the words that a control character kept apart."""
    return _UNSENDABLE.sub(_replacement, text)


def _replacement(match: re.Match[str]) -> str:
    if match[0] in _SEPARATORS:
        return " "
    return "\ufffd" if match[0] >= "\ud800" else ""


def count_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def estimate_tokens(size: int) -> int:
    """One token for every four characters or bytes, rounded up."""
    return -(-size // 4)


def text_tokens(text: str) -> int:
    """Counts bytes, because scripts such as Chinese take far more than a token for four characters."""
    return estimate_tokens(count_bytes(text))


def weight(text: str) -> int:
    """Bytes, with those of digits and of other scripts counted twice, as they make about twice the tokens."""
    data = text.encode(errors="replace")
    return len(data) + len(data.translate(None, _LIGHT))


def some_of(names: Sequence[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def counted(count: int, noun: str, state: str = "") -> str:
    """Such as "1 page not read" or "2 pages not read"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'} {state}".strip()


def named_pages(pages: Sequence[int]) -> str:
    """Such as "Page 3" or "Pages 3, 4"."""
    return f"{'Pages' if pages[1:] else 'Page'} {page_list(pages)}"


def page_list(pages: Sequence[int]) -> str:
    return ", ".join(map(str, pages))


def page_ranges(pages: Sequence[int]) -> str:
    """Such as "2, 5-9"."""
    runs = [[page for _, page in run] for _, run in groupby(enumerate(pages), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)

"""Cleaning text, and guessing its size in tokens."""

from __future__ import annotations

import re

_UNSENDABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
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

"""The simulator's own token counts. They share no code with the library's estimates."""

from __future__ import annotations

import math
import re

_PIECE = re.compile(r" ?[A-Za-z]{1,7}|\d{1,3}|\s+|.", re.DOTALL)


def count_tokens(text: str, bytes_per_token: float | None = 4) -> int:
    """By size or, with no ratio, in pieces as a real tokenizer cuts them: short words, three digits, each sign."""
    if bytes_per_token is None:
        return sum(1 for _ in _PIECE.finditer(text))
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return math.ceil(size / bytes_per_token)

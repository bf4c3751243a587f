"""How many bytes of text make a token on each family of models."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

USUAL_BYTES_PER_TOKEN = 4.0

# From Anthropic's overview of its models. The first match counts.
_FAMILIES = {
    r"claude-(?:opus-4[-.][7-9]|[a-z]+-[5-9](?!\d))": 2.5,
    r"claude": 3.4,
}
_ENOUGH_BYTES = 8000
"""In a shorter prompt, the provider's own words around it would distort the ratio."""
_PLAUSIBLE = 1.0, 7.0
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]+")


class TokenRatio:
    """The family's bytes for a token, until the provider's counts give a better figure."""

    def __init__(self, model_names: Iterable[str] = ()) -> None:
        self.listed = min(map(_listed_for, model_names), default=USUAL_BYTES_PER_TOKEN)
        self.current = self.listed

    @property
    def for_splitting(self) -> float:
        """It never changes, or a rerun would cut other parts and pay again. The window's reserve covers 3.4."""
        return self.listed if self.listed < 3 else USUAL_BYTES_PER_TOKEN

    def tokens_in(self, size: int) -> int:
        return math.ceil(size / self.current)

    def steady_tokens_in(self, size: int) -> int:
        """The count that decides what fits a window."""
        return math.ceil(size / self.for_splitting)

    def learn(self, size: int, reported_tokens: int) -> None:
        if size >= _ENOUGH_BYTES and reported_tokens and _PLAUSIBLE[0] <= size / reported_tokens <= _PLAUSIBLE[1]:
            self.current = size / reported_tokens


def least_tokens(text: str) -> int:
    """A count that no tokenizer goes below: nine for ten words or, in scripts without spaces, one for four letters."""
    unspaced = 0 if text.isascii() else sum(map(len, _UNSPACED.findall(text)))
    return max(len(text.split()) * 9 // 10, unspaced // 4)


def _listed_for(name: str) -> float:
    return next((ratio for family, ratio in _FAMILIES.items() if re.search(family, name)), USUAL_BYTES_PER_TOKEN)

"""Telling a quote that was copied badly from one that was misread.

A repair that swaps "$5,000" for "$50,000" gives a real quote to an answer that was made from the wrong figure.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

_NUMBER = re.compile(r"\d+(?:[,.'\xa0\u202f]\d{3}(?!\d))*(?:[.,]\d+)?")
_THOUSANDS_MARK = re.compile(r"[,.'\xa0\u202f](?=\d{3}(?!\d))")
_WORD = re.compile(r"[^\W\d_]+")
_NEGATION = re.compile(
    r"\b(?:no|not(?! limited to)|non|none|never|neither|nor|cannot|nothing|without(?! limitation)|unless|except)\b"
    r"|n['’]t\b",
    re.IGNORECASE,
)
_UP_TO_NINETEEN = (
    "zero one two three four five six seven eight nine ten "
    "eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_MONTHS = "january february march april may june july august september october november december"
_VALUES = {
    **{word: str(value) for value, word in enumerate(_UP_TO_NINETEEN.split())},
    **{word: f"{value}0" for value, word in enumerate(_TENS.split(), 2)},
    **{word: str(value) for value, word in enumerate(_MONTHS.split(), 1)},
    **{word: word for word in ("hundred", "thousand", "million", "billion")},
}


@dataclass(frozen=True)
class Requote:
    """A quote that failed its check, and the one that the model gave in its place."""

    old: str
    new: str

    @property
    def changes_meaning(self) -> bool:
        """A figure or a date of the old quote is gone, or a negation has come or gone."""
        return bool(self._misread_figures) or self._changes_negation

    def supports(self, claim: str, *, is_confirmed: bool) -> bool:
        """Whether a claim that was made with the old quote can stand with the new one.

        A claim with no figure shows nothing either way, so the model must have confirmed it.
        """
        if not claim.strip():
            return True
        stated = figures(claim).keys()
        if self._changes_negation or not stated <= figures(self.new).keys() or self._is_misread_in(claim):
            return False
        return bool(stated) or is_confirmed

    def is_corrected(self, old_claim: str, new_claim: str) -> bool:
        """Whether the model changed its claim in the way that the new quote calls for."""
        if old_claim == new_claim or self._is_misread_in(new_claim):
            return False
        unsupported = figures(old_claim) - figures(self.new)
        return not self._misread_figures or not unsupported or bool(unsupported - figures(new_claim))

    @property
    def _misread_figures(self) -> Counter[str]:
        return figures(self.old) - figures(self.new)

    @property
    def _changes_negation(self) -> bool:
        return len(_NEGATION.findall(self.old)) != len(_NEGATION.findall(self.new))

    def _is_misread_in(self, claim: str) -> bool:
        return bool((figures(claim) - figures(self.new)) & self._misread_figures)


def figures(text: str) -> Counter[str]:
    """The numbers in a text, in one spelling. English number words and months count as their numbers."""
    found = Counter(_plain_number(number) for number in _NUMBER.findall(text))
    for word in _WORD.findall(text):
        # In lower case, "may" is the verb.
        if word != "may" and word.lower() in _VALUES:
            found[_VALUES[word.lower()]] += 1
    return found


def _plain_number(number: str) -> str:
    whole, _, fraction = _THOUSANDS_MARK.sub("", number).replace(",", ".").partition(".")
    return f"{whole.lstrip('0') or 0}.{fraction.rstrip('0')}".removesuffix(".")

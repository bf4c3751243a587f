"""Telling a quote that was copied badly from one that was misread.

A repair that swaps "$5,000" for "$50,000" gives a real quote to an answer that was made from the wrong figure.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

_TOKEN = re.compile(r"\d+(?:[,.'\xa0\u202f]\d{3}(?!\d))*(?:[.,]\d+)?|[^\W\d_]+")
_THOUSANDS_MARK = re.compile(r"[,.'\xa0\u202f](?=\d{3}(?!\d))")
_VERDICT = re.compile(r"\b(?:true|false|yes|no)\b")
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
    **{word: value for value, word in enumerate(_UP_TO_NINETEEN.split())},
    **{word: value * 10 for value, word in enumerate(_TENS.split(), 2)},
    **{word: value for value, word in enumerate(_MONTHS.split(), 1)},
}
_SCALES = {"hundred": 100, "k": 1000, "thousand": 1000, "m": 10**6, "million": 10**6, "bn": 10**9, "billion": 10**9}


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

        A claim that takes no figure from the new quote shows nothing either way, so the model must have confirmed it.
        """
        if not claim.strip():
            return True
        if self._changes_negation or self._is_misread_in(claim):
            return False
        return is_confirmed or bool(figures(claim) & figures(self.new))

    def is_corrected(self, old_claim: str, new_claim: str, *, is_confirmed: bool) -> bool:
        """Whether the model changed its claim in the way that the new quote calls for. Rewording it is not enough."""
        if _TOKEN.findall(old_claim.lower()) == _TOKEN.findall(new_claim.lower()) or self._is_misread_in(new_claim):
            return False
        old_verdicts, new_verdicts = (_VERDICT.findall(claim.lower()) for claim in (old_claim, new_claim))
        if self._changes_negation and old_verdicts:
            return old_verdicts[:1] != new_verdicts[:1]
        if self._changes_negation:
            return is_confirmed or _negations(old_claim) != _negations(new_claim)
        return is_confirmed or old_verdicts != new_verdicts or self._is_misread_in(old_claim)

    @property
    def _misread_figures(self) -> Counter[Decimal]:
        return figures(self.old) - figures(self.new)

    @property
    def _changes_negation(self) -> bool:
        return _negations(self.old) != _negations(self.new)

    def _is_misread_in(self, claim: str) -> bool:
        return bool((figures(claim) - figures(self.new)) & self._misread_figures)


def _negations(text: str) -> int:
    return len(_NEGATION.findall(text))


def figures(text: str) -> Counter[Decimal]:
    """The numbers in a text, by value. English number words and months count as their numbers."""
    found: list[Decimal] = []
    follows_number = False
    for token in _TOKEN.findall(text):
        word, count = token.lower(), len(found)
        if token[0].isdecimal():
            found.append(_plain_number(token))
        elif word in _SCALES and follows_number:
            found[-1] *= _SCALES[word]
            continue
        elif word in _VALUES and token != "may":  # In lower case, "may" is the verb.
            found.append(Decimal(_VALUES[word]))
        follows_number = len(found) > count
    return Counter(found)


def _plain_number(number: str) -> Decimal:
    return Decimal(_THOUSANDS_MARK.sub("", number).replace(",", "."))

"""Telling a quote that was copied badly from one that was misread.

A repair that swaps "$5,000" for "$50,000" gives a real quote to an answer that was made from the wrong figure.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from .figures import Figure, figures_claimed, figures_given, is_stated
from .short_quotes import shortened_like

_WORD = re.compile(r"[^\W_]+")
_VERDICT = re.compile(r"\b(?:true|false|yes|no)\b")
_NEGATION = re.compile(
    r"\b(?:no|not(?! limited to)|non|none|never|neither|nor|cannot|nothing|without(?! limitation)|unless|except)\b"
    r"|n['’]t\b",
    re.IGNORECASE,
)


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
        return is_confirmed or any(is_stated(figure, figures_given(self.new)) for figure in figures_claimed(claim))

    def is_corrected(self, old_claim: str, new_claim: str, *, is_confirmed: bool) -> bool:
        """Whether the model changed its claim in the way that the new quote calls for. Rewording it is not enough."""
        if _WORD.findall(old_claim.lower()) == _WORD.findall(new_claim.lower()) or self._is_misread_in(new_claim):
            return False
        old_verdicts, new_verdicts = (_VERDICT.findall(claim.lower()) for claim in (old_claim, new_claim))
        if self._changes_negation and old_verdicts:
            return old_verdicts[:1] != new_verdicts[:1]
        if self._changes_negation:
            return is_confirmed or negations(old_claim) != negations(new_claim)
        return is_confirmed or old_verdicts != new_verdicts or self._is_misread_in(old_claim)

    @property
    def _misread_figures(self) -> list[Figure]:
        return [figure for figure in figures_claimed(self.old) if not is_stated(figure, figures_given(self.new))]

    @property
    def _changes_negation(self) -> bool:
        return negations(self.old) != negations(shortened_like(self.old, self.new))

    def _is_misread_in(self, claim: str) -> bool:
        unsupported = (figure for figure in figures_claimed(claim) if not is_stated(figure, figures_given(self.new)))
        return any(is_stated(figure, self._misread_figures) for figure in unsupported)


def negations(text: str) -> int:
    return len(_NEGATION.findall(text))

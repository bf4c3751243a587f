"""When a model's words say what a label's words do. The rules err towards calling an answer wrong."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ..citations.dates import Date
from ..citations.figures import Figure, Number, take_figures
from ..citations.misreading import negations

_FILLERS = frozenset(["a", "an", "the", "of", "and", "is", "are", "s", "state", "law", "laws"])
_DENIAL = re.compile(r"\b(?:excluding|other than|rather than|instead of|prohibited|forbidden)\b")
# Chinese and Japanese have no spaces, so each character stands for a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_ANY_ORDER = 2
"""So few words may come in any order, as in "Delaware courts" and "the courts of Delaware"."""
_OVERLAP = 0.5


class _Reading(NamedTuple):
    words: list[str]
    figures: list[Figure]
    negations: int


def words_of(text: str) -> list[str]:
    """The words, without case, accents or punctuation."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return _WORD.findall("".join(letter for letter in letters if not unicodedata.combining(letter)))


def says(answer: str, label: str) -> bool:
    """Whether the answer has the label's words, as many negations, and the same figures if the label has any."""
    if answer.casefold().split() == label.casefold().split():
        return True
    given, wanted = _read(answer), _read(label)
    if given.negations != wanted.negations or not (wanted.words or wanted.figures):
        return False
    if wanted.figures and not _are_same_figures(given.figures, wanted.figures):
        return False
    if len(wanted.words) <= _ANY_ORDER:
        return set(wanted.words) <= set(given.words)
    remaining = iter(given.words)
    return all(word in remaining for word in wanted.words)


def items_said(answers: Sequence[str], labels: Sequence[str]) -> int:
    """How many of the labels have an item of their own among the answers."""
    candidates = [{number for number, answer in enumerate(answers) if says(answer, label)} for label in labels]
    taken: set[int] = set()
    # The label with the least choice goes first, so that a vaguer one does not take its item.
    for numbers in sorted(candidates, key=len):
        if free := numbers - taken:
            taken.add(min(free))
    return len(taken)


def covers(quote: str, passage: str) -> bool:
    """Whether the quote holds the passage, or half of all the words of the two are in both."""
    quoted, wanted = words_of(quote), words_of(passage)
    if not wanted:
        return False
    if f" {' '.join(wanted)} " in f" {' '.join(quoted)} ":
        return True
    return len({*quoted} & {*wanted}) >= _OVERLAP * len({*quoted, *wanted})


def is_same_number(one: Number, other: Number) -> bool:
    """A unit counts only where both have one."""
    if one.unit and other.unit:
        return one.states(other) and other.states(one)
    return one.states(other) or other.states(one)


@lru_cache(maxsize=4096)
def _read(text: str) -> _Reading:
    figures, rest = take_figures(text)
    words = [word.removesuffix("s") for word in words_of(rest) if word not in _FILLERS]
    minus_signs = re.findall(r"(?<![\w.)%])[-−][$€£]?\d", text)
    return _Reading(words, figures, negations(text) + len(_DENIAL.findall(text.casefold())) + len(minus_signs))


def _are_same_figures(given: Sequence[Figure], wanted: Sequence[Figure]) -> bool:
    return len(given) == len(wanted) and all(map(_is_same_figure, given, wanted))


def _is_same_figure(given: Figure, wanted: Figure) -> bool:
    if isinstance(given, Date):
        return isinstance(wanted, Date) and given.states(wanted)
    return isinstance(wanted, Number) and is_same_number(given, wanted)

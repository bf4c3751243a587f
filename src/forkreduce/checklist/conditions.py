"""Reading a question's `only_if`, as people type it."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

from ..plan.conditions import cycle_in
from ..types.errors import ArgumentError
from .questions import Answer, ListAnswer, Question

_LONGEST = 2000
_RELATION = re.compile(r"==?|[:＝：]|\s(?:is|equals)\s", re.IGNORECASE)
_OPENING = re.compile(r"^(?:only\s+)?(?:if|when)\s+", re.IGNORECASE)
_SEPARATORS = (r"\|", r";", r"(?i),?\sor\s|,\s", r"[,/]")
_QUOTATION_MARKS = "\"'“”‘’"
_YES_NO = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_NUMBER = re.compile(r"-?(?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d+)?")


class Presence(Enum):
    """The two answers that any question can have."""

    FOUND = "found"
    NOT_FOUND = "not found"


@dataclass(frozen=True)
class OnlyIf:
    """The id of the question that another depends on, and the answers after which that other is asked."""

    after: str
    answers: frozenset[object]

    def holds(self, output: Answer | ListAnswer, *, is_fully_read: bool) -> bool:
        """True also where the answer does not settle it."""
        if isinstance(output, ListAnswer):
            output = Answer(found=bool(output.items), citations=[], answer=len(output.items) or None)
        found, value = output.found, output.answer
        if isinstance(value, str):
            value = _plain(value)
        has_value = value not in (None, "")
        if found != has_value or not (found or is_fully_read):
            return True
        if not found:
            return Presence.NOT_FOUND in self.answers
        return Presence.FOUND in self.answers or value in self.answers


def conditions_of(questions: Sequence[Question], places: Sequence[str] = ()) -> dict[str, OnlyIf]:
    """Each condition, by the id of its question. `places` say where the questions stand in their file."""
    by_id: dict[str, list[Question]] = {}
    for question in questions:
        by_id.setdefault(_id_key(question.id or ""), []).append(question)
    conditions, openings = {}, {}
    for number, question in enumerate(questions):
        if not question.only_if:
            continue
        name = question.id or ""
        place = places[number] if places else f"The question {name!r}"
        openings[name] = f"{place} has only_if {question.only_if!r:.80}, but"
        try:
            conditions[name] = _read(question.only_if.strip(), by_id)
        except ValueError as error:
            raise ArgumentError(f"{openings[name]} {error}") from None
    cycle = cycle_in({name: [condition.after] for name, condition in conditions.items()})
    if len(cycle) == 1:
        raise ArgumentError(f"{openings[cycle[0]]} a question cannot depend on itself.")
    if cycle:
        raise ArgumentError(f"{openings[cycle[0]]} these depend on each other in a cycle: {', '.join(cycle)}.")
    return conditions


def _read(text: str, by_id: dict[str, list[Question]]) -> OnlyIf:
    if len(text) > _LONGEST:
        raise ValueError(f"that is longer than {_LONGEST:,} characters.")
    # An id or a choice may itself hold a colon or "is", so each is tried, the longest id first.
    readings = [
        (each[: relation.start()].strip(), each[relation.end() :])
        for each in (text, _OPENING.sub("", text))
        for relation in reversed(list(_RELATION.finditer(each)))
    ]
    if not readings or readings[-1][0].endswith(("!", "<", ">")):
        raise ValueError('it must name a question and an answer, as in "q3 = yes".')
    for name, answers in readings:
        alike = by_id.get(_id_key(name), [])
        match [question for question in alike if question.id == name] or alike:
            case [parent]:
                return OnlyIf(parent.id or "", _answers(answers, parent))
            case [one, other, *_]:
                raise ValueError(f"{name!r} could be {one.id!r} or {other.id!r}.")
    raise ValueError(f"no question has the id {readings[-1][0]!r:.80}.")


def _answers(text: str, parent: Question) -> frozenset[object]:
    """The text is divided only where it has to be, since a choice may hold a separator."""
    for pieces in ([text], *(re.split(separator, text) for separator in _SEPARATORS)):
        answers = frozenset(_answer(_plain(piece), parent) for piece in pieces)
        if None not in answers:
            return answers
        if parent.type == "number" and "," in text and "|" not in text:
            break  # "1,5" could be one number or two.
    own = {
        "yes/no": "yes, no, ",
        "choice": "".join(f"{choice}, " for choice in parent.choices),
        "number": "a number such as 1500.5, ",
        "date": "a date such as 2030-01-31, ",
    }.get(parent.type or "", "")
    advice = " To test what it says, give it the type yes/no or choice." if parent.type == "text" else ""
    raise ValueError(f"{parent.id!r} cannot have that answer. Use one of: {own}found, not found.{advice}")


def _answer(text: str, parent: Question) -> object:
    """The answer in the form that `OnlyIf.holds` compares, or None if the question cannot have it."""
    if text in map(_plain, parent.choices):
        return text
    with suppress(ValueError):
        return Presence(re.sub("[-_]", " ", text))
    if parent.type == "yes/no":
        return _YES_NO.get(text)
    if parent.type == "number" and _NUMBER.fullmatch(text):
        return float(text.replace(",", ""))
    if parent.type == "date":
        with suppress(ValueError):
            return datetime.date.fromisoformat(text)
    return None


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).removesuffix(".").strip(_QUOTATION_MARKS)


def _id_key(name: str) -> str:
    """The page shows an id's underscores as spaces, and a text file has it in brackets."""
    return re.sub(r"[\s_]", "", _plain(name).strip("[]"))

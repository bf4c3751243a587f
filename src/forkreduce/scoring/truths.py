"""What is known to be right about a review's answers, from its marks or from labels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import PurePosixPath
from typing import NamedTuple

from ..report import Overview
from ..results.items import Item
from ..results.marks import Mark
from ..results.parts import text_of
from ..types.errors import ForkReduceError
from ..types.text import some_of
from .labels import Label, TypedNumber
from .values import Value, agrees, answer_value, is_absent, kind_of, label_value

Cell = tuple[str, str]
"""A document's name and a question's id."""

_LIST_LENGTH = re.compile(r"[\d,]+ items?")
"""What `answers.csv` has as a list's answer."""


class Apart(NamedTuple):
    """A mark or a label that was not scored."""

    reason: str
    document: str
    id: str
    place: str = ""
    """A label's row."""


@dataclass(frozen=True)
class Truth:
    """The right answer to one question of one document."""

    value: Value
    text: str
    are_passages: bool = False
    """The value is passages, which the answer's quotes are compared with."""
    rejected: str | None = None
    """Words that a reviewer has replaced, and which are wrong however much they resemble the new ones."""
    time: float = 0.0
    """When it was marked."""


@dataclass
class Truths:
    """All that a review is scored against, and what could not be used."""

    by_cell: dict[Cell, Truth] = field(default_factory=dict)
    apart: list[Apart] = field(default_factory=list)


def cells_of(overview: Overview) -> dict[Cell, Item]:
    """Every answer, and a gap for each question of a document that never ran."""
    return {
        (review.name, item.id): item
        for review in overview.reviews
        for item in review.answers or review.unanswered(overview.questions)
    }


def from_marks(overview: Overview, saved: Sequence[Mark]) -> Truths:
    """`saved` is every mark of the folder, so also those whose document or question is gone."""
    truths = Truths()
    for cell, item in cells_of(overview).items():
        if (mark := item.mark) is None:
            continue
        if not mark.settles:
            truths.apart.append(Apart("Stale mark" if mark.is_stale else "Flagged, with no decision", *cell))
            continue
        try:
            truths.by_cell[cell] = _truth_of(mark, item)
        except ValueError:
            truths.apart.append(Apart("Correction that does not fit the question's type", *cell))
    attached = {mark for item in overview.answers for mark in item.history}
    latest = {(mark.document, mark.id, mark.question): mark for mark in saved}
    for mark in latest.values():
        if mark not in attached and mark.decision != "cleared":
            truths.apart.append(Apart("Mark on an answer that this run lacks", mark.document, mark.id))
    return truths


def _truth_of(mark: Mark, item: Item) -> Truth:
    given = answer_value(item)
    if mark.decision == "accepted":
        return Truth(given, item.gist or "Not found", time=mark.time.timestamp())
    value = label_value(Label("", mark.document, mark.id, (TypedNumber(text_of(mark.answer)),)), item)
    is_reworded = isinstance(given, str) and given.casefold().split() != mark.answer_text.casefold().split()
    return Truth(value, mark.answer_text, rejected=str(given) if is_reworded else None, time=mark.time.timestamp())


def from_labels(overview: Overview, labels: Sequence[Label]) -> Truths:
    """Raises `ForkReduceError` for a label that can be read in more than one way."""
    truths, cells = Truths(), cells_of(overview)
    documents_named = cache(partial(_documents_named, [review.name for review in overview.reviews]))
    questions_named = cache(partial(_questions_named, overview.questions))
    rows: dict[Cell, list[Label]] = {}
    for label in labels:
        documents, ids = documents_named(label.document), questions_named(label.id)
        for written, matches in ((label.document, documents), (label.id, ids)):
            if len(matches) > 1:
                raise _unclear(label, f"{written!r:.80} could mean any of {some_of(matches)}.")
        if documents and ids and (documents[0], ids[0]) in cells:
            rows.setdefault((documents[0], ids[0]), []).append(label)
        else:
            reason = "Label for no such question" if documents else "Label for no such document"
            truths.apart.append(Apart(reason, label.document, label.id, label.place))
    for cell, own in rows.items():
        if cells[cell].is_list and _LIST_LENGTH.fullmatch("".join(own[0].answers)):
            truths.apart.append(Apart("Label with a list's length, and not its items", *cell, own[0].place))
        else:
            truths.by_cell[cell] = _truth_in(own, cells[cell])
    return truths


def _truth_in(labels: Sequence[Label], item: Item) -> Truth:
    """Several rows for one answer are a list's items, or passages, or else must say the same."""
    first, *others = labels
    answers = tuple(dict.fromkeys(answer for label in labels for answer in label.answers if not is_absent(answer)))
    if first.are_passages:
        return Truth(answers or None, "; ".join(answers) or "Not found", are_passages=True)
    kind = kind_of(item)
    if kind == "list" and others:
        first, others = replace(first, answers=answers), []
    value = _value_of(first, item)
    for other in others:
        again = _value_of(other, item)
        if not (agrees(value, again, kind) and agrees(again, value, kind)):
            raise _unclear(other, f"it gives another answer than {first.place} to {other.id!r} of {other.document!r}.")
    return Truth(value, "Not found" if value is None else "; ".join(first.answers))


def _value_of(label: Label, item: Item) -> Value:
    try:
        return label_value(label, item)
    except ValueError as error:
        raise _unclear(label, f"{'; '.join(label.answers)!r:.80} {error}") from None


def _unclear(label: Label, reason: str) -> ForkReduceError:
    return ForkReduceError(f"{label.place} of the labels: {reason}", code="bad_labels")


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _questions_named(questions: dict[str, str], written: str) -> list[str]:
    """By id, or else by the question's words."""
    if written in questions:
        return [written]
    by_id = [name for name in questions if _folded(name) == _folded(written)]
    return by_id or [name for name, words in questions.items() if _folded(words) == _folded(written)]


def _documents_named(names: Sequence[str], written: str) -> list[str]:
    """People write a name in another case, with more or fewer of its folders, or without its ending."""
    if written in names:
        return [written]
    wanted = "/" + _folded(written).replace("\\", "/").strip("/")
    paths = {name: f"/{_folded(name)}" for name in names}
    same = [name for name, path in paths.items() if path == wanted]
    longest = max((path for path in paths.values() if wanted.endswith(path)), key=len, default=None)
    nested = [name for name, path in paths.items() if path.endswith(wanted) or path == longest]
    bare = [name for name, path in paths.items() if path.removesuffix(PurePosixPath(path).suffix).endswith(wanted)]
    return same or nested or bare

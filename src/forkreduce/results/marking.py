"""Which answer a mark belongs to after a rerun, whether it is stale, and what it means for the summary."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..types.documents import Document
from ..types.errors import require_argument
from ..types.query import QueryResult
from ..types.walk import fields_of
from .items import Item
from .marks import Mark
from .values import json_bytes, tagged

if TYPE_CHECKING:
    from .reviews import Review

_DEFAULT_ID = re.compile(r"q\d+b*")
_OUTDATED = "A reviewer has changed an answer behind this since it was written. Run the review again to update it."


def attach(marks: Iterable[Mark], reviews: Sequence[Review]) -> None:
    """Add each mark to its answer's history. One whose document or question is gone waits for its return."""
    by_name = {review.name: [review] for review in reviews}
    for mark in marks:
        require_argument(isinstance(mark, Mark), "marks must be a list of Mark, as OutputFolder.marks() gives.")
        # A document whose name is gone may have been renamed.
        for review in by_name.get(mark.document) or [each for each in reviews if each.text_hash == mark.document_hash]:
            if item := item_of(mark, review.answers):
                item.history.append(replace(mark, is_stale=not is_current(mark, review.text_hash, item.result)))


def item_of(mark: Mark, answers: Sequence[Item]) -> Item | None:
    """An id that the user chose names its question. A default id shifts when a question is inserted above it."""
    named = [] if is_default_id(mark.id) else [item for item in answers if item.id == mark.id]
    same_words = [item for item in answers if item.title == mark.question]
    if named and (named[0].title == mark.question or not same_words):
        return named[0]
    same_section = [item for item in same_words if item.section == mark.section]
    candidates = same_section or same_words
    return candidates[mark.occurrence] if mark.occurrence < len(candidates) else None


def is_current(mark: Mark, document_hash: str, answer: QueryResult | None) -> bool:
    """Whether the mark was made on this very text and answer."""
    return (mark.document_hash, mark.answer_hash) == (document_hash, answer_hash(answer))


def seen_hash(review: Review, item: Item) -> str:
    """A hash of what a reviewer looks at when marking this answer."""
    return _hash([review.text_hash, answer_hash(item.result)])[:16]


def answer_hash(answer: QueryResult | None) -> str:
    """A hash of what was asked and what was answered."""
    if answer is None:
        return ""
    return _hash([answer.query and answer.query.tail, answer.skipped, tagged(answer.output)])


def text_hash(documents: Sequence[Document]) -> str:
    """A hash of the documents' text, whatever their names."""
    return _hash([[block.text for block in document.blocks] for document in documents])


def note_outdated(findings: Iterable[Item], answers: Mapping[str, Item]) -> None:
    """Say so on each finding that was written from other answers than now stand. `answers` has them by cited id."""
    for finding in findings:
        finding.note = finding.note.removesuffix(_OUTDATED).strip()
        if any(_was_changed(answers[source.id]) for source in finding.sources):
            finding.note = f"{finding.note} {_OUTDATED}".strip()


def _was_changed(item: Item) -> bool:
    if not (item.history and item.result):
        return False
    used = item.result.correction
    if item.mark and item.mark.corrects:
        return used is None or fields_of(used).get("answer") != item.mark.answer
    return used is not None


def _hash(data: object) -> str:
    return hashlib.sha256(json_bytes(data)).hexdigest()[:32]


def is_default_id(name: str) -> bool:
    """Whether the id is a question's number, and not a name that the user chose."""
    return bool(_DEFAULT_ID.fullmatch(name))

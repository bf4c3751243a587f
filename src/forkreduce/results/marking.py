"""Which answer a mark belongs to after a rerun, and whether it is stale."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..types.documents import Document
from ..types.query import QueryResult
from .marks import Mark
from .values import json_bytes, tagged

if TYPE_CHECKING:
    from .items import Item
    from .reviews import Review

_DEFAULT_ID = re.compile(r"q\d+b*")


def attach(marks: Iterable[Mark], reviews: Sequence[Review]) -> None:
    """Add each mark to its answer's history. One whose document or question is gone waits for its return."""
    by_name = {review.name: review for review in reviews}
    for mark in marks:
        review = by_name.get(mark.document) or _renamed(mark, reviews)
        if review is None or (item := _item_of(mark, review.answers)) is None:
            continue
        is_same = (mark.document_hash, mark.answer_hash) == (review.text_hash, answer_hash(item.result))
        item.history.append(replace(mark, is_stale=not is_same))


def answer_hash(answer: QueryResult | None) -> str:
    """A hash of what was asked and what was answered."""
    if answer is None:
        return ""
    return _hash([answer.query and answer.query.tail, answer.skipped, tagged(answer.output)])


def text_hash(documents: Sequence[Document]) -> str:
    """A hash of the documents' text, whatever their names."""
    return _hash([[block.text for block in document.blocks] for document in documents])


def _hash(data: object) -> str:
    return hashlib.sha256(json_bytes(data)).hexdigest()[:32]


def _renamed(mark: Mark, reviews: Sequence[Review]) -> Review | None:
    same = [review for review in reviews if review.text_hash == mark.document_hash]
    return same[0] if len(same) == 1 else None


def _item_of(mark: Mark, answers: Sequence[Item]) -> Item | None:
    """An id that the user chose names its question. A default id shifts when a question is inserted above it."""
    named = [] if _DEFAULT_ID.fullmatch(mark.id) else [item for item in answers if item.id == mark.id]
    same_words = [item for item in answers if item.title == mark.question]
    if named and (named[0].title == mark.question or not same_words):
        return named[0]
    same_section = [item for item in same_words if item.section == mark.section]
    candidates = same_section or same_words
    return candidates[mark.occurrence] if mark.occurrence < len(candidates) else None


def is_default_id(name: str) -> bool:
    """Whether the id is a question's number, and not a name that the user chose."""
    return bool(_DEFAULT_ID.fullmatch(name))

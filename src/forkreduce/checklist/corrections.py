"""A reviewer's corrections as the answers that a summary is written from."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ..results.items import Item, Status
from ..results.marking import is_current, item_of, text_hash
from ..results.marks import Mark
from ..types.documents import Document
from ..types.errors import require_argument
from ..types.outputs import Citation
from ..types.query import QueryResult
from .questions import Answer, Question

_ANY_NAME = ""


def bearing_on_summary(marks: Iterable[Mark], names: Collection[str] | None) -> tuple[Mark, ...]:
    """The corrections, and the marks that may have replaced them. Nothing needs their notes or their makers' names.

    One whose document is not among the `names` will go to any document with the same text, as after a renaming.
    """
    marks = list(marks)
    require_argument(all(isinstance(mark, Mark) for mark in marks), "marks must be a list of Mark.")
    corrected: set[tuple[str, str]] = set()
    kept = []
    for mark in marks:
        keys = {(mark.question, mark.document), (mark.question, mark.document_hash)}
        if mark.decision == "corrected":
            corrected |= keys
        if not corrected.isdisjoint(keys):
            document = mark.document if names is None or mark.document in names else _ANY_NAME
            kept.append(replace(mark, document=document, note="", name="", model_answer=""))
    return tuple(kept)


class Corrections:
    """For `Plan.correct`: gives the reviewer's answer, if it was made on this very text and model's answer."""

    def __init__(self, marks: Iterable[Mark], questions: Sequence[Question], documents: Sequence[Document]) -> None:
        self._text_hash = text_hash(documents)
        names = {document.family or document.doc_id for document in documents}
        items = [Item(each.id or "", each.question, Status.UNQUOTED, section=each.section) for each in questions]
        self._latest: dict[str, Mark] = {}
        for mark in marks:
            is_renamed = mark.document == _ANY_NAME and mark.document_hash == self._text_hash
            if (mark.document in names or is_renamed) and (item := item_of(mark, items)):
                self._latest[item.id] = mark

    def __call__(self, answer: QueryResult) -> Answer | None:
        mark, query = self._latest.get(answer.query_id), answer.query
        if not (mark and query and mark.decision == "corrected" and is_current(mark, self._text_hash, answer)):
            return None
        if not issubclass(query.output, Answer):  # A list is no part of the summary.
            return None
        citations = [Citation(quote=span.text, block_id=span.block) for span in mark.passages]
        return query.output(found=mark.answer is not None, citations=citations, answer=mark.answer)

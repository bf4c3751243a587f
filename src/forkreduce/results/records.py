"""The answers as rows: what `result.records()` returns, and what the CSV file and the workbook hold."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence

from .items import Item
from .parts import text_of
from .reviews import Review, questions_of

Record = dict[str, object]


def answer_records(reviews: Sequence[Review], model_name: str) -> Iterator[Record]:
    """One row for each document and question."""
    questions = questions_of(reviews)
    for review in reviews:
        for item in review.answers or review.unanswered(questions):
            answer, detail = _answer_and_detail(item)
            yield {
                "document": review.name,
                "id": item.id,
                "question": item.title,
                "status": str(item.status),
                "answer": answer,
                "detail": detail,
                **evidence_columns(item, review, model_name),
            }


def evidence_columns(item: Item, review: Review, model_name: str) -> Record:
    """The columns that an answer and a finding have in common."""
    verified = item.verified_quotes
    left_out = "Left out of the summary." if item.is_uncovered else ""
    ocr = "A quote was read by OCR. Check it against the original." if any(q.is_ocr for q in verified) else ""
    return {
        "quotes": "\n\n".join(quote.text for quote in verified),
        "pages": review.pages_of(verified),
        "unverified_quotes": "\n\n".join(quote.text for quote in item.unmatched_quotes),
        "note": " ".join(filter(None, (item.note, item.technical, left_out, ocr, review.unread_note, *review.notes))),
        "model": model_name,
        "sentences": "\n\n".join(f"{quote.sentence.before}«{quote.text}»{quote.sentence.after}" for quote in verified),
        "places": "\n\n".join(map(review.place_of, verified)),
    }


def _answer_and_detail(item: Item) -> tuple[object, str]:
    value, detail = item.value, item.text(without="answer")
    if not (text := text_of(value)):
        return item.text(), ""
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e15
    is_date = type(value) is datetime.date and value.year > 1900
    return value if is_number or is_date else text, detail

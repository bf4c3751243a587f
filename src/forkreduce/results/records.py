"""The answers as rows: what `result.records()` returns, and what the CSV file and the workbook hold."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence

from ..types.text import page_list
from .items import Item, Status
from .marks import Mark
from .parts import text_of
from .reviews import Review, questions_of

Record = dict[str, object]

_MARK_COLUMNS = ("mark", "reviewer_answer", "reviewer_note", "reviewer_cites", "reviewer", "marked_at")


def answer_records(reviews: Sequence[Review], model_name: str) -> Iterator[Record]:
    """One row for each document and question."""
    questions = questions_of(reviews)
    sections = {item.id: item.section for review in reviews for item in review.answers}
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
                "section": sections.get(item.id, ""),
                **_mark_columns(item.mark),
            }


def _mark_columns(mark: Mark | None) -> Record:
    """A person's words have columns of their own."""
    if mark is None:
        return dict.fromkeys(_MARK_COLUMNS, "")
    answer = mark.answer_text if mark.answer is None else _as_cell(mark.answer)
    passages = "\n\n".join(span.text for span in mark.passages)
    values = (mark.label, answer, mark.note, passages, mark.name, mark.time.isoformat())
    return dict(zip(_MARK_COLUMNS, values, strict=True))


def list_records(reviews: Sequence[Review]) -> dict[str, list[Record]]:
    """For each list, by its id: a row for each item and each gap. A document with no item has one row that says why."""
    lists = {item.id: item for review in reviews for item in review.answers if item.is_list}
    questions = {name: item.title for name, item in lists.items()}
    records: dict[str, list[Record]] = {name: [] for name in lists}
    for review in reviews:
        for item in review.answers or review.unanswered(questions):
            if item.id in lists:
                rows = [_list_record(entry, entry.id, review) for entry in item.entries]
                rows = rows or [_list_record(item, "", review)]
                if review.unread_note and item.entries:
                    rows.append(_list_record(Item("", "", Status.NOT_REVIEWED), "", review))
                records[item.id] += [{**row, "section": lists[item.id].section} for row in rows]
    return records


def _list_record(entry: Item, number: str, review: Review) -> Record:
    quotes = entry.verified_quotes
    pages = sorted({page for quote in quotes for page in quote.pages})
    files = dict.fromkeys(review.file_of(quote) or quote.spans[0].document for quote in quotes)
    notes = (entry.note, entry.technical, _ocr_note(entry), "" if number else review.unread_note)
    return {
        "document": review.name,
        "number": int(number) if number else "",
        "item": entry.text(),
        "quote": "\n\n".join(quote.text for quote in quotes),
        "page": pages[0] if len(pages) == 1 else page_list(pages),
        "file": ", ".join(files),
        "status": str(entry.status),
        "note": " ".join(filter(None, notes)),
        "unverified_quote": "\n\n".join(quote.text for quote in entry.unmatched_quotes),
    }


def _ocr_note(item: Item) -> str:
    is_ocr = any(quote.is_ocr for each in (item, *item.entries) for quote in each.verified_quotes)
    return "A quote was read by OCR. Check it against the original." if is_ocr else ""


def evidence_columns(item: Item, review: Review, model_name: str) -> Record:
    """The columns that an answer and a finding have in common."""
    verified = item.verified_quotes
    left_out = "Left out of the summary." if item.is_uncovered else ""
    notes = (item.note, item.technical, item.coverage, left_out, _ocr_note(item), review.unread_note, *review.notes)
    return {
        "quotes": "\n\n".join(quote.text for quote in verified),
        "pages": review.pages_of(verified),
        "unverified_quotes": "\n\n".join(quote.text for quote in item.unmatched_quotes),
        "note": " ".join(filter(None, notes)),
        "model": model_name,
        "sentences": "\n\n".join(f"{quote.sentence.before}«{quote.text}»{quote.sentence.after}" for quote in verified),
        "places": "\n\n".join(map(review.place_of, verified)),
    }


def _answer_and_detail(item: Item) -> tuple[object, str]:
    if not text_of(item.value):
        return item.text(), ""
    return _as_cell(item.value), item.text(without="answer")


def _as_cell(value: object) -> object:
    """A number or a date that a spreadsheet can hold stays one. Anything else becomes text."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e15
    is_date = type(value) is datetime.date and value.year > 1900
    return value if is_number or is_date else text_of(value)

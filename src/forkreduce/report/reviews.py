"""A result as documents to review, each with what needs attention in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..core.documents import Document
from ..core.results import RunResult
from .causes import cause_of
from .items import Item, Status, answer_item, finding_items, queries_behind
from .parts import Quote


@dataclass(frozen=True)
class Notice:
    """Something that a reader must know before relying on the answers."""

    title: str
    text: str = ""
    items: Sequence[Item] = ()
    is_failure: bool = False
    technical: str = ""


@dataclass
class Review:
    name: str
    notices: list[Notice]
    documents: Sequence[Document] = ()
    answers: list[Item] = field(default_factory=list)
    findings: list[Item] = field(default_factory=list)

    @cached_property
    def _headings(self) -> dict[str, str]:
        return {block.block_id: block.meta.get("heading", "") for each in self.documents for block in each.blocks}

    def place_of(self, quote: Quote) -> str:
        """Its page, or in a document without pages its section."""
        span = quote.spans[0]
        place = _pages(quote.pages) if quote.pages else self._headings.get(span.block, "")
        return ", ".join(filter(None, (span.document if self.documents[1:] else "", place)))

    @property
    def has_failure(self) -> bool:
        return any(notice.is_failure for notice in self.notices)

    @property
    def unread_note(self) -> str:
        return " ".join(notice.text for notice in _unread(self.documents))


def review_of(result: RunResult[Any, Any], name: str = "") -> Review:
    review = _items(result, name)
    doubts = [
        *_by_cause(review.answers, Status.FAILED, "question", "not answered"),
        *_by_cause(review.answers, Status.UNVERIFIED, "answer", "unverified"),
    ]
    review.notices = [*_unread(review.documents), *_run_failures(result), *doubts, *_merge_gaps(result, review)]
    if not review.notices and not result.complete:
        review.notices = [Notice("Incomplete", "The run did not finish all its steps.", is_failure=True)]
    return review


def merge_review(merge: RunResult[Any, Any]) -> Review:
    """A summary across documents. What is wrong with an answer is told under its own document."""
    review = _items(merge, "All documents")
    review.notices = [*_run_failures(merge), *_merge_gaps(merge, review)]
    return review


def _items(result: RunResult[Any, Any], name: str) -> Review:
    documents = result.documents.documents
    is_fully_read = not any(document.unread_pages for document in documents)
    answers = {key: answer_item(result, each, is_fully_read=is_fully_read) for key, each in result.answers.items()}
    for key in answers.keys() & queries_behind(result, result.report.uncovered if result.report else []):
        answers[key].is_uncovered = True
    return Review(name or _name(documents), [], documents, list(answers.values()), finding_items(result, answers))


def _name(documents: Sequence[Document]) -> str:
    names = [document.title or document.doc_id for document in documents]
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} more"


def _unread(documents: Sequence[Document]) -> Iterator[Notice]:
    for document in documents:
        if pages := document.unread_pages:
            text = f"{_pages(pages)} of {document.doc_id} could not be read."
            yield Notice(counted(len(pages), "page", "not read"), text, is_failure=True)


def _run_failures(result: RunResult[Any, Any]) -> Iterator[Notice]:
    # A failed answer has a notice of its own, and so have the answers that a merge kept leaving out.
    failed = {key for key, answer in result.answers.items() if answer.failure}
    failures = [f for f in result.failures if f.query_id not in failed and f.code != "coverage_retries"]
    for text, detail in dict(map(cause_of, failures)).items():
        yield Notice("A step of the run failed", text, is_failure=True, technical=detail)


def _by_cause(items: Sequence[Item], status: Status, noun: str, state: str) -> Iterator[Notice]:
    groups: dict[str, list[Item]] = {}
    for item in items:
        if item.status is status:
            groups.setdefault(item.note, []).append(item)
    for cause, group in groups.items():
        yield Notice(counted(len(group), noun, state), cause, group, status is Status.FAILED, group[0].technical)


def _merge_gaps(result: RunResult[Any, Any], review: Review) -> Iterator[Notice]:
    yield from _by_cause(review.findings, Status.UNVERIFIED, "finding", "unverified")
    if not (report := result.report):
        return
    if (left_out := [item for item in review.answers if item.is_uncovered]) and review.findings:
        reasons = " ".join(dict.fromkeys(reason.reason for reason in report.reasons))
        text = f"The model's reasons: {reasons}" if reasons else "Read these beside the summary."
        yield Notice(counted(len(left_out), "answer", "left out of the summary"), text, left_out)
    elif left_out:
        yield Notice("No summary", "The answers were not summarised. Read them one by one.")
    if report.invalid_refs:
        yield Notice("Sources that do not exist", f"The summary cited {', '.join(report.invalid_refs)}.")
    for message in dict.fromkeys(fault.message for fault in report.check_failures if not fault.quote):
        yield Notice("The summary failed a check", message)


def counted(count: int, noun: str, state: str = "") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'} {state}".strip()


def _pages(pages: Sequence[int]) -> str:
    return f"{'Pages' if pages[1:] else 'Page'} {page_list(pages)}"


def page_list(pages: Sequence[int]) -> str:
    return ", ".join(map(str, pages))

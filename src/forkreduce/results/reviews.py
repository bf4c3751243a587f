"""A result as documents to review, each with what needs attention in it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from ..types.amendments import is_amendment, is_amendment_name
from ..types.documents import Block, Document
from ..types.failures import Issue
from ..types.reports import FAILED_INPUT, UNVERIFIED_INPUT
from ..types.text import counted, named_pages, page_list
from .issues import issue_of, technical_detail
from .items import Item, Status, answer_item, finding_items, queries_behind
from .lists import with_entries
from .marking import text_hash
from .parts import Quote

if TYPE_CHECKING:
    from .corpus import DocumentResult
    from .run import RunResult

_AMENDMENT_NOTE = "This looks like an amendment, and was reviewed apart from the contract that it changes."


@dataclass(frozen=True)
class Notice:
    """Something that a reader must know before relying on the answers."""

    title: str
    text: str = ""
    items: Sequence[Item] = ()
    is_failure: bool = False
    technical: str = ""
    is_of_summary: bool = False


@dataclass
class Review:
    """One document as its reader meets it: what needs attention, the findings and the answers."""

    name: str
    notices: list[Notice]
    documents: Sequence[Document] = ()
    answers: list[Item] = field(default_factory=list)
    findings: list[Item] = field(default_factory=list)
    unread_note: str = ""
    is_amendment: bool = False
    """It is a row of a corpus that seems to hold only amendments, without their contract."""
    originals: dict[str, str] = field(default_factory=dict)
    """The address of each original file that the page can link to, by its document's id."""

    @cached_property
    def _blocks(self) -> dict[str, Block]:
        return {block.block_id: block for document in self.documents for block in document.blocks}

    @cached_property
    def text_hash(self) -> str:
        return text_hash(self.documents)

    def link_of(self, quote: Quote) -> str:
        """The address of the quote's page in the original file, or "" if there is no such file."""
        span = quote.spans[0] if quote.spans else None
        if span is None or not (address := self.originals.get(span.document, "")):
            return ""
        is_attached = span.block in self._blocks and "attachment" in self._blocks[span.block].meta
        has_page = span.page and address.lower().endswith(".pdf") and not is_attached
        return f"{address}#page={span.page}" if has_page else address

    @cached_property
    def notes(self) -> list[str]:
        """What its readers had to say of its files."""
        own = [_AMENDMENT_NOTE] if self.is_amendment else []
        if not self.names_files:
            return own + self.documents[0].notes
        return own + [f"{document.doc_id}: {note}" for document in self.documents for note in document.notes]

    @property
    def names_files(self) -> bool:
        """Whether the review's own name leaves open which file is meant."""
        return len(self.documents) != 1 or bool(self.documents[0].family)

    def file_of(self, quote: Quote) -> str:
        """The file that the quote stands in, where the review has several, or one with attachments."""
        span = quote.spans[0]
        attachment = self._blocks[span.block].meta.get("attachment") if span.block in self._blocks else ""
        return "/".join(filter(None, (span.document if self.names_files else "", attachment)))

    def place_of(self, quote: Quote) -> str:
        """Its file, and its page or, in a document without pages, its section."""
        block = self._blocks.get(quote.spans[0].block)
        heading = block.meta.get("heading", "") if block else ""
        place = named_pages(quote.pages) if quote.pages else heading
        parts = (self.file_of(quote), place, "read by OCR" if quote.is_ocr else "")
        return ", ".join(dict.fromkeys(filter(None, parts)))

    def places_of(self, quotes: Sequence[Quote]) -> dict[str, list[Quote]]:
        """The quotes by their place, so that each place is given once."""
        places: dict[str, list[Quote]] = {}
        for quote in quotes:
            places.setdefault(self.place_of(quote), []).append(quote)
        return places

    def pages_of(self, quotes: Sequence[Quote]) -> str:
        """The quotes' pages. Where the review has several files, each file's name comes before its own."""
        by_file: dict[str, set[int]] = {}
        for quote in quotes:
            by_file.setdefault(self.file_of(quote) if self.names_files else "", set()).update(quote.pages)
        lists = {file: page_list(sorted(pages)) for file, pages in by_file.items() if pages}
        return "; ".join(f"{file}: {pages}" if file else pages for file, pages in lists.items())

    @property
    def has_failure(self) -> bool:
        return any(notice.is_failure for notice in self.notices)

    @property
    def summary_attention(self) -> str:
        """Why its summary needs attention, in short. It is empty if the summary is sound, or none was asked for."""
        return " ".join(dict.fromkeys(f"{notice.title}." for notice in self.notices if notice.is_of_summary))

    def unanswered(self, questions: Mapping[str, str]) -> list[Item]:
        """A document that never ran has a gap for every question that the others were asked."""
        causes = " ".join(notice.text for notice in self.notices)
        gaps = (questions or {"": ""}) if causes else {}
        return [Item(name, question, Status.NOT_REVIEWED, note=causes) for name, question in gaps.items()]


def questions_of(reviews: Sequence[Review]) -> dict[str, str]:
    """Every question that any document was asked, by id."""
    return {item.id: item.title for review in reviews for item in review.answers}


def review_of(result: RunResult, name: str = "") -> Review:
    """A run's review. It has notices exactly when the run has issues."""
    review, issues = _items(result, name), result.issues
    review.unread_note = " ".join(issue.reason for issue in issues if issue.stage == "read")
    review.notices = list(_notices(issues, result, review))
    return review


def document_review(document: DocumentResult) -> Review:
    """The review of a corpus's document, which may have no result."""
    review = review_of(document.result, document.name) if document.result else Review(document.name, [])
    if review.documents:
        review.is_amendment = all(map(is_amendment, review.documents))
    else:
        review.is_amendment = is_amendment_name(document.name)
    if document.failure:
        issue = issue_of(document.failure, "run")
        if issue.reason not in (notice.text for notice in review.notices):
            review.notices.insert(0, _failure_notice("Ended early" if document.result else "Not reviewed", issue))
    return review


def merge_review(merge: RunResult) -> Review:
    """A summary across documents. What is wrong with an answer is told under its own document."""
    review = _items(merge, "All documents")
    own = [issue for issue in merge.issues if issue.stage != "check" and issue.code != FAILED_INPUT]
    review.notices = [*_step_failures(own), *_merge_gaps(own, merge, review)]
    return review


def _items(result: RunResult, name: str) -> Review:
    documents = result.documents.documents
    is_fully_read = all(document.is_fully_read for document in documents)
    answers = {}
    for key, answer in result.answers.items():
        item = answer_item(result, answer, is_fully_read=is_fully_read)
        answers[key] = with_entries(item, answer, result)
        answers[key].result = answer
    # A summary that failed says nothing against the answers that it lacks.
    has_failed = any(issue.stage == "run" and issue.code != "coverage_retries" for issue in result.issues)
    if result.merged is not None and not has_failed:
        for key in answers.keys() & _left_out(result):
            answers[key].is_uncovered = True
    return Review(name or _name(documents), [], documents, list(answers.values()), finding_items(result, answers))


def _left_out(result: RunResult) -> set[str]:
    return set(queries_behind(result, result.report.uncovered if result.report else []))


def _name(documents: Sequence[Document]) -> str:
    names = [document.title or document.doc_id for document in documents]
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} more"


def _notices(issues: Sequence[Issue], result: RunResult, review: Review) -> Iterator[Notice]:
    """The issues in groups, the gravest first."""
    unread = {document.doc_id: document.unread_pages for document in review.documents}
    for issue in issues:
        if issue.code == "unread_pages":
            yield _failure_notice(counted(len(unread[issue.document or ""]), "page", "not read"), issue)
        elif issue.code == "unread_part":
            yield _failure_notice("A part was not read", issue)
    yield from _step_failures(issues)
    doubted = {issue.query_id for issue in issues if issue.stage in ("ask", "check")}
    answers = [item for item in review.answers if item.id in doubted]
    yield from _by_cause(answers, Status.FAILED, "question", "not answered")
    yield from _by_cause(answers, Status.NOT_REVIEWED, "question", "not reviewed")
    yield from _by_cause(answers, Status.UNVERIFIED, "answer", "unverified")
    if issues:
        yield from _merge_gaps(issues, result, review)


def _failure_notice(title: str, issue: Issue) -> Notice:
    return Notice(title, issue.reason, is_failure=True, technical=technical_detail(issue))


def _step_failures(issues: Sequence[Issue]) -> Iterator[Notice]:
    # The answers that a merge kept leaving out have a notice of their own.
    is_told = any(issue.code == "uncovered" for issue in issues)
    failures = [
        issue for issue in issues if issue.stage == "run" and not (is_told and issue.code == "coverage_retries")
    ]
    for issue in {issue.reason: issue for issue in failures}.values():
        yield _failure_notice("A step of the run failed", issue)


def _by_cause(items: Sequence[Item], status: Status, noun: str, state: str) -> Iterator[Notice]:
    groups: dict[str, list[Item]] = {}
    for item in items:
        if item.status is status:
            groups.setdefault(item.note, []).append(item)
    for cause, group in groups.items():
        yield Notice(
            counted(len(group), noun, state), cause, group, status is not Status.UNVERIFIED, group[0].technical
        )


def _merge_gaps(issues: Sequence[Issue], result: RunResult, review: Review) -> Iterator[Notice]:
    return (replace(notice, is_of_summary=True) for notice in _summary_faults(issues, result, review))


def _summary_faults(issues: Sequence[Issue], result: RunResult, review: Review) -> Iterator[Notice]:
    unverified = list(_by_cause(review.findings, Status.UNVERIFIED, "finding", "unverified"))
    yield from unverified
    if not (report := result.report):
        return
    missing = _left_out(result)
    left_out = [item for item in review.answers if item.id in missing]
    if left_out and review.findings:
        reasons = " ".join(dict.fromkeys(reason.reason for reason in report.reasons))
        text = f"The model's reasons: {reasons}" if reasons else "Read these beside the summary."
        yield Notice(counted(len(left_out), "answer", "left out of the summary"), text, left_out)
    elif left_out:
        yield Notice("No summary", "The answers were not summarised. Read them one by one.")
    if report.invalid_refs:
        yield Notice("Sources that do not exist", f"The summary cited {', '.join(report.invalid_refs)}.")
    told = {"invalid_ref", UNVERIFIED_INPUT, *(["uncovered"] if left_out else [])}
    if unverified:
        told |= {"untraced", *(fault.code for fault in report.check_failures if fault.quote or fault.path != "$")}
    for reason in dict.fromkeys(issue.reason for issue in issues if issue.stage == "merge" and issue.code not in told):
        yield Notice("The summary failed a check", reason)

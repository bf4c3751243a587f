"""Answers and findings as a reader meets them. The result's own record decides which are unverified."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING

from ..types.checks import CONFIRMED, FIGURES_CHECKED, WORKED_OUT, CheckFailure
from ..types.documents import DocumentIndex, Span
from ..types.failures import Failure
from ..types.outputs import cited_ids
from ..types.query import QueryResult
from ..types.walk import Steps, entries, fields_of, is_within, path_of
from .amounts import is_number, number_text, with_unit
from .issues import UNMATCHED_QUOTE, fault_reason, gap_reason, issue_of, technical_detail, was_stopped
from .parts import Part, Quote, output_parts, text_of

if TYPE_CHECKING:
    from .marks import Mark
    from .run import RunResult

_TITLE_FIELDS = ("title", "topic", "heading", "label")
_UNIT_FIELDS = ("unit", "currency", "detail")


class Status(StrEnum):
    """The badge of an answer or a finding."""

    FAILED = "Failed"
    NOT_REVIEWED = "Not reviewed"
    UNVERIFIED = "Unverified"
    PARTLY_READ = "Not in the pages read"
    VERIFIED = "Quote verified"
    WORKED_OUT = "Worked out"
    SOURCED = "Sources verified"
    CORRECTED = "Uses a correction"
    UNQUOTED = "No quote"
    NOT_FOUND = "Not found"
    NOT_APPLICABLE = "Not applicable"

    @property
    def needs_attention(self) -> bool:
        return self in (Status.FAILED, Status.NOT_REVIEWED, Status.UNVERIFIED, Status.PARTLY_READ)

    @property
    def after_count(self) -> str:
        return {Status.VERIFIED: "with a verified quote", Status.UNQUOTED: "without a quote"}.get(self, self.lower())


@dataclass
class Item:
    """One answer or finding."""

    id: str
    title: str
    """The question, or a finding's heading."""
    status: Status
    parts: list[Part] = field(default_factory=list)
    note: str = ""
    technical: str = ""
    """A failure's own message."""
    value: object = None
    """The output's `answer` field, if it has one."""
    sources: list[Item] = field(default_factory=list)
    """The answers behind a finding."""
    evidence: list[Quote] = field(default_factory=list)
    """Those answers' verified quotes."""
    is_uncovered: bool = False
    """A summary was written, and leaves it out."""
    found_nothing: bool = False
    checks: Mapping[str, str] = field(default_factory=dict)
    """The notes of an answer's checks."""
    section: str = ""
    is_list: bool = False
    """It is a sweep's answer."""
    entries: list[Item] = field(default_factory=list)
    """A list's items, whose ids are their numbers. Among them, with no id, stands each stretch that failed."""
    coverage: str = ""
    """Where a list has no items."""
    history: list[Mark] = field(default_factory=list, repr=False)
    """Every mark that a person has put on an answer, the oldest first."""
    result: QueryResult | None = field(default=None, repr=False, compare=False)
    """What an answer was made from."""

    @property
    def mark(self) -> Mark | None:
        """The latest mark, unless it was taken back."""
        return self.history[-1] if self.history and self.history[-1].decision != "cleared" else None

    @cached_property
    def quotes_by_span(self) -> dict[Span, Quote]:
        """The verified quotes of an answer and its entries."""
        return {span: quote for item in (self, *self.entries) for quote in item.verified_quotes for span in quote.spans}

    @property
    def quotes(self) -> list[Quote]:
        return [*(quote for part in self.parts for quote in part.quotes), *self.evidence]

    @property
    def verified_quotes(self) -> list[Quote]:
        return list(dict.fromkeys(quote for quote in self.quotes if quote.spans))

    @property
    def unmatched_quotes(self) -> list[Quote]:
        return [quote for quote in self.quotes if not quote.spans]

    @property
    def needs_attention(self) -> bool:
        return bool(self.attention)

    @property
    def attention(self) -> str:
        """Why a reader must look at it, in short. It is empty for a sound one, and once a reviewer has settled it."""
        if mark := self.mark:
            if mark.is_stale:
                return f"It has changed since {mark.name} marked it."
            return "" if mark.settles else f"Flagged by {mark.name}."
        if self.status is Status.PARTLY_READ:
            return "Nothing was found, but part of the document was not read."
        if self.status.needs_attention:
            return self.note or f"{self.status}."
        return "Left out of the summary." if self.is_uncovered else ""

    @cached_property
    def gist(self) -> str:
        """The whole answer in a few words, and a number with its unit."""
        if is_number(self.value):
            detail = " ".join(line.text for line in self.parts[0].lines if line.name in _UNIT_FIELDS)
            return with_unit(self.value, self.title, detail, [quote.text for quote in self.verified_quotes])
        quotes = self.verified_quotes if self.status is Status.VERIFIED else []
        return text_of(self.value) or self.text(separators=True) or (quotes[0].text if quotes else "")

    def text(self, *, without: str = "", separators: bool = False) -> str:
        """Its fields, one a line."""
        return "\n".join(
            ": ".join(filter(None, (part.heading, line.label, line.text if separators else line.digits or line.text)))
            for part in self.parts
            for line in part.lines
            if part.steps or line.name != without
        )


def assurance(answers: Sequence[Item]) -> str:
    """What a review with no issue can claim, which is only what was checked."""
    quoted = [item for item in answers if item.status in (Status.VERIFIED, Status.WORKED_OUT)]
    missing = [item for item in answers if item.status is Status.NOT_FOUND]
    claims = ["Nothing failed or went unread, and every quote shown was found in the source."]
    if quoted and all(FIGURES_CHECKED in item.checks for item in quoted):
        claims.append("Figures, dates and quoted words were checked against the quotes.")
    if quoted and all(CONFIRMED in item.checks for item in quoted):
        claims.append("A model's second look agreed with each answer that has a quote.")
    elif quoted:
        claims.append("Nobody has checked that the quotes mean what the answers say.")
    if not all(CONFIRMED in item.checks for item in missing):
        claims.append("What was not found has not been checked.")
    return " ".join(claims)


def answer_item(result: RunResult, answer: QueryResult, *, is_fully_read: bool) -> Item:
    query = answer.query
    question = str(query.meta.get("question") or query.tail) if query else answer.query_id
    section = text_of(query.meta.get("section")) if query else ""
    if answer.skipped:
        return Item(answer.query_id, question, Status.NOT_APPLICABLE, section=section)
    if failure := answer.failure:
        note, detail = gap_reason(failure), technical_detail(issue_of(failure, "ask"))
        return Item(answer.query_id, question, gap_status(failure), note=note, technical=detail, section=section)
    if answer.output is None:
        return Item(answer.query_id, question, Status.FAILED, section=section)
    parts = list(output_parts(answer.output, answer.spans, answer.check_failures, result))
    item = Item(answer.query_id, question, Status.UNQUOTED, parts, value=fields_of(answer.output).get("answer"))
    if is_number(item.value):  # Only the question tells an amount from a registration number.
        shown = number_text(item.value, question)
        parts[0].lines[:] = [line._replace(text=shown) if line.name == "answer" else line for line in parts[0].lines]
    found = fields_of(answer.output).get("found")
    item.checks, item.section = answer.notes, section
    item.found_nothing = found is False or (found is not True and not any(part.lines or part.quotes for part in parts))
    if result.is_doubted(answer):
        item.status, item.note = Status.UNVERIFIED, doubt_of(item, answer.check_failures)
    elif item.found_nothing:
        item.status = Status.NOT_FOUND if is_fully_read else Status.PARTLY_READ
    elif WORKED_OUT in answer.notes:
        item.status, item.note = Status.WORKED_OUT, f"{answer.notes[WORKED_OUT]} A second look agreed."
    elif item.quotes:
        item.status = Status.VERIFIED
    return item


def gap_status(failure: Failure | None) -> Status:
    return Status.NOT_REVIEWED if failure and was_stopped(failure) else Status.FAILED


def doubt_of(item: Item, faults: Sequence[CheckFailure]) -> str:
    """Why an answer, or an item of a list, is unverified."""
    doubts = [*map(fault_reason, faults), *([UNMATCHED_QUOTE] if item.unmatched_quotes else [])]
    return " ".join(dict.fromkeys(doubts))


def finding_items(result: RunResult, answers: Mapping[str, Item]) -> list[Item]:
    """One for each traced entry of the merge, after one for whatever stands outside them."""
    traced = dict(entries(result.merged, "source_ids"))
    groups: dict[Steps, list[Part]] = {steps: [] for steps in ((), *traced)}
    faults = result.report.check_failures if result.report else []
    for part in output_parts(result.merged, result.merged_spans, faults, result):
        depth = next(depth for depth in range(len(part.steps), -1, -1) if part.steps[:depth] in groups)
        groups[part.steps[:depth]].append(Part(part.steps[depth:], part.lines, part.quotes))
    numbers = itertools.count(1)
    return [
        _finding(f"Finding {next(numbers)}" if steps else "Overview", parts, steps, traced.get(steps), result, answers)
        for steps, parts in groups.items()
        if steps in traced or any(part.lines or part.quotes for part in parts)
    ]


def _finding(
    name: str, parts: list[Part], steps: Steps, entry: object, result: RunResult, answers: Mapping[str, Item]
) -> Item:
    if title := next((line for line in parts[0].lines if line.name in _TITLE_FIELDS), None):
        parts[0].lines.remove(title)
    item = Item("", title.text if title else name, Status.UNQUOTED, parts)
    if entry is not None:
        item.sources = [answers[query] for query in queries_behind(result, cited_ids(entry)) if query in answers]
        _add_evidence(item, result.evidence(entry), result.documents)
    # An overview speaks for the whole merge. If it neither cites nor quotes, there is nothing to verify.
    claim = result.merged if entry is None else entry
    if (item.quotes or any(entries(claim, "source_ids"))) and result.is_doubted(claim):
        faults = result.report.check_failures if result.report else []
        own = [fault for fault in faults if is_within(fault.path, path_of(steps)) or fault.path == "$"]
        item.status, item.note = Status.UNVERIFIED, _finding_doubt(item, entry, own)
    elif any(part.quotes for part in parts):
        item.status = Status.VERIFIED
    elif item.quotes and all(source.status is not Status.UNQUOTED for source in item.sources):
        item.status = Status.SOURCED
    if corrected := [source.id for source in item.sources if source.result and source.result.correction is not None]:
        item.note = f"{item.note} It rests on a reviewer's correction of {', '.join(corrected)}.".strip()
        if item.status is not Status.UNVERIFIED:
            item.status = Status.CORRECTED
    return item


def _add_evidence(item: Item, spans: list[Span], documents: DocumentIndex) -> None:
    own = {span: quote for quote in item.verified_quotes for span in quote.spans}
    by_span = ChainMap(own, *(source.quotes_by_span for source in reversed(item.sources)))
    item.evidence = [by_span.get(span) or Quote.at([span], documents) for span in spans]


def _finding_doubt(item: Item, entry: object, faults: Sequence[CheckFailure]) -> str:
    if faults:
        return " ".join(dict.fromkeys(map(fault_reason, faults)))
    if item.unmatched_quotes:
        return UNMATCHED_QUOTE
    if entry is not None and not item.sources:
        return "It does not say which answers it rests on."
    return "It, or something that it rests on, is unverified."


def queries_behind(result: RunResult, source_ids: list[str]) -> list[str]:
    return list(dict.fromkeys(result.sources.get(name, (name,))[0] for name in source_ids))

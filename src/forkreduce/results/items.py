"""Answers and findings as a reader meets them. `result.verified` alone decides which are unverified."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

from ..types.documents import Span
from ..types.failures import Issue
from ..types.outputs import cited_ids
from ..types.query import QueryResult
from ..types.walk import Steps, entries, fields_of
from .issues import UNMATCHED_QUOTE, fault_reason, issue_of, technical_detail
from .parts import Part, Quote, output_parts, text_of

if TYPE_CHECKING:
    from .run import RunResult

_TITLE_FIELDS = ("title", "topic", "heading", "label")


class Status(StrEnum):
    """The badge of an answer or a finding."""

    FAILED = "Failed"
    NOT_REVIEWED = "Not reviewed"
    UNVERIFIED = "Unverified"
    PARTLY_READ = "Not in the pages read"
    VERIFIED = "Quote verified"
    UNQUOTED = "No quote"
    NOT_FOUND = "Not found"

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
        return self.status.needs_attention or self.is_uncovered

    @property
    def gist(self) -> str:
        """What a cell of the grid shows."""
        quotes = self.verified_quotes if self.status is Status.VERIFIED else []
        return text_of(self.value) or self.text() or (quotes[0].text if quotes else "")

    def text(self, *, without: str = "") -> str:
        return "\n".join(
            ": ".join(filter(None, (part.heading, line.label, line.text)))
            for part in self.parts
            for line in part.lines
            if part.steps or line.name != without
        )


def answer_item(result: RunResult, answer: QueryResult, *, is_fully_read: bool) -> Item:
    query = answer.query
    question = str(query.meta.get("question") or query.tail) if query else answer.query_id
    if answer.failure or answer.output is None:
        issue = issue_of(answer.failure, "ask") if answer.failure else Issue("", "")
        return Item(answer.query_id, question, Status.FAILED, note=issue.reason, technical=technical_detail(issue))
    parts = list(output_parts(answer.output, answer.spans, answer.check_failures, result.citation_fields))
    item = Item(answer.query_id, question, Status.UNQUOTED, parts, value=fields_of(answer.output).get("answer"))
    found = fields_of(answer.output).get("found")
    if not result.verified(answer):
        item.status, item.note = Status.UNVERIFIED, _answer_doubt(item, answer)
    elif found is False or (found is not True and not any(part.lines or part.quotes for part in parts)):
        item.status = Status.NOT_FOUND if is_fully_read else Status.PARTLY_READ
    elif item.quotes:
        item.status = Status.VERIFIED
    return item


def _answer_doubt(item: Item, answer: QueryResult) -> str:
    doubts = [*map(fault_reason, answer.check_failures), *([UNMATCHED_QUOTE] if item.unmatched_quotes else [])]
    return " ".join(dict.fromkeys(doubts))


def finding_items(result: RunResult, answers: Mapping[str, Item]) -> list[Item]:
    """One for each traced entry of the merge, after one for whatever stands outside them."""
    traced = dict(entries(result.merged, "source_ids"))
    groups: dict[Steps, list[Part]] = {steps: [] for steps in ((), *traced)}
    faults = result.report.check_failures if result.report else []
    for part in output_parts(result.merged, result.merged_spans, faults, result.citation_fields):
        depth = next(depth for depth in range(len(part.steps), -1, -1) if part.steps[:depth] in groups)
        groups[part.steps[:depth]].append(Part(part.steps[depth:], part.lines, part.quotes))
    numbers = itertools.count(1)
    return [
        _finding(f"Finding {next(numbers)}" if steps else "Overview", parts, traced.get(steps), result, answers)
        for steps, parts in groups.items()
        if steps in traced or any(part.lines or part.quotes for part in parts)
    ]


def _finding(name: str, parts: list[Part], entry: object, result: RunResult, answers: Mapping[str, Item]) -> Item:
    if title := next((line for line in parts[0].lines if line.name in _TITLE_FIELDS), None):
        parts[0].lines.remove(title)
    item = Item("", title.text if title else name, Status.UNQUOTED, parts)
    if entry is not None:
        item.sources = [answers[query] for query in queries_behind(result, cited_ids(entry)) if query in answers]
        _add_evidence(item, result.evidence(entry))
    # An overview speaks for the whole merge. If it neither cites nor quotes, there is nothing to verify.
    claim = result.merged if entry is None else entry
    if (item.quotes or any(entries(claim, "source_ids"))) and not result.verified(claim):
        item.status, item.note = Status.UNVERIFIED, _finding_doubt(item, entry)
    elif item.quotes:
        item.status = Status.VERIFIED
    return item


def _add_evidence(item: Item, spans: list[Span]) -> None:
    known = [quote for source in (*item.sources, item) for quote in source.verified_quotes]
    by_span = {span: quote for quote in known for span in quote.spans}
    item.evidence = [by_span.get(span) or Quote.at([span]) for span in spans]


def _finding_doubt(item: Item, entry: object) -> str:
    if item.unmatched_quotes:
        return UNMATCHED_QUOTE
    if entry is not None and not item.sources:
        return "It does not say which answers it rests on."
    return "It, or something that it rests on, is unverified."


def queries_behind(result: RunResult, source_ids: list[str]) -> list[str]:
    return list(dict.fromkeys(result.sources.get(name, (name,))[0] for name in source_ids))

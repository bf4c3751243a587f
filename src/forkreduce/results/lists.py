"""A sweep's list as a reader meets it: each item on its own, and each gap at its place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..types.checks import STRETCH_FAILED, CheckFailure
from ..types.citations import citations_in
from ..types.documents import DocumentIndex
from ..types.query import QueryResult
from ..types.text import counted, page_ranges
from ..types.walk import fields_of, is_within
from .issues import fault_reason, gap_reason
from .items import Item, Status, doubt_of, gap_status
from .parts import Line, Part, text_of

if TYPE_CHECKING:
    from .run import RunResult


def with_entries(item: Item, answer: QueryResult, result: RunResult) -> Item:
    """A sweep's item, with its list moved from its parts to its entries. Any other item is returned as it is."""
    field = answer.query.sweep if answer.query else None
    if not field:
        return item
    if answer.failure or answer.output is None:
        return replace(item, is_list=True)
    values = list(fields_of(answer.output).get(field) or ())
    entries = _entries(values, field, item.parts, answer.check_failures)
    blocks = [_block_of(entry, value, result) for entry, value in zip(entries, values, strict=True)]
    gaps = [fault for fault in answer.check_failures if fault.code == STRETCH_FAILED]
    rest = [
        Part(part.steps, [line for line in part.lines if part.steps or line.name != field], part.quotes)
        for part in item.parts
        if part.steps[:1] != (field,)
    ]
    listed = replace(item, is_list=True, parts=rest, value=counted(len(values), "item") if values else None)
    listed.entries = list(_in_order(entries, blocks, gaps, answer, result.documents))
    listed.coverage = _coverage(entries, blocks, answer, result.documents) if entries else ""
    if item.status is Status.UNVERIFIED:
        doubted = sum(entry.status is Status.UNVERIFIED for entry in entries)
        tally = f"Unverified: {doubted:,} of {listed.value}." if doubted else ""
        others = [fault for fault in answer.check_failures if not fault.path.startswith(f"{field}[")] + gaps
        listed.note = f"{tally} {doubt_of(listed, others)}".strip()
    elif item.status is Status.VERIFIED and any(entry.status is Status.UNQUOTED for entry in entries):
        listed.status = Status.UNQUOTED
    return listed


def _entries(values: Sequence[object], field: str, parts: Sequence[Part], faults: Sequence[CheckFailure]) -> list[Item]:
    parts_at: dict[object, list[Part]] = {}
    for part in parts:
        if part.steps[:1] == (field,) and part.steps[1:]:
            parts_at.setdefault(part.steps[1], []).append(Part(part.steps[2:], part.lines, part.quotes))
    faults_at: dict[str, list[CheckFailure]] = {}
    for fault in faults:
        faults_at.setdefault(fault.path.partition("]")[0], []).append(fault)
    of_all = [fault for fault in faults if is_within(field, fault.path)]
    entries = []
    for number, value in enumerate(values):
        own_parts = parts_at.get(number) or [Part((), [Line("text", text_of(value))], [])]
        own_faults = [*faults_at.get(f"{field}[{number}", ()), *of_all]
        entry = Item(str(number + 1), "", Status.UNQUOTED, own_parts)
        if own_faults or entry.unmatched_quotes:
            entry.status, entry.note = Status.UNVERIFIED, doubt_of(entry, own_faults)
        elif entry.quotes:
            entry.status = Status.VERIFIED
        entries.append(entry)
    return entries


def _block_of(entry: Item, value: object, result: RunResult) -> str | None:
    """Where its quote stands, or else the block that it names."""
    if quotes := entry.verified_quotes:
        return quotes[0].spans[0].block
    named = (cited.block_id for cited in citations_in(value, result.citation_fields))
    return next((block for block in named if block in result.documents.blocks), None)


def _in_order(
    entries: Sequence[Item],
    blocks: Sequence[str | None],
    gaps: Sequence[CheckFailure],
    answer: QueryResult,
    documents: DocumentIndex,
) -> Iterator[Item]:
    """The entries, with one more for each stretch that failed."""
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(documents.blocks)}
    waiting = sorted(gaps, key=lambda gap: numbers[gap.block_id], reverse=True)

    def gap_entry(gap: CheckFailure) -> Item:
        around = (each for each in answer.stretches if numbers[each.last] >= numbers[gap.block_id])
        failure = next((stretch.failure for stretch in around if stretch.failure), None)
        cause = gap_reason(failure) if failure else ""
        return Item("", "", gap_status(failure), note=f"{fault_reason(gap)} {cause}".strip())

    for entry, block in zip(entries, blocks, strict=True):
        while waiting and numbers[waiting[-1].block_id] < numbers.get(block, -1):
            yield gap_entry(waiting.pop())
        yield entry
    yield from map(gap_entry, reversed(waiting))


def _coverage(
    entries: Sequence[Item], blocks: Sequence[str | None], answer: QueryResult, documents: DocumentIndex
) -> str:
    """Which pages were searched and gave nothing. Without pages, how many stretches."""
    if None in blocks:
        return ""
    numbers = {name: number for number, name in enumerate(documents.blocks)}
    ids = list(numbers)
    taken = {*blocks, *(span.block for entry in entries for quote in entry.quotes for span in quote.spans)}
    for stretch in answer.stretches:
        if stretch.failure:
            taken.update(ids[numbers[stretch.first] : numbers[stretch.last] + 1])
    sentences = []
    for document in documents.documents:
        pages = {block.page for block in document.blocks if block.page is not None}
        pages -= {*document.unread_pages, *(block.page for block in document.blocks if block.block_id in taken)}
        name = f" of {document.doc_id}" if len(documents.documents) > 1 else ""
        if pages:
            sentences.append(f"No item on {'pages' if len(pages) > 1 else 'page'} {page_ranges(sorted(pages))}{name}.")
    empty = sum(not (stretch.count or stretch.failure) for stretch in answer.stretches)
    if empty and not sentences:
        sentences.append(f"No item in {empty:,} of the {len(answer.stretches):,} stretches of the text.")
    return " ".join(sentences)

"""The short form of a quote's repair, which shows the model a few blocks in place of the documents."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from pydantic_ai.messages import ModelRequest, UserPromptPart

from ..calls.caller import Caller
from ..citations.nearest import nearest
from ..citations.sources import Sources
from ..types.checks import CheckFailure
from ..types.documents import DocumentIndex
from ..types.query import AbridgeableQuery, Query, QueryResult

_MISQUOTED = ("quote_not_found", "unknown_block", "empty_block_id")
_NOTE = "These are the parts of the documents that bear on your citations. The rest is left out."


def abridgeable(repair: Query, caller: Caller, faulty: QueryResult) -> Query:
    """The repair with its short form. It has none if the model may have to search, or to read again."""
    asked, prefix = faulty.query, caller.prefix
    if asked is None or asked.history or faulty.output is None or not prefix.starts(repair.history or ()):
        return repair
    wanted = _blocks_around(faulty.check_failures, prefix.documents)
    first, *rest = caller.transcript(asked, faulty.output)
    if not (wanted and isinstance(first, ModelRequest) and prefix.starts([first])):
        return repair
    excerpts = UserPromptPart(f"{_NOTE}\n{_rendered(wanted, prefix.documents)}")
    history = [replace(first, parts=[excerpts, *first.parts[1:]]), *rest]
    short = replace(repair, history=history)
    return AbridgeableQuery(repair.tail, repair.output, repair.id, repair.history, repair.meta, repair.round, short)


def _blocks_around(faults: Sequence[CheckFailure], documents: DocumentIndex) -> set[str]:
    """The cited and the nearest blocks, with their neighbours. Empty unless every fault has a near passage."""
    wanted: set[str] = set()
    for fault in faults:
        passage = None
        if fault.code in _MISQUOTED and fault.quote:
            passage = nearest(fault.quote, fault.block_id or "", Sources.of(documents))
        if passage is None:
            return set()
        wanted.update(span.block for span in passage.spans)
        if fault.block_id and fault.block_id in documents.blocks:
            wanted.add(fault.block_id)
    beside = [islice(documents.neighbours(block_id, step), 1) for block_id in wanted for step in (-1, 1)]
    return wanted | {block.block_id for blocks in beside for block in blocks}


def _rendered(wanted: set[str], documents: DocumentIndex) -> str:
    excerpts = []
    for document in documents.documents:
        blocks = [block for block in document.blocks if block.block_id in wanted]
        # A lone file's name stays out, so that a renamed file replays this repair too.
        name = document.doc_id if len(documents.documents) > 1 else "excerpts"
        if blocks:
            excerpts.append(document.model_copy(update={"doc_id": name, "blocks": blocks}))
    return DocumentIndex(excerpts, documents.show_meta).rendered

"""The calls that a plan is expected to make."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ..calls.caller import Caller
from ..citations.second_look import SecondLook
from ..types.estimate import Estimate
from ..types.outputs import SupportVerdict
from ..types.query import BatchQuery, Query
from ..types.schema_outputs import field_names
from .inputs import list_field
from .prompts import reduce_tail
from .provenance import Input
from .steps import PlanSteps, ReduceStep
from .tree import batches_of, merging_caller

_ID_TOKENS = 3
_VERDICT_TOKENS = 20
_TEXT_PER_ITEM = 600
_FILLED_TOKENS = 100
"""What the text between a short quote's ends adds to an answer."""


async def estimate_plan(caller: Caller, steps: PlanSteps, planned: Sequence[Query], answer_tokens: int) -> Estimate:
    queries = [query for query in planned if not await caller.is_stored(query)]
    total = caller.estimate(queries, answer_tokens).assuming(f"{answer_tokens} tokens an answer, reasoning included")
    if stored := len(planned) - len(queries):
        total = replace(total, stored=stored).assuming("the checks and merges of stored answers are stored too")
    if steps.conditions:
        total = total.assuming("every question that depends on another is asked")
    for step in steps.checks:
        if isinstance(step.check, SecondLook):
            looks = step.check.typical_queries(_as_checked(queries, caller), caller.prefix.documents)
            estimate = caller.without_documents(SupportVerdict, step.check.model).estimate(looks, _VERDICT_TOKENS)
            total += replace(estimate, packing_saves=0.0).assuming("half of the answers are found")
            if any(query.sweep for query in queries):
                total = total.assuming(f"a list has an item for every {_TEXT_PER_ITEM} characters of text")
    if steps.reduce and queries:
        total += _estimate_groups(caller, steps, planned, queries, answer_tokens)
    return total.assuming("no retries, repairs or follow-ups, which cannot be known")


def _estimate_groups(
    caller: Caller, steps: PlanSteps, planned: Sequence[Query], asked: Sequence[Query], answer_tokens: int
) -> Estimate:
    """The merges of the groups that have a new answer."""
    assert steps.reduce is not None
    keys = steps.reduce.keys_of(planned)
    groups: dict[object, list[Query]] = {keys.get(query.id or ""): [] for query in asked}
    for query in planned:
        groups.get(keys.get(query.id or ""), []).append(query)
    total = Estimate()
    # The answers that pass a filter are those that found something, and are the longer ones.
    size = 3 * answer_tokens // 2 if steps.filters else answer_tokens
    filled = _FILLED_TOKENS if caller.prefix.has_short_quotes else 0
    for queries in groups.values():
        kept = queries[::2] if steps.filters else queries
        answers = [stand_in(query.id or "", size + filled, query.tail) for query in kept]
        total = total.beside(estimate_reduce(caller, steps.reduce, answers, size))
    return total.assuming("half of the answers pass the filter") if steps.filters else total


def _as_checked(queries: Sequence[Query], caller: Caller) -> list[Query]:
    """A sweep is checked item by item. Each item stands here twice, since half are taken to have found nothing."""
    items = math.ceil(len(caller.prefix.documents.rendered) / _TEXT_PER_ITEM)
    return [each for query in queries for each in [query] * (2 * items if query.sweep else 1)]


def estimate_reduce(caller: Caller, step: ReduceStep, inputs: list[Input], answer_tokens: int) -> Estimate:
    """Level by level, in the batches that the run would make."""
    has_rows = any(list_field(step.output, name) for name in field_names(step.output) if name != "source_ids")
    total = Estimate().assuming(f"a merge is as long as {'half its inputs' if has_rows else 'an answer'}")
    asked = merging_caller(caller, step, step.output)
    while True:
        batches, rows = batches_of(inputs, step.max_batch, caller.room()), 0
        level = Estimate()
        for batch in batches:
            kept = (len(batch) + 1) // 2 if has_rows else 1
            query = BatchQuery(reduce_tail(batch, step.instructions, traced=step.traced), step.output, "reduce")
            level = level.beside(asked.estimate([query], kept * answer_tokens + len(batch) * _ID_TOKENS, warm=True))
            rows += kept
        total += level
        if len(batches) <= 1 or rows >= len(inputs):
            return total
        inputs = [stand_in(f"m{number}", answer_tokens) for number in range(rows)]


def stand_in(name: str, tokens: int, question: str = "") -> Input:
    """An input of about so many tokens, for an answer that does not exist yet."""
    return Input(name, "word" * tokens, (name,), question)

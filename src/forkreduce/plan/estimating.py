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
from .tree import batches_of

_ID_TOKENS = 3
_VERDICT_TOKENS = 20
_TEXT_PER_ITEM = 600


def estimate_plan(caller: Caller, steps: PlanSteps, queries: Sequence[Query], answer_tokens: int) -> Estimate:
    total = caller.estimate(queries, answer_tokens).assuming(f"{answer_tokens} tokens an answer, reasoning included")
    if steps.conditions:
        total = total.assuming("every question that depends on another is asked")
    for step in steps.checks:
        if isinstance(step.check, SecondLook):
            looks = step.check.typical_queries(_as_checked(queries, caller), caller.prefix.documents)
            estimate = caller.without_documents(SupportVerdict, step.check.model).estimate(looks, _VERDICT_TOKENS)
            total += replace(estimate, packing_saves=0.0).assuming("half of the answers are found")
            if any(query.sweep for query in queries):
                total = total.assuming(f"a list has an item for every {_TEXT_PER_ITEM} characters of text")
    if steps.reduce:
        answers = [stand_in(query.id or "", answer_tokens, query.tail) for query in queries]
        total += estimate_reduce(caller, steps.reduce, answers, answer_tokens)
    return total.assuming("no retries, repairs or follow-ups, which cannot be known")


def _as_checked(queries: Sequence[Query], caller: Caller) -> list[Query]:
    """A sweep is checked item by item. Each item stands here twice, since half are taken to have found nothing."""
    items = math.ceil(len(caller.prefix.documents.rendered) / _TEXT_PER_ITEM)
    return [each for query in queries for each in [query] * (2 * items if query.sweep else 1)]


def estimate_reduce(caller: Caller, step: ReduceStep, inputs: list[Input], answer_tokens: int) -> Estimate:
    """Level by level, in the batches that the run would make."""
    has_rows = any(list_field(step.output, name) for name in field_names(step.output) if name != "source_ids")
    total = Estimate().assuming(f"a merge is as long as {'half its inputs' if has_rows else 'an answer'}")
    while True:
        batches, rows = batches_of(inputs, step.max_batch, caller.room()), 0
        for batch in batches:
            kept = (len(batch) + 1) // 2 if has_rows else 1
            query = BatchQuery(reduce_tail(batch, step.instructions, traced=step.traced), step.output, "reduce")
            total += caller.estimate([query], kept * answer_tokens + len(batch) * _ID_TOKENS, warm=True)
            rows += kept
        if len(batches) <= 1 or rows >= len(inputs):
            return total
        inputs = [stand_in(f"m{number}", answer_tokens) for number in range(rows)]


def stand_in(name: str, tokens: int, question: str = "") -> Input:
    """An input of about so many tokens, for an answer that does not exist yet."""
    return Input(name, "word" * tokens, (name,), question)

"""Merging any number of inputs, in batches and levels."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from pydantic import BaseModel

from ..calls.caller import Caller
from ..calls.scope import RunScope
from ..calls.waiting import resolved
from ..types.failures import TOO_LARGE, Failure, permanent
from ..types.query import BatchQuery, QueryResult
from .checking import Checking
from .joining import can_join, joined
from .prompts import provenance_hint, reduce_tail
from .provenance import Input, Merge, origins_of, rows_of, sources_of, with_original_ids
from .steps import CheckStep, ReduceStep

Position = tuple[int, ...]
"""Where a call stands: the pass, the level, the batch, then any halves. Calls are named and ordered by it."""

_MAX_LEVELS = 20
_WORTHWHILE_SHRINK = 0.9
_LEAST_ROOM = 256


class Tree:
    """Makes the merge calls of one round, and keeps every one of them."""

    def __init__(
        self, caller: Caller, scope: RunScope, step: ReduceStep, checks: Sequence[CheckStep], round: int, name: str = ""
    ) -> None:
        self._caller = caller
        self._scope = scope
        self._step = step
        self._round = round
        self._name = name or f"reduce-r{round}"
        self.checks = [replace(c, on_failure="needs_review") for c in checks if c.runs_on_merge(step.output)]
        self._max_batch = step.max_batch
        self._guidance: Sequence[str] = ()
        self._calls: dict[Position, QueryResult] = {}
        self._invalid_refs: dict[Position, list[str]] = {}
        self._failures: dict[Position, list[Failure]] = {}

    @property
    def _asked(self) -> Caller:
        return merging_caller(self._caller, self._step, self._step.output)

    @property
    def calls(self) -> list[QueryResult]:
        return [self._calls[position] for position in sorted(self._calls)]

    @property
    def failures(self) -> list[Failure]:
        return [failure for position in sorted(self._failures) for failure in self._failures[position]]

    def invalid_refs(self, pass_number: int) -> list[str]:
        return [ref for at in sorted(self._invalid_refs) if at[0] == pass_number for ref in self._invalid_refs[at]]

    async def merge(
        self, inputs: Sequence[Input], taken: Collection[str], pass_number: int, *guidance: str
    ) -> Merge | None:
        """The merge of the inputs or, after a failure, the best that there is."""
        self._guidance = (self._step.instructions, *guidance)
        below: list[Merge] = []
        for level in range(1, _MAX_LEVELS + 1):
            failures_before = len(self.failures)
            batches = self.batches(inputs)
            numbered = enumerate(batches, 1)
            parts = await self._scope.gather(self._merge_batch(batch, (pass_number, level, n)) for n, batch in numbered)
            merges = [merge for part in parts for merge in part]
            if below and len(self.failures) > failures_before:
                return joined(below)
            if len(merges) <= 1:
                return merges[0] if merges else None
            rows = rows_of(merges, taken, traced=self._step.traced)
            if not rows:
                return merges[0]
            if not self._shrank(inputs, merges, rows, halved=len(merges) > len(batches)):
                break
            inputs, below = rows, merges
        if not (self._step.traced and can_join(merges)):
            message = (
                "The partial merges are too large to merge, and cannot be joined. "
                "Raise max_tokens or max_batch, or ask for less."
            )
            self._failures[pass_number, _MAX_LEVELS + 1] = [permanent("reduce_did_not_shrink", message)]
        return joined(merges)

    def _shrank(self, inputs: Sequence[Input], merges: Sequence[Merge], rows: Sequence[Input], halved: bool) -> bool:
        """Where joining is free, a level that barely shrank is not worth another."""
        # Rows as long as the inputs that had to be halved would only be halved again.
        is_shorter = sum(row.tokens for row in rows) < sum(item.tokens for item in inputs) * _WORTHWHILE_SHRINK
        if len(self.batches(rows)) < len(merges) and (is_shorter or not halved):
            return True
        return len(rows) < len(inputs) * (_WORTHWHILE_SHRINK if can_join(merges) else 1)

    def batches(self, inputs: Sequence[Input]) -> list[list[Input]]:
        return batches_of(inputs, self._max_batch, self._caller.room())

    async def _merge_batch(self, batch: Sequence[Input], position: Position) -> list[Merge]:
        at, result = await self._ask_until_traced(batch, position)
        if result.failure is None:
            return [await self._accept(result, batch, at)]
        was_stopped = self._scope.stopped and not result.replayed
        if result.failure.code not in TOO_LARGE or len(batch) == 1 or was_stopped:
            self._failures[position] = [result.failure]
            return []
        half = (len(batch) + 1) // 2
        self._max_batch = min(self._max_batch, max(2, half))
        halves = enumerate([batch[:half], batch[half:]], 1)
        parts = await self._scope.gather(self._merge_batch(part, (*position, n)) for n, part in halves)
        return [merge for part in parts for merge in part]

    async def _ask_until_traced(self, batch: Sequence[Input], position: Position) -> tuple[Position, QueryResult]:
        """Ask again while the merge cites nothing, or ids that it was not given. A failed retry loses nothing."""
        best = await self._ask(batch, position, 1, "")
        for attempt in range(1, self._caller.policy.retries + 2):
            if best[1].failure or not self._step.traced:
                break
            report = await resolved(self._step.check.evaluate(best[1].output, [item.id for item in batch]))
            self._invalid_refs[position] = report.invalid_refs
            if not (report.invalid_refs or report.untraced) or attempt > self._caller.policy.retries:
                break
            retry = await self._ask(batch, position, attempt + 1, provenance_hint(report, attempt))
            if retry[1].failure:
                break
            best = retry
        return best

    async def _ask(
        self, batch: Sequence[Input], position: Position, attempt: int, hint: str
    ) -> tuple[Position, QueryResult]:
        tail = reduce_tail(batch, *self._guidance, hint, traced=self._step.traced, closing=self._step.closing)
        name = self._call_id(position, attempt)
        query = BatchQuery(tail, self._step.output, name, round=self._round, can_be_halved=len(batch) > 1)
        at = (*position, 0, attempt)
        self._calls[at] = await self._asked.ask(query, self._scope)
        return at, self._calls[at]

    def _call_id(self, position: Position, attempt: int) -> str:
        place = position[:1] if position[1:] == (1, 1) else position
        return f"{self._name}-c{'.'.join(map(str, place))}" + (f":retry:{attempt - 1}" if attempt > 1 else "")

    async def _accept(self, result: QueryResult, batch: Sequence[Input], at: Position) -> Merge:
        checking = Checking(self._caller, self._scope, self.checks, result, sources_of(batch), repairer=self._asked)
        try:
            await checking.run()
        finally:
            self._calls[at] = checking.result
        output = checking.result.output
        return Merge.citing(with_original_ids(output, batch)) if self._step.traced else Merge(output, origins_of(batch))


def merging_caller(caller: Caller, step: ReduceStep, output: type[BaseModel]) -> Caller:
    """The caller that a reduce's requests go to."""
    return caller if step.documents else caller.without_documents(output, None)


def batches_of(inputs: Sequence[Input], max_batch: int, room: int | None) -> list[list[Input]]:
    """Runs of inputs that fill at most half of the room, as the reply can be as long as they are."""
    limit = room // 2 if room and room >= _LEAST_ROOM else float("inf")
    batches: list[list[Input]] = []
    used = 0
    for item in inputs:
        if not batches or len(batches[-1]) >= max_batch or used + item.tokens > limit:
            batches.append([])
            used = 0
        batches[-1].append(item)
        used += item.tokens
    return batches

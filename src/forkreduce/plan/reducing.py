"""One round's reduce: merge, report, and do what the coverage policy decides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel

from ..calls.caller import Caller
from ..calls.scope import RunScope
from ..calls.waiting import resolved
from ..types.actions import Accept, Fail, RequireReason, Retry
from ..types.checks import CheckFailure
from ..types.documents import Span
from ..types.failures import Failure, invalid, permanent
from ..types.outputs import DiscardExplanations
from ..types.query import Query, QueryResult
from ..types.reports import ReduceOutcome, ReduceReport
from .checking import CheckRunner, locate
from .groups import Groups
from .inputs import Inputs
from .joining import can_join, joined, without_rows_citing
from .prompts import reasons_tail, unanswered_note
from .provenance import Input, Merge, rows_of, sources_of
from .steps import ReduceStep
from .tree import merging_caller

_HARMLESS = ("unregistered_output", "reasons_failed")
"""Failures that leave the merge as it was, so later rounds can go on."""


class Reducing:
    """One reduce, from its inputs to its report.

    The merge, the report and the calls are current at every moment, so a hook that raises loses none.
    """

    def __init__(
        self,
        caller: Caller,
        scope: RunScope,
        step: ReduceStep,
        inputs: Inputs,
        round: int,
        groups: Groups | None = None,
        earlier: Reducing | None = None,
    ) -> None:
        self._caller = caller
        self._scope = scope
        self._step = step
        self._inputs = inputs
        self._round = round
        self._groups = groups or Groups(caller, scope, step, (), round)
        self._reason_calls: list[QueryResult] = []
        self._own_failures: list[Failure] = []
        self._invalid_refs: list[str] = earlier._invalid_refs if earlier else []
        self._offered: int = len(inputs.by_id)
        self._action = ""
        self._earlier = earlier
        self._merges = 0
        self.spans: dict[str, list[Span]] = earlier.spans if earlier else {}
        self.merge: Merge | None = earlier.merge if earlier else None
        self.report = inputs.with_gaps(ReduceReport([], list(inputs.by_id), []))

    @property
    def calls(self) -> list[QueryResult]:
        return [*self._groups.calls, *self._reason_calls]

    @property
    def failures(self) -> list[Failure]:
        return [*self._groups.failures, *self._own_failures]

    @property
    def output(self) -> BaseModel | None:
        return self.merge.output if self.merge else None

    @property
    def fatal(self) -> bool:
        return any(failure.code not in _HARMLESS for failure in self.failures)

    def outcome(self) -> ReduceOutcome:
        calls, failure = self.calls, next(iter(self.failures), None)
        total = calls[-1].charged_with(calls[:-1]) if calls else None
        return ReduceOutcome(
            self.output, self.report, total, calls, failure, self.fatal, self.report.reasons, self._action
        )

    async def run(self) -> None:
        fresh = list(self._inputs.by_id.values())[self._earlier._offered if self._earlier else 0 :]
        if self._earlier and not fresh:  # The policy has already had its say on this merge.
            self.report = self._inputs.with_gaps(self._earlier.report)
            return
        carried = rows_of([self.merge], self._inputs.by_id, traced=self._step.traced) if self.merge else []
        await self._merge([*carried, *fresh], earlier_refs=self._invalid_refs)
        for pass_number in range(1, self._step.max_rounds + 1):
            await self._update_report()
            if self.failures:
                self._action = "Fail"
                return
            action = await resolved(self._step.coverage.decide(self.report))
            self._action = type(action).__name__
            if not await self._carry_out(action, pass_number):
                return

    async def _merge(
        self,
        inputs: Sequence[Input],
        hint: str = "",
        kept: Merge | None = None,
        earlier_refs: Sequence[str] = (),
    ) -> None:
        failed = self._inputs.failed
        gaps = unanswered_note(list(failed.values() if self._step.shows_questions else failed))
        inputs = inputs if self._step.shows_questions else [replace(item, question="") for item in inputs]
        self._merges += 1
        merge = await self._groups.merge(inputs, self._inputs.by_id, self._merges, gaps, hint)
        if merge is None:
            return
        refs = [*earlier_refs, *self._groups.invalid_refs(self._merges)]
        if kept and not can_join([kept, merge]):  # A conclusion beside the rows must take the new ones into account.
            await self._merge(rows_of([kept, merge], self._inputs.by_id, traced=True), hint, earlier_refs=refs)
            return
        merge = self._groups.in_order(joined([kept, merge])) if kept else merge
        if self.merge is None or not self.failures or len(merge.origins) > len(self.merge.origins):
            self.merge, self.spans, self._invalid_refs = merge, {}, refs

    async def _update_report(self) -> None:
        if self.merge is None:
            return
        ids, output = list(self._inputs.by_id), self.merge.output
        if self._step.traced or self._step.has_own_check:
            report = await resolved(self._step.check.evaluate(output, ids))
        else:
            shown = set(self.merge.origins)
            report = ReduceReport([name for name in ids if name in shown], [n for n in ids if n not in shown], [])
        self.spans = await locate(self._caller, self._groups.checks, output, self._step.output)
        self.report = replace(
            self._inputs.with_gaps(report),
            invalid_refs=list(dict.fromkeys([*self._invalid_refs, *report.invalid_refs])),
            check_failures=await self._faults_in(output),
        )

    async def _faults_in(self, output: BaseModel) -> list[CheckFailure]:
        """The merge may be joined from several replies, so it is checked again as a whole."""
        query = Query(self._step.instructions, self._step.output, f"reduce-r{self._round}", round=self._round)
        runner = CheckRunner(self._caller, self._scope, query, sources_of(self._inputs.by_id.values()))
        faults: list[CheckFailure] = []
        for step in self._groups.checks:
            faults = faults + (await runner.run(step, output, faults)).faults
        return faults + runner.unmatched(output, self.spans, faults)

    async def _carry_out(self, action: object, pass_number: int) -> bool:
        """True if there is a new merge to decide on."""
        named = action.items if isinstance(action, RequireReason) else ()
        if unknown := [name for name in named if name not in self._inputs.by_id]:
            self._fail("bad_action", f"{self._action} names ids that are not inputs of the reduce: {unknown[:10]}")
        elif isinstance(action, Retry) and pass_number < self._step.max_rounds:
            await self._retry(action, pass_number + 1)
            return True
        elif isinstance(action, Retry):
            self._action = "Fail"
            self._fail("coverage_retries", f"The coverage policy still wants a retry after {pass_number} passes.")
        elif isinstance(action, RequireReason):
            await self._ask_for_reasons([self._inputs.by_id[name] for name in dict.fromkeys(named)])
        elif isinstance(action, Fail):
            self._fail("coverage_failed", action.reason)
        elif not isinstance(action, Accept):
            self._fail("bad_action", f"A coverage policy cannot answer {action!r}.")
        return False

    def _fail(self, code: str, message: str) -> None:
        self._own_failures.append(permanent(code, message))

    async def _retry(self, action: Retry, pass_number: int) -> None:
        # A policy may name invented ids. If it names nothing else, everything is merged again.
        wanted = {name for name in action.items if name in self._inputs.by_id}
        kept = without_rows_citing(self.merge.output, wanted) if self.merge and wanted else None
        inputs = list(self._inputs.by_id.values())
        if kept and self.merge:
            # A removed row may have been the only one to cite some other input.
            wanted |= set(self.merge.origins) - set(kept.origins)
            inputs = [item for item in inputs if item.id in wanted]
        hint = f"This is pass {pass_number}. {action.hint}"
        await self._merge(inputs, hint, kept, self._invalid_refs if kept else ())

    async def _ask_for_reasons(self, inputs: Sequence[Input]) -> None:
        if not inputs:
            return
        if DiscardExplanations not in self._caller.prefix.outputs:
            self._fail("unregistered_output", "RequireReason needs DiscardExplanations in build(outputs=[...]).")
        else:
            # A policy is only asked about a merge that this round made, so there is one.
            merges = [call for call in self._groups.calls if call.failure is None]
            batches = self._groups.batches(inputs)
            await self._scope.gather(self._explain(batch, n, merges[-1]) for n, batch in enumerate(batches, 1))
            self._reason_calls.sort(key=lambda call: (len(call.query_id), call.query_id))
            order = {item.id: number for number, item in enumerate(inputs)}
            self.report.reasons.sort(key=lambda reason: order[reason.item_id])

    async def _explain(self, batch: Sequence[Input], number: int, call: QueryResult) -> None:
        fault = ""
        for attempt in range(self._caller.policy.retries + 1):
            name = f"reasons-r{self._round}-c{number}" + (f":retry:{attempt}" if attempt else "")
            query = Query(reasons_tail(batch, fault), DiscardExplanations, name, call.messages, round=self._round)
            call = reply = await merging_caller(self._caller, self._step, DiscardExplanations).ask(query, self._scope)
            self._reason_calls.append(call)
            if reply.output is None:
                message = f"The reasons could not be had. {call.failure and call.failure.message}"
                self._own_failures.append(replace(invalid("reasons_failed", message, retryable=False), query_id=name))
                return
            reasons = reply.output.explanations
            is_exact = sorted(reason.item_id for reason in reasons) == sorted(item.id for item in batch)
            if is_exact and all(reason.reason.strip() for reason in reasons):
                self.report.reasons += reasons
                return
            fault = "The explanations did not name each id exactly once, with a reason."
        self._own_failures.append(replace(invalid("reasons_incomplete", fault, retryable=False), query_id=name))

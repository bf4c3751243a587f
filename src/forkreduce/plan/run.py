"""Running a plan, round by round: each query through ask, check and filter on its own, then reduce and follow-up."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from pydantic import BaseModel

from ..calls.scope import RunScope
from ..calls.waiting import now, resolved
from ..results.run import RoundRecord, RunError, RunResult
from ..types.errors import ArgumentError
from ..types.events import AnswerReady, MergeReady, RoundStarted
from ..types.failures import Failure, describe, permanent
from ..types.query import Query, QueryResult
from ..types.schema_outputs import SchemaType
from .checking import Checking
from .conditions import Condition, skipped
from .groups import Groups
from .inputs import Inputs
from .reducing import Reducing
from .steps import PlanSteps, RoundState, named
from .sweep_checking import SweepChecking

if TYPE_CHECKING:
    from ..session import Session


@dataclass
class _Round:
    """What one round has done so far."""

    number: int
    queries: list[Query]
    checkings: dict[str | None, Checking | SweepChecking] = field(default_factory=dict)
    waiting: dict[str, list[tuple[Query, Condition]]] = field(default_factory=dict)
    """The queries that have a condition, by the id of the query that they wait for."""
    groups: Groups | None = None
    """The merge calls, some of which can start before the reduce does."""
    reducing: Reducing | None = None
    hook_calls: list[QueryResult] = field(default_factory=list)
    hook_failures: list[Failure] = field(default_factory=list)

    @property
    def in_order(self) -> list[Checking | SweepChecking]:
        return [self.checkings[query.id] for query in self.queries if query.id in self.checkings]

    @property
    def answers(self) -> list[QueryResult]:
        return [checking.result for checking in self.in_order]


class PlanRun:
    """One run of a plan. However it ends, its result holds all that was paid for."""

    def __init__(self, session: Session, steps: PlanSteps, scope: RunScope, strict: bool) -> None:
        self._session = session
        self._caller = session.caller
        self._steps = steps
        self._scope = scope
        self._strict = strict
        self._inputs = Inputs(steps.reduce.each if steps.reduce else None)
        self._rounds: list[_Round] = []
        self._first_failure: Failure | None = None
        """In a strict run, the failure that ended it."""

    async def run(self, queries: Sequence[Query]) -> RunResult:
        """Raises `RunError` if a hook raised, or at the first failure of a strict run."""
        scope, started = self._scope, now()
        scope.citation_fields = self._steps.citation_fields
        with scope.active():
            try:
                while queries:
                    queries = await self._run_round(queries)
            except Exception as error:
                scope.abort(error)
        result = self._result()
        result.usage.wall_ms = (now() - started) * 1000
        scope.report_to_parent(result.results, result.failures)
        if scope.error:
            raise RunError(f"The run stopped at {describe(scope.error)}", result, code="hook_error") from scope.error
        if failure := self._first_failure:
            raise RunError(f"{failure.query_id or 'The run'} failed: {failure.message}", result, code=failure.code)
        return result

    async def _run_round(self, queries: Sequence[Query]) -> list[Query]:
        """Returns the next round's queries."""
        number = len(self._rounds) + 1
        round = _Round(number, [replace(query, round=number) for query in queries])
        self._rounds.append(round)
        try:
            round.groups = self._groups(number)
            await self._map(round)
            await self._reduce(round)
            return self._with_new_ids(await self._follow_up(round))
        finally:
            self._collect_hook_calls(round)

    def _groups(self, number: int) -> Groups | None:
        step = self._steps.reduce
        if step is None:
            return None
        keys = step.keys_of(query for round in self._rounds for query in round.queries)
        return Groups(self._caller, self._scope, step, self._steps.checks, number, keys, self._inputs.sources)

    async def _map(self, round: _Round) -> None:
        self._scope.emit(RoundStarted(round.number, tuple(query.id or "" for query in round.queries)))
        conditions = {condition.query_id: condition for condition in self._steps.conditions}
        ready = []
        for query in round.queries:
            if condition := conditions.get(query.id or ""):
                round.waiting.setdefault(condition.after, []).append((query, condition))
            else:
                ready.append(query)
        try:
            await self._ask(round, ready)
        finally:
            for answer in round.answers:
                self._inputs.add_answer(answer)

    async def _ask(self, round: _Round, queries: Sequence[Query]) -> None:
        if queries:
            await self._caller.ask_each(queries, self._scope, partial(self._check_and_filter, round))

    async def _check_and_filter(self, round: _Round, result: QueryResult) -> None:
        kind = SweepChecking if result.stretches else Checking
        checking = kind(self._caller, self._scope, self._steps.checks, result)
        round.checkings[result.query_id] = checking
        await checking.run()
        answer = checking.result
        await self._correct(answer)
        if (output := self._inputs.surviving(answer)) is not None:
            answer.filtered = not await self._passes_filters(output)
        self._stop_if_strict(checking.failures)
        self._scope.emit(AnswerReady(answer))
        if answer.query_id in round.waiting:
            await self._scope.gather([self._release(round, answer), self._merge_early(round, answer)])
        else:
            await self._merge_early(round, answer)

    async def _correct(self, answer: QueryResult) -> None:
        correction = await resolved(self._steps.correct(answer)) if self._steps.correct else None
        if correction is None or answer.query is None:
            return
        kind = dict if isinstance(answer.query.output, SchemaType) else answer.query.output
        if not isinstance(correction, kind):
            message = f"The correction of {answer.query_id} must be a {kind.__name__}, not {correction!r:.80}."
            raise ArgumentError(message)
        answer.correction = correction

    async def _merge_early(self, round: _Round, answer: QueryResult) -> None:
        """Later rounds merge at their end, together with the rows that they carry over."""
        if round.groups and round.number == 1 and round.groups.completes_group(answer) and not self._ends_run(round):
            await round.groups.merge_group_of(answer)

    async def _release(self, round: _Round, answer: QueryResult) -> None:
        """Ask or skip the queries that waited for this answer. Those that are asked go together, and can be packed."""
        wanted, unwanted = [], []
        for query, condition in round.waiting.pop(answer.query_id):
            if await condition.allows(answer.as_corrected):
                wanted.append(query)
            else:
                unwanted.append(skipped(query, self._caller.prefix.hash))
        skipping = [self._check_and_filter(round, result) for result in unwanted]
        await self._scope.gather([*skipping, self._ask(round, wanted)])

    async def _passes_filters(self, output: BaseModel) -> bool:
        for predicate in self._steps.filters:
            if not await resolved(predicate(output)):
                return False
        return True

    async def _reduce(self, round: _Round) -> None:
        step = self._steps.reduce
        if step is None or self._ends_run(round) or not self._inputs.by_id:
            return
        earlier = self._latest_reduce(round)
        reducing = Reducing(self._caller, self._scope, step, self._inputs, round.number, round.groups, earlier)
        round.reducing = reducing
        await reducing.run()
        self._stop_if_strict(reducing.failures)
        self._scope.emit(MergeReady(round.number, reducing.output, reducing.report))

    async def _follow_up(self, round: _Round) -> Sequence[Query]:
        if self._steps.follow_up is None or self._ends_run(round) or round.number >= self._steps.max_rounds:
            return []
        record = self._record(round)
        state = RoundState(round.number, round.answers, record.outputs, record.merged, record.report)
        state.inputs = {name: item.value for name, item in self._inputs.by_id.items()}
        state.answers = self._answers()
        state.citation_fields = self._steps.citation_fields
        try:
            queries = await resolved(self._steps.follow_up(state, self._session))
        finally:
            self._collect_hook_calls(round, state.side_results, state.failures)
        self._stop_if_strict(round.hook_failures)
        if isinstance(queries, Query | str):
            raise ArgumentError("A follow-up must return a list of queries.", code="bad_query")
        return [] if self._ends_run(round) else list(queries or ())

    def _with_new_ids(self, queries: Sequence[Query]) -> list[Query]:
        """Money has been spent by now, so an id from an earlier round is renamed rather than refused."""
        taken = set(self._answers())
        renamed = []
        for query in queries:
            while isinstance(query, Query) and query.id in taken:
                query = replace(query, id=f"{query.id}-r{len(self._rounds) + 1}")
            if isinstance(query, Query) and query.id:
                taken.add(query.id)
            renamed.append(query)
        free_ids = (name for number in itertools.count(1) if (name := f"q{number}") not in taken)
        return named(renamed, self._caller.prefix, lambda: next(free_ids))

    def _ends_run(self, round: _Round) -> bool:
        failed_check = any(checking.report and checking.report.action == "fail" for checking in round.in_order)
        return failed_check or self._scope.abandoned or bool(round.reducing and round.reducing.fatal)

    def _stop_if_strict(self, failures: Sequence[Failure]) -> None:
        if self._strict and failures and self._first_failure is None:
            self._first_failure = failures[0]
            self._scope.cancel(f"The run is strict, and {failures[0].query_id or 'a step'} failed.")

    def _collect_hook_calls(
        self, round: _Round, noted: Sequence[QueryResult] = (), noted_failures: Sequence[Failure] = ()
    ) -> None:
        """Take over the calls that hooks made. One that a hook also noted itself is counted once."""
        scope = self._scope
        known = {call.query_id for call in (*scope.hook_calls, *round.hook_calls, *round.answers)}
        calls = scope.hook_calls + [call for call in noted if call.query_id not in known]
        round.hook_calls += [replace(call, round=round.number) for call in calls]
        counted = {(failure.query_id, failure.code) for failure in scope.hook_failures}
        round.hook_failures += scope.hook_failures
        round.hook_failures += [
            failure for failure in noted_failures if (failure.query_id, failure.code) not in counted
        ]
        scope.hook_calls, scope.hook_failures = [], []

    def _answers(self) -> dict[str, QueryResult]:
        return {answer.query_id: answer for round in self._rounds for answer in round.answers}

    def _latest_reduce(self, round: _Round) -> Reducing | None:
        """The reduce whose merge stands at this round: its own, or else an earlier round's."""
        return next((each.reducing for each in reversed(self._rounds[: round.number]) if each.reducing), None)

    def _record(self, round: _Round) -> RoundRecord:
        checkings, reducing, latest = round.in_order, round.reducing, self._latest_reduce(round)
        calls = [answer for answer in round.answers if not answer.skipped]
        failures = [failure for checking in checkings for failure in checking.failures]
        if reducing:
            calls += reducing.calls
            failures += reducing.failures
        elif round.groups:
            calls += round.groups.calls
            failures += round.groups.failures
        outputs = [self._inputs.surviving(answer) for answer in round.answers if not answer.filtered]
        return RoundRecord(
            round=round.number,
            results=calls + round.hook_calls,
            outputs=[output for output in outputs if output is not None],
            merged=latest and latest.output,
            report=reducing.report if reducing else None,
            failures=failures + round.hook_failures,
            check_reports=[checking.report for checking in checkings if checking.report],
            merged_spans=latest.spans if latest else {},
        )

    def _result(self) -> RunResult:
        scope = self._scope
        records = [self._record(round) for round in self._rounds]
        # A run that skipped steps must not look complete, even if every call that it made went well.
        if records and scope.error:
            records[-1].failures.append(permanent("hook_error", describe(scope.error)))
        elif records and scope.abandoned and scope.stopped and not records[-1].failures:
            records[-1].failures.append(scope.stopped)
        return RunResult.of(
            records,
            context_warning=self._session.context_warning,
            answers=self._answers(),
            documents=self._caller.prefix.documents,
            sources=self._inputs.sources,
            model_name=self._session.model.model_name,
            citation_fields=self._steps.citation_fields,
        )

"""One round: each query through ask, check and filter on its own, then the reduce, then the follow-up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.errors import ForkReduceError
from ..core.events import AnswerReady, MergeReady, RoundStarted
from ..core.failures import Failure
from ..core.query import Query, QueryResult
from ..core.results import RoundRecord
from ..core.scope import current_scope, resolved
from .checking import Checking, locate
from .inputs import Inputs
from .reducing import Reducing
from .stamping import stamped
from .steps import RoundState, Steps
from .world import World


class Round:
    def __init__(
        self,
        world: World,
        steps: Steps,
        inputs: Inputs,
        earlier: Round | None,
        queries: Sequence[Query[Any]],
        strict: bool,
    ) -> None:
        self.number: int = earlier.number + 1 if earlier else 1
        self._latest: Reducing | None = earlier._latest if earlier else None
        """The reduce whose merge stands: this round's, or else an earlier one."""
        self._world = world
        self._steps = steps
        self._inputs = inputs
        self._strict = strict
        self._queries = [replace(query, round=self.number) for query in queries]
        self._checkings: dict[str, Checking] = {}
        self._hook_calls: list[QueryResult[Any]] = []
        self._hook_failures: list[Failure] = []
        self.reducing: Reducing | None = None
        self.first_failure: Failure | None = None

    @property
    def answers(self) -> list[QueryResult[Any]]:
        return [checking.result for checking in self._in_order()]

    def _in_order(self) -> list[Checking]:
        return [self._checkings[query.id] for query in self._queries if query.id in self._checkings]

    @property
    def ends_run(self) -> bool:
        failed_check = any(c.report and c.report.action == "fail" for c in self._checkings.values())
        return failed_check or current_scope().abandoned or bool(self.reducing and self.reducing.fatal)

    async def map(self) -> None:
        current_scope().emit(RoundStarted(self.number, tuple(query.id or "" for query in self._queries)))
        try:
            await self._world.ask_each(self._queries, self._finish)
        finally:
            for answer in self.answers:
                self._inputs.add_answer(answer)

    async def _finish(self, result: QueryResult[Any]) -> None:
        checking = self._checkings[result.query_id] = Checking(self._world, self._steps.checks, result)
        if result.failure:
            checking.failures.append(result.failure)
        await checking.run()
        answer = checking.result = replace(checking.result, output=stamped(checking.result.output, self.number))
        if answer.output is not None:
            answer.spans = await locate(self._world, self._steps.checks, answer.output)
        if (output := self._inputs.surviving(answer)) is not None:
            answer.filtered = not await self._passes_filters(output)
        self._stop_if_strict(checking.failures)
        current_scope().emit(AnswerReady(answer))

    async def _passes_filters(self, output: Any) -> bool:
        for predicate in self._steps.filters:
            if not await resolved(predicate(output)):
                return False
        return True

    def _stop_if_strict(self, failures: Sequence[Failure]) -> None:
        if self._strict and failures and self.first_failure is None:
            self.first_failure = failures[0]
            current_scope().cancel(f"The run is strict, and {failures[0].query_id or 'a step'} failed.")

    async def reduce(self) -> None:
        if self._steps.reduce is None or self.ends_run or not self._inputs.by_id:
            return
        self.reducing = self._latest = Reducing(
            self._world, self._steps.reduce, self._inputs, self.number, self._steps.checks, self._latest
        )
        await self.reducing.run()
        self._stop_if_strict(self.reducing.failures)
        current_scope().emit(MergeReady(self.number, self.reducing.output, self.reducing.report))

    async def follow_up(self, answers: dict[str, QueryResult[Any]]) -> Sequence[Query[Any]]:
        if self._steps.follow_up is None or self.ends_run or self.number >= self._steps.max_rounds:
            return []
        record = self.record()
        inputs = {name: item.value for name, item in self._inputs.by_id.items()}
        state = RoundState(
            self.number, self.answers, record.outputs, record.merged, record.report, inputs=inputs, answers=answers
        )
        try:
            queries = await resolved(self._steps.follow_up(state, self._world.session))
        finally:
            self.collect_hook_calls(state.side_results, state.failures)
        self._stop_if_strict(self._hook_failures)
        if isinstance(queries, Query | str):
            raise ForkReduceError("A follow-up must return a list of queries.", code="bad_query")
        return [] if self.ends_run else list(queries or ())

    def collect_hook_calls(
        self, noted: Sequence[QueryResult[Any]] = (), noted_failures: Sequence[Failure] = ()
    ) -> None:
        """Take over the calls that hooks made. One that a hook also noted itself is counted once."""
        scope = current_scope()
        known = {call.query_id for call in (*scope.hook_calls, *self._hook_calls, *self.answers)}
        calls = [*scope.hook_calls, *(call for call in noted if call.query_id not in known)]
        self._hook_calls += [replace(call, round=self.number) for call in calls]
        counted = {(failure.query_id, failure.code) for failure in scope.hook_failures}
        self._hook_failures += [
            *scope.hook_failures,
            *(f for f in noted_failures if (f.query_id, f.code) not in counted),
        ]
        scope.hook_calls, scope.hook_failures = [], []

    def record(self) -> RoundRecord:
        checkings, reducing = self._in_order(), self.reducing
        outputs = [self._inputs.surviving(answer) for answer in self.answers if not answer.filtered]
        return RoundRecord(
            round=self.number,
            results=[*self.answers, *(reducing.calls if reducing else ()), *self._hook_calls],
            outputs=[output for output in outputs if output is not None],
            merged=self._latest and self._latest.output,
            report=reducing.report if reducing else None,
            failures=[
                *(failure for checking in checkings for failure in checking.failures),
                *(reducing.failures if reducing else ()),
                *self._hook_failures,
            ],
            check_reports=[checking.report for checking in checkings if checking.report],
            merged_spans=self._latest.spans if self._latest else {},
        )

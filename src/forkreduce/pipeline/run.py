"""Running a plan's rounds, and putting the result together however the run ends."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.checks import CheckReport
from ..core.failures import describe, permanent
from ..core.query import Query, QueryResult
from ..core.reports import ReduceReport
from ..core.results import RoundRecord, RunError, RunResult
from ..core.scope import RunScope, report_to_enclosing_run
from ..core.usage import UsageSummary
from .inputs import Inputs
from .rounds import Round
from .steps import Steps, named
from .world import World


class PlanRun:
    def __init__(self, world: World, steps: Steps, scope: RunScope, strict: bool) -> None:
        self._world = world
        self._steps = steps
        self._scope = scope
        self._strict = strict
        self._inputs = Inputs(steps.reduce.each if steps.reduce else None)
        self._rounds: list[Round] = []

    async def run(self, queries: Sequence[Query[Any]]) -> RunResult[Any, Any]:
        # The loop's clock is the workflow's under Temporal. It is only reported, and decides nothing.
        clock = asyncio.get_running_loop().time
        started = clock()
        with self._scope.active() as scope:
            try:
                await self._run_rounds(queries)
            except Exception as error:
                scope.abort(error)
        result = self._result()
        result.usage.wall_ms = (clock() - started) * 1000
        report_to_enclosing_run(result.results, result.failures)
        if scope.error:
            raise RunError(f"The run stopped at {describe(scope.error)}", result, code="hook_error") from scope.error
        if failure := next((round.first_failure for round in self._rounds if round.first_failure), None):
            raise RunError(f"{failure.query_id or 'The run'} failed: {failure.message}", result, code=failure.code)
        return result

    async def _run_rounds(self, queries: Sequence[Query[Any]]) -> None:
        while queries:
            earlier = self._rounds[-1] if self._rounds else None
            round = Round(self._world, self._steps, self._inputs, earlier, queries, self._strict)
            self._rounds.append(round)
            try:
                await round.map()
                await round.reduce()
                queries = self._with_new_ids(await round.follow_up(self._answers()))
            finally:
                round.collect_hook_calls()

    def _answers(self) -> dict[str, QueryResult[Any]]:
        return {answer.query_id: answer for round in self._rounds for answer in round.answers}

    def _with_new_ids(self, queries: Sequence[Query[Any]]) -> list[Query[Any]]:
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
        return named(renamed, self._world.prefix, lambda: next(free_ids))

    def _result(self) -> RunResult[Any, Any]:
        records = [round.record() for round in self._rounds]
        self._note_early_end(records)
        results = [result for record in records for result in record.results]
        return RunResult(
            merged=records[-1].merged if records else None,
            rounds=records,
            results=results,
            usage=UsageSummary.of(results),
            failures=[failure for record in records for failure in record.failures],
            reports=[report for record in records for report in _reports(record)],
            context_warning=self._world.context_warning,
            answers=self._answers(),
            documents=self._world.prefix.documents,
            sources=self._inputs.sources,
            model_name=self._world.model_name,
        )

    def _note_early_end(self, records: Sequence[RoundRecord]) -> None:
        """A run that skipped steps must not look complete, even if every call that it made went well."""
        scope = self._scope
        if records and scope.error:
            records[-1].failures.append(permanent("hook_error", describe(scope.error)))
        elif records and scope.abandoned and scope.stopped and not records[-1].failures:
            records[-1].failures.append(scope.stopped)


def _reports(record: RoundRecord) -> list[CheckReport | ReduceReport]:
    return [*record.check_reports, *([record.report] if record.report else [])]

"""A lazy, immutable description of a run."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from ..core.checks import Check, OnFailure, Repair, Selective
from ..core.errors import ForkReduceError, require_count
from ..core.estimate import Estimate
from ..core.events import Event, RunFinished
from ..core.query import Query
from ..core.results import RunResult
from ..core.scope import RunScope, require_no_loop
from ..core.stream import Stream
from .estimating import estimate_plan
from .gapfill import GapFill
from .inputs import list_field
from .provenance import Provenance, ProvenanceCheck
from .run import PlanRun
from .steps import AcceptUncovered, CheckStep, CoveragePolicy, FollowUp, ReduceStep, Steps, require_hook
from .world import World

T = TypeVar("T", bound=BaseModel, covariant=True)
R = TypeVar("R", covariant=True)
M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Plan(Generic[T, R]):
    """Made by `session.map`. Each step returns a new plan, and nothing is sent until it is run."""

    _world: World = field(repr=False)
    _queries: tuple[Query[Any], ...] = field(repr=False)
    _steps: Steps = field(default_factory=Steps)

    def check(self, check: Check, *, repair: Repair | None = None, on_failure: OnFailure | None = None) -> Plan[T, R]:
        """Check each answer and repair what fails. `on_failure` says what becomes of one that stays faulty."""
        step = CheckStep(check, repair, self._world.policy.repair_failure if on_failure is None else on_failure)
        return self._with(checks=(*self._steps.checks, step))

    def filter(self, predicate: Callable[[T], object]) -> Plan[T, R]:
        """Merge only the answers that pass. The others stay on the result."""
        require_hook(predicate, "A filter", "__call__")
        return self._with(filters=(*self._steps.filters, predicate))

    def reduce(
        self,
        *,
        output: type[M],
        instructions: str = "",
        check: ProvenanceCheck | None = None,
        max_batch: int = 200,
        coverage: CoveragePolicy | None = None,
        max_rounds: int = 3,
        each: str | None = None,
    ) -> Plan[T, M]:
        """Merge the answers. With `each`, every entry of that list field is an input with its own id."""
        if self._steps.reduce:
            raise ForkReduceError("A plan has one reduce. Use session.reduce to merge its result again.")
        step = ReduceStep(
            output, instructions, check or Provenance(), max_batch, coverage or AcceptUncovered(), max_rounds, each
        )
        return self._with(reduce=step.validated(self._world.prefix))

    def followup(self, fn: FollowUp, max_rounds: int = 2) -> Plan[T, R]:
        """After each round but the last, `fn(state, session)` gives the next round's queries."""
        if self._steps.follow_up:
            raise ForkReduceError("A plan has one follow-up. Call the second from the first.")
        if not isinstance(max_rounds, int) or max_rounds < 1:
            raise ValueError("max_rounds must be a whole number, 1 or more")
        require_hook(fn, "A follow-up", "__call__")
        if isinstance(fn, GapFill):
            self._world.prefix.require(fn.lead_output)
            self._world.prefix.require(fn.item_output)
        return self._with(follow_up=fn, max_rounds=max_rounds)

    def estimate(self, *, answer_tokens: int = 150) -> Estimate:
        """Calls, tokens and dollars, for answers of this length. No model call is made."""
        self._validate()
        require_count("answer_tokens", answer_tokens)
        return estimate_plan(self._world, self._steps, self._queries, answer_tokens)

    async def run(self, *, strict: bool = False, progress: bool = False) -> RunResult[T, R]:
        """Run the plan. With `strict`, the first failure cancels the rest and raises `RunError`."""
        self._validate()
        with self._world.progress() if progress else nullcontext() as listener:
            return await self._run_in(RunScope([listener] if listener else []), strict)

    def run_sync(self, *, strict: bool = False, progress: bool = False) -> RunResult[T, R]:
        """`run`, for code that has no event loop."""
        require_no_loop()
        return asyncio.run(self.run(strict=strict, progress=progress))

    def stream(self, *, strict: bool = False) -> Stream[Event[T, R]]:
        """Events to read with `async for`: each answer as it is ready, and the result last."""

        async def run(scope: RunScope, emit: Callable[[Event[T, R]], None]) -> Event[T, R]:
            scope.listeners.append(emit)
            return RunFinished(await self._run_in(scope, strict))

        self._validate()
        return Stream(run)

    async def _run_in(self, scope: RunScope, strict: bool) -> RunResult[T, R]:
        return await PlanRun(self._world, self._steps, scope, strict).run(self._queries)

    def _with(self, **changes: Any) -> Plan[Any, Any]:
        return replace(self, _steps=replace(self._steps, **changes))

    def _validate(self) -> None:
        """Refuse a step that would silently do nothing."""
        steps, answers = self._steps, self._answer_types()
        outputs = [*answers, *([steps.reduce.output] if steps.reduce else [])]
        for hook in (hook for step in steps.checks for hook in (step.check, step.repair)):
            if answers and isinstance(hook, Selective) and not any(map(hook.applies_to, outputs)):
                message = f"{type(hook).__name__} would do nothing: no output of the plan has its fields."
                raise ForkReduceError(message, code="nothing_to_check")
        each = steps.reduce and steps.reduce.each
        if each and answers and not any(list_field(output, each) for output in answers):
            raise ForkReduceError(f"No answer type has a list field named {each!r}.", code="bad_argument")

    def _answer_types(self) -> list[type[BaseModel]]:
        types = list(dict.fromkeys(query.output for query in self._queries))
        follow_up = self._steps.follow_up
        if isinstance(follow_up, GapFill):
            return [*types, follow_up.item_output]
        return [*types, *self._world.prefix.outputs] if follow_up else types

"""A lazy, immutable description of a run."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, cast

from pydantic import BaseModel
from typing_extensions import TypeVar

from ..calls.scope import Listener, RunScope
from ..calls.waiting import require_no_loop, run_blocking
from ..citations.claim_check import ClaimCheck
from ..citations.second_look import SecondLook
from ..results.run import RunResult
from ..types.checks import Check, OnFailure, Repair, Selective
from ..types.errors import ArgumentError, require_count, require_hook
from ..types.estimate import Estimate
from ..types.events import Event, RunFinished
from ..types.outputs import SupportVerdict
from ..types.query import Query, QueryResult
from ..types.schema_outputs import JsonSchema, output_type
from .conditions import Condition, require_conditions
from .estimating import estimate_plan
from .gapfill import GapFill
from .inputs import list_field
from .progress import Progress
from .provenance import Provenance, ProvenanceCheck
from .run import PlanRun
from .steps import AcceptUncovered, CheckStep, CoveragePolicy, FollowUp, PlanSteps, ReduceStep
from .stream import Stream

if TYPE_CHECKING:
    from ..session import Session

T = TypeVar("T", bound=BaseModel, covariant=True, default=BaseModel)
R = TypeVar("R", covariant=True, default=object)
M = TypeVar("M", bound=BaseModel, default=Any)


@dataclass(frozen=True)
class Plan(Generic[T, R]):
    """Queries, and what to do with their answers. `session.map` makes one.

    Each step returns a new plan, and nothing is sent until the plan is run.
    """

    session: Session = field(repr=False)
    queries: tuple[Query, ...] = field(repr=False)
    steps: PlanSteps = field(default_factory=PlanSteps)

    def check(self, check: Check, *, repair: Repair | None = None, on_failure: OnFailure | None = None) -> Plan[T, R]:
        """Check each answer, and repair what fails.

        Args:
            check: A function `(output, *, documents)` that returns a list of `CheckFailure`, such as `CitationCheck()`.
            repair: What puts a failed answer back to the model, such as `CitationRepair()`.
            on_failure: What becomes of an answer that still fails. The default is the policy's `repair_failure`.
        """
        step = CheckStep(check, repair, self.session.policy.repair_failure if on_failure is None else on_failure)
        return self._with(checks=(*self.steps.checks, step))

    def correct(self, fn: Callable[[QueryResult[T]], object]) -> Plan[T, R]:
        """Let conditions, filters and merges use another answer than the model's, such as a reviewer's.

        `fn` gets each checked result, and returns an output of its type, or None to leave it. It may be async. What it
        returns is not checked, and is kept as the result's `correction`, beside the model's `output`.
        """
        if self.steps.correct:
            raise ArgumentError("A plan has one correct. Call the second function from the first.")
        require_hook(fn, "A correction", "__call__")
        return self._with(correct=fn)

    def filter(self, predicate: Callable[[T], object]) -> Plan[T, R]:
        """Merge only the answers that pass. The others stay on the result."""
        require_hook(predicate, "A filter", "__call__")
        return self._with(filters=(*self.steps.filters, predicate))

    def only_if(self, query_id: str, *, after: str, test: Callable[[T], object]) -> Plan[T, R]:
        """Ask one query only if the checked answer to another passes a test. Otherwise it is skipped, at no cost.

        Args:
            query_id: The query that waits.
            after: The query that it waits for. If that fails or is unverified, this is asked; if skipped, so is this.
            test: A function of that query's output. It may be async.
        """
        require_hook(test, "A condition's test", "__call__")
        return self._with(conditions=(*self.steps.conditions, Condition(query_id, after, test)))

    def reduce(
        self,
        *,
        output: type[M] | JsonSchema,
        instructions: str = "",
        check: ProvenanceCheck | None = None,
        max_batch: int = 200,
        coverage: CoveragePolicy | None = None,
        max_rounds: int = 3,
        each: str | None = None,
        by: Callable[[Query], Hashable] | None = None,
        documents: bool = True,
    ) -> Plan[T, M]:
        """Merge the answers into one output that says which of them each of its entries draws on.

        Args:
            output: The merge's type. It, or the entries in it, must have `source_ids`, as `Traced` has.
            instructions: What to add to the request.
            check: What makes the report. The default is `Provenance()`.
            max_batch: The most inputs in one call. More are merged in a tree.
            coverage: What to do about the report. The default is `AcceptUncovered()`.
            max_rounds: The most passes that the coverage policy can have.
            each: A list field of the answers, whose entries are each an input with its own id.
            by: A function from a query to its key. Each key's answers are merged as soon as they are checked, and the
                rows are joined in the order in which the keys first come.
            documents: Whether the merge is shown the documents. Without them it is cheaper, and sees only the answers.
        """
        if self.steps.reduce:
            raise ArgumentError("A plan has one reduce. Use session.reduce to merge its result again.")
        step = ReduceStep(
            output_type(output),
            instructions,
            check or Provenance(),
            max_batch,
            coverage or AcceptUncovered(),
            max_rounds,
            each,
            by,
            documents,
        )
        return self._with(reduce=step.validated(self.session.caller.prefix))

    def followup(self, fn: FollowUp, max_rounds: int = 2) -> Plan[T, R]:
        """After each round but the last, `fn(state, session)` gives the next round's queries."""
        if self.steps.follow_up:
            raise ArgumentError("A plan has one follow-up. Call the second from the first.")
        require_count("max_rounds", max_rounds)
        require_hook(fn, "A follow-up", "__call__")
        if isinstance(fn, GapFill):
            self.session.caller.prefix.require(output_type(fn.lead_output))
            self.session.caller.prefix.require(output_type(fn.item_output))
        return self._with(follow_up=fn, max_rounds=max_rounds)

    def estimate(self, *, answer_tokens: int = 150) -> Estimate:
        """Calls, tokens, dollars and time, for answers of this length, less what is stored. No model call is made."""
        self.validate()
        require_count("answer_tokens", answer_tokens)
        return run_blocking(estimate_plan(self.session.caller, self.steps, self.queries, answer_tokens))

    async def run(self, *, strict: bool = False, progress: bool = False) -> RunResult[T, R]:
        """Run the plan. With `strict`, the first failure cancels the rest and raises `RunError`."""
        self.validate()
        with Progress() if progress else nullcontext() as listener:
            return await self._run_in(RunScope([listener] if listener else []), strict)

    def run_sync(self, *, strict: bool = False, progress: bool = False) -> RunResult[T, R]:
        """`run`, for code that has no event loop."""
        require_no_loop()
        return asyncio.run(self.run(strict=strict, progress=progress))

    def stream(self, *, strict: bool = False) -> Stream[Event[T, R]]:
        """Events to read with `async for`: each answer as it is ready, and the result last."""

        async def run(scope: RunScope, emit: Callable[[Event[T, R]], None]) -> Event[T, R]:
            scope.listeners.append(cast(Listener, emit))
            return RunFinished(await self._run_in(scope, strict))

        self.validate()
        return Stream(run)

    async def _run_in(self, scope: RunScope, strict: bool) -> RunResult[T, R]:
        return cast(RunResult[T, R], await PlanRun(self.session, self.steps, scope, strict).run(self.queries))

    def _with(self, **changes: Any) -> Plan[Any, Any]:
        return replace(self, steps=replace(self.steps, fingerprint="", **changes))

    def validate(self) -> None:
        """Refuse a step that would silently do nothing."""
        steps, answers = self.steps, self._answer_types()
        require_conditions(steps.conditions, self.queries)
        outputs = [*answers, *([steps.reduce.output] if steps.reduce else [])]
        for hook in (hook for step in steps.checks for hook in (step.check, step.repair)):
            if answers and isinstance(hook, Selective) and not any(map(hook.applies_to, outputs)):
                message = f"{type(hook).__name__} would do nothing: no output of the plan has its fields."
                raise ArgumentError(message, code="nothing_to_check")
        has_quotes = any(fields.declared_by(output) for fields in steps.citation_fields for output in answers)
        for step in steps.checks:
            needs_quotes = isinstance(step.check, SecondLook) or (
                isinstance(step.check, ClaimCheck) and not steps.reduce
            )
            if answers and needs_quotes and not has_quotes:
                message = f"{type(step.check).__name__} would do nothing: no answer of the plan has citations."
                raise ArgumentError(message, code="nothing_to_check")
            if isinstance(step.check, SecondLook):  # Its model may be unknown, or have no price.
                self.session.caller.without_documents(SupportVerdict, step.check.model)
        if steps.reduce:
            steps.reduce.keys_of(self.queries)
        each = steps.reduce and steps.reduce.each
        if each and answers and not any(list_field(output, each) for output in answers):
            raise ArgumentError(f"No answer type has a list field named {each!r}.")

    def _answer_types(self) -> list[type[BaseModel]]:
        types = list(dict.fromkeys(query.output for query in self.queries))
        follow_up = self.steps.follow_up
        if isinstance(follow_up, GapFill):
            return [*types, output_type(follow_up.item_output)]
        return [*types, *self.session.caller.prefix.outputs] if follow_up else types

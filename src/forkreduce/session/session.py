"""A frozen prefix, and the ways to ask questions of it."""

from __future__ import annotations

import itertools
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_ai.messages import ModelMessage

from ..core.errors import ForkReduceError
from ..core.query import Query, QueryResult
from ..core.reports import ReduceOutcome
from ..core.scope import RunScope, current_ticket, report_to_enclosing_run
from ..pipeline.inputs import Inputs
from ..pipeline.plan import Plan
from ..pipeline.provenance import Provenance, ProvenanceCheck
from ..pipeline.reducing import Reducing
from ..pipeline.steps import AcceptUncovered, CoveragePolicy, ReduceStep, named
from .answering import Answering
from .split import SplitAnswering

T = TypeVar("T", bound=BaseModel)


class Session:
    """Made by `build`."""

    def __init__(self, world: Answering | SplitAnswering) -> None:
        world.session = self
        self._world = world
        self._calls = (world.bare if isinstance(world, SplitAnswering) else world).calls
        self._prefix = world.prefix
        self._numbers = itertools.count(1)
        self.model = self._calls.sender.model
        self.policy = world.policy
        self.documents = world.prefix.documents
        self.rendered_documents = world.prefix.documents.rendered
        self.instructions = world.prefix.instructions
        self.output_mode = world.prefix.mode
        self.prefix_hash = world.prefix.hash
        self.context_warning = world.context_warning
        self.parts = len(world.parts) if isinstance(world, SplitAnswering) else 1
        """How many prefixes each question is asked of."""

    def __repr__(self) -> str:
        return f"Session({self.model.model_name}, {self.documents!r}, prefix_hash={self.prefix_hash[:12]})"

    def starts_with_prefix(self, messages: Sequence[ModelMessage]) -> bool:
        return self._calls.prefix.starts(messages)

    async def ask(self, query: Query[T]) -> QueryResult[T]:
        """Answer one query. A call that fails gives a result with a `failure`, and does not raise."""
        return (await self.fork([query]))[0]

    async def fork(self, queries: Iterable[Query[T]]) -> list[QueryResult[T]]:
        """Answer the queries together. The results are in the same order."""
        asked = self._named(queries, self._numbers)
        results: dict[str | None, QueryResult[T]] = {}

        async def keep(result: QueryResult[T]) -> None:
            results[result.query_id] = result

        def in_order() -> list[QueryResult[T]]:
            return [results[query.id] for query in asked if query.id in results]

        async with _own_run(lambda: (in_order(), [result.failure for result in in_order() if result.failure])):
            await self._world.ask_each(asked, keep)
        return in_order()

    def map(self, queries: Iterable[Query[T]]) -> Plan[T, None]:
        """Start a plan with these queries."""
        numbers = itertools.count(1)
        asked = self._named(queries, numbers)
        # A plan numbers its own queries, so that it sends the same merge each time. Hooks' queries come after them.
        self._numbers = itertools.count(max(next(numbers), next(self._numbers)))
        return Plan(self._world, tuple(asked))

    async def reduce(
        self,
        items: Iterable[Any],
        *,
        output: type[T],
        instructions: str = "",
        check: ProvenanceCheck | None = None,
        max_batch: int = 200,
        coverage: CoveragePolicy | None = None,
        max_rounds: int = 3,
        id_of: Callable[[Any], str] | None = None,
        round_index: int = 0,
    ) -> ReduceOutcome[T]:
        """Merge values now, outside a plan."""
        step = ReduceStep(
            output, instructions, check or Provenance(), max_batch, coverage or AcceptUncovered(), max_rounds
        )
        reducing = Reducing(self._world, step.validated(self._prefix), Inputs.of_items(items, id_of), round_index)
        async with _own_run(lambda: (reducing.calls, reducing.failures)):
            await reducing.run()
        return reducing.outcome()

    async def run_once(self, query: Query[T]) -> QueryResult[T]:
        """One attempt, within the budget. This is what an executor calls."""
        if isinstance(self._world, SplitAnswering):
            raise ForkReduceError("One attempt cannot read a split document. Use session.ask.", code="split_session")
        if current_ticket.get():
            return await self._calls.attempt(query)
        result = await self._calls.attempt(self._named([query], self._numbers)[0])
        report_to_enclosing_run([result], [])
        return result

    def _named(self, queries: Iterable[Query[T]], numbers: itertools.count[int]) -> list[Query[T]]:
        if isinstance(queries, Query | str):
            raise ForkReduceError("Pass a list of Query objects.", code="bad_query")
        return named(list(queries), self._prefix, lambda: f"q{next(numbers)}")


@asynccontextmanager
async def _own_run(spent: Callable[[], tuple[Sequence[Any], Sequence[Any]]]) -> AsyncIterator[None]:
    """A run that a fatal failure can stop. If a hook started it, the plan around it counts its calls."""
    scope = RunScope()
    try:
        with scope.active():
            yield
    finally:
        calls, failures = spent()
        report_to_enclosing_run([*calls, *scope.hook_calls], [*failures, *scope.hook_failures])
    if scope.error:
        raise scope.error

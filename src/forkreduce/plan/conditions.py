"""Queries that are asked only after a certain answer to another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from typing import Any

from pydantic_ai.usage import RunUsage

from ..calls.waiting import resolved
from ..types.errors import ArgumentError
from ..types.query import Query, QueryResult


@dataclass(frozen=True)
class Condition:
    """One call of `plan.only_if`."""

    query_id: str
    after: str
    test: Callable[[Any], object]

    async def allows(self, answer: QueryResult) -> bool:
        """An answer in doubt rules nothing out."""
        if answer.skipped:
            return False
        if answer.output is None or answer.failure or answer.check_failures:
            return True
        return bool(await resolved(self.test(answer.output)))


def require_conditions(conditions: Sequence[Condition], queries: Sequence[Query]) -> None:
    """Refuse conditions under which a query would never get its turn, or would get two."""
    ids = {query.id for query in queries}
    parents: dict[str, list[str]] = {}
    for condition in conditions:
        for name in (condition.query_id, condition.after):
            if not isinstance(name, str) or name not in ids:
                raise ArgumentError(f"only_if names {name!r}, and the plan has no query with that id.")
        if condition.query_id in parents:
            raise ArgumentError(f"{condition.query_id!r} has two conditions, and can have one.")
        parents[condition.query_id] = [condition.after]
    if cycle := cycle_in(parents):
        raise ArgumentError(f"These queries wait for each other in a cycle: {', '.join(cycle)}.")


def cycle_in(parents: dict[str, list[str]]) -> list[str]:
    """Ids that wait for each other, if there are any."""
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        return list(error.args[1][:-1])
    return []


def skipped(query: Query, prefix_hash: str) -> QueryResult:
    """The result of a query that its condition ruled out."""
    return QueryResult(
        query_id=query.id or "",
        output=None,
        messages=[],
        prefix_hash=prefix_hash,
        usage=RunUsage(cost=Decimal(0)),
        cache_hit_tokens=0,
        attempts=0,
        failure=None,
        round=query.round,
        query=query,
        skipped=True,
    )

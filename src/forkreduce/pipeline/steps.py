"""The steps of a plan, each refusing bad arguments before any call is made."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

from pydantic import BaseModel

from ..core.actions import Accept, Action
from ..core.checks import Check, OnFailure, Repair, Selective
from ..core.errors import ForkReduceError, require_count
from ..core.failures import Failure
from ..core.listing import require_ids
from ..core.policy import require_on_failure
from ..core.prefix import Prefix
from ..core.query import Query, QueryResult
from ..core.reports import ReduceReport
from ..core.walk import declares
from .provenance import Provenance, ProvenanceCheck

if TYPE_CHECKING:
    from ..session import Session


class CoveragePolicy(Protocol):
    def decide(self, report: ReduceReport, /) -> Action | Awaitable[Action]: ...


class AcceptUncovered:
    """Let the merge stand. What it left out stays on the report."""

    def decide(self, report: ReduceReport, /) -> Action:
        return Accept()


@dataclass
class RoundState:
    """What a follow-up hook sees of the round that has just ended."""

    round: int
    results: list[QueryResult[Any]]
    outputs: list[Any]
    merged: Any
    report: ReduceReport | None
    failures: list[Failure] = field(default_factory=list)
    side_results: list[QueryResult[Any]] = field(default_factory=list)
    inputs: dict[str, Any] = field(default_factory=dict)
    """The value behind each id that the merge can cite, from all rounds so far."""
    answers: dict[str, QueryResult[Any]] = field(default_factory=dict)
    """The map results of all rounds so far, by query id."""

    def add_result(self, result: QueryResult[Any]) -> None:
        """Note a call that the hook made. Calls made on a session are counted once, with or without this."""
        self.side_results.append(result)
        if result.failure:
            self.failures.append(result.failure)


FollowUp = Callable[[RoundState, "Session"], Sequence[Query[Any]] | Awaitable[Sequence[Query[Any]]]]


@dataclass(frozen=True)
class CheckStep:
    check: Check
    repair: Repair | None
    on_failure: OnFailure

    def __post_init__(self) -> None:
        require_on_failure(self.on_failure)
        require_hook(self.check, "A check", "__call__")
        if self.repair is not None:
            require_hook(self.repair, "A repair", "max_rounds", "build_query", "apply")

    def runs_on_merge(self, output: type) -> bool:
        """A check that does not say which types it understands was written for the answers."""
        return isinstance(self.check, Selective) and self.check.applies_to(output)


@dataclass(frozen=True)
class ReduceStep:
    output: type[BaseModel]
    instructions: str = ""
    check: ProvenanceCheck = field(default_factory=Provenance)
    max_batch: int = 200
    coverage: CoveragePolicy = field(default_factory=AcceptUncovered)
    max_rounds: int = 3
    each: str | None = None
    traced: bool = True
    """If false the output cites nothing, and stands for all the inputs that its call was shown."""
    shows_questions: bool = True
    """False where a query holds its material, which the reducer must not be sent again."""
    closing: str = ""
    """The caller's words after the inputs."""

    def validated(self, prefix: Prefix) -> ReduceStep:
        prefix.require(self.output)
        require_hook(self.check, "A reduce's check", "evaluate")
        require_hook(self.coverage, "A coverage policy", "decide")
        traced = self.traced and declares(self.output, "source_ids")
        if self.traced and not traced and not self.has_own_check:
            message = f"{self.output.__name__} has no source_ids. Make it, or the entries in it, a subclass of Traced."
            raise ForkReduceError(message, code="untraced_output")
        require_count("max_batch", self.max_batch)
        require_count("max_rounds", self.max_rounds)
        return replace(self, traced=traced)

    @property
    def has_own_check(self) -> bool:
        return type(self.check) is not Provenance


@dataclass(frozen=True)
class Steps:
    checks: tuple[CheckStep, ...] = ()
    filters: tuple[Callable[[Any], object], ...] = ()
    reduce: ReduceStep | None = None
    follow_up: FollowUp | None = None
    max_rounds: int = 1


def require_hook(hook: object, what: str, *members: str) -> None:
    if isinstance(hook, type):
        raise ForkReduceError(f"{what} must be an instance: write {hook.__name__}().", code="bad_hook")
    if missing := [name for name in members if not hasattr(hook, name)]:
        need = "be callable" if missing == ["__call__"] else f"be an object with {' and '.join(missing)}"
        raise ForkReduceError(f"{what} must {need}, and {hook!r} is not.", code="bad_hook")


def named(queries: Sequence[Query[Any]], prefix: Prefix, new_id: Callable[[], str]) -> list[Query[Any]]:
    """Checked copies of the queries, each with an id."""
    for query in queries:
        if not isinstance(query, Query) or not isinstance(query.tail, str):
            raise ForkReduceError(f"Expected a Query with text for its tail, not {query!r:.80}.", code="bad_query")
        if not query.tail.strip():
            raise ForkReduceError("A query's tail must not be blank.", code="bad_query")
        prefix.require(query.output)
    given = [query.id for query in queries if query.id]
    require_ids(given)
    taken = set(given)
    free_ids = (name for name in iter(new_id, None) if name not in taken)
    return [replace(query, id=query.id or next(free_ids)) for query in queries]

"""The steps of a plan, each refusing bad arguments before any call is made."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from pydantic import BaseModel
from typing_extensions import TypeVar

from ..calls.prefix import Prefix
from ..citations.check import CitationCheck
from ..types.actions import Accept, Action
from ..types.checks import Faults, Locating, Mending, OnFailure, Repair, Selective
from ..types.citations import USUAL_FIELDS, CitationFields
from ..types.errors import ArgumentError, require_argument, require_count, require_hook
from ..types.failures import Failure
from ..types.listing import require_ids
from ..types.policy import require_on_failure
from ..types.query import Query, QueryResult
from ..types.reports import ReduceReport
from ..types.walk import declares
from .conditions import Condition
from .inputs import list_field
from .provenance import Provenance, ProvenanceCheck

if TYPE_CHECKING:
    from ..session import Session


T = TypeVar("T", bound=BaseModel)


class CoveragePolicy(Protocol):
    """Decides what to do about a merge's report. Pass one to `reduce` as `coverage=`."""

    def decide(self, report: ReduceReport, /) -> Action | Awaitable[Action]:
        """Return `Accept`, `Retry`, `RequireReason` or `Fail`."""


class AcceptUncovered:
    """The default coverage policy: let the merge stand. What it left out stays on the report."""

    def decide(self, report: ReduceReport, /) -> Action:
        return Accept()


@dataclass
class RoundState:
    """What a follow-up hook sees of the round that has just ended."""

    round: int
    results: list[QueryResult]
    outputs: list[Any]
    merged: Any
    report: ReduceReport | None
    failures: list[Failure] = field(default_factory=list)
    side_results: list[QueryResult] = field(default_factory=list)
    inputs: dict[str, Any] = field(default_factory=dict)
    """The value behind each id that the merge can cite, from all rounds so far."""
    answers: dict[str, QueryResult] = field(default_factory=dict)
    """The map results of all rounds so far, by query id."""

    citation_fields: Sequence[CitationFields] = field(default=(USUAL_FIELDS,), repr=False)
    """The names of the fields that make a citation in this plan."""

    def add_result(self, result: QueryResult) -> None:
        """Note a call that the hook made. Calls made on a session are counted once, with or without this."""
        self.side_results.append(result)
        if result.failure:
            self.failures.append(result.failure)


FollowUp = Callable[[RoundState, "Session"], Sequence[Query] | Awaitable[Sequence[Query]]]
"""A function `(state, session)` that gives the next round's queries. It may be async."""


@dataclass(frozen=True)
class CheckStep:
    """One call of `plan.check`."""

    check: Callable[..., Faults]
    repair: Repair | None
    on_failure: OnFailure

    def __post_init__(self) -> None:
        require_on_failure(self.on_failure)
        require_hook(self.check, "A check", "__call__")
        if self.repair is not None:
            require_hook(self.repair, "A repair", "max_rounds", "build_query", "apply")

    @cached_property
    def takes_context(self) -> bool:
        with suppress(ValueError):  # Some built-in callables have no signature.
            return "context" in inspect.signature(self.check).parameters
        return False

    @cached_property
    def locator(self) -> Locating | None:
        """The check, if it can tell where quotes stand. A test against a protocol is too slow for each answer."""
        return self.check if isinstance(self.check, Locating) else None

    @cached_property
    def mender(self) -> Mending | None:
        return self.repair if isinstance(self.repair, Mending) else None

    def runs_on(self, output: type) -> bool:
        return not hasattr(self.check, "applies_to") or self.runs_on_merge(output)

    def runs_on_merge(self, output: type) -> bool:
        """A check that does not say which types it understands was written for the answers."""
        return isinstance(self.check, Selective) and self.check.applies_to(output)


@dataclass(frozen=True)
class ReduceStep:
    """The arguments of a reduce, and what the library's own reduces add to them."""

    output: type[BaseModel]
    instructions: str = ""
    check: ProvenanceCheck = field(default_factory=Provenance)
    max_batch: int = 200
    coverage: CoveragePolicy = field(default_factory=AcceptUncovered)
    max_rounds: int = 3
    each: str | None = None
    by: Callable[[Query], Hashable] | None = None
    documents: bool = True
    traced: bool = True
    """If false the output cites nothing, and stands for all the inputs that its call was shown."""
    shows_questions: bool = True
    """False where a query holds its material, which the reducer must not be sent again."""
    closing: str = ""
    """The caller's words after the inputs."""

    def validated(self, prefix: Prefix) -> ReduceStep:
        """The step as it will run. One that cannot work on this prefix is refused."""
        prefix.require(self.output)
        require_hook(self.check, "A reduce's check", "evaluate")
        require_hook(self.coverage, "A coverage policy", "decide")
        traced = self.traced and declares(self.output, "source_ids")
        if self.traced and not traced and not self.has_own_check:
            message = f"{self.output.__name__} has no source_ids. Make it, or the entries in it, a subclass of Traced."
            raise ArgumentError(message, code="untraced_output")
        if self.by is not None:
            require_hook(self.by, "by", "__call__")
        require_count("max_batch", self.max_batch)
        require_count("max_rounds", self.max_rounds)
        return replace(self, traced=traced)

    def keys_of(self, queries: Iterable[Query]) -> dict[str, Hashable]:
        """The key of each query, by its id."""
        keys = {query.id or "": self.by(query) for query in queries} if self.by else {}
        require_argument(
            all(isinstance(key, Hashable) for key in keys.values()), "by must give a key such as a string."
        )
        return keys

    @property
    def has_own_check(self) -> bool:
        return type(self.check) is not Provenance


@dataclass(frozen=True)
class PlanSteps:
    """All that a plan does with its answers."""

    checks: tuple[CheckStep, ...] = ()
    correct: Callable[[Any], object] | None = None
    filters: tuple[Callable[[Any], object], ...] = ()
    conditions: tuple[Condition, ...] = ()
    reduce: ReduceStep | None = None
    follow_up: FollowUp | None = None
    max_rounds: int = 1
    fingerprint: str = ""
    """Where all the hooks are the library's own, a hash of the queries and the steps. Any further step clears it."""

    @cached_property
    def citation_fields(self) -> tuple[CitationFields, ...]:
        """The usual names of a citation's fields, and those that the checks give."""
        named = (step.check.fields for step in self.checks if isinstance(step.check, CitationCheck))
        return tuple(dict.fromkeys([USUAL_FIELDS, *named]))


def named(queries: Sequence[Query[T]], prefix: Prefix, new_id: Callable[[], str]) -> list[Query[T]]:
    """Checked copies of the queries, each with an id."""
    for query in queries:
        if not isinstance(query, Query) or not isinstance(query.tail, str):
            raise ArgumentError(f"Expected a Query with text for its tail, not {query!r:.80}.", code="bad_query")
        if not query.tail.strip():
            raise ArgumentError("A query's tail must not be blank.", code="bad_query")
        prefix.require(query.output)
        if query.sweep is not None:
            _require_sweep(query, prefix)
    given = [query.id for query in queries if query.id]
    require_ids(given)
    taken = set(given)
    free_ids = (name for name in iter(new_id, None) if name not in taken)
    return [replace(query, id=query.id or next(free_ids)) for query in queries]


def _require_sweep(query: Query, prefix: Prefix) -> None:
    name, field = query.output.__name__, query.sweep
    if not isinstance(field, str) or list_field(query.output, field) != field:
        raise ArgumentError(f"sweep must name a list field of {name}, and {field!r} is none.", code="bad_query")
    if {"minItems", "maxItems"} & set(prefix.schemas[query.output].json_schema.get("properties", {}).get(field, ())):
        message = f"{name}.{field} must have no limit on its length, since a stretch can have any number of items."
        raise ArgumentError(message, code="bad_query")
    if query.history or not prefix.documents.blocks:
        raise ArgumentError("A sweep needs documents, and cannot continue a history.", code="bad_query")

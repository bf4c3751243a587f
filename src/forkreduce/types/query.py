"""A question, and what came of asking it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Generic, Literal, overload

from pydantic import BaseModel
from pydantic_ai.messages import ModelMessage
from pydantic_ai.usage import RunUsage
from typing_extensions import TypeVar

from .checks import CheckFailure
from .documents import Span
from .failures import Failure
from .schema_outputs import JsonSchema, output_type

T = TypeVar("T", bound=BaseModel, covariant=True, default=BaseModel)

Status = Literal["ok", "needs_review", "dropped", "filtered", "failed", "skipped"]


@dataclass
class Query(Generic[T]):
    """One question on a session's prefix. Running it never changes it."""

    tail: str
    """The text that follows the prefix."""
    output: type[T]
    """The type of the answer, or its JSON schema. It must be one of the session's `outputs`."""
    id: str | None = None
    """Its name in the result. Queries without one are numbered `q1`, `q2` and so on."""
    history: Sequence[ModelMessage] | None = field(default=None, repr=False)
    """An earlier result's `messages`, to continue that branch."""
    meta: dict[str, Any] = field(default_factory=dict)
    """Your own labels. The model does not see them."""
    round: int = 0
    sweep: str | None = field(default=None, kw_only=True)
    """A list field of the output, to gather stretch by stretch. Use it where the list can be long."""

    if TYPE_CHECKING:

        @overload
        def __init__(
            self,
            tail: str,
            output: type[T],
            id: str | None = None,
            history: Sequence[ModelMessage] | None = None,
            meta: dict[str, Any] = ...,
            round: int = 0,
            *,
            sweep: str | None = None,
        ) -> None: ...
        @overload
        def __init__(
            self: Query[Any],
            tail: str,
            output: JsonSchema,
            id: str | None = None,
            history: Sequence[ModelMessage] | None = None,
            meta: dict[str, Any] = ...,
            round: int = 0,
            *,
            sweep: str | None = None,
        ) -> None: ...
        def __init__(self, *args: Any, **kwargs: Any) -> None: ...

    def __post_init__(self) -> None:
        self.output = output_type(self.output)


@dataclass
class BatchQuery(Query[T]):
    """A query over several items. Its caller halves it when it is too large, so that failure is worth replaying."""

    can_be_halved: bool = field(default=True, compare=False)


@dataclass
class AbridgeableQuery(Query[T]):
    """A query with a form that leaves most of the documents out, for when they are not in the provider's cache."""

    abridged: Query[T] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class ContextWarning:
    """A prefix or a request that is estimated to be too large for `Policy.context_limit`, and was sent anyway."""

    where: Literal["prefix", "request"]
    estimated_tokens: int
    limit: int
    reserve: int
    message: str


@dataclass(frozen=True)
class Stretch:
    """A run of blocks that a sweep asked about."""

    first: str
    """The id of its first block."""
    last: str
    count: int
    """How many items of the list stand in it."""
    failure: Failure | None = None
    """Why it may have more."""


@dataclass
class QueryResult(Generic[T]):
    """What came of asking one query: an `output` or a `failure`, with the transcript and the cost."""

    query_id: str
    output: T | None
    """None if the call failed, or the query was skipped."""
    messages: list[ModelMessage] = field(repr=False)
    """The whole transcript, usable as `Query.history`. Every result shares one copy of the documents."""
    prefix_hash: str = field(repr=False)
    usage: RunUsage = field(repr=False)
    """New spending, summed over retries and, in a plan, repairs."""
    cache_hit_tokens: int
    attempts: int
    """Requests sent. It is 0 for a query that was refused or replayed."""
    failure: Failure | None
    round: int
    elapsed_ms: float = field(default=0.0, repr=False)
    needs_review: bool = False
    """It still fails its check, and was kept."""
    dropped: bool = False
    """It still fails its check, and was withheld from the reduce."""
    check_failures: list[CheckFailure] = field(default_factory=list)
    """The faults that are left after repair."""
    context_warning: ContextWarning | None = field(default=None, repr=False)
    filtered: bool = False
    """A filter kept it from the reduce."""
    replayed: bool = False
    """It came from the store, and cost nothing in this run."""
    query: Query[T] | None = field(default=None, repr=False)
    spans: dict[str, list[Span]] = field(default_factory=dict, repr=False)
    """Where each verified quote stands, by the path of its entry. Set in a plan."""
    warmup_ms: float = field(default=0.0, repr=False)
    """How long other calls had to wait for this one to fill the cache."""
    warmup_cost: float = field(default=0.0, repr=False)
    notes: dict[str, str] = field(default_factory=dict, repr=False)
    """What its checks say that is no fault, by code: `figures_checked`, `confirmed` and `worked_out`."""
    stretches: list[Stretch] = field(default_factory=list, repr=False)
    """For a sweep, all its stretches in order, so also those that gave nothing."""
    skipped: bool = False
    """`Plan.only_if` ruled it out, so it was not asked."""
    correction: T | None = field(default=None, repr=False)
    """What `Plan.correct` gave the later steps in place of `output`, which stays the model's own."""

    @property
    def as_corrected(self) -> QueryResult[T]:
        """The answer as the steps after `Plan.correct` see it. A correction has no fault, and no verified quote."""
        if self.correction is None:
            return self
        sound = replace(self, failure=None, skipped=False, dropped=False, needs_review=False, check_failures=[])
        return replace(sound, output=self.correction, spans={})

    receipts: dict[str, float | None] = field(default_factory=dict, repr=False, compare=False)
    """The dollars paid for each reply behind it, in this run or an earlier one. Results that share one share its id."""

    @property
    def output_type(self) -> type[Any]:
        """The type of its output. A dict does not know its schema, so that comes from the query."""
        return self.query.output if self.query and isinstance(self.output, dict) else type(self.output)

    @property
    def status(self) -> Status:
        """One word for how it ended."""
        if self.failure is not None:
            return "failed"
        if self.skipped:
            return "skipped"
        if self.dropped:
            return "dropped"
        if self.filtered:
            return "filtered"
        return "needs_review" if self.needs_review else "ok"

    def charged_with(self, others: Sequence[QueryResult]) -> QueryResult[T]:
        """This result, also carrying what the other calls spent."""
        if not others:
            return self
        calls: list[QueryResult] = [*others, self]
        attempts = sum(call.attempts for call in calls)
        return replace(
            self,
            usage=total_usage([call.usage for call in calls]),
            cache_hit_tokens=sum(call.cache_hit_tokens for call in calls),
            attempts=attempts,
            failure=self.failure and self.failure.with_attempts(attempts),
            elapsed_ms=sum(call.elapsed_ms for call in calls),
            context_warning=next((call.context_warning for call in calls if call.context_warning), None),
            replayed=attempts == 0 and self.replayed,
            warmup_ms=sum(call.warmup_ms for call in calls),
            warmup_cost=sum(call.warmup_cost for call in calls),
            receipts={name: cost for call in calls for name, cost in call.receipts.items()},
        )


def total_usage(usages: Sequence[RunUsage]) -> RunUsage:
    """Add usage up. The cost is unknown if any part of it is."""
    total = RunUsage()
    for usage in usages:
        total.incr(usage)
    costs = [usage.cost for usage in usages if usage.cost is not None]
    total.cost = sum(costs, Decimal(0)) if len(costs) == len(usages) else None
    return total

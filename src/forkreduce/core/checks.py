"""What checks and repairs are, and what they report."""

from __future__ import annotations

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

from .documents import DocumentIndex, Span

if TYPE_CHECKING:
    from .query import Query, QueryResult

OnFailure = Literal["needs_review", "drop", "fail"]


@dataclass(frozen=True)
class CheckFailure:
    """One fault in an output."""

    code: str
    message: str
    path: str
    """The faulty entry, such as `items[2]`. The whole output is `$`."""
    block_id: str | None = None
    quote: str | None = None


@dataclass
class CheckReport:
    """How one output fared in the plan's checks."""

    query_id: str
    round: int
    failures: list[CheckFailure]
    """Faults left after repair."""
    repair_rounds: int
    """Times that the model was asked to repair it. Local mending is free and not counted."""
    action: Literal["ok", "repaired", "needs_review", "drop", "fail"]


class Check(Protocol):
    def __call__(
        self, output: Any, /, *, documents: DocumentIndex
    ) -> Sequence[CheckFailure] | Awaitable[Sequence[CheckFailure]]: ...


@runtime_checkable
class Selective(Protocol):
    """A check that says which types it understands. It runs on every answer, and on merges of those types."""

    def applies_to(self, output: type, /) -> bool: ...


@runtime_checkable
class Locating(Protocol):
    """A check that supplies `result.evidence`: the spans of each verified entry, by its path."""

    def locate(self, output: Any, /, *, documents: DocumentIndex) -> dict[str, list[Span]]: ...


class Repair(Protocol):
    @property
    def max_rounds(self) -> int: ...

    def build_query(
        self, result: QueryResult[Any], failures: Sequence[CheckFailure], /, *, round_index: int
    ) -> Query[Any]: ...

    def apply(self, original: Any, updated: Any, failures: Sequence[CheckFailure], /) -> Any: ...


@runtime_checkable
class Mending(Protocol):
    """A repair that can put some faults right without the model. It is tried before each repair call."""

    def mend(self, output: Any, failures: Sequence[CheckFailure], /, *, documents: DocumentIndex) -> Any: ...


@runtime_checkable
class Revising(Protocol):
    """A repair whose `revise` stands in for `apply`, and also gives the faults that the model's reply revealed."""

    def revise(
        self, original: Any, updated: Any, failures: Sequence[CheckFailure], /
    ) -> tuple[Any, Sequence[CheckFailure]]: ...

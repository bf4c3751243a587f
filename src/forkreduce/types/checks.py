"""What checks and repairs are, and what they report."""

from __future__ import annotations

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

from pydantic import BaseModel
from typing_extensions import TypeVar

from .documents import DocumentIndex, Span

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from .citations import CitationFields
    from .query import Query, QueryResult

T = TypeVar("T", bound=BaseModel)

OnFailure = Literal["needs_review", "drop", "fail"]
"""What becomes of an answer that still fails its check after repair."""


@dataclass(frozen=True)
class CheckFailure:
    """One fault that a check found in an output."""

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


UNMATCHED = "unmatched_quote"
"""The code of a quote that is not in the documents, where no check of the plan has said so."""

STRETCH_FAILED = "stretch_failed"
"""The code of a stretch whose items a sweep may lack."""

NOT_CHECKED = CheckFailure("not_checked", "It was not checked.", "$")
"""The fault of an answer whose checks did not finish."""


WORKED_OUT = "worked_out"
"""The code of a figure that follows from the quotes without standing in them. No repair is asked for it."""

CONFIRMED = "confirmed"
"""The note by which a check vouches for the whole answer. It lets worked-out figures stand."""

FIGURES_CHECKED = "figures_checked"
"""The note of `ClaimCheck`."""


class CheckContext(Protocol):
    """What a check is told about the output that it checks. A check gets it by declaring `context`."""

    @property
    def query(self) -> Query:
        """The query that the output answers, with its `tail`, `id` and `meta`."""

    @property
    def faults(self) -> Sequence[CheckFailure]:
        """What the plan's earlier checks have found in this output."""

    @property
    def sources(self) -> Mapping[str, tuple[str, object]]:
        """For a merge, the question and the value behind each id that it may cite. For an answer it is empty."""

    @property
    def citation_fields(self) -> Sequence[CitationFields]:
        """The names of the `quote` and `block` fields of each kind of citation in the plan."""

    def note(self, code: str, message: str) -> None:
        """Record something that is no fault. It appears in the answer's `notes`."""

    async def ask(
        self, query: Query[T], /, *, documents: bool = True, model: Model | str | None = None
    ) -> QueryResult[T]:
        """Ask a model, within the run's budget, store and usage.

        With `documents=False` the request leaves the documents out. It may then have any output type, and go to
        another `model`. If the call fails, the result says why, and the output that is being checked is not verified.
        """


Faults = Sequence[CheckFailure] | Awaitable[Sequence[CheckFailure]]


class _PlainCheck(Protocol):
    def __call__(self, output: Any, /, *, documents: DocumentIndex) -> Faults: ...


class _CheckWithContext(Protocol):
    def __call__(self, output: Any, /, *, documents: DocumentIndex, context: CheckContext) -> Faults: ...


Check = _PlainCheck | _CheckWithContext
"""A function `(output, *, documents)` that returns the output's faults. It may be async, and may declare `context`."""


@runtime_checkable
class Selective(Protocol):
    """A check that says which types it understands. It runs on every answer, and on merges of those types."""

    def applies_to(self, output: type, /) -> bool: ...


@runtime_checkable
class Locating(Protocol):
    """A check that supplies `result.evidence`: the spans of each verified entry, by its path."""

    def locate(self, output: object, /, *, documents: DocumentIndex) -> dict[str, list[Span]]: ...


class Repair(Protocol):
    """Puts an output that failed its check back to the model. `build_query` and `apply` may be async."""

    @property
    def max_rounds(self) -> int:
        """The most repair calls for one output."""

    def build_query(self, result: QueryResult[Any], failures: Sequence[CheckFailure], /, *, round_index: int) -> Query:
        """The query that asks for the repair. `round_index` counts from 1."""

    def apply(self, original: Any, updated: Any, failures: Sequence[CheckFailure], /) -> BaseModel:
        """The output to keep, given the old one and the model's new one. It is checked again."""


@runtime_checkable
class Mending(Protocol):
    """A repair that can put some faults right without the model. It is tried before each repair call."""

    def mend(self, output: T, failures: Sequence[CheckFailure], /, *, documents: DocumentIndex) -> T: ...


@runtime_checkable
class Revising(Protocol):
    """A repair whose `revise` stands in for `apply`, and also gives the faults that the model's reply revealed."""

    def revise(self, original: T, updated: T, failures: Sequence[CheckFailure], /) -> tuple[T, list[CheckFailure]]: ...

"""What a reduce takes and reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from .checks import CheckFailure
from .failures import Failure
from .outputs import DiscardExplanation
from .query import QueryResult

R = TypeVar("R", covariant=True)


@dataclass
class ReduceItem:
    """A value to reduce, under an id of the caller's choice."""

    id: str
    value: Any
    round: int = 0


@dataclass
class ReduceReport:
    """What became of every input, and of every query that gave none."""

    covered: list[str]
    uncovered: list[str]
    invalid_refs: list[str]
    """Ids that the model made up. They are removed from the merge."""
    untraced: list[str] = field(default_factory=list)
    """Paths of merged entries that cite nothing."""
    reasons: list[DiscardExplanation] = field(default_factory=list)
    kind: str = "reduce"
    failed: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    filtered: list[str] = field(default_factory=list)
    unverified: list[str] = field(default_factory=list)
    """Inputs that were merged although they still fail their check."""
    check_failures: list[CheckFailure] = field(default_factory=list)
    """Faults in the merge itself, such as a quote that it made up."""

    @property
    def ok(self) -> bool:
        gaps = (self.uncovered, self.invalid_refs, self.untraced, self.failed, self.unverified, self.check_failures)
        return not any(gaps)


@dataclass
class ReduceOutcome(Generic[R]):
    output: R | None
    """The merge, citing original ids. After a failure it is the best merge so far, if there is one."""
    report: ReduceReport
    result: QueryResult[Any] | None
    """The last call, carrying the usage of all."""
    calls: list[QueryResult[Any]] = field(default_factory=list, repr=False)
    failure: Failure | None = None
    fatal: bool = False
    """A plan starts no further round."""
    reasons: list[DiscardExplanation] = field(default_factory=list)
    action: str = ""

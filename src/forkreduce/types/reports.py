"""What a reduce takes and reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar

from .checks import CheckFailure
from .failures import Failure, Issue
from .outputs import DiscardExplanation
from .query import QueryResult

R = TypeVar("R", covariant=True, default=object)


FAILED_INPUT = "failed_input"
UNVERIFIED_INPUT = "unverified_input"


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
    """Inputs that the merge cites."""
    uncovered: list[str]
    """Inputs that it does not cite."""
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
    def issues(self) -> list[Issue]:
        """Every reason why the merge does not account for its queries. `query_id` holds the input's id."""
        issues = []
        for name in self.failed:
            issues.append(_issue(FAILED_INPUT, f"The merge lacks {name}, which has no answer.", name))
        for name in self.unverified:
            issues.append(_issue(UNVERIFIED_INPUT, f"The merge draws on {name}, which fails its check.", name))
        for name in self.uncovered:
            issues.append(_issue("uncovered", f"The merge leaves out {name}.", name))
        for name in self.invalid_refs:
            issues.append(_issue("invalid_ref", f"The merge cited {name}, which is none of its inputs."))
        for path in self.untraced:
            issues.append(_issue("untraced", f"The entry {path} of the merge cites no input."))
        for fault in self.check_failures:
            issues.append(_issue(fault.code, fault.message))
        return issues

    @property
    def ok(self) -> bool:
        """Whether the merge has no issue."""
        return not self.issues


def _issue(code: str, message: str, name: str | None = None) -> Issue:
    return Issue(code, message, name, stage="merge", reason=message)


@dataclass
class ReduceOutcome(Generic[R]):
    """What `session.reduce` returns: the merge, its report and the calls that made it."""

    output: R | None
    """The merge, citing original ids. After a failure it is the best merge so far, if there is one."""
    report: ReduceReport
    result: QueryResult | None
    """The last call, carrying the usage of all."""
    calls: list[QueryResult] = field(default_factory=list, repr=False)
    failure: Failure | None = None
    fatal: bool = False
    """A plan starts no further round."""
    reasons: list[DiscardExplanation] = field(default_factory=list)
    action: str = ""

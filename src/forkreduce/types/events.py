"""What `plan.stream()` yields."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Literal

from pydantic import BaseModel
from typing_extensions import TypeVar

from .query import QueryResult
from .reports import ReduceReport

if TYPE_CHECKING:
    from ..results.run import RunResult

T = TypeVar("T", bound=BaseModel, covariant=True, default=BaseModel)
R = TypeVar("R", covariant=True, default=object)


@dataclass(frozen=True)
class RoundStarted:
    """A round begins with these queries."""

    round: int
    query_ids: tuple[str, ...]
    kind: Literal["round_started"] = "round_started"


@dataclass(frozen=True)
class CallFinished:
    """One request came back or failed, or one reply was replayed. Its usage is that request's alone."""

    call: QueryResult
    kind: Literal["call_finished"] = "call_finished"


@dataclass(frozen=True)
class AnswerReady(Generic[T]):
    """A query has been asked, checked, repaired and filtered, or has failed."""

    answer: QueryResult[T]
    kind: Literal["answer_ready"] = "answer_ready"


@dataclass(frozen=True)
class MergeReady(Generic[R]):
    """A round's reduce has ended."""

    round: int
    merged: R | None
    report: ReduceReport
    kind: Literal["merge_ready"] = "merge_ready"


@dataclass(frozen=True)
class RunFinished(Generic[T, R]):
    """The last event, which holds the result."""

    result: RunResult[T, R]
    kind: Literal["run_finished"] = "run_finished"


Event = RoundStarted | CallFinished | AnswerReady[T] | MergeReady[R] | RunFinished[T, R]
"""Any event of `plan.stream()`. Its `kind` tells which."""

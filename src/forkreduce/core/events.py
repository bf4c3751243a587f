"""What `plan.stream()` yields."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

from .query import QueryResult
from .reports import ReduceReport
from .results import RunResult

T = TypeVar("T", bound=BaseModel, covariant=True)
R = TypeVar("R", covariant=True)


@dataclass(frozen=True)
class RoundStarted:
    round: int
    query_ids: tuple[str, ...]
    kind: Literal["round_started"] = "round_started"


@dataclass(frozen=True)
class CallFinished:
    """One request came back or failed, or one reply was replayed. Its usage is that request's alone."""

    call: QueryResult[Any]
    kind: Literal["call_finished"] = "call_finished"


@dataclass(frozen=True)
class AnswerReady(Generic[T]):
    """A query has been asked, checked, repaired and filtered, or has failed."""

    answer: QueryResult[T]
    kind: Literal["answer_ready"] = "answer_ready"


@dataclass(frozen=True)
class MergeReady(Generic[R]):
    round: int
    merged: R | None
    report: ReduceReport
    kind: Literal["merge_ready"] = "merge_ready"


@dataclass(frozen=True)
class RunFinished(Generic[T, R]):
    result: RunResult[T, R]
    kind: Literal["run_finished"] = "run_finished"


Event = RoundStarted | CallFinished | AnswerReady[T] | MergeReady[R] | RunFinished[T, R]

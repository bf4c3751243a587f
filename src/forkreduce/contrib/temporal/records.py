"""What the client and the workflows tell each other. A `Ref` names a parcel in the store."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from dataclasses import astuple, dataclass, field
from typing import Any, Generic, TypeVar, cast

from ...core.failures import Failure
from ...core.policy import Budget
from ...core.saved_values import adapter, json_bytes
from ...execution.stores import Store
from . import parcels

T = TypeVar("T")

Ref = str

MERGE = -1
"""The number of the reduce across documents, which runs as one more document."""

_TURN_SECONDS, _LONGEST_TURN = 10, 120
"""Temporal's default and its limit. A turn that a killed worker held is given to another only after that time."""


@dataclass(frozen=True)
class Job:
    recipe: str
    arguments: dict[str, Any]
    instructions: str
    budget: Budget | None
    strict: bool
    is_corpus: bool
    reduce: str | None
    reduce_instructions: str
    outputs: list[str]
    """The names of the types that the client can read."""
    nonce: str
    """So that a worker finds the job only in the store that the client wrote it to."""


@dataclass(frozen=True)
class Progress:
    documents: int = 0
    documents_done: int = 0
    answers: int = 0
    """Questions of the documents and rounds that have started."""
    answers_done: int = 0
    answers_failed: int = 0
    requests: int = 0
    cost: float | None = 0.0
    """Dollars, or None where the price is unknown."""

    def __add__(self, other: Progress) -> Progress:
        pairs = zip(astuple(self), astuple(other), strict=True)
        sums: list[Any] = [None if None in pair else sum(pair) for pair in pairs]
        return Progress(*sums)

    def or_later(self, other: Progress) -> Progress:
        return max(self, other, key=lambda progress: (progress.requests, progress.answers_done, progress.answers))


@dataclass(frozen=True)
class Assignment:
    """A document that is still to be done. One child workflow does one leg of it, which is usually all."""

    number: int
    name: str
    documents: Ref | None
    failure: Failure | None = None
    """Why it could not be read."""
    seconds: float = 0.0
    """A generous guess at how long an empty worker needs to get to where the work stands."""
    tapes: tuple[Ref, ...] = ()
    """What its earlier legs did."""
    progress: Progress = Progress()
    started: float | None = None

    @property
    def task_seconds(self) -> int:
        return min(_LONGEST_TURN, _TURN_SECONDS + int(self.seconds))


@dataclass(frozen=True)
class Row:
    """What became of a document."""

    number: int
    name: str
    result: Ref | None
    failure: Failure | None
    has_no_plan: bool = False
    """The recipe raised."""


@dataclass(frozen=True)
class Page(Generic[T]):
    """Lists of any length are chains of pages, so that no workflow holds more than one."""

    items: list[T]
    rest: Ref | None


@dataclass(frozen=True)
class Brief:
    """A child workflow's input."""

    job: Ref
    assignment: Assignment
    rows: Ref | None
    """For the reduce across documents."""
    stopped: Failure | None
    abandoned: bool
    silent_queries: int


@dataclass(frozen=True)
class Report:
    """A child workflow's output: a row, or the tape from which another leg goes on."""

    row: Row | None
    tape: Ref | None
    tape_bytes: int
    progress: Progress
    silent_queries: int
    letters: list[list[Any]]


@dataclass
class Standing:
    """All that a run carries from one history to the next, and at the end its output."""

    job: Ref
    pages: Ref | None
    """Assignments that have not been looked at."""
    progress: Progress
    pending: list[Assignment] = field(default_factory=list)
    rows: Ref | None = None
    has_merged: bool = False
    stopped: Failure | None = None
    abandoned: bool = False
    silent_queries: int = 0
    calls_a_document: float | None = None
    limits: dict[str, Any] | None = None
    wall_seconds: float = 0.0
    model_name: str = ""


def dump(record: Any) -> Any:
    return adapter(record.__class__).dump_python(record, mode="json", fallback=repr)


def load(kind: type[T], data: object) -> T:
    record: T = adapter(cast(Any, kind)).validate_python(data)
    return record


async def save(store: Store, record: object) -> Ref:
    return await parcels.put(store, json_bytes(dump(record)))


async def fetch(store: Store, kind: type[T], ref: Ref) -> T:
    return load(kind, json.loads(await parcels.get(store, ref)))


async def chain(store: Store, kind: type[Page[T]], ref: Ref | None) -> AsyncIterator[T]:
    while ref:
        page = await fetch(store, kind, ref)
        ref = page.rest
        for item in page.items:
            yield item

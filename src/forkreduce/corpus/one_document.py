"""Running the recipe on one document, in this process."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from ..core.corpus_results import DocumentResult
from ..core.documents import Document
from ..core.errors import ForkReduceError
from ..core.failures import Failure, describe, permanent
from ..core.results import RunError, RunResult
from ..core.scope import RunScope, current_scope
from ..pipeline.plan import Plan
from ..session import Session
from ..session.setup import Setup
from .entries import Entry
from .packed import PackedIndex

T = TypeVar("T", bound=BaseModel)
R = TypeVar("R")

Recipe = Callable[[Session], Plan[T, R]]


class DocumentRunner:
    """Whatever goes wrong with a document becomes its failure."""

    def __init__(self, setup: Setup, recipe: Recipe[Any, Any], partial: bool) -> None:
        self._setup = setup
        self._recipe = recipe
        self._partial = partial
        # Sessions rank in the order in which they are made, so files are read one after another.
        self._reading = asyncio.Lock()
        self._has_planned = False
        self._recipe_error: Exception | None = None

    async def run(self, entry: Entry) -> DocumentResult[Any, Any]:
        scope = current_scope()
        # After a stop nothing is sent, but a store may still hold the document's answers.
        if scope.stopped and (scope.abandoned or self._setup.store is None):
            return DocumentResult(entry.name, None, scope.stopped)
        try:
            async with self._reading:
                document = await asyncio.to_thread(self.read, entry)
            plan = self.plan(document)
            # A run reports its calls to the scope around it, which must not outlive the document.
            with RunScope().active():
                return outcome_of(entry.name, await plan.run())
        except RunError as error:
            return DocumentResult(entry.name, without_transcripts(error.result), failure_of(error))
        except Exception as error:
            return DocumentResult(entry.name, None, failure_of(error))

    def read(self, entry: Entry) -> Document:
        return entry.read(partial=self._partial)

    def plan(self, *documents: Document) -> Plan[Any, Any]:
        session = self._setup.session(documents)
        try:
            plan = self._recipe(session)
            if not isinstance(plan, Plan):
                message = f"A recipe must return a plan, such as session.map(queries), not {type(plan).__name__}."
                raise ForkReduceError(message, code="bad_recipe")
            plan._validate()
        except Exception as error:
            self._recipe_error = self._recipe_error or error
            raise
        self._has_planned = True
        return plan

    def raise_if_recipe_is_broken(self) -> None:
        """A recipe that gave no plan for any document is the caller's mistake, and nothing has been spent."""
        if self._recipe_error and not self._has_planned:
            raise self._recipe_error


def failure_of(error: Exception) -> Failure:
    if isinstance(error, ForkReduceError):
        return permanent(error.code, error.message)
    return permanent("unexpected", describe(error))


def outcome_of(name: str, result: RunResult[T, R]) -> DocumentResult[T, R]:
    if not result.failures or any(answer.output is not None for answer in result.answers.values()):
        return DocumentResult(name, without_transcripts(result))
    was_started = result.usage.requests or result.usage.replayed
    cause = replace(result.failures[0], query_id=None)
    return DocumentResult(name, without_transcripts(result) if was_started else None, cause)


def without_transcripts(result: RunResult[T, R]) -> RunResult[T, R]:
    """Keep the answers and the blocks. Transcripts, the rendered text and the indexes for finding quotes go."""
    for call in result.results:
        call.messages = []
        if call.query and call.query.history:
            call.query = replace(call.query, history=None)
    result.documents = PackedIndex(result.documents)
    return result

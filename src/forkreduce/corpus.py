"""`Corpus`: one recipe over many documents, under one set of limits and with one store."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Unpack, cast

from pydantic import BaseModel
from pydantic_ai.models import Model
from typing_extensions import TypeVar

from .calls.scope import RunScope
from .calls.settings import CallSettings
from .calls.waiting import Turns, now, require_no_loop, run_blocking
from .files.entries import DocumentList, Entry
from .files.folders import Paths, list_documents
from .files.pool import ReaderPool
from .plan.across_documents import merge_documents, merge_step
from .plan.estimating import estimate_plan, estimate_reduce, stand_in
from .plan.kept import KeptResult
from .plan.plan import Plan
from .plan.progress import Progress
from .plan.scheduling import FEWEST_ACTIVE, Scheduler, first_width, width_for
from .plan.steps import ReduceStep
from .plan.stream import Stream
from .results.corpus import CorpusFinished, CorpusResult, DocumentReady, DocumentResult, qualified
from .results.run import RunError
from .session import Options, Session, SessionFactory
from .stores import MemoryStore, Store
from .types.documents import Document
from .types.errors import ForkReduceError, require_count, require_hook
from .types.estimate import Estimate
from .types.failures import Failure, failure_from
from .types.schema_outputs import JsonSchema, Output, output_type
from .types.text import some_of

T = TypeVar("T", bound=BaseModel, default=BaseModel)
R = TypeVar("R", default=object)
M = TypeVar("M", bound=BaseModel, default=BaseModel)

Recipe = Callable[[Session], Plan[T, R]]
"""A function from a document's session to the plan to run on it."""

_NAMED_IN_ESTIMATE = 5
_POLL_SECONDS = 1
_SECONDS_IN_ORDER = 3
"""How long a file that is slow to read, such as a scan, keeps the next document from starting."""


class Corpus:
    """Runs a recipe, which is a function from a session to a plan, on each document. No file is read before that.

    Args:
        model: A Pydantic AI model, or a model string.
        paths: A file, a folder or a Document, or a list of those. Folders and zip archives are read at any depth.
            A mapping from a name to any of these makes each a family: files that are reviewed together, as one row.
        outputs: Every type that the recipe or the reduce across documents will ask for.
        partial: Read files that have some scanned pages, as `load` does.
        options: The other options of `build`. The budget, the limits and the store are shared by all documents.
    """

    def __init__(
        self,
        model: Model | str,
        paths: Paths,
        *,
        outputs: Sequence[Output],
        partial: bool = False,
        **options: Unpack[Options],
    ) -> None:
        self._documents = list_documents(paths)
        self._factory = SessionFactory(model, outputs=outputs, **options)
        self._partial = partial
        self.names = self._documents.names
        """The documents' names, in the order in which they are started."""

    def __repr__(self) -> str:
        return f"Corpus({self._factory.model.model_name}, {len(self.names)} documents)"

    async def run(
        self,
        recipe: Recipe[T, R],
        *,
        reduce: type[M] | JsonSchema | None = None,
        reduce_instructions: str = "",
        progress: bool = False,
    ) -> CorpusResult[T, R, M]:
        """Run the recipe on every document. With `reduce`, merge the answers of them all into that type."""
        run = self._prepare(recipe, reduce, reduce_instructions)
        return cast(CorpusResult[T, R, M], await run.run(RunScope(), progress))

    def run_sync(
        self,
        recipe: Recipe[T, R],
        *,
        reduce: type[M] | JsonSchema | None = None,
        reduce_instructions: str = "",
        progress: bool = False,
    ) -> CorpusResult[T, R, M]:
        """`run`, for code that has no event loop."""
        require_no_loop()
        return asyncio.run(self.run(recipe, reduce=reduce, reduce_instructions=reduce_instructions, progress=progress))

    def stream(
        self,
        recipe: Recipe[T, R],
        *,
        reduce: type[M] | JsonSchema | None = None,
        reduce_instructions: str = "",
        progress: bool = False,
    ) -> Stream[DocumentReady[T, R] | CorpusFinished[T, R, M]]:
        """Events to read with `async for`: each document as it ends, and the result last."""
        run = self._prepare(recipe, reduce, reduce_instructions)

        async def events(scope: RunScope, emit: Callable[[DocumentReady], None]) -> CorpusFinished:
            return CorpusFinished(await run.run(scope, progress, emit))

        return cast(Stream[DocumentReady[T, R] | CorpusFinished[T, R, M]], Stream(events))

    def estimate(self, recipe: Recipe, *, reduce: Output | None = None, answer_tokens: int = 150) -> Estimate:
        """Calls, tokens and dollars for the whole. Every file is read, and no model call is made."""
        require_count("answer_tokens", answer_tokens)
        return run_blocking(self._prepare(recipe, reduce, "").estimate(answer_tokens))

    def _prepare(self, recipe: Recipe, reduce: Output | None, instructions: str) -> _CorpusRun:
        require_hook(recipe, "A recipe", "__call__")
        step = None if reduce is None else merge_step(output_type(reduce), instructions, self._factory.bare_prefix)
        return _CorpusRun(self._factory, self._documents, self._partial, recipe, step)


@dataclass
class _CorpusRun:
    """One run, or one estimate, of a recipe. Whatever goes wrong with a document becomes that document's failure."""

    factory: SessionFactory
    documents: DocumentList
    partial: bool
    recipe: Recipe
    merge: ReduceStep | None
    has_planned: bool = False
    recipe_error: Exception | None = None
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Sessions rank in the order in which they are made, so each document waits for the one before it to be read."""
    turns: Turns = field(default_factory=Turns)
    """A duplicate waits for its original to end, and then replays its replies."""
    copied: dict[str, Store] = field(default_factory=dict)
    """Where the run has no store, the replies of each file that has duplicates."""

    async def run(
        self, scope: RunScope, shows_progress: bool, emit: Callable[[DocumentReady], None] = lambda _: None
    ) -> CorpusResult:
        settings, started = self.factory.settings, now()
        scheduler = Scheduler(first_width(settings))
        entries = await self._entries()
        self.copied = {entry.duplicate_of: MemoryStore() for entry in entries if entry.duplicate_of}
        pool = ReaderPool(entries, settings.store, self.partial)

        async def run_one(number: int) -> DocumentResult:
            document = await self._run_document(entries[number], partial(pool.read, number), scope)
            if document.result and document.result.answers:
                scheduler.width = width_for(settings, len(document.result.answers))
            if progress:
                progress.count(failed=not document.result or bool(document.failure or document.result.failures))
            emit(DocumentReady(document))
            return document

        with Progress(len(entries), "documents") if shows_progress else nullcontext() as progress, scope.active():
            if progress:
                scope.listeners.append(progress)
            async with pool:
                documents = await scheduler.map(run_one, range(len(entries)))
            self._raise_if_recipe_is_broken()
            merge = await merge_documents(self.factory.session([]), self.merge, documents) if self.merge else None
        result = CorpusResult.of(documents, merge, self.factory.model.model_name, seconds=now() - started)
        result.passed_over = self.documents.passed_over
        result.files = self.documents.files
        for run in result.runs:
            scope.report_to_parent(run.results, run.failures)
        return result

    async def _entries(self) -> list[Entry]:
        return await asyncio.to_thread(lambda: self.documents.marked)

    async def _run_document(
        self, entry: Entry, read: Callable[[], asyncio.Future[list[Document]]], scope: RunScope
    ) -> DocumentResult:
        # After a stop nothing is sent, but a store may still hold the document's answers.
        if scope.stopped and (scope.abandoned or self.factory.settings.store is None):
            return DocumentResult(entry.name, None, scope.stopped)
        original = entry.duplicate_of or entry.name
        try:
            reading = read()
            async with self.turns.turn(original):
                with self.factory.settings.arrivals.expected():
                    if not await self._wait_for(reading, scope):
                        return DocumentResult(entry.name, None, scope.stopped)
                plan = self._plan(reading.result(), self.copied.get(original))
                return await self._run_plan(entry.name, plan)
        except RunError as error:
            return DocumentResult.of(entry.name, error.result, failure_from(error))
        except Exception as error:
            return DocumentResult(entry.name, None, failure_from(error))

    async def _run_plan(self, name: str, plan: Plan) -> DocumentResult:
        kept = KeptResult(plan, self.factory)
        with self.factory.settings.arrivals.expected():
            if result := await kept.get():
                return DocumentResult.of(name, result)
        # A run reports its calls to the scope around it, which must not outlive the document.
        with RunScope().active():
            result = await plan.run()
        document = DocumentResult.of(name, result)
        await kept.put(result)
        return document

    async def _wait_for(self, reading: asyncio.Future[list[Document]], scope: RunScope) -> bool:
        """False if the run has stopped and the file is slow to read. A scan can take minutes."""
        async with self.reading:
            await asyncio.wait([reading], timeout=_POLL_SECONDS if scope.stopped else _SECONDS_IN_ORDER)
        while not (reading.done() or scope.stopped):
            await asyncio.wait([reading], timeout=_POLL_SECONDS)
        return not reading.cancel()

    async def estimate(self, answer_tokens: int) -> Estimate:
        total, answers, one_by_one = Estimate(), [], 0.0
        left_out: dict[str, Failure] = {}
        entries = await self._entries()
        async with ReaderPool(entries, self.factory.settings.store, self.partial) as pool:
            for number, entry in enumerate(entries):
                try:
                    plan = self._plan(await pool.read(number))
                except Exception as error:
                    left_out[entry.name] = failure_from(error)
                    continue
                if not entry.duplicate_of:
                    own = await estimate_plan(plan.session.caller, plan.steps, plan.queries, answer_tokens)
                    total = total.beside(own)
                    one_by_one += own.seconds or 0
                for query in plan.queries if self.merge else ():
                    answers.append(stand_in(qualified(entry.name, query.id or ""), answer_tokens, query.tail))
        self._raise_if_recipe_is_broken()
        if len(left_out) == len(entries):
            cause = next(iter(left_out.values()))
            reason = cause.detail.get("reason", "")
            raise ForkReduceError(f"No document can be read. {cause.message}", code=cause.code, reason=reason)
        if total.seconds:
            total = replace(total, seconds=_seconds_for(total, one_by_one, len(entries), self.factory.settings))
        if self.merge and answers and total.calls:
            total += estimate_reduce(self.factory.session([]).caller, self.merge, answers, answer_tokens)
        if left_out:
            names = some_of(list(left_out), _NAMED_IN_ESTIMATE)
            return total.assuming(f"nothing is spent on documents that fail before their first call ({names})")
        return total

    def _plan(self, documents: list[Document], store: Store | None = None) -> Plan:
        session = self.factory.session(documents, store=store)
        try:
            plan = plan_of(self.recipe, session)
        except Exception as error:
            self.recipe_error = self.recipe_error or error
            raise
        self.has_planned = True
        return plan

    def _raise_if_recipe_is_broken(self) -> None:
        """A recipe that gave no plan for any document is the user's mistake, and nothing has been spent."""
        if self.recipe_error and not self.has_planned:
            raise self.recipe_error


def _seconds_for(total: Estimate, one_by_one: float, documents: int, settings: CallSettings) -> float:
    """The wait is set by the slowest document, by the calls that fit in flight, or by the documents that do."""
    width = settings.expected_width(total)
    active = FEWEST_ACTIVE + 2 * width * documents / total.calls
    return max(total.seconds or 0, total.busy_seconds / width, one_by_one / active)


def plan_of(recipe: Recipe, session: Session) -> Plan:
    """The recipe's plan for the session. One that cannot work is refused."""
    plan = recipe(session)
    if not isinstance(plan, Plan):
        message = f"A recipe must return a plan, such as session.map(queries), not {type(plan).__name__}."
        raise ForkReduceError(message, code="bad_recipe")
    plan.validate()
    return plan

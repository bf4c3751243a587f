"""Starting a run, and following it."""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, Generic, TypedDict, TypeVar, Unpack, overload
from uuid import uuid4

from pydantic import BaseModel
from temporalio import exceptions
from temporalio.client import Client, WorkflowFailureError, WorkflowQueryFailedError
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from ...core.corpus_results import CorpusResult, DocumentResult, runs_of
from ...core.errors import ForkReduceError, require_argument
from ...core.failures import Failure
from ...core.policy import Budget
from ...core.results import RunError, RunResult
from ...core.saved_values import OutputTypes
from ...core.usage import UsageSummary
from ...corpus.entries import Item, entries_of
from ...execution.stores import Store, open_store
from ...session.sources import Source, documents_of
from . import parcels
from .document_workflow import PROGRESS
from .plugin import ADMIT
from .records import MERGE, Assignment, Job, Page, Progress, Ref, Row, Standing, chain, fetch, load, save
from .run_workflow import RUN, failure_in
from .saved_rows import document_of, result_of, rows_at
from .uploading import upload_corpus, upload_documents

R = TypeVar("R", covariant=True)

Place = Store | str | os.PathLike[str]
Outputs = Sequence[type[BaseModel]]

TASK_QUEUE = "forkreduce"
_MOST_MERGED = 2000
"""Their results are read within one workflow task, whose time Temporal limits."""


class RunHandle(Generic[R]):
    """Made by `start_run`. Another process makes one from the run's id, to follow the same run."""

    def __init__(self, client: Client, id: str, *, store: Place, outputs: Outputs) -> None:
        self.id = id
        self._client = client
        self._workflow = client.get_workflow_handle(id, result_type=RawValue)
        self._store = open_store(store)
        self._outputs = outputs

    async def progress(self) -> Progress:
        """Counts of documents, answers, requests and dollars so far. A worker must be running."""
        finished, unfinished = await self._workflow.query(PROGRESS)
        parts = await asyncio.gather(*(self._progress_of(child, load(Progress, known)) for child, known in unfinished))
        return sum(parts, load(Progress, finished))

    async def _progress_of(self, child: str | None, known: Progress) -> Progress:
        with suppress(RPCError, WorkflowQueryFailedError):  # It has not started yet.
            if child:
                return known.or_later(load(Progress, await self._client.get_workflow_handle(child).query(PROGRESS)))
        return known

    async def cancel(self) -> None:
        """End the run now. `result()` gives what is done, and the rest fails with the code `cancelled`."""
        try:
            await self._workflow.cancel()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise

    async def result(self) -> R:
        """Wait for the result. As in a local run, a hook that raised on a single document gives a `RunError`."""
        try:
            parcel = await self._workflow.result()
        except WorkflowFailureError as error:
            raise _error(failure_in(error)) from error
        standing = await fetch(self._store, Standing, parcel.payload.data.decode())
        job, rows = await fetch(self._store, Job, standing.job), await rows_at(self._store, standing.rows)
        result: Any = await (self._corpus(standing, rows) if job.is_corpus else self._single(rows[0]))
        return result  # type: ignore[no-any-return]

    async def _single(self, row: Row) -> RunResult[Any, Any]:
        result = await result_of(self._store, row, self._outputs)
        if row.failure:
            raise RunError(row.failure.message, result, code=row.failure.code) if result else _error(row.failure)
        assert result is not None
        return result

    async def _corpus(self, standing: Standing, rows: list[Row]) -> CorpusResult[Any, Any, Any]:
        merge = await self._merge(rows.pop(0)) if rows[0].number == MERGE else None
        planless = [row.failure for row in rows if row.has_no_plan]
        if planless and planless[0] and not (standing.progress.answers or any(row.result for row in rows)):
            raise _error(planless[0])
        documents = {row.name: await document_of(self._store, row, self._outputs) for row in rows}
        async for skipped in chain(self._store, Page[Assignment], standing.pages):
            documents[skipped.name] = DocumentResult(skipped.name, None, skipped.failure or standing.stopped)
        runs = runs_of(documents.values(), merge)
        usage = UsageSummary.of(call for run in runs for call in run.results)
        usage.wall_ms = standing.wall_seconds * 1000
        return CorpusResult(documents, usage, merge, standing.model_name)

    async def _merge(self, row: Row) -> RunResult[Any, Any]:
        failures = [row.failure] if row.failure else []
        return await result_of(self._store, row, self._outputs) or RunResult(None, [], [], UsageSummary(), failures, [])


def _error(failure: Failure) -> ForkReduceError:
    return ForkReduceError(failure.message, code=failure.code)


class _Common(TypedDict, total=False):
    arguments: Mapping[str, Any]
    instructions: str
    budget: Budget | None
    task_queue: str
    id: str
    worker_timeout: float


@overload
async def start_run(
    client: Client,
    recipe: str,
    *,
    documents: Source | Iterable[Source],
    store: Place,
    outputs: Outputs,
    strict: bool = False,
    **options: Unpack[_Common],
) -> RunHandle[RunResult[Any, Any]]: ...


@overload
async def start_run(
    client: Client,
    recipe: str,
    *,
    corpus: Item | Iterable[Item],
    store: Place,
    outputs: Outputs,
    reduce: type[BaseModel] | None = None,
    reduce_instructions: str = "",
    partial: bool = False,
    **options: Unpack[_Common],
) -> RunHandle[CorpusResult[Any, Any, Any]]: ...


async def start_run(
    client: Client,
    recipe: str,
    *,
    documents: Source | Iterable[Source] | None = None,
    corpus: Item | Iterable[Item] | None = None,
    store: Place,
    outputs: Outputs,
    arguments: Mapping[str, Any] | None = None,
    instructions: str = "",
    budget: Budget | None = None,
    strict: bool = False,
    reduce: type[BaseModel] | None = None,
    reduce_instructions: str = "",
    partial: bool = False,
    task_queue: str = TASK_QUEUE,
    id: str | None = None,
    worker_timeout: float = 20.0,
) -> RunHandle[Any]:
    """Run one of the workers' recipes. Files are read here, and reach the workers through the store.

    Args:
        client: A Temporal client. It needs no plugin.
        recipe: The recipe's name on the workers.
        documents: As for `build`. The result is a `RunResult`, and `strict` is as for `plan.run`.
        corpus: As for `Corpus`, with its `partial` and `reduce`. The result is a `CorpusResult`.
        store: The workers' store.
        outputs: The workers' output types.
        arguments: Keywords for the recipe, as plain JSON data.
        instructions: Added to the workers' instructions.
        budget: Ceilings for this run. Those of the workers' policy hold too.
        task_queue: The workers' task queue.
        id: The workflow's id. It is random by default.
        worker_timeout: Seconds to wait for a worker before giving up, with nothing started.
    """
    require_argument((documents is None) != (corpus is None), "Give either documents or corpus.")
    misplaced = (reduce or reduce_instructions or partial) if corpus is None else strict
    require_argument(not misplaced, "reduce and partial go with corpus, and strict with documents.")
    OutputTypes(outputs)
    handle: RunHandle[Any] = RunHandle(client, id or f"forkreduce-{uuid4()}", store=store, outputs=outputs)
    store = handle._store
    entries = None if corpus is None else entries_of(corpus)
    if reduce and entries and len(entries) > _MOST_MERGED:
        message = f"On Temporal, reduce takes {_MOST_MERGED:,} documents at most. Divide them among several runs."
        raise ForkReduceError(message, code="too_many_documents")
    loaded = [] if documents is None else await asyncio.to_thread(documents_of, documents)
    merge = reduce.__name__ if reduce else None, reduce_instructions
    names = [output.__name__ for output in outputs]
    job = Job(
        recipe, _plain(arguments), instructions, _finite(budget), strict, bool(entries), *merge, names, str(uuid4())
    )
    job_ref = await save(store, job)
    await _require_worker(client, job_ref, task_queue, worker_timeout)
    pages = await (upload_corpus(store, entries, partial) if entries else upload_documents(store, loaded))
    standing = await save(store, Standing(job_ref, pages, Progress(documents=len(entries) if entries else 1)))
    try:
        await client.start_workflow(RUN, parcels.reference(standing, opens=RUN), id=handle.id, task_queue=task_queue)
    except exceptions.WorkflowAlreadyStartedError:
        raise ForkReduceError(
            f"The run {handle.id} is under way. Follow it with RunHandle.", code="run_exists"
        ) from None
    return handle


def _plain(arguments: Mapping[str, Any] | None) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(dict(arguments or {}), allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise ForkReduceError(f"arguments must be plain JSON data: {error}", code="bad_argument") from None


def _finite(budget: Budget | None) -> Budget | None:
    """JSON has no infinity."""
    require_argument(isinstance(budget, Budget | None), "budget must be a Budget.")
    return budget and Budget(**{name: most for name, most in vars(budget).items() if most != float("inf")})


async def _require_worker(client: Client, job: Ref, task_queue: str, seconds: float) -> None:
    parcel, timeout = parcels.reference(job, opens=ADMIT), timedelta(seconds=seconds)
    try:
        objection = await client.execute_workflow(
            ADMIT, parcel, id=f"forkreduce-admit-{uuid4()}", task_queue=task_queue, execution_timeout=timeout
        )
    except WorkflowFailureError as error:
        if not isinstance(error.cause, exceptions.TimeoutError):
            raise _error(failure_in(error)) from error
        message = f"No forkreduce worker answered on the task queue {task_queue!r} within {seconds:g} s."
        raise ForkReduceError(message, code="no_worker") from None
    if objection:
        raise ForkReduceError(objection[0], code=objection[1])

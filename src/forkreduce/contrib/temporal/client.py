"""Starting a run, and following it."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from datetime import timedelta
from typing import Any, Generic, TypedDict, Unpack, cast, overload
from uuid import uuid4

from temporalio import exceptions
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError, WorkflowQueryFailedError
from temporalio.service import RPCError, RPCStatusCode
from typing_extensions import TypeVar

from ...files.entries import DocumentList
from ...files.folders import Paths, list_documents
from ...files.pool import ReaderPool
from ...files.sources import Source, documents_of
from ...plan.progress import StatusLine
from ...results.corpus import CorpusResult, DocumentResult
from ...results.run import RunError, RunResult
from ...results.saving import document_to_data
from ...results.values import Json, OutputTypes
from ...stores import StorePlace, open_store
from ...types.errors import ArgumentError, ForkReduceError, require_argument
from ...types.estimate import cost_text
from ...types.failures import failure_from
from ...types.policy import Budget
from ...types.schema_outputs import Output, output_type, output_types
from ...types.text import clean_text
from .records import (
    CANCELLED,
    DRAINING,
    KEY_PREFIX,
    MERGE,
    Admission,
    DocumentDone,
    Job,
    RunEntries,
    RunProgress,
    RunState,
)
from .worker import stored_document, stored_documents
from .workflow import MEMO, AdmitWorkflow, RunWorkflow

R = TypeVar("R", covariant=True)
Outputs = Sequence[Output]

TASK_QUEUE = "forkreduce"

_MOST_MERGED = 2000
"""One worker holds the results of them all."""
_POLL_SECONDS = 2.0


class RunHandle(Generic[R]):
    """A run on Temporal. `start_run` returns one, and another process makes one from the run's id."""

    def __init__(self, client: Client, id: str, *, store: StorePlace, outputs: Outputs) -> None:
        self.id = id
        self._workflow = client.get_workflow_handle(id, result_type=RunState)
        self._store = open_store(store)
        self._outputs = outputs

    async def progress(self) -> RunProgress:
        """Counts of documents, answers, requests and dollars so far. A worker must be running."""
        state, active = await self._workflow.query(RunWorkflow.progress)
        entries = RunEntries(self._store, state.key)
        return sum([await entries.progress(number) for number in active], state.finished)

    async def cancel(self, *, wait: bool = False) -> None:
        """End the run. `result()` gives what is done, and the rest fails with the code `cancelled`.

        Args:
            wait: The workers let their calls in flight finish, and keep the replies. A later `cancel()` gives them up.
        """
        try:
            description = await self._workflow.describe()
            if description.status != WorkflowExecutionStatus.RUNNING:
                return
            # This comes first, since the workflow stops the run without a wait unless it finds a stop in the store.
            entries = RunEntries(self._store, await description.memo_value(MEMO))
            try:
                if wait:
                    await entries.put_stop_unless_cancelled(DRAINING)
                else:
                    await entries.put_stop(CANCELLED)
            finally:
                await self._workflow.cancel()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise

    async def result(self, *, progress: bool = False) -> R:
        """Wait for the result, showing a progress line if asked to.

        As in a local run, a hook that raised on a single document gives a `RunError`.
        """
        showing = asyncio.ensure_future(self._show_progress()) if progress else None
        try:
            state = await self._workflow.result()
        except WorkflowFailureError as error:
            raise _workflow_failed(error) from error
        finally:
            if showing:
                showing.cancel()
                await asyncio.wait([showing])
        entries = RunEntries(self._store, state.key)
        return cast(R, await (self._corpus(entries, state) if state.is_corpus else self._single(entries, state)))

    async def _show_progress(self) -> None:
        with closing(StatusLine()) as line:
            while True:
                with suppress(RPCError, WorkflowQueryFailedError, ForkReduceError):  # No worker is free to answer.
                    done = await self.progress()
                    documents = f"{done.documents_done}/{done.documents} documents done"
                    line.show(f"{documents}, {done.answers_done} answers, {cost_text(done.cost)}")
                await asyncio.sleep(_POLL_SECONDS)

    async def _single(self, entries: RunEntries, state: RunState) -> RunResult:
        document = await stored_document(entries, 0, "", self._outputs)
        result, failure = document.result, document.failure
        if result is None:
            assert failure is not None
            raise ForkReduceError(failure.message, code=failure.code)
        result.usage.wall_ms = state.seconds * 1000
        if failure:
            raise RunError(failure.message, result, code=failure.code)
        return result

    async def _corpus(self, entries: RunEntries, state: RunState) -> CorpusResult:
        job = await entries.job()
        documents = await stored_documents(entries, job, self._outputs)
        if not state.finished.answers:
            await _raise_if_recipe_is_broken(entries, documents)
        merge = None
        if job.reduce:
            stored = await stored_document(entries, MERGE, "", self._outputs)
            merge = stored.result or RunResult.of([])
            merge.failures += [stored.failure] if stored.failure else []
        result = CorpusResult.of(documents, merge, job.admission.model_name, state.seconds)
        result.passed_over = job.passed_over
        result.files = job.files
        return result


async def _raise_if_recipe_is_broken(entries: RunEntries, documents: Sequence[DocumentResult]) -> None:
    """A recipe that gave no plan for any document is the user's mistake, and nothing has been spent."""
    if any(document.result for document in documents):
        return
    for number, document in enumerate(documents):
        stored = await entries.result(number)
        if stored and stored["has_no_plan"] and document.failure:
            raise ForkReduceError(document.failure.message, code=document.failure.code)


def _workflow_failed(error: WorkflowFailureError) -> ForkReduceError:
    advice = "Start it again: the replies that were paid for are in the store."
    message = f"The workflow ended without a result ({str(error.cause)[:300]}). {advice}"
    return ForkReduceError(message, code="workflow_failed")


class _Common(TypedDict, total=False):
    arguments: Mapping[str, object]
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
    store: StorePlace,
    outputs: Outputs,
    strict: bool = False,
    **options: Unpack[_Common],
) -> RunHandle[RunResult[Any, Any]]: ...


@overload
async def start_run(
    client: Client,
    recipe: str,
    *,
    corpus: Paths,
    store: StorePlace,
    outputs: Outputs,
    reduce: Output | None = None,
    reduce_instructions: str = "",
    partial: bool = False,
    **options: Unpack[_Common],
) -> RunHandle[CorpusResult[Any, Any, Any]]: ...


async def start_run(
    client: Client,
    recipe: str,
    *,
    documents: Source | Iterable[Source] | None = None,
    corpus: Paths | None = None,
    store: StorePlace,
    outputs: Outputs,
    arguments: Mapping[str, object] | None = None,
    instructions: str = "",
    budget: Budget | None = None,
    strict: bool = False,
    reduce: Output | None = None,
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
        budget: Limits for this run. Those of the workers' policy hold too.
        task_queue: The workers' task queue.
        id: The workflow's id. It is random by default.
        worker_timeout: Seconds to wait for a worker before giving up, with nothing started.
    """
    require_argument((documents is None) != (corpus is None), "Give either documents or corpus.")
    misplaced = (reduce or reduce_instructions or partial) if corpus is None else strict
    require_argument(not misplaced, "reduce and partial go with corpus, and strict with documents.")
    require_argument(isinstance(budget, Budget | None), "budget must be a Budget.")
    OutputTypes(outputs)
    store = open_store(store)
    listed = DocumentList() if corpus is None else list_documents(corpus)
    files = await asyncio.to_thread(lambda: listed.marked)
    numbers = {file.name: number for number, file in enumerate(files)}
    if reduce and len(files) > _MOST_MERGED:
        message = f"On Temporal, reduce takes {_MOST_MERGED:,} documents at most. Divide them among several runs."
        raise ForkReduceError(message, code="too_many_documents")
    loaded = [] if documents is None else await asyncio.to_thread(documents_of, documents)
    job = Job(
        recipe=recipe,
        arguments=_plain(arguments),
        instructions=instructions,
        budget=budget,
        strict=strict,
        reduce=None if reduce is None else output_type(reduce).__name__,
        reduce_instructions=reduce_instructions,
        outputs=[output.__name__ for output in output_types(outputs)],
        names=[file.name for file in files] or None,
        admission=Admission(),
        originals={numbers[file.name]: numbers[file.duplicate_of] for file in files if file.duplicate_of},
        # A file's name need not be valid Unicode, and the job is JSON.
        passed_over=list(map(clean_text, listed.passed_over)),
        files={
            name: {doc_id: (clean_text(path), member) for doc_id, (path, member) in own.items()}
            for name, own in listed.files.items()
        },
    )
    entries = RunEntries(store, f"{KEY_PREFIX}{uuid4()}")
    await entries.put_job(job)
    job.admission = await _admission(client, entries.key, task_queue, worker_timeout)
    await entries.put_job(job)
    await entries.ledger.create()
    if loaded:
        await entries.put_documents(0, loaded)
    async with ReaderPool(files, store, partial) as pool:
        for number, file in enumerate(files):
            await _upload(entries, number, file.name, pool)

    id = id or f"forkreduce-{uuid4()}"
    state = RunState(entries.key, bool(files), bool(reduce), job.admission.width, RunProgress(len(files) or 1))
    try:
        await client.start_workflow(RunWorkflow.run, state, id=id, task_queue=task_queue, memo={MEMO: entries.key})
    except exceptions.WorkflowAlreadyStartedError:
        raise ForkReduceError(f"The run {id} is under way. Follow it with RunHandle.", code="run_exists") from None
    return RunHandle(client, id, store=store, outputs=outputs)


def _plain(arguments: Mapping[str, object] | None) -> Json:
    try:
        return dict(json.loads(json.dumps(dict(arguments or {}), allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"arguments must be plain JSON data: {error}") from None


async def _admission(client: Client, key: str, task_queue: str, seconds: float) -> Admission:
    """A worker's consent to the job. Its objection, or its silence, is raised."""
    name, timeout = f"forkreduce-admit-{uuid4()}", timedelta(seconds=seconds)
    try:
        admission = await client.execute_workflow(
            AdmitWorkflow.run, key, id=name, task_queue=task_queue, execution_timeout=timeout
        )
    except WorkflowFailureError as error:
        if not isinstance(error.cause, exceptions.TimeoutError):
            raise _workflow_failed(error) from error
        message = f"No forkreduce worker answered on the task queue {task_queue!r} within {seconds:g} s."
        raise ForkReduceError(message, code="no_worker") from None
    if admission.objection:
        raise ForkReduceError(admission.objection, code=admission.code)
    return admission


async def _upload(entries: RunEntries, number: int, name: str, pool: ReaderPool) -> None:
    """Read a file, or a family, into the store. One that cannot be read has its result at once."""
    try:
        documents = await pool.read(number)
    except Exception as error:
        failed = DocumentResult(name, None, failure_from(error))
        await entries.put_result(number, document_to_data(failed), DocumentDone(RunProgress()))
    else:
        await entries.put_documents(number, documents)

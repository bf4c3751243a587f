"""The workflow of a run. It only hands out documents: each is one activity, and the limits are in the store."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from .heartbeat import HEARTBEAT_TIMEOUT
from .records import MERGE, Admission, DocumentDone, RunProgress, RunState

RUN_WORKFLOW, ADMIT_WORKFLOW = "forkreduce.run.2", "forkreduce.admit.2"
DOCUMENT_ACTIVITY, ADMIT_ACTIVITY, CANCEL_ACTIVITY = "forkreduce.document", "forkreduce.admit", "forkreduce.cancel"
MEMO = "forkreduce"
"""The memo that holds the run's key, so that a client can read it with no worker."""

DOCUMENTS_A_HISTORY = 500
"""At six events a document, that is far below Temporal's limit."""

_NO_LIMIT = timedelta(days=365)
# A document that keeps killing its worker must not do so for ever.
_RETRIES = RetryPolicy(timedelta(seconds=0.2), backoff_coefficient=1, maximum_attempts=30)


# No sandbox: it runs none of a user's code, and Pydantic AI cannot be imported inside one.
@workflow.defn(name=RUN_WORKFLOW, sandboxed=False)
class RunWorkflow:
    """Starts the documents in order, a few at a time, and then the merge across them."""

    @workflow.init
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._active: dict[int, asyncio.Task[None]] = {}

    @workflow.run
    async def run(self, state: RunState) -> RunState:
        work = asyncio.create_task(self._run_documents())
        # Cancelling only tells the documents to stop, so that the run still ends with what is done.
        while not work.done():
            try:
                await workflow.wait_condition(work.done)
            except asyncio.CancelledError:
                state.is_cancelled = True
                await workflow.execute_local_activity(
                    CANCEL_ACTIVITY, state.key, start_to_close_timeout=timedelta(minutes=1)
                )
        state.seconds += (workflow.now() - workflow.info().start_time).total_seconds()
        if not work.result():
            workflow.continue_as_new(state, memo={MEMO: state.key})
        return state

    @workflow.query(name="progress")
    def progress(self) -> tuple[RunState, list[int]]:
        """The state, and the documents that are active. Their progress is in the store."""
        return self._state, list(self._active)

    async def _run_documents(self) -> bool:
        """False if documents are left for the next history."""
        state = self._state
        end = min(state.finished.documents, state.next_document + DOCUMENTS_A_HISTORY)
        while state.next_document < end:
            await workflow.wait_condition(lambda: len(self._active) < state.width)
            if state.is_cancelled and state.is_corpus:
                break
            self._start(state.next_document)
            state.next_document += 1
        await workflow.wait_condition(lambda: not self._active)
        if state.next_document < state.finished.documents and not state.is_cancelled:
            return False
        if state.merges:
            await self._start(MERGE)
        return True

    def _start(self, number: int) -> asyncio.Task[None]:
        self._active[number] = asyncio.create_task(self._run_document(number))
        return self._active[number]

    async def _run_document(self, number: int) -> None:
        state = self._state
        done = DocumentDone(RunProgress())
        with suppress(ActivityError):  # The client finds no result for it, and reports that.
            done = await workflow.execute_activity(
                DOCUMENT_ACTIVITY,
                args=[state.key, number],
                result_type=DocumentDone,
                start_to_close_timeout=_NO_LIMIT,
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                retry_policy=_RETRIES,
            )
        state.finished += done.progress
        if number != MERGE:
            state.finished += RunProgress(documents_done=1)
        state.width = done.width or state.width
        del self._active[number]


@workflow.defn(name=ADMIT_WORKFLOW, sandboxed=False)
class AdmitWorkflow:
    """Asks a worker whether it can run a job, before the client reads and uploads the files."""

    @workflow.run
    async def run(self, key: str) -> Admission:
        admission: Admission = await workflow.execute_local_activity(
            ADMIT_ACTIVITY,
            key,
            result_type=Admission,
            start_to_close_timeout=timedelta(minutes=1),
            retry_policy=RetryPolicy(maximum_attempts=1),
        )
        return admission

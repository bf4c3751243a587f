"""The child workflow, which runs the plan on one document."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from ...core.corpus_results import DocumentResult
from ...core.errors import ForkReduceError
from ...core.events import Event
from ...core.failures import Failure, permanent
from ...core.results import RunError, RunResult
from ...core.saved_values import json_bytes
from ...core.scope import RunScope
from ...corpus.merging import merge_documents
from ...corpus.one_document import failure_of, outcome_of, without_transcripts
from ...execution.waiting import now
from . import parcels
from .activity_calls import Errands
from .leg_tape import Tape
from .lifetime import despite_cancelling
from .overruns import TOO_SLOW, Fuse
from .recipe_host import Host
from .records import MERGE, Brief, Job, Progress, Ref, Report, Row, dump, fetch
from .remote_hooks import RemoteHooks
from .saved_rows import document_of, rows_at
from .signals import MAIL, Outbox, SharedScope, handle
from .workflow_session import RemoteSetup

DOCUMENT = "forkreduce.document"
PROGRESS = "progress"

Outcome = tuple[RunResult[Any, Any] | None, Failure | None]


class DocumentRun:
    """It is built before the workflow's first turn, and again before each replay."""

    def __init__(self, host: Host, job: Job, brief: Brief, tapes: Sequence[bytes]) -> None:
        self._host = host
        self._job = job
        self._brief = brief
        self._outbox = Outbox()
        self._root = SharedScope(self._outbox.post, brief.stopped, brief.abandoned)
        self._root.silence.queries = brief.silent_queries
        self._scope = RunScope([self._count])
        self._setup = setup = host.setup(RemoteSetup, job)
        tape = Tape([json.loads(data) for data in tapes], [*setup.outputs, *setup.prefix([]).packs.values()])
        setup.connect(Errands(brief.job, brief.assignment.documents), tape, self._outbox.post)
        self._work: Callable[[], Awaitable[RunResult[Any, Any]]] | Failure
        self.progress = Progress()

    @classmethod
    async def prepare(cls, host: Host, ref: Ref) -> DocumentRun:
        store = host.store
        brief = await fetch(store, Brief, ref)
        job, assignment = await fetch(store, Job, brief.job), brief.assignment
        tapes = [await parcels.get(store, tape) for tape in assignment.tapes]
        run = await asyncio.to_thread(cls, host, job, brief, tapes)
        if assignment.documents:
            await run._plan_in_time(ref, await parcels.get(store, assignment.documents))
        else:
            run._plan_merge(
                [await document_of(store, row, run._setup.outputs) for row in await rows_at(store, brief.rows)]
            )
        return run

    async def _plan_in_time(self, ref: Ref, documents: bytes) -> None:
        overruns, seconds = self._host.overruns, self._brief.assignment.task_seconds
        if overruns.gives_up(ref):
            message = f"The recipe keeps taking over {seconds} s to give its plan, and Temporal allows no more."
            self._work = permanent(TOO_SLOW, message)
        else:
            with overruns.timing(ref, seconds):
                await asyncio.to_thread(self._plan, documents)

    def _plan(self, documents: bytes) -> None:
        setup, fuse = self._setup, Fuse(self._host.overruns)
        try:
            plan = RemoteHooks(self._host.plan(setup, self._job, documents), setup.errands, setup.tape, fuse).plan()
        except Exception as error:
            self._work = failure_of(error)
        else:
            self._work = partial(plan._run_in, self._scope, self._job.strict)

    def _plan_merge(self, documents: Sequence[DocumentResult[Any, Any]]) -> None:
        world, step = self._setup.bare_session()._world, self._host.merge_step(self._setup, self._job)

        async def merge() -> RunResult[Any, Any]:
            with self._scope.active():
                return await merge_documents(world, step, documents)

        self._work = merge

    def receive(self, envelope: RawValue) -> None:
        setup, borrower = self._setup, self._setup.borrower
        leases = {"lease": borrower.hear_lease, "refusal": borrower.hear_refusal, "pause": borrower.hear_pause}
        others = {"stop": self._root.hear_stop, "end_leg": setup.leg.end, "first_token": setup.errands.hear_first_token}
        handle(parcels.unwrap(envelope)[1], {**leases, **others})  # type: ignore[dict-item]

    async def run(self) -> RawValue:
        return await despite_cancelling(self._run_leg(), self._scope)

    async def _run_leg(self) -> RawValue:
        setup, parent = self._setup, workflow.info().parent
        assert parent is not None
        news = setup.borrower.has_news, setup.borrower.write_news
        jobs = [self._outbox.deliver(parent.workflow_id, *news), setup.errands.do_chores()]
        helpers, work = list(map(asyncio.ensure_future, jobs)), asyncio.ensure_future(self._outcome())
        await workflow.wait_condition(lambda: any(task.done() for task in (work, *helpers)) or self._is_at_rest())
        outcome = work.result() if work.done() else None
        for helper in helpers:
            if helper.done():
                helper.result()
            helper.cancel()
        await self._outbox.last_signal()
        setup.borrower.write_news()
        report = Report(None, None, 0, self.progress, self._root.silence.queries, self._outbox.take())
        return parcels.wrap_later(partial(self._saved, report, outcome))

    def _is_at_rest(self) -> bool:
        """All that is left to do is held back for the next leg."""
        leg = self._setup.leg
        return bool(leg.held_back) and not (
            leg.under_way or self._setup.errands.unfinished_chores or self._scope.stopped
        )

    async def _outcome(self) -> Outcome:
        if isinstance(self._work, Failure):
            return None, self._work
        failure = None
        with self._root.active():
            try:
                result = await self._work()
            except RunError as error:
                cause = error.__cause__
                is_too_slow = isinstance(cause, ForkReduceError) and cause.code == TOO_SLOW
                result, failure = error.result, permanent(TOO_SLOW, str(cause)) if is_too_slow else failure_of(error)
        result.usage.wall_ms = (now() - (self._brief.assignment.started or now())) * 1000
        return result, failure

    def _count(self, event: Event[Any, Any]) -> None:
        if event.kind == "round_started":
            self.progress += Progress(answers=len(event.query_ids))
        elif event.kind == "answer_ready":
            self.progress += Progress(answers_done=1, answers_failed=int(event.answer.failure is not None))
        elif event.kind == "call_finished":
            usage = event.call.usage
            self.progress += Progress(requests=usage.requests, cost=None if usage.cost is None else float(usage.cost))

    async def _saved(self, report: Report, outcome: Outcome | None) -> object:
        store, assignment = self._host.store, self._brief.assignment
        if outcome is None:
            tape = await asyncio.to_thread(lambda: json_bytes(self._setup.tape.dump()))
            return dump(replace(report, tape=await parcels.put(store, tape), tape_bytes=len(tape)))
        content, failure = await asyncio.to_thread(self._as_saved, *outcome)
        ref = await parcels.put(store, content) if content else None
        row = Row(assignment.number, assignment.name, ref, failure, has_no_plan=outcome[0] is None)
        return dump(replace(report, row=row))

    def _as_saved(
        self, result: RunResult[Any, Any] | None, failure: Failure | None
    ) -> tuple[bytes | None, Failure | None]:
        assignment = self._brief.assignment
        if result and self._job.is_corpus and assignment.number != MERGE:
            document = DocumentResult("", without_transcripts(result), failure) if failure else outcome_of("", result)
            result, failure = document.result, document.failure
        return result._json_bytes() if result else None, failure


# No sandbox: the session is built outside the workflow, from the worker's own objects.
@workflow.defn(name=DOCUMENT, sandboxed=False, failure_exception_types=[Exception])
class DocumentWorkflow:
    @workflow.init
    def __init__(self, parcel: RawValue) -> None:
        self._run: DocumentRun = parcels.unwrap(parcel)

    @workflow.run
    async def run(self, parcel: RawValue) -> RawValue:
        return await self._run.run()

    @workflow.signal(name=MAIL)
    def receive(self, envelope: RawValue) -> None:
        self._run.receive(envelope)

    @workflow.query(name=PROGRESS)
    def progress(self) -> Any:
        return dump(self._run.progress)

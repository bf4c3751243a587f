"""The workflow of a whole run. It holds the limits, and starts a child for each document."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ChildWorkflowError, WorkflowAlreadyStartedError

from ...core.failures import Failure, permanent
from ...execution.waiting import now
from ...session.turns import Turns
from . import parcels
from .document_workflow import DOCUMENT, PROGRESS
from .lifetime import despite_cancelling, history_is_long
from .limit_lending import Account, Lender
from .overruns import TOO_SLOW, Fuse
from .recipe_host import Host
from .records import MERGE, Assignment, Brief, Job, Page, Progress, Ref, Report, Row, Standing, dump, fetch, load, save
from .signals import MAIL, Letter, Outbox, SharedScope, handle

RUN = "forkreduce.run"

_TAPE_BYTES_A_SECOND = 2_000_000
_SECONDS_A_RESULT = 0.1


@dataclass
class _Child:
    assignment: Assignment
    outbox: Outbox
    account: Account


class Run:
    """One history's share of the run: a page of documents, or as much of it as the history has room for."""

    def __init__(self, host: Host, job: Job, standing: Standing) -> None:
        self._host = host
        self._job = job
        self._standing = standing
        policy = host.policy(job)
        decide = policy.budget_policy and Fuse(host.overruns).around(policy.budget_policy)
        self._policy = replace(policy, budget_policy=decide)
        self._children: dict[str, _Child] = {}
        self._scope = SharedScope(self._tell_all, standing.stopped, standing.abandoned)
        self._lender = Lender(self._policy, standing.limits, self._tell_all)
        self._turns = Turns()
        self._rows: list[Row] = []
        self._is_ending = False

    @classmethod
    async def prepare(cls, host: Host, ref: Ref) -> Run:
        standing = await fetch(host.store, Standing, ref)
        standing.model_name = host.model_name
        if not standing.pending and standing.pages and not standing.abandoned:
            page = await fetch(host.store, Page[Assignment], standing.pages)
            standing.pending, standing.pages = page.items, page.rest
        elif not standing.pending:
            standing.pending = [Assignment(MERGE, "", None, seconds=standing.progress.documents * _SECONDS_A_RESULT)]
            standing.has_merged = True
        return cls(host, await fetch(host.store, Job, standing.job), standing)

    async def run(self) -> RawValue:
        standing, scope = self._standing, self._scope
        await despite_cancelling(self._run_page(), scope)
        standing.stopped, standing.abandoned, standing.limits = scope.stopped, scope.abandoned, self._lender.carried()
        standing.wall_seconds += now() - workflow.info().start_time.timestamp()
        must_merge = self._job.reduce and not standing.has_merged
        if standing.pending or (standing.pages and not scope.abandoned) or must_merge:
            workflow.continue_as_new(parcels.wrap_later(self._saved, opens=RUN))
        return parcels.wrap_later(self._saved)

    async def _saved(self) -> object:
        rows = await save(self._host.store, Page(list(map(dump, self._rows)), self._standing.rows))
        return dump(replace(self._standing, rows=rows))

    async def _run_page(self) -> None:
        self._fit()
        watching = asyncio.ensure_future(self._watch_history())
        left = await self._turns.map(self._run_document, self._standing.pending)
        self._standing.pending = [assignment for assignment in left if assignment]
        watching.cancel()

    def _fit(self) -> None:
        if calls := self._standing.calls_a_document:
            self._turns.fit(self._policy.concurrency, calls=calls)

    async def _watch_history(self) -> None:
        await workflow.wait_condition(history_is_long)
        self._is_ending = True
        self._tell_all("end_leg")

    async def _run_document(self, assignment: Assignment) -> Assignment | None:
        """Gives what is left of it for the next history."""
        is_new = not assignment.tapes and assignment.number != MERGE
        is_skipped = is_new and self._job.is_corpus and self._scope.abandoned
        if failure := assignment.failure or (self._scope.stopped if is_skipped else None):
            self._finish(_failed(assignment, failure), Progress())
            return None
        while not self._is_ending:
            assignment = replace(assignment, started=assignment.started or now())
            report = await self._run_leg(assignment)
            if report.row:
                self._finish(report.row, report.progress)
                return None
            assert report.tape is not None
            seconds = assignment.seconds + report.tape_bytes / _TAPE_BYTES_A_SECOND
            tapes = (*assignment.tapes, report.tape)
            assignment = replace(assignment, tapes=tapes, seconds=seconds, progress=report.progress)
        return assignment

    def _finish(self, row: Row, progress: Progress) -> None:
        self._rows.append(row)
        self._standing.progress += replace(progress, documents_done=int(row.number != MERGE))
        self._standing.pending = [other for other in self._standing.pending if other.number != row.number]
        self._standing.calls_a_document = progress.answers / self._host.pack or self._standing.calls_a_document
        self._fit()

    async def _run_leg(self, assignment: Assignment) -> Report:
        part = "merge" if assignment.number == MERGE else assignment.number + 1
        name, outbox = f"{workflow.info().workflow_id}/{part}.{len(assignment.tapes) + 1}", Outbox()
        child = self._children[name] = _Child(assignment, outbox, Account(self._lender, assignment.number, outbox.post))
        try:
            report = await self._report_of(name, child)
        except (ChildWorkflowError, WorkflowAlreadyStartedError) as error:
            await child.account.close(has_reported=False)
            report = Report(_failed(assignment, failure_in(error)), None, 0, assignment.progress, 0, [])
        else:
            self._handle(child, report.letters)
            self._standing.silent_queries = report.silent_queries
            await child.account.close(has_reported=True)
        del self._children[name]
        return report

    async def _report_of(self, name: str, child: _Child) -> Report:
        standing, scope, assignment = self._standing, self._scope, child.assignment
        brief = Brief(standing.job, assignment, standing.rows, scope.stopped, scope.abandoned, standing.silent_queries)
        running = await workflow.start_child_workflow(
            DOCUMENT,
            parcels.wrap(dump(brief), opens=DOCUMENT),
            id=name,
            result_type=RawValue,
            task_timeout=timedelta(seconds=assignment.task_seconds),
        )
        delivering = asyncio.ensure_future(child.outbox.deliver(name))
        try:
            return load(Report, parcels.unwrap(await running))
        finally:
            delivering.cancel()

    def receive(self, envelope: RawValue) -> None:
        sender, letters = parcels.unwrap(envelope)
        if sender in self._children:
            self._handle(self._children[sender], letters)

    def _handle(self, child: _Child, letters: list[Letter]) -> None:
        account, stop = child.account, self._scope.hear_stop
        handle(letters, {"ask": account.ask, "give_back": account.give_back, "pause": self._lender.pause, "stop": stop})

    def _tell_all(self, *letter: object) -> None:
        for child in self._children.values():
            child.outbox.post(*letter)

    def progress(self) -> Any:
        """That of the finished documents, and for each unfinished one its child, if any, and its earlier legs'."""
        active = {
            child.assignment.number: [name, dump(child.assignment.progress)] for name, child in self._children.items()
        }
        resting = [[None, dump(a.progress)] for a in self._standing.pending if a.tapes and a.number not in active]
        return [dump(self._standing.progress), [*active.values(), *resting]]


def _failed(assignment: Assignment, failure: Failure) -> Row:
    return Row(assignment.number, assignment.name, None, failure)


def failure_in(error: Exception) -> Failure:
    cause, advice = str(error.__cause__ or error), "Start it again: the replies that were paid for are in the store."
    if isinstance(error.__cause__, ApplicationError) and error.__cause__.type == TOO_SLOW:
        return permanent(TOO_SLOW, f"{error.__cause__.message} {advice}")
    if "nondeterminism" in cause.lower():
        return permanent("recipe_changed", f"The recipe or the worker's settings changed during the run. {advice}")
    return permanent("workflow_failed", f"The workflow ended without a result ({cause[:300]}). {advice}")


@workflow.defn(name=RUN, sandboxed=False, failure_exception_types=[Exception])
class RunWorkflow:
    @workflow.init
    def __init__(self, parcel: RawValue) -> None:
        self._run: Run = parcels.unwrap(parcel)

    @workflow.run
    async def run(self, parcel: RawValue) -> RawValue:
        return await self._run.run()

    @workflow.signal(name=MAIL)
    def receive(self, envelope: RawValue) -> None:
        self._run.receive(envelope)

    @workflow.query(name=PROGRESS)
    def progress(self) -> Any:
        return self._run.progress()

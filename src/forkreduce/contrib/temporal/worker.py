"""One document's activity: the ordinary local plan, with its limits, its progress and its result in the store."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial

from pydantic_ai.usage import RunUsage
from temporalio import activity
from temporalio.exceptions import ApplicationError

from ...calls.ledger import Ledger, Outcome, Spend
from ...calls.prefix import digest
from ...calls.scope import RunScope
from ...corpus import Recipe, plan_of
from ...plan.across_documents import merge_documents, merge_step
from ...plan.plan import Plan
from ...plan.run import PlanRun
from ...plan.scheduling import first_width, width_for
from ...plan.steps import ReduceStep
from ...results.corpus import DocumentResult
from ...results.run import RoundRecord, RunError, RunResult
from ...results.saving import document_from_data, document_to_data
from ...results.values import adapter
from ...session import SessionFactory
from ...stores import AtomicStore
from ...types.errors import ArgumentError, ForkReduceError
from ...types.events import Event
from ...types.failures import Failure, failure_from, permanent
from ...types.query import QueryResult
from ...types.schema_outputs import Output
from ...types.usage import UsageSummary
from .records import CANCELLED, DRAINING, MERGE, Admission, DocumentDone, Job, RunEntries, RunProgress

_MOST_QUERIES = 10_000
"""A document's result is one entry in the store."""
_POLL_SECONDS = 0.5
_STORE_TRIES = 10
"""Attempts, over about three minutes, before a reply that cannot be read from the store ends a document."""
_FLUSH_SECONDS = 5
_ORIGINAL_SECONDS = 600

_SHUTTING_DOWN = permanent("worker_stopped", "The worker is shutting down.")
_CHANGED = (
    "The workers differ in their model, its settings, the instructions or the outputs, or these changed during the run."
)


class WorkerRun:
    """One run, as one worker sees it. The run's documents on this worker share its scope and its `Limits`."""

    def __init__(
        self, entries: RunEntries, job: Job, factory: SessionFactory, recipes: Mapping[str, Callable[..., Plan]]
    ) -> None:
        self._entries = entries
        self._job = job
        self._factory = factory
        self._recipes = recipes
        self._scope = RunScope()
        self._fingerprint = digest([factory.bare_transport.identity, factory.bare_prefix.hash])
        # With only `get` and `put`, a store can hold the limits for one worker at a time.
        self._is_serial = not isinstance(factory.settings.store, AtomicStore)

    def admission(self) -> Admission:
        """Refuse a job that could not run, or whose result its client could not read."""
        job = self._job
        try:
            inspect.signature(self._recipe()).bind(None)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"The arguments do not fit {job.recipe!r}: {error.__cause__ or error}") from None
        for output in self._factory.outputs:
            if output.__name__ not in job.outputs:
                message = f"The worker's outputs include {output.__name__}. Add it to outputs."
                raise ForkReduceError(message, code="missing_output")
        if job.reduce:
            self._merge_step()
        width = 1 if self._is_serial else first_width(self._factory.settings)
        return Admission(fingerprint=self._fingerprint, model_name=self._factory.model.model_name, width=width)

    async def review(self, number: int) -> DocumentDone:
        """Run one document to its end, and put its result in the store. A later attempt replays this one's replies."""
        if stored := await self._entries.result(number):
            done: DocumentDone = adapter(DocumentDone).validate_python(stored["done"])
            return done
        await self._wait_for_original(number)
        earlier = await self._reclaim(number) if activity.info().attempt > 1 else None
        counter = _Counter(earlier)
        await self._exchange_stop()
        with RunScope().active(self._scope) as scope:
            watching = asyncio.ensure_future(self._watch(number, scope, counter))
            try:
                result, failure = await self._run(number, counter)
            finally:
                watching.cancel()
                with suppress(TimeoutError):  # The next attempt would count the calls that are left as lost.
                    await asyncio.wait_for(self._factory.settings.limits[0].flush(), _FLUSH_SECONDS)
        await self._write_waiting_replies()
        self._raise_if_unfinished(scope)
        await self._exchange_stop()
        document = self._document(number, _with_call(result, earlier) if earlier else result, failure)
        done = DocumentDone(counter.progress, self._width(result))
        await self._entries.put_result(number, document_to_data(document), done, has_no_plan=result is None)
        await self._entries.ledger.update(lambda ledger, _: ledger.reclaim(str(number), forget=True))
        return done

    async def _wait_for_original(self, number: int) -> None:
        """A duplicate replays its original's replies, whichever worker asks for them. One that was lost never ends."""
        original = self._job.originals.get(number)
        with suppress(TimeoutError):
            async with asyncio.timeout(_ORIGINAL_SECONDS):
                while original is not None and not (await self._entries.result(original) or await self._entries.stop()):
                    await asyncio.sleep(_POLL_SECONDS)

    async def _run(self, number: int, counter: _Counter) -> tuple[RunResult | None, Failure | None]:
        """What goes wrong in a user's code is the document's failure. What goes wrong in the store is raised."""
        if self._fingerprint != self._job.admission.fingerprint:
            return None, permanent("recipe_changed", _CHANGED)
        if number == MERGE:
            documents = await stored_documents(self._entries, self._job, self._factory.outputs)
            with RunScope([counter]).active():
                return await merge_documents(
                    self._factory.session([], str(number)), self._merge_step(), documents
                ), None
        loaded = await self._entries.documents(number)
        try:
            plan = plan_of(self._recipe(), self._factory.session(loaded, str(number)))
            if len(plan.queries) > _MOST_QUERIES:
                message = (
                    f"On Temporal a plan may start with {_MOST_QUERIES:,} queries. Divide them among several runs."
                )
                raise ForkReduceError(message, code="too_many_queries")
            run = PlanRun(plan.session, plan.steps, RunScope([counter]), self._job.strict)
            return await run.run(plan.queries), None
        except RunError as error:
            return error.result, failure_from(error)
        except Exception as error:
            return None, failure_from(error)

    async def _watch(self, number: int, scope: RunScope, counter: _Counter) -> None:
        """Until it is cancelled: publish the progress, and pass a stop to and from the other workers."""
        published = RunProgress()
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if activity.is_worker_shutdown():
                scope.stop(_SHUTTING_DOWN)
            with suppress(Exception):  # The plan meets a store that is down in its own way.
                await self._exchange_stop()
                if (progress := counter.progress) != published:
                    await self._entries.put_progress(number, progress)
                    published = progress

    async def _exchange_stop(self) -> None:
        own = self._scope.stopped
        if cause := await self._entries.stop():
            self._scope.stop(cause, interrupt=cause.code == CANCELLED.code and cause != DRAINING)
        elif own and own.code != "store_error":
            await self._entries.put_stop(own)

    async def _write_waiting_replies(self) -> None:
        """Replies that the store refused are in this process alone, so the attempt stays until it has taken them."""
        settings = self._factory.settings
        while settings.backlog.is_failing and settings.store is not None:
            with suppress(Exception):
                await settings.backlog.write_all(settings.store)
            await asyncio.sleep(_POLL_SECONDS)

    def _raise_if_unfinished(self, scope: RunScope) -> None:
        """These two stops are this worker's own, so another attempt can finish the document."""
        code = scope.stopped and scope.stopped.code
        if code == _SHUTTING_DOWN.code:
            raise ApplicationError(_SHUTTING_DOWN.message)
        if scope.stopped and code == "store_error" and activity.info().attempt < _STORE_TRIES:
            raise ForkReduceError(scope.stopped.message, code="bad_store")

    async def _reclaim(self, number: int) -> QueryResult | None:
        """Free the slots of the earlier attempts, and give what they spent as one call. Their replies now replay."""

        def reclaim(ledger: Ledger, moment: float) -> Spend:
            # A request that waits in a batch is not lost. This attempt picks it up, and counts it then.
            for hold in list(ledger.holds.values()):
                if hold.owner == str(number) and not hold.is_paced:
                    ledger.settle(self._factory.settings.policy, Outcome(hold.id), moment)
            return ledger.reclaim(str(number))

        spent = await self._entries.ledger.update(reclaim)
        if not spent.requests:
            return None
        is_priced = self._factory.bare_transport.pricer.of_tokens(1, 0) is not None
        usage = RunUsage(
            requests=spent.requests,
            input_tokens=int(spent.input_tokens),
            output_tokens=int(spent.output_tokens),
            cache_read_tokens=spent.cache_read_tokens,
            cache_write_tokens=spent.cache_write_tokens,
            cost=Decimal(str(spent.cost)) if is_priced else None,
        )
        return QueryResult("earlier-attempts", None, [], "", usage, spent.cache_read_tokens, spent.requests, None, 1)

    def _document(self, number: int, result: RunResult | None, failure: Failure | None) -> DocumentResult:
        if self._job.names is None or number == MERGE:
            return DocumentResult("", result, failure)
        name = self._job.names[number]
        return DocumentResult.of(name, result, failure) if result else DocumentResult(name, None, failure)

    def _width(self, result: RunResult | None) -> int | None:
        if self._is_serial or not (result and result.answers):
            return None
        return width_for(self._factory.settings, len(result.answers))

    def _recipe(self) -> Recipe:
        job = self._job
        if job.recipe not in self._recipes:
            message = f"The worker has no recipe {job.recipe!r}. It has {', '.join(map(repr, self._recipes))}."
            raise ForkReduceError(message, code="unknown_recipe")
        return partial(self._recipes[job.recipe], **job.arguments)

    def _merge_step(self) -> ReduceStep:
        prefix = self._factory.bare_prefix
        return merge_step(prefix.output_named(self._job.reduce or ""), self._job.reduce_instructions, prefix)


class _Counter:
    """A listener that adds up a document's progress."""

    def __init__(self, earlier: QueryResult | None) -> None:
        self._usage = UsageSummary.of([earlier] if earlier else [])
        self._answers = self._done = self._failed = 0

    def __call__(self, event: Event) -> None:
        if event.kind == "round_started":
            self._answers += len(event.query_ids)
        elif event.kind == "answer_ready":
            self._done += 1
            self._failed += event.answer.failure is not None
        elif event.kind == "call_finished":
            self._usage.add_result(event.call)

    @property
    def progress(self) -> RunProgress:
        return RunProgress(0, 0, self._answers, self._done, self._failed, self._usage.requests, self._usage.cost)


def _with_call(result: RunResult | None, call: QueryResult) -> RunResult:
    """The result, with one more call in its first round and in its usage."""
    if result is None or not result.rounds:
        return RunResult.of([RoundRecord(1, [call], [], None, None, [])])
    result.rounds[0].results.append(call)
    result.results.append(call)
    result.usage.add_result(call)
    return result


async def stored_documents(entries: RunEntries, job: Job, outputs: Sequence[Output]) -> list[DocumentResult]:
    """The result of each document of a corpus."""
    return [await stored_document(entries, number, name, outputs) for number, name in enumerate(job.names or ())]


async def stored_document(entries: RunEntries, number: int, name: str, outputs: Sequence[Output]) -> DocumentResult:
    """A document's result, or the reason why the store has none."""
    if stored := await entries.result(number):
        return document_from_data(stored["document"], outputs)
    message = "No worker could finish it. Start the run again: the replies that were paid for are in the store."
    return DocumentResult(name, None, await entries.stop() or permanent("worker_lost", message))

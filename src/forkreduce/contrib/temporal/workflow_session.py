"""A session inside a workflow: the usual parts, with activities for their I/O."""

from __future__ import annotations

import asyncio
import inspect
import itertools
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ActivityError

from ...core.events import CallFinished
from ...core.failures import Failure, FailureKind
from ...core.policy import Policy
from ...core.prefix import Prefix, digest
from ...core.query import Query, QueryResult
from ...core.reply import Reply
from ...core.saved_values import Json
from ...core.scope import current_scope, settle_all
from ...execution.executor import LocalExecutor
from ...execution.journal import Journal
from ...models.errors import REPLY_LOST
from ...models.replies import parse
from ...models.sender import Sender
from ...session.answering import Answering
from ...session.calls import Calls
from ...session.courier import Courier
from ...session.setup import Setup
from .activity_calls import Errands
from .heartbeat import call_seconds
from .leg_tape import Tape
from .lifetime import history_is_long
from .limit_borrowing import BorrowedSlots, Borrower
from .plain_data import dump_query, dump_reply, load_reply
from .signals import Post

T = TypeVar("T")

_QUERIES_A_TURN = 100
_MOST_STEPS = 6000
"""Replies from the store add little history. But only a later leg is given the time to save a large result."""
_FREE_LOSSES = 3
"""Times that a call may die with its worker before that uses up its retries."""


class RemoteSetup(Setup):
    def connect(self, errands: Errands, tape: Tape, post: Post) -> None:
        self.errands = errands
        self.tape = tape
        self.ledger = self.borrower = Borrower(self.policy, post)
        self.executor = LocalExecutor(self.policy, _slots=BorrowedSlots(self.policy, self.borrower))
        self.leg = Leg(tape)

    def courier(self, prefix: Prefix, sender: Sender) -> Courier:
        return _RemoteCourier(self, prefix, sender)

    def world(self, calls: Calls, policy: Policy) -> Answering:
        return _RemoteAnswering(self, calls, policy)


class Leg:
    """Once a history is long, new queries are held back, and those under way finish."""

    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self._must_end = False
        self.has_asked = False
        self.held_back = 0
        self.under_way = 0

    def end(self) -> None:
        self._must_end = True

    async def run(self, ask: Callable[[], Awaitable[T]]) -> T:
        scope = current_scope()
        if self.has_asked and (self._must_end or history_is_long() or len(self._tape.written) > _MOST_STEPS):
            self.held_back += 1
            await workflow.wait_condition(lambda: scope.stopped is not None)
            self.held_back -= 1
        self.under_way += 1
        try:
            return await ask()
        finally:
            self.under_way -= 1
            self.has_asked = True


class _RemoteJournal(Journal):
    def __init__(self, setup: RemoteSetup, prefix: Prefix, sender: Sender) -> None:
        assert setup.store is not None
        super().__init__(setup.store, prefix, sender.identity)
        self._errands = setup.errands

    def described(self, query: Query[Any]) -> Json:
        return {**dump_query(self._prefix, query), "key": self.key(query)}

    async def recall(self, query: Query[Any]) -> Reply | None:
        described = self.described(query)
        found = (await self._errands.chore(described["key"], "recall", described))["value"]
        return load_reply(found) if found else None

    async def record(self, query: Query[Any], reply: Reply) -> None:
        described = self.described(query)
        await self._errands.chore(described["key"], "record", described, dump_reply(reply))


class _RemoteCourier(Courier):
    def __init__(self, setup: RemoteSetup, prefix: Prefix, sender: Sender) -> None:
        self._remote = _RemoteJournal(setup, prefix, sender)
        super().__init__(sender, self._remote)
        self._setup = setup
        self._prefix = prefix
        self._losses: Counter[str] = Counter()

    async def send(self, query: Query[Any], on_first_token: Callable[[], None] | None) -> Reply:
        described, seconds = self._remote.described(query), call_seconds(self._setup.policy)
        try:
            return load_reply(await self._setup.errands.send(described, seconds, on_first_token))
        except ActivityError as error:
            return await self._salvaged(query) or Reply(failure=self._lost(described["key"], error))

    async def keep(self, query: Query[Any], reply: Reply) -> None:
        """The activity has."""

    async def _salvaged(self, query: Query[Any]) -> Reply | None:
        """The worker may have stored the reply before it died. One that is not valid may be an earlier run's."""
        stored = await self.recall(query)
        if stored and stored.response and not isinstance(parse(stored.response, query.output, self._prefix), Failure):
            return replace(stored, replayed=False)
        return None

    def _lost(self, key: str, error: ActivityError) -> Failure:
        self._losses[key] += 1
        detail: Json = {} if math.isfinite(self._setup.borrower.forfeit().cost) else {REPLY_LOST: True}
        if self._losses[key] <= _FREE_LOSSES:
            detail["retry_after"] = 0.001  # A wait that is asked for uses up no retry.
        message = f"The worker that made the call did not report back. {error.cause}"
        return Failure(FailureKind.TRANSPORT, message, True, "worker_lost", detail=detail)


class _RemoteAnswering(Answering):
    def __init__(self, setup: RemoteSetup, calls: Calls, policy: Policy) -> None:
        super().__init__(calls, setup.executor, policy, setup.pack)
        self._setup = setup
        self._recalled: set[str] = set()

    async def together(self, jobs: Iterable[Awaitable[T]]) -> list[T]:
        """A few at a time, so that no turn has thousands to start, to wake or to cancel."""
        waiting, enough = iter(jobs), max(_QUERIES_A_TURN, 2 * self.policy.concurrency)
        started: list[asyncio.Future[list[T]]] = []
        active = 0

        def has_room() -> bool:
            return active <= enough

        async def counted(job: Awaitable[T]) -> T:
            nonlocal active
            try:
                return await job
            finally:
                active -= 1

        while some := list(itertools.islice(waiting, _QUERIES_A_TURN)):
            try:
                if started:
                    await workflow.wait_condition(has_room)
                    await self._setup.errands.next_turn()
            except BaseException:  # The workflow is leaving this worker.
                for job in filter(inspect.iscoroutine, itertools.chain(some, waiting)):
                    job.close()
                raise
            active += len(some)
            started.append(asyncio.ensure_future(settle_all(map(counted, some))))
        return list(itertools.chain(*await settle_all(started)))

    async def ask(self, query: Query[Any]) -> QueryResult[Any]:
        key, ask = self._key("ask", query), super().ask
        if self._setup.tape.has(key):
            taped: QueryResult[Any] = self._from_tape(key, query)
            return taped
        return self._taped(key, await self._setup.leg.run(lambda: ask(query)))

    async def recall(self, query: Query[Any]) -> QueryResult[Any] | Query[Any]:
        """A later leg must form the same packs, though the store has their answers by then."""
        if self.pack == 1 or (key := self._key("recall", query)) in self._recalled:
            return await super().recall(query)
        tape = self._setup.tape
        self._recalled.add(key)
        if tape.has(key):
            return self._from_tape(key, query) or query
        found = await super().recall(query)
        if isinstance(found, QueryResult):
            return self._taped(key, found)
        tape.write(key, None)
        return found

    def _key(self, step: str, query: Query[Any]) -> str:
        return digest([step, self.prefix.hash, query.id, self.prefix.branch_texts(query)])

    def _taped(self, key: str, result: QueryResult[Any]) -> QueryResult[Any]:
        self._setup.tape.write(key, replace(result, query=None, messages=self.prefix.strip(result.messages)))
        return result

    def _from_tape(self, key: str, query: Query[Any]) -> Any:
        if (result := self._setup.tape.take(key)) is None:
            return None
        messages = self.prefix.restore(result.messages) if self.prefix.is_shared_by(query) else result.messages
        result = replace(result, query=query, messages=messages)
        current_scope().emit(CallFinished(result))
        return result

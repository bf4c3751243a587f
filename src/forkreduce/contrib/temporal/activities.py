"""The activities of a plan. A worker that has never seen the run builds its session from the store."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.service import RPCError

from ...core.errors import ForkReduceError
from ...core.failures import STOPS_RUN, permanent
from ...core.prefix import Prefix
from ...core.query import Query
from ...core.reply import Reply
from ...core.saved_values import Json
from ...execution.journal import Journal
from ...models.sender import Sender
from ...pipeline.plan import Plan
from ...session.courier import Courier
from ...session.setup import Setup
from . import parcels
from .activity_calls import CHORES, SEND
from .heartbeat import heartbeats
from .plain_data import dump_error, dump_reply, load_query, load_reply
from .recipe_host import Host
from .records import Job, Ref, fetch
from .remote_hooks import run_hook, wanted_calls
from .retry_hints import SharedPause
from .signals import MAIL, envelope

_DESKS_KEPT = 32
_DIFFERENT = "The workers differ in their model, its settings, the instructions or the outputs. Start them all alike."


class _NoCalls(Courier):
    async def recall(self, query: Query[Any]) -> Reply | None:
        wanted_calls.get([]).append(query)
        raise ForkReduceError("Only the workflow may ask the model.")

    async def send(self, query: Query[Any], on_first_token: Callable[[], None] | None) -> Any:
        return await self.recall(query)


class _Desk(Setup):
    """One document's plan, and the real I/O of each of its prefixes."""

    plan: Plan[Any, Any]
    parts: dict[str, tuple[Prefix, Journal, Sender]]

    def courier(self, prefix: Prefix, sender: Sender) -> Courier:
        assert self.store is not None
        self.parts[prefix.hash] = prefix, Journal(self.store, prefix, sender.identity), sender
        return _NoCalls(sender, None)

    def find(self, described: Json) -> tuple[Query[Any], Journal, Sender]:
        if described["prefix"] in self.parts:
            prefix, journal, sender = self.parts[described["prefix"]]
            if journal.key(query := load_query(prefix, described)) == described["key"]:
                return query, journal, sender
        raise ForkReduceError(_DIFFERENT, code="workers_differ")


class Activities:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._desks: dict[tuple[Ref, Ref | None], asyncio.Future[_Desk]] = {}

    @activity.defn(name=SEND)
    async def send(self, parcel: RawValue) -> RawValue:
        """One request. Its reply is in the store before Temporal hears of it."""
        with heartbeats():
            refs, (described, wants_first_token) = parcels.unwrap(parcel)
            desk = await self._desk(*refs)
            try:
                query, journal, sender = desk.find(described)
            except ForkReduceError as error:
                failure = permanent(error.code, error.message)
                failure.detail[STOPS_RUN] = True
                return parcels.wrap(dump_reply(Reply(failure=failure, replayed=True)))
            courier, pause = Courier(sender, journal), SharedPause(self._host.store, refs[0], desk.policy)
            await pause.wait()
            reply = await courier.send(query, _FirstToken() if wants_first_token else None)
            await pause.note(reply.failure)
            await courier.keep(query, reply)
            return parcels.wrap(dump_reply(reply), must_arrive=True)

    @activity.defn(name=CHORES)
    async def chores(self, parcel: RawValue) -> RawValue:
        with heartbeats():
            refs, chores = parcels.unwrap(parcel)
            return parcels.wrap(
                await asyncio.gather(*itertools.starmap(partial(_chore, await self._desk(*refs)), chores))
            )

    async def _desk(self, job: Ref, documents: Ref | None) -> _Desk:
        key = job, documents
        building = self._desks.pop(key, None)
        if building is None or (building.done() and (building.cancelled() or building.exception())):
            building = asyncio.ensure_future(self._build(job, documents))
        self._desks[key] = building
        if len(self._desks) > _DESKS_KEPT:
            del self._desks[next(iter(self._desks))]
        return await asyncio.shield(building)

    async def _build(self, job_ref: Ref, documents: Ref | None) -> _Desk:
        host = self._host
        job = await fetch(host.store, Job, job_ref)
        content = documents and await parcels.get(host.store, documents)

        def build() -> _Desk:
            desk = host.setup(_Desk, job)
            desk.parts = {}
            if content:
                desk.plan = host.plan(desk, job, content)
            else:
                desk.bare_session()
            return desk

        return await asyncio.to_thread(build)


async def _chore(desk: _Desk, kind: str, *arguments: Any) -> Json:
    try:
        if kind == "hook":
            return await run_hook(desk.plan, *arguments)
        if kind == "nothing":
            return {}
        query, journal, _ = desk.find(arguments[0])
        if kind == "record":
            await journal.record(query, load_reply(arguments[1]))
            return {}
        reply = await journal.recall(query)
        return {"value": reply and dump_reply(reply)}
    except Exception as error:
        return {"error": dump_error(error)}


class _FirstToken:
    """Tells the workflow, once, that the provider has cached the prefix."""

    def __init__(self) -> None:
        self._telling: asyncio.Future[None] | None = None

    def __call__(self) -> None:
        self._telling = self._telling or asyncio.ensure_future(self._tell())

    async def _tell(self) -> None:
        info = activity.info()
        handle = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
        with suppress(RPCError):  # The others then wait for the whole reply.
            await handle.signal(MAIL, envelope("", [["first_token", info.activity_id]]))

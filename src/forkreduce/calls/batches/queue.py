"""Gathering the requests of all prefixes into shared batches, within the provider's limits."""

from __future__ import annotations

import asyncio
import math
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from uuid import uuid4

from pydantic_ai.models import Model
from pydantic_ai.models.batch import BatchRequest, EncodedBatchRequest

from ...stores import MemoryStore, Store
from ...types.failures import STOPS_RUN, permanent
from ...types.policy import Policy
from ..scope import logger
from ..waiting import Waiters, now
from .arrivals import Arrivals
from .jobs import BatchError, JobRunner, QueueFullError
from .records import Job, JobRecords, Place

_MOST_BYTES = 50_000_000
"""Well below any provider's limit, since the SDKs hold several copies of a batch while they send it."""
_MOST_REQUESTS = 5000
_UPLOAD_SECONDS = 60.0
"""How long one upload keeps the next from being put together."""
_FIRST_NOTICE, _NOTICE_EVERY = 2.0, 600.0

_NO_STORE = "There is no store, so a batch cannot be picked up again. If this run stops, it is billed and lost."
_NO_ROOM = replace(
    permanent("batch_queue_full", "The provider's batch queue has no room for even one request. Run again later."),
    detail={STOPS_RUN: True},
)


@dataclass(eq=False)
class _Entry:
    request: BatchRequest
    key: str
    uses_cache: bool
    place: asyncio.Future[Place]


class BatchQueue:
    """The batches of one model and one store. Its tasks run only while some request waits for them."""

    def __init__(
        self, model: Model, store: Store | None, policy: Policy, arrivals: Arrivals, secrets: list[str]
    ) -> None:
        self.is_durable = store is not None
        self._model = model
        self._arrivals = arrivals
        self._records = JobRecords(MemoryStore() if store is None else store)
        self.runner = JobRunner(model, self._records, policy, secrets)
        self._unsent: deque[_Entry] = deque()
        self._jobs: dict[str, asyncio.Task[Job]] = {}
        self._delivered: Counter[str] = Counter()
        self._waiting = 0
        self._dispatcher: asyncio.Task[None] | None = None
        self._notices: asyncio.Task[None] | None = None
        self._has_submitted = False
        self._queued_bytes: dict[str, int] = {}
        self._room = math.inf
        """Bytes that the provider's queue is thought to hold. It halves whenever a batch is turned away."""
        self._room_freed = Waiters()

    async def place_of(self, key: str) -> Place | None:
        """Where the request with this key waits, if this run or an earlier one has submitted it."""
        if not self.is_durable:  # Without a store, a key does not tell one prefix from another.
            return None
        with self._arrivals.expected():
            return await self.runner.with_store(partial(self._records.place, key))

    async def run(self, request: BatchRequest, key: str, place: Place | None, uses_cache: bool) -> tuple[Job, Place]:
        """Submit the request unless it has a place already, and wait for its job to end."""
        self._waiting += 1
        self._notices = self._notices or asyncio.create_task(self._tell_of_waiting())
        try:
            while True:
                place = place or await self._enqueue(request, key, uses_cache)
                if place.token not in self._jobs:
                    self._jobs[place.token] = asyncio.create_task(self.runner.finish(place.token))
                try:
                    return await asyncio.shield(self._jobs[place.token]), place
                except QueueFullError:
                    place = None
        finally:
            self._waiting -= 1
            if not self._waiting:
                self._rest()

    async def forget(self, key: str, job: Job) -> None:
        """The reply is stored under its own key now. If this fails, the job's result is only read once more."""
        self._delivered[job.token] += 1
        with suppress(Exception), self._arrivals.expected():
            await self._records.put_place(key, None)
            if self._delivered[job.token] == job.size:
                del self._delivered[job.token]
                self._jobs.pop(job.token, None)
                await self._records.put_job(replace(job, results={}))

    def _rest(self) -> None:
        """Nobody waits any more. A batch that is under way goes on at the provider."""
        for task in filter(None, [self._dispatcher, self._notices, *self._jobs.values()]):
            task.cancel()
        self._dispatcher = self._notices = None
        self._jobs.clear()
        self._unsent.clear()
        self._queued_bytes.clear()

    async def _enqueue(self, request: BatchRequest, key: str, uses_cache: bool) -> Place:
        entry = _Entry(request, key, uses_cache, asyncio.get_running_loop().create_future())
        self._unsent.append(entry)
        if self._dispatcher is None or self._dispatcher.done():
            self._dispatcher = asyncio.create_task(self._dispatch())
        return await entry.place

    async def _dispatch(self) -> None:
        """Only one batch is encoded at a time, since each of its requests repeats a document."""
        while self._unsent:
            await self._arrivals.all_queued(self._unsent)
            if not (self.is_durable or self._has_submitted):
                logger.warning(_NO_STORE)
            self._has_submitted = True
            taken = await self._take()
            if taken:
                await asyncio.wait([self._start(taken)], timeout=_UPLOAD_SECONDS)
            elif self._unsent and self._queued_bytes:
                await self._room_freed.wait()

    async def _take(self) -> dict[_Entry, EncodedBatchRequest]:
        """As many of the unsent requests as can share one batch."""
        taken: dict[_Entry, EncodedBatchRequest] = {}
        others: list[_Entry] = []
        room = min(_MOST_BYTES, self._room - sum(self._queued_bytes.values()))
        while self._unsent and len(taken) < _MOST_REQUESTS:
            entry = self._unsent.popleft()
            encoded = await self._encode(entry)
            if encoded is None:
                continue
            if encoded.group != next(iter(taken.values()), encoded).group:
                others.append(entry)
                continue
            room -= self._model.batch_request_size(encoded)
            must_wait = taken or (self._queued_bytes and self._room < math.inf)
            if room < 0 and must_wait:
                others.append(entry)
                break
            taken[entry] = encoded
        self._unsent.extendleft(reversed(others))
        return {entry: encoded for entry, encoded in taken.items() if not entry.place.done()}

    async def _encode(self, entry: _Entry) -> EncodedBatchRequest | None:
        """None if nobody waits for it any more, or if it cannot be sent."""
        try:
            return None if entry.place.done() else await self._model.batch_encode(entry.request)
        except Exception as error:
            if not entry.place.done():
                entry.place.set_exception(BatchError(self.runner.failure_of(error)))
            return None

    def _start(self, taken: dict[_Entry, EncodedBatchRequest]) -> asyncio.Task[None]:
        """Start a job, and give the task that submits it."""
        job = Job(uuid4().hex, len(taken), next(iter(taken.values())).group, time.time())
        places, requests = {}, []
        for number, (entry, encoded) in enumerate(taken.items()):
            places[entry.key] = Place(job.token, job.request_id(number), entry.uses_cache)
            requests.append(replace(encoded, custom_id=job.request_id(number)))
            entry.place.set_result(places[entry.key])
        taken.clear()
        self._queued_bytes[job.token] = sum(map(self._model.batch_request_size, requests))
        submitting = asyncio.create_task(self.runner.submit(job, places, requests))
        self._jobs[job.token] = asyncio.create_task(self._follow(job, submitting))
        return submitting

    async def _follow(self, job: Job, submitting: asyncio.Task[None]) -> Job:
        try:
            await submitting
            return await self.runner.finish(job.token)
        except QueueFullError:
            if job.size == 1 and len(self._queued_bytes) == 1:
                raise BatchError(_NO_ROOM) from None
            self._room = min(self._room, sum(self._queued_bytes.values()) / 2)
            raise
        finally:
            self._queued_bytes.pop(job.token, None)
            self._room_freed.wake_all()

    async def _tell_of_waiting(self) -> None:
        started = now()
        await asyncio.sleep(_FIRST_NOTICE)
        while True:
            batches = sum(not task.done() for task in self._jobs.values())
            logger.warning(
                "Waiting for the provider's batches (open: %d, requests: %d, minutes so far: %d). It can take a day.%s",
                max(1, batches),
                self._waiting,
                (now() - started) // 60,
                " You can stop now: the same run picks them up." if self.is_durable else "",
            )
            await asyncio.sleep(_NOTICE_EVERY)

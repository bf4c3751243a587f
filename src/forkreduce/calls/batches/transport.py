"""The transport that sends a prefix's queries in batches."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from pydantic_ai.models import Model
from pydantic_ai.models.batch import BatchRequest, BatchResult

from ...types.estimate import Estimate
from ...types.failures import Failure, FailureKind, permanent
from ...types.policy import Policy, Price
from ...types.query import Query
from ..delivery import FLEX_TIMEOUT, Delivery
from ..errors import OVERLOADED, REPLY_LOST
from ..models import Settings, chosen_settings, members
from ..prefix import Prefix
from ..pricing import Pricer
from ..routes import Route
from ..transport import Instrument, LiveTransport, OnFirstToken, Reply, Sender
from ..warmup import LEAST_CACHED
from .arrivals import Arrivals
from .jobs import BatchError
from .providers import refusals_of
from .queue import BatchQueue
from .records import Job, Place
from .waves import Lane, Size, Waves

_HOUR = 3600
_TYPICAL = Price(input=1, output=5, cache_read=0.1, cache_write=1.25)
_NOT_RUN = Failure(
    FailureKind.TRANSPORT,
    "The batch expired or was cancelled before this request was run. It was not billed.",
    True,
    "batch_expired",
    detail={"status_code": 408},
)
_NOT_MADE = Failure(
    FailureKind.TRANSPORT, "The batch never reached the provider.", True, "transport", detail={OVERLOADED: True}
)


class BatchTransport:
    """Sends each query in the cheapest of three lanes: a plain batch, a batch that reads the cache, or a live call.

    It warms the cache by itself, and a request that waits in a batch takes no slot of the concurrency.
    """

    needs_gate = False

    def __init__(
        self,
        model: Model,
        prefix: Prefix,
        policy: Policy,
        settings: Settings,
        instrument: Instrument,
        queue: Callable[[], BatchQueue],
        arrivals: Arrivals,
        may_prime: bool,
    ) -> None:
        def lane(delivery: Delivery, own: Settings, uses_cache: bool) -> Lane:
            timeout = min(policy.timeout, FLEX_TIMEOUT)
            chosen = {**settings, **own}
            transport = LiveTransport(model, prefix, replace(policy, timeout=timeout), chosen, instrument, delivery)
            rates = transport.pricer
            if not rates.discounts_reads:
                rates = Pricer(model, _TYPICAL, chosen, delivery)
            return Lane(transport, rates, uses_cache, is_live=delivery == "live")

        route = Route(members(model)[0], chosen_settings(members(model)[0], model, settings))
        lanes = [lane("batch", {"cache": False}, uses_cache=False)]
        is_long = prefix.ratio.tokens_in(prefix.bytes) >= LEAST_CACHED
        if may_prime and is_long and route.cache_use == "read" and not route.is_cache_off:
            if route.caches_in_batches:
                is_short_lived = route.is_marked and route.cache_lifetime < _HOUR
                lanes.append(lane("batch", {"cache": "1h"} if is_short_lived else {}, uses_cache=True))
            lanes.append(lane("live", {}, uses_cache=True))
        self._model = model
        self._prefix = prefix
        self._queue = queue
        self._waves = Waves(prefix, lanes, arrivals)
        self._plain = lanes[0]
        self._primed = next((lane for lane in lanes if lane.uses_cache and not lane.is_live), self._plain)

        self.estimated_calls = 0
        """The calls of the latest estimate's first round. They decide whether its later calls find a cache."""

        plain = self._plain.transport
        self.identity = plain.identity
        self.identity_at = plain.identity_at
        self.pricer = plain.pricer
        self.context_window = plain.context_window
        self.max_tokens = plain.max_tokens
        self.longest_reply = plain.longest_reply
        self.model_count = plain.model_count
        self.may_cache = False  # The waves watch the hits, so no warning about them is wanted.
        self.cache_use = route.cache_use
        self.cache_lifetime = self._primed.transport.cache_lifetime
        self.caches_at_first_token = False
        self.meters_cache_reads = plain.meters_cache_reads

    async def sends_prefix_cheaply(self, key: str) -> bool:
        if any(lane.is_warm for lane in self._waves.lanes):
            return True
        try:
            return await self._queue().place_of(key) is not None
        except BatchError:
            return False

    @asynccontextmanager
    async def turn(self, query: Query, key: str) -> AsyncIterator[Sender]:
        queue, failure = self._queue(), None
        try:
            place = await queue.place_of(key)
        except BatchError as error:
            place, failure = None, error.failure
        async with AsyncExitStack() as stack:
            lane = self._plain
            if place and place.uses_cache:
                lane = self._primed
                stack.enter_context(self._waves.watching())
            elif not (place or failure) and self._prefix.is_shared_by(query) and len(self._waves.lanes) > 1:
                lane = await stack.enter_async_context(self._waves.turn())
            attempt = _Attempt(self._model, queue, self._waves, lane, key, place, failure)
            yield attempt
            if attempt.job:
                await queue.forget(key, attempt.job)

    def estimate(self, calls: int, size: Size, *, warm: bool) -> Estimate:
        """What so many calls would spend if the cache is hit. `warm` means that they follow the `estimated_calls`."""
        filled = [self._waves.cheapest(self.estimated_calls, size, [])] if warm and self.estimated_calls else []
        lane = self._waves.cheapest(calls, size, filled)
        readers = calls if lane in filled else calls - 1
        return Estimate(
            calls=calls,
            input_tokens=calls * (size.prefix + size.tail),
            cache_hit_tokens=readers * size.prefix if lane.uses_cache else 0,
            output_tokens=calls * size.reply,
            cost=lane.cost(lane.transport.pricer, calls, size, lane in filled),
            cost_without_cache=self._plain.cost(self.pricer, calls, size, False),
        )


class _Attempt:
    """The `Sender` of one request, in the lane that it was given."""

    def __init__(
        self,
        model: Model,
        queue: BatchQueue,
        waves: Waves,
        lane: Lane,
        key: str,
        place: Place | None,
        failure: Failure | None,
    ) -> None:
        self._model = model
        self._queue = queue
        self._waves = waves
        self._lane = lane
        self._key = key
        self._place = place
        self._failure = failure
        self.pricer = lane.transport.pricer
        self.is_paced = lane.is_live
        self.can_be_left = queue.is_durable and not lane.is_live
        self.job: Job | None = None
        """The job that answered it, once one has."""

    async def send(self, query: Query, on_first_token: OnFirstToken | None) -> Reply:
        if self._failure:
            return Reply(failure=self._failure)
        lane = self._lane
        was_warm = lane.is_warm
        reply = await (lane.transport.send(query, None) if lane.is_live else self._send_in_batch(query))
        # A batch that is picked up long after it was submitted says nothing of the cache as it is now.
        if not (self._place and reply.elapsed_ms > 1000 * lane.transport.cache_lifetime):
            self._waves.learn_from(lane, reply, was_warm=was_warm)
        return reply

    async def _send_in_batch(self, query: Query) -> Reply:
        request = self._lane.transport.batch_request(query)
        try:
            job, place = await self._queue.run(request, self._key, self._place, self._lane.uses_cache)
        except BatchError as error:
            return Reply(failure=error.failure)
        self.job = job
        result = (job.results or {}).get(place.request_id)
        if result and result.status in ("succeeded", "errored"):
            reply = self._decoded(result, request, query)
        else:
            reply = Reply(failure=_why_not_run(job))
        reply.elapsed_ms = (time.time() - job.submitted) * 1000
        return reply

    def _decoded(self, result: BatchResult, request: BatchRequest, query: Query) -> Reply:
        try:
            response = self._model.batch_decode(result, request)
        except Exception as error:
            failure = self._queue.runner.failure_of(error)
            failure.detail.pop(REPLY_LOST, None)  # A request that fails in a batch is not billed.
            return Reply(failure=failure)
        return Reply(self._lane.transport.billed(response, query))


def _why_not_run(job: Job) -> Failure:
    if job.handle is None:
        return _NOT_MADE
    if refusals := refusals_of(job.handle):
        return permanent("rejected", f"The provider refused the whole batch: {refusals[0].get('message')}")
    return _NOT_RUN

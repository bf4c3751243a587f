"""The life of one call: log, refuse or fail, look up the cache, bill, wait and reply."""

from __future__ import annotations

import asyncio
import inspect
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from types import ModuleType
from typing import TypeVar

from aiohttp import web
from pydantic_core import from_json

from .batches import Batch
from .billing import Bill, Prices, Timing, Usage
from .cache import PromptCache
from .exchange import DECODING, Json, Reply, Request, compact, keyword_reply
from .faults import Drop, Fault, Hang, Status
from .log import Record
from .refusals import refusal

T = TypeVar("T")
Hook = Callable[[Request], T | Awaitable[T]]


@dataclass(kw_only=True, eq=False)
class Provider:
    respond: Hook[Reply] = keyword_reply
    faults: Hook[Fault | None] | None = None
    prices: Prices = field(default_factory=Prices)
    timing: Timing = field(default_factory=Timing)
    time_scale: float = 0.0
    """Real seconds for each simulated one. The cache's time to live is not scaled."""
    window: int | None = None
    """The most input tokens that a request may hold."""
    max_in_flight: int | None = None
    """Calls beyond this many get a 429."""
    strict: bool = False
    """Refuse parameters that the provider does not know."""
    omit_usage: bool = False
    bytes_per_token: float | None = 4
    """For input. None counts in pieces, as a real tokenizer does."""
    reasoning_tokens: int = 0
    """Each reply spends so many first. They are billed as output, and count against `max_tokens`."""
    tokens_per_minute: int | None = None
    """Input beyond this gets a 429 with no Retry-After. `advance` moves its minute too."""
    cuts_prompt_to: int | None = None
    """Read, bill and report only so many input tokens, and say nothing of it."""
    cache_delay: float = 0.0
    """Real seconds from a response's start until its cache entry can be read."""
    log_chars: int = 4000
    """The log keeps this much of each text."""
    batch_delay: float = 1.0
    """Simulated seconds that a batch waits before it is run."""
    holds_batches: bool = False
    """No batch is run while this is set."""
    batch_hit_rate: float = 1.0
    """The share of a batch's requests that can read what an earlier batch wrote."""
    batch_queue_tokens: int | None = None
    """OpenAI fails a batch that would put more input tokens than this in its queue."""
    create_faults: list[Fault | None] = field(default_factory=list)
    """What becomes of the next calls that create a batch. `Drop(midway=True)` creates it, and loses the reply."""
    flex_delay: float = 0.0
    """Simulated seconds that a flex request waits first."""
    flex_refusals: list[int] = field(default_factory=list)
    """The statuses, 429 or 503, with which the next flex requests are turned away."""
    sells_flex: bool = True
    """If not, a flex request is served and billed as a standard one."""

    def __post_init__(self) -> None:
        self.in_flight = 0
        self.errors: list[Exception] = []
        self.reset()

    def reset(self) -> None:
        """Forget the log, the bill and the cache."""
        self.requests: list[Record] = []
        self.bill = Bill()
        self.peak_in_flight = 0
        self.batches: list[Batch] = []
        self.files: dict[str, bytes] = {}
        self._cache = PromptCache()
        self._batch_cache = PromptCache()
        self._dice = random.Random(0)
        self._last_minute: list[tuple[float, int]] = []

    def advance(self, seconds: float) -> None:
        """Age the cache."""
        self._cache.advance(seconds)
        self._batch_cache.advance(seconds)

    def parsed(self, api: ModuleType, body: Json) -> Request:
        request: Request = api.parse(body)
        request.bytes_per_token = self.bytes_per_token
        if self.sells_flex and request.api != "messages" and body.get("service_tier") == "flex":
            request.tier = "flex"
        return request

    async def run_batch(
        self, api: ModuleType, requests: dict[str, Request], batch: str
    ) -> dict[str, Json | Status | None]:
        """Each request's reply or error, or None where it expired. They read only what earlier batches wrote."""
        outcomes: dict[str, Json | Status | None] = {}
        written: dict[int, int] = {}
        for name, request in requests.items():
            request.number, request.tier = len(self.requests), "batch"
            record = Record.of(request, self.log_chars)
            record.batch = batch
            self.requests.append(record)
            try:
                fault = await _called(self.faults, request) if self.faults else None
                record.fault = fault or refusal(request, self.window, self.strict)
                if record.fault:
                    outcomes[name] = record.fault if isinstance(record.fault, Status) else None
                    continue
                cache = self._batch_cache if self._dice.random() < self.batch_hit_rate else PromptCache()
                lookup = cache.look_up(request)
                reply, usage = await self._answer(request, lookup.usage, record)
                written |= lookup.entries
                outcomes[name], record.status = api.whole(request, reply, usage), 200
            except Exception as error:
                self.errors.append(error)
                outcomes[name] = Status(500, f"The simulator or one of its hooks raised {error!r}")
            finally:
                record.ended = time.monotonic()
        self._batch_cache.store(written)
        return outcomes

    async def handle(self, api: ModuleType, http: web.Request) -> web.StreamResponse:
        try:
            # `http.read()` would keep the body for as long as the connection stays open.
            request = self.parsed(api, from_json(await http.content.read()))
            request.number = len(self.requests)
            record = Record.of(request, self.log_chars)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return _error(api, Status(400, f"Malformed request: {error!r}"))
        self.requests.append(record)
        try:
            response = await self._admit(api, http, request, record)
        except ConnectionError:
            return _drop(http)
        except Exception as error:
            self.errors.append(error)
            response = _error(api, Status(500, f"The simulator or one of its hooks raised {error!r}"))
        finally:
            record.ended = time.monotonic()
        if not isinstance(record.fault, Drop):
            record.status = response.status
        return response

    async def _admit(self, api: ModuleType, http: web.Request, request: Request, record: Record) -> web.StreamResponse:
        if self.max_in_flight is not None and self.in_flight >= self.max_in_flight:
            record.fault = Status(429, "Too many concurrent requests.")
            return _error(api, record.fault)
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            fault = await _called(self.faults, request) if self.faults else None
            if request.tier == "flex" and self.flex_refusals and not fault:
                fault = Status(self.flex_refusals.pop(0), "Resource unavailable.", code="resource_unavailable")
            record.fault = fault or refusal(request, self.window, self.strict) or self._over_rate_limit(request)
            match record.fault:
                case Status():
                    return _error(api, record.fault)
                case Hang():
                    await asyncio.Event().wait()
                case Drop(midway=False):
                    return _drop(http)
            return await self._serve(api, http, request, record)
        finally:
            self.in_flight -= 1

    def _over_rate_limit(self, request: Request) -> Status | None:
        if self.tokens_per_minute is None:
            return None
        limit, tokens, now = self.tokens_per_minute, sum(request.sizes), self._cache.now()
        if tokens > limit:
            return Status(429, f"Request too large on tokens per min (TPM): Limit {limit}, Requested {tokens}.")
        self._last_minute = [(moment, used) for moment, used in self._last_minute if moment > now - 60]
        if tokens + sum(used for _, used in self._last_minute) > limit:
            return Status(429, "Rate limit reached on tokens per min (TPM).")
        self._last_minute.append((now, tokens))
        return None

    async def _answer(self, request: Request, usage: Usage, record: Record) -> tuple[Reply, Usage]:
        """Make the reply, and bill it."""
        reasoning = min(self.reasoning_tokens, request.max_tokens or self.reasoning_tokens)
        reply = (await _called(self.respond, request)).within(request.max_tokens and request.max_tokens - reasoning)
        if self.cuts_prompt_to and usage.input_tokens > self.cuts_prompt_to:
            usage = Usage(self.cuts_prompt_to)
        usage.output_tokens = reply.tokens + reasoning
        record.usage = usage
        record.cost = self.prices.cost(usage) / (1 if request.tier == "default" else 2)
        self.bill.add(usage, record.cost)
        return reply, usage

    async def _serve(self, api: ModuleType, http: web.Request, request: Request, record: Record) -> web.StreamResponse:
        queued = self.flex_delay * self.time_scale if request.tier == "flex" else 0.0
        await _until(record.started + queued)
        cache = self._cache
        lookup = cache.look_up(request)
        reply, usage = await self._answer(request, lookup.usage, record)
        reported = None if self.omit_usage else usage

        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        events = list(api.events(request, reply, reported)) if request.stream else []
        pause = next((at for at, event in enumerate(events) if event is DECODING), api.OPENING)
        if request.stream:
            await stream.prepare(http)
            await stream.write(_encoded(events[: api.OPENING]))
        first_token = record.started + queued + self.timing.to_first_token(usage) * self.time_scale
        await _until(first_token)
        if self.cache_delay:
            asyncio.get_running_loop().call_later(self.cache_delay, cache.store, lookup.entries)
        else:
            cache.store(lookup.entries)
        record.first_token = time.monotonic()
        if request.stream:
            await stream.write(_encoded(events[api.OPENING : pause]))
        if record.fault:
            return _drop(http)
        await _until(first_token + self.timing.to_decode(usage) * self.time_scale)
        if not request.stream:
            return web.json_response(api.whole(request, reply, reported))
        record.status = stream.status  # The client may read the log as soon as it has the reply.
        await stream.write_eof(_encoded(events[pause:]) + (b"data: [DONE]\n\n" if request.api == "chat" else b""))
        return stream


async def _called(hook: Hook[T], request: Request) -> T:
    result = hook(request)
    return await result if inspect.isawaitable(result) else result


async def _until(moment: float) -> None:
    """Waiting for a moment, not a span, hides the simulator's own work inside the simulated time."""
    if (delay := moment - time.monotonic()) > 0:
        await asyncio.sleep(delay)


def _encoded(events: Iterable[Json]) -> bytes:
    return "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {compact(event)}\n\n"
        for event in events
        if event is not DECODING
    ).encode()


def _error(api: ModuleType, fault: Status) -> web.Response:
    body = api.error(fault) if isinstance(fault.body, str) else fault.body
    return web.json_response(body, status=fault.status, headers=fault.headers)


def _drop(http: web.Request) -> web.Response:
    if http.transport:
        http.transport.close()
    return web.Response()

"""Choosing how the requests on one prefix travel, so that a batch never costs more than cached live calls.

Requests in one batch do not read each other's cache entries. So one request goes first and writes the entry, and the
others follow in growing waves. Before each wave, the hits so far decide which lane is the cheapest for what is left.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from ..prefix import Prefix
from ..pricing import Pricer, cache_hits
from ..scope import logger
from ..transport import LiveTransport, Reply
from ..waiting import Waiters, now
from .arrivals import Arrivals

_FIRST_WAVE = 4
_WAVE_GROWTH = 3
_FAILED_PRIMERS = 2
_USUAL_TAIL, _USUAL_REPLY = 100, 150


@dataclass(frozen=True)
class Size:
    """The tokens of one call."""

    prefix: int
    tail: int
    reply: int


@dataclass(eq=False)
class Lane:
    """One way to send a request, and how its cache has behaved."""

    transport: LiveTransport
    rates: Pricer
    """The prices to choose by. They are typical ones where the model's own say nothing of its cache."""
    uses_cache: bool
    is_live: bool = False
    warm_until: float = -math.inf
    tried: int = 0
    hits: int = 0
    failed_primers: int = 0

    @property
    def is_warm(self) -> bool:
        return now() < self.warm_until

    def cost(self, pricer: Pricer, calls: int, size: Size, is_warm: bool) -> float | None:
        """What so many calls are expected to cost here. Every miss pays for a write."""
        cached = size.prefix if self.uses_cache else 0
        writing = pricer.of_tokens(size.prefix + size.tail, size.reply, written=cached)
        reading = pricer.of_tokens(size.prefix + size.tail, size.reply, read=cached)
        if writing is None or reading is None:
            return None
        hit_rate = self.hits / self.tried if self.tried else 1.0
        readers = hit_rate * (calls if is_warm else calls - 1)
        return readers * reading + (calls - readers) * writing

    def wave_size(self, waiting: int) -> int:
        if self.uses_cache and not self.is_warm:
            return 1
        if self.uses_cache and not self.is_live:
            return max(_FIRST_WAVE, _WAVE_GROWTH * self.tried)
        return waiting


class Waves:
    """Gives each request on a prefix its lane. The first lane is the plain batch, which wins a tie."""

    def __init__(self, prefix: Prefix, lanes: Sequence[Lane], arrivals: Arrivals) -> None:
        self._prefix = prefix
        self.lanes = list(lanes)
        self._arrivals = arrivals
        self._waiting: list[asyncio.Future[Lane]] = []
        self._watched: set[object] = set()
        """The requests whose replies the next wave waits for."""
        self._wave_ended = Waiters()
        self._driver: asyncio.Task[None] | None = None
        self._reply_tokens = _USUAL_REPLY
        self._has_gone_live = False

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[Lane]:
        """Wait for a wave. The next one waits for the block to end, if it can learn from it."""
        turn: asyncio.Future[Lane] = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._arrivals.note()
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._release_waves())
        try:
            yield await turn
        finally:
            self._unwatch(turn)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Hold the next wave back for a request that an earlier run submitted."""
        request = object()
        self._watched.add(request)
        try:
            yield
        finally:
            self._unwatch(request)

    def _unwatch(self, request: object) -> None:
        self._watched.discard(request)
        if not self._watched:
            self._wave_ended.wake_all()

    async def _release_waves(self) -> None:
        while self._waiting:
            while self._watched:
                await self._wave_ended.wait()
            await self._arrivals.settled()
            self._waiting = [turn for turn in self._waiting if not turn.done()]
            if self._waiting and not self._watched:
                self._release_wave()

    def _release_wave(self) -> None:
        calls = len(self._waiting)
        size = Size(self._prefix.ratio.tokens_in(self._prefix.bytes), _USUAL_TAIL, self._reply_tokens)
        lane = self.cheapest(calls, size, [lane for lane in self.lanes if lane.is_warm])
        if lane.is_live and not self._has_gone_live:
            self._has_gone_live = True
            logger.warning("The batches read too little from the cache, so %d requests go live, for less.", calls)
        count = lane.wave_size(calls)
        wave, self._waiting = self._waiting[:count], self._waiting[count:]
        for turn in wave:
            turn.set_result(lane)
        if lane.uses_cache and not (lane.is_live and lane.is_warm):
            self._watched.update(wave)

    def cheapest(self, calls: int, size: Size, warm: Sequence[Lane]) -> Lane:
        """The lane for so many calls, given the lanes whose cache holds the prefix."""
        usable = [lane for lane in self.lanes if lane.failed_primers < _FAILED_PRIMERS]
        return min(usable, key=lambda lane: round(lane.cost(lane.rates, calls, size, lane in warm) or 0, 9))

    def learn_from(self, lane: Lane, reply: Reply, *, was_warm: bool) -> None:
        """Note what a request's reply says of its lane."""
        if reply.response is None:
            if lane.uses_cache and not (was_warm or lane.is_live):
                lane.failed_primers += 1
            return
        usage = reply.response.usage
        self._reply_tokens = usage.output_tokens
        if not lane.uses_cache:
            return
        lane.warm_until = now() + lane.transport.cache_lifetime
        # The tools and instructions alone may be read, since other documents share them.
        is_hit = 2 * cache_hits(usage) > min(usage.input_tokens, self._prefix.ratio.tokens_in(self._prefix.bytes))
        if was_warm or is_hit:
            lane.tried += 1
            lane.hits += is_hit

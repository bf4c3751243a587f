"""When the calls on one prefix may go, by what their first tokens and their replies show of the provider's cache."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from pydantic_ai.usage import RequestUsage

from .forecast import Forecast
from .prefix import Prefix
from .pricing import cache_hits
from .scope import PendingQuery
from .settings import CallSettings
from .transport import OnFirstToken, Transport
from .tuning import Trials
from .warmup import CacheWatch, WarmupGate


class Warming:
    """Works the warm-up gate and the trials of one prefix, and tells the limits whether its cache is hit."""

    def __init__(self, prefix: Prefix, transport: Transport, settings: CallSettings, forecast: Forecast) -> None:
        self._prefix = prefix
        self._transport = transport
        self._settings = settings
        self._habits = settings.habits
        self._forecast = forecast
        self._watch = CacheWatch(warmed=bool(settings.warmup), wanted=transport.may_cache)
        self.gate = WarmupGate() if settings.warmup and transport.needs_gate else None
        self._trials = None
        if prefix.documents.documents and transport.needs_gate and (settings.widens or settings.warmup == "auto"):
            self._trials = Trials(stays_narrow=settings.widens)
        self._shows_cache_early = bool(self._trials) and self._habits.is_prompt and transport.caches_at_first_token
        self._opens_early = settings.warmup == "first_token" and transport.caches_at_first_token
        self._opens_early |= settings.warmup == "auto" and self._shows_cache_early
        self.waits_for_first_reply = bool(settings.warmup) and not self._opens_early

    @asynccontextmanager
    async def turn(self, pending: PendingQuery) -> AsyncIterator[None]:
        """Wait until the query may go. One that goes first gets `warms_cache`."""
        gate, trials = self.gate, self._trials
        pending.warms_cache = bool(gate and await gate.enter())
        try:
            if trials:
                await trials.enter(is_first=pending.warms_cache)
            try:
                yield
            finally:
                if trials:
                    trials.leave()
        finally:
            if gate and pending.warms_cache:
                gate.hand_over()

    def gate_held_by(self, pending: PendingQuery) -> WarmupGate | None:
        """The gate, if the other calls are waiting for this one."""
        return self.gate if pending.warms_cache and self.gate and not self.gate.is_open else None

    def on_first_token(self, held: WarmupGate | None) -> OnFirstToken | None:
        """A call is streamed only if others wait for what its start shows."""
        if held:
            return partial(self._open_early, held) if self._opens_early else None
        if self._trials and not self._trials.has_hit and self._shows_cache_early:
            return self._note_early_hit
        return None

    def learn_from(self, usage: RequestUsage, started: float, *, is_first: bool) -> None:
        """Take in a reply, whose request was sent at `started`."""
        self._note_cache(usage, is_first=is_first)
        if self.gate:
            self.gate.learn_from(usage, started, self._transport.cache_lifetime)
        self._forecast.learn_from(usage)
        self._watch.observe(usage, self._prefix.ratio.tokens_in(self._prefix.bytes))

    def _open_early(self, gate: WarmupGate, usage: RequestUsage) -> None:
        self._note_early_hit(usage)
        if self._trials and self._settings.warmup == "auto" and not self._trials.has_hit:
            # A write of the instructions alone means that the documents' marker was lost on the way.
            is_written = 2 * (usage.cache_write_tokens + cache_hits(usage)) > self._prefix_tokens(usage)
            if self._habits.was_late or not is_written:
                return
            self._trials.begin()
        gate.open()

    def _note_early_hit(self, usage: RequestUsage) -> None:
        """A miss is left for the reply to report, so that it counts once."""
        # The calls that this releases claim their share of the budget and the rate limit before any reply has come.
        if self._shows_cache_early and usage.input_tokens:
            self._forecast.learn_from_prompt(usage)
        if self._habits.news_in(usage, self._prefix_tokens(usage)) != "miss":
            self._note_cache(usage, is_first=False)

    def _note_cache(self, usage: RequestUsage, *, is_first: bool) -> None:
        """Tell the trials and the limits what a call found in the cache. The first call is expected to miss."""
        trials, habits = self._trials, self._habits
        news = habits.news_in(usage, self._prefix_tokens(usage))
        if trials is None or news is None:
            return
        if news == "miss" and is_first:
            if habits.was_late and usage.cache_write_tokens:
                trials.begin(is_late=True)
            return
        if news != "miss":
            trials.note_hit()
        elif trials.has_begun:
            habits.was_late = True
        if not habits.is_own_server:
            for limits in self._settings.limits:
                limits.note_cache(news)

    def _prefix_tokens(self, usage: RequestUsage) -> int:
        return min(usage.input_tokens, self._prefix.ratio.tokens_in(self._prefix.bytes))

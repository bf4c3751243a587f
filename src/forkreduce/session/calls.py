"""One attempt: the budget, the request, and the result that it makes."""

from __future__ import annotations

from dataclasses import replace
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_ai.usage import RequestUsage, RunUsage

from ..core.events import CallFinished
from ..core.failures import STOPS_RUN, Failure, permanent
from ..core.prefix import Prefix
from ..core.query import Query, QueryResult
from ..core.reply import Reply
from ..core.scope import Ticket, current_scope, current_ticket
from ..core.text import estimate_tokens
from ..core.transcripts import closed
from ..execution.budget import Amount, Ledger
from ..execution.waiting import now
from ..execution.warmup import Gate
from ..models.choice import caches_on_completion
from ..models.errors import REPLY_LOST
from ..models.pricing import cache_hits
from ..models.replies import parse
from ..models.sender import Sender
from .advice import CacheWatch
from .courier import Courier
from .forecast import Forecast

Warmup = bool | Literal["first_token"]

_CANCELLED = replace(
    permanent("cancelled", "The request was cancelled before its reply came."), detail={REPLY_LOST: True}
)


class Calls:
    def __init__(
        self, prefix: Prefix, sender: Sender, courier: Courier, ledger: Ledger, warmup: Warmup, rank: int
    ) -> None:
        self.prefix = prefix
        self.sender = sender
        self.courier = courier
        self.ledger = ledger
        self.rank = rank
        """Where sessions share an executor, those with a lower rank go first."""
        self.gate = Gate() if warmup else None
        self._opens_early = warmup == "first_token" and not caches_on_completion(sender.model)
        self.waits_for_first_reply = bool(warmup) and not self._opens_early
        self._cache_watch = CacheWatch(warmed=bool(warmup), wanted=sender.may_cache)
        self.forecast = Forecast(prefix, sender)
        self._has_replied = False

    async def room_in_budget(self) -> None:
        await self.ledger.room(output_is_capped=bool(self.sender.max_tokens))

    async def attempt(self, query: Query[Any]) -> QueryResult[Any]:
        scope, ticket = current_scope(), current_ticket.get()
        priced = self.ledger.budget.max_cost is not None
        bound = self.forecast.upper_bound(query, priced=priced) if self.ledger.needs_bounds else Amount()
        refusal = scope.stopped or await self.ledger.reserve(bound, output_is_capped=bool(self.sender.max_tokens))
        if refusal:
            result = self.unsent(query, refusal)
        elif scope.stopped:
            self.ledger.settle(bound, Amount(), was_sent=False)
            result = self.unsent(query, scope.stopped)
        else:
            result = await self._send(query, bound, ticket)
        if result.failure and not scope.stopped:
            self._stop_if_fatal(query, result.failure)
        return result

    async def _send(self, query: Query[Any], bound: Amount, ticket: Ticket | None) -> QueryResult[Any]:
        reply = Reply(failure=_CANCELLED)
        warming = _Warming(self.gate) if ticket and ticket.leads_warmup and self.gate else None
        if ticket:
            ticket.sending = True
        try:
            reply = await self.courier.send(query, warming.release if warming and self._opens_early else None)
            await self.courier.keep(query, reply)
        finally:
            result = self.result_of(query, reply)
            usage = result.usage
            spent = Amount(usage.input_tokens, usage.output_tokens, float(usage.cost or 0))
            self.ledger.settle(bound, spent, was_sent=not reply.replayed)
            self.ledger.count_fallbacks(max(0, usage.requests - 1))
            if reply.failure and reply.failure.detail.get(REPLY_LOST) and self.ledger.budget.max_cost is not None:
                self.ledger.allow_for_lost_reply(self.forecast.likely_cost(query))
            if reply.response and not reply.replayed and self.prefix.is_shared_by(query):
                self._learn_from(reply.response.usage, result, warming)
            if ticket:
                ticket.sending = False
                ticket.attempts.append(result)
            current_scope().emit(CallFinished(result))
        return result

    def _learn_from(self, usage: RequestUsage, result: QueryResult[Any], warming: _Warming | None) -> None:
        if warming and warming.was_cold:
            warming.release()
            result.warmup_ms, result.warmup_cost = warming.milliseconds, float(usage.cost or 0)
        if self.gate:
            self.gate.open()
        self.forecast.learn_from(usage)
        self._cache_watch.observe(usage, estimate_tokens(self.prefix.bytes))

    def result_of(self, query: Query[Any], reply: Reply) -> QueryResult[Any]:
        response, sent = reply.response, not reply.replayed
        parsed: BaseModel | Failure | None = parse(response, query.output, self.prefix) if response else reply.failure
        self._has_replied |= bool(response) and self.prefix.is_shared_by(query)
        usage = RunUsage(requests=int(sent))
        if response and sent:
            usage.incr(response.usage)
            usage.requests = 1 + len(response.failed_attempts or ())
        usage.cost = response.usage.cost if response and sent else Decimal(0)
        return QueryResult(
            query_id=query.id or "",
            output=parsed if isinstance(parsed, BaseModel) else None,
            messages=[*self.prefix.transcript(query), *(closed(response) if response else ())],
            prefix_hash=self.prefix.hash,
            usage=usage,
            cache_hit_tokens=cache_hits(response.usage) if response and sent else 0,
            attempts=int(sent),
            failure=replace(parsed, query_id=query.id, attempts=int(sent)) if isinstance(parsed, Failure) else None,
            round=query.round,
            elapsed_ms=reply.elapsed_ms,
            replayed=reply.replayed,
            query=query,
        )

    def unsent(self, query: Query[Any], cause: Failure) -> QueryResult[Any]:
        return replace(self.result_of(query, Reply(failure=cause, replayed=True)), replayed=False)

    def _stop_if_fatal(self, query: Query[Any], failure: Failure) -> None:
        scope = current_scope()
        # Once other calls have been answered, a 403 is a guardrail's view of this one query.
        is_guardrail = failure.code == "http_403" and self._has_replied
        if failure.detail.get(STOPS_RUN) and not is_guardrail:
            scope.root.stop(failure)
        elif failure.code == "context_overflow" and self._prefix_overflows(query, failure):
            scope.stop(failure)

    def _prefix_overflows(self, query: Query[Any], failure: Failure) -> bool:
        """Whether the prefix is too long, and not just this query's own text."""
        if self._has_replied or not self.prefix.is_shared_by(query):
            return False
        own_bytes = self.prefix.branch_bytes(query)
        if failure.detail.get("reported_tokens", 0) - own_bytes > failure.detail.get("limit", float("inf")):
            return True
        return estimate_tokens(own_bytes) <= max(200, estimate_tokens(self.prefix.bytes) // 20)


class _Warming:
    """Times the call that others wait for."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._started = now()
        self.was_cold = not gate.is_open
        self.milliseconds = 0.0

    def release(self) -> None:
        if not self._gate.is_open:
            self.milliseconds = (now() - self._started) * 1000
            self._gate.open()

"""The rule for when a call may start. It has no clock and does no I/O, so it serves in memory and in a store alike."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from pydantic import ConfigDict, with_config
from typing_extensions import TypeVar

from ..results.values import adapter
from ..stores import AtomicStore, Store
from ..types.estimate import dollars
from ..types.policy import USUAL_WIDTH, WIDEST, Budget, BudgetReport, Policy, most_calls

T = TypeVar("T")

_MINUTE = 60.0
_TURN_SECONDS = 0.5
"""How long a free slot is kept for a process that asked for one, and has not asked again."""

CacheNews = Literal["sure_hit", "hit", "miss"]
"""What a call found in the cache. A hit is sure on a route where the calls after it are known to hit as well."""


@dataclass(frozen=True)
class Spend:
    """What calls have used, or the most that one can use."""

    requests: int = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cost: float = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: Spend) -> Spend:
        return Spend(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cost + other.cost,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )


@dataclass(frozen=True)
class Hold:
    """A call's claim on the limits, from its admission until its outcome is known."""

    id: str
    bound: Spend
    """The most that it can spend."""
    is_paced: bool
    """Concurrency, rates and pauses apply to it. If not, only the budget does."""
    rate_tokens: int = 0
    """What it is expected to count against `tokens_per_minute`."""
    owner: str = ""
    """On Temporal, the document that it is for."""
    lacks_max_tokens: bool = False
    """Its bound rests on the longest reply that the model can give."""
    approved_at: int = -1
    """The budget policy let it pass when so many requests had been made."""
    expires: float = math.inf
    """When it counts as lost, if no outcome has come."""
    has_documents: bool = True
    """A call without them has no cache to miss."""


@dataclass(frozen=True)
class Outcome:
    """What came of a hold. With only an id, it says that nothing was sent."""

    id: str
    spent: Spend = Spend()
    is_lost: bool = False
    """The reply never came, and may have been billed."""
    lost_cost: float = 0.0
    """Dollars to allow for such a reply where its hold has no bound."""
    rate_tokens: int = 0
    got_reply: bool = False
    was_throttled: bool = False
    pause: float = 0.0
    """Seconds for which no paced call may start."""
    cache: CacheNews | None = None


@dataclass
class Decision:
    """How many of the waiting calls may start, in order, and why the next may not."""

    admitted: int = 0
    refusal: BudgetReport | None = None
    retry_in: float | None = None
    """Seconds until a pause or a rate limit lets it go. None if it waits for another call to end."""
    waits_for_budget: bool = False


@with_config(ConfigDict(ser_json_inf_nan="constants"))
@dataclass
class Ledger:
    """All that the limits know: what is spent, what is in flight, and how fast the provider takes calls.

    A call starts only if the most that those in flight can spend leaves the total under every limit of the budget.
    So at most one call passes a limit, and a distant limit costs no concurrency.
    """

    spent: Spend = Spend()
    lost_cost: float = 0.0
    holds: dict[str, Hold] = field(default_factory=dict)
    last_minute: dict[str, tuple[float, int]] = field(default_factory=dict)
    """When each recent call started, and its tokens. It is kept only under a rate limit."""
    paused_until: float = -math.inf
    window: float = math.inf
    """How many calls the provider is thought to take at once. It shrinks at a throttle, and regrows."""
    replies_since_throttle: int = 0
    cache_window: int = USUAL_WIDTH
    """With `concurrency="auto"`, how many calls at once the cache is thought to serve."""
    has_hit: bool = False
    has_missed: bool = False
    by_owner: dict[str, Spend] = field(default_factory=dict)
    next_turn: tuple[str, float] = ("", -math.inf)
    """The process that gets the next free slot, and until when. Without it, a busy process would keep them all."""

    def admit(self, policy: Policy, waiting: Sequence[Hold], now: float, process: str = "") -> Decision:
        """Start as many of the waiting calls as the limits allow, in order."""
        for hold in list(self.holds.values()):
            if hold.expires <= now:
                self.forfeit(hold)
        for number, hold in enumerate(waiting):
            # It is there already if a store took an update and failed to say so.
            if hold.id in self.holds:
                continue
            if hold.is_paced and not self._take_slot(policy, hold, now, process, may_queue=number == 0):
                return Decision(number)
            if obstacle := self._obstacle(policy, hold, now):
                return replace(obstacle, admitted=number)
            self.holds[hold.id] = hold
            if hold.is_paced and (policy.requests_per_minute or policy.tokens_per_minute):
                self.last_minute[hold.id] = now, hold.rate_tokens
        return Decision(len(waiting))

    def settle(self, policy: Policy, outcome: Outcome, now: float) -> None:
        """Replace a hold with what was really spent, and learn from how the provider took the call."""
        if outcome.pause:
            self.paused_until = max(self.paused_until, now + outcome.pause)
        if outcome.cache:
            self._adapt_cache_window(outcome.cache)
        hold = self.holds.pop(outcome.id, None)
        if hold is None:
            return
        self.spent += outcome.spent
        if outcome.is_lost:
            self._charge_bound(hold)
            self.lost_cost += outcome.lost_cost
        self._note(hold.owner, outcome.spent)
        if hold.id in self.last_minute and outcome.spent.requests:
            started, _ = self.last_minute[hold.id]
            self.last_minute[hold.id] = started, outcome.rate_tokens
        else:
            self.last_minute.pop(hold.id, None)
        if hold.is_paced:
            self._adapt_window(policy, outcome)

    def forfeit(self, hold: Hold) -> None:
        """Give up a hold whose outcome will never come."""
        del self.holds[hold.id]
        self.spent += Spend(requests=1)
        self._charge_bound(hold)
        self._note(hold.owner, Spend(requests=1))

    def _charge_bound(self, hold: Hold) -> None:
        """Nobody knows what the call spent, so the budget counts the most that it can have."""
        bound = hold.bound
        self.spent += Spend(0, _finite(bound.input_tokens), _finite(bound.output_tokens))
        self.lost_cost += _finite(bound.cost)

    def reclaim(self, owner: str, *, forget: bool = False) -> Spend:
        """Count the owner's calls in flight as lost, since its worker is gone, and give all that it has spent."""
        for hold in list(self.holds.values()):
            if hold.owner == owner:
                self.forfeit(hold)
        spent = self.by_owner.get(owner, Spend())
        if forget:
            self.by_owner.pop(owner, None)
        return spent

    def usage(self, budget: Budget, extra: Spend | None = None) -> dict[str, tuple[float, float]]:
        """For each limit of the budget, by name: how much is used, and the limit."""
        total = self.spent + extra if extra else self.spent
        return budget.usage(total.requests, total.input_tokens, total.output_tokens, total.cost + self.lost_cost)

    def width(self, policy: Policy) -> int:
        """How many calls on documents may be in flight now."""
        ceiling = self.cache_window if policy.concurrency == "auto" else policy.concurrency
        return int(min(self.window, ceiling))

    def _obstacle(self, policy: Policy, hold: Hold, now: float) -> Decision | None:
        if policy.budget and (obstacle := self._budget_obstacle(policy.budget, hold)):
            return obstacle
        if hold.is_paced:
            delay = max(self.paused_until - now, self._rate_delay(policy, hold, now))
            if delay > 0:
                return Decision(retry_in=delay)
        return None

    def _take_slot(self, policy: Policy, hold: Hold, now: float, process: str, *, may_queue: bool) -> bool:
        """Whether a slot is free for this process. If not, it goes first in line, unless it has just had one."""
        first_in_line, until = self.next_turn
        if first_in_line != process and now < until:
            return False
        if self._has_slot(policy, hold):
            self.next_turn = "", -math.inf
            return True
        if may_queue:
            self.next_turn = process, now + _TURN_SECONDS
        return False

    def _has_slot(self, policy: Policy, hold: Hold) -> bool:
        if policy.concurrency != "auto" or not self.has_hit:
            return self._paced_calls() < self.width(policy)
        # Only the calls with documents have to fit what the cache serves.
        readers = sum(other.is_paced and other.has_documents for other in self.holds.values())
        if hold.has_documents and readers >= self.cache_window:
            return False
        return self._paced_calls() < int(min(self.window, WIDEST))

    def _budget_obstacle(self, budget: Budget, hold: Hold) -> Decision | None:
        spent = self.spent
        requests = spent.requests + len(self.holds)
        for name, (used, limit) in self.usage(budget).items():
            if used < limit:
                continue
            if requests <= hold.approved_at:
                return None
            message = f"The budget is spent: {name} {round(used, 4)}/{limit}."
            if name == "max_cost" and self.lost_cost:
                message += (
                    f" That counts {dollars(self.lost_cost)} for replies that were lost, and may have been billed."
                )
            tokens = int(spent.input_tokens), int(spent.output_tokens)
            return Decision(refusal=BudgetReport("budget", message, requests, *tokens, spent.cost + self.lost_cost))
        in_flight = sum((other.bound for other in self.holds.values()), Spend())
        for name, (used, limit) in self.usage(budget, in_flight).items():
            if used >= limit:
                return Decision(waits_for_budget=name != "max_requests")
        return None

    def _rate_delay(self, policy: Policy, hold: Hold, now: float) -> float:
        """Seconds until the oldest call leaves the last minute, if one more would pass a rate limit."""
        for name, (started, _) in list(self.last_minute.items()):
            if started + _MINUTE <= now:
                del self.last_minute[name]
        recent = self.last_minute.values()
        if not recent:
            return 0.0
        tokens = hold.rate_tokens + sum(tokens for _, tokens in recent)
        too_many = policy.requests_per_minute and len(recent) >= policy.requests_per_minute
        too_large = policy.tokens_per_minute and tokens > policy.tokens_per_minute
        if too_many or too_large:
            return min(started for started, _ in recent) + _MINUTE - now
        return 0.0

    def _adapt_window(self, policy: Policy, outcome: Outcome) -> None:
        window = min(self.window, most_calls(policy))
        if outcome.was_throttled:
            # The provider had no room for this call beside the others.
            self.window = max(1.0, min(window, self._paced_calls()))
            self.replies_since_throttle = 0
        elif outcome.got_reply:
            # Slowly at first, since the last throttle showed where the limit is, and then faster.
            self.replies_since_throttle += 1
            self.window = window + min(1, self.replies_since_throttle / (8 * window))

    def _adapt_cache_window(self, news: CacheNews) -> None:
        if news == "miss":
            # OpenAI spreads a busy prefix over more machines, each of which misses once.
            self.has_missed = True
            self.cache_window = max(USUAL_WIDTH, self.cache_window // 2)
            return
        self.has_hit = True
        if news == "sure_hit" and not self.has_missed:
            self.cache_window = WIDEST
        else:
            self.cache_window = min(WIDEST, self.cache_window + 1)

    def _paced_calls(self) -> int:
        return sum(hold.is_paced for hold in self.holds.values())

    def _note(self, owner: str, spent: Spend) -> None:
        if owner:
            self.by_owner[owner] = self.by_owner.get(owner, Spend()) + spent


def _finite(amount: float) -> float:
    return amount if math.isfinite(amount) else 0


class SharedLedger:
    """A ledger in a store, which several processes change in turn. Its clock is the wall clock."""

    def __init__(self, store: Store, key: str) -> None:
        self._store = store
        self._key = key

    async def create(self) -> None:
        """Write an empty ledger. One process does this, before any other uses it."""
        await self._store.put(self._key, adapter(Ledger).dump_json(Ledger()))

    async def update(self, change: Callable[[Ledger, float], T]) -> T:
        """Apply `change(ledger, now)` in one step. It may run more than once, and in another thread."""

        def rewrite(payload: bytes) -> tuple[bytes, T]:
            ledger = adapter(Ledger).validate_json(payload)
            value = change(ledger, time.time())
            return adapter(Ledger).dump_json(ledger), value

        if isinstance(self._store, AtomicStore):
            return await self._store.update(self._key, rewrite)
        async with self._lock:
            payload, value = rewrite(await self._store.get(self._key))
            await self._store.put(self._key, payload)
        return value

    @cached_property
    def _lock(self) -> asyncio.Lock:
        """With only `get` and `put`, a store is safe for one process at a time."""
        return asyncio.Lock()

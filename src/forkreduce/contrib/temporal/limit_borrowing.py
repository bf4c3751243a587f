"""The ledger and the slots of a document's workflow, which draw on those of the run."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import asdict, astuple, dataclass, field
from typing import Any

from ...core.failures import Failure
from ...core.policy import Policy
from ...core.saved_values import load_failure
from ...execution.budget import Amount, Ledger
from ...execution.slots import Slot, Slots
from ...execution.waiting import Waiters, now
from .limit_lending import Use
from .plain_data import load_error
from .signals import Post

_LEASE_SECONDS = 30.0
"""After that the slot goes back, so that another document's cache does not expire while it waits for one."""


@dataclass(eq=False)
class _Lease:
    number: int
    calls: int
    each: Amount
    ends: float
    use: Use = field(default_factory=Use)
    is_busy: bool = False

    def covers(self, bound: Amount) -> bool:
        fits = all(part <= most for part, most in zip(astuple(bound), astuple(self.each), strict=True))
        return fits and not self.is_busy and self.use.requests < self.calls and now() < self.ends


@dataclass(eq=False)
class _Attempt:
    tokens: int
    bound: Amount = field(default_factory=Amount)
    is_capped: bool = False
    lease: _Lease | None = None


_attempt: ContextVar[_Attempt] = ContextVar("forkreduce_attempt")


class Borrower(Ledger):
    def __init__(self, policy: Policy, post: Post) -> None:
        super().__init__(policy)
        self._post = post
        self._leases: list[_Lease] = []
        self._refusals: list[tuple[Any, list[Any] | None]] = []
        self._waiting: list[_Attempt] = []
        self._changed = Waiters()
        self._asked = 0
        self._numbers = itertools.count()
        self._paused_until = 0.0

    async def reserve(self, bound: Amount, *, output_is_capped: bool) -> Failure | None:
        _attempt.set(attempt := _attempt.get(None) or _Attempt(0))
        attempt.bound, attempt.is_capped = bound, output_is_capped
        while True:
            if self._paused_until > now():
                await asyncio.sleep(self._paused_until - now())
            elif lease := next((lease for lease in self._leases if lease.covers(bound)), None):
                attempt.lease, lease.is_busy = lease, True
                return None
            elif self._refusals:
                return _refusal(*self._refusals.pop())
            else:
                await self._wait(attempt)

    async def _wait(self, attempt: _Attempt) -> None:
        self._waiting.append(attempt)
        try:
            await self._changed.wait()
        finally:
            self._waiting.remove(attempt)

    def settle(self, bound: Amount, spent: Amount, *, was_sent: bool = True) -> None:
        lease = _current_lease()
        lease.is_busy = False
        lease.use.requests += was_sent
        lease.use.add(spent)
        self._changed.wake_all()

    def count_fallbacks(self, requests: int) -> None:
        _current_lease().use.requests += requests

    def allow_for_lost_reply(self, cost: float) -> None:
        _current_lease().use.lost_cost += cost

    def forfeit(self) -> Amount:
        """The call died with its worker. Gives its bound."""
        bound = _attempt.get().bound
        _current_lease().use.forfeit(bound)
        return bound

    def has_news(self) -> bool:
        return len(self._waiting) > self._asked or any(not lease.is_busy for lease in self._leases)

    def write_news(self) -> None:
        """At the end of a turn, so a lease that is idle now is of use to no call."""
        for lease in [lease for lease in self._leases if not lease.is_busy]:
            self._leases.remove(lease)
            self._post("give_back", lease.number, asdict(lease.use))
        for attempt in self._waiting[self._asked :]:
            self._asked += 1
            self._post("ask", next(self._numbers), astuple(attempt.bound), attempt.tokens, attempt.is_capped)

    def hear_lease(self, number: int, calls: int, each: list[float]) -> None:
        self._leases.append(_Lease(number, calls, Amount(*each), now() + _LEASE_SECONDS))
        self._answered()

    def hear_refusal(self, failure: Any, error: list[Any] | None) -> None:
        if len(self._refusals) < len(self._waiting):
            self._refusals.append((failure, error))
        self._answered()

    def hear_pause(self, until: float) -> None:
        self._paused_until = max(self._paused_until, until)
        for lease in self._leases:
            lease.ends = 0
        self._changed.wake_all()

    def pause_all(self, until: float) -> None:
        self.hear_pause(until)
        self._post("pause", until)

    def _answered(self) -> None:
        self._asked -= 1
        self._changed.wake_all()


def _refusal(failure: Any, error: list[Any] | None) -> Failure | None:
    if error:
        raise load_error(error)
    refusal: Failure = load_failure(failure)
    return refusal


def _current_lease() -> _Lease:
    lease = _attempt.get().lease
    assert lease is not None
    return lease


class BorrowedSlots(Slots):
    """Keeps the order of the document's calls, and tells the run what the executor learns from each."""

    def __init__(self, policy: Policy, borrower: Borrower) -> None:
        super().__init__(policy)
        self._borrower = borrower

    @asynccontextmanager
    async def hold(
        self, priority: tuple[int, ...], tokens: int, ready: Callable[[], Awaitable[None]]
    ) -> AsyncIterator[Slot]:
        async with super().hold(priority, tokens, ready) as slot:
            _attempt.set(attempt := _Attempt(tokens))
            yield slot
            if attempt.lease:
                attempt.lease.use.tokens = slot.tokens

    def pause(self, seconds: float) -> float:
        self._borrower.pause_all(now() + seconds)
        return super().pause(seconds)

    def shrink(self) -> None:
        _current_lease().use.throttled = True
        self._borrower.pause_all(now())

    def grow(self) -> None:
        _current_lease().use.replies += 1

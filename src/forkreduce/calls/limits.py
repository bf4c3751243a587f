"""The queue of calls that wait for the budget, a free slot, a rate limit or the end of a pause."""

from __future__ import annotations

import asyncio
import itertools
import logging
import time
from bisect import bisect_left, insort
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

from ..types.actions import Accept, Fail
from ..types.errors import require_argument
from ..types.failures import STOPS_RUN, Failure, FailureKind, describe
from ..types.policy import Budget, BudgetReport, Policy, most_calls
from .ledger import CacheNews, Decision, Hold, Ledger, Outcome, SharedLedger
from .waiting import Waiters, now, resolved

logger = logging.getLogger("forkreduce.budget")

_POLL_SECONDS = 0.025
"""How often a shared ledger is read while calls wait, since another process may have made room."""
_OUTAGE_SECONDS = 1.0
_LOST_AFTER_SECONDS = 60.0
"""How long after its timeout a call in a shared ledger counts as lost."""


@dataclass(eq=False)
class _Waiter:
    order: tuple[int, ...]
    hold: Hold
    verdict: asyncio.Future[BudgetReport | None]
    """None lets the call go. A report says why the budget refuses it."""


class Limits:
    """A policy's budget, concurrency, rate limits and pauses, held across every session that is given this object.

    Pass it to `build`, `Corpus` or `map_reduce` as `limits=`. Sessions that share it must run on one event loop at a
    time.

    Args:
        policy: The limits to hold. Sessions that have no policy of their own use this one.
        shared: For Temporal's workers, the ledger in the store that they hold the limits in together.
    """

    def __init__(self, policy: Policy | None = None, *, shared: SharedLedger | None = None) -> None:
        require_argument(isinstance(policy, Policy | None), "policy must be a Policy.")
        self.policy = policy or Policy()
        self.replies = 0
        """How many calls of this process have had a reply."""
        self.in_flight = 0
        self._ledger = Ledger()
        self.width = self._ledger.width(self.policy)
        """How many calls on documents may be in flight, as of the last look at the ledger."""
        self._shared = shared
        self._process = uuid4().hex[:8]
        self._arrivals = itertools.count()
        self._waiting: list[_Waiter] = []
        self._refused: _Waiter | None = None
        self._outcomes: list[Outcome] = []
        self._timer: asyncio.TimerHandle | None = None
        self._syncing: asyncio.Task[None] | None = None
        self._has_news = False
        self._synced = Waiters()
        self._has_advised = False

    def __repr__(self) -> str:
        return f"Limits({self.policy!r})"

    @property
    def budget_left(self) -> Budget:
        """What is left of each limit of the budget."""
        usage = self._ledger.usage(self.policy.budget or Budget())
        left: dict[str, Any] = {name: max(0, limit - used) for name, (used, limit) in usage.items()}
        return Budget(**left)

    async def acquire(self, hold: Hold, priority: tuple[int, ...]) -> Failure | None:
        """Wait until the call may start, lowest priority first. Unless it is refused, `release` must follow."""
        waiter = _Waiter((*priority, next(self._arrivals)), hold, asyncio.get_running_loop().create_future())
        insort(self._waiting, waiter, key=_order)
        try:
            self._dispatch()
            while report := await waiter.verdict:
                if refusal := await self._ask_budget_policy(report):
                    self._withdraw(waiter)
                    return refusal
                waiter.hold = replace(hold, approved_at=report.requests)
                waiter.verdict = asyncio.get_running_loop().create_future()
                self._refused = None
                self._dispatch()
        except BaseException:
            self._withdraw(waiter)
            raise
        self.in_flight += 1
        return None

    def release(self, outcome: Outcome) -> None:
        """Say what came of a call that `acquire` let through."""
        self.in_flight -= 1
        self.replies += outcome.got_reply
        self._outcomes.append(outcome)
        self._dispatch()

    def pause(self, seconds: float) -> None:
        """Start no call for so long."""
        self._outcomes.append(Outcome("", pause=seconds))
        self._dispatch()

    def note_cache(self, news: CacheNews) -> None:
        """Say what a call found in the cache, as soon as that is known."""
        if self.policy.concurrency == "auto":
            self._outcomes.append(Outcome("", cache=news))
            self._dispatch()

    async def flush(self) -> None:
        """Wait until a shared ledger has every outcome so far."""
        for last in self._outcomes[-1:]:
            while last in self._outcomes:
                await self._synced.wait()

    async def _ask_budget_policy(self, report: BudgetReport) -> Failure | None:
        decide = self.policy.budget_policy
        if decide is None:
            return Failure(FailureKind.BUDGET, report.message, False, "budget_exceeded", 0, {STOPS_RUN: True})
        action = await resolved(decide(report))
        if isinstance(action, Accept):
            return None
        reason = action.reason if isinstance(action, Fail) else report.message
        return Failure(FailureKind.BUDGET, reason, False, "budget_exceeded", 0)

    def _withdraw(self, waiter: _Waiter) -> None:
        if self._refused is waiter:
            self._refused = None
        self._remove(waiter)
        self._outcomes.append(Outcome(waiter.hold.id))  # It may have been admitted in the same moment.
        self._dispatch()

    def _remove(self, waiter: _Waiter) -> None:
        at = bisect_left(self._waiting, waiter.order, key=_order)
        if self._waiting[at : at + 1] == [waiter]:
            del self._waiting[at]

    def _dispatch(self) -> None:
        """Bring the ledger up to date, and wake the calls that it admits."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._shared:
            self._has_news = True
            self._syncing = self._syncing or asyncio.create_task(self._sync(self._shared))
            return
        outcomes, self._outcomes = self._outcomes, []
        waiters = self._next_in_line()
        holds = [waiter.hold for waiter in waiters]
        self._wake(waiters, self._decide(outcomes, holds, self._ledger, now()))

    async def _sync(self, shared: SharedLedger) -> None:
        """One update carries all that has happened since the last, so a busy process makes few of them."""
        try:
            while self._has_news:
                self._has_news = False
                outcomes, waiters = list(self._outcomes), self._next_in_line()
                expires = time.time() + self.policy.timeout + _LOST_AFTER_SECONDS
                holds = [replace(waiter.hold, expires=expires) for waiter in waiters]
                try:
                    decision = await shared.update(partial(self._decide, outcomes, holds))
                except Exception as error:
                    logger.warning("No call starts until the store works again. %s", describe(error))
                    self._has_news = True
                    await asyncio.sleep(_OUTAGE_SECONDS)
                    continue
                del self._outcomes[: len(outcomes)]
                self._synced.wake_all()
                self._wake(waiters, decision)
        finally:
            self._syncing = None

    def _next_in_line(self) -> list[_Waiter]:
        # While the budget policy decides, nothing starts. So each report counts the calls let through before it.
        if self._refused:
            return []
        return self._waiting[: most_calls(self.policy) + 1]

    def _decide(self, outcomes: list[Outcome], holds: list[Hold], ledger: Ledger, moment: float) -> Decision:
        for outcome in outcomes:
            ledger.settle(self.policy, outcome, moment)
        self.width = ledger.width(self.policy)
        return ledger.admit(self.policy, holds, moment, self._process)

    def _wake(self, waiters: list[_Waiter], decision: Decision) -> None:
        for waiter in waiters[: decision.admitted]:
            self._remove(waiter)
            if not waiter.verdict.done():
                waiter.verdict.set_result(None)
        if decision.admitted == len(waiters):
            if waiters and self._waiting:
                self._dispatch_in(0)
            return
        first_left = waiters[decision.admitted]
        if decision.refusal and not first_left.verdict.done():
            self._refused = first_left
            first_left.verdict.set_result(decision.refusal)
        elif decision.retry_in is not None:
            self._dispatch_in(decision.retry_in)
        elif self._shared:
            self._dispatch_in(_POLL_SECONDS)
        if decision.waits_for_budget and first_left.hold.lacks_max_tokens and not self._has_advised:
            self._has_advised = True
            logger.warning("Calls are waiting for each other to stay within the budget. Set max_tokens to lift that.")

    def _dispatch_in(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._dispatch)


def _order(waiter: _Waiter) -> tuple[int, ...]:
    return waiter.order

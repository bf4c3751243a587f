"""A run's one ledger and one set of slots, lent to the workflows of its documents.

A lease is one slot and the budget for a few calls, made one after another. Near a ceiling or under a rate limit it is
for one call. So the rules are those of a local run, at a fraction of a signal for each call.
"""

from __future__ import annotations

import asyncio
import math
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any

from ...core.policy import Policy
from ...core.saved_values import dump_failure
from ...execution.budget import Amount, LendingLedger
from ...execution.slots import Slot, Slots
from ...execution.waiting import now
from .plain_data import dump_error
from .signals import Post

_LEASE_SIZES = (32, 8, 2)
_HEADROOM = 1.25
"""So that a lease also covers a somewhat longer question."""


@dataclass
class Use:
    """What came of a lease."""

    requests: int = 0
    replies: int = 0
    spent: tuple[float, ...] = (0, 0, 0)
    lost_cost: float = 0.0
    tokens: int = 0
    throttled: bool = False

    def add(self, amount: Amount) -> None:
        self.spent = astuple(Amount(*self.spent) + amount)

    def forfeit(self, bound: Amount) -> None:
        """Nobody knows what was spent, so it counts as the most that it can have been."""
        most = Amount(*(part if math.isfinite(part) else 0 for part in astuple(bound)))
        self.add(replace(most, cost=0))
        self.lost_cost += most.cost


class Lender:
    def __init__(self, policy: Policy, carried: dict[str, Any] | None, tell_all: Post) -> None:
        self._policy = policy
        self._tell_all = tell_all
        self._ledger = LendingLedger(policy)
        self._slots = Slots(policy)
        if carried:
            self._ledger.restore(carried["ledger"])
            self._slots.restore(carried["slots"])

    def carried(self) -> dict[str, Any]:
        """For the run's next history. No lease may be out."""
        return {"ledger": self._ledger.state(), "slots": self._slots.state()}

    def pause(self, until: float) -> None:
        """Every lease comes back, and none goes out before that time."""
        self._slots.pause(until - now())
        self._tell_all("pause", until)

    async def lend(self, account: Account, number: int, bound: Amount, tokens: int, is_capped: bool) -> None:
        ledger = self._ledger
        async with self._slots.hold((account.rank,), tokens, partial(ledger.room, output_is_capped=is_capped)) as slot:
            try:
                refusal = await ledger.reserve(bound, output_is_capped=is_capped)
            except Exception as error:
                account.post("refusal", None, dump_error(error))
                return
            if refusal:
                account.post("refusal", dump_failure(refusal), None)
                return
            calls, each = self._enlarged(bound)
            use = await account.use_of(number, calls, each)
            ledger.allow_for_lost_reply(use.lost_cost)
            ledger.take_back(calls, each, use.requests, Amount(*use.spent))
            self._adapt(slot, use)

    def _enlarged(self, bound: Amount) -> tuple[int, Amount]:
        """How many calls a lease is for, and the bound of each. Every slot must be able to have as many."""
        policy, each = self._policy, bound * _HEADROOM
        for calls in () if policy.requests_per_minute or policy.tokens_per_minute else _LEASE_SIZES:
            if self._ledger.enlarge(bound, calls, each, shares=policy.concurrency):
                return calls, each
        return 1, bound

    def _adapt(self, slot: Slot, use: Use) -> None:
        slot.tokens = use.tokens
        for _ in range(use.replies):
            self._slots.grow()
        if use.throttled:
            self._slots.shrink()
        if not use.requests:
            self._slots.discount(slot)


class Account:
    """The leases of one child workflow."""

    def __init__(self, lender: Lender, rank: int, post: Post) -> None:
        self._lender = lender
        self.rank = rank
        self.post = post
        self._asks: dict[int, asyncio.Future[None]] = {}
        self._out: dict[int, tuple[asyncio.Future[Use], Amount, int]] = {}

    def ask(self, number: int, bound: list[float], tokens: int, is_capped: bool) -> None:
        self._asks[number] = asyncio.ensure_future(self._lender.lend(self, number, Amount(*bound), tokens, is_capped))
        self._asks[number].add_done_callback(lambda _: self._asks.pop(number))

    def use_of(self, number: int, calls: int, each: Amount) -> asyncio.Future[Use]:
        self.post("lease", number, calls, astuple(each))
        self._out[number] = asyncio.get_running_loop().create_future(), each * calls, calls
        return self._out[number][0]

    def give_back(self, number: int, use: dict[str, Any]) -> None:
        self._out[number][0].set_result(Use(**use))
        self._asks[number].add_done_callback(lambda _: self._out.pop(number))

    async def close(self, *, has_reported: bool) -> None:
        """A lease that a child's report does not mention never reached it. Without a report, all of it is spent."""
        for number, ask in self._asks.items():
            if number not in self._out:
                ask.cancel()
        for future, bound, calls in self._out.values():
            if not future.done():
                future.set_result(use := Use(requests=0 if has_reported else calls))
                use.forfeit(Amount() if has_reported else bound)
        await asyncio.gather(*self._asks.values(), return_exceptions=True)

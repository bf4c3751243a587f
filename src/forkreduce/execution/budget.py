"""Keeping spending under its ceilings without giving up concurrency."""

from __future__ import annotations

import logging
from dataclasses import astuple, dataclass
from typing import Any

from ..core.actions import Accept, Fail
from ..core.estimate import dollars
from ..core.failures import STOPS_RUN, Failure, FailureKind
from ..core.policy import Budget, BudgetReport, Policy
from ..core.scope import resolved
from .waiting import Waiters

logger = logging.getLogger("forkreduce.budget")


@dataclass(frozen=True)
class Amount:
    input_tokens: float = 0
    output_tokens: float = 0
    cost: float = 0

    def __add__(self, other: Amount) -> Amount:
        return Amount(
            self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens, self.cost + other.cost
        )

    def __mul__(self, factor: float) -> Amount:
        return Amount(self.input_tokens * factor, self.output_tokens * factor, self.cost * factor)


class Ledger:
    """A call starts only if the most that those in flight can spend leaves the total under every ceiling.

    So the total without the last call to start is under the ceiling, and at most that one call overshoots.
    """

    def __init__(self, policy: Policy) -> None:
        self.budget = policy.budget or Budget()
        self.requests = 0
        self.spent = Amount()
        self._decide = policy.budget_policy
        self._in_flight: list[Amount] = []
        self._waiters = Waiters()
        self._advised = False
        self._deciding = False
        self._lost = 0.0

    @property
    def needs_bounds(self) -> bool:
        return any(most is not None for name, most in vars(self.budget).items() if name != "max_requests")

    @property
    def left(self) -> Budget:
        room: dict[str, Any] = {name: max(0, most - used) for name, (used, most) in self._usage(self.spent).items()}
        return Budget(**room)

    async def room(self, *, output_is_capped: bool) -> None:
        """Wait until a call can be either sent or refused."""
        while self._deciding or self._is_crowded():
            if not (output_is_capped or self._deciding or self._advised):
                self._advised = True
                logger.warning(
                    "Calls are waiting for each other to stay within the budget. Set max_tokens to lift that."
                )
            await self._waiters.wait()

    async def reserve(self, bound: Amount, *, output_is_capped: bool) -> Failure | None:
        """Start a call that spends at most `bound`. Unless it is refused, `settle` must follow."""
        await self.room(output_is_capped=output_is_capped)
        if (reached := self._reached(self.spent)) and (refusal := await self._refusal(reached)):
            return refusal
        self.requests += 1
        self._in_flight.append(bound)
        return None

    def settle(self, bound: Amount, spent: Amount, *, was_sent: bool = True) -> None:
        self._in_flight.remove(bound)
        self.spent += spent
        self.requests -= not was_sent
        self._waiters.wake_all()

    def count_fallbacks(self, requests: int) -> None:
        """Requests that a fallback model made before the one that was reserved."""
        self.requests += requests

    def allow_for_lost_reply(self, cost: float) -> None:
        self.spent += Amount(cost=cost)
        self._lost += cost

    def _is_crowded(self) -> bool:
        """No ceiling is reached, but the calls in flight could reach one."""
        if not self.needs_bounds or self._reached(self.spent):
            return False
        return bool(self._reached(sum(self._in_flight, self.spent)))

    def _usage(self, amount: Amount) -> dict[str, tuple[float, float]]:
        return self.budget.usage(self.requests, amount.input_tokens, amount.output_tokens, amount.cost)

    def _reached(self, amount: Amount) -> str | None:
        for name, (used, ceiling) in self._usage(amount).items():
            if used >= ceiling:
                lost = f" That counts {dollars(self._lost)} for replies that were lost, and may have been billed."
                note = lost if self._lost and name == "max_cost" else ""
                return f"The budget is spent: {name} {round(used, 4)}/{ceiling}.{note}"
        return None

    async def _refusal(self, message: str) -> Failure | None:
        if self._decide is None:
            return Failure(FailureKind.BUDGET, message, False, "budget_exceeded", 0, {STOPS_RUN: True})
        spent = self.spent
        report = BudgetReport(
            "budget", message, self.requests, int(spent.input_tokens), int(spent.output_tokens), spent.cost
        )
        self._deciding = True  # One at a time, so that each report counts the calls let through before it.
        try:
            action = await resolved(self._decide(report))
        finally:
            self._deciding = False
            self._waiters.wake_all()
        if isinstance(action, Accept):
            return None
        reason = action.reason if isinstance(action, Fail) else message
        return Failure(FailureKind.BUDGET, reason, False, "budget_exceeded", 0)


class LendingLedger(Ledger):
    """For calls that are made elsewhere. One reservation may cover several, and may come back unused."""

    def enlarge(self, bound: Amount, calls: int, each: Amount, *, shares: int) -> bool:
        """Turn a reserved call into several, if the budget has room for so many `shares` of that size."""
        most = sum(self._in_flight, self.spent + each * (calls * shares))
        usage = self.budget.usage(self.requests + calls * shares, *astuple(most))
        if fits := all(used < ceiling for used, ceiling in usage.values()):
            self._in_flight.remove(bound)
            self._in_flight.append(each * calls)
            self.requests += calls - 1
        return fits

    def take_back(self, calls: int, each: Amount, requests: int, spent: Amount) -> None:
        self.requests -= calls - requests
        self.settle(each * calls, spent)

    def state(self) -> list[Any]:
        """Plain data for `restore`. Nothing may be in flight."""
        return [self.requests, astuple(self.spent), self._lost]

    def restore(self, state: list[Any]) -> None:
        self.requests, spent, self._lost = state
        self.spent = Amount(*spent)

    def _is_crowded(self) -> bool:
        """Even at a ceiling, as what is out may come back unused."""
        return bool(self._in_flight and self._reached(sum(self._in_flight, self.spent)))

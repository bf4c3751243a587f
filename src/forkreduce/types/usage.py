"""Totals of calls, tokens, dollars and time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from .query import QueryResult
from .text import counted

ESTIMATED = "estimated_requests"
"""Key in a usage's `details`: how many of its requests came back without usage, and were charged by estimate."""
LOST = "lost_replies"
"""Key in a usage's `details`: how many of its requests got no reply, and may have been billed."""
UNDISCOUNTED = "undiscounted_requests"
"""Key in a usage's `details`: how many of its requests read the cache under a `Price` that has no rate for that."""


@dataclass
class UsageSummary:
    """The requests, tokens, dollars and time of a run. An answer from the store adds only to `replayed`."""

    requests: int = 0
    """Every request sent, whether or not it was answered."""
    input_tokens: int = 0
    """Cache reads and writes included."""
    output_tokens: int = 0
    cache_hit_tokens: int = 0
    elapsed_ms: float = 0.0
    """The sum of call times."""
    by_round: dict[int, UsageSummary] = field(default_factory=dict, repr=False)
    cache_write_tokens: int = 0
    cost: float | None = 0.0
    """Dollars, or None where the price is unknown."""
    wall_ms: float = 0.0
    warmup_ms: float = 0.0
    """Time for which the first call ran alone."""
    warmup_cost: float = 0.0
    """The part of `cost` that went on that call."""
    replayed: int = 0
    estimated: bool = False
    """The provider left usage out of a reply, so the figures include an estimate."""
    lost_replies: int = 0
    """Requests that timed out, broke off or were cancelled. They may have been billed, and `cost` leaves them out."""
    undiscounted: bool = False
    """`cost` counts cache reads at the full input price, because the given `Price` has no rate for them."""

    @classmethod
    def of(cls, results: Iterable[QueryResult]) -> UsageSummary:
        summary = cls()
        for result in results:
            summary.add_result(result)
        return summary

    @property
    def cache_hit_rate(self) -> float:
        """The share of input tokens that the provider read from its cache."""
        return self.cache_hit_tokens / self.input_tokens if self.input_tokens else 0.0

    @property
    def doubts(self) -> list[str]:
        """Each reason why the provider's bill may differ from `cost`, as a sentence."""
        reasons = []
        if self.undiscounted:
            reasons.append("The cost is an upper bound, as the given price has no rate for cache reads.")
        if self.estimated:
            reasons.append("Some replies reported no usage. Their cost is an upper bound, as if nothing was cached.")
        if self.lost_replies:
            reasons.append(
                f"The cost leaves out {counted(self.lost_replies, 'lost call')}, which may have been billed."
            )
        return reasons

    def add_result(self, result: QueryResult) -> None:
        """Count one more call, in the totals and under its round."""
        self._add(result)
        self.by_round.setdefault(result.round, UsageSummary())._add(result)

    def _add(self, result: QueryResult) -> None:
        usage = result.usage
        self.requests += usage.requests
        self.input_tokens += usage.input_tokens
        self.output_tokens += usage.output_tokens
        self.cache_hit_tokens += result.cache_hit_tokens
        self.cache_write_tokens += usage.cache_write_tokens
        self.cost = None if self.cost is None or usage.cost is None else round(self.cost + float(usage.cost), 12)
        self.elapsed_ms += result.elapsed_ms
        self.warmup_ms += result.warmup_ms
        self.warmup_cost += result.warmup_cost
        self.replayed += result.replayed
        self.estimated |= bool(usage.details.get(ESTIMATED))
        self.lost_replies += usage.details.get(LOST, 0)
        self.undiscounted |= bool(usage.details.get(UNDISCOUNTED))

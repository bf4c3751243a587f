"""Totals of calls, tokens, dollars and time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from .query import QueryResult

ESTIMATED = "estimated_requests"
"""Key in a usage's `details`: how many of its requests came back without usage, and were charged by estimate."""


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

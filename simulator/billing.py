"""What a call costs and how long it takes."""

from __future__ import annotations

from dataclasses import dataclass

import genai_prices


@dataclass
class Usage:
    input_tokens: int = 0
    """Cache reads and writes included."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    long_write_tokens: int = 0
    """The writes that are kept for an hour or more."""
    output_tokens: int = 0

    @property
    def uncached_tokens(self) -> int:
        return self.input_tokens - self.cache_read_tokens - self.cache_write_tokens

    @property
    def cache_hit_rate(self) -> float:
        return self.cache_read_tokens / self.input_tokens if self.input_tokens else 0.0


@dataclass
class Bill(Usage):
    requests: int = 0
    """Calls that were billed. Refusals and faults are only in the log."""
    cost: float = 0.0

    def add(self, usage: Usage, cost: float) -> None:
        for name, tokens in vars(usage).items():
            setattr(self, name, getattr(self, name) + tokens)
        self.requests += 1
        self.cost += cost


@dataclass(frozen=True)
class Prices:
    """Dollars for a million tokens."""

    input: float = 3.0
    write: float = 3.75
    read: float = 0.3
    output: float = 15.0
    long_write: float = 6.0

    @classmethod
    def listed(cls, model: str) -> Prices:
        """The model's list price for a short prompt."""

        def rate(**tokens: int) -> float:
            return float(genai_prices.calc_price(genai_prices.Usage(**tokens), model).total_price * 1_000_000)

        write = rate(input_tokens=1, cache_write_tokens=1)
        long_write = write * (1.6 if model.startswith("claude") else 2)
        read = rate(input_tokens=1, cache_read_tokens=1)
        return cls(rate(input_tokens=1), write, read, rate(output_tokens=1), long_write)

    def cost(self, usage: Usage) -> float:
        return (
            usage.uncached_tokens * self.input
            + usage.cache_read_tokens * self.read
            + (usage.cache_write_tokens - usage.long_write_tokens) * self.write
            + usage.long_write_tokens * self.long_write
            + usage.output_tokens * self.output
        ) / 1_000_000


@dataclass(frozen=True)
class Timing:
    latency: float = 0.4
    prefill_rate: float = 10_000
    """Tokens a second. Those read from the cache take no time."""
    decode_rate: float = 60

    def to_first_token(self, usage: Usage) -> float:
        return self.latency + (usage.input_tokens - usage.cache_read_tokens) / self.prefill_rate

    def to_decode(self, usage: Usage) -> float:
        return usage.output_tokens / self.decode_rate

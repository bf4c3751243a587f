"""What a plan is expected to spend."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from .policy import Budget

USUAL_PACK = 8
"""The pack size at which an estimate prices packing, where the session sets none."""


@dataclass(frozen=True)
class Estimate:
    """The calls, tokens and dollars that a plan is expected to take.

    Dollars are None where the price is unknown. Estimates add up, with `+` or `sum`.
    """

    calls: int = 0
    input_tokens: int = 0
    """Cache reads and writes included."""
    cache_hit_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    cost_without_cache: float | None = 0.0
    packing_saves: float | None = 0.0
    """Dollars. They are already off `cost` if `pack` is above 1; otherwise it is what `pack=8` would save."""
    pack: int = 1
    budget: Budget | None = field(default=None, repr=False)
    """What is left of the session's limits."""
    assumptions: tuple[str, ...] = field(default=(), repr=False)
    seconds: float | None = 0.0
    """The wait, at a usual speed. It is None for flex and batches, which the provider serves when it has room."""
    stored: int = 0
    """The queries that are left out because the store has their replies."""
    busy_seconds: float = field(default=0.0, repr=False)
    """The time of all the calls together, as if they went one by one."""

    @property
    def exceeds(self) -> list[str]:
        """The limits that the plan would pass, by name."""
        return list(self._overruns())

    def _overruns(self) -> dict[str, tuple[float, float]]:
        usage = (self.budget or Budget()).usage(self.calls, self.input_tokens, self.output_tokens, self.cost or 0)
        return {name: (needed, left) for name, (needed, left) in usage.items() if needed > left}

    def __add__(self, other: Estimate) -> Estimate:
        """The sum is held against the first budget, which is the one that a corpus shares."""
        if not isinstance(other, Estimate):
            return NotImplemented
        return Estimate(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            cache_hit_tokens=self.cache_hit_tokens + other.cache_hit_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=_total(self.cost, other.cost),
            cost_without_cache=_total(self.cost_without_cache, other.cost_without_cache),
            packing_saves=_total(self.packing_saves, other.packing_saves),
            pack=max(self.pack, other.pack),
            budget=self.budget or other.budget,
            seconds=_total(self.seconds, other.seconds),
            stored=self.stored + other.stored,
            busy_seconds=self.busy_seconds + other.busy_seconds,
        ).assuming(*self.assumptions, *other.assumptions)

    def __radd__(self, start: int) -> Estimate:
        return self if start == 0 else NotImplemented

    def beside(self, other: Estimate) -> Estimate:
        """The sum, for work that runs at the same time."""
        total = self + other
        return total if total.seconds is None else replace(total, seconds=max(self.seconds or 0, other.seconds or 0))

    def assuming(self, *assumptions: str) -> Estimate:
        return replace(self, assumptions=tuple(dict.fromkeys([*self.assumptions, *assumptions])))

    def __str__(self) -> str:
        size = (
            f"{self.calls:,} call{'' if self.calls == 1 else 's'}, about {self.input_tokens:,} tokens in "
            f"({self.cache_hit_tokens:,} from the cache) and {self.output_tokens:,} out."
        )
        overruns = [
            f"Over budget: {name} leaves {round(left, 4):,}, and the plan needs {round(needed, 4):,}."
            for name, (needed, left) in self._overruns().items()
        ]
        assumed = [f"Assumes: {'; '.join(self.assumptions)}."] if self.assumptions else []
        return "\n".join([size, self._money(), *overruns, *assumed])

    def _money(self) -> str:
        if self.cost is None or self.cost_without_cache is None:
            return "No price is known. Give Policy(price=Price(input, output))."
        line = f"About {dollars(self.cost)}, or {dollars(self.cost_without_cache)} without caching."
        if not self.packing_saves or self.packing_saves < 0:
            return line
        saves = f"pack={self.pack} saves" if self.pack > 1 else f"pack={USUAL_PACK} would save"
        return f"{line} {saves} {dollars(self.packing_saves)}."


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}"


def cost_text(cost: float | None) -> str:
    return "cost unknown" if cost is None else dollars(cost)


def _total(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first + second

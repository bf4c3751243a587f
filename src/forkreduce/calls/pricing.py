"""Dollars for tokens."""

from __future__ import annotations

from decimal import Decimal

from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from ..types.policy import Price
from .models import members


class Pricer:
    """Prices usage at the user's own `Price`, or else from Pydantic AI's price data."""

    def __init__(self, model: Model, price: Price | None, *, long_retention: bool = False) -> None:
        self._long_retention = long_retention
        self._members = members(model)
        # A stand-in model states its own price.
        self._price = price or getattr(self._members[0], "price", None)

    def of_response(self, response: ModelResponse) -> Decimal | None:
        if self._price:
            return _at_price(response.usage, self._price)
        if response.usage.cost is not None:
            return response.usage.cost
        listed = _listed(response)
        return self.of_usage(response.usage) if listed is None else listed

    def of_usage(self, usage: RequestUsage) -> Decimal | None:
        """What one request would cost on the dearest model that may answer it. None if any price is unknown."""
        if self._price:
            return _at_price(usage, self._price)
        costs = [_listed(_response_from(member, usage)) for member in self._members]
        known = [cost for cost in costs if cost is not None]
        return max(known) if len(known) == len(costs) else None

    def of_tokens(self, input_tokens: int, output_tokens: int, *, read: int = 0, written: int = 0) -> float | None:
        usage = RequestUsage(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=written if self._long_retention else 0,
        )
        cost = self.of_usage(usage)
        return None if cost is None else float(cost)

    def at_most(self, input_tokens: int, output_tokens: int) -> float:
        """The cost if all input is billed at its dearest rate: plain, or as a cache write."""
        costs = [self.of_tokens(input_tokens, output_tokens, written=written) for written in (0, input_tokens)]
        return max(float("inf") if cost is None else cost for cost in costs)


def _response_from(model: Model, usage: RequestUsage) -> ModelResponse:
    return ModelResponse(
        [], usage=usage, model_name=model.model_name, provider_name=model.system, provider_url=model.base_url
    )


def _listed(response: ModelResponse) -> Decimal | None:
    try:
        return response.cost().total_price
    except (LookupError, ValueError):
        return None


def _at_price(usage: RequestUsage, price: Price) -> Decimal:
    reads, writes = cache_hits(usage), usage.cache_write_tokens
    charges = [
        (max(0, usage.input_tokens - reads - writes), price.input),
        (reads, price.input if price.cache_read is None else price.cache_read),
        (writes, price.input if price.cache_write is None else price.cache_write),
        (usage.output_tokens, price.output),
    ]
    return sum((tokens * Decimal(str(rate)) for tokens, rate in charges), Decimal(0)) / 1_000_000


def cache_hits(usage: RequestUsage) -> int:
    """DeepSeek reports its hits under a name of its own."""
    return usage.cache_read_tokens or usage.details.get("prompt_cache_hit_tokens", 0)

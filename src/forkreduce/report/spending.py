"""What a review cost over all its runs, and what caching saved."""

from __future__ import annotations

import math
from collections.abc import Iterable

from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage

from ..results.run import RunResult

_ROUNDING = RequestUsage(input_tokens=3, output_tokens=1)
"""The most that rounding a mean request can be off by."""


def whole_cost(results: Iterable[RunResult]) -> float | None:
    """Dollars paid for the replies behind these results, each once and in whichever run. None if any is unknown."""
    receipts: dict[str, float | None] = {}
    older: list[float | None] = []
    for result in results:
        own = {name: cost for call in result.results for name, cost in call.receipts.items()}
        receipts |= own
        if not own:  # A result that version 0.1.0 saved knows only its own run's bill.
            older.append(None if result.usage.replayed else result.usage.cost)
    costs = [*receipts.values(), *older]
    return None if None in costs else round(math.fsum(filter(None, costs)), 12)


def cost_without_cache(results: Iterable[RunResult]) -> float | None:
    """A result holds no prices, so this is given only where list prices explain what was really spent."""
    total = 0.0
    for result in results:
        if result.usage.input_tokens:
            if (cost := _at_list_price(result)) is None:
                return None
            total += cost
    return total


def _at_list_price(result: RunResult) -> float | None:
    usage = result.usage
    if not usage.cost:
        return None
    # Prices step up with a request's size, so the mean request is priced.
    count = max(1, usage.requests)
    plain = RequestUsage(
        input_tokens=round(usage.input_tokens / count), output_tokens=round(usage.output_tokens / count)
    )
    cached = RequestUsage(
        input_tokens=plain.input_tokens,
        output_tokens=plain.output_tokens,
        cache_read_tokens=usage.cache_hit_tokens // count,
        cache_write_tokens=usage.cache_write_tokens // count,
    )
    try:
        spent, without, slack = (_listed(result.model_name, mean) * count for mean in (cached, plain, _ROUNDING))
    except (LookupError, ValueError):
        return None
    return usage.cost + without - spent if math.isclose(spent, usage.cost, abs_tol=slack) else None


def _listed(model_name: str, usage: RequestUsage) -> float:
    return float(ModelResponse([], usage=usage, model_name=model_name or "unknown").cost().total_price)

"""Dollars for tokens."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from decimal import Decimal

from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from ..types.policy import Price
from .delivery import Delivery, deliveries_of
from .models import Settings, chosen_settings, members
from .routes import Route, tier_named

_HOUR = 3600
_UNLISTED_PRIORITY = 2
"""Where the price data has no priority rate, this multiple of the standard one. Most listed rates are 1.7 to 2."""
_TWELVE_HOUR_SURCHARGE = Decimal("1.25")
"""OpenAI bills a 12-hour write at 2.5 times the input rate, and the price data knows only the usual 1.25."""


class Pricer:
    """Prices usage at the user's own `Price`, or else from Pydantic AI's price data, by tier and cache lifetime."""

    def __init__(
        self, model: Model, price: Price | None, settings: Settings | None = None, delivery: Delivery = "live"
    ) -> None:
        routes = [Route(member, chosen_settings(member, model, settings or {})) for member in members(model)]
        self._lists = [_PriceList(route, delivery) for route in routes]
        # A stand-in model states its own price.
        self._price = price or getattr(routes[0].model, "price", None)
        self._delivery = delivery
        if self._price and delivery == "batch" and routes[0].cache_lifetime == _HOUR:
            # The hour is our own choice, so the user's write price is that of five minutes.
            self._price = replace(self._price, cache_write=max(self._price.cache_write or 0, 2 * self._price.input))

    @property
    def discounts_reads(self) -> bool:
        """Whether a token from the cache is known to cost less than another."""
        return (self.of_tokens(1000, 0, read=1000) or 0) < (self.of_tokens(1000, 0) or 0)

    def of_response(self, response: ModelResponse) -> Decimal | None:
        if self._price:
            return self._at_own_price(response.usage, self._price, _tier_served(response))
        if response.usage.cost is not None:
            return response.usage.cost
        prices = max(self._lists, key=lambda prices: prices.likeness(response))
        listed = prices.of_response(response)
        if listed is not None:
            return listed
        # The reply may name a model that the price data lacks, such as a dated version.
        return self._dearest(response.usage, _tier_served(response))

    def of_usage(self, usage: RequestUsage) -> Decimal | None:
        """What one request would cost on the dearest model that may answer it. None if any price is unknown."""
        return self._dearest(usage, None)

    def of_tokens(self, input_tokens: int, output_tokens: int, *, read: int = 0, written: int = 0) -> float | None:
        usage = RequestUsage(
            input_tokens=input_tokens, output_tokens=output_tokens, cache_read_tokens=read, cache_write_tokens=written
        )
        cost = self.of_usage(usage)
        return None if cost is None else float(cost)

    def at_most(self, input_tokens: int, output_tokens: int) -> float:
        """The cost if all input is billed at its dearest rate: plain, or as a cache write."""
        costs = []
        for written in (0, input_tokens):
            usage = RequestUsage(input_tokens=input_tokens, output_tokens=output_tokens, cache_write_tokens=written)
            costs.append(self.of_usage(usage))
            # A server that ignores the flex tier bills the standard one.
            if any(prices.tier == "flex" for prices in self._lists):
                costs.append(self._dearest(usage, "default"))
        return max(float("inf") if cost is None else float(cost) for cost in costs)

    def _dearest(self, usage: RequestUsage, tier: str | None) -> Decimal | None:
        if self._price:
            return self._at_own_price(usage, self._price, tier)
        costs = [prices.of_usage(usage, tier) for prices in self._lists]
        known = [cost for cost in costs if cost is not None]
        return max(known) if len(known) == len(costs) else None

    def _at_own_price(self, usage: RequestUsage, price: Price, tier: str | None) -> Decimal:
        """The user's price is that of a live call."""
        is_halved = self._delivery == "batch" or (self._delivery == "flex" and tier in (None, "flex"))
        return _at_price(usage, price) / (2 if is_halved else 1)


class _PriceList:
    """The listed prices of one route, with what the price data leaves out."""

    def __init__(self, route: Route, delivery: Delivery) -> None:
        self._is_batch = delivery == "batch"
        self._sells_flex = "flex" in deliveries_of(route.model)
        self._model = route.model
        self._sells_priority = route.quirks.sells_priority
        self._lifetime = route.cache_lifetime
        self.tier = route.service_tier

    def likeness(self, response: ModelResponse) -> tuple[bool, bool]:
        """Greatest for the route that gave this response."""
        is_named = (response.model_name or "").startswith(self._model.model_name)
        return response.provider_name == self._model.system, is_named

    def of_usage(self, usage: RequestUsage, tier: str | None) -> Decimal | None:
        response = ModelResponse(
            [],
            usage=usage,
            model_name=self._model.model_name,
            provider_name=self._model.system,
            provider_url=self._model.base_url,
            provider_details={"service_tier": tier},
        )
        return self.of_response(response)

    def of_response(self, response: ModelResponse) -> Decimal | None:
        """The tier in the reply comes first, since a provider may serve a priority request as a standard one."""
        tier = _tier_served(response) or self.tier
        usage = copy(response.usage)
        usage.cache_read_tokens = cache_hits(usage)
        names_lifetimes = {"cache_write_5m_tokens", "cache_write_1h_tokens"} & vars(usage).keys()
        if self._lifetime == _HOUR and not names_lifetimes:
            vars(usage)["cache_write_1h_tokens"] = usage.cache_write_tokens
        try:
            cost = self._at_tier(replace(response, usage=usage), tier)
            if self._lifetime == 12 * _HOUR and usage.cache_write_tokens:
                plain = replace(response, usage=RequestUsage(input_tokens=usage.input_tokens))
                input_rate = self._at_tier(plain, tier) / usage.input_tokens
                cost += usage.cache_write_tokens * input_rate * _TWELVE_HOUR_SURCHARGE
        except (LookupError, ValueError):
            return None
        return cost

    def _at_tier(self, response: ModelResponse, tier: str | None) -> Decimal:
        if self._is_batch:
            return _listed_in_batch(response)
        cost = _listed(response, tier)
        if tier == "flex" and self._sells_flex and cost == _listed(response, None):
            return _listed_in_batch(response)  # The price data lacks many flex rates, which are those of a batch.
        if tier == "priority" and self._sells_priority and cost == _listed(response, None):
            return cost * _UNLISTED_PRIORITY
        return cost


def _tier_served(response: ModelResponse) -> str | None:
    details: Mapping[str, str] = response.provider_details or {}
    return tier_named(details.get("service_tier") or details.get("traffic_type"))


def _listed(response: ModelResponse, tier: str | None) -> Decimal:
    details = {**(response.provider_details or {}), "service_tier": tier or "default"}
    return replace(response, provider_details=details).cost().total_price


def _listed_in_batch(response: ModelResponse) -> Decimal:
    """Half the standard price, where the price data has no batch rate."""
    standard = _listed(replace(response, provider_details=None), None)
    cost = _listed(replace(response, provider_details={"processing": "batch"}), None)
    return standard / 2 if cost == standard else cost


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

"""What differs between providers, beyond what Pydantic AI's profiles say: caching, service tiers and reporting."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, cast

from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from .models import Settings, has_breakpoints, is_on_openai, speaks_openai_chat, speaks_openai_responses

SHORTEST_LIFETIME = 300.0
"""Seconds of idleness after which the shortest provider caches have expired."""

CacheUse = Literal["read", "rewritten", "unused"]
"""What later calls do with the prefix: read it from the cache, pay to write it again, or pay the plain price."""


@dataclass(frozen=True)
class Quirks:
    """How one provider departs from the usual."""

    streams_unasked: bool = False
    """Pydantic AI streams from it when the reply may be long."""
    meters_cache_reads: bool = True
    """Tokens that are read from the cache count against the rate limit."""
    needs_marker: bool = False
    """It cannot be counted on to cache what is not marked."""
    omits_cache_misses: bool = False
    """It reports hits, and leaves the field out on a miss."""
    sells_priority: bool = False
    """It bills the priority tier at a premium."""


_QUIRKS = {
    "anthropic": Quirks(streams_unasked=True, meters_cache_reads=False, needs_marker=True),
    "azure": Quirks(sells_priority=True),
    "bedrock": Quirks(streams_unasked=True, meters_cache_reads=False, needs_marker=True, sells_priority=True),
    "google": Quirks(omits_cache_misses=True, sells_priority=True),
    "google-cloud": Quirks(omits_cache_misses=True, sells_priority=True),
    "openai": Quirks(sells_priority=True),
    "openrouter": Quirks(sells_priority=True),
}


def quirks_of(provider: str | None) -> Quirks:
    return _QUIRKS.get(provider or "", Quirks())


@dataclass(frozen=True)
class Route:
    """One model on one provider, with the settings that reach it."""

    model: Model
    settings: Settings

    @property
    def quirks(self) -> Quirks:
        return quirks_of(self.model.system)

    @property
    def is_cache_off(self) -> bool:
        return self.settings.get("cache") is False

    @property
    def takes_cache_setting(self) -> bool:
        return bool(self.model.profile.get("supports_cache"))

    @property
    def takes_marker(self) -> bool:
        # OpenRouter turns a marker into GPT's own, although its profile leaves the `cache` setting off.
        return self.takes_cache_setting or bool(self.model.profile.get("openrouter_supports_cache_control"))

    @property
    def is_marked(self) -> bool:
        return self.takes_marker and not self.is_cache_off

    @property
    def can_decline_writes(self) -> bool:
        """GPT-5.6 and later write every prompt to the cache at a premium, unless they can be told not to."""
        return self.speaks_openai and has_breakpoints(self.model) and self.takes_cache_setting

    @property
    def speaks_openai(self) -> bool:
        return speaks_openai_chat(self.model) or speaks_openai_responses(self.model)

    @property
    def needs_one_user_message(self) -> bool:
        """Many servers' chat templates refuse two user messages in a row."""
        return speaks_openai_chat(self.model) and self.model.system != "openrouter" and not is_on_openai(self.model)

    @property
    def cache_use(self) -> CacheUse:
        if self.is_marked:
            return "read"
        if has_breakpoints(self.model):
            return "unused" if self.can_decline_writes else "rewritten"
        # An Azure deployment's own name may stand for any model, so the dearest case is assumed.
        if self.model.system == "azure" and self.model.context_window is None:
            return "rewritten"
        if self.takes_marker or self.quirks.needs_marker or "claude" in self.model.model_name.lower():
            return "unused"
        return "read"

    @property
    def caches_in_batches(self) -> bool:
        """OpenAI's models before GPT-5 get no cached price in a batch."""
        return not (self.speaks_openai and re.match(r"gpt-[34]|o\d", self.model.model_name))

    @property
    def cache_setting(self) -> dict[str, object]:
        """Pydantic AI's `cache` setting for the prefix alone, with the retention that the user asked for."""
        cache = self.settings.get("cache")
        retention = cache.get("retention") if isinstance(cache, Mapping) else cache
        if isinstance(retention, str):
            return {"messages": False, "retention": retention}
        return {"messages": False}

    @property
    def cache_lifetime(self) -> float:
        """Seconds for which an entry is kept. A retention that the route lacks is rounded to one that it has."""
        if not self.is_marked:
            return SHORTEST_LIFETIME
        retention = self.model.resolve_cache_retention(cast(ModelSettings, {"cache": self.cache_setting}))
        return retention.total_seconds() if retention else SHORTEST_LIFETIME

    @property
    def service_tier(self) -> str | None:
        """The tier that is asked for. A provider's own setting overrides the common one."""
        own = None
        if self.speaks_openai:
            own = self.settings.get("openai_service_tier")
        elif self.model.system == "bedrock":
            own = self.settings.get("bedrock_service_tier", {}).get("type")
        elif self.model.system == "google-cloud":
            own = self.settings.get("google_cloud_service_tier")
        return tier_named(own or self.settings.get("service_tier"))


def tier_named(name: str | None) -> str | None:
    """The price list's name for a tier. Vertex has its own, such as `pt_then_flex` and `ON_DEMAND_PRIORITY`."""
    if not name:
        return None
    return next((tier for tier in ("priority", "flex") if tier in name.lower()), name)

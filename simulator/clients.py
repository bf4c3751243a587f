"""Pydantic AI models that call a simulator through the real SDKs."""

from __future__ import annotations

from pydantic_ai.models import Model

from .exchange import Api, Cache

_DEFAULTS: dict[Cache, tuple[str, Api]] = {
    "markers": ("claude-sonnet-4-6", "messages"),
    "automatic": ("gpt-4.1", "chat"),
    "breakpoints": ("gpt-5.6-sol", "responses"),
}
CACHES = tuple(_DEFAULTS)


def model_at(url: str, cache: Cache = "markers", *, name: str | None = None, api: Api | None = None) -> Model:
    """A model as a user would build it, so the SDK's own retries are on."""
    default_name, default_api = _DEFAULTS[cache]
    name, api = name or default_name, api or default_api
    # Each SDK takes a second or more to import, so only the one in use is loaded.
    if api == "messages":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(name, provider=AnthropicProvider(base_url=url, api_key="simulated"))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=f"{url}/v1", api_key="simulated")
    return OpenAIChatModel(name, provider=provider) if api == "chat" else OpenAIResponsesModel(name, provider=provider)

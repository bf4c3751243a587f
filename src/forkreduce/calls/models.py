"""Choosing a model, and what the transport must know about it: its limits, its dialect and its keys."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.wrapper import WrapperModel

from ..types.errors import ArgumentError, ForkReduceError, needs_extra
from .prefix import digest

_EXTRAS = {
    "anthropic": "anthropic",
    "azure": "openai",
    "azure-responses": "openai",
    "bedrock": "bedrock",
    "deepseek": "openai",
    "google": "google",
    "google-cloud": "google",
    "google-interactions": "google",
    "litellm": "openai",
    "ollama": "openai",
    "openai": "openai",
    "openai-chat": "openai",
    "openai-responses": "openai",
    "openrouter": "openai",
    "vllm": "openai",
}
"""The extra that installs each provider's SDK."""
# Settings that change how a request travels or is billed, and not what it is answered with.
_TRAVEL_SETTINGS = re.compile(r"(^|_)(timeout|cache|max_retries|extra_headers|service_tier)(_|$)")
_SECRET_HEADERS = re.compile("key|auth|token|secret|cookie", re.IGNORECASE)
_SHORTEST_KEY = 8

Settings = Mapping[str, Any]


def openai_compatible_model(
    model_name: str | None = None, *, api_key: str | None = None, base_url: str | None = None
) -> Model:
    """A model on OpenAI, or on any server that speaks its Chat Completions API.

    What is left out is read from `OPENAI_MODEL` or `FORKREDUCE_MODEL`, `OPENAI_API_KEY` and `OPENAI_BASE_URL`.
    """
    with needs_extra("openai", "openai_compatible_model()"):
        from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

    name = model_name or os.environ.get("OPENAI_MODEL") or os.environ.get("FORKREDUCE_MODEL")
    if not name:
        raise ForkReduceError("Name a model, or set OPENAI_MODEL.", code="bad_model")
    try:
        provider = OpenAIProvider(api_key=api_key or None, base_url=base_url or None)
    except UserError as error:
        raise ForkReduceError("Pass api_key, or set OPENAI_API_KEY.", code="bad_model") from error
    provider.client.max_retries = 0
    chat = OpenAIChatModel(name, provider=provider)
    # Current OpenAI models take tools only on the Responses API, which most other servers lack.
    return OpenAIResponsesModel(name, provider=provider) if is_on_openai(chat) else chat


def resolve_model(model: Model | str) -> Model:
    """Resolve a string once, since each resolution opens a new connection pool."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str):
        raise ArgumentError(f"The model must be a Pydantic AI Model or a model string, not {type(model).__name__}.")
    try:
        if extra := _EXTRAS.get(model.partition(":")[0]):
            with needs_extra(extra, model):
                return infer_model(model)
        return infer_model(model)
    except (UserError, ValueError) as error:
        cause = str(error).partition(" To try Pydantic AI")[0]  # What follows is about its Agent.
        raise ForkReduceError(f"Cannot use the model {model!r}: {cause}", code="bad_model") from error


def members(model: Model) -> list[Model]:
    """The models that can really answer, behind any wrappers and fallbacks. The first is tried first."""
    if isinstance(model, WrapperModel):
        return members(model.wrapped)
    return [member for inner in getattr(model, "models", ()) for member in members(inner)] or [model]


def is_on_openai(model: Model) -> bool:
    host = urlsplit(model.base_url or "").hostname or ""
    return f".{host}".endswith(".api.openai.com")


def speaks_openai_chat(model: Model) -> bool:
    # By name, as importing the class needs the OpenAI SDK.
    return any(base.__name__ == "OpenAIChatModel" for base in type(model).__mro__)


def speaks_openai_responses(model: Model) -> bool:
    return any(base.__name__ == "OpenAIResponsesModel" for base in type(model).__mro__)


def has_breakpoints(model: Model) -> bool:
    """Whether it is GPT-5.6 or later, which caches up to a marker and bills the write."""
    return bool(model.profile.get("openai_supports_prompt_cache_breakpoints"))


def takes_tools(model: Model) -> bool:
    return all(map(_takes_tools, members(model)))


def _takes_tools(member: Model) -> bool:
    if speaks_openai_chat(member):
        # Azure is reported to refuse them as OpenAI does, but only OpenAI's profile says so.
        is_refused_by_azure = member.system == "azure" and has_breakpoints(member)
        if is_refused_by_azure or member.profile.get("openai_chat_function_tools_require_reasoning_off"):
            return False
    return member.profile.get("supports_tools", True)


def context_window(model: Model) -> int | None:
    return min((window for member in members(model) if (window := member.context_window)), default=None)


def caches_on_completion(model: Model) -> bool:
    """Whether the cache entry is known to appear only after the whole reply."""
    return any("deepseek" in f"{member.system} {member.model_name}".lower() for member in members(model))


def chosen_settings(member: Model, model: Model, settings: Settings) -> Settings:
    """The settings that reach one member of a model: its own, overridden by the model's and then by the session's."""
    return {**(member.settings or {}), **(model.settings or {}), **settings}


def longest_reply(model: Model, settings: Settings) -> int | None:
    """Pydantic AI lists an output limit only for Claude. For other models the window is the only bound."""
    limits = []
    for member in members(model):
        profile: Settings = member.profile
        max_tokens = chosen_settings(member, model, settings).get("max_tokens")
        limits.append(max_tokens or profile.get("anthropic_max_output_tokens") or member.context_window)
    return max(filter(None, limits)) if all(limits) else None


def secrets_of(model: Model, settings: Settings) -> list[str]:
    """The keys that a request carries. Providers echo a bad one in their errors, which end up in logs and reports."""
    keys = list(settings.get("extra_headers", {}).values())
    for member in members(model):
        client = getattr(member, "client", None)
        keys += [getattr(client, name, None) for name in ("api_key", "auth_token")]
        keys += [key for name, key in getattr(client, "default_headers", {}).items() if _SECRET_HEADERS.search(name)]
    words = (word for key in keys if isinstance(key, str) for word in key.split())
    return [word for word in words if len(word) >= _SHORTEST_KEY]


def identity_of(model: Model, settings: Settings) -> str:
    """A hash of the model, its address and the settings that can change a reply."""
    names = [[member.system, member.model_name, member.base_url] for member in members(model)]
    deciding = {name: value for name, value in settings.items() if not _TRAVEL_SETTINGS.search(name)}
    return digest([names, _in_order(deciding)])


def _in_order(value: object) -> object:
    if isinstance(value, Mapping):
        return sorted([str(key), _in_order(item)] for key, item in value.items())
    return [_in_order(item) for item in value] if isinstance(value, list | tuple) else repr(value)

"""Choosing a model, and reading what it can do."""

from __future__ import annotations

import os
from urllib.parse import urlsplit

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.models.wrapper import WrapperModel

from ..core.errors import ForkReduceError, needs_extra

_EXTRAS = ("anthropic", "google", "openai")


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
        raise ForkReduceError(f"The model must be a Pydantic AI Model or a model string, not {type(model).__name__}.")
    try:
        for extra in _EXTRAS:
            if model.startswith(extra):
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


def takes_tools(model: Model) -> bool:
    return all(
        member.profile.get("supports_tools", True)
        and not (speaks_openai_chat(member) and member.profile.get("openai_chat_function_tools_require_reasoning_off"))
        for member in members(model)
    )


def context_window(model: Model) -> int | None:
    return min((window for member in members(model) if (window := member.context_window)), default=None)


def caches_on_completion(model: Model) -> bool:
    """Whether the cache entry is known to appear only after the whole reply."""
    return any("deepseek" in f"{member.system} {member.model_name}".lower() for member in members(model))

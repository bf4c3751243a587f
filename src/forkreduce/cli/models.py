"""What `--model` and `--base-url` mean."""

from __future__ import annotations

import inspect
import os
import re
from typing import Any
from urllib.parse import urlsplit

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import Provider, infer_provider_class

from .. import ForkReduceError, openai_compatible_model
from ..testing import KeywordModel

OFFLINE = "offline"

_NO_KEY = "unused"
"""The SDKs insist on a key, even for a server that wants none and for a call that is never made."""
_NO_SERVER = "http://localhost/openai/v1"
"""Some insist on an address too."""

_KEY_VARIABLES = {
    "azure": "AZURE_OPENAI_API_KEY",
    "azure-responses": "AZURE_OPENAI_API_KEY",
    "litellm": "LITELLM_API_KEY",
    "ollama": "OLLAMA_API_KEY",
    "vllm": "VLLM_API_KEY",
}
"""Pydantic AI's other providers declare their own."""
_ADDRESS_VARIABLES = {
    "azure": "AZURE_OPENAI_ENDPOINT",
    "azure-responses": "AZURE_OPENAI_ENDPOINT",
    "ollama": "OLLAMA_BASE_URL",
    "vllm": "VLLM_BASE_URL",
}
"""The providers that have no address of their own."""
_CLOUDS = ("bedrock", "google-cloud")
"""Their SDKs look for credentials in many places, and any key that we pass would override those."""
_OLLAMA_TAG = re.compile(r"(latest|instruct|text|v\d[\d.]*|\d[\d.x]*[bm])(-[\w.-]+)?")


def model_for(name: str, base_url: str | None, *, will_call: bool = True) -> Model | str:
    """The model that the options name. Unless it will be called, it needs no key."""
    if name == OFFLINE:
        if base_url is not None:
            raise ForkReduceError("--base-url needs the name of a model on that server, not offline.")
        return KeywordModel()
    if base_url is not None:
        _require_url(base_url)
        if name.startswith("openai:") or not _names_provider(name):
            key = os.environ.get("OPENAI_API_KEY") or _NO_KEY
            return openai_compatible_model(name.removeprefix("openai:"), base_url=base_url, api_key=key)
    elif ":" not in name:
        raise ForkReduceError(
            f"Name the provider too, as in anthropic:claude-sonnet-4-6, or give --base-url for {name}."
        )
    elif will_call or not _names_provider(name):
        return name
    try:
        return infer_model(name, provider_factory=lambda prefix: _provider(prefix, base_url, will_call))
    except ImportError:
        return name  # The library then names the missing extra.
    except (UserError, ValueError) as error:
        raise ForkReduceError(f"Cannot use the model {name!r}: {error}", code="bad_model") from error


def _names_provider(name: str) -> bool:
    """False for a server's own name that has a colon in it, such as `llama3:8b` or `mistral:7b`."""
    prefix, _, rest = name.partition(":")
    if not rest or (_OLLAMA_TAG.fullmatch(rest) and prefix not in _ADDRESS_VARIABLES):
        return False
    try:
        infer_provider_class(prefix)
    except ValueError:
        return False
    except ImportError:
        pass  # It is a provider, and its SDK is missing.
    return True


def _provider(prefix: str, base_url: str | None, will_call: bool) -> Provider[Any]:
    if prefix.startswith("gateway/"):  # Pydantic AI's gateway has one key of its own, whatever is behind it.
        from pydantic_ai.providers.gateway import gateway_provider

        gateway_key = os.environ.get("PYDANTIC_AI_GATEWAY_API_KEY") or _NO_KEY
        return gateway_provider(prefix.removeprefix("gateway/"), api_key=gateway_key, base_url=base_url or _NO_SERVER)
    provider_class = infer_provider_class(prefix)
    parameters = inspect.signature(provider_class).parameters
    arguments: dict[str, object] = {}
    if base_url is None and prefix in _ADDRESS_VARIABLES:
        base_url = os.environ.get(_ADDRESS_VARIABLES[prefix]) or _NO_SERVER
    if prefix == "bedrock" and not will_call:
        arguments["region_name"] = os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"

    # Some key is always passed, since OpenAI's SDK would otherwise send OPENAI_API_KEY to this other provider.
    key = os.environ.get(_KEY_VARIABLES.get(prefix, "")) or provider_class.credential_from_env() or _NO_KEY
    if "api_key" in parameters and not (will_call and prefix in _CLOUDS):
        arguments["api_key"] = key
    if base_url is None:
        return provider_class(**arguments)

    for parameter in ("base_url", "azure_endpoint", "api_base"):
        if parameter in parameters:
            arguments[parameter] = base_url
            return provider_class(**arguments)
    if "openai_client" not in parameters:
        raise UserError("this provider cannot be given an address. Leave out --base-url, or the provider's prefix.")
    from openai import AsyncOpenAI

    arguments = {"openai_client": AsyncOpenAI(base_url=base_url, api_key=key)}
    return provider_class(**arguments)


def _require_url(url: str) -> None:
    # The message leaves the URL out, as it can hold a password.
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ForkReduceError("--base-url must be a URL such as http://localhost:8080/v1.")

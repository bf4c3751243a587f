"""What `--model` and `--base-url` mean."""

from __future__ import annotations

import os
from urllib.parse import urlsplit

from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import infer_provider_class

from .. import ForkReduceError, openai_compatible_model
from ..testing import KeywordModel

OFFLINE = "offline"

_NO_KEY = "unused"
"""The SDKs insist on a key, even for a server that wants none and for a call that is never made."""


def model_for(name: str, base_url: str | None, *, will_call: bool = True) -> Model | str:
    provider = name.partition(":")[0]
    if name == OFFLINE:
        if base_url is not None:
            raise ForkReduceError("--base-url needs the name of a model on that server, not offline.")
        return KeywordModel()
    if base_url is not None:
        _require_url(base_url)
        if provider == "anthropic":
            return _with_provider(name, base_url=base_url, api_key=os.environ.get("ANTHROPIC_API_KEY") or _NO_KEY)
        key = os.environ.get("OPENAI_API_KEY") or _NO_KEY
        return openai_compatible_model(name.removeprefix("openai:"), base_url=base_url, api_key=key)
    if ":" not in name:
        raise ForkReduceError(
            f"Name the provider too, as in anthropic:claude-sonnet-4-6, or give --base-url for {name}."
        )
    if not will_call and provider in ("anthropic", "google", "openai"):
        return _with_provider(name, api_key=_NO_KEY)
    return name


def _with_provider(name: str, **arguments: str) -> Model | str:
    try:
        return infer_model(name, provider_factory=lambda provider: infer_provider_class(provider)(**arguments))
    except ImportError:
        return name  # The library then names the missing extra.


def _require_url(url: str) -> None:
    # The message leaves the URL out, as it can hold a password.
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ForkReduceError("--base-url must be a URL such as http://localhost:8080/v1.")

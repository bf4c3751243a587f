"""The one request path."""

from __future__ import annotations

import asyncio
import math
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from opentelemetry import trace
from pydantic_ai import direct
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.models.instrumented import InstrumentationSettings, instrument_model
from pydantic_ai.usage import RequestUsage

from ..core.failures import Failure, FailureKind
from ..core.policy import Policy
from ..core.prefix import Prefix, digest
from ..core.query import Query
from ..core.reply import Reply
from ..core.text import estimate_tokens, text_tokens
from ..core.transcripts import message_texts
from ..core.usage import ESTIMATED
from .choice import members, speaks_openai_chat
from .errors import failure_of
from .pricing import Pricer
from .wire import Wire

Instrument = InstrumentationSettings | bool | None

# Settings that change how a request travels or is billed, and not what it is answered with.
_TRAVEL_SETTINGS = re.compile(r"(^|_)(timeout|cache|max_retries|extra_headers|service_tier)(_|$)")
_SECRET_HEADERS = re.compile("key|auth|token|secret|cookie", re.IGNORECASE)
_SHORTEST_KEY = 8
_SDK_TIMEOUT = 600
_STREAMED_UNASKED = ("anthropic", "bedrock")
"""Pydantic AI streams from these when the reply may be long."""
_NAMES_STREAMING = re.compile(r"\bstream", re.IGNORECASE)


class Sender:
    def __init__(
        self, model: Model, prefix: Prefix, policy: Policy, settings: Mapping[str, Any], instrument: Instrument
    ) -> None:
        self.model = model
        self._prefix = prefix
        self._timeout = policy.timeout
        self._wire = Wire(model, prefix, settings)
        self.pricer = Pricer(model, policy.price, long_retention=self._wire.long_retention)
        self._instrumented = instrument_model(model, _tracing(instrument))
        self._can_stream = True
        self.max_tokens: int | None = self._wire.chosen_settings.get("max_tokens")
        self.longest_reply = _longest_reply(model, settings)
        """The most output tokens that one call can be billed for, where that is known."""
        needs_marker = members(model)[0].profile.get("supports_cache")
        self.may_cache = not (needs_marker and self._wire.chosen_settings.get("cache") is False)
        self.identity = _identity(model, self._wire.chosen_settings)
        """A hash of all that decides the reply to a given prompt."""

    async def send(self, query: Query[Any], on_first_token: Callable[[], None] | None = None) -> Reply:
        """Send one request. It is streamed only for a caller who waits for its first token."""
        started = time.perf_counter()
        try:
            async with asyncio.timeout(self._timeout) as deadline:
                response = await self._request(query, on_first_token)
        except Exception as error:
            cause = TimeoutError(f"no reply within {self._timeout:g} s") if deadline.expired() else error
            failure = failure_of(cause, self._secrets())
            reply = Reply(failure=self._after_stream(failure) if on_first_token and self._streams() else failure)
        else:
            reply = Reply(self._billed(response, query))
        return replace(reply, elapsed_ms=(time.perf_counter() - started) * 1000)

    async def _request(self, query: Query[Any], on_first_token: Callable[[], None] | None) -> ModelResponse:
        # An Agent does this for each run, and the direct API does not: a client cannot move between event loops.
        getattr(self.model, "_refresh_http_client", lambda: None)()
        request: dict[str, Any] = {
            "model": self._instrumented,
            "messages": self._wire.messages(query),
            "model_settings": {**self._sdk_timeout(), **self._wire.settings},
            "model_request_parameters": self._wire.parameters(query),
            "instrument": False,
        }
        if on_first_token and self._streams():
            try:
                async with direct.model_request_stream(**request) as stream:
                    async for _ in stream:
                        on_first_token()
                    return self._whole(stream.get())
            except NotImplementedError:
                self._can_stream = False
        response = await direct.model_request(**request)
        return self._whole(response) if response.provider_name in _STREAMED_UNASKED else response

    def _whole(self, response: ModelResponse) -> ModelResponse:
        """A gateway can end a stream early and cleanly. Half a text would then pass for an answer."""
        # On Chat Completions, Pydantic AI fills in "stop" where the server gave no reason.
        is_assumed = response.finish_reason == "stop" and any(map(speaks_openai_chat, members(self.model)))
        mapped = None if is_assumed else response.finish_reason
        if self.model.base_url and not (mapped or (response.provider_details or {}).get("finish_reason")):
            self._can_stream = False
            raise ConnectionError("the stream ended before the reply did")
        return response

    def _sdk_timeout(self) -> dict[str, float]:
        """The SDKs have a limit of their own, which would cut a longer `Policy.timeout` short."""
        is_needed = _SDK_TIMEOUT < self._timeout < math.inf and "timeout" not in self._wire.chosen_settings
        return {"timeout": self._timeout} if is_needed else {}

    def _after_stream(self, failure: Failure) -> Failure:
        """Some servers and accounts refuse to stream. The same request can then be tried unstreamed."""
        if failure.code not in ("http_400", "http_422", "http_501") or not _NAMES_STREAMING.search(failure.message):
            return failure
        self._can_stream = False
        return replace(failure, kind=FailureKind.TRANSPORT, retryable=True)

    def _streams(self) -> bool:
        scripted_without_stream = any(getattr(member, "stream_function", 1) is None for member in members(self.model))
        return self._can_stream and not scripted_without_stream

    def _billed(self, response: ModelResponse, query: Query[Any]) -> ModelResponse:
        """The response with its cost, and with estimated usage if the provider gave none."""
        if not (response.usage.input_tokens or response.usage.output_tokens):
            usage = RequestUsage(
                input_tokens=estimate_tokens(self._prefix.bytes + self._prefix.branch_bytes(query)),
                output_tokens=sum(map(text_tokens, message_texts([response]))),
                details={**response.usage.details, ESTIMATED: 1},
            )
            response = replace(response, usage=usage)
        costs = [self.pricer.of_response(response)]
        # A fallback model pays for the replies that it rejects, and leaves them out of the usage.
        for usage in filter(None, (attempt.usage for attempt in response.failed_attempts or ())):
            costs.append(self.pricer.of_usage(usage) if usage.cost is None else usage.cost)
            response = replace(response, usage=response.usage + usage)
        response.usage.cost = None if None in costs else sum(filter(None, costs), Decimal(0))
        return response

    def _secrets(self) -> list[str]:
        """Providers echo a bad key in their errors, and failures end up in logs and reports."""
        clients = [getattr(member, "client", None) for member in members(self.model)]
        keys = [getattr(client, name, None) for client in clients for name in ("api_key", "auth_token")]
        keys += self._wire.chosen_settings.get("extra_headers", {}).values()
        for client in clients:
            keys += [
                key for name, key in getattr(client, "default_headers", {}).items() if _SECRET_HEADERS.search(name)
            ]
        words = (word for key in keys if isinstance(key, str) for word in key.split())
        return [word for word in words if len(word) >= _SHORTEST_KEY]


def _longest_reply(model: Model, settings: Mapping[str, Any]) -> int | None:
    """Pydantic AI lists an output limit only for Claude. For other models the window is the only bound."""

    def of(member: Model) -> int | None:
        chosen: dict[str, Any] = {**(member.settings or {}), **(model.settings or {}), **settings}
        profile: Mapping[str, Any] = member.profile
        return chosen.get("max_tokens") or profile.get("anthropic_max_output_tokens") or member.context_window

    limits = [of(member) for member in members(model)]
    return max(filter(None, limits)) if all(limits) else None


def _tracing(instrument: Instrument) -> InstrumentationSettings | bool:
    """Spans leave prompts and replies out, unless the caller passes settings that keep them."""
    if instrument is None:
        instrument = not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return InstrumentationSettings(include_content=False) if instrument is True else instrument


def _identity(model: Model, settings: Mapping[str, Any]) -> str:
    names = [[member.system, member.model_name, member.base_url] for member in members(model)]
    deciding = {name: value for name, value in settings.items() if not _TRAVEL_SETTINGS.search(name)}
    return digest([names, _in_order(deciding)])


def _in_order(value: object) -> object:
    if isinstance(value, Mapping):
        return sorted([str(key), _in_order(item)] for key, item in value.items())
    return [_in_order(item) for item in value] if isinstance(value, list | tuple) else repr(value)

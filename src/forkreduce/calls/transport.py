"""The boundary to the provider: a query goes in, and a billed reply comes out. Providers' quirks stop here."""

from __future__ import annotations

import asyncio
import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Protocol, cast

from opentelemetry import trace
from pydantic_ai import direct
from pydantic_ai.messages import (
    CachePoint,
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ThinkingPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.batch import BatchRequest
from pydantic_ai.models.instrumented import InstrumentationSettings, instrument_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from ..types.failures import Failure, FailureKind
from ..types.outputs import PlainText
from ..types.policy import Policy
from ..types.query import Query
from ..types.text import count_bytes
from ..types.usage import ESTIMATED
from .bedrock import one_boto_request
from .delivery import Delivery
from .errors import failure_of
from .models import (
    caches_on_completion,
    chosen_settings,
    context_window,
    identity_of,
    is_on_openai,
    longest_reply,
    members,
    secrets_of,
    speaks_openai_chat,
    speaks_openai_responses,
)
from .prefix import Prefix, message_texts
from .pricing import Pricer
from .routes import CacheUse, Route, quirks_of, tier_named
from .scope import logger

Instrument = InstrumentationSettings | bool | None
OnFirstToken = Callable[[RequestUsage], None]
"""Is called once, with the usage that the stream has reported by then."""

_SDK_TIMEOUT = 600
_NAMES_STREAMING = re.compile(r"\bstream", re.IGNORECASE)


@dataclass
class Reply:
    """What one request came back with, before it is validated: a response with its cost, or a failure."""

    response: ModelResponse | None = None
    failure: Failure | None = None
    elapsed_ms: float = 0.0
    replayed: bool = False
    """It came from the store, and no request was sent."""
    receipts: dict[str, float | None] = field(default_factory=dict)
    """What was paid for it and for the replies that led to it, as in `QueryResult.receipts`."""


class Sender(Protocol):
    """Sends one request, and states what it asks of the limits."""

    pricer: Pricer
    is_paced: bool
    """Concurrency, rates and pauses apply to it. If not, only the budget does."""
    can_be_left: bool
    """A later run can fetch the reply, so a run that stops need not wait for it."""

    async def send(self, query: Query, on_first_token: OnFirstToken | None) -> Reply:
        """Send the request, within the transport's own timeout. A fault is returned in the reply, and not raised."""


class Transport(Protocol):
    """Sends the queries of one prefix, and states what the layers above must know about the provider."""

    identity: str
    """A hash of all that decides the reply to a given prompt."""
    pricer: Pricer
    context_window: int | None
    max_tokens: int | None
    longest_reply: int | None
    """The most output tokens that one call can be billed for, where that is known."""
    model_count: int
    """How many models one request can reach, through fallbacks."""
    may_cache: bool
    """The user has not turned the cache off."""
    cache_use: CacheUse
    cache_lifetime: float
    caches_at_first_token: bool
    """The other calls need not wait for the whole of the warm-up's reply."""
    meters_cache_reads: bool
    needs_gate: bool
    """Its caller is to hold the other calls back until one has filled the cache."""

    def identity_at(self, max_tokens: int | None) -> str:
        """The identity that it would have with this `max_tokens`. The store's keys include it."""

    def turn(self, query: Query, key: str) -> AbstractAsyncContextManager[Sender]:
        """Wait until one attempt at the query may go. Its reply is to be stored, under this key, within the block."""

    async def sends_prefix_cheaply(self, key: str) -> bool:
        """False if the request with this key would pay for the documents in full, where a shorter one might do."""


class LiveTransport:
    """Sends each request at once, through `pydantic_ai.direct`, laid out so that only the prefix is cached."""

    is_paced = True
    can_be_left = False
    needs_gate = True

    def __init__(
        self,
        model: Model,
        prefix: Prefix,
        policy: Policy,
        settings: Mapping[str, object],
        instrument: Instrument,
        delivery: Delivery = "live",
    ) -> None:
        if delivery == "flex":
            settings = {**settings, "service_tier": "flex"}
        self._wants_flex = delivery == "flex"
        self._has_missed_flex = False
        self._model = model
        self._members = members(model)
        self._prefix = prefix
        self._timeout = policy.timeout
        self._chosen = chosen_settings(self._members[0], model, settings)
        self._instrumented = instrument_model(model, _tracing(instrument))
        self._can_stream = all(getattr(member, "stream_function", True) for member in self._members)

        self._routes = [Route(member, chosen_settings(member, model, settings)) for member in self._members]
        first = self._routes[0]
        self._marked = next((route for route in self._routes if route.is_marked and not first.is_cache_off), None)
        self._marker = CachePoint(ttl="1h" if self._marked and self._marked.cache_lifetime >= 3600 else "5m")
        self._needs_one_user_message = any(route.needs_one_user_message for route in self._routes)
        self._settings = cast(ModelSettings, {**settings, **self._own_settings()})

        self.identity = identity_of(model, self._chosen)
        self.pricer = Pricer(model, policy.price, settings, delivery)
        self.context_window = context_window(model)
        self.max_tokens: int | None = self._chosen.get("max_tokens")
        self.longest_reply = longest_reply(model, settings)
        self.model_count = len(self._members)
        self.may_cache = not (first.is_cache_off and first.cache_use != "read")
        self.cache_use = first.cache_use
        self.cache_lifetime = first.cache_lifetime
        if self._wants_flex:
            # A request waits in the provider's queue first, and that time is not taken from the entry's lifetime.
            self.cache_lifetime += policy.timeout
        self.caches_at_first_token = not caches_on_completion(model)
        self.meters_cache_reads = first.quirks.meters_cache_reads

    def identity_at(self, max_tokens: int | None) -> str:
        settings = {name: value for name, value in self._chosen.items() if name != "max_tokens"}
        return identity_of(self._model, settings | ({"max_tokens": max_tokens} if max_tokens else {}))

    def turn(self, query: Query, key: str) -> AbstractAsyncContextManager[Sender]:
        return nullcontext(self)

    async def sends_prefix_cheaply(self, key: str) -> bool:
        return True

    def batch_request(self, query: Query) -> BatchRequest:
        """The same request, for a batch. It gets its id there."""
        settings = self._settings.copy()
        settings.pop("timeout", None)
        parameters = self._parameters(query)
        if parameters.output_tools and not self._prefix.is_shared_by(query):
            # Every tool is sent only to keep the prefix the same, and this request does not start with the prefix.
            replies = [message for message in query.history or () if isinstance(message, ModelResponse)]
            needed = {call.tool_name for reply in replies for call in reply.tool_calls}
            needed.add(self._prefix.schemas[query.output].name)
            parameters.output_tools = [tool for tool in parameters.output_tools if tool.name in needed]
        return BatchRequest(
            custom_id="request",
            messages=self._messages(query),
            model_settings=settings,
            model_request_parameters=parameters,
        )

    async def send(self, query: Query, on_first_token: OnFirstToken | None) -> Reply:
        """Send one request. It is streamed only for a caller who waits for its first token."""
        started = time.perf_counter()
        try:
            async with asyncio.timeout(self._timeout) as deadline:
                with one_boto_request(self._members, self._timeout):
                    response = await self._request(query, on_first_token)
        except Exception as error:
            cause = TimeoutError(f"no reply within {self._timeout:g} s") if deadline.expired() else error
            failure = failure_of(cause, secrets_of(self._model, self._chosen))
            if on_first_token and self._can_stream:
                failure = self._after_stream(failure)
            reply = Reply(failure=failure)
        else:
            if self._wants_flex:
                self._note_tier(response)
            reply = Reply(self.billed(response, query))
        reply.elapsed_ms = (time.perf_counter() - started) * 1000
        return reply

    async def _request(self, query: Query, on_first_token: OnFirstToken | None) -> ModelResponse:
        # An Agent does this for each run, and the direct API does not: a client cannot move between event loops.
        # The public way, `async with model`, would close the connections whenever no request is in flight.
        getattr(self._model, "_refresh_http_client", lambda: None)()
        request: dict[str, Any] = {
            "model": self._instrumented,
            "messages": self._messages(query),
            "model_settings": self._settings.copy(),
            "model_request_parameters": self._parameters(query),
            "instrument": False,
        }
        if on_first_token and self._can_stream:
            try:
                async with direct.model_request_stream(**request) as stream:
                    has_begun = False
                    async for _ in stream:
                        if not has_begun:
                            has_begun = True
                            on_first_token(stream.get().usage)
                    return self._whole(stream.get())
            except NotImplementedError:
                self._can_stream = False
        response = await direct.model_request(**request)
        return self._whole(response) if quirks_of(response.provider_name).streams_unasked else response

    def _own_settings(self) -> dict[str, object]:
        own: dict[str, object] = {}
        if not any("max_retries" in member.unsupported_settings for member in self._members):
            own["max_retries"] = 0
        # The SDKs have a limit of their own, which would cut a longer `Policy.timeout` short.
        takes_timeout = any("timeout" not in member.unsupported_settings for member in self._members)
        if takes_timeout and _SDK_TIMEOUT < self._timeout < math.inf and "timeout" not in self._chosen:
            own["timeout"] = self._timeout
        if self._marked:
            own["cache"] = self._marked.cache_setting
        elif self._can_decline_writes() and "openai_prompt_cache_options" not in self._chosen:
            # In this mode only what is marked is written, and nothing is marked.
            own["openai_prompt_cache_options"] = {"mode": "explicit"}
        if all(map(is_on_openai, self._members)) and "openai_prompt_cache_key" not in self._chosen:
            own["openai_prompt_cache_key"] = self._prefix.hash[:32]
        # The Responses API keeps each request, documents and all, unless it is told not to.
        if any(map(speaks_openai_responses, self._members)) and "openai_store" not in self._chosen:
            own["openai_store"] = False
        return own

    def _can_decline_writes(self) -> bool:
        """The option reaches every model of a fallback that speaks OpenAI's API, so each of those must take it."""
        reached = [route for route in self._routes if route.speaks_openai]
        return bool(reached) and all(route.can_decline_writes for route in reached)

    def _messages(self, query: Query) -> list[ModelMessage]:
        messages = _with_requests_merged([_never_silent(message) for message in self._prefix.transcript(query)])
        first = messages[0]
        if not (isinstance(first, ModelRequest) and self._prefix.starts(messages)):
            return messages
        documents, rest = self._prefix.documents.rendered, list(first.parts[1:])
        if self._marked:
            messages[0] = replace(first, parts=[UserPromptPart([documents, self._marker]), *rest])
        elif self._needs_one_user_message and rest and isinstance(rest[0], UserPromptPart):
            messages[0] = replace(first, parts=[UserPromptPart(f"{documents}\n\n{rest[0].content}"), *rest[1:]])
        return messages

    def _parameters(self, query: Query) -> ModelRequestParameters:
        prefix = self._prefix
        text = ModelRequestParameters(
            instruction_parts=[InstructionPart(prefix.instructions)] if prefix.instructions else None
        )
        if query.output is PlainText or prefix.mode == "prompted":
            return text
        schema = prefix.schemas[query.output]
        if prefix.mode == "native":
            definition = OutputObjectDefinition(schema.json_schema, schema.name, schema.description)
            return replace(text, output_mode="native", output_object=definition, prompted_output_template=False)
        # TestModel does not read the tail, and answers with the first tool.
        tools = [schema.tool()] if self._members[0].system == "test" else prefix.tools
        return replace(text, output_mode="tool", output_tools=tools, allow_text_output=False)

    def _whole(self, response: ModelResponse) -> ModelResponse:
        """A gateway can end a stream early and cleanly. Half a text would then pass for an answer."""
        # On Chat Completions, Pydantic AI fills in "stop" where the server gave no reason.
        is_assumed = response.finish_reason == "stop" and any(map(speaks_openai_chat, self._members))
        mapped = None if is_assumed else response.finish_reason
        if self._model.base_url and not (mapped or (response.provider_details or {}).get("finish_reason")):
            self._can_stream = False
            raise ConnectionError("the stream ended before the reply did")
        return response

    def _after_stream(self, failure: Failure) -> Failure:
        """Some servers and accounts refuse to stream. The same request can then be tried unstreamed."""
        if failure.code not in ("http_400", "http_422", "http_501") or not _NAMES_STREAMING.search(failure.message):
            return failure
        self._can_stream = False
        return replace(failure, kind=FailureKind.TRANSPORT, retryable=True)

    def _note_tier(self, response: ModelResponse) -> None:
        """OpenAI names the tier in every reply, so a server in its dialect that names none has ignored ours."""
        details = response.provider_details = dict(response.provider_details or {})
        if all(route.speaks_openai for route in self._routes):
            details["service_tier"] = details.get("service_tier") or "default"
        tier = tier_named(details.get("service_tier") or details.get("traffic_type"))
        if tier not in (None, "flex") and not self._has_missed_flex:
            self._has_missed_flex = True
            logger.warning("Flex was asked for, and the provider served another tier. Such calls cost the full price.")

    def billed(self, response: ModelResponse, query: Query) -> ModelResponse:
        """The response with its cost, and with estimated usage if the provider gave none."""
        if not (response.usage.input_tokens or response.usage.output_tokens):
            tokens_in = self._prefix.ratio.tokens_in
            usage = RequestUsage(
                input_tokens=tokens_in(self._prefix.bytes + self._prefix.branch_bytes(query)),
                output_tokens=tokens_in(sum(map(count_bytes, message_texts([response])))),
                details={**response.usage.details, ESTIMATED: 1},
            )
            response = replace(response, usage=usage)
        elif quirks_of(response.provider_name).omits_cache_misses:
            # A field counts as reported once it is set.
            response.usage.cache_read_tokens = response.usage.cache_read_tokens or 0
        costs = [self.pricer.of_response(response)]
        # A fallback model pays for the replies that it rejects, and leaves them out of the usage.
        for usage in filter(None, (attempt.usage for attempt in response.failed_attempts or ())):
            costs.append(self.pricer.of_usage(usage) if usage.cost is None else usage.cost)
            response = replace(response, usage=response.usage + usage)
        response.usage.cost = None if None in costs else sum(filter(None, costs), Decimal(0))
        return response


def _tracing(instrument: Instrument) -> InstrumentationSettings | bool:
    """Spans leave prompts and replies out, unless the caller passes settings that keep them."""
    if instrument is None:
        instrument = not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return InstrumentationSettings(include_content=False) if instrument is True else instrument


def _never_silent(message: ModelMessage) -> ModelMessage:
    """Providers refuse an earlier reply that is blank or only reasoning, and chat templates refuse to go without it."""
    is_silent = isinstance(message, ModelResponse) and all(
        isinstance(part, ThinkingPart) or (isinstance(part, TextPart) and not part.content.strip())
        for part in message.parts
    )
    return ModelResponse([TextPart("(no reply)")]) if is_silent else message


def _with_requests_merged(messages: list[ModelMessage]) -> list[ModelMessage]:
    merged: list[ModelMessage] = []
    for message in messages:
        if merged and isinstance(message, ModelRequest) and isinstance(merged[-1], ModelRequest):
            message = replace(message, parts=[*merged[-1].parts, *message.parts])
            merged.pop()
        merged.append(message)
    return merged

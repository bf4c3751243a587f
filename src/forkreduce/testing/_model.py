"""Keyword matching behind Pydantic AI's model interface."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponseStreamEvent,
    SystemPromptPart,
    TextContent,
    TextPart,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from ..types.policy import Price
from ..types.text import text_tokens
from ._answering import Prompt, answer

_NAME = "keyword-matcher-not-an-llm"


class KeywordModel(Model):
    """A stand-in that is not an LLM: it matches a question's keywords against the documents.

    It fills an output type with real passages, so quotes and block ids verify, and says "not found" where no
    passage matches. A field with a pattern or a validator may refuse what it writes. It understands nothing, so use
    it to try a plan, never to judge a document. The same request always gets the same reply. Token counts are
    estimates, and the cost is zero.
    """

    price = Price(input=0, output=0)

    def __init__(self) -> None:
        super().__init__(profile=ModelProfile(supports_json_schema_output=True, supports_json_object_output=True))

    @property
    def model_name(self) -> str:
        return _NAME

    @property
    def system(self) -> str:
        return "forkreduce"

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        _, parameters = self.prepare_request(model_settings, model_request_parameters)
        prompt = _prompt(messages, parameters)
        reply = answer(prompt)
        content = reply.content
        part = ToolCallPart(reply.tool, content, f"call_{len(messages)}") if reply.tool else TextPart(content)
        texts = [prompt.system, *(text for turn in prompt.turns for text in turn)]
        usage = RequestUsage(
            input_tokens=sum(map(text_tokens, texts)), output_tokens=text_tokens(content), cost=Decimal(0)
        )
        return ModelResponse([part], usage=usage, model_name=_NAME, finish_reason="tool_call" if reply.tool else "stop")

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        response = await self.request(messages, model_settings, model_request_parameters)
        yield _Stream(self.prepare_request(model_settings, model_request_parameters)[1], response)


@dataclass
class _Stream(StreamedResponse):
    """A finished reply, sent in one piece."""

    _reply: ModelResponse

    async def _get_event_iterator(self) -> AsyncIterator[ModelResponseStreamEvent]:
        self._usage, self.finish_reason = self._reply.usage, self._reply.finish_reason
        yield self._parts_manager.handle_part(vendor_part_id=0, part=self._reply.parts[0])

    async def close_stream(self) -> None:
        """There is no connection to close."""

    @property
    def model_name(self) -> str:
        return _NAME

    @property
    def provider_name(self) -> None:
        return None

    @property
    def provider_url(self) -> None:
        return None

    @property
    def timestamp(self) -> datetime:
        return self._reply.timestamp


def _prompt(messages: Sequence[ModelMessage], parameters: ModelRequestParameters) -> Prompt:
    requests = [message for message in messages if isinstance(message, ModelRequest)]
    system = [part.content for request in requests for part in request.parts if isinstance(part, SystemPromptPart)]
    system += [part.content for part in parameters.instruction_parts or ()] or [requests[-1].instructions or ""]
    turns: list[list[str]] = [[]]
    for message in messages:
        if isinstance(message, ModelRequest):
            turns[-1] += _user_texts(message)
        else:
            turns.append([])
    tools = {tool.name: tool.parameters_json_schema for tool in (*parameters.output_tools, *parameters.function_tools)}
    schema = parameters.output_object.json_schema if parameters.output_object else None
    return Prompt("\n\n".join(system), turns, tools, bool(tools) and not parameters.allow_text_output, schema)


def _user_texts(request: ModelRequest) -> Iterator[str]:
    for part in request.parts:
        if isinstance(part, UserPromptPart):
            for item in [part.content] if isinstance(part.content, str) else part.content:
                if isinstance(item, str | TextContent):
                    yield item if isinstance(item, str) else item.content

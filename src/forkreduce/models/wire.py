"""What goes on the wire, laid out so that the provider caches the prefix and nothing else."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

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
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings

from ..core.outputs import PlainText
from ..core.prefix import Prefix
from ..core.query import Query
from .choice import is_on_openai, members, speaks_openai_chat, speaks_openai_responses


class Wire:
    def __init__(self, model: Model, prefix: Prefix, settings: Mapping[str, Any]) -> None:
        self._prefix = prefix
        self._members = members(model)
        self.chosen_settings = {**(self._members[0].settings or {}), **(model.settings or {}), **settings}
        self._marks_cache = self.chosen_settings.get("cache") is not False and any(
            member.profile.get("supports_cache") for member in self._members
        )
        # Many chat templates refuse two user messages in a row.
        self._joins_user_text = not self._marks_cache and any(
            speaks_openai_chat(member) and member.system != "openrouter" and not is_on_openai(member)
            for member in self._members
        )
        self.settings = cast(ModelSettings, {**settings, **self._own_settings()})

    def _own_settings(self) -> dict[str, Any]:
        own: dict[str, Any] = {}
        if not any("max_retries" in member.unsupported_settings for member in self._members):
            own["max_retries"] = 0
        if self._marks_cache:
            retention = self._retention()
            own["cache"] = {"messages": False, **({"retention": retention} if retention else {})}
        if all(map(is_on_openai, self._members)) and "openai_prompt_cache_key" not in self.chosen_settings:
            own["openai_prompt_cache_key"] = self._prefix.hash[:32]
        # The Responses API keeps each request, documents and all, unless it is told not to.
        if any(map(speaks_openai_responses, self._members)) and "openai_store" not in self.chosen_settings:
            own["openai_store"] = False
        return own

    def _retention(self) -> str | None:
        cache = self.chosen_settings.get("cache")
        retention = cache.get("retention") if isinstance(cache, Mapping) else cache
        return retention if isinstance(retention, str) else None

    @property
    def long_retention(self) -> bool:
        return self._retention() in ("1h", "12h")

    def messages(self, query: Query[Any]) -> list[ModelMessage]:
        messages = _with_requests_merged([_never_silent(message) for message in self._prefix.transcript(query)])
        first = messages[0]
        if not (isinstance(first, ModelRequest) and self._prefix.starts(messages)):
            return messages
        documents, rest = self._prefix.documents.rendered, list(first.parts[1:])
        if self._marks_cache:
            marker = CachePoint(ttl="1h" if self.long_retention else "5m")
            messages[0] = replace(first, parts=[UserPromptPart([documents, marker]), *rest])
        elif self._joins_user_text and rest and isinstance(rest[0], UserPromptPart):
            messages[0] = replace(first, parts=[UserPromptPart(f"{documents}\n\n{rest[0].content}"), *rest[1:]])
        return messages

    def parameters(self, query: Query[Any]) -> ModelRequestParameters:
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

"""The frozen head of every request: tools, instructions and documents."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, get_args

from pydantic import BaseModel
from pydantic_ai.messages import (
    BaseToolCallPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.tools import ToolDefinition

from ..citations.short_quotes import INSTRUCTION
from ..types.documents import DocumentIndex
from ..types.errors import ArgumentError, UnregisteredOutputError
from ..types.outputs import PlainText
from ..types.query import Query
from ..types.schemas import OutputSchema, pack_of
from ..types.text import clean_text, count_bytes, weight
from .tokens import TokenRatio, least_tokens

OutputMode = Literal["tools", "prompted", "native"]

_HASH_VERSION = 1
_FRAMING_TOKENS = 100
"""Role markers, and the provider's own words around a prompt."""


class Prefix:
    """What every request of a session starts with, held once. It also adds a query to make a whole transcript."""

    def __init__(
        self,
        documents: DocumentIndex,
        instructions: str,
        outputs: Sequence[type[BaseModel]],
        mode: OutputMode,
        has_packs: bool = False,
        ratio: TokenRatio | None = None,
        short_quotes: bool = False,
    ) -> None:
        if mode not in get_args(OutputMode):
            raise ArgumentError(f"output_mode must be one of {', '.join(get_args(OutputMode))}, not {mode!r}.")
        self.documents = documents
        self.ratio = ratio or TokenRatio()
        self._own_instructions = self.instructions = clean_text(instructions)
        self.has_short_quotes = short_quotes
        if short_quotes:
            self.instructions = f"{self.instructions}\n\n{INSTRUCTION}".lstrip()
        self.outputs = tuple(outputs)
        self.mode = mode
        self.schemas = _schemas(self.outputs)
        self.packs = {output: pack_of(output) for output in self.schemas} if has_packs else {}
        if has_packs:
            self.schemas = _schemas([*self.outputs, *self.packs.values()])
        self.tools = [schema.tool() for schema in self.schemas.values()] if mode == "tools" else []
        texts = [_tools_text(self.tools), self.instructions, documents.rendered]
        # Keys are not sorted: reordered fields are different bytes to the provider's cache.
        self.hash = digest([_HASH_VERSION, mode, has_packs, *texts])
        keyed_tools = _tools_text(self._keyed_tools())
        self._head = [_HASH_VERSION, mode, has_packs, keyed_tools]
        self._unkeyed_bytes = count_bytes(texts[0]) - count_bytes(keyed_tools)
        self._unkeyed_bytes += len(self.instructions) - len(self._own_instructions)
        self.characters = sum(map(len, texts))
        self.bytes = sum(map(count_bytes, texts))
        self._documents_part = UserPromptPart(documents.rendered)

    def _keyed_tools(self) -> list[ToolDefinition]:
        """The tools on which the store's keys depend.

        An output that we add to a released set is marked `is_left_out_of_store_keys`, so that the replies which were
        paid for before it came still replay. Its own replies are told apart by their tails, which name it.
        """
        added = [output for output in self.outputs if getattr(output, "is_left_out_of_store_keys", False)]
        added += [self.packs[output] for output in added if output in self.packs]
        names = {self.schemas[output].name for output in added}
        return [tool for tool in self.tools if tool.name not in names]

    @cached_property
    def file_name(self) -> str:
        """Where the prefix holds one file of a corpus, that file's name."""
        documents = self.documents.documents
        return documents[0].doc_id if len(documents) == 1 and documents[0].sha256 else ""

    def hash_under(self, file_name: str, *, whole_quotes: bool = False) -> str:
        """Its hash for the store's keys, as if its file had this name, and perhaps as if it asked for whole quotes."""
        text = self.documents.rendered_as(file_name) if self.file_name else self.documents.rendered
        return digest([*self._head, self._own_instructions if whole_quotes else self.instructions, text])

    @cached_property
    def tokens_at_most(self) -> int:
        """A cautious count of its tokens, for deciding what fits the window."""
        return self._cautious_tokens(self.bytes)

    @cached_property
    def keyed_tokens_at_most(self) -> int:
        """The same without what came after version 0.1.0, so that a long document is still cut in the same places."""
        return self._cautious_tokens(self.bytes - self._unkeyed_bytes) if self._unkeyed_bytes else self.tokens_at_most

    def _cautious_tokens(self, size: int) -> int:
        extra = sum(weight(text) - count_bytes(text) for text in (self.instructions, self.documents.rendered))
        return self.ratio.steady_tokens_in(size + extra) + _FRAMING_TOKENS

    @cached_property
    def tokens_at_least(self) -> int:
        return least_tokens(self.documents.rendered)

    def require(self, output: object) -> None:
        """Refuse an output type that the prefix has no tool for."""
        if output not in self.outputs:
            name = getattr(output, "__name__", repr(output))
            raise UnregisteredOutputError(f"Add {name} to build(outputs=[...]).", code="unregistered_output")

    def output_named(self, name: str) -> type[BaseModel]:
        """The output type whose class has this name."""
        for output in self.outputs:
            if output.__name__ == name:
                return output
        raise UnregisteredOutputError(f"{name} is not one of the worker's outputs.", code="unregistered_output")

    def tail(self, query: Query) -> str:
        """The query's text as it is sent. Naming the output here leaves the tool choice, and so the cache, alone."""
        text = clean_text(query.tail)
        if query.output is PlainText:
            return text
        schema = self.schemas[query.output]
        if self.mode == "tools":
            return f"{text}\n\nReply by calling the `{schema.name}` tool."
        return f"{text}\n\nReply with one JSON object that matches the `{schema.name}` schema:\n{schema.text}"

    def transcript(self, query: Query) -> list[ModelMessage]:
        """The messages that ask the query."""
        request = ModelRequest([UserPromptPart(self.tail(query))], instructions=self.instructions or None)
        return [*query.history, request] if query.history else self.restore([request])

    def response(self, query: Query, payload: str) -> ModelResponse:
        """An answer that came in another conversation, as a reply to this query.

        It has none of that reply's reasoning or ids, which providers refuse after any other prompt.
        """
        if query.output is PlainText or self.mode != "tools":
            return ModelResponse([TextPart(payload)])
        call_id = f"call_{digest([query.id, payload])[:24]}"
        return ModelResponse([ToolCallPart(self.schemas[query.output].name, payload, call_id)])

    def starts(self, messages: Sequence[ModelMessage]) -> bool:
        """Whether the transcript starts with these documents."""
        first = messages[0].parts[0] if messages and messages[0].parts else None
        return isinstance(first, UserPromptPart) and first.content == self.documents.rendered

    def strip(self, messages: Sequence[ModelMessage]) -> list[ModelMessage]:
        """A transcript without the documents, so that a stored form holds them once."""
        if not self.starts(messages) or not isinstance(messages[0], ModelRequest):
            return list(messages)
        return [replace(messages[0], parts=messages[0].parts[1:]), *messages[1:]]

    def restore(self, branch: Sequence[ModelMessage]) -> list[ModelMessage]:
        """Put the documents back in front of a stripped transcript."""
        if not branch or not isinstance(branch[0], ModelRequest):
            return list(branch)
        return [replace(branch[0], parts=[self._documents_part, *branch[0].parts]), *branch[1:]]

    def branch_texts(self, query: Query) -> list[str]:
        """All that the query sends after the prefix."""
        return [*message_texts(self.strip(query.history or ())), self.tail(query)]

    def branch_bytes(self, query: Query) -> int:
        return sum(map(count_bytes, self.branch_texts(query)))

    def is_shared_by(self, query: Query) -> bool:
        """False for a query that continues a transcript of other documents."""
        return not query.history or self.starts(query.history)


def message_texts(messages: Sequence[ModelMessage]) -> Iterator[str]:
    """What each part says, without timestamps and ids."""
    for message in messages:
        for part in message.parts:
            if isinstance(part, BaseToolCallPart):
                yield f"{part.tool_name} {part.args if isinstance(part.args, str) else part.args_as_json_str()}"
            else:
                content = getattr(part, "content", "")
                yield content if isinstance(content, str) else repr(content)


def closed(response: ModelResponse) -> list[ModelMessage]:
    """The response and a return for each tool call, without which providers refuse to continue."""
    returns = [ToolReturnPart(call.tool_name, "Received.", call.tool_call_id) for call in response.tool_calls]
    return [response, ModelRequest(returns)] if returns else [response]


def digest(value: object) -> str:
    """The SHA-256 of the value's JSON."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _tools_text(tools: Sequence[ToolDefinition]) -> str:
    described = [[tool.name, tool.description, tool.parameters_json_schema] for tool in tools]
    return json.dumps(described) if described else ""


def _schemas(outputs: Sequence[type[BaseModel]]) -> dict[type[BaseModel], OutputSchema]:
    if not outputs:
        raise ArgumentError("outputs must name at least one type.", code="bad_outputs")
    schemas = [(output, OutputSchema.of(output)) for output in outputs if output is not PlainText]
    names = [schema.name for _, schema in schemas]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ArgumentError(f"Two output types are named {repeated[0]}.", code="bad_outputs")
    return dict(schemas)

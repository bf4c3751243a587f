"""A request and its reply, in one form for all three APIs."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from forkreduce.citations.short_quotes import INSTRUCTION
from forkreduce.testing._answering import Answer, Prompt, answer, split_prompt

from .tokens import count_tokens

Json = dict[str, Any]
Api = Literal["messages", "chat", "responses"]
Cache = Literal["markers", "automatic", "breakpoints"]


class Block(NamedTuple):
    """One piece of a prompt, in the order that the provider reads it."""

    role: Literal["tools", "system", "user", "assistant", "result"]
    text: str
    ttl: int | None = None
    """Seconds to keep the prompt up to here, if it ends in a cache marker."""
    call_id: str | None = None


class ToolCall(NamedTuple):
    name: str
    arguments: str
    """JSON text, which need not be valid."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    finish: Literal["stop", "length", "refusal", "content_filter"] = "stop"
    output_tokens: int | None = None
    """Bill and time the reply as this long, whatever it holds."""

    @property
    def tokens(self) -> int:
        if self.output_tokens is not None:
            return self.output_tokens
        return count_tokens(self.text) + sum(count_tokens(call.arguments) for call in self.calls)

    def within(self, limit: int | None) -> Reply:
        if limit is None or self.tokens <= limit:
            return self

        def cut(text: str) -> str:
            return text[: len(text) * limit // self.tokens]

        calls = tuple(ToolCall(call.name, cut(call.arguments)) for call in self.calls if limit)
        return replace(self, text=cut(self.text), calls=calls, finish="length", output_tokens=limit)


@dataclass
class Request:
    """What the hooks see."""

    api: Api
    body: Json = field(repr=False)
    blocks: list[Block] = field(repr=False)
    tools: dict[str, Json] = field(repr=False)
    """The schema of each tool that may be called."""
    must_call: bool
    schema: Json | None = field(repr=False)
    max_tokens: int | None
    number: int = 0
    """Its place in the log."""
    bytes_per_token: float | None = 4
    tier: Literal["default", "flex", "batch"] = "default"
    """How it is served. Flex and batch cost half."""

    @property
    def model(self) -> str:
        return str(self.body["model"])

    @property
    def stream(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def cache(self) -> Cache:
        if self.api == "messages":
            return "markers"
        version = re.match(r"gpt-(\d+(?:\.\d+)?)(?!\d)", self.model)
        return "breakpoints" if version and float(version[1]) >= 5.6 else "automatic"

    @cached_property
    def sizes(self) -> list[int]:
        return [count_tokens(block.text, self.bytes_per_token) for block in self.blocks]

    @cached_property
    def tails(self) -> list[str]:
        """What each user turn says after the documents. A repair or a retry has several."""
        return split_prompt(self._prompt)[1]

    @property
    def tail(self) -> str:
        return self.tails[-1]

    def answer(self) -> Any:
        """What `KeywordModel` would say: the object that was asked for, or text."""
        return self._answer.value

    def reply(self, value: Any, **changes: Any) -> Reply:
        """`value` as a tool call or as text, whichever was asked for. `changes` are fields of `Reply`."""
        tool = self._answer.tool
        content = Answer(tool, value).content
        return Reply(calls=(ToolCall(tool, content),), **changes) if tool else Reply(content, **changes)

    @cached_property
    def _answer(self) -> Answer:
        return answer(self._prompt)

    @cached_property
    def _prompt(self) -> Prompt:
        turns: list[list[str]] = [[]]
        for before, block in zip([None, *self.blocks], self.blocks, strict=False):
            if block.role == "user":
                turns[-1].append(block.text)
            elif block.role == "assistant" and not (before and before.role == "assistant"):
                turns.append([])
        system = "\n\n".join(block.text for block in self.blocks if block.role == "system")
        return Prompt(system, turns, self.tools, self.must_call, self.schema)


def keyword_reply(request: Request) -> Reply:
    """What `KeywordModel` would say, with short quotes where the instructions ask for them."""
    value = request.answer()
    if any(INSTRUCTION in block.text for block in request.blocks if block.role == "system"):
        value = _with_short_quotes(value)
    return request.reply(value)


def _with_short_quotes(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_short_quotes(each) for each in value]
    if not isinstance(value, dict):
        return value
    fields = {name: _with_short_quotes(each) for name, each in value.items()}
    words = str(fields.get("quote")).split()
    if len(words) > 12:
        fields["quote"] = " ".join([*words[:5], "...", *words[-5:]])
    return fields


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def parts_of(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def halves(text: str) -> tuple[str, str]:
    """A stream sends its first token apart from the rest."""
    return text[:4], text[4:]


DECODING: Json = {}
"""In a stream of events, the place after the first content where the time for decoding passes."""

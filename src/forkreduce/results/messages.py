"""Transcripts as plain JSON data, with each message and each long shared text held once."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelRequest, ModelResponse, UserPromptPart

from ..types.documents import DocumentIndex
from .values import Json, tagged, untagged

_URL_SECRETS = re.compile(r"(?<=//)[^/]*@|\?.*")
_UNTYPED = ("provider_details", "metadata")
"""Fields in which Pydantic AI's own JSON would bring a date back as text."""


def dump_messages(messages: Sequence[ModelMessage]) -> list[Json]:
    safe = [_without_secrets(message) if isinstance(message, ModelResponse) else message for message in messages]
    rows: list[Json] = ModelMessagesTypeAdapter.dump_python(
        safe, mode="json", exclude={"__all__": set(_UNTYPED)}, fallback=repr, warnings=False
    )
    for row, message in zip(rows, messages, strict=True):
        row.update((name, tagged(value)) for name in _UNTYPED if (value := getattr(message, name, None)) is not None)
    return rows


def load_messages(rows: Sequence[Json]) -> list[ModelMessage]:
    return ModelMessagesTypeAdapter.validate_python(
        [row | {name: untagged(row[name], {}) for name in _UNTYPED if name in row} for row in rows]
    )


def _without_secrets(response: ModelResponse) -> ModelResponse:
    """A base URL can hold a key, and so can the error of a model that another stood in for."""
    url = response.provider_url and _URL_SECRETS.sub("", response.provider_url)
    if url == response.provider_url and not response.failed_attempts:
        return response
    return replace(response, provider_url=url, failed_attempts=None)


class TranscriptWriter:
    """Collects the messages of many transcripts, and numbers each once."""

    def __init__(self, documents: DocumentIndex) -> None:
        self._messages: list[ModelMessage] = []
        self._numbers: dict[int, int] = {}
        self._texts = {documents.rendered: 0}

    def add(self, transcript: Sequence[ModelMessage]) -> list[int]:
        for message in transcript:
            if id(message) not in self._numbers:
                self._numbers[id(message)] = len(self._messages)
                self._messages.append(message)
        return [self._numbers[id(message)] for message in transcript]

    def tables(self) -> Json:
        """Text 0 is the rendered documents, which loading renders again."""
        rows = dump_messages([_emptied(message) for message in self._messages])
        for row, message in zip(rows, self._messages, strict=True):
            if isinstance(message, ModelRequest):
                row["instructions"] = self._number(message.instructions)
                row["leading_text"] = self._number(_leading_text(message))
        return {"texts": [None, *list(self._texts)[1:]], "messages": rows}

    def _number(self, text: str | None) -> int | None:
        return None if text is None else self._texts.setdefault(text, len(self._texts))


def read_messages(data: Json, documents: DocumentIndex) -> list[ModelMessage]:
    texts: dict[int | None, Any] = {**dict(enumerate(data["texts"])), 0: documents.rendered, None: None}
    rows = data["messages"]
    messages = load_messages([{**row, "instructions": None} if "leading_text" in row else row for row in rows])
    for row, message in zip(rows, messages, strict=True):
        if isinstance(message, ModelRequest):
            message.instructions = texts[row["instructions"]]
            if row["leading_text"] is not None and isinstance(first := message.parts[0], UserPromptPart):
                first.content = texts[row["leading_text"]]
    return messages


def _leading_text(request: ModelRequest) -> str | None:
    first = request.parts[0] if request.parts else None
    return first.content if isinstance(first, UserPromptPart) and isinstance(first.content, str) else None


def _emptied(message: ModelMessage) -> ModelMessage:
    if not isinstance(message, ModelRequest):
        return message
    parts: list[Any] = list(message.parts)
    if _leading_text(message) is not None:
        parts[0] = replace(parts[0], content="")
    return replace(message, parts=parts, instructions=None)

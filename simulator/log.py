"""What is remembered of each request."""

from __future__ import annotations

import json
import sys
import time
from dataclasses import dataclass, field
from typing import Any

from .billing import Usage
from .exchange import Json, Request, compact
from .faults import Fault


@dataclass(slots=True)
class Record:
    number: int
    model: str
    stream: bool
    tail: str
    """The last user turn, without the documents."""
    _body: tuple[str, ...] = field(repr=False)
    status: int | None = None
    """None while the call is in flight, and after a hang or a dropped connection."""
    fault: Fault | None = None
    usage: Usage = field(default_factory=Usage)
    cost: float = 0.0
    started: float = field(default_factory=time.monotonic)
    first_token: float | None = None
    ended: float | None = None
    batch: str | None = None
    """The id of the batch that held it."""

    @classmethod
    def of(cls, request: Request, limit: int) -> Record:
        # Calls repeat their tools, instructions and documents, so each piece is interned and held once.
        pieces = tuple(sys.intern(piece) for piece in _pieces(request.body, limit))
        return cls(request.number, request.model, request.stream, _cut(request.tail, limit), pieces)

    @property
    def body(self) -> Json:
        """The JSON that was sent, without the middle of any text longer than the simulator's `log_chars`."""
        return dict(json.loads("".join(self._body)))


def _pieces(body: Json, limit: int) -> list[str]:
    rest = {key: _shortened(value, limit) for key, value in body.items() if key != "tools"}
    tools = f',"tools":{compact(body["tools"])}}}' if "tools" in body else "}"
    return [*compact(rest)[:-1].replace("},{", "},\n{").split("\n"), tools]


def _shortened(value: Any, limit: int) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(child, limit) for key, child in value.items()}
    if isinstance(value, list):
        return [_shortened(child, limit) for child in value]
    return _cut(value, limit) if isinstance(value, str) else value


def _cut(text: str, limit: int) -> str:
    half = limit // 2
    return text if len(text) <= limit else f"{text[:half]}[{len(text) - 2 * half} characters]{text[len(text) - half :]}"

"""What a document's earlier legs did. A new leg runs the plan from its start, and takes those steps from here."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from ...core.documents import DocumentIndex
from ...core.query import QueryResult
from ...core.saved import Reader, Writer
from ...core.saved_values import Json


class Tape:
    """Each value is a query's result or plain data."""

    def __init__(self, earlier: Sequence[Json], outputs: Sequence[type[BaseModel]]) -> None:
        self._earlier: dict[str, deque[Any]] = {}
        self.written: list[tuple[str, Any]] = []
        for data in earlier:
            calls = Reader(data, outputs).call
            for key, row, value in data["steps"]:
                self._earlier.setdefault(key, deque()).append(value if row is None else calls[row])

    def has(self, key: str) -> bool:
        return bool(self._earlier.get(key))

    def take(self, key: str) -> Any:
        return self._earlier[key].popleft()

    def write(self, key: str, value: object) -> None:
        self.written.append((key, value))

    def dump(self) -> Json:
        writer = Writer(DocumentIndex([]))
        steps = [
            [key, writer.call(value), None] if isinstance(value, QueryResult) else [key, None, value]
            for key, value in self.written
        ]
        return {"steps": steps, **writer.tables()}

"""Any output, as lines of plain text and quotes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

from ..core.checks import CheckFailure
from ..core.documents import Span
from ..core.walk import Steps, fields_of, path_of, walk

_NEEDS_NO_LABEL = ("answer", "detail", "text", "summary", "value")
_COLLECTIONS = (list, tuple, set, frozenset)


class Line(NamedTuple):
    name: str
    text: str

    @property
    def label(self) -> str:
        return "" if self.name in _NEEDS_NO_LABEL else readable(self.name)


@dataclass(frozen=True)
class Quote:
    text: str
    """The source's own characters if there are spans, and otherwise only what the model claimed."""
    spans: tuple[Span, ...] = ()

    @classmethod
    def at(cls, spans: Sequence[Span]) -> Quote:
        return cls(" ".join(word for span in spans for word in span.text.split()), tuple(spans))

    @property
    def pages(self) -> list[int]:
        return sorted({span.page for span in self.spans if span.page is not None})


@dataclass(frozen=True)
class Part:
    """One model, dataclass or dict inside an output."""

    steps: Steps
    lines: list[Line]
    quotes: list[Quote]

    @property
    def heading(self) -> str:
        return " ".join(str(step + 1) if isinstance(step, int) else readable(str(step)) for step in self.steps)


def parts_of(output: object, spans: Mapping[str, Sequence[Span]], faults: Sequence[CheckFailure]) -> Iterator[Part]:
    for steps, node in walk(output):
        if fields := fields_of(node):
            path = path_of(steps)
            quotes = [Quote.at(spans[path])] if spans.get(path) else list(map(Quote, _claimed(fields, path, faults)))
            yield Part(steps, list(_lines(fields, is_root=not steps)), quotes)


def _is_citation(fields: Mapping[Any, Any]) -> bool:
    return "quote" in fields and "block_id" in fields


def _claimed(fields: Mapping[Any, Any], path: str, faults: Sequence[CheckFailure]) -> list[str]:
    if _is_citation(fields):
        return [] if fields["quote"] is None else [str(fields["quote"])]
    return [fault.quote for fault in faults if fault.quote and fault.path == path]


def _lines(fields: Mapping[Any, Any], *, is_root: bool) -> Iterator[Line]:
    shown_elsewhere = {"source_ids", *(("quote", "block_id") if _is_citation(fields) else ())}
    for name, value in fields.items():
        is_status = is_root and name == "found" and isinstance(value, bool)
        if name not in shown_elsewhere and not is_status and (text := text_of(value).strip()):
            yield Line(str(name), text)


def text_of(value: object) -> str:
    """Models and dicts give nothing here, as each is a part of its own."""
    if value is None or isinstance(value, Mapping) or fields_of(value):
        return ""
    if isinstance(value, _COLLECTIONS):
        members = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        return "; ".join(filter(None, map(text_of, members)))
    if isinstance(value, Enum):
        return text_of(value.value)
    if isinstance(value, bool):
        return "Yes" if value else "No"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def readable(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")

"""Any output, as lines of plain text and quotes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ..types.checks import CheckFailure
from ..types.citations import Cited, citations_in
from ..types.documents import DocumentIndex, Span
from ..types.sentences import Surroundings, sentence_around
from ..types.walk import Steps, fields_of, path_of, with_fields
from .amounts import is_number, number_text

if TYPE_CHECKING:
    from .run import RunResult

_NEEDS_NO_LABEL = ("answer", "detail", "text", "summary", "value")
_COLLECTIONS = (list, tuple, set, frozenset)


class Line(NamedTuple):
    """One field, as text."""

    name: str
    text: str
    digits: str = ""
    """A number without the separators that `text` has, for the tables."""

    @property
    def label(self) -> str:
        return "" if self.name in _NEEDS_NO_LABEL else readable(self.name)


@dataclass(frozen=True)
class Quote:
    """A passage that an output cites."""

    text: str
    """The source's own characters if there are spans, and otherwise only what the model claimed."""
    spans: tuple[Span, ...] = ()
    documents: DocumentIndex | None = field(default=None, compare=False)
    """Where the spans stand. A summary across documents has none."""

    @classmethod
    def at(cls, spans: Sequence[Span], documents: DocumentIndex) -> Quote:
        text = " ".join(word for span in spans for word in span.text.split())
        return cls(text, tuple(spans), documents if spans[0].block in documents.blocks else None)

    @cached_property
    def sentence(self) -> Surroundings:
        """The rest of its sentence."""
        return sentence_around(self.spans, self.documents) if self.documents else Surroundings("", "")

    @property
    def is_ocr(self) -> bool:
        return any(span.ocr for span in self.spans)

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


def output_parts(
    output: object, spans: Mapping[str, Sequence[Span]], faults: Sequence[CheckFailure], result: RunResult
) -> Iterator[Part]:
    """A part for each model, dataclass or dict in the output."""
    citations: dict[Steps, list[Cited]] = {}
    for cited in citations_in(output, result.citation_fields):
        citations.setdefault(cited.steps, []).append(cited)
    claimed: dict[str, list[Quote]] = {}
    for fault in faults:
        if fault.quote:
            claimed.setdefault(fault.path, []).append(Quote(fault.quote))
    for steps, _, fields in with_fields(output):
        path, own = path_of(steps), citations.get(steps, [])
        if spans.get(path):
            quotes = [Quote.at(spans[path], result.documents)]
        elif own:
            quotes = [Quote(cited.quote or "") for cited in own if cited.has_quote]
        else:
            quotes = claimed.get(path, [])
        shown_elsewhere = {"source_ids", *(name for cited in own for name in (cited.fields.quote, cited.fields.block))}
        if not steps and isinstance(fields.get("found"), bool):
            shown_elsewhere.add("found")
        lines = [_line(str(name), value) for name, value in fields.items() if name not in shown_elsewhere]
        yield Part(steps, [line for line in lines if line.text], quotes)


def _line(name: str, value: object) -> Line:
    if is_number(value):
        return Line(name, number_text(value, name), text_of(value))
    if isinstance(value, list | tuple) and all(map(is_number, value)):
        return Line(name, "; ".join(number_text(member, name) for member in value), text_of(value))
    return Line(name, text_of(value).strip())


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

"""Reading what a person typed or selected, and holding it against the question and the document."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from pydantic import BaseModel

from ..types.documents import Document, Span
from ..types.errors import ArgumentError
from ..types.text import clean_text
from .items import Item
from .marking import seen_hash
from .marks import Value
from .parts import text_of
from .reviews import Review

_TYPES = {"boolean": "yes/no", "number": "number", "integer": "number", "date": "date"}
_EXAMPLES = {"yes/no": "yes or no", "number": "a number, such as 1250.5", "date": "a date, such as 2026-03-31"}


class Form(NamedTuple):
    """What a correction of one answer must look like."""

    type: str
    choices: Sequence[str] = ()


def form_of(item: Item) -> Form:
    """The question's type, as a checklist names it. Any output without such an `answer` field takes text."""
    query = item.result and item.result.query
    if not query:
        return Form("text")
    choices = query.meta.get("choices")
    if choices and isinstance(choices, list | tuple):
        return Form("choice", [str(choice) for choice in choices])
    return Form(_answer_type(query.output))


@lru_cache(maxsize=256)
def _answer_type(output: type[BaseModel]) -> str:
    if not issubclass(output, BaseModel):
        return "text"
    field = output.model_json_schema().get("properties", {}).get("answer", {})
    kinds = [each.get("format") or each.get("type") for each in field.get("anyOf", [field])]
    return next((_TYPES[kind] for kind in kinds if kind in _TYPES), "text")


def marking_data(review: Review, item: Item) -> dict[str, object]:
    """What the served page needs in order to mark an answer, and to start a form from its mark."""
    form = form_of(item)
    data: dict[str, object] = {"seen": seen_hash(review, item), **form._asdict(), "answer": "", "note": "", "cite": []}
    if mark := item.mark:
        data |= {"decision": mark.decision, "is_stale": mark.is_stale, "answer": text_of(mark.answer)}
        data |= {"note": mark.note, "cite": [(span.block, span.text) for span in mark.passages]}
    return data


def fitted(answer: Value, form: Form) -> Value:
    """The answer as a value of the question's type. None, which says "not found", fits them all."""
    if answer is None:
        return None
    text = clean_text(str(answer)).strip()
    with suppress(ValueError, KeyError):
        if form.type == "yes/no":
            return {"yes": True, "true": True, "no": False, "false": False}[text.casefold()]
        if form.type == "number" and math.isfinite(float(text)):
            return float(text)
        if form.type == "date":
            return datetime.date.fromisoformat(text)
        if form.type == "choice":
            return {choice.strip().casefold(): choice for choice in form.choices}[text.casefold()]
        if form.type == "text" and text:
            return text
    wanted = f"one of: {', '.join(form.choices)}" if form.choices else _EXAMPLES.get(form.type, "some text")
    raise ArgumentError(f"The answer must be {wanted}.", code="bad_mark")


def located(passage: str | tuple[str, str], documents: Sequence[Document]) -> Span:
    """Where a passage first stands, apart from its spacing. A pair is a block's id and a passage in that block."""
    block_id, text = ("", passage) if isinstance(passage, str) else passage
    if text.strip() and (span := next(_places(text, block_id, documents), None)):
        return span
    raise ArgumentError(f"The cited text is not in the document: {text!r:.80}", code="bad_mark")


def _places(text: str, block_id: str, documents: Sequence[Document]) -> Iterator[Span]:
    pattern = re.compile(r"\s+".join(map(re.escape, text.split())))
    for document in documents:
        for block in document.blocks:
            if block_id in ("", block.block_id) and (match := pattern.search(block.text)):
                yield Span(document.doc_id, block.page, block.block_id, *match.span(), match[0], block.is_ocr)

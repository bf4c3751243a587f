"""What an answer is made of: passages that matched, or the inputs that a tail lists."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..types.walk import entries, walk
from ._search import Passage

NOT_FOUND = "Not found in the documents."
LABEL_FIELDS = ("topic", "title", "label", "question", "id")

_ID_LINE = re.compile(r"^id: (.*)$", re.MULTILINE)
_QUESTION = re.compile(r"^question: (.*(?:\n  .*)*)", re.MULTILINE)
_JSON_START = re.compile(r"^(?:json: )?(?=[{\[\"\d-]|true$|false$|null$)", re.MULTILINE)
_NOT_PROSE = {"quote", "block_id", "source_ids", "round", *LABEL_FIELDS}


@dataclass(frozen=True)
class Fact:
    text: str
    passages: Sequence[Passage] = ()
    found: bool = True
    input_id: str | None = None
    """Set where the fact is an input of a merge."""
    question: str = ""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """That input's own fields, which a field of the same name takes over."""


@dataclass(frozen=True)
class Listed:
    """One `id:` entry of a tail."""

    id: str
    question: str
    value: Any

    def as_fact(self) -> Fact:
        cited = [entry for _, entry in entries(self.value, "quote") if isinstance(entry["quote"], str)]
        passages = [Passage(entry["quote"], entry.get("block_id")) for entry in cited if entry["quote"]]
        fields = self.value if isinstance(self.value, dict) else {}
        rows = [row for _, row in entries(self.value, "source_ids")] or [self.value]
        texts = dict.fromkeys(text for text in map(_main_text, rows) if text not in ("", NOT_FOUND))
        text = " ".join(texts) or (passages[0].quote if passages else NOT_FOUND)
        found = bool(passages) or (bool(texts) and fields.get("found") is not False)
        return Fact(text, passages, found, self.id, self.question, fields)


def listed_in(tail: str) -> list[Listed]:
    parts = _ID_LINE.split(tail)[1:]
    return [_listed(id, body) for id, body in zip(parts[::2], parts[1::2], strict=True)]


def summary(facts: Sequence[Fact]) -> str:
    """The best passage, or in a merge the text of every input that found something."""
    found = [fact for fact in facts if fact.found]
    if not found:
        return NOT_FOUND
    return found[0].text if found[0].input_id is None else " ".join(dict.fromkeys(fact.text for fact in found))


def _listed(id: str, body: str) -> Listed:
    question = _QUESTION.search(body)
    return Listed(id, question[1].replace("\n  ", "\n") if question else "", _json_in(body))


def _json_in(body: str) -> Any:
    start = _JSON_START.search(body)
    try:
        return json.JSONDecoder().raw_decode(body, start.end())[0] if start else None
    except ValueError:
        return None


def _main_text(value: Any) -> str:
    """The longest string of a value, or else its first number."""
    leaves = [node for steps, node in walk(value) if _NOT_PROSE.isdisjoint(steps)]
    numbers = (str(node) for node in leaves if type(node) in (int, float))
    return max((node for node in leaves if isinstance(node, str)), key=len, default="") or next(numbers, "")

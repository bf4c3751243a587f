"""Answer a request by keyword matching. `KeywordModel` and the provider simulator both call this."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..plan.prompts import FAMILY_NOTE
from ..types.documents import END_MARKER
from ._facts import Fact, listed_in, summary
from ._filling import Filler
from ._scalars import Schema
from ._search import Index, Passage, index_of

_NAMED = re.compile(r"`([\w-]+)`")
_SCHEMA_SUFFIX = re.compile(r"^[^\n]*\bschema\b[^\n]*:\s*^(?=\{)", re.MULTILINE | re.IGNORECASE)
_DATA_LINE = re.compile(r'^.*: [\[{]["\]{].*$', re.MULTILINE)
_STRETCH = re.compile(
    r"^(?:List only the items that start in|(?P<one>Give just one item, from)) "
    r"blocks (?P<first>\S+) to (?P<last>\S+)[,.](?:\s|$)",
    re.MULTILINE,
)
# Words that tell feedback on the last reply from a new question on the same branch.
_FEEDBACK = re.compile(
    r"\b(?:(?:previous|last|your|that) (?:reply|answer|response|output|merge)|the reply|validation|source_ids|block_id"
    r"|quote_not_found|unknown_block|empty_quote)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Prompt:
    """All that is read of a request."""

    system: str
    turns: Sequence[Sequence[str]]
    """The user's texts, with a new turn after each reply of the model."""
    tools: Mapping[str, Schema] = field(default_factory=dict)
    must_call: bool = False
    schema: Schema | None = None
    """A native output schema."""


class Answer(NamedTuple):
    tool: str | None
    value: Any
    """Plain text, or the object that was asked for."""

    @property
    def content(self) -> str:
        return self.value if isinstance(self.value, str) else json.dumps(self.value, ensure_ascii=False)


class _Ask(NamedTuple):
    text: str
    tool: str | None
    schema: Schema | None


def answer(prompt: Prompt) -> Answer:
    documents, tails = split_prompt(prompt)
    asks = [_ask(tail, prompt) for tail in tails]
    _, tool, schema = next((ask for ask in asks[::-1] if ask.schema or not _is_feedback(ask.text)), asks[0])
    if schema is None:
        tool, schema = _unnamed_output(prompt)
    question = next((ask.text for ask in asks[:0:-1] if not _is_feedback(ask.text)), asks[0].text)
    index = index_of(documents, FAMILY_NOTE in prompt.system)
    if schema is None:
        return Answer(None, summary(_facts(question, index)))
    filler = Filler(schema)
    if filler.fields(filler.root).keys() == {"supported", "reason"}:
        # Matching keywords can find no fault in an answer.
        return Answer(tool, {"supported": True})
    match _list_fields(filler):
        case ("answers", {"id": _, "output": output}) if packed := listed_in(question):
            outputs = [{"id": item.id, "output": filler.fill(output, _facts(item.question, index))} for item in packed]
            return Answer(tool, {"answers": outputs})
        case (_, _) if stretch := _STRETCH.search(question):
            passages = index.all_in(question[: stretch.start()], stretch["first"], stretch["last"])
            facts = [Fact(" ".join(passage.quote.split()), [passage]) for passage in passages]
            return Answer(tool, filler.fill(filler.root, facts[:1] if stretch["one"] else facts))
        case ("explanations", {"item_id": _, "reason": _}):
            reasons = [{"item_id": id, "reason": "Keyword matching gives no reasons."} for id in _left_out(asks)]
            return Answer(tool, {"explanations": reasons})
    return Answer(tool, filler.fill({"$ref": "#"} if "$ref" not in schema else schema, _facts(question, index)))


def split_prompt(prompt: Prompt) -> tuple[str, list[str]]:
    """The documents, and what each turn asks about them."""
    first, *later = prompt.turns or [[]]
    tails = ["\n\n".join(texts) for texts in later]
    for place, text in enumerate(first):
        if (end := text.rfind(END_MARKER)) >= 0:
            tail = "\n\n".join([text[end + len(END_MARKER) :], *first[place + 1 :]])
            return text[:end], [tail.strip(), *tails]
    if len(first) > 1:
        return "\n\n".join(first[:-1]), [first[-1], *tails]
    text = "".join(first)
    if len(prompt.system) > len(text) or "\n\n" not in text:
        return prompt.system.partition(END_MARKER)[0], [text, *tails]
    documents, _, tail = text.rstrip().rpartition("\n\n")
    return documents, [tail, *tails]


def _ask(tail: str, prompt: Prompt) -> _Ask:
    """Part a tail from the closing words that name its output."""
    text, _, closing = tail.rstrip().rpartition("\n")
    for name in reversed(_NAMED.findall(closing)):
        if name in prompt.tools:
            return _Ask(text or closing.replace(name, ""), name, prompt.tools[name])
    return _stated_schema(tail) or _Ask(tail, None, None)


def _stated_schema(text: str) -> _Ask | None:
    for heading in reversed(list(_SCHEMA_SUFFIX.finditer(text))):
        try:
            schema, _ = json.JSONDecoder().raw_decode(text, heading.end())
        except ValueError:
            continue
        if "properties" in schema or "$ref" in schema:
            lines = text[: heading.start()].split("\n")
            return _Ask("\n".join(line for line in lines if f"`{schema.get('title')}`" not in line), None, schema)
    return None


def _unnamed_output(prompt: Prompt) -> tuple[str | None, Schema | None]:
    """The output of a plain Pydantic AI agent, whose prompt does not name it."""
    names = [name for name in prompt.tools if name.startswith("final_result")]
    if names := names or (list(prompt.tools) if prompt.must_call else []):
        return names[0], prompt.tools[names[0]]
    stated = _stated_schema(prompt.system)
    return None, prompt.schema or (stated.schema if stated else None)


def _is_feedback(text: str) -> bool:
    return not text.strip() or bool(_FEEDBACK.search(text))


def _list_fields(filler: Filler) -> tuple[str, dict[str, Schema]] | None:
    """For an output that is one list: its name, and the fields of an entry."""
    match list(filler.fields(filler.root).items()):
        case [(name, {"items": item})]:
            return name, filler.fields(item)
    return None


def _facts(tail: str, index: Index) -> list[Fact]:
    if inputs := [item for item in listed_in(tail) if item.value is not None]:
        return [item.as_fact() for item in inputs]
    # A gap-fill tail shows the merge as JSON, whose words are not what it asks for.
    passages = index.search(_DATA_LINE.sub("", tail)) if index.passages else _search_own_text(tail)
    return [Fact(" ".join(passage.quote.split()), [passage]) for passage in passages]


def _search_own_text(tail: str) -> list[Passage]:
    """With no documents, a tail is a task and then its text. A task such as "summarise" gets the opening."""
    task, _, text = tail.partition("\n\n")
    index = Index(text)
    return index.search(task) or index.passages[:1]


def _left_out(asks: Sequence[_Ask]) -> list[str]:
    """The ids that the last turn lists, or else the earlier inputs that it mentions."""
    last = asks[-1].text
    if listed := listed_in(last):
        return [item.id for item in listed]
    ids = dict.fromkeys(item.id for ask in asks for item in listed_in(ask.text))
    return [id for id in ids if re.search(rf"(?<![\w-]){re.escape(id)}(?![\w-])", last)]

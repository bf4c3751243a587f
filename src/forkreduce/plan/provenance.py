"""The one provenance mechanism: every reduce input carries the original ids behind it."""

from __future__ import annotations

from collections.abc import Awaitable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

from pydantic_core import to_json

from ..types.listing import labelled
from ..types.outputs import cited_ids
from ..types.reports import ReduceReport
from ..types.text import text_tokens
from ..types.walk import Steps, entries, fields_of, path_of, rewrite, walk

_LONGEST_QUESTION = 1000
_LINE_BREAKS_IN_JSON = {0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}


class ProvenanceCheck(Protocol):
    """Holds a merge against its inputs. Pass one to `reduce` as `check=`."""

    def evaluate(self, output: Any, input_ids: Sequence[str], /) -> ReduceReport | Awaitable[ReduceReport]:
        """The report on which of the inputs the output covers."""


class Provenance:
    """The default check of a merge: every traced entry must cite something, and only ids that exist."""

    def evaluate(self, output: object, input_ids: Sequence[str], /) -> ReduceReport:
        cited, known = dict.fromkeys(cited_ids(output)), set(input_ids)
        traced = list(entries(output, "source_ids"))
        untraced = [path_of(steps) for steps, entry in traced if not fields_of(entry)["source_ids"]]
        return ReduceReport(
            covered=[name for name in input_ids if name in cited],
            uncovered=[name for name in input_ids if name not in cited],
            invalid_refs=[name for name in cited if name not in known],
            untraced=untraced if traced else ["$"],
        )


@dataclass(frozen=True)
class Input:
    """One thing that a merge call is shown."""

    id: str
    """What the model cites: an original id, or the alias of an earlier merge's row."""
    value: object
    origins: tuple[str, ...]
    question: str = ""
    note: str = ""

    @cached_property
    def listing(self) -> str:
        question = self.question if len(self.question) <= _LONGEST_QUESTION else f"{self.question[:_LONGEST_QUESTION]}…"
        lines = [
            f"id: {self.id}",
            labelled("question", question) if question else "",
            one_line_json(self.value),
            labelled("note", self.note) if self.note else "",
        ]
        return "\n".join(filter(None, lines))

    @cached_property
    def tokens(self) -> int:
        return text_tokens(self.listing)


@dataclass(frozen=True)
class Merge:
    """An output that cites original ids only, and the original ids that it stands for."""

    output: Any
    origins: tuple[str, ...]

    @classmethod
    def citing(cls, output: object) -> Merge:
        return cls(output, tuple(cited_ids(output)))


def one_line_json(value: object) -> str:
    return to_json(value, fallback=str).decode().translate(_LINE_BREAKS_IN_JSON)


def sources_of(inputs: Iterable[Input]) -> dict[str, tuple[str, object]]:
    """What a check of a merge is told of its inputs: the words around each, and its value."""
    return {item.id: (f"{item.question} {item.note}".strip(), item.value) for item in inputs}


def origins_of(inputs: Iterable[Input]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(origin for item in inputs for origin in item.origins))


def with_original_ids(output: object, inputs: Sequence[Input]) -> object:
    """Expand the cited ids to what they stand for. Ids that were never shown point at nothing, and go."""
    by_id = {item.id: item for item in inputs}

    def expand(_: object, entry: object) -> dict[str, object] | None:
        if not (cited := fields_of(entry).get("source_ids")):
            return None
        ordered = sorted(cited) if isinstance(cited, set | frozenset) else cited
        return {"source_ids": type(cited)(origins_of(by_id[name] for name in ordered if name in by_id))}

    return rewrite(output, expand)


def rows_of(merges: Sequence[Merge], taken: Collection[str], *, traced: bool) -> list[Input]:
    """Earlier merges as inputs to the next. Each row has an alias that stands for what it cited and no more."""
    rows = [row for merge in merges for row in (_traced_rows(merge) if traced else [_whole(merge)])]
    mark = "m"
    while any(f"{mark}{number}" in taken for number in range(len(rows))):
        mark += "m"
    return [replace(row, id=f"{mark}{number}") for number, row in enumerate(rows)]


def _whole(merge: Merge) -> Input:
    return Input("", merge.output, merge.origins)


def _traced_rows(merge: Merge) -> list[Input]:
    parts = dict(walk(merge.output))
    is_one_list = sum(isinstance(value, list | tuple | None) for value in fields_of(merge.output).values()) == 1
    contexts: dict[Steps, str] = {}
    rows = []
    for steps, entry in entries(merge.output, "source_ids"):
        place = "" if not steps or (is_one_list and len(steps) == 2) else _place(steps, parts, contexts)
        rows.append(Input("", _own_fields(entry), tuple(fields_of(entry)["source_ids"] or ()), note=place))
    if rows and not is_traced(merge.output) and (rest := _own_fields(merge.output)):
        note = f"{rows[0].note} The merge that these rows come from also said: {one_line_json(rest)}"
        rows[0] = replace(rows[0], note=note)
    return rows


def _place(steps: Steps, parts: Mapping[Steps, object], contexts: dict[Steps, str]) -> str:
    """Where a row stood can be part of what it says: under `forbidden`, or under one of the parties."""
    around = [steps[:depth] for depth in range(1, len(steps)) if fields_of(parts[steps[:depth]])]
    for outer in around:
        if outer not in contexts:
            contexts[outer] = f", under {one_line_json(_own_fields(parts[outer]))}"
    return f"It stood at {path_of(steps)}{''.join(contexts[outer] for outer in around)}."


def is_traced(value: object) -> bool:
    return "source_ids" in fields_of(value)


def holds_rows(value: object) -> bool:
    return any(entries(value, "source_ids"))


def _own_fields(value: Any) -> Any:
    """The value without `source_ids`, and without the traced entries inside it, which are rows of their own."""
    if not holds_rows(value):
        return value
    if not (fields := fields_of(value)):
        return [_own_fields(item) for item in value if not is_traced(item)]
    own = {name: _own_fields(item) for name, item in fields.items() if name != "source_ids" and not is_traced(item)}
    return {name: item for name, item in own.items() if item or not holds_rows(fields[name])}

"""The one provenance mechanism: every reduce input carries the original ids behind it."""

from __future__ import annotations

from collections.abc import Awaitable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

from pydantic import BaseModel
from pydantic_core import to_json

from ..core.listing import labelled
from ..core.outputs import cited_ids
from ..core.reports import ReduceReport
from ..core.text import text_tokens
from ..core.walk import entries, fields_of, path_of, rewrite, updated

_LONGEST_QUESTION = 1000
_LINE_BREAKS_IN_JSON = {0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}


class ProvenanceCheck(Protocol):
    def evaluate(self, output: Any, input_ids: Sequence[str], /) -> ReduceReport | Awaitable[ReduceReport]: ...


class Provenance:
    """Every traced entry must cite something, and only ids that exist."""

    def evaluate(self, output: Any, input_ids: Sequence[str], /) -> ReduceReport:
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
    id: str
    """What the model cites: an original id, or the alias of an earlier merge's row."""
    value: Any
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
    def citing(cls, output: Any) -> Merge:
        return cls(output, tuple(cited_ids(output)))


def one_line_json(value: object) -> str:
    return to_json(value, fallback=str).decode().translate(_LINE_BREAKS_IN_JSON)


def origins_of(inputs: Iterable[Input]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(origin for item in inputs for origin in item.origins))


def with_original_ids(output: Any, inputs: Sequence[Input]) -> Any:
    """Expand the cited ids to what they stand for. Ids that were never shown point at nothing, and go."""
    by_id = {item.id: item for item in inputs}

    def expand(_: object, entry: object) -> dict[str, Any] | None:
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
    rows = [
        Input("", _own_fields(entry), tuple(fields_of(entry)["source_ids"] or ()))
        for _, entry in entries(merge.output, "source_ids")
    ]
    if rows and not _is_traced(merge.output) and (rest := _own_fields(merge.output)):
        rows[0] = replace(rows[0], note=f"The merge that these rows come from also said: {one_line_json(rest)}")
    return rows


def _is_traced(value: object) -> bool:
    return "source_ids" in fields_of(value)


def _holds_rows(value: object) -> bool:
    return any(entries(value, "source_ids"))


def _own_fields(value: Any) -> Any:
    """The value without `source_ids`, and without the traced entries inside it, which are rows of their own."""
    if not _holds_rows(value):
        return value
    if not (fields := fields_of(value)):
        return [_own_fields(item) for item in value if not _is_traced(item)]
    own = {name: _own_fields(item) for name, item in fields.items() if name != "source_ids" and not _is_traced(item)}
    return {name: item for name, item in own.items() if item or not _holds_rows(fields[name])}


def _row_lists(outputs: Sequence[Any]) -> list[str]:
    """The top-level fields that are lists of traced entries."""
    return [
        name
        for name in fields_of(outputs[0])
        if all(isinstance(fields_of(output)[name], list | tuple) for output in outputs)
        and any(_holds_rows(fields_of(output)[name]) for output in outputs)
    ]


def can_join(merges: Sequence[Merge]) -> bool:
    """Whether putting the rows together loses nothing, because the outputs differ in nothing else."""
    outputs = [merge.output for merge in merges]
    emptied = [updated(output, dict.fromkeys(_row_lists(outputs), ())) for output in outputs]
    return bool(_row_lists(outputs)) and all(output == emptied[0] for output in emptied)


def joined(merges: Sequence[Merge]) -> Merge:
    """The rows of all the merges, with the other fields of the one that covers most."""
    widest = max(merges, key=lambda merge: len(merge.origins))
    outputs = [merge.output for merge in merges]
    rows = {
        name: type(fields_of(widest.output)[name])(row for output in outputs for row in fields_of(output)[name])
        for name in _row_lists(outputs)
    }
    return Merge.citing(updated(widest.output, rows)) if rows else widest


def without_rows_citing(output: BaseModel, ids: Collection[str]) -> Merge | None:
    """What is left of a merge when those inputs are reduced again. None if no row can be kept."""
    kept = {
        name: type(rows := getattr(output, name))(row for row in rows if not any(i in ids for i in cited_ids(row)))
        for name in _row_lists([output])
    }
    return Merge.citing(updated(output, kept)) if any(kept.values()) and not _is_traced(output) else None

"""Turning answers into reduce inputs, and keeping account of those that give none."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from ..types.checks import UNMATCHED, CheckFailure
from ..types.errors import ArgumentError
from ..types.listing import require_ids
from ..types.query import QueryResult
from ..types.reports import ReduceItem, ReduceReport
from ..types.schema_outputs import SchemaType
from ..types.walk import fields_of, updated
from .provenance import Input, one_line_json

_UNVERIFIED = "Unverified: this input still fails its check."


class Inputs:
    """The original inputs of all rounds. An asked query is in `by_id`, `failed`, `dropped` or `filtered`."""

    def __init__(self, each: str | None = None) -> None:
        self._each = each
        self.by_id: dict[str, Input] = {}
        self.sources: dict[str, tuple[str, str]] = {}
        self.failed: dict[str, str] = {}
        """The question of each query that failed."""
        self.dropped: list[str] = []
        self.filtered: list[str] = []
        self.unverified: list[str] = []

    @classmethod
    def of_items(cls, items: Iterable[object], id_of: Callable[[object], str] | None) -> Inputs:
        items = list(items)
        if not items:
            raise ArgumentError("There is nothing to reduce.", code="no_items")
        ids = [_item_id(item, number, id_of) for number, item in enumerate(items, 1)]
        require_ids(ids)
        inputs = cls()
        for name, item in zip(ids, items, strict=True):
            if not isinstance(item, QueryResult):
                inputs._add(name, item.value if isinstance(item, ReduceItem) else item)
            elif item.output is None:
                raise ArgumentError(f"{name} failed, so it has no output to reduce.", code="no_output")
            else:
                inputs._add(name, item.output, _question(item), faults=item.check_failures)
        return inputs

    def with_gaps(self, report: ReduceReport) -> ReduceReport:
        return replace(
            report,
            failed=list(self.failed),
            dropped=list(self.dropped),
            filtered=list(self.filtered),
            unverified=list(self.unverified),
        )

    def add_answer(self, answer: QueryResult) -> None:
        answer = answer.as_corrected
        if answer.skipped:
            return
        if answer.status == "failed":
            self.failed[answer.query_id] = _question(answer)
        elif answer.filtered:
            self.filtered.append(answer.query_id)
        elif name := list_field(answer.output_type, self._each):
            self._add_entries(answer, name)
        elif answer.dropped:
            self.dropped.append(answer.query_id)
        else:
            self._add_part(answer, answer.query_id, "$", answer.output, faulty=answer.needs_review)

    def surviving(self, answer: QueryResult) -> BaseModel | None:
        """What is left of the output after its checks and its correction, or None."""
        answer = answer.as_corrected
        if answer.status == "failed" or not answer.dropped:
            return None if answer.failure else answer.output
        name = list_field(answer.output_type, self._each)
        sound = [entry for _, entry, faulty in _entries(answer, name) if not faulty] if name else []
        return updated(answer.output, {name: sound}) if sound else None

    def _add_entries(self, answer: QueryResult, name: str) -> None:
        found = _entries(answer, name)
        rest = {field: value for field, value in fields_of(answer.output).items() if field != name}
        is_faulty = answer.dropped or answer.needs_review
        # With no entries an answer can still say something, such as that a clause is missing.
        if not found and (is_faulty or any(value not in (None, "", []) for value in rest.values())):
            self._add_part(answer, answer.query_id, "$", answer.output, faulty=is_faulty)
        note = f"The rest of its answer: {one_line_json(rest)}" if rest else ""
        for number, (path, entry, faulty) in enumerate(found):
            self._add_part(answer, f"{answer.query_id}[{number}]", path, entry, note, faulty=faulty)

    def _add_part(
        self, answer: QueryResult, name: str, path: str, value: object, note: str = "", *, faulty: bool
    ) -> None:
        while name in self.sources:
            name += "'"
        self.sources[name] = answer.query_id, path
        if faulty and answer.dropped:
            self.dropped.append(name)
        else:
            self._add(name, value, _question(answer), note, faults=answer.check_failures if faulty else ())

    def _add(
        self, name: str, value: object, question: str = "", note: str = "", *, faults: Sequence[CheckFailure] = ()
    ) -> None:
        if faults:
            self.unverified.append(name)
        # The model is told only of checks that the plan asked for, so the request does not depend on our own look-up.
        if any(fault.code != UNMATCHED for fault in faults):
            note = f"{_UNVERIFIED} {note}"
        self.by_id[name] = Input(name, value, (name,), question, note)


def _entries(answer: QueryResult, name: str) -> list[tuple[str, object, bool]]:
    """Each entry with its path, and whether it is at fault. A fault outside the entries is a fault of them all."""
    found = {f"{name}[{number}]": entry for number, entry in enumerate(fields_of(answer.output).get(name) or ())}
    faults = [failure.path for failure in answer.check_failures]
    general = any(not fault.startswith(f"{name}[") for fault in faults)
    faulty = {fault.partition("]")[0] + "]" for fault in faults}
    return [(path, entry, general or path in faulty) for path, entry in found.items()]


def list_field(output: type[Any], each: str | None) -> str | None:
    """The field whose entries are inputs. `"items"` also means a type's only list of models, whatever its name."""
    if each is None:
        return None
    lists = _lists_in(output)
    if each in lists:
        return each
    of_models = [name for name, holds_models in lists.items() if holds_models]
    return of_models[0] if each == "items" and len(of_models) == 1 else None


def _lists_in(output: type[Any]) -> dict[str, bool]:
    """The type's list fields, each with whether its entries have fields of their own."""
    if isinstance(output, SchemaType):
        shapes = {name: output.shape.field(name) for name in output.shape.names}
        return {name: bool(shape.item().names) for name, shape in shapes.items() if "array" in shape.types}
    items = {name: _item_type(field.annotation) for name, field in output.model_fields.items()}
    return {name: isinstance(item, type) and issubclass(item, BaseModel) for name, item in items.items() if item}


def _item_type(annotation: object) -> object:
    arguments = get_args(annotation)
    if get_origin(annotation) in (list, tuple, Sequence):
        return arguments[0] if arguments else object
    return next(filter(None, map(_item_type, arguments)), None) if type(None) in arguments else None


def _question(answer: QueryResult) -> str:
    return answer.query.tail if answer.query else ""


def _item_id(item: object, number: int, id_of: Callable[[object], str] | None) -> str:
    if isinstance(item, ReduceItem):
        return item.id
    if isinstance(item, QueryResult):
        return item.query_id
    if id_of:
        return str(id_of(item))
    own = getattr(item, "id", None) if isinstance(item, BaseModel) else None
    return own if isinstance(own, str) and own else f"item-{number}"

"""From an answer or a merged row back to the source text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .checks import CheckFailure
from .documents import Span
from .errors import ForkReduceError
from .outputs import cited_ids
from .query import QueryResult
from .walk import entries, fields_of, is_within, path_of, walk

if TYPE_CHECKING:
    from .results import RunResult


@dataclass
class _Place:
    """A position inside an answer or the merge, with what is known of that output's quotes."""

    path: str
    spans: Mapping[str, list[Span]] = field(default_factory=dict)
    faults: Sequence[CheckFailure] = ()
    unchecked: bool = False
    merged_value: Any = None

    def own_spans(self) -> Iterator[Span]:
        for path, spans in self.spans.items():
            if is_within(path, self.path):
                yield from spans

    def is_sound(self) -> bool:
        faulty = any(is_within(f.path, self.path) or is_within(self.path, f.path) for f in self.faults)
        untraced = any(not fields_of(entry)["source_ids"] for _, entry in entries(self.merged_value, "source_ids"))
        return not (faulty or untraced or self.unchecked)


def _in_answer(answer: QueryResult[Any], path: str = "$") -> _Place:
    unchecked = answer.output is None or (answer.needs_review and not answer.check_failures)
    return _Place(path, answer.spans, answer.check_failures, unchecked)


class Evidence:
    def __init__(self, result: RunResult[Any, Any]) -> None:
        self._result = result

    def spans(self, claim: object) -> list[Span]:
        return list(dict.fromkeys(span for place in self._behind(claim) for span in place.own_spans()))

    def verified(self, claim: object) -> bool:
        return all(place.is_sound() for place in self._behind(claim))

    def _behind(self, claim: object) -> list[_Place]:
        place = self._find(claim)
        return [place, *map(self._by_id, cited_ids(place.merged_value))]

    def _find(self, claim: object) -> _Place:
        if isinstance(claim, str):
            return self._by_id(claim)
        if isinstance(claim, QueryResult):
            return _in_answer(claim)
        if id(claim) in self._places:
            return self._places[id(claim)][1]
        for value, place in self._places.values():
            if value == claim:
                return place
        raise ForkReduceError("That is not an answer or a merged row of this run.", code="unknown_claim")

    def _by_id(self, source_id: str) -> _Place:
        query_id, path = self._result.sources.get(source_id, (source_id, "$"))
        if query_id not in self._result.answers:
            raise ForkReduceError(f"This run has no query or source {source_id!r}.", code="unknown_claim")
        return _in_answer(self._result.answers[query_id], path)

    @cached_property
    def _places(self) -> dict[int, tuple[Any, _Place]]:
        """Every part of every output, by identity: two equal answers can have different evidence."""
        result = self._result
        places: dict[int, tuple[Any, _Place]] = {}
        faults = result.report.check_failures if result.report else []
        for path, value in _parts(result.merged):
            places[id(value)] = value, _Place(path, result.merged_spans, faults, merged_value=value)
        for record in result.rounds:
            earlier_faults = record.report.check_failures if record.report else []
            for path, value in _parts(record.merged):
                places.setdefault(id(value), (value, _Place(path, {}, earlier_faults, merged_value=value)))
        for answer in result.answers.values():
            for path, value in _parts(answer.output):
                places.setdefault(id(value), (value, _in_answer(answer, path)))
        return places


def _parts(output: object) -> Iterator[tuple[str, Any]]:
    return ((path_of(steps), value) for steps, value in walk(output) if fields_of(value) or isinstance(value, list))

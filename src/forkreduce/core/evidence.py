"""From an answer or a merged row back to the source text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .checks import CheckFailure
from .documents import Span
from .errors import ForkReduceError
from .outputs import cited_ids
from .query import QueryResult
from .walk import Steps, entries, fields_of, is_within, path_of, walk

if TYPE_CHECKING:
    from .results import RoundRecord, RunResult


@dataclass(frozen=True)
class _Output:
    """An answer or a merge, with what is known of its quotes."""

    value: Any
    spans: Mapping[str, list[Span]]
    faults: Sequence[CheckFailure]
    unchecked: bool = False

    @staticmethod
    def of(answer: QueryResult[Any]) -> _Output:
        unchecked = answer.output is None or (answer.needs_review and not answer.check_failures)
        return _Output(answer.output, answer.spans, answer.check_failures, unchecked)

    @cached_property
    def parts(self) -> dict[str, tuple[Steps, Any]]:
        found = ((steps, part) for steps, part in walk(self.value) if not steps or _is_container(part))
        return {path_of(steps): (steps, part) for steps, part in found}


@dataclass(frozen=True)
class _Place:
    output: _Output
    path: str = "$"
    is_merged: bool = False

    @property
    def value(self) -> Any:
        return self.output.parts[self.path][1]

    def own_spans(self) -> Iterator[Span]:
        steps, value = self.output.parts[self.path]
        for inner, _ in walk(value, steps):
            yield from self.output.spans.get(path_of(inner), ())

    def source_ids(self) -> list[str]:
        """Those that a part of a merge cites or, failing that, those of the row that it belongs to."""
        if not self.is_merged:
            return []
        if any(entries(self.value, "source_ids")):
            return cited_ids(self.value)
        steps = self.output.parts[self.path][0]
        around = (self.output.parts.get(path_of(steps[:depth]), ((), None))[1] for depth in reversed(range(len(steps))))
        return next((list(fields_of(row)["source_ids"] or ()) for row in around if "source_ids" in fields_of(row)), [])

    def is_sound(self) -> bool:
        steps, value = self.output.parts[self.path]
        unlocated = has_unlocated_quote(value, self.output.spans, steps)
        faulty = any(is_within(f.path, self.path) or is_within(self.path, f.path) for f in self.output.faults)
        return not (unlocated or faulty or self.output.unchecked or self._is_untraced())

    def _is_untraced(self) -> bool:
        cites = [fields_of(entry)["source_ids"] for _, entry in entries(self.value, "source_ids")]
        return self.is_merged and not (all(cites) and self.source_ids())


class Evidence:
    def __init__(self, result: RunResult[Any, Any]) -> None:
        self._result = result
        self._answers = {name: _Output.of(answer) for name, answer in result.answers.items()}
        self._unverified = set(result.report.unverified if result.report else ())

    def spans(self, claim: object) -> list[Span]:
        return self._spans(self._find(claim))

    def verified(self, claim: object) -> bool:
        return self._verified(self._find(claim)) and not (isinstance(claim, str) and claim in self._unverified)

    def _spans(self, place: _Place) -> list[Span]:
        behind = [place, *map(self._by_id, place.source_ids())]
        return list(dict.fromkeys(span for each in behind for span in each.own_spans()))

    def _verified(self, place: _Place) -> bool:
        ids = place.source_ids()
        return place.is_sound() and self._unverified.isdisjoint(ids) and all(self._by_id(i).is_sound() for i in ids)

    def _find(self, claim: object) -> _Place:
        if isinstance(claim, str):
            return self._by_id(claim)
        if isinstance(claim, QueryResult):
            return _Place(_Output.of(claim))
        if id(claim) in self._places:
            return self._places[id(claim)]
        equal = [place for place in self._places.values() if place.value == claim]
        if len({(tuple(self._spans(place)), self._verified(place)) for place in equal}) == 1:
            return equal[0]
        fault = "equals several, with different evidence" if equal else "is none of them"
        raise ForkReduceError(f"Pass an answer or a merged row of this run. That {fault}.", code="unknown_claim")

    def _by_id(self, source_id: str) -> _Place:
        query_id, path = self._result.sources.get(source_id, (source_id, "$"))
        if query_id not in self._answers:
            raise ForkReduceError(f"This run has no query or source {source_id!r}.", code="unknown_claim")
        answer = self._answers[query_id]
        return _Place(answer, path if path in answer.parts else "$")

    @cached_property
    def _places(self) -> dict[int, _Place]:
        """Every part of every output, by identity: two equal answers can have different evidence."""
        stages: list[RunResult[Any, Any] | RoundRecord] = [self._result, *self._result.rounds]
        merges = [
            _Output(each.merged, each.merged_spans, each.report.check_failures if each.report else ())
            for each in stages
        ]
        places: dict[int, _Place] = {}
        for outputs, is_merged in ((merges, True), (self._answers.values(), False)):
            for output in outputs:
                for path, (_, part) in output.parts.items() if output.value is not None else ():
                    places.setdefault(id(part), _Place(output, path, is_merged))
        return places


def has_unlocated_quote(value: object, spans: Mapping[str, list[Span]], steps: Steps = ()) -> bool:
    quoted = (inner for inner, entry in entries(value, "quote", "block_id") if fields_of(entry)["quote"] is not None)
    return any(path_of((*steps, *inner)) not in spans for inner in quoted)


def _is_container(value: object) -> bool:
    return isinstance(value, list) or bool(fields_of(value))

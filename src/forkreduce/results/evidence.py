"""From an answer or a merged row back to the source text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ..types.checks import CheckFailure
from ..types.citations import CitationFields, citations_in
from ..types.documents import Span
from ..types.errors import ForkReduceError
from ..types.outputs import cited_ids
from ..types.query import QueryResult
from ..types.walk import Steps, entries, fields_of, is_within, path_of, walk

if TYPE_CHECKING:
    from .run import RoundRecord, RunResult


@dataclass(frozen=True)
class _Output:
    """An answer or a merge, with what is known of its quotes."""

    value: object
    spans: Mapping[str, list[Span]]
    faults: Sequence[CheckFailure]

    @staticmethod
    def of(answer: QueryResult) -> _Output:
        return _Output(answer.output, answer.spans, answer.check_failures)

    @cached_property
    def parts(self) -> dict[str, tuple[Steps, object]]:
        found = ((steps, part) for steps, part in walk(self.value) if not steps or _is_container(part))
        return {path_of(steps): (steps, part) for steps, part in found}


@dataclass(frozen=True)
class _Place:
    """A part of an output, by its path."""

    output: _Output
    path: str = "$"
    is_merged: bool = False

    @property
    def value(self) -> object:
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

    def is_sound(self, kinds: Sequence[CitationFields]) -> bool:
        """No fault touches it, and it has what it claims: a place for each quote, and a source for each entry."""
        steps, value = self.output.parts[self.path]
        if value is None or self._is_untraced():
            return False
        if any(is_within(fault.path, self.path) or is_within(self.path, fault.path) for fault in self.output.faults):
            return False
        return all(cited.path in self.output.spans for cited in citations_in(value, kinds, steps) if cited.has_quote)

    def _is_untraced(self) -> bool:
        cites = [fields_of(entry)["source_ids"] for _, entry in entries(self.value, "source_ids")]
        return self.is_merged and not (all(cites) and self.source_ids())


class Evidence:
    """Answers `result.evidence` and `result.verified`, from the spans and the faults that the run recorded."""

    def __init__(self, result: RunResult) -> None:
        self._result = result
        self._answers = {name: _Output.of(answer) for name, answer in result.answers.items()}
        self._corrected = {name for name, answer in result.answers.items() if answer.correction is not None}
        self._unverified = set(result.report.unverified if result.report else ())

    def spans(self, claim: object) -> list[Span]:
        return self._spans(self._find(claim))

    def is_doubted(self, claim: object) -> bool:
        """Whether a fault touches it, or an answer behind it."""
        answer = self._result.answers.get(claim) if isinstance(claim, str) else claim
        if isinstance(answer, QueryResult) and answer.skipped:
            return False
        return not self._is_sound(self._find(claim)) or (isinstance(claim, str) and claim in self._unverified)

    def rests_on_correction(self, claim: object) -> bool:
        place = self._find(claim)
        return self._from_model(place) != place.source_ids()

    def _from_model(self, place: _Place) -> list[str]:
        """The ids that it cites, but for corrected answers: the merge never saw their quotes, or their faults."""
        sources = self._result.sources
        return [name for name in place.source_ids() if sources.get(name, (name,))[0] not in self._corrected]

    def _spans(self, place: _Place) -> list[Span]:
        behind = [place, *map(self._by_id, self._from_model(place))]
        return list(dict.fromkeys(span for each in behind for span in each.own_spans()))

    def _is_sound(self, place: _Place) -> bool:
        ids = self._from_model(place)
        places = [place, *map(self._by_id, ids)]
        return self._unverified.isdisjoint(ids) and all(each.is_sound(self._result.citation_fields) for each in places)

    def _find(self, claim: object) -> _Place:
        if isinstance(claim, str):
            return self._by_id(claim)
        if isinstance(claim, QueryResult):
            return _Place(_Output.of(claim))
        if place := self._merged_places.get(id(claim)) or self._places.get(id(claim)):
            return place
        equal = [place for place in self._places.values() if place.value == claim]
        if len({(tuple(self._spans(place)), self._is_sound(place)) for place in equal}) == 1:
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
    def _merged_places(self) -> dict[int, _Place]:
        stages: list[RunResult | RoundRecord] = [self._result, *self._result.rounds]
        merges = [
            _Output(each.merged, each.merged_spans, each.report.check_failures if each.report else ())
            for each in stages
        ]
        return _places_in(merges, is_merged=True)

    @cached_property
    def _places(self) -> dict[int, _Place]:
        return _places_in(self._answers.values(), is_merged=False) | self._merged_places


def _places_in(outputs: Iterable[_Output], *, is_merged: bool) -> dict[int, _Place]:
    """Every part of these outputs, by identity: two equal answers can have different evidence."""
    places: dict[int, _Place] = {}
    for output in outputs:
        for path, (_, part) in output.parts.items() if output.value is not None else ():
            places.setdefault(id(part), _Place(output, path, is_merged))
    return places


def _is_container(value: object) -> bool:
    return isinstance(value, list) or bool(fields_of(value))

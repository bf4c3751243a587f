"""Put failing citations right: locally where that is exact, otherwise by asking the model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..core.checks import CheckFailure
from ..core.documents import DocumentIndex
from ..core.query import Query, QueryResult
from ..core.text import clean_text
from ..core.walk import Steps, declares, fields_of, path_of, rewrite, walk
from .check import as_text, quoted
from .claims import counterparts
from .reading import Passage, Reading
from .sources import Sources

T = TypeVar("T")

_MENDABLE = ("quote_not_found", "unknown_block", "empty_block_id")

_REQUEST = """\
Some citations in your answer failed their check.
{failures}
Give the whole answer again. Change only {fields} in the entries above, and keep every other field exactly as it was.
Copy one unbroken passage from the documents, and cite the block in which it starts.
A nearest passage is only a suggestion. If no passage supports an entry, leave that entry unchanged."""


@dataclass
class CitationRepair:
    """Repairs what `CitationCheck` reports, without changing what an entry claims."""

    max_rounds: int = 2
    """Most repair calls for one answer. With 0, only local mending is done."""
    allowed_fields: Sequence[str] = ("quote", "block_id")
    """The only fields that a repair may change. Name the check's fields here if they are not the default ones."""

    def __post_init__(self) -> None:
        if not isinstance(self.max_rounds, int) or self.max_rounds < 0:
            raise ValueError("max_rounds must be a whole number, 0 or more")
        if isinstance(self.allowed_fields, str) or not self.allowed_fields:
            raise ValueError('allowed_fields must list at least one field name, such as ("quote",)')
        self.allowed_fields = tuple(self.allowed_fields)

    def applies_to(self, output: type) -> bool:
        """Whether a value of this type has any field that may be repaired."""
        return any(declares(output, name) for name in self.allowed_fields)

    def mend(self, output: T, failures: Sequence[CheckFailure], *, documents: DocumentIndex) -> T:
        """Correct typography and wrong block ids with the source's own characters."""
        sources = Sources.of(documents)
        changes = {
            steps: self._mended(fields, failure, sources)
            for steps, fields, failure in self._failing(output, failures)
            if failure.code in _MENDABLE
        }
        return rewrite(output, lambda steps, _: changes.get(steps))

    def build_query(
        self, result: QueryResult[Any], failures: Sequence[CheckFailure], *, round_index: int
    ) -> Query[Any]:
        """Continue the answer's branch, listing each failure."""
        tail = _REQUEST.format(
            failures="\n".join(map(_listed, failures)), fields=" and ".join(map(quoted, self.allowed_fields))
        )
        return Query(
            clean_text(tail),
            result.query.output if result.query else type(result.output),
            id=f"{result.query_id}:repair:{round_index}",
            history=result.messages,
            meta=dict(result.query.meta) if result.query else {},
            round=result.round,
        )

    def apply(self, original: T, updated: object, failures: Sequence[CheckFailure]) -> T:
        """Copy the allowed fields into each failing entry whose claim came back unchanged and still cited."""
        failing = {steps: fields for steps, fields, _ in self._failing(original, failures)}
        changes = {
            steps: values
            for steps, values in counterparts(original, updated, self.allowed_fields, failing)
            if not any(value is None and failing[steps].get(name) is not None for name, value in values.items())
        }
        return rewrite(original, lambda steps, _: changes.get(steps))

    def _failing(
        self, output: object, failures: Sequence[CheckFailure]
    ) -> Iterator[tuple[Steps, Mapping[Any, Any], CheckFailure]]:
        """A failure may name an entry or one of its allowed fields."""
        by_path: dict[str, list[CheckFailure]] = {}
        for failure in failures:
            by_path.setdefault(failure.path, []).append(failure)
        for steps, node in walk(output):
            fields = fields_of(node)
            if paths := [path_of((*steps, name)) for name in self.allowed_fields if name in fields]:
                for path in (path_of(steps), *paths):
                    yield from ((steps, fields, failure) for failure in by_path.get(path, ()))

    def _mended(self, fields: Mapping[Any, Any], failure: CheckFailure, sources: Sources) -> dict[str, str]:
        # The failure's values show which field is which, whatever the check calls them.
        holding = {as_text(fields[name]) or None: name for name in reversed(self.allowed_fields) if name in fields}
        quote_field, block_field = holding.get(failure.quote), holding.get(failure.block_id)
        passage = failure.quote and _only_passage(failure.quote, failure.block_id or "", sources)
        if not failure.quote or not passage:
            return {}
        changes = {}
        if passage.text.split() != failure.quote.split():
            changes[quote_field] = passage.text
        if passage.block_id != failure.block_id:
            changes[block_field] = passage.block_id
        # A number or an enum cannot take new text without validation, so that is left to the model.
        mendable = {name: text for name, text in changes.items() if name and type(fields[name]) in (str, type(None))}
        return mendable if mendable == changes else {}


def _only_passage(quote: str, block_id: str, sources: Sources) -> Passage | None:
    """The passage in the cited block, or else in the only block that has it."""
    if cited := next(sources.find(quote, block_id, Reading.retyped), None):
        return cited
    # "500" was misread from this block's "(500)". Another block's 500 is about something else.
    if sources.find_cut(quote, block_id):
        return None
    found = sources.find_anywhere(quote, limit=2) or sources.find_anywhere(quote, Reading.retyped, limit=2)
    return found[0] if len(found) == 1 else None


def _listed(failure: CheckFailure) -> str:
    cited = "" if failure.quote is None else f" quotes {quoted(failure.quote)}"
    return " ".join(f"- Entry {quoted(failure.path)}{cited}. {failure.code}: {failure.message}".split())

"""Put failing citations right: locally where that is exact, otherwise by asking the model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

from pydantic import BaseModel

from ..types.checks import CheckFailure
from ..types.citations import USUAL_FIELDS, as_text
from ..types.documents import DocumentIndex
from ..types.errors import ArgumentError
from ..types.query import Query, QueryResult
from ..types.text import clean_text
from ..types.walk import Fields, Steps, declares, fields_of, path_of, rewrite, walk
from .check import quoted
from .misreading import Requote
from .pairing import Values, claim_of, counterparts, most_alike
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

_MISREAD = "misread"
_REOPENING = """\
Your answer rests on a misreading.
{failures}
Answer the question again from what the documents say, and give the whole answer, with every wrong field corrected.
Copy one unbroken passage from the documents, and cite the block in which it starts."""


@dataclass
class CitationRepair:
    """Repairs what `CitationCheck` reports: locally where that is exact, and otherwise by asking the model.

    Only the quote and its block id change, unless the real quote has another figure, date or negation. Then the answer
    was made from a misreading, and the model is asked for all of it again.
    """

    max_rounds: int = 2
    """Most repair calls for one answer. With 0, only local mending is done."""
    allowed_fields: Sequence[str] = (USUAL_FIELDS.quote, USUAL_FIELDS.block)
    """The only fields that a repair may change. Name the check's fields here if they are not the default ones."""

    def __post_init__(self) -> None:
        if not isinstance(self.max_rounds, int) or self.max_rounds < 0:
            raise ArgumentError("max_rounds must be a whole number, 0 or more")
        if isinstance(self.allowed_fields, str) or not self.allowed_fields:
            raise ArgumentError('allowed_fields must list at least one field name, such as ("quote",)')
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

    def build_query(self, result: QueryResult, failures: Sequence[CheckFailure], *, round_index: int) -> Query:
        """Continue the answer's branch, listing each failure."""
        is_misread = any(failure.code == _MISREAD for failure in failures)
        request = _REOPENING if is_misread else _REQUEST
        tail = request.format(
            failures="\n".join(map(_listed, failures)), fields=" and ".join(map(quoted, self.allowed_fields))
        )
        return Query(
            clean_text(tail),
            result.query.output if result.query else cast(type[BaseModel], type(result.output)),
            id=f"{result.query_id}:repair:{round_index}",
            history=result.messages,
            meta=dict(result.query.meta) if result.query else {},
            round=result.round,
        )

    def apply(self, original: T, updated: object, failures: Sequence[CheckFailure]) -> T:
        """Copy the allowed fields into each failing entry whose claim came back unchanged, and still holds."""
        changes = {}
        for entry in self._requoted(original, updated, failures):
            if entry.keeps_claim and not entry.is_misread:
                changes[entry.steps] = entry.values
        return rewrite(original, lambda steps, _: changes.get(steps))

    def revise(self, original: T, updated: T, failures: Sequence[CheckFailure]) -> tuple[T, list[CheckFailure]]:
        """The output to keep, and a failure for each entry that was misread and is not yet corrected.

        Where the model corrected every misread claim and withdrew nothing, its whole new answer is kept.
        """
        misread = [entry for entry in self._requoted(original, updated, failures) if entry.is_misread]
        withdraws = self._count_cited(updated) < self._count_cited(original)
        if misread and all(entry.is_corrected for entry in misread) and not withdraws:
            return updated, []
        return self.apply(original, updated, failures), [entry.failure() for entry in misread]

    def _requoted(self, original: object, updated: object, failures: Sequence[CheckFailure]) -> Iterator[_Requoted]:
        """Each failing entry for which the model's reply has a citation."""
        failing = {steps: fields for steps, fields, _ in self._failing(original, failures)}
        quotes = {steps: failure.quote for steps, _, failure in self._failing(original, failures) if failure.quote}
        reopened = {failure.path for failure in failures if failure.code == _MISREAD}
        same_claims = dict(counterparts(original, updated, self.allowed_fields, failing))
        for steps, fields in failing.items():
            old_claim = new_claim = claim_of(original, steps, self.allowed_fields)
            values = same_claims.get(steps)
            if values is None:
                values, new_claim = most_alike(original, steps, updated, self.allowed_fields)
            if not values or any(value is None and fields.get(name) is not None for name, value in values.items()):
                continue
            # The failure's quote shows which field holds it, whatever the check calls that field.
            old_quote = quotes.get(steps, "")
            new_quote = next((as_text(values[name]) for name in values if as_text(fields.get(name)) == old_quote), "")
            requote = Requote(old_quote, (new_quote or "") if old_quote else "")
            is_confirmed = path_of(steps) in reopened
            yield _Requoted(steps, values, requote, old_claim, new_claim, steps in same_claims, is_confirmed)

    def _count_cited(self, output: object) -> int:
        nodes = (fields_of(node) for _, node in walk(output))
        return sum(any(fields.get(name) for name in self.allowed_fields) for fields in nodes)

    def _failing(
        self, output: object, failures: Sequence[CheckFailure]
    ) -> Iterator[tuple[Steps, Fields, CheckFailure]]:
        """A failure may name an entry or one of its allowed fields."""
        by_path: dict[str, list[CheckFailure]] = {}
        for failure in failures:
            by_path.setdefault(failure.path, []).append(failure)
        for steps, node in walk(output):
            fields = fields_of(node)
            if paths := [path_of((*steps, name)) for name in self.allowed_fields if name in fields]:
                for path in (path_of(steps), *paths):
                    yield from ((steps, fields, failure) for failure in by_path.get(path, ()))

    def _mended(self, fields: Fields, failure: CheckFailure, sources: Sources) -> dict[str, str]:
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


@dataclass(frozen=True)
class _Requoted:
    """A failing entry, and what the model's reply offers for it."""

    steps: Steps
    values: Values
    requote: Requote
    old_claim: str
    new_claim: str
    keeps_claim: bool
    is_confirmed: bool
    """The model has been told of the misreading."""

    @property
    def is_misread(self) -> bool:
        if not self.requote.changes_meaning:
            return False
        return not (self.keeps_claim and self.requote.supports(self.old_claim, is_confirmed=self.is_confirmed))

    @property
    def is_corrected(self) -> bool:
        return self.requote.is_corrected(self.old_claim, self.new_claim, is_confirmed=self.is_confirmed)

    def failure(self) -> CheckFailure:
        old, new = quoted(self.requote.old), quoted(self.requote.new)
        message = f"The answer was made from the words {old}, which the model then corrected to {new}."
        return CheckFailure(_MISREAD, message, path_of(self.steps))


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

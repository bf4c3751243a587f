"""What a citation is: any model, dataclass or dict that has a field for a quote and a field for a block id."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from .checks import UNMATCHED, CheckFailure
from .walk import Steps, declares, path_of, with_fields


@dataclass(frozen=True)
class CitationFields:
    """The names of a citation's two fields."""

    quote: str = "quote"
    block: str = "block_id"

    def declared_by(self, output: type) -> bool:
        """Whether a value of this type can hold such a citation."""
        return declares(output, self.quote, self.block)


USUAL_FIELDS = CitationFields()
"""The fields of `Citation`. They mark a citation in every run, beside those that the plan's checks name."""


class Cited(NamedTuple):
    """One citation inside an output."""

    steps: Steps
    quote: str | None
    block_id: str | None
    fields: CitationFields

    @property
    def path(self) -> str:
        """Where it stands in the output, such as `items[2]`."""
        return path_of(self.steps)

    @property
    def has_quote(self) -> bool:
        """False for a quote that is `None` or blank, which claims nothing."""
        return bool(self.quote and self.quote.strip())


def citations_in(value: object, kinds: Sequence[CitationFields], steps: Steps = ()) -> Iterator[Cited]:
    """Every citation of these kinds inside the value, in reading order. `steps` lead to the value itself."""
    for place, _, fields in with_fields(value, steps):
        for kind in kinds:
            if kind.quote in fields and kind.block in fields:
                yield Cited(place, as_text(fields[kind.quote]), as_text(fields[kind.block]), kind)


def as_text(value: object) -> str | None:
    """A field's value as text, since a block id may be declared as a number or an enum."""
    if isinstance(value, Enum):
        value = value.value
    return None if value is None else str(value)


def unmatched_quotes(
    output: object, located: Container[str], kinds: Sequence[CitationFields], known: Sequence[CheckFailure]
) -> list[CheckFailure]:
    """A fault for each quote whose path is not among those located, unless a check has reported that entry."""
    reported = {fault.path for fault in known}
    return [
        CheckFailure(UNMATCHED, "The quote is not in the block that it cites.", cited.path, cited.block_id, cited.quote)
        for cited in citations_in(output, kinds)
        if cited.has_quote and cited.path not in located and cited.path not in reported
    ]

"""Where a sweep's items stand in the documents, and joining its replies into one list."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from pydantic import BaseModel

from ..citations.check import CitationCheck
from ..types.citations import CitationFields, citations_in
from ..types.documents import DocumentIndex
from ..types.walk import fields_of, names_in, updated


class Item(NamedTuple):
    """One entry of a list. Its start and end count characters through all the documents."""

    value: object
    block: int | None
    """The number of the block that it cites, if there is such a block."""
    start: int
    end: int
    """The same as `start`, unless its quote was found."""

    def overlaps(self, other: Item) -> bool:
        """Whether they share most of the shorter quote."""
        shared = min(self.end, other.end) - max(self.start, other.start)
        return shared > 0 and 2 * shared > min(self.end - self.start, other.end - other.start)


@dataclass(frozen=True)
class Listed:
    """What the model listed for a range of blocks."""

    blocks: range
    output: BaseModel
    items: list[Item]


class Places:
    """Numbers the blocks of all the documents, and finds an item's place by its quote."""

    def __init__(self, documents: DocumentIndex, kinds: Sequence[CitationFields]) -> None:
        self.blocks = list(documents.blocks.values())
        self.numbers = {block.block_id: number for number, block in enumerate(self.blocks)}
        self.starts = list(accumulate((len(block.text) for block in self.blocks), initial=0))
        """Where each block starts, and then where the last one ends."""
        self._documents = documents
        self._kinds = kinds

    def size(self, blocks: range) -> int:
        return self.starts[blocks.stop] - self.starts[blocks.start]

    def items(self, values: Iterable[object], blocks: range) -> list[Item]:
        """An item whose quote is not found stays after the one before it, as far as the block that it cites allows."""
        items: list[Item] = []
        for value in values:
            candidates = list(self._candidates(value, after=items[-1].start if items else self.starts[blocks.start]))
            # An item may also cite a definition that stands elsewhere.
            items.append(next((item for item in candidates if item.block in blocks), candidates[0]))
        return items

    def _candidates(self, value: object, after: int) -> Iterator[Item]:
        for kind in self._kinds:
            for spans in CitationCheck(kind.quote, kind.block).locate(value, documents=self._documents).values():
                first, last = self.numbers[spans[0].block], self.numbers[spans[-1].block]
                yield Item(value, first, self.starts[first] + spans[0].start, self.starts[last] + spans[-1].end)
        for cited in citations_in(value, self._kinds):
            if (block := self.numbers.get(cited.block_id or "")) is not None:
                start = min(max(after, self.starts[block]), self.starts[block + 1] - 1)
                yield Item(value, block, start, start)
        yield Item(value, None, after, after)


def joined_items(replies: Sequence[Listed]) -> list[Item]:
    """Each item once, in document order. Where two replies have it, that on the shorter stretch wins.

    Within one reply only equal items count once, since one sentence can hold two requirements.
    """
    kept: dict[str, Item] = {}
    by_block: dict[int | None, list[Item]] = {}
    asked_again: set[int] = set()
    for reply in sorted(replies, key=lambda reply: len(reply.blocks)):
        new = []
        for item in reply.items:
            if item.end > item.start:
                near = (by_block.get((item.block or 0) + step, ()) for step in (-1, 0, 1))
                is_known = any(item.overlaps(other) for others in near for other in others)
            else:
                block = reply.blocks.start if item.block is None else item.block
                is_known = len(reply.blocks) > 1 and block in reply.blocks and block in asked_again
            if not is_known:
                new.append(item)
        for item in new:
            kept.setdefault(repr(item.value), item)
            by_block.setdefault(item.block, []).append(item)
        asked_again.update(reply.blocks)
    return sorted(kept.values(), key=lambda item: item.start)


def joined_output(replies: Sequence[Listed], field: str, values: Sequence[object]) -> BaseModel:
    """The output with the whole list. Its other lists are joined too, and any other field takes its first value."""
    outputs = [reply.output for reply in sorted(replies, key=lambda reply: (not reply.items, reply.blocks.start))]
    changes: dict[str, object] = {}
    for name in names_in(outputs):
        said = [value for output in outputs if (value := fields_of(output).get(name))]
        if said and all(isinstance(value, list) for value in said):
            changes[name] = list({repr(entry): entry for value in said for entry in value}.values())
        elif said:
            changes[name] = said[0]
    return with_items(updated(outputs[0], changes), field, values)


def with_items(output: BaseModel, field: str, values: Sequence[object]) -> BaseModel:
    """A copy of the output with this list."""
    is_tuple = isinstance(fields_of(output).get(field), tuple)
    changed: BaseModel = updated(output, {field: tuple(values) if is_tuple else list(values)})
    return changed


def items_of(output: object, field: str) -> list[object]:
    return list(fields_of(output).get(field) or ())

"""Documents, their blocks, and the text that the model is shown."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, field_validator

from .errors import ForkReduceError
from .text import clean_text

END_MARKER = "===END_FIXED_DOCUMENTS==="

CleanText = Annotated[str, BeforeValidator(lambda value: clean_text(value) if isinstance(value, str) else value)]

# Backslashes already there are matched too, so that two different texts never escape to the same one.
_HEADER_LOOKALIKE = re.compile(r"^([ \t]*)(\\*\[(?:block|document)\b)", re.MULTILINE | re.IGNORECASE)
_MARKER_LOOKALIKE = re.compile(r"===(\\*END_FIXED_DOCUMENTS)")


class Block(BaseModel):
    """A passage that answers can cite by id."""

    block_id: CleanText
    text: CleanText
    meta: dict[str, CleanText] = Field(default_factory=dict)
    """Free-form labels. `load` sets `page`, `heading`, `attachment` and `ocr`."""

    @field_validator("block_id")
    @classmethod
    def _id_fits_a_header(cls, block_id: str) -> str:
        if not block_id.strip() or block_id.splitlines() != [block_id]:
            raise ValueError("a block id must be one line of text")
        return block_id

    @field_validator("text")
    @classmethod
    def _text_is_not_blank(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("a block's text must not be blank")
        return text

    @property
    def page(self) -> int | None:
        """The page that the block stands on, where its file has pages."""
        page = self.meta.get("page", "")
        return int(page) if page.isdecimal() else None

    @property
    def is_ocr(self) -> bool:
        """Whether its text was recognised in a picture, so that a letter or a digit may be wrong."""
        return self.meta.get("ocr") == "yes"


class Document(BaseModel):
    """One source, as blocks in reading order."""

    doc_id: CleanText
    title: CleanText = ""
    blocks: list[Block]
    unread_pages: list[int] = Field(default_factory=list)
    """Pages whose text could not be read. No run over such a document is complete."""
    unread_parts: list[CleanText] = Field(default_factory=list)
    """A sentence on each other part that could not be read, such as an attachment. These too make a run incomplete."""
    notes: list[CleanText] = Field(default_factory=list)
    """What a reviewer should know of how the file was read, such as that hidden text was left out."""
    sha256: str = ""
    """The hash of the file that a corpus read it from. Its stored replies are then found under any name."""
    family: CleanText = ""
    """The name of its family, if it is one of the files that a corpus reviews together."""

    @property
    def is_fully_read(self) -> bool:
        """No page and no other part went unread."""
        return not (self.unread_pages or self.unread_parts)


@dataclass(frozen=True, slots=True)
class Span:
    """Where a quote stands: `text` is the block's `text[start:end]`."""

    document: str
    """The document's id."""
    page: int | None
    block: str
    """The block's id."""
    start: int
    end: int
    text: str
    ocr: bool = False
    """The text was recognised in a picture. Check it against the original."""


class DocumentIndex:
    """A session's documents, with ids that are unique across all of them."""

    def __init__(self, documents: Sequence[Document], show_meta: Sequence[str] = ()) -> None:
        self.documents = _with_unique_ids(documents)
        self.show_meta = tuple(show_meta)
        self.blocks = {block.block_id: block for document in self.documents for block in document.blocks}

    def __repr__(self) -> str:
        return f"DocumentIndex({len(self.documents)} documents, {len(self.blocks)} blocks)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DocumentIndex) and (self.documents, self.show_meta) == (
            other.documents,
            other.show_meta,
        )

    @property
    def is_family(self) -> bool:
        """Whether these are several files that belong together, such as a contract and its amendments."""
        return len(self.documents) > 1 and all(document.family for document in self.documents)

    def block_text(self, block_id: str) -> str | None:
        """The text of the block with this id, or None if there is no such block."""
        block = self.blocks.get(block_id)
        return block.text if block else None

    def neighbours(self, block_id: str, step: int) -> Iterator[Block]:
        """The blocks of the same document after this one, or with a step of -1 those before it, the nearest first."""
        blocks, place = self._places[block_id]
        while 0 <= (place := place + step) < len(blocks):
            yield blocks[place]

    @cached_property
    def _places(self) -> dict[str, tuple[list[Block], int]]:
        return {
            block.block_id: (each.blocks, place) for each in self.documents for place, block in enumerate(each.blocks)
        }

    @cached_property
    def rendered(self) -> str:
        """What the model reads, ending with the end marker."""
        return "\n".join([*self._lines(), END_MARKER])

    def rendered_as(self, doc_id: str) -> str:
        """`rendered`, as it would be if the first document had this id."""
        return self.rendered.replace(f"id={_quoted(self.documents[0].doc_id)}", f"id={_quoted(doc_id)}", 1)

    def render_block(self, block: Block) -> str:
        labels = "".join(f" {key}={_quoted(block.meta[key])}" for key in self.show_meta if key in block.meta)
        text = _MARKER_LOOKALIKE.sub(r"===\\\1", _HEADER_LOOKALIKE.sub(r"\1\\\2", block.text))
        return f"[block {block.block_id}{labels}]\n{text}"

    def _lines(self) -> Iterator[str]:
        for document in self.documents:
            title = f" title={_quoted(document.title)}" if document.title else ""
            unread = f" unreadable_pages={document.unread_pages}" if document.unread_pages else ""
            yield f"[document id={_quoted(document.doc_id)}{title}{unread}]"
            yield from map(self.render_block, document.blocks)


def _quoted(label: str) -> str:
    return json.dumps(label, ensure_ascii=False)


def _with_unique_ids(documents: Sequence[Document]) -> list[Document]:
    """Copy the documents. Where two share a block id, their ids become `d1:...` and `d2:...`."""
    uses = Counter(block.block_id for document in documents for block in document.blocks)
    copies: dict[str, Document] = {}
    for number, document in enumerate(documents, 1):
        shares_ids = any(uses[block.block_id] > 1 for block in document.blocks)
        qualifier = f"d{number}:" if shares_ids and len(documents) > 1 else ""
        blocks = [
            block.model_copy(update={"block_id": qualifier + block.block_id, "meta": dict(block.meta)})
            for block in document.blocks
        ]
        doc_id = document.doc_id
        while doc_id in copies:
            doc_id = f"{doc_id} ({number})"
        copies[doc_id] = document.model_copy(update={"doc_id": doc_id, "blocks": blocks})
    uses = Counter(block.block_id for document in copies.values() for block in document.blocks)
    if repeated := [block_id for block_id, count in uses.items() if count > 1]:
        raise ForkReduceError(f"Block id {repeated[0]!r} is used twice in one document.", code="duplicate_block_id")
    return list(copies.values())

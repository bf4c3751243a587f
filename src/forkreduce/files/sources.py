"""The many forms of `documents=`, as a list of Documents."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Set

from ..types.documents import Block, Document
from ..types.errors import ArgumentError, ForkReduceError
from ..types.text import clean_text
from .loading import load

Source = str | Block | Document | os.PathLike[str]

_LONGEST_PATH = 1024
# A mapping would give only its keys, and a set another order in each process.
_NOT_LISTS = (str, bytes, Block, Document, Mapping, Set)


def documents_of(sources: Source | Iterable[Source]) -> list[Document]:
    """Loose strings and blocks share one document. A string's block is named after its place in the list."""
    is_single = isinstance(sources, _NOT_LISTS) or not isinstance(sources, Iterable)
    documents: list[Document] = []
    loose = Document(doc_id="doc", blocks=[])
    for number, source in enumerate([sources] if is_single else sources, 1):  # type: ignore[arg-type]
        if isinstance(source, Document | os.PathLike):
            documents.append(source if isinstance(source, Document) else load(source))
        elif block := _block_of(source, number):
            if not loose.blocks:
                documents.append(loose)
            loose.blocks.append(block)
    if not any(document.blocks for document in documents):
        raise ForkReduceError("The documents hold no text.", code="no_documents")
    return documents


def _block_of(source: object, number: int) -> Block | None:
    if isinstance(source, Block):
        return source
    if not isinstance(source, str):
        message = f"A document must be text, a Block, a Document or a Path, not {type(source).__name__}."
        raise ArgumentError(message, code="bad_documents")
    if len(source) <= _LONGEST_PATH and os.path.isfile(os.path.expanduser(source.strip().replace("\0", ""))):
        raise ForkReduceError(
            f"{source!r} is the name of a file. Pass Path({source!r}) to read it.", code="path_as_text"
        )
    return Block(block_id=f"b{number}", text=source) if clean_text(source).strip() else None

"""The text of a finished document, in a fraction of the memory."""

from __future__ import annotations

import zlib
from functools import lru_cache

from ..core.documents import Block, Document, DocumentIndex
from ..core.saved_values import adapter


class PackedIndex(DocumentIndex):
    """Holds its documents compressed, and unpacks them when they are read."""

    def __init__(self, index: DocumentIndex) -> None:
        self.show_meta = index.show_meta
        self._packed = zlib.compress(adapter(list[Document]).dump_json(index.documents))

    @property
    def documents(self) -> list[Document]:  # type: ignore[override]
        return _unpacked(self._packed).documents

    @property
    def blocks(self) -> dict[str, Block]:  # type: ignore[override]
        return _unpacked(self._packed).blocks


@lru_cache(maxsize=8)
def _unpacked(packed: bytes) -> DocumentIndex:
    return DocumentIndex(adapter(list[Document]).validate_json(zlib.decompress(packed)))

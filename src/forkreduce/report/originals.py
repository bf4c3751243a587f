"""The files that a review's documents were read from."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from ..files.archives import list_members
from ..files.entries import File
from ..files.loading import opened
from ..results.corpus import CorpusResult
from ..results.reviews import Review
from ..types.documents import Document
from ..types.errors import ForkReduceError
from .overview import Overview


def originals_of(overview: Overview) -> Iterator[tuple[Review, Document, File]]:
    """Each document whose file, or whose archive, is still there."""
    files = overview.result.files if isinstance(overview.result, CorpusResult) else {}
    for review in overview.reviews:
        for document in review.documents:
            path, member = files.get(review.name, {}).get(document.doc_id, ("", ""))
            if os.path.isfile(path):
                yield review, document, File(Path(path), member)


def link_from(folder: Path, overview: Overview) -> None:
    """Give the reviews the addresses of their files, for a page in this folder."""
    for review in overview.reviews:
        review.originals = {}
    for review, document, file in originals_of(overview):
        if not file.member and (path := _relative(file.path, folder.resolve())):
            review.originals[document.doc_id] = quote(os.fsencode(path))


def _relative(file: Path, folder: Path) -> str:
    """There is none if it leads through the root, since it would then spell out the absolute path."""
    shares_a_folder = file.parts[:2] == folder.parts[:2]
    return Path(os.path.relpath(file, folder)).as_posix() if shares_a_folder else ""


def read_original(file: File, document: Document) -> bytes:
    """The file's bytes, if they are those that were reviewed. So a saved path cannot lead to any other file."""
    if file.member:
        with opened(file.path) as archive:
            file = File(file.path, file.member, list_members(archive).get(file.member))
    content = file.read()
    if hashlib.sha256(content).hexdigest() != document.sha256:
        raise ForkReduceError(f"{file.name} has changed since it was reviewed.", code="missing_file")
    return content

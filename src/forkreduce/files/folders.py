"""From paths, folders and Documents to a list with unique names in a stable order."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..types.documents import Document
from ..types.errors import ArgumentError, ForkReduceError
from ..types.text import clean_text
from .loading import load

DocumentOrPath = str | os.PathLike[str] | Document

STORE_FILE = "calls.db"
MANIFEST_FILE = ".forkreduce.json"
OUTPUT_FILES = ("report.html", "answers.csv", "answers.xlsx", "run.json")
"""With the two above, what a review's output folder holds."""

_PASSED_OVER = (".", "~$")
"""How the names of hidden files and of Word's lock files start."""


@dataclass(frozen=True)
class Entry:
    """One document of a corpus, before it is read."""

    name: str
    source: Path | Document

    def read(self, *, partial: bool = False) -> Document:
        """The document, under the entry's name."""
        document = self.source if isinstance(self.source, Document) else load(self.source, partial=partial)
        if not document.blocks:
            raise ForkReduceError(f"{self.name} holds no text.", code="no_text")
        return document.model_copy(update={"doc_id": self.name})


def entries_of(items: DocumentOrPath | Iterable[DocumentOrPath]) -> list[Entry]:
    """A file that is reached twice is listed once. Files that share a name are told apart by their folders."""
    is_single = isinstance(items, str | bytes | Document) or not isinstance(items, Iterable)
    seen: set[str] = set()
    found = [entry for item in ([items] if is_single else items) for entry in _entries(item, seen)]  # type: ignore[union-attr]
    if all(isinstance(entry.source, Path) and os.path.isdir(entry.source) for entry in found):
        raise ForkReduceError("There is no file or Document to read.", code="no_documents")
    uses = Counter(entry.name for entry in found)
    repeats: Counter[str] = Counter()
    named: dict[str, Entry] = {}
    for entry in found:
        name = stem = _as_id(_with_folder(entry) if uses[entry.name] > 1 else entry.name)
        while name in named:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        named[name] = Entry(name, entry.source)
    return list(named.values())


def _entries(item: object, seen: set[str]) -> Iterator[Entry]:
    if isinstance(item, Document):
        yield Entry(item.doc_id, item)
    elif not isinstance(item, str | os.PathLike) or not os.fspath(item) or "\0" in os.fspath(item):
        raise ArgumentError(f"Expected a path or a Document, not {item!r:.80}.", code="bad_documents")
    elif os.path.isdir(path := Path(os.path.expanduser(item))):
        is_new = os.path.realpath(path) not in seen
        files = list(_files(path, seen))
        yield from (Entry(file.relative_to(path).as_posix(), file) for file in files if file != path)
        if is_new and (path in files or not (files or _listing(path))):
            yield Entry(path.resolve().name, path)  # Reported, as the caller expected documents in it.
    else:
        yield from (Entry(file.name, file) for file in _files(path, seen))


def _files(path: Path, seen: set[str]) -> Iterator[Path]:
    """A folder that cannot be listed stands for itself, and fails when it is read."""
    if (real := os.path.realpath(path)) in seen:
        return
    seen.add(real)
    if (names := _listing(path)) is None:
        yield path
    for name in names or ():
        yield from _files(path / name, seen)


def _listing(path: Path) -> list[str] | None:
    try:
        return sorted(name for name in os.listdir(path) if not name.startswith(_PASSED_OVER))
    except OSError:
        return None


def _with_folder(entry: Entry) -> str:
    if isinstance(entry.source, Document):
        return entry.name
    return "/".join(Path(os.path.abspath(entry.source)).parts[1:][-(entry.name.count("/") + 2) :])


def _as_id(name: str) -> str:
    """One line, and no double colon, since that parts a name from a query's id."""
    return re.sub(r":(?=:|$)", "", " ".join(clean_text(name).splitlines())).strip() or "document"

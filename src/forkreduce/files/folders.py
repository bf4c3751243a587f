"""From paths, folders, archives and Documents to a list with unique names in a stable order."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ..types.documents import Document
from ..types.errors import ArgumentError, ForkReduceError, require_argument
from .archives import list_members
from .entries import DocumentList, Entry, File, with_unique_names
from .families import by_top_folder, family_of, holds_families, in_natural_order
from .loading import opened

DocumentOrPath = str | os.PathLike[str] | Document

STORE_FILE = "calls.db"
MARKS_FILE = "marks.jsonl"
MANIFEST_FILE = ".forkreduce.json"
OUTPUT_FILES = ("report.html", "answers.csv", "answers.xlsx", "run.json")
"""With the three above, what a review's output folder holds."""

_NOT_THE_USERS = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|~\$.*|\.~lock\..*|\.forkreduce\..*", re.I)
"""What systems, office programs and this one leave in folders."""


Files = DocumentOrPath | Iterable[DocumentOrPath]
Paths = Files | Mapping[str, Files] | DocumentList
"""What a corpus takes: a file, a folder or a Document, a list of those, families by name, or a `DocumentList`."""

Grouping = Literal["folders"]

Selection = Callable[[Path, list[Entry]], tuple[list[Entry], list[str]]]
"""Parts what a folder or an archive holds into its documents, and the names of the files to pass over."""


def list_documents(
    items: Paths, select: Selection = lambda _, entries: (entries, []), group: Grouping | None = None
) -> DocumentList:
    """A file that is reached twice is listed once. Files that share a name are told apart by their folders."""
    require_argument(group in (None, "folders"), 'group must be "folders" or None.')
    if isinstance(items, DocumentList | Mapping):
        require_argument(group is None, "group goes with paths. These documents are in their rows already.")
    if isinstance(items, DocumentList):
        return items
    finder = _Finder(select)
    if isinstance(items, Mapping):
        entries = [finder.family(name, members) for name, members in items.items()]
    elif group:
        entries = finder.grouped(_as_list(items))
    else:
        entries = [entry for item in _as_list(items) for entry in finder.find(item)]
    sources = [member.source for entry in entries for member in entry.members]
    if all(isinstance(source, File) and os.path.isdir(source.path) for source in sources):
        raise ForkReduceError("There is no document to read.", code="no_documents")
    return DocumentList(with_unique_names(entries), finder.passed_over)


def _as_list(items: object) -> list[object]:
    if isinstance(items, str | bytes | Document | Mapping) or not isinstance(items, Iterable):
        return [items]
    return list(items)


class _Finder:
    """Finds the documents at one path after another."""

    def __init__(self, select: Selection) -> None:
        self.passed_over: list[str] = []
        self._select = select
        self._seen: set[str] = set()

    def family(self, name: object, items: object) -> Entry:
        """A list keeps its order. What has none of its own, such as a folder or a set, is put in natural order."""
        if not isinstance(name, str) or not name.strip():
            raise ArgumentError(f"A family's name must be text, not {name!r:.80}.", code="bad_documents")
        listed = _as_list(items)
        if not listed:
            raise ArgumentError(f"The family {name!r:.80} has no files.", code="bad_documents")
        self._seen.clear()  # Two families may share a file, such as the general terms.
        members: list[Entry] = []
        for item in listed:
            members += in_natural_order(_inside(self.find(item), item))
        return family_of(name, in_natural_order(members) if isinstance(items, Set) else members)

    def grouped(self, items: list[object]) -> list[Entry]:
        """A single path is the room. Among several, as `room/*` gives them, a folder may itself be a family."""
        rows: list[Entry] = []
        for item in items:
            found = self.find(item)
            if not isinstance(item, str | os.PathLike):
                rows += found
                continue
            path, inside = Path(os.path.abspath(os.path.expanduser(item))), _inside(found, item)
            holds_files = inside != found or bool(found and _listing(path))
            if len(items) > 1 and holds_files and not holds_families(inside):
                rows.append(family_of(path.name, in_natural_order(inside)))
            else:
                rows += by_top_folder(inside, path.name if path.is_dir() else path.stem)
        return rows

    def find(self, item: object) -> list[Entry]:
        """The documents at a path that were not found before."""
        if isinstance(item, Document):
            return [Entry(item.doc_id, item)]
        if not isinstance(item, str | os.PathLike) or not os.fspath(item) or "\0" in os.fspath(item):
            raise ArgumentError(f"Expected a path or a Document, not {item!r:.80}.", code="bad_documents")
        path = Path(os.path.expanduser(item))
        if os.path.realpath(path) in self._seen:
            return []
        name = "" if _listing(path) else path.name or path.resolve().name
        found = list(self._under(path, name))
        if [entry.source for entry in found] != [File(path)]:  # A file that is named is always read.
            found, passed_over = self._select(path, found)
            self.passed_over += passed_over
        if name and os.path.isdir(path) and not found:
            return [Entry(name, File(path))]  # Reported, as the caller expected documents in it.
        return found

    def _under(self, path: Path, name: str) -> Iterator[Entry]:
        """A folder that cannot be listed stands for itself, and so does an archive. It fails when it is read."""
        if (real := os.path.realpath(path)) in self._seen:
            return
        self._seen.add(real)
        listing = _listing(path)
        if listing is None:
            yield from _in_archive(path, name) or [Entry(name, File(path))]
        for inner in listing or ():
            inner_name = f"{name}/{inner}".lstrip("/")
            if inner.startswith("."):
                self.passed_over.append(inner_name)
            else:
                yield from self._under(path / inner, inner_name)


def _inside(found: list[Entry], item: object) -> list[Entry]:
    """Where the item is an archive, its members under their paths inside it, as those of a folder are."""
    if not isinstance(item, str | os.PathLike) or not os.path.isfile(os.path.expanduser(item)):
        return found
    return [replace(entry, name=entry.name.partition("/")[2] or entry.name) for entry in found]


def _listing(path: Path) -> list[str] | None:
    try:
        return sorted(name for name in os.listdir(path) if not _NOT_THE_USERS.fullmatch(name))
    except OSError:
        return None


def _in_archive(path: Path, name: str) -> list[Entry]:
    if path.suffix.lower() == ".zip":
        with suppress(ForkReduceError), opened(path) as archive:
            members = sorted(list_members(archive).items(), key=lambda member: member[0].split("/"))
            return [Entry(f"{name}/{member}", File(path, member, packed)) for member, packed in members]
    return []

"""From paths, folders, archives and Documents to a list with unique names in a stable order."""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from zipfile import ZipInfo

from ..types.documents import Document
from ..types.errors import ArgumentError, ForkReduceError
from ..types.text import clean_text
from .archives import list_members, read_member
from .loading import opened, read_bytes
from .readers import suffix_of

DocumentOrPath = str | os.PathLike[str] | Document

STORE_FILE = "calls.db"
MANIFEST_FILE = ".forkreduce.json"
OUTPUT_FILES = ("report.html", "answers.csv", "answers.xlsx", "run.json")
"""With the two above, what a review's output folder holds."""

_NOT_THE_USERS = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|~\$.*|\.~lock\..*|\.forkreduce\..*", re.I)
"""What systems, office programs and this one leave in folders."""


@dataclass(frozen=True)
class File:
    """A file on disk, or a member of a zip archive there."""

    path: Path
    member: str = ""
    packed: ZipInfo | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return self.member.rpartition("/")[2] or self.path.name

    def read(self) -> bytes:
        if self.packed is None:
            return read_bytes(self.path, self.name)
        suffix_of(self.name)
        with opened(self.path) as archive:
            return read_member(archive, self.packed)


@dataclass(frozen=True)
class Entry:
    """One document of a corpus, before it is read."""

    name: str
    source: File | Document
    duplicate_of: str = ""
    """The name of an earlier entry whose file has the same bytes."""


@dataclass
class DocumentList:
    """The documents that some paths hold, before any is read. A `Corpus` takes it in place of the paths."""

    entries: list[Entry] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    """The names of the files that were not taken for documents."""

    @property
    def names(self) -> list[str]:
        """The documents' names, in order."""
        return [entry.name for entry in self.entries]

    @property
    def paths(self) -> list[Path]:
        """The files on disk that hold them."""
        return list(dict.fromkeys(entry.source.path for entry in self.entries if isinstance(entry.source, File)))

    @cached_property
    def marked(self) -> list[Entry]:
        """The entries, with their duplicates marked. This reads the files that are as large as another."""
        sizes = [_size_of(entry.source) for entry in self.entries]
        counts = Counter(sizes)
        firsts: dict[tuple[str, bytes], str] = {}
        marked = list(self.entries)
        for place, (entry, size) in enumerate(zip(self.entries, sizes, strict=True)):
            if isinstance(entry.source, File) and size and counts[size] > 1:
                with suppress(ForkReduceError):  # It fails again, with its name, when it is read.
                    content = suffix_of(entry.source.name), hashlib.sha256(entry.source.read()).digest()
                    if (first := firsts.setdefault(content, entry.name)) != entry.name:
                        marked[place] = replace(entry, duplicate_of=first)
        return marked


Paths = DocumentOrPath | Iterable[DocumentOrPath] | DocumentList
"""What a corpus takes: a file, a folder or a Document, a list of those, or what `find_documents` gave."""

Selection = Callable[[Path, list[Entry]], tuple[list[Entry], list[str]]]
"""Parts what a folder or an archive holds into its documents, and the names of the files to pass over."""


def list_documents(items: Paths, select: Selection = lambda _, entries: (entries, [])) -> DocumentList:
    """A file that is reached twice is listed once. Files that share a name are told apart by their folders."""
    if isinstance(items, DocumentList):
        return items
    is_single = isinstance(items, str | bytes | Document) or not isinstance(items, Iterable)
    finder = _Finder(select)
    for item in [items] if is_single else items:  # type: ignore[union-attr]
        finder.add(item)
    if all(isinstance(entry.source, File) and os.path.isdir(entry.source.path) for entry in finder.entries):
        raise ForkReduceError("There is no document to read.", code="no_documents")
    return DocumentList(_with_unique_names(finder.entries), finder.passed_over)


class _Finder:
    """Collects the documents at one path after another."""

    def __init__(self, select: Selection) -> None:
        self.entries: list[Entry] = []
        self.passed_over: list[str] = []
        self._select = select
        self._seen: set[str] = set()

    def add(self, item: object) -> None:
        if isinstance(item, Document):
            self.entries.append(Entry(item.doc_id, item))
            return
        if not isinstance(item, str | os.PathLike) or not os.fspath(item) or "\0" in os.fspath(item):
            raise ArgumentError(f"Expected a path or a Document, not {item!r:.80}.", code="bad_documents")
        path = Path(os.path.expanduser(item))
        if os.path.realpath(path) in self._seen:
            return
        name = "" if _listing(path) else path.name or path.resolve().name
        found = list(self._under(path, name))
        if [entry.source for entry in found] != [File(path)]:  # A file that is named is always read.
            found, passed_over = self._select(path, found)
            self.passed_over += passed_over
        if name and os.path.isdir(path) and not found:
            found = [Entry(name, File(path))]  # Reported, as the caller expected documents in it.
        self.entries += found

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


def _listing(path: Path) -> list[str] | None:
    try:
        return sorted(name for name in os.listdir(path) if not _NOT_THE_USERS.fullmatch(name))
    except OSError:
        return None


def _in_archive(path: Path, name: str) -> list[Entry]:
    if path.suffix.lower() == ".zip":
        with suppress(ForkReduceError), opened(path) as archive:
            members = list_members(archive).items()
            return [Entry(f"{name}/{member}", File(path, member, packed)) for member, packed in members]
    return []


def _size_of(source: File | Document) -> int:
    """Bytes, or 0 where that cannot be told."""
    with suppress(OSError):
        if isinstance(source, File):
            return source.packed.file_size if source.packed else source.path.stat().st_size
    return 0


def _with_unique_names(entries: Sequence[Entry]) -> list[Entry]:
    namesakes: dict[str, list[Entry]] = {}
    for entry in entries:
        namesakes.setdefault(entry.name, []).append(entry)
    longer = {name: iter(_told_apart(group)) for name, group in namesakes.items()}
    repeats: Counter[str] = Counter()
    named: dict[str, Entry] = {}
    for entry in entries:
        name = stem = _as_id(next(longer[entry.name]))
        while name in named:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        named[name] = replace(entry, name=name)
    return list(named.values())


def _told_apart(namesakes: Sequence[Entry]) -> list[str]:
    """Their names, with as few of the folders around them as it takes."""
    names = [entry.name for entry in namesakes]
    if len(names) == 1:
        return names
    paths = [_path_parts(entry) for entry in namesakes]
    for length in range(names[0].count("/") + 2, max(map(len, paths)) + 1):
        names = ["/".join(parts[-length:]) for parts in paths]
        if len(set(names)) == len(set(paths)):
            break
    return names


def _path_parts(entry: Entry) -> tuple[str, ...]:
    if isinstance(entry.source, Document):
        return (entry.name,)
    return Path(os.path.abspath(entry.source.path), entry.source.member).parts[1:]


def _as_id(name: str) -> str:
    """One line, and no double colon, since that parts a name from a query's id."""
    return re.sub(r":(?=:|$)", "", " ".join(clean_text(name).splitlines())).strip() or "document"

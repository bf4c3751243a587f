"""The rows of a corpus before any file is read: their sources, their unique names and their duplicates."""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from zipfile import ZipInfo

from ..types.amendments import is_amendment_name
from ..types.documents import Document
from ..types.errors import ForkReduceError
from ..types.text import clean_text
from .archives import read_member
from .loading import opened, read_bytes
from .readers import suffix_of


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
class Family:
    """Files that are one row of a corpus, each under its path inside the family."""

    members: tuple[Entry, ...]


@dataclass(frozen=True)
class Entry:
    """One row of a corpus, or one member of a family, before it is read."""

    name: str
    source: File | Document | Family
    duplicate_of: str = ""
    """The name of an earlier entry whose file has the same bytes."""

    @property
    def members(self) -> Sequence[Entry]:
        """A family's members. Any other entry is its own only member."""
        return self.source.members if isinstance(self.source, Family) else [self]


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
        sources = [member.source for entry in self.entries for member in entry.members]
        return list(dict.fromkeys(source.path for source in sources if isinstance(source, File)))

    @property
    def files(self) -> dict[str, dict[str, tuple[str, str]]]:
        """Where each document's file lies, as `CorpusResult.files` has it."""
        return {
            entry.name: {
                member.name: (os.path.realpath(member.source.path), member.source.member)
                for member in entry.members
                if isinstance(member.source, File)
            }
            for entry in self.entries
        }

    @property
    def amendments(self) -> list[str]:
        """The files that are rows of their own, and whose names make them look like amendments."""
        return [each.name for each in self.entries if isinstance(each.source, File) and is_amendment_name(each.name)]

    @cached_property
    def marked(self) -> list[Entry]:
        """The entries, with their duplicates marked. This reads the files that are as large as another."""
        # A family of one file is asked just as that file is.
        sources = [each.members[0].source if len(each.members) == 1 else each.source for each in self.entries]
        sizes = list(map(_size_of, sources))
        counts = Counter(sizes)
        firsts: dict[tuple[str, bytes], str] = {}
        marked = list(self.entries)
        for place, (entry, source, size) in enumerate(zip(self.entries, sources, sizes, strict=True)):
            if isinstance(source, File) and size and counts[size] > 1:
                with suppress(ForkReduceError):  # It fails again, with its name, when it is read.
                    content = suffix_of(source.name), hashlib.sha256(source.read()).digest()
                    if (first := firsts.setdefault(content, entry.name)) != entry.name:
                        marked[place] = replace(entry, duplicate_of=first)
        return marked


def _size_of(source: File | Document | Family) -> int:
    """Bytes, or 0 where that cannot be told."""
    with suppress(OSError):
        if isinstance(source, File):
            return source.packed.file_size if source.packed else source.path.stat().st_size
    return 0


def with_unique_names(entries: Sequence[Entry]) -> list[Entry]:
    """The entries, with names that can serve as ids. Files that share a name are told apart by their folders."""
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
    if isinstance(entry.source, Family):
        return _family_parts(entry)
    if isinstance(entry.source, Document):
        return (entry.name,)
    return Path(os.path.abspath(entry.source.path), entry.source.member).parts[1:]


def _family_parts(entry: Entry) -> tuple[str, ...]:
    """The path of the folder that it is named after, or else its name alone."""
    for member in entry.members[:1]:
        folder = _path_parts(member)[: -len(member.name.split("/"))]
        if folder[-1:] == (entry.name,):
            return folder
    return (entry.name,)


def _as_id(name: str) -> str:
    """One line, and no double colon, since that parts a name from a query's id."""
    return re.sub(r":(?=:|$)", "", " ".join(clean_text(name).splitlines())).strip() or "document"

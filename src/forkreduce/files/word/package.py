"""The parts of a Word file's archive, and the elements in them that Word shows."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, parse
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from ...types.errors import ForkReduceError
from ..limits import MAX_FILE_BYTES, MAX_WORD_XML_BYTES, MB, check_size

UNSEEN = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "rt"}

_MAX_PARAGRAPHS = 500_000
_MAX_TAGS = 5_000_000
_PARAGRAPH = re.compile(rb"<(?:\w{1,20}:)?p[\s/>]")


class Link(NamedTuple):
    """One part's reference to another."""

    id: str
    kind: str
    target: str


class Package:
    """The XML parts of the archive, without namespaces, so that Word's two dialects read alike."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._names = set(archive.namelist())
        self._parsed: dict[str, Element] = {}
        self._xml_bytes = self._file_bytes = self._paragraphs = self._tags = 0
        documents = (link.target for link in self.links("") if link.kind == "officeDocument")
        self.main_name = next(documents, "word/document.xml")
        self.main = self.xml(self.main_name)

    def names(self, kind: str) -> list[str]:
        return [link.target for link in self.links(self.main_name) if link.kind == kind]

    def parts(self, kind: str) -> list[Element]:
        return [self.xml(name) for name in self.names(kind)]

    def part(self, kind: str) -> Element:
        return next(iter(self.parts(kind)), Element(kind))

    def links(self, source: str) -> Iterator[Link]:
        folder, name = posixpath.split(source)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        for link in self.xml(listing) if listing in self._names else ():
            target = posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/")
            yield Link(link.get("Id", ""), posixpath.basename(link.get("Type", "")), target)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def file(self, name: str) -> bytes:
        size = self._archive.getinfo(name).file_size
        self._file_bytes += size
        check_size(self._file_bytes, MAX_FILE_BYTES, "What it embeds")
        with self._open(name) as stream:
            return stream.read(size)

    def xml(self, name: str) -> Element:
        if name not in self._parsed:
            self._check_limits(name)
            with self._open(name) as stream:
                root = parse(stream).getroot()
            for element in root.iter():
                element.tag = element.tag.rpartition("}")[2]
                element.attrib = {key.rpartition("}")[2]: text for key, text in element.items()}
            self._parsed[name] = root
        return self._parsed[name]

    def _check_limits(self, name: str) -> None:
        """Tags are counted before they are parsed, since a few bytes of XML take hundreds as an element."""
        self._xml_bytes += self._archive.getinfo(name).file_size
        check_size(self._xml_bytes, MAX_WORD_XML_BYTES, "Its unpacked text")
        with self._open(name) as stream:
            while chunk := stream.read(MB):
                self._tags += chunk.count(b"<")
                self._paragraphs += len(_PARAGRAPH.findall(chunk))
                if self._paragraphs > _MAX_PARAGRAPHS or self._tags > _MAX_TAGS:
                    message = f"It is over the limit of {_MAX_PARAGRAPHS:,} paragraphs or {_MAX_TAGS:,} XML tags."
                    raise ForkReduceError(message, code="file_too_large")

    def _open(self, name: str) -> IO[bytes]:
        entry = self._archive.getinfo(name)
        if entry.flag_bits & 1:
            raise ForkReduceError("It is encrypted. Save a copy without the password.", code="encrypted_file")
        # Only with these two methods does zipfile stop at the size that an entry declares.
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise BadZipFile("a compression that Word does not use")
        return self._archive.open(entry)


def shown(parent: Element) -> list[Element]:
    if parent.tag == "AlternateContent":  # holds the same thing twice, for new and old versions of Word
        return parent[-1:]
    return [child for child in parent if child.tag not in UNSEEN]


def find(parent: Element, tags: set[str]) -> Iterator[Element]:
    """The outermost elements with these tags, through wrappers such as content controls."""
    for child in shown(parent):
        if child.tag in tags:
            yield child
        else:
            yield from find(child, tags)

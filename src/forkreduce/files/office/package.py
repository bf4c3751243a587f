"""The zip of XML parts that newer Office and OpenDocument files are."""

from __future__ import annotations

import posixpath
from io import BytesIO
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring, tostring
from zipfile import ZipFile

from ..archives import unpack
from ..limits import MAX_FILE_BYTES, MAX_WORD_XML_BYTES, check_size


class Link(NamedTuple):
    id: str
    kind: str
    part: str


class Package:
    """Parts can be changed in memory, and the whole packed again."""

    def __init__(self, data: bytes) -> None:
        self._archive = ZipFile(BytesIO(data))
        self._parsed: dict[str, Element] = {}
        self._xml_size = 0
        self.names = set(self._archive.namelist())
        check_size(sum(entry.file_size for entry in self._archive.infolist()), MAX_FILE_BYTES, "Its unpacked size")

    def read(self, name: str) -> bytes:
        return unpack(self._archive, self._archive.getinfo(name))

    def xml(self, name: str) -> Element:
        """The part as a tree. Changes to it are kept by `packed`."""
        if name not in self._parsed:
            self._parsed[name] = self._parse(name)
        return self._parsed[name]

    def links(self, source: str) -> list[Link]:
        """The parts that this one refers to. The package's own are under the empty name."""
        folder, name = posixpath.split(source)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = []
        for link in self._parse(listing) if listing in self.names else ():
            part = posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/")
            if part in self.names:
                links.append(Link(link.get("Id", ""), posixpath.basename(link.get("Type", "")), part))
        return links

    def linked(self, source: str, kind: str) -> list[str]:
        return [link.part for link in self.links(source) if link.kind == kind]

    def listed(self, source: str, tag: str) -> list[tuple[Element, str]]:
        """The sheets of a workbook or the slides of a presentation, in order, each with its part."""
        parts = {link.id: link.part for link in self.links(source)}
        return [
            (element, parts[value])
            for element in self.xml(source).iterfind(f"*/{{*}}{tag}")
            for key, value in element.items()
            if key.endswith("}id")
        ]

    def packed(self) -> bytes:
        file = BytesIO()
        with ZipFile(file, "w") as copy:
            for name in dict.fromkeys(self._archive.namelist()):
                copy.writestr(name, tostring(self._parsed[name]) if name in self._parsed else self.read(name))
        return file.getvalue()

    def _parse(self, name: str) -> Element:
        self._xml_size += self._archive.getinfo(name).file_size
        check_size(self._xml_size, MAX_WORD_XML_BYTES, "Its unpacked text")
        return fromstring(self.read(name))


def tag_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def attribute(element: Element, name: str) -> str:
    """The attribute's value, in whichever namespace it stands."""
    return next((value for key, value in element.items() if key.rpartition("}")[2] == name), "")


def shown_text(element: Element) -> str:
    """The words of an Excel comment or of a drawn shape."""
    lines = element.findall(".//{*}p") or [element]
    return " ".join("".join(run.text or "" for run in line.iterfind(".//{*}t")) for line in lines).strip()

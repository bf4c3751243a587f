"""A page's pictures and frames. Only what the file itself holds is read: nothing is fetched, or opened from disk."""

from __future__ import annotations

import binascii
import mimetypes
import re
import struct
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from selectolax.lexbor import LexborNode

from ..content import Attachment, Content
from ..markup import is_page_sized, may_hold_text
from .css import pixels, style_of

EMBEDDING_TAGS = {"img", "iframe", "embed", "object"}

_POINTS_IN_A_PIXEL = 0.75
_CAPTION = 400  # With no more characters than this to each picture, a page is made of its pictures.
_ORNAMENT = re.compile(r"logo|icon|signature|spacer|banner|bullet|avatar", re.IGNORECASE)
_PAGE_NAME = re.compile(r"(?<![a-z])(?:page|scan)(?:ned|s)?(?![a-z])", re.IGNORECASE)
_JPEG_FRAME = re.compile(rb"\xff[\xc0-\xc2]\x00[\x0b\x11\x14]\x08(....)", re.DOTALL)


class _File(NamedTuple):
    name: str
    data: bytes


def add_embedded(content: Content, nodes: Sequence[LexborNode]) -> None:
    """Hand over as attachments what the page carries, and list as unread what it only points to."""
    pictures = {_source(node): node for node in nodes if node.tag == "img" and not _is_ornament(node)}
    _add_pictures(content, pictures)
    for number, frame in enumerate((node for node in nodes if node.tag != "img"), 1):
        source = _source(frame)
        if text := frame.attrs.get("srcdoc"):
            content.attachments.append(Attachment(f"frame {number}.html", text.encode("utf-8-sig")))
        elif carried := _carried(source, f"frame {number}"):
            content.attachments.append(Attachment(*carried))
        elif (
            source
            and not source.startswith(("about:", "javascript:"))
            and min(_length(frame, "width", 300), _length(frame, "height", 150)) > 1
        ):
            content.unread_parts.append(f"A frame shows {source:.100}, which is outside the file and was not read.")


def _add_pictures(content: Content, pictures: dict[str, LexborNode]) -> None:
    is_sparse = sum(len(paragraph.text) for paragraph in content.paragraphs) <= _CAPTION * len(pictures)
    pages: list[str] = []
    figures: list[str] = []
    for source, node in pictures.items():
        carried = _carried(source, f"picture {len(content.attachments) + 1}")
        size = _size(node, carried)
        if size and not may_hold_text(*size):
            continue
        if carried:
            content.attachments.append(Attachment(*carried, is_inline=True))
        elif is_sparse or (size and is_page_sized(*size)) or _PAGE_NAME.search(_description(node)):
            pages.append(source)
        else:
            figures.append(source)
    if pages:
        content.unread_parts.append(
            f"Pictures that may be pages are outside the file, and were not read: {_listed(pages)}."
        )
    if figures:
        content.notes.append(f"It shows pictures that are outside the file, and were not read: {_listed(figures)}.")


def _listed(sources: Sequence[str]) -> str:
    names = ", ".join(source[:100] for source in sources[:3])
    return f"{names} and {len(sources) - 3} more" if sources[3:] else names


def _source(node: LexborNode) -> str:
    return (node.attrs.get("src") or node.attrs.get("data") or node.attrs.get("data-src") or "").strip()


def _description(picture: LexborNode) -> str:
    source = _source(picture)
    name = "" if source.startswith("data:") else source.rpartition("/")[2]
    return " ".join([name, *(picture.attrs.get(key) or "" for key in ("alt", "class", "id"))])


def _is_ornament(picture: LexborNode) -> bool:
    """A `cid:` picture is a part of the mail that holds the page, and is read with that."""
    if not _source(picture) or _source(picture).startswith("cid:"):
        return True
    size = _size(picture, _carried(_source(picture), ""))
    is_a_page = (size and is_page_sized(*size) and size[1] > size[0]) or _PAGE_NAME.search(_description(picture))
    return bool(_ORNAMENT.search(_description(picture))) and not is_a_page


def _carried(source: str, name: str) -> _File | None:
    """The file in a `data:` address."""
    match = re.match(r"data:([^;,]*)[^,]*?(;base64)?,", source, re.IGNORECASE)
    if match is None:
        return None
    data = unquote_to_bytes(source[match.end() :])
    try:
        data = binascii.a2b_base64(data + b"==") if match[2] else data
    except binascii.Error:
        return None
    kind = match[1].lower()
    return _File(name + (mimetypes.guess_extension(kind) or f".{kind.rpartition('/')[2]:.10}"), data)


def _length(node: LexborNode, name: str, default: float) -> float:
    length = pixels(style_of(node).get(name) or node.attrs.get(name) or "")
    return default if length is None else length


def _size(picture: LexborNode, carried: _File | None) -> tuple[float, float] | None:
    """The size at which it is shown, in points, if that can be known."""
    own = _pixel_size(carried.data) if carried else None
    ratio = own[0] / own[1] if own and all(own) else 1
    width, height = _length(picture, "width", -1), _length(picture, "height", -1)
    if width < 0 and height < 0:
        if own is None:
            return None
        width, height = own
    elif width < 0:
        width = height * ratio
    elif height < 0:
        height = width / ratio
    return width * _POINTS_IN_A_PIXEL, height * _POINTS_IN_A_PIXEL


def _pixel_size(data: bytes) -> tuple[int, int] | None:
    if data.startswith(b"\x89PNG") and len(data) >= 24:
        return struct.unpack_from(">II", data, 16)
    if data.startswith(b"GIF8") and len(data) >= 10:
        return struct.unpack_from("<HH", data, 6)
    if data.startswith(b"\xff\xd8") and (frames := _JPEG_FRAME.findall(data)):
        height, width = struct.unpack(">HH", max(frames))  # A smaller frame is a thumbnail.
        return width, height
    return None

"""The mail that S/MIME packs inside its own signature, as RFC 5652 lays it out."""

from __future__ import annotations

_SIGNED_DATA = bytes.fromhex("06092a864886f70d010702")
_CONSTRUCTED, _OCTETS = 0x20, 0x04
_OPEN_ENDED = 0x80


def signed_mail(data: bytes) -> bytes | None:
    """What was signed, or None if the data is no signature, as when it is encrypted."""
    if _SIGNED_DATA not in data[:20]:
        return None
    wrapper, _ = _contents(data, data.index(_SIGNED_DATA) + len(_SIGNED_DATA))
    at, _ = _contents(data, wrapper)
    for _field in ("version", "digest algorithms"):
        _, at = _octets(data, at)
    return _octets(data, at)[0]


def _contents(data: bytes, at: int) -> tuple[int, int | None]:
    """Where the contents of the element at this place start, and where they end if it says so."""
    length, start = data[at + 1], at + 2
    if length == _OPEN_ENDED:
        return start, None
    if length > _OPEN_ENDED:
        start += length - _OPEN_ENDED
        length = int.from_bytes(data[at + 2 : start])
    return start, start + length


def _octets(data: bytes, at: int) -> tuple[bytes, int]:
    """All the strings of bytes in the element at this place, and the place after it."""
    tag = data[at]
    at, end = _contents(data, at)
    if not tag & _CONSTRUCTED:
        return data[at:end] if tag == _OCTETS else b"", end or len(data)
    parts = []
    while at != end and data[at]:
        part, at = _octets(data, at)
        parts.append(part)
    return b"".join(parts), end or at + 2

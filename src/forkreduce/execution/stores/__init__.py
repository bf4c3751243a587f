"""Where paid replies are kept."""

from __future__ import annotations

import os
import re
from typing import Protocol, runtime_checkable

from ...core.errors import ForkReduceError, needs_extra

# One slash is enough, as `Path` makes one of two. A single letter is a Windows drive.
_SCHEME = re.compile(r"\s*([a-z]{2,})[\w+]*:/+", re.IGNORECASE)
_CONNECTION_STRING = re.compile(r"(^|[\s;])(host|dbname|password)\s*=", re.IGNORECASE)
_CHOICES = "store must be the path of a SQLite file, a postgresql:// URL or a Store"


@runtime_checkable
class Store(Protocol):
    async def put(self, key: str, payload: bytes) -> str:
        """Keep the payload, in place of any earlier one, and return the key."""

    async def get(self, ref: str) -> bytes:
        """The payload under this key. Raises KeyError if there is none."""


def open_store(store: Store | str | os.PathLike[str]) -> Store:
    """A store that is known to take writes. No refusal repeats a URL, which can hold a password."""
    if isinstance(store, str | os.PathLike):
        return _open_place(os.fspath(store))
    if isinstance(store, Store) and not isinstance(store, type):
        return store
    raise ForkReduceError(f"{_CHOICES}, not {type(store).__name__}.", code="bad_store")


def _open_place(place: str) -> Store:
    scheme = _SCHEME.match(place)
    if scheme and scheme[1].lower() in ("postgres", "postgresql"):
        with needs_extra("postgres", "A PostgreSQL store"):
            from .postgres import PostgresStore

        slashes = "///" if scheme[0].endswith("///") else "//"
        return PostgresStore.open(f"postgresql:{slashes}{place[scheme.end() :].strip()}")
    if scheme or _CONNECTION_STRING.search(place) or place.strip() in ("", ":memory:"):
        raise ForkReduceError(f'{_CHOICES}, such as "calls.db".', code="bad_store")
    from .sqlite import SqliteStore

    return SqliteStore(place)

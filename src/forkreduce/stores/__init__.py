"""Where paid replies, and the limits that Temporal's workers share, are kept."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Protocol, runtime_checkable

from typing_extensions import TypeVar

from ..types.errors import ForkReduceError, needs_extra

T = TypeVar("T")

# One slash is enough, as `Path` makes one of two. A single letter is a Windows drive.
_SCHEME = re.compile(r"\s*([a-z]{2,})[\w+]*:/+", re.IGNORECASE)
_CONNECTION_STRING = re.compile(r"(^|[\s;])(host|dbname|password)\s*=", re.IGNORECASE)
_CHOICES = "store must be the path of a SQLite file, a postgresql:// URL or a Store"


@runtime_checkable
class Store(Protocol):
    """Keeps bytes under keys. Pass your own as `store=` to keep paid replies anywhere."""

    async def put(self, key: str, payload: bytes) -> str:
        """Keep the payload, in place of any earlier one, and return the key."""

    async def get(self, ref: str) -> bytes:
        """The payload under this key. Raises KeyError if there is none."""


@runtime_checkable
class AtomicStore(Store, Protocol):
    """A store in which several processes can change one entry without losing each other's changes."""

    async def update(self, key: str, change: Callable[[bytes], tuple[bytes, T]]) -> T:
        """Replace the payload with the first value that `change(payload)` gives, and return the second."""


class MemoryStore:
    """A store in this process's memory, which no other process can read."""

    def __init__(self) -> None:
        self._payloads: dict[str, bytes] = {}

    async def put(self, key: str, payload: bytes) -> str:
        self._payloads[key] = payload
        return key

    async def get(self, ref: str) -> bytes:
        return self._payloads[ref]


StorePlace = Store | str | os.PathLike[str]
"""What `store=` takes: a Store, the path of a SQLite file or a `postgresql://` URL."""


def open_store(store: StorePlace) -> Store:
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

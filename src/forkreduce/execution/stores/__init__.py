"""Where paid replies are kept."""

from __future__ import annotations

import os
from typing import Protocol, runtime_checkable

from ...core.errors import ForkReduceError


@runtime_checkable
class Store(Protocol):
    async def put(self, key: str, payload: bytes) -> str:
        """Keep the payload, in place of any earlier one, and return the key."""

    async def get(self, ref: str) -> bytes:
        """The payload under this key. Raises KeyError if there is none."""


def open_store(store: Store | str | os.PathLike[str]) -> Store:
    if isinstance(store, Store):
        return store
    raise ForkReduceError(f"store must be a Store, not {type(store).__name__}.", code="bad_store")

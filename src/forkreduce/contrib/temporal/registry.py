"""What `run_query_activity` finds in its process: sessions, and a store for transcripts."""

from __future__ import annotations

import os
from typing import Protocol

from ...session import Session
from ...stores import MemoryStore, open_store
from ...types.errors import ForkReduceError


class MessageStore(Protocol):
    """Keeps the transcripts of single queries out of Temporal's history."""

    async def put(self, key: str, payload: bytes) -> str:
        """Keep the payload, and return the reference that `get` takes."""

    async def get(self, ref: str) -> bytes:
        """Raises KeyError for an unknown reference."""


InMemoryMessageStore = MemoryStore
"""A `MessageStore` for tests: no other process can read it."""

sessions: dict[str, Session] = {}
message_store: MessageStore | None = None


def set_message_store(store: MessageStore | str | os.PathLike[str] | None) -> None:
    """Keep transcripts here: a MessageStore, a SQLite path or a `postgresql://` URL. With None they travel inline."""
    global message_store
    message_store = None if store is None else open_store(store)


def register_session(session: Session) -> str:
    """Let this process's activities ask the session. Returns its prefix hash."""
    if session.parts > 1:
        raise ForkReduceError("One activity cannot read a split document. Use ForkReducePlugin.", code="split_session")
    earlier = sessions.get(session.prefix_hash)
    if earlier and _fingerprint(earlier) != _fingerprint(session):
        message = "This prefix is registered with another model or policy. Call unregister_session first."
        raise ForkReduceError(message, code="session_conflict")
    sessions[session.prefix_hash] = session
    return session.prefix_hash


def unregister_session(prefix_hash: str) -> None:
    """Forget a session. An unknown hash is ignored."""
    sessions.pop(prefix_hash, None)


def _fingerprint(session: Session) -> object:
    return session.model_caller.transport.identity, session.policy

"""What the SQL stores share: migrations, and blocking connections used from a few threads."""

from __future__ import annotations

import asyncio
import os
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ClassVar, Protocol, TypeVar

from ..types.errors import ForkReduceError

T = TypeVar("T")

_RETRY_DELAYS = (0.0, 0.05, 0.2, 0.5, 1.0, 2.0)


class Connection(Protocol):
    def execute(self, statement: Any, parameters: Any = ..., /) -> Any: ...

    def close(self) -> None: ...


class _Workers:
    """Threads belong to no event loop, so a store outlives `asyncio.run`. Idle ones end with the process."""

    def __init__(self, count: int) -> None:
        # Apart, so that a paid reply never queues behind thousands of look-ups.
        self.readers = ThreadPoolExecutor(count, "forkreduce-store")
        self.writers = ThreadPoolExecutor(count, "forkreduce-store")
        self.idle: list[Connection] = []

    def disconnect(self) -> None:
        while connection := self.take():
            connection.close()

    def take(self) -> Connection | None:
        try:
            return self.idle.pop()
        except IndexError:
            return None


class Database(ABC):
    """A store in a SQL database. A subclass gives the statements, and says how to connect."""

    MIGRATIONS: ClassVar[Mapping[str, Sequence[str]]]
    """Statements by name, in order. Add to the end, and never edit: the count is the format's version."""
    PUT: ClassVar[str]
    GET: ClassVar[str]
    SWAP: ClassVar[str]
    """Sets a new payload only where the old one still stands."""
    NOTE_MIGRATION: ClassVar[str]
    ERROR: ClassVar[type[Exception]]
    THREADS: ClassVar[int]
    """For reads, and as many for writes. There is at most one connection for each."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._workers_by_process: dict[int, _Workers] = {}
        self._last_failure = float("-inf"), ""
        weakref.finalize(self, _disconnect, self._workers_by_process)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._name!r})"

    async def put(self, key: str, payload: bytes) -> str:
        await asyncio.wrap_future(self._workers.writers.submit(self._write, key, payload))
        return key

    async def get(self, ref: str) -> bytes:
        return await asyncio.wrap_future(self._workers.readers.submit(self._read, ref, time.monotonic()))

    async def update(self, key: str, change: Callable[[bytes], tuple[bytes, T]]) -> T:
        """No lock is held, so a process that freezes holds up no other. One that loses a race tries again."""
        return await asyncio.wrap_future(self._workers.writers.submit(self._update, key, change))

    def close(self) -> None:
        """Give up the connections. A later call opens new ones."""
        _disconnect(self._workers_by_process)

    @abstractmethod
    def _connect(self) -> Connection: ...

    @abstractmethod
    def _can_pass(self, error: Exception) -> bool:
        """Whether the same statement may work in a moment."""

    @property
    def _workers(self) -> _Workers:
        """A forked child has none of its parent's threads, and must not use its connections."""
        if os.getpid() not in self._workers_by_process:
            self._workers_by_process.setdefault(os.getpid(), _Workers(self.THREADS))
        return self._workers_by_process[os.getpid()]

    def _write(self, key: str, payload: bytes) -> None:
        self._retrying(lambda: self._execute(self.PUT, (key, payload)), "could not be written")

    def _read(self, key: str, asked_at: float) -> bytes:
        failed_at, problem = self._last_failure
        if asked_at < failed_at:  # Else each of thousands of queued reads would sit out the same outage.
            raise ForkReduceError(problem, code="bad_store")
        try:
            rows, _ = self._retrying(lambda: self._execute(self.GET, (key,)), "could not be read")
        except ForkReduceError as error:
            self._last_failure = time.monotonic(), error.message
            raise
        if not rows:
            raise KeyError(key)
        payload = rows[0][0]
        return payload.encode() if isinstance(payload, str) else bytes(payload)  # An edit in SQL leaves text.

    def _update(self, key: str, change: Callable[[bytes], tuple[bytes, T]]) -> T:
        while True:
            old = self._read(key, time.monotonic())
            new, value = change(old)
            if new == old:
                return value
            _, changed = self._retrying(partial(self._execute, self.SWAP, (new, key, old)), "could not be written")
            if changed:
                return value

    def _execute(self, statement: str, parameters: tuple[object, ...]) -> tuple[list[tuple[str | bytes]], int]:
        """The rows that the statement gave, and the number that it changed."""
        workers = self._workers
        connection = workers.take() or self._connect()
        try:
            cursor = connection.execute(statement, parameters)
            rows = cursor.fetchall() if cursor.description else []
        except Exception:
            connection.close()
            workers.disconnect()  # What broke one connection has most likely broken the rest.
            raise
        workers.idle.append(connection)
        return rows, cursor.rowcount

    def _retrying(self, work: Callable[[], T], problem: str) -> T:
        started = time.monotonic()
        for delay in (*_RETRY_DELAYS, None):
            try:
                return work()
            except self.ERROR as error:
                cause = self._explained(error)
                if delay is None or not self._can_pass(error) or time.monotonic() - started > sum(_RETRY_DELAYS):
                    break
                time.sleep(delay)
        # Raised outside the handler: the driver's exception can hold the password.
        raise self._error(f"{problem}: {cause}")

    def _explained(self, error: Exception) -> str:
        return " ".join(str(error).split()).rstrip(".")

    def _error(self, problem: str) -> ForkReduceError:
        return ForkReduceError(f"The store {self._name} {problem}.", code="bad_store")

    def _refuse_newer(self, applied: Sequence[str] = (), version: int = 0) -> None:
        if version > len(self.MIGRATIONS) or any(name not in self.MIGRATIONS for name in applied):
            raise self._error("was written by a newer version of forkreduce. Upgrade, or use another store")

    def _migrate(self, connection: Connection, applied: Sequence[str]) -> None:
        """Runs in a transaction that keeps other processes out, and ends with a write that it takes back."""
        self._refuse_newer(applied)
        for name, statements in self.MIGRATIONS.items():
            if name not in applied:
                for statement in statements:
                    connection.execute(statement)
                connection.execute(self.NOTE_MIGRATION, (name,))
        connection.execute("SAVEPOINT trial")
        connection.execute(self.PUT, ("", b""))
        connection.execute(self.GET, ("",)).fetchall()
        connection.execute("ROLLBACK TO SAVEPOINT trial")


def _disconnect(workers_by_process: Mapping[int, _Workers]) -> None:
    if workers := workers_by_process.get(os.getpid()):
        workers.disconnect()

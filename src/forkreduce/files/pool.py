"""Reading a corpus's files: in worker processes, ahead of their use, and only once where there is a store."""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import Protocol, Self

from ..types.documents import Document
from ..types.errors import ForkReduceError
from . import ocr
from .entries import Entry, Family, File
from .families import joined
from .limits import MB
from .loading import accepted, naming
from .readers import suffix_of
from .worker import Outcome, Worker, outcome_of

READER_VERSION = 1
"""Raise it whenever a reader gives other text for the same file. Stored text of another version is not used."""

_MOST_WORKERS = 8
_SMALL_TEXT = MB
"""Plain text up to this size needs no parser, and is read sooner than a process starts."""


class TextStore(Protocol):
    """The two methods of a `Store`."""

    async def put(self, key: str, payload: bytes) -> str: ...

    async def get(self, ref: str) -> bytes: ...


class ReaderPool:
    """Gives each entry's documents. It reads only a few ahead, so memory does not grow with the list."""

    def __init__(self, entries: Sequence[Entry], store: TextStore | None, partial: bool) -> None:
        self._entries = entries
        self._store = store
        self._partial = partial
        self._size = min(_MOST_WORKERS, _usable_cores())
        self._threads = ThreadPoolExecutor(self._size, "forkreduce-files")
        self._slots = asyncio.Semaphore(self._size + 1)
        self._workers: list[Worker] = []
        self._idle: list[Worker] = []
        self._reading: dict[int, asyncio.Future[list[Document]]] = {}
        self._started = 0
        self._is_closed = False
        # What is read, and what is listed as unread, depends on the extras.
        self._extras = f"{find_spec('pypdfium2') is not None:d}{ocr.is_installed():d}"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_closed = True
        for task in self._reading.values():
            task.cancel()
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()
        await asyncio.gather(*self._reading.values(), return_exceptions=True)

    def read(self, number: int) -> asyncio.Future[list[Document]]:
        """The document of the entry at this place, or those of a family. Ask for each entry once, and in order."""
        for place in range(max(self._started, number), min(len(self._entries), number + 1 + 2 * self._size)):
            self._reading[place] = asyncio.ensure_future(self._documents(self._entries[place]))
            self._started = place + 1
        task = self._reading[number]
        task.add_done_callback(lambda _: self._reading.pop(number))
        return task

    async def _documents(self, entry: Entry) -> list[Document]:
        if not isinstance(entry.source, Family):
            return [await self._document(entry)]
        members = [replace(member, duplicate_of=entry.duplicate_of) for member in entry.members]
        outcomes = await asyncio.gather(*map(self._document, members), return_exceptions=True)
        return joined(entry.name, {member.name: each for member, each in zip(members, outcomes, strict=True)})

    async def _document(self, entry: Entry) -> Document:
        source = entry.source
        assert not isinstance(source, Family)
        document = source if isinstance(source, Document) else await self._file(source)
        if not document.blocks:
            raise ForkReduceError(f"{entry.name} holds no text.", code="no_text")
        notes = [f"This file is a duplicate of {entry.duplicate_of}."] if entry.duplicate_of else []
        return document.model_copy(update={"doc_id": entry.name, "family": "", "notes": notes + document.notes})

    async def _file(self, file: File) -> Document:
        loop = asyncio.get_running_loop()
        with naming(str(file)):
            async with self._slots:
                data, sha256 = await asyncio.to_thread(_bytes_and_hash, file)
                key = f"text:{READER_VERSION}:{self._extras}:{suffix_of(file.name)}:{sha256}"
                outcome = await self._stored(key)
                if outcome is None:
                    outcome = await loop.run_in_executor(self._threads, self._parse, data, file.name)
                    await self._keep(key, outcome)
            if outcome.document is None:
                raise ForkReduceError(outcome.message, code=outcome.code)
            outcome.document.sha256 = sha256
            return accepted(outcome.document, self._partial)

    def _parse(self, data: bytes, name: str) -> Outcome:
        if suffix_of(name) == ".txt" and len(data) <= _SMALL_TEXT:
            return outcome_of(data, name)
        worker = self._free_worker()
        outcome = worker.parse(data, name)
        self._idle.append(worker)
        return outcome

    def _free_worker(self) -> Worker:
        with suppress(IndexError):
            if (worker := self._idle.pop()).is_alive:
                return worker
        worker = Worker()
        self._workers.append(worker)
        if self._is_closed:
            worker.kill()
        return worker

    async def _stored(self, key: str) -> Outcome | None:
        """The file can always be read again, so a store that fails here stops nothing."""
        with suppress(Exception):
            if self._store is not None:
                return Outcome.model_validate_json(await self._store.get(key))
        return None

    async def _keep(self, key: str, outcome: Outcome) -> None:
        """Of the refusals, only those that OCR may have led to are kept. Others can pass, as a lack of memory does."""
        if self._store is not None and (outcome.document or outcome.code in ("scanned_file", "no_text")):
            with suppress(Exception):
                await self._store.put(key, outcome.model_dump_json().encode())


def _bytes_and_hash(file: File) -> tuple[bytes, str]:
    data = file.read()
    return data, hashlib.sha256(data).hexdigest()


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

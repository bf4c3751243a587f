"""What the client, the workflow and the workers tell each other.

Temporal's history gets only a key and counts. All that holds a document's text stands in the store, under that key.
"""

import asyncio
import json
import zlib
from dataclasses import dataclass

from pydantic import ConfigDict, with_config

from ...calls.ledger import SharedLedger
from ...results.values import Json, adapter, dump_failure, json_bytes, load_failure
from ...stores import Store
from ...types.documents import Document
from ...types.errors import ForkReduceError
from ...types.failures import Failure, permanent
from ...types.policy import Budget

KEY_PREFIX = "run:1:"
"""The number is the version of all the entries of a run."""

MERGE = -1
"""The number of the reduce across documents, which runs as one more document."""

CANCELLED = permanent("cancelled", "The run was stopped.")
DRAINING = permanent("cancelled", "The run was stopped.", waits=True)
"""The same stop, but the calls in flight finish."""

_LARGE = 1_000_000


@dataclass(frozen=True)
class RunProgress:
    """How far a run has come."""

    documents: int = 0
    documents_done: int = 0
    answers: int = 0
    """The questions of the documents and rounds that have started."""
    answers_done: int = 0
    answers_failed: int = 0
    requests: int = 0
    cost: float | None = 0.0
    """Dollars, or None where the price is unknown."""

    def __add__(self, other: "RunProgress") -> "RunProgress":
        return RunProgress(
            self.documents + other.documents,
            self.documents_done + other.documents_done,
            self.answers + other.answers,
            self.answers_done + other.answers_done,
            self.answers_failed + other.answers_failed,
            self.requests + other.requests,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


@dataclass
class Admission:
    """A worker's answer to a job: its objection, or else what the run must know about the workers."""

    objection: str = ""
    code: str = ""
    fingerprint: str = ""
    """A hash of the model, its settings, the instructions and the outputs."""
    model_name: str = ""
    width: int = 1
    """How many documents to start with."""


@with_config(ConfigDict(ser_json_inf_nan="constants"))
@dataclass
class Job:
    """The arguments of `start_run`."""

    recipe: str
    arguments: Json
    instructions: str
    budget: Budget | None
    strict: bool
    reduce: str | None
    reduce_instructions: str
    outputs: list[str]
    """The names of the types that the client can read."""
    names: list[str] | None
    """The documents' names, in a corpus."""
    admission: Admission
    originals: dict[int, int]
    """For each document that is a duplicate, the number of the first with the same bytes."""
    passed_over: list[str]
    files: dict[str, dict[str, tuple[str, str]]]
    """As `CorpusResult` has these two."""


@dataclass
class RunState:
    """The workflow's input and output, and all that it carries from one history to the next."""

    key: str
    is_corpus: bool
    merges: bool
    width: int
    finished: RunProgress
    """The number of documents, and the progress of those that are done."""
    next_document: int = 0
    is_cancelled: bool = False
    seconds: float = 0.0


@dataclass
class DocumentDone:
    """What a document's activity tells the workflow."""

    progress: RunProgress
    width: int | None = None
    """How many such documents it takes to keep all slots busy."""


class RunEntries:
    """The entries of one run in the store."""

    def __init__(self, store: Store, key: str) -> None:
        if not key.startswith(KEY_PREFIX):
            raise ForkReduceError(
                "The client and the workers run different versions of forkreduce.", code="bad_version"
            )
        self.key = key
        self.ledger = SharedLedger(store, f"{key}:limits")
        self._store = store

    async def put_job(self, job: Job) -> None:
        await self._put("job", adapter(Job).dump_json(job))

    async def job(self) -> Job:
        job: Job = adapter(Job).validate_json(await self._require("job"))
        return job

    async def put_documents(self, number: int, documents: list[Document]) -> None:
        await self._put(f"documents:{number}", adapter(list[Document]).dump_json(documents))

    async def documents(self, number: int) -> list[Document]:
        documents: list[Document] = adapter(list[Document]).validate_json(await self._require(f"documents:{number}"))
        return documents

    async def put_result(self, number: int, document: Json, done: DocumentDone, *, has_no_plan: bool = False) -> None:
        """Keep a `DocumentResult` in its saved form. Once this is there, the document is not run again."""
        entry = {"document": document, "done": adapter(DocumentDone).dump_python(done), "has_no_plan": has_no_plan}
        await self._put(f"result:{number}", json_bytes(entry))

    async def result(self, number: int) -> Json | None:
        content = await self._get(f"result:{number}")
        return None if content is None else dict(json.loads(content))

    async def put_progress(self, number: int, progress: RunProgress) -> None:
        await self._put(f"progress:{number}", adapter(RunProgress).dump_json(progress))

    async def progress(self, number: int) -> RunProgress:
        return RunProgress(**json.loads(await self._get(f"progress:{number}") or "{}"))

    async def put_stop(self, cause: Failure) -> None:
        """Tell every worker to send nothing more."""
        await self._put("stop", json_bytes(dump_failure(cause)))

    async def put_stop_unless_cancelled(self, cause: Failure) -> None:
        """As `put_stop`, but a cancellation stands as it was asked for, with or without a wait."""
        earlier = await self.stop()
        if earlier is None or earlier.code != CANCELLED.code:
            await self.put_stop(cause)

    async def stop(self) -> Failure | None:
        return load_failure(json.loads(await self._get("stop") or "null"))

    async def _put(self, name: str, content: bytes) -> None:
        if len(content) > _LARGE:
            compressed = await asyncio.to_thread(zlib.compress, content, 1)
        else:
            compressed = zlib.compress(content, 1)
        await self._store.put(f"{self.key}:{name}", compressed)

    async def _get(self, name: str) -> bytes | None:
        try:
            return zlib.decompress(await self._store.get(f"{self.key}:{name}"))
        except KeyError:
            return None

    async def _require(self, name: str) -> bytes:
        content = await self._get(name)
        if content is None:
            message = "The client and every worker must use the same store, and this one lacks an entry of the run."
            raise ForkReduceError(message, code="store_not_shared")
        return content

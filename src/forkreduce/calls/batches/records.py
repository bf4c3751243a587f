"""What the store knows of each batch, so that any later run can pick it up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from pydantic_ai.models.batch import Batch, BatchResult

from ...results.values import adapter
from ...stores import Store


@dataclass
class Job:
    """One batch. It is recorded before the provider hears of it, and again after each step."""

    token: str
    """Our own name for it. The id of each of its requests starts with this."""
    size: int
    group: str
    submitted: float
    handle: Batch | None = None
    """None until the provider's reply has come. The batch may exist all the same."""
    results: dict[str, BatchResult] | None = None
    """By request id. None until they have been fetched."""
    has_files: bool = True
    version: Literal[1] = 1

    def request_id(self, number: int) -> str:
        return f"{self.token}-{number}"


@dataclass(frozen=True)
class Place:
    """Where a request waits."""

    token: str
    request_id: str
    uses_cache: bool
    version: Literal[1] = 1


class JobRecords:
    """The jobs in a store, and the place of each request in them, by the key of its reply."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def job(self, token: str) -> Job:
        job: Job = adapter(Job).validate_json(await self._store.get(f"batch:{token}"))
        return job

    async def put_job(self, job: Job) -> None:
        await self._store.put(f"batch:{job.token}", adapter(Job).dump_json(job))

    async def place(self, key: str) -> Place | None:
        try:
            payload = await self._store.get(f"batched:{key}")
        except KeyError:
            return None
        place: Place | None = None if payload == b"null" else adapter(Place).validate_json(payload)
        return place

    async def put_place(self, key: str, place: Place | None) -> None:
        await self._store.put(f"batched:{key}", adapter(Place).dump_json(place) if place else b"null")

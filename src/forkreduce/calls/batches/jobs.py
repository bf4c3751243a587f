"""The life of one batch: record it, create it, wait for it, store its results and delete it at the provider."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from pydantic_ai.models import Model
from pydantic_ai.models.batch import Batch, BatchResult, EncodedBatchRequest

from ...types.failures import STOPS_RUN, Failure, permanent
from ...types.policy import Policy
from ..backlog import cause_of
from ..errors import REPLY_LOST, failure_of
from ..scope import logger
from ..waiting import now
from .providers import BatchApi, refusals_of, status_of
from .records import Job, JobRecords, Place

T = TypeVar("T")

_FIRST_POLL, _LONGEST_POLL, _POLL_GROWTH = 0.05, 60.0, 1.5
_POLL_PATIENCE = 12
"""Times `max_wait`: how long the provider may be out of reach while a batch waits. That is an hour by default."""
_SEARCH_PAUSES = (0, 2, 8)
"""Times `retry_backoff`. A batch whose reply was lost may take a moment to be listed."""


class BatchError(Exception):
    """A batch cannot be submitted or followed. Whatever the provider has of it is still in the store's records."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class QueueFullError(Exception):
    """The provider's queue has no room for the batch, and nothing of it was run."""


class JobRunner:
    """Takes jobs through their steps. Each step is recorded before the next, so any of them can be resumed."""

    def __init__(self, model: Model, records: JobRecords, policy: Policy, secrets: list[str]) -> None:
        self._model = model
        self._api = BatchApi(model)
        self._records = records
        self._policy = policy
        self._secrets = secrets

    async def submit(self, job: Job, places: Mapping[str, Place], requests: Sequence[EncodedBatchRequest]) -> None:
        """Record the intent, create the batch and record its handle."""
        await self.with_store(partial(self._records.put_job, job))
        for key, place in places.items():
            await self.with_store(partial(self._records.put_place, key, place))
        job.handle = await self._with_provider(partial(self._create, job, requests))
        await self.with_store(partial(self._records.put_job, job))

    async def _create(self, job: Job, requests: Sequence[EncodedBatchRequest]) -> Batch:
        try:
            return await self._model.batch_create(requests)
        except Exception as error:
            if self._api.is_over_quota(error):
                raise QueueFullError from None
            may_exist = (status_of(error) or 0) >= 500 or self.failure_of(error).detail.get(REPLY_LOST)
            if may_exist and (found := await self._search(job)):
                return found
            raise

    async def finish(self, token: str) -> Job:
        """The job with its results, however far an earlier run had come with it."""
        job = await self.with_store(partial(self._records.job, token))
        if job.results is None:
            job.handle = job.handle or await self._search(job)
            if job.handle:
                job.handle, job.results = await self._collect(job.handle, job)
            # Another worker may have been first, and then has deleted the batch.
            stored = await self.with_store(partial(self._records.job, token))
            job.results = stored.results or job.results or {}
            await self.with_store(partial(self._records.put_job, job))
        if job.has_files and job.handle:
            await self._delete(job.handle, job)
        if any(refusal.get("code") == "token_limit_exceeded" for refusal in refusals_of(job.handle)):
            raise QueueFullError
        return job

    async def _collect(self, batch: Batch, job: Job) -> tuple[Batch, dict[str, BatchResult]]:
        """Wait for the batch to end. One that the provider no longer has gives no results."""
        patience = _POLL_PATIENCE * self._policy.max_wait
        delay = _FIRST_POLL
        try:
            while batch.status != "ended":
                await asyncio.sleep(delay)
                delay = min(_POLL_GROWTH * delay, _LONGEST_POLL)
                batch = await self._with_provider(partial(self._model.batch_status, batch), patience)
            return batch, await self._with_provider(partial(self._api.results, batch, job), patience)
        except BatchError as error:
            if error.failure.code != "http_404":
                raise
            return batch, {}

    async def _search(self, job: Job) -> Batch | None:
        """The batch of a job whose handle never came, if the provider made one."""
        seen: set[str] = set()
        for pause in _SEARCH_PAUSES:
            await asyncio.sleep(pause * self._policy.retry_backoff)
            listed = await self._with_provider(partial(self._api.lookalikes, job))
            if found := await self._own_among([batch for batch in listed if batch.id not in seen], job):
                return found
            seen.update(batch.id for batch in listed)
        try:
            await self._api.delete_uploads(job)
        except Exception as error:
            logger.warning("An unused batch file may be left at the provider (%s).", self.failure_of(error).code)
        return None

    async def _own_among(self, batches: list[Batch], job: Job) -> Batch | None:
        tasks = [asyncio.ensure_future(self._collect(batch, job)) for batch in batches]
        try:
            for ended in asyncio.as_completed(tasks):
                batch, results = await ended
                if results:
                    return batch
            return None
        finally:
            for task in tasks:
                task.cancel()

    async def _delete(self, batch: Batch, job: Job) -> None:
        """The results are safe by now, so a fault here fails no request."""
        try:
            await self._api.delete(batch)
            job.has_files = False
            await self._records.put_job(job)
        except Exception as error:
            code = self.failure_of(error).code
            logger.warning("The batch %s could not be deleted at the provider (%s). Delete it there.", batch.id, code)

    def failure_of(self, error: Exception) -> Failure:
        return failure_of(self._api.as_model_error(error), self._secrets)

    async def _with_provider(self, work: Callable[[], Awaitable[T]], patience: float | None = None) -> T:
        return await self._patiently(work, self.failure_of, patience or self._policy.max_wait)

    async def with_store(self, work: Callable[[], Awaitable[T]]) -> T:
        return await self._patiently(work, _store_failure, self._policy.max_wait)

    async def _patiently(
        self, work: Callable[[], Awaitable[T]], classify: Callable[[Exception], Failure], patience: float
    ) -> T:
        """Try until it works. A fault that lasts stops the run, since it would hit every batch."""
        deadline, delay = now() + patience, max(self._policy.retry_backoff, _FIRST_POLL)
        for tries in itertools.count(1):
            try:
                return await work()
            except (BatchError, QueueFullError):
                raise
            except Exception as error:
                failure = classify(error)
            if not failure.retryable or now() + delay > deadline:
                break
            if tries == 3:
                logger.warning("A batch is held up (%s). Trying again for up to %g s.", failure.code, patience)
            await asyncio.sleep(delay)
            delay = min(2 * delay, _LONGEST_POLL)
        raise BatchError(replace(failure, retryable=False, detail={STOPS_RUN: True}))


def _store_failure(error: Exception) -> Failure:
    message = f"The run stopped rather than lose track of a batch. {cause_of(error)}"
    is_damaged = isinstance(error, KeyError | ValueError)
    return replace(permanent("store_error", message), retryable=not is_damaged)

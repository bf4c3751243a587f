"""What Pydantic AI's batch support leaves to us: listing jobs, deleting their files, and reading OpenAI's."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Awaitable
from datetime import UTC, datetime
from typing import Any

from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError
from pydantic_ai.models import Model
from pydantic_ai.models.batch import Batch, BatchResult

from ..models import members, speaks_openai_responses
from .records import Job

_CLOCK_SKEW = 600
_LONGEST_UPLOAD = 3600
_UPLOAD_NAMES = ("batch.jsonl", "pydantic-ai-batch")
"""What Pydantic AI calls its files at OpenAI, and its jobs at Google."""


class BatchApi:
    """A model's batch API. Every method may raise its SDK's own errors, which `as_model_error` translates."""

    def __init__(self, model: Model) -> None:
        [self._model] = members(model)
        self._is_openai = speaks_openai_responses(self._model)
        self._is_google = self._model.system == "google"

    @property
    def _client(self) -> Any:
        return getattr(self._model, "client", None)

    async def lookalikes(self, job: Job) -> list[Batch]:
        """The provider's batches that may be this job. Only their results can tell, as a batch takes no label."""
        found = []
        async for name, created, size in self._newest_first():
            if created < job.submitted - _CLOCK_SKEW:
                break
            if created < job.submitted + _LONGEST_UPLOAD and size in (0, job.size):
                batch = Batch(
                    id=name,
                    model_name=self._model.model_name,
                    provider_name=self._model.system,
                    group=job.group,
                    status="in_progress",
                    created_at=datetime.fromtimestamp(created, UTC),
                    request_count=job.size,
                )
                found.append(batch)
        return found

    async def _newest_first(self) -> AsyncIterator[tuple[str, float, int]]:
        """Each batch's id, time and number of requests, which is 0 where the provider does not say."""
        if self._is_openai:
            async for batch in self._client.batches.list(limit=100):
                yield batch.id, batch.created_at, batch.request_counts.total if batch.request_counts else 0
        elif self._is_google:
            batches = [batch async for batch in await self._client.aio.batches.list()]
            for batch in sorted(batches, key=lambda batch: batch.create_time, reverse=True):
                if batch.display_name in _UPLOAD_NAMES:
                    yield batch.name, batch.create_time.timestamp(), 0
        elif self._model.system == "anthropic":
            async for batch in self._client.beta.messages.batches.list(limit=100):
                yield batch.id, batch.created_at.timestamp(), sum(batch.request_counts.to_dict().values())

    async def results(self, batch: Batch, job: Job) -> dict[str, BatchResult]:
        """The job's results in a batch that has ended, by request id. A request that was not run may have none."""
        if self._is_openai:
            results = await self._openai_results(batch)
        else:
            try:
                results = await self._model.batch_results(batch)
            except ModelHTTPError as error:
                if type(error).__name__ != "BatchJobError":  # Gemini's way to say that the whole job ran nothing.
                    raise
                results = []
        return {result.custom_id: result for result in results if result.custom_id.startswith(job.token)}

    async def _openai_results(self, batch: Batch) -> list[BatchResult]:
        """Pydantic AI splits these files as text, so one U+2028 in a document or a quote loses every result."""
        results = []
        for file in _files_of(batch, "output_file_id", "error_file_id"):
            for text in (await self._client.files.content(file)).content.splitlines():
                line = json.loads(text)
                response = line.get("response")
                if response and response["status_code"] < 300:
                    body = json.dumps(response["body"])
                    results.append(BatchResult(custom_id=line["custom_id"], status="succeeded", body=body))
                elif response:
                    results.append(
                        BatchResult(custom_id=line["custom_id"], status="errored", body=json.dumps(response))
                    )
                else:
                    results.append(BatchResult(custom_id=line["custom_id"], status="expired"))
        return results

    async def delete(self, batch: Batch) -> None:
        """Delete all that the provider keeps of a batch: the documents and the replies."""
        if self._is_openai:
            for file in _files_of(batch, "input_file_id", "output_file_id", "error_file_id"):
                await _unless_gone(self._client.files.delete(file))
        elif self._is_google:
            for file in _files_of(batch, "input_file"):
                await _unless_gone(self._client.aio.files.delete(name=file))
            # Its results are no upload of ours, and go with the job.
            await _unless_gone(self._client.aio.batches.delete(name=batch.id))
        elif self._model.system == "anthropic":
            await _unless_gone(self._client.beta.messages.batches.delete(batch.id))

    async def delete_uploads(self, job: Job) -> None:
        """Delete what was uploaded for a job that never came to be. Google does so by itself after two days."""
        if not self._is_openai:
            return
        files = [file async for file in self._client.files.list(purpose="batch")]
        for file in files:
            if file.filename in _UPLOAD_NAMES and -_CLOCK_SKEW < file.created_at - job.submitted < _LONGEST_UPLOAD:
                content = (await self._client.files.content(file.id)).content
                if content.startswith(f'{{"custom_id":"{job.token}'.encode()):
                    await _unless_gone(self._client.files.delete(file.id))

    def as_model_error(self, error: Exception) -> Exception:
        """The error as a live call would raise it."""
        if isinstance(error, ModelAPIError):
            return error
        if status := status_of(error):
            return ModelHTTPError(status, self._model.model_name, body=str(error))
        # By name, as importing the classes needs the SDKs.
        if any(base.__name__ == "APIConnectionError" for base in type(error).__mro__):
            return ConnectionError(str(error))
        return error

    def is_over_quota(self, error: Exception) -> bool:
        """Gemini refuses a job that its queue has no room for. OpenAI takes it, and then fails it."""
        return self._is_google and status_of(error) == 429


def refusals_of(batch: Batch | None) -> list[dict[str, str]]:
    """Why OpenAI failed a whole batch, if it did."""
    details = (batch.provider_details if batch else None) or {}
    return list(details.get("errors", ()))


def status_of(error: Exception) -> int | None:
    """The HTTP status in any SDK's error."""
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else None


def _files_of(batch: Batch, *names: str) -> list[str]:
    details = batch.provider_details or {}
    return [details[name] for name in names if details.get(name)]


async def _unless_gone(deleting: Awaitable[object]) -> None:
    try:
        await deleting
    except Exception as error:
        if status_of(error) != 404:
            raise

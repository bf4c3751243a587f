"""Anthropic's Message Batches, and OpenAI's files and batches."""

from __future__ import annotations

import asyncio
import itertools
import json
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from types import ModuleType
from typing import TYPE_CHECKING

from aiohttp import web

from .apis import messages, responses
from .exchange import Json, compact
from .faults import Drop, Status

if TYPE_CHECKING:
    from .provider import Provider

Handler = Callable[[web.Request], Awaitable[web.Response]]


@dataclass
class Batch:
    """What is remembered of each batch."""

    id: str
    size: int
    tokens: int
    created: float = field(default_factory=time.time)
    is_ended: bool = False
    is_deleted: bool = False
    is_over_limit: bool = False
    input_file: str = ""
    outcomes: dict[str, Json | Status | None] = field(default_factory=dict, repr=False)
    """By request id: the reply, the error, or None for a request that expired."""


class BatchRoutes:
    """The HTTP side of both batch APIs. The provider runs and bills the requests."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._numbers = itertools.count(1)
        self._tasks: set[asyncio.Task[None]] = set()
        self._uploaded: dict[str, float] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/messages/batches", self._creating(messages, self._create_at_anthropic)),
            web.get("/v1/messages/batches", self._listing("msgbatch", self._anthropic_batch)),
            web.get("/v1/messages/batches/{id}", self._getting(self._anthropic_batch)),
            web.get("/v1/messages/batches/{id}/results", self._anthropic_results),
            web.delete("/v1/messages/batches/{id}", self._delete_batch),
            web.post("/v1/batches", self._creating(responses, self._create_at_openai)),
            web.get("/v1/batches", self._listing("batch", self._openai_batch)),
            web.get("/v1/batches/{id}", self._getting(self._openai_batch)),
            web.post("/v1/files", self._upload),
            web.get("/v1/files", self._list_files),
            web.get("/v1/files/{id}/content", self._download),
            web.delete("/v1/files/{id}", self._delete_file),
        ]

    def _creating(self, api: ModuleType, create: Callable[[web.Request, Json], Json]) -> Handler:
        async def handle(http: web.Request) -> web.Response:
            body = json.loads(await http.content.read())
            faults = self._provider.create_faults
            fault = faults.pop(0) if faults else None
            if isinstance(fault, Status):
                return web.json_response(api.error(fault), status=fault.status, headers=fault.headers)
            created = create(http, body) if fault != Drop() else {}
            if fault and http.transport:
                http.transport.close()
            return web.json_response(created)

        return handle

    def _listing(self, kind: str, describe: Callable[[web.Request, Batch], Json]) -> Handler:
        async def handle(http: web.Request) -> web.Response:
            batches = [batch for batch in self._provider.batches if batch.id.startswith(kind) and not batch.is_deleted]
            return web.json_response({"data": [describe(http, batch) for batch in batches[::-1]], "has_more": False})

        return handle

    def _getting(self, describe: Callable[[web.Request, Batch], Json]) -> Handler:
        async def handle(http: web.Request) -> web.Response:
            return web.json_response(describe(http, self._batch(http)))

        return handle

    def _batch(self, http: web.Request) -> Batch:
        for batch in self._provider.batches:
            if batch.id == http.match_info["id"] and not batch.is_deleted:
                return batch
        raise web.HTTPNotFound

    def _start(self, kind: str, api: ModuleType, bodies: dict[str, Json]) -> Batch:
        provider = self._provider
        requests = {name: provider.parsed(api, body) for name, body in bodies.items()}
        batch = Batch(f"{kind}_{next(self._numbers)}", len(bodies), sum(sum(r.sizes) for r in requests.values()))
        queued = batch.tokens + sum(other.tokens for other in provider.batches if not other.is_ended)
        provider.batches.append(batch)
        if api is responses and queued > (provider.batch_queue_tokens or queued):
            batch.is_ended = batch.is_over_limit = True
            return batch

        async def run() -> None:
            while provider.holds_batches or time.time() < batch.created + provider.batch_delay * provider.time_scale:
                await asyncio.sleep(0.01)
            outcomes = list((await provider.run_batch(api, requests, batch.id)).items())
            random.Random(batch.id).shuffle(outcomes)
            batch.outcomes = dict(outcomes)
            if api is responses:
                self._write_files(batch)
            batch.is_ended = True

        self._tasks.add(task := asyncio.create_task(run()))
        task.add_done_callback(self._tasks.discard)
        return batch

    def _create_at_anthropic(self, http: web.Request, body: Json) -> Json:
        bodies = {item["custom_id"]: item["params"] for item in body["requests"]}
        return self._anthropic_batch(http, self._start("msgbatch", messages, bodies))

    def _anthropic_batch(self, http: web.Request, batch: Batch) -> Json:
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        counts["processing"] = batch.size - len(batch.outcomes)
        for outcome in batch.outcomes.values():
            counts[_anthropic_result(outcome)["type"]] += 1
        return {
            "id": batch.id,
            "type": "message_batch",
            "processing_status": "ended" if batch.is_ended else "in_progress",
            "request_counts": counts,
            "created_at": datetime.fromtimestamp(batch.created, UTC).isoformat(),
            "results_url": f"http://{http.host}/v1/messages/batches/{batch.id}/results" if batch.is_ended else None,
        }

    async def _anthropic_results(self, http: web.Request) -> web.Response:
        outcomes = self._batch(http).outcomes.items()
        return web.Response(body=_lines([{"custom_id": name, "result": _anthropic_result(o)} for name, o in outcomes]))

    async def _delete_batch(self, http: web.Request) -> web.Response:
        batch = self._batch(http)
        batch.is_deleted = True
        return web.json_response({"id": batch.id, "type": "message_batch_deleted"})

    def _create_at_openai(self, http: web.Request, body: Json) -> Json:
        lines = map(json.loads, self._provider.files[body["input_file_id"]].splitlines())
        batch = self._start("batch", responses, {line["custom_id"]: line["body"] for line in lines})
        batch.input_file = body["input_file_id"]
        return self._openai_batch(http, batch)

    def _openai_batch(self, _: web.Request, batch: Batch) -> Json:
        described: Json = {
            "id": batch.id,
            "object": "batch",
            "status": "in_progress",
            "input_file_id": batch.input_file,
            "created_at": int(batch.created),
            "request_counts": {"total": batch.size, "completed": 0, "failed": 0},
        }
        if batch.is_over_limit:
            error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}
            return described | {"status": "failed", "errors": {"object": "list", "data": [error]}}
        if batch.is_ended:
            described["status"] = "expired" if None in batch.outcomes.values() else "completed"
            described |= {f"{kind}_file_id": f"file-{kind}-{batch.id}" for kind in _openai_files(batch)}
        return described

    def _write_files(self, batch: Batch) -> None:
        for kind, lines in _openai_files(batch).items():
            self._provider.files[f"file-{kind}-{batch.id}"] = _lines(lines)

    async def _upload(self, http: web.Request) -> web.Response:
        upload = (await http.post())["file"]
        assert isinstance(upload, web.FileField)
        name = f"file-{next(self._numbers)}"
        with upload.file:
            self._provider.files[name] = upload.file.read()
        self._uploaded[name] = time.time()
        return web.json_response({"id": name, "object": "file"})

    async def _list_files(self, _: web.Request) -> web.Response:
        names = [name for name in self._uploaded if name in self._provider.files]
        files = [{"id": name, "filename": "batch.jsonl", "created_at": int(self._uploaded[name])} for name in names]
        return web.json_response({"data": files, "has_more": False})

    async def _download(self, http: web.Request) -> web.Response:
        if http.match_info["id"] not in self._provider.files:
            raise web.HTTPNotFound
        return web.Response(body=self._provider.files[http.match_info["id"]])

    async def _delete_file(self, http: web.Request) -> web.Response:
        if self._provider.files.pop(http.match_info["id"], None) is None:
            raise web.HTTPNotFound
        return web.json_response({"id": http.match_info["id"], "object": "file", "deleted": True})


def _anthropic_result(outcome: Json | Status | None) -> Json:
    if outcome is None:
        return {"type": "expired"}
    if isinstance(outcome, Status):
        return {"type": "errored", "error": messages.error(outcome)}
    return {"type": "succeeded", "message": outcome}


def _openai_files(batch: Batch) -> dict[str, list[Json]]:
    """The lines of the output file and of the error file. A file with no lines is not written."""
    files: dict[str, list[Json]] = {}
    for name, outcome in batch.outcomes.items():
        line: Json = {"custom_id": name, "response": None, "error": None}
        if outcome is None:
            line["error"] = {"code": "batch_expired", "message": "The completion window expired."}
        elif isinstance(outcome, Status):
            line["response"] = {"status_code": outcome.status, "body": responses.error(outcome)}
        else:
            line["response"] = {"status_code": 200, "body": outcome}
        files.setdefault("output" if isinstance(outcome, dict) else "error", []).append(line)
    return files


def _lines(lines: list[Json]) -> bytes:
    return "".join(f"{compact(line)}\n" for line in lines).encode()

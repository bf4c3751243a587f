"""Batches on Gemini, on Temporal and from the command."""

import json
from datetime import UTC, datetime

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

from forkreduce import Budget, Document, Policy, build
from forkreduce.cli import main
from forkreduce.stores import MemoryStore
from tests.calls.test_delivery import QUICK, blocks, questions, sizes
from tests.contrib.workers import Cluster, until
from tests.support import Answer


class Gemini:
    """Takes one batch, and if it is flaky, answers the call that creates it with an error."""

    def __init__(self, is_flaky):
        self.is_flaky = is_flaky
        self.lines, self.created, self.deleted = [], [], []

    async def handle(self, http):
        now = datetime.now(UTC).isoformat()
        job = {"displayName": "pydantic-ai-batch", "state": "BATCH_STATE_SUCCEEDED", "createTime": now}
        job = {"name": "batches/1", "metadata": job | {"output": {"responsesFile": "files/out"}}}
        if http.method == "DELETE":
            self.deleted.append(http.path.removeprefix("/v1beta/"))
            return web.json_response({})
        if http.path.endswith("/files"):
            return web.json_response({}, headers={"x-goog-upload-url": str(http.url.with_path("/upload"))})
        if http.path == "/upload":
            self.lines = list(map(json.loads, (await http.read()).splitlines()))
            return web.json_response({"file": {"name": "files/in"}}, headers={"x-goog-upload-status": "final"})
        if http.path.endswith(":batchGenerateContent"):
            self.created.append(await http.json())
            return web.json_response({"error": {"code": 503}}, status=503) if self.is_flaky else web.json_response(job)
        if http.path.endswith(":download"):
            return web.Response(text="\n".join(json.dumps(self.result_of(line)) for line in reversed(self.lines)))
        return web.json_response({"operations": [job]} if http.path.endswith("/batches") else job)

    def result_of(self, line):
        question = line["request"]["contents"][-1]["parts"][-1]["text"].splitlines()[0]
        content = {"role": "model", "parts": [{"functionCall": {"name": "Answer", "args": {"text": question}}}]}
        usage = {"promptTokenCount": 10_000, "totalTokenCount": 10_000}
        candidate = {"content": content, "finishReason": "STOP"}
        return {"key": line["key"], "response": {"candidates": [candidate], "usageMetadata": usage}}


@pytest.mark.parametrize("is_flaky", [False, True])
async def test_gemini_gets_one_job_which_is_deleted(is_flaky):
    gemini, app = Gemini(is_flaky), web.Application()
    app.router.add_route("*", "/{path:.*}", gemini.handle)
    async with TestServer(app) as server:
        provider = GoogleProvider(api_key="simulated", base_url=str(server.make_url("")))
        model = GoogleModel("gemini-3.8-flash", provider=provider)
        options = {"delivery": "batch", "store": MemoryStore(), "policy": QUICK}
        results = await build(model, documents="A short lease.", outputs=[Answer], **options).fork(questions(3))
    assert [result.failure or result.output.text for result in results] == [query.tail for query in questions(3)]
    assert [float(result.usage.cost) for result in results] == [0.0075] * 3
    [created] = gemini.created
    assert created["batch"]["inputConfig"] == {"fileName": "files/in"}
    assert "batches/1" in gemini.deleted
    assert is_flaky or "files/in" in gemini.deleted


async def test_another_worker_picks_up_the_batch(sim, client, tmp_path):
    def recipe(session):
        return session.map(questions(5))

    cluster, sim.holds_batches = Cluster(client, tmp_path / "calls.db"), True
    options = {"delivery": "batch", "policy": Policy(budget=Budget(max_cost=50))}
    async with cluster.worker(sim.model(), recipe, grace=5, **options):
        run = await cluster.start(
            corpus=[Document(doc_id=name, blocks=blocks(name)) for name in ("flat", "shop", "barn")]
        )
        await until(lambda: sum(sizes(sim)) == 3)
    sim.holds_batches = False
    async with cluster.worker(sim.model(), recipe, **options):
        result = await run.result()
    assert result.complete
    assert sum(sizes(sim)) == sim.bill.requests == 15
    assert float(result.usage.cost) == pytest.approx(sim.bill.cost)


def test_the_command_says_what_it_waits_for(sim, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("forkreduce.calls.batches.queue._FIRST_NOTICE", 0)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "simulated")
    (tmp_path / "lease.txt").write_text("\n\n".join(block.text for block in blocks()))
    (tmp_path / "questions.txt").write_text("Who pays for the heating?\nWho keeps the room clean?")
    job = [str(tmp_path / "lease.txt"), "-q", str(tmp_path / "questions.txt"), "-m", "anthropic:claude-sonnet-4-6"]
    job += ["--base-url", sim.url, "-o", str(tmp_path / "review"), "--pack", "all"]
    assert main(["run", *job, "--delivery", "flex"]) == 2
    assert ("Use batch or live" in capsys.readouterr().err, sim.requests) == (True, [])
    assert main(["run", *job, "--delivery", "batch"]) == 0
    assert "Waiting for the provider's batches" in capsys.readouterr().err
    assert all(request.batch for request in sim.requests)
    assert sim.bill.cache_write_tokens == 0

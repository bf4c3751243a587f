"""Recorded histories replay in a process that has another hash seed, and nothing but the store.

If the saved ones stop replaying, so would every run that is under way during an upgrade. Where that is intended,
record them again with `python -m tests.test_temporal_replay record`.
"""

import asyncio
import gzip
import json
import os
import subprocess
import sys
import zlib
from pathlib import Path
from unittest.mock import patch

import pytest
from temporalio.client import Client, WorkflowHistory
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from forkreduce import Budget, Document, Policy, Query
from forkreduce.contrib.temporal import InMemoryMessageStore, lifetime

from .durable import Site, histories, plugin_for
from .servers import running_temporal
from .support import LEASE, Answer, Claim, Script, Summary
from .test_temporal_scenarios import failing, misquoting, reviewed

ROOT = Path(__file__).parent.parent
SAVED = ROOT / "tests/formats/histories-1.json.gz"
POLICY = Policy(concurrency=3, retries=1, retry_backoff=0.01, budget=Budget(max_requests=40))


def recipe(session):
    return reviewed(session).followup(lambda state, _: [Query("more", Claim), Query("other", Answer)])


def model():
    return Script(lambda call: failing(call) if call.question == "question 3" else misquoting(call)).model


async def record(client, path):
    site = Site(client, InMemoryMessageStore())
    with patch.object(lifetime, "MOST_EVENTS", 60):
        async with site.worker(model(), recipe, policy=POLICY):
            handle = await site.start(corpus=[Document(doc_id=name, blocks=LEASE) for name in "ab"], reduce=Summary)
            assert (await handle.result()).merged
    found = [[history.workflow_id, history.to_json_dict()] for history in await histories(client, handle.id)]
    for _, history in found:
        anonymise(history)
    parcels = {key: zlib.decompress(data).decode() for key, data in site.store._payloads.items() if "parcel" in key}
    path.write_bytes(gzip.compress(json.dumps({"histories": found, "parcels": parcels}).encode(), mtime=0))


def anonymise(history):
    """A worker's identity and its own task queue hold the machine's name."""
    for event in history["events"]:
        for attributes in (value for value in event.values() if isinstance(value, dict)):
            attributes.pop("identity", None)
            attributes.get("taskQueue", {}).update(name="queue")


async def replay(path, recipe=recipe):
    recording, store = json.loads(gzip.decompress(path.read_bytes())), InMemoryMessageStore()
    for key, text in recording["parcels"].items():
        await store.put(key, zlib.compress(text.encode()))
    replayer = Replayer(workflows=[], plugins=[plugin_for(model(), recipe, store, policy=POLICY)])
    with patch.object(lifetime, "MOST_EVENTS", 60):
        for workflow_id, history in recording["histories"]:
            await replayer.replay_workflow(WorkflowHistory.from_json(workflow_id, history))
    return len(recording["histories"])


def replayed_elsewhere(path, seed):
    command = [sys.executable, "-m", "tests.test_temporal_replay", path]
    done = subprocess.run(
        command, cwd=ROOT, env={**os.environ, "PYTHONHASHSEED": seed}, capture_output=True, text=True, timeout=90
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def test_the_saved_histories_replay():
    assert replayed_elsewhere(SAVED, "1") > 4


async def test_new_histories_replay(client, tmp_path):
    await record(client, tmp_path / "new.gz")
    assert replayed_elsewhere(tmp_path / "new.gz", "2") > 4


async def test_an_edited_prompt_does_not_replay():
    with pytest.raises(NondeterminismError):
        await replay(SAVED, lambda session: reviewed(session).followup(lambda state, _: [Query("edited", Claim)]))


async def main(argument):
    if argument != "record":
        print(await replay(Path(argument)))
        return
    with running_temporal() as address:
        await record(await Client.connect(address), SAVED)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))

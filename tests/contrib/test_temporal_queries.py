"""Single queries as activities, on an ordinary worker."""

import asyncio
import json
from dataclasses import replace
from datetime import timedelta
from uuid import uuid4

import pytest
from pydantic_ai.exceptions import ModelHTTPError
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment
from temporalio.worker import Worker

from forkreduce import Block, Budget, ForkReduceError, Policy
from forkreduce.contrib.temporal import (
    InMemoryMessageStore,
    MapQueriesWorkflow,
    activity_id,
    query_activity_input,
    register_session,
    run_query_activity,
    set_message_store,
    temporal_retry_policy,
    unregister_session,
)
from tests.contrib.own_workflow import OwnWorkflow
from tests.contrib.workers import Hinting, until
from tests.support import LEASE, Script


@pytest.fixture
def register():
    hashes = []

    def register(session):
        hashes.append(register_session(session))
        return session

    yield register
    set_message_store(None)
    for prefix_hash in hashes:
        unregister_session(prefix_hash)


def payload(session, number=1, **fields):
    return query_activity_input(
        session, **{"query_id": f"q{number}", "tail": f"question {number}", "output_name": "Answer", **fields}
    )


async def fan_out(client, payloads):
    queue = str(uuid4())
    async with Worker(client, task_queue=queue, workflows=[MapQueriesWorkflow], activities=[run_query_activity]):
        return await client.execute_workflow(MapQueriesWorkflow.run, payloads, id=queue, task_queue=queue)


async def test_the_workflow_warms_up_bounds_its_fan_out_and_leaves_a_large_document_out(client, register):
    seen = []

    async def respond(call):
        seen.append(script.in_flight)
        await until(lambda: len(script.calls) == 1 or script.peak >= 3)
        await asyncio.sleep(0.1)
        seen.append(script.in_flight)

    script = Script(respond)
    session = register(script.session(documents=[Block(block_id="b", text="word " * 80_000)], policy=Policy(3)))
    outputs = await fan_out(client, [payload(session, number) for number in range(8)])
    assert [json.loads(output.output_json)["text"] for output in outputs] == [f"question {n}" for n in range(8)]
    assert (seen[:2], script.peak) == ([1, 1], 3)
    assert max(len(output.messages_json) for output in outputs) < 5000


async def test_a_failure_stands_beside_the_other_answers(client, register):
    def respond(call):
        if call.question != "question 2":
            raise ModelHTTPError(400 if call.question == "question 0" else 500, "scripted")

    script = Script(respond)
    session = register(script.session())
    refused, broken, answered = await fan_out(client, [payload(session, number) for number in range(3)])
    assert (refused.failure.kind, refused.failure.query_id, refused.output_json) == ("permanent", "q0", None)
    assert (broken.failure.code, answered.failure, answered.output_type) == ("http_500", None, "Answer")
    assert [call.question[-1] for call in script.calls] == list("01112")


async def test_a_retry_hint_holds_back_the_other_queries(client, register):
    script = Hinting(at=2)
    session = register(script.session(policy=Policy(concurrency=3)))
    outputs = await fan_out(client, [payload(session, number) for number in range(12)])
    assert [output.failure for output in outputs] == [None] * 12
    assert script.early <= 2  # The other slots' calls may have been on their way.


@pytest.mark.parametrize("store", [None, InMemoryMessageStore()])
async def test_a_callers_own_workflow_runs_in_the_default_sandbox(store, client, register):
    set_message_store(store)
    script, queue = Script(), str(uuid4())
    first = payload(register(script.session()), meta={"page": 1})
    workflows = [OwnWorkflow, MapQueriesWorkflow]
    async with Worker(client, task_queue=queue, workflows=workflows, activities=[run_query_activity]):
        outcome = await client.execute_workflow(OwnWorkflow.run, first, id=queue, task_queue=queue)
    assert outcome == ['{"text":"question 1"}', '{"text":"more"}', "permanent"]
    assert script.calls[1].continues


async def test_duplicate_ids_are_refused_before_any_call(client, register):
    script = Script()
    with pytest.raises(WorkflowFailureError) as raised:
        await fan_out(client, [payload(register(script.session()))] * 2)
    assert ("'q1' is used twice" in str(raised.value.cause), script.calls) == (True, [])
    assert await fan_out(client, []) == []


@pytest.mark.parametrize("where", ["inline", "memory", "database"])
async def test_a_branch_continues_with_its_documents_restored(where, register, store_place):
    set_message_store({"inline": None, "memory": InMemoryMessageStore(), "database": store_place}[where])
    script = Script()
    session = register(script.session())
    first = await run_query_activity(payload(session))
    assert (first.messages_ref is None, first.messages_json is None) == (where == "inline", where != "inline")
    assert LEASE[0].text not in (first.messages_json or "")
    await run_query_activity(payload(session, 2, history_ref=first.messages_ref, history_json=first.messages_json))
    assert script.calls[1].continues
    assert script.calls[1].messages[0].parts[0].content == session.rendered_documents


@pytest.mark.parametrize(
    "change",
    [
        {"prefix_hash": "unknown"},
        {"output_name": "Unknown"},
        {"history_ref": "ref"},
        {"history_ref": "ref", "history_json": "[]"},
        {"history_json": "{"},
        {"tail": " "},
    ],
)
async def test_a_bad_payload_is_not_retried(change, register):
    script = Script()
    with pytest.raises(ApplicationError) as raised:
        await run_query_activity(replace(payload(register(script.session())), **change))
    assert (raised.value.type, raised.value.non_retryable, script.calls) == ("permanent", True, [])


async def test_an_errors_type_is_the_failures_kind(register):
    session = register(Script(lambda call: {}).session(policy=Policy(budget=Budget(max_requests=1))))
    for kind, is_final in [("validation", False), ("budget", True)]:
        with pytest.raises(ApplicationError) as raised:
            await run_query_activity(payload(session))
        assert (raised.value.type, raised.value.non_retryable) == (kind, is_final)


async def test_a_retried_activity_looks_in_the_sessions_store_first(register, tmp_path):
    script = Script()
    session = register(script.session(store=tmp_path / "calls.db"))
    first, second = [await run_query_activity(payload(session)) for _ in range(2)]
    assert (second.output_json, second.attempts, len(script.calls)) == (first.output_json, 0, 1)


async def test_a_slow_call_sends_heartbeats(register):
    beaten = asyncio.Event()

    async def respond(call):
        await beaten.wait()

    environment = ActivityEnvironment()
    environment.on_heartbeat = beaten.set
    output = await environment.run(run_query_activity, payload(register(Script(respond).session())))
    assert output.output_type == "Answer"


def test_a_session_is_replaced_only_by_its_like(register):
    script = Script()
    session = register(script.session())
    assert register_session(script.session()) == session.prefix_hash
    with pytest.raises(ForkReduceError, match="unregister_session"):
        register_session(script.session(policy=Policy(retries=9)))
    unregister_session(session.prefix_hash)
    assert payload(register(script.session(policy=Policy(retries=9)))).max_attempts == 10


def test_ids_and_retry_policies():
    assert activity_id("abc", "q1") == "forkreduce:abc:q1"
    policy = temporal_retry_policy(Policy(retries=4, retry_backoff=0, max_backoff=0))
    assert (policy.maximum_attempts, policy.backoff_coefficient) == (5, 2)
    assert policy.initial_interval == policy.maximum_interval == timedelta(milliseconds=1)

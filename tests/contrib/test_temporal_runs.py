"""What only a run on Temporal has: workers that come and go, shared limits, progress and references."""

import asyncio
import time
import zlib
from dataclasses import replace

import pytest
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import PayloadCodec
from temporalio.worker import Replayer

from forkreduce import (
    Accept,
    Block,
    Budget,
    Document,
    Fail,
    ForkReduceError,
    Policy,
    Price,
    Query,
    openai_compatible_model,
)
from forkreduce.calls.scope import enclosing_scope
from forkreduce.contrib.temporal import ForkReducePlugin, InMemoryMessageStore, RunHandle, heartbeat, workflow
from simulator import Simulator, Status
from tests.contrib.workers import Hinting, histories, plugin_for, until
from tests.support import LEASE, OUTPUTS, Answer, Rows, Script, questions


def asking(session, count=3):
    return session.map(questions(count))


def leases(count):
    return [Document(doc_id=f"lease {number}", blocks=LEASE) for number in range(count)]


def answers(result):
    return [a for document in result.documents.values() if document.result for a in document.result.answers.values()]


class Held(Script):
    """Answers the first questions, and holds the others until `release` is set."""

    def __init__(self, *answered):
        self.release = asyncio.Event()

        async def respond(call):
            if call.question not in answered:
                await self.release.wait()

        super().__init__(respond)


async def has_done(handle, count):
    return (await handle.progress()).answers_done == count


async def test_progress_is_queried_and_cancelling_returns_what_is_done(cluster):
    script = Held("question 1")
    async with cluster.worker(script.model, asking):
        handle = await cluster.start(documents=LEASE, arguments={"count": 250})
        await until(lambda: has_done(handle, 1))
        progress = await handle.progress()
        assert (progress.documents, progress.documents_done, progress.answers, progress.requests) == (1, 0, 250, 1)
        await handle.cancel()
        result = await RunHandle(cluster.client, handle.id, store=cluster.store, outputs=OUTPUTS).result()
        await handle.cancel()
        assert (await handle.progress()).answers_failed == 249
    assert [answer.failure and answer.failure.code for answer in result.answers.values()] == [None] + [
        "cancelled"
    ] * 249
    assert len(script.calls) <= 10


async def test_cancelling_with_a_wait_keeps_the_calls_in_flight(cluster):
    script = Held("question 1")
    async with cluster.worker(script.model, asking, policy=Policy(concurrency=2)):
        handle = await cluster.start(documents=LEASE, arguments={"count": 9})
        await until(lambda: len(script.calls) == 3)
        await handle.cancel(wait=True)
        await until(lambda: has_done(handle, 7))  # The worker has given up the six that were not sent.
        script.release.set()
        result = await handle.result()
    codes = [answer.failure and answer.failure.code for answer in result.answers.values()]
    assert (codes, len(script.calls)) == ([None] * 3 + ["cancelled"] * 6, 3)


async def test_a_cancelled_corpus_lists_every_document(cluster, monkeypatch):
    monkeypatch.setattr(workflow, "DOCUMENTS_A_HISTORY", 3)
    async with cluster.worker(Held("question 1").model, asking):
        handle = await cluster.start(corpus=leases(8), reduce=Rows)
        await until(lambda: has_done(handle, 2))
        await handle.cancel()
        result = await handle.result()
    assert list(result.documents) == [f"lease {number}" for number in range(8)]
    assert [failure.code for failure in result.failures.values()] == ["cancelled"] * 6
    assert [answer.status for answer in answers(result)] == ["ok", "failed", "failed"] * 2
    assert (result.merged, result.merge.failures[0].code) == (None, "cancelled")


async def test_one_limit_and_one_warm_up_a_document_hold_across_workers(cluster):
    running, starts, is_full = [], [], asyncio.Event()

    async def respond(call):
        document = call.messages[0].parts[0].content
        running.append(document)
        starts.append((document, running.count(document), len(running)))
        if len(running) == 3:
            is_full.set()
        if call.question != "question 1":
            await is_full.wait()
        await asyncio.sleep(0.1)
        running.remove(document)

    scripts, options = [Script(respond), Script(respond)], {"policy": Policy(concurrency=3)}
    async with cluster.worker(scripts[0].model, asking, **options), cluster.worker(scripts[1].model, asking, **options):
        result = await cluster.run(corpus=leases(5), arguments={"count": 6})
    assert result.complete
    assert max(total for *_, total in starts) == 3
    for name in {document for document, *_ in starts}:
        assert [own for document, own, _ in starts if document == name][:2] == [1, 1]


@pytest.mark.parametrize(
    ("budget", "calls"),
    [(Budget(max_requests=17), 17), (Budget(max_cost=0.00185), 17), (Budget(max_output_tokens=95), 10)],
)
async def test_one_budget_holds_across_documents_and_histories(budget, calls, cluster, monkeypatch):
    monkeypatch.setattr(workflow, "DOCUMENTS_A_HISTORY", 2)
    script, policy = Script(), Policy(price=Price(1, 1), budget=Budget(max_requests=1000))
    async with cluster.worker(script.model, asking, policy=policy, model_settings={"max_tokens": 10}):
        result = await cluster.run(corpus=leases(5), arguments={"count": 6}, budget=budget)
    assert len(script.calls) == result.usage.requests == calls
    assert {answer.failure.code for answer in answers(result) if answer.failure} <= {"budget_exceeded"}
    assert list(result.failures.values())[-1].code == "budget_exceeded"


async def test_the_requests_of_a_fallback_model_count_against_the_budget(cluster):
    def refuse(call):
        raise ModelHTTPError(500, "scripted")

    first, second = Script(refuse), Script()
    async with cluster.worker(FallbackModel(first.model, second.model), asking, policy=Policy(concurrency=1)):
        result = await cluster.run(documents=LEASE, arguments={"count": 8}, budget=Budget(max_requests=6))
    assert len(first.calls) + len(second.calls) == result.usage.requests == 6


async def test_a_retry_hint_holds_back_every_document(cluster):
    script = Hinting(at=6)
    async with cluster.worker(script.model, asking, policy=Policy(concurrency=4, retries=0), warmup=False):
        result = await cluster.run(corpus=leases(2), arguments={"count": 14})
    assert result.complete
    assert script.early <= 3  # The other slots' calls may have been on their way.


async def test_a_rate_limit_holds_across_documents_and_histories(cluster, monkeypatch):
    monkeypatch.setattr(workflow, "DOCUMENTS_A_HISTORY", 1)
    monkeypatch.setattr("forkreduce.calls.ledger._MINUTE", 3600)
    script = Script()
    async with cluster.worker(script.model, asking, policy=Policy(requests_per_minute=4)):
        handle = await cluster.start(corpus=leases(2))
        await until(lambda: has_done(handle, 4))
        await asyncio.sleep(1)
        await handle.cancel()
        assert (await handle.result()).usage.requests == len(script.calls) == 4


async def test_the_first_token_opens_the_gate(cluster):
    script = Script()

    async def stream(messages, info):
        yield {0: DeltaToolCall("Answer", '{"text": ')}
        await until(lambda: len(script.calls) == 2)
        yield {0: DeltaToolCall(json_args='"first"}')}

    async with cluster.worker(FunctionModel(script._reply, stream_function=stream), asking, warmup="first_token"):
        result = await cluster.run(documents=LEASE)
    assert [answer.output.text for answer in result.answers.values()] == ["first", "question 2", "question 3"]


async def test_a_later_run_asks_only_what_failed(cluster):
    script = Script(lambda call: {} if is_broken and (call.continues or call.question == "question 2") else None)
    is_broken = True
    async with cluster.worker(script.model, asking, policy=Policy(concurrency=1, retries=1)):
        first = await cluster.run(documents=LEASE)
        is_broken = False
        second = await cluster.run(documents=LEASE)
    assert [answer.status for answer in first.answers.values()] == ["ok", "failed", "ok"]
    assert (second.complete, second.usage.requests, second.usage.replayed) == (True, 1, 2)


@pytest.mark.parametrize("is_edited", [False, True])
async def test_another_worker_goes_on_and_never_gives_an_old_answer_to_a_new_prompt(is_edited, cluster):
    before, after = Held("question 1"), Script()
    async with cluster.worker(before.model, asking):
        handle = await cluster.start(documents=LEASE)
        await until(lambda: len(before.calls) == 3)

    def edited(session):
        return session.map([Query("edited", Answer, "q1"), *questions(3)[1:]])

    async with cluster.worker(after.model, edited if is_edited else asking):
        result = await handle.result()
    assert result.complete
    assert result.answers["q1"].output.text == ("edited" if is_edited else "question 1")
    assert sorted(call.question for call in after.calls) == ["edited"] * is_edited + ["question 2", "question 3"]
    assert result.usage.requests == len(before.calls) + len(after.calls)
    assert result.usage.input_tokens == 100 * (1 + len(after.calls))


async def test_a_worker_with_other_settings_fails_the_document(cluster):
    before, after = Held(), Script()
    async with cluster.worker(before.model, asking):
        handle = await cluster.start(documents=LEASE)
        await until(lambda: before.calls)
    async with cluster.worker(after.model, asking, model_settings={"temperature": 0}):
        with pytest.raises(ForkReduceError, match="changed during the run") as raised:
            await handle.result()
    assert (raised.value.code, after.calls) == ("recipe_changed", [])


async def test_a_worker_that_shuts_down_finishes_its_calls_and_starts_no_more(cluster):
    async def respond(call):
        if call.question != "question 1":
            await activity.wait_for_worker_shutdown()
            await until(lambda: enclosing_scope().stopped)

    before, after, policy = Script(respond), Script(), Policy(concurrency=2)
    async with cluster.worker(before.model, asking, grace=100, policy=policy):
        handle = await cluster.start(documents=LEASE, arguments={"count": 9})
        await until(lambda: len(before.calls) == 3)
    async with cluster.worker(after.model, asking, policy=policy):
        result = await handle.result()
    assert (result.complete, len(before.calls), len(after.calls), result.usage.input_tokens) == (True, 3, 6, 900)


async def test_a_bad_key_stops_the_documents_of_every_worker(cluster):
    def refuse(call):
        raise ModelHTTPError(401, "scripted")

    scripts = Script(refuse), Script(refuse)
    async with cluster.worker(scripts[0].model, asking), cluster.worker(scripts[1].model, asking):
        result = await cluster.run(corpus=leases(12))
    assert [failure.code for failure in result.failures.values()] == ["http_401"] * 12
    assert len(scripts[0].calls) + len(scripts[1].calls) <= 2


async def test_a_budget_policy_decides_for_all_workers(cluster):
    policy = Policy(budget=Budget(max_requests=4), budget_policy=lambda r: Accept() if r.requests < 11 else Fail("No."))
    script = Script()
    async with cluster.worker(script.model, asking, policy=policy), cluster.worker(script.model, asking, policy=policy):
        result = await cluster.run(corpus=leases(4), arguments={"count": 6})
    assert len(script.calls) == result.usage.requests == 11


async def test_cancelling_in_temporal_itself_gives_what_is_done(cluster):
    async with cluster.worker(Held("question 1").model, asking):
        handle = await cluster.start(documents=LEASE)
        await until(lambda: has_done(handle, 1))
        await cluster.client.get_workflow_handle(handle.id).cancel()
        result = await handle.result()
    assert [(issue.code, issue.query_id) for issue in result.issues] == [("cancelled", "q2"), ("cancelled", "q3")]


async def test_a_store_with_only_get_and_put_still_holds_one_budget(cluster):
    script, cluster.store = Script(), InMemoryMessageStore()
    async with cluster.worker(script.model, asking), cluster.worker(script.model, asking):
        result = await cluster.run(corpus=leases(5), budget=Budget(max_requests=10))
    assert len(script.calls) == result.usage.requests == 10


async def test_the_histories_replay(cluster, monkeypatch):
    monkeypatch.setattr(workflow, "DOCUMENTS_A_HISTORY", 3)
    script = Script()
    async with cluster.worker(script.model, asking):
        handle = await cluster.start(corpus=leases(5), reduce=Rows)
        assert (await handle.result()).complete
    replayer = Replayer(workflows=[], plugins=[plugin_for(script.model, asking, cluster.store)])
    found = await histories(cluster.client, handle.id)
    assert [(await replayer.replay_workflow(history)).replay_failure for history in found] == [None, None]


async def test_a_dead_worker_would_be_missed_within_twenty_seconds(cluster):
    async with cluster.worker(Script().model, asking):
        handle = await cluster.start(documents=LEASE)
        await handle.result()
    events = [event for history in await histories(cluster.client, handle.id) for event in history.events]
    beats = {event.activity_task_scheduled_event_attributes.heartbeat_timeout.seconds for event in events}
    turns = {event.workflow_task_scheduled_event_attributes.start_to_close_timeout.seconds for event in events}
    assert 0 < max(beats) <= 10
    assert 0 < max(turns) <= 10


async def test_a_run_that_is_cancelled_while_no_worker_runs_still_has_a_result(cluster):
    script = Held()
    async with cluster.worker(script.model, asking):
        handle = await cluster.start(documents=LEASE)
        await until(lambda: script.calls)
    await handle.cancel()
    async with cluster.worker(script.model, asking):
        assert [failure.code for failure in (await handle.result()).failures] == ["cancelled"] * 3
    assert len(script.calls) == 1


@pytest.mark.parametrize("method", ["put", "get"])
async def test_an_outage_of_the_store_loses_no_reply(method, cluster):
    failures = []

    async def flaky(*arguments):
        if script.calls and len(failures) < 4 and not arguments[0].endswith(":stop"):
            failures.append(arguments[0])
            raise OSError("The store is down.")
        return await working(*arguments)

    script, cluster.store = Script(), InMemoryMessageStore()
    working = getattr(cluster.store, method)
    setattr(cluster.store, method, flaky)
    async with cluster.worker(script.model, lambda session: asking(session).reduce(output=Rows)):
        result = await cluster.run(documents=LEASE)
    assert (result.complete, result.usage.requests, len(script.calls), len(failures)) == (True, 4, 4, 4)


async def test_replies_that_arrive_during_a_whole_outage_are_not_paid_for_again(cluster):
    class Down(InMemoryMessageStore):
        is_down, refused = False, 0

        async def put(self, key, payload):
            self.refuse(key)
            return await super().put(key, payload)

        async def get(self, key):
            self.refuse(key)
            return await super().get(key)

        def refuse(self, key):
            self.refused += self.is_down and key.startswith("reply:")
            if self.is_down:
                self.is_down = self.refused < 7
                raise OSError("The store at secret-address is down.")

    async def respond(call):
        if len(script.calls) == 4 and not call.ids:
            cluster.store.is_down = True
        await until(lambda: len(script.calls) >= 4)

    script, cluster.store = Script(respond), Down()
    async with cluster.worker(script.model, lambda session: asking(session, 4).reduce(output=Rows), warmup=False):
        handle = await cluster.start(documents=LEASE)
        result = await handle.result()
    assert (result.complete, result.usage.requests, len(script.calls)) == (True, 5, 5)
    [history] = await histories(cluster.client, handle.id)
    assert "secret-address" not in history.to_json()


async def test_hooks_may_keep_state_and_use_the_clock_and_large_replies_stay_out_of_the_history(cluster):
    seen = []

    def recipe(session):
        plan = asking(session, 2).filter(lambda answer: seen.append(time.time()) or len(seen) == 1)
        return plan.followup(lambda *_: [Query(f"At {time.time()}?", Answer)])

    text = "".join(map(str, range(600_000)))
    async with cluster.worker(Script(lambda call: {"text": text}).model, recipe):
        handle = await cluster.start(documents=[Block(block_id="b", text=text)])
        result = await handle.result()
    assert [answer.status for answer in result.answers.values()] == ["ok", "filtered", "filtered"]
    assert result.answers["q1"].output.text == text
    found = await histories(cluster.client, handle.id)
    assert sum(event.ByteSize() for history in found for event in history.events) < 10_000


async def test_a_hook_may_block_the_worker_for_longer_than_a_heartbeat_may_take(cluster):
    blocked = []

    def blocking(state, session):
        blocked.append(state.round)
        time.sleep(heartbeat.HEARTBEAT_TIMEOUT.seconds + 8)  # The SDK's own timer allows five seconds more.
        return questions(1)

    script = Script()
    async with cluster.worker(script.model, lambda session: asking(session).followup(blocking)):
        handle = await cluster.start(documents=LEASE)
        result = await handle.result()
    assert (result.complete, len(result.rounds), blocked, len(script.calls)) == (True, 2, [1], 3)


async def test_no_key_and_no_text_enters_a_history_and_no_key_the_store(cluster):
    key, cluster.store = "very-secret-key", InMemoryMessageStore()
    refusal = Status(401, body={"error": {"message": f"The key {key} is wrong. {LEASE[0].text}"}})
    with Simulator(faults=lambda request: refusal if request.number else None) as sim:
        model = openai_compatible_model("gpt-4.1", base_url=f"{sim.url}/v1", api_key=key)
        async with cluster.worker(model, asking, model_settings={"extra_headers": {"x-key": key}}):
            handle = await cluster.start(documents=LEASE)
            result = await handle.result()
    assert "The key [key] is wrong" in result.failures[0].message
    history = b"".join(e.SerializeToString() for h in await histories(cluster.client, handle.id) for e in h.events)
    stored = b"".join(
        zlib.decompress(v) if k.startswith("run:") and not k.endswith("limits") else v
        for k, v in cluster.store._payloads.items()
    )
    assert LEASE[0].text.encode() in stored
    assert key.encode() not in stored
    assert [text for text in (key, LEASE[0].text, "question 1") if text.encode() in history] == []


async def test_the_clients_own_converter_and_codec_are_kept(cluster, temporal):
    class Compressing(PayloadCodec):
        async def encode(self, payloads):
            return [Payload(metadata={"encoding": b"own"}, data=zlib.compress(p.SerializeToString())) for p in payloads]

        async def decode(self, payloads):
            return [Payload.FromString(zlib.decompress(payload.data)) for payload in payloads]

    converter = replace(pydantic_data_converter, payload_codec=Compressing())
    cluster.client = await Client.connect(temporal, data_converter=converter)
    async with cluster.worker(Script().model, asking):
        assert (await cluster.run(documents=LEASE, budget=Budget(max_total_tokens=10**6))).complete


async def test_mistakes_are_refused_before_any_call(cluster, tmp_path):
    script = Script()
    mistakes = {
        "no recipe 'other'. It has 'recipe'": {"recipe": "other"},
        "same store": {"store": tmp_path / "other.db"},
        "No forkreduce worker answered on the task queue 'idle'": {"task_queue": "idle", "worker_timeout": 1},
        "unexpected keyword argument 'size'": {"arguments": {"size": 1}},
        "plain JSON": {"arguments": {"count": object()}},
        "Add it to outputs": {"outputs": [Answer]},
        "needs a price": {"budget": Budget(max_cost=1)},
        "either documents or corpus": {"corpus": leases(1)},
        "go with corpus": {"reduce": Rows},
        "has no source_ids": {"documents": None, "corpus": leases(1), "reduce": Answer},
        "10,000 queries": {"arguments": {"count": 10_001}},
        "2,000 documents": {"documents": None, "corpus": leases(2001), "reduce": Rows},
        "TypeError": {"arguments": {"count": "many"}},
        "TypeError: can only": {"documents": None, "corpus": leases(2), "arguments": {"count": "many"}},
    }
    async with cluster.worker(script.model, asking):
        for message, options in mistakes.items():
            with pytest.raises(ForkReduceError, match=message):
                await cluster.run(**{"documents": LEASE, **options})
    assert script.calls == []
    with pytest.raises(ForkReduceError, match="needs a store"):
        ForkReducePlugin(script.model, recipes={"recipe": asking}, outputs=OUTPUTS)

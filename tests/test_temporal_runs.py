"""What only a run on Temporal has: workers that come and go, shared limits, progress and references."""

import asyncio
import time
import zlib
from dataclasses import replace
from types import SimpleNamespace

import pytest
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import PayloadCodec
from temporalio.worker import Replayer

from forkreduce import (
    Block,
    Budget,
    CheckFailure,
    Document,
    ForkReduceError,
    Policy,
    Price,
    Query,
    RunError,
    openai_compatible_model,
)
from forkreduce.contrib.temporal import ForkReducePlugin, InMemoryMessageStore, RunHandle, overruns, records, uploading
from simulator import Simulator, Status

from .durable import QUICK, Hinting, failed_turns, histories, plugin_for, until
from .support import LEASE, OUTPUTS, Answer, Decide, Rows, Script, questions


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


async def test_progress_is_queried_and_cancelling_returns_what_is_done(site):
    script = Held("question 1")
    async with site.worker(script.model, asking):
        handle = await site.start(documents=LEASE, arguments={"count": 250})
        await until(lambda: has_done(handle, 1))
        progress = await handle.progress()
        assert (progress.documents, progress.documents_done, progress.answers, progress.requests) == (1, 0, 250, 1)
        await handle.cancel()
        result = await RunHandle(site.client, handle.id, store=site.store, outputs=OUTPUTS).result()
        await handle.cancel()
        assert (await handle.progress()).answers_failed == 249
    assert [answer.failure and answer.failure.code for answer in result.answers.values()] == [None] + [
        "cancelled"
    ] * 249
    assert len(script.calls) <= 10


async def test_a_cancelled_corpus_lists_every_document(site, monkeypatch):
    monkeypatch.setattr(uploading, "PAGE", 3)
    async with site.worker(Held("question 1").model, asking):
        handle = await site.start(corpus=leases(8), reduce=Rows)
        await until(lambda: has_done(handle, 2))
        await handle.cancel()
        result = await handle.result()
    assert list(result.documents) == [f"lease {number}" for number in range(8)]
    assert [failure.code for failure in result.failures.values()] == ["cancelled"] * 6
    assert [answer.status for answer in answers(result)] == ["ok", "failed", "failed"] * 2
    assert (result.merged, result.merge.failures[0].code) == (None, "cancelled")


async def test_one_limit_and_one_warm_up_a_document_hold_across_workers(site):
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
    async with site.worker(scripts[0].model, asking, **options), site.worker(scripts[1].model, asking, **options):
        result = await site.run(corpus=leases(5), arguments={"count": 6})
    assert result.complete
    assert max(total for *_, total in starts) == 3
    for name in {document for document, *_ in starts}:
        assert [own for document, own, _ in starts if document == name][:2] == [1, 1]


@pytest.mark.parametrize(
    ("budget", "calls"),
    [(Budget(max_requests=17), 17), (Budget(max_cost=0.00185), 17), (Budget(max_output_tokens=95), 10)],
)
async def test_one_budget_holds_across_documents_and_histories(budget, calls, site, monkeypatch):
    monkeypatch.setattr(uploading, "PAGE", 2)
    script, policy = Script(), Policy(price=Price(1, 1), budget=Budget(max_requests=1000))
    async with site.worker(script.model, asking, policy=policy, model_settings={"max_tokens": 10}):
        result = await site.run(corpus=leases(5), arguments={"count": 6}, budget=budget)
    assert len(script.calls) == result.usage.requests == calls
    assert {answer.failure.code for answer in answers(result) if answer.failure} <= {"budget_exceeded"}
    assert list(result.failures.values())[-1].code == "budget_exceeded"


async def test_the_requests_of_a_fallback_model_count_against_the_budget(site):
    def refuse(call):
        raise ModelHTTPError(500, "scripted")

    first, second = Script(refuse), Script()
    async with site.worker(FallbackModel(first.model, second.model), asking, policy=Policy(concurrency=1)):
        result = await site.run(documents=LEASE, arguments={"count": 8}, budget=Budget(max_requests=6))
    assert len(first.calls) + len(second.calls) == result.usage.requests == 6


async def test_a_retry_hint_holds_back_every_document(site):
    script, site.store = Hinting(at=6), InMemoryMessageStore()
    async with site.worker(script.model, asking, policy=Policy(concurrency=4, retries=0), warmup=False):
        result = await site.run(corpus=leases(2), arguments={"count": 14})
    assert result.complete
    assert script.early <= 3  # The other slots' calls may have been on their way.


async def test_a_rate_limit_holds_across_documents_and_histories(site, monkeypatch):
    monkeypatch.setattr(uploading, "PAGE", 1)
    monkeypatch.setattr("forkreduce.execution.slots._MINUTE", 3600)
    script = Script()
    async with site.worker(script.model, asking, policy=Policy(requests_per_minute=4)):
        handle = await site.start(corpus=leases(2))
        await until(lambda: has_done(handle, 4))
        await asyncio.sleep(1)
        await handle.cancel()
        assert (await handle.result()).usage.requests == len(script.calls) == 4


async def test_the_first_token_opens_the_gate(site):
    script = Script()

    async def stream(messages, info):
        yield {0: DeltaToolCall("Answer", '{"text": ')}
        await until(lambda: len(script.calls) == 2)
        yield {0: DeltaToolCall(json_args='"first"}')}

    async with site.worker(FunctionModel(script._reply, stream_function=stream), asking, warmup="first_token"):
        result = await site.run(documents=LEASE)
    assert [answer.output.text for answer in result.answers.values()] == ["first", "question 2", "question 3"]


async def test_a_later_run_asks_only_what_failed(site):
    script = Script(lambda call: {} if is_broken and (call.continues or call.question == "question 2") else None)
    is_broken = True
    async with site.worker(script.model, asking, policy=Policy(concurrency=1, retries=1)):
        first = await site.run(documents=LEASE)
        is_broken = False
        second = await site.run(documents=LEASE)
    assert [answer.status for answer in first.answers.values()] == ["ok", "failed", "ok"]
    assert (second.complete, second.usage.requests, second.usage.replayed) == (True, 1, 2)


@pytest.mark.parametrize("is_edited", [False, True])
async def test_an_empty_worker_goes_on_unless_a_prompt_was_edited(is_edited, site):
    before, after = Held("question 1"), Held()
    after.release.set()
    async with site.worker(before.model, asking, policy=Policy(retries=0)):
        handle = await site.start(documents=LEASE)
        await until(lambda: len(before.calls) == 3)

    def edited(session):
        return session.map([Query("edited", Answer, "q1"), *questions(3)[1:]])

    async with site.worker(after.model, edited if is_edited else asking, policy=Policy(retries=0)):
        if is_edited:
            with pytest.raises(ForkReduceError, match="changed during the run"):
                await handle.result()
            assert (await site.run(documents=LEASE)).answers["q1"].output.text == "edited"
        else:
            assert (await handle.result()).complete
            assert sorted(call.question for call in after.calls) == ["question 2", "question 3"]


async def test_a_prompt_that_is_edited_while_a_turn_keeps_failing_ends_the_run(site, monkeypatch):
    monkeypatch.setattr(overruns, "_TRIES", 1000)
    tries = []
    async with site.worker(Script().model, lambda s: asking(s).followup(lambda *_: tries.append(1) or blocking())):
        handle = await site.start(documents=LEASE)
        await until(lambda: len(tries) > 2)
    async with site.worker(Script().model, lambda session: session.map([Query("edited", Answer)])):
        with pytest.raises(ForkReduceError, match="changed during the run"):
            await handle.result()


async def test_a_dead_worker_would_be_missed_within_twenty_seconds(site):
    async with site.worker(Script().model, asking):
        handle = await site.start(documents=LEASE)
        await handle.result()
    events = [event for history in await histories(site.client, handle.id) for event in history.events]
    beats = {event.activity_task_scheduled_event_attributes.heartbeat_timeout.seconds for event in events}
    turns = {event.workflow_task_scheduled_event_attributes.start_to_close_timeout.seconds for event in events}
    assert 0 < max(beats) <= 10
    assert 0 < max(turns) <= 10


async def test_a_reply_that_was_stored_as_its_worker_died_is_not_paid_for_again(site):
    class Dying(InMemoryMessageStore):
        async def put(self, key, payload):
            await super().put(key, payload)
            if key.startswith("reply:"):
                activity_task.cancel()
            return key

    def respond(call):
        nonlocal activity_task
        activity_task = asyncio.current_task()

    activity_task, script, site.store = None, Script(respond), Dying()
    async with site.worker(script.model, asking):
        result = await site.run(documents=LEASE, arguments={"count": 1})
    assert (result.complete, result.usage.requests, result.usage.input_tokens, len(script.calls)) == (True, 1, 100, 1)


async def test_a_run_that_is_cancelled_before_its_first_turn_still_has_a_result(site, monkeypatch):
    async def admitted(*arguments):
        pass

    monkeypatch.setattr("forkreduce.contrib.temporal.client._require_worker", admitted)
    script, handle = Script(), await site.start(documents=LEASE)
    await handle.cancel()
    async with site.worker(script.model, asking):
        assert [failure.code for failure in (await handle.result()).failures] == ["cancelled"] * 3
    assert script.calls == []


async def test_an_outage_of_the_store_loses_no_reply(site):
    class Flaky(InMemoryMessageStore):
        down_until = 0

        async def put(self, key, payload):
            if time.monotonic() < self.down_until:
                raise OSError("The store is down.")
            return await super().put(key, payload)

    def respond(call):
        if len(script.calls) == 1:
            site.store.down_until = time.monotonic() + 0.5

    script, site.store = Script(respond), Flaky()
    async with site.worker(script.model, asking):
        assert (await site.run(documents=LEASE)).complete
    assert len(script.calls) == 3


async def test_slow_hooks_and_large_replies_do_not_jam_a_workflow(site):
    def slow(*arguments, **keywords):
        time.sleep(2.2)

    def recipe(session):
        slow()
        return asking(session, 1).check(slow).filter(lambda answer: not slow())

    text = "".join(map(str, range(600_000)))
    async with site.worker(Script(lambda call: {"text": text}).model, recipe):
        handle = await site.start(documents=[Block(block_id="b", text=text)])
        assert (await handle.result()).answers["q1"].output.text == text
    found = await histories(site.client, handle.id)
    assert failed_turns(found) == []
    assert sum(event.ByteSize() for history in found for event in history.events) < 50_000


def blocking(*arguments, **keywords):
    time.sleep(2.5)


async def asking_and_blocking(state, session):
    await session.ask(Query("aside", Answer))
    blocking()


def merging(session, **options):
    return asking(session).reduce(output=Rows, **options)


def repairing(session):
    repair = SimpleNamespace(max_rounds=1, build_query=blocking, apply=blocking)
    return asking(session, 1).check(lambda output, documents: [CheckFailure("odd", "Odd.", "$")], repair=repair)


@pytest.mark.parametrize(
    ("recipe", "policy", "calls"),
    [
        (lambda session: merging(session).followup(blocking), QUICK, 4),
        (lambda session: merging(session).followup(asking_and_blocking), QUICK, 5),
        (lambda session: merging(session, coverage=Decide(blocking)), QUICK, 4),
        (repairing, QUICK, 1),
        (asking, Policy(budget=Budget(max_requests=1), budget_policy=blocking), 1),
    ],
    ids=["follow-up", "follow-up that asks", "coverage policy", "repair", "budget policy"],
)
async def test_a_hook_that_blocks_the_workflow_loses_nothing_that_was_paid_for(
    recipe, policy, calls, site, monkeypatch
):
    monkeypatch.setattr(overruns, "_TRIES", 2)
    script = Script()
    async with site.worker(script.model, recipe, policy=policy):
        handle = await site.start(documents=LEASE)
        with pytest.raises(RunError, match="keeps blocking the workflow") as raised:
            await handle.result()
    result = raised.value.result
    assert (raised.value.code, result.complete, result.answers["q1"].output.text) == ("too_slow", False, "question 1")
    assert result.usage.requests == len(script.calls) == calls
    assert bool(result.merged) == bool(script.asked("Rows"))
    replayer = Replayer(workflows=[], plugins=[plugin_for(script.model, recipe, site.store, policy=policy)])
    for history in await histories(site.client, handle.id):
        await replayer.replay_workflow(history)


async def test_a_validator_that_blocks_the_workflow_ends_the_run_with_a_clear_error(site, monkeypatch):
    class Slow(Answer):
        def model_post_init(self, context):
            blocking()

    monkeypatch.setattr(overruns, "_TRIES", 1)
    async with site.worker(Script().model, lambda session: session.map(questions(1, Slow)), outputs=[Slow]):
        with pytest.raises(ForkReduceError, match="keeps blocking the workflow") as raised:
            await site.run(documents=LEASE, outputs=[Slow])
    assert raised.value.code == "too_slow"


async def test_a_recipe_that_outlasts_a_workflow_task_ends_the_run_with_a_clear_error(site, monkeypatch):
    def recipe(session):
        time.sleep(5)
        return asking(session)

    monkeypatch.setattr(overruns, "_TRIES", 1)
    monkeypatch.setattr(records, "_TURN_SECONDS", 3)
    async with site.worker(Script().model, recipe):
        with pytest.raises(ForkReduceError, match="keeps taking over 3 s"):
            await site.run(documents=LEASE)


async def test_no_key_and_no_text_enters_a_history_and_no_key_the_store(site):
    key, site.store = "very-secret-key", InMemoryMessageStore()
    refusal = Status(401, body={"error": {"message": f"The key {key} is wrong. {LEASE[0].text}"}})
    with Simulator(faults=lambda request: refusal if request.number else None) as sim:
        model = openai_compatible_model("gpt-4.1", base_url=f"{sim.url}/v1", api_key=key)
        async with site.worker(model, asking, model_settings={"extra_headers": {"x-key": key}}):
            handle = await site.start(documents=LEASE)
            result = await handle.result()
    assert "The key [key] is wrong" in result.failures[0].message
    history = b"".join(e.SerializeToString() for h in await histories(site.client, handle.id) for e in h.events)
    stored = b"".join(zlib.decompress(v) if k.startswith("parcel:") else v for k, v in site.store._payloads.items())
    assert LEASE[0].text.encode() in stored
    assert key.encode() not in stored
    assert [text for text in (key, LEASE[0].text, "question 1") if text.encode() in history] == []


async def test_the_clients_own_converter_and_codec_are_kept(site, temporal):
    class Compressing(PayloadCodec):
        async def encode(self, payloads):
            return [Payload(metadata={"encoding": b"own"}, data=zlib.compress(p.SerializeToString())) for p in payloads]

        async def decode(self, payloads):
            return [Payload.FromString(zlib.decompress(payload.data)) for payload in payloads]

    converter = replace(pydantic_data_converter, payload_codec=Compressing())
    site.client = await Client.connect(temporal, data_converter=converter)
    async with site.worker(Script().model, asking):
        assert (await site.run(documents=LEASE, budget=Budget(max_total_tokens=10**6))).complete


async def test_mistakes_are_refused_before_any_call(site, tmp_path):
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
    async with site.worker(script.model, asking):
        for message, options in mistakes.items():
            with pytest.raises(ForkReduceError, match=message):
                await site.run(**{"documents": LEASE, **options})
    assert script.calls == []
    with pytest.raises(ForkReduceError, match="needs a store"):
        ForkReducePlugin(script.model, recipes={"recipe": asking}, outputs=OUTPUTS)

import asyncio
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress

import pytest
from pydantic import BaseModel
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from forkreduce import Block, Budget, CitationCheck, CitationRepair, Policy, Query, build
from simulator import CACHES, Hang, Reply, Status, model_at
from tests.support import LEASE, OUTPUTS, ROOT, Answer, Claim, Rows, Script, questions

DOCUMENTS = [*LEASE, Block(block_id="annex", text="Annex on the boiler. " + "Filler sentence here. " * 600)]


@pytest.fixture
def fresh(sim, tmp_path):
    """A new session on the same store, as a new process would have, with the provider's bill and cache wiped."""

    def session(model=None, **options):
        sim.reset()
        defaults = {"documents": DOCUMENTS, "outputs": OUTPUTS, "policy": Policy(retry_backoff=0, max_wait=0)}
        return build(model or sim.model(), **{"store": tmp_path / "calls.db", **defaults, **options})

    return session


def asked(sim):
    return [record.tail.splitlines()[0] for record in sim.requests]


def outputs(result):
    return result.merged, {name: answer.output for name, answer in result.answers.items()}


async def replays(sim, make_plan):
    """Run a plan twice. The second run must send nothing and give the same."""
    first = await make_plan().run()
    assert first.usage.requests == sim.bill.requests
    second = await make_plan().run()
    assert asked(sim) == []
    assert outputs(second) == outputs(first)
    assert second.reports == first.reports
    assert all(call.replayed and call.attempts == 0 for call in second.results)
    assert (second.usage.requests, second.usage.input_tokens, second.usage.cost) == (0, 0, 0)
    assert second.usage.replayed == len(second.results)
    assert not any(call.replayed for call in first.results)
    return first


@pytest.mark.parametrize("cache", CACHES)
async def test_a_finished_plan_sends_nothing(sim, fresh, cache, store_place):
    def plan():
        return fresh(sim.model(cache), store=store_place).map(questions(4)).reduce(output=Rows)

    assert (await replays(sim, plan)).usage.requests == 5


async def test_one_more_question_costs_that_question_and_the_merge(sim, fresh):
    await fresh().map(questions(5)).reduce(output=Rows).run()
    result = await fresh().map([Query("new", Answer, "new"), *reversed(questions(5))]).reduce(output=Rows).run()
    assert (asked(sim)[0], len(asked(sim)), result.usage.replayed) == ("new", 2, 5)
    assert result.usage.cost == pytest.approx(sim.bill.cost)


CHANGES = {
    "settings": lambda sim: {"model_settings": {"stop_sequences": ["End"]}},
    "model": lambda sim: {"model": sim.model(name="claude-haiku-4-5")},
    "instructions": lambda sim: {"instructions": "Be brief."},
    "documents": lambda sim: {"documents": DOCUMENTS[1:]},
    "mode": lambda sim: {"output_mode": "prompted"},
}


@pytest.mark.parametrize("change", CHANGES)
async def test_what_decides_a_reply_is_not_replayed_when_changed(sim, fresh, change):
    await fresh().fork(questions(2))
    await fresh(**CHANGES[change](sim)).fork(questions(2))
    assert sim.bill.requests == 2


@pytest.mark.parametrize("mode", ["tools", "prompted", "native"])
async def test_another_tail_type_or_branch_is_not_replayed(sim, fresh, mode):
    def edited():
        class Answer(BaseModel):
            text: str
            page: int = 0

        return Answer

    first, second = await fresh(output_mode=mode).fork(questions(2))
    others = [Query("question 1", Claim), Query("question 1 ", Answer)]
    others += [Query("question 1", Answer, history=result.messages) for result in (first, second)]
    await fresh(output_mode=mode).fork(others)
    assert sim.bill.requests == 4
    await fresh(output_mode=mode, outputs=[output := edited(), *OUTPUTS[1:]]).ask(Query("question 1", output))
    assert sim.bill.requests == 1


async def test_ids_meta_and_limits_may_change(sim, fresh):
    await fresh().fork(questions(1))
    session = fresh(policy=Policy(concurrency=1, timeout=9), warmup=False, model_settings={"timeout": 5})
    result = await session.ask(Query("question 1", Answer, "renamed", meta={"a": 1}))
    assert (result.query_id, result.query.meta, result.replayed, asked(sim)) == ("renamed", {"a": 1}, True, [])


async def test_identical_questions_are_paid_once(sim, fresh):
    results = await fresh().fork([Query("same", Answer) for _ in range(50)])
    assert (sim.bill.requests, sum(result.replayed for result in results)) == (1, 49)


@pytest.mark.parametrize("fault", ["outage", "prose", "cut off"])
async def test_a_failed_query_is_tried_afresh(sim, fresh, fault):
    healthy = sim.respond

    def hit(request):
        return "question 2" in str(request.body["messages"])

    if fault == "outage":
        sim.faults = lambda request: Status(500) if hit(request) else None
    else:
        bad = Reply("Prose.", finish="length") if fault == "cut off" else Reply("Prose.")
        sim.respond = lambda request: bad if hit(request) else healthy(request)
    assert [failure.query_id for failure in (await fresh().map(questions(3)).run()).failures] == ["q2"]
    sim.faults, sim.respond = None, healthy
    assert (await fresh().map(questions(3)).run()).complete
    assert asked(sim) == ["question 2"]
    await fresh().map(questions(3)).run()
    assert asked(sim) == []


def prose_until(turns, healthy):
    def respond(request):
        replies = sum(message["role"] == "assistant" for message in request.body["messages"])
        return healthy(request) if replies >= turns else Reply("Prose.")

    return respond


async def test_a_chain_of_retries_replays(sim, fresh):
    sim.respond = prose_until(2, sim.respond)
    assert (await replays(sim, lambda: fresh().map(questions(2)))).usage.requests == 6


async def test_a_chain_of_retries_goes_on_where_it_stopped(sim, fresh):
    sim.respond = prose_until(2, sim.respond)
    await fresh(policy=Policy(budget=Budget(max_requests=2))).map(questions(1)).run()
    assert (await fresh().map(questions(1)).run()).complete
    assert sim.bill.requests == 1


async def test_an_answer_that_took_two_runs_to_get_replays(sim, fresh):
    sim.respond = prose_until(3, sim.respond)
    await fresh(policy=Policy(budget=Budget(max_requests=2))).map(questions(1)).run()
    answered = (await fresh().map(questions(1)).run()).complete
    third = await fresh().map(questions(1)).run()
    assert (third.complete, bool(asked(sim))) == (answered, not answered)


async def test_fewer_retries_do_not_lose_a_paid_answer(sim, fresh):
    sim.respond = prose_until(2, sim.respond)
    await fresh().map(questions(1)).run()
    assert (await fresh(policy=Policy(retries=0)).map(questions(1)).run()).complete
    assert asked(sim) == []


async def test_a_retry_after_unencodable_arguments_replays(tmp_path):
    script = Script(lambda call: None if call.continues else '{"text": "\ud800"}')
    for _ in range(2):
        assert (await script.session(store=tmp_path / "calls.db").map(questions(1)).run()).complete
    assert len(script.calls) == 2


async def test_repairs_replay(sim, fresh):
    def respond(request):
        quote = "five years" if len(request.body["messages"]) > 1 else "six decades"
        return request.reply({"quote": quote, "block_id": "term", "text": ""})

    sim.respond = respond
    first = await replays(sim, lambda: fresh().map(questions(2, Claim)).check(CitationCheck(), repair=CitationRepair()))
    assert [report.action for report in first.reports] == ["repaired"] * 2


async def test_a_tree_and_follow_ups_replay_in_any_order_of_arrival(sim, fresh):
    dice = random.Random(1)
    sim.faults = lambda request: asyncio.sleep(dice.random() / 50)

    async def follow(state, session):
        aside = await session.ask(Query("aside", Answer, "aside"))
        return [Query(f"after {aside.output.text}", Answer, "next", history=state.results[0].messages)]

    first = await replays(sim, lambda: fresh().map(questions(9)).reduce(output=Rows, max_batch=3).followup(follow))
    assert len(first.rounds) == 2
    assert first.usage.requests > 9 + 3 + 2


async def test_packs_replay_and_a_new_question_is_asked_alone(sim, fresh):
    first = await replays(sim, lambda: fresh(pack=4).map(questions(8)).reduce(output=Rows))
    assert first.usage.requests == 3
    await fresh(pack=4).map([Query("new", Answer, "new"), *questions(8)]).run()
    assert asked(sim) == ["new"]


async def test_a_pack_that_was_stored_but_only_partly_unpacked_is_not_paid_again(sim, fresh, tmp_path):
    await fresh(pack=4).map(questions(8)).run()
    edit(tmp_path, "DELETE FROM entries WHERE key IN (SELECT key FROM replies WHERE query_id IN ('q3', 'q4'))")
    assert (await fresh(pack=4).map(questions(8)).run()).complete
    assert asked(sim) == []


async def test_replays_do_not_count_against_a_budget(sim, fresh):
    for answered in (2, 4, 6):
        result = await fresh(policy=Policy(budget=Budget(max_requests=2))).map(questions(6)).run()
        assert sum(answer.status == "ok" for answer in result.answers.values()) == answered
        assert sim.bill.requests == 2
    assert (await fresh(policy=Policy(budget=Budget(max_cost=0))).map(questions(6)).run()).complete


async def test_the_first_call_really_sent_warms_the_cache(sim, fresh):
    await fresh().map(questions(3)).run()
    sim.time_scale = 0.02
    result = await fresh().map(questions(9)).run()
    assert [record.usage.cache_read_tokens > 0 for record in sim.requests] == [False] + [True] * 5
    assert result.usage.warmup_cost == pytest.approx(sim.requests[0].cost)


def edit(folder, statement):
    with closing(sqlite3.connect(folder / "calls.db", isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def stored(folder):
    return b"".join(payload for (payload,) in edit(folder, "SELECT payload FROM entries"))


async def test_the_document_is_held_once(fresh, tmp_path):
    for instructions in ("One.", "Two."):
        session = fresh(instructions=instructions)
        results = await session.fork(questions(10))
        await session.ask(Query("Why?", Answer, history=results[0].messages))
    assert stored(tmp_path).count(b"Filler sentence here. " * 599) == 1


async def test_nothing_is_written_without_a_store(fresh, tmp_path, monkeypatch):
    for name in ("HOME", "TMPDIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    monkeypatch.chdir(tmp_path)
    assert (await fresh(store=None).map(questions(2)).run()).complete
    assert not os.listdir(tmp_path)


async def test_keys_never_reach_the_store_and_a_new_key_replays(sim, fresh, tmp_path):
    def session(key):
        provider = AnthropicProvider(base_url=sim.url, api_key=f"{key}-api")
        headers = {"extra_headers": {"x-gateway": f"{key}-header"}}
        return fresh(AnthropicModel("claude-sonnet-4-6", provider=provider), model_settings=headers)

    sim.faults = lambda request: Status(400, "prompt is too long, old-secret-api") if request.number == 1 else None
    await session("old-secret").map(questions(1)).reduce(output=Rows).run()
    await session("new-secret").map(questions(1)).run()
    assert asked(sim) == []
    assert (await fresh(model_at(sim.url.replace("//", "//me:url-secret@"), "automatic")).ask(questions(1)[0])).output
    assert b"prompt is too long" in stored(tmp_path)
    assert b"secret" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())


class Shelf(dict):
    """A caller's own store, which can be made to fail."""

    def before_put(self, key):
        pass

    before_get = before_put

    async def put(self, key, payload):
        await (self.before_put(key) or asyncio.sleep(0))
        self[key] = payload
        return key

    async def get(self, ref):
        self.before_get(ref)
        return self[ref]


def fail(key):
    raise OSError("disk trouble")


async def test_a_failed_write_keeps_the_reply_and_is_made_up_for(sim, fresh, caplog):
    shelf = Shelf()
    shelf.before_put = fail
    plan = fresh(store=shelf).map(questions(5)).reduce(output=Rows)
    first = await plan.run()
    assert (first.answers["q1"].status, first.failures[0].code, sim.bill.requests) == ("ok", "store_error", 1)
    assert caplog.text.count("disk trouble") == 1
    del shelf.before_put
    assert (await plan.run()).complete
    assert sim.bill.requests == 6
    assert (await fresh(store=shelf).map(questions(5)).reduce(output=Rows).run()).usage.replayed == 6
    assert Counter(key.partition(":")[0] for key in shelf) == {"reply": 6, "prefix": 1, "documents": 1}


async def test_a_store_that_makes_up_its_own_keys_is_reported(fresh, caplog):
    class Renaming(Shelf):
        async def put(self, key, payload):
            return await super().put(str(len(self)), payload)

    await fresh(store=Renaming()).fork(questions(1))
    assert "under the key" in caplog.text


async def test_a_failed_read_stops_the_spending_and_keeps_the_answers(sim, fresh):
    shelf = Shelf()
    shelf.before_get = lambda key: fail(key) if shelf else None
    result = await fresh(store=shelf).map(questions(3)).reduce(output=Rows).run()
    assert [answer.status for answer in result.answers.values()] == ["ok"] * 3
    assert (sim.bill.requests, result.complete, result.failures[0].code) == (3, False, "store_error")
    assert "disk trouble" in result.failures[0].message


@pytest.mark.parametrize(("payload", "words"), [("{", "damaged"), ('{"version": 2}', "newer version")])
async def test_a_bad_entry_is_named_and_not_paid_again_unasked(sim, fresh, tmp_path, payload, words):
    await fresh().fork(questions(3))
    [(key,)] = edit(tmp_path, "SELECT key FROM replies WHERE query_id = 'q2'")
    edit(tmp_path, f"UPDATE entries SET payload = '{payload}' WHERE key = '{key}'")
    results = await fresh().fork(questions(3))
    assert ([result.status for result in results], asked(sim)) == (["ok", "failed", "ok"], [])
    assert key in results[1].failure.message
    assert words in results[1].failure.message
    edit(tmp_path, f"DELETE FROM entries WHERE key = '{key}'")
    await fresh().fork(questions(3))
    assert asked(sim) == ["question 2"]


async def test_cancelling_twice_does_not_cut_a_write_short():
    shelf, script, writing, go_on = Shelf(), Script(), asyncio.Event(), asyncio.Event()
    shelf.before_put = lambda key: writing.set() or go_on.wait()
    task = asyncio.ensure_future(script.session(store=shelf).fork(questions(1)))
    await writing.wait()
    for _ in range(2):
        task.cancel()
        await asyncio.sleep(0.01)
    go_on.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await script.session(store=shelf).ask(questions(1)[0])).replayed


async def test_a_reply_that_is_being_stored_when_the_run_stops_is_on_the_result():
    shelf = Shelf()
    stream = Script().session(store=shelf).map(questions(1)).stream()
    shelf.before_put = lambda key: stream.stop() or asyncio.sleep(0.01)
    result = [event async for event in stream][-1].result
    assert (result.answers["q1"].status, result.usage.input_tokens) == ("ok", 100)


async def test_a_cancelled_run_resumes(sim, fresh):
    sim.faults = lambda request: Hang() if request.number >= 5 else None
    task = asyncio.ensure_future(fresh(policy=Policy(concurrency=4)).map(questions(12)).run())
    while len(sim.requests) < 9:
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert asyncio.all_tasks() == {asyncio.current_task()}
    sim.faults = None
    assert (await fresh().map(questions(12)).run()).complete
    assert sim.bill.requests == 7


IN_FLIGHT = 4
LAUNCHER = f"""
import os, signal, sys
from forkreduce import Policy, build
from simulator import model_at
from tests.support import LEASE, OUTPUTS, Rows, questions

signal.signal(signal.SIGINT, signal.default_int_handler)
url, store, count = sys.argv[1:]
model = model_at(url)

def run(store, count):
    session = build(model, documents=LEASE, outputs=OUTPUTS, store=store, policy=Policy(concurrency={IN_FLIGHT}))
    return session.map(questions(count)).reduce(output=Rows, max_batch=40).run_sync().complete

run(None, 1)  # Imports are slow, so they are done once, and each run is a fork.
print(flush=True)
while sys.stdin.readline():
    if (child := os.fork()) == 0:
        try:
            sys.exit(not run(store, int(count)))
        except KeyboardInterrupt:
            sys.exit(130)
    print(child, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@contextmanager
def launcher(sim, store, count):
    """Gives a function that runs the plan in a new process, signals it after `wait()`, and returns its exit code."""

    def run(wait=None, signal_number=signal.SIGKILL):
        print(file=process.stdin, flush=True)
        child = int(process.stdout.readline())
        if wait:
            wait()
            with suppress(ProcessLookupError):
                os.kill(child, signal_number)
        return int(process.stdout.readline())

    command = [sys.executable, "-c", LAUNCHER, sim.url, str(store), str(count)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes) as process:
        try:
            process.stdout.readline()
            sim.reset()
            yield run
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def wait_for_requests(sim, count):
    deadline = time.monotonic() + 60
    while len(sim.requests) < count:
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.slow
def test_ctrl_c(sim, tmp_path):
    with launcher(sim, tmp_path / "calls.db", 12) as run:
        sim.faults = lambda request: Hang() if request.number >= 5 else None
        assert run(lambda: wait_for_requests(sim, 5 + IN_FLIGHT), signal.SIGINT) == 130
        sim.faults = None
        assert run() == 0
    assert sim.bill.requests == 12 + 1


@pytest.mark.slow
def test_kill_9_at_20_random_moments(sim, store_place):
    dice = random.Random(9)
    sim.log_chars = 10**6

    def moment(kills):
        # The first kills fall around the making of the store.
        wait_for_requests(sim, len(sim.requests) + (dice.randint(1, 14) if kills >= 4 else 0))
        time.sleep(dice.uniform(0, 0.02))

    def billed_since(start):
        while sim.in_flight:
            time.sleep(0.001)
        return [record.tail for record in sim.requests[start:] if record.cost]

    with launcher(sim, store_place, 320) as run:
        sim.faults = lambda request: asyncio.sleep(0.01)
        runs = []
        for kills in range(21):
            start = len(sim.requests)
            assert run(lambda kills=kills: moment(kills)) == -signal.SIGKILL if kills < 20 else run() == 0
            runs.append(billed_since(start))
        start = len(sim.requests)
        assert (run(), len(sim.requests)) == (0, start)
    for number, billed in enumerate(runs):
        paid_later = {tail for later in runs[number + 1 :] for tail in later}
        assert len(paid_later.intersection(billed)) <= IN_FLIGHT
        assert len(set(billed)) == len(billed)
    assert len({tail for billed in runs for tail in billed if tail.startswith("question")}) == 320

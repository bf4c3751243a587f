"""A run that is left alone for a night: what it waits out, what stops it, and what it never pays for twice."""

import asyncio
import logging
import random
from collections import Counter

import pytest
from pydantic_ai.exceptions import ModelHTTPError, ModelTimeoutError
from pydantic_ai.messages import ModelResponse, TextPart

from forkreduce import Block, Budget, Corpus, Document, Policy, Price, Query, build
from forkreduce.checklist import Checklist
from forkreduce.report import Overview
from simulator import Drop, Status
from tests.calls.test_faults import always
from tests.calls.test_faults_timing import failing, http, run
from tests.stores.test_resume import Shelf, fail
from tests.support import OUTPUTS, Answer, Rows, Script, questions
from tests.virtual_time import in_virtual_time, now, taking

LONG = "The supplier shall keep the goods cold and dry until they are collected. " * 400


def document(name, text="The rent is due."):
    return Document(doc_id=name, blocks=[Block(block_id="b1", text=f"Lease of {name}. {text}")])


def name_in(call):
    return call.messages[0].parts[0].content.split("Lease of ")[1].split(".")[0]


@pytest.fixture(autouse=True)
def files_are_read_in_the_loop(monkeypatch):
    """A virtual clock cannot wait for a thread."""

    async def directly(function, *arguments, **keywords):
        return function(*arguments, **keywords)

    monkeypatch.setattr("asyncio.to_thread", directly)


async def review(script, documents=10, count=41, **options):
    corpus = Corpus(script.model, [document(f"d{n}") for n in range(documents)], outputs=OUTPUTS, **options)
    return await corpus.run(lambda session: session.map(questions(count)))


@pytest.mark.parametrize("error", [http(529), http(503), http(502), http(500), http(429)], ids=str)
@pytest.mark.parametrize("seconds", [12, 200])
@in_virtual_time
async def test_an_overload_is_ridden_out_with_a_line_that_says_so(error, seconds, caplog):
    respond = failing(error, lambda call: 4 < now() < 4 + seconds)
    assert (await review(Script(respond), documents=4)).complete
    assert len(respond.starts) < 4 * 41 + 40 + 2 * seconds
    assert caplog.text.count("Waiting for it, up to 300 s.") == 1


@in_virtual_time
async def test_an_overload_that_outlasts_max_wait_stops_the_run_with_its_cause():
    result = await run(failing(http(529), lambda call: now() > 3), 1000)
    assert 300 < now() < 400
    assert "took no call for over 300 s" in result.answers["q1000"].failure.message


@in_virtual_time
async def test_a_rate_limit_with_no_hint_fails_no_question():
    admitted = []

    def six_a_minute(call):
        if sum(moment > now() - 60 for moment in admitted) >= 6:
            raise http(429)
        admitted.append(now())

    assert (await review(Script(taking(1, six_a_minute)), documents=2)).complete


@pytest.mark.parametrize(("warmup", "timeouts"), [(True, 4), (False, 2)])
@in_virtual_time
async def test_a_provider_that_hangs_stops_the_run_after_a_few_timeouts(warmup, timeouts):
    result = await run(taking(10**9), 500, warmup=warmup, retry_backoff=0)
    assert now() == timeouts * 600
    assert "timed out, so the run stopped" in result.answers["q500"].failure.message


@in_virtual_time
async def test_a_refusal_of_every_call_from_mid_run_stops_it():
    respond = failing(http(400), lambda call: now() > 5, seconds=0.5)
    result = await review(Script(respond), documents=200)
    assert sum(start > 5 for start in respond.starts) < 200
    assert "in a row were refused" in result.failures["d199"].message


@pytest.mark.parametrize("status", [400, 403])
@in_virtual_time
async def test_documents_that_are_always_refused_do_not_stop_the_others_nor_a_rerun(status):
    bad, shelf = {f"d{number}" for number in (3, 4, 5, 6, 7, 8, 11)}, Shelf()

    def respond(call):
        if name_in(call) in bad:
            raise http(status)
        return taking(5)(call)

    for documents in (12, 15):
        result = await review(Script(respond), documents, count=12, store=shelf)
        assert {issue.document for issue in result.issues} == bad


@pytest.mark.parametrize("fault", ["hang", 500, 502])
@in_virtual_time
async def test_one_document_whose_calls_never_get_a_reply_is_given_up_alone(fault):
    async def respond(call):
        is_bad = name_in(call) == "d1" and call.question != "question 1"
        await asyncio.sleep(10**9 if is_bad and fault == "hang" else 1)
        if is_bad:
            raise http(fault)

    result = await review(Script(respond), documents=6)
    assert {issue.document for issue in result.issues} == {"d1"}
    assert not any("the run stopped" in issue.message for issue in result.issues)


@pytest.mark.parametrize("error", [ModelTimeoutError("any", "No route.", phase="connect"), ConnectionError()], ids=repr)
@in_virtual_time
async def test_a_network_that_drops_for_a_while_is_waited_for(error):
    assert (await review(Script(failing(error, lambda call: 4 < now() < 24)), documents=4)).complete


async def test_a_summary_that_was_cut_off_is_asked_again_under_a_larger_limit(sim, tmp_path):
    sim.respond = lambda request: request.reply(request.answer(), output_tokens=900 if "Merge" in request.tail else 9)
    results = []
    for limit in (500, 1000):
        options = {"store": tmp_path / "db", "model_settings": {"max_tokens": limit}}
        session = build(sim.model(), documents="Each question matters.", outputs=OUTPUTS, **options)
        results.append(await session.map(questions(2)).reduce(output=Rows).run())
    assert [result.complete for result in results] == [False, True]


async def test_documents_over_the_rate_limit_fail_with_the_cause_and_the_rest_go_on(sim):
    sim.tokens_per_minute = 6000
    documents = [document("a"), document("big", LONG), document("bigger", LONG * 2), document("z")]
    corpus = Corpus(sim.model("automatic"), documents, outputs=[Answer])
    result = await corpus.run(lambda session: session.map(questions(3)))
    assert {(issue.document, issue.code) for issue in result.issues} == {
        ("big", "context_overflow"),
        ("bigger", "context_overflow"),
    }
    assert all("tokens per min" in issue.message for issue in result.issues)
    assert len(sim.requests) == 8


@pytest.mark.parametrize(
    "fault", [Status(413), Status(400, "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000")]
)
async def test_a_pack_that_is_too_large_is_halved(sim, fault):
    sim.faults = lambda request: fault if request.tail.count("question ") > 3 else None
    long = [Query(f"question {number} {LONG[:2000]}", Answer) for number in range(8)]
    assert (await build(sim.model(), documents=LONG, outputs=[Answer], pack=8).map(long).run()).complete


def test_expired_credentials_stop_the_run():
    def respond(call):
        if call.question != "question 1":
            raise ModelHTTPError(403, "bedrock", {"Error": {"Code": "ExpiredTokenException"}})

    result = Script(respond).session().map(questions(100)).run_sync()
    assert (result.answers["q100"].failure.code, result.usage.requests) == ("expired_credentials", 9)


async def test_a_prompt_that_the_server_cuts_in_silence_is_not_believed_nor_replayed(sim, tmp_path):
    sim.cuts_prompt_to = 2048
    session = build(sim.model("automatic", name="llama3"), documents=LONG, outputs=[Answer], store=tmp_path / "db")
    result = await session.map(questions(5)).run()
    assert ([failure.code for failure in result.failures], len(sim.requests)) == (["context_overflow"] * 5, 1)
    assert "read only 2,048 tokens" in result.failures[4].message
    sim.cuts_prompt_to = None
    assert (await session.map(questions(5)).run()).usage.requests == 5


async def test_a_prompt_of_mostly_spaces_and_rules_is_not_taken_for_a_cut_one(sim):
    sim.bytes_per_token = None
    table = "Fee" + " " * 200 + "500\n"
    assert (await build(sim.model(), documents=table * 2000, outputs=[Answer]).map(questions(1)).run()).complete


async def test_a_model_that_reasons_has_room_for_it_by_default(sim):
    sim.reasoning_tokens = 6000
    result = await Checklist(["When is the rent due?"]).run(sim.model(name="claude-sonnet-5-6"), [document("a")])
    assert result.complete and result.usage.output_tokens > 6000


async def test_a_larger_max_tokens_pays_only_for_the_reply_that_was_cut_off(sim, tmp_path):
    sim.respond = lambda request: request.reply(request.answer(), output_tokens=900 if "n 7" in request.tail else 9)
    results = []
    for limit in (500, 1000):
        options = {"store": tmp_path / "db", "model_settings": {"max_tokens": limit}}
        results.append(await build(sim.model(), documents=LONG, outputs=[Answer], **options).map(questions(9)).run())
    assert [(result.complete, result.usage.requests) for result in results] == [(False, 9), (True, 1)]


async def test_a_document_is_split_by_its_models_own_token_count(sim):
    sim.bytes_per_token, sim.window = 2.5, 20_000
    options = {"oversize": "split", "policy": Policy(context_limit=20_000)}
    session = build(sim.model(name="claude-sonnet-5-6"), documents=LONG * 2, outputs=[Answer], **options)
    assert (await session.map(questions(1)).run()).complete


async def test_the_estimate_learns_from_the_reported_usage(sim):
    sim.bytes_per_token = 2
    plan = build(sim.model("automatic"), documents=LONG, outputs=[Answer]).map(questions(3))
    result = await plan.run()
    assert plan.estimate().input_tokens == pytest.approx(result.usage.input_tokens, rel=0.02)


async def test_long_replies_that_are_lost_count_at_their_upper_bound_and_the_doubt_is_stated(sim):
    sim.faults = lambda request: Drop(midway=True) if request.number % 3 == 2 else None
    sim.respond = lambda request: request.reply(request.answer(), output_tokens=4000 if request.number % 3 == 2 else 20)
    options = {"policy": Policy(retry_backoff=0, budget=Budget(max_cost=1)), "model_settings": {"max_tokens": 4000}}
    result = await build(sim.model(), documents=LONG, outputs=[Answer], **options).map(questions(300)).run()
    assert sim.bill.cost <= 1 + max(record.cost for record in sim.requests)
    assert result.usage.lost_replies == sum(isinstance(record.fault, Drop) for record in sim.requests) > 0
    assert f"leaves out {result.usage.lost_replies} lost calls" in Overview.of(result).bill


@pytest.mark.parametrize(("price", "omit_usage", "why"), [(Price(3, 15), False, "cache reads"), (None, True, "usage")])
async def test_the_output_says_when_the_cost_is_an_upper_bound(sim, price, omit_usage, why):
    sim.omit_usage = omit_usage
    session = build(sim.model("automatic"), documents=LONG, outputs=[Answer], policy=Policy(price=price))
    bill = Overview.of(await session.map(questions(3)).run()).bill
    assert "upper bound" in bill and why in bill


@in_virtual_time
async def test_nothing_is_sent_while_the_disk_is_full():
    shelf, script = Shelf(), Script(taking(1))
    shelf.before_put = lambda key: fail(key) if now() > 3 else None
    result = await review(script, store=shelf)
    assert len(script.calls) - sum(key.startswith("reply") for key in shelf) <= 8
    assert "could not be kept" in result.failures["d9"].message


@pytest.mark.parametrize("step", ["before_put", "before_get"])
@in_virtual_time
async def test_a_store_that_fails_for_a_while_is_waited_for_and_gets_every_reply(step):
    shelf, script = Shelf(), Script(taking(1))
    setattr(shelf, step, lambda key: fail(key) if 5 < now() < 65 else None)
    assert (await review(script, documents=3, store=shelf)).complete
    assert (await review(script, documents=3, store=shelf)).usage.replayed == len(script.calls) == 3 * 41


async def test_a_deleted_store_stops_the_sending(sim, tmp_path):
    sim.faults = lambda request: (tmp_path / "db").unlink() if request.number == 3 else None
    session = build(sim.model(), documents=LONG, outputs=[Answer], store=tmp_path / "db", policy=Policy(max_wait=0))
    result = await session.map(questions(200)).run()
    assert len(sim.requests) < 20
    assert "has been deleted" in result.answers["q200"].failure.message


async def test_the_log_has_a_line_for_each_retry_and_stop_and_no_text_of_the_document(sim, caplog):
    caplog.set_level(logging.DEBUG, "forkreduce")
    sim.faults = always(Status(500, "Could not process: The secret rent"))
    session = build(sim.model(), documents="The secret rent", outputs=[Answer], policy=Policy(retry_backoff=0))
    await session.fork([Query(f"Rent {n}?", Answer) for n in range(20)])
    lines = [record.getMessage() for record in caplog.records if record.name.startswith("forkreduce")]
    assert [sum(words in line for line in lines) for words in ("tried again", "sends nothing more")] == [20, 1]
    assert any("pause" in line for line in lines) and "secret" not in " ".join(lines)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@in_virtual_time
async def test_a_storm_over_200_documents_gives_the_calm_table_and_pays_twice_only_for_lost_replies(seed):
    dice, paid, lost, shelf = random.Random(seed), Counter(), Counter(), Shelf()
    overloads = [(start, start + dice.uniform(5, 60)) for start in range(20, 2000, 150)]

    def calm(call):
        return {"text": f"{name_in(call)} {call.question}"}

    def stormy(call):
        if any(start < now() < end for start, end in overloads):
            raise http(529)
        if dice.random() < 0.05:
            raise http(429, dice.choice([None, 2]))
        paid[name_in(call), call.question] += 1
        if dice.random() < 0.01:
            lost[name_in(call), call.question] += 1
            raise ConnectionError("cut")
        return calm(call)

    shelf.before_put = lambda key: fail(key) if 100 < now() < 160 else None
    result = await review(Script(taking(1, stormy)), documents=200, count=10, store=shelf)
    assert result.records() == (await review(Script(calm), documents=200, count=10)).records()
    assert (set((paid - lost).values()), result.usage.lost_replies) == ({1}, lost.total())


def test_a_reply_that_fills_the_window_is_an_overflow():
    details = {"finish_reason": "model_context_window_exceeded"}
    script = Script(lambda call: ModelResponse([TextPart("{")], finish_reason="length", provider_details=details))
    assert [failure.code for failure in script.session().map(questions(1)).run_sync().failures] == ["context_overflow"]

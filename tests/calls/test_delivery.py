"""Flex and batch delivery, against the simulator."""

import asyncio
import json

import pytest

from forkreduce import (
    Block,
    Budget,
    CitationCheck,
    CitationRepair,
    Corpus,
    Document,
    ForkReduceError,
    Policy,
    Price,
    Query,
    build,
)
from forkreduce.checklist import Checklist, Question
from forkreduce.stores import MemoryStore
from simulator import Drop, Prices, Status
from tests.support import Answer, Claim, Claims

QUICK = Policy(retry_backoff=0.01)
BOTH = pytest.mark.parametrize("cache", ["markers", "breakpoints"])


def blocks(name="lease", extra=""):
    text = "the tenant of the {} keeps room {} clean and pays for its heating on the first day of each month{}. "
    return [Block(block_id=f"b{n}", text=text.format(name, n, extra) * 3) for n in range(150)]


def questions(count):
    return [Query(f"Who heats room {n}?", Answer) for n in range(count)]


def session_on(sim, cache="markers", delivery="batch", documents=None, **options):
    model = sim.model(cache)
    sim.prices = Prices.listed(model.model_name)
    sim.bytes_per_token = 3.4 if cache == "markers" else 4  # As the estimate assumes.
    options = {"policy": QUICK, "store": MemoryStore(), **options}
    return build(model, documents=documents or blocks(), outputs=[Answer, Claim, Claims], delivery=delivery, **options)


def sizes(sim):
    return [batch.size for batch in sim.batches]


def cost_of(results):
    assert [result.failure for result in results] == [None] * len(results)
    return float(sum(result.usage.cost for result in results))


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def killed(work, when):
    task = asyncio.ensure_future(work)
    await until(when)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


@pytest.mark.parametrize(
    ("cache", "delivery", "advice"),
    [
        ("markers", "flex", "Use batch or live"),
        ("automatic", "flex", "Use live"),
        ("automatic", "batch", "openai-responses:gpt-4.1"),
        ("markers", "overnight", "delivery must be"),
    ],
)
def test_a_delivery_that_the_route_lacks_is_refused(sim, cache, delivery, advice):
    with pytest.raises(ForkReduceError, match=advice):
        session_on(sim, cache, delivery)


async def test_flex_is_half_price_and_waits_out_refusals(sim):
    live = cost_of(await session_on(sim, "breakpoints", "live").fork(questions(5)))
    sim.reset()
    sim.flex_refusals = [429, 503] * 3
    session = session_on(sim, "breakpoints", "flex")
    assert (session.policy.timeout, session.policy.max_wait) == (1200, 3600)
    estimate = session.map(questions(5)).estimate(answer_tokens=30).cost
    assert cost_of(await session.fork(questions(5))) == pytest.approx(sim.bill.cost) == pytest.approx(live / 2)
    assert estimate == pytest.approx(sim.bill.cost, rel=0.15)


@pytest.mark.parametrize("price", [None, Price(5, 30, 0.5, 6.25)])
async def test_flex_that_is_not_served_is_told_and_counted_in_full(sim, caplog, price):
    sim.sells_flex = False
    results = await session_on(sim, "breakpoints", "flex", policy=Policy(price=price)).fork(questions(2))
    assert cost_of(results) == pytest.approx(sim.bill.cost)
    assert caplog.text.count("full price") == 1


@BOTH
async def test_a_batch_is_primed_sent_in_waves_deleted_and_replayed_live(sim, cache):
    store = MemoryStore()
    sim.respond = lambda request: request.reply({"text": request.tail.splitlines()[0]})
    session = session_on(sim, cache, store=store)
    estimate = session.map(questions(20)).estimate(answer_tokens=10).cost
    results = await session.fork(questions(20))
    assert [result.output.text for result in results] == [query.tail for query in questions(20)]
    assert sizes(sim) == [1, 4, 12, 3]
    assert [bool(request.usage.cache_read_tokens) for request in sim.requests] == [False] + [True] * 19
    assert bool(sim.bill.long_write_tokens) == (cache == "markers")
    assert cost_of(results) == pytest.approx(sim.bill.cost)
    assert estimate == pytest.approx(sim.bill.cost, rel=0.15)
    assert not sim.files
    assert cache != "markers" or all(batch.is_deleted for batch in sim.batches)
    assert all(result.replayed for result in await session_on(sim, cache, "live", store=store).fork(questions(20)))


@pytest.mark.parametrize(("cache", "count"), [("markers", 1), ("markers", 2), ("breakpoints", 1)])
async def test_no_cache_is_written_that_would_not_repay(sim, cache, count):
    session = session_on(sim, cache)
    estimate = session.map(questions(count)).estimate(answer_tokens=30).cost
    assert cost_of(await session.fork(questions(count))) == pytest.approx(sim.bill.cost)
    assert (sizes(sim), sim.bill.cache_write_tokens) == ([count], 0)
    assert estimate == pytest.approx(sim.bill.cost, rel=0.15)


async def test_batches_that_miss_the_cache_go_live(sim, caplog):
    sim.batch_hit_rate = 0
    results = await session_on(sim, policy=Policy(concurrency=3)).fork(questions(30))
    assert cost_of(results) == pytest.approx(sim.bill.cost)
    live = [request for request in sim.requests if not request.batch]
    assert (sizes(sim), len(live)) == ([1, 4], 25)
    assert sum(bool(request.usage.cache_write_tokens) for request in live) == 1
    assert sim.peak_in_flight <= 3
    assert "go live" in caplog.text


@pytest.mark.parametrize("store", [MemoryStore(), None])
async def test_documents_share_batches(sim, caplog, store):
    documents = [Document(doc_id=name, blocks=blocks(name)) for name in ("flat", "shop", "barn", "mill", "yard")]
    sim.respond = lambda request: request.reply({"text": request.blocks[-2].text.split("tenant of the ")[1][:4]})
    corpus = Corpus(sim.model(), documents, outputs=[Answer], delivery="batch", store=store)
    result = await corpus.run(lambda session: session.map(questions(4)))
    assert sizes(sim) == [5, 15]
    for name, document in result.documents.items():
        assert {answer.output.text for answer in document.result.answers.values()} == {name}
    assert ("There is no store" in caplog.text) == (store is None)


@BOTH
async def test_a_killed_run_picks_its_batch_up(sim, cache, tmp_path):
    sim.holds_batches = True
    await killed(session_on(sim, cache, store=tmp_path / "calls.db").fork(questions(5)), lambda: sim.batches)
    sim.holds_batches = False
    results = await session_on(sim, cache, store=tmp_path / "calls.db").fork(questions(5))
    assert (sizes(sim), sim.files) == ([1, 4], {})
    assert cost_of(results) == pytest.approx(sim.bill.cost)


@pytest.mark.parametrize("batches", [1, 2, 3])
async def test_a_killed_run_picks_up_packs_of_uneven_size(sim, batches):
    store = MemoryStore()

    def is_due():
        sim.holds_batches = len(sim.batches) >= batches
        return sim.holds_batches

    await killed(session_on(sim, store=store, pack=5).fork(questions(41)), is_due)
    sim.holds_batches = False
    cost_of(await session_on(sim, store=store, pack=5).fork(questions(41)))
    assert sum(sizes(sim)) == 9


@pytest.mark.parametrize(
    ("cache", "delivery", "pack", "requests"),
    [("markers", "live", 1, 11), ("breakpoints", "flex", 1, 11), ("markers", "live", 5, 3)],
)
async def test_a_live_run_collects_the_batches_of_a_killed_run(sim, cache, delivery, pack, requests):
    options = {"store": MemoryStore(), "pack": pack, "warmup": pack == 1}
    sim.holds_batches = True
    await killed(session_on(sim, cache, **options).fork(questions(11)), lambda: sim.batches)
    sim.holds_batches = False
    results = await session_on(sim, cache, delivery, **options).fork(questions(11))
    assert (sim.bill.requests, len(sim.batches), sim.files) == (requests, 1, {})
    assert cost_of(results) == pytest.approx(sim.bill.cost)


async def test_a_live_run_sends_what_a_waiting_batch_did_not_run(sim):
    store = MemoryStore()
    sim.holds_batches = True
    sim.faults = lambda request: Drop() if request.tier == "batch" else None
    await killed(session_on(sim, store=store, warmup=False).fork(questions(4)), lambda: sim.batches)
    sim.holds_batches = False
    cost_of(await session_on(sim, delivery="live", store=store).fork(questions(4)))
    live = [request for request in sim.requests if not request.batch]
    assert (sizes(sim), sim.batches[0].is_deleted) == ([4], True)
    assert [bool(request.usage.cache_read_tokens) for request in live] == [False, True, True, True]


async def test_a_stop_does_not_wait_for_a_batch(sim):
    sim.holds_batches = True
    stream = session_on(sim).map(questions(2)).stream()

    async def stop():
        await until(lambda: sim.batches)
        stream.stop(wait=True)

    stopping = asyncio.ensure_future(stop())
    events = [event async for event in stream]
    await stopping
    assert {failure.code for failure in events[-1].result.failures} == {"cancelled"}


@BOTH
@pytest.mark.parametrize("fault", [Drop(midway=True), Drop(), Status(500), Status(429)])
async def test_a_batch_is_made_once_whatever_becomes_of_the_create_call(sim, cache, fault):
    await session_on(sim, cache, documents=blocks("shop")).ask(questions(1)[0])
    sim.batches[0].is_deleted = False  # Someone else's batch of the same size.
    sim.create_faults = [fault]
    cost_of(await session_on(sim, cache).fork(questions(1)))
    assert (sizes(sim), sim.files, sim.batches[0].is_deleted) == ([1, 1], {}, False)


async def test_a_refused_key_stops_the_run(sim):
    sim.create_faults = [Status(401)]
    results = await session_on(sim).fork(questions(5))
    assert ({result.failure.code for result in results}, sim.batches) == ({"http_401"}, [])


@BOTH
async def test_only_errored_and_expired_requests_are_sent_again(sim, cache):
    faults = {0: Drop(), 1: Status(500), 2: Status(400)}
    sim.faults = lambda request: faults.get(request.number)
    sim.respond = lambda request: request.reply({"text": "one\u2028two"})
    results = await session_on(sim, cache, documents=blocks(extra="\u2028\x85"), warmup=False).fork(questions(5))
    assert [result.failure.code for result in results if result.failure] == ["http_400"]
    assert [result.output.text for result in results if result.output] == ["one\u2028two"] * 4
    assert (sum(sizes(sim)), sim.bill.requests, sim.files) == (7, 4, {})


async def test_a_full_queue_gets_smaller_batches(sim):
    sim.batch_queue_tokens = 45_000
    cost_of(await session_on(sim, "breakpoints", warmup=False).fork(questions(8)))
    assert (sim.bill.requests, sim.batches[0].is_over_limit, sim.files) == (8, True, {})
    sim.batch_queue_tokens = 100
    assert (await session_on(sim, "breakpoints").ask(questions(1)[0])).failure.code == "batch_queue_full"


async def test_a_budget_holds_when_every_request_pays_for_a_write(sim):
    sim.batch_hit_rate = 0
    policy = Policy(budget=Budget(max_cost=0.1))
    results = await session_on(sim, policy=policy, model_settings={"max_tokens": 200}).fork(questions(30))
    assert results[-1].failure.code == "budget_exceeded"
    assert 0.1 <= sim.bill.cost < 0.1 + sim.requests[-1].cost


async def test_a_repair_leaves_out_documents_that_are_not_cached(sim):
    quote = "The deposit is held in a separate account until the lease has ended."
    documents = [*blocks(), Block(block_id="deposit", text=quote)]

    def respond(request):
        is_repair = len(request.tails) > 1 and quote in json.dumps(request.body["messages"][0])
        return request.reply({"block_id": "deposit", "quote": quote if is_repair else quote.replace("held", "kept")})

    sim.respond, store = respond, MemoryStore()
    for delivery in ("batch", "batch", "live"):
        plan = session_on(sim, delivery=delivery, documents=documents, store=store).map([Query("Deposit?", Claim)])
        result = await plan.check(CitationCheck(), repair=CitationRepair()).run()
        assert (result.complete, result.answers["q1"].output.quote) == (True, quote)
    answer, repair = sim.requests
    assert [tool["name"] for tool in repair.body["tools"]] == ["Claim"]
    assert repair.usage.input_tokens < answer.usage.input_tokens / 10


async def test_a_sweep_finds_the_same_items_in_batches(sim):
    query = Query("List who pays for the heating.", Claims, sweep="items")
    live = await session_on(sim, delivery="live").ask(query)
    sim.reset()
    batched = await session_on(sim).ask(query)
    assert batched.output.items == live.output.items != []
    assert all(request.batch for request in sim.requests)


def test_the_estimate_of_one_batch_on_a_long_contract_is_near_the_bill(sim, shared_data):
    checklist, model = Checklist.load(shared_data / "cuad/questions.json"), sim.model()
    sim.prices = Prices.listed(model.model_name)
    contract = shared_data / "cuad/10-zogenix-distributor.txt"
    (_, estimate), *_ = checklist.estimate(model, contract, delivery="batch", pack="all")
    asyncio.run(checklist.run(model, contract, delivery="batch", pack="all"))
    assert estimate.cost == pytest.approx(sim.bill.cost, rel=0.15)


@pytest.mark.parametrize("options", [{}, {"pack": 3}, {"policy": Policy(context_limit=14_000)}])
async def test_a_review_gives_the_same_answers_in_batches(sim, options):
    asked = [Question(f"Who pays for the heating of room {n}?") for n in range(4)]
    checklist, documents = Checklist(asked), [Document(doc_id="lease", blocks=blocks())]
    live = await checklist.run(sim.model(), documents, **options)
    sim.reset()
    batched = await checklist.run(sim.model(), documents, delivery="batch", store=MemoryStore(), **options)
    assert batched.records() == live.records()
    assert all(request.batch for request in sim.requests)
    assert float(batched.usage.cost) == pytest.approx(sim.bill.cost)

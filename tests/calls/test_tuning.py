"""`concurrency="auto"`, `warmup="auto"` and packs that fit the reply limit."""

import asyncio
import re

import pytest
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.usage import RequestUsage

from forkreduce import Budget, CacheMissWarning, ForkReduceError, Policy, build
from forkreduce.checklist import Checklist
from simulator import Simulator
from tests.support import Answer, Script, questions
from tests.virtual_time import in_virtual_time

CONTRACT = "\n\n".join(f"Clause {number}. The supplier delivers lot {number} in May. " * 8 for number in range(80))
CHECKLIST = Checklist([f"Is there a clause on xyzzy{number}?" for number in range(41)])
ABSENT = {"found": False, "citations": [], "answer": None}


def not_found(request):
    if ids := re.findall(r"^id: (.*)$", request.tail, re.MULTILINE):
        return request.reply({"answers": [{"id": name, "output": ABSENT} for name in ids]})
    return request.reply(ABSENT)


def caching(reads):
    """A model that takes a second, and says for each call by number whether it read the cache. None says nothing."""

    async def respond(call):
        is_read = reads(len(script.calls))
        script.widths.append(script.in_flight)
        await asyncio.sleep(1)
        figures = {} if is_read is None else {"cache_read_tokens": 8900 * is_read}
        usage = RequestUsage(input_tokens=9000, output_tokens=10, **figures)
        return ModelResponse([ToolCallPart("Answer", {"text": "yes"})], usage=usage)

    script = Script(respond)
    script.widths = []
    return script


async def ask(script, count, policy):
    return await script.session(documents=CONTRACT, policy=policy, warmup="auto").fork(questions(count))


async def review(sim, tmp_path, model=None, **options):
    (tmp_path / "contract.txt").write_text(CONTRACT)
    result = await CHECKLIST.run(model or sim.model("markers"), tmp_path / "contract.txt", **options)
    assert result.complete
    return result


def writes(sim):
    return sum(request.usage.cache_write_tokens > 0 for request in sim.requests if request.usage)


@pytest.mark.parametrize(
    ("concurrency", "is_read", "peak"), [("auto", True, 64), ("auto", None, 8), (12, True, 12), (20, None, 20)]
)
@in_virtual_time
async def test_only_auto_widens_and_only_while_the_cache_hits(concurrency, is_read, peak):
    script = caching(lambda _: is_read)
    await ask(script, 300, Policy(concurrency))
    assert script.peak == peak


@in_virtual_time
async def test_misses_narrow_it_again():
    script = caching(lambda number: 1 < number < 150)
    await ask(script, 400, Policy("auto"))
    assert script.peak == 64
    assert max(script.widths[-100:]) == 8


@in_virtual_time
async def test_a_budget_holds_at_any_width():
    script = caching(lambda _: True)
    await ask(script, 300, Policy("auto", budget=Budget(max_requests=100)))
    assert len(script.calls) == 100


async def test_the_review_has_every_question_in_flight_after_one_trial(tmp_path):
    all_here = asyncio.Event()

    async def hold_the_rest(request):
        if request.number == 40:
            all_here.set()
        if request.number > 1:
            await all_here.wait()
        return not_found(request)

    with Simulator(respond=hold_the_rest) as sim:
        await review(sim, tmp_path)
    assert sim.peak_in_flight >= 39
    assert (len(sim.requests), writes(sim)) == (41, 1)


async def test_a_late_cache_costs_a_few_writes(tmp_path):
    with Simulator(respond=not_found, cache_delay=0.5) as sim:
        await review(sim, tmp_path)
    assert writes(sim) <= 4


async def test_a_gateway_that_drops_the_marker_stays_at_eight(tmp_path):
    def drop_markers(request):
        request.blocks = [block._replace(ttl=None) for block in request.blocks]

    with Simulator(respond=not_found, faults=drop_markers, time_scale=0.02) as sim, pytest.warns(CacheMissWarning):
        await review(sim, tmp_path)
    assert writes(sim) == 0
    assert sim.peak_in_flight <= 8


async def test_an_unlisted_model_on_a_server_stays_at_eight_although_it_hits(tmp_path):
    with Simulator(respond=not_found, time_scale=0.1) as sim:
        model = sim.model("automatic", name="my-own")
        await review(sim, tmp_path, model, policy=Policy("auto", context_limit=100_000))
    assert sim.bill.cache_hit_rate > 0.8
    assert sim.peak_in_flight <= 8


async def test_a_provider_that_takes_fewer_calls_is_paid_once_for_each(tmp_path):
    with Simulator(respond=not_found, time_scale=0.1, max_in_flight=12) as sim:
        await review(sim, tmp_path)
    assert (sim.bill.requests, writes(sim)) == (41, 1)


@pytest.mark.parametrize("cache", ["markers", "automatic", "breakpoints"])
async def test_pack_all_asks_41_questions_in_one_call(tmp_path, cache):
    with Simulator(respond=not_found) as sim:
        await review(sim, tmp_path, sim.model(cache), pack="all")
    assert len(sim.requests) == 1


@pytest.mark.parametrize(("pack", "limit", "calls"), [("all", 4096, 4), (30, 4096, 4), (6, None, 7), ("all", 100, 21)])
async def test_packs_are_even_and_fit_the_reply_limit(tmp_path, pack, limit, calls):
    with Simulator(respond=not_found) as sim:
        await review(sim, tmp_path, pack=pack, model_settings={"max_tokens": limit} if limit else {})
    sizes = [max(1, request.tail.count("\nid: ")) for request in sim.requests]
    assert len(sizes) == calls
    assert max(sizes) - min(sizes) <= 1


def test_a_policy_that_is_given_is_kept():
    model = Script().model
    assert Checklist.options(model)["policy"].concurrency == "auto"
    assert Checklist.options(model, policy=Policy())["policy"].concurrency == 8


def test_other_words_are_refused():
    with pytest.raises(ForkReduceError, match="concurrency"):
        Policy("wide")
    with pytest.raises(ForkReduceError, match="pack"):
        build(Script().model, documents=CONTRACT, outputs=[Answer], pack="most")

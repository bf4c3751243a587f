import asyncio
import json
import subprocess
import sys
import tracemalloc
from pathlib import Path
from urllib.request import urlopen

import pytest
from pydantic_ai import Agent, CachePoint, NativeOutput, PromptedOutput, direct, exceptions
from pydantic_ai.messages import ModelRequest, PartStartEvent, UserPromptPart
from pydantic_ai.models import ModelRequestParameters

from forkreduce.calls.prefix import closed
from forkreduce.types.documents import END_MARKER
from forkreduce.types.outputs import Citation
from forkreduce.types.schemas import OutputSchema
from simulator import CACHES, Drop, Hang, Prices, Reply, Simulator, Status, Storm, Timing, Usage, model_at

RENT = "The monthly rent is 500 euro."
CITED = Citation(quote=RENT, block_id="rent")
TOOLS = ModelRequestParameters(
    output_mode="tool", output_tools=[OutputSchema.of(Citation).tool()], allow_text_output=False
)

every_cache = pytest.mark.parametrize("cache", CACHES)
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def documents(tokens=10_000):
    return f"[block rent]\n{RENT}\n[block rest]\n{'Nothing to see. ' * (tokens // 4)}\n{END_MARKER}"


def opening(tail="What is the rent?", text=None, marked=True):
    text = text or documents()
    return [ModelRequest([UserPromptPart([text, CachePoint()] if marked else text), UserPromptPart(tail)])]


async def send(model, messages=None, stream=False, parameters=TOOLS, **settings):
    options = {
        "model_settings": {"max_tokens": 500, "max_retries": 0, **settings},
        "model_request_parameters": parameters,
    }
    if not stream:
        return await direct.model_request(model, messages or opening(), **options)
    async with direct.model_request_stream(model, messages or opening(), **options) as events:
        async for _ in events:
            pass
    return events.get()


async def fan_out(sim, model, marked=True, text=None, **settings):
    """The usage of two different questions in turn."""
    for tail in ("What is the rent?", "Who pays?"):
        await send(model, opening(tail, text, marked), **settings)
    return [record.usage for record in sim.requests[-2:]]


def raw_post(sim, path, body):
    try:
        return urlopen(sim.url + path, json.dumps(body).encode()).status
    except OSError as error:
        return error.status


@pytest.fixture
def sim():
    with Simulator(strict=True) as simulator:
        yield simulator


@every_cache
@streamed_or_not
async def test_the_bill_equals_what_the_sdk_reports_at_list_prices(sim, cache, stream):
    model = sim.model(cache)
    sim.prices = Prices.listed(model.model_name)
    replies = [await send(model, opening(f"Rent {n}?"), stream, cache={"messages": False}) for n in range(3)]
    assert [Citation(**reply.tool_calls[0].args_as_dict()) for reply in replies] == [CITED] * 3
    for name in ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"):
        assert getattr(sim.bill, name) == sum(getattr(reply.usage, name) for reply in replies)
    assert sim.bill.cost == pytest.approx(float(sum(reply.cost().total_price for reply in replies)))
    assert sim.bill.cache_hit_rate == pytest.approx(2 / 3, abs=0.02)
    assert (sim.bill.cache_write_tokens > 0) == (cache != "automatic")


def test_default_prices_and_timing():
    usage = Usage(input_tokens=30_000, cache_read_tokens=10_000, cache_write_tokens=10_000, output_tokens=120)
    assert Prices().cost(usage) == pytest.approx(0.03 + 0.003 + 0.0375 + 0.0018)
    assert (Timing().to_first_token(usage), Timing().to_decode(usage)) == (2.4, 2)


@every_cache
@pytest.mark.parametrize("output", [Citation, NativeOutput(Citation), PromptedOutput(Citation), str])
async def test_serves_an_agent_streamed_or_not(sim, cache, output):
    agent, prompt = Agent(sim.model(cache), output_type=output), [documents(), "What is the rent?"]
    expected = RENT if output is str else CITED
    assert (await agent.run(prompt)).output == expected
    async with agent.run_stream(prompt) as stream:
        assert await stream.get_output() == expected


async def test_claude_caches_nothing_without_a_marker(sim):
    _, second = await fan_out(sim, sim.model("markers"), marked=False)
    assert second.uncached_tokens == second.input_tokens


@pytest.mark.parametrize(("cache", "settings"), [("breakpoints", {}), ("markers", {"anthropic_cache": True})])
async def test_a_marker_after_the_tail_bills_every_call_as_a_write(sim, cache, settings):
    _, second = await fan_out(sim, sim.model(cache), marked=False, **settings)
    assert second.cache_write_tokens == second.input_tokens


async def test_breakpoints_write_the_tail_too_unless_explicit(sim):
    _, second = await fan_out(sim, sim.model("breakpoints"))
    assert second.cache_read_tokens > 10_000 and second.cache_write_tokens > 0
    _, second = await fan_out(sim, sim.model("breakpoints"), openai_prompt_cache_options={"mode": "explicit"})
    assert second.cache_read_tokens > 10_000 and second.cache_write_tokens == 0


async def test_the_automatic_cache_matches_inside_one_string(sim):
    model = sim.model("automatic")
    for tail in ("Rent?", "Who pays?"):
        await send(model, [ModelRequest([UserPromptPart(f"{documents()}\n\n{tail}")])])
    last = sim.requests[-1]
    assert last.usage.cache_read_tokens % 128 == 0 and last.usage.uncached_tokens < 256
    assert last.tail == "Who pays?"


@every_cache
async def test_a_short_prefix_is_not_cached(sim, cache):
    _, second = await fan_out(sim, sim.model(cache), text=documents(800))
    assert second.uncached_tokens == second.input_tokens


@pytest.mark.parametrize(("cache", "ttl"), [("markers", 300), ("automatic", 300), ("breakpoints", 1800)])
async def test_an_entry_expires_unless_a_read_renews_it(sim, cache, ttl):
    model = sim.model(cache)
    for n, wait in enumerate([0, ttl - 60, ttl - 60, ttl + 1]):
        sim.advance(wait)
        await send(model, opening(f"Rent {n}?"))
    assert [record.usage.cache_read_tokens > 0 for record in sim.requests] == [False, True, True, False]


@pytest.mark.parametrize(
    ("cache", "change"),
    [
        *[(cache, {"parameters": ModelRequestParameters()}) for cache in CACHES],
        ("markers", {"extra_body": {"tool_choice": {"type": "auto"}}}),
        ("breakpoints", {"openai_prompt_cache_key": "other"}),
    ],
)
async def test_what_changes_the_prefix_misses(sim, cache, change):
    model = sim.model(cache)
    await send(model)
    await send(model, **change)
    assert sim.bill.cache_read_tokens == 0


@every_cache
async def test_an_entry_is_readable_only_once_its_response_begins(sim, cache):
    both_arrived = asyncio.Barrier(2)

    async def respond(request):
        if request.number < 2:
            await both_arrived.wait()
        return Reply("Some text.", output_tokens=400 if request.stream else 0)

    sim.respond, model = respond, sim.model(cache)
    await asyncio.gather(send(model), send(model))
    assert (sim.bill.cache_read_tokens, sim.peak_in_flight) == (0, 2)

    sim.time_scale, sim.timing, text = 0.01, Timing(decode_rate=0.01), documents(5000)[1:]
    async with direct.model_request_stream(model, opening(text=text)) as events:
        assert isinstance(await anext(aiter(events)), PartStartEvent)
        await send(model, opening(text=text), parameters=ModelRequestParameters())
        assert sim.requests[2].ended is None and sim.requests[3].usage.cache_read_tokens > 4800


@every_cache
async def test_a_branch_continues_only_with_a_result_for_each_call(sim, cache):
    model, feedback = sim.model(cache), ModelRequest([UserPromptPart("Check your last reply.")])
    first = await send(model)
    second = await send(model, [*opening(), *closed(first), feedback])
    assert second.tool_calls[0].args == first.tool_calls[0].args
    assert second.usage.cache_read_tokens > 9800
    body = sim.requests[-1].body
    key = "input" if cache == "breakpoints" else "messages"
    body[key] = body[key][:-2]
    path = {"markers": "/v1/messages", "automatic": "/v1/chat/completions", "breakpoints": "/v1/responses"}[cache]
    assert raw_post(sim, path, body) == 400
    assert "tool result" in sim.requests[-1].fault.body


@pytest.mark.parametrize(("model", "status"), [("claude-sonnet-5-6", 400), ("claude-sonnet-4-6", 200)])
def test_some_models_refuse_forced_tool_use(sim, model, status):
    tools = {"tools": [{"name": "A", "input_schema": {"type": "object"}}], "tool_choice": {"type": "any"}}
    body = {"model": model, "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}], **tools}
    assert raw_post(sim, "/v1/messages", body) == status


def test_a_malformed_request_gets_a_400(sim):
    assert raw_post(sim, "/v1/messages", {"model": "claude-sonnet-4-6"}) == 400


async def test_a_strict_compatible_server_refuses_cache_parameters(sim):
    local = sim.model("automatic", name="local-model")
    with pytest.raises(exceptions.ModelRequestRejectedError, match="prompt_cache_key"):
        await send(local, openai_prompt_cache_key="key")
    await send(sim.model("automatic"), openai_prompt_cache_key="key")
    sim.strict = False
    await send(local, openai_prompt_cache_key="key")
    assert [record.status for record in sim.requests] == [400, 200, 200]


@every_cache
async def test_overflow_is_worded_as_the_provider_words_it(sim, cache):
    sim.window = 8000
    with pytest.raises(exceptions.ModelContextWindowExceededError, match="8000"):
        await send(sim.model(cache))
    assert sim.bill.requests == 0


@every_cache
@streamed_or_not
async def test_a_reply_is_cut_at_max_tokens(sim, cache, stream):
    reply = await send(sim.model(cache), stream=stream, max_tokens=5)
    assert (reply.finish_reason, reply.usage.output_tokens) == ("length", 5)
    assert RENT not in reply.tool_calls[0].args_as_json_str()


@every_cache
@streamed_or_not
@pytest.mark.parametrize("finish", ["refusal", "content_filter"])
async def test_a_reply_can_be_a_refusal(sim, cache, stream, finish):
    sim.respond = lambda request: Reply("I cannot help.", finish=finish)
    assert (await send(sim.model(cache), stream=stream)).finish_reason == "content_filter"


@every_cache
@streamed_or_not
@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (Status(429), exceptions.ModelRateLimitError),
        (Status(401), exceptions.ModelAuthenticationError),
        (Status(500), exceptions.ModelServerError),
        (Hang(), exceptions.ModelTimeoutError),
        (Drop(), exceptions.ModelConnectionError),
        (Drop(midway=True), exceptions.ModelConnectionError),
    ],
)
async def test_faults_arrive_as_typed_errors(sim, cache, stream, fault, error):
    sim.faults = lambda request: fault
    with pytest.raises(error):
        await send(sim.model(cache), stream=stream, timeout=0.2 if fault == Hang() else 60)
    assert sim.bill.requests == (fault == Drop(midway=True))


async def test_a_fault_can_carry_headers_and_a_code(sim):
    faults = [Status(429, headers={"retry-after": "15"}), Status(429, code="insufficient_quota")]
    sim.faults, model = lambda request: faults[request.number], sim.model("automatic")
    with pytest.raises(exceptions.ModelRateLimitError) as caught:
        await send(model)
    assert caught.value.retry_after == 15
    with pytest.raises(exceptions.ModelQuotaExceededError):
        await send(model)


async def test_calls_beyond_the_limit_are_throttled_and_a_client_that_leaves_frees_its_place(sim):
    sim.max_in_flight, sim.faults, model = 2, lambda request: Hang(), sim.model()
    calls = [asyncio.create_task(send(model)) for _ in range(3)]
    done, hanging = await asyncio.wait(calls, return_when=asyncio.FIRST_COMPLETED)
    assert isinstance(done.pop().exception(), exceptions.ModelRateLimitError)
    for call in hanging:
        call.cancel()
    while sim.in_flight:
        await asyncio.sleep(0.01)
    assert ([record.status for record in sim.requests], sim.peak_in_flight) == ([None, None, 429], 2)


async def test_a_storm_does_not_depend_on_the_order_of_arrival(sim):
    model, fates = sim.model("automatic"), []
    for order in (range(30), range(29, -1, -1)):
        sim.reset()
        sim.faults = Storm(seed=1, rate=0.5, faults=[Status(500), Status(503)])
        await asyncio.gather(*(send(model, opening(f"Rent {n}?")) for n in order), return_exceptions=True)
        fates.append({record.tail: record.status for record in sim.requests})
    assert fates[0] == fates[1] and set(fates[0].values()) == {200, 500, 503}


@every_cache
@streamed_or_not
async def test_usage_can_be_left_out_and_is_still_billed(sim, cache, stream):
    sim.omit_usage = True
    assert (await send(sim.model(cache), stream=stream)).usage.input_tokens == 0
    assert sim.bill.input_tokens > 10_000


async def test_respond_can_edit_the_default_answer(sim):
    sim.respond = lambda request: request.reply({**request.answer(), "quote": "invented"}, output_tokens=115)
    reply = await send(sim.model())
    assert reply.tool_calls[0].args == {"quote": "invented", "block_id": "rent"}
    assert sim.bill.output_tokens == 115


def test_a_broken_hook_is_raised_at_the_end():
    with (
        pytest.raises(ZeroDivisionError),
        Simulator(respond=lambda request: 1 / 0) as sim,
        pytest.raises(exceptions.ModelServerError),
    ):
        asyncio.run(send(sim.model()))


def test_the_cache_outlives_the_callers_event_loop(sim):
    for _ in range(2):
        asyncio.run(send(sim.model()))
    assert sim.bill.cache_read_tokens > 10_000


@pytest.mark.slow
def test_the_log_does_not_hold_the_documents(sim):
    def post(n):
        content = f"{documents(100_000)}\nRent {n}?"
        raw_post(sim, "/v1/chat/completions", {"model": "gpt-4.1", "messages": [{"role": "user", "content": content}]})

    post(0)
    tracemalloc.start()
    for n in range(100):
        post(n)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 100 * 400_000 / 10
    assert sim.requests[-1].body["messages"][0]["content"].endswith("Rent 99?")


@pytest.mark.slow
async def test_serves_from_another_process():
    command = [sys.executable, "-m", "simulator"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[1]) as server:
        try:
            url = server.stdout.readline().strip()
            reply = await send(model_at(url))
            assert json.load(urlopen(f"{url}/bill"))["cost"] == pytest.approx(float(reply.cost().total_price))
            assert json.load(urlopen(f"{url}/reset", b""))["received"] == 0
        finally:
            server.terminate()

"""Provider faults over HTTP, through the real SDKs."""

import asyncio
import logging
import socket

import pytest
from aiohttp import web
from pydantic_ai.models.fallback import FallbackModel

from forkreduce import Block, Policy, Query, build
from simulator import CACHES, Drop, Hang, Reply, Status, Storm, Timing, model_at
from tests.support import LEASE, Answer, Summary, questions
from tests.virtual_time import other_tasks, skip_ahead

every_api = pytest.mark.parametrize("cache", CACHES)
LONG_LEASE = [*LEASE, Block(block_id="rest", text="Nothing else is agreed. " * 400)]
BRIEF = {"max_tokens": 500}


def session_on(model, *, warmup=True, documents=LEASE, settings=None, **policy):
    policy = Policy(**{"retry_backoff": 0.001, **policy})
    return build(
        model, documents=documents, outputs=[Answer, Summary], policy=policy, warmup=warmup, model_settings=settings
    )


def always(value):
    return lambda request: value


def at_first(value):
    return lambda request: value if request.number == 0 else None


def held_until(condition):
    """The simulator answers the warm-up at once, and the other calls when the condition holds."""

    async def respond(request):
        while request.number and not condition():
            await asyncio.sleep(0.005)
        return request.reply(request.answer())

    return respond


async def ask(sim, cache="automatic", **options):
    return await session_on(sim.model(cache), **options).ask(Query("What is the rent?", Answer))


@every_api
async def test_a_retry_hint_is_obeyed_and_uses_no_retry(sim, cache):
    sim.faults = at_first(Status(429, headers={"retry-after-ms": "150"}))
    result = await ask(sim, cache, retries=0)
    assert (result.status, result.attempts) == ("ok", 2)
    assert sim.requests[1].started - sim.requests[0].started >= 0.15


@every_api
async def test_a_hint_beyond_max_wait_stops_the_run(sim, cache):
    sim.faults = lambda request: Status(429, headers={"retry-after": "3600"}) if request.number >= 5 else None
    result = await session_on(sim.model(cache), concurrency=2).map(questions(50)).run()
    assert len(sim.requests) <= 7
    assert len(result.failures) == 45
    assert "asks to wait over 300 s" in result.answers["q50"].failure.message


@pytest.mark.slow
@every_api
async def test_a_provider_that_admits_four_calls_loses_no_question(sim, cache):
    sim.max_in_flight, sim.respond = 4, held_until(lambda: any(record.fault for record in sim.requests))
    result = await session_on(sim.model(cache), concurrency=32, retry_backoff=0.02).map(questions(100)).run()
    assert result.complete
    assert sim.peak_in_flight == 4
    assert result.usage.requests == len(sim.requests) > 100


@every_api
@pytest.mark.parametrize("text", ["Too many tokens, please wait.", "Too many tokens for the maximum context length."])
async def test_too_many_tokens_in_a_429_is_a_throttle(sim, cache, text):
    sim.faults = always(Status(429, text))
    failure = (await ask(sim, cache, retries=0)).failure
    assert (failure.kind, failure.code, failure.retryable, failure.attempts) == ("transport", "http_429", True, 1)


FATAL = [
    *((cache, Status(401, "Invalid key.")) for cache in CACHES),
    *((cache, Status(404, "No such model.")) for cache in CACHES),
    ("automatic", Status(429, "You exceeded your current quota.", code="insufficient_quota")),
    ("breakpoints", Status(429, "You exceeded your current quota.", code="insufficient_quota")),
    ("markers", Status(402, "Billing problem.", code="billing_error")),
    ("markers", Status(400, "Your credit balance is too low to access the Anthropic API.")),
]


@pytest.mark.parametrize(("cache", "fault"), FATAL)
async def test_a_fault_that_hits_every_query_costs_one_request(sim, cache, fault):
    sim.faults = always(fault)
    result = await session_on(sim.model(cache)).map(questions(500)).reduce(output=Summary).run()
    assert len(sim.requests) == result.usage.requests == 1
    assert [failure.attempts for failure in result.failures] == [1] + [0] * 499
    assert {(failure.kind, failure.code) for failure in result.failures} == {("permanent", f"http_{fault.status}")}
    assert all(fault.body in failure.message for failure in result.failures)


async def test_without_warmup_a_bad_key_costs_the_requests_in_flight(sim):
    sim.faults = always(Status(401))
    result = await session_on(sim.model(), warmup=False).map(questions(500)).run()
    assert len(sim.requests) == result.usage.requests == 8
    assert len(result.failures) == 500


async def test_a_session_works_again_once_the_fault_is_mended(sim):
    sim.faults = at_first(Status(401))
    plan = session_on(sim.model()).map(questions(5))
    assert [(await plan.run()).complete for _ in range(2)] == [False, True]


@every_api
async def test_a_prefix_that_is_too_long_costs_one_request(sim, cache):
    sim.window = 1000
    result = await session_on(sim.model(cache), documents=LONG_LEASE).map(questions(500)).run()
    assert len(sim.requests) == 1
    assert [(f.code, f.attempts) for f in result.failures] == [("context_overflow", 1)] + [
        ("context_overflow", 0)
    ] * 499


@every_api
async def test_one_question_that_is_too_long_fails_alone(sim, cache):
    sim.window = 1000
    result = await session_on(sim.model(cache)).map([Query("Why? " * 2000, Answer, "long"), *questions(3)]).run()
    assert [(failure.query_id, failure.code) for failure in result.failures] == [("long", "context_overflow")]


@pytest.mark.slow
@pytest.mark.parametrize("fault", [Status(503), Drop(), Status(400, "Unknown parameter: 'seed'.")], ids=str)
@pytest.mark.parametrize("warmup", [True, False])
async def test_the_same_fault_on_everything_stops_the_run(sim, fault, warmup):
    sim.faults = always(fault)
    result = (
        await session_on(sim.model("automatic"), warmup=warmup, retry_backoff=0.02, max_wait=2)
        .map(questions(500))
        .run()
    )
    assert len(result.failures) == 500
    assert result.usage.requests == len(sim.requests) < 100
    assert "so the run stopped" in result.answers["q500"].failure.message


@every_api
@pytest.mark.parametrize("status", [408, 409, 425, 429, 500, 503, 529])
async def test_the_sdk_adds_no_retries_of_its_own(sim, cache, status):
    sim.faults = always(Status(status))
    result = await ask(sim, cache, retries=2, max_wait=2)
    assert len(sim.requests) == result.attempts == 3
    assert (result.failure.kind, result.failure.code) == ("transport", f"http_{status}")
    assert result.failure.detail["status_code"] == status


@every_api
@pytest.mark.parametrize("status", [400, 422])
async def test_a_refused_request_is_not_sent_again_and_fails_alone(sim, cache, status):
    sim.faults = at_first(Status(status))
    result = await session_on(sim.model(cache)).map(questions(4)).run()
    assert [(f.kind, f.code, f.attempts) for f in result.failures] == [("permanent", f"http_{status}", 1)]


@every_api
@pytest.mark.parametrize("warmup", [True, "first_token"])
@pytest.mark.parametrize("fault", [Hang(), Drop(), Drop(midway=True)], ids=str)
async def test_a_warmup_that_hangs_or_breaks_is_retried(sim, cache, warmup, fault):
    loop = asyncio.get_running_loop()

    def fail_first(request):
        if request.number == 0 and fault == Hang():
            skip_ahead(loop, Policy.timeout)
        return at_first(fault)(request)

    sim.faults = fail_first
    result = await session_on(sim.model(cache), warmup=warmup).map(questions(3)).run()
    assert result.complete
    assert result.answers["q1"].attempts == 2
    assert result.usage.requests == len(sim.requests) == 4


@every_api
async def test_a_long_timeout_is_not_cut_short_by_the_sdk(sim, cache):
    model, limits = sim.model(cache), []

    async def note(request):
        limits.append(request.extensions["timeout"]["read"])

    model.client._client.event_hooks["request"].append(note)
    assert (await session_on(model, timeout=1800).map(questions(1)).run()).complete
    assert limits == [1800]


async def test_a_server_that_is_not_there_is_a_transport_failure():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        model = model_at(f"http://127.0.0.1:{unused.getsockname()[1]}", "automatic")
        failure = (await session_on(model).ask(Query("Rent?", Answer))).failure
    assert (failure.kind, failure.code, failure.attempts) == ("transport", "transport", 3)


async def test_a_fallback_model_takes_over(sim):
    sim.faults = lambda request: Status(529) if request.api == "messages" else None
    result = await session_on(FallbackModel(sim.model(), sim.model("automatic"))).map(questions(3)).run()
    assert result.complete


@every_api
@pytest.mark.parametrize("warmup", [True, "first_token"])
@pytest.mark.parametrize("finish", ["length", "refusal", "content_filter"])
async def test_an_unfinished_reply_has_its_own_code_and_is_billed_once(sim, cache, warmup, finish):
    valid_json = finish == "length"
    sim.respond = lambda request: (
        request.reply({"text": "a"}, finish=finish) if valid_json else Reply("No.", finish=finish)
    )
    result = await ask(sim, cache, warmup=warmup)
    # The Messages API has one stop reason for a refusal and a filter.
    code = "truncated" if valid_json else "refusal" if cache == "markers" else finish
    assert (result.failure.code, result.output, len(sim.requests)) == (code, None, 1)
    assert result.usage.input_tokens == sim.bill.input_tokens


BAD_REPLIES = {
    "had 0 calls": lambda request: Reply("The rent is 900 euro."),
    "had 2 calls": lambda request: Reply(calls=request.reply({"text": "a"}).calls + request.reply({"text": "b"}).calls),
    "text: Field required": lambda request: request.reply({"other": 1}),
}


@every_api
@pytest.mark.parametrize("fault", BAD_REPLIES)
async def test_a_bad_reply_is_retried_with_feedback(sim, cache, fault):
    sim.respond = BAD_REPLIES[fault]
    result = await ask(sim, cache)
    assert (result.failure.kind, result.attempts) == ("validation", 3)
    assert fault in result.failure.message
    assert fault in sim.requests[1].tail
    assert result.usage.input_tokens == sim.bill.input_tokens

    sim.reset()
    sim.respond = lambda request: request.reply({"text": "a"}) if request.number else BAD_REPLIES[fault](request)
    assert (await ask(sim, cache)).output == Answer(text="a")


OVERFLOWS = {
    "openai": "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.",
    "openai, newer": "Input tokens exceed the configured limit of 8192 tokens. Your messages resulted in 9000 tokens.",
    "anthropic": "prompt is too long: 9000 tokens > 8192 maximum",
    "gemini": "The input token count (9000) exceeds the maximum number of tokens allowed (8192).",
    "vllm": "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens (8500 in the "
    "messages, 500 in the completion).",
    "vllm, newer": "This model's maximum context length is 8,192 tokens. However, your request has 9,000 input tokens.",
    "sglang": "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
    "llama.cpp": {
        "error": {
            "code": 400,
            "message": "the request exceeds the available context size, try increasing it",
            "type": "exceed_context_size_error",
            "n_prompt_tokens": 9000,
            "n_ctx": 8192,
        }
    },
}


@pytest.mark.parametrize("provider", OVERFLOWS)
async def test_an_overflow_is_known_by_each_providers_wording(sim, provider):
    body = OVERFLOWS[provider]
    sim.faults = always(Status(400, body))
    failure = (await ask(sim)).failure
    assert (failure.kind, failure.code, failure.attempts) == ("permanent", "context_overflow", 1)
    assert failure.detail == {"where": "provider", "status_code": 400, "reported_tokens": 9000, "limit": 8192}
    assert "reported 9000 tokens exceeds context limit 8192" in failure.message
    assert (body if isinstance(body, str) else body["error"]["message"])[-30:] in failure.message


@every_api
@pytest.mark.parametrize("status", [400, 401, 500])
async def test_a_key_that_the_provider_echoes_reaches_no_failure_or_log(sim, cache, status, caplog):
    model = sim.model(cache)
    model.client.api_key = "0123456789abcdef"
    keys = ["0123456789abcdef", "gateway-pass-1234", "sk-proj-abc***wxyz", "me:hunter2"]
    sim.faults = always(Status(status, "Bad key {}, header {}, like {}, at https://{}@gateway.test".format(*keys)))
    with caplog.at_level(logging.DEBUG, "forkreduce"):
        result = await session_on(model, settings={"extra_headers": {"x-gateway": keys[1]}}).map(questions(2)).run()
    shown = f"{result.failures} {result.results} {caplog.text}"
    assert "Bad key [key]" in shown
    assert not [key for key in keys if key in shown]


@every_api
async def test_first_token_warmup_streams_only_the_first_call_and_the_rest_read_its_cache(sim, cache):
    sim.time_scale, sim.timing = 1, Timing(latency=0.05, prefill_rate=1e6, decode_rate=500)
    sim.respond = lambda request: request.reply({"text": "a"}, output_tokens=1 if request.number else 100)
    session = session_on(sim.model(cache), documents=LONG_LEASE, warmup="first_token", settings=BRIEF)
    result = await session.map(questions(5)).run()
    first, *rest = sim.requests
    assert result.complete
    assert [record.stream for record in sim.requests] == [True, False, False, False, False]
    assert all(first.first_token < record.started for record in rest)
    assert all(record.usage.cache_read_tokens for record in rest)
    assert result.usage.input_tokens == sim.bill.input_tokens


async def test_first_token_warmup_waits_for_the_whole_reply_where_the_cache_is_written_last(sim):
    model = sim.model("automatic", name="deepseek-chat")
    assert (await session_on(model, warmup="first_token").map(questions(3)).run()).complete
    assert not any(record.stream for record in sim.requests)


async def test_first_token_warmup_falls_back_on_a_server_that_refuses_to_stream(sim):
    sim.faults = lambda request: Status(400, "Unsupported value: 'stream'.") if request.stream else None
    result = await session_on(sim.model("automatic"), warmup="first_token").map(questions(3)).run()
    assert result.complete
    assert result.usage.requests == len(sim.requests) == 4


@pytest.mark.parametrize(
    ("cache", "options"),
    [
        *((cache, {"warmup": "first_token"}) for cache in CACHES),
        ("markers", {}),
        ("markers", {"settings": {"max_tokens": 64_000}}),
    ],
)
async def test_a_stream_that_ends_early_without_an_error_is_not_taken_for_a_reply(sim, cache, options, monkeypatch):
    write_eof = web.StreamResponse.write_eof
    monkeypatch.setattr(web.StreamResponse, "write_eof", lambda response, data=b"": write_eof(response))
    result = await ask(sim, cache, retries=0, **options)
    assert (result.failure.kind, result.failure.retryable) == ("transport", True)
    assert "ended before the reply did" in result.failure.message


@every_api
@pytest.mark.slow
async def test_a_thousand_queries_through_a_storm(sim, cache):
    faults = [Status(429, headers={"retry-after-ms": "10"}), Status(500), Status(503), Status(529), Drop()]
    sim.faults = Storm(seed=1, rate=0.2, faults=faults)
    result = await session_on(sim.model(cache), concurrency=32, settings=BRIEF).map(questions(1000)).run()
    assert len(result.answers) == 1000
    assert all(answer.output or answer.failure.message for answer in result.answers.values())
    assert {failure.kind for failure in result.failures} <= {"transport"}
    assert len(result.failures) < 20
    assert result.usage.requests == len(sim.requests) > 1150
    assert not other_tasks()

"""The request that each provider's real SDK sends to a server on this machine, and how its reply is priced."""

import asyncio
import json
import os
import sys
import threading
import warnings
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.usage import RequestUsage

from forkreduce import Budget, CacheMissWarning, ForkReduceError, Policy, Price, Query, build
from forkreduce.cli.models import model_for
from tests.support import Answer, Script, questions
from tests.virtual_time import in_virtual_time, now

CONTRACT = "The supplier delivers each lot within thirty days. " * 800
ANSWER = {"text": "Thirty days."}
BEDROCK = "bedrock:us.anthropic.claude-sonnet-4-6"
KEYS = [
    "ANTHROPIC_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "DEEPSEEK_API_KEY",
    "GOOGLE_API_KEY",
    "OLLAMA_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "TOGETHER_API_KEY",
    "VLLM_API_KEY",
]


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """Each key is made from its variable's name, and no SDK can find real credentials."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "OPENAI_", "ANTHROPIC_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    for name in [*KEYS, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]:
        monkeypatch.setenv(name, f"dummy-{name}")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)


@dataclass
class Received:
    path: str
    headers: str
    body: dict

    @property
    def keys(self):
        return [name for name in KEYS if f"dummy-{name}" in self.headers + self.path]


class Handler(BaseHTTPRequestHandler):
    """Answers in the dialect that the path asks for, with 10,000 tokens in and none out."""

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.received.append(Received(self.path, str(self.headers), body))
        reply = self.reply_to(body) | server.fields if server.status == 200 else {"message": "Not now."}
        data = json.dumps(reply).encode()
        self.send_response(server.status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def reply_to(self, body):
        if "generateContent" in self.path:
            content = {"role": "model", "parts": [{"functionCall": {"name": "Answer", "args": ANSWER}}]}
            usage = {"promptTokenCount": 10_000, "totalTokenCount": 10_000, **self.server.usage}
            return {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}
        if "/converse" in self.path:
            content = [{"toolUse": {"toolUseId": "1", "name": "Answer", "input": ANSWER}}]
            usage = {"inputTokens": 10_000, "outputTokens": 0, "totalTokens": 10_000, **self.server.usage}
            message = {"role": "assistant", "content": content}
            return {"output": {"message": message}, "stopReason": "tool_use", "usage": usage}
        call = {"name": "Answer", "arguments": json.dumps(ANSWER)}
        common = {"id": "1", "model": body["model"]}
        if "/messages" in self.path:
            content = [{"type": "tool_use", "id": "1", "name": "Answer", "input": ANSWER}]
            usage = {"input_tokens": 10_000, "output_tokens": 0, **self.server.usage}
            message = {"type": "message", "role": "assistant", "content": content, "stop_reason": "tool_use"}
            return common | message | {"usage": usage}
        if "/responses" in self.path:
            usage = {"input_tokens": 10_000, "output_tokens": 0, "total_tokens": 10_000, **self.server.usage}
            output = [{"type": "function_call", "call_id": "1", **call}]
            return common | {"created_at": 1_800_000_000, "status": "completed", "output": output, "usage": usage}
        message = {"role": "assistant", "content": json.dumps(ANSWER)}
        if body.get("tools"):
            message = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": call}]}
        choice = {"index": 0, "message": message, "finish_reason": "stop", "native_finish_reason": "stop"}
        usage = {"prompt_tokens": 10_000, "completion_tokens": 0, "total_tokens": 10_000, **self.server.usage}
        reply = {"object": "chat.completion", "created": 1_800_000_000, "provider": "any", "choices": [choice]}
        return common | reply | {"usage": usage}

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.received, http.status, http.usage, http.fields = [], 200, {}, {}
        http.url = f"http://127.0.0.1:{http.server_port}"
        thread = threading.Thread(target=http.serve_forever, args=[0.01])
        thread.start()
        yield http
        http.shutdown()
        thread.join()


def session_on(server, name, path="/v1", policy=None, **settings):
    model = model_for(name, server.url + path)
    options = {"policy": policy, "model_settings": {"max_tokens": 500, **settings}}
    return build(model, documents=CONTRACT, instructions="Read.", outputs=[Answer], **options)


async def cost_of_one(session):
    result = await session.ask(Query("When?", Answer))
    assert result.output == Answer(**ANSWER), result.failure
    return None if result.usage.cost is None else pytest.approx(float(result.usage.cost))


async def request_of(server, *arguments, **settings):
    await cost_of_one(session_on(server, *arguments, **settings))
    return server.received[-1]


def estimate_of(session):
    return session.map(questions(10)).estimate()


ROUTES = [
    ("anthropic:claude-sonnet-4-6", "", "/v1/messages", "ANTHROPIC_API_KEY", 0.03),
    ("openai:gpt-4.1", "/v1", "/v1/chat/completions", "OPENAI_API_KEY", 0.02),
    ("openai-responses:gpt-5.6-sol", "/v1", "/v1/responses", "OPENAI_API_KEY", 0.05),
    ("azure:gpt-5.6-sol", "/openai/v1", "/openai/v1/chat/completions", "AZURE_OPENAI_API_KEY", 0.05),
    ("azure-responses:gpt-5.6-sol", "/openai/v1", "/openai/v1/responses", "AZURE_OPENAI_API_KEY", 0.05),
    ("google:gemini-4-argon", "", "/v1beta/models/gemini-4-argon:generateContent", "GOOGLE_API_KEY", 0.04),
    ("google-cloud:gemini-4-argon", "", "/models/gemini-4-argon:generateContent", "GOOGLE_API_KEY", 0.04),
    (BEDROCK, "", "/model/us.anthropic.claude-sonnet-4-6/converse", None, 0.033),
    ("openrouter:openai/gpt-5.6-sol", "/v1", "/v1/chat/completions", "OPENROUTER_API_KEY", 0.05),
    ("ollama:llama3:8b", "/v1", "/v1/chat/completions", "OLLAMA_API_KEY", None),
    ("vllm:Qwen/Qwen3-8B", "/v1", "/v1/chat/completions", "VLLM_API_KEY", None),
    ("together:our/model", "/v1", "/v1/chat/completions", "TOGETHER_API_KEY", None),
]


@pytest.mark.parametrize(("name", "base", "path", "key", "cost"), ROUTES, ids=[route[0] for route in ROUTES])
async def test_each_route_answers_at_a_base_url_with_its_own_key_and_price(server, name, base, path, key, cost):
    assert await cost_of_one(session_on(server, name, base)) == cost
    (request,) = server.received
    assert path in request.path
    assert request.keys == ([key] if key else [])


@pytest.mark.parametrize("prefix", ["azure", "deepseek", "ollama", "openrouter", "vllm", "together", "litellm"])
async def test_a_provider_without_a_key_is_not_sent_anothers(server, monkeypatch, prefix):
    for name in set(KEYS) - {"OPENAI_API_KEY"}:
        monkeypatch.delenv(name)
    assert (await request_of(server, f"{prefix}:our/model")).keys == []


@pytest.mark.parametrize("name", ["local", "local:8b", "llama3:8b", "mistral:7b", "mistral:latest", "hf.co/a/b:Q4"])
async def test_a_servers_own_name_is_sent_whole(server, name):
    request = await request_of(server, name)
    assert (request.body["model"], request.keys) == (name, ["OPENAI_API_KEY"])
    assert [message["role"] for message in request.body["messages"]] == ["system", "user"]


@pytest.mark.parametrize("name", [*(route[0] for route in ROUTES), "deepseek:deepseek-v4-flash"])
def test_an_estimate_needs_no_key_address_or_region(monkeypatch, name):
    for variable in [*KEYS, "AWS_DEFAULT_REGION"]:
        monkeypatch.delenv(variable)
    session = build(model_for(name, None, will_call=False), documents=CONTRACT, outputs=[Answer])
    assert estimate_of(session).calls == 10


def test_a_provider_that_refuses_its_arguments_is_a_bad_model(server):
    with pytest.raises(ForkReduceError, match="OPENAI_API_VERSION"):
        model_for("azure:gpt-4.1", server.url)


async def test_deepseek_gets_no_forced_tool_and_its_hits_are_priced(server):
    session = session_on(server, "deepseek:deepseek-v4-flash")
    server.usage = {"prompt_cache_hit_tokens": 9_900, "prompt_cache_miss_tokens": 100}
    result = await session.ask(Query("When?", Answer))
    (request,) = server.received
    assert (request.body["tool_choice"], request.body["max_tokens"]) == ("auto", 500)
    assert request.keys == ["DEEPSEEK_API_KEY"]
    assert 0 < result.usage.cost < 10_000 * 0.15e-6 / 5


async def test_ollama_gets_the_limit_under_the_name_that_it_reads(server):
    body = (await request_of(server, "ollama:llama3:8b")).body
    assert (body["model"], body["max_tokens"]) == ("llama3:8b", 500)
    assert [message["role"] for message in body["messages"]] == ["system", "user"]


async def test_gpt_on_azures_chat_api_is_marked_and_gets_no_tools(server):
    body = (await request_of(server, "azure:gpt-5.6-sol", "/openai/v1")).body
    assert "tools" not in body
    assert body["prompt_cache_options"]["mode"] == "explicit"
    assert "prompt_cache_breakpoint" in body["messages"][1]["content"][0]


async def test_gpt_on_azures_responses_api_gets_tools_and_is_not_stored(server):
    body = (await request_of(server, "azure-responses:gpt-5.6-sol", "/openai/v1")).body
    assert (len(body["tools"]), body["store"]) == (1, False)
    assert "prompt_cache_breakpoint" in json.dumps(body["input"])


@pytest.mark.parametrize("name", ["openai/gpt-5.6-sol", "anthropic/claude-sonnet-4.6"])
async def test_openrouter_gets_a_marker_after_the_documents(server, name):
    *_, documents, tail = (await request_of(server, f"openrouter:{name}")).body["messages"]
    assert documents["content"][-1]["cache_control"]["type"] == "ephemeral"
    assert "cache_control" not in json.dumps(tail)
    assert estimate_of(session_on(server, f"openrouter:{name}")).cache_hit_tokens


async def test_with_the_cache_off_gpt_is_told_to_write_nothing(server):
    session = session_on(server, "openai-responses:gpt-5.6-sol", cache=False)
    await cost_of_one(session)
    body = server.received[0].body
    assert body["prompt_cache_options"]["mode"] == "explicit"
    assert "prompt_cache_breakpoint" not in json.dumps(body)
    assert estimate_of(session).cost == pytest.approx(estimate_of(session).cost_without_cache)


@pytest.mark.parametrize(
    ("name", "path", "settings"),
    [
        ("azure:gpt-5.6-sol", "", {}),
        ("azure:our-deployment", "/openai/v1", {}),
        ("openrouter:openai/gpt-5.6-sol", "/v1", {"cache": False}),
    ],
)
async def test_where_gpt_cannot_be_marked_the_estimate_counts_each_write(server, monkeypatch, name, path, settings):
    monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    session = session_on(server, name, path, Policy(price=Price(4, 0, 0.4, 5)), **settings)
    await cost_of_one(session)
    estimate = estimate_of(session)
    assert "cache" not in json.dumps(server.received[0].body)
    assert estimate.cost == pytest.approx(1.25 * estimate.cost_without_cache)
    assert "every call pays for a cache write" in str(estimate)


def test_claude_behind_openais_api_is_not_estimated_as_cached(server):
    estimate = estimate_of(session_on(server, "claude-sonnet-4-6", policy=Policy(price=Price(3, 15, 0.3, 3.75))))
    assert (estimate.cache_hit_tokens, estimate.cost) == (0, pytest.approx(estimate.cost_without_cache))


@pytest.mark.parametrize(
    ("name", "path", "tier", "factor"),
    [
        ("openai-responses:gpt-4.1", "/v1", "priority", 1.75),
        ("openai-responses:gpt-5.6-sol", "/v1", "flex", 0.5),
        ("openai-responses:gpt-6.2-sol", "/v1", "flex", 0.5),
        ("azure:gpt-5.6-sol", "/openai/v1", "priority", 2),
        ("google:gemini-4-argon", "", "flex", 0.5),
        ("google-cloud:gemini-4-argon", "", "priority", 1.8),
        (BEDROCK, "", "priority", 2),
        ("anthropic:claude-sonnet-4-6", "", "priority", 1),
    ],
)
async def test_the_estimate_and_the_usage_follow_the_tier(server, name, path, tier, factor):
    standard, tiered = session_on(server, name, path), session_on(server, name, path, service_tier=tier)
    assert estimate_of(tiered).cost == pytest.approx(factor * estimate_of(standard).cost)
    assert await cost_of_one(tiered) == factor * (await cost_of_one(standard)).expected
    request = server.received[0]
    assert (tier in json.dumps(request.body) + request.headers) == (not name.startswith("anthropic"))


async def test_a_priority_request_that_is_served_as_standard_is_priced_so(server):
    server.fields = {"service_tier": "default"}
    assert await cost_of_one(session_on(server, "openai-responses:gpt-5.6-sol", service_tier="priority")) == 0.05


@pytest.mark.parametrize(
    ("settings", "dollars"),
    [({}, 0.625), ({"service_tier": "flex"}, 0.625), ({"service_tier": "priority"}, 1.25), ({"cache": "12h"}, 1.25)],
)
def test_the_upper_bound_follows_the_tier_and_the_lifetime(server, settings, dollars):
    pricer = session_on(server, "openai-responses:gpt-5.6-sol", **settings).model_caller.transport.pricer
    assert pricer.at_most(100_000, 0) == pytest.approx(dollars)


async def test_a_cap_holds_on_the_priority_tier(server):
    policy = Policy(budget=Budget(max_cost=1))
    await session_on(server, "openai:gpt-5.6-sol", policy=policy, service_tier="priority").fork(questions(30))
    assert 8 <= len(server.received) <= 11  # At ten cents each.


@pytest.mark.parametrize(("cache", "sent", "cost"), [("12h", "12h", 0.125), ("1h", "30m", 0.0625)])
async def test_a_write_is_priced_by_the_lifetime_that_openai_is_sent(server, cache, sent, cost):
    server.usage = {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 10_000}}
    assert await cost_of_one(session_on(server, "openai-responses:gpt-5.6-sol", cache=cache)) == cost
    assert server.received[0].body["prompt_cache_options"]["ttl"] == sent


@pytest.mark.parametrize(("cache", "cost"), [(True, 0.04125), ("1h", 0.066)])
async def test_bedrock_gets_a_marker_and_its_write_is_priced(server, cache, cost):
    server.usage = {"inputTokens": 0, "cacheWriteInputTokens": 10_000}
    assert await cost_of_one(session_on(server, BEDROCK, "", cache=cache)) == cost
    content = server.received[0].body["messages"][0]["content"]
    assert [next(iter(block)) for block in content] == ["text", "cachePoint", "text"]


@pytest.mark.parametrize("status", [429, 500])
async def test_boto_does_not_retry_behind_us(server, status):
    server.status = status
    assert (await session_on(server, BEDROCK, "").run_once(Query("When?", Answer))).failure
    assert len(server.received) == 1


@pytest.mark.filterwarnings("error:The `timeout` setting")
async def test_boto_waits_as_long_as_we_do_and_only_for_our_requests(server):
    session = session_on(server, BEDROCK, "", Policy(timeout=900))
    client, timeouts = session.model.client, []
    client.meta.events.register(
        "before-send", lambda request, **_: timeouts.append(request.context.get("read_timeout"))
    )
    await cost_of_one(session)
    client.converse(modelId="theirs", messages=[])
    assert timeouts == [901, None]


def test_bedrock_without_its_sdk_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai.providers.bedrock", None)
    with pytest.raises(ImportError, match='"bedrock" extra'):
        build(BEDROCK, documents=CONTRACT, outputs=[Answer])


@pytest.mark.parametrize("prefix", ["google", "google-cloud"])
async def test_gemini_warns_of_misses_although_it_leaves_the_field_out(server, prefix):
    with pytest.warns(CacheMissWarning):
        await session_on(server, f"{prefix}:gemini-4-argon", "").fork(questions(4))
    server.usage = {"cachedContentTokenCount": 9_000}
    with warnings.catch_warnings(action="error", category=CacheMissWarning):
        await session_on(server, f"{prefix}:gemini-4-argon", "").fork(questions(4))


class TimedCache:
    """A scripted provider whose entry is readable so long after a write starts, and lives five minutes from then."""

    def __init__(self, *, readable_after, first_takes=2, others_take=2):
        self.readable_after, self.first_takes, self.others_take = readable_after, first_takes, others_take
        self.starts, self.writes = [], []
        self.script = Script(self.respond)

    async def respond(self, call):
        is_hit = any(self.readable_after <= now() - written < 300 for written in self.writes)
        if not is_hit:
            self.writes.append(now())
        self.starts.append(now())
        await asyncio.sleep(self.others_take if self.starts[1:] else self.first_takes)
        read, written = (9000, 0) if is_hit else (0, 9000)
        usage = RequestUsage(input_tokens=9100, output_tokens=10, cache_read_tokens=read, cache_write_tokens=written)
        return ModelResponse([ToolCallPart("Answer", ANSWER)], usage=usage)

    async def run(self, count=9):
        assert (await self.script.session().map(questions(count)).run()).complete
        return self


@in_virtual_time
async def test_a_cache_that_is_readable_late_costs_one_more_write():
    cache = await TimedCache(readable_after=2.5).run()
    assert (cache.writes, cache.starts) == ([0, 2], [0, 2] + [3] * 7)


@in_virtual_time
async def test_a_hit_ends_the_wait_for_a_late_cache():
    cache = await TimedCache(readable_after=0, others_take=0.25).run()
    assert cache.starts == [0, 2] + [2.25] * 7


@pytest.mark.parametrize(("others_take", "released"), [(5, 406), (400, 460)])
@in_virtual_time
async def test_a_first_call_that_outlives_its_entry_costs_one_more_write(others_take, released):
    cache = await TimedCache(readable_after=1, first_takes=400, others_take=others_take).run()
    assert (cache.writes, cache.starts) == ([0, 400], [0, 400] + [released] * 7)


@in_virtual_time
async def test_a_cache_that_never_hits_delays_the_run_by_a_second():
    cache = await TimedCache(readable_after=10**6).run(17)
    assert (cache.script.peak, now()) == (8, 7)


@in_virtual_time
async def test_a_slow_provider_that_reports_no_cache_figures_is_not_held_back():
    script = Script(lambda call: asyncio.sleep(400))
    await script.session(documents=CONTRACT).fork(questions(9))
    assert (script.peak, now()) == (8, 800)

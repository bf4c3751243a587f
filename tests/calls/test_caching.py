"""What reaches the wire, through the real SDKs."""

import json
import warnings

import httpx2
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from forkreduce import (
    END_MARKER,
    CacheMissWarning,
    CitationCheck,
    CitationRepair,
    ForkReduceError,
    Policy,
    Query,
    build,
    openai_compatible_model,
)
from simulator import CACHES, Reply, Simulator, Status, ToolCall
from tests.support import Answer, Claims, Rows, Script, questions

CONTRACT = [f"Clause {number}. The supplier delivers lot {number} within {number} days. " * 8 for number in range(80)]


@pytest.fixture
def sim():
    with Simulator(strict=True) as simulator:
        yield simulator


def session_on(model, **options):
    options = {"documents": CONTRACT, "outputs": [Answer, Claims, Rows], **options}
    return build(model, instructions="Answer from the contract.", **options)


@pytest.mark.parametrize("cache", CACHES)
async def test_the_review_of_a_real_contract_is_read_from_the_cache(sim, shared_data, cache):
    def reword_some(request):
        answer = request.answer()
        if request.number % 10 == 1 and answer.get("items") and "quote" in answer["items"][0]:
            answer["items"][0]["quote"] += " or so"
        return request.reply(answer)

    sim.respond = reword_some
    asked = json.loads((shared_data / "cuad/questions.json").read_text())
    session = session_on(sim.model(cache), documents=shared_data / "cuad/06-remark-content-license.txt")
    plan = session.map(Query(entry["question"], Claims, entry["id"]) for entry in asked)
    result = await plan.check(CitationCheck(), repair=CitationRepair()).reduce(output=Rows).run()
    assert len(result.answers) == 41
    assert any(report.repair_rounds for report in result.rounds[0].check_reports)
    assert result.failures == []
    assert result.cache_hit_rate == pytest.approx(sim.bill.cache_hit_rate)
    assert result.cache_hit_rate >= 0.93


@pytest.mark.parametrize("mode", ["tools", "prompted"])
@pytest.mark.parametrize("cache", ["markers", "breakpoints"])
async def test_the_prefix_is_written_once_and_no_tail_ever(sim, cache, mode):
    session = session_on(sim.model(cache), output_mode=mode)
    result = await session.map(questions(5)).reduce(output=Rows).run()
    more = await session.ask(Query("And then?", Answer, history=result.answers["q1"].messages))
    first, *rest = (request.usage for request in sim.requests)
    assert more.failure is None
    assert result.usage.cache_write_tokens == first.cache_write_tokens > 8000
    assert {(usage.cache_read_tokens, usage.cache_write_tokens) for usage in rest} == {(first.cache_write_tokens, 0)}


@pytest.mark.parametrize("cache", CACHES)
async def test_only_the_tail_differs_between_calls(sim, cache):
    await session_on(sim.model(cache)).fork([Query("a", Answer), Query("b", Rows)])
    first, second = ({**request.body, "messages": None, "input": None} for request in sim.requests)
    assert first == second


async def test_a_longer_retention_reaches_every_marker(sim):
    await session_on(sim.model("markers"), model_settings={"cache": "1h"}).ask(Query("a", Answer))
    body = sim.requests[0].body
    documents, tail = body["messages"][0]["content"]
    assert documents["text"].endswith(END_MARKER)
    assert documents["cache_control"]["ttl"] == body["system"][-1]["cache_control"]["ttl"] == "1h"
    assert "cache_control" not in tail


@pytest.mark.parametrize(
    ("cache", "name", "api", "mode"),
    [
        ("markers", "claude-sonnet-5-6", "messages", "tools"),
        ("breakpoints", "gpt-6.1-sol", "responses", "tools"),
        ("breakpoints", "gpt-6.1-sol", "chat", "prompted"),
    ],
)
async def test_models_that_refuse_forced_tools_work_by_default(sim, cache, name, api, mode):
    session = session_on(sim.model(cache, name=name, api=api))
    result = await session.map(questions(3)).reduce(output=Rows).run()
    assert (session.output_mode, result.failures) == (mode, [])
    assert result.cache_hit_rate > 0.7


@pytest.mark.parametrize("cache", CACHES)
async def test_native_mode_sends_a_schema_and_no_tools(sim, cache):
    result = await session_on(sim.model(cache), output_mode="native").ask(Query("Which lot?", Answer))
    assert isinstance(result.output, Answer)
    assert not sim.requests[0].body.get("tools")
    assert "json_schema" in json.dumps(sim.requests[0].body)


@pytest.mark.parametrize("cache", ["automatic", "breakpoints"])
async def test_broken_json_in_a_tool_call_can_be_sent_back_with_feedback(sim, cache):
    sim.respond = lambda r: r.reply(r.answer()) if r.number else Reply(calls=[ToolCall("Answer", '{"text": ')])
    result = await session_on(sim.model(cache)).ask(Query("a", Answer))
    assert (result.failure, result.attempts) == (None, 2)


async def test_a_compatible_server_gets_one_user_message_and_nothing_that_it_could_refuse(sim, monkeypatch):
    monkeypatch.delenv("OPENAI_MODEL", raising=False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("FORKREDUCE_MODEL", "local-model")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{sim.url}/v1")
    result = await session_on(openai_compatible_model()).ask(Query("a", Answer))
    body = sim.requests[0].body
    assert result.failure is None
    assert [message["role"] for message in body["messages"]] == ["system", "user"]
    assert set(body) <= {"model", "messages", "tools", "tool_choice", "stream"}


def test_openai_itself_gets_the_responses_api(monkeypatch):
    for name in ("OPENAI_BASE_URL", "OPENAI_MODEL", "FORKREDUCE_MODEL"):
        monkeypatch.delenv(name, raising=False)
    model = openai_compatible_model("gpt-6.1-sol", api_key="unused")
    assert isinstance(model, OpenAIResponsesModel)
    assert model.client.max_retries == 0
    with pytest.raises(ForkReduceError, match="OPENAI_MODEL"):
        openai_compatible_model()


async def test_openai_itself_gets_a_routing_key(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    bodies = []

    def refuse(request):
        bodies.append(json.loads(request.content))
        return httpx2.Response(400, json={})

    offline = httpx2.AsyncClient(transport=httpx2.MockTransport(refuse))
    session = session_on(OpenAIChatModel("gpt-4.1", provider=OpenAIProvider(api_key="unused", http_client=offline)))
    await session.fork(questions(2))
    assert [body["prompt_cache_key"] for body in bodies] == [session.prefix_hash[:32]] * 2


async def test_a_fallback_model_is_cached_too(sim):
    sim.faults = lambda request: Status(503) if request.model == "gpt-4.1" else None
    result = await session_on(FallbackModel(sim.model("automatic"), sim.model("markers"))).map(questions(4)).run()
    assert result.complete
    assert result.cache_hit_rate > 0.7


def test_one_session_works_over_http_in_two_event_loops(sim):
    plan = session_on(sim.model("markers"), policy=Policy(retries=0)).map(questions(4))
    assert [plan.run_sync().complete for _ in range(2)] == [True, True]


async def test_a_cache_that_is_never_read_warns_once(sim):
    sim.faults = lambda request: sim.advance(3600)
    with pytest.warns(CacheMissWarning, match="wrote it again") as caught:
        await session_on(sim.model("markers"), policy=Policy(concurrency=1)).fork(questions(12))
    assert [warning.category for warning in caught].count(CacheMissWarning) == 1


async def test_no_warning_where_the_cache_is_read_unreported_or_turned_off(sim):
    with warnings.catch_warnings(action="error", category=CacheMissWarning):
        hit = await session_on(sim.model("markers")).map(questions(8)).run()
        unreported = await Script().session(documents=CONTRACT).map(questions(8)).run()
        unwanted = await session_on(sim.model("markers"), model_settings={"cache": False}).map(questions(8)).run()
    assert hit.complete and unreported.complete and unwanted.usage.cache_hit_tokens == 0


@pytest.mark.parametrize("include_content", [None, True])
async def test_spans_hold_no_prompt_unless_asked(monkeypatch, include_content):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace._TRACER_PROVIDER", provider)
    instrument = include_content and InstrumentationSettings(include_content=True)
    await Script().session(instrument=instrument).ask(Query("Any pets?", Answer))
    (span,) = exporter.get_finished_spans()
    assert span.attributes["gen_ai.usage.input_tokens"] == 100
    assert [text in str(dict(span.attributes)) for text in ("900 euro", "Any pets?")] == [bool(include_content)] * 2


@pytest.mark.parametrize(("settings", "stored"), [({}, False), ({"openai_store": True}, True)])
async def test_the_responses_api_keeps_no_document_unless_asked(sim, settings, stored):
    sim.respond = lambda request: request.reply(request.answer()) if request.number else Reply("Prose.")
    assert (await session_on(sim.model("breakpoints"), model_settings=settings).map(questions(2)).run()).complete
    assert [request.body["store"] for request in sim.requests] == [stored] * 3


async def test_a_responses_model_behind_a_fallback_keeps_no_document(sim):
    sim.faults = lambda request: Status(529) if request.api == "messages" else None
    await session_on(FallbackModel(sim.model(), sim.model("breakpoints"))).fork(questions(1))
    assert sim.requests[-1].body["store"] is False


async def test_other_servers_are_sent_no_store_field(sim):
    await session_on(sim.model("automatic")).fork(questions(1))
    assert "store" not in sim.requests[0].body

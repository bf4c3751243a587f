"""Replies that the simulator does not make, and Gemini, through the real SDKs."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

from forkreduce import CitationCheck, CitationRepair, Policy, Query, build
from simulator import model_at
from tests.support import LEASE, Answer, Claim, Summary


@asynccontextmanager
async def session_on(api, *bodies):
    """A session whose server gives these bodies in turn, and the requests that it got."""
    requests = []

    async def reply(request):
        requests.append(await request.json())
        return web.json_response(bodies[len(requests) - 1])

    async with RawTestServer(reply) as server:
        url = f"http://127.0.0.1:{server.port}"
        if api == "gemini":
            model = GoogleModel("gemini-3-flash-preview", provider=GoogleProvider(api_key="simulated", base_url=url))
        else:
            model = model_at(url, api)
        options = {"policy": Policy(retry_backoff=0), "model_settings": {"max_tokens": 500}}
        yield build(model, documents=LEASE, instructions="Read.", outputs=[Answer, Claim, Summary], **options), requests


def chat(text, finish):
    call = {"id": "c1", "type": "function", "function": {"name": "Answer", "arguments": f'{{"text": "{text}"}}'}}
    message = {"role": "assistant", "tool_calls": [call]} if text else {"role": "assistant", "content": None}
    choice = {"index": 0, "finish_reason": finish, "message": message}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def claude(*content):
    envelope = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-6"}
    return {**envelope, "content": content, "stop_reason": "end_turn", "usage": {"input_tokens": 9, "output_tokens": 1}}


def responses(*output):
    envelope = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-5.6-sol", "status": "completed"}
    return {**envelope, "output": output, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}


def gemini(name, finish="STOP", **args):
    content = {"role": "model", "parts": [{"functionCall": {"name": name, "args": args}}]}
    usage = {"promptTokenCount": 100, "cachedContentTokenCount": 80, "candidatesTokenCount": 5}
    return {"candidates": [{"content": content, "finishReason": finish}], "usageMetadata": usage}


@pytest.mark.parametrize(
    ("finish", "outcome"),
    [
        ("abort", "whole"),
        ("error", "whole"),
        ("insufficient_system_resource", "whole"),
        ("model_length", "truncated"),
        ("guardrail_intervened", "content_filter"),
        ("eos_token", "first"),
        ("stop_sequence", "first"),
    ],
)
async def test_a_reply_that_a_server_broke_off_in_its_own_words_is_no_answer(finish, outcome):
    async with session_on("automatic", chat("first", finish), chat("whole", "stop")) as (session, _):
        result = await session.ask(Query("Rent?", Answer))
    assert (result.failure.code if result.failure else result.output.text) == outcome


async def test_a_reply_that_gemini_stopped_for_no_named_reason_is_asked_again():
    bodies = gemini("Answer", "OTHER", text="half"), gemini("Answer", text="whole")
    async with session_on("gemini", *bodies) as (session, _):
        assert (await session.ask(Query("Rent?", Answer))).output.text == "whole"


ANSWERED = {
    "automatic": chat("whole", "stop"),
    "markers": claude({"type": "tool_use", "id": "c1", "name": "Answer", "input": {"text": "whole"}}),
    "breakpoints": responses({"type": "function_call", "call_id": "c1", "name": "Answer", "arguments": '{"text": ""}'}),
}


@pytest.mark.parametrize(
    ("api", "silent"),
    [
        ("automatic", chat("", "stop")),
        ("markers", claude({"type": "text", "text": "\n\n"})),
        ("markers", claude({"type": "thinking", "thinking": "Hm.", "signature": "signed"})),
        ("breakpoints", responses({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "signed"})),
    ],
)
async def test_the_retry_of_a_silent_reply_is_a_request_that_providers_take(api, silent):
    async with session_on(api, silent, ANSWERED[api]) as (session, requests):
        assert (await session.ask(Query("Rent?", Answer))).failure is None
    *_, question, turn, feedback = requests[1].get("messages") or requests[1]["input"]
    assert [message.get("role") for message in (question, turn, feedback)] == ["user", "assistant", "user"]
    assert "(no reply)" in str(turn) and "signed" not in str(requests[1])


async def test_an_answer_its_repair_and_the_merge_share_one_prefix_on_gemini():
    claims = [gemini("Claim", quote=quote, block_id="term") for quote in ("six years", "five years")]
    async with session_on("gemini", *claims, gemini("Summary", source_ids=["q1"])) as (session, requests):
        plan = session.map([Query("Term?", Claim)]).check(CitationCheck(), repair=CitationRepair())
        result = await plan.reduce(output=Summary).run()
    assert result.complete and result.usage.cache_hit_tokens == 240 and result.usage.cost > 0
    heads = [{**request, "contents": request["contents"][0]["parts"][0]} for request in requests]
    assert heads == [{**heads[0], "contents": {"text": session.rendered_documents}}] * 3

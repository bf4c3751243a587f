"""Replies as models send them, and Gemini, through the real SDKs."""

import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pydantic import BaseModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

from forkreduce import CitationCheck, CitationRepair, Policy, Query, build, map_reduce
from simulator import Reply, model_at
from simulator.exchange import ToolCall
from tests.support import LEASE, Answer, Claim, Script, Summary, questions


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


DRAFT, FINAL = '{"text": "draft"}', '{"text": "final"}'
ONE_READING = [
    FINAL,
    f"```json\n{DRAFT}\n```\nNo, that is wrong.\n</think>\n\n{FINAL}",
    f"{DRAFT}</think>```json\n{FINAL}\n```",
    f'Perhaps {{"text": "dra</think>{FINAL}',
    f"<think>{DRAFT}</think>{FINAL}",
    f"Here it is, see {{clause}} [1]:\n{FINAL}\nI hope that helps.",
    f'{FINAL}\nOnce more: {{ "text":"final" }}',
    f'<tool_call>{{"name": "Answer", "arguments": {FINAL}}}</tool_call>',
]
NO_SINGLE_READING = [
    f"{DRAFT}\n{FINAL}",
    f"```json\n{DRAFT}\n```\nOr rather:\n```json\n{FINAL}\n```",
    f"```json\n{DRAFT}\n```\n</think>\nI cannot say.",
    f'{DRAFT}\nCorrected: {{"text": "fin',
    f"{DRAFT}\nCorrected: {{text: 'final'}}",
    f'{{"inner": {DRAFT}, oops}}',
    f"[{DRAFT}, {FINAL}]",
    f'{{"name": "Claim", "arguments": {DRAFT}}}',
    '{"text":' * 5000,
]
every_mode = pytest.mark.parametrize("mode", ["tools", "prompted", "native"])
every_api = pytest.mark.parametrize("api", ["automatic", "markers", "breakpoints"])


def replying(sim, reply, output=Answer, api="automatic", **options):
    sim.respond = lambda _: reply
    return build(sim.model(api), documents=LEASE, outputs=[output], policy=Policy(retries=0), **options)


@every_mode
async def test_text_is_accepted_only_where_it_has_one_reading(sim, mode):
    for text in ONE_READING:
        result = await replying(sim, Reply(text), output_mode=mode).ask(Query("Rent?", Answer))
        assert result.output == Answer(text="final"), text
    for text in NO_SINGLE_READING:
        result = await replying(sim, Reply(text), output_mode=mode).ask(Query("Rent?", Answer))
        assert (result.output, result.failure.kind) == (None, "validation"), text


@every_mode
async def test_a_tag_or_a_fence_inside_the_answer_is_part_of_it(sim, mode):
    answer = Answer(text=f"a </think> b ```json {DRAFT}```")
    session = replying(sim, Reply(f"So: {answer.model_dump_json()}"), output_mode=mode)
    assert (await session.ask(Query("Rent?", Answer))).output == answer


async def test_reasoning_that_never_ends_holds_no_answer():
    session = Script(lambda _: f"<think>```json\n{DRAFT}\n```").session(output_mode="prompted")
    assert (await session.ask(Query("Rent?", Answer))).failure.kind == "validation"


class Nested(BaseModel):
    rows: list[Answer] | None = None
    main: Answer | int = 0
    either: list[str] | str = ""


async def test_json_that_prose_only_quotes_is_no_answer(sim):
    session = replying(sim, Reply('I cannot tell. The file says {"debug": true}.'), Nested)
    assert (await session.ask(Query("Rent?", Nested))).failure.kind == "validation"


async def test_a_string_is_decoded_only_where_no_string_may_stand(sim):
    arguments = {"rows": json.dumps([FINAL]), "main": DRAFT, "either": '["a"]'}
    session = replying(sim, Reply(calls=(ToolCall("Nested", json.dumps(arguments)),)), Nested)
    expected = Nested(rows=[Answer(text="final")], main=Answer(text="draft"), either='["a"]')
    assert (await session.ask(Query("Rent?", Nested))).output == expected


async def test_two_different_calls_are_no_answer(sim):
    for other in (ToolCall("Answer", DRAFT), ToolCall("Claim", FINAL)):
        session = replying(sim, Reply(calls=(ToolCall("Answer", FINAL), other)))
        assert "had 2 calls" in (await session.ask(Query("Rent?", Answer))).failure.message


@every_api
@pytest.mark.parametrize(
    "reply", [Reply(ONE_READING[1]), Reply(calls=(ToolCall("Answer", FINAL), ToolCall("Answer", '{"text":"final"}')))]
)
async def test_such_a_reply_can_be_continued(sim, api, reply):
    session = replying(sim, reply, api=api)
    first = await session.ask(Query("Rent?", Answer))
    second = await session.ask(Query("Are you sure?", Answer, history=first.messages))
    assert (first.output, second.output) == (Answer(text="final"),) * 2
    assert [request.status for request in sim.requests] == [200, 200]


@every_api
@pytest.mark.parametrize("shape", ["text", "twice", "list as a string", "output as a string"])
async def test_a_pack_is_accepted_in_the_same_shapes_and_its_answers_can_be_continued(sim, api, shape):
    output = FINAL if shape == "output as a string" else json.loads(FINAL)
    entries = [{"id": name, "output": output} for name in ("q1", "q2")]
    payload = json.dumps({"answers": json.dumps(entries) if shape == "list as a string" else entries})
    calls = (ToolCall("AnswerPack", payload),) * (2 if shape == "twice" else 1)
    reply = Reply(f"{DRAFT}</think>Here: {payload}") if shape == "text" else Reply(calls=calls)
    session = replying(sim, reply, api=api, pack=2, warmup=False)
    result = await session.map(questions(2)).run()
    assert ([answer.output.text for answer in result.answers.values()], len(sim.requests)) == (["final"] * 2, 1)
    sim.respond = lambda _: Reply(FINAL)
    assert (await session.ask(Query("Sure?", Answer, history=result.answers["q1"].messages))).failure is None


async def test_plain_text_leaves_out_the_reasoning_before_a_lone_tag():
    script = Script(lambda _: "Perhaps 800.\n</think>\n\nIt is 900, and </think> is a tag.")
    result = await map_reduce(script.model, ["The rent is 900 euro."], task="What is the rent?")
    assert result.run.answers["chunk1"].output.text == "It is 900, and </think> is a tag."

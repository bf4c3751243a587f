import pytest
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, ToolCallPart

from forkreduce import CitationCheck, CitationRepair, Query, build
from simulator import CACHES, Simulator
from tests.support import LEASE, Answer, Claim, Claims, Rows, Script, questions


def entry(name):
    return {"id": name, "output": {"text": f"question {name[1:]}"}}


def packing(entries=lambda ids: [entry(name) for name in ids]):
    return Script(lambda call: {"answers": entries(call.ids)} if call.wants == "AnswerPack" else None)


def texts(result):
    return [answer.output.text for answer in result.answers.values()]


def expected(count):
    return [query.tail for query in questions(count)]


@pytest.mark.parametrize("mode", ["tools", "prompted"])
async def test_each_question_keeps_its_own_result_and_share(mode):
    script = packing(lambda ids: [entry(name) for name in reversed(ids)])
    result = await script.session(pack=4, output_mode=mode, warmup=False).map(questions(9)).run()
    assert texts(result) == expected(9)
    assert [len(call.ids) for call in script.calls] == [3, 3, 3]
    assert (result.usage.requests, result.usage.input_tokens, result.usage.output_tokens) == (3, 300, 30)
    assert {answer.usage.input_tokens for answer in result.answers.values()} == {33, 34}


async def test_the_pack_that_all_others_wait_for_is_small():
    script = packing()
    await script.session(pack=4).map(questions(10)).run()
    assert [len(call.ids) for call in script.calls] == [2, 4, 4]


async def test_types_and_branches_are_not_mixed():
    script = packing()
    session = script.session(pack=8)
    first = await session.ask(Query("first", Answer, "first"))
    await session.fork([*questions(2), Query("a", Claim), Query("b", Answer, history=first.messages)])
    assert sorted(call.wants for call in script.calls[1:]) == ["Answer", "AnswerPack", "Claim"]


async def test_a_missing_repeated_or_invalid_item_is_asked_alone():
    broken = [entry("q1"), entry("q3"), entry("q3"), {"id": "q4", "output": {}}, {"id": "q5"}, "junk", entry("q9")]
    script = packing(lambda ids: broken)
    result = await script.session(pack=5).map(questions(5)).run()
    assert texts(result) == expected(5)
    assert [call.question for call in script.asked("Answer")] == expected(5)[1:]
    assert (result.usage.requests, result.usage.input_tokens, result.complete) == (5, 500, True)


async def test_a_pack_that_is_cut_off_is_halved():
    def respond(call):
        reply = {"answers": [entry(name) for name in call.ids]}
        return ModelResponse([ToolCallPart(call.wants, reply)], finish_reason="length" if len(call.ids) > 2 else "stop")

    script = Script(respond)
    result = await script.session(pack=8).map(questions(8)).run()
    assert texts(result) == expected(8)
    assert sorted(len(call.ids) for call in script.calls) == [2, 2, 2, 2, 4, 4, 8]
    assert (result.usage.requests, result.complete) == (7, True)


async def test_an_outage_fails_each_question_without_asking_it_alone():
    def respond(call):
        raise ModelHTTPError(500, "scripted")

    result = await Script(respond).session(pack=4).map(questions(4)).run()
    assert [(f.query_id, f.code) for f in result.failures] == [(f"q{n}", "http_500") for n in range(1, 5)]
    assert result.usage.requests == 3


@pytest.mark.parametrize("cache", CACHES)
async def test_packed_answers_are_repaired_and_merged_over_http(cache):
    def invent_a_quote(request):
        answer = request.answer()
        if "answers" in answer:
            answer["answers"][0]["output"]["items"][0]["quote"] = "The tenant pays 90 euro a month."
        return request.reply(answer)

    with Simulator(strict=True, respond=invent_a_quote) as sim:
        session = build(sim.model(cache), documents=LEASE, outputs=[Claims, Rows], pack=8)
        plan = session.map(Query(text, Claims) for text in ("What does the tenant pay?", "May pets be kept?"))
        result = await plan.check(CitationCheck(), repair=CitationRepair()).reduce(output=Rows).run()
    assert [report.action for report in result.rounds[0].check_reports] == ["repaired", "ok"]
    assert (result.usage.requests, result.usage.input_tokens) == (3, sim.bill.input_tokens)

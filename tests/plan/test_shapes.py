"""Output types and combinations in which meaning, evidence or money could get lost."""

from __future__ import annotations

import re
from dataclasses import dataclass

import pytest
from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from forkreduce import (
    Accept,
    Block,
    CheckFailure,
    CitationCheck,
    Corpus,
    Document,
    ForkReduceError,
    Policy,
    Query,
    Retry,
    RunError,
    Traced,
    build,
)
from simulator import Simulator, Status
from tests.support import LEASE, OUTPUTS, Answer, Claim, Claims, Decide, Row, Rows, Script, Summary, questions

REAL = {"quote": "five years", "block_id": "term"}
INVENTED = {"quote": "ten years", "block_id": "term"}
RETRY = Decide(lambda report: Retry(tuple(report.uncovered), "") if report.uncovered else Accept())


class Party(BaseModel):
    name: str
    duties: list[Row]


class Verdict(BaseModel):
    conclusion: str = ""
    allowed: list[Row] | None = None
    forbidden: list[Row] | None = None
    parties: list[Party] = []


def verdicts(respond):
    script = Script(lambda call: respond(call) if call.wants == "Verdict" else None)
    return script, script.session(outputs=[Answer, Verdict])


async def test_a_row_is_merged_again_with_the_place_where_it_stood():
    row = {"source_ids": ["q1"]}
    script, session = verdicts(lambda call: {"forbidden": [row], "parties": [{"name": "Tenant", "duties": [row]}]})
    await session.map(questions(1)).reduce(output=Verdict).followup(lambda *_: [Query("more", Answer)]).run()
    tail = script.asked("Verdict")[1].tail
    assert "It stood at forbidden[0]." in tail
    assert 'It stood at parties[0].duties[0], under {"name":"Tenant"}.' in tail


async def test_optional_lists_are_joined():
    _, session = verdicts(lambda c: {"allowed" if "q1" in c.ids else "forbidden": [{"source_ids": [i]} for i in c.ids]})
    result = await session.map(questions(4)).reduce(output=Verdict, max_batch=2).run()
    assert (len(result.merged.allowed), len(result.merged.forbidden), result.complete) == (2, 2, True)


async def test_a_retry_does_not_keep_a_stale_conclusion():
    def respond(call):
        cited = ["q1"] if "q1" in call.ids else call.ids
        return {"conclusion": "No breach." if "q1" in cited else "Breach.", "allowed": [{"source_ids": cited}]}

    _, session = verdicts(respond)
    result = await session.map(questions(2)).reduce(output=Verdict, coverage=RETRY).run()
    assert (result.merged.conclusion, result.report.covered, result.complete) == ("Breach.", ["q1", "q2"], True)


class Review(BaseModel):
    verdict: str
    items: list[Claim]


async def test_each_keeps_what_an_answer_says_beside_its_list():
    replies = {"question 1": {"verdict": "Missing", "items": []}, "question 2": {"verdict": "Risky", "items": [REAL]}}
    script = Script(lambda call: replies.get(call.question))
    plan = script.session(outputs=[Review, Rows]).map(questions(2, Review))
    result = await plan.reduce(output=Rows, each="items").run()
    assert result.report.covered == ["q1", "q2[0]"]
    assert all(word in script.asked("Rows")[0].tail for word in ("Missing", "Risky"))


async def test_a_fault_beside_the_list_makes_its_entries_unverified():
    script = Script(lambda call: {"verdict": "x", "items": [REAL]} if call.wants == "Review" else None)
    plan = script.session(outputs=[Review, Rows]).map(questions(1, Review))
    plan = plan.check(lambda output, documents: [CheckFailure("bad", "bad", "verdict")])
    result = await plan.reduce(output=Rows, each="items").run()
    assert not result.verified(result.merged.items[0])


async def test_a_quote_that_no_check_looked_at_is_not_verified():
    script = Script(lambda call: INVENTED if call.question == "question 1" else None)
    result = await script.session().map(questions(2, Claim)).reduce(output=Rows).run()
    assert [result.verified(row) for row in result.merged.items] == [False, True]


async def test_a_part_of_a_row_has_the_rows_evidence():
    class Detailed(Traced):
        detail: Answer

    script = Script(lambda call: {"source_ids": call.ids, "detail": {"text": "x"}} if call.ids else INVENTED)
    plan = script.session(outputs=[Claim, Detailed]).map(questions(1, Claim)).check(CitationCheck())
    result = await plan.reduce(output=Detailed).run()
    assert not result.verified(result.merged.detail)


async def test_unusual_models_can_be_walked():
    @dataclass
    class Money:
        amount: int

    @dataclass
    class Fee:
        money: Money

    class Odd(BaseModel):
        keys: list[str]
        fee: Fee

        def __iter__(self):
            return iter(self.keys)

    script = Script(lambda call: {"keys": ["a"], "fee": {"money": {"amount": 1}}})
    assert (await script.session(outputs=[Odd]).map(questions(2, Odd)).run()).complete


async def test_a_corpus_merge_cites_entries_where_the_recipe_does():
    def recipe(session):
        plan = session.map(questions(1, Claims)).check(CitationCheck(), on_failure="drop")
        return plan.reduce(output=Rows, each="items")

    script = Script(lambda call: {"items": [REAL, INVENTED]} if call.wants == "Claims" else None)
    leases = [Document(doc_id=name, blocks=LEASE) for name in "ab"]
    result = await Corpus(script.model, leases, outputs=OUTPUTS).run(recipe, reduce=Rows)
    assert (result.report.covered, result.report.dropped) == (["a::q1[0]", "b::q1[0]"], ["a::q1[1]", "b::q1[1]"])
    assert result.sources["b::q1[0]"] == ("b", "q1")
    assert [span.document for span in result.evidence(result.merged.items[1])] == ["b"]
    with pytest.raises(ForkReduceError, match="equals several"):
        result.evidence(result.documents["b"].result.answers["q1"].output.model_copy(deep=True))


LONG = [Block(block_id=f"b{n}", text=f"Clause {n} sets a fee. " + "Filler words here. " * 150) for n in range(12)]


def split(respond):
    def quote_all(call):
        numbers = re.findall(r"Clause (\d+) sets", call.tail if call.ids else call.messages[0].parts[0].content)
        found = [
            {"quote": f"Clause {number} sets a fee", "block_id": f"b{number}"} for number in dict.fromkeys(numbers)
        ]
        return respond(call, found) or {"items": found}

    script = Script(quote_all)
    return script, script.session(documents=LONG, outputs=[Claims], oversize="split", policy=Policy(context_limit=6000))


@pytest.mark.parametrize(("heeds_hint", "status", "kept"), [(True, "ok", 12), (False, "needs_review", 1)])
async def test_combining_parts_loses_no_finding_silently(heeds_hint, status, kept):
    _, session = split(lambda c, found: c.ids and not (heeds_hint and "left out" in c.tail) and {"items": found[:1]})
    answer = (await session.map(questions(1, Claims)).check(CitationCheck()).run()).answers["q1"]
    assert (answer.status, len(answer.output.items), len(answer.check_failures)) == (status, kept, 12 - kept)
    assert answer.usage.requests == session.parts + 2


async def test_what_the_parts_said_survives_a_failed_combining():
    _, session = split(lambda call, found: call.ids and ModelResponse([TextPart("")], finish_reason="content_filter"))
    failure = (await session.ask(Query("Fees?", Claims))).failure
    assert sum(len(part["items"]) for part in failure.detail["part_answers"]) == 12


async def test_a_strict_split_run_stops_at_the_first_failed_part():
    script, session = split(lambda call, found: ModelResponse([TextPart("")], finish_reason="content_filter"))
    with pytest.raises(RunError) as caught:
        await session.map(questions(40, Claims)).run(strict=True)
    assert len(script.calls) <= 8
    assert len(caught.value.result.answers) == 40


async def test_a_resumed_run_halves_a_merge_as_a_fresh_one_does(tmp_path):
    def respond(call):
        if len(call.ids) > 10:
            raise ModelHTTPError(400, "scripted", "prompt is too long")

    def plan():
        return Script(respond).session(documents="word " * 80_000, store=tmp_path / "calls.db").map(questions(20))

    await plan().run()
    assert (await plan().reduce(output=Summary).run()).complete


async def test_other_cached_content_is_not_replayed(tmp_path):
    for name in ("first", "second"):
        session = Script().session(store=tmp_path / "calls.db", model_settings={"google_cached_content": name})
        assert not (await session.ask(Query("a", Answer))).replayed


async def test_replies_that_a_fallback_model_rejects_are_counted():
    def reject(response: ModelResponse) -> bool:
        return "claude" in response.model_name

    with Simulator() as sim:
        model = FallbackModel(sim.model("markers"), sim.model("automatic"), fallback_on=[reject])
        result = await build(model, documents=LEASE, outputs=[Answer]).map(questions(3)).run()
    assert (result.usage.requests, result.usage.input_tokens) == (6, sim.bill.input_tokens)
    assert result.usage.cost > sum(request.cost for request in sim.requests if "claude" in request.model)


async def test_a_gateway_key_never_reaches_a_saved_result():
    with Simulator(faults=lambda request: Status(401, body={"error": {"message": "Bad: gw-0123456789"}})) as sim:
        client = AsyncOpenAI(
            base_url=f"{sim.url}/v1", api_key="none", default_headers={"X-Gateway-Key": "gw-0123456789"}
        )
        model = OpenAIChatModel("gpt-4.1", provider=OpenAIProvider(openai_client=client))
        result = await build(model, documents=LEASE, outputs=[Answer]).map(questions(1)).run()
    assert "Bad: [key]" in result.failures[0].message
    assert "gw-0123456789" not in result.to_json()

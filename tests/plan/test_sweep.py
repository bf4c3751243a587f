import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, ToolCallPart

from benchmarks.tender import QUESTION, Requirement, Requirements, by_sweep, by_windows, requirements_in, tender
from forkreduce import (
    AskAgain,
    Budget,
    CitationCheck,
    ClaimCheck,
    ForkReduceError,
    Policy,
    Query,
    RunResult,
    SecondLook,
)
from simulator import Simulator
from tests.support import Answer, Rows, Script

TENDER = tender(pages=40)
SWEEP = Query(QUESTION, Requirements, "all", sweep="items")


def lister(change=lambda items, call: items[:40], document=TENDER):
    """A model that lists the stretch's requirements, and then does this to its list."""

    def respond(call):
        if call.wants != "Requirements":
            return None
        asked = " ".join(str(part.content) for message in call.messages[:1] for part in message.parts[1:])
        reply = change(requirements_in(document, asked), call)
        return {"items": reply} if isinstance(reply, list) else reply

    return Script(respond)


def session_of(script, document=TENDER, **options):
    return script.session(documents=document, outputs=[Requirements, Answer, Rows], **options)


def numbers(output):
    return [int(item.quote.split()[0][2:]) for item in output.items]


def cut_off_after(count):
    def change(items, call):
        cut = ModelResponse([ToolCallPart("Requirements", json.dumps({"items": items})[:99])], finish_reason="length")
        return cut if items[count:] else items

    return change


HABITS = {
    "stops at 40": lambda items, _: items[:40],
    "stops at 10": lambda items, _: items[:10],
    "stops at 3": lambda items, _: items[:3],
    "is cut off": cut_off_after(25),
    "skips": lambda items, _: (
        items if len(items) <= 25 else [items[len(items) * n // 25] for n in range(24)] + items[-1:]
    ),
    "repeats": lambda items, _: [*items, *items[:2]],
    "lists backwards": lambda items, _: items[::-1][:30],
}


@pytest.mark.parametrize("habit", HABITS)
async def test_every_item_comes_once_and_in_order(habit):
    result = await session_of(lister(HABITS[habit])).map([SWEEP]).check(CitationCheck()).run()
    answer = result.answers["all"]
    assert result.complete and numbers(answer.output) == list(range(1, 161))
    assert sum(stretch.count for stretch in answer.stretches) == 160
    assert [span.page for span in result.evidence(answer.output.items[-1])] == [40]


@settings(max_examples=15)
@given(st.integers(1, 30), st.integers(1, 12), st.integers(0, 6), st.integers(30, 60))
def test_no_shape_of_tender_loses_an_item(pages, per_page, background, limit):
    document = tender(pages + 1, per_page, background)
    answer = asyncio.run(session_of(lister(lambda items, _: items[:limit], document), document).ask(SWEEP))
    assert numbers(answer.output) == list(range(1, (pages + 1) * per_page + 1)) and answer.status == "ok"


async def test_it_costs_little_more_than_the_best_windows_and_the_estimate_is_near():
    document, costs = tender(), []
    for way in (lambda: by_sweep(sim, document), lambda: by_windows(sim, document, 10, sends_all=True)):
        with Simulator() as sim:
            sim.respond = lambda request: request.reply({"items": requirements_in(document, request.tail)[:40]})
            assert numbers(Requirements(items=await way())) == list(range(1, 601))
        costs.append(sim.bill.cost)
    assert costs[0] <= 1.5 * costs[1]
    estimate = Script().session(documents=document, outputs=[Requirements]).map([SWEEP]).estimate()
    assert 10 < estimate.calls < 30 and estimate.output_tokens > 20_000


async def test_a_failed_stretch_is_an_issue_and_the_other_items_stay_verified():
    def change(items, call):
        if "blocks b1 to" in call.tail:
            raise ModelHTTPError(400, "model", "no")
        return [] if "to b160" in call.tail else items

    result = await session_of(lister(change)).map([SWEEP]).check(CitationCheck()).run()
    for each in (result, RunResult.from_json(result.to_json(), outputs=[Requirements])):
        answer = each.answers["all"]
        first, *_, last = answer.stretches
        assert (first.first, first.count, first.failure.code) == ("b1", 0, "http_400")
        assert (last.last, last.failure) == ("b160", None) and last.count <= 1
        assert "may lack the items of pages 1-10" in each.issues[-1].reason
        assert not each.verified(answer) and all(map(each.verified, answer.output.items))


async def test_a_budget_that_ends_before_the_sample_leaves_long_lists_in_doubt():
    session = session_of(lister(HABITS["skips"]), policy=Policy(budget=Budget(max_requests=5)))
    result = await session.map([SWEEP]).run()
    assert len(result.answers["all"].output.items) < 160
    assert {issue.code for issue in result.issues} == {"budget_exceeded", "stretch_failed"}


async def test_a_model_that_ignores_the_stretch_is_not_believed():
    first_forty = requirements_in(TENDER, "blocks b1 to b40")
    result = await session_of(lister(lambda *_: first_forty)).map([SWEEP]).run()
    assert numbers(result.answers["all"].output) == list(range(1, 41))
    assert "stretch_ignored" in {issue.code for issue in result.issues}


async def test_one_huge_block_is_an_issue_and_not_a_short_list():
    everything = requirements_in(TENDER, "blocks b1 to b160")
    script = Script(lambda _: {"items": [item | {"block_id": "b1"} for item in everything[:40]]})
    answer = await session_of(script, "\n".join(block.text for block in TENDER.blocks)).ask(SWEEP)
    assert answer.status == "needs_review" and answer.stretches[0].failure.code == "list_too_long"


async def test_each_item_is_checked_and_repaired_on_its_own():
    def change(items, call):
        for item in items:
            if item["quote"].startswith("R-7 ") or (item["quote"].startswith("R-9 ") and not call.continues):
                item["text"] = "pay 500 euro"
        return [] if call.continues and items[0]["quote"].startswith("R-7 ") else items

    script = lister(change)
    result = await session_of(script).map([SWEEP]).check(ClaimCheck(), repair=AskAgain()).run()
    answer = result.answers["all"]
    assert numbers(answer.output) == list(range(1, 161)) and "500" not in answer.output.items[8].text
    assert [(fault.code, fault.path) for fault in answer.check_failures] == [("withdrawn", "items[6]")]
    assert [number for number, item in enumerate(answer.output.items) if not result.verified(item)] == [6]
    assert sum(call.continues for call in script.calls) == 2 and result.usage.requests == len(script.calls)


async def test_a_second_look_doubts_one_item_and_the_merge_drops_only_that():
    document = tender(pages=2)
    listing = lister(document=document).respond
    script = Script(lambda call: {"supported": "R-3 " not in call.tail} if "Verdict" in call.wants else listing(call))
    plan = session_of(script, document).map([SWEEP]).check(SecondLook(), on_failure="drop")
    result = await plan.reduce(output=Rows, each="items").run()
    assert result.report.dropped == ["all[2]"] and len(result.report.covered) == 7


@pytest.mark.parametrize("options", [{"pack": 4}, {"oversize": "split", "policy": Policy(context_limit=12_000)}])
async def test_it_works_with_the_store_beside_packs_and_parts(options, tmp_path):
    for is_rerun in (False, True):
        script = lister(cut_off_after(25))
        session = session_of(script, store=tmp_path / "calls.db", **options)
        result = await session.map([SWEEP, Query("What?", Answer)]).check(CitationCheck()).run()
        assert result.complete and numbers(result.answers["all"].output) == list(range(1, 161))
        assert bool(script.calls) != is_rerun
    assert (session.parts > 1) == ("oversize" in options)


async def test_items_without_quotes_and_other_fields_are_joined_too():
    class Names(BaseModel):
        found: bool
        names: list[str]

    def respond(call):
        names = [item["quote"].split()[0] for item in requirements_in(TENDER, call.tail)][:30]
        return {"found": "R-160" in names, "names": names}

    answer = await Script(respond).session(documents=TENDER, outputs=[Names]).ask(Query("All?", Names, sweep="names"))
    assert answer.output == Names(found=True, names=[f"R-{number}" for number in range(1, 161)])


def test_a_sweep_that_cannot_work_is_refused():
    class Few(BaseModel):
        items: list[Requirement] = Field(max_length=5)

    session = Script().session(outputs=[Few, Answer])
    for query, cause in [(Query("?", Answer, sweep="text"), "list field"), (Query("?", Few, sweep="items"), "limit")]:
        with pytest.raises(ForkReduceError, match=cause):
            session.map([query])

import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai.exceptions import ModelHTTPError

from forkreduce import (
    CitationCheck,
    Drop,
    Fail,
    ForkReduceError,
    GapFill,
    Query,
    RequireReason,
    Retry,
    Scope,
    UnregisteredOutputError,
)
from tests.support import OUTPUTS, Answer, Claim, Decide, Rows, Script, Summary, questions


def one_more(state, session):
    return [Query("more", Answer)]


async def test_later_merges_cite_original_ids_and_still_report_earlier_gaps():
    script = Script(lambda c: {"items": [{"source_ids": [i for i in c.ids if i != "q2"]}]} if c.ids else None)
    result = await script.session().map(questions(2)).reduce(output=Rows).followup(one_more, max_rounds=3).run()
    assert [record.merged.items[0].source_ids for record in result.rounds] == [["q1"], ["q1", "q3"], ["q1", "q3", "q4"]]
    assert result.report.uncovered == ["q2"]
    assert {number: usage.requests for number, usage in result.usage.by_round.items()} == {1: 3, 2: 2, 3: 2}


async def test_a_failed_second_merge_keeps_the_first():
    def respond(call):
        if "q2" in call.ids:
            raise ModelHTTPError(400, "scripted")

    result = await Script(respond).session().map(questions(1)).reduce(output=Summary).followup(one_more).run()
    assert (result.merged.source_ids, result.report.uncovered, result.complete) == (["q1"], ["q2"], False)


async def test_an_empty_list_ends_the_run_and_a_reused_id_is_renamed():
    def again(state, session):
        return questions(1) if state.round < 3 else []

    result = await Script().session().map(questions(1)).followup(again, max_rounds=9).run()
    assert [(name, a.round) for name, a in result.answers.items()] == [("q1", 1), ("q1-r2", 2), ("q1-r3", 3)]


@pytest.mark.parametrize("notes_them", [False, True])
async def test_calls_made_by_a_hook_are_counted_once(notes_them):
    async def hook(state, session):
        asked = await session.ask(Query("aside", Answer, history=state.results[0].messages))
        broken = await session.ask(Query("broken", Answer))
        outcome = await session.reduce(list("abcd"), output=Summary, max_batch=2)
        await session.map(questions(2)).run()
        for result in (asked, broken, outcome.result) if notes_them else ():
            state.add_result(result)
        return []

    def respond(call):
        if call.question == "broken":
            raise ModelHTTPError(400, "scripted")

    script = Script(respond)
    result = await script.session().map(questions(1)).followup(hook).run()
    assert (result.usage.requests, result.usage.input_tokens, len(script.calls)) == (8, 700, 8)
    assert [failure.code for failure in result.failures] == ["http_400"]


class Lead(BaseModel):
    block_id: str | None
    question: str


class Leads(BaseModel):
    leads: list[Lead]


async def fill_gaps(leads, max_rounds=2, **options):
    found = {"leads": [{"block_id": block, "question": question} for block, question in leads]}
    script = Script(lambda call: found if call.wants == "Leads" else None)
    plan = script.session(outputs=[*OUTPUTS, Leads]).map(questions(1, Claim)).reduce(output=Rows)
    result = await plan.followup(GapFill(Leads, Claim, **options), max_rounds).run()
    assert result.usage.requests == len(script.calls)
    return result, [call.question for call in script.asked("Claim")[1:]]


async def test_each_new_lead_is_asked_once_and_covered_blocks_are_found_through_provenance():
    leads = [("rent", "How much?"), ("rent", "When?"), ("rent", "To whom?"), ("rent", "when?"), ("term", "How long?")]
    result, asked = await fill_gaps(leads, max_rounds=4)
    assert asked == ["How much?", "When?", "To whom?"]
    assert result.report.covered == ["q1", "gap-r1-rent", "gap-r1-rent-2", "gap-r1-rent-3"]
    assert (len(result.rounds), result.complete) == (2, True)


async def test_leads_that_point_nowhere_are_reported_and_not_asked():
    result, asked = await fill_gaps([("annex", "What annex?"), (None, "Where?"), ("pets", "Pets?")])
    assert asked == ["Pets?"]
    assert [failure.code for failure in result.failures] == ["unknown_lead"] * 2


@pytest.mark.parametrize(
    ("action", "expected", "codes"),
    [(Drop(("rent",)), ["Pets?"], []), (Fail("no"), [], ["leads_rejected"]), (Retry((), ""), [], ["bad_action"])],
)
async def test_a_lead_policy_decides(action, expected, codes):
    reports = []
    policy = Decide(lambda report: reports.append(report) or action)
    result, asked = await fill_gaps([("rent", "Rent?"), ("pets", "Pets?"), ("term", "Term?")], policy=policy)
    assert (asked, [failure.code for failure in result.failures]) == (expected, codes)
    assert (reports[0].new_positions, reports[0].duplicate_positions) == (["rent", "pets"], ["term"])


async def test_every_part_of_gap_fill_can_be_replaced():
    _, asked = await fill_gaps(
        [("rent", "a"), ("rent", "b"), ("rent", "c")],
        lead_items=lambda output: output.leads[1:],
        lead_position=lambda lead: lead.question,
        covered_positions=lambda merged: {"b"},
        query_for_lead=lambda lead, state: Query(f"{lead.question} after round {state.round}", Claim),
    )
    assert asked == ["c after round 1"]


async def test_scopes_are_searched_together():
    both = asyncio.Barrier(2)

    async def respond(call):
        if call.wants == "Leads":
            await both.wait()
            return {"leads": []}
        return None

    plan = Script(respond).session(outputs=[Claim, Leads]).map(questions(1, Claim))
    gaps = GapFill(Leads, Claim, scopes=[Scope("money", "sums"), Scope("time", "dates")])
    result = await asyncio.wait_for(plan.followup(gaps).run(), 30)
    assert [call.query_id for call in result.results] == ["q1", "gapfill-r1-money", "gapfill-r1-time"]


def test_bad_gap_fill_types_are_refused_at_once():
    with pytest.raises(UnregisteredOutputError):
        Script().session().map(questions(1)).followup(GapFill(Leads, Claim))
    with pytest.raises(ForkReduceError, match="leads or items"):
        GapFill(Answer, Claim)


async def test_a_round_that_adds_nothing_keeps_the_report_and_its_reasons():
    script = Script(lambda call: {"source_ids": call.ids[:1]} if call.wants == "Summary" else None)
    why = Decide(lambda report: RequireReason(tuple(report.uncovered)))
    plan = script.session().map(questions(2)).filter(lambda a: a.text != "more").reduce(output=Summary, coverage=why)
    result = await plan.followup(one_more, max_rounds=3).run()
    assert (len(result.rounds), result.failures, len(script.asked("DiscardExplanations"))) == (3, [], 1)
    assert ([reason.item_id for reason in result.report.reasons], result.report.filtered) == (["q2"], ["q3", "q4"])


async def test_an_invented_quote_covers_no_block():
    replies = {"Claim": {"quote": "ten years", "block_id": "term"}}
    replies["Leads"] = {"leads": [{"block_id": "term", "question": "How long?"}]}
    plan = Script(lambda call: replies.get(call.wants)).session(outputs=[*OUTPUTS, Leads]).map(questions(1, Claim))
    result = await plan.check(CitationCheck()).reduce(output=Rows).followup(GapFill(Leads, Claim)).run()
    assert list(result.answers) == ["q1", "gap-r1-term"]


async def test_positions_may_be_numbers():
    leads = [("rent", "a"), ("rent", "bb")]
    options = {"lead_position": lambda lead: len(lead.question), "covered_positions": lambda merged: [1, None]}
    result, asked = await fill_gaps(leads, **options)
    assert (asked, list(result.answers)[-1]) == (["bb"], "gap-r1-2")

"""`SecondLook`, alone and in the checklist review, and the whole sentence that it and the reviewer get."""

import pytest

from forkreduce import Block, Budget, CitationCheck, ClaimCheck, Document, Policy, Query, RunResult, SecondLook
from forkreduce.checklist import Checklist, Question
from forkreduce.report import write_report
from tests.citations.test_claims import TERM, Reply, reply
from tests.report.test_report import csv_rows
from tests.support import Script

ENDING = "Save as stated, neither party may terminate for convenience, unless the other agrees."
LAW = "The laws of Norway govern this Agreement."
BLOCKS = [
    Block(block_id="b1", text=f"{TERM} {ENDING} Notices are in writing."),
    Block(block_id="b2", text=LAW),
    Block(block_id="b3", text="Deliveries go to the north gate."),
]
CUT = reply(True, "party may terminate")
AGREES, DISAGREES = {"supported": True}, {"supported": False, "reason": "It says that neither party may."}


def judging(answer, verdict):
    def respond(call):
        if call.wants != "SupportVerdict":
            return answer
        if isinstance(verdict, Exception):
            raise verdict
        return verdict

    return Script(respond)


def plan_of(script, look=None, **options):
    session = script.session(documents=BLOCKS, outputs=[Reply], **options)
    plan = session.map([Query("May we leave?", Reply, "q")])
    return plan.check(CitationCheck()).check(ClaimCheck()).check(look or SecondLook())


def test_it_is_sent_the_question_the_answer_and_the_paragraph_and_not_the_document():
    script = judging(CUT, AGREES)
    result = plan_of(script).run_sync()
    [look] = script.asked("SupportVerdict")
    assert all(text in look.tail for text in ("May we leave?", "true", BLOCKS[0].text))
    assert "north gate" not in str(look.messages)
    assert (result.verified("q"), result.usage.requests) == (True, 2)
    assert RunResult.from_json(result.to_json(), outputs=[Reply]) == result


def test_its_disagreement_is_an_issue_with_its_reason():
    result = plan_of(judging(CUT, DISAGREES)).run_sync()
    [issue] = result.issues
    assert (issue.code, result.verified("q")) == ("not_supported", False)
    assert DISAGREES["reason"] in issue.reason and DISAGREES["reason"] in result.records()[0]["note"]


def test_if_its_call_fails_the_answer_is_kept_and_unverified():
    result = plan_of(judging(CUT, RuntimeError("down"))).run_sync()
    assert (result.verified("q"), result.complete, result.answers["q"].output.answer) == (False, False, True)


@pytest.mark.parametrize("answer", [reply(True, "anyone can walk away"), reply(7, "party may terminate")])
def test_it_is_not_paid_for_and_grants_nothing_where_a_check_has_failed(answer):
    script = judging(answer, AGREES)
    assert (plan_of(script).run_sync().verified("q"), script.asked("SupportVerdict")) == (False, [])


@pytest.mark.parametrize(("verdict", "status"), [(AGREES, "Worked out"), (DISAGREES, "Unverified")])
def test_a_worked_out_date_stands_only_if_it_agrees(verdict, status):
    result = plan_of(judging(reply("2024-03-03", TERM), verdict)).run_sync()
    [record] = result.records()
    assert (record["status"], result.complete) == (status, verdict is AGREES)
    assert "2024-03-03 is worked out" in record["note"]


def test_another_model_runs_under_the_same_budget_and_store(tmp_path):
    main, judge = judging(CUT, DISAGREES), judging(None, AGREES)
    capped = plan_of(main, SecondLook(judge.model), policy=Policy(budget=Budget(max_requests=1))).run_sync()
    assert (capped.verified("q"), judge.calls) == (False, [])
    for _ in range(2):
        assert plan_of(main, SecondLook(judge.model), store=tmp_path / "calls.db").run_sync().verified("q")
    assert (len(judge.calls), main.asked("SupportVerdict")) == (1, [])


def test_the_estimate_includes_it():
    script = judging(CUT, AGREES)
    assert (plan_of(script).estimate().calls, script.calls) == (2, [])


async def review(second_look, *answers, verdict):
    """One question. The model gives these answers in turn, and then repeats the last."""

    def respond(call):
        if call.wants == "Summary":
            return {"findings": [{"title": "Law", "text": "It is named.", "source_ids": call.ids}]}
        if call.wants == "SupportVerdict":
            return verdict(call)
        return answers[min(len(script.asked("TextAnswer")), len(answers)) - 1]

    script = Script(respond)
    checklist = Checklist([Question("Which law governs?", "law")], second_look=second_look)
    return await checklist.run(script.model, [Document(doc_id="deal", blocks=BLOCKS)]), script


NOTHING = reply(None, found=False)
NORWAY = {"found": True, "answer": "Norway", "citations": [{"quote": "laws of Norway", "block_id": "b2"}]}


@pytest.mark.parametrize(
    ("second_look", "answer", "looks"),
    [("off", NORWAY, 0), ("found", NORWAY, 1), ("found", NOTHING, 0), ("all", NOTHING, 1)],
)
async def test_the_review_looks_at_the_answers_that_it_is_told_to(second_look, answer, looks):
    result, script = await review(second_look, answer, verdict=lambda _: AGREES)
    assert (result.complete, len(script.asked("SupportVerdict"))) == (True, looks)


@pytest.mark.parametrize(("second", "status"), [(NORWAY, "Quote verified"), (NOTHING, "Unverified")])
async def test_a_missed_passage_has_the_question_asked_again(second, status):
    def verdict(call):
        assert LAW in call.tail and "north gate" not in call.tail
        return AGREES if "answer:" in call.tail else {"supported": False, "reason": "One names Norway's laws."}

    result, script = await review("all", NOTHING, second, verdict=verdict)
    assert [record["status"] for record in result.records()] == [status]
    assert "One names Norway's laws." in script.asked("TextAnswer")[1].tail


async def test_the_page_shows_the_closest_passages_beside_not_found_at_no_cost(tmp_path):
    result, _ = await review("found", NOTHING, verdict=None)
    write_report(result, tmp_path)
    page = (tmp_path / "report.html").read_text()
    closest = page.split('class="closest"')[1].split("</div>")[0]
    assert (LAW in closest, "north gate" in closest, result.usage.requests) == (True, False, 1)
    assert "What was not found has not been checked." in page


@pytest.mark.parametrize("second_look", ["found", "off"])
async def test_the_top_line_claims_only_what_was_checked(tmp_path, second_look):
    result, _ = await review(second_look, NORWAY, verdict=lambda _: AGREES)
    write_report(result, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert ("second look agreed" in page, "Nobody has checked" in page) == (
        second_look == "found",
        second_look == "off",
    )


def test_the_tables_and_the_page_give_the_whole_sentence(tmp_path):
    write_report(plan_of(judging(CUT, AGREES)).run_sync(), tmp_path)
    assert csv_rows(tmp_path)[0]["sentences"] == ENDING.replace("party may terminate", "«party may terminate»")
    assert ENDING.replace("party may terminate", "<q>party may terminate</q>") in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("texts", "sentence"),
    [
        (["First. The Customer may not", "assign it. Last."], "The Customer may not «assign it»."),
        (["First. We may assign it", "unless you object. Last."], "We may «assign it» unless you object."),
        (
            ["First. Acme Inc. may not assign it under No. 5 of Art. II. Last."],
            "Acme Inc. may not «assign it» under No. 5 of Art. II.",
        ),
        (
            ["You shall not:\n\n(a) assign it; or\n\n(b) sell it. Last."],
            "You shall not: (a) «assign it»; or (b) sell it.",
        ),
    ],
)
def test_a_sentence_runs_over_blocks_abbreviations_and_lists(texts, sentence):
    blocks = [Block(block_id="b1" if "assign it" in text else "b2", text=text) for text in texts]
    session = judging(reply(True, "assign it"), None).session(documents=blocks, outputs=[Reply])
    assert session.map([Query("May we?", Reply)]).run_sync().records()[0]["sentences"] == sentence

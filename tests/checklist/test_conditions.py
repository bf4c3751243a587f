import asyncio
import json

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from forkreduce import Block, Document, ForkReduceError, Query, RunResult
from forkreduce.checklist import Checklist, Question
from forkreduce.cli.recipe import recipe_arguments
from forkreduce.testing import KeywordModel
from tests.support import Answer, Script

TEXT = "The tenant may assign the lease, and the right is mutual for 30 days."
LEASE = Document(doc_id="lease", blocks=[Block(block_id="b1", text=TEXT, page=1)])
KINDS = {
    "yes/no": {"type": "yes/no"},
    "choice": {"choices": ["Mutual", "one-sided", "a, b"]},
    "number": {"type": "number"},
}


def said(answer, found=True, quote=TEXT):
    return {"found": found, "answer": answer, "citations": [{"quote": quote, "block_id": "b1"}] if found else []}


async def reviewed(only_if, reply, kind="yes/no", document=LEASE):
    def respond(call):
        if call.wants == "Summary":
            return {"findings": [{"title": "Lease", "text": "Assignable.", "source_ids": ["Assignment right"]}]}
        if call.wants == "TextAnswer":
            return said(None, found=False)
        if reply is None:
            raise ModelHTTPError(400, "script")
        return reply

    questions = [
        Question("May it be assigned?", id="Assignment right", **KINDS[kind]),
        Question("To whom?", id="child", only_if=only_if),
        Question("Why not?", id="grandchild", only_if="child = not found"),
    ]
    checklist = Checklist(questions, second_look="off")
    return await checklist.recipe(Script(respond).session(documents=document, outputs=checklist.outputs)).run()


@pytest.mark.parametrize(
    ("only_if", "reply", "kind", "is_asked"),
    [
        ("Assignment right = yes", said(True), "yes/no", True),
        ("assignment  RIGHT: Yes", said(False), "yes/no", False),
        ("If assignment_right is no", said(False), "yes/no", True),
        ("Assignment right is no", said(None, found=False), "yes/no", False),
        ("Assignment right is not found", said(None, found=False), "yes/no", True),
        ("Assignment right = no or not found", said(True), "yes/no", False),
        ("Assignment right = found", said(False), "yes/no", True),
        ("Assignment right = mutual | one-sided", said("MUTUAL"), "choice", True),
        ("Assignment right = a, b", said("Mutual"), "choice", False),
        ("Assignment right = 30", said(30), "number", True),
        ("Assignment right = 1,000", said(30), "number", False),
        ("Assignment right = yes", None, "yes/no", True),
        ("Assignment right = yes", said(False, quote="Words that are nowhere at all."), "yes/no", True),
        ("Assignment right = yes", said(None), "yes/no", True),
    ],
)
async def test_only_a_sure_answer_skips_a_question(only_if, reply, kind, is_asked):
    result = await reviewed(only_if, reply, kind)
    assert [row["status"] for row in result.records()[1:]] == ["Not found" if is_asked else "Not applicable"] * 2


async def test_silence_in_a_partly_read_document_skips_nothing():
    result = await reviewed(
        "Assignment right = yes", said(None, False), document=LEASE.model_copy(update={"unread_pages": [2]})
    )
    assert not any(answer.skipped for answer in result.answers.values())


async def test_a_skipped_question_costs_nothing_and_survives_saving():
    result = await reviewed("Assignment right = yes", said(False))
    loaded = RunResult.from_json(result.to_json(), outputs=Checklist.outputs)
    assert loaded.complete and loaded.usage.requests == 2 and loaded.records() == result.records()
    assert loaded.answers["child"].status == "skipped" and not loaded.is_doubted("child")


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("", "q9 = yes", "Row 3 .* no question has the id 'q9'"),
        ("", "q2 = found", "Row 3 .* itself"),
        ("q2 = found", "q1 = yes", r"Row \d .* cycle"),
        ("", "q1 = maybe", "Row 3 .* yes, no, found, not found"),
        ("", "q1 != yes", "Row 3 .* must name"),
        ("", "q1", "Row 3 .* must name"),
        ("q2 = yes", "", "Row 2 .* give it the type"),
    ],
)
def test_a_bad_condition_is_refused_with_its_row(tmp_path, first, second, cause):
    (tmp_path / "c.csv").write_text(f"question,type,Only if\nIs it?,yes/no,{first}\nWhy?,,{second}\n")
    with pytest.raises(ForkReduceError, match=cause):
        Checklist.load(tmp_path / "c.csv")


async def test_a_dependent_waits_only_for_its_own_parent():
    child_was_asked = asyncio.Event()

    async def hold_up_the_slow_one(output, *, documents, context):
        if context.query.id == "slow":
            await child_was_asked.wait()
        if context.query.id == "child":
            child_was_asked.set()
        return []

    queries = [Query(f"What is {name}?", Answer, name) for name in ("slow", "parent", "child")]
    plan = Script().session().map(queries).check(hold_up_the_slow_one)
    result = await plan.only_if("child", after="parent", test=lambda _: True).run()
    assert list(result.answers) == ["slow", "parent", "child"] and len(result.rounds) == 1
    for name, after in [("child", "nobody"), ("child", "child")]:
        with pytest.raises(ForkReduceError, match=r"no query|cycle"):
            plan.only_if(name, after=after, test=lambda _: True).estimate()


async def test_guidance_reaches_the_model_but_is_no_evidence():
    question = Question("How long?", guidance="We accept 90 days.")
    assert question.query().tail == "How long?\nGuidance: We accept 90 days."
    assert Question("How long?", section="Term").query().tail == "How long?"
    script = Script(lambda call: said("90 days") if call.wants == "TextAnswer" else {"findings": []})
    checklist = Checklist([question], second_look="off")
    [row] = (await checklist.recipe(script.session(documents=LEASE, outputs=checklist.outputs)).run()).records()
    assert (row["question"], row["status"]) == ("How long?", "Unverified")


async def test_new_columns_are_read_and_travel_to_workers_and_others_are_named_once(tmp_path):
    rows = [
        "question,type,section,guidance,only_if,Owner,Due",
        "Zeppelin?,yes/no,A,,,me,",
        "List all.,list,,Be brief.,q1: Yes,me,",
    ]
    (tmp_path / "c.csv").write_text("\n".join(rows))
    with pytest.warns(UserWarning, match="'Owner', 'Due'") as caught:
        checklist = Checklist.load(tmp_path / "c.csv")
    assert len(caught) == 1
    assert checklist.questions[1] == Question("List all.", "q2", "list", (), "A", "Be brief.", "q1: Yes")
    sent = json.loads(json.dumps(recipe_arguments(checklist, None, [])))
    assert tuple(Question(**fields) for fields in sent["questions"]) == checklist.questions
    assert (await checklist.run(KeywordModel(), LEASE, pack=4)).records()[1]["status"] == "Not applicable"

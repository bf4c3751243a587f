"""Every verdict on a result derives from its issues, so no two disagree."""

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel
from pydantic_ai.exceptions import ModelHTTPError

from forkreduce import (
    Block,
    Budget,
    CitationCheck,
    CitationRepair,
    Corpus,
    Document,
    ForkReduceError,
    GapFill,
    Issue,
    Policy,
    RunResult,
    Traced,
    load,
)
from forkreduce.report import Overview, write_report
from tests.support import LEASE, OUTPUTS, Claim, Claims, Rows, Script, faithful, questions

INVENTED = {"quote": "six years", "block_id": "term"}


def verdicts(result):
    overview = Overview.of(result)
    return {
        "complete": result.complete,
        "issues": not result.issues,
        "page": overview.is_complete,
        "notices": not overview.problems,
    }


async def test_an_invented_quote_is_an_issue_even_with_no_check():
    script = Script(lambda call: INVENTED if call.question == "question 2" else None)
    result = await script.session().map(questions(2, Claim)).reduce(output=Rows).run()
    [issue] = result.issues
    assert (issue.code, issue.query_id, issue.document) == ("unmatched_quote", "q2", None)
    assert [answer.status for answer in result.answers.values()] == ["ok", "needs_review"]
    assert (result.report.ok, result.report.unverified) == (False, ["q2"])
    assert [result.verified(row) for row in result.merged.items] == [True, False]
    assert not any(verdicts(result).values())
    assert [record["status"] for record in result.records()] == ["Quote verified", "Unverified"]


async def test_so_is_one_in_the_merge():
    class Quoting(Claim, Traced):
        pass

    script = Script(lambda call: INVENTED | {"source_ids": call.ids} if call.ids else None)
    result = await script.session(outputs=[Claim, Quoting]).map(questions(1, Claim)).reduce(output=Quoting).run()
    assert [issue.code for issue in result.issues] == ["unmatched_quote"]
    assert not (result.report.ok or result.verified(result.merged) or any(verdicts(result).values()))


FATES = ["good", "invented", "refused", "left out"]


@given(
    fates=st.lists(st.sampled_from(FATES), min_size=1, max_size=4),
    on_failure=st.sampled_from([None, "needs_review", "drop", "fail"]),
    merge=st.sampled_from(["none", "faithful", "invents an id", "cites nothing", "fails"]),
    unread=st.booleans(),
)
def test_no_two_verdicts_disagree(fates, on_failure, merge, unread):
    fate = {f"q{number}": name for number, name in enumerate(fates, 1)}

    def respond(call):
        if call.wants == "Rows" and merge != "fails":
            cited = [[name] for name in call.ids if fate[name] != "left out"]
            extra = {"invents an id": [["q9"]], "cites nothing": [[]]}.get(merge, [])
            return {"items": [{"source_ids": ids} for ids in cited + extra]}
        own = fate.get(call.question.replace("question ", "q"), "refused")
        if own == "refused":
            raise ModelHTTPError(400, "scripted")
        return INVENTED if own == "invented" else None

    document = Document(doc_id="lease", blocks=LEASE, unread_pages=[2] * unread)
    plan = Script(respond).session(documents=document).map(questions(len(fates), Claim))
    plan = plan.check(CitationCheck(), on_failure=on_failure) if on_failure else plan
    result = (plan if merge == "none" else plan.reduce(output=Rows)).run_sync()

    harmless = {"good", "left out"} if merge == "none" else {"good"}
    expected = set(fates) <= harmless and merge in ("none", "faithful") and not unread
    assert set(verdicts(result).values()) == {expected}
    for name, answer in result.answers.items():
        has_issue = any(issue.query_id == name and issue.code != "uncovered" for issue in result.issues)
        assert (answer.status == "ok") == result.verified(name) == (not has_issue)
    if result.report and not result.report.ok:
        assert result.issues
    assert RunResult.from_json(result.to_json(), outputs=OUTPUTS).issues == result.issues


async def test_a_corpus_names_the_document_of_each_issue(tmp_path):
    def respond(call):
        if call.wants == "Rows":
            return {"items": [{"source_ids": call.ids[1:]}]}
        return INVENTED if "turku" in call.messages[0].parts[0].content else None

    documents = [Document(doc_id=name, blocks=LEASE) for name in ("oslo", "turku")]
    corpus = Corpus(Script(respond).model, [*documents, tmp_path / "gone.pdf"], outputs=OUTPUTS)
    result = await corpus.run(lambda session: session.map(questions(1, Claim)), reduce=Rows)
    assert [(issue.code, issue.query_id, issue.document) for issue in result.issues] == [
        ("unmatched_quote", "q1", "turku"),
        ("missing_file", None, "gone.pdf"),
        ("uncovered", "q1", "oslo"),
    ]
    assert all(isinstance(issue, Issue) and issue.message for issue in result.issues)
    assert not any(verdicts(result).values())

    write_report(result, tmp_path)
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig", newline="") as file:
        assert result.records() == list(csv.DictReader(file))


class Fact(BaseModel):
    excerpt: str
    source: str


class Facts(BaseModel):
    items: list[Fact]


class FactRow(Fact, Traced):
    pass


OTHER_NAMES = CitationCheck("excerpt", "source")
RENT = {"excerpt": "900 euro", "source": "rent"}


async def test_other_field_names_reach_the_verdicts_the_tables_and_a_saved_result():
    script = Script(lambda call: RENT if call.question == "question 1" else RENT | {"excerpt": "800 euro"})
    result = await script.session(outputs=[Fact]).map(questions(2, Fact)).check(OTHER_NAMES).run()
    for each in (result, RunResult.from_json(result.to_json(), outputs=[Fact])):
        rows = [(row["status"], row["answer"], row["quotes"], row["unverified_quotes"]) for row in each.records()]
        assert rows == [("Quote verified", "", "900 euro", ""), ("Unverified", "", "", "800 euro")]


async def test_the_usual_names_are_still_looked_up_beside_other_ones():
    class Both(BaseModel):
        fact: Fact
        claims: list[Claim]

    reply = {"fact": RENT, "claims": [{"quote": "five years", "block_id": "term"}, INVENTED]}
    result = await Script(lambda call: reply).session(outputs=[Both]).map(questions(1, Both)).check(OTHER_NAMES).run()
    assert [span.text for span in result.evidence("q1")] == ["900 euro", "five years"]
    assert [fault.path for fault in result.answers["q1"].check_failures] == ["claims[1]"]


async def test_gap_fill_skips_a_block_that_other_field_names_cite():
    leads = {"items": [{"quote": None, "block_id": name, "text": "More?"} for name in ("rent", "pets")]}
    script = Script(lambda call: {"Fact": RENT, "Claims": leads}.get(call.wants))
    plan = script.session(outputs=[Fact, Claims, Rows]).map(questions(1, Fact)).check(OTHER_NAMES)
    result = await plan.reduce(output=Rows).followup(GapFill(Claims, Fact)).run()
    assert list(result.answers) == ["q1", "gap-r1-pets"]


async def test_a_quote_with_other_field_names_is_missed_when_parts_are_combined():
    padding = [Block(block_id=f"p{n}", text="The parties agree. " * 100) for n in range(20)]
    script = Script(lambda call: {"items": [] if call.ids else [RENT]})
    session = script.session(
        documents=LEASE + padding, outputs=[Facts], oversize="split", policy=Policy(context_limit=8000)
    )
    result = await session.map(questions(1, Facts)).check(OTHER_NAMES).run()
    assert [issue.code for issue in result.issues] == ["lost_in_combining"]


async def test_a_merge_across_documents_cannot_slip_in_a_quote_under_other_names():
    script = Script(lambda call: RENT | {"source_ids": call.ids} if call.ids else RENT)
    corpus = Corpus(script.model, [Document(doc_id="lease", blocks=LEASE)], outputs=[Fact, FactRow])
    result = await corpus.run(lambda session: session.map(questions(1, Fact)).check(OTHER_NAMES), reduce=FactRow)
    assert [issue.code for issue in result.issues] == ["unmatched_quote"]
    assert not result.verified(result.merged)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda plan: plan.followup(faithful, max_rounds=0),
        lambda plan: plan.reduce(output=Rows, max_rounds=0),
        lambda plan: plan.reduce(output=Rows).reduce(output=Rows),
        lambda plan: plan.check(CitationCheck(), on_failure="ignore"),
        lambda plan: plan.check(CitationCheck),
        lambda plan: load(b"%PDF-1.7"),
        lambda plan: load(None),
        lambda plan: Policy(concurrency=0),
        lambda plan: Budget(max_cost=-1),
        lambda plan: CitationRepair(max_rounds=-1),
        lambda plan: CitationCheck("quote", "quote"),
        lambda plan: GapFill(Claim, Claim),
        lambda plan: Script().session(output_mode="xml"),
    ],
)
def test_a_bad_argument_is_one_kind_of_error_with_a_code(mistake):
    with pytest.raises(ForkReduceError) as raised:
        mistake(Script().session().map(questions(1)))
    assert isinstance(raised.value, ValueError)
    assert raised.value.code in ("bad_argument", "bad_hook")

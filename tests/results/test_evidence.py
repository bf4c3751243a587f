"""Quotes in a plan, and the evidence behind answers and merged rows."""

import re

import pytest
from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse, ToolCallPart, UserPromptPart
from pydantic_ai.models.function import FunctionModel

from forkreduce import (
    Block,
    Citation,
    CitationCheck,
    CitationRepair,
    Document,
    ForkReduceError,
    Query,
    RunResult,
    Span,
    Traced,
    build,
)

FEES = [f"Fee {n} is {n}00 euro." for n in range(1, 11)]
LEASE = Document(
    doc_id="lease",
    blocks=[Block(block_id=f"b{n}", text=f"Note. {fee}", meta={"page": str(n)}) for n, fee in enumerate(FEES, 1)],
)


class Fact(Citation):
    claim: str


class Facts(BaseModel):
    items: list[Fact]


class Stamped(Fact):
    round: int = 0


class Row(Traced):
    text: str = ""


class Rows(BaseModel):
    items: list[Row]


class QuotedRow(Traced, Citation):
    round: int = 0


class QuotedRows(BaseModel):
    items: list[QuotedRow]


def fact(n, **changes):
    return {"claim": f"{n}00", "quote": FEES[n - 1], "block_id": f"b{n}", **changes}


def span(n):
    return Span("lease", n, f"b{n}", 6, 6 + len(FEES[n - 1]), FEES[n - 1])


def row_for_each(ids):
    return {"items": [{"source_ids": [id]} for id in ids]}


def one_row(ids):
    return {"items": [{"source_ids": ids}]}


class Script:
    """Answers "Fee N?" truly, unless `first` says otherwise. It keeps the repair requests that it gets."""

    def __init__(self, first=None, repaired=None, merge=one_row):
        self.first, self.repaired, self.merge = first or {}, repaired, merge
        self.repair_requests = []
        self.session = build(
            FunctionModel(self.reply),
            documents=LEASE,
            instructions="Quote the lease.",
            outputs=[Fact, Facts, Stamped, Rows, QuotedRows],
        )

    def reply(self, messages, info):
        content = [part.content for part in messages[-1].parts if isinstance(part, UserPromptPart)][-1]
        tail = content if isinstance(content, str) else content[-1]
        return ModelResponse([ToolCallPart(re.findall(r"calling the `(\w+)` tool", tail)[-1], self.answer(tail))])

    def answer(self, tail):
        if ids := re.findall(r"^id: (.+)$", tail, re.MULTILINE):
            return self.merge(ids)
        if asked := re.search(r"Fee (\d+)\?", tail):
            return self.first.get(int(asked[1])) or fact(int(asked[1]))
        self.repair_requests.append(tail)
        return self.repaired(tail) if callable(self.repaired) else self.repaired

    def plan(self, *numbers, output=Fact, **options):
        return self.session.map(queries(*numbers, output=output)).check(
            CitationCheck(), repair=CitationRepair(), **options
        )


def queries(*numbers, output=Fact):
    return [Query(f"Fee {n}?", output, id=f"fee{n}") for n in numbers]


async def test_an_answer_leads_to_its_span():
    result = await Script().plan(1, 2).run()
    answer = result.answers["fee2"]
    assert result.evidence(answer) == result.evidence(answer.output) == result.evidence("fee2") == [span(2)]
    assert result.complete


async def test_mending_costs_no_call():
    result = await Script({2: fact(2, quote="fee 2 is 200 EURO.", block_id="b7")}).plan(2).run()
    assert result.answers["fee2"].output == Fact(**fact(2))
    assert (result.usage.requests, result.reports[0].action, result.reports[0].repair_rounds) == (1, "repaired", 0)


@pytest.mark.parametrize(("output", "reply"), [(Fact, fact(1, quote=None, block_id=None)), (Facts, {"items": []})])
async def test_no_such_clause_passes_with_no_repair_call(output, reply):
    result = await Script({1: reply}).plan(1, output=output).run()
    assert (result.complete, result.usage.requests, result.evidence("fee1")) == (True, 1, [])


@pytest.mark.parametrize("output", [Fact, Stamped])
async def test_the_model_is_shown_the_nearest_passage_and_repairs_the_quote(output):
    script = Script({3: fact(3, quote="Fee 3 was 300 euro.")}, repaired=fact(3, quote="FEE 3 is 300 euro."))
    result = await script.plan(3, output=output).run()
    [request] = script.repair_requests
    assert FEES[2] in request
    assert (result.complete, result.usage.requests, result.evidence("fee3")) == (True, 2, [span(3)])


@pytest.mark.parametrize("repaired", [fact(5, claim="900"), fact(5, claim="900", quote=None, block_id=None)])
async def test_a_false_claim_stays_failing(repaired):
    false = fact(5, claim="900", quote="Fee 5 is 900 euro.")
    script = Script({5: false}, repaired)
    result = await script.plan(5).run()
    answer = result.answers["fee5"]
    assert (answer.status, answer.output, len(script.repair_requests)) == ("needs_review", Fact(**false), 2)
    assert (result.complete, result.verified(answer), result.evidence(answer)) == (False, False, [])


async def test_a_withdrawn_entry_still_fails():
    first = {"items": [fact(1, quote="invented"), fact(2, quote="made up")]}
    result = await Script({1: first}, {"items": [fact(2)]}).plan(1, output=Facts).run()
    answer = result.answers["fee1"]
    assert [failure.path for failure in answer.check_failures] == ["items[0]"]
    assert [result.evidence(item) for item in answer.output.items] == [[], [span(2)]]


async def test_a_check_that_checks_nothing_is_refused():
    script = Script()
    with pytest.raises(ForkReduceError, match="do nothing"):
        await script.session.map(queries(1)).check(CitationCheck(quote_field="excerpt")).run()


async def test_only_the_bad_entry_is_dropped():
    reply = {"items": [fact(n, quote="invented") if n == 4 else fact(n) for n in range(1, 11)]}
    plan = Script({1: reply}, reply, row_for_each).plan(1, output=Facts, on_failure="drop")
    result = await plan.reduce(output=Rows, each="items").run()
    assert [result.evidence(row) for row in result.merged.items] == [[span(n)] for n in range(1, 11) if n != 4]
    assert result.report.dropped == ["fee1[3]"]


async def test_rows_that_cite_an_unverified_answer_can_be_told_apart():
    bad = fact(2, quote="invented")
    result = await Script({2: bad}, bad, row_for_each).plan(1, 2).reduce(output=Rows).run()
    assert [(result.verified(row), result.evidence(row)) for row in result.merged.items] == [
        (True, [span(1)]),
        (False, []),
    ]
    assert result.report.unverified == ["fee2"]


@pytest.mark.parametrize(
    ("merge", "expected"), [(one_row, [list(range(1, 11))]), (row_for_each, [[n] for n in range(1, 11)])]
)
async def test_evidence_passes_through_tree_levels(merge, expected):
    result = await Script(merge=merge).plan(*range(1, 11)).reduce(output=Rows, max_batch=3).run()
    assert [result.evidence(row) for row in result.merged.items] == [[span(n) for n in row] for row in expected]
    assert result.complete


async def test_evidence_passes_through_rounds():
    plan = Script().plan(1, 2, 3).reduce(output=Rows, max_batch=2)
    result = await plan.followup(lambda state, _: queries(state.round + 3), max_rounds=3).run()
    [row] = result.merged.items
    assert sorted(result.evidence(row), key=lambda span: span.page) == [span(n) for n in range(1, 6)]
    assert result.evidence(result.rounds[0].merged.items[0]) == [span(1), span(2), span(3)]


def quoting(quote):
    return lambda ids: {"items": [{"source_ids": ids, "quote": quote, "block_id": "b9"}]}


async def test_the_merge_of_an_earlier_round_keeps_its_own_quotes():
    plan = Script(merge=quoting(FEES[8])).plan(1).reduce(output=QuotedRows)
    result = await plan.followup(lambda *_: queries(2)).run()
    for each in (result, RunResult.from_json(result.to_json(), outputs=[Fact, QuotedRows])):
        first, second = (record.merged.items[0] for record in each.rounds)
        assert each.evidence(first) == [span(9), span(1)] and each.verified(first)
        assert each.evidence(second) == [span(9), span(1), span(2)]


@pytest.mark.parametrize("invents", ["nobody", "answer", "merge"])
async def test_an_invented_quote_leaves_a_run_incomplete_even_without_a_check(invents):
    first = {1: fact(1, quote="invented")} if invents == "answer" else {}
    session = Script(first, merge=quoting("invented" if invents == "merge" else FEES[8])).session
    result = await session.map(queries(1)).reduce(output=QuotedRows).run()
    assert result.complete == result.verified(result.merged) == (invents == "nobody")


async def test_a_quote_that_the_merge_invents_is_caught():
    script = Script(merge=quoting("invented"), repaired=quoting("invented")(["fee1"]))
    result = await script.plan(1).reduce(output=QuotedRows).run()
    assert [failure.path for failure in result.report.check_failures] == ["items[0]"]
    assert not result.complete and not result.verified(result.merged.items[0])


@pytest.mark.parametrize("max_batch", [200, 2])
async def test_a_quote_in_the_merge_is_repaired(max_batch):
    shown = []

    def merge(ids):
        shown.append(ids)
        return quoting("Fee 9 was 900 euro.")(ids)

    script = Script(merge=merge, repaired=lambda _: quoting(FEES[8])(shown[-1]))
    result = await script.plan(1, 2, 3).reduce(output=QuotedRows, max_batch=max_batch).run()
    assert result.evidence(result.merged.items[0]) == [span(9), span(1), span(2), span(3)]
    assert result.complete


async def test_a_span_names_its_own_document():
    other = LEASE.model_copy(update={"doc_id": "annex"})
    model = FunctionModel(lambda *_: ModelResponse([ToolCallPart("Fact", fact(1, block_id="d2:b1"))]))
    session = build(model, documents=[LEASE, other], instructions="Quote.", outputs=[Fact])
    result = await session.map(queries(1)).check(CitationCheck()).run()
    assert [(span.document, span.block) for span in result.evidence("fee1")] == [("annex", "d2:b1")]


async def test_a_sentence_runs_over_pages_given_as_a_list():
    model = FunctionModel(lambda *_: ModelResponse([ToolCallPart("Fact", fact(3, quote="Buyer pays the fee."))]))
    session = build(model, documents=["Title", "", "Buyer pays\n3", "the fee."], instructions="Quote.", outputs=[Fact])
    result = await session.map(queries(1)).check(CitationCheck()).run()
    assert [(span.block, span.text) for span in result.evidence("fee1")] == [("b3", "Buyer pays"), ("b4", "the fee.")]

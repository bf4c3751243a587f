"""Each scenario runs in this process and on Temporal, and the results must be equal."""

import json
from dataclasses import dataclass, field

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from forkreduce import (
    Block,
    Budget,
    CheckFailure,
    CitationCheck,
    CitationRepair,
    Corpus,
    Document,
    GapFill,
    Policy,
    Query,
    RequireReason,
    RunError,
    build,
)
from forkreduce.contrib.temporal import workflow
from forkreduce.types.walk import path_of, walk
from tests.contrib.workers import QUICK, failed_workflow_tasks, histories
from tests.support import LEASE, OUTPUTS, Answer, Claim, Claims, Decide, Rows, Script, Summary, faithful, questions


@dataclass
class Scenario:
    recipe: object
    respond: object = faithful
    expect: object = lambda result: result.complete
    options: dict = field(default_factory=dict)
    documents: list = field(default_factory=lambda: LEASE)
    error: str | None = None
    strict: bool = False


def misquoting(call):
    if call.wants != "Claim" or call.continues:
        return None
    return {
        "question 1": {"quote": "six years", "block_id": "term"},
        "question 2": {"quote": "900 euro", "block_id": "pets"},
    }.get(call.question)


def reviewed(session, count=4):
    plan = session.map(questions(count, Claim)).check(CitationCheck(), repair=CitationRepair())
    return plan.filter(lambda claim: claim.block_id == "term").reduce(output=Rows)


def failing(call):
    if call.question == "question 2":
        raise ModelHTTPError(400, "scripted")
    if call.question == "question 3":
        raise ModelHTTPError(500, "scripted")
    return {} if call.question == "question 4" else None


async def dig_deeper(state, session):
    aside = await session.ask(Query("aside", Answer, "aside"))
    return [Query(f"more on {aside.output.text}", Answer, "more", history=state.results[0].messages)]


def judged(session):
    async def judge(output, *, documents):
        verdict = await session.ask(Query(f"judge {output.text}", Answer, f"judge {output.text}"))
        return [CheckFailure("doubt", verdict.output.text, "$")] if "2" in output.text else []

    return session.map(questions(3)).check(judge)


async def judged_in_context(output, *, documents, context):
    await context.ask(Query(f"judge {context.query.tail}", Answer))


def shouting(output, *, documents):
    output.text = output.text.upper()


def finding_pets(call):
    if call.wants == "Claims":
        claim = (
            {"block_id": "pets", "quote": "No pets"} if "Scope" in call.tail else {"block_id": "term", "quote": "five"}
        )
        return {"items": [claim]}
    return None


def broken(*arguments, **keywords):
    raise KeyError("no such clause")


def packing(call):
    return {"answers": [{"id": n, "output": {"text": n}} for n in call.ids[1:]]} if "Pack" in call.wants else None


def forgetful(call):
    return {"source_ids": call.ids[1:]} if call.wants == "Summary" else None


def statuses(result):
    return [answer.status for answer in result.answers.values()]


LONG = [Block(block_id=f"b{n}", text=f"Clause {n}. " + "The parties agree. " * 100) for n in range(20)]
IN_ORDER = {"policy": Policy(concurrency=1)}
"""The calls that hooks make are listed as they finish."""
SCENARIOS = {
    "check, repair, mend and filter": Scenario(
        reviewed, misquoting, lambda r: statuses(r) == ["ok", "filtered", "ok", "ok"] and r.evidence("q1")
    ),
    "tree reduce": Scenario(lambda s: s.map(questions(9)).reduce(output=Summary, max_batch=3)),
    "reasons": Scenario(
        lambda s: s.map(questions(3)).reduce(output=Summary, coverage=Decide(lambda r: RequireReason(r.uncovered))),
        forgetful,
        lambda r: r.report.reasons,
    ),
    "failures": Scenario(
        lambda s: s.map(questions(4)).reduce(output=Rows),
        failing,
        lambda r: statuses(r) == ["ok", "failed", "failed", "ok"],
    ),
    "follow-up": Scenario(
        lambda s: s.map(questions(2)).reduce(output=Rows).followup(dig_deeper), expect=lambda r: len(r.rounds) == 2
    ),
    "a check that asks the model": Scenario(
        judged, expect=lambda r: statuses(r) == ["ok", "needs_review", "ok"], options=IN_ORDER
    ),
    "a check that asks through its context": Scenario(
        lambda s: s.map(questions(1)).check(judged_in_context), expect=lambda r: r.usage.requests == 2
    ),
    "a check that edits its output": Scenario(
        lambda s: s.map(questions(2)).check(shouting), expect=lambda r: r.answers["q2"].output.text == "QUESTION 2"
    ),
    "half a surrogate pair in a quote": Scenario(
        lambda s: s.map(questions(1)).check(lambda o, documents: [CheckFailure("odd", "a\ud800", "$", quote="\ud800")]),
        expect=lambda r: statuses(r) == ["needs_review"],
    ),
    "gap fill and each": Scenario(
        lambda s: s.map(questions(2, Claims)).reduce(output=Rows, each="items").followup(GapFill(Claims, Claim)),
        finding_pets,
        lambda r: r.complete and "gap-r1-pets" in r.answers,
    ),
    "a budget policy raises": Scenario(
        lambda s: s.map(questions(2)),
        expect=lambda r: statuses(r) == ["ok", "failed"],
        options={"policy": Policy(budget=Budget(max_requests=1), budget_policy=broken)},
        error="hook_error",
    ),
    "packs": Scenario(lambda s: s.map(questions(8)).reduce(output=Rows), packing, options={"pack": 4}),
    "twins": Scenario(
        lambda s: s.map([Query("same", Answer), Query("same", Answer)]), expect=lambda r: r.usage.requests == 1
    ),
    "split": Scenario(
        lambda s: s.map(questions(2)).reduce(output=Rows),
        expect=lambda r: r.complete and r.usage.requests > 6,
        options={"oversize": "split", "policy": Policy(context_limit=8000)},
        documents=LONG,
    ),
    "budget": Scenario(
        lambda s: s.map(questions(5)),
        expect=lambda r: statuses(r) == ["ok"] * 3 + ["failed"] * 2,
        options={"policy": Policy(concurrency=1, budget=Budget(max_requests=3))},
    ),
    "a check raises": Scenario(
        lambda s: s.map(questions(1)).check(broken), expect=lambda r: r.answers["q1"].output, error="hook_error"
    ),
    "a follow-up raises": Scenario(
        lambda s: s.map(questions(2)).followup(broken), expect=lambda r: statuses(r) == ["ok"] * 2, error="hook_error"
    ),
    "strict": Scenario(
        lambda s: s.map(questions(2)), failing, lambda r: r.answers["q1"].output, error="http_400", strict=True
    ),
}


def timeless(text):
    """Every value of a saved result by its path, apart from times and the ids that each payment draws."""
    data = json.loads(
        text, object_hook=lambda row: row | {"receipts": [*row["receipts"].values()]} if "receipts" in row else row
    )
    values = {path_of(steps): value for steps, value in walk(data) if not isinstance(value, dict | list)}
    return {
        path: value
        for path, value in values.items()
        if not path.endswith(("_ms", "timestamp", "duration", "tool_call_id"))
    }


async def outcome(running):
    try:
        return await running, None
    except RunError as error:
        return error.result, (error.code, error.message)


async def on_both(scenario, cluster, tmp_path):
    here, there = Script(scenario.respond), Script(scenario.respond)
    options = {"instructions": "Read.", "outputs": OUTPUTS, "policy": QUICK, **scenario.options}
    session = build(here.model, documents=scenario.documents, store=tmp_path / "local.db", **options)
    local, local_error = await outcome(scenario.recipe(session).run(strict=scenario.strict))
    async with cluster.worker(there.model, scenario.recipe, **options):
        handle = await cluster.start(documents=scenario.documents, strict=scenario.strict)
        durable, error = await outcome(handle.result())
    assert timeless(durable.to_json()) == timeless(local.to_json())
    assert error == local_error
    assert sorted(call.tail for call in there.calls) == sorted(call.tail for call in here.calls)
    assert scenario.expect(durable)
    assert (error and error[0]) == scenario.error
    found = await histories(cluster.client, handle.id)
    assert failed_workflow_tasks(found) == []
    return found


@pytest.mark.parametrize("name", SCENARIOS)
async def test_a_plan(name, cluster, tmp_path):
    await on_both(SCENARIOS[name], cluster, tmp_path)


async def test_the_history_does_not_grow_with_the_calls(cluster, tmp_path):
    [history] = await on_both(Scenario(lambda s: reviewed(s, 210), misquoting), cluster, tmp_path)
    assert len(history.events) < 20


@pytest.mark.parametrize("page", [2, 100])
async def test_a_corpus(page, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(workflow, "DOCUMENTS_A_HISTORY", page)
    (tmp_path / "empty.txt").write_text("")
    items = [*(Document(doc_id=f"lease {n}", blocks=LEASE) for n in range(4)), tmp_path / "empty.txt"]

    def recipe(session):
        name = session.documents.documents[0].doc_id
        plan = broken() if name == "lease 1" else reviewed(session)
        return plan.followup(broken) if name == "lease 2" else plan

    options = {"instructions": "Read.", "outputs": OUTPUTS, "policy": QUICK}
    corpus = Corpus(Script(misquoting).model, items, store=tmp_path / "local.db", **options)
    local = await corpus.run(recipe, reduce=Summary)
    async with cluster.worker(Script(misquoting).model, recipe):
        durable = await cluster.run(corpus=items, reduce=Summary)
    for name, result in [("local", local), ("durable", durable)]:
        result.save(tmp_path / name)
    assert timeless((tmp_path / "durable").read_text()) == timeless((tmp_path / "local").read_text())
    assert list(durable.failures) == ["lease 1", "lease 2", "empty.txt"]
    assert durable.evidence(durable.merged) == local.evidence(local.merged) != []

"""A JSON schema works wherever an output class does."""

import copy
import gc
import json
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_ai import StructuredDict
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel
from temporalio.worker import Worker

from forkreduce import (
    AskAgain,
    Citation,
    CitationCheck,
    CitationRepair,
    ClaimCheck,
    Corpus,
    CorpusResult,
    ForkReduceError,
    GapFill,
    Policy,
    Query,
    RunResult,
    SecondLook,
    build,
    map_reduce,
)
from forkreduce.contrib.temporal import ForkReducePlugin, start_run
from forkreduce.report import write_report
from forkreduce.testing import KeywordModel
from tests.support import Claims, Rows

TEXT = {"type": "string"}
LEASE = ["The rent is 900 euro a month.", "The deposit is 1800 euro."]
RENT = {"quote": LEASE[0], "block_id": "b1"}


def record(title=None, /, **fields):
    return {"type": "object", "properties": fields, "required": list(fields)} | ({"title": title} if title else {})


def many(item):
    return {"type": "array", "items": item}


TERM = record("Term", answer=TEXT, source={"anyOf": [{"$ref": "#/$defs/Source"}, {"type": "null"}]})
TERM["$defs"] = {"Source": Citation.model_json_schema()}
ITEMS, MERGE = Claims.model_json_schema(), Rows.model_json_schema()
LIST = next(iter(ITEMS["properties"]))


def scripted(schema, *replies, **options):
    """A session whose model gives these replies in turn, and the last prompt of each request."""
    prompts = []

    def reply(messages, info):
        prompts.append(str(messages[-1].parts[-1].content))
        return ModelResponse([TextPart(json.dumps(replies[min(len(prompts), len(replies)) - 1]))])

    return build(FunctionModel(reply), documents=LEASE, outputs=[schema], output_mode="prompted", **options), prompts


def questions(schema):
    return [Query(f"What is the {name}?", copy.deepcopy(schema), name) for name in ("rent", "deposit")]


@pytest.mark.parametrize("mode", ["tools", "prompted", "native"])
@pytest.mark.parametrize("pack", [1, 2])
@pytest.mark.parametrize("wrap", [dict, StructuredDict])
async def test_a_plan_is_checked_merged_stored_saved_and_reported(mode, pack, wrap, tmp_path):
    def plan():
        options = {"output_mode": mode, "pack": pack, "store": tmp_path / "calls.db", "warmup": False}
        session = build(KeywordModel(), documents=LEASE, outputs=[wrap(TERM), wrap(MERGE)], **options)
        asked = session.map(questions(wrap(TERM))).check(CitationCheck(), repair=CitationRepair())
        return asked.check(ClaimCheck(), repair=AskAgain()).reduce(output=wrap(MERGE))

    assert plan().estimate().calls == 2 // pack + 1
    result = await plan().run()
    rent = result.answers["rent"].output
    assert result.complete and result.usage.requests == 2 // pack + 1
    assert type(rent) is dict and type(result.merged) is dict and rent["source"] == RENT
    assert [span.block for span in result.evidence(result.merged)] == ["b1", "b2"]
    assert (await plan().run()).usage.requests == 0

    loaded = RunResult.from_json(result.to_json(), outputs=[wrap(TERM), wrap(MERGE)])
    assert loaded.merged == result.merged and loaded.verified(loaded.answers["rent"].output)
    write_report(loaded, tmp_path / "out")
    assert "900 euro" in (tmp_path / "out" / "answers.csv").read_text()


@pytest.mark.parametrize("bad", [{}, {"n": "1"}, {"n": 9}, {"n": 1, "day": "next May"}, [1]])
async def test_a_reply_that_does_not_fit_is_asked_for_again(bad):
    schema = record("Count", n={"type": "integer", "maximum": 5})
    schema["properties"]["day"] = {"type": "string", "format": "date"}
    session, prompts = scripted(schema, bad, {"n": 1})
    assert (await session.ask(Query("How many?", schema))).output == {"n": 1}
    assert len(prompts) == 2 and "not a valid Count" in prompts[1]


async def test_a_recursive_schema_is_validated_at_depth_and_a_list_in_a_string_is_decoded():
    schema = record(name=TEXT, parts=many({"$ref": "#"}))
    good = {"name": "a", "parts": [{"name": "b", "parts": []}]}
    session, prompts = scripted(schema, good | {"parts": [{"name": 1}]}, good | {"parts": json.dumps(good["parts"])})
    assert (await session.ask(Query("Parts?", schema))).output == good and len(prompts) == 2


async def test_an_invented_quote_is_repaired():
    invented = {"answer": "900", "source": RENT | {"quote": "Tenants owe nine hundred."}}
    session, _ = scripted(TERM, invented, {"answer": "900", "source": RENT})
    result = await session.map([Query("Rent?", TERM)]).check(CitationCheck(), repair=CitationRepair()).run()
    assert result.complete and result.answers["q1"].output["source"] == RENT


async def test_half_a_citation_does_not_escape_the_check():
    schema = record(quote=TEXT, block_id=TEXT) | {"required": []}
    session, _ = scripted(schema, {"quote": "Tenants owe nine hundred."})
    result = await session.map([Query("Rent?", schema)]).run()
    assert result.answers["q1"].status == "needs_review"


@pytest.mark.parametrize("uncited", [{"text": "900 euro", "sources": []}, {"text": "900 euro"}])
async def test_an_entry_does_not_borrow_the_quotes_of_its_neighbour(uncited):
    schema = record(items=many(record(text=TEXT, sources=many(Citation.model_json_schema())) | {"required": []}))
    session, _ = scripted(schema, {"items": [{"text": "900 euro", "sources": [RENT]}, uncited]})
    result = await session.map([Query("Rent?", schema)]).check(ClaimCheck()).run()
    assert {fault.path for fault in result.answers["q1"].check_failures} == {"items[1].text"}


async def test_sweeps_entries_follow_ups_and_checks_that_ask():
    leads = record("Leads", leads=many(record(block_id=TEXT, question=TEXT)))
    asked = []

    async def check(output, *, documents, context):
        asked.append((await context.ask(Query("What is the rent?", TERM), documents=False)).output)

    session = build(KeywordModel(), documents=LEASE, outputs=[ITEMS, MERGE, leads])
    plan = session.map([Query("What is the rent?", ITEMS, "all", sweep=LIST)]).check(SecondLook()).check(check)
    result = await plan.reduce(output=MERGE, each="items").followup(GapFill(leads, ITEMS)).run()
    assert result.answers["all"].output[LIST][0]["quote"] == LEASE[0]
    assert "all[0]" in result.report.covered and type(asked[0]) is dict
    assert result.failures == []


async def test_the_other_entry_points(tmp_path):
    for number, text in enumerate(LEASE):
        (tmp_path / f"{number}.txt").write_text(text)
    corpus = Corpus(KeywordModel(), tmp_path, outputs=[TERM, MERGE])
    result = await corpus.run(lambda session: session.map(questions(TERM)), reduce=MERGE)
    result.save(tmp_path / "saved.json")
    assert result.complete and CorpusResult.load(tmp_path / "saved.json", outputs=[TERM, MERGE]).merged == result.merged

    session = build(KeywordModel(), documents=LEASE, outputs=[MERGE])
    assert len((await session.reduce(LEASE, output=MERGE, max_batch=1)).report.covered) == 2
    note = record(text=TEXT)
    reduced = await map_reduce(KeywordModel(), LEASE, task="Find the rent.", mapper=note, reducer=dict(note))
    assert reduced.complete and list(reduced.merged) == ["text"]


async def test_a_split_document():
    blocks = [LEASE[0], *(f"Clause {number} says little. " * 40 for number in range(60)), "The rent is due monthly."]
    session = build(
        KeywordModel(), documents=blocks, outputs=[TERM], oversize="split", policy=Policy(context_limit=12_000)
    )
    result = await session.map(questions(TERM)[:1]).check(CitationCheck()).run()
    assert session.parts > 1 and result.complete and "rent" in result.answers["rent"].output["source"]["quote"]


@pytest.mark.parametrize(
    "field",
    [
        True,
        {"enum": [1, 2]},
        {"type": "array", "items": True},
        {"properties": {"a": TEXT}, "required": ["a"]},
        {"allOf": [Citation.model_json_schema(), record(a=TEXT)]},
        record(a=TEXT, b=TEXT) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"$ref": "#/definitions/a b"},
    ],
)
@pytest.mark.parametrize("pack", [1, 2])
async def test_the_keyword_model_fills_hand_written_schemas(field, pack):
    schema = record(value=field) | {"definitions": {"a b": TEXT}, "$schema": "http://json-schema.org/draft-07/schema#"}
    session = build(KeywordModel(), documents=LEASE, outputs=[schema], pack=pack, warmup=False)
    result = await session.map(questions(schema)).run()
    assert result.complete and result.usage.requests == 2 // pack


async def test_an_empty_answer_is_an_answer():
    schema = {"type": "object", "properties": {"note": TEXT}}
    session, _ = scripted(schema, {"source_ids": 5})
    result = await session.map([Query("Any note?", schema)]).run()
    loaded = RunResult.from_json(result.to_json(), outputs=[schema])
    assert loaded.complete and loaded.answers["q1"].output == {} and len(loaded.records()) == 1


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
@pytest.mark.parametrize("mode", ["tools", "native"])
async def test_providers_take_the_schema(sim, provider, mode, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", sim.url)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{sim.url}/v1")
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "simulated")
    model = {"anthropic": "anthropic:claude-sonnet-4-6", "openai": "openai:gpt-5.2"}[provider]
    session = build(model, documents=LEASE, outputs=[TERM], output_mode=mode, pack=2)
    result = await session.map(questions(TERM)).run()
    assert result.complete and result.answers["rent"].output["source"] == RENT


async def test_on_temporal(client, tmp_path):
    for number, text in enumerate(LEASE):
        (tmp_path / f"{number}.txt").write_text(text)
    files = sorted(tmp_path.glob("*.txt"))
    shared = {"outputs": [TERM, MERGE], "store": tmp_path / "calls.db"}
    plugin = ForkReducePlugin(KeywordModel(), recipes={"ask": lambda session: session.map(questions(TERM))}, **shared)
    async with Worker(client, task_queue="schemas", plugins=[plugin]):
        run = await start_run(client, "ask", corpus=files, reduce=MERGE, task_queue="schemas", **shared)
        result = await run.result()
    assert result.complete and type(result.merged) is dict
    assert result.documents["0.txt"].result.answers["rent"].output["source"]["quote"] == LEASE[0]


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(25)} | {"d25": TEXT}


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({}, '"type": "object"'),
        (many(TEXT), '"type": "object"'),
        (record(a={"type": "text"}), "invalid JSON schema"),
        (record(a=5), "invalid JSON schema"),
        ({"type": "object", "properties": 5}, "invalid JSON schema"),
        (record(a={"$ref": "other.json"}), "Nothing is fetched"),
        (record(a={"$ref": "#/$defs/Gone"}), "points at no schema"),
        ({"$ref": "#"}, "leads back"),
        (record(a={"$ref": "#/$defs/d0"}) | {"$defs": DOUBLING}, "20,000 parts"),
        (record(a={"description": "x" * 100_000}), "limit is 100,000"),
        (record(a={"pattern": "("}), "pattern|regex"),
        (record(a={"default": object()}), "not JSON serializable"),
    ],
)
def test_a_schema_that_cannot_work_is_refused(schema, reason):
    with pytest.raises(ForkReduceError, match=reason) as raised:
        build(KeywordModel(), documents=LEASE, outputs=[schema])
    assert raised.value.code == "bad_outputs"


@given(st.lists(st.text(max_size=8), min_size=1, max_size=3, unique=True), st.none() | st.text(max_size=70))
def test_equal_schemas_are_one_output_whatever_their_names(names, title):
    first = Query("?", record(title, **dict.fromkeys(names, TEXT))).output
    schema = record(title, **dict.fromkeys(reversed(names), TEXT)) | {"required": names}
    second = Query("?", dict(reversed(schema.items()))).output
    assert first == second and first.__name__ == second.__name__
    assert first.__name__.isascii() and first.__name__[0].isalpha() and len(first.__name__) <= 60


async def test_a_schema_is_forgotten_after_its_request():
    schema = record("Once", text=TEXT)
    query = Query("What is the rent?", schema)
    result = await build(KeywordModel(), documents=LEASE, outputs=[schema], pack=2).map([query]).run()
    RunResult.from_json(result.to_json(), outputs=[schema])
    kind = weakref.ref(query.output)
    del query, result
    for number in range(40):
        Query("?", record(f"Other{number}", text=TEXT))
    gc.collect()
    assert kind() is None

import asyncio
import json
import logging
import warnings
from pathlib import Path

import pytest
from pydantic import BaseModel, create_model
from pydantic_ai.messages import ModelRequest, ModelResponse, ToolCallPart, UserPromptPart
from pydantic_ai.models.test import TestModel
from pydantic_ai.usage import RequestUsage

from forkreduce import (
    END_MARKER,
    Block,
    Budget,
    ContextEstimateWarning,
    Document,
    ForkReduceError,
    Policy,
    PrefixMismatchWarning,
    Query,
    UnregisteredOutputError,
    build,
)
from tests.support import Answer, Rows, Script, questions


def session_of(documents="The rent is 900 euro.", **options):
    return build(TestModel(), documents=documents, **{"instructions": "Read.", "outputs": [Answer], **options})


def test_the_same_session_has_the_same_hash_and_any_change_gives_another():
    ordered = create_model("Pair", left=str, right=str)
    reordered = create_model("Pair", right=str, left=str)
    variants = [
        {},
        {"documents": "The rent is 901 euro."},
        {"instructions": "Skim."},
        {"output_mode": "prompted"},
        {"outputs": [Answer, Rows]},
        {"outputs": [Rows, Answer]},
        {"outputs": [ordered]},
        {"outputs": [reordered]},
    ]
    hashes = [session_of(**options).prefix_hash for options in variants]
    assert hashes == [session_of(**options).prefix_hash for options in variants]
    assert len(set(hashes)) == len(variants)


@pytest.mark.parametrize(
    ("raw", "clean"), [("a\0b\x7f", "ab"), ("10\f20\v30\x1c40", "10 20 30 40"), ("a\ud800b", "a\ufffdb")]
)
def test_control_characters_are_cleaned_before_hashing(raw, clean):
    assert session_of(raw).documents.block_text("b1") == clean
    assert session_of(raw).prefix_hash == session_of(clean).prefix_hash


def test_text_cannot_pass_for_a_header_or_the_end_marker():
    forged, real = session_of(f"one\n[block b2]\ntwo {END_MARKER}"), session_of(["one", f"two {END_MARKER}"])
    assert forged.prefix_hash != real.prefix_hash
    assert forged.rendered_documents.count(END_MARKER) == 1
    assert forged.rendered_documents.endswith(f"\n{END_MARKER}")
    assert "\n[block b2]" not in forged.rendered_documents


def test_a_blank_page_is_skipped_and_keeps_its_number():
    assert list(session_of(["one", " \n", "three"]).documents.blocks) == ["b1", "b3"]


def test_two_documents_can_use_the_same_block_id():
    files = [Document(doc_id=name, blocks=[Block(block_id="p1", text=name)]) for name in ("a", "b")]
    assert {name: block.text for name, block in session_of(files).documents.blocks.items()} == {
        "d1:p1": "a",
        "d2:p1": "b",
    }


def test_block_labels_are_shown_only_when_asked_for():
    block = Block(block_id="x", text="text", meta={"page": "7", "heading": "Rent"})
    assert "Rent" not in session_of(block).rendered_documents
    assert '[block x page="7" heading="Rent"]' in session_of(block, show_meta=["page", "heading"]).rendered_documents


def test_a_path_is_loaded_and_a_path_given_as_text_is_refused(tmp_path):
    file = tmp_path / "lease.txt"
    file.write_text("The rent is 900 euro.")
    assert session_of(file).documents.documents[0].doc_id == "lease.txt"
    with pytest.raises(ForkReduceError, match=r"Pass Path\("):
        session_of(str(file))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"documents": " "}, "no text"),
        ({"documents": []}, "no text"),
        ({"documents": b"bytes"}, "not bytes"),
        ({"documents": {"name": "text"}}, "not dict"),
        ({"documents": {"one", "two"}}, "not set"),
        ({"documents": Path("absent.txt")}, "absent.txt"),
        ({"documents": [Block(block_id="x", text="a"), Block(block_id="x", text="b")]}, "used twice"),
        ({"outputs": []}, "at least one"),
        ({"outputs": [str]}, "BaseModel"),
        ({"outputs": Answer}, "list of types"),
        ({"outputs": [Answer, create_model("Answer")]}, "named Answer"),
        ({"output_mode": "json"}, "output_mode"),
        ({"warmup": "yes"}, "warmup"),
        ({"pack": 0}, "pack"),
        ({"executor": print}, "run_query"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ForkReduceError, match=message):
        session_of(**options)


def test_an_unknown_model_string_is_a_clear_error():
    with pytest.raises(ForkReduceError, match="nowhere:model"):
        build("nowhere:model", documents="text", outputs=[Answer])


@pytest.mark.parametrize(
    "make",
    [
        lambda: Policy(concurrency=0),
        lambda: Policy(retries=-1),
        lambda: Policy(timeout=0),
        lambda: Policy(repair_failure="ignore"),
        lambda: Budget(max_cost=float("nan")),
    ],
)
def test_bad_limits_are_value_errors(make):
    with pytest.raises(ValueError):
        make()


async def test_fork_keeps_order_and_leaves_the_callers_queries_alone():
    asked = [Query("first", Answer), Query("second", Answer, "q1"), Query("third", Answer)]
    results = await Script().session().fork(asked)
    assert [(r.query_id, r.output.text) for r in results] == [("q2", "first"), ("q1", "second"), ("q3", "third")]
    assert [query.id for query in asked] == [None, "q1", None]
    assert [result.query.tail for result in results] == ["first", "second", "third"]


@pytest.mark.parametrize(
    ("queries", "error"),
    [
        ([Query("a", Answer), Query("b", create_model("Other"))], UnregisteredOutputError),
        ([Query("a", Answer, "x"), Query("b", Answer, "x")], ForkReduceError),
        ([Query("a", Answer, "two\nlines")], ForkReduceError),
        ([Query(" ", Answer)], ForkReduceError),
        (["a question"], ForkReduceError),
    ],
)
async def test_bad_queries_are_refused_before_any_call(queries, error):
    script = Script()
    with pytest.raises(error):
        await script.session().fork(queries)
    assert script.calls == []


async def test_every_call_offers_the_same_tools_with_their_own_descriptions():
    script = Script()
    await script.session().fork([Query("a", Answer), Query("b", Rows)])
    first, second = (call.info.output_tools for call in script.calls)
    assert first == second
    assert max(len(tool.description) for tool in first) < 60


@pytest.mark.parametrize("wrap", ["{}", "```json\n{}\n```", "Here it is:\n```\n{}\n```"])
async def test_prompted_mode_puts_the_schema_in_the_tail(wrap):
    script = Script(lambda call: wrap.format('{"text": "yes"}'))
    result = await script.session(output_mode="prompted").ask(Query("Pets?", Answer))
    assert result.output == Answer(text="yes")
    assert script.calls[0].info.output_tools == []
    assert json.loads(script.calls[0].tail.splitlines()[-1])["required"] == ["text"]


async def test_a_recursive_type_can_be_an_output():
    class Clause(BaseModel):
        title: str
        parts: list["Clause"] = []

    script = Script(lambda call: {"title": "1", "parts": [{"title": "1.1"}]})
    result = await script.session(outputs=[Clause]).ask(Query("Outline?", Clause))
    assert result.output.parts[0].title == "1.1"


async def test_a_branch_continues_from_its_history():
    script = Script()
    session = script.session()
    first = await session.ask(Query("first", Answer))
    with warnings.catch_warnings(action="error"):
        second = await session.ask(Query("second", Answer, history=first.messages))
    assert second.messages[: len(first.messages)] == first.messages
    assert session.starts_with_prefix(second.messages)
    assert script.calls[1].continues


async def test_a_foreign_history_warns_and_still_runs():
    history = [ModelRequest([UserPromptPart("Other documents.")])]
    with pytest.warns(PrefixMismatchWarning):
        result = await Script().session().ask(Query("go on", Answer, history=history))
    assert result.output.text == "go on"


async def test_another_registered_tool_is_retried_with_feedback():
    script = Script(lambda call: None if call.continues else ModelResponse([ToolCallPart("Rows", {"items": []})]))
    result = await script.session().ask(Query("a", Answer))
    assert (result.failure, result.attempts, result.usage.input_tokens) == (None, 2, 200)
    assert "`Rows` instead of `Answer`" in script.calls[1].tail


@pytest.mark.parametrize(("read", "detail", "hits"), [(80, 70, 80), (0, 70, 70)])
async def test_cache_hits_are_never_counted_twice(read, detail, hits):
    usage = RequestUsage(input_tokens=100, cache_read_tokens=read, details={"prompt_cache_hit_tokens": detail})
    script = Script(lambda call: ModelResponse([ToolCallPart("Answer", {"text": "a"})], usage=usage))
    assert (await script.session().ask(Query("a", Answer))).cache_hit_tokens == hits


async def test_estimates_over_the_context_limit_warn_and_never_block(caplog):
    with caplog.at_level(logging.WARNING, "forkreduce.context"), pytest.warns(ContextEstimateWarning):
        session = Script().session(policy=Policy(context_limit=4096))
        result = await session.map([Query("short", Answer), Query("long " * 4000, Answer)]).run()
    assert result.complete
    assert [(w.where, w.limit, w.reserve) for w in result.context_warnings] == [
        ("prefix", 4096, 4096),
        ("request", 4096, 4096),
    ]
    assert caplog.messages == [warning.message for warning in result.context_warnings]


def test_a_prefix_that_just_fits_does_not_warn():
    with pytest.warns(ContextEstimateWarning):
        tokens = session_of(policy=Policy(context_limit=1)).context_warning.estimated_tokens
    assert session_of(policy=Policy(context_limit=tokens, context_reserve=0)).context_warning is None


def test_one_session_works_in_two_event_loops():
    session = Script().session(policy=Policy(concurrency=2, budget=Budget(max_total_tokens=10**6)))
    for _ in range(2):
        assert [result.failure for result in asyncio.run(session.fork(questions(6)))] == [None] * 6


async def test_pydantic_ais_test_model_answers_each_type():
    result = await session_of(outputs=[Answer, Rows]).fork([Query("a", Answer), Query("b", Rows)])
    assert [type(each.output) for each in result] == [Answer, Rows]


async def test_results_share_the_documents_and_print_briefly():
    session = Script().session(documents="clause " * 13_000)
    result = await session.map(questions(41)).reduce(output=Rows).run()
    assert len(repr(result)) < 300
    assert len(repr(result.answers["q1"])) < 400
    assert all(each.messages[0].parts[0].content is session.rendered_documents for each in result.results)


def test_a_missing_key_is_named_and_nothing_else_is_advised(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    with pytest.raises(ForkReduceError, match=r"ANTHROPIC_API_KEY.*provider\.$"):
        build("anthropic:claude-sonnet-4-6", documents="Text.", outputs=[Answer])

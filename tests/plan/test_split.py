import json
import re

import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from pydantic import BaseModel
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart

from forkreduce import (
    END_MARKER,
    Block,
    Budget,
    Citation,
    CitationCheck,
    CitationRepair,
    Corpus,
    Document,
    ForkReduceError,
    Policy,
    Query,
    RunResult,
    build,
    load,
)
from simulator import Simulator
from tests.support import OUTPUTS, Answer, Claim, Rows, Script, questions

pytestmark = pytest.mark.filterwarnings("error::forkreduce.ContextEstimateWarning")

WINDOW = 4000


def blocks(count=60):
    filler = "The parties shall keep their records in good order. " * 8
    return [Block(block_id=f"b{n}", text=f"Clause {n} says so. {filler}") for n in range(count)]


def split(script, documents=None, policy=None, **options):
    policy = Policy(**{"context_limit": WINDOW, "retry_backoff": 0, **(policy or {})})
    return script.session(documents=documents or blocks(), policy=policy, oversize="split", **options)


def text_of(call):
    return call.messages[0].parts[0].content


def blocks_of(call):
    return re.findall(r"^\[block (.*)\]$", text_of(call), re.MULTILINE)


def inputs_of(call):
    return [json.loads(line) for line in call.tail.splitlines() if line.startswith("{")]


def finder(quote):
    """Quotes the passage from the part that has it, and combines by taking the first quote."""

    def respond(call):
        if call.wants != "Claim":
            return None
        if call.ids:
            return max(inputs_of(call), key=lambda claim: bool(claim["quote"]))
        before, found, _ = text_of(call).partition(quote)
        block_id = re.findall(r"\[block (.*)\]", before)[-1] if found else None
        return {"quote": found or None, "block_id": block_id}

    return respond


async def test_each_part_is_asked_and_the_answers_are_combined_and_counted_once():
    script = Script(finder("Clause 59 says so."))
    session = split(script)
    result = await session.map(questions(3, Claim)).check(CitationCheck()).reduce(output=Rows).run()
    assert result.complete and session.parts > 3 and result.report.covered == ["q1", "q2", "q3"]
    asked = [blocks_of(call) for call in script.calls if call.question == "question 1"]
    assert [name for part in asked for name in part] == [block.block_id for block in blocks()]
    assert [(span.block, span.start) for span in result.evidence(result.merged)] == [("b59", 0)]
    assert result.usage.requests == len(script.calls) == 3 * (session.parts + 1) + 1
    assert result.usage.input_tokens == 100 * len(script.calls)
    assert result.answers["q1"].attempts == session.parts + 1
    assert all(text_of(call) == END_MARKER for call in script.calls if call.ids)
    assert "question: question 1" in script.calls[[bool(call.ids) for call in script.calls].index(True)].tail
    assert RunResult.from_json(result.to_json(), outputs=OUTPUTS).evidence("q1") == result.evidence("q1")


async def test_a_document_that_fits_is_not_split():
    script = Script()
    session = split(script, blocks(3))
    assert session.parts == 1 and session.prefix_hash == script.session(documents=blocks(3)).prefix_hash
    assert (await session.map(questions(2)).run()).usage.requests == 2


def test_no_window_or_no_room_is_a_clear_error():
    with pytest.raises(ForkReduceError, match="context_limit"):
        Script().session(oversize="split")
    with pytest.raises(ForkReduceError, match="max_tokens"):
        split(Script(), model_settings={"max_tokens": WINDOW})
    with pytest.raises(ForkReduceError, match="oversize"):
        Script().session(oversize="cut")


@pytest.mark.parametrize("where", ["part", "overflow", "combine"])
async def test_an_answer_fails_unless_every_call_behind_it_succeeds(where):
    def respond(call):
        if call.ids if where == "combine" else "b59" in blocks_of(call):
            raise ModelHTTPError(400, "m", "prompt is too long: 9000 tokens > 4000" if where == "overflow" else "no")

    script = Script(respond)
    result = await split(script).map(questions(2)).run()
    assert [(answer.status, answer.output) for answer in result.answers.values()] == [("failed", None)] * 2
    assert not result.complete and result.usage.requests == len(script.calls)
    hint = {"part": "gave no answer", "overflow": "lower Policy", "combine": "could not be combined"}[where]
    assert hint in result.failures[0].message and result.failures[0].query_id == "q1"


async def test_a_query_too_long_for_the_window_is_not_sent():
    script = Script()
    long, short = await split(script).fork([Query("why " * WINDOW, Answer), Query("Why?", Answer)])
    assert (long.failure.code, long.attempts, short.status) == ("context_overflow", 0, "ok")
    assert max(len(call.tail) for call in script.calls) < WINDOW


async def test_long_part_answers_are_combined_in_a_tree():
    def respond(call):
        seen = [item["text"].strip(".") for item in inputs_of(call)] or blocks_of(call)
        return {"text": " ".join(seen) + "." * (0 if call.ids else 2000)}

    script = Script(respond)
    answer = await split(script).ask(Query("Which blocks?", Answer))
    assert answer.output.text.split() == [block.block_id for block in blocks()]
    assert sum(bool(call.ids) for call in script.calls) > 1 and answer.usage.requests == len(script.calls)


async def test_a_combined_answer_too_long_for_a_reply_fails_after_few_calls():
    def respond(call):
        text = "".join(item["text"] for item in inputs_of(call)) or "found " * 20
        return {"text": text} if len(text) < 700 else ModelResponse([TextPart("{")], finish_reason="length")

    session = split(Script(respond))
    answer = await session.ask(Query("What?", Answer))
    assert answer.failure.code == "reduce_did_not_shrink" and "max_tokens" in answer.failure.message
    assert answer.attempts < 3 * session.parts


async def test_a_repair_continues_from_the_combined_answer_without_the_documents():
    def respond(call):
        return {"quote": "Clause 59 says so." if call.continues else "Clause 59 said so.", "block_id": "b59"}

    script = Script(respond)
    result = await split(script).map(questions(1, Claim)).check(CitationCheck(), repair=CitationRepair()).run()
    (repair,) = [call for call in script.calls if call.continues]
    assert result.complete and text_of(repair) == END_MARKER and "Clause 59 says so" in repair.tail


@pytest.mark.parametrize("mode", ["tools", "prompted"])
async def test_a_repair_sends_no_reasoning_that_was_signed_for_another_prompt(mode):
    """Current Claude models answer such a request with a 400."""

    def respond(call):
        if any(isinstance(part, ThinkingPart) for message in call.messages for part in message.parts):
            raise ModelHTTPError(400, "m", "The block is bound to a different conversation.")
        text = json.dumps({"quote": f"Clause 59 {'says' if call.continues else 'said'} so.", "block_id": "b59"})
        answer = ToolCallPart("Claim", text) if mode == "tools" else TextPart(text)
        return ModelResponse([ThinkingPart("Hm.", signature=str(len(script.calls))), answer])

    script = Script(respond)
    plan = split(script, output_mode=mode).map(questions(1, Claim))
    assert (await plan.check(CitationCheck(), repair=CitationRepair()).run()).complete
    assert "Clause 59 said so." in repr(script.calls[-1].messages[1])


async def test_a_divided_block_resolves_to_the_original():
    text = " ".join(block.text for block in blocks())
    session = split(Script(finder("Clause 58 says so.")), [Block(block_id="all", text=text)])
    result = await session.map(questions(1, Claim)).check(CitationCheck()).run()
    (span,) = result.evidence("q1")
    assert session.parts > 3 and (span.block, span.start) == ("all", text.index("Clause 58"))


@examples(max_examples=25)
@given(
    st.lists(
        st.lists(
            st.tuples(st.sampled_from(["word ", "合同。", "字", "12,5\n", "[block x]\n", "a"]), st.integers(1, 3000)),
            min_size=1,
            max_size=4,
        ),
        min_size=1,
        max_size=3,
    )
)
async def test_parts_hold_all_the_text_once_in_order_and_fit(shapes):
    documents = [
        Document(doc_id="d", blocks=[Block(block_id=f"b{n}", text=unit * times) for n, (unit, times) in enumerate(s)])
        for s in shapes
    ]
    script = Script()
    session = split(script, documents, {"concurrency": 1})
    assert (await session.ask(Query("What?", Answer))).status == "ok"
    parts = [text_of(call) for call in script.calls if not call.ids]

    def bare(rendered):
        return "".join(re.sub(rf"^\[(block|document) .*\]$|{END_MARKER}|\\", "", rendered, flags=re.MULTILINE).split())

    assert "".join(map(bare, parts)) == bare(session.rendered_documents)
    # At worst a token for each character of Chinese.
    assert all(len(part) - len(part.encode("ascii", "ignore")) * 3 / 4 < WINDOW * 0.75 for part in parts)


async def test_a_follow_up_asks_every_part():
    script = Script(finder("Clause 59 says so."))
    plan = split(script).map(questions(1)).followup(lambda state, session: [Query("And the last?", Claim, "last")])
    result = await plan.run()
    assert result.complete and (result.answers["last"].round, result.evidence("last")[0].block) == (2, "b59")
    assert result.usage.by_round[2].requests == len(script.calls) / 2


async def test_parts_are_finished_in_order():
    script = Script()
    await split(script, blocks(120)).fork(questions(30))
    firsts = [blocks_of(call)[0] for call in script.calls if not call.ids]
    spans = [(firsts.index(name), len(firsts) - firsts[::-1].index(name)) for name in dict.fromkeys(firsts)]
    assert max(sum(start <= n < end for start, end in spans) for n in range(len(firsts))) <= 2


async def test_a_run_cut_short_by_its_budget_resumes_from_the_store(tmp_path):
    def run(most):
        session = split(script, policy={"budget": Budget(max_requests=most)}, store=tmp_path / "calls.db")
        return session.map(questions(4)).run()

    script = Script()
    first = await run(9)
    assert {failure.code for failure in first.failures} == {"budget_exceeded"} and first.usage.requests == 9
    assert (await run(99)).complete and len(script.calls) == 4 * (split(script).parts + 1)
    again = await run(0)
    assert again.complete and (again.usage.requests, again.usage.replayed) == (0, 4)


async def test_run_once_is_refused_and_an_executor_gets_each_part():
    class Once:
        async def run_query(self, session, query):
            return await session.run_once(query)

    session = split(Script(finder("Clause 30 says so.")), executor=Once())
    assert (await session.ask(Query("Which?", Claim))).output.block_id == "b30"
    with pytest.raises(ForkReduceError, match=r"session\.ask"):
        await session.run_once(Query("Which?", Claim))


async def test_a_corpus_splits_only_what_does_not_fit():
    documents = [Document(doc_id="long", blocks=blocks()), Document(doc_id="short", blocks=blocks(2))]
    corpus = Corpus(Script().model, documents, outputs=[Answer], policy=Policy(context_limit=WINDOW), oversize="split")
    result = await corpus.run(lambda session: session.map(questions(1)))
    long, short = (document.result.usage.requests for document in result.documents.values())
    assert result.complete and long > 4 and short == 1


@pytest.mark.parametrize(("pack", "mode"), [(1, "tools"), (4, "tools"), (4, "prompted")])
async def test_chinese_text_fits_and_the_estimate_matches_the_bill(pack, mode):
    text = [Block(block_id=f"b{n}", text="承租人应当按时支付租金。" * 30) for n in range(60)]
    with Simulator(window=8000 - 500) as sim:
        options = {"pack": pack, "output_mode": mode, "model_settings": {"max_tokens": 500}, "oversize": "split"}
        session = build(sim.model(), documents=text, outputs=[Claim], policy=Policy(context_limit=8000), **options)
        plan = session.map(questions(8, Claim))
        estimate, result = plan.estimate(answer_tokens=20), await plan.run()
    assert result.complete and result.usage.cost == pytest.approx(sim.bill.cost)
    assert estimate.calls == sim.bill.requests and estimate.cost == pytest.approx(sim.bill.cost, rel=0.2)


class Passages(BaseModel):
    items: list[Citation]


async def test_a_real_contract_in_a_small_window(shared_data):
    path = shared_data / "cuad/12-phasebio-development.txt"
    labels = json.loads(path.with_suffix(".labels.json").read_text())
    asked = {
        "agreement_date": "January 9, 2020",
        "governing_law": "construction, validity, governed, internal laws",
    }
    with Simulator(window=16_000 - 3000) as sim:
        options = {"policy": Policy(context_limit=16_000), "model_settings": {"max_tokens": 3000}, "oversize": "split"}
        session = build(sim.model(), documents=path, outputs=[Passages], **options)
        queries = [Query(words, Passages, name) for name, words in asked.items()]
        result = await session.map(queries).check(CitationCheck(), repair=CitationRepair()).run()
    assert result.complete and {request.status for request in sim.requests} == {200}
    order = [block.block_id for block in load(path).blocks]
    places = []
    for name in asked:
        label = " ".join(labels[name][0].split())[:80]
        span = next(span for span in result.evidence(name) if label in " ".join(span.text.split()))
        assert result.documents.block_text(span.block)[span.start : span.end] == span.text
        places.append(order.index(span.block) / len(order))
    assert places[0] < 0.05 and places[1] > 0.85

import enum
import json
from datetime import date, datetime
from decimal import Decimal
from typing import Literal
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, create_model
from pydantic_ai import Agent, NativeOutput, PromptedOutput, direct
from pydantic_ai.messages import ModelRequest, UserPromptPart
from pydantic_ai.models import ModelRequestParameters

import forkreduce.testing
from forkreduce.calls.prefix import closed
from forkreduce.testing import KeywordModel
from forkreduce.types.documents import END_MARKER, Block, Document, DocumentIndex
from forkreduce.types.outputs import Citation, DiscardExplanations, Traced
from forkreduce.types.schemas import OutputSchema, pack_of

RENT = "The monthly rent is 1,250.50 euro."
DEADLINE = "The deadline for offers is 30 April 2026."
LAW = "This lease is governed by the law of Ruritania."


def index_of(**texts):
    blocks = [Block(block_id=id, text=text, meta={"page": "1"}) for id, text in texts.items()]
    return DocumentIndex([Document(doc_id="lease", title="A lease", blocks=blocks)], show_meta=["page"])


LEASE = index_of(p1=f"Pets need consent. {RENT}", p2=DEADLINE, p3=LAW).rendered


class Answer(Citation):
    found: bool
    text: str


class Finding(Traced):
    topic: str
    summary: str
    citations: list[Citation]


class Findings(BaseModel):
    items: list[Finding]


class Summary(Traced):
    text: str


async def ask(tail, output, documents=LEASE, mode="tools", history=()):
    """Send a request shaped like a session's, and return the output and the transcript."""
    schema = OutputSchema.of(output)
    if mode == "tools":
        tail += f"\n\nReply by calling the `{schema.name}` tool."
        tools = [OutputSchema.of(kind).tool() for kind in dict.fromkeys([Summary, output, Findings])]
        parameters = ModelRequestParameters(output_mode="tool", output_tools=tools, allow_text_output=False)
    else:
        tail += f"\n\nReply with one JSON object that matches the `{schema.name}` schema:\n{schema.text}"
        parameters = ModelRequestParameters()
    parts = [UserPromptPart(tail)] if history else [UserPromptPart(documents), UserPromptPart(tail)]
    messages = [*history, ModelRequest(parts, instructions="Answer from the lease.")]
    response = await direct.model_request(KeywordModel(), messages, model_request_parameters=parameters)
    content = response.tool_calls[0].args if mode == "tools" else response.text
    return output.model_validate_json(content), [*messages, *closed(response)]


async def output_of(*args, **kwargs):
    return (await ask(*args, **kwargs))[0]


async def reduce_tail():
    tail = "Merge these."
    for id, question in {"rent": "What is the rent?", "sub let": "Is subletting allowed?", "law": "Which law?"}.items():
        answer = await output_of(question, Answer)
        tail += f"\n\nid: {id}\nquestion: {question}\n  [Be brief]\n{answer.model_dump_json()}\nnote: checked"
    return tail


def test_the_module_has_one_name_and_it_admits_to_being_no_llm():
    assert [name for name in vars(forkreduce.testing) if not name.startswith("_")] == ["KeywordModel"]
    assert "not an LLM" in KeywordModel.__doc__
    assert "not-an-llm" in KeywordModel().model_name


@pytest.mark.parametrize("mode", ["tools", "prompted"])
async def test_quotes_the_passage_that_matches(mode):
    assert await output_of("What is the rent?", Answer, mode=mode) == Answer(
        found=True, text=RENT, quote=RENT, block_id="p1"
    )


async def test_says_not_found():
    answer = await output_of("Is subletting allowed?", Answer)
    assert (answer.found, answer.quote, answer.block_id) == (False, None, None)
    assert answer.text.startswith("Not found")
    assert (await output_of("Is subletting allowed?", Finding)).citations == []


async def test_quoted_words_are_the_subject():
    answer = await output_of('Show "Governing Law", and ignore the monthly rent in euro.', Answer)
    assert answer.quote == LAW


async def test_words_around_the_question_do_not_hide_its_answer():
    assert (await output_of("Act as counsel. What is the rent? Be concise and specific.", Answer)).quote == RENT


async def test_json_in_a_tail_is_not_its_subject():
    assert (await output_of('The deadline.\nSo far: {"text": "monthly rent"}', Answer)).quote == DEADLINE


async def test_reads_text_without_spaces():
    documents = index_of(a="本合同适用中国法律。每月租金为五百元。").rendered
    assert (await output_of("租金是多少", Answer, documents)).quote == "每月租金为五百元。"


class Risk(enum.Enum):
    LOW = "low"
    UNKNOWN = "unknown"


class Node(BaseModel):
    name: str
    parent: "Node | None"
    children: list["Node"]


class Everything(BaseModel):
    short: str = Field(max_length=12)
    long: str = Field(min_length=200)
    currency: Literal["dollar", "euro"]
    kind: Literal["fixed"]
    risk: Risk
    amount: float | None
    price: Decimal
    score: int = Field(ge=1, le=5)
    share: float = Field(gt=0, lt=1)
    due: date | None
    stamp: datetime
    key: UUID
    pair: tuple[str, int]
    tags: list[str] = Field(min_length=2, max_length=2)
    extras: dict[str, int]
    source: Citation | None
    tree: Node


async def test_fills_any_schema():
    rent, deadline, nothing = [await output_of(q, Everything) for q in ("The rent?", "The deadline?", "Any zebras?")]
    assert (rent.short, rent.currency, rent.amount, rent.score, rent.due) == ("The monthly", "euro", 1250.5, 5, None)
    assert (rent.risk, rent.source.quote, rent.tree.children) == (Risk.LOW, RENT, [])
    assert deadline.due == date(2026, 4, 30)
    assert (nothing.risk, nothing.amount, nothing.source) == (Risk.UNKNOWN, None, None)


PIECES = ["rent ", "Rent.", " ", "\n", "\n\n", "\r\n", "\\", "[block x]", "[document y]", END_MARKER, "é", "word " * 90]


@given(
    texts=st.lists(st.lists(st.sampled_from(PIECES), max_size=12), min_size=1, max_size=3), limit=st.integers(4, 500)
)
async def test_every_quote_stands_in_its_block(texts, limit):
    index = index_of(**{f"b [{n}]": "".join(pieces) + " The rent." for n, pieces in enumerate(texts)})
    cited = create_model("Cited", quote=(str, Field(max_length=limit)), block_id=str)
    answer = await output_of("rent?", create_model("Cites", citations=list[cited]), index.rendered)
    assert answer.citations
    assert all(
        citation.quote and citation.quote in index.block_text(citation.block_id) for citation in answer.citations
    )


@pytest.mark.parametrize("mode", ["tools", "prompted"])
async def test_a_merge_cites_every_input_and_carries_its_text_and_quotes(mode):
    rent, sublet, law = (await output_of(await reduce_tail(), Findings, mode=mode)).items
    assert rent == Finding(
        source_ids=["rent"], topic="rent", summary=RENT, citations=[Citation(quote=RENT, block_id="p1")]
    )
    assert (sublet.source_ids, sublet.citations, law.summary) == (["sub let"], [], LAW)


async def test_a_merge_into_one_entry_or_a_short_list_loses_no_input():
    tail = await reduce_tail()
    assert await output_of(tail, Summary) == Summary(source_ids=["rent", "sub let", "law"], text=f"{RENT} {LAW}")
    short = await output_of(tail, create_model("Short", items=(list[Finding], Field(max_length=2))))
    assert sorted(id for item in short.items for id in item.source_ids) == ["law", "rent", "sub let"]


async def test_a_pack_gets_the_answers_that_its_questions_get_alone():
    questions = {"a": "What is the rent?", "b": "Any zebras?", "c": "When is the\n  deadline?"}
    tail = "Answer each.\n" + "\n".join(f"id: {id}\nquestion: {question}" for id, question in questions.items())
    alone = [{"id": id, "output": (await output_of(q, Answer)).model_dump()} for id, q in questions.items()]
    assert (await output_of(tail, pack_of(Answer))).answers == alone


async def test_explains_the_inputs_that_were_left_out():
    _, history = await ask(await reduce_tail(), Findings)
    reasons = await output_of('Why were "law" and "sub let" left out?', DiscardExplanations, history=history)
    assert [reason.item_id for reason in reasons.explanations] == ["sub let", "law"]


async def test_feedback_gets_the_same_answer_and_a_new_question_a_new_one():
    first, history = await ask("What is the rent?", Answer)
    assert await output_of("Your last reply names no deadline for offers.", Answer, history=history) == first
    assert (await output_of("Now quote the deadline as well.", Answer, history=history)).quote == DEADLINE


async def test_with_no_documents_it_reads_the_tail():
    assert (await output_of(f"Find the rent.\n\n{LAW} {RENT}", Answer, END_MARKER)).quote == RENT


@pytest.mark.parametrize("output", [Answer, NativeOutput(Answer), PromptedOutput(Answer), str])
async def test_serves_an_agent_streamed_or_not(output):
    agent, prompt = Agent(KeywordModel(), output_type=output), [LEASE, "What is the rent?"]
    result = await agent.run(prompt)
    assert getattr(result.output, "quote", result.output) == RENT
    async with agent.run_stream(prompt) as stream:
        assert await stream.get_output() == result.output


async def test_usage_is_estimated_and_free():
    messages = [ModelRequest([UserPromptPart([LEASE, "What is the rent?"])])]
    usage = (await direct.model_request(KeywordModel(), messages)).usage
    assert usage.input_tokens == pytest.approx(len(LEASE) / 4, abs=8)
    assert (usage.output_tokens, usage.cost) == (9, 0)
    async with direct.model_request_stream(KeywordModel(), messages) as stream:
        assert [event async for event in stream]
    assert stream.get().usage == usage


async def test_quotes_from_a_real_contract_are_exact(shared_data):
    text = (shared_data / "cuad/06-remark-content-license.txt").read_text()
    index = index_of(**{f"b{n}": part for n, part in enumerate(text.split("\n\n")) if part.strip()})
    questions = json.loads((shared_data / "cuad/questions.json").read_text())
    answers = {q["id"]: await output_of(q["question"], Answer, index.rendered) for q in questions}
    assert all(answer.quote in index.block_text(answer.block_id) for answer in answers.values() if answer.found)
    assert "law" in answers["governing_law"].quote.lower()
    assert not answers["source_code_escrow"].found

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.checklist_script import LabelScript, shortened
from forkreduce import Block, CitationCheck, CitationRepair, Policy, Query, load, split_text
from forkreduce.citations.short_quotes import filled
from forkreduce.types.citations import USUAL_FIELDS
from forkreduce.types.documents import DocumentIndex
from tests.support import Claim, Claims, Script

CLAUSE = "The Customer’s rights under this Agreement may not be assigned\nto anyone without the Supplier’s consent."
FEE = "The fee for each of the first twelve months is $5,000,000 in all."
BLOCKS = [Block(block_id="a", text=f"6. Assignment. {CLAUSE}"), Block(block_id="b", text=f"{FEE} Contents ... page 4")]


async def answer_to(quote, block_id="a", **options):
    entry = {"quote": quote, "block_id": block_id}
    script = Script(lambda call: {"answers": [{"id": id, "output": entry} for id in call.ids]} if call.ids else entry)
    plan = script.session(documents=BLOCKS, **{"short_quotes": True, **options}).map([Query(q, Claim) for q in "AB"])
    result = await plan.check(CitationCheck(), repair=CitationRepair(max_rounds=0)).run()
    return result.answers["q1"]


@pytest.mark.parametrize(
    ("quote", "block_id", "whole"),
    [
        ("The Customer’s rights under this ... without the Supplier’s consent.", "a", CLAUSE),
        ("The Customer's rights…the Supplier's consent.", "a", CLAUSE),
        ("The Customer’s rights [...] may not ... Supplier’s consent.", "a", CLAUSE),
        ("The Customer’s rights ... Supplier’s consent.", "b", CLAUSE),
        (
            "The Customer’s rights ... first twelve months",
            "a",
            f"{CLAUSE}\nThe fee for each of the first twelve months",
        ),
        ("The fee for each ... for each of the", "b", "The fee for each of the"),
        ("Contents ... page 4", "b", "Contents ... page 4"),
    ],
)
async def test_the_result_holds_the_sources_own_text(quote, block_id, whole):
    answer = await answer_to(quote, block_id)
    assert (answer.status, answer.output.quote) == ("ok", whole)


@pytest.mark.parametrize(
    "quote",
    [
        "The Customer’s rights ... may be assigned",
        "the Supplier’s consent ... The Customer’s rights",
        "The ... consent.",
        "The Customer’s rights ... months is $5,000",
    ],
)
async def test_ends_that_the_source_lacks_verify_nothing(quote):
    assert (await answer_to(quote)).status == "needs_review"


@pytest.mark.parametrize("options", [{"pack": 2}, {"oversize": "split", "policy": Policy(context_limit=8000)}])
async def test_it_works_in_packs_and_on_replay_and_only_when_asked_for(options, tmp_path):
    quote, options = "The Customer’s rights ... Supplier’s consent.", {**options, "store": tmp_path / "calls.db"}
    first, second = await answer_to(quote, **options), await answer_to(quote, **options)
    assert second.replayed and first.output.quote == second.output.quote == CLAUSE
    assert (await answer_to(quote, **options, short_quotes=False)).status == "needs_review"


@given(st.integers(0, 380), st.integers(13, 400))
def test_any_passage_of_distinct_words_comes_back_whole(start, length):
    words = [f"word{number}." if number % 9 == 0 else f"word{number}" for number in range(800)]
    index = DocumentIndex([split_text(" ".join(words))])
    block = next(name for name, each in index.blocks.items() if words[start] in each.text.split())
    whole = words[start : start + length]
    claim = filled(Claim(quote=shortened(" ".join(whole)), block_id=block), index, [USUAL_FIELDS])
    assert claim.quote.split() == whole


def test_nearly_all_labelled_spans_come_back_exactly(shared_data):
    exact = []
    for path in (shared_data / "cuad").glob("*.txt"):
        index, labels = DocumentIndex([load(path)]), json.loads(path.with_suffix(".labels.json").read_bytes())
        script = LabelScript([block.text for block in index.blocks.values()], labels, labels)
        for cited in (cited for citations in script.citations.values() for cited in citations):
            claim = filled(Claim(**cited | {"quote": shortened(cited["quote"])}), index, [USUAL_FIELDS])
            exact.append(claim.quote.split() == cited["quote"].split())
    print(sum(exact), len(exact))
    assert sum(exact) / len(exact) >= 0.97


@pytest.mark.parametrize(
    ("start", "status"), [("The Customer’s claims", "ok"), ("No Customer’s rights", "needs_review")]
)
async def test_a_repair_is_a_misreading_only_if_the_ends_change_their_sense(start, status):
    def respond(call):
        first_words = "The Customer’s rights" if call.continues else start
        return {"quote": f"{first_words} ... Supplier’s consent.", "block_id": "a", "text": "Only with consent."}

    plan = Script(respond).session(documents=BLOCKS, short_quotes=True).map([Query("Assign?", Claim)])
    result = await plan.check(CitationCheck(), repair=CitationRepair()).run()
    assert result.answers["q1"].status == status


@pytest.mark.parametrize("count", [1, 2])
async def test_clauses_with_the_same_ends_are_not_mistaken_for_each_other(count):
    clauses = [
        f"The Supplier shall at all {what} in accordance with Schedule 3."
        for what in ("times keep the goods insured", "times not resell")
    ]
    short = {"quote": "The Supplier shall at all ... in accordance with Schedule 3.", "block_id": "a"}
    script = Script(lambda call: {"items": [short] * count})
    session = script.session(documents=[Block(block_id="a", text=" ".join(clauses))], short_quotes=True)
    answer = await session.ask(Query("Duties?", Claims))
    assert [item.quote for item in answer.output.items] == (clauses if count == 2 else [" ".join(clauses)])

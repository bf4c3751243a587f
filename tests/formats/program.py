"""A user's program, which release 0.1.0 ran to write the files in `release-1/`.

Neither is ever changed: they stand for the programs and the files that users already have.
"""

import json
import re
from pathlib import Path

from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

import forkreduce as fr


class Clause(BaseModel):
    text: str
    citations: list[fr.Citation]


class Finding(fr.Traced):
    text: str


class Findings(BaseModel):
    items: list[Finding]


class Lead(BaseModel):
    block_id: str
    question: str


class Leads(BaseModel):
    leads: list[Lead]


OUTPUTS = [Clause, Findings, Leads, fr.DiscardExplanations]
LEASE = ["The rent is 900 euro a month.", "The lease runs for five years.", "No pets may be kept in the flat."]
PADDING = ["The parties shall keep their records in good order. " * 40] * 8
RENT = {"text": "900 euro", "citations": [{"quote": "The rent is 900 euro", "block_id": "b1"}]}
ANSWERS = {
    "Rent?": RENT,
    "Term?": {"text": "five years", "citations": [{"quote": "It lasts five years", "block_id": "b2"}]},
    "Some citations": {"text": "five years", "citations": [{"quote": "runs for five years", "block_id": "b2"}]},
    "Pets?": {"text": "none", "citations": [{"quote": "No pets", "block_id": "b3"}]},
    "Deposit?": {"text": "two months", "citations": [{"quote": "The deposit is two months", "block_id": "b1"}]},
    "Broken?": {},
}


def reply(messages, info):
    tail = messages[-1].parts[-1].content
    tool = re.findall(r"`(\w+)` tool", tail)[-1]
    ids = re.findall(r"^id: (.*)$", tail, re.MULTILINE)
    if tool == "Findings":
        fields = {"items": [{"text": "A finding.", "source_ids": ids}]}
    elif tool == "Leads":
        fields = {"leads": [{"block_id": "b3", "question": "Pets?"}]}
    elif tool == "ClausePack":
        fields = {"answers": [{"id": name, "output": RENT} for name in ids]}
    else:
        fields = next((answer for start, answer in ANSWERS.items() if tail.startswith(start)), RENT)
    usage = RequestUsage(input_tokens=100, output_tokens=10)
    return ModelResponse([ToolCallPart(tool, json.dumps(fields), "call")], usage=usage)


def ask(session, *names):
    return session.map([fr.Query(f"{name.title()}?", Clause, name) for name in names])


def checked(session):
    plan = ask(session, "rent", "term", "broken").check(fr.CitationCheck(), repair=fr.CitationRepair())
    return plan.reduce(output=Findings, max_batch=2)


async def run(folder: Path):
    """The result of each kind of run, by name. Their replies are kept in the folder's `calls.db`."""
    model = FunctionModel(reply)
    options = {"outputs": OUTPUTS, "instructions": "Answer from the lease.", "store": folder / "calls.db"}
    priced = fr.Policy(price=fr.Price(3, 15))
    session = fr.build(model, documents=LEASE, policy=priced, **options)
    packed = fr.build(model, documents=LEASE, pack=2, **options)
    split = fr.build(
        model, documents=LEASE + PADDING, oversize="split", policy=fr.Policy(context_limit=6000), **options
    )
    leases = [fr.Document(doc_id=name, blocks=session.documents.documents[0].blocks) for name in ("oslo", "turku")]
    corpus = fr.Corpus(model, [*leases, "missing.pdf"], policy=priced, **options)
    return {
        "checked": await checked(session).followup(fr.GapFill(Leads, Clause)).run(),
        "unchecked": await ask(session, "rent", "deposit").reduce(output=Findings).run(),
        "packed": await ask(packed, "rent", "price").run(),
        "split": await ask(split, "rent").run(),
        "corpus": await corpus.run(checked, reduce=Findings),
    }

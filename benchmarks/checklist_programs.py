"""What each contender of the checklist benchmark runs, in a process of its own. Each gives the ids that it found."""

import asyncio
import csv
import io
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel
from pydantic_ai import Agent, CachePoint

from forkreduce import CitationCheck, CitationRepair, Query, build

from .programs import INSTRUCTIONS, MERGE, main, rendered

# No contender is timed while it imports. The published package has no such modules.
with suppress(ImportError):
    import forkreduce.cli.commands
    import forkreduce.cli.running  # noqa: F401
    from forkreduce import cli

SECTION = 6


class Quote(BaseModel):
    quote: str
    block_id: str


class Answer(BaseModel):
    """One answer, with its sources."""

    found: bool
    citations: list[Quote]
    answer: str | None


class Finding(BaseModel):
    source_ids: list[str]
    title: str
    text: str


class Findings(BaseModel):
    """The merged answers."""

    findings: list[Finding]


class Entry(BaseModel):
    id: str
    output: Answer


class Review(BaseModel):
    answers: list[Entry]
    findings: list[Finding]


def command(model, blocks, questions, *, contract, arguments, sections=True):
    """`forkreduce run`, from reading the file to writing the page and the tables."""
    with TemporaryDirectory() as folder:
        checklist, out = Path(folder, "checklist.csv"), Path(folder, "review")
        with checklist.open("w", encoding="utf-8", newline="") as file:
            rows = [
                (*row, f"Section {n // SECTION + 1}" if sections else "") for n, row in enumerate(questions.items())
            ]
            csv.writer(file).writerows([("id", "question", "section"), *rows])
        sys.argv[1:] = ["run", contract, "-q", str(checklist), "-o", str(out), *arguments]
        with redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
            code = cli.main()
        if code:
            raise SystemExit(said.getvalue())
        with (out / "answers.csv").open(encoding="utf-8-sig", newline="") as file:
            return {"found": [row["id"] for row in csv.DictReader(file) if row["status"] == "Quote verified"]}


async def gather(model, blocks, questions, *, by_section=False):
    """One call fills the cache, and then the rest go at once. Each merge starts when its own answers are there."""
    agent, contract = Agent(model, instructions=INSTRUCTIONS, output_type=Answer), rendered(blocks)
    merger, ids = Agent(model, output_type=Findings), list(questions)

    async def ask(id):
        return (await agent.run([contract, CachePoint(), questions[id]])).output

    async def merge(group):
        found = {id: answer for id in group if (answer := await calls[id]).found}
        if found:
            await merger.run("\n".join([MERGE, *(f"id: {id}\n{each.model_dump_json()}" for id, each in found.items())]))
        return list(found)

    calls = {ids[0]: asyncio.ensure_future(ask(ids[0]))}
    await calls[ids[0]]
    calls |= {id: asyncio.ensure_future(ask(id)) for id in ids[1:]}
    size = SECTION if by_section else len(ids)
    groups = await asyncio.gather(*(merge(ids[start : start + size]) for start in range(0, len(ids), size)))
    return {"found": [id for group in groups for id in group]}


async def one_call(model, blocks, questions):
    """No marker, since nothing would read what it wrote."""
    listing = "\n".join(f"id: {id}\n{question}" for id, question in questions.items())
    agent = Agent(model, instructions=INSTRUCTIONS, output_type=Review, model_settings={"max_tokens": 32_000})
    output = (await agent.run([rendered(blocks), f"{listing}\n{MERGE}"])).output
    return {"found": [entry.id for entry in output.answers if entry.output.found]}


async def published(model, blocks, questions):
    """The published package's defaults, with its quote check, its repair and one merge."""
    session = build(model, documents=blocks, instructions=INSTRUCTIONS, outputs=[Answer, Findings])
    plan = session.map([Query(question, Answer, id) for id, question in questions.items()])
    plan = plan.check(CitationCheck(), repair=CitationRepair()).filter(lambda answer: answer.found)
    result = await plan.reduce(output=Findings, instructions=MERGE).run()
    return {"found": [id for finding in result.merged.findings for id in finding.source_ids]}


if __name__ == "__main__":
    main(globals())

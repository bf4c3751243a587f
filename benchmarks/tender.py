"""Every requirement of a made-up tender: a sweep against hand-cut page windows. All dollars are simulated."""

import argparse
import asyncio
import random
import re

from pydantic import BaseModel

from forkreduce import Citation, CitationCheck, Document, Query, build, split_text
from simulator import Simulator

QUESTION = "List every requirement."

_DUTIES = ["keep a register of", "report each month on", "train its staff in", "test and certify", "insure"]
_SUBJECTS = ["the backup sites", "all visitors", "the spare parts", "its subcontractors", "the help desk"]
_BACKGROUND = "The Authority describes the present service here so that tenderers can judge the scale of the work. "


class Requirement(Citation):
    text: str


class Requirements(BaseModel):
    items: list[Requirement]


def tender(pages: int = 150, per_page: int = 4, background: int = 5) -> Document:
    """Each requirement follows so many sentences of background."""
    choose = random.Random(1).choice
    paragraphs = [
        f"{_BACKGROUND * background}\nR-{number} The Contractor shall {choose(_DUTIES)} {choose(_SUBJECTS)}."
        for number in range(1, pages * per_page + 1)
    ]
    sheets = ("\n\n".join(paragraphs[page * per_page : (page + 1) * per_page]) for page in range(pages))
    return split_text("\f".join(sheets), doc_id="tender")


def requirements_in(document: Document, request: str) -> list[dict]:
    """Those of the blocks that the request names."""
    first, last = map(int, re.findall(r"blocks b(\d+) to b(\d+)", request)[-1])
    return [
        {"text": line.partition(" shall ")[2], "quote": line, "block_id": block.block_id}
        for block in document.blocks[first - 1 : last]
        for line in re.findall(r"R-\d+ .*", block.text)
    ]


async def by_sweep(simulator: Simulator, document: Document) -> list[Requirement]:
    session = build(simulator.model(), documents=document, outputs=[Requirements])
    result = await session.map([Query(QUESTION, Requirements, sweep="items")]).check(CitationCheck()).run()
    return result.answers["q1"].output.items if result.complete else []


async def by_windows(simulator: Simulator, document: Document, pages: int, sends_all: bool) -> list[Requirement]:
    """Someone who knows both the model's limit and the tender cuts it into the largest windows that lose nothing."""
    whole = build(simulator.model(), documents=document, outputs=[Requirements])
    items = []
    for first in range(1, document.blocks[-1].page + 1, pages):
        blocks = [block for block in document.blocks if first <= block.page < first + pages]
        session = whole
        if not sends_all:
            session = build(
                simulator.model(), documents=blocks, outputs=[Requirements], model_settings={"cache": False}
            )
        tail = f"{QUESTION} Only blocks {blocks[0].block_id} to {blocks[-1].block_id}."
        items += (await session.ask(Query(tail, Requirements))).output.items
    return items


async def compare(background: int, limit: int) -> None:
    document, window = tender(background=background), limit // 4
    ways = {
        "Sweep": lambda: by_sweep(simulator, document),
        "Windows on the cached tender": lambda: by_windows(simulator, document, window, sends_all=True),
        "Windows sent alone": lambda: by_windows(simulator, document, window, sends_all=False),
    }
    characters = sum(len(block.text) for block in document.blocks) // 150
    for name, way in ways.items():
        with Simulator() as simulator:
            simulator.respond = lambda request: request.reply(
                {"items": requirements_in(document, request.tail)[:limit]}
            )
            numbers = [int(item.quote.split()[0][2:]) for item in await way()]
        is_whole = "yes" if numbers == list(range(1, 601)) else "no"
        print(f"| {characters:,} | {name} | {is_whole} | {simulator.bill.requests} | ${simulator.bill.cost:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tender", description=__doc__)
    parser.add_argument("--limit", type=int, default=40, help="the items after which the scripted model stops")
    limit = parser.parse_args().limit
    print("| Characters a page | Way | All 600, in order, none twice | Calls | Cost |\n|---|---|---|---|---|")
    for background in (2, 5, 7):
        asyncio.run(compare(background, limit))


if __name__ == "__main__":
    main()

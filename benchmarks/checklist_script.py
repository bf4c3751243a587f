"""What the simulated model says in the checklist benchmark. Its replies come from the contract's labels."""

import math
import random
import re
from bisect import bisect_right
from itertools import accumulate

from forkreduce.citations.short_quotes import INSTRUCTION
from simulator import Reply, Request, ToolCall
from simulator.exchange import compact

from .programs import MERGE

ABSENCE_TOKENS, ANSWER_TOKENS, FINDING_TOKENS, VERDICT_TOKENS = 14, 44, 35, 14


class LabelScript:
    """Every contender gets the same answers. One quote is reworded, and is right when it is asked for again."""

    def __init__(self, blocks: list[str], questions: dict[str, str], labels: dict[str, list[str]]) -> None:
        self._questions = questions
        text = "".join(" ".join(block.split()) + " " for block in blocks)
        starts = list(accumulate((len(" ".join(block.split())) + 1 for block in blocks), initial=0))
        self.citations = {id: [_cited(label, text, starts) for label in labels[id]] for id in questions}
        long = [id for id, cited in self.citations.items() if cited and len(cited[0]["quote"].split()) > 12]
        self._reworded = random.Random(len(text)).choice(long)

    def __call__(self, request: Request) -> Reply:
        asked = request.tails[0]
        tool = _tool_for(request)
        fields = request.tools[tool]["properties"].keys()
        if "supported" in fields:
            value, tokens = {"supported": True}, VERDICT_TOKENS
        elif fields == {"findings"}:
            value, tokens = self._findings(re.findall(r"^id: (.*)$", asked, re.MULTILINE))
        else:
            answers = {id: self._answer(id, request) for id, question in self._questions.items() if question in asked}
            tokens = sum(count for _, count in answers.values())
            value = {"answers": [{"id": id, "output": answer} for id, (answer, _) in answers.items()]}
            if "answers" not in fields:
                value = value["answers"][0]["output"]
            elif "findings" in fields:
                findings, more = self._findings([id for id in answers if self.citations[id]])
                value, tokens = value | findings, tokens + more
        return Reply(calls=(ToolCall(tool, compact(value)),), output_tokens=tokens)

    def _answer(self, id: str, request: Request) -> tuple[dict, int]:
        citations = [dict(cited) for cited in self.citations[id]]
        if not citations:
            return {"found": False, "citations": [], "answer": None}, ABSENCE_TOKENS
        if id == self._reworded and len(request.tails) == 1:
            # Near its start, so that a short quote has the fault too.
            first, _, rest = citations[0]["quote"].split(" ", 2)
            citations[0]["quote"] = f"{first} roughly {rest}"
        if any(INSTRUCTION in block.text for block in request.blocks if block.role == "system"):
            citations = [cited | {"quote": shortened(cited["quote"])} for cited in citations]
        tokens = ANSWER_TOKENS + sum(math.ceil(len(cited["quote"].encode()) / 4) for cited in citations)
        return {"found": True, "citations": citations, "answer": "The quoted passages deal with it."}, tokens

    def _findings(self, ids: list[str]) -> tuple[dict, int]:
        findings = [{"source_ids": [id], "title": "A point", "text": "The contract deals with it."} for id in ids]
        return {"findings": findings}, FINDING_TOKENS * len(ids)


def _tool_for(request: Request) -> str:
    """This library names the tool in each request. The published package offers both of the program's."""
    if named := re.findall(r"Reply by calling the `(\w+)` tool", request.tail):
        return named[-1]
    if len(request.tools) == 1:
        return next(iter(request.tools))
    return "Findings" if MERGE in request.tails[0] else "Answer"


def shortened(quote: str) -> str:
    words = quote.split()
    return quote if len(words) <= 12 else " ".join([*words[:5], "...", *words[-5:]])


def _cited(label: str, text: str, starts: list[int]) -> dict:
    """The label, widened to whole words, and the block in which it starts."""
    quote = " ".join(label.split())
    start = text.index(quote)
    end = text.index(" ", start + len(quote))
    start = text.rfind(" ", 0, start + 1) + 1
    return {"quote": text[start:end], "block_id": f"b{bisect_right(starts, start)}"}

"""What the simulated model says in the review job. It depends on the question alone, never on who asks."""

import random
import re
import textwrap

from simulator import Reply, Request, ToolCall
from simulator.exchange import compact

from .programs import MERGE, Review

ANSWER_TOKENS, MERGE_TOKENS = 115, 700
FAULTS = ["typography"] * 5 + ["block id"] * 2 + ["reworded"]

_QUOTE_CHARACTERS = 200
_FINDINGS = 10
_FILLER = "The contract deals with this point in the passage that is quoted. " * 20
_RETYPED = str.maketrans({"'": "’", "’": "'", '"': "”", "“": '"', "”": '"', "-": "–", "–": "-"})


class Script:
    """A first answer may be faulty. Asked again on the same branch, the model gets it right."""

    def __init__(self, blocks: list[str], questions: dict[str, str]) -> None:
        dice = random.Random(0)
        self._questions = questions
        citations = dice.sample(_citations(blocks), len(questions))
        self.right = {
            id: _padded(entry, "answer", ANSWER_TOKENS) for id, entry in zip(questions, citations, strict=True)
        }
        self.first = dict(self.right)
        for id, fault in zip(dice.sample(list(questions), len(FAULTS)), FAULTS, strict=True):
            self.first[id] = _spoiled(self.right[id], fault, len(blocks))

    def __call__(self, request: Request) -> Reply:
        tool, value = self._reply(request)
        return Reply(calls=(ToolCall(tool if tool in request.tools else "final_result", compact(value)),))

    def _reply(self, request: Request) -> tuple[str, dict]:
        asked = request.tails[0]
        ids = [id for id, question in self._questions.items() if question in asked]
        answers = self.first if len(request.tails) == 1 else self.right
        entries = [{"id": id, "output": answers[id]} for id in ids]
        if any(schema["properties"].keys() == Review.model_fields.keys() for schema in request.tools.values()):
            return "Review", {"answers": entries, "items": self._findings()}
        if MERGE in asked:
            return "Findings", {"items": self._findings()}
        return ("Clause", answers[ids[0]]) if len(ids) == 1 else ("ClausePack", {"answers": entries})

    def _findings(self) -> list[dict]:
        groups = [list(self._questions)[start::_FINDINGS] for start in range(_FINDINGS)]
        return [_padded({"source_ids": ids}, "text", MERGE_TOKENS // _FINDINGS) for ids in groups]


def _citations(blocks: list[str]) -> list[dict]:
    """Passages that are long enough, and have a character that can be typed in another way."""
    return [
        {"quote": quote, "block_id": f"b{number}"}
        for number, block in enumerate(blocks, 1)
        for quote in textwrap.wrap(" ".join(block.split()), _QUOTE_CHARACTERS, break_on_hyphens=False)
        if len(quote) > _QUOTE_CHARACTERS // 2 and quote != quote.translate(_RETYPED)
    ]


def _padded(entry: dict, field: str, tokens: int) -> dict:
    used = len(compact({field: "", **entry}).encode())
    return {field: _FILLER[: max(0, tokens * 4 - used)], **entry}


def _spoiled(answer: dict, fault: str, block_count: int) -> dict:
    if fault == "block id":
        return {**answer, "block_id": f"b{int(answer['block_id'][1:]) % block_count + 1}"}
    if fault == "typography":
        return {**answer, "quote": answer["quote"].translate(_RETYPED)}
    return {**answer, "quote": re.sub(r"(?<= )[a-z]{3,}(?= )", "roughly", answer["quote"], count=2)}

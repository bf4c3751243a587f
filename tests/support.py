"""Output types and a scripted model that several test files share."""

import asyncio
import inspect
import json
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from forkreduce import Block, Citation, DiscardExplanations, Policy, Query, Traced, build

ROOT = Path(__file__).parent.parent


class Answer(BaseModel):
    text: str


class Claim(Citation):
    text: str = ""


class Claims(BaseModel):
    items: list[Claim]


class Row(Traced):
    text: str = ""


class Rows(BaseModel):
    items: list[Row]


class Summary(Traced):
    text: str = ""


OUTPUTS = [Answer, Claim, Claims, Rows, Summary, DiscardExplanations]

LEASE = [
    Block(block_id="rent", text="The tenant pays 900 euro a month."),
    Block(block_id="term", text="The lease runs for five years."),
    Block(block_id="pets", text="No pets may be kept in the flat."),
]


@dataclass
class Call:
    """One request, as the scripted model sees it."""

    messages: list
    info: object

    @property
    def tail(self):
        return self.messages[-1].parts[-1].content

    @property
    def question(self):
        return self.tail.splitlines()[0]

    @property
    def wants(self):
        names = re.findall(r"`(\w+)` (?:tool|schema)", self.tail)
        return names[-1] if names else None

    @property
    def ids(self):
        return re.findall(r"^id: (.*)$", self.tail, re.MULTILINE)

    @property
    def continues(self):
        return any(isinstance(message, ModelResponse) for message in self.messages)


def faithful(call):
    """Echo each question, and cite every input of a merge in a row of its own."""
    if call.wants == "Rows":
        return {"items": [{"source_ids": [name]} for name in call.ids]}
    if call.wants == "Summary":
        return {"source_ids": call.ids}
    if call.wants == "DiscardExplanations":
        return {"explanations": [{"item_id": name, "reason": "minor"} for name in call.ids]}
    if call.wants == "Claim":
        return {"quote": "five years", "block_id": "term"}
    return {"text": call.question}


class Script:
    """`respond(call)` gives the output's fields, a ModelResponse, or None for the faithful reply, or raises.

    Each reply is billed 100 tokens in and 10 out.
    """

    def __init__(self, respond=faithful):
        self.respond = respond
        self.calls = []
        self.in_flight = self.peak = 0
        self.model = FunctionModel(self._reply)

    def session(self, *, documents=LEASE, outputs=OUTPUTS, policy=None, **options):
        policy = policy or Policy(retry_backoff=0)
        return build(self.model, documents=documents, instructions="Read.", outputs=outputs, policy=policy, **options)

    def asked(self, wants):
        return [call for call in self.calls if call.wants == wants]

    async def _reply(self, messages, info):
        call = Call(messages, info)
        self.calls.append(call)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            await asyncio.sleep(0)
            reply = self.respond(call)
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.in_flight -= 1
        reply = faithful(call) if reply is None else reply
        if not isinstance(reply, ModelResponse):
            text = reply if isinstance(reply, str) else json.dumps(reply)
            reply = ModelResponse([ToolCallPart(call.wants, text) if info.output_tools else TextPart(text)])
        if not reply.usage.has_values():
            reply.usage = RequestUsage(input_tokens=100, output_tokens=10)
        return reply


def questions(count, output=Answer):
    return [Query(f"question {number}", output, f"q{number}") for number in range(1, count + 1)]


class Decide:
    """A coverage or lead policy made from a function."""

    def __init__(self, decide):
        self.decide = decide

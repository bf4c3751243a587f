"""What each contender runs, in a process of its own. A job comes on stdin as JSON, and the figures go to stdout.

`forkreduce` is this library or the published package, whichever the interpreter has, so only their shared API is used.
"""

import asyncio
import json
import resource
import sys
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

from pydantic import BaseModel
from pydantic_ai import Agent, CachePoint
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest, UserPromptPart
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.tools import ToolDefinition

from forkreduce import Budget, CitationCheck, CitationRepair, Policy, Query, build

INSTRUCTIONS = "Answer from the contract alone. Quote it exactly, and give the id of the block."
MERGE = "Group the answers into findings for a lawyer."
END = "===END_FIXED_DOCUMENTS==="


# Without a docstring, the published package would send BaseModel's long one as the tool's description.
class Clause(BaseModel):
    """One answer, with its source."""

    answer: str
    quote: str
    block_id: str


class Finding(BaseModel):
    text: str
    source_ids: list[str]


class Findings(BaseModel):
    """The merged answers."""

    items: list[Finding]


class Entry(BaseModel):
    id: str
    output: Clause


class Review(BaseModel):
    """Every answer, and then their merge."""

    answers: list[Entry]
    items: list[Finding]


class Marked(WrapperModel):
    """What a user of the published package writes to get a cache marker after the documents."""

    async def request(self, messages, model_settings, model_request_parameters):
        first = replace(messages[0], parts=[_marked(part) for part in messages[0].parts])
        return await super().request([first, *messages[1:]], model_settings, model_request_parameters)


def _marked(part):
    content = []
    for item in [part.content] if isinstance(part.content, str) else part.content:
        content += [item, CachePoint()] if isinstance(item, str) and item.rstrip().endswith(END) else [item]
    return replace(part, content=content) if isinstance(part, UserPromptPart) else part


def _session(model, blocks, *, marker=False, concurrency=None, budget=None, **options):
    policy = Policy(budget=budget and Budget(**budget), **({"concurrency": concurrency} if concurrency else {}))
    model = Marked(model) if marker else model
    return build(
        model, documents=blocks, instructions=INSTRUCTIONS, outputs=[Clause, Findings], policy=policy, **options
    )


def _queries(questions):
    return [Query(question, Clause, id) for id, question in questions.items()]


def rendered(blocks):
    return "\n".join([*(f"[block b{number}]\n{text}" for number, text in enumerate(blocks, 1)), END])


def _outcome(answers, merged):
    return {
        "answers": {id: answer.model_dump() for id, answer in answers.items()},
        "merged_ids": [id for finding in merged.items for id in finding.source_ids] if merged else [],
    }


async def review(model, blocks, questions, **options):
    plan = _session(model, blocks, **options).map(_queries(questions)).check(CitationCheck(), repair=CitationRepair())
    result = await plan.reduce(output=Findings, instructions=MERGE).run()
    return _outcome({r.query_id: r.output for r in result.results if isinstance(r.output, Clause)}, result.merged)


async def gather(model, blocks, questions, *, first_alone=False):
    """Its merge does without the contract, which is the cheapest way."""
    agent, contract = Agent(model, instructions=INSTRUCTIONS, output_type=Clause), rendered(blocks)
    calls = [agent.run([contract, CachePoint(), question]) for question in questions.values()]
    runs = [await calls.pop(0)] if first_alone else []
    runs += await asyncio.gather(*calls)
    answers = {id: run.output for id, run in zip(questions, runs, strict=True)}
    listing = "\n".join(f"id: {id}\n{answer.model_dump_json()}" for id, answer in answers.items())
    return _outcome(answers, (await Agent(model, output_type=Findings).run(f"{MERGE}\n{listing}")).output)


async def one_call(model, blocks, questions):
    """No marker, since nothing would read what it wrote."""
    listing = "\n".join(f"id: {id}\n{question}" for id, question in questions.items())
    agent = Agent(model, instructions=INSTRUCTIONS, output_type=Review)
    output = (await agent.run([rendered(blocks), f"{listing}\n{MERGE}"])).output
    return _outcome({entry.id: entry.output for entry in output.answers}, output)


async def cpu_a_call(model, blocks, questions, rounds=5):
    """The two take turns call by call, so a busy moment slows both. The best round leaves first-call imports out."""
    clients = {"library_ms": _asking(model, blocks), "bare_ms": _asking_directly(model, blocks)}

    async def one_round():
        spent = dict.fromkeys(clients, 0.0)
        for question, name in product(questions.values(), clients):
            started = time.process_time()
            await clients[name](question)
            spent[name] += (time.process_time() - started) * 1000 / len(questions)
        return spent

    return min([await one_round() for _ in range(rounds)], key=lambda spent: sum(spent.values()))


def _asking(model, blocks):
    session = _session(model, blocks)

    async def ask(question):
        result = await session.ask(Query(question, Clause))
        assert result.failure is None, result.failure

    return ask


def _asking_directly(model, blocks):
    """The least that Pydantic AI can do: one request with a marker and a tool, whose reply is not validated."""
    contract = UserPromptPart([rendered(blocks), CachePoint()])
    tool = ToolDefinition(name="Clause", parameters_json_schema=Clause.model_json_schema(), kind="output")
    parameters = ModelRequestParameters(output_mode="tool", output_tools=[tool], allow_text_output=False)

    async def ask(question):
        request = ModelRequest([contract, UserPromptPart(question)], instructions=INSTRUCTIONS)
        await model_request(model, [request], model_request_parameters=parameters)

    return ask


async def many_queries(model, blocks, questions):
    result = await _session(model, blocks).map(_queries(questions)).check(CitationCheck()).run()
    return {"complete": result.complete}


def _peak_megabytes():
    # On Linux a child's ru_maxrss starts at its parent's.
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _timed(job, programs):
    model = infer_model(job["model"])
    print("ready", flush=True)
    started, cpu = time.perf_counter(), time.process_time()
    figures = programs[job["program"]](model, job["blocks"], job["questions"], **job["options"])
    if asyncio.iscoroutine(figures):
        figures = asyncio.run(figures)
    times = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu}
    return {**figures, **times, "peak_mb": _peak_megabytes()}


def main(programs):
    print(json.dumps(_timed(json.load(sys.stdin), programs)))


if __name__ == "__main__":
    main(globals())

"""CPU time of each feature at its usual size and at ten times that, on real contracts.

The model is KeywordModel, so there is no network, and its own matching is included. Each figure is the better of two
runs. The usual size is 59 KB and 41 questions; the second column says which of them grows.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from pydantic import BaseModel

from forkreduce import (
    Citation,
    CitationCheck,
    CitationRepair,
    Corpus,
    DocumentIndex,
    GapFill,
    Policy,
    Query,
    Scope,
    Traced,
    build,
    load,
    split_text,
)
from forkreduce.checklist import Checklist, Question
from forkreduce.citations.short_quotes import filled
from forkreduce.report import write_report
from forkreduce.testing import KeywordModel
from forkreduce.types.citations import USUAL_FIELDS
from simulator import Simulator

from . import workload
from .checklist_script import shortened
from .tables import print_table

CHARACTERS = 59_000


class Clause(BaseModel):
    answer: str
    citations: list[Citation]


class Finding(Traced):
    text: str


class Findings(BaseModel):
    items: list[Finding]


class Lead(BaseModel):
    block_id: str
    question: str


class Leads(BaseModel):
    leads: list[Lead]


OUTPUTS = [Clause, Findings, Leads]


class Cases:
    """Each case does its set-up, and returns the work to time."""

    def __init__(self, data, folder):
        self._data, self._folder = data, folder
        self._questions = list(workload.questions(data).values())

    def text(self, scale):
        return "\n\n".join(workload.contracts_of_size(self._data, CHARACTERS * scale))

    def queries(self, scale=1):
        asked = islice(cycle(self._questions), len(self._questions) * scale)
        return [Query(f"{question} ({number})", Clause) for number, question in enumerate(asked)]

    def session(self, scale=1, **options):
        return build(KeywordModel(), documents=split_text(self.text(scale)), outputs=OUTPUTS, **options)

    def checked(self, session, scale=1):
        return session.map(self.queries(scale)).check(CitationCheck(), repair=CitationRepair())

    def file(self, scale):
        path = self._folder / "contract.txt"
        path.write_text(self.text(scale), encoding="utf-8")
        return path

    def load(self, scale):
        path = self.file(scale)
        return lambda: load(path)

    def build(self, scale):
        document = split_text(self.text(scale))
        return lambda: build(KeywordModel(), documents=document, outputs=OUTPUTS)

    def ask(self, scale):
        session, query = self.session(scale), self.queries()[0]
        return lambda: asyncio.run(session.ask(query))

    def fork(self, scale):
        session, queries = self.session(), self.queries(scale)
        return lambda: asyncio.run(session.fork(queries))

    def tree_reduce(self, scale):
        session = self.session()
        answers = asyncio.run(session.fork(self.queries(scale)))
        return lambda: asyncio.run(session.reduce(answers, output=Findings, max_batch=10))

    def gap_fill(self, scale):
        scopes = [Scope(str(number), query.tail) for number, query in enumerate(self.queries(scale)[::10])]
        plan = self.checked(self.session(), scale).reduce(output=Findings)
        return plan.followup(GapFill(Leads, Clause, scopes)).run_sync

    def stream(self, scale):
        async def read():
            return [event async for event in plan.stream()]

        plan = self.checked(self.session(), scale)
        return lambda: asyncio.run(read())

    def store(self, scale):
        return self.checked(self.session(store=Path(tempfile.mkdtemp(dir=self._folder), "calls.db")), scale).run_sync

    def replay(self, scale):
        run = self.store(scale)
        run()
        return run

    def split(self, scale):
        document, options = split_text(self.text(scale)), {"oversize": "split", "policy": Policy(context_limit=16_000)}
        return lambda: self.checked(build(KeywordModel(), documents=document, outputs=OUTPUTS, **options)).run_sync()

    def corpus(self, scale):
        text = self.text(1)
        documents = [split_text(f"Copy {number}. {text}", doc_id=str(number)) for number in range(5 * scale)]
        return lambda: Corpus(KeywordModel(), documents, outputs=OUTPUTS).run_sync(self.checked)

    def report(self, scale):
        result = self.checked(self.session(scale), scale).reduce(output=Findings).run_sync()
        return lambda: write_report(result, self._folder)

    def checklist(self, scale):
        return Checklist([Question(query.tail, section=str(n // 6)) for n, query in enumerate(self.queries(scale))])

    def review(self, scale):
        checklist, document = self.checklist(scale), split_text(self.text(scale))
        return lambda: asyncio.run(checklist.run(KeywordModel(), document))

    def list_review(self, scale):
        checklist, document = (
            Checklist([Question("What shall each party do?", type="list")]),
            split_text(self.text(scale)),
        )
        return lambda: write_report(asyncio.run(checklist.run(KeywordModel(), document)), self._folder)

    def family(self, scale):
        files = [
            split_text(f"File {number}. {self.text(1)[:20_000]}", doc_id=str(number)) for number in range(3 * scale)
        ]
        return lambda: asyncio.run(self.checklist(1).run(KeywordModel(), {"Family": files}))

    def json_schema(self, scale):
        schema, document = Clause.model_json_schema(), split_text(self.text(1))
        queries = [Query(query.tail, schema) for query in self.queries(scale)]
        return build(KeywordModel(), documents=document, outputs=[schema]).map(queries).check(CitationCheck()).run_sync

    def short_quotes(self, scale):
        index = DocumentIndex([split_text(self.text(scale))])
        citations = [Citation(quote=shortened(block.text), block_id=name) for name, block in index.blocks.items()]
        return lambda: filled(citations, index, [USUAL_FIELDS])

    def batch(self, scale):
        def run():
            with Simulator() as simulator:
                store = Path(tempfile.mkdtemp(dir=self._folder), "calls.db")
                asyncio.run(self.checklist(scale).run(simulator.model(), document, delivery="batch", store=store))

        document = split_text(self.text(1))
        return run

    def command_help(self, scale):
        return lambda: _command("--help")

    def command_job(self, scale):
        checklist = self._folder / "checklist.txt"
        checklist.write_text("\n".join(query.tail for query in self.queries(scale)), encoding="utf-8")
        return self.file(scale), "--questions", checklist

    def command_run(self, scale):
        job = (*self.command_job(scale), "--model", "offline")
        return lambda: _command("run", *job, "--out", tempfile.mkdtemp(dir=self._folder))

    def command_estimate(self, scale):
        job = (*self.command_job(scale), "--model", "anthropic:claude-sonnet-4-6")
        return lambda: _command("estimate", *job, "--out", self._folder / "none")


GROWING = {
    "load": "text",
    "build": "text",
    "ask": "text",
    "fork": "questions",
    "tree_reduce": "questions",
    "gap_fill": "questions",
    "stream": "questions",
    "store": "questions",
    "replay": "questions",
    "split": "text",
    "corpus": "5 documents",
    "report": "both",
    "review": "both",
    "list_review": "text",
    "family": "3 files",
    "json_schema": "questions",
    "short_quotes": "both",
    "batch": "questions",
    "command_help": "nothing",
    "command_run": "both",
    "command_estimate": "both",
}


def _command(*arguments):
    done = subprocess.run([sys.executable, "-m", "forkreduce", *arguments], capture_output=True)
    if done.returncode > 1:
        sys.exit(done.stderr.decode())


def _cpu_seconds():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def milliseconds(work):
    started = _cpu_seconds()
    work()
    return (_cpu_seconds() - started) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=workload.cuad_folder, metavar="CUAD_FOLDER")
    data, rows = parser.parse_args().data, []
    with tempfile.TemporaryDirectory() as folder:
        cases = Cases(data, Path(folder))
        for name, grows in GROWING.items():
            usual, large = (min(milliseconds(getattr(cases, name)(scale)) for _ in range(2)) for scale in (1, 10))
            rows.append((name.replace("_", " "), grows, f"{usual:,.1f}", f"{large:,.1f}", f"{large / usual:.1f}x"))
    print_table(["Feature", "What grows", "Usual, ms", "Ten times, ms", "Ratio"], rows)


if __name__ == "__main__":
    main()

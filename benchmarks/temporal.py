"""Whole plans on a Temporal development server, with two worker processes and PostgreSQL.

The simulator answers at once, so this measures the machinery and nothing else. It needs Linux, and `temporal` and
`initdb` on PATH.
"""

import argparse
import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path

from temporalio.client import Client
from temporalio.worker import Worker

from forkreduce import Block, Budget, Citation, CitationCheck, CitationRepair, Document, Policy, Query, Traced
from forkreduce.contrib.temporal import ForkReducePlugin, start_run
from simulator import Simulator, model_at
from tests.contrib.workers import failed_workflow_tasks, histories
from tests.servers import postgres_programs, running_postgres, running_temporal

from . import workload
from .tables import print_table

CONCURRENCY = 32
WORKERS = 2


class Clause(Citation):
    answer: str


class Summary(Traced):
    text: str


OUTPUTS = [Clause, Summary]


def review(session, questions):
    queries = [Query(question, Clause, f"q{number}") for number, question in enumerate(questions)]
    return session.map(queries).check(CitationCheck(), repair=CitationRepair()).reduce(output=Summary)


def responder(quote: str):
    def respond(request):
        ids = [line.removeprefix("id: ") for line in request.tail.splitlines() if line.startswith("id: ")]
        clause = {"answer": request.tail[:80], "quote": quote, "block_id": "b0"}
        return request.reply({"text": "A summary.", "source_ids": ids} if ids else clause)

    return respond


async def serve(address: str, store: str, url: str) -> None:
    plugin = ForkReducePlugin(
        model_at(url, "markers"),
        recipes={"review": review},
        outputs=OUTPUTS,
        store=store,
        policy=Policy(concurrency=CONCURRENCY),
        model_settings={"max_tokens": 4096},
    )
    worker = Worker(await Client.connect(address), task_queue="forkreduce", plugins=[plugin])
    print(flush=True)
    await worker.run()


@contextmanager
def worker_process(*arguments: str):
    command = [sys.executable, "-m", "benchmarks.temporal", "--serve", *arguments]
    with subprocess.Popen(command, cwd=Path(__file__).parent.parent, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process.pid
        finally:
            process.kill()


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mb(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024


def server_pid() -> int:
    children = [pid for task in Path("/proc/self/task").iterdir() for pid in (task / "children").read_text().split()]
    return next(int(pid) for pid in children if Path(f"/proc/{pid}/comm").read_text().startswith("temporal"))


async def measure(blocks: list[str], questions: list[str], documents: int | None) -> dict[str, str]:
    text = [Block(block_id=f"b{number}", text=block) for number, block in enumerate(blocks)]
    corpus = [Document(doc_id=f"contract {number}", blocks=text) for number in range(documents or 0)]
    with ExitStack() as stack:
        postgres = stack.enter_context(running_postgres(postgres_programs()))
        address, store = stack.enter_context(running_temporal()), postgres.new_database()
        simulator = stack.enter_context(Simulator(respond=responder(" ".join(blocks[0].split()[:8])), log_chars=200))
        workers = [stack.enter_context(worker_process(address, store, simulator.url)) for _ in range(WORKERS)]
        client, pids = await Client.connect(address), [server_pid(), *workers]
        started, before = time.monotonic(), list(map(cpu_seconds, pids))
        handle = await start_run(
            client,
            "review",
            **({"corpus": corpus} if corpus else {"documents": text}),
            store=store,
            outputs=OUTPUTS,
            arguments={"questions": questions},
            budget=Budget(max_cost=10_000),
        )
        result = await handle.result()
        seconds = time.monotonic() - started
        server_cpu, *worker_cpu = (cpu_seconds(pid) - earlier for pid, earlier in zip(pids, before, strict=True))
        if not result.complete or result.usage.requests != simulator.bill.requests:
            raise SystemExit(f"The run was not complete, or miscounted its calls: {result}")
        found, calls = await histories(client, handle.id), result.usage.requests
        events = [len(history.events) for history in found]
        sizes = [sum(event.ByteSize() for event in history.events) for history in found]
        stored = postgres.sql("SELECT pg_total_relation_size('forkreduce_entries')", store)[0][0]
        kinds = [event.WhichOneof("attributes") for history in found for event in history.events]
        return {
            "Calls": f"{calls:,}",
            "Wall time, s": f"{seconds:.0f}",
            "Calls a second": f"{calls / seconds:.0f}",
            "Workers' CPU a call, ms": f"{1000 * sum(worker_cpu) / calls:.1f}",
            "Server's CPU a call, ms": f"{1000 * server_cpu / calls:.1f}",
            "A worker's peak memory, MB": f"{max(map(peak_mb, workers))}",
            "Histories": f"{len(found):,}",
            "Longest history, events": f"{max(events):,}",
            "Largest history, MB": f"{max(sizes) / 1e6:.3f}",
            "Events a call": f"{sum(events) / calls:.3f}",
            "History a call, KB": f"{sum(sizes) / calls / 1000:.3f}",
            "Store a call, KB": f"{stored / calls / 1000:.1f}",
            "Workflow tasks that failed": f"{len(failed_workflow_tasks(found))}",
            "Workflow tasks that timed out": f"{kinds.count('workflow_task_timed_out_event_attributes')}",
        }


async def after_kill(blocks: list[str], questions: list[str]) -> str:
    """Kill the worker that has a document, halfway through it, with a second one standing by."""
    text = [Block(block_id=f"b{number}", text=block) for number, block in enumerate(blocks)]
    answer, halfway, killed = responder(" ".join(blocks[0].split()[:8])), len(questions) // 2, []

    async def respond(request):
        while request.number >= halfway and not killed:
            await asyncio.sleep(0.01)
        return answer(request)

    with ExitStack() as stack:
        postgres = stack.enter_context(running_postgres(postgres_programs()))
        address, store = stack.enter_context(running_temporal()), postgres.new_database()
        simulator = stack.enter_context(Simulator(respond=respond))
        victim = stack.enter_context(worker_process(address, store, simulator.url))
        options = {"store": store, "outputs": OUTPUTS, "arguments": {"questions": questions}}
        handle = await start_run(await Client.connect(address), "review", documents=text, **options)
        while len(simulator.requests) < len(questions):
            await asyncio.sleep(0.1)
        stack.enter_context(worker_process(address, store, simulator.url))
        os.kill(victim, signal.SIGKILL)
        killed.append(time.monotonic())
        if not (await handle.result()).complete:
            raise SystemExit("The run was not complete.")
        pause = simulator.requests[len(questions)].started - killed[0]
        repeated = len(simulator.requests) - len(questions) - 1
        in_flight = len(questions) - halfway
        return (
            f"After kill -9 with {in_flight} calls in flight, it went on after {pause:.1f} s and sent {repeated} again."
        )


async def report(data: Path | None, queries: int, documents: int) -> None:
    checklist = list(workload.questions(data).values())
    many = [f"{number}. {question}" for number, question in zip(range(queries), cycle(checklist))]
    one = await measure(workload.contracts_of_size(data, 400_000), many, None)
    corpus = await measure(workload.contract(data, "06"), checklist, documents)
    header = ["", f"{queries:,} queries on 400 KB", f"{documents:,} documents by {len(checklist)} questions"]
    print_table(header, [[name, one[name], corpus[name]] for name in one])
    print(await after_kill(workload.contract(data, "06"), checklist))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.temporal", description=__doc__)
    parser.add_argument("--data", type=workload.cuad_folder, metavar="CUAD_FOLDER")
    parser.add_argument("--queries", type=int, default=5000)
    parser.add_argument("--documents", type=int, default=200)
    parser.add_argument("--serve", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if min(options.queries, options.documents) < 1:
        parser.error("--queries and --documents must be 1 or more")
    asyncio.run(serve(*options.serve) if options.serve else report(options.data, options.queries, options.documents))


if __name__ == "__main__":
    main()

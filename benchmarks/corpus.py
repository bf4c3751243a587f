"""Run 41 questions on a corpus against the simulator: a tenth of it, all of it, and all of it killed and resumed.

The documents are the CUAD contracts, repeated under different names, so each has a cache entry of its own. Tokens and
dollars are simulated. The simulator answers at once, so the times are those of the library and the simulator.

Usage: python -m benchmarks.corpus DATA_FOLDER [DOCUMENTS]    (the folder that holds cuad/; 500 documents by default)
"""

import asyncio
import json
import resource
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from forkreduce import Budget, Citation, CitationCheck, CitationRepair, Corpus, Policy, Query
from forkreduce.calls.prefix import digest
from simulator import model_at

DOLLARS_A_DOCUMENT = 1.0


class Clause(Citation):
    answer: str


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


async def review(url: str, data: Path, folder: Path, store: Path) -> None:
    """Print a line for each finished document, and then the figures."""
    questions = json.loads((data / "cuad/questions.json").read_text())
    queries = [Query(row["question"], Clause, row["id"]) for row in questions]
    policy = Policy(budget=Budget(max_cost=DOLLARS_A_DOCUMENT * len(list(folder.iterdir()))))
    settings = {"max_tokens": 1000}
    corpus = Corpus(model_at(url), folder, outputs=[Clause], policy=policy, model_settings=settings, store=store)
    started = time.process_time()
    stream = corpus.stream(lambda session: session.map(queries).check(CitationCheck(), repair=CitationRepair()))
    async for event in stream:
        print(event.kind, flush=True)
    result, cpu, peak = event.result, time.process_time() - started, peak_megabytes()
    runs = [document.result for document in result.documents.values()]
    figures = {
        "complete": result.complete,
        "requests": result.usage.requests,
        "replayed": result.usage.replayed,
        "cost": round(result.usage.cost, 2),
        "cap": policy.budget.max_cost,
        "cache_hit_rate": round(result.usage.cache_hit_rate, 4),
        "wall_ms_a_document": round(result.usage.wall_ms / len(runs)),
        "cpu_ms_a_document": round(cpu * 1000 / len(runs)),
        "peak_mb": round(peak),
        "answers": digest([digest([repr((a.output, a.spans)) for a in run.answers.values()]) for run in runs])[:12],
    }
    result.save(store.with_suffix(".json"))
    print(json.dumps({**figures, "peak_mb_with_save": round(peak_megabytes())}))


def run(label: str, *arguments: object, kill_after: int | None = None) -> dict:
    command = [sys.executable, "-m", "benchmarks.corpus", "--review", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        for count, line in enumerate(child.stdout, 1):
            if count == kill_after:
                child.kill()
                return {}
            if line.startswith("{"):
                print(f"{label}: {line}", end="", flush=True)
                return json.loads(line)
    raise SystemExit(f"The run {label!r} gave no figures.")


def copied(contracts: list[Path], folder: Path, count: int) -> Path:
    folder.mkdir()
    for number, contract in zip(range(count), cycle(contracts)):
        (folder / f"{number:04}-{contract.name}").write_bytes(contract.read_bytes())
    return folder


def bill(url: str, *, reset: bool = False) -> dict:
    with urlopen(f"{url}/bill") as reply:
        figures = json.load(reply)
    if reset:
        urlopen(f"{url}/reset", b"").close()
    return figures


def measure(url: str, data: Path, scratch: Path, count: int) -> None:
    contracts = sorted((data / "cuad").glob("*.txt"))
    tenth, whole = copied(contracts, scratch / "tenth", count // 10), copied(contracts, scratch / "whole", count)
    small = run(f"{count // 10} documents", url, data, tenth, scratch / "small.db")
    bill(url, reset=True)
    large = run(f"{count} documents", url, data, whole, scratch / "large.db")
    unbroken = bill(url, reset=True)
    for clock in ("wall", "cpu"):
        ratio = large[f"{clock}_ms_a_document"] / small[f"{clock}_ms_a_document"]
        print(f"{clock} time a document, against the small run: {ratio:.2f}", flush=True)
    run("killed", url, data, whole, scratch / "resumed.db", kill_after=count // 2)
    resumed = run("resumed", url, data, whole, scratch / "resumed.db")
    print(f"same answers after the kill: {resumed['answers'] == large['answers']}")
    print(f"simulated bill, unbroken: {unbroken}\nsimulated bill, killed and resumed: {bill(url)}")


def main(data: str, count: str = "500") -> None:
    command = [sys.executable, "-m", "simulator"]
    with TemporaryDirectory() as scratch, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as simulator:
        try:
            measure(simulator.stdout.readline().strip(), Path(data), Path(scratch), int(count))
        finally:
            simulator.kill()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--review"]:
        asyncio.run(review(sys.argv[2], *map(Path, sys.argv[3:])))
    else:
        main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)

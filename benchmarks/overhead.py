"""The client's own cost on 400 KB of contracts: CPU a call, and time and memory for many queries.

The simulator answers at once, from another process than the one that is measured.
"""

import argparse
import sys
from itertools import cycle
from pathlib import Path

from simulator import Reply, Simulator, ToolCall
from simulator.exchange import compact

from . import workload
from .harness import run_program
from .script import Script
from .tables import Figure, print_figures, print_table

CHARACTERS = 400_000
APIS = {"markers": "Anthropic Messages", "automatic": "OpenAI Chat"}


def run(python: str, cache: str, program: str, blocks: list[str], questions: dict[str, str]) -> dict:
    answer = next(iter(Script(blocks, workload.questions(None)).right.values()))
    reply = Reply(calls=(ToolCall("Clause", compact(answer)),))
    with Simulator(respond=lambda _: reply) as simulator:
        return run_program(python, simulator, cache, program, blocks, questions)


def cpu_a_call(peer: str, blocks: list[str], questions: dict[str, str]) -> list[Figure]:
    rows, figures = [], []
    for cache, api in APIS.items():
        here, there = (run(python, cache, "cpu_a_call", blocks, questions) for python in (sys.executable, peer))
        ours, theirs, bare = here["library_ms"], there["library_ms"], here["bare_ms"]
        rows.append([api, *(f"{ms:.1f}" for ms in (ours, theirs, bare))])
        figures.append(Figure(f"{api}: less CPU than the published package", theirs / ours))
        figures.append(Figure(f"{api}: CPU against a bare request", ours / bare))
    print_table(["CPU a call, ms", "This library", "Published package", "Bare direct request"], rows)
    return figures


def many_queries(count: int, blocks: list[str], questions: dict[str, str]) -> list[Figure]:
    def measure(size: int) -> dict:
        asked = {f"q{n}": f"{n}. {question}" for n, question in zip(range(size), cycle(questions.values()))}
        figures = run(sys.executable, "markers", "many_queries", blocks, asked)
        if not figures["complete"]:
            raise SystemExit(f"The run of {size} queries was not complete.")
        return figures

    runs = {size: measure(size) for size in (count // 10, count)}
    rows = [[f"{n:,}", f"{r['seconds']:.1f}", f"{r['cpu_seconds']:.1f}", round(r["peak_mb"])] for n, r in runs.items()]
    print_table(["Queries, asked and checked", "Wall, s", "Client CPU, s", "Peak resident memory, MB"], rows)
    small, large = runs.values()
    return [
        Figure("Ten times the queries: wall time", large["seconds"] / small["seconds"]),
        Figure(f"Peak memory with {count:,} queries", large["peak_mb"], form="{:.0f} MB"),
    ]


def report(peer: str, data: Path | None, count: int = 10_000) -> None:
    blocks, questions = workload.contracts_of_size(data, CHARACTERS), workload.questions(data)
    print(f"### The client's own cost on 400 KB of {'real contracts' if data else 'generated text'}\n")
    print_figures([*cpu_a_call(peer, blocks, questions), *many_queries(count, blocks, questions)])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--peer", required=True, metavar="PYTHON", help="an interpreter with the published package")
    parser.add_argument("--data", type=workload.cuad_folder, metavar="CUAD_FOLDER")
    parser.add_argument("--queries", type=int, default=10_000)
    options = parser.parse_args()
    if options.queries < 10:
        parser.error("--queries must be 10 or more")
    report(options.peer, options.data, options.queries)


if __name__ == "__main__":
    main()
